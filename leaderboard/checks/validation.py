"""Replay rows of results on the referee, and check that their programs still work."""

import queue
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from leaderboard.results.formats.csv_reader import CsvRow
from leaderboard.results.record import Row
from leaderboard.results.replays import Replayed, Subject, sequence_digest
from llvm_env.behaviour import Checker
from llvm_env.behaviour.cut_down import Actions, CutDown, cut_down
from llvm_env.behaviour.lowering import LoweringCheck
from llvm_env.datasets import program_from_uri, with_all_inputs
from llvm_env.errors import InputError, PassboardError
from llvm_env.passes import PassList
from llvm_env.program import Program, RunSpec
from llvm_env.track import Replay, Replayer, Track
from llvm_env.tracks import INSTCOUNT
from llvm_env.verdict import Status, Verdict

# The rows of a record, by program and sequence.
_Records = dict[tuple[str, str], list[Row]]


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
    # What is kept of it for tables. None for a row that was checked by its own run.
    replayed: Replayed | None = None
    passes: PassList = INSTCOUNT.passes
    # The folder that shows how a function differs, if one was written.
    reproducer: Path | None = None


def load_claims(
    rows: Sequence[CsvRow],
    source: str,
    dataset: str | None = None,
    track: Track = INSTCOUNT,
    folders: Mapping[str, str] | None = None,
) -> list[Claim]:
    """Find each row's program and passes. `source` names the file in an InputError.

    `folders` says, by URI, where the programs of a suite's own folders are.
    """
    programs: dict[str, Program] = {}
    claims = []
    for row in rows:
        try:
            actions = track.passes.parse_commandline(row.commandline)
            if row.benchmark not in programs:
                place = (folders or {}).get(row.benchmark, dataset)
                programs[row.benchmark] = program_from_uri(row.benchmark, place, track.toolchain)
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
    recorded: Sequence[Row] = (),
    track: Track = INSTCOUNT,
    call_functions: bool = False,
    reproducers: Path | None = None,
) -> Iterator[Validated]:
    """One result for each claim, as soon as it is known. `nproc` programs are checked at once.

    `recorded` are the rows of the claims' record, whose counts must replay too. `all_inputs` and
    `call_functions` are as for `Checker`. A row that a function call shows broken gets a folder in
    `reproducers`.
    """
    records: _Records = {}
    for row in recorded:
        records.setdefault((row.benchmark, sequence_digest(row.commandline)), []).append(row)
    # Loading a program costs far more than a replay, so one referee takes all of its rows.
    groups: dict[tuple[str, str, RunSpec], dict[int, Claim]] = {}
    for index, claim in enumerate(claims):
        program = claim.program
        groups.setdefault((program.uri, program.fingerprint, program.run), {})[index] = claim
    programs = [next(iter(group.values())).program for group in groups.values()]
    if all_inputs:
        programs = list(map(with_all_inputs, programs))
    waiting = iter(list(zip(programs, groups.values(), strict=True)))
    results: queue.SimpleQueue[Validated | BaseException] = queue.SimpleQueue()
    referees = [track.referee() for _ in range(min(nproc, len(groups)))]
    checkers: dict[Replayer, Checker] = {}

    def examine(
        claim: Claim, referee: Replayer, checker: Checker
    ) -> tuple[Replayed, CutDown | None, Path | None]:
        replayed, shortened = _replay(claim, referee, checker, track, all_inputs, cut_down_seconds)
        evidence = replayed.verdict.evidence
        if not (reproducers and replayed.verdict.failed and evidence and evidence.calls):
            return replayed, shortened, None
        if shortened:
            claim = claim._replace(actions=shortened.actions)
        return replayed, shortened, _reproducer(claim, referee, checker, track.passes, reproducers)

    def work(referee: Replayer) -> None:
        try:
            for program, group in waiting:
                checker = Checker(
                    program, all_inputs, track.toolchain, call_functions=call_functions
                )
                with checker:
                    checkers[referee] = checker
                    known: dict[Actions, tuple[Replayed, CutDown | None, Path | None]] = {}
                    for index, claim in group.items():
                        if claim.actions not in known:
                            known[claim.actions] = examine(claim, referee, checker)
                        replayed, shortened, reproducer = known[claim.actions]
                        result = _validated(index, claim.row, replayed, shortened, records)
                        results.put(replace(result, passes=track.passes, reproducer=reproducer))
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


