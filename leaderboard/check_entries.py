"""Replays and checks the entries that a pull request adds or changes. It runs none of their code.

    python -m leaderboard.check_entries PATH...

Run it at the top of the pull request's checkout. The paths are those that changed under results/.
The status is 1 if an entry is refused, and otherwise 3 if one is removed or cannot be replayed.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from absl import flags as absl_flags

from leaderboard.checks.policy_files import SOURCES, main_file, policy_files
from leaderboard.checks.submission import review
from leaderboard.cli.flags import checked_nproc, define_nproc
from leaderboard.cli.main import exit_status_of, parse_flags
from leaderboard.report.sheet import Sheet, to_terminal
from leaderboard.results.boards import BOARDS, PublicBoard
from leaderboard.results.caveats import names
from leaderboard.results.entry_files import ENTRY_CSV, load_entry
from leaderboard.results.formats.record_file import verdicts_path
from leaderboard.results.replays import WORKS
from llvm_env.datasets import DatasetUnavailable
from llvm_env.errors import InputError
from llvm_env.system.lifetime import scratch_folder
from llvm_env.verdict import Status

_ACCEPTED, _REFUSED, _NOT_REPLAYED = 0, 1, 3
_HEADINGS = {_ACCEPTED: "is accepted", _REFUSED: "is refused", _NOT_REPLAYED: "was not replayed"}


def main(argv: Sequence[str]) -> int:
    flags = absl_flags.FlagValues()
    define_nproc(flags, "How many programs are checked at once.")
    paths = [Path(os.path.relpath(path)) for path in parse_flags(flags, argv)]
    touched = sorted({folder for path in paths for folder in (path, *path.parents)})
    statuses = set()
    for board in BOARDS:
        for place in (one for one in touched if one.parent == Path("results", board.folder)):
            if place.suffix.lower() == ".csv" and os.path.lexists(place):
                status, reasons = (
                    _REFUSED,
                    ["An entry is a folder, from `passboard submit`."],
                )
            elif (place / ENTRY_CSV).exists():
                status, reasons = _checked(place, board, checked_nproc(flags))
            elif place / ENTRY_CSV in paths:
                status, reasons = _NOT_REPLAYED, ["It is removed from the board."]
            else:
                continue
            print(to_terminal(Sheet(f"{place} {_HEADINGS[status]}.", notes=reasons)))
            statuses.add(status)
    if not statuses:
        print("No entry is added or changed.")
    return _REFUSED if _REFUSED in statuses else max(statuses, default=_ACCEPTED)


def _checked(folder: Path, board: PublicBoard, nproc: int) -> tuple[int, list[str]]:
    # What a link leads to could change later, in a pull request that touches no entry.
    if any(path.is_symlink() for path in (folder, *folder.rglob("*"))):
        return _REFUSED, ["It holds a symbolic link."]
    try:
        entry = load_entry(folder.absolute() / ENTRY_CSV)
        if not entry.header:
            return _REFUSED, ["It has no record. `passboard submit` writes one."]
        if entry.board != board.rules:
            return _REFUSED, [f"It is on the track {entry.board}, and this board on {board.rules}."]
        if entry.header.figures_only:
            return _NOT_REPLAYED, ["It holds figures without their sequences."]
        if entry.local_copy:
            return _NOT_REPLAYED, [f"It was run on a local copy of {board.dataset}."]
        if (verdicts := verdicts_path(folder / ENTRY_CSV)).exists():
            return _REFUSED, [f"It holds {verdicts.name}, and only its record's verdicts count."]
        files = policy_files(entry.header, [folder / SOURCES])
        needed = {main_file(entry.header), *(file.path for file in files)} - {None}
        if outside := needed - {folder / file.name for file in files}:
            return _REFUSED, [f"Its command needs {outside.pop()}, which it does not hold."]
        # Here, the pull request could have put a file or a folder in a dataset's place.
        with scratch_folder() as empty, chdir(empty):
            checked = review(entry, None, nproc, lambda rows, _: rows)
    except DatasetUnavailable as error:
        return _NOT_REPLAYED, [str(error)]
    except InputError as error:
        return _REFUSED, [str(error)]
    if checked.local_copy:
        return _NOT_REPLAYED, [f"This machine has only a local copy of {board.dataset}."]
    if checked.refusals:
        is_our_fault = set(checked.refusals) <= set(checked.machine_faults)
        return (_NOT_REPLAYED if is_our_fault else _REFUSED), checked.refusals
    unproven = {
        claimed.benchmark
        for claimed, found in zip(entry.outcomes, checked.entry.outcomes, strict=True)
        if found.status is Status.NOT_CHECKED and claimed.status in WORKS
    }
    if unproven:
        return _REFUSED, [f"No check bears out its verdict on {names(sorted(unproven))}."]
    return _ACCEPTED, []


if __name__ == "__main__":
    sys.exit(exit_status_of(lambda: main(sys.argv[1:])))
