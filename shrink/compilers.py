"""Tells which compiler a build names, and runs it as the build would."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from llvm_env.errors import InputError
from llvm_env.toolchain.tools import complaint, run_tool
from shrink.compiler_call import Call

# emcc and its like also name the clang inside them, but not on their first line.
_BANNERS = {"clang": r"\A.*\bclang version (\d+)", "gcc": r"(?m)^gcc version (\d+)"}
_MISSING_HEADER = rb"'(c?(std\w+|string|assert|math|limits|ctype|errno)(\.h)?|bits/.*)' file not"


class Compiler(NamedTuple):
    # This is "gcc", "clang", or nothing for any other program.
    family: str
    major: int

    def __str__(self) -> str:
        return f"{self.family} {self.major}" if self.family else "another compiler"


def compiler_of(call: Call) -> Compiler:
    folders = (call.environment or os.environ).get("PATH")
    named = call.directory / call.program if os.sep in call.program else call.program
    program = shutil.which(named, path=folders)
    return _identified(str(program)) if program else Compiler("", 0)


def run(
    call: Call, command: Sequence[str | Path], failure: str, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Runs a command in the call's folder and environment. Raises InputError if it fails."""
    done = run_tool(command, failure, stdin=stdin, cwd=call.directory, env=call.environment)
    if done.returncode:
        if re.search(_MISSING_HEADER, done.stderr):
            failure = "the headers of the target's C library are missing, so add --sysroot=FOLDER"
        # Warnings may come first, and would fill all the lines that are shown.
        if first_error := re.search(rb"(?m)^.*\berror: ", done.stderr):
            is_summary = re.search(rb"collect2|linker command", first_error[0] + done.stderr[-200:])
            done.stderr = done.stderr[0 if is_summary else first_error.start() :]
        raise InputError(f"{failure}:\n{complaint(done)}")
    return done


@functools.cache
def _identified(program: str) -> Compiler:
    done = run_tool([program, "-v"], program, env=os.environ | {"LC_ALL": "C"})
    for family, banner in _BANNERS.items():
        if found := re.search(banner, done.stderr.decode(errors="replace")):
            return Compiler(family, int(found[1]))
    return Compiler("", 0)
