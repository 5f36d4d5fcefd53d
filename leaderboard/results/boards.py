"""passboard's three boards, and their entries by name.

The entries are in the repository's results/. `leaderboard/entries` is a link to that folder, and
an installed package holds a copy in its place.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from leaderboard.results.entry import Board
from leaderboard.results.entry_files import ENTRY_CSV, load_entries
from llvm_env.errors import InputError
from llvm_env.wording import suggestion

ENTRIES = Path(__file__).parents[1] / "entries"


@dataclass(frozen=True)
class PublicBoard:
    name: str
    # Its entries are the folders in this one, which is relative to results/.
    folder: str
    rules: Board
    # The name of a dataset or of a suite.
    dataset: str
    # An entry may have just these programs, and all entries are ranked on them.
    chosen: tuple[str, ...] = ()


_SMALLEST = (
    *("adpcm", "bitcount", "blowfish", "crc32", "dijkstra", "patricia", "qsort", "rijndael"),
    *("sha", "stringsearch", "stringsearch2"),
)
CBENCH = PublicBoard("cbench", "", Board(), "cbench-v1")
SIZE = PublicBoard(
    "size", "size", Board("size", "x86_64-unknown-linux-gnu", "x86-64"), "cbench-v1", _SMALLEST
)
PAPERS = PublicBoard("papers-335", "papers-335", Board("instcount-opt"), "papers-335")
BOARDS = [CBENCH, SIZE, PAPERS]


def board_with(rules: Board) -> PublicBoard | None:
    return next((board for board in BOARDS if board.rules == rules), None)


def located(specs: Sequence[str], track: str | None = None) -> list[Path]:
    """Returns a path for each path, board's name or entry's name. A path that exists is no name.

    A name such as `refine-60s` may be on several boards. It then means the one on `track`, or else
    the one that the paths' entries are on, or else the first. `size/refine-60s` names the board.
    """
    paths = [spec for spec in specs if os.path.lexists(spec)]
    if len(paths) == len(specs):
        return list(map(Path, paths))
    # A pipe can be read only once, and has no record that could name a track.
    files = [path for path in paths if not Path(path).is_fifo()]
    tracks = [track] if track else [entry.track for entry in load_entries(files)]
    places: dict[str, Path] = {}
    for board in sorted(BOARDS, key=lambda board: board.rules.track not in tracks):
        places[board.name] = ENTRIES / board.folder
        for file in places[board.name].glob(f"*/{ENTRY_CSV}"):
            places[f"{board.name}/{file.parent.name}"] = file
            places.setdefault(file.parent.name, file)
    for spec in specs:
        if spec not in paths and spec not in places:
            hint = suggestion(spec, places)
            raise InputError(f"{spec} does not exist, and is no entry of a board.{hint}")
    return [Path(spec) if spec in paths else places[spec] for spec in specs]
