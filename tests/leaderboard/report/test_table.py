import base64
import csv
import io
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.text import Text

from leaderboard import rebuild
from leaderboard.cli.main import main
from leaderboard.report import plots
from leaderboard.report.run_summary import format_results
from leaderboard.results.entry import Entry
from leaderboard.results.entry_files import load_entries
from leaderboard.results.formats.csv_reader import read_csv
from leaderboard.results.published import BOARD_VERSIONS, DATASET_PROGRAMS
from leaderboard.results.standings import rank_entries
from llvm_env import toolchain
from llvm_env.errors import PassboardError
from llvm_env.verdict import Evidence, Status, Verdict
from tests.board_entries import (
    CBENCH,
    cbench_rows,
    make_results,
    make_row,
    write_plain,
    write_run,
    write_unbound_verdicts,
)

HANGS = Verdict(Status.BROKEN, "it hangs")


@pytest.fixture
def table(capsys):
    def run(*words):
        assert main(["table", *map(str, words)]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def lines(table):
    def run(*words):
        entries = json.loads(table(*words, "--format=json"))["entries"]
        return {entry["entry"]: entry for entry in entries}

    return run


def breaking_lame(rows):
    return [replace(row, verdict=HANGS) if row.benchmark.endswith("/lame") else row for row in rows]


@pytest.mark.parametrize(("oz", "is_ranked"), [(30_809, True), (30_700, False)])
def test_an_official_entry_is_ranked_among_local_copies(tmp_path, lines, oz, is_ranked):
    # These are tiff2rgba's counts, whose official O0 - Oz is larger by 16.
    local = cbench_rows(29_000, o0=58_661, oz=30_825, local_copy=True, fingerprint="local")
    for name in ("a", "b"):
        write_run(tmp_path / f"{name}.csv", local)
    write_run(tmp_path / "official.csv", cbench_rows(28_000, o0=58_661, oz=oz))
    assert lines(tmp_path)["official"]["rank"] == (1 if is_ranked else None)


def test_entries_are_ranked_with_their_facts(tmp_path, lines):
    runs = cbench_rows(900, local_copy=True)
    runs += [replace(row, repetition=1, final=880, walltime=4.0) for row in runs]
    write_run(tmp_path / "mine/results.csv", runs, policy="agent", trained=True)
    write_run(tmp_path / "once.csv", cbench_rows(950), trained=False)
    write_plain(tmp_path / "plain.csv", [(name, 1.05) for name in CBENCH], "cBench-v1")
    write_plain(tmp_path / "oz.csv", [(name, 1) for name in CBENCH])
    found = lines(tmp_path)
    assert [(name, line["rank"]) for name, line in found.items()] == [
        *(("mine", 1), ("once", 2), ("plain", 2), ("oz", 4))
    ]
    mine = found["mine"]
    assert mine["geomean_reward"] == pytest.approx((1.1 * 1.12) ** 0.5)
    assert mine["oz_over_final"] == pytest.approx(1000 / (900 * 880) ** 0.5)
    assert mine["ci95_over_runs_low"] < mine["geomean_reward"] < mine["ci95_over_runs_high"]
    facts = ("mean_seconds", "cores", "repetitions", "behaviour", "local_copy")
    assert [mine[fact] for fact in facts] == [3.0, 4, 2, "passed", True]
    assert [found["plain"][fact] for fact in facts] == [3.0, None, 1, "not checked", None]
    assert mine["trained_on_test_set"] is True
    assert found["once"]["trained_on_test_set"] is False
    assert found["once"]["ci95_over_runs_low"] is None
    assert found["oz"]["oz_over_final"] == pytest.approx(1)
    assert found["oz"]["oz_over_final_estimated"]


def test_what_cannot_be_compared_is_listed_apart(tmp_path, lines, table):
    whole = [(name, 1.5) for name in CBENCH]
    write_plain(tmp_path / "short.csv", whole[1:])
    write_plain(tmp_path / "uneven.csv", [*whole, ("sha", 1.5)])
    write_plain(tmp_path / "blank.csv", [("adpcm", ""), *whole[1:]])
    write_plain(tmp_path / "stray.csv", [*whole, ("easy", 1.5)])
    write_plain(tmp_path / "empty.csv", [])
    write_plain(tmp_path / "other.csv", [("a", 1.2), ("b", 14.0)], "mine")
    write_run(tmp_path / "stopped.csv", cbench_rows(500), n=3)
    write_run(tmp_path / "false.csv", cbench_rows(500, verdict=Verdict(Status.DOES_NOT_REPLAY)))
    write_run(tmp_path / "fair.csv", cbench_rows(1000))
    found = lines(tmp_path)
    assert [name for name, line in found.items() if line["rank"]] == ["fair"]
    reasons = {
        "short": "Has 22 of 23 programs. Missing: adpcm.",
        "uneven": "sha has 2, the rest 1",
        "blank": "no reward for adpcm",
        "stray": "not in cbench-v1: easy",
        "empty": "Has 0 of 23 programs",
        "other": "whole number above 1 on b",
        "stopped": "Has 1 of 3 repetitions",
        "false": "Does not replay on adpcm",
    }
    for name, reason in reasons.items():
        assert reason in " ".join(found[name]["notes"])
    assert found["blank"]["geomean_reward"] == 0
    assert found["other"]["group"] == "other dataset"
    assert "short" not in table(tmp_path).partition("Not ranked")[0]
    assert lines(tmp_path, "--test_dataset=mine")["other"]["rank"] == 1
    assert re.search(r"adpcm .* missing", table(tmp_path, "--by_program"))


def ranked(found):
    return {name for name, line in found.items() if line["rank"]}


def test_other_modules_or_another_referee_are_set_apart(tmp_path, lines):
    for name in ("one", "two"):
        write_run(tmp_path / f"{name}.csv", cbench_rows(900))
    write_run(tmp_path / "edited.csv", cbench_rows(800, fingerprint="other"))
    write_run(tmp_path / "llvm.csv", cbench_rows(800), versions={"llvm": "11.0.0"})
    write_run(tmp_path / "gym.csv", cbench_rows(800), versions={"compiler_gym": "0.2.4"})
    write_run(tmp_path / "smaller.csv", cbench_rows(800, fingerprint="x", local_copy=True, o0=1997))
    write_run(tmp_path / "local.csv", cbench_rows(900, fingerprint="y", local_copy=True))
    write_run(tmp_path / "engine.csv", cbench_rows(900), versions={"engine": "new"})
    found = lines(tmp_path)
    assert ranked(found) == {"one", "two", "engine", "local"}
    assert "their fingerprints differ" in found["edited"]["notes"][0]
    assert "their fingerprints differ" in found["smaller"]["notes"][0]
    assert "counted with LLVM 11.0.0" in found["llvm"]["notes"][0]
    assert "counted with CompilerGym 0.2.4" in found["gym"]["notes"][0]
    assert ranked(lines(tmp_path / "llvm.csv", tmp_path / "one.csv")) == {"one"}


@pytest.mark.parametrize("folder", [None, "/programs/cbench-v1"])
def test_another_build_of_a_copy_is_noted_but_an_edit_in_a_folder_is_set_apart(
    tmp_path, lines, folder
):
    for name, fingerprint in (("a", "relinked"), ("b", "first"), ("c", "first")):
        rows = cbench_rows(900, local_copy=True, fingerprint=fingerprint)
        write_run(tmp_path / f"{name}.csv", rows, folder=folder)
    found = lines(tmp_path)
    assert ranked(found) == ({"b", "c"} if folder else {"a", "b", "c"})
    assert ("different modules" if folder else "another build") in found["a"]["notes"][0]
    assert found["b"]["notes"] == []


def test_the_programs_and_versions_that_tables_know_are_the_real_ones(starter, crc32):
    assert DATASET_PROGRAMS["starter-v1"] == {program.uri for program in starter.values()}
    assert DATASET_PROGRAMS["crc32-v1"] == {crc32.uri}
    assert BOARD_VERSIONS.items() <= toolchain.versions().items()


STARTER = sorted(uri.rpartition("/")[2] for uri in DATASET_PROGRAMS["starter-v1"])


@pytest.mark.parametrize(
    ("dataset", "recorded", "last"),
    [
        ("starter-v1", False, [STARTER[-1], "typo"]),
        ("starter-v1", False, ["typo"]),
        ("mine", True, [STARTER[-1], "typo"]),
        ("mine", False, ["typo"]),
    ],
)
def test_a_mistyped_program_unranks_only_its_own_entry(tmp_path, lines, dataset, recorded, last):
    for name in ("one", "two"):
        if recorded:
            write_run(tmp_path / f"{name}.csv", [make_row(p, 900, 0, dataset) for p in STARTER])
        else:
            write_plain(tmp_path / f"{name}.csv", [(p, 1.1) for p in STARTER], dataset)
    write_plain(tmp_path / "slip.csv", [(p, 1.2) for p in (*STARTER[:-1], *last)], dataset)
    found = lines(tmp_path, f"--test_dataset={dataset}")
    assert ranked(found) == {"one", "two"}
    assert f"not in {dataset}: typo" in " ".join(found["slip"]["notes"])


def test_a_lone_part_of_a_bundled_dataset_is_not_ranked(tmp_path, lines):
    path = write_plain(tmp_path / "part.csv", [("chess", 1.2)], "starter-v1")
    line = lines(path, "--test_dataset=starter-v1")["part"]
    assert line["rank"] is None
    assert line["notes"][0].startswith("Has 1 of 14 programs.")


@pytest.mark.parametrize(
    ("programs", "end", "cause"),
    [
        (1, "opt -simpl", "'-simpl' is not one of"),
        (3, "opt -simpl", "cut"),
        (3, "opt -sroa", "cut"),
    ],
)
def test_a_last_line_that_was_cut_is_bad_input(tmp_path, capsys, programs, end, cause):
    path = Path(write_plain(tmp_path / "cut.csv", [(name, 1.1) for name in CBENCH[:programs]]))
    path.write_text(path.read_text().rpartition("opt ")[0] + end)
    for command in (["table", str(path)], ["compare", str(path), str(path)]):
        assert main(command) == 2
        assert re.search(f"cut.csv, line {programs + 1}: .*{cause}", capsys.readouterr().err)


def test_an_unknown_pass_unranks_only_its_own_entry(tmp_path, lines):
    for name in ("sound", "odd"):
        path = Path(write_plain(tmp_path / f"{name}.csv", [(name, 1.1) for name in CBENCH]))
    path.write_text(path.read_text().replace("-mem2reg", "-Oz", 1))
    found = lines(tmp_path)
    assert ranked(found) == {"sound"}
    assert "for adpcm that cannot be replayed: '-Oz' is not" in found["odd"]["notes"][0]


def test_a_folder_is_neither_official_nor_the_dataset_whose_name_it_has(tmp_path, lines, table):
    rows = [make_row(name, 900, local_copy=True) for name in "ab"]
    assert "Has" not in format_results(make_results(rows, folder="/cbench-v1"))
    path = write_run(tmp_path / "two.csv", rows, folder="/cbench-v1")
    assert (lines(path)["two"]["rank"], lines(path)["two"]["notes"]) == (1, [])
    assert ranked(lines(path, "--published")) == set()
    write_run(tmp_path / "real.csv", cbench_rows(950))
    found = lines(tmp_path)
    assert ranked(found) == {"real"}
    assert [found[name]["dataset_copy"] for name in ("real", "two")] == ["official", "folder"]

    path = write_run(tmp_path / "own.csv", [make_row("a", 900, 0, "mine")], folder="/mine")
    assert "official" not in table(path, "--test_dataset=mine")


def test_a_search_that_saw_the_programs_says_so(tmp_path, lines):
    write_run(tmp_path / "run.csv", cbench_rows(900), policy="refine", trained=True)
    assert lines(tmp_path)["run"]["trained_on_test_set"] is True


def test_an_entry_that_breaks_a_program_is_never_bold(tmp_path, table):
    write_run(tmp_path / "wrong.csv", cbench_rows(800, verdict=HANGS))
    write_run(tmp_path / "right.csv", cbench_rows(900))
    latex = table(str(tmp_path), "--format=latex")
    assert re.findall(r"\\textbf{(.*?)}", latex) == ["1.100"]


def test_every_report_shows_how_much_the_runs_reach(tmp_path, table, lines, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def reaching(program, reached, reason=""):
        verdict = Verdict(Status.PASSED, reason, Evidence(2, reached, 1000))
        return make_row(program, 900, 0, "mine", verdict=verdict)

    rows = [reaching("a", 999), reaching("b", 100, "no standard error"), reaching("c", 600)]
    rows.append(make_row("d", 900, 0, "mine", verdict=Verdict(Status.NOT_CHECKED)))
    words = write_run(tmp_path / "run.csv", rows), "--test_dataset=mine"
    assert lines(*words)["run"]["median_share_reached"] == 0.6
    assert re.search(r"1 not checked +60% .*Code reached is", table(*words), re.DOTALL)
    assert "a 99% b 10% c 60% d - median 60%" in " ".join(table(*words, "--by_program").split())
    records = csv.DictReader(io.StringIO(table(*words, "--by_program", "--format=csv")))
    assert [(r["runs_checked"], r["share_reached"]) for r in records] == [
        *(("2", "0.999"), ("2", "0.1"), ("2", "0.6"), ("0", ""))
    ]
    summary = format_results(make_results(rows))
    assert re.search(r"^b .* passed +10%$", summary, re.MULTILINE)
    assert (
        "60% of the original's instructions (the median of 3 programs; b has the least" in summary
    )
    assert "Passed with a reservation on b: no standard error." in summary


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("adpcm,1.1,", "adpcm,1.101,", "line 2 gives adpcm the reward 1.101, not 1.1"),
        ("adpcm,1.1,2.0", "adpcm,1.1,0.2", "line 2 gives adpcm the walltime 0.2, not 2.0"),
        ("sha,1.1,2.0,opt", "sha,1.1,2.0,opt -gvn", "row for sha that the run did not produce"),
        ("benchmark://cbench-v1/sha,", "#", "lacks 1 of the rows, such as sha"),
    ],
)
def test_a_csv_edited_after_its_run_is_not_trusted(tmp_path, lines, old, new, named):
    path = Path(write_run(tmp_path / "run.csv", cbench_rows(900)))
    path.write_text(path.read_text().replace(old, new))
    line = lines(path)["run"]
    assert line["rank"] is None
    assert line["geomean_reward"] == pytest.approx(1.1)
    assert named in line["notes"][0]


