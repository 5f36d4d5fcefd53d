import contextlib
import os
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from leaderboard import Settings

# -mem2reg leaves `adds` + 1 instructions of the `adds` + 4, and -instcombine then leaves 2.
MODULE = """
target triple = "x86_64-unknown-linux-gnu"
define i32 @f(i32 %x) {{
  %slot = alloca i32
  store i32 %x, i32* %slot
  %v0 = load i32, i32* %slot
{adds}
  ret i32 %v{last}
}}
"""


def write_module(path, adds):
    lines = "\n".join(f"  %v{i + 1} = add i32 %v{i}, {i + 1}" for i in range(adds))
    path.write_text(MODULE.format(adds=lines, last=adds))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A dataset of three programs: a, b and c, of 6, 7 and 8 instructions, and 2 at -Oz."""
    folder = tmp_path_factory.mktemp("programs") / "tiny"
    folder.mkdir()
    for name, adds in (("a", 2), ("b", 3), ("c", 4)):
        write_module(folder / f"{name}.ll", adds)
    return folder


@pytest.fixture
def settings(tiny):
    def make(**changes):
        usual = {"test_dataset": str(tiny), "n": 1, "backend": "native", "validate": False}
        return Settings(**{**usual, **changes})

    return make


@pytest.fixture
def shared_referee(referee, monkeypatch):
    """Spares each run in this process the second that a referee takes to start."""

    class Borrowed:
        def replay(self, *asked):
            return referee.replay(*asked)

        def close(self):
            pass

    monkeypatch.setattr("llvm_env.compilergym.referee.Referee", Borrowed)


class Shell:
    """Runs commands in one folder, and finds whatever they leave behind."""

    def __init__(self, folder, scratch):
        self.folder, self.scratch = folder, scratch

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def start(self, *words, program=("-m", "leaderboard")):
        return subprocess.Popen(
            [sys.executable, *program, *map(str, words)],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *words, **options):
        process = self.start(*words, **options)
        output = process.communicate(timeout=600)[0]
        return process.returncode, output

    def leftovers(self):
        found = [str(path) for path in self.scratch.iterdir()]
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                marks = (process.environ().get("TMPDIR", ""), *process.cmdline())
                if marks[0] == str(self.scratch) or any(
                    f"{self.scratch}/" in mark for mark in marks
                ):
                    found.append(process.cmdline())
        return found

    def assert_nothing_is_left(self):
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self.leftovers(), seconds=30)
        assert self.leftovers() == []


def wait_until(condition, process=None, seconds=600):
    give_up = time.monotonic() + seconds
    pause = 0.005
    while not condition():
        assert process is None or process.poll() is None, process.communicate()[0]
        if time.monotonic() > give_up:
            raise TimeoutError
        time.sleep(pause := min(pause * 1.1, 0.05))


@pytest.fixture
def shell(tmp_path):
    from llvm_env.system.lifetime import scratch_folder

    folder = tmp_path / "my wörk"
    folder.mkdir()
    # Not under tmp_path, whose length leaves no room for a socket's name.
    with scratch_folder() as scratch:
        yield Shell(folder, scratch)


def apart_from_times(results):
    """What a seeded, counted run must repeat exactly."""
    return sorted(
        (r.benchmark, r.repetition, r.seed, r.commandline, r.o0, r.oz, r.final, r.env_final,
         r.passes_asked, r.fingerprint, str(r.verdict), r.error, r.notes)
        for r in results.rows
    )  # fmt: skip
