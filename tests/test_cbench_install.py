"""Installing cBench from a folder, an archive, and a local server that stands in for its host."""

import hashlib
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from leaderboard.cli.main import main
from llvm_env import toolchain
from llvm_env.datasets import (
    DatasetUnavailable,
    cbench,
    cbench_install,
    download,
    open_dataset,
    program_from_uri,
    select_programs,
    wheel_crc32,
)


class Host(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append("HEAD")
        if self.server.faults.get(self.path) == "silent":
            self.server.finished.wait()
            return
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        self.server.requests.append(self.path)
        body, fault = self.server.files[self.path], self.server.faults.get(self.path)
        self.send_response(404 if fault == "404" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"cut": body[:99], "stall": b"", "corrupt": body[::-1]}.get(fault, body))
        if fault == "stall":
            self.server.finished.wait()

    def log_message(self, *args):
        pass


@pytest.fixture
def sources(tmp_path):
    """Two modules and one input, laid out and packed as CompilerGym's are."""
    folder = tmp_path / "mes données"
    (folder / "modules/cBench-v1").mkdir(parents=True)
    for name in ("crc32", "qsort"):
        (folder / f"modules/cBench-v1/{name}.bc").write_bytes(wheel_crc32().bitcode)
    (folder / "inputs/runtime_data/telecom_data").mkdir(parents=True)
    (folder / "inputs/runtime_data/telecom_data/1.pcm").write_bytes(b"sound")
    for part in ("modules", "inputs"):
        for kind in ("bztar", "zip"):
            shutil.make_archive(str(folder / part), kind, folder / part)
    return folder


@pytest.fixture(autouse=True)
def host(sources, tmp_path, monkeypatch):
    """An empty cache with the shared toolchain, and both official addresses on a local server."""
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/toolchain").symlink_to(toolchain.llvm_dir().parent)
    monkeypatch.setenv("PASSBOARD_CACHE", str(tmp_path / "cache"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Host)
    server.files, server.faults, server.requests = {}, {}, []
    server.finished = threading.Event()
    for part in ("modules", "inputs"):
        body = server.files[f"/{part}"] = (sources / f"{part}.tar.bz2").read_bytes()
        url = f"http://127.0.0.1:{server.server_port}/{part}"
        official = cbench_install.Official(url, hashlib.sha256(body).hexdigest())
        monkeypatch.setattr(cbench_install, part.upper(), official)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PASSBOARD_NODOWNLOAD", "0")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.finished.set()
    server.shutdown()
    server.server_close()


def install(**flags):
    return main(["datasets", "install", "cbench-v1", *(f"--{k}={v}" for k, v in flags.items())])


def install_from(source, **flags):
    return install(**{"from": source}, **flags)


def input_of_crc32():
    (run,) = open_dataset("cbench-v1").load("crc32").run.invocations
    return dict(run.files)["input.pcm"].read_bytes()


def test_first_use_downloads_once(host):
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(select_programs, ["cbench-v1", "benchmark://cBench-v1"])
    assert first == second
    assert [p.uri for p in first] == ["benchmark://cbench-v1/crc32", "benchmark://cbench-v1/qsort"]
    assert first[0].bitcode == wheel_crc32().bitcode
    assert not first[0].local_copy
    assert input_of_crc32() == b"sound"
    assert program_from_uri("benchmark://cBench-v1/qsort?dataset=2") == first[1]
    assert host.requests == ["HEAD", "/modules", "HEAD", "/inputs"]


def test_nodownload_contacts_no_host(host, monkeypatch, capsys):
    monkeypatch.setenv("PASSBOARD_NODOWNLOAD", "1")
    with pytest.raises(DatasetUnavailable, match=r"(?s)PASSBOARD_NODOWNLOAD.*--from="):
        open_dataset("cbench-v1")
    assert install() == 2
    assert host.requests == []


def test_listing_downloads_nothing(host, capsys):
    assert main(["datasets"]) == 0
    output = capsys.readouterr().out
    assert "not installed" in output
    assert "starter-v1" in output
    assert host.requests == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("404", "HTTP status 404"),
        ("cut", "cut off"),
        ("stall", "cut off"),
        ("corrupt", "does not match its checksum"),
        ("silent", "cannot be reached"),
    ],
)
def test_a_failed_download_names_its_cause_and_can_be_retried(host, monkeypatch, fault, cause):
    host.faults["/modules"] = fault
    with monkeypatch.context() as impatient:
        if limit := {"silent": "ANSWER_SECONDS", "stall": "STALL_SECONDS"}.get(fault):
            impatient.setattr(download, limit, 0.2)
        with pytest.raises(DatasetUnavailable, match=rf"(?s){cause}.*install cbench-v1 --from="):
            open_dataset("cbench-v1")
    assert list(cbench.home().glob("[!.]*")) == []
    host.faults.clear()
    assert open_dataset("cbench-v1").names() == ["crc32", "qsort"]


def test_scores_do_not_wait_for_inputs_that_fail_to_download(host, caplog):
    host.faults["/inputs"] = "404"
    assert open_dataset("cbench-v1").load("crc32").run.invocations == ()
    assert "--inputs=" in caplog.text
    host.faults.clear()
    assert install() == 0
    assert input_of_crc32() == b"sound"
    assert host.requests.count("/modules") == 1


