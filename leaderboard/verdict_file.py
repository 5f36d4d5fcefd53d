"""Verdicts reached after a run, kept beside its CSV so that every table shows them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from leaderboard.csv_reader import CsvRow
from leaderboard.entry import Entry, Outcome
from llvm_env.errors import InputError
from llvm_env.verdict import Status, Verdict
from llvm_env.whole_files import replace_files

FORMAT = "passboard-verdicts"
VERSION = 1


def verdicts_path(csv_path: Path) -> Path:
    return csv_path.with_suffix(".verdicts.json")


def row_key(row: CsvRow | Outcome) -> str:
    """A verdict holds for this program, reward and sequence, and lapses if one is edited."""
    claimed = "" if row.reward is None else f"{row.reward:.6g}"
    words = " ".join([row.benchmark, claimed, *row.commandline.split()])
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:32]


def with_verdicts(entry: Entry, verdicts: Mapping[str, Verdict]) -> Entry:
    """The entry after later checks, which are given by `row_key`."""
    if not verdicts:
        return entry
    outcomes = (
        o._replace(verdict=_updated(o.verdict, verdicts.get(row_key(o), o.verdict)))
        for o in entry.outcomes
    )
    return replace(entry, outcomes=tuple(outcomes))


def _updated(old: Verdict, new: Verdict) -> Verdict:
    """The later verdict stands, unless it did not run the program, or ran it on a kinder input."""
    if old.status is Status.BROKEN and not new.failed:
        return old
    if old.status in (Status.PASSED, Status.SHAPE_ONLY) and new.status is Status.NOT_CHECKED:
        return old
    return new


def read_verdicts(csv_path: Path) -> dict[str, Verdict]:
    """The stored verdicts by `row_key`."""
    path = verdicts_path(csv_path)
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError
        if stored["version"] > VERSION:
            raise InputError(
                f"{path} has version {stored['version']}, and this passboard reads up to "
                f"{VERSION}. Upgrade passboard."
            )
        return {
            key: Verdict(Status(status), str(reason))
            for key, (status, reason) in stored["verdicts"].items()
        }
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} is not a file of verdicts. Delete it and validate again."
        ) from None


def store_verdicts(csv_path: Path, checked: Iterable[tuple[CsvRow, Verdict]]) -> Path:
    """Adds to the verdicts beside a CSV. Raises OSError where they cannot be written."""
    verdicts = read_verdicts(csv_path)
    for row, verdict in checked:
        key = row_key(row)
        verdicts[key] = _updated(verdicts.get(key, verdict), verdict)
    stored = {
        "format": FORMAT,
        "version": VERSION,
        "verdicts": {key: [v.status, v.reason] for key, v in sorted(verdicts.items())},
    }
    path = verdicts_path(csv_path)
    replace_files({path: f"{json.dumps(stored, indent=1)}\n".encode()})
    return path
