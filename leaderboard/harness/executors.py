"""Where jobs run: in this process or in local worker processes. Ray has a file of its own."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from leaderboard.harness.assignment import Assignment
from leaderboard.harness.jobs import Job, JobResult, longest_first
from leaderboard.harness.scoring.panel import next_to_load
from leaderboard.harness.worker import Worker
from llvm_env.program import Program


class Executor(Protocol):
    """Runs jobs and hands back their outcomes. Storing them is the caller's work alone."""

    def start(self, jobs: int) -> None:
        """Gets ready for so many jobs and loads the policy, or raises PassboardError."""

    def sources(self) -> dict[str, str]:
        """The digests of the local modules that were loaded with a policy given by name."""

    def trained_on(self, programs: Sequence[Program]) -> bool | None:
        """Whether the policy's checkpoint was trained on these programs. None when unknown."""

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, JobResult | None]]:
        """Yields each job with None when it starts, and exactly once with its outcome."""

    def close(self) -> None:
        """Stops all that is running, whether or not `start` succeeded."""


def sharing_machine(outcome: JobResult, jobs: int) -> JobResult:
    if outcome.row is None or outcome.only_checked:
        return outcome
    return replace(outcome, row=replace(outcome.row, jobs_on_machine=jobs))


def _in_order(jobs: Sequence[Job], load_ahead: Callable[[list[Program]], None]) -> Iterator[Job]:
    """The jobs of a lone runner, which is told of their programs beforehand."""
    start = 0
    while start < len(jobs):
        programs = next_to_load(jobs[index].program for index in range(start, len(jobs)))
        if len(programs) > 1:
            load_ahead(programs)
        yield from jobs[start : start + len(programs)]
        start += len(programs)


class InProcess:
    """Calls the very object that it is given, on the caller's thread, so that its state is real."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._started = False

    def start(self, jobs: int) -> None:
        from leaderboard.harness.runner import Runner

        self._runner = Runner(self._assignment, _unswallowable_interrupt)
        self._started = True

    def sources(self) -> dict[str, str]:
        return {}

    def trained_on(self, programs: Sequence[Program]) -> bool | None:
        return None

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, JobResult | None]]:
        for job in _in_order(jobs, self._runner.load_ahead):
            yield job, None
            yield job, self._runner.run(job)

    def close(self) -> None:
        if self._started:
            self._runner.close()


@contextmanager
def _unswallowable_interrupt() -> Iterator[None]:
    """Raises KeyboardInterrupt after a policy that caught it, or turned it into another error."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    interrupted = False

    def note_and_pass_on(*signal_and_frame: object) -> None:
        nonlocal interrupted
        interrupted = True
        previous(*signal_and_frame)  # type: ignore[arg-type]

    signal.signal(signal.SIGINT, note_and_pass_on)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupted:
        raise KeyboardInterrupt


class LocalWorkers:
    """Up to `slots` worker processes on this machine. One alone keeps the jobs' order."""

    def __init__(self, assignment: Assignment, slots: int) -> None:
        self._workers = [Worker(assignment) for _ in range(slots)]
        self._threads = ThreadPoolExecutor(slots)

    def start(self, jobs: int) -> None:
        del self._workers[max(jobs, 1) :]
        list(self._threads.map(Worker.start, self._workers))

    def sources(self) -> dict[str, str]:
        return self._workers[0].sources()

    def trained_on(self, programs: Sequence[Program]) -> bool | None:
        return self._workers[0].trained_on(programs)

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, JobResult | None]]:
        idle = list(self._workers)
        if len(idle) == 1:
            for job in _in_order(jobs, idle[0].load_ahead):
                yield job, None
                yield job, idle[0].run(job)
            return
        waiting = deque(longest_first(jobs))
        running: dict[Future[JobResult], tuple[Job, Worker]] = {}
        while waiting or running:
            while waiting and idle:
                job, worker = waiting.popleft(), idle.pop()
                yield job, None
                running[self._threads.submit(worker.run, job)] = job, worker
            done = wait(running, return_when=FIRST_COMPLETED).done
            # Finished rows are handed over before another worker's error ends the run.
            for future in sorted(done, key=lambda future: future.exception() is not None):
                job, worker = running.pop(future)
                yield job, sharing_machine(future.result(), len(self._workers))
                idle.append(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()
