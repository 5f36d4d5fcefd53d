"""`fixed` and `answers`: sequences that come from elsewhere, of which the best counts."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from llvm_env.compiler import holds_states
from llvm_env.job_context import JobContext
from llvm_env.protocol import Env

Actions = tuple[int, ...]


def best_given(env: Env, context: JobContext) -> Actions:
    """Returns its choice for the referee, and does not step `env`. Of equals it takes the first."""
    sequences = list(dict.fromkeys(context.sequences))
    with ThreadPoolExecutor(context.nproc) as threads:
        # For each candidate, its own shorter forms that may count, and how much more each costs.
        candidates: dict[Actions, dict[Actions, int]] = {actions: {} for actions in sequences}
        if context.best_prefix:
            forks = [env.fork() for _ in sequences]
            candidates = dict(threads.map(_best_prefix, forks, sequences))
        if len(candidates) < 2:
            found = [0] * len(candidates)
        elif context.referee:
            found = list(threads.map(context.referee, candidates))
        else:
            found = list(threads.map(_cost, [env.fork() for _ in candidates], candidates))
    costs = dict(zip(candidates, found, strict=True))
    for actions, shorter in candidates.items():
        for prefix, extra in shorter.items():
            costs.setdefault(prefix, costs[actions] + extra)
    best, *others = sorted(costs, key=costs.__getitem__) or [()]
    context.fallbacks.extend(others)
    return best


def _cost(fork: Any, actions: Actions) -> int:
    """The cost at the sequence's end, or before a pass that fails."""
    with closing(fork):
        if holds_states(fork):
            fork.multistep(actions)
            return fork.pool.cost(fork.engine_state)
        return _prefix_costs(fork, actions)[-1]


def _best_prefix(fork: Any, actions: Actions) -> tuple[Actions, dict[Actions, int]]:
    """Of equals the longest is best, since a referee may count what the env does not."""
    with closing(fork):
        # This is a baseline that only the referee can run.
        if any(action >= fork.action_space.n for action in actions):
            return actions, {}
        costs = _prefix_costs(fork, actions)
    # Each of these lengths was the best so far.
    records = [0]
    for length in range(1, len(costs)):
        if costs[length] <= costs[records[-1]]:
            records.append(length)
    best, *earlier = reversed(records)
    return actions[:best], {actions[:length]: costs[length] - costs[best] for length in earlier}


def _prefix_costs(env: Any, actions: Actions) -> list[int]:
    """The cost at the start and after each pass, as far as they run."""
    costs = [env.cost]
    for action in actions:
        if env.step(action)[2]:
            break
        costs.append(env.cost)
    return costs
