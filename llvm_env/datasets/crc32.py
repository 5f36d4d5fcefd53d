"""The one cBench program that comes in CompilerGym's wheel, so needs no download."""

from llvm_env import toolchain
from llvm_env.datasets.names import resolve_name
from llvm_env.program import Invocation, Program, RunSpec

_INPUT = bytes(range(256)) * 16
# cBench programs read the number of times to repeat their work from _finfo_dataset.
_RUN = Invocation(("input.bin",), files=(("input.bin", _INPUT), ("_finfo_dataset", b"1\n")))


def wheel_crc32() -> Program:
    module = toolchain.compiler_gym_dir() / "third_party/cbench/cbench-v1/crc32.bc"
    return Program(Crc32Dataset.name, "crc32", module.read_bytes(), run=RunSpec((_RUN,)))


class Crc32Dataset:
    name = "crc32-v1"
    size = 1
    local_copy = False

    def names(self) -> list[str]:
        return ["crc32"]

    def resolve(self, name: str) -> str:
        return resolve_name(name, self.names(), self.name)

    def load(self, name: str) -> Program:
        self.resolve(name)
        return wheel_crc32()
