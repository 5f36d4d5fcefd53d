"""The leaderboard as a document: one line an entry, or one line a program."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from leaderboard.report import columns
from leaderboard.report.document import Document
from leaderboard.report.run_summary import worst_status
from leaderboard.report.sheet import Sheet
from leaderboard.results.caveats import percent
from leaderboard.results.entry import (
    Board,
    Entry,
    Outcome,
    dataset_name,
    program_labels,
    program_name,
)
from leaderboard.results.metrics import OZ_RATIO, OZ_SAVING, REWARD
from leaderboard.results.standings import Group, Standing, split_by_arithmetic
from llvm_env.verdict import Status
from llvm_env.wording import counted, printable

_TITLE = "LLVM instruction count leaderboard"
_MOST_HOLDERS = 3
_QUOTED_NOTE = (
    "Quoted lines are the headline figures of CompilerGym's own board (v0.2.5), unless a note "
    "names another source. They were measured on other machines, and are not recomputed or ranked."
)
_REACHED_NOTE = (
    "Code reached is the share of the original's instructions that the behaviour check "
    "executes, as the median over the programs where it was measured. A verdict says nothing of "
    "the rest."
)
_SHAPE_NOTE = (
    "Shape only means that the original's output varies from run to run, so only its form was "
    "compared."
)
_PUBLISHED_NOTE = (
    "As published is CompilerGym's or the papers' own arithmetic, and ranks nothing. The score "
    "differs in three ways: a broken row counts as unoptimized, debug calls count on neither side, "
    "and a program that -Oz does not shrink is left out of a geomean."
)
_FORMULAS = {
    REWARD: "Reward is (O0 - final) / max(O0 - Oz, 1) in {}, so 1 matches -Oz. Oz / final is "
    "another measure, the one that many papers report.",
    OZ_RATIO: "Oz / final is in {}, so 1 matches -Oz, and 1.05 is 4.8% smaller.",
    OZ_SAVING: "A program's figure is (Oz - final) / Oz in {}, as a percentage.",
}
_USUAL_COLUMNS = (
    *("rank", "name", "dataset", "score", "published", "over_programs", "over_runs"),
    *("oz_over_final", "seconds", "cores", "repetitions", "best_of", "behaviour", "reached"),
    *("copy", "trained"),
)
_SUITE_COLUMNS = (
    *("rank", "name", "dataset", columns.EACH_DATASET, "score", "published", "over_programs"),
    *("seconds", "cores", "best_of", "broken"),
)
_BESIDE_QUOTES_COLUMNS = (
    "name",
    "source",
    columns.EACH_DATASET,
    "published",
    "seconds",
    "behaviour",
)


def leaderboard(
    standings: Sequence[Standing],
    dataset: str,
    chosen_columns: Sequence[str] = (),
    varied: Sequence[str] = (),
) -> Document:
    """Makes the table with one line an entry. Each flag in `varied` gets a column and a plot."""
    chosen = _top_entry(standings).chosen
    programs = f"{counted(len(chosen), 'program')} of {dataset}" if chosen else dataset
    sections = (
        (f"Ranked on {programs}", (Group.RANKED, Group.QUOTED), {"dataset"}),
        (
            "Not ranked: incomplete, edited, not comparable, or does not replay",
            (Group.NOT_RANKED,),
            {"rank", "dataset"},
        ),
        ("Not ranked: other datasets", (Group.OTHER_DATASET,), {"rank"}),
    )
    asked = columns.resolved(chosen_columns, columns.available(standings))
    beside_scores, as_published = split_by_arithmetic(standings)
    sheets = []
    for title, groups, hidden in sections:
        own = [line for line in beside_scores if line.group in groups]
        for board, metric in dict.fromkeys((line.board, line.metric) for line in own):
            lines = [line for line in own if (line.board, line.metric) == (board, metric)]
            keys = asked or [key for key in _usual(lines, varied) if key not in hidden]
            sheets.append(_sheet(title + _of(board), lines, keys, _notes(lines)))
        if as_published and Group.QUOTED in groups:
            sheets.append(_beside_quotes(as_published))
    sheets.append(Sheet("Reading the table", notes=_legend(standings)))
    records = [_record(line, varied, not as_published) for line in standings]
    if asked:
        records = [
            _narrowed(record, asked, line) for record, line in zip(records, standings, strict=True)
        ]
    flat = [_flat(record) for record in records]
    content = {"dataset": dataset, "entries": records}
    return Document(_title(standings), sheets, flat, content, standings, varied, asked)


def _usual(lines: Sequence[Standing], varied: Sequence[str]) -> list[str]:
    of_a_suite = all(line.by_dataset or not line.entry for line in lines) and any(
        line.entry for line in lines
    )
    keys = columns.resolved(
        _SUITE_COLUMNS if of_a_suite else _USUAL_COLUMNS, columns.available(lines)
    )
    empty = {
        "published": not any(line.differs_as_published for line in lines),
        "best_of": all(line.best_of[1] < 2 for line in lines),
        "oz_over_final": lines[0].metric is OZ_RATIO,
    }
    keys[2:2] = [f"--{flag}" for flag in varied]
    return [key for key in keys if not empty.get(key)]


def _beside_quotes(lines: Sequence[Standing]) -> Sheet:
    keys = columns.resolved(_BESIDE_QUOTES_COLUMNS, columns.available(lines))
    quoted = [line for line in lines if line.group is Group.QUOTED]
    return _sheet("As published, beside the quoted figures", lines, keys, _notes(quoted))


def by_program(standings: Sequence[Standing], dataset: str) -> Document:
    """Makes the table with programs down and entries across. It has no quoted entry."""
    entries = [(line, line.entry) for line in standings if line.entry]
    records = [
        _program_record(line, entry, uri, outcomes)
        for line, entry in entries
        for uri, outcomes in entry.by_program.items()
    ]
    sheets = []
    for name, board in dict.fromkeys((name, e.board) for _, e in entries for name in e.datasets):
        own = [(line, e) for line, e in entries if name in e.datasets and e.board == board]
        sheets.append(_reward_sheet(name, own))
        if measured := [(line, entry) for line, entry in own if entry.shares_reached]:
            sheets.append(_reach_sheet(name, measured))
    content = {"dataset": dataset, "programs": records}
    return Document(_title(standings), sheets or [Sheet("No rows")], records, content, standings)


def best_known(entries: Sequence[Entry]) -> Sheet:
    """Makes the table of each program's best row that is not broken, and of who holds it."""
    rows = []
    labels = program_labels({uri for entry in entries for uri in entry.by_program})
    for uri in sorted(labels):
        found = [
            (one.counts.without_debug_calls(), entry.name)
            for entry in entries
            for one in entry.by_program.get(uri, ())
            if one.counts and not one.verdict.failed
        ]
        if found:
            best = min((counts for counts, _ in found), key=lambda counts: counts.final)
            holders = list({name: None for counts, name in found if counts.final == best.final})
            more = f" and {len(holders) - _MOST_HOLDERS} more" if holders[_MOST_HOLDERS:] else ""
            held = ", ".join(holders[:_MOST_HOLDERS]) + more
            rows.append([labels[uri], f"{best.oz:,}", f"{best.final:,}", held])
    headers = ("Program", "Oz", "Best known", "Held by")
    return Sheet("The best known result for each program", headers, rows, (0, 3), is_folded=True)