def test_a_csv_sorted_and_saved_by_a_spreadsheet_still_matches_its_record(tmp_path, lines):
    path = Path(write_run(tmp_path / "run.csv", cbench_rows(900, n=2, oz=1003, walltime=2 / 3)))
    rows = [f"{r[0]};{r[1]:.9f};{r[2]:.9f};{r[3]}".replace(".", ",", 2) for r in read_csv(path)]
    path.write_text("\r\n".join(sorted(rows, reverse=True)), encoding="utf-8-sig")
    assert lines(path)["run"]["rank"] == 1


@pytest.mark.parametrize("form", ["terminal", "markdown", "csv", "json", "latex"])
@pytest.mark.parametrize("layout", ["--noby_program", "--by_program"])
def test_a_broken_entry_is_marked_in_every_form(tmp_path, table, form, layout):
    write_run(tmp_path / "run.csv", breaking_lame(cbench_rows(900)))
    assert "breaks lame" in table(tmp_path, f"--format={form}", layout)


def test_a_later_verdict_marks_a_plain_csv_until_its_row_changes(tmp_path, lines):
    path = Path(write_plain(tmp_path / "plain.csv", [(name, 1.05) for name in CBENCH]))
    rows = read_csv(path)
    verdicts = [HANGS if "/lame" in row.benchmark else Verdict(Status.PASSED) for row in rows]
    write_unbound_verdicts(path, zip(rows, verdicts, strict=True))
    line = lines(path)["plain"]
    assert (line["rank"], line["behaviour"]) == (1, "breaks lame")
    assert line["geomean_reward"] == pytest.approx(1.05)
    path.write_text(path.read_text().replace("lame,1.05", "lame,1.04"))
    assert lines(path)["plain"]["behaviour"] == "22 passed, 1 not checked"


