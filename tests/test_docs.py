"""Runs the examples of the manual and of the last release's: the blocks after `<!-- tested -->`.

A page's examples run in order, in one empty folder. Each has a process of its own.
"""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests import ROOT, warm_start
from tests.released import RELEASED

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
MARK = re.compile(r"^ *<!-- tested -->$", re.MULTILINE)
EXAMPLE = re.compile(r"^<!-- tested -->\n+```(python|bash)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)#?([^)\s]*)\)")


def text_of(page):
    return page.read_text(encoding="utf-8")


def run_examples(text, folder):
    examples = EXAMPLE.findall(text)
    warm_start.start_template()
    line, stand_in = warm_start.line.fileno(), folder / ".bin/passboard"
    stand_in.parent.mkdir()
    start = shlex.join([sys.executable, "-I", "-S", str(ROOT / "tests/warm_command.py")])
    stand_in.write_text(f'#!/bin/sh\nexec {start} "$@"\n')
    stand_in.chmod(0o755)
    path = os.pathsep.join(
        [str(stand_in.parent), os.path.dirname(sys.executable), *os.get_exec_path()]
    )
    for number, (language, code) in enumerate(examples, start=1):
        command = ["bash", "-e", "-o", "pipefail", "-c", code]
        if language == "python":
            script = folder / f"example_{number}.py"
            script.write_text(code, encoding="utf-8")
            command = [sys.executable, script.name]
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "PATH": path, "WARM_START_LINE": str(line)},
            pass_fds=[line],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"example {number} failed:\n{code}\n{done.stdout}"


def pages_to_run():
    """Today's pages and the release's, less each one whose examples are all on another."""
    released = sorted(RELEASED.glob("manual/*.md"))
    # That back end is now the default, so naming it makes no other example.
    named = re.compile(' --backend=native|, backend="native"')
    examples = {
        page: set(EXAMPLE.findall(named.sub("", text_of(page))))
        for page in (*PAGES, *released)
        if MARK.search(text_of(page))
    }
    kept = []
    for page in sorted(examples, key=lambda page: -len(examples[page])):
        if not any(examples[page] <= examples[other] for other in kept):
            kept.append(page)
    return kept


@pytest.mark.parametrize("page", pages_to_run(), ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_run(page, tmp_path):
    run_examples(text_of(page), tmp_path)


def test_every_mark_has_a_python_or_bash_block_after_it():
    for page in PAGES:
        assert len(EXAMPLE.findall(text_of(page))) == len(MARK.findall(text_of(page))), page


def test_an_example_that_fails_midway_is_caught(tmp_path):
    with pytest.raises(AssertionError, match="example 1 failed"):
        run_examples("<!-- tested -->\n```bash\npassboard tabel | cat\ntrue\n```\n", tmp_path)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    prose = {page: re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL) for page in PAGES}
    links = [
        (page.name, page.parent / (file or page.name), anchor)
        for page, text in prose.items()
        for file, anchor in LINK.findall(text)
    ]
    assert links
    assert [link for link in links if not link[1].exists()] == []
    assert [link for link in links if link[2] and link[2] not in anchors_of(link[1])] == []
