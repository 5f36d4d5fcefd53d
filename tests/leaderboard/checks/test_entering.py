"""From `submit` to the job that judges a pull request, on small stand-ins for the three boards."""

import hashlib
import json
import shlex
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest

from leaderboard import InputError, check_entries, read_record
from leaderboard.checks.policy_files import policy_files
from leaderboard.cli.main import main
from leaderboard.results import boards
from leaderboard.results.run_command import run_command
from llvm_env.behaviour import Checker
from llvm_env.verdict import UNFINISHED, Status, Verdict
from tests.board_entries import write_results
from tests.released import python

SUITE = """
version = 1
track = "instcount-opt"
dataset = [{source = "crc32-v1"}, {source = "starter-v1", benchmarks = ["checksum"]}]
"""
POLICY = """
import pathlib
from helper import FLAGS

pathlib.Path("imported").touch()

def policy(env):
    env.multistep([env.action_space[flag] for flag in FLAGS])
"""
FLAGS = {
    "cbench": ["--test_dataset=crc32-v1"],
    "size": ["--test_dataset=starter-v1", "--benchmarks=checksum", "--track=size"],
    "papers-335": ["--suite=small.toml"],
}


@pytest.fixture(autouse=True)
def small_boards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.toml").write_text(SUITE)
    small = [
        replace(boards.CBENCH, dataset="crc32-v1"),
        replace(boards.SIZE, dataset="starter-v1", chosen=("checksum",)),
        replace(boards.PAPERS, dataset=str(tmp_path / "small.toml")),
    ]
    monkeypatch.setattr(boards, "BOARDS", small)
    monkeypatch.setattr(check_entries, "BOARDS", small)


def entered(board, *flags):
    """Runs a policy, submits it, and returns its folder in results/."""
    Path("work").mkdir()
    Path("work/mine.py").write_text(POLICY)
    Path("work/helper.py").write_text("FLAGS = ['-sroa', '-instcombine', '-simplifycfg']")
    flags = flags or [f"--policy={Path('work/mine.py').absolute()}:policy"]
    assert main(["run", *flags, *FLAGS[board], "--n=1", "--leaderboard_results=mine.csv"]) == 0
    assert main(["submit", "mine.csv", "--training_command=train --hard"]) == 0
    shutil.rmtree("work")
    Path("imported").unlink(missing_ok=True)
    (home,) = (one.folder for one in boards.BOARDS if one.name == board)
    return shutil.copytree("submission/mine", Path("results", home, "mine"))


def judged(folder, capsys):
    capsys.readouterr()
    status = check_entries.main([str(folder / "README.md"), "results/index.html"])
    return status, " ".join(capsys.readouterr().out.split())


def rewrite(folder, honest, header=None, **row):
    rows = (replace(honest.rows[0], **row), *honest.rows[1:])
    write_results(
        folder / "results.csv", replace(honest, header=header or honest.header, rows=rows)
    )


@pytest.mark.parametrize("board", FLAGS)
def test_an_entry_is_accepted_and_a_forged_copy_is_refused(board, capsys):
    folder = entered(board)
    assert judged(folder, capsys) == (0, f"{folder} is accepted.")
    assert not Path("imported").exists()
    assert (folder / "table_row.md").exists() == (board == "cbench")
    assert hashlib.sha256(POLICY.encode()).hexdigest() in (folder / "README.md").read_text()
    assert str(Path.cwd()) not in (folder / "results.jsonl").read_text()

    honest = read_record(folder / "results.csv")
    rewrite(folder, honest, final=honest.rows[0].final - 1)
    status, text = judged(folder, capsys)
    assert status == 1 and "is refused. * Does not replay on" in text


def test_a_forged_row_cannot_hide_behind_another_spelling_of_an_honest_one(capsys):
    folder = entered("cbench", "--policy=fixed", "--passes=-sroa")
    honest = read_record(folder / "results.csv")
    (row,) = honest.rows
    header = replace(honest.header, settings=replace(honest.header.settings, n=2))
    for final, expected in ((row.final, 0), (1, 1)):
        line = row.commandline.replace("-sroa", "--sroa")
        second = replace(row, repetition=1, commandline=line, final=final)
        write_results(folder / "results.csv", replace(honest, header=header, rows=(row, second)))
        assert judged(folder, capsys)[0] == expected


def test_a_loose_file_is_refused_and_a_removal_is_left_to_a_maintainer(capsys):
    Path("results/size").mkdir(parents=True)
    for name in ("results/loose.csv", "results/size/loose.CSV"):
        Path(name).touch()
        assert check_entries.main([name]) == 1
    assert check_entries.main(["results/rival/results.csv"]) == 3
    assert "removed" in capsys.readouterr().out


