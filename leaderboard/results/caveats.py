"""Everything that a reader must know before trusting an entry's geomean, in sentences."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from urllib.parse import unquote

from leaderboard.results.comparability import Differences
from leaderboard.results.entry import Entry, Outcome, program_name
from leaderboard.results.metrics import REWARD, geomean
from leaderboard.results.published import DATASET_PROGRAMS
from leaderboard.results.record import RESUMED, Row, overran
from llvm_env.verdict import Evidence, Status
from llvm_env.wording import counted, listed

_MOST_NAMES = 25
# Of a list that is cut in any case.
_FEW_NAMES = 5
_MOST_LINES = 3


def names(uris: Iterable[str], most: int = _MOST_NAMES) -> str:
    found = [program_name(uri) for uri in uris]
    return listed(found, most if len(found) <= most else min(most, _FEW_NAMES))


def breaks_mark(entry: Entry) -> str:
    """Such as "breaks lame". It goes wherever the entry's name does."""
    broken = entry.programs_with(Status.BROKEN)
    # The notes below a table name them all.
    if len(broken) > 3:
        return f"breaks {len(broken)} programs"
    return f"breaks {names(broken)}" if broken else ""


def marked_name(entry: Entry) -> str:
    mark = breaks_mark(entry)
    return f"{entry.name} ({mark})" if mark else entry.name


def behaviour_status(entry: Entry) -> str:
    """The verdicts of all rows, in a few words."""
    failures = [breaks_mark(entry)]
    if not_replayed := entry.programs_with(Status.DOES_NOT_REPLAY):
        failures.append(f"does not replay {names(not_replayed, most=3)}")
    if stopped := entry.programs_with(Status.POLICY_FAILED):
        failures.append(f"policy failed on {names(stopped, most=3)}")
    if any(failures):
        return "; ".join(filter(None, failures))
    if all(outcome.verdict.status is Status.NOT_CHECKED for outcome in entry.outcomes):
        return str(Status.NOT_CHECKED)
    unchecked = set(entry.programs_with(Status.NOT_CHECKED))
    shape_only = set(entry.programs_with(Status.SHAPE_ONLY)) - unchecked
    if not unchecked and not shape_only:
        return str(Status.PASSED)
    counts = {
        Status.PASSED: len(entry.by_program) - len(unchecked) - len(shape_only),
        Status.SHAPE_ONLY: len(shape_only),
        Status.NOT_CHECKED: len(unchecked),
    }
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count)


def known_programs(entry: Entry, dataset: str) -> frozenset[str]:
    """The URIs of a built-in dataset. None are known of a folder, whatever it is named."""
    if entry.header and (entry.header.dataset_folder or entry.suite):
        return frozenset()
    known = DATASET_PROGRAMS.get(dataset, frozenset())
    return frozenset(uri for uri in known if not entry.chosen or program_name(uri) in entry.chosen)


def gaps(entry: Entry, expected: Collection[str] = ()) -> list[str]:
    """Why the entry is not a whole run of its dataset, or of the `expected` URIs too."""
    found = []
    if len(entry.datasets) > 1:
        found.append(f"Mixes datasets: {listed(entry.datasets)}.")
    wanted = {*expected, *(entry.header.programs if entry.header else ()), *entry.by_program}
    for name in entry.datasets:
        known = known_programs(entry, name)
        wanted |= known
        if known and entry.datasets == [name] and (extra := wanted - known):
            found.append(f"Has programs that are not in {name}: {names(sorted(extra))}.")
    total = max(len(wanted), (entry.header.dataset_size or 0) if entry.header else 0)
    if len(entry.by_program) < total:
        missing = [program_name(uri) for uri in sorted(wanted - set(entry.by_program))]
        if total > len(wanted):
            missing.append(f"{total - len(wanted)} that the run did not select")
        found.append(
            f"Has {len(entry.by_program)} of {total} programs. Missing: {listed(missing)}."
        )
    elif not entry.outcomes:
        found.append("Has no rows.")
    found += _repetition_gaps(entry)
    if blank := _programs_where(entry, lambda outcome: outcome.reward is None):
        found.append(f"Has no reward for {names(blank)}. Such a row counts as 0.")
    return found


