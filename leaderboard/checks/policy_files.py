"""The files that an entry's policy is made of. They are found and hashed, and never imported."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from leaderboard.harness.policies import BUILT_INS, policy_file
from leaderboard.results.formats.answers_file import answer_files
from leaderboard.results.record import OPTION_TYPES, Header
from leaderboard.results.run_command import own_flags, run_command, script_of
from llvm_env.errors import InputError

# A submission holds the Python files in this folder, and a flag's files in one of the flag's name.
SOURCES = "policy"


class PolicyFile(NamedTuple):
    # Its place in a submission's folder.
    name: str
    path: Path
    content: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def policy_files(header: Header, folders: Sequence[Path] = ()) -> list[PolicyFile]:
    """Returns the files that the record names, or raises InputError if one is gone or has changed.

    Python files are looked for in `folders`, or else where the run would have found them.
    """
    main = main_file(header)
    if str(main).startswith("-m="):
        raise InputError("It was run with `exec -m`. Name the script's file, so that it is kept.")
    folders = folders or [*([main.parent] if main else []), Path(), *map(Path, sys.path)]
    digests = dict(header.digests)
    if (digest := digests.pop("policy", None)) and main:
        digests[main.name] = digest
    files = []
    for name, digest in digests.items():
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
            raise InputError(f"The record names {name!r}, which is outside the policy's folder.")
        if name.endswith(".py"):
            files.append(_source(name, digest, folders))
        else:
            files += _files_of_flag(header, name, digest)
    if lacking := _needs(header) - {PurePath(file.name).parts[0] for file in files}:
        raise InputError(f"The record names no file of its {min(lacking)}.")
    return files


def moved_to(folder: PurePath, header: Header, files: Sequence[PolicyFile]) -> Header:
    """Returns the header whose command uses the copies of `files` in `folder`."""
    places: dict[str, list[str]] = {}
    for file in files:
        places.setdefault(PurePath(file.name).parts[0], []).append(str(folder / file.name))
    values = {flag: ",".join(paths) for flag, paths in places.items() if flag != SOURCES}
    words = tuple(
        f"--{flag}={values[flag]}" if (flag := word[2:].partition("=")[0]) in values else word
        for word in header.settings.script_flags
    )
    settings, command = replace(header.settings, script_flags=words), header.command[:3]
    for flag in values.keys() & OPTION_TYPES.keys():
        settings = replace(settings, **{flag: values[flag]})  # type: ignore[arg-type]
    if (main := main_file(header)) and SOURCES in places:
        copy = str(folder / SOURCES / main.name)
        settings = replace(settings, policy=f"{copy}:{settings.policy.rpartition(':')[2]}")
        command = (*command[:2], copy)
    header = replace(header, settings=settings, command=command)
    return replace(header, command=("passboard", *run_command(header)))


def main_file(header: Header) -> Path | None:
    """Returns the Python file that the record's command names, if it names one."""
    script = script_of(header)
    return Path(script) if script else policy_file(header.settings.policy)


def _needs(header: Header) -> set[str]:
    """Returns the folders of a submission without which its command cannot run."""
    settings = header.settings
    needs = {
        SOURCES: settings.policy not in BUILT_INS,
        "checkpoint": settings.checkpoint and not settings.checkpoint.startswith("bundled:"),
        "answers": settings.answers,
    }
    return {folder for folder, is_needed in needs.items() if is_needed}


def _source(name: str, digest: str, folders: Sequence[Path]) -> PolicyFile:
    found = list(_read(f"{SOURCES}/{name}", [folder / name for folder in folders]))
    if same := [file for file in found if file.sha256 == digest]:
        return same[0]
    problem = "has changed since the run" if found else "is not where the record says"
    raise InputError(f"The policy's file {name} {problem}.")


def _files_of_flag(header: Header, flag: str, digest: str) -> list[PolicyFile]:
    settings = header.settings
    value = getattr(settings, flag) if flag in OPTION_TYPES else own_flags(settings).get(flag)
    try:
        paths = answer_files(str(value))
    except InputError:
        raise InputError(f"The file of --{flag} is not where the record says: {value}.") from None
    # Files from several folders may share a name.
    folders = [f"{flag}/{place}" if len(paths) > 1 else flag for place in range(len(paths))]
    files = [
        file
        for folder, path in zip(folders, paths, strict=True)
        for file in _read(f"{folder}/{path.name}", [path])
    ]
    if hashlib.sha256(b"".join(file.content for file in files)).hexdigest() != digest:
        raise InputError(f"The file of --{flag} has changed since the run: {value}.")
    return files


def _read(name: str, paths: Sequence[Path]) -> Iterator[PolicyFile]:
    for path in filter(Path.is_file, paths):
        try:
            yield PolicyFile(name, path, path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
