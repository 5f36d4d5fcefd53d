"""A process that runs jobs, watched from outside so that no policy can stop the run."""

import logging
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from leaderboard.harness.assignment import Assignment
from leaderboard.harness.jobs import Attempt, Job, JobResult
from leaderboard.harness.machine import cpu_seconds, kill_all
from leaderboard.harness.sources import edited
from leaderboard.harness.trail import read_trail
from leaderboard.harness.worker_main import Clock
from llvm_env.errors import PassboardError
from llvm_env.program import Program
from llvm_env.system.lifetime import process_group, scratch_folder
from llvm_env.system.python_child import python_command
from llvm_env.wording import listed

_log = logging.getLogger(__name__)

# These come from outside, such as from the kernel when memory is short, and not from a policy.
_OUTSIDE_SIGNALS = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP)
_POLL_SECONDS = 0.1
_EXIT_SECONDS = 2.0


class _Lost(Exception):
    """The process ended or was stopped. It has an attempt if the policy was running then."""

    def __init__(self, why: str, attempt: Attempt | None, from_outside: bool) -> None:
        super().__init__(why)
        self.attempt = attempt
        self.from_outside = from_outside


class Worker(AbstractContextManager["Worker"]):
    """A `Runner` in a process of its own, which is replaced when it dies or times out.

    `folder` is that process's working folder. Any thread may call `close`.
    """

    def __init__(self, assignment: Assignment, folder: Path | None = None) -> None:
        self._assignment = assignment
        self._folder = folder
        self._lock = threading.Lock()
        self._closed = False
        self._process: _Process | None = None
        # What its first process loaded.
        self._sources: dict[str, str] | None = None

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._discard()

    def start(self) -> None:
        """Returns once the policy is loaded, or raises what went wrong with that."""
        try:
            self._ready()
        except _Lost as lost:
            raise PassboardError(f"While it loaded the policy, {lost}.") from None

    def sources(self) -> dict[str, str]:
        return self._sources or {}

    def trained_on(self, programs: Sequence[Program]) -> bool | None:
        try:
            answer: bool | None = self._call("trained_on", programs)
        except _Lost as lost:
            raise PassboardError(
                f"While it looked up what the policy was trained on, {lost}."
            ) from None
        return answer

    def load_ahead(self, programs: Sequence[Program]) -> None:
        with suppress(_Lost):  # Each job then loads its own program.
            self._call("load_ahead", programs)

    def run(self, job: Job) -> JobResult:
        stopped = None
        retries = 1
        while True:
            try:
                outcome: JobResult = self._call("run", job, stopped)
                return outcome
            except _Lost as lost:
                if retries and (lost.from_outside or not lost.attempt):
                    retries -= 1
                    if not self._closed:
                        _log.warning("On %s, %s. The job runs again.", job.program.name, lost)
                elif lost.attempt:
                    stopped = lost.attempt
                else:
                    return JobResult(None, str(lost))

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return self._ready().call((method, arguments), self._assignment.settings.timeout)
        except _Lost:
            with self._lock:
                self._discard()
            raise

    def _ready(self) -> "_Process":
        with self._lock:
            if self._closed:
                raise PassboardError("The run has ended.")
            if self._process:
                return self._process
            process = self._process = _Process(self._assignment, self._folder)
        sources = process.call(process.greeting, None)
        if self._sources is None:
            self._sources = sources
        elif files := edited(self._sources, sources):
            raise PassboardError(
                f"A worker had to load the policy again, and {listed(files)} has changed since the "
                "run began. Undo that, and --resume goes on."
            )
        return process

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()


class _Process:
    """One life of a worker. Its children and scratch files go with it, even if we are killed."""

    def __init__(self, assignment: Assignment, folder: Path | None) -> None:
        self._idle = False
        with ExitStack() as opened:
            scratch = opened.enter_context(scratch_folder())
            group = opened.enter_context(process_group())
            self._trail = scratch / "trail"
            self._connection, theirs = multiprocessing.Pipe()
            with theirs:
                self._child = subprocess.Popen(
                    python_command(Clock.__module__, "main", theirs.fileno(), self._trail),
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    process_group=group,
                    cwd=folder,
                    # With a fixed hash seed, a policy that walks a set of names repeats itself.
                    env={"PYTHONHASHSEED": "0", **os.environ, "TMPDIR": str(scratch)},
                )
            self._opened = opened.pop_all()
        path = [str(folder), *sys.path] if folder else sys.path
        # The first request, which is answered once the policy is loaded.
        self.greeting = (path, sys.argv, pickle.dumps(assignment))

    def call(self, request: object, timeout: float | None) -> Any:
        self._idle = False
        with suppress(OSError):  # A dead process shows itself when we wait for its answer.
            self._connection.send(request)
        return self._answer(timeout)

    def close(self) -> None:
        family = []
        with suppress(psutil.Error):
            family = psutil.Process(self._child.pid).children(recursive=True)
        if self._idle:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._connection.send(None)
                self._child.wait(_EXIT_SECONDS)
        self._child.kill()
        self._child.wait()
        # This reaches those that have left its group.
        kill_all(family)
        self._opened.close()

    def _answer(self, timeout: float | None) -> Any:
        started = None
        cpu_before = 0.0
        while True:
            try:
                if self._connection.poll(_POLL_SECONDS):
                    message = self._connection.recv()
                elif self._child.poll() is not None and not self._connection.poll():
                    raise EOFError  # A child of the policy holds the connection open.
                elif started and timeout and time.monotonic() - started >= timeout:
                    # Stopped first, so that its trail stands still while we read it.
                    self._child.send_signal(signal.SIGSTOP)
                    cpu = cpu_seconds(self._child.pid) - cpu_before
                    why = f"timed out: the policy had not returned after --timeout={timeout:g} s"
                    raise self._lost(why, started, cpu, from_outside=False)
                else:
                    continue
            except (EOFError, OSError):
                status = self._exit_status()
                why = f"the policy's process {_ending(status)}"
                raise self._lost(why, started, 0.0, status in _OUTSIDE_SIGNALS) from None
            if isinstance(message, PassboardError):
                raise message
            if not isinstance(message, Clock):
                self._idle = True
                return message
            started = time.monotonic() if message is Clock.STARTED else None
            if started and timeout:
                cpu_before = cpu_seconds(self._child.pid)

    def _exit_status(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_EXIT_SECONDS)
        self._child.kill()
        return self._child.wait()

    def _lost(self, why: str, started: float | None, cpu: float, from_outside: bool) -> _Lost:
        attempt = None
        if started:
            with suppress(OSError):
                passes_asked, actions = read_trail(self._trail)
                attempt = Attempt(
                    actions=actions,
                    walltime=time.monotonic() - started,
                    cpu_seconds=round(max(cpu, 0.0), 3),
                    passes_asked=passes_asked,
                    error=why,
                )
        return _Lost(why, attempt, from_outside)


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
