"""The `compiler_gym` back end: the real llvm-ic-v0."""

import contextlib
import copy
import queue
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from llvm_env.budget import Meter
from llvm_env.compilergym import service
from llvm_env.compilergym.compat import import_compiler_gym
from llvm_env.compilergym.fork_watch import ForkWatch
from llvm_env.errors import InputError
from llvm_env.program import Program


@dataclass
class _Kept:
    """An env that goes from job to job, as in CompilerGym's harness: loading can take a minute."""

    env: Any
    jobs: int = 0
    # The service knows a program by its URI alone, so it would miss an edit.
    fingerprints: dict[str, str] = field(default_factory=dict)

    def can_take(self, program: Program) -> bool:
        unedited = self.fingerprints.get(program.uri, program.fingerprint) == program.fingerprint
        return unedited and service.is_reusable(self.env, self.jobs)


_idle: queue.SimpleQueue[_Kept] = queue.SimpleQueue()


class CompilerGymBackend:
    passes_run = None

    def __init__(self) -> None:
        import_compiler_gym()
        from llvm_env.compilergym.drop_in.backend import gym_make_gives

        self.open = open_env
        self._opened = contextlib.ExitStack()
        self._opened.enter_context(gym_make_gives(native=False))
        self._opened.callback(close_idle)
        self.close = self._opened.close

    def forget(self) -> None:
        """A service keeps programs, and nothing that a policy has done."""


@contextlib.contextmanager
def open_env(program: Program, meter: Meter | None = None) -> Iterator[Any]:
    """llvm-ic-v0, reset on the program. The meter counts its steps and those of its forks."""
    import_compiler_gym()
    from llvm_env.compilergym import served_datasets

    benchmark = served_datasets.benchmark_of(program)
    kept = _take_idle(program) or _Kept(_make_env(benchmark))
    kept.jobs += 1
    kept.fingerprints[program.uri] = program.fingerprint
    kept.env.meter = meter or Meter()
    try:
        with served_datasets.serving(benchmark):
            try:
                kept.env.reset(benchmark=benchmark, reward_space="IrInstructionCountOz")
            except (OSError, ValueError) as error:
                cause = str(error).partition("Stack dump:")[0].strip()
                raise InputError(f"CompilerGym cannot load {program.uri}: {cause}") from None
            kept.env.fork_watch = ForkWatch(kept.env, kept.env.cost)
            yield kept.env
    except BaseException:
        service.discard(kept.env)  # The policy's threads may still be stepping.
        raise
    _idle.put(kept)


def close_idle() -> None:
    """End the services that are kept for a next job."""
    with contextlib.suppress(queue.Empty):
        while True:
            service.discard(_idle.get_nowait().env)


def _take_idle(program: Program) -> _Kept | None:
    try:
        kept = _idle.get_nowait()
    except queue.Empty:
        return None
    if kept.can_take(program):
        return kept
    service.discard(kept.env)
    return None


def _make_env(benchmark: Any) -> Any:
    import gym

    from llvm_env.compilergym.metered import MeteredLlvmEnv

    # A copy, because TimeLimit writes its limit there.
    spec = copy.deepcopy(gym.spec("llvm-ic-v0"))
    env = MeteredLlvmEnv(**{**spec.kwargs, "benchmark": benchmark})
    env.spec = spec
    return env
