"""`passboard submit`: check an entry, and write the folder for a pull request."""

import re
from pathlib import Path, PurePath

from absl import flags as absl_flags

from leaderboard.cli.flags import checked_nproc, define_nproc
from leaderboard.cli.flags.output import output_path, write_files
from leaderboard.flag_definition import define
from llvm_env.errors import InputError, PassboardError

USAGE = """
usage: passboard submit ENTRY [flags]

Replay and check an entry as a board's maintainer would, and write the folder for a pull request:
the results, their record, the policy's files and a write-up. The entry's track chooses the board.
ENTRY is a results CSV or its folder. Nothing is sent anywhere.

Example:
  passboard submit mine.csv --name="Local search" --authors="Your Name"
"""
_FOR_COMPILER_GYM = (
    "For CompilerGym's, copy it into leaderboard/llvm_instcount/ of a fork of CompilerGym, add the "
    "line of table_row.md to the table in its README.md, and open a pull request."
)


def define_flags(flags: absl_flags.FlagValues) -> None:
    define(flags, "name", "", "The algorithm's name on the board. The default is the entry's.")
    define(flags, "authors", "", "The authors, separated by commas.")
    define(flags, "summary", "", "The approach in one sentence.")
    define(flags, "output", "", "The folder to write. The default is submission/NAME.")
    define(flags, "overwrite", False, "Replace the files of an earlier submission.")
    define(flags, "training_command", "", "The command that trained the entry's checkpoint.")
    meaning = "For a board of your own: its dataset, its folder or its suite's file."
    define(flags, "test_dataset", str, meaning)
    define_nproc(flags, "How many programs are checked at once.")


def main(flags: absl_flags.FlagValues, args: list[str]) -> int:
    from rich.console import Console
    from rich.progress import track

    from leaderboard.checks.policy_files import policy_files
    from leaderboard.checks.submission import review
    from leaderboard.report.sheet import Sheet, to_terminal
    from leaderboard.report.write_up import BLANK, Facts, submission_files, submission_record
    from leaderboard.results.boards import board_with
    from leaderboard.results.caveats import marked_name
    from leaderboard.results.entry import Board
    from leaderboard.results.entry_files import load_entry

    if len(args) != 1:
        raise InputError(f"submit takes one entry, not {len(args)}: passboard submit ENTRY.")
    entry = load_entry(args[0])
    assert entry.path
    title = flags.name or entry.name
    slug = re.sub(r"\W+", "_", title.lower()).strip("_")[:100] or "entry"
    csv_copy = Path(flags.output or f"submission/{slug}", "results.csv")
    # An earlier submission has a record too, but only a submission has a command.txt.
    is_again = csv_copy.expanduser().with_name("command.txt").exists()
    folder = output_path(csv_copy, "output", results=[entry.path], is_for_results=is_again).parent
    if folder.is_dir() and any(folder.iterdir()) and not flags.overwrite:
        raise InputError(f"{folder} is not empty. Add --overwrite, or choose another --output.")

    # CompilerGym's board needs neither a record nor the policy, so it can do without them.
    is_compiler_gyms, own_files, lack = entry.board == Board(), [], ""
    try:
        if not entry.header:
            raise InputError("It has no record.")
        own_files = policy_files(entry.header)
    except InputError as error:
        if not is_compiler_gyms:
            raise InputError(f"{entry.name} cannot be submitted. {error}") from None
        lack = str(error)

    console = Console(stderr=True)
    checked = review(
        entry,
        flags.test_dataset,
        checked_nproc(flags),
        lambda rows, total: track(
            rows, "Validating", total, console=console, disable=not console.is_terminal
        ),
    )
    if checked.refusals:
        refusal = f"{marked_name(checked.entry)} cannot be submitted:"
        raise PassboardError(to_terminal(Sheet(refusal, notes=checked.refusals)))

    name, board = folder.resolve().name, board_with(entry.board)
    home = PurePath("results", board.folder if board else "", name)
    known = flags.authors, flags.summary, checked.local_copy, own_files, flags.training_command
    facts = Facts(title, name, *known)
    texts = submission_files(checked.entry, facts)
    files = {file: text.encode(errors="replace") for file, text in texts.items()}
    files |= {file.name: file.content for file in own_files}
    if not lack:
        files["results.jsonl"] = submission_record(checked.entry, facts, home)
    write_files({folder / file: content for file, content in files.items()})
    if lack:
        # One that an earlier submission left here would be taken for this entry's.
        (folder / "results.jsonl").unlink(missing_ok=True)

    unfinished = ", ".join(file for file, text in texts.items() if BLANK in text)
    steps = [f"Complete each '{BLANK}' in {unfinished}."]
    if board and flags.test_dataset in (None, board.dataset):
        steps.append(
            f"It cannot go on passboard's board. {lack}"
            if lack
            else f"For passboard's board, copy the folder to {home} in a fork of passboard, run "
            "`make tables`, and open a pull request."
        )
        if is_compiler_gyms:
            steps.append(_FOR_COMPILER_GYM)
    elif lack:
        steps.append(f"The folder has no record and no policy. {lack}")
    if checked.local_copy:
        steps.append("The dataset here is a local copy. The write-up declares it.")
    print(to_terminal(Sheet(f"{checked.entry.name} is ready in {folder}", notes=steps)))
    return 0