def test_a_script_that_imports_its_policy_is_kept_with_it(capsys):
    Path("mine.py").write_text("def policy(env): env.step(env.action_space['-sroa'])")
    Path("entry.py").write_text(
        "import leaderboard, mine\nleaderboard.eval_llvm_instcount_policy(mine.policy)"
    )
    python("entry.py", *FLAGS["cbench"], "--n=1", "--novalidate")
    assert main(["submit", "llvm_instcount-results.csv", "--output=results/mine"]) == 0
    assert judged(Path("results/mine"), capsys)[0] == 0
    assert {path.name for path in Path("results/mine/policy").iterdir()} == {"entry.py", "mine.py"}

    header = read_record("llvm_instcount-results.csv").header
    with pytest.raises(InputError, match="exec -m"):
        policy_files(replace(header, command=("passboard", "exec", "-m=entry")))


def test_an_entrys_command_runs_from_the_clone_and_its_files_cannot_change(capsys):
    folder = entered("cbench")
    stored = read_record(folder / "results.csv")
    assert main([*run_command(stored.header), "--leaderboard_results=again.csv"]) == 0
    assert read_record("again.csv").rows[0].commandline == stored.rows[0].commandline
    with chdir(shutil.copytree(folder, "elsewhere")):
        assert main(shlex.split(Path("command.txt").read_text())[1:]) == 0
        assert read_record("again.csv").rows[0].commandline == stored.rows[0].commandline
    renamed = shutil.copytree(folder, "results/renamed")
    assert "does not hold" in judged(Path(renamed), capsys)[1]

    Path("crc32-v1").write_text(SUITE)
    assert judged(folder, capsys)[0] == 0

    (folder / "policy/helper.py").write_text("FLAGS = []")
    assert judged(folder, capsys)[0] == 1
    (folder / "policy/helper.py").unlink()
    (folder / "policy/helper.py").symlink_to("elsewhere.py")
    assert "symbolic link" in judged(folder, capsys)[1]


def test_what_cannot_be_replayed_says_so_and_a_suite_cannot_be_weighed_anew(capsys):
    for part, name in (("a", "crc32"), ("b", "checksum")):
        Path(part).mkdir()
        Path(part, "answers.json").write_text(json.dumps({name: "-sroa"}))
    folder = entered("papers-335", "--policy=answers", "--answers=a,b/*.json")
    assert "    train --hard\n" in (folder / "README.md").read_text()
    assert (folder / "answers/1/answers.json").read_text() == Path("b/answers.json").read_text()
    assert judged(folder, capsys)[0] == 0

    honest = read_record(folder / "results.csv")
    header, (first, second) = honest.header, honest.header.suite.parts
    joined = replace(first, programs=first.programs + second.programs)
    for changes, row, expected, words in (
        ({}, {"local_copy": True}, 3, "was not replayed. * It was run on a local copy"),
        ({"figures_only": True}, {}, 3, "figures without their sequences"),
        ({"metric": "reward"}, {}, 1, "ranked by reward"),
        ({"suite": replace(header.suite, parts=(joined,))}, {}, 1, "does not describe"),
        ({"digests": {}}, {}, 1, "names no file of its answers"),
        ({"digests": {"../../x.py": ""}}, {}, 1, "outside the policy's folder"),
        ({"track": "work/mine.py:TRACK"}, {}, 1, "and this board on instcount-opt"),
    ):
        rewrite(folder, honest, replace(header, **changes), **row)
        status, text = judged(folder, capsys)
        assert status == expected and words in text, text

    rewrite(folder, honest)
    assert main(["validate", str(folder / "results.csv"), "--validation_logfile="]) == 0
    assert "only its record's verdicts count" in judged(folder, capsys)[1]


@pytest.mark.parametrize(("reason", "expected"), [("it does not link", 1), (UNFINISHED, 3)])
def test_a_pass_that_the_job_cannot_repeat_is_not_accepted(reason, expected, capsys, monkeypatch):
    folder = entered("size", "--policy=fixed", "--passes=-sroa")
    verdict = Verdict(Status.NOT_CHECKED, reason)
    monkeypatch.setattr(Checker, "check", lambda *_: verdict)
    assert judged(folder, capsys)[0] == expected


def test_an_edited_policy_still_gets_compiler_gyms_form_but_no_record(capsys):
    Path("mine.py").write_text("def policy(env): pass")
    assert main(["run", "--policy=mine.py:policy", *FLAGS["cbench"], "--n=1"]) == 0
    Path("mine.py").write_text("def policy(env): env.step(0)")
    assert main(["submit", "llvm_instcount-results.csv", "--output=out"]) == 0
    assert "mine.py has changed since the run" in " ".join(capsys.readouterr().out.split())
    names = {path.name for path in Path("out").iterdir()}
    assert names == {"README.md", "command.txt", "results.csv", "table_row.md"}


@pytest.mark.parametrize(("dataset", "is_ours"), [("crc32-v1", True), ("small.toml", False)])
def test_only_an_entry_for_one_of_our_boards_is_sent_to_a_pull_request(dataset, is_ours, capsys):
    where = FLAGS["cbench" if is_ours else "papers-335"]
    assert main(["run", "--policy=fixed", "--passes=-sroa", *where, "--n=1", "--novalidate"]) == 0
    assert main(["submit", "llvm_instcount-results.csv", f"--test_dataset={dataset}"]) == 0
    assert ("pull request" in " ".join(capsys.readouterr().out.split())) == is_ours
