"""Writes a run's two files, so that a kill or a full disk at any moment leaves them usable.

The record is the truth. Each row goes there first, and the CSV is mended from it on resume.
"""

import csv
import io
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from leaderboard.results.formats.record_file import (
    FORMAT,
    header_line, record_bytes,
    read_if_started,
    record_path,
    row_line,
)
from leaderboard.results.record import Header, Results, Row
from llvm_env.errors import InputError, PassboardError
from llvm_env.system.file_lock import sole_writer
from llvm_env.system.whole_files import append_whole, replace_files

CSV_HEADER = b"benchmark,reward,walltime,commandline\n"


def csv_line(row: Row) -> bytes:
    """Returns the row as CompilerGym writes it."""
    line = io.StringIO()
    fields = (row.benchmark, row.reward, row.walltime, row.commandline)
    csv.writer(line, lineterminator="\n").writerow(fields)
    return line.getvalue().encode(errors="backslashreplace")


class Store(AbstractContextManager["Store"]):
    """Holds the files of one run. Nothing in them changes until `begin`."""

    def __init__(self, path: Path, *, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise InputError("--resume and --overwrite contradict each other. Give one of them.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as {path / 'results.csv'}.")
        if record_path(path).name.lower() == path.name.lower():
            raise InputError(f"The results are a CSV file, and {path} is the name of their record.")
        with ExitStack() as locks:
            for file in (path, record_path(path)):
                refusal = (
                    f"Another run is writing {file}. Wait for it to end, or choose another "
                    "--leaderboard_results."
                )
                locks.enter_context(sole_writer(file, refusal))
            # What an earlier run stored, when this one resumes it.
            self.earlier = _read_earlier(path, resume, overwrite)
            self._locks = locks.pop_all()
        # A policy may change the working folder.
        self._csv, self._record = path.absolute(), record_path(path).absolute()

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def begin(self, header: Header) -> Path | None:
        """Makes both files whole. Returns where it saved CSV rows that the record lacks, if any."""
        if self.earlier is None:
            # In this order, no kill can leave old rows under a new header.
            _rewrite({self._csv: CSV_HEADER, self._record: header_line(header)})
            return None
        rows = self.earlier.rows
        stored = _content(self._record)
        record = stored[: stored.rfind(b"\n") + 1]
        # The stored bytes are kept where they can be, with any fields that we do not know.
        if not record.startswith(b'{"') or record.count(b"\n") != len(rows) + 1:
            record = record_bytes(self.earlier.header, rows)
        table = CSV_HEADER + b"".join(map(csv_line, rows))
        backup = None if table.startswith(_content(self._csv)) else _back_up(self._csv)
        _rewrite({self._record: record, self._csv: table})
        return backup

    def replace_header(self, header: Header) -> None:
        """Stores the header of a resumed run that has grown, after `begin`. Unknown fields stay."""
        line, _, rows = _content(self._record).partition(b"\n")
        old, new = json.loads(line), json.loads(header_line(header))
        fields = {**old, **new, "settings": {**old["settings"], **new["settings"]}}
        _rewrite({self._record: json.dumps(fields, separators=(",", ":")).encode() + b"\n" + rows})

    def add(self, row: Row) -> None:
        """Appends a row to both files. It is on disk when this returns."""
        with _writing():
            append_whole(self._record, row_line(row), sync=True)
            append_whole(self._csv, csv_line(row), sync=True)

    def replace_row(self, row: Row) -> None:
        """Stores a row of the earlier run anew, in its old place, after `begin`."""
        assert self.earlier
        keys = [(old.benchmark, old.repetition) for old in self.earlier.rows]
        # Each file has its header, and then one line a row.
        place = 1 + keys.index((row.benchmark, row.repetition))
        for file, line in ((self._record, row_line(row)), (self._csv, csv_line(row))):
            lines = list(io.BytesIO(_content(file)))
            lines[place] = line
            _rewrite({file: b"".join(lines)})


def _read_earlier(table: Path, resume: bool, overwrite: bool) -> Results | None:
    """Returns the run to resume, if there is one, and refuses to destroy one unasked."""
    record = record_path(table)
    record_start = _content(record, 100)
    if overwrite:
        # The user named only the CSV. A file of their own may have the record's name.
        if record_start and FORMAT.encode() not in record_start.replace(b"\0", b""):
            try:
                read_if_started(record)
            except InputError:
                raise InputError(
                    f"{record} is in the way, and is not a passboard record. "
                    "Move it, or choose another --leaderboard_results."
                ) from None
        return None
    if not resume:
        for file in (table, record):
            if _content(file, 1):
                raise InputError(
                    f"{file} already exists. Add --resume to finish that run or "
                    "--overwrite to replace it, or choose another --leaderboard_results."
                )
        return None
    earlier = read_if_started(record) if record_start else None
    if earlier is None and not CSV_HEADER.startswith(_content(table, len(CSV_HEADER) + 1)):
        raise InputError(
            f"Cannot resume {table}: its settings are unknown, because its record "
            f"{record} is missing or empty. Add --overwrite instead to replace it, or "
            "choose another --leaderboard_results."
        )
    return earlier


def _content(path: Path, limit: int = -1) -> bytes:
    """Returns at most `limit` bytes of a file. One that does not exist is empty."""
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _rewrite(contents: dict[Path, bytes]) -> None:
    """Replaces those files whose content differs."""
    with _writing():
        replace_files({path: new for path, new in contents.items() if new != _content(path)})


def _back_up(path: Path) -> Path:
    backup = path.with_name(f"{path.name}.bak")
    while os.path.lexists(backup):
        backup = backup.with_name(f"{backup.name}~")
    _rewrite({backup: _content(path)})
    return backup


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PassboardError(
            f"Cannot write {error.filename}: {error.strerror}. The earlier rows are whole. "
            "Mend that, and run again with --resume."
        ) from None
