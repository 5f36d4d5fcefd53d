"""Turns a candidate into a result: run exactly, tidied up, and checked to still work."""

import time
from dataclasses import dataclass

from llvm_env.actions import parse_commandline
from llvm_env.engine_process import DeadlinePassed, EngineFault, Op
from llvm_env.job_context import BehaviourCheck
from llvm_env.pool import EnginePool
from llvm_env.states import State
from search.scoring import Actions, best_prefix

# Whole-module clean-up. It is kept out of candidates so that their tails stay function-local.
CLOSING = parse_commandline(
    "-ipsccp -globalopt -deadargelim -mergefunc -globaldce -early-cse -simplifycfg"
)


@dataclass(frozen=True)
class Result:
    actions: Actions
    state: State
    # None when the program cannot be run, or the time ran out.
    works: bool | None
    # What was asked for after the base, before idle passes were dropped and CLOSING was added.
    candidate: Actions = ()
    check_seconds: float = 0.0
    seconds_per_pass: float = 0.0


def confirm(
    pool: EnginePool,
    base: Result,
    candidate: Actions,
    max_passes: int,
    check: BehaviourCheck | None,
    deadline: float | None,
) -> Result:
    """Runs `candidate` and CLOSING after `base`, as far as the limits allow, and checks the end."""
    started = time.monotonic()
    asked = (candidate + CLOSING)[:max_passes]
    added, state = best_prefix(pool, base.state, asked, deadline)
    actions = base.actions + added
    ran = time.monotonic()
    works = None
    if check:
        try:
            works = check(actions, pool.observe(state, Op.BITCODE, deadline), deadline)
        except (EngineFault, DeadlinePassed):
            works = None
    per_pass = (ran - started) / max(len(asked), 1)
    return Result(actions, state, works, candidate, time.monotonic() - ran, per_pass)
