import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from leaderboard.cli.main import main
from leaderboard.report.tables import best_known
from leaderboard.results.boards import BOARDS, ENTRIES, located
from leaderboard.results.entry import Entry
from leaderboard.results.entry_files import load_entries
from llvm_env.verdict import Status, Verdict
from tests import ROOT
from tests.board_entries import cbench_rows, make_results, write_run


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_name_means_the_entry_on_the_board_of_the_files_beside_it():
    on_size = str(ENTRIES / "size/refine-10s")
    assert located(["refine-60s"]) == [ENTRIES / "refine-60s/results.csv"]
    assert located([on_size, "refine-60s"])[1] == ENTRIES / "size/refine-60s/results.csv"
    assert located([on_size, "cbench/refine-60s"])[1] == ENTRIES / "refine-60s/results.csv"
    assert located(["refine-1s"], "instcount-opt") == [ENTRIES / "papers-335/refine-1s/results.csv"]
    Path("refine-60s").mkdir()
    assert located(["refine-60s"]) == [Path("refine-60s")]


def test_a_board_is_the_same_in_a_checkout_and_has_the_best_known_results(capsys, monkeypatch):
    assert main(["table", "size", "--by_program"]) == 0
    by_name = capsys.readouterr().out
    assert "The best known result for each program" in by_name
    monkeypatch.chdir(ROOT)
    assert main(["table", "--track=size", "--by_program"]) == 0
    assert capsys.readouterr().out == by_name


def test_a_pipe_can_stand_beside_a_name(capsys):
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write((ENTRIES / "greedy/results.csv").read_bytes())
    with open(reading):
        assert main(["compare", f"/dev/fd/{reading}", "greedy", "--format=json"]) == 0
    assert json.loads(capsys.readouterr().out)["ties"] == 23


def test_commands_take_names_with_no_checkout(capsys):
    assert main(["table", "--track=size", "--format=json"]) == 0
    lines = json.loads(capsys.readouterr().out)["entries"]
    assert {(one["group"], one["programs"]) for one in lines} == {("ranked", 11)}
    assert main(["compare", "refine-60s", "refine-1s"]) == 0
    assert main(["compare", "refine-60s", "refin-60s"]) == 2
    assert "Did you mean 'refine-60s'?" in capsys.readouterr().err


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)
def test_every_entry_is_on_its_board_and_no_built_in_search_has_a_broken_row(board):
    for entry in load_entries(located([board.name])):
        assert (entry.board, entry.datasets) == (board.rules, [board.dataset])
        is_a_rival = entry.header.figures_only
        assert is_a_rival or not entry.programs_with(Status.BROKEN), entry.name


def test_a_broken_row_holds_no_record_and_equals_share_one():
    broken = [replace(row, verdict=Verdict(Status.BROKEN, "it hangs")) for row in cbench_rows(1)]
    runs = {"a": cbench_rows(900), "b": cbench_rows(900), "c": cbench_rows(950), "d": broken}
    entries = [Entry.from_results(name, make_results(rows)) for name, rows in runs.items()]
    assert {tuple(row[2:]) for row in best_known(entries).rows} == {("900", "a, b")}


def test_latex_sets_each_programs_best_figure_in_bold(capsys):
    paths = [str(write_run(Path(f"e{final}.csv"), cbench_rows(final))) for final in (900, 950)]
    assert main(["table", *paths, "--by_program", "--format=latex"]) == 0
    line = next(one for one in capsys.readouterr().out.splitlines() if one.startswith("adpcm"))
    assert [r"\textbf" in cell for cell in line.split("&")] == [False, True, False]