def test_quoted_figures_stand_beside_ours_and_take_no_rank(tmp_path, lines):
    write_run(tmp_path / "run.csv", cbench_rows(935))
    first, second, *_ = lines(tmp_path, "--published").values()
    assert (first["group"], first["rank"], first["geomean_reward"]) == ("quoted", None, 1.07)
    assert (second["entry"], second["rank"]) == ("run", 1)


def test_names_stay_text(tmp_path, table):
    name = "=1+1|<b>&*a*_b_ $x^$ %#\\[r](s)\x1b[31m"
    shown = name.replace("\x1b", "\\x1b")
    write_run(tmp_path / f"{name}.csv", cbench_rows(900, best_so_far=((0.1, 900),)))
    assert shown in table(tmp_path)
    assert json.loads(table(tmp_path, "--format=json"))["entries"][0]["entry"] == name
    (record,) = csv.DictReader(io.StringIO(table(tmp_path, "--format=csv")))
    assert (record["rank"], record["entry"]) == ("1", f"'{shown}")
    escaped = r"=1+1|&lt;b&gt;&amp;*a*_b_ $x^$ %#\[r](s)\x1b[31m"
    assert f">{escaped}</td>" in MarkdownIt("js-default").render(
        table(tmp_path, "--format=markdown")
    )
    assert (
        r"=1+1\textbar{}\textless{}b\textgreater{}\&{*}a{*}\_b\_ \$x\textasciicircum{}\$ \%\#"
        r"\textbackslash{}{[}r]"
    ) in table(tmp_path, "--format=latex")

    page = table(tmp_path, "--format=html")
    assert escaped in page
    assert "<b>" not in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 3
    for source in sources:
        assert b"<svg" in base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))