def _replay(
    claim: Claim,
    referee: Replayer,
    checker: Checker,
    track: Track,
    all_inputs: bool,
    cut_down_seconds: float,
) -> tuple[Replayed, CutDown | None]:
    program = claim.program
    replay = _nearest_replay(claim, referee, track.most_replays)
    whole = len(replay.actions) == len(claim.actions)
    lowering = LoweringCheck(program, track.passes, referee.replay)
    verdict = Verdict(Status.DOES_NOT_REPLAY, replay.error)
    if whole:
        verdict = lowering.verdict(claim.actions) or checker.check(replay.product)
    replayed = Replayed(
        benchmark=claim.row.benchmark,
        sequence=sequence_digest(claim.row.commandline),
        subject=Subject(program.fingerprint, program.run.digest),
        local_copy=program.local_copy,
        all_inputs=all_inputs,
        o0=replay.o0,
        oz=replay.oz,
        final=replay.final if whole else None,
        verdict=verdict,
        debug_calls=replay.debug_calls,
    )
    if verdict.status is not Status.BROKEN or cut_down_seconds <= 0:
        return replayed, None

    deadline = time.monotonic() + cut_down_seconds

    def breaks(actions: Actions) -> bool:
        trial = referee.replay(claim.program, actions)
        if trial.error:
            return False
        return (lowering.verdict(actions) or checker.check(trial.product, deadline)).failed

    return replayed, cut_down(claim.actions, breaks, deadline)


def _nearest_replay(claim: Claim, referee: Replayer, most_replays: int) -> Replay:
    """Where the referee differs from itself, a claimed count between two of its own stands."""
    replay = referee.replay(claim.program, claim.actions)
    if claim.row.reward is None or replay.error:
        return replay
    claimed = replay.o0 - claim.row.reward * max(replay.o0 - replay.oz, 1)
    for _ in range(most_replays - 1):
        if abs(replay.final - claimed) < 0.5:
            break
        again = referee.replay(claim.program, claim.actions)
        if again.error:
            continue
        low, high = sorted((replay, again), key=lambda one: one.final)
        if low.final <= claimed <= high.final:
            return replace(low, final=round(claimed))
        replay = min(low, high, key=lambda one: abs(one.final - claimed))
    return replay


def _reproducer(
    claim: Claim, referee: Replayer, checker: Checker, passes: PassList, parent: Path
) -> Path | None:
    """Its name comes from the program and the sequence, so that a second validation reuses it."""
    commandline = passes.commandline(claim.actions)
    name = re.sub(r"[^\w.-]", "_", claim.program.name)[:100]
    folder = parent / f"{name}-{sequence_digest(claim.program.fingerprint + commandline)[:8]}"
    product = referee.replay(claim.program, claim.actions).product
    try:
        return folder if checker.write_reproducer(product, folder, commandline) else None
    except OSError as error:
        raise PassboardError(
            f"Cannot write the reproducer {folder}: {error.strerror}. Give another --reproducers, "
            "or an empty one."
        ) from None


def _validated(
    index: int, row: CsvRow, replayed: Replayed, shortened: CutDown | None, records: _Records
) -> Validated:
    # One replay serves every row with its passes, however each of them spells those.
    replayed = replace(replayed, sequence=sequence_digest(row.commandline))
    recorded = records.get((row.benchmark, replayed.sequence), [])
    objections = [replayed.objection(row.reward, one) for one in (*recorded, None)]
    verdict = next(filter(None, objections), replayed.verdict)
    subject = Subject.of(recorded[0]) if recorded else None
    replayed = replace(replayed, benchmark=row.benchmark, recorded=subject)
    return Validated(index, row, verdict, replayed.reward, shortened, replayed)