def _sheet(
    title: str, lines: Sequence[Standing], keys: Sequence[str], notes: Sequence[str]
) -> Sheet:
    known = columns.available(lines)
    return columns.sheet(title, lines, {key: known[key] for key in keys if key in known}, notes)


def _notes(lines: Sequence[Standing]) -> list[str]:
    """Returns each note once, after the names of all the entries that have it."""
    names: dict[str, list[str]] = {}
    for line in lines:
        for note in line.notes:
            names.setdefault(note, []).append(line.name)
    return [f"{', '.join(sharing)}: {note}" for note, sharing in names.items()]


def _top_entry(standings: Sequence[Standing]) -> Entry:
    """Returns the entry whose track and unit the table shows."""
    lines = (line for line in standings if line.board == standings[0].board)
    return next((line.entry for line in lines if line.entry), Entry("", ()))


def _title(standings: Sequence[Standing]) -> str:
    board = _top_entry(standings).board
    return _TITLE if board == Board() else f"Leaderboard of the track {board}"


def _of(board: Board) -> str:
    return "" if board == Board() else f", on the track {board}"


def _legend(standings: Sequence[Standing]) -> list[str]:
    top = _top_entry(standings)
    notes = [
        _FORMULAS[top.metric].format(top.unit),
        "A 95% interval is a bootstrap's, widened for small samples. The one over programs shows "
        "how the score could move on another set like them. The one over runs resamples each "
        "program's repetitions, and needs two or more. To tell two entries apart, use passboard "
        "compare.",
        f"A suite's score is the {top.metric.mean_name} of its datasets', and programs are "
        "resampled within each."
        if top.suite
        else _REACHED_NOTE,
    ]
    if any(line.entry and line.entry.programs_with(Status.SHAPE_ONLY) for line in standings):
        notes.append(_SHAPE_NOTE)
    if any(line.differs_as_published for line in standings):
        notes.append(_PUBLISHED_NOTE)
    if any(line.oz_over_final_estimated for line in standings):
        notes.append(
            "A plain CSV holds no instruction counts: a figure after ~ is worked out from its "
            "rewards and cBench's reference counts."
        )
    if any(line.quoted_board for line in standings):
        notes.append("Quoted lines are their authors' figures. They are not recomputed or ranked.")
    elif any(line.group is Group.QUOTED for line in standings):
        notes.append(_QUOTED_NOTE)
    if any(line.group is Group.OTHER_DATASET for line in standings):
        notes.append("To rank the entries of another dataset, give its name as --test_dataset.")
    if len({line.board for line in standings}) > 1:
        notes.append("To rank the entries of another board, give its --track, --target or --cpu.")
    return notes


