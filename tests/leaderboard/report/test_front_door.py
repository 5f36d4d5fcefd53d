"""The terminal's width, the web page, and the README's figures."""

import html
import json
import re
import shlex

from leaderboard import rebuild
from leaderboard.cli.main import main
from tests import ROOT
from tests.board_entries import cbench_rows, write_run


def test_the_boards_fit_a_terminal_and_lose_no_figure(capsys, monkeypatch):
    def printed(columns, *words):
        monkeypatch.setenv("COLUMNS", str(columns))
        assert main(["table", *words]) == 0
        return capsys.readouterr().out

    for words in (
        [f"{ROOT}/results", "--published"],
        [f"{ROOT}/results", "--by_program"],
        [f"{ROOT}/results/size"],
        [f"{ROOT}/results/papers-335"],
    ):
        narrow, wide = printed(80, *words), printed(1000, *words)
        assert max(map(len, narrow.splitlines())) <= 100 < max(map(len, wide.splitlines()))
        # Each part repeats the names, and one of them holds "e=0.1".
        figures = re.compile(r"(?<!e=)\d\.\d+").findall
        assert sorted(figures(narrow)) == sorted(figures(wide))


def test_an_entry_opens_to_its_rows_and_its_command(tmp_path, capsys):
    write_run(tmp_path / "<b>mine.csv", cbench_rows(900), policy="refine", search_time=7)
    write_run(tmp_path / "other.csv", cbench_rows(950))
    assert main(["table", str(tmp_path), "--published", "--format=html"]) == 0
    page = capsys.readouterr().out
    assert "<b>" not in page and "&lt;b&gt;mine" in page
    assert page.count('<tbody id="board-1.1/other">') == 1
    assert page.count('<tbody class="quoted" id=') == 11
    assert page.count("opt -mem2reg input.bc") == 2 * 23
    command = shlex.split(html.unescape(re.search(r"To repeat it: <code>(.*?)</code>", page)[1]))
    assert command[:2] == ["passboard", "run"] and "--policy=refine" in command
    assert not re.search(r'(?:src|href)="(?!data:|#)', page)


def test_the_readme_takes_its_figures_from_the_results(tmp_path):
    marks = ("output", "headline", "embench")
    readme = tmp_path / "README.md"
    readme.write_text("".join(f"<!-- {one}:start -->old<!-- {one}:end -->\n" for one in marks))
    write_run(tmp_path / "results/greedy/results.csv", cbench_rows(900))
    write_run(tmp_path / "results/ppo-published-60s/results.csv", cbench_rows(950))
    sizes = {
        name: {"lto": 200, "shrunk": size} for name, size in (("a", 200), ("b", 190), ("c", 9))
    }
    compilers = {"clang": sizes, "gcc": {"a": {"lto": 200, "shrunk": 196}}}
    measured = {"version": 2, "search_time": 30, "compilers": compilers}
    (tmp_path / "results/embench.json").write_text(json.dumps(measured))
    assert rebuild.main([str(tmp_path)]) == 0
    built = " ".join(readme.read_text().split())
    assert "old" not in built
    assert "qsort 1 2000 1000 900 1.1000" in built
    assert "greedy removes **1.100** times as many instructions as -Oz" in built
    assert "the best published figure is 1.073 (CompilerDream)" in built
    details = (tmp_path / "results/README.md").read_text()
    assert "wins on 23 programs and loses on 0: +0.050" in details
    assert "a median of **5.0%** smaller than with `clang -Oz -flto`, and **2.0%**" in built