def disqualifications(entry: Entry, expected: Collection[str] = ()) -> list[str]:
    """Why the entry cannot be ranked."""
    found = gaps(entry, expected)
    if entry.discrepancy:
        found.append(entry.discrepancy)
    found += verdict_notes(entry, Status.DOES_NOT_REPLAY, "Does not replay on")
    return found


def incomparable(found: Differences, other: str) -> list[str]:
    """Why the first of two results cannot be held against the second, which is named `other`."""
    reasons = [f"Was counted with {tool} {a}, and {other} with {b}." for tool, a, b in found.tools]
    if found.other_modules:
        reasons.append(
            f"Started from different modules than {other} for {names(found.other_modules)}: "
            "their fingerprints differ."
        )
    if found.other_counts:
        reasons.append(
            f"Has another O0 or Oz than {other} for the same module of {names(found.other_counts)}."
        )
    return reasons


def rebuilt(found: Differences, other: str) -> list[str]:
    if not found.other_builds:
        return []
    return [
        f"Ran on another build of {names(found.other_builds)} than {other}: the fingerprints "
        "differ, and O0 and Oz agree."
    ]


def arithmetic_caveats(entry: Entry) -> list[str]:
    """The rows that decide the geomean or are left out of it, and the way round each."""
    found, scored = [], entry.scored
    other_metric = " --metric=oz_saving keeps {}." if entry.rows else ""
    if scored.left_out:
        them = "it" if len(scored.left_out) == 1 else "them"
        found.append(
            f"-Oz does not shrink {names(scored.left_out)}, so the score leaves {them} out."
            + other_metric.format(them)
        )
    if entry.metric is not REWARD:
        if scored.values and not all(outcome.counts for outcome in entry.outcomes):
            found.append("Its figures are worked out from rewards and cBench's reference counts.")
        return found
    counting = {uri for uris in scored.groups.values() for uri in uris}
    failed = _programs_where(entry, lambda o: o.benchmark in counting and o.verdict.failed)
    if failed:
        found.append(
            f"Earns nothing on {names(failed)}, which makes the geomean 0. "
            + _way_out(entry, failed)
        )
    useless = _programs_where(
        entry, lambda o: o.benchmark in counting and o.reward is not None and o.reward <= 0
    )
    if useless:
        found.append(
            f"The reward is zero or less on {names(useless)}, which makes the geomean 0."
            + _without(entry, useless)
            + (" --metric=oz_saving has no such flaw." if entry.rows else "")
        )
    if suspects := _programs_where(entry, lambda o: o.benchmark in counting and _looks_clamped(o)):
        found.append(
            f"The reward is a whole number above 1 on {names(suspects)}, as it is when -Oz gains "
            "nothing. passboard validate finds out, and the score then leaves such a program out."
            + _without(entry, suspects)
        )
    return found


def _way_out(entry: Entry, failed: list[str]) -> str:
    remedy = "Give a result that works there"
    if entry.header and entry.header.settings.guard is False:
        remedy = "Run it with the guard"
    elif not set(failed) & set(entry.programs_with(Status.BROKEN)):
        remedy = "Run it again on these modules"
    return f"{remedy}, or rank by --metric=oz_saving."


def run_caveats(entry: Entry) -> list[str]:
    """What went wrong in the run, short of disqualifying it."""
    found = verdict_notes(entry, Status.BROKEN, "Breaks")
    if failed := _programs_with_row(entry, lambda row: bool(row.error)):
        found.append(f"The policy did not return on {names(failed)}. Its last good state counts.")
    if differ := _programs_with_row(entry, lambda row: row.env_final not in (None, row.final)):
        found.append(
            f"The env's count is not the referee's on {names(differ)}, whose count stands."
        )
    limit = entry.header.settings.search_time if entry.header else None
    if late := _programs_with_row(entry, lambda row: overran(row.walltime, limit)):
        longest = max(row.walltime for row in entry.rows)
        found.append(f"Overran {limit:g} s on {names(late)}: up to {longest:.1f} s.")
    if untimed := _programs_where(entry, lambda outcome: outcome.walltime is None):
        found.append(f"Has no walltime for {names(untimed)}, so there is no mean time.")
    resumed = Counter(note for row in entry.rows for note in row.notes if note.startswith(RESUMED))
    found += [f"Was {note} for {n} of {len(entry.rows)} rows." for note, n in resumed.items()]
    found += _given_caveats(entry)
    if entry.other_builds:
        found.append(
            f"The verdict on {names(sorted(entry.other_builds))} was reached on another build "
            "than the recorded module."
        )
    return found


