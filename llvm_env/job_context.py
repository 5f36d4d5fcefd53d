"""What the harness gives a built-in policy besides its env."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# What `checkpoint` may be in place of a file, oldest first. Each name keeps its weights for good.
BUNDLED_CHECKPOINTS = ("bundled:1", "bundled:2")


class Meter:
    """Counts the work of one job. An env shares its meter with all of its forks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.restart()

    def restart(self) -> None:
        self.started = time.monotonic()
        self.passes_asked = 0
        # (seconds, instructions) each time a state smaller than all before it is reached.
        self.best_so_far: list[tuple[float, int]] = []
        # What went wrong in passes that crashed, hung or ran out of memory.
        self.faults: list[str] = []

    def record(self, passes: int, count: int | None = None) -> None:
        with self._lock:
            self.passes_asked += passes
            if count is not None and (not self.best_so_far or count < self.best_so_far[-1][1]):
                self.best_so_far.append((time.monotonic() - self.started, count))

    def record_fault(self, fault: str) -> None:
        with self._lock:
            if fault not in self.faults:
                self.faults.append(fault)


# Given a sequence's actions, the module that they lead to, and a `time.monotonic()` deadline:
# does it behave like the original? None when that cannot be told, or not by the deadline.
BehaviourCheck = Callable[[Sequence[int], bytes, float | None], bool | None]


@dataclass(frozen=True)
class JobContext:
    """The settings of one (program, repetition) job. A built-in is `policy(env, context)`."""

    seed: int = 0
    nproc: int = 1
    # The search ends at whichever limit comes first. None is no limit of that kind.
    search_time: float | None = None
    max_passes: int | None = None
    epsilon: float = 0.0
    patience_ratio: float = 1.0
    checkpoint: str | None = None
    # None when the program cannot be run, or checks are off.
    check: BehaviourCheck | None = None
    # Remarks that the policy appends here are stored with the row.
    notes: list[str] = field(default_factory=list)
    # The policy appends its other results here, best first. The harness falls back to them if the
    # final check finds the policy's result broken.
    fallbacks: list[tuple[int, ...]] = field(default_factory=list)
    # Whether the policy keeps away from known miscompilations (see guard.py).
    guarded: bool = True
    # The name of the track whose env this is.
    track: str = "instcount"
    # For `fixed` and `answers`: what is given for this program, and whether a prefix may count.
    sequences: tuple[tuple[int, ...], ...] = ()
    best_prefix: bool = False
    # The referee's cost for a sequence, on a track whose env only comes close to it.
    referee: Callable[[Sequence[int]], int] | None = None


class Budget:
    """A limit in seconds, in passes asked for, or both. The clock starts when it is made."""

    def __init__(self, seconds: float | None, passes: int | None) -> None:
        self.deadline = None if seconds is None else time.monotonic() + seconds
        self.passes_left = passes

    def spend(self, passes: int = 1) -> None:
        if self.passes_left is not None:
            self.passes_left -= passes

    @property
    def exhausted(self) -> bool:
        out_of_passes = self.passes_left is not None and self.passes_left <= 0
        return out_of_passes or (self.deadline is not None and time.monotonic() >= self.deadline)
