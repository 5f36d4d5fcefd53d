"""Reruns a baseline from its recorded settings, and replaces it when the drift is accepted."""

import subprocess
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from leaderboard.checks.drift import Drift, Finding, find_drift, is_timed, remarks
from leaderboard.harness.evaluation import evaluate
from leaderboard.results.entry import Entry
from leaderboard.results.entry_files import load_entry
from leaderboard.results.formats.record_file import (
    read_if_started,
    record_bytes,
    record_path,
)
from leaderboard.results.formats.store import CSV_HEADER, csv_line
from leaderboard.results.record import Header
from leaderboard.results.run_command import run_command, script_of
from llvm_env.errors import InputError, PassboardError
from llvm_env.system.lifetime import process_group, scratch_folder
from llvm_env.system.python_child import python_command
from llvm_env.system.whole_files import replace_files


@dataclass(frozen=True)
class Check:
    """What became of one baseline."""

    baseline: Entry
    seconds: float
    # None when it could not be run. That is never a pass.
    rerun: Entry | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why there is no rerun.
    error: PassboardError | None = None
    updated: bool = False

    @property
    def status(self) -> str:
        if self.error:
            return "not run"
        return "updated" if self.updated else "drift" if self.findings else "same"


def check_baseline(baseline: Entry, tolerance: float, update: bool) -> Check:
    assert baseline.header
    started = time.monotonic()
    try:
        rerun = _rerun(baseline.name, baseline.header)
    except PassboardError as error:
        return Check(baseline, time.monotonic() - started, error=error)
    findings = find_drift(baseline, rerun, tolerance)
    notes = remarks(baseline, rerun)
    if is_timed(baseline.header):
        title, room = baseline.metric.title, tolerance * baseline.metric.scale
        notes.append(f"It is timed, so each program's {title} may move by {room:g}.")
    failed = any(finding.kind is Drift.FAILED for finding in findings)
    if failed and update:
        notes.append("It is not updated, because the rerun failed.")
    updated = update and bool(findings) and not failed
    if updated:
        _replace(baseline, rerun)
    return Check(baseline, time.monotonic() - started, rerun, findings, notes, updated=updated)


def _rerun(name: str, header: Header) -> Entry:
    with scratch_folder() as folder:
        results = folder / "rerun.csv"
        if script_of(header):
            _run_script(header, results)
        else:
            # A policy that is given by name has a process of its own, and so its own flags.
            evaluate(None, header.settings, results, progress=False)
        return replace(load_entry(results), name=name, path=None)


def _run_script(header: Header, results: Path) -> None:
    """A script has its own command line, and calls the harness itself."""
    words = [*run_command(header), f"--leaderboard_results={results}", "--summary_only"]
    words += ["--leaderboard_logfile=", "--validation_logfile="]
    with process_group() as group:
        ended = subprocess.run(
            python_command("leaderboard.cli.main", "main", *words),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            process_group=group,
        )
    if not (record_path(results).is_file() and read_if_started(record_path(results))):
        error = InputError if ended.returncode == InputError.exit_status else PassboardError
        raise error(f"{script_of(header)} ended with status {ended.returncode} and no results.")


def _replace(baseline: Entry, rerun: Entry) -> None:
    assert baseline.path and baseline.header and rerun.header
    # The rerun's own command names a scratch folder.
    header = replace(rerun.header, command=baseline.header.command)
    # The record goes first, so that after a kill the CSV can be rebuilt from it.
    files = {
        record_path(baseline.path): record_bytes(header, rerun.rows),
        baseline.path: CSV_HEADER + b"".join(map(csv_line, rerun.rows)),
    }
    try:
        replace_files(files)
    except OSError as error:
        raise PassboardError(f"Cannot update {baseline.path}: {error.strerror}.") from None
