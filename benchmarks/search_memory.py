"""Does a long random search stay within 2 GiB, all processes together?

python benchmarks/search_memory.py [--benchmark=jpeg-c] [--seconds=600]

It samples the resident memory of the whole command: harness, engines, referee and checks. The
peer is the same command's first half: memory that is bounded has stopped growing by then.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time

import psutil

LIMIT = 2 << 30


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmark", default="jpeg-c")
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    command = [sys.executable, "-m", "leaderboard", "run", "--policy=random", "--n=1", "--nproc=2"]
    command += [f"--benchmarks={args.benchmark}", f"--search_time={args.seconds}"]
    samples = []
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, cwd=folder) as run:
        root = psutil.Process(run.pid)
        while run.poll() is None:
            samples.append(resident_bytes(root))
            time.sleep(0.2)
    peak, early = max(samples), max(samples[: len(samples) // 2])
    print(f"peak {peak >> 20:,} MiB, {peak / early:.2f} times that of the first half")
    return int(peak > LIMIT or run.returncode != 0)


if __name__ == "__main__":
    raise SystemExit(main())
