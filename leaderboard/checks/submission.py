"""Checks an entry as a board's maintainer would: every row is replayed and run again."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from leaderboard.checks.recorded import recorded_track
from leaderboard.checks.validation import Claim, Validated, load_claims, validate_rows
from leaderboard.harness.selection import select
from leaderboard.results import caveats
from leaderboard.results.boards import BOARDS, board_with
from leaderboard.results.entry import Entry, Outcome, dataset_name, program_name
from leaderboard.results.formats.csv_reader import CsvRow, read_csv
from leaderboard.results.published import CBENCH_PROGRAMS, DATASET_PROGRAMS
from leaderboard.results.record import Settings
from leaderboard.results.replays import sequence_digest, with_replays
from llvm_env.datasets import DatasetUnavailable, open_dataset
from llvm_env.datasets.cbench import CBenchDataset
from llvm_env.datasets.suites.suite_file import is_suite
from llvm_env.errors import InputError
from llvm_env.track import Track
from llvm_env.tracks import TRACKS
from llvm_env.verdict import Status

# CompilerGym's validator never runs these, so they get only their default runs.
_NEVER_RUN = frozenset(
    f"benchmark://cbench-v1/{name}"
    for name in ("adpcm", "ghostscript", "ispell", "lame", "rijndael")
)

# Wraps the results as they arrive, given how many there will be.
Progress = Callable[[Iterator[Validated], int], Iterable[Validated]]


@dataclass(frozen=True)
class Review:
    # With the rewards and verdicts of this review.
    entry: Entry
    refusals: list[str]
    local_copy: bool
    # The refusals for which this machine is to blame, and not the entry.
    machine_faults: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Demand:
    """What a board asks of an entry."""

    dataset: str
    programs: set[str]
    # The reasons to refuse that show before any replay.
    refusals: list[str]
    # Why no row can be replayed here, if so.
    unavailable: str = ""
    # The dataset or folder of each program, by its URI.
    places: dict[str, str] = field(default_factory=dict)
    # What this machine lacks for a whole check.
    machine_faults: list[str] = field(default_factory=list)


def review(entry: Entry, spec: str | None, nproc: int, progress: Progress) -> Review:
    """Replays and runs every row that can be, whatever else is wrong with the entry.

    `spec` is the dataset or suite of a user's own board. None is passboard's board for the track.
    """
    board = board_with(entry.board)
    if entry.track not in TRACKS or not (spec or board):
        known = "; ".join(str(one.rules) for one in BOARDS)
        return Review(entry, [f"It is on the track {entry.board}. The boards: {known}."], False)
    if board and not spec:
        spec = board.dataset
        if board.chosen and set(map(program_name, entry.by_program)) == set(board.chosen):
            entry = entry.on_only(board.chosen)
    assert spec and entry.path
    track, rows = recorded_track(entry, str(entry.path), None, None, None), read_csv(entry.path)
    if entry.discrepancy:
        # The CSV is what a maintainer would get, so its own faults are reasons too.
        entry = replace(entry, outcomes=tuple(Outcome(*row[:4]) for row in rows))
    demand = (_of_suite if is_suite(spec) else _of_dataset)(entry, spec, track)
    if entry.datasets and demand.dataset not in entry.datasets:
        wrong = f"It is on {', '.join(entry.datasets)}, and the board is for {demand.dataset}."
        return Review(entry, [wrong, *caveats.disqualifications(entry)], False)

    own = [
        row
        for row in rows
        if row.benchmark in demand.programs or dataset_name(row.benchmark) == demand.dataset
    ]
    rows, refusals = _readable(own, track)
    claims, unknown = ([], []) if demand.unavailable else _claims(rows, entry, demand, track)
    results = chain.from_iterable(
        validate_rows(
            [claim for claim in claims if (claim.program.uri not in _NEVER_RUN) == all_inputs],
            all_inputs=all_inputs,
            call_functions=True,
            nproc=nproc,
            recorded=entry.rows,
            track=track,
        )
        for all_inputs in (True, False)
    )
    entry = _as_replayed(entry, progress(iter(results), len(claims)))
    refusals = [
        *caveats.disqualifications(entry, demand.programs),
        *demand.refusals,
        *refusals,
        *unknown,
        *caveats.verdict_notes(entry, Status.BROKEN, "Breaks"),
    ]
    unfinished = {o.verdict.reason: None for o in entry.outcomes if o.verdict.unfinished}
    machine_faults = [
        *demand.machine_faults,
        *(f"Not every row was run, because {reason}." for reason in unfinished),
    ]
    refusals += machine_faults
    if entry.outcomes and entry.mean_seconds is None:
        refusals.append("Some rows have no walltime, and the board lists the mean.")
    if demand.unavailable:
        if not refusals:
            raise DatasetUnavailable(f"The rows cannot be replayed. {demand.unavailable}")
        refusals.append(f"The rows cannot be replayed. {demand.unavailable}")
    local_copy = bool(entry.local_copy) or any(claim.program.local_copy for claim in claims)
    return Review(entry, refusals, local_copy, machine_faults)


def _of_dataset(entry: Entry, spec: str, track: Track) -> _Demand:
    refusals = _of_metric(entry, track.metric)
    if entry.suite:
        refusals.append("It was run with --suite, and the board is for one dataset.")
    try:
        dataset = open_dataset(spec, track.toolchain)
        names = dataset.names() if dataset.size else ()
        programs = {f"benchmark://{dataset.name}/{name}" for name in names}
    except DatasetUnavailable as error:
        return _Demand("cbench-v1", _chosen(entry, CBENCH_PROGRAMS), refusals, str(error))
    # A record that calls its dataset a folder is still held to the whole board.
    if not os.path.isdir(os.path.expanduser(spec)):
        programs |= DATASET_PROGRAMS.get(dataset.name, frozenset())
    failure = isinstance(dataset, CBenchDataset) and dataset.inputs_failure
    faults = [f"The inputs could not be installed: {failure}"] if failure else []
    places = dict.fromkeys({*programs, *entry.by_program}, spec)
    return _Demand(dataset.name, _chosen(entry, programs), refusals, "", places, faults)


def _of_suite(entry: Entry, spec: str, track: Track) -> _Demand:
    """A record's own account of its suite decides how its programs weigh, so it is checked too."""
    whole = select(Settings(suite=spec), track)
    assert whole.suite
    programs = {program.uri for program in whole.programs}
    refusals = _of_metric(entry, whole.metric)
    if strays := sorted(entry.by_program.keys() - programs):
        refusals.append(f"Has programs that are not in {spec}: {caveats.names(strays)}.")
    elif entry.suite != whole.suite and len(entry.by_program) == len(programs):
        refusals.append(f"Its record does not describe {spec} as the suite does.")
    places = {uri: at.folder for at in whole.suite.parts if at.folder for uri in at.programs}
    return _Demand(whole.suite.name, programs, refusals, places=places)


