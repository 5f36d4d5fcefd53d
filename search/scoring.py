"""Scores pass sequences on one program with as little compiler work as it can."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from llvm_env.compiler import Compiler, State
from llvm_env.errors import DeadlinePassed, EngineFault

Actions = tuple[int, ...]


@dataclass(frozen=True)
class Scored:
    """A sequence without its idle passes, and the cost that it leaves."""

    actions: Actions
    size: float


def best_prefix(
    pool: Compiler,
    state: State,
    actions: Sequence[int],
    deadline: float | None,
    keep_every: int = 0,
    guarded: bool = False,
) -> tuple[Actions, State]:
    """Runs `actions` exactly, as far as time and faults allow, and drops those that do nothing.

    With `keep_every`, going back to the best state later takes fewer passes than that. Where each
    cost takes a code generation, the only prefixes are the empty one and the whole.
    """
    best: tuple[Actions, State] = ((), state)
    try:
        if whole := pool.run_whole(state, actions, deadline, guarded):
            return whole if pool.cost(whole[1], deadline) < pool.cost(state) else best
    except (EngineFault, DeadlinePassed):
        return best
    kept: list[int] = []
    for action in actions:
        try:
            if keep_every and len(kept) % keep_every == 0:
                pool.keep(state, deadline)
            after = pool.step(state, action, deadline, guarded=guarded)
            cost = pool.cost(after, deadline)
        except EngineFault:
            continue
        except DeadlinePassed:
            break
        if after.key != state.key:
            kept.append(action)
            state = after
            if cost < pool.cost(best[1]):
                best = (tuple(kept), state)
    return best


def head_length(actions: Actions, local_actions: frozenset[int]) -> int:
    """A sequence's head ends with its last pass that needs the whole module. The tail follows."""
    length = len(actions)
    while length and actions[length - 1] in local_actions:
        length -= 1
    return length


@dataclass
class Scorer:
    """Runs a sequence's head exactly, and estimates its tail function by function."""

    pool: Compiler
    start: State
    by_function: bool = True
    # It has no effect, and is kept for programs that name it.
    patience: float = 0.0
    deadline: float | None = None
    # The most seconds for one sequence, so that a pass that hangs does not hold a core for long.
    time_limit: float | None = None
    guarded: bool = True

    def __call__(self, actions: Actions, rival: Scored | None = None) -> Scored | None:
        """None for a sequence that faults, blows the module up or runs past the deadline."""
        deadline = self.deadline
        if deadline is not None and self.time_limit is not None:
            deadline = min(deadline, time.monotonic() + self.time_limit)
        try:
            return self._score(actions, deadline)
        except (EngineFault, DeadlinePassed):
            return None

    def _score(self, actions: Actions, deadline: float | None) -> Scored | None:
        local = self.pool.local_actions if self.by_function else frozenset()
        split = head_length(actions, local)
        state = self.start
        kept: list[int] = []
        for action in actions[:split]:
            after = self.pool.step(state, action, deadline, guarded=self.guarded)
            if after.count > 4 * self.start.count + 1000:
                return None
            if after.key != state.key:
                kept.append(action)
                state = after
        head, tail = tuple(kept), actions[split:]
        if not tail:
            return Scored(head, self.pool.cost(state, deadline))
        estimate = self.pool.estimate(state, tail, deadline=deadline, guarded=self.guarded)
        if estimate is None:
            return None
        return Scored((*head, *compress(tail, estimate.changed)), estimate.count)
