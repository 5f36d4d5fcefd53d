"""Writing files that no reader, kill or full disk can find half-written."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """All are on disk before the first takes its place. A link keeps its target. Raises OSError."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            target = Path(os.path.realpath(path))
            partial = target.with_name(f".{uuid.uuid4().hex[:12]}.partial")
            with partial.open("xb") as file:
                staged[partial] = target
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for partial, target in staged.items():
            partial.replace(target)
    finally:
        for partial in staged:
            partial.unlink(missing_ok=True)
