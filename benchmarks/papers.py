"""Measures refine and three published methods on `papers-335`, and prints the papers' table.

python benchmarks/papers.py --grace=DIR --compiler_r1=DIR --coreset=FILE --work=FOLDER

The two folders are checkouts of Panhaolin2001/GRACE at 83da930e and Panhaolin2001/Compiler-R1 at
757d212. The file is rlcompopt/pipeline/lib/coreset_sorted.txt of facebookresearch/RLCompOpt.

The whole runs go into --work, from where an interrupted one goes on. The entries go into
results/papers-335, those of the rivals as figures alone: their sequences are not ours to pass on.
"""

import argparse
import csv
import re
from dataclasses import replace
from pathlib import Path

from leaderboard import Results, Settings, evaluate
from leaderboard.cli.main import main as passboard
from leaderboard.results.formats.record_file import record_bytes
from leaderboard.results.formats.store import CSV_HEADER, csv_line

SUITE = "papers-335"
GRACE_FILES = "results_all_clusters/*/best_genetic_algorithm_random_ops_cross_dataset_sequence.txt"


def grace_sequences(checkout: Path, into: Path) -> str:
    texts = (path.read_text() for path in sorted(checkout.glob(GRACE_FILES)))
    into.write_text("".join(re.findall(r"(?m)^Sequence: (.*\n)", "".join(texts))))
    return str(into)


def figures_alone(results: Results) -> Results:
    settings = results.header.settings
    files = {name: getattr(settings, name) for name in ("passes", "answers")}
    settings = replace(settings, **{name: Path(at).name for name, at in files.items() if at})
    rows = (replace(row, commandline="opt input.bc -o output.bc", notes=()) for row in results.rows)
    return Results(replace(results.header, settings=settings, figures_only=True), tuple(rows))


def store(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.csv").write_bytes(CSV_HEADER + b"".join(map(csv_line, results.rows)))
    record = record_bytes(results.header, results.rows)
    (folder / "results.jsonl").write_bytes(record)


def compare_with_published(results: Results, files: list[Path]) -> None:
    published = {
        Path(row["Filename"]).stem: float(row["OverOz"])
        for path in files
        for row in csv.DictReader(path.read_text().splitlines())
    }
    equal = 0
    for row in results.rows:
        name, ours = row.benchmark.rpartition("/")[2], (row.oz - row.final) / row.oz
        if name in published and abs(published[name] - ours) < 1e-9:
            equal += 1
        else:
            print(f"{name}: published {published.get(name)}, here {ours} {row.answer_problem}")
    print(f"Compiler-R1's published score is reproduced on {equal} of {len(results.rows)}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("grace", "compiler_r1", "coreset", "work"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path("results", SUITE))
    parser.add_argument("--only", default="", help="the names of some entries, with commas")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    answers = args.compiler_r1 / "examples/data_preprocess/val-*.csv"
    grace = grace_sequences(args.grace, args.work / "grace.txt")
    entries = {
        "refine-5s": Settings(policy="refine", search_time=5),
        "refine-1s": Settings(policy="refine", search_time=1),
        "compiler-r1-answers": Settings(policy="answers", answers=str(answers)),
        "coreset-50": Settings(policy="fixed", passes=str(args.coreset), best_prefix=True),
        "grace-100": Settings(policy="fixed", passes=grace),
        "grace-100-noguard": Settings(policy="fixed", passes=grace, guard=False),
    }
    for name in args.only.split(",") if args.only else entries:
        settings = replace(entries[name], suite=SUITE, n=1)
        command = ("python", "benchmarks/papers.py")
        results = evaluate(None, settings, args.work / f"{name}.csv", resume=True, command=command)
        store(
            results if settings.policy == "refine" else figures_alone(results), args.output / name
        )
        if settings.answers:
            compare_with_published(results, sorted(answers.parent.glob(answers.name)))
    return passboard(["table", str(args.output)])


if __name__ == "__main__":
    raise SystemExit(main())
