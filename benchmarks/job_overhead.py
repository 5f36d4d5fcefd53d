"""Is the harness's own cost for each job the same with 1,000 small programs as with 100?

python benchmarks/job_overhead.py [FEW MANY]

The policy takes one step, so nearly all the time is the harness's. The writer's share is the CPU
time of the one process that stores the rows, which is what a large cluster cannot spread.
"""

import sys
import tempfile
import time
from pathlib import Path

from leaderboard import Settings, evaluate

MOST_GROWTH = 1.25
POLICY = "def policy(env):\n    env.step(env.action_space['-mem2reg'])\n"
MODULE = """
target triple = "x86_64-unknown-linux-gnu"
define i32 @f(i32 %x) {{
  %slot = alloca i32
  store i32 %x, i32* %slot
  %value = load i32, i32* %slot
  %sum = add i32 %value, {number}
  ret i32 %sum
}}
"""


def cost(folder: Path, programs: int) -> tuple[float, float]:
    """A whole run's seconds, and the writer's CPU seconds, on programs that it has never seen."""
    dataset = Path(tempfile.mkdtemp(dir=folder))
    for index in range(programs):
        (dataset / f"p{index}.ll").write_text(MODULE.format(number=time.time_ns() % 2**31))
    settings = Settings(test_dataset=str(dataset), n=1, backend="native", nproc=1, validate=False)
    began, cpu_before = time.monotonic(), time.process_time()
    results = evaluate(f"{folder}/one_step.py:policy", settings, f"{dataset}.csv", progress=False)
    assert len(results.rows) == programs and not any(row.error for row in results.rows)
    return time.monotonic() - began, time.process_time() - cpu_before


def main(few: int = 100, many: int = 1000) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "one_step.py").write_text(POLICY)
        cost(folder, 1)  # Imports, and the toolchain's set-up.
        start_up, start_up_cpu = cost(folder, 1)
        print(f"a run of one job: {start_up:.2f} s, which is taken off below")
        each = []
        for programs in (few, many):
            seconds, cpu = cost(folder, programs)
            each.append((seconds - start_up) / (programs - 1))
            writer = (cpu - start_up_cpu) / (programs - 1)
            print(
                f"{programs:,} programs: {each[-1] * 1e3:.1f} ms a job, writer {writer * 1e3:.1f}"
            )
    print(f"growth: {each[1] / each[0]:.2f} (wanted: {MOST_GROWTH} or less)")
    return int(each[1] / each[0] > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
