"""`passboard train --imitate`, and the bundled checkpoints by name."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from agents import checkpoint
from agents.training.log import TrainingLog
from leaderboard import Settings, evaluate, read_record
from leaderboard.cli.main import main
from llvm_env.verdict import Status, Verdict
from tests import DATA
from tests.board_entries import write_results

SEQUENCE = "-sroa -newgvn -jump-threading -instcombine -simplifycfg"
ON_CRC32 = Settings(test_dataset="crc32-v1", n=1, nproc=1, validate=False)


@pytest.fixture(scope="module")
def found():
    return evaluate("fixed", replace(ON_CRC32, passes=SEQUENCE), progress=False)


@pytest.fixture(autouse=True)
def with_results(found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TrainingLog, "draw_curve", lambda *_: None)
    write_results(Path("found.csv"), found)


def train(words):
    common = "--checkpoint=a.safetensors --hidden_size=32 --eval_trials=0 --nproc=1"
    return main(["train", *f"{common} {words}".split()])


def rollout(settings=ON_CRC32):
    return evaluate("agent", replace(settings, checkpoint="a.safetensors"), progress=False)


@pytest.mark.parametrize(
    "agent",
    [
        "ppo",
        "actor_critic",
        "graph_ppo --mode=mlp",
        "graph_ppo --mode=transformer",
        "reinforce --seeds=2",
    ],
)
def test_each_family_learns_the_sequence_and_trains_on(agent, found):
    assert train(f"--agent={agent} --imitate=found.csv --imitate_steps=250 --episodes=0") == 0
    results = rollout()
    assert results.rows[0].commandline == found.rows[0].commandline
    assert results.header.trained_on_test_set is True

    assert train("--resume --episodes=2") == 0
    stored = checkpoint.load(Path("a.safetensors"))
    assert (stored.training["episodes"], stored.imitated) == (2, True)
    assert stored.training["source"]["dataset"] == "crc32-v1"


def test_the_first_episodes_of_its_own_are_played_as_it_has_learned(capsys):
    assert train("--agent=graph_ppo --imitate=found.csv --imitate_steps=250 --episodes=8") == 0
    rewards = [line.split(",")[4] for line in Path("a.log.csv").read_text().splitlines()[1:]]
    assert sum(map(float, rewards)) / len(rewards) > 0.95


def test_passes_that_the_agent_lacks_are_left_out_of_what_it_is_shown():
    words = "--agent=actor_critic --flags=-instcombine,-dce,-sroa --episode_len=2"
    assert train(f"{words} --imitate=found.csv --imitate_steps=100 --episodes=0") == 0
    assert rollout().rows[0].commandline == "opt -sroa -instcombine input.bc -o output.bc"


def trained_on_afterwards(words):
    assert train(f"--agent=actor_critic --imitate_steps=2 --episodes=1 {words}") == 0
    return checkpoint.load(Path("a.safetensors")).training["source"]["dataset"]


def test_training_goes_on_with_the_programs_of_a_plain_csv():
    shutil.copy("found.csv", "plain.csv")
    assert trained_on_afterwards("--imitate=plain.csv") == "crc32-v1"


def test_results_of_a_folder_are_imitated_after_the_project_has_moved(tmp_path, monkeypatch):
    shutil.copytree(DATA / "unreached", "before/mine")
    monkeypatch.chdir("before")
    evaluate("fixed", replace(ON_CRC32, test_dataset="mine", passes="-sroa"), results="r.csv")
    monkeypatch.chdir((tmp_path / "before").rename(tmp_path / "after"))
    assert Path(trained_on_afterwards("--imitate=r.csv")).samefile("mine")


def test_size_results_are_imitated_for_their_own_target_or_from_a_plain_csv():
    settings = replace(ON_CRC32, track="size", target="thumbv7em-none-eabi", cpu="cortex-m4")
    settings = replace(settings, test_dataset="starter-v1", benchmarks=("checksum",))
    results = evaluate("fixed", replace(settings, passes="-sroa -simplifycfg"), results="arm.csv")
    assert trained_on_afterwards("--track=size --imitate=arm.csv") == "starter-v1"
    seen = checkpoint.load(Path("a.safetensors")).trained_on.programs
    assert seen == {row.benchmark: row.fingerprint for row in results.rows}

    shutil.copy("arm.csv", "plain.csv")
    plain = f"--track=size --imitate=plain.csv --target={settings.target} --cpu={settings.cpu}"
    assert trained_on_afterwards(f"{plain} --overwrite") == "starter-v1"


def test_an_imitator_s_lone_rollout_is_guarded():
    on_ledger = replace(ON_CRC32, test_dataset=str(DATA / "unreached"))
    wrong = evaluate("fixed", replace(on_ledger, passes="-gvn -newgvn -sroa"), results="wrong.csv")
    assert train("--agent=actor_critic --imitate=wrong.csv --imitate_steps=100 --episodes=0") == 0
    assert rollout(on_ledger).rows[0].commandline == "opt -gvn -sroa input.bc -o output.bc"
    unguarded, path = replace(on_ledger, guard=False), Path("a.safetensors")
    assert rollout(unguarded).rows[0].commandline == "opt -gvn -sroa input.bc -o output.bc"
    checkpoint.save(replace(checkpoint.load(path), imitated=False), path)
    assert rollout(unguarded).rows[0].commandline == wrong.rows[0].commandline


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--imitate=missing.csv", "missing.csv"),
        ("--imitate=broken.csv", "no row that applies a pass and did not fail"),
        ("--imitate=found.csv --flags=-dce", "nothing to imitate"),
        ("--imitate=found.csv --track=size", "is on the track 'instcount'"),
        ("--imitate=found.csv --resume", "With --resume, leave it out"),
        ("--imitate=found.csv --imitate_steps=0", "must be above 0"),
        ("--imitate_steps=5", "needs --imitate"),
        ("--imitate=mixed.csv", "of several datasets"),
        ("--checkpoint=bundled:2", "give --init"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(words, cause, found, capsys):
    broken = replace(found.rows[0], verdict=Verdict(Status.BROKEN, "its output differs"))
    write_results(Path("broken.csv"), replace(found, rows=(broken,)))
    other = replace(found.rows[0], benchmark="benchmark://starter-v1/checksum")
    write_results(Path("mixed.csv"), replace(found, rows=(*found.rows, other)))
    Path("mixed.jsonl").unlink()
    assert train(f"--agent=ppo --episodes=0 {words}") == 2
    assert cause in capsys.readouterr().err
    assert not Path("a.safetensors").exists()


def test_the_new_bundled_agent_is_the_default_and_beats_the_released_one():
    on_starter = replace(ON_CRC32, test_dataset="starter-v1", max_benchmarks=4)
    new, old = (
        evaluate("agent", replace(on_starter, checkpoint=name)) for name in (None, "bundled:1")
    )
    assert new.header.settings.checkpoint == "bundled:2"
    assert (new.header.trained_on_test_set, old.header.trained_on_test_set) == (False, True)
    assert new.geomean > old.geomean


@pytest.mark.parametrize("name", ["bundled:1", "bundled:2"])
def test_training_starts_from_a_bundled_agent_by_name(name):
    words = f"--init={name} --checkpoint=a.safetensors --episodes=0 --eval_trials=0 --nproc=1"
    assert main(["train", *words.split()]) == 0
    bundled = evaluate("agent", replace(ON_CRC32, checkpoint=name), progress=False)
    assert rollout().rows[0].commandline == bundled.rows[0].commandline


def test_a_run_of_the_released_agent_is_resumed_with_it():
    old = evaluate("agent", replace(ON_CRC32, checkpoint="bundled:1"))
    unnamed = replace(old.header, settings=replace(old.header.settings, checkpoint=None))
    write_results(Path("old.csv"), replace(old, header=unnamed))
    evaluate("agent", replace(ON_CRC32, n=2), results="old.csv", resume=True)
    resumed = read_record("old.csv")
    assert resumed.header.settings.checkpoint == "bundled:1"
    assert [row.commandline for row in resumed.rows] == [old.rows[0].commandline] * 2
    flags = "--policy=agent --test_dataset=crc32-v1 --n=3 --novalidate --checkpoint=bundled:2"
    assert main(["run", *flags.split(), "--leaderboard_results=old.csv", "--resume"]) == 2
