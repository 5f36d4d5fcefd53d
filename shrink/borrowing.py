"""Lends files of the user's tree to a check, and gets them back however `shrink` ends."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from llvm_env.errors import InputError
from llvm_env.system.file_lock import claim

# Unless it is told that all is well, it puts each file back. A file gets the oldest of times, so
# that the next build makes it and all that follows from it again. The shell's first process ends at
# once, so that the second is no child of ours, and a kill of all our children spares it. The
# arguments are a folder of numbered copies and then their places.
_PUT_BACK = """
trap '' HUP INT TERM PIPE
exec 9<&0
(
    copies=$1; shift
    read word <&9 || sleep 0.2
    number=0
    [ "$word" = settled ] || for place; do
        if [ -e "$copies/$number" ]; then
            cp -pf -- "$copies/$number" "$place" && touch -d @1 -- "$place"
        else
            rm -f -- "$place"
        fi
        number=$((number + 1))
    done
    rm -rf -- "$copies"
) &
"""


@dataclass
class Loan:
    # Where the user's own file is kept meanwhile. A place that was empty has no entry.
    copies: dict[Path, Path]
    # Once this is set, the files stay as they then are.
    is_settled: bool = False


@contextmanager
def locked(paths: Iterable[Path]) -> Iterator[list[int]]:
    """Keeps a second `shrink` from the working folder, and from the folders of these files."""
    folders = {Path.cwd(), *(path.parent.resolve() for path in paths)}
    with ExitStack() as stack:
        locks = []
        for folder in sorted(filter(Path.is_dir, folders)):
            locks.append(lock := os.open(folder, os.O_RDONLY))
            stack.callback(os.close, lock)
            if not claim(lock, folder / "*"):
                raise InputError(f"Another shrink is building or checking in {folder}. Let it end.")
        yield locks


@contextmanager
def borrowed(places: Sequence[Path], locks: Sequence[int]) -> Iterator[Loan]:
    """After a kill, the `locks` are held until the files are back."""
    folder = Path(tempfile.mkdtemp(prefix="passboard-"))
    loan = Loan({})
    try:
        for number, place in enumerate(places):
            with suppress(FileNotFoundError):
                loan.copies[place] = Path(shutil.copy2(place, folder / str(number)))
    except BaseException:
        shutil.rmtree(folder)
        raise
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _PUT_BACK, "passboard-watcher", folder, *places],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": "/usr/bin:/bin"},
        pass_fds=locks,
        start_new_session=True,
    )
    try:
        yield loan
    finally:
        # It returns when the second process has closed its output, and so has done its work.
        watcher.communicate(b"settled\n" if loan.is_settled else b"\n")
