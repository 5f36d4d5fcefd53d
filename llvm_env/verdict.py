"""The outcome of checking one result."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    PASSED = "passed"
    SHAPE_ONLY = "shape only"
    NOT_CHECKED = "not checked"
    BROKEN = "broken"
    DOES_NOT_REPLAY = "does not replay"


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str = ""

    @property
    def failed(self) -> bool:
        return self.status in (Status.BROKEN, Status.DOES_NOT_REPLAY)

    def __str__(self) -> str:
        return f"{self.status} ({self.reason})" if self.reason else str(self.status)
