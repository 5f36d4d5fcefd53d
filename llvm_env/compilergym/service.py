"""Keeps CompilerGym's services on loopback, and ends them and their files with this process."""

import atexit
import contextlib
import functools
import logging
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import psutil

from llvm_env import toolchain
from llvm_env.system import lifetime

# A service keeps up to 128 programs, and leaks. Between jobs, a larger one is replaced.
RESIDENT_LIMIT = 2 << 30
# It also leaves an empty folder behind for each episode.
JOB_LIMIT = 5000

_until_exit = contextlib.ExitStack()


@functools.cache
def scratch() -> Path:
    """The folder for the working files of this process's services."""
    atexit.register(_clean_up, os.getpid())
    return _until_exit.enter_context(lifetime.scratch_folder())


def plain_path(folder: Path) -> str:
    """A name for the folder that survives the service's unquoted command lines and LD_PRELOAD."""
    if re.fullmatch(r"[\w./+-]+", str(folder), re.ASCII):
        return str(folder)
    return f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY | os.O_DIRECTORY)}"


def confine_services() -> None:
    """Applies to every service from now on, also to those of a script's own `gym.make`."""
    from compiler_gym.service import connection

    # At any lower level, CompilerGym has its service print each call on the terminal.
    connection.logger.setLevel(logging.WARNING)
    library = toolchain.preload_library()
    preload = f"{plain_path(library.parent)}/{library.name}"
    group = _until_exit.enter_context(lifetime.process_group())
    session = os.getsid(0)
    reader, errors = os.pipe()
    threading.Thread(target=_forward_errors, args=(reader,), daemon=True).start()

    def start(command: list[str], env: dict[str, str], cwd: Path) -> subprocess.Popen[bytes]:
        env = {**env, "LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {preload}".strip()}
        # A forked child that has moved to a session of its own cannot join the group.
        joined = group if os.getsid(0) == session else None
        return subprocess.Popen(
            command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stderr=errors, process_group=joined
        )

    connection.subprocess = SimpleNamespace(Popen=start, TimeoutExpired=subprocess.TimeoutExpired)


def service_process(env: Any) -> subprocess.Popen[bytes] | None:
    """None once the env has closed its service."""
    connection = env.service and env.service.connection
    return connection.process if connection else None


def is_reusable(env: Any, jobs: int) -> bool:
    """Whether the service, having done that many jobs, is alive and within its bounds."""
    process = service_process(env)
    if process is None or process.poll() is not None or jobs >= JOB_LIMIT:
        return False
    return psutil.Process(process.pid).memory_info().rss <= RESIDENT_LIMIT


def discard(env: Any) -> None:
    """Close the env at once, whatever forks are open and whichever pass is running."""
    from compiler_gym.errors import ServiceError

    if process := service_process(env):
        process.kill()
        process.wait()
        # It reports the kill, and would report it again on the next close.
        with contextlib.suppress(ServiceError):
            env.service.close()
        env.service.close()
    env.service = env._session_id = None


def _forward_errors(reader: int) -> None:
    """All but the loader's harmless remark that conda-forge's libtinfo has no symbol versions."""
    for line in os.fdopen(reader, "rb"):
        if b"libtinfo.so.5: no version information" not in line:
            with contextlib.suppress(OSError):
                os.write(2, line)


def _clean_up(owner: int) -> None:
    if os.getpid() != owner:
        return
    # Envs that are still open would complain, while Python shuts down, that their service is gone.
    if module := sys.modules.get("compiler_gym.service.client_service_compiler_env"):
        del module.ClientServiceCompilerEnv.__del__, module.CompilerGymServiceConnection.__del__
    _until_exit.close()