def test_output_follows_its_extension_and_never_replaces_results(tmp_path, table, capsys):
    run = write_run(tmp_path / "run.csv", cbench_rows(900))
    plain = write_plain(tmp_path / "plain.csv", [("sha", 1.0)])
    assert table(run, f"--output={tmp_path}/new folder/board.tex") == ""
    assert r"\begin{tabular}" in (tmp_path / "new folder/board.tex").read_text()
    for output in (run, plain):
        before = Path(output).read_bytes()
        assert main(["table", plain, f"--output={output}"]) == 2
        assert "holds results" in capsys.readouterr().err
        assert Path(output).read_bytes() == before
    assert main(["table", run, str(tmp_path / "typo.csv")]) == 2
    assert "typo.csv does not exist" in capsys.readouterr().err


def test_a_table_needs_neither_llvm_nor_pytorch(tmp_path):
    write_run(tmp_path / "run.csv", cbench_rows(900))
    script = (
        "import sys; from leaderboard.cli.main import main; main(['table', '.']); "
        "print({'torch', 'compiler_gym', 'llvm_env.toolchain', 'matplotlib'} & set(sys.modules))"
    )
    env = {**os.environ, "PASSBOARD_CACHE": str(tmp_path / "cache")}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)
    assert b"1.100" in output
    assert output.endswith(b"set()\n")
    assert not (tmp_path / "cache").exists()


