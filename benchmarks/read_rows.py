"""Does reading results grow in step with their size? 230,000 rows against 23,000.

python benchmarks/read_rows.py [ROWS_A_PROGRAM]
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from leaderboard.results.entry_files import load_entry
from leaderboard.results.formats.csv_reader import read_csv
from leaderboard.results.formats.record_file import record_bytes, record_path
from leaderboard.results.formats.store import CSV_HEADER, csv_line
from leaderboard.results.published import CBENCH_PROGRAMS
from leaderboard.results.record import Header, Row, Settings
from leaderboard.results.standings import rank_entries
from llvm_env.actions import FLAGS, commandline

ROUNDS = 3
READERS: dict[str, Callable[[Path], object]] = {
    "read the CSV": read_csv,
    "read the CSV and its record, and rank it": lambda path: rank_entries([load_entry(path)]),
}


def write_run(path: Path, repetitions: int) -> None:
    rng = random.Random(0)
    programs = tuple(sorted(CBENCH_PROGRAMS))
    rows = [
        Row(
            benchmark=uri,
            repetition=repetition,
            seed=0,
            commandline=commandline(rng.choices(range(len(FLAGS)), k=20)),
            o0=20_011,
            oz=10_000,
            final=rng.randrange(9_000, 11_000),
            walltime=rng.uniform(1, 60),
            fingerprint="0" * 64,
        )
        for repetition in range(repetitions)
        for uri in programs
    ]
    header = Header(settings=Settings(n=repetitions), programs=programs, dataset_size=len(programs))
    path.write_bytes(CSV_HEADER + b"".join(map(csv_line, rows)))
    record_path(path).write_bytes(record_bytes(header, rows))


def best_seconds(read: Callable[[Path], object], path: Path) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.process_time()
        read(path)
        times.append(time.process_time() - started)
    return min(times)


def main(repetitions: int = 1000) -> None:
    rows = repetitions * len(CBENCH_PROGRAMS)
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        write_run(small, repetitions)
        write_run(large, 10 * repetitions)
        for name, read in READERS.items():
            few, many = best_seconds(read, small), best_seconds(read, large)
            print(
                f"{name}: {rows:,} rows in {few:.2f} s, {10 * rows:,} in {many:.2f} s, "
                f"ratio {many / few:.1f} (CPU time, best of {ROUNDS})"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
