"""The README's picture: the top of each board, as bars from -Oz."""

from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from leaderboard.front_page.boards import KeptBoard, is_a_rival
from leaderboard.report.plots import BLUE, GREY, STYLE, Plot
from leaderboard.report.sheet import seconds
from leaderboard.results.standings import Group, Standing
from llvm_env.wording import printable

_RANKED, _QUOTED = 3, 2
_KINDS = {"entries": BLUE, "published methods, run here": "#8fb8de", "quoted": "#c4cad1"}


def headline_picture(boards: Sequence[KeptBoard]) -> Plot:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(3.6 * len(boards), 3), layout="constrained")
        for at, board in enumerate(boards, start=1):
            _bars(figure.add_subplot(1, len(boards), at), board)
        keys = [Patch(color=colour, label=kind) for kind, colour in _KINDS.items()]
        figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return Plot("headline", "The top of each board", figure)


def _bars(axes: Axes, board: KeptBoard) -> None:
    ranked = [line for line in board.standings if line.rank][: _RANKED + _QUOTED]
    quoted = [line for line in board.standings if line.group is Group.QUOTED][:_QUOTED]
    # A quoted figure stands only beside scores that are worked out as it was.
    if any(line.differs_as_published for line in ranked[:_RANKED]):
        quoted = []
    ranked = ranked[: _RANKED + _QUOTED - len(quoted)]
    lines = sorted([*ranked, *quoted], key=lambda line: line.score or 0.0)
    metric = lines[0].metric
    for at, line in enumerate(lines):
        gain = (line.score or 0.0) - metric.is_ratio
        bar = axes.barh(at, gain, 0.38, color=_colour(line, board))
        axes.bar_label(bar, [metric.shown(line.score, 3)], padding=3)
        took = f", {seconds(line.mean_seconds)} s" if line.mean_seconds else ""
        name = printable(line.marked_name) + took
        axes.annotate(name, (0, at + 0.24), (3, 0), textcoords="offset points", size=8)
    chosen = f", the {len(board.chosen)} smallest" if board.chosen else ""
    axes.set_title(board.title + chosen, loc="left", weight="bold", size=10)
    axes.set_xlabel(metric.score_title, color=GREY, loc="left")
    axes.set_xticks([0], ["-Oz"])
    axes.set(yticks=[], ylim=(-0.4, len(lines) - 0.35))
    axes.margins(x=0.2)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _colour(line: Standing, board: KeptBoard) -> str:
    entries, rivals, quoted = _KINDS.values()
    if not line.entry:
        return quoted
    return rivals if is_a_rival(line.entry) or line.name == board.rival[0] else entries
