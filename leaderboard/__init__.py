"""Evaluate LLVM pass-ordering policies, and store, check and rank their results."""

import importlib
from typing import TYPE_CHECKING, Any

import llvm_env  # noqa: F401 (it keeps moved modules importable)

if TYPE_CHECKING:
    from leaderboard.board.verdict_file import read_record
    from leaderboard.harness.evaluation import evaluate
    from leaderboard.llvm_instcount import eval_llvm_instcount_policy
    from leaderboard.records.record import Results, Row, Settings
    from llvm_env.errors import InputError, PassboardError
    from llvm_env.protocol import Env

__all__ = [
    "Env",
    "InputError",
    "PassboardError",
    "Results",
    "Row",
    "Settings",
    "eval_llvm_instcount_policy",
    "evaluate",
    "read_record",
]

# Imported on first use, so that `--help` and the tables start quickly.
_HOMES = {
    "Env": "llvm_env.protocol",
    "InputError": "llvm_env.errors",
    "PassboardError": "llvm_env.errors",
    "Results": "leaderboard.records.record",
    "Row": "leaderboard.records.record",
    "Settings": "leaderboard.records.record",
    "eval_llvm_instcount_policy": "leaderboard.llvm_instcount",
    "evaluate": "leaderboard.harness.evaluation",
    "read_record": "leaderboard.board.verdict_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
