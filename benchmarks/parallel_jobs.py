"""Do two jobs at once finish 1.7 times sooner than one at a time, each on one core?

python benchmarks/parallel_jobs.py [PASSES_A_JOB [REPETITIONS [ROUNDS]]]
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


def main(passes: int = 1000, repetitions: int = 2, rounds: int = 6) -> int:
    # This compiles the programs, so that the first run does not pay for it.
    jobs = len(select_programs(DATASET)) * repetitions
    flags = ["--policy=random", f"--test_dataset={DATASET}", f"--max_passes={passes}"]
    flags += [f"--n={repetitions}", "--nproc=1", "--summary_only"]
    seconds: dict[int, list[float]] = {1: [], 2: []}
    found = []
    for turn in range(rounds):
        # A shared machine's speed drifts, so the two take turns to go first.
        for at_once in (2, 1) if turn % 2 else (1, 2):
            with tempfile.TemporaryDirectory() as folder:
                took, rows = timed_run(Path(folder, "run.csv"), [*flags, f"--jobs={at_once}"])
            seconds[at_once].append(took)
            found.append(rows)
        one, two = seconds[1][-1], seconds[2][-1]
        print(f"--jobs=1: {one:.1f} s, --jobs=2: {two:.1f} s, {one / two:.2f}×", flush=True)
    same = all(rows == found[0] and len(rows) == jobs for rows in found)
    one, two = sum(seconds[1]), sum(seconds[2])
    print(f"{jobs} jobs of {passes:,} passes on {DATASET}; the same rows: {same}")
    print(f"all rounds: {one:.1f} s / {two:.1f} s = {one / two:.2f} (wanted: {LEAST_SPEED_UP})")
    return int(not same or one / two < LEAST_SPEED_UP)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
