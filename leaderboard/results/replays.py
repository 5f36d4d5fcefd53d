"""What a replay found, which rows that speaks for, and how it outweighs what a file says."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from leaderboard.results.entry import Entry, Outcome
from leaderboard.results.record import Row
from leaderboard.results.scoring import Counts
from llvm_env import score
from llvm_env.verdict import Status, Verdict

# CompilerGym's own tolerances.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-5, 1e-10
_AROUND_FLAGS = ("opt", "input.bc", "-o", "output.bc")
WORKS = (Status.PASSED, Status.SHAPE_ONLY)


@dataclass(frozen=True)
class Subject:
    """Identifies what a replay was made on: a module and its default runs."""

    fingerprint: str
    runs_digest: str

    @classmethod
    def of(cls, row: Row) -> "Subject":
        return cls(row.fingerprint, row.runs_digest)


@dataclass(frozen=True, kw_only=True)
class Replayed:
    """What became of one sequence on one program. It owes nothing to any claimed number."""

    benchmark: str
    # `sequence_digest` of the command line.
    sequence: str
    subject: Subject
    # What the record named when this was found. None for a plain CSV.
    recorded: Subject | None = None
    local_copy: bool = False
    all_inputs: bool = False
    o0: int
    oz: int
    # None when a pass fails, which the verdict then names.
    final: int | None
    verdict: Verdict
    debug_calls: tuple[int, int, int] = (0, 0, 0)

    @property
    def reward(self) -> float | None:
        return None if self.final is None else score.reward(self.o0, self.oz, self.final)

    @property
    def counts(self) -> Counts:
        """The replay's counts, in which a sequence that fails counts as unoptimized."""
        final = self.o0 if self.final is None else self.final
        return Counts(self.o0, self.oz, final, self.debug_calls)

    def is_other_build(self, row: Row | None) -> bool:
        return row is not None and row.fingerprint != self.subject.fingerprint

    def objection(self, reward: float | None, row: Row | None = None) -> Verdict | None:
        """Returns a failing verdict if the reward or the row's counts are not the replay's."""
        if self.reward is None:
            return self.verdict
        if reward is not None and not math.isclose(
            reward, self.reward, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE
        ):
            why = f"the row says {reward:.7g}, the replay gives {self.reward:.7g}"
        elif row and (row.o0, row.oz, row.final) != (self.o0, self.oz, self.final):
            why = (
                f"the record says O0 {row.o0}, Oz {row.oz} and final {row.final}, "
                f"the replay gives {self.o0}, {self.oz} and {self.final}"
            )
        elif row and row.debug_calls != self.debug_calls:
            why = f"the record has {row.debug_calls} debug calls, and the replay {self.debug_calls}"
        else:
            return None
        if self.local_copy:
            why += " on the local copy"
        elif self.is_other_build(row):
            why += " on a module that is not the recorded one"
        if self.verdict.failed:
            why += f"; also {self.verdict.status}: {self.verdict.reason}"
        return Verdict(Status.DOES_NOT_REPLAY, why, self.verdict.evidence)


class _Judged(NamedTuple):
    verdict: Verdict
    on_other_build: bool = False


def sequence_digest(commandline: str) -> str:
    """Returns a hash of the flags, whatever spaces, command and files stand around them."""
    flags = [word for word in commandline.split() if word not in _AROUND_FLAGS]
    return hashlib.sha256(" ".join(flags).encode(errors="replace")).hexdigest()[:32]


def later_verdict(old: Verdict, new: Verdict) -> Verdict:
    """Chooses between two verdicts on one result.

    A new failure always stands. Otherwise a broken program stays broken, and of two passes the one
    with more evidence stands.
    """
    if new.failed:
        return new
    if old.status is Status.BROKEN or (old.status in WORKS and _weight(old) > _weight(new)):
        return old
    return new


def _weight(verdict: Verdict) -> tuple[bool, int, int, bool]:
    evidence = verdict.evidence
    if evidence is None:
        return verdict.status in WORKS, 0, 0, False
    return verdict.status in WORKS, evidence.runs, evidence.calls, evidence.share is not None