def _given_caveats(entry: Entry) -> list[str]:
    if not entry.header:
        return []
    found, settings = [], entry.header.settings
    most = max((row.sequences_given for row in entry.rows), default=0)
    if most > 1 or settings.best_prefix:
        fewer = any(0 < row.sequences_given < most for row in entry.rows)
        best = "best prefix" if settings.best_prefix else "best"
        sequences = f"{'up to ' if fewer else ''}{counted(most, 'sequence')}"
        found.append(
            f"The {best} of {sequences}{' that is not broken' if settings.guard else ''} counts."
        )
    problems: dict[str, dict[str, str]] = {}
    for row in entry.rows:
        kind, _, why = row.answer_problem.partition(": ")
        problems.setdefault(kind, {})[row.benchmark] = why
    problems.pop("", None)
    for kind, reasons in problems.items():
        counts = "as far as it runs" if kind == "failing" else "as unoptimized"
        if kind == "failing" and all(r.final == r.o0 for r in entry.rows if r.benchmark in reasons):
            counts = "as unoptimized"
        answers = counted(len(reasons), f"{kind} answer")
        fate = "Each falls back to -Oz." if settings.oz_fallback else f"Each counts {counts}."
        found.append(f"{one_line(f'Has {answers}, for', reasons)} {fate}")
    if settings.oz_fallback and not problems:
        found.append("It would fall back to -Oz, and never had to.")
    if entry.header.figures_only:
        found.append("Only its figures are kept, and not its sequences.")
    return found


def one_line(opening: str, reasons: Mapping[str, str]) -> str:
    """The programs, by URI, with their reason. Where those differ it gives the first one's."""
    uri, why = next(iter(reasons.items()))
    if len(set(reasons.values())) > 1:
        return f"{opening} {names(reasons)}. On {program_name(uri)}: {why.rstrip('.')}."
    return f"{opening} {names(reasons)}{f': {why}'.rstrip(': .')}."


def not_checked(entry: Entry, opening: str = "Behaviour not checked on") -> list[str]:
    """Why programs were not checked, one sentence a reason."""
    return _reasons(entry, Status.NOT_CHECKED, opening)


def training(entry: Entry) -> list[str]:
    """Names the entry's programs that its policy was trained on, if there are any."""
    if not (entry.header and entry.header.trained_on_test_set):
        return []
    seen, all_ = entry.header.trained_on, entry.header.programs
    if 0 < len(seen) < len(all_):
        return [f"The policy was trained on {len(seen)} of {len(all_)} programs: {names(seen)}."]
    return [f"The policy was trained on {'' if seen else 'some or all of '}these programs."]


def reservations(entry: Entry) -> list[str]:
    """What the checks that passed left out, one sentence a reason."""
    return [
        *_reasons(entry, Status.PASSED, "Passed with a reservation on"),
        *_reasons(entry, Status.SHAPE_ONLY, "Only the output's shape was compared on"),
    ]


def percent(share: float | None) -> str:
    """Rounded down, so that 100% is every instruction."""
    return "-" if share is None else f"{int(share * 100 + 1e-9)}%"


def grounds(evidence: Evidence) -> str:
    """What one verdict rests on, as in "2 runs and 40 function calls"."""
    counts = {"run": evidence.runs, "function call": evidence.calls}
    return " and ".join(counted(count, noun) for noun, count in counts.items() if count)


