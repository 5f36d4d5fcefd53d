"""Checks an entry as a maintainer of CompilerGym's board would."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from leaderboard import caveats
from leaderboard.csv_reader import CsvRow, read_csv
from leaderboard.entry import Entry, Outcome, dataset_name
from leaderboard.published import CBENCH_PROGRAMS
from leaderboard.validation import Claim, Validated, load_claims, validate_rows
from leaderboard.verdict_file import row_key, with_verdicts
from llvm_env.actions import parse_commandline
from llvm_env.datasets import DatasetUnavailable, open_dataset
from llvm_env.errors import InputError
from llvm_env.verdict import Status

# CompilerGym's validator never runs these, and its board lists a result that breaks lame.
_NEVER_RUN = frozenset(
    f"benchmark://cbench-v1/{name}"
    for name in ("adpcm", "ghostscript", "ispell", "lame", "rijndael")
)

# Wraps the results as they arrive, given how many there will be.
Progress = Callable[[Iterator[Validated], int], Iterable[Validated]]


@dataclass(frozen=True)
class Review:
    # With the verdicts of this review.
    entry: Entry
    refusals: list[str]
    local_copy: bool


def review(entry: Entry, dataset_spec: str, nproc: int, progress: Progress) -> Review:
    """Replays and runs every row that can be, whatever else is wrong with the entry."""
    assert entry.path
    rows = read_csv(entry.path)
    if entry.discrepancy:
        # The CSV is what a maintainer would get, so its own faults are reasons too.
        entry = replace(entry, outcomes=tuple(Outcome(*row[:4]) for row in rows))
    unavailable = ""
    try:
        dataset = open_dataset(dataset_spec)
        board = dataset.name
        expected = {f"benchmark://{board}/{n}" for n in dataset.names()} if dataset.size else set()
    except DatasetUnavailable as error:
        board, expected, unavailable = "cbench-v1", set(CBENCH_PROGRAMS), str(error)
    if entry.datasets and board not in entry.datasets:
        wrong = f"It is on {', '.join(entry.datasets)}, and the board is for {board}."
        return Review(entry, [wrong, *caveats.disqualifications(entry)], False)

    rows, refusals = _readable([row for row in rows if dataset_name(row.benchmark) == board])
    claims, unknown = ([], []) if unavailable else _claims(rows, entry, dataset_spec)
    results = progress(validate_rows(claims, nproc=nproc), len(claims))
    entry = with_verdicts(entry, {row_key(result.row): result.verdict for result in results})
    refusals = [
        *caveats.disqualifications(entry, expected),
        *refusals,
        *unknown,
        *caveats.verdict_notes(entry, Status.BROKEN, "Breaks", besides=_NEVER_RUN),
    ]
    if entry.outcomes and entry.mean_seconds is None:
        refusals.append("Some rows have no walltime, and the board lists the mean.")
    if unavailable:
        if not refusals:
            raise DatasetUnavailable(f"The rows cannot be replayed. {unavailable}")
        refusals.append(f"The rows cannot be replayed. {unavailable}")
    local_copy = bool(entry.local_copy) or any(claim.program.local_copy for claim in claims)
    return Review(entry, refusals, local_copy)


def _readable(rows: list[CsvRow]) -> tuple[list[CsvRow], list[str]]:
    """The rows whose command lines parse, and each fault of the others, once."""
    readable = []
    faults: dict[str, int] = {}
    for row in rows:
        try:
            parse_commandline(row.commandline)
            readable.append(row)
        except InputError as error:
            faults.setdefault(str(error), row.line)
    return readable, [f"Line {line}: {fault}" for fault, line in faults.items()]


def _claims(rows: list[CsvRow], entry: Entry, dataset_spec: str) -> tuple[list[Claim], list[str]]:
    """Program by program, so that one which cannot be loaded does not hide the others' faults."""
    by_program: dict[str, list[CsvRow]] = {}
    for row in rows:
        by_program.setdefault(row.benchmark, []).append(row)
    claims, faults = [], []
    for own in by_program.values():
        try:
            claims += load_claims(own, str(entry.path), dataset_spec)
        except InputError as error:
            faults.append(str(error))
    return claims, faults
