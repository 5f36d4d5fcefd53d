"""The files of a submission. On CompilerGym's track they have the form that its board asks for."""

import csv
import io
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import PurePath
from urllib.parse import quote

from leaderboard.checks.policy_files import SOURCES, PolicyFile, moved_to
from leaderboard.report.run_summary import worst_status
from leaderboard.report.sheet import Sheet, number, to_markdown
from leaderboard.report.tables import reward_cell
from leaderboard.report.text import markdown
from leaderboard.results import caveats
from leaderboard.results.entry import Board, Entry, program_labels
from leaderboard.results.formats.csv_reader import COLUMNS
from leaderboard.results.formats.record_file import record_bytes
from leaderboard.results.run_command import run_command
from leaderboard.results.standings import Standing, rank_entries
from llvm_env.actions import commandline, parse_commandline
from llvm_env.verdict import Evidence
from llvm_env.wording import counted, printable

# Marks what only the authors know.
BLANK = "FILL IN"

# The flags that say what was run, and not how the policy works.
_NOT_PARAMETERS = ("--policy=", "--test_dataset=", "--suite=", "--track=", "--n=", "--novalidate")


@dataclass(frozen=True)
class Facts:
    """What the results do not tell. An empty text is left for the authors to fill in."""

    title: str
    folder: str
    authors: str
    summary: str
    local_copy: bool
    policy_files: Sequence[PolicyFile] = ()
    training_command: str = ""


def submission_files(entry: Entry, facts: Facts) -> dict[str, str]:
    """Returns the text of each file, by its name. The record and the policy are not among them."""
    (line,) = rank_entries([entry], entry.datasets[0], board=entry.board)
    command = f"# {BLANK}: the command that made results.csv"
    if entry.header:
        entry = replace(entry, header=moved_to(PurePath(), entry.header, facts.policy_files))
        command = _command(entry, facts)
    files = {
        "results.csv": _results(entry),
        "README.md": _write_up(entry, line, facts, command),
        "command.txt": f"{command}\n",
    }
    if entry.board == Board():
        files["table_row.md"] = _table_row(entry, line, facts)
    return files


def submission_record(entry: Entry, facts: Facts, home: PurePath) -> bytes:
    """Returns the record, with the review's verdicts. Its command finds the policy in `home`."""
    assert entry.header
    rows = (replace(one.row, verdict=one.verdict) for one in entry.outcomes if one.row)
    header = moved_to(home, entry.header, facts.policy_files)
    return record_bytes(header, rows)


def _command(entry: Entry, facts: Facts) -> str:
    assert entry.header
    command = shlex.join([*entry.header.command, "--leaderboard_results=again.csv"])
    has_sources = any(PurePath(file.name).parts[0] == SOURCES for file in facts.policy_files)
    is_a_module = has_sources and not entry.header.settings.policy.startswith(f"{SOURCES}/")
    return f"PYTHONPATH={SOURCES} {command}" if is_a_module else command


def _results(entry: Entry) -> str:
    """In the one form that CompilerGym's reader takes, however the entry's CSV was saved."""
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    writer.writerow(COLUMNS)
    for outcomes in entry.by_program.values():
        for outcome in outcomes:
            line = outcome.commandline
            if entry.board == Board():
                line = commandline(parse_commandline(line))
            writer.writerow((outcome.benchmark, outcome.reward, outcome.walltime, line))
    return content.getvalue()


def _table_row(entry: Entry, line: Standing, facts: Facts) -> str:
    home = f"leaderboard/llvm_instcount/{quote(facts.folder, errors='replace')}"
    started = entry.header.started if entry.header else ""
    cells = (
        markdown(facts.authors) or BLANK,
        markdown(f"{facts.title} (local copy)" if facts.local_copy else facts.title),
        f"[write-up]({home}/README.md), [results]({home}/results.csv)",
        markdown((started or datetime.now(UTC).isoformat())[:7]),
        f"{line.mean_seconds:,.3f}s",
        f"{number(line.published, 3)}×",
    )
    return f"| {' | '.join(cells)} |\n"


def _write_up(entry: Entry, line: Standing, facts: Facts, command: str) -> str:
    header = entry.header
    summary = markdown(facts.summary or (header.policy_summary if header else ""))
    flags = [word for word in run_command(header) if word.startswith("--")] if header else []
    parameters = [flag for flag in flags if not flag.startswith(_NOT_PARAMETERS)]
    for_compiler_gym = {
        "CompilerGym version:": "0.2.5",
        "Is the approach Open Source?": f"{BLANK}: yes, with the licence, or no.",
        "Did you modify the CompilerGym source code?": _modifications(entry),
    }
    answers = {
        "tldr;": summary or f"{BLANK}: one sentence.",
        "Authors": markdown(facts.authors) or BLANK,
        "Publication": f"{BLANK}: a link, or none.",
        "Results:": f"[results.csv](results.csv): {_figures(line)}",
        **(for_compiler_gym if entry.board == Board() else {"Licence": BLANK}),
        "What parameters does the approach have?": markdown(", ".join(parameters)) or BLANK,
        "What range of values were considered for the above parameters?": BLANK,
        "Is the policy deterministic?": _determinism(entry),
    }
    parts = [
        f"# {markdown(facts.title)}",
        *(f"**{question}**\n{answer}" for question, answer in answers.items()),
        "## Description",
        f"{BLANK}: the approach, in enough detail to repeat it.",
        to_markdown(Sheet("Declarations", notes=_declarations(entry, line, facts))),
        "## Command",
        f"    {printable(command)}",
        *_policy(facts),
        to_markdown(_machine(entry)),
        to_markdown(_programs(entry, line)),
    ]
    return "\n\n".join(parts) + "\n"


