"""Which entries of a dataset can be ranked together, and why each of the others cannot."""

from collections import Counter
from collections.abc import Sequence

from leaderboard.results import caveats
from leaderboard.results.comparability import Basis, differences
from leaderboard.results.entry import Board, Entry, program_name
from leaderboard.results.published import BUNDLED_FINGERPRINTS
from llvm_env.actions import parse_commandline
from llvm_env.errors import InputError
from llvm_env.track import DEFAULT_TRACK


def objections_and_notes(
    entries: Sequence[Entry], dataset: str, with_quotes: bool, board: Board
) -> list[tuple[list[str], list[str]]]:
    """Returns for each entry why it is not ranked, and how else it differs from those that are."""
    on_board = [entry for entry in entries if (entry.datasets, entry.board) == ([dataset], board)]
    known = caveats.known_programs(
        Entry("", (), chosen=entries[0].chosen if entries else frozenset()), dataset
    )
    # Folders that only borrow a built-in name are ranked when there is nothing else.
    has_the_real_one = with_quotes or any(caveats.known_programs(e, dataset) for e in on_board)
    expected = set(known) if known and has_the_real_one else _programs_of(on_board)
    objections = [_incomplete(entry, dataset, expected) for entry in entries]

    whole = [entry for entry, found in zip(entries, objections, strict=True) if not found]
    # Only the default track has a toolchain that is known without a record.
    header = None if board == Board() else next(e.header for e in entries if e.board == board)
    basis, name = Basis.of(header), "the board"
    measured = [entry for entry in whole if entry.datasets == [dataset] and entry.rows]
    reference = _reference(measured, basis)
    if reference and reference.local_copy:
        # A local copy can agree with two official entries that do not agree with each other.
        official = [entry for entry in measured if not entry.local_copy]
        reference = _reference(official, Basis.of(reference.header, reference.rows)) or reference
    if reference:
        basis, name = Basis.of(reference.header, reference.rows), reference.name
    judged = []
    for entry, found in zip(entries, objections, strict=True):
        differing = differences(Basis.of(entry.header, entry.rows), basis)
        if dataset in entry.datasets:
            found = found + caveats.incomparable(differing, name)
        if reference and not found and _weighing(entry) != _weighing(reference):
            found = [f"Divides its programs into other datasets than {name}."]
        judged.append((found, caveats.rebuilt(differing, name)))
    return judged


def _weighing(entry: Entry) -> set[frozenset[str]]:
    return set(map(frozenset, entry.grouped(entry.by_program).values()))


def _incomplete(entry: Entry, dataset: str, expected: set[str]) -> list[str]:
    if entry.datasets and dataset not in entry.datasets:
        return caveats.disqualifications(entry)
    found = caveats.disqualifications(entry, expected) + _unknown_passes(entry)
    if entry.outcomes and not entry.scored.values:
        found.append(
            f"Has no counts, which --metric={entry.metric.name} needs: only a record has them."
        )
    elif entry.outcomes and entry.score is None:
        found.append("Has no program that counts.")
    strays = [uri for uri in entry.by_program if uri not in expected]
    if strays and entry.datasets == [dataset] and not caveats.known_programs(entry, dataset):
        found.append(f"Has programs that are not in {dataset}: {caveats.names(strays)}.")
    return found


def _unknown_passes(entry: Entry) -> list[str]:
    if entry.track != DEFAULT_TRACK:
        return []
    programs = {outcome.commandline: outcome.benchmark for outcome in entry.outcomes}
    for commandline, uri in programs.items():
        try:
            parse_commandline(commandline)
        except InputError as error:
            return [f"Has a sequence for {program_name(uri)} that cannot be replayed: {error}"]
    return []


def _programs_of(entries: Sequence[Entry]) -> set[str]:
    """Collects the entries' programs, since nothing else lists those of a folder or a generator."""
    # A run loads each program, so its record has no typing error.
    recorded = {uri for entry in entries if entry.header for uri in entry.by_program}
    if any(e.header and e.header.dataset_size == len(e.by_program) for e in entries):
        return recorded
    uses = Counter(uri for entry in entries for uri in entry.by_program)
    shared = recorded | {uri for uri, count in uses.items() if count > 1}
    # A name that one CSV has in place of a name that several have is taken for a slip.
    return shared.union(*(e.by_program for e in entries if shared <= e.by_program.keys()))


def _reference(entries: Sequence[Entry], board: Basis) -> Entry | None:
    """Returns the entry that most others are comparable with, by choice an official or new one."""
    bases = [(entry, Basis.of(entry.header, entry.rows)) for entry in entries]
    bases = [pair for pair in bases if differences(pair[1], board).comparable]

    def standing(pair: tuple[Entry, Basis]) -> tuple[bool, int, int, bool, str]:
        entry, basis = pair
        found = [differences(basis, other) for _, other in bases]
        comparable = [one for one in found if one.comparable]
        same_build = sum(not one.other_builds for one in comparable)
        started = entry.header.started if entry.header else ""
        known = BUNDLED_FINGERPRINTS
        genuine = all(r.fingerprint.startswith(known.get(r.benchmark, "")) for r in entry.rows)
        return genuine, len(comparable), same_build, not entry.local_copy, started

    return max(bases, key=standing)[0] if bases else None
