"""The parts of the README that hold figures. Each stands between a pair of marks."""

import json
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from leaderboard.front_page.boards import KeptBoard, is_a_rival
from leaderboard.report import text
from leaderboard.report.comparison import compare
from leaderboard.report.run_summary import program_sheet
from leaderboard.report.sheet import seconds, to_terminal
from leaderboard.results.metrics import REWARD
from leaderboard.results.standings import Group, Standing
from llvm_env.errors import InputError
from llvm_env.wording import counted

_SAMPLE = "greedy", ("crc32", "qsort", "sha")


def with_figures(readme: str, boards: Sequence[KeptBoard], root: Path) -> str:
    if "<!-- headline:start -->" not in readme:
        raise InputError("README.md lacks <!-- headline:start --> and <!-- headline:end -->.")
    parts = {
        "headline": lambda: "\n".join(filter(None, (_headline(one, root) for one in boards))),
        "output": lambda: _sample_output(boards[0]),
        "embench": lambda: _embench(root / "results/embench.json"),
    }
    place = re.compile(rf"(<!-- ({'|'.join(parts)}):start -->).*?(?=<!-- \2:end -->)", re.DOTALL)
    return place.sub(lambda found: f"{found[1]}\n{parts[found[2]]()}\n", readme)


def _headline(board: KeptBoard, root: Path) -> str:
    if not (best := _best_of_ours(board)):
        return ""
    best = next((line for line in board.on_all_programs if line.name == best.name), best)
    link = (board.folder / "README.md").relative_to(root).as_posix()
    figure, against = f"**{_score(best)}**", ""
    if best.metric is REWARD:
        claim = f"removes {figure} times as many instructions as -Oz"
    elif best.metric.is_ratio:
        claim = f"makes objects smaller than -Oz does, by a factor of {figure}"
    else:
        claim = f"leaves {figure}% fewer instructions than -Oz"
    quoted = next((line for line in board.standings if line.group is Group.QUOTED), None)
    rival = next((line for line in board.standings if line.name == board.rival[0]), None)
    if quoted and not best.differs_as_published:
        against = f", where the best published figure is {_score(quoted)} ({quoted.name})"
    elif rival:
        against = f", where {board.rival[1]}, reaches {_score(rival)}%"
    elif best in board.on_all_programs and best.entry:
        against = f" over all {len(best.entry.by_program)} programs"
    words = (
        f"**[{board.title}]({link}):** in {seconds(best.mean_seconds)} s a program, "
        f"{text.markdown(best.name)} {claim}{against}."
    )
    return textwrap.fill(
        words, 110, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
    )


def against_the_rival(board: KeptBoard) -> str:
    """Returns a sentence on our best entry and the board's rival, or nothing if it lacks either."""
    best, (name, description) = _best_of_ours(board), board.rival
    rival = next((entry for entry in board.entries if entry.name == name), None)
    if not (rival and best and best.entry) or best.name == name:
        return ""
    found = compare(best.entry, rival).content
    difference, low, high = (
        best.metric.shown(value, 3, sign="+")
        for value in (found["difference"], *found["ci95_over_programs"])
    )
    return (
        f"Against {description} for {seconds(rival.mean_seconds)} s, {text.markdown(best.name)} "
        f"wins on {counted(found['wins'], 'program')} and loses on {found['losses']}: "
        f"{difference}, with a paired 95% interval of {low} to {high}."
    )


def _best_of_ours(board: KeptBoard) -> Standing | None:
    ours = (at for at in board.standings if at.rank and at.entry and not is_a_rival(at.entry))
    return next(ours, None)


def _score(line: Standing) -> str:
    return line.metric.shown(line.score, 3)


def _sample_output(board: KeptBoard) -> str:
    name, programs = _SAMPLE
    (entry,) = (one.on_only(programs) for one in board.entries if one.name == name)
    return f"```text\n{to_terminal(program_sheet(entry))}\n```"


def _embench(path: Path) -> str:
    measured = json.loads(path.read_bytes())
    clang, gcc = (
        median(100 * (1 - one["shrunk"] / one["lto"]) for one in programs.values())
        for programs in map(measured["compilers"].get, ("clang", "gcc"))
    )
    return (
        f"Embench's {len(measured['compilers']['gcc'])} programs for a Cortex-M4 come out a median "
        f"of **{clang:.1f}%** smaller than with `clang -Oz -flto`, and **{gcc:.1f}%**\nsmaller "
        f"than with `gcc -Os -flto`, not counting the C library, "
        f"after {measured['search_time']:g} s each. All still pass their own checks."
    )