def _policy(facts: Facts) -> list[str]:
    hashes = [(file.name, file.sha256) for file in facts.policy_files]
    parts = [to_markdown(Sheet("Files", ("File", "SHA-256"), hashes, (0, 1)))] if hashes else []
    if facts.training_command or any(name.startswith("checkpoint/") for name, _ in hashes):
        command = facts.training_command or f"# {BLANK}: the command that trained the checkpoint"
        parts += ["## Training command", f"    {printable(command)}"]
    return parts


def _programs(entry: Entry, line: Standing) -> Sheet:
    rows = []
    labels = program_labels(entry.by_program)
    for uri, outcomes in entry.by_program.items():
        evidence = entry.evidence(uri) or Evidence(runs=0)
        checked = (
            worst_status(outcomes),
            caveats.grounds(evidence),
            caveats.percent(evidence.share),
        )
        rows.append([labels[uri], reward_cell(entry, uri), *checked])
    rows.append([line.metric.mean_name, line.metric.shown(line.score), "", "", ""])
    headers = ("Program", line.metric.heading, "Behaviour", "Checked in", "Code reached")
    note = (
        "In each run and call, the result was held against the unoptimized program. Code reached "
        "is the share of that program's instructions that they execute."
    )
    return Sheet(
        f"{line.metric.heading} by program on {line.dataset}", headers, rows, (0, 2, 3), [note]
    )


def _figures(line: Standing) -> str:
    published, score = (line.metric.shown(one, 3) for one in (line.published, line.score))
    figure = f"geomean reward {published}×"
    if line.board != Board():
        figure = f"{line.metric.score_title} {published}"
    score = f" passboard's score is {score}." if line.differs_as_published else ""
    return (
        f"{figure} over {counted(line.programs, 'program')} of "
        f"{markdown(line.dataset)}, {counted(line.repetitions[0], 'repetition')} each, "
        f"with a mean walltime of {line.mean_seconds:,.3f} s.{score}"
    )


def _modifications(entry: Entry) -> str:
    if not entry.header:
        return f"{BLANK}: yes or no."
    if entry.header.settings.backend == "native":
        return (
            "No. The policy ran on passboard's own engine for LLVM 10.0.0, so the walltimes are "
            "that engine's. Each reward comes from a replay on the unmodified CompilerGym."
        )
    return "No."


def _determinism(entry: Entry) -> str:
    varied = [
        uri
        for uri, outcomes in entry.by_program.items()
        if len({outcome.commandline for outcome in outcomes}) > 1
    ]
    if varied:
        return f"No. The repetitions differ on {len(varied)} of {len(entry.by_program)} programs."
    if len(entry.outcomes) > len(entry.by_program):
        return "Yes, as far as the results show: all repetitions give the same sequences."
    if entry.header and entry.header.is_deterministic is not None:
        return "Yes." if entry.header.is_deterministic else "No."
    return f"{BLANK}: yes or no. One repetition does not show it."


def _declarations(entry: Entry, line: Standing, facts: Facts) -> list[str]:
    referee = "CompilerGym 0.2.5" if entry.board == Board() else "LLVM's stock tools"
    notes = [f"Every row replays on {referee}. Behaviour: {line.behaviour}."]
    if found := list(filter(None, map(entry.evidence, entry.by_program))):
        total = Evidence(sum(one.runs for one in found), calls=sum(one.calls for one in found))
        reach = f" They reach {caveats.reach(entry)}." if entry.shares_reached else ""
        notes.append(
            f"Behaviour was checked in {caveats.grounds(total)} of "
            f"{counted(len(found), 'program')}, as the last table shows.{reach}"
        )
    if facts.local_copy:
        notes.append(
            f"The rows were replayed on a local copy of {line.dataset}, which differs from the "
            "official one. Their rewards may not replay exactly on the official dataset."
        )
    trained = {
        True: "The policy was trained on the test set.",
        False: "The policy was not trained on the test set.",
        None: f"{BLANK}: whether the policy was trained on the test set.",
    }
    notes += [trained[line.trained_on_test_set], *caveats.training(entry)]
    notes += entry.header.declarations if entry.header else ()
    return [*notes, *line.notes, *caveats.not_checked(entry), *caveats.reservations(entry)]


def _machine(entry: Entry) -> Sheet:
    if not entry.header:
        return Sheet("Hardware", notes=[f"{BLANK}: the CPU, its cores, the memory and the OS."])
    labels = {"cpu": "CPU", "cores": "Cores", "memory_gib": "Memory, GiB", "os": "OS"}
    rows = [(labels.get(key, key), value) for key, value in entry.header.hardware.items()]
    return Sheet("Hardware", ("Part", "Value"), rows, (0, 1))
