"""Does `refine` beat its rivals on the same engine, and what does each of its ideas add?

python benchmarks/search_rivals.py FOLDER [--dataset=cbench-v1] [--seconds=10] [--only=refine,...]

Every score is the referee's. Rows are kept in FOLDER, so the same command resumes.
"""

import argparse
import json
import os
import time
from functools import partial
from pathlib import Path

from tabulate import tabulate

from leaderboard.arithmetic import geomean
from llvm_env import score
from llvm_env.behaviour import Checker
from llvm_env.datasets import select_programs
from llvm_env.job_context import JobContext
from llvm_env.native import NativeEnv
from llvm_env.pool import EnginePool
from llvm_env.program import Program
from llvm_env.referee import Referee
from search.nevergrad_search import nevergrad_search
from search.random_search import random_search
from search.refine import Ideas, refine

POLICIES = {
    "refine": refine,
    "random": random_search,
    "nevergrad": nevergrad_search,
    "no-priors": partial(refine, ideas=Ideas(priors=False)),
    "no-function-memory": partial(refine, ideas=Ideas(by_function=False)),
    "no-racing": partial(refine, ideas=Ideas(racing=False)),
    "no-sweep": partial(refine, ideas=Ideas(sweep=False)),
    "no-annealing": partial(refine, ideas=Ideas(annealing=False)),
}


def measure(
    name: str, program: Program, seconds: float, pool: EnginePool, referee: Referee
) -> dict:
    with Checker(program) as checker:
        checker.prepare()
        check = checker.works if program.run.invocations else None
        pool.forget()
        env = NativeEnv(program, pool)
        started = time.monotonic()
        POLICIES[name](env, JobContext(nproc=pool.nproc, search_time=seconds, check=check))
        walltime = time.monotonic() - started
        replay = referee.replay(program, env.actions)
        return {
            "reward": score.reward(replay.o0, replay.oz, replay.final),
            "walltime": walltime,
            "broken": checker.check(replay.bitcode).failed,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dataset", default="cbench-v1")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--only", default=",".join(POLICIES))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    rows: dict[str, list[dict]] = {name: [] for name in args.only.split(",")}
    with EnginePool(len(os.sched_getaffinity(0))) as pool, Referee() as referee:
        for program in select_programs(args.dataset):
            for name, done in rows.items():
                kept = (
                    args.folder / f"{program.dataset}.{program.name}.{name}.{args.seconds:g}.json"
                )
                if not kept.exists():
                    kept.write_text(json.dumps(measure(name, program, args.seconds, pool, referee)))
                done.append(json.loads(kept.read_text()))
    table = [
        (
            name,
            geomean([row["reward"] for row in done]),
            sum(row["walltime"] for row in done) / len(done),
            sum(row["broken"] for row in done),
        )
        for name, done in rows.items()
    ]
    print(tabulate(table, ("", "geomean", "mean s", "broken"), floatfmt=("", ".4f", ".1f")))


if __name__ == "__main__":
    main()
