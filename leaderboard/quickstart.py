"""`make run`: greedy, once, over the small programs of cBench, or of starter-v1 without it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from leaderboard.cli.main import exit_status_of
from leaderboard.cli.main import main as passboard
from llvm_env import toolchain
from llvm_env.datasets import DatasetUnavailable, select_programs
from llvm_env.datasets.cbench import NAME as CBENCH
from llvm_env.datasets.cbench_install import open_cbench
from llvm_env.errors import PassboardError
from llvm_env.program import Program
from llvm_env.toolchain.ir_text import instructions

INSTRUCTION_LIMIT = 10_000
# Not the default name, so that running this again never replaces a full run's results.
RESULTS = "quickstart-results.csv"


def available_programs() -> list[Program]:
    try:
        return select_programs(CBENCH)
    except DatasetUnavailable as error:
        print(f"{error}\nRunning the bundled starter-v1 instead.\n", flush=True)
        return select_programs("starter-v1")


def disassemble(program: Program) -> bytes:
    return subprocess.check_output([toolchain.llvm_tool("llvm-dis")], input=program.bitcode)


def instruction_count(program: Program) -> int:
    """From the module's text. An env would first run -Oz, which is slow on the large programs."""
    return instructions(disassemble(program))


def main() -> int:
    toolchain.require_supported_platform()
    programs = available_programs()
    names = [each.name for each in programs if instruction_count(each) < INSTRUCTION_LIMIT]
    dataset = programs[0].dataset
    command = ["run", "--policy=greedy", "--n=1", f"--test_dataset={dataset}"]
    chosen = [f"--benchmarks={','.join(names)}", f"--leaderboard_results={RESULTS}", "--overwrite"]
    status = passboard([*command, *chosen])
    if status and dataset == CBENCH and (cause := open_cbench().inputs_failure):
        sys.stdout.flush()  # So that this comes last in a log too.
        raise PassboardError(
            "The scores stand, but behaviour was NOT CHECKED, because cBench's inputs could not be"
            f" installed: {cause}.\nRun this again, and the download goes on where it stopped."
        )
    if status:
        return status
    executable = os.path.relpath(Path(sys.executable).with_name("passboard"))
    print(
        f"\nThose are the {len(names)} programs of {dataset} under {INSTRUCTION_LIMIT:,} "
        f"instructions. For all {len(programs)}:\n  {shlex.join([executable, *command])}"
    )
    return 0


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