def _record(line: Standing, varied: Sequence[str], has_a_score: bool) -> dict[str, Any]:
    """Returns a line as data. `has_a_score` lets a quoted figure stand among the scores."""
    programs, runs = line.over_programs or (None, None), line.over_runs or (None, None)
    broken, run = line.entry.broken_and_run if line.entry else (0, 0)
    return {
        "rank": line.rank,
        "entry": line.name,
        "group": str(line.group),
        "dataset": line.dataset,
        "programs": line.programs,
        "geomean_reward": _geomean_reward(line),
        "ci95_over_programs_low": programs[0],
        "ci95_over_programs_high": programs[1],
        "ci95_over_runs_low": runs[0],
        "ci95_over_runs_high": runs[1],
        "oz_over_final": line.oz_over_final,
        "oz_over_final_estimated": line.oz_over_final_estimated,
        "mean_seconds": line.mean_seconds,
        "mean_cpu_seconds": line.mean_cost("cpu_seconds"),
        "mean_passes_asked": line.mean_cost("passes_asked"),
        "cores": line.cores,
        "repetitions": line.repetitions[0],
        "behaviour": line.behaviour,
        "local_copy": line.local_copy,
        "trained_on_test_set": line.trained_on_test_set,
        "notes": list(line.notes),
        "dataset_copy": line.dataset_copy,
        "median_share_reached": line.share_reached,
        **line.board._asdict(),
        "metric": line.metric.name,
        "score": line.score if line.entry or has_a_score else None,
        "published": line.published,
        "score_with_no_debug_calls": line.without_debug_calls,
        "best_of": line.best_of[1] or None,
        "broken": broken if run else None,
        "programs_run": run,
        "by_dataset": dict(line.by_dataset),
        "varied": {flag: columns.setting(line, flag) for flag in varied},
    }


# The fields behind each column that has none of its own name.
_FIELDS = {
    "name": ("entry",),
    "source": ("group",),
    "no_debug": ("score_with_no_debug_calls",),
    "over_programs": ("ci95_over_programs_low", "ci95_over_programs_high"),
    "over_runs": ("ci95_over_runs_low", "ci95_over_runs_high"),
    "seconds": ("mean_seconds",),
    "cpu_seconds": ("mean_cpu_seconds",),
    "passes_asked": ("mean_passes_asked",),
    "broken": ("broken", "programs_run"),
    "reached": ("median_share_reached",),
    "copy": ("dataset_copy",),
    "trained": ("trained_on_test_set",),
}


def _narrowed(record: dict[str, Any], keys: Sequence[str], line: Standing) -> dict[str, Any]:
    """Keeps only the chosen columns of a line's data."""
    flags = columns.flag_names([line.entry.header] if line.entry else [])
    known = _flat(record | {"varied": {flag: columns.setting(line, flag) for flag in flags}})
    return {name: known.get(name) for key in keys for name in _FIELDS.get(key, (key,))}


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Flattens a line's data for a CSV, where each dataset and each flag has its own column."""
    flat = dict(record)
    for name, score in flat.pop("by_dataset", {}).items():
        flat[f"{columns.EACH_DATASET}/{name}"] = score
    for flag, value in flat.pop("varied", {}).items():
        flat[f"--{flag}"] = ",".join(value) if isinstance(value, tuple) else value
    return flat | ({"notes": " ".join(flat["notes"])} if "notes" in flat else {})


