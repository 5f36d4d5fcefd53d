"""Guided search: sample episodes from an agent, extend the best, and keep the best prefix."""

import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from agents.guided.fallback import MOST_TRIED, Checks
from agents.guided.trials import (
    START,
    Candidate,
    Trial,
    fork_until,
    move_to,
    play_trial,
    reward_scale,
)
from agents.rollouts import Agent
from llvm_env.compiler import holds_states
from llvm_env.job_context import JobContext
from llvm_env.protocol import Env

EXTENSION_STEPS = 500
# The most of a budget that is held back for the extension, and for behaviour checks.
_EXTENSION_SHARE = 0.3
_CHECK_SHARE = 0.2
# On CompilerGym, the best trial is replayed to extend it, and the result to end on it.
_REPLAY_SHARE = 2 / 3


@dataclass(frozen=True)
class SearchResult:
    best: Candidate
    reward: float
    # The reward of each sampled episode, lowest first.
    trials: tuple[float, ...]


def greedy_rollout(agent: Agent, env: Env, cautious: bool = False) -> Candidate:
    """The best prefix of one episode of the likeliest passes."""
    with closing(fork_until(env, math.inf, cautious)) as fork:
        best = play_trial(agent, fork, START, agent.options.episode_len, None).best
    return _with_caution(env, best) if cautious else best


def _with_caution(env: Env, candidate: Candidate) -> Candidate:
    """Where the steps could not be cautious, the env goes over the result instead."""
    revise = getattr(env, "with_caution", None)
    revised = revise and revise(candidate.actions)
    return Candidate(*revised) if revised else candidate


def guided_search(
    agent: Agent, env: Env, context: JobContext, *, trials: int | None = None
) -> SearchResult:
    """Searches until the context's budget is spent, or for a number of sampled episodes."""
    return _GuidedSearch(agent, env, context, trials).run()


class _GuidedSearch:
    def __init__(self, agent: Agent, env: Env, context: JobContext, trials: int | None) -> None:
        self._agent, self._env, self._context = agent, env, context
        self._seed = context.seed % 2**64
        self._seconds = math.inf if context.search_time is None else context.search_time
        self._deadline = time.monotonic() + self._seconds
        self._checks = Checks(env, context.check) if context.check else None
        self._length = agent.options.episode_len
        self._replay_steps = 0 if holds_states(env) else 2 * self._length + EXTENSION_STEPS

        # A counted budget is dealt out in advance, so the result is the same on any cores.
        self._extension = EXTENSION_STEPS
        self._trial_passes: float = math.inf if trials is None else (trials + 1) * self._length
        if (passes := context.max_passes) is not None:
            passes -= min(self._replay_steps, math.ceil(_REPLAY_SHARE * passes))
            spare = max(passes - self._length, 0)
            self._extension = min(EXTENSION_STEPS, int(_EXTENSION_SHARE * spare))
            self._trial_passes = min(self._trial_passes, passes - self._extension)

        self._lock = threading.Lock()
        self._numbers = itertools.count()
        # Only the leaders are kept: a candidate holds on to a snapshot of the module.
        self._best_end: Candidate | None = None
        self._leaders: list[Candidate] = []
        self._sampled_rewards: list[float] = []
        self._scale = reward_scale(env)
        self._abandoned = False
        # Steps and checks are timed as they go, to know how much time to hold back.
        self._steps = self._step_seconds = self._check_seconds = 0.0

    def run(self) -> SearchResult:
        workers = self._context.nproc
        with ThreadPoolExecutor(workers) as threads:
            try:
                list(threads.map(self._sample_trials, self._forks(workers)))
                # With time to fill, cores that would idle try extensions of their own.
                forks = self._forks(workers if self._trial_passes == math.inf else 1)
                extended = list(threads.map(self._extend, forks, range(workers)))
            finally:
                self._abandoned = True
        ranked = sorted({START, *extended, *self._leaders}, key=Candidate.rank)
        best = ranked[0] = self._trusted(ranked[0])
        if self._checks:
            working = self._checks.best_working(ranked, self._deadline, self._context.notes)
            best = best if working == best else self._trusted(working)
        return SearchResult(best, best.removed / self._scale, tuple(sorted(self._sampled_rewards)))

    def _trusted(self, candidate: Candidate) -> Candidate:
        return _with_caution(self._env, candidate) if self._context.cautious else candidate

    def _forks(self, count: int) -> list[Env]:
        return [fork_until(self._env, self._deadline, self._context.cautious) for _ in range(count)]

    def _sample_trials(self, env: Env) -> None:
        with closing(env):
            while True:
                with self._lock:
                    number = next(self._numbers)
                allowed = min(self._length, self._trial_passes - number * self._length)
                if allowed <= 0 or self._trials_must_end():
                    return
                # The greedy episode goes first: on a large program it may be the only one.
                rng = np.random.default_rng([self._seed, 0, number]) if number else None
                env.reset()
                began = time.monotonic()
                trial = play_trial(
                    self._agent, env, START, self._length, rng, allowed, self._trials_must_end
                )
                self._record(trial, time.monotonic() - began, sampled=rng is not None)
                if number == 0:
                    self._time_a_check(trial.best)

    def _record(self, trial: Trial, seconds: float, sampled: bool) -> None:
        with self._lock:
            self._best_end = min(self._best_end or trial.latest, trial.latest, key=Candidate.rank)
            self._leaders = sorted({trial.best, *self._leaders}, key=Candidate.rank)[:MOST_TRIED]
            if sampled:
                self._sampled_rewards.append(trial.latest.removed / self._scale)
            self._steps += len(trial.choices)
            self._step_seconds += seconds

    def _extend(self, env: Env, number: int) -> Candidate:
        start = self._best_end or START
        # An agent that learned on short episodes knows no long one, so it plays several.
        length = EXTENSION_STEPS if self._agent.options.agent == "ppo" else self._length
        rng = np.random.default_rng([self._seed, 1, number])
        best, left = start, self._extension
        with closing(env):
            if left and not self._must_end():
                move_to(env, start)
            while left and not self._must_end():
                trial = play_trial(self._agent, env, start, length, rng, left, self._must_end)
                start, best = trial.latest, min(best, trial.best, key=Candidate.rank)
                left = 0 if trial.fault else left - len(trial.choices)
        return best

    def _time_a_check(self, candidate: Candidate) -> None:
        """Checks an early result, which gives something to fall back on and the cost of a check."""
        if not self._checks or self._deadline == math.inf or self._trials_must_end():
            return
        began, most = time.monotonic(), _CHECK_SHARE * self._seconds
        if self._checks.works(candidate, min(began + 2 * most, self._deadline)) is not None:
            self._check_seconds = min(2 * (time.monotonic() - began), most)

    def _trials_must_end(self) -> bool:
        return self._must_end(self._time_for(self._extension, _EXTENSION_SHARE))

    def _must_end(self, held_back: float = 0.0) -> bool:
        if self._abandoned or self._deadline == math.inf:
            return self._abandoned
        for_replays = self._time_for(self._replay_steps, _REPLAY_SHARE / 2)
        return time.monotonic() + held_back + for_replays + self._check_seconds >= self._deadline

    def _time_for(self, steps: int, largest_share: float) -> float:
        seconds_a_step = self._step_seconds / self._steps if self._steps else self._seconds
        return min(steps * seconds_a_step, largest_share * self._seconds)
