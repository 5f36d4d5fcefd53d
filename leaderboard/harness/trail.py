"""The policy's last good state, kept where it can be read after its process is killed."""

import mmap
import struct
from collections.abc import Callable, Iterable
from pathlib import Path

from llvm_env.actions import FLAGS, MAX_SEQUENCE_LENGTH
from llvm_env.job_context import Meter

# The passes asked for, and how many actions follow, one byte each.
_HEAD = struct.Struct("QQ")
_SIZE = _HEAD.size + MAX_SEQUENCE_LENGTH


class TrailMeter(Meter):
    """A meter that also copies the policy's actions to a mapped file after every step."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.actions: Callable[[], Iterable[int]] = tuple
        with path.open("w+b") as file:
            # Really written, because a full disk under a mapping is a crash, not an error.
            file.write(bytes(_SIZE))
            file.flush()
            self._memory = mmap.mmap(file.fileno(), _SIZE)

    def record(self, passes: int, count: int | None = None) -> None:
        super().record(passes, count)
        try:
            actions = bytes(self.actions())[:MAX_SEQUENCE_LENGTH]
        except (TypeError, ValueError):
            return  # The policy has tampered with the list. The last sound one stands.
        content = _HEAD.pack(self.passes_asked, len(actions)) + actions
        self._memory[: len(content)] = content


def read_trail(path: Path) -> tuple[int, tuple[int, ...]]:
    """The passes asked for, and the actions."""
    content = path.read_bytes()
    passes_asked, length = _HEAD.unpack_from(content)
    actions = content[_HEAD.size : _HEAD.size + length]
    return passes_asked, tuple(action for action in actions if action < len(FLAGS))