def _geomean_reward(line: Standing) -> float | None:
    """Returns the geomean as CompilerGym computes it, like the `reward` of a CSV."""
    if line.metric is REWARD:
        return line.published
    return line.entry.by_metric(REWARD.name).published.score if line.entry else None


def _program_record(
    line: Standing, entry: Entry, uri: str, outcomes: list[Outcome]
) -> dict[str, Any]:
    alone, evidence = Entry(line.name, tuple(outcomes)), entry.evidence(uri)
    return {
        "entry": line.name,
        "group": str(line.group),
        "entry_behaviour": line.behaviour,
        "dataset": dataset_name(uri),
        "program": program_name(uri),
        "reward": alone.published.program_value(uri),
        "oz_over_final": alone.oz_over_final,
        "mean_seconds": alone.mean_seconds,
        "repetitions": len(outcomes),
        "behaviour": str(worst_status(outcomes)),
        "runs_checked": evidence.runs if evidence else 0,
        "share_reached": evidence.share if evidence else None,
        "checked_on_another_build": uri in entry.other_builds,
        "metric": entry.metric.name,
        "score": entry.program_value(uri),
        "published": entry.published.program_value(uri),
    }


def _reward_sheet(dataset: str, entries: list[tuple[Standing, Entry]]) -> Sheet:
    headers, rows = _grid(dataset, entries, reward_cell)
    scores = (line.metric.shown(line.score) for line, _ in entries)
    rows.append([entries[0][0].metric.mean_name, *scores])
    if any(line.differs_as_published for line, _ in entries):
        rows.append(["as published", *(line.metric.shown(line.published) for line, _ in entries)])
    notes = _notes([line for line, _ in entries])
    first = entries[0][0]
    title = f"{first.metric.heading} by program on {dataset}{_of(first.board)}"
    best = frozenset(_best_cells(rows, [line for line, _ in entries]))
    return Sheet(title, headers, rows, notes=notes, best=best, may_split=True)


def _best_cells(rows: list[list[str]], lines: list[Standing]) -> Iterator[tuple[int, int]]:
    """Yields the place of each row's highest figure among the ranked entries, and of its equals."""
    ranked = [column for column, line in enumerate(lines, start=1) if line.rank]
    for at, row in enumerate(rows if len(ranked) > 1 else ()):
        # A cell that is broken, missing or left out holds words.
        figures = {one: float(row[one]) for one in ranked if re.fullmatch(r"-?[\d.]*\d", row[one])}
        yield from ((at, one) for one in figures if figures[one] == max(figures.values()))


def _reach_sheet(dataset: str, entries: list[tuple[Standing, Entry]]) -> Sheet:
    headers, rows = _grid(dataset, entries, lambda e, uri: percent(e.shares_reached.get(uri)))
    rows.append(["median", *(percent(line.share_reached) for line, _ in entries)])
    note = "The share of the original's instructions that the behaviour check executes."
    title = f"Code reached by program on {dataset}"
    return Sheet(title, headers, rows, notes=[note], may_split=True)


def _grid(
    dataset: str, entries: list[tuple[Standing, Entry]], cell: Callable[[Entry, str], str]
) -> tuple[list[str], list[list[str]]]:
    """Returns the headers and the rows of a table with programs down and entries across."""
    import pandas

    cells = [
        {
            uri: cell(entry, uri)
            for uri in entry.by_program
            if entry.suite or dataset_name(uri) == dataset
        }
        for _, entry in entries
    ]
    grid = pandas.DataFrame(cells, dtype=object).T.sort_index().fillna("missing")
    headers = [
        printable(line.marked_name) + ("" if line.rank else "\n(not ranked)") for line, _ in entries
    ]
    labels = program_labels(map(str, grid.index))
    return ["Program", *headers], [[labels[str(uri)], *row] for uri, row in grid.iterrows()]


def reward_cell(entry: Entry, uri: str) -> str:
    status = worst_status(entry.by_program[uri])
    failures = (Status.BROKEN, Status.DOES_NOT_REPLAY, Status.POLICY_FAILED)
    return f"({status}) {entry.shown_value(uri)}" if status in failures else entry.shown_value(uri)
