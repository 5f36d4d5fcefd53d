"""Replay rows of results on the referee, and check that their programs still work."""

import math
import queue
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from leaderboard.csv_reader import CsvRow
from llvm_env import score
from llvm_env.actions import parse_commandline
from llvm_env.behaviour import Checker
from llvm_env.behaviour.cut_down import Actions, CutDown, cut_down
from llvm_env.datasets import program_from_uri
from llvm_env.errors import InputError
from llvm_env.program import Program, RunSpec
from llvm_env.referee import Referee
from llvm_env.verdict import Status, Verdict

# CompilerGym's own tolerances.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-5, 1e-10


class Claim(NamedTuple):
    """A row that is ready to replay."""

    row: CsvRow
    program: Program
    actions: Actions


@dataclass(frozen=True)
class Validated:
    # The claim's place in the list that was given.
    index: int
    row: CsvRow
    verdict: Verdict
    # What the referee gives for the sequence. None when it cannot run all of it.
    replayed_reward: float | None
    # Set for a sequence that breaks its program, if time was given to cut it down.
    cut_down: CutDown | None


class _Replayed(NamedTuple):
    reward: float | None
    behaviour: Verdict
    cut_down: CutDown | None = None


def load_claims(rows: Sequence[CsvRow], source: str, dataset: str | None = None) -> list[Claim]:
    """Find each row's program and passes. `source` names the file in an InputError."""
    programs: dict[str, Program] = {}
    claims = []
    for row in rows:
        try:
            actions = parse_commandline(row.commandline)
            if row.benchmark not in programs:
                programs[row.benchmark] = program_from_uri(row.benchmark, dataset)
        except InputError as error:
            raise InputError(f"{source}, line {row.line}: {error}") from None
        claims.append(Claim(row, programs[row.benchmark], actions))
    return claims


def validate_rows(
    claims: Sequence[Claim],
    *,
    all_inputs: bool = False,
    nproc: int = 1,
    cut_down_seconds: float = 0.0,
) -> Iterator[Validated]:
    """One result for each claim, as soon as it is known. `nproc` programs are checked at once."""
    # Loading a program costs far more than a replay, so one referee takes all of its rows.
    groups: dict[tuple[str, str, RunSpec], dict[int, Claim]] = {}
    for index, claim in enumerate(claims):
        program = claim.program
        groups.setdefault((program.uri, program.fingerprint, program.run), {})[index] = claim
    waiting = iter(groups.values())
    results: queue.SimpleQueue[Validated | BaseException] = queue.SimpleQueue()
    referees = [Referee() for _ in range(min(nproc, len(groups)))]
    checkers: dict[Referee, Checker] = {}

    def work(referee: Referee) -> None:
        try:
            for group in waiting:
                with Checker(next(iter(group.values())).program, all_inputs) as checker:
                    checkers[referee] = checker
                    for result in _validate_program(group, referee, checker, cut_down_seconds):
                        results.put(result)
        except BaseException as error:
            results.put(error)

    with ThreadPoolExecutor(nproc) as threads:
        try:
            for referee in referees:
                threads.submit(work, referee)
            for _ in claims:
                result = results.get()
                if isinstance(result, BaseException):
                    raise result
                yield result
        finally:
            # Closing ends whatever a thread is waiting for, so Ctrl-C takes effect at once.
            for referee in referees:
                referee.close()
            for checker in list(checkers.values()):
                checker.close()


def _validate_program(
    claims: dict[int, Claim], referee: Referee, checker: Checker, cut_down_seconds: float
) -> Iterator[Validated]:
    known: dict[Actions, _Replayed] = {}
    for index, claim in claims.items():
        if claim.actions not in known:
            known[claim.actions] = _replay(claim, referee, checker, cut_down_seconds)
        replayed = known[claim.actions]
        verdict = _verdict(claim, replayed)
        yield Validated(index, claim.row, verdict, replayed.reward, replayed.cut_down)


def _replay(claim: Claim, referee: Referee, checker: Checker, cut_down_seconds: float) -> _Replayed:
    replay = referee.replay(claim.program, claim.actions)
    if len(replay.actions) < len(claim.actions):
        return _Replayed(None, Verdict(Status.DOES_NOT_REPLAY, replay.error))
    reward = score.reward(replay.o0, replay.oz, replay.final)
    behaviour = checker.check(replay.bitcode)
    if behaviour.status is not Status.BROKEN or cut_down_seconds <= 0:
        return _Replayed(reward, behaviour)

    deadline = time.monotonic() + cut_down_seconds

    def breaks(actions: Actions) -> bool:
        trial = referee.replay(claim.program, actions)
        return not trial.error and checker.check(trial.bitcode, deadline).status is Status.BROKEN

    return _Replayed(reward, behaviour, cut_down(claim.actions, breaks, deadline))


def _verdict(claim: Claim, replayed: _Replayed) -> Verdict:
    claimed = claim.row.reward
    if claimed is None or replayed.reward is None:
        return replayed.behaviour
    if math.isclose(
        claimed, replayed.reward, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE
    ):
        return replayed.behaviour
    why = f"the row says {claimed:.7g}, the replay gives {replayed.reward:.7g}"
    if claim.program.local_copy:
        why += " on the local copy"
    if replayed.behaviour.failed:
        why += f"; also {replayed.behaviour.status}: {replayed.behaviour.reason}"
    return Verdict(Status.DOES_NOT_REPLAY, why)
