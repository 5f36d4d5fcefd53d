"""The board as one web page, which needs no other file and can be read without its script.

`page.html` is a Jinja2 template with all the markup, and it escapes every value. This module only
works out what the template shows.
"""

import base64
import functools
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jinja2

from leaderboard.report import plots
from leaderboard.report.sheet import UNKNOWN, Sheet, number, seconds
from leaderboard.results.entry import Entry, Outcome, program_labels
from leaderboard.results.metrics import REWARD
from leaderboard.results.run_command import run_command
from leaderboard.results.standings import Group, Standing
from llvm_env.verdict import Status
from llvm_env.wording import printable

_MOST_ROWS = 1000


class Section(NamedTuple):
    # It is empty for a page's only section.
    title: str
    sheets: Sequence[Sheet]
    plots: Sequence[plots.Plot]
    introduction: str = ""


class _Row(NamedTuple):
    """One line of the table that an entry opens to."""

    program: str
    figures: list[str]
    verdict: str
    outcome: Outcome


def page(title: str, sections: Sequence[Section], introduction: str = "") -> str:
    """Returns the HTML of a page with these sections."""
    kinds = {_kind(line) for one in sections for sheet in one.sheets for line in sheet.standings}
    shown = {"title": title, "introduction": introduction, "sections": sections}
    return _template().render(**shown, kinds=kinds).strip()


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        # What a macro returns is a subclass of str, and is markup already.
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        UNKNOWN=UNKNOWN,
        MOST_ROWS=_MOST_ROWS,
        classes_of=_classes,
        command_of=_command,
        kind_of=_kind,
        rows_of=_rows,
        svg_of=_svg,
    )
    return environment.get_template("page.html")


def _classes(sheet: Sheet, column: int, row: int | None = None) -> str | None:
    """Returns the CSS classes of a cell, or of a column's heading."""
    classes = {
        "words": column in sheet.word_columns,
        "minor": column in sheet.minor_columns,
        "wide": column in sheet.wide_columns,
        "best": (row, column) in sheet.best,
    }
    return " ".join(name for name, holds in classes.items() if holds) or None


def _command(entry: Entry) -> str:
    assert entry.header
    settings = entry.header.settings
    if entry.chosen:
        settings = replace(settings, benchmarks=tuple(sorted(entry.chosen)))
    return shlex.join(["passboard", *run_command(replace(entry.header, settings=settings))])


def _kind(line: Standing) -> str | None:
    return "quoted" if line.group is Group.QUOTED else None


def _svg(plot: plots.Plot) -> str:
    return base64.b64encode(plots.encode(plot, "svg")).decode()


def _rows(entry: Entry) -> list[_Row]:
    labels = program_labels(entry.by_program)
    outcomes = [one for group in entry.by_program.values() for one in group][:_MOST_ROWS]
    return [
        _Row(labels[one.benchmark], _figures(entry, one), _verdict(one), one) for one in outcomes
    ]


def _verdict(outcome: Outcome) -> str:
    is_stopped = outcome.status is Status.POLICY_FAILED
    reason = outcome.row.error if outcome.row and is_stopped else outcome.verdict.reason
    return f"{outcome.status}: {reason}" if reason else str(outcome.status)


def _figures(entry: Entry, outcome: Outcome) -> list[str]:
    if not (row := outcome.row):
        reward = outcome.reward and outcome.scored(REWARD).value(REWARD)
        return [UNKNOWN, UNKNOWN, UNKNOWN, number(reward), seconds(outcome.walltime)]
    counts = row.o0, row.oz, row.final
    metric = entry.metric
    score = metric.shown(outcome.scored(metric).value(metric))
    score = "left out" if outcome.benchmark in entry.scored.left_out else score
    return [*(f"{count:,}" for count in counts), score, seconds(row.walltime)]
