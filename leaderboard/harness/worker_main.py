"""The inside of a worker process. It answers calls on a `Runner` until its parent hangs up."""

import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from multiprocessing.connection import Connection

from llvm_env.errors import PassboardError


class Clock(Enum):
    """Sent while a call is under way, so that the parent can time the policy."""

    STARTED = 1
    STOPPED = 2


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    trail = os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT)
    # We are not the terminal's foreground group, and would be suspended for using it.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        try:
            _serve(connection, trail)
        except PassboardError as error:
            connection.send(error)


def _serve(connection: Connection, trail: int) -> None:
    @contextmanager
    def supervision() -> Iterator[None]:
        connection.send(Clock.STARTED)
        yield
        connection.send(Clock.STOPPED)

    # The path comes first: the parent may have found our dependencies only through it.
    sys.path[:], sys.argv[:], assignment = connection.recv()
    from leaderboard.harness.runner import Runner

    with Runner(pickle.loads(assignment), supervision, trail) as runner:
        connection.send(runner.sources())
        while call := connection.recv():
            method, arguments = call
            connection.send(getattr(runner, method)(*arguments))
