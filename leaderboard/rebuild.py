"""Rebuilds the pages and plots in results/, and the README's figures.

    python -m leaderboard.rebuild [--check] [REPOSITORY]

With --check it writes nothing, and exits 1 if a file is stale.
"""

import hashlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags as absl_flags

from leaderboard.cli.flags.output import write_file
from leaderboard.cli.main import exit_status_of, parse_flags
from leaderboard.flag_definition import define
from leaderboard.front_page.boards import KeptBoard, kept_boards
from leaderboard.front_page.pages import COMMAND, markdown_page, web_page
from leaderboard.front_page.picture import headline_picture
from leaderboard.front_page.readme import with_figures
from leaderboard.report import plots
from llvm_env.errors import PassboardError


def main(argv: Sequence[str]) -> int:
    flags = absl_flags.FlagValues()
    define(flags, "check", False, "Fail if a file is stale.")
    root = Path(*parse_flags(flags, argv)[:1])
    boards, readme = kept_boards(root / "results"), root / "README.md"
    digest_of_all = _digest(boards)
    pages = {
        readme: with_figures(_stored(readme).decode(), boards, root),
        **{board.folder / "README.md": markdown_page(board, root) for board in boards},
        root / "results/index.html": f"{web_page(boards)}\n<!-- {digest_of_all} -->\n",
    }
    drawn = {root / "results/plots/headline.png": (headline_picture(boards), digest_of_all)}
    for board in boards:
        digest = _digest([board])
        drawn |= {board.folder / f"plots/{one.file_stem}.png": (one, digest) for one in board.plots}
    leftovers = sorted(
        {path for one in boards for path in one.folder.glob("plots/*.png")} - {*drawn}
    )
    if not flags.check:
        for path, page in pages.items():
            write_file(path, page.encode())
        for path, (plot, digest) in drawn.items():
            write_file(path, plots.encode(plot, "png", digest))
        for path in leftovers:
            path.unlink()
        return 0
    stale = [
        *(path for path, page in pages.items() if _gist(_stored(path).decode()) != _gist(page)),
        *(path for path, (_, digest) in drawn.items() if digest.encode() not in _stored(path)),
        *leftovers,
    ]
    if stale:
        raise PassboardError(f"Stale: {', '.join(map(str, stale))}. Run: {COMMAND}")
    print("The tables and plots are up to date.")
    return 0


def _digest(boards: Sequence[KeptBoard]) -> str:
    """Stands for what the plots show. Their pixels change with matplotlib and with the fonts."""
    data = [
        (
            (line.marked_name, str(line.group)),
            [
                (o.benchmark, o.reward, o.walltime, str(o.verdict), o.row and o.row.best_so_far)
                for o in line.entry.outcomes
            ]
            if line.entry
            else (line.score, line.mean_seconds),
        )
        for board in boards
        for line in board.standings
    ]
    return f"data sha256:{hashlib.sha256(ascii(data).encode()).hexdigest()}"


def _gist(page: str) -> str:
    """A page without its drawings and its padding, which differ between library versions."""
    return re.sub(r'base64,[^"]*|\s+|-{2,}', "", page)


def _stored(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


if __name__ == "__main__":
    sys.exit(exit_status_of(lambda: main(sys.argv[1:])))