def test_the_frontier_keeps_what_nothing_beats_on_both_time_and_score():
    points = [(10, 1.05), (1, 1.0), (5, 0.9), (10, 1.02), (60, 1.05), (99, 1.07)]
    assert plots.frontier(points) == [(1, 1.0), (10, 1.05), (99, 1.07)]


def test_best_so_far_rises_to_the_score_and_no_further():
    rows = [
        make_row("a", 790, walltime=9.0, best_so_far=((1.0, 1360), (4.0, 500))),
        make_row("b", 1000, walltime=3.0, best_so_far=((2.0, 1000),)),
    ]
    entry = Entry.from_results("run", make_results(rows))
    assert plots.best_rewards(entry, np.array([1.5, 3, 99])) == pytest.approx([0, 0.8, 1.1])


def test_every_plot_marks_a_broken_entry(tmp_path):
    write_run(tmp_path / "run.csv", breaking_lame(cbench_rows(900, best_so_far=((0.1, 900),))))
    drawn = plots.draw(rank_entries(load_entries([tmp_path])))
    assert len(drawn) == 3
    for plot in drawn:
        words = plot.figure.findobj(lambda artist: hasattr(artist, "get_text"))
        assert "run (breaks lame)" in [text.get_text().strip() for text in words]


def test_one_failed_entry_does_not_squash_the_plots(tmp_path):
    for final in (900, 920, 940, 960, 2000):
        write_run(tmp_path / f"run{final}.csv", cbench_rows(final, best_so_far=((0.5, final),)))
    against_time, _, best_so_far = plots.draw(rank_entries(load_entries([tmp_path])))
    for plot in (against_time, best_so_far):
        assert 0.9 < plot.figure.axes[0].get_ylim()[0] < 1.04
        texts = plot.figure.findobj(Text)
        marked = [text.get_text().strip() for text in texts if "off the scale" in text.get_text()]
        assert marked == ["run2000: 0.000, off the scale"]
    assert best_so_far.figure.axes[0].get_xlim()[0] > 0.05


