"""The record beside a results CSV: JSON lines, the header first and then one row a line."""

import dataclasses
import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from leaderboard.results.formats.csv_reader import MAX_ROWS
from leaderboard.results.metrics import METRICS
from leaderboard.results.record import Header, Results, Row, Settings
from llvm_env.errors import InputError
from llvm_env.system.json_reader import from_json
from llvm_env.system.user_files import decode_text

FORMAT = "passboard-record"
VERSION = 2
MAX_BYTES = 4 << 30

# A row has these only where they say something.
_SELDOM = ("debug_calls", "sequences_given", "answer_problem")


def record_path(csv_path: str | os.PathLike[str]) -> Path:
    """Returns where the record of a results file is: `X.csv` has `X.jsonl`."""
    path = Path(csv_path)
    if path.suffix.lower() in (".csv", ".jsonl"):
        return path.with_suffix(".jsonl")
    return path.with_name(f"{path.name}.jsonl")


def verdicts_path(csv_path: Path) -> Path:
    """Returns where the verdicts of later checks are kept: `X.csv` has `X.verdicts.json`."""
    return csv_path.with_suffix(".verdicts.json")


def header_line(header: Header) -> bytes:
    # A reader of version 1 knows one track, and would take another's costs for instructions.
    version = 1 if header.settings.track == Settings().track else VERSION
    return _line({"format": FORMAT, "version": version, **dataclasses.asdict(header)})


def row_line(row: Row) -> bytes:
    fields = dataclasses.asdict(row)
    return _line({k: v for k, v in fields.items() if k not in _SELDOM or v != getattr(Row, k)})


def record_bytes(header: Header, rows: Iterable[Row]) -> bytes:
    return header_line(header) + b"".join(map(row_line, rows))


def read_record(path: str | os.PathLike[str]) -> Results:
    """Reads the run in a record, given its path or its CSV's. A torn last line is left out."""
    results = read_if_started(record_path(path))
    if results is None:
        raise InputError(f"{record_path(path)} holds no run: it ends before its header does.")
    return results


def read_if_started(path: Path) -> Results | None:
    """Reads the run in a record. Returns None if it was stopped before its header was whole."""
    lines = _text(path).split("\n")
    header: Header | None = None
    rows: dict[tuple[str, int], Row] = {}
    if len(lines) > MAX_ROWS + 2:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            # Only the last line, which has no line end, can have been cut short by a kill.
            if number == len(lines) and (header or _starts_like_a_header(line)):
                break
            raise InputError(
                f"{path}:{number}: this is not a line of a passboard record."
            ) from None
        try:
            if header is None:
                header = _header(fields)
                continue
            row = from_json(Row, fields)
            if rows.setdefault((row.benchmark, row.repetition), row) is not row:
                raise ValueError(f"repetition {row.repetition} of {row.benchmark} is there twice")
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}.") from None
    return None if header is None else Results(header, tuple(rows.values()))


def read_whole(path: Path, max_bytes: int) -> bytes:
    """Reads a file, but refuses a device or a pipe, which may never end. Raises OSError."""
    facts = path.stat()
    if not stat.S_ISREG(facts.st_mode):
        raise InputError(f"Cannot read {path}: it is not an ordinary file.")
    if facts.st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes >> 30} GiB.")
    return path.read_bytes()


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _starts_like_a_header(line: str) -> bool:
    opening = f'{{"format":"{FORMAT}"'
    return line.startswith(opening) or opening.startswith(line)


def _text(path: Path) -> str:
    try:
        # An editor may have saved it again, with a byte-order mark or as UTF-16.
        return decode_text(read_whole(path, MAX_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a passboard record: it is not text.") from None


def _header(fields: Any) -> Header:
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError("this is not a passboard record")
    version = fields.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"the record's version is {version!r}, which is no version number")
    if version > VERSION:
        raise ValueError(
            f"the record has version {version}, and this passboard reads up to {VERSION}. "
            "Upgrade passboard"
        )
    header = from_json(Header, fields)
    for metric in (header.metric, header.settings.metric or header.metric):
        if metric not in METRICS:
            raise ValueError(f"the metric {metric[:40]!r} is unknown. Upgrade passboard")
    return _migrated(header, fields)


def _migrated(header: Header, stored: dict[str, Any]) -> Header:
    """Before 0.2, a record left to its reader what is now declared by each built-in."""
    settings, policy = header.settings, header.settings.policy
    if policy == "agent" and settings.checkpoint is None:
        settings = dataclasses.replace(settings, checkpoint="bundled:1")
    if "guard" not in stored["settings"] and ":" not in policy:
        is_guided = any((settings.search_time, settings.max_passes, settings.max_work))
        guard = policy == "refine" or (policy == "agent" and is_guided)
        settings = dataclasses.replace(settings, guard=guard)
    is_undeclared = "declarations" not in stored
    if is_undeclared and policy in ("greedy", "random", "refine", "nevergrad"):
        header = dataclasses.replace(header, trained_on_test_set=bool(header.trained_on_test_set))
    if is_undeclared and policy == "refine":
        declaration = "Designs for the search were compared on cBench."
        header = dataclasses.replace(header, declarations=(declaration,))
    return dataclasses.replace(header, settings=settings)
