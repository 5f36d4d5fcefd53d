"""Run one command under limits on time, memory and output."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from llvm_env.lifetime import process_group

# `ulimit -v` counts KiB and `-f` blocks of 512 bytes. Where one fails, a lower limit already holds.
_SET_LIMITS = '{ ulimit -c 0; ulimit -v "$1"; ulimit -f "$2"; } 2>/dev/null; shift 2; exec "$@"'
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_LONGEST_PAUSE = 0.01
_SECONDS_BETWEEN_DISK_CHECKS = 0.25


class CutShort(Exception):
    """The caller no longer wants the result."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    # Of address space.
    memory_bytes: int
    # Of everything in the run's folder, input files included.
    disk_bytes: int


@dataclass(frozen=True)
class Ending:
    # Negative for a signal, as in `subprocess`.
    status: int
    seconds: float
    exceeded: Literal["time", "output"] | None


def run_limited(
    command: Sequence[str],
    folder: Path,
    limits: Limits,
    *,
    give_up: Callable[[], bool],
    env: Mapping[str, str],
    stdin: Path | None = None,
) -> Ending:
    """Run in `folder/work`, writing `folder/stdout` and `folder/stderr`."""
    (folder / "work").mkdir(parents=True, exist_ok=True)
    sizes = [str(limits.memory_bytes // 1024), str(limits.disk_bytes // 512 + 1)]
    process = None
    try:
        with (
            process_group() as group,
            open(stdin or os.devnull, "rb") as source,
            open(folder / "stdout", "wb") as stdout,
            open(folder / "stderr", "wb") as stderr,
        ):
            process = subprocess.Popen(
                ["/bin/sh", "-c", _SET_LIMITS, "sh", *sizes, *command],
                cwd=folder / "work",
                env=env,
                stdin=source,
                stdout=stdout,
                stderr=stderr,
                process_group=group,
            )
            return _wait(process, folder, limits, give_up)
    finally:
        if process:
            process.kill()  # It may have left its group.
            process.wait()


def disk_usage(folder: Path) -> int:
    """Bytes in all files below a folder that a program may be changing."""
    total = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(OSError):
                # An empty file takes up room too.
                total += max(os.lstat(os.path.join(parent, name)).st_size, 4096)
    return total


def _wait(
    process: subprocess.Popen[bytes], folder: Path, limits: Limits, give_up: Callable[[], bool]
) -> Ending:
    # Time counts while the process computes or sleeps, not while it waits for a core. A busy
    # machine therefore cannot make a sound program look hung.
    asleep = 0.0
    pause = 0.0005
    next_disk_check = time.monotonic() + _SECONDS_BETWEEN_DISK_CHECKS
    while True:
        time.sleep(pause)
        sleeping, cpu_seconds = _process_state(process.pid)
        asleep += pause if sleeping else 0.0
        seconds = max(asleep, cpu_seconds)
        status = process.poll()
        if status is not None or time.monotonic() >= next_disk_check:
            if disk_usage(folder) > limits.disk_bytes:
                return Ending(status or 0, seconds, "output")
            next_disk_check = time.monotonic() + _SECONDS_BETWEEN_DISK_CHECKS
        if status is not None:
            return Ending(status, seconds, None)
        if seconds > limits.seconds:
            return Ending(0, seconds, "time")
        if give_up():
            raise CutShort
        pause = min(pause * 1.5, _LONGEST_PAUSE)


def _process_state(pid: int) -> tuple[bool, float]:
    """Whether it is idle, and the CPU seconds of it and its ended children."""
    # The fields are those of proc_pid_stat(5), from the third on.
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return fields[0] not in (b"R", b"D"), sum(map(int, fields[11:15])) / _TICKS_PER_SECOND
