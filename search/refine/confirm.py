"""Turns a candidate into a result: run exactly, tidied up, and checked to still work."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from llvm_env.compiler import Compiler, State
from llvm_env.errors import DeadlinePassed, EngineFault
from llvm_env.job_context import BehaviourCheck
from search.refine.leaps import SMALLEST_TO_LEAP, best_landing
from search.scoring import Actions, best_prefix

# Whole-module clean-up. It is kept out of candidates so that their tails stay function-local.
CLOSING = (
    "-elim-avail-extern -ipsccp -globalopt -deadargelim -mergefunc -globaldce -early-cse "
    "-simplifycfg"
)
_KEEP_EVERY = 10


@dataclass(frozen=True)
class Result:
    actions: Actions
    state: State
    # None when the program cannot be run, or the time ran out.
    works: bool | None
    # The passes between the base and CLOSING.
    candidate: Actions = ()
    check_seconds: float = 0.0
    seconds_per_pass: float = 0.0


def confirm(
    pool: Compiler,
    base: Result,
    candidate: Actions,
    max_passes: int,
    check: BehaviourCheck | None,
    deadline: float | None,
    check_seconds: float,
    guarded: bool = True,
    closing_flags: str = CLOSING,
) -> Result:
    """Runs the best prefix of `candidate` and then the closing after `base`, and checks the end.

    The passes stop `check_seconds` before the deadline, since an unchecked result is of less use.
    """
    started = time.monotonic()
    passes_end = None if deadline is None else deadline - check_seconds
    asked = (candidate + pool.passes.known(closing_flags))[:max_passes]
    run = partial(best_prefix, pool, deadline=passes_end, keep_every=_KEEP_EVERY, guarded=guarded)
    # A pool that runs whole sequences does so because each look at the cost is dear.
    is_large = base.state.count >= SMALLEST_TO_LEAP
    leaps = is_large and pool.run_whole(base.state, (), None, guarded) is None
    if leaps:
        run = partial(best_landing, pool, deadline=passes_end, guarded=guarded)
    kept, state = run(base.state, asked[: len(candidate)])
    if leaps:
        with suppress(EngineFault, DeadlinePassed):
            pool.keep(state, passes_end)
    closing, state = run(state, asked[len(candidate) :])
    actions = base.actions + kept + closing
    ran = time.monotonic()
    works = None
    if check:
        try:
            works = check(actions, pool.product(state, deadline), deadline)
        except (EngineFault, DeadlinePassed):
            works = None
    per_pass = (ran - started) / max(len(asked), 1)
    return Result(actions, state, works, kept, time.monotonic() - ran, per_pass)
