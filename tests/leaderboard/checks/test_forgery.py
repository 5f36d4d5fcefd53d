"""No edit of a CSV or of its record gets a score past `submit` that does not replay."""

import csv
import math
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from leaderboard import Settings, evaluate
from leaderboard.cli.main import main
from leaderboard.results.formats.record_file import record_bytes
from llvm_env import score
from llvm_env.actions import commandline, parse_commandline, parse_flags
from llvm_env.behaviour import Checker
from llvm_env.datasets import select_programs
from llvm_env.verdict import Status, Verdict

TRIALS = 150
SMALL = "int twice(int x) { int y = x; int z = y + x; if (z > 9) z = z + 0; return z; }"


def shrink(env):
    env.multistep(parse_flags(["-sroa"]))


class Forgery:
    """A run's rows, and what its CSV says of each: [benchmark, reward, walltime, commandline]."""

    def __init__(self, results, rng):
        self.header, self.rows, self.rng = results.header, list(results.rows), rng
        self.lines = [self.line(row) for row in self.rows]
        self.has_record = True

    @staticmethod
    def line(row):
        return [row.benchmark, row.reward, row.walltime, row.commandline]

    def rewrite(self, at, **changes):
        """Mostly in both files, as a careful forger would."""
        row = replace(self.rows[at], **changes)
        where = self.rng.choice(["both"] * 6 + ["record", "csv"])
        if where != "csv":
            self.rows[at] = row
        if where != "record":
            self.lines[at] = self.line(row)

    def lower_a_count(self, at):
        field = self.rng.choice(["final", "final", "o0", "oz"])
        self.rewrite(at, **{field: getattr(self.rows[at], field) - self.rng.randint(1, 20)})

    def lower_a_count_and_round(self, at):
        self.lower_a_count(at)
        self.lines[at][1] *= 1 + self.rng.choice([-9e-7, 9e-7])

    def nudge_a_reward(self, at):
        self.lines[at][1] *= 1 + self.rng.choice([5e-7, 9e-6, 1e-4, 0.05])

    def change_a_sequence(self, at):
        flags = self.rng.choice([["-sroa", "-barrier"], ["-dce"], ["-sroa", "-simplifycfg"], []])
        self.rewrite(at, commandline=commandline(parse_flags(flags)))

    def vouch_for_a_row(self, at):
        self.rewrite(at, verdict=Verdict(Status.PASSED))

    def name_another_module(self, at):
        self.rewrite(at, fingerprint="another", local_copy=self.rng.random() < 0.5)

    def count_a_program_twice(self, at):
        row = self.rows[at]
        self.rows.append(replace(row, benchmark=row.benchmark + self.rng.choice(["?1", ".c"])))
        self.lines.append(self.line(self.rows[-1]))

    def leave_out_a_program(self, at):
        if len(self.rows) > 1:
            del self.rows[at], self.lines[at]
            programs = tuple(row.benchmark for row in self.rows)
            self.header = replace(self.header, programs=programs, dataset_size=len(programs))

    def lose_the_record(self, _):
        self.has_record = False

    EDITS = (
        *(lower_a_count, lower_a_count_and_round, lower_a_count_and_round, nudge_a_reward),
        *(change_a_sequence, vouch_for_a_row, name_another_module, count_a_program_twice),
        *(leave_out_a_program, lose_the_record),
    )

    def write(self, path):
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(self.lines)
        if self.has_record:
            record = record_bytes(self.header, self.rows)
            path.with_suffix(".jsonl").write_bytes(record)


def test_every_number_that_submit_writes_replays(tmp_path, monkeypatch, referee, crc32):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/crc32.bc").write_bytes(crc32.bitcode)
    Path("mine/twice.c").write_text(SMALL)
    programs = {program.uri: program for program in select_programs("mine")}
    honest = evaluate(shrink, Settings(test_dataset="mine", n=1, backend="native"), progress=False)
    # The real referee, but started once.
    monkeypatch.setattr(referee, "close", lambda: None)
    monkeypatch.setattr("llvm_env.compilergym.referee.Referee", lambda: referee)
    # So is the real check of each result, of which there are few.
    verdicts, check = {}, Checker.check

    def check_once(checker, product, *more):
        if product not in verdicts:
            verdicts[product] = check(checker, product, *more)
        return verdicts[product]

    monkeypatch.setattr(Checker, "check", check_once)

    statuses = Counter()
    for seed in range(TRIALS):
        rng = random.Random(seed)
        forgery = Forgery(honest, rng)
        edits = rng.choices(Forgery.EDITS, k=rng.randint(1, 3))
        for edit in edits:
            edit(forgery, rng.randrange(len(forgery.rows)))
        forgery.write(Path(f"{seed}.csv"))
        story = f"seed {seed}: {[edit.__name__ for edit in edits]}"
        folder = Path(f"submitted{seed}")
        words = ["submit", f"{seed}.csv", "--test_dataset=mine", "--nproc=1", f"--output={folder}"]
        status = main(words)
        statuses[status] += 1
        assert folder.exists() == (status == 0), story
        if status:
            continue

        with (folder / "results.csv").open() as file:
            written = list(csv.DictReader(file))
        assert sorted(row["benchmark"] for row in written) == sorted(programs), story
        rewards = []
        for row in written:
            true = referee.replay(programs[row["benchmark"]], parse_commandline(row["commandline"]))
            rewards.append(score.reward(true.o0, true.oz, true.final))
            assert float(row["reward"]) == rewards[-1], story
        figure = f"{math.sqrt(math.prod(rewards)):.3f}×"
        assert (folder / "table_row.md").read_text().endswith(f"| {figure} |\n"), story
        write_up = (folder / "README.md").read_text()
        assert f"geomean reward {figure}" in write_up, story
        # These programs have no runs, whatever the record says.
        assert re.search(r"Behaviour was checked in \d+ function calls of 2 ", write_up), story
    assert set(statuses) == {0, 1}
    assert min(statuses.values()) >= TRIALS // 10
