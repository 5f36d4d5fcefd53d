"""What every dataset offers."""

from typing import Protocol

from llvm_env.errors import InputError
from llvm_env.program import Program


class DatasetUnavailable(InputError):
    """A known dataset is not installed and cannot be fetched. The message says how to get it."""


class Dataset(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int | None:
        """The number of programs, or None for a generator."""

    @property
    def local_copy(self) -> bool:
        """Whether this goes by an official dataset's name without being known to equal it."""

    def names(self) -> list[str]:
        """The programs' names, sorted. A generator raises InputError."""

    def resolve(self, name: str) -> str:
        """The dataset's own spelling of a program's name, or InputError. Loads nothing."""

    def load(self, name: str) -> Program: ...
