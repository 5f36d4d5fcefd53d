"""The 124 actions of llvm-ic-v0, and their spelling as an `opt` command line."""

import difflib
import random
from collections.abc import Iterable

from llvm_env.errors import InputError

MAX_SEQUENCE_LENGTH = 1_000_000

# An action is an index into this list. The order is CompilerGym 0.2.5's.
_FLAGS_IN_ORDER = """
    -add-discriminators -adce -aggressive-instcombine -alignment-from-assumptions -always-inline
    -argpromotion -attributor -barrier -bdce -break-crit-edges -simplifycfg -callsite-splitting
    -called-value-propagation -canonicalize-aliases -consthoist -constmerge -constprop
    -coro-cleanup -coro-early -coro-elide -coro-split -correlated-propagation -cross-dso-cfi
    -deadargelim -dce -die -dse -reg2mem -div-rem-pairs -early-cse-memssa -early-cse
    -elim-avail-extern -ee-instrument -flattencfg -float2int -forceattrs -inline
    -insert-gcov-profiling -gvn-hoist -gvn -globaldce -globalopt -globalsplit -guard-widening
    -hotcoldsplit -ipconstprop -ipsccp -indvars -irce -infer-address-spaces -inferattrs
    -inject-tli-mappings -instsimplify -instcombine -instnamer -jump-threading -lcssa -licm
    -libcalls-shrinkwrap -load-store-vectorizer -loop-data-prefetch -loop-deletion
    -loop-distribute -loop-fusion -loop-guard-widening -loop-idiom -loop-instsimplify
    -loop-interchange -loop-load-elim -loop-predication -loop-reroll -loop-rotate
    -loop-simplifycfg -loop-simplify -loop-sink -loop-reduce -loop-unroll-and-jam -loop-unroll
    -loop-unswitch -loop-vectorize -loop-versioning-licm -loop-versioning -loweratomic
    -lower-constant-intrinsics -lower-expect -lower-guard-intrinsic -lowerinvoke
    -lower-matrix-intrinsics -lowerswitch -lower-widenable-condition -memcpyopt -mergefunc
    -mergeicmps -mldst-motion -sancov -name-anon-globals -nary-reassociate -newgvn
    -pgo-memop-opt -partial-inliner -partially-inline-libcalls -post-inline-ee-instrument
    -functionattrs -mem2reg -prune-eh -reassociate -redundant-dbg-inst-elim -rpo-functionattrs
    -rewrite-statepoints-for-gc -sccp -slp-vectorizer -sroa -scalarizer
    -separate-const-offset-from-gep -simple-loop-unswitch -sink -speculative-execution -slsr
    -strip-dead-prototypes -strip-debug-declare -strip-nondebug -strip -tailcallelim
    -mergereturn
"""
FLAGS: tuple[str, ...] = tuple(_FLAGS_IN_ORDER.split())
_ACTIONS = {flag: action for action, flag in enumerate(FLAGS)}


def parse_flags(flags: Iterable[str]) -> tuple[int, ...]:
    """The actions for flags such as `-mem2reg`."""
    try:
        return tuple(_ACTIONS[flag] for flag in flags)
    except KeyError as error:
        unknown = str(error.args[0])[:80]
        close = difflib.get_close_matches(unknown, FLAGS, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"{unknown!r} is not one of the {len(FLAGS)} passes.{hint}") from None


def commandline(actions: Iterable[int]) -> str:
    """The sequence as CompilerGym spells it, with its two spaces when there is no pass."""
    return f"opt {' '.join(FLAGS[action] for action in actions)} input.bc -o output.bc"


def parse_commandline(text: str) -> tuple[int, ...]:
    """The actions of `opt FLAGS input.bc -o output.bc`, or of the flags alone."""
    words = text.split(maxsplit=MAX_SEQUENCE_LENGTH + 4)
    if words[:1] == ["opt"]:
        del words[0]
    if words[-3:] == ["input.bc", "-o", "output.bc"]:
        del words[-3:]
    if len(words) > MAX_SEQUENCE_LENGTH:
        raise InputError(
            f"The sequence is longer than the limit of {MAX_SEQUENCE_LENGTH:,} passes."
        )
    return parse_flags(words)


class ActionSpace:
    """The part of CompilerGym's action space that both back ends offer."""

    def __init__(self) -> None:
        self.n = len(FLAGS)
        self.flags = list(FLAGS)
        self.names = list(FLAGS)
        self._random = random.Random()

    def seed(self, seed: int | None = None) -> None:
        self._random.seed(seed)

    def sample(self) -> int:
        return self._random.randrange(self.n)

    def __getitem__(self, flag: str) -> int:
        return parse_flags([flag])[0]
