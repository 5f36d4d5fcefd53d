"""The one test of whether two results can be held against each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from leaderboard.results.published import BOARD_VERSIONS
from leaderboard.results.record import Header, Row
from llvm_env.program import Program
from llvm_env.track import DEFAULT_TRACK

# The rules and the referee. They make every count, so another version of our own code changes none.
_RULES = {"track": "the track", "target": "the target", "cpu": "the CPU"}
_TOOLS = {**_RULES, "llvm": "LLVM", "compiler_gym": "CompilerGym"}
# A faithful local copy of cBench is up to 0.06% away from the official counts.
_LOCAL_COPY_DRIFT = 0.001


class _Module(NamedTuple):
    fingerprint: str
    local_copy: bool
    # O0 and Oz, where the referee has counted them.
    counts: tuple[int, int] | None


@dataclass(frozen=True)
class Basis:
    """What a result was measured on."""

    versions: Mapping[str, str]
    in_folder: bool
    # By URI. Only an edited record has several for one program.
    modules: Mapping[str, set[_Module]]

    @classmethod
    def of(
        cls, header: Header | None, rows: Iterable[Row] = (), programs: Iterable[Program] = ()
    ) -> "Basis":
        """Returns a result's basis. A plain CSV has no header, and is taken for the board's own."""
        modules: dict[str, set[_Module]] = {}
        for row in rows:
            module = _Module(row.fingerprint, row.local_copy, (row.o0, row.oz))
            modules.setdefault(row.benchmark, set()).add(module)
        for program in programs:
            modules[program.uri] = {_Module(program.fingerprint, program.local_copy, None)}
        versions = {**BOARD_VERSIONS, **(header.versions if header else {})}
        versions["track"] = header.track if header else DEFAULT_TRACK
        return cls(versions, bool(header and header.has_folder), modules)


class ToolChange(NamedTuple):
    tool: str
    first: str
    second: str


class Differences(NamedTuple):
    """Says how two results differ. Its lists hold the URIs of programs that both have."""

    tools: list[ToolChange]
    other_modules: list[str]
    # The same module, with another O0 or Oz.
    other_counts: list[str]
    # Another build of a public dataset's program, whose O0 and Oz agree. This is only worth a
    # note: no two copies have the same bytes, which depend on paths and on the order of linking.
    other_builds: list[str]

    @property
    def comparable(self) -> bool:
        return not (self.tools or self.other_modules or self.other_counts)


def differences(first: Basis, second: Basis) -> Differences:
    tools = [
        ToolChange(name, first.versions[key], second.versions[key])
        for key, name in _TOOLS.items()
        if key in first.versions.keys() & second.versions.keys()
        and first.versions[key] != second.versions[key]
    ]
    # Under other rules every count differs, and one reason is enough.
    if tools and tools[0].tool in _RULES.values():
        return Differences(tools[:1], [], [], [])
    found = Differences(tools, [], [], [])
    # In a user's folder, other bytes are an edit.
    both_in_folders = first.in_folder and second.in_folder
    for uri in sorted(first.modules.keys() & second.modules.keys()):
        pairs = [(a, b) for a in first.modules[uri] for b in second.modules[uri]]
        others = [(a, b) for a, b in pairs if a.fingerprint != b.fingerprint]
        same = [(a, b) for a, b in pairs if a.fingerprint == b.fingerprint]
        if others and (both_in_folders or not all(_is_rebuilt(a, b) for a, b in others)):
            found.other_modules.append(uri)
        elif any(a.counts and b.counts and a.counts != b.counts for a, b in same):
            found.other_counts.append(uri)
        elif others:
            found.other_builds.append(uri)
    return found


def _is_rebuilt(a: _Module, b: _Module) -> bool:
    if not (a.counts and b.counts) or a.local_copy == b.local_copy:
        return a.local_copy and a.counts is not None and a.counts == b.counts
    pairs = zip(a.counts, b.counts, strict=True)
    return all(x == y or abs(x - y) < _LOCAL_COPY_DRIFT * min(x, y) for x, y in pairs)
