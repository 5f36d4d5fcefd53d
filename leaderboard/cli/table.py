"""passboard table"""

from dataclasses import replace
from pathlib import Path

from absl import flags as absl_flags

from leaderboard.cli.flags.output import define_report_flags, emit
from leaderboard.flag_definition import define
from leaderboard.results.entry import Board, program_name
from llvm_env.errors import InputError
from llvm_env.track import DEFAULT_TRACK
from llvm_env.wording import suggestion

USAGE = """
usage: passboard table [PATH...] [flags]

Print the leaderboard. A PATH is a results CSV, from passboard or from CompilerGym, or a folder
of them. It may also name an entry, such as refine-60s, or a whole board: cbench, size or
papers-335. With no PATH it reads results/ and llvm_instcount-results.csv, where they exist.
With --track=size or --suite=papers-335, the folder of that name stands in for results/.

Example:
  passboard table cbench mine.csv --published --output=board.html
"""

_DEFAULT_PATHS = ("results", "llvm_instcount-results.csv")


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_report_flags(flags)
    define(flags, "by_program", False, "One line a program, and one column an entry.")
    define(
        flags,
        "published",
        False,
        "Show the headline figures of CompilerGym's own board too, marked as quoted.",
    )
    define(
        flags,
        "test_dataset",
        "cbench-v1",
        "The dataset whose entries are ranked. The others are listed apart.",
    )
    define(flags, "track", str, "The track to rank, where the entries are on several.")
    define(flags, "target", str, "The same for the size track's targets.")
    define(flags, "cpu", str, "The same for its CPUs.")
    define(flags, "suite", str, "Rank the entries of this suite: its name, or its file.")
    meaning = "The columns, such as name,score,seconds. A flag of run is a column too."
    absl_flags.DEFINE_list("columns", [], meaning, flag_values=flags)
    meaning = "Flags of run that the entries differ in. Each gets a column, and a plot."
    absl_flags.DEFINE_list("vary", [], meaning, flag_values=flags)
    meaning = "Rank on these programs alone, such as qsort,sha."
    absl_flags.DEFINE_list("benchmarks", [], meaning, flag_values=flags)


def main(flags: absl_flags.FlagValues, args: list[str]) -> int:
    from leaderboard.report import columns, tables
    from leaderboard.results.boards import BOARDS, ENTRIES, located
    from leaderboard.results.entry_files import load_entries, require_whole_last_line
    from leaderboard.results.published import QUOTES
    from leaderboard.results.standings import rank_entries, usual_dataset

    folder, own = _DEFAULT_PATHS
    suite = flags.suite and _suite_name(flags.suite)
    if (own_board := suite or flags.track) and Path(folder, own_board).is_dir():
        folder = f"{folder}/{own_board}"
    paths = args or [path for path in (folder, own) if Path(path).exists()]
    paths = paths or [board.name for board in BOARDS if board.name == own_board]
    if not paths and not flags.published:
        boards = ", ".join(board.name for board in BOARDS)
        raise InputError(
            f"Name some results: there is no {' and no '.join(_DEFAULT_PATHS)} here. "
            f"Or name a board: {boards}."
        )
    tracks = (board.rules.track for board in BOARDS if board.dataset == suite)
    places = located(paths, flags.track or next(tracks, None))
    entries = load_entries(places)
    for entry in entries:
        require_whole_last_line(entry)
    if flags.metric:
        entries = [entry.by_metric(flags.metric) for entry in entries]
    dataset = usual_dataset(entries)
    if suite or flags["test_dataset"].present:
        present = {name for entry in entries for name in entry.datasets}
        dataset = _dataset(suite or flags.test_dataset, present)
    # A suite's own quotes are always there.
    flags.published &= not any(entry.suite and entry.datasets == [dataset] for entry in entries)
    if flags.published and flags.metric not in (None, "reward"):
        raise InputError("--published has only rewards, so it takes no other --metric.")
    varied = [name.strip(" -") for name in flags.vary]
    known = columns.flag_names(entry.header for entry in entries)
    if unknown := [name for name in varied if name not in known]:
        raise InputError(
            f"--vary takes flags of run or of an entry's policy, and {unknown[0]!r} is none."
            f"{suggestion(unknown[0], known)}"
        )
    if flags.by_program and (flags.columns or varied):
        raise InputError("--by_program has a column for each entry: no --columns and no --vary.")
    if flags.published and (flags.by_program or flags.benchmarks):
        flag = "by_program" if flags.by_program else "benchmarks"
        raise InputError(
            f"--published has only figures over all programs, so it takes no --{flag}."
        )
    if flags.published and dataset != "cbench-v1":
        raise InputError(f"--published has figures for cbench-v1, and none for {dataset}.")
    board = _board(flags, [entry.board for entry in entries])
    if flags.published and board not in (None, Board()):
        raise InputError(f"--published has figures only for the track {DEFAULT_TRACK}.")
    named = [one for one in BOARDS if (ENTRIES / one.folder).resolve() in map(Path.resolve, places)]
    chosen = flags.benchmarks or (named[0].chosen if len(named) == 1 else ())
    if names := {name.strip() for name in chosen}:
        present = {program_name(uri) for entry in entries for uri in entry.by_program}
        if unknown := sorted(names - present):
            raise InputError(f"No entry has {unknown[0]!r}.{suggestion(unknown[0], present)}")
        entries = [entry.on_only(names) for entry in entries]
    standings = rank_entries(entries, dataset, QUOTES if flags.published else (), board)
    if flags.by_program:
        document = tables.by_program(standings, dataset)
        best = [tables.best_known([at.entry for at in standings if at.entry and at.rank])]
        emit(replace(document, sheets=[*document.sheets, *(best if named else [])]), flags)
    else:
        emit(tables.leaderboard(standings, dataset, flags.columns, varied), flags)
    return 0


def _suite_name(spec: str) -> str:
    from llvm_env.datasets.suites.suite_file import read_suite

    return read_suite(spec).name if Path(spec).expanduser().is_file() else spec


def _board(flags: absl_flags.FlagValues, boards: list[Board]) -> Board | None:
    """The one that the flags choose. A target may leave parts of its triple out."""
    from leaderboard.results.standings import usual_board

    if flags.target is None and flags.cpu is None and flags.track in (None, DEFAULT_TRACK):
        return Board() if flags.track else None
    parts = set((flags.target or "").replace("x86-64", "x86_64").split("-")) - {""}
    fitting = [
        board
        for board in boards
        if flags.track in (None, board.track)
        and flags.cpu in (None, board.cpu)
        and parts <= set((board.target or "").split("-"))
    ]
    if not fitting:
        wanted = " ".join(filter(None, (flags.track, flags.target, flags.cpu)))
        present = "; ".join(sorted(set(map(str, boards))))
        raise InputError(f"No entry is on the track {wanted}. They are on: {present}.")
    return usual_board(fitting)


def _dataset(asked: str, present: set[str]) -> str:
    """The name in the results, for a name, URI or folder as `run` takes it."""
    wanted = Path(asked).name
    for name in (*sorted(present, key=lambda name: name != wanted), "cbench-v1"):
        if name.lower() == wanted.lower():
            return name
    raise InputError(f"No entry is on {asked}. The datasets here: {', '.join(sorted(present))}.")
