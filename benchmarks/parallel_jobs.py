"""Do two jobs at once finish 1.7 times sooner than one at a time, each on one core?

python benchmarks/parallel_jobs.py [PASSES_A_JOB [REPETITIONS]]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from leaderboard import read_record
from llvm_env.datasets import select_programs

DATASET = "starter-v1"
LEAST_SPEED_UP = 1.7


def timed_run(path: Path, flags: list[str]) -> tuple[float, list[tuple[str, int, str]]]:
    """The whole command's seconds, with start-up, referee and checks, and what it found."""
    command = [sys.executable, "-m", "leaderboard", "run", f"--leaderboard_results={path}", *flags]
    began = time.monotonic()
    # Its status is 1 if a random sequence breaks a program, which is no matter here.
    subprocess.run(command, cwd=path.parent, stdout=subprocess.DEVNULL, check=False)
    seconds = time.monotonic() - began
    rows = read_record(path).rows
    return seconds, sorted((row.benchmark, row.repetition, row.commandline) for row in rows)


def main(passes: int = 1000, repetitions: int = 2) -> int:
    # This compiles the programs, so that the first run does not pay for it.
    jobs = len(select_programs(DATASET)) * repetitions
    flags = ["--policy=random", f"--test_dataset={DATASET}", f"--max_passes={passes}"]
    flags += [f"--n={repetitions}", "--nproc=1", "--summary_only"]
    with tempfile.TemporaryDirectory() as folder:
        one, serial = timed_run(Path(folder, "one.csv"), [*flags, "--jobs=1"])
        two, parallel = timed_run(Path(folder, "two.csv"), [*flags, "--jobs=2"])
    same = serial == parallel and len(serial) == jobs
    print(f"{jobs} jobs of {passes:,} passes on {DATASET}; the same rows: {same}")
    print(f"--jobs=1: {one:.1f} s\n--jobs=2: {two:.1f} s")
    print(f"speed-up: {one / two:.2f} (wanted: {LEAST_SPEED_UP} or more)")
    return int(not same or one / two < LEAST_SPEED_UP)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
