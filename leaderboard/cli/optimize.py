"""`passboard optimize`: the best sequence of passes for the user's own program."""

import os
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from leaderboard.cli.report_flags import write_file
from llvm_env.errors import InputError

USAGE = """\
passboard optimize FILE... [flags]

Link C, .ll or .bc files into one program, search for the passes that shrink it most, and write
the bitcode and the sequence. With --replay, apply a saved sequence and search for nothing.

Examples:
  passboard optimize wc.c --search_time=30 --check="{} < words.txt"
  passboard optimize wc.c --replay=wc.opt.passes --output=build/wc.bc
"""
_DEFAULT_SECONDS = 10.0


def define_flags(flags: FlagValues) -> None:
    absl_flags.DEFINE_string(
        "output",
        None,
        "The bitcode to write, by default NAME.opt.bc. The sequence goes beside it, in .passes.",
        short_name="o",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "check",
        None,
        "A shell command that runs the program, written as {}. Only results that behave as the "
        "original does are kept. It runs in a scratch folder, with copies of the files it names.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "replay", None, "A saved sequence to apply in place of a search.", flag_values=flags
    )
    absl_flags.DEFINE_float(
        "search_time",
        None,
        f"Seconds to search for. {_DEFAULT_SECONDS:g} unless --max_passes is given.",
        lower_bound=0,
        flag_values=flags,
    )
    absl_flags.DEFINE_integer(
        "max_passes",
        None,
        "A budget in passes, under which a seed always gives the same result.",
        lower_bound=1,
        flag_values=flags,
    )
    absl_flags.DEFINE_integer("seed", 0, "The search's seed.", flag_values=flags)
    absl_flags.DEFINE_integer(
        "nproc", None, "Cores to use. By default, all.", lower_bound=1, flag_values=flags
    )


def main(flags: FlagValues, args: list[str]) -> int:
    from leaderboard import optimization
    from leaderboard.check_command import with_check_command
    from leaderboard.report.optimization_report import format_optimization
    from leaderboard.sequence_file import read_sequence, sequence_text
    from llvm_env.datasets import program_from_files
    from llvm_env.job_context import JobContext

    if not args:
        raise InputError("Give the program's files, as in: passboard optimize main.c util.c")
    seconds = flags.search_time
    if seconds is not None and not 0 < seconds < float("inf"):
        raise InputError(f"--search_time must be a positive number of seconds, not {seconds}.")
    if flags.replay is not None and (seconds or flags.max_passes):
        raise InputError("--replay searches for nothing: leave out --search_time and --max_passes.")
    output = Path(os.path.expanduser(flags.output or f"{Path(args[0]).resolve().stem}.opt.bc"))
    _check_writable(output, [*args, flags.replay])
    passes_file = None if flags.replay is not None else output.with_suffix(".passes")
    if passes_file:
        _check_writable(passes_file, [*args, str(output)])
    actions = None if flags.replay is None else read_sequence(Path(flags.replay).expanduser())
    program = program_from_files(args)
    if flags.check is not None:
        program = with_check_command(program, flags.check)

    context = JobContext(
        seed=flags.seed,
        nproc=flags.nproc or len(os.sched_getaffinity(0)),
        search_time=seconds or (None if flags.max_passes else _DEFAULT_SECONDS),
        max_passes=flags.max_passes,
    )
    result = optimization.optimize(program, context, actions, must_check=flags.check is not None)
    print(format_optimization(result), flush=True)
    if result.verdict.failed:
        print("Nothing was written.")
        return 1
    write_file(output, result.bitcode)
    if passes_file:
        write_file(passes_file, sequence_text(result.actions).encode())
    return 0


def _check_writable(path: Path, others: list[str | None]) -> None:
    if any(other and path.resolve() == Path(other).resolve() for other in others):
        raise InputError(f"Writing {path} would destroy a file in use. Give another --output.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}. Give another --output.")