def test_a_note_that_entries_share_is_printed_once(tmp_path, table):
    for name, final in (("first", 900), ("second", 950)):
        write_run(tmp_path / f"{name}.csv", cbench_rows(final, jobs_on_machine=2))
    output = table(str(tmp_path), "--format=markdown")
    assert output.count("jobs shared") == 1 and "first, second: Up to 2 jobs shared" in output


def test_rebuild_check_fails_when_anything_is_stale(tmp_path):
    readme = tmp_path / "README.md"
    readme.write_text("Before\n<!-- headline:start -->\nold\n<!-- headline:end -->\nAfter\n")
    entry = tmp_path / "results/mine/results.csv"
    write_run(entry, cbench_rows(900))
    write_run(tmp_path / "results/wrong/results.csv", breaking_lame(cbench_rows(800)))
    assert rebuild.main([str(tmp_path)]) == 0
    built = readme.read_text()
    assert re.fullmatch(r"Before\n.*mine\s+removes\s+\*\*1\.100\*\*.*\nAfter\n", built, re.DOTALL)
    # A broken entry is on the full board, and never in the headline.
    assert "wrong" not in built
    assert re.search(
        r"wrong +\| +0\.000 \| +1\.200 .*breaks lame", (tmp_path / "results/README.md").read_text()
    )

    # Another version of a library pads and draws differently.
    readme.write_text(built.replace("  ", " "))
    with (tmp_path / "results/plots/heat_map.png").open("ab") as image:
        image.write(b"other pixels")
    assert rebuild.main(["--check", str(tmp_path)]) == 0

    write_run(entry, cbench_rows(899))
    with pytest.raises(PassboardError, match=r"README.md, .*README.md, .*html, .*time.png, .*png"):
        rebuild.main(["--check", str(tmp_path)])
    assert "1.101" not in readme.read_text()
