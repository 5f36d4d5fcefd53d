"""A program to shrink, and how to run it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Invocation:
    """One run of a built program, in an empty scratch folder."""

    args: tuple[str, ...] = ()
    # Copied into the scratch folder first: name there -> a file or folder here, or the content.
    files: tuple[tuple[str, Path | bytes], ...] = ()
    # The name, among `files`, of the one that becomes standard input.
    stdin: str | None = None
    env: tuple[tuple[str, str], ...] = ()
    # A shell command to run in place of `args`, with `{}` for the built program.
    command: str | None = None


@dataclass(frozen=True)
class RunSpec:
    """How to check a program's behaviour. The first invocation is the default input."""

    invocations: tuple[Invocation, ...] = ()
    link_flags: tuple[str, ...] = ("-lm",)
    # "shape" is for a program whose own output differs from run to run.
    compare: Literal["bytes", "shape"] = "bytes"
    # Why there are no invocations.
    unavailable: str = "no command or inputs are given for it"


@dataclass(frozen=True)
class Program:
    """An unoptimized module of a dataset. It pickles, so it can be sent to another process."""

    dataset: str
    name: str
    bitcode: bytes = field(repr=False)
    # True when the dataset is installed from a copy that differs from the official one.
    local_copy: bool = False
    run: RunSpec = RunSpec()
    # CompilerGym serves generated datasets, such as csmith-v0, under "generator".
    scheme: str = "benchmark"

    @property
    def uri(self) -> str:
        return f"{self.scheme}://{self.dataset}/{self.name}"

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.bitcode).hexdigest()
