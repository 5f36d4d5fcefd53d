"""Made-up entries on disk, for the tests of tables and comparisons."""

import csv
import json
import time
from dataclasses import asdict

from leaderboard.results.formats.record_file import (
    record_bytes,
    verdicts_path,
)
from leaderboard.results.formats.store import CSV_HEADER, csv_line
from leaderboard.results.published import CBENCH_PROGRAMS
from leaderboard.results.record import Header, Results, Row, Settings
from leaderboard.results.verdict_file import row_key
from llvm_env.verdict import Status, Verdict

CBENCH = sorted(uri.rpartition("/")[2] for uri in CBENCH_PROGRAMS)
LINE = "opt -mem2reg input.bc -o output.bc"


def make_row(program, final, repetition=0, dataset="cbench-v1", **fields):
    """O0 is 2000 and Oz 1000, so a final count of 900 is a reward of 1.1."""
    defaults = {
        "seed": 0,
        "commandline": LINE,
        "o0": 2000,
        "oz": 1000,
        "walltime": 2.0,
        "fingerprint": program,
        "verdict": Verdict(Status.PASSED),
    }
    uri = f"benchmark://{dataset}/{program}"
    return Row(benchmark=uri, repetition=repetition, final=final, **{**defaults, **fields})


def cbench_rows(final, n=1, **fields):
    return [make_row(name, final, at, **fields) for at in range(n) for name in CBENCH]


def make_results(
    rows, planned=(), dataset_size=0, trained=None, versions=(), folder=None, **settings
):
    programs = tuple(dict.fromkeys([*(row.benchmark for row in rows), *planned]))
    n = max((row.repetition for row in rows), default=0) + 1
    header = Header(
        settings=Settings(**{"policy": "greedy", "n": n, "nproc": 4, **settings}),
        programs=programs,
        dataset_size=dataset_size or len(programs),
        trained_on_test_set=trained,
        versions=dict(versions),
        dataset_folder=folder,
    )
    return Results(header, tuple(rows))


def write_results(path, results):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(CSV_HEADER + b"".join(map(csv_line, results.rows)))
    record = record_bytes(results.header, results.rows)
    path.with_suffix(".jsonl").write_bytes(record)
    return str(path)


def write_run(path, rows, **options):
    return write_results(path, make_results(rows, **options))


def write_plain(path, rewards, dataset="cbench-v1"):
    """A CompilerGym CSV with no record, from (program, reward) pairs."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("benchmark", "reward", "walltime", "commandline"))
        writer.writerows((f"benchmark://{dataset}/{p}", reward, 3, LINE) for p, reward in rewards)
    return str(path)


def write_unbound_verdicts(csv_path, checked):
    """Stores (CSV row, verdict) pairs with no replay, as earlier releases did."""
    unbound = {
        row_key(row): {"verdict": asdict(verdict), "written": time.time()}
        for row, verdict in checked
    }
    stored = {"format": "passboard-verdicts", "version": 2, "replays": [], "unbound": unbound}
    verdicts_path(csv_path).write_text(json.dumps(stored))
