"""What a user asks of `shrink`, whatever is shrunk."""

import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

from llvm_env.wording import printable
from shrink.plan import Plan


@dataclass(frozen=True)
class Settings:
    plan_path: Path
    # What the plan held.
    earlier: Plan
    check: str | None
    seconds: float
    nproc: int
    seed: int
    # Ctrl-C sets it, and a search then ends with what it has found.
    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def root(self) -> Path:
        return self.plan_path.parent


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
