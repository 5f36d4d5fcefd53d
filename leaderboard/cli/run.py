"""`passboard run`: evaluate a policy."""

from absl import flags as absl_flags

from leaderboard.harness import run_flags
from leaderboard.harness.policies import BUILT_INS
from llvm_env.errors import InputError

USAGE = """
usage: passboard run --policy=POLICY [flags]

Runs a policy on each program of a dataset, has CompilerGym score it, checks that the program
still works, and stores the results.

  passboard run --policy=greedy --test_dataset=starter-v1 --n=1
  passboard run --policy=mine.py:my_policy --backend=native --benchmarks=qsort,sha
"""


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string(
        "policy",
        "",
        f"One of {', '.join(BUILT_INS)}, or module:callable, or file.py:callable.",
        flag_values=flags,
    )
    run_flags.define_compiler_gym_flags(flags, validation_logfile=None)
    run_flags.define_harness_flags(flags)
    absl_flags.DEFINE_float(
        "epsilon", 0.0, "For greedy: the share of steps that are random.", flag_values=flags
    )
    absl_flags.DEFINE_float(
        "patience_ratio",
        1.0,
        "For random: the steps without a gain that end an episode, as a share of the 124 actions.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "checkpoint", None, "For agent: its weights. One is bundled.", flag_values=flags
    )


def main(flags: absl_flags.FlagValues, args: list[str]) -> int:
    if args:
        hint = "Flags are written --name=value." if flags.policy else f"Try --policy={args[0]}."
        raise InputError(f"Unexpected argument {args[0]!r}. {hint}")
    given = [flags[name].serialize() for name in flags if flags[name].present]
    return run_flags.run_from_flags(None, flags, ("passboard", "run", *given))
