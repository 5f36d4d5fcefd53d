"""Chooses the subcommand, parses its flags, and turns errors into a message and a status.

A subcommand is a module with `USAGE`, `define_flags(flags)` and `main(flags, args) -> int`.
One that also has `policy_flags` finds the flags that it does not know among its `args`.
"""

import errno
import importlib
import io
import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from absl import flags as absl_flags

from leaderboard.cli.flags.repeats import check_repeats, flag_values
from llvm_env.errors import InputError, PassboardError
from llvm_env.wording import suggestion

COMMANDS = {
    "run": "evaluate a policy",
    "sweep": "evaluate it for each value of a flag",
    "exec": "run a script written for CompilerGym",
    "validate": "replay results and check the programs' behaviour",
    "table": "print the leaderboard",
    "compare": "compare two entries, program by program",
    "explain": "show which passes and functions gave one result its gain",
    "regress": "rerun the baselines and fail on drift",
    "submit": "check an entry, and make the folder that enters it on a board",
    "train": "train an agent and write a checkpoint",
    "optimize": "find the sequence that leaves your own program the fewest IR instructions",
    "shrink": "make your own gcc or clang build smaller",
    "datasets": "list or install datasets and their run inputs",
    "doctor": "set up and check the toolchain",
}
INTERRUPTED = 130
_BROKEN_PIPE = 141
# Even asking whether such a path exists raises.
_UNUSABLE_PATH = (errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_HELP_WORDS = ("-h", "-help", "--help", "--helpshort", "--helpfull")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `passboard` on the words after its name, and returns the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    return exit_status_of(lambda: _dispatch(words))


def exit_status_of(command: Callable[[], int]) -> int:
    """Runs a command, and shows what stopped it as one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks is no reason to lose the output.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return command()
        finally:
            _flush_output()
    except PassboardError as error:
        return _report(str(error), error.exit_status)
    except KeyboardInterrupt:
        return _report("interrupted.", INTERRUPTED)
    except BrokenPipeError:
        # As after `passboard table | head`.
        return _BROKEN_PIPE
    except (OSError, RuntimeError) as error:
        # Before Python 3.13, pathlib turns a circle of links into a RuntimeError.
        cause = error if isinstance(error, OSError) else error.__context__
        if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
            message = f"Cannot write {cause.filename or 'the output'}: {cause.strerror}."
            return _report(message, PassboardError.exit_status)
        if not (isinstance(cause, OSError) and cause.errno in _UNUSABLE_PATH and cause.filename):
            raise
        return _report(f"Cannot use {cause.filename}: {cause.strerror}.", InputError.exit_status)


def _flush_output() -> None:
    """Raises OSError, unless the command has already failed for a reason of its own."""
    failure = sys.exception()
    try:
        if sys.stdout:  # None after `>&-`.
            sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)
        if failure is None or isinstance(failure, SystemExit):
            raise


def _report(message: str, status: int) -> int:
    try:
        print(f"passboard: {message}", file=sys.stderr)
    except OSError:
        _discard(sys.stderr)
    return status


def _discard(stream: TextIO) -> None:
    """Python flushes once more at exit, and would complain and change the status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def parse_flags(
    flags: absl_flags.FlagValues, words: Sequence[str], known_only: bool = False
) -> list[str]:
    """Sets the flags that the words name, and returns the other words."""
    for file in flag_values("flagfile", words):
        # absl would read /dev/zero until the memory is full.
        if Path(file).is_char_device() and file not in (os.devnull, "/dev/stdin"):
            raise InputError(f"--flagfile={file} is a device, not a file of flags.")
    try:
        return list(flags(["passboard", *words], known_only)[1:])
    except absl_flags.UnrecognizedFlagError as error:
        hint = suggestion(error.flagname.replace("-", "_"), flags, "--{}")
        raise InputError(f"Unknown flag --{error.flagname}.{hint} See --help.") from None
    except absl_flags.Error as error:
        raise InputError(str(error)) from None
    except UnicodeDecodeError:
        raise InputError("The --flagfile is not UTF-8 text.") from None


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    if not words or words[0] in _HELP_WORDS:
        print(_overview(), file=sys.stdout if words else sys.stderr)
        return 0 if words else InputError.exit_status
    if words[0] == "--version":
        from importlib.metadata import version

        print(f"passboard {version('passboard')}")
        return 0
    name, *words = words
    if name not in COMMANDS:
        hint = suggestion(name, COMMANDS, "{}") or f" The commands are {', '.join(COMMANDS)}."
        raise InputError(f"Unknown command {name!r}.{hint}")

    command = importlib.import_module(f"leaderboard.cli.{name}")
    flags = absl_flags.FlagValues()
    command.define_flags(flags)
    if name in ("exec", "shrink"):
        words = command.with_own_flags_ended(words)
    runs_a_policy = hasattr(command, "policy_flags")
    own_words = words[: words.index("--")] if "--" in words else words
    if any(word in _HELP_WORDS for word in own_words):
        print(f"{command.USAGE.strip()}\n{describe_flags(flags)}".rstrip())
        for policy, own in command.policy_flags(words).items() if runs_a_policy else ():
            print(describe_flags(own, f"Flags of {policy}"), end="\n" if own else "")
        return 0
    check_repeats(flags, words, runs_a_policy)
    return int(command.main(flags, parse_flags(flags, words, known_only=runs_a_policy)))


def _overview() -> str:
    commands = "\n".join(f"  {name:<10}{job}" for name, job in COMMANDS.items())
    return (
        "usage: passboard COMMAND [flags]\n\n"
        "Find, check and rank LLVM pass sequences that make programs smaller.\n\n"
        f"{commands}\n\n"
        "`passboard COMMAND --help` shows a command's flags and an example."
    )


def describe_flags(flags: absl_flags.FlagValues, title: str = "Flags") -> str:
    lines = []
    for name in flags:
        flag = flags[name]
        if name != flag.name:  # a short name
            continue
        if flag.boolean:
            spelling = f"--[no]{name}" if flag.default else f"--{name}"
        else:
            spelling = f"--{name}={'...' if flag.default in (None, '', []) else flag.default}"
            if isinstance(flag.default, list) and flag.default:
                spelling = f"--{name}={','.join(map(str, flag.default))}"
        lines.append(f"  {spelling}")
        lines += textwrap.wrap(
            flag.help or "", 96, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
    return "\n".join([f"\n{title}:", *lines]) if lines else ""
