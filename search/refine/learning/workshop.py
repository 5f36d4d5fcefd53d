"""What every stage of learning works with."""

from concurrent.futures import Executor
from dataclasses import dataclass

from llvm_env.compiler import Compiler
from llvm_env.program import Program
from llvm_env.track import Backend
from search.refine.learning.journal import Journal


@dataclass(frozen=True)
class Workshop:
    backend: Backend
    pool: Compiler
    threads: Executor
    nproc: int
    seed: int
    journal: Journal

    def size_of(self, program: Program) -> int:
        """In instructions, which is what a pass's time goes by on any track."""
        step = f"size {program.fingerprint}"
        return int(self.journal.once(step, lambda: self.pool.open(program)[0].count))