@pytest.mark.parametrize(("form", "local_copy"), [("", True), (".zip", True), (".tar.bz2", False)])
def test_install_from_a_copy(host, sources, capsys, form, local_copy):
    assert install_from(sources / f"modules{form}", inputs=sources / f"inputs{form}") == 0
    output = capsys.readouterr().out
    assert ("local copy" in output) == local_copy
    assert "lacks 21 of cBench's programs: adpcm" in output
    shutil.rmtree(sources)
    assert [p.local_copy for p in select_programs("cbench-v1")] == [local_copy] * 2
    assert input_of_crc32() == b"sound"
    assert host.requests == []
    with pytest.raises(DatasetUnavailable, match="lacks sha"):
        select_programs("cbench-v1", ["sha"])


def test_the_label_follows_the_content(sources):
    assert install() == 0
    assert install_from(sources / "modules") == 0
    assert not open_dataset("cbench-v1").local_copy
    (sources / "modules/cBench-v1/qsort.bc").unlink()
    (sources / "modules/cBench-v1/qsort.ll").write_text("define void @f() {\n ret void\n}")
    assert install_from(sources / "modules") == 0
    assert open_dataset("cbench-v1").local_copy
    assert install() == 0
    assert not open_dataset("cbench-v1").local_copy
    assert len(list(cbench.home().glob("copy-*"))) == 2


def test_a_failed_install_leaves_the_earlier_one_whole(host, sources, capsys):
    assert install_from(sources / "modules", inputs=sources / "inputs") == 0
    before = select_programs("cbench-v1"), sorted(cbench.home().glob("[!.]*"))
    (sources / "cut.tar.bz2").write_bytes(host.files["/modules"][:-200])
    (sources / "bad").mkdir()
    (sources / "bad/sha.bc").write_text("no module")
    shutil.make_archive(str(sources / "bad"), "zip", sources / "bad")
    host.faults["/modules"] = "corrupt"
    attempts = [
        ({"from": sources / "gone"}, "There is no folder or archive"),
        ({"from": sources / "cut.tar.bz2"}, "cut off"),
        ({"from": sources / "inputs"}, "holds no cBench module"),
        ({"from": sources / "bad.zip"}, "bad.zip/sha.bc is not an LLVM module"),
        ({"from": sources / "modules.tar.bz2", "inputs": sources / "bad"}, "input folders"),
        ({}, "checksum"),
    ]
    for flags, cause in attempts:
        assert install(**flags) == 2
        assert cause in capsys.readouterr().err
        assert (select_programs("cbench-v1"), sorted(cbench.home().glob("[!.]*"))) == before
        assert input_of_crc32() == b"sound"


def test_an_interrupted_install_leaves_the_earlier_one_whole(sources, monkeypatch):
    assert install_from(sources / "modules") == 0
    before = select_programs("cbench-v1")

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "symlink_to", interrupt)
    assert install_from(sources / "modules.tar.bz2") == 130
    assert select_programs("cbench-v1") == before


def test_inputs_with_circular_links_install_alone(sources):
    (sources / "inputs/runtime_data/telecom_data/up").symlink_to("..")
    assert main(["datasets", f"--inputs={sources / 'inputs'}"]) == 0
    assert cbench.installed_cbench() is None
    assert [p.name for p in cbench.inputs_folder().rglob("*")] == ["telecom_data", "1.pcm"]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("qsort.bc", "edited", "has changed since it was installed"),
        ("manifest.json", "{", "Cannot read"),
        ("manifest.json", '{"version": 2}', "A newer passboard"),
    ],
)
def test_a_damaged_install_is_noticed_and_mended(file, content, cause):
    before = select_programs("cbench-v1")
    (cbench.modules_folder() / file).write_text(content)
    with pytest.raises(DatasetUnavailable, match=f"{cause}.*Install it again"):
        select_programs("cbench-v1")
    assert install() == 0
    assert select_programs("cbench-v1") == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["install"], "takes one name"),
        (["install", "cbench-v2"], "Did you mean 'cbench-v1'"),
        (["install", "starter-v1", "--from=x"], "Only cbench-v1 takes"),
        (["install", "cbench-v1", "--from="], "--from is empty"),
        (["--from=x"], "go with"),
        (["remove", "cbench-v1"], "Unknown action 'remove'"),
    ],
)
def test_bad_usage(capsys, words, cause):
    assert main(["datasets", *words]) == 2
    assert cause in capsys.readouterr().err


def test_compilergyms_own_env_sees_the_installed_copy(sources, monkeypatch):
    monkeypatch.setenv("PASSBOARD_NODOWNLOAD", "1")
    assert install_from(sources / "modules") == 0
    script = """
from llvm_env.gym_compat import import_compiler_gym
import_compiler_gym()
import gym
with gym.make("llvm-ic-v0") as env:
    env.reset()
    print(env.benchmark, env.observation["IrInstructionCount"])
    print(*env.datasets["cbench-v1"].benchmark_uris())
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    # This copy's qsort is the wheel's crc32, which has 242 instructions.
    assert output.splitlines() == [
        "benchmark://cbench-v1/qsort 242",
        "benchmark://cbench-v1/crc32 benchmark://cbench-v1/qsort",
    ]
