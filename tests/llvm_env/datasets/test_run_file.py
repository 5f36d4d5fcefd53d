"""The file beside a user's program that says how to build and run it."""

import pytest

from llvm_env.datasets import open_dataset
from llvm_env.datasets.run_file import read_run_file
from llvm_env.errors import InputError
from llvm_env.program import Invocation, RunSpec

CLEAN = """\
version = 1
link = ["-lz"]

[[run]]
args = ["--name", "Zoë B", "3"]
files = ["data/été 1.txt"]
env = { MODE = "fast" }

[[run]]
stdin = "data/été 1.txt"
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/été 1.txt").write_text("input")

    def read(content):
        path = tmp_path / "a.run.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_run_file(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("version = 1", ""),
        CLEAN.replace('"3"', "3"),
        CLEAN.replace('["--name", "Zoë B", "3"]', "\"--name 'Zoë B' 3\""),
        CLEAN.replace('["data/été 1.txt"]', r"'.\data\été 1.txt'"),
    ],
)
def test_each_spelling_gives_the_same_runs(read, tmp_path, content):
    files = (("data/été 1.txt", tmp_path / "data/été 1.txt"),)
    first = Invocation(("--name", "Zoë B", "3"), files, env=(("MODE", "fast"),), always=True)
    second = Invocation(files=files, stdin="data/été 1.txt", always=True)
    assert read(content).run == RunSpec((first, second), ("-lz", "-lm"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version = 2\nnew_key = 1", "version 2 is newer"),
        ("version = 0", "version must be 1"),
        ("[[run]]\nargs = [“x”]", "not valid TOML.*line 2"),
        (CLEAN.encode("cp1252"), "line 5: not UTF-8"),
        ("[[run]]\narg = []", "run 1: unknown key 'arg'. Did you mean 'args'"),
        ("args = []", r"under a line \[\[run\]\]"),
        ("run = 3", "each run is a table"),
        ("[[run]]\n[[run]]\nfiles = ['gone']", "run 2: the input 'gone' does not exist"),
        ("[[run]]\nfiles = ['../x']", "must be a relative path"),
        ("[[run]]\nstdin = '/x'", "must be a relative path"),
        ("[[run]]\nstdin = 'data'", "stdin must be a file"),
        ("[[run]]\nargs = [1.50]", "text in quotes or whole numbers"),
        ('[[run]]\nargs = ["\\u0000"]', "text in quotes or whole numbers"),
        ("[[run]]\nargs = '-v < input'", "no shell runs it"),
        ("[[run]]\nenv = 'A=1'", "env must be a table"),
        ("cflags = ['-O2']", "cflags takes only .* not '-O2'"),
        ("link = ['-wrapper']", "link takes only"),
        pytest.param("#" * 2**21, "past the limit of 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_file(read, content, message):
    with pytest.raises(InputError, match=rf"a\.run\.toml.*{message}"):
        read(content)


def test_a_subfolders_run_file_reaches_the_compiler(tmp_path):
    (tmp_path / "p/api").mkdir(parents=True)
    (tmp_path / "p/api/api.h").write_text("#define TWICE (2 * SIZE)")
    (tmp_path / "p/main.c").write_text("#include <api.h>\nint main(void) { return TWICE; }")
    modules = set()
    for size in (1, 2):
        (tmp_path / "p/run.toml").write_text(f"cflags = '-DSIZE={size} -Iapi'\n[run]\nargs = ['x']")
        program = open_dataset(tmp_path).load("p")
        modules.add(program.bitcode)
        assert program.run.invocations == (Invocation(("x",), always=True),)
    assert len(modules) == 2


@pytest.mark.parametrize("line", ["{} = 1", "[{}]", "[[run]]\nenv = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", '"a=#"', "'a,' "])
def test_a_key_of_very_many_parts_is_refused_before_it_is_parsed(read, line, part):
    with pytest.raises(InputError, match="more than 20 dotted parts"):
        read(line.format(".".join([part] * 20_000)))


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_text_are_no_key(read, quote):
    dots = "a." * 99
    run = read(f"# {dots}\n[[run]]\nargs = [{quote}{dots}{quote}]").run
    assert run.invocations[0].args == (dots,)
