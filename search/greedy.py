"""ε-greedy: score every action on its own fork, and take the best while it helps."""

import math
import random
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from llvm_env.compiler import holds_states
from llvm_env.errors import InputError
from llvm_env.guard import Guard
from llvm_env.job_context import Budget, JobContext
from llvm_env.protocol import Env


def prepare(context: JobContext) -> None:
    if context.epsilon >= 1 and context.search_time is None and context.max_passes is None:
        raise InputError(
            "With --epsilon=1 every step is random, so the search would never stop. "
            "Lower it, or give --search_time or --max_passes."
        )


def greedy(env: Env, context: JobContext) -> None:
    prepare(context)
    rng = random.Random(context.seed)
    budget = Budget(context.search_time, context.max_passes)
    with Guard(env, context.guarded) as guard, ThreadPoolExecutor(context.nproc) as threads:
        while not budget.exhausted:
            expected = None
            if rng.random() < context.epsilon:
                action = rng.choice(guard.actions)
            else:
                # The guard is asked only about a pass that would be taken, so it costs little.
                gains = _gains(env, guard, budget, threads, context.nproc)
                best = next((gain for gain in gains if guard.allows(env, gain[1])), None)
                if best is None:
                    return
                expected, action = best
            budget.spend()
            _, reward, done, _ = guard.step(env, action)
            if done:
                return
            if expected is not None and not math.isclose(reward, expected, abs_tol=1e-9):
                flag = env.action_space.flags[action]
                warnings.warn(
                    f"{flag} gave a reward of {reward:.6f}, and {expected:.6f} on a fork.",
                    stacklevel=1,
                )


def _gains(
    env: Env, guard: Guard, budget: Budget, threads: ThreadPoolExecutor, nproc: int
) -> list[tuple[float, int]]:
    """Each (reward, action) that helps, best first. A tie goes to the highest action."""
    count = env.action_space.n
    if budget.passes_left is not None:
        # One pass is kept for the real step.
        count = min(count, budget.passes_left - 1)
    # The threads share one iterator, which costs less than a future for each action.
    gainless = env.pool.gainless if holds_states(env) else ()
    actions = iter([one for one in guard.actions if one < count and one not in gainless])
    workers = [threads.submit(_score, env, actions, budget) for _ in range(nproc)]
    try:
        scores = [score for worker in workers for score in worker.result()]
    finally:
        # After Ctrl-C or an error, this leaves the workers nothing more to start.
        list(actions)
    budget.spend(count)
    return sorted((score for score in scores if score[0] > 0), reverse=True)


def _score(env: Env, actions: Iterator[int], budget: Budget) -> list[tuple[float, int]]:
    scores = []
    for action in actions:
        if budget.exhausted:
            break
        fork = env.fork()
        try:
            _, reward, done, _ = fork.step(action)
        finally:
            fork.close()
        if not done:
            scores.append((reward, action))
    return scores