def _of_metric(entry: Entry, metric: str) -> list[str]:
    wrong = f"Its record is ranked by {entry.metric.name}, and the board by {metric}."
    return [] if entry.metric.name == metric else [wrong]


def _chosen(entry: Entry, uris: Iterable[str]) -> set[str]:
    return {uri for uri in uris if not entry.chosen or program_name(uri) in entry.chosen}


def _as_replayed(entry: Entry, results: Iterable[Validated]) -> Entry:
    """Of all that the files say, only the walltimes and an earlier "broken" are taken on trust."""
    replays = {
        (result.row.benchmark, result.replayed.sequence): result.replayed
        for result in results
        if result.replayed
    }
    outcomes, other_builds = [], set()
    for outcome in entry.outcomes:
        if replayed := replays.get((outcome.benchmark, sequence_digest(outcome.commandline))):
            verdict = replayed.objection(outcome.reward, outcome.row) or replayed.verdict
            if not verdict.failed and outcome.verdict.status is Status.BROKEN:
                alone = Entry("", (outcome,), entry.header)
                verdict = with_replays(alone, [replayed]).outcomes[0].verdict
            outcome = outcome._replace(verdict=verdict)
            # A blank stays blank, since it is a reason to refuse.
            if outcome.reward is not None and replayed.reward is not None:
                outcome = outcome._replace(reward=replayed.reward, replayed=replayed.counts)
            if replayed.is_other_build(outcome.row):
                other_builds.add(outcome.benchmark)
        outcomes.append(outcome)
    return replace(entry, outcomes=tuple(outcomes), other_builds=frozenset(other_builds))


def _readable(rows: list[CsvRow], track: Track) -> tuple[list[CsvRow], list[str]]:
    """The rows whose command lines parse, and each fault of the others, once."""
    readable = []
    faults: dict[str, int] = {}
    for row in rows:
        try:
            track.passes.parse_commandline(row.commandline)
            readable.append(row)
        except InputError as error:
            faults.setdefault(str(error), row.line)
    return readable, [f"Line {line}: {fault}" for fault, line in faults.items()]


def _claims(
    rows: list[CsvRow], entry: Entry, demand: _Demand, track: Track
) -> tuple[list[Claim], list[str]]:
    """Program by program, so that one which cannot be loaded does not hide the others' faults."""
    by_program: dict[str, list[CsvRow]] = {}
    for row in rows:
        by_program.setdefault(row.benchmark, []).append(row)
    claims, faults = [], []
    for own in by_program.values():
        try:
            loaded = load_claims(own, str(entry.path), None, track, demand.places)
        except InputError as error:
            faults.append(str(error))
            continue
        # Under a second name, a good program would count twice.
        if (name := loaded[0].program.name) != program_name(own[0].benchmark):
            faults.append(f"Line {own[0].line}: the dataset's name for this program is {name}.")
        claims += loaded
    return claims, faults
