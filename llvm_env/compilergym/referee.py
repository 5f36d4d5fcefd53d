"""The referee: CompilerGym replays each sequence from reset, in a process no policy can reach."""

import tempfile
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from llvm_env import toolchain
from llvm_env.actions import FLAGS
from llvm_env.errors import InputError, PassboardError
from llvm_env.program import Program
from llvm_env.system.child_process import Crash, PythonChild
from llvm_env.track import Replay

# The instruction count after a step, and the numbers of some observations, end to end.
TraceStep = tuple[int, tuple[int, ...]]

_STARTS_PER_REQUEST = 3


@dataclass(frozen=True)
class Request:
    program: Program
    actions: tuple[int, ...]
    traced: tuple[str, ...]
    pass_timeout: float


class Referee:
    """Starts on first use, and again whenever it has died. Threads take turns."""

    def __init__(self, pass_timeout: float = 300) -> None:
        self._pass_timeout = pass_timeout
        self._turn = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = PythonChild(f"{__name__}_process:Replayer", output=self._log)
        self._closing = False
        self._baselines: dict[str, tuple[int, int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def baselines(self, program: Program) -> tuple[int, int]:
        """The instruction counts at -O0 and at -Oz."""
        if program.fingerprint not in self._baselines:
            self.replay(program, ())
        return self._baselines[program.fingerprint]

    def replay(self, program: Program, actions: Iterable[int]) -> Replay:
        """Stops before a pass that crashes, hangs, exhausts memory or fails the verifier."""
        return self._ask(program, actions, traced=())[0]

    def trace(
        self, program: Program, actions: Iterable[int], observations: Sequence[str] = ("Autophase",)
    ) -> list[TraceStep]:
        """One entry for each pass that ran."""
        return self._ask(program, actions, tuple(observations))[1]

    def close(self) -> None:
        """Also ends a replay that another thread is waiting for."""
        self._closing = True
        while not self._turn.acquire(timeout=0.05):
            self._child.kill()
        try:
            self._child.close()
            self._log.close()
        finally:
            self._turn.release()

    def _ask(
        self, program: Program, actions: Iterable[int], traced: tuple[str, ...]
    ) -> tuple[Replay, list[TraceStep]]:
        request = Request(program, tuple(map(int, actions)), traced, self._pass_timeout)
        if unknown := [action for action in request.actions if not 0 <= action < len(FLAGS)]:
            raise InputError(f"{unknown[0]} is not an action from 0 to {len(FLAGS) - 1}.")
        with self._turn:
            reply = self._exchange(request)
        self._baselines[program.fingerprint] = reply[0].o0, reply[0].oz
        return reply

    def _exchange(self, request: Request) -> tuple[Replay, list[TraceStep]]:
        for _ in range(_STARTS_PER_REQUEST):
            if self._closing:
                raise PassboardError("The referee is closed.")
            if not self._child.pid:
                # Here, where the user sees the progress and the cause of a failure.
                toolchain.compiler_gym_dir()
                toolchain.preload_library()
            with suppress(Crash):
                return self._child.call("answer", request)  # type: ignore[no-any-return]
        self._log.seek(0)
        raise PassboardError(
            f"The referee died {_STARTS_PER_REQUEST} times on {request.program.uri}. "
            f"`passboard doctor` checks it.\n{self._log.read()[-2000:].decode(errors='replace')}"
        )