def merged(replays: Iterable[Replayed]) -> list[Replayed]:
    """Returns the replays oldest first, without those that a later one has superseded."""
    kept: dict[object, Replayed] = {}
    for new in replays:
        # A replay on the recorded module or runs is never pushed out by one on others.
        recorded = new.recorded or Subject("", "")
        place = (
            *(new.benchmark, new.sequence, new.recorded),
            new.subject.fingerprint == recorded.fingerprint,
            new.subject.runs_digest == recorded.runs_digest,
        )
        old = kept.pop(place, None)
        same = old and (old.subject, old.final) == (new.subject, new.final)
        kept[place] = (
            old if old and same and later_verdict(old.verdict, new.verdict) is old.verdict else new
        )
    return list(kept.values())


def with_replays(entry: Entry, replays: Sequence[Replayed]) -> Entry:
    """Returns the entry with the verdicts of later replays, which are given oldest first."""
    if not replays:
        return entry
    by_row: dict[tuple[str, str], list[Replayed]] = {}
    for replayed in replays:
        by_row.setdefault((replayed.benchmark, replayed.sequence), []).append(replayed)
    in_folder = bool(entry.header and entry.header.has_folder)
    outcomes, other_builds = [], set(entry.other_builds)
    for outcome in entry.outcomes:
        found = by_row.get((outcome.benchmark, sequence_digest(outcome.commandline)), [])
        judged = _judged(outcome, found, in_folder)
        outcome = outcome._replace(verdict=judged.verdict)
        if found and outcome.reward is not None and not found[-1].objection(outcome.reward):
            outcome = outcome._replace(replayed=found[-1].counts)
        outcomes.append(outcome)
        if judged.on_other_build:
            other_builds.add(outcome.benchmark)
    return replace(entry, outcomes=tuple(outcomes), other_builds=frozenset(other_builds))


def _on_its_module(row: Row | None, replays: list[Replayed]) -> list[Replayed]:
    if row is None:
        # A plain CSV does not say which module it means, so it is the one that was seen last.
        return [r for r in replays if r.subject.fingerprint == replays[-1].subject.fingerprint]
    return [
        one
        for one in replays
        if row.fingerprint in (one.subject.fingerprint, one.recorded and one.recorded.fingerprint)
    ]


def _judged(outcome: Outcome, replays: list[Replayed], in_folder: bool) -> _Judged:
    row = outcome.row
    if not (replays := _on_its_module(row, replays)):
        return _Judged(outcome.verdict)
    own = [one for one in replays if not one.is_other_build(row)]
    if objection := (own or replays)[-1].objection(outcome.reward, row):
        return _Judged(objection, on_other_build=not own)

    best = _Judged(outcome.verdict)
    if best.verdict.status is Status.DOES_NOT_REPLAY:
        best = _Judged(Verdict(Status.NOT_CHECKED))
    for one in replays:
        other = one.is_other_build(row)
        # Counts hold whatever the runs are. A verdict on behaviour holds only for its own runs.
        other_runs = row and Subject.of(row) not in (one.subject, one.recorded)
        if other_runs or one.objection(outcome.reward, row):
            continue
        if other and not one.verdict.failed:
            # Copies of a public dataset differ in paths and link order. In a user's folder,
            # another module is an edited program, and that it works says nothing of the old one.
            rebuilt = not in_folder and (one.local_copy or bool(row and row.local_copy))
            if not rebuilt or _weight(one.verdict) <= _weight(best.verdict):
                continue
        if (
            _clears(one, best.verdict, row)
            or later_verdict(best.verdict, one.verdict) is one.verdict
        ):
            best = _Judged(one.verdict, other)
    return best


def _clears(replayed: Replayed, old: Verdict, row: Row | None) -> bool:
    """Tells whether a replay that passed has surely made the runs of a verdict with no evidence."""
    if old.evidence or replayed.is_other_build(row):
        return False
    covered = replayed.all_inputs or bool(row and old is row.verdict and not row.runs_digest)
    return covered and replayed.verdict.status in WORKS and bool(replayed.verdict.evidence)
