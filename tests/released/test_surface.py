"""The names that the last release's manual shows, and the page that lists today's."""

import importlib
import inspect
import json
import re
from dataclasses import fields

import pytest

import leaderboard
from leaderboard.results.record import Header
from llvm_env.backends.llvm10.env import NativeEnv
from llvm_env.policy import Context, Run, Scored
from tests import ROOT
from tests.released import RELEASED, python
from tests.test_docs import text_of
from tests.test_imports import PACKAGES

PAGE = text_of(ROOT / "docs/public-surface.md")
# `exec` stands for the flags that a script takes.
LIST_FLAGS = """
import importlib, json
from absl import flags
from leaderboard.cli.main import COMMANDS
from leaderboard.cli.run import policy_flags
from leaderboard.llvm_instcount import script_flags

options = [name for own in policy_flags([]).values() for name in own]
found = {}
for name in COMMANDS:
    command, own = importlib.import_module(f"leaderboard.cli.{name}"), flags.FlagValues()
    command.define_flags(own)
    found[name] = sorted([*own, *(options if hasattr(command, "policy_flags") else ())])
print(json.dumps(found | {"exec": sorted(script_flags.HARNESS_NAMES)}))
"""


@pytest.mark.parametrize("heading", ["Commands", "Python", "Arguments and members"])
def test_todays_page_has_every_name_of_the_release(heading):
    released, today = (
        table_under(heading, text_of(RELEASED / "public-surface.md")),
        table_under(heading),
    )
    assert len(released) > 5
    lost = {key: sorted(set(names) - set(today.get(key, ()))) for key, names in released.items()}
    assert lost == {key: [] for key in released}


def table_under(heading, page=PAGE):
    """The code words of each row's second cell, by the first cell's."""
    section = page.partition(f"## {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| `([^`]+)` \|([^|]*)\|", section, re.MULTILINE)
    return {key: sorted(re.findall(r"`-*([^`]+)`", cell)) for key, cell in rows}


def test_the_page_lists_every_command_and_flag():
    assert table_under("Commands") == json.loads(python("-c", LIST_FLAGS))


def test_the_page_lists_every_exported_name():
    listed = table_under("Python")
    exported = {}
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        if names := re.search(r"^__all__ = \[(.*?)\]", file.read_text(), re.DOTALL | re.MULTILINE):
            path = ".".join(file.relative_to(ROOT).with_suffix("").parts)
            exported[path.removesuffix(".__init__")] = sorted(re.findall(r"\w+", names[1]))
    assert "leaderboard" in exported
    assert {path: listed.get(path) for path in exported} == exported
    for path in listed.keys() - exported.keys():
        assert set(listed[path]) <= set(dir(importlib.import_module(path)))


def test_the_page_lists_every_argument_and_member(crc32, pool):
    def members(kind):
        names = {*dir(kind), *(f.name for f in fields(kind))}
        return sorted(name for name in names if not name.startswith("_"))

    kinds = (leaderboard.Settings, leaderboard.Results, Header, leaderboard.Row, Scored, Run)
    assert table_under("Arguments and members") == {
        "evaluate": sorted(inspect.signature(leaderboard.evaluate).parameters),
        "Env": [name for name in dir(leaderboard.Env) if not name.startswith("_")],
        "Context": sorted(name for name in dir(Context(NativeEnv(crc32, pool))) if name[0] != "_"),
        **{kind.__name__: members(kind) for kind in kinds},
    }