def kinds_of_check(entry: Entry) -> str:
    """What an entry's verdicts rest on: "runs", "function calls" or both."""
    found = [one.verdict.evidence for one in entry.outcomes if one.verdict.evidence]
    return Evidence(sum(one.runs for one in found), calls=sum(one.calls for one in found)).kind


def reach(entry: Entry) -> str:
    """How much of its programs the checks reached, for an entry with any that were measured."""
    shares = entry.shares_reached
    typical = f"{percent(entry.median_share_reached)} of the original's instructions"
    if len(shares) == 1:
        return typical
    least = min(shares, key=lambda uri: shares[uri])
    return (
        f"{typical} (the median of {len(shares)} programs; "
        f"{program_name(least)} has the least, {percent(shares[least])})"
    )


def _reasons(entry: Entry, status: Status, opening: str) -> list[str]:
    """Reasons that differ only in a program's name, or after a colon, are of one kind."""
    kinds: dict[str, dict[str, str]] = {}
    for outcome in entry.outcomes:
        if outcome.verdict.status is status and (why := outcome.verdict.reason):
            name = re.escape(unquote(program_name(outcome.benchmark)))
            kind = re.sub(rf"(?<!\w){name}(?!\w)", "", why).partition(": ")[0]
            kinds.setdefault(kind, {})[outcome.benchmark] = why
    groups = sorted(kinds.values(), key=len, reverse=True)
    if len(groups) > 2 * _MOST_LINES:
        rest = {uri: why for group in groups[_MOST_LINES:] for uri, why in group.items()}
        return [one_line(opening, group) for group in (*groups[:_MOST_LINES], rest)]
    return [one_line(opening, group) for group in kinds.values()]


def _repetition_gaps(entry: Entry) -> list[str]:
    counts = {uri: len(outcomes) for uri, outcomes in entry.by_program.items()}
    if not counts:
        return []
    usual = max(Counter(counts.values()).items(), key=lambda item: item[::-1])[0]
    if odd := [f"{program_name(uri)} has {n}" for uri, n in counts.items() if n != usual]:
        return [
            f"Has unequal repetitions: {listed(odd)}, the rest {usual}. "
            "Each program still counts once."
        ]
    if entry.header and usual < entry.header.settings.n:
        return [f"Has {usual} of {entry.header.settings.n} repetitions."]
    return []


def verdict_notes(entry: Entry, status: Status, verb: str) -> list[str]:
    """A sentence for each program that has a row with this status, or one for them all."""
    found = []
    uris = entry.programs_with(status)
    if len(uris) > _MOST_LINES:
        outcomes = (o for uri in uris for o in entry.by_program[uri] if o.verdict.status is status)
        return [one_line(verb, {o.benchmark: o.verdict.reason for o in outcomes})]
    for uri in uris:
        verdicts = [outcome.verdict for outcome in entry.by_program[uri]]
        failed = [verdict for verdict in verdicts if verdict.status is status]
        share = f" in {len(failed)} of {len(verdicts)} rows" if len(verdicts) > 1 else ""
        reason = f": {failed[0].reason.rstrip('.')}" if failed[0].reason else ""
        found.append(f"{verb} {program_name(uri)}{share}{reason}.")
    return found


def _looks_clamped(outcome: Outcome) -> bool:
    reward = outcome.counted_reward
    return outcome.counts is None and reward > 1 and float(reward).is_integer()


def _without(entry: Entry, left_out: list[str]) -> str:
    excluded = {*left_out, *entry.scored.left_out}
    rest = [score for uri, score in entry.scored.by_program.items() if uri not in excluded]
    if not rest or min(rest) <= 0 or entry.suite:
        return ""
    others = "the other program" if len(rest) == 1 else f"the other {len(rest)} programs"
    return f" Over {others} the geomean is {geomean(rest):.4f}."


def _programs_where(entry: Entry, holds: Callable[[Outcome], bool]) -> list[str]:
    return [uri for uri, outcomes in entry.by_program.items() if any(map(holds, outcomes))]


def _programs_with_row(entry: Entry, holds: Callable[[Row], bool]) -> list[str]:
    return _programs_where(entry, lambda outcome: outcome.row is not None and holds(outcome.row))
