"""Finds the results that are broken whatever their inputs, so that no run is needed to say so.

`-lowerinvoke` is for targets with no exceptions, and `-loweratomic` for those with one thread. Each
deletes what its target would lack. On a module that has none of it, the pass is harmless.
"""

import re
from collections.abc import Callable, Sequence

from llvm_env.errors import PassboardError
from llvm_env.passes import PassList
from llvm_env.program import Program
from llvm_env.toolchain import llvm_tool
from llvm_env.toolchain.tools import complaint, run_tool
from llvm_env.track import Replay
from llvm_env.verdict import Evidence, Status, Verdict

# For each pass, the opcodes that it removes, and what those are to a user.
LOWERINGS = {
    "-lowerinvoke": (rb"invoke", "exception handlers"),
    "-loweratomic": (rb"load atomic|store atomic|atomicrmw|cmpxchg|fence", "atomic operations"),
}


def harmful_lowerings(module: bytes) -> frozenset[str]:
    """The flags of the passes that would remove something from a module of LLVM 10."""
    # A handler that nothing can throw to is no loss, and -prune-eh leaves only the others.
    done = run_tool([llvm_tool("opt"), "-prune-eh", "-strip", "-S"], "a module", stdin=module)
    if done.returncode:
        raise PassboardError(f"Cannot look for a module's exception handlers: {complaint(done)}")
    return frozenset(
        flag
        for flag, (opcodes, _) in LOWERINGS.items()
        if re.search(rb"(?m)^  (%%\d+ = )?(%b) " % opcodes, done.stdout)
    )


class LoweringCheck:
    """Judges sequences on one program. `replay` is the referee's, of a program and actions."""

    def __init__(
        self, program: Program, passes: PassList, replay: Callable[[Program, Sequence[int]], Replay]
    ) -> None:
        self._program, self._passes, self._replay = program, passes, replay
        self._harmful: dict[tuple[int, ...], frozenset[str]] = {}

    def verdict(self, actions: Sequence[int]) -> Verdict | None:
        """The verdict "broken" if a pass removes a handler or an atomic, and otherwise None."""
        for flag, (_, lost) in LOWERINGS.items():
            for action in set(self._passes.known(flag)).intersection(actions):
                # No pass adds either, so only the original and the first use need a look.
                before = tuple(actions[: actions.index(action)])
                if flag in self._harmful_after(()) and flag in self._harmful_after(before):
                    return Verdict(Status.BROKEN, f"{flag} removes its {lost}", Evidence(runs=0))
        return None

    def _harmful_after(self, actions: tuple[int, ...]) -> frozenset[str]:
        if actions not in self._harmful:
            module = self._replay(self._program, actions) if actions else self._program
            self._harmful[actions] = harmful_lowerings(module.bitcode)
        return self._harmful[actions]
