"""What one run of learning has worked out so far, so that the same command can go on from it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvm_env.errors import InputError
from llvm_env.system.user_files import read_bytes
from llvm_env.system.whole_files import replace_files

_VERSION = 1


class Journal:
    def __init__(self, path: Path, task: str) -> None:
        """`task` stands for the programs and settings. Another task's file is refused."""
        self.path = path
        self._stored: dict[str, Any] = {"version": _VERSION, "task": task, "done": {}}
        if not path.exists():
            return
        try:
            stored = json.loads(read_bytes(path))
            is_ours = (stored["version"], stored["task"]) == (_VERSION, task)
            self._stored["done"] = dict(stored["done"])
        except (KeyError, TypeError, ValueError):
            is_ours = False
        if not is_ours:
            raise InputError(
                f"{path} is not the progress of a run with these programs and settings. "
                "Give those of the run that was cut off, or delete the file."
            )

    def once(self, step: str, work: Callable[[], Any]) -> Any:
        """What `work` returned when the step was first taken, as JSON has it."""
        done = self._stored["done"]
        if step not in done:
            done[step] = json.loads(json.dumps(work()))
            replace_files({self.path: json.dumps(self._stored).encode()})
        return done[step]
