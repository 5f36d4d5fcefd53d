"""These functions say where the compiler's parts are.

Each part sets itself up in the cache folder on first use, so no user installs LLVM. A part that is
compiled here is named by a hash of its source, and so is built again after an edit.
"""

import hashlib
import platform
import sys
from pathlib import Path

from llvm_env.errors import ToolchainError
from llvm_env.system import cache
from llvm_env.toolchain import install
from llvm_env.track import Toolchain

LLVM_VERSION = install.LLVM_VERSION
COMPILER_GYM_VERSION = install.COMPILER_GYM_VERSION
_PACKAGE = Path(__file__).parents[1]
ENGINE_SOURCES = _PACKAGE / "backends/llvm10/engine"
FUNCTION_CHECK_SOURCES = _PACKAGE / "behaviour/functions"


def require_supported_platform() -> None:
    machine = platform.machine()
    if sys.platform != "linux" or machine != "x86_64":
        raise ToolchainError(
            f"Running the compiler needs x86-64 Linux, and this is {machine} {platform.system()}. "
            "`passboard table` and `passboard compare` work here; for the rest, use an x86-64 "
            "Linux machine or container."
        )


def llvm_dir() -> Path:
    """LLVM's bin/, include/ and lib/."""
    require_supported_platform()
    return cache.ensure_folder(f"toolchain/llvm-{LLVM_VERSION}", install.install_llvm)


def llvm_tool(name: str) -> Path:
    """A program of LLVM, such as `clang`, `opt` or `llvm-link`."""
    return existing(llvm_dir(), f"bin/{name}")


def compiler_gym_dir() -> Path:
    """The `compiler_gym` package of the real wheel."""
    require_supported_platform()
    folder = cache.ensure_folder(
        f"toolchain/compiler_gym-{COMPILER_GYM_VERSION}",
        lambda folder: install.install_compiler_gym(folder, llvm_dir()),
    )
    return existing(folder, "compiler_gym")


def engine_binary() -> Path:
    """The native engine, compiled again whenever its source has changed."""
    llvm = llvm_dir()
    folder = cache.ensure_folder(
        f"toolchain/engine-{_engine_hash()}",
        lambda folder: install.compile_engine(folder, ENGINE_SOURCES, llvm),
    )
    return existing(folder, install.ENGINE_NAME)


def preload_library() -> Path:
    """The library that keeps CompilerGym's service on loopback, and mends how it waits."""
    require_supported_platform()
    source = _PACKAGE / "compilergym/preload.cc"
    folder = cache.ensure_folder(
        f"toolchain/preload-{_hash_of([source])}",
        lambda folder: install.compile_library(folder / "libpreload.so", source),
    )
    return existing(folder, "libpreload.so")


def supervisor_binary() -> Path:
    """The program that runs a checked program, and ends all that it leaves behind."""
    require_supported_platform()
    source = _PACKAGE / "toolchain/supervisor.cc"
    folder = cache.ensure_folder(
        f"toolchain/supervisor-{_hash_of([source])}",
        lambda folder: install.compile_program(folder / "supervisor", source),
    )
    return existing(folder, "supervisor")


def recorder_binary() -> Path:
    """The interpreter that finds inputs for a function check."""
    sources = [
        *FUNCTION_CHECK_SOURCES.glob("recorder/*"),
        *FUNCTION_CHECK_SOURCES.glob("*/contract.h"),
    ]
    return _program_of("recorder", sources)


def replayer_binary() -> Path:
    """The program that calls an object file's functions on those inputs."""
    return _program_of("replayer", [*FUNCTION_CHECK_SOURCES.glob("replayer/*")])


def _program_of(name: str, sources: list[Path]) -> Path:
    require_supported_platform()
    units = sorted(source for source in sources if source.suffix == ".cc")
    folder = cache.ensure_folder(
        f"toolchain/{name}-{_hash_of(sources)}",
        lambda folder: install.compile_units(folder / name, units),
    )
    return existing(folder, name)


def function_check_hash() -> str:
    """Stands for the recorder and the replayer. Asking sets nothing up."""
    return _hash_of([*FUNCTION_CHECK_SOURCES.glob("*/*.cc"), *FUNCTION_CHECK_SOURCES.glob("*/*.h")])


def versions() -> dict[str, str]:
    """What a result depends on. Asking sets nothing up."""
    return {"llvm": LLVM_VERSION, "compiler_gym": COMPILER_GYM_VERSION, "engine": _engine_hash()}


LLVM_10 = Toolchain(f"llvm-{LLVM_VERSION}", llvm_tool, versions)


def _engine_hash() -> str:
    return _hash_of([*ENGINE_SOURCES.glob("*.cc"), *ENGINE_SOURCES.glob("*.h")])


def _hash_of(sources: list[Path]) -> str:
    digest = hashlib.sha256(repr(install.BUILD_FLAGS).encode())
    for source in sorted(sources):
        digest.update(b"%b\0%b\0" % (source.name.encode(), source.read_bytes()))
    return digest.hexdigest()[:12]


def existing(folder: Path, relative: str) -> Path:
    if not (folder / relative).exists():
        raise ToolchainError(
            f"{folder / relative} is missing. Delete {folder} and it is set up again."
        )
    return folder / relative
