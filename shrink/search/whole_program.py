"""Searches a build with LTO, in which only a link can tell a candidate's size."""

import time
from dataclasses import replace

from shrink.plan import Recipes
from shrink.program import Program
from shrink.search.option_search import Group, OptionSearch
from shrink.search.project_search import ProjectSearch, Share
from shrink.search.scope import Scope
from shrink.search.subject import Subject
from shrink.settings import Settings, say

# Under gcc, a unit with this share of the code also gets options of its own, but late.
_LEAST_SHARE, _MOST_SHARE, _UNIT_PRIORITY = 0.05, 0.9, 0.15


def search_whole_program(program: Program, start: Recipes, settings: Settings) -> Scope:
    """Raises InputError if it cannot begin."""
    # Compiling is left out of the time that a link takes.
    program.size(start)
    started = time.monotonic()
    program.size(start)
    link_seconds = time.monotonic() - started
    scope = Scope(
        program.size, [start, program.as_planned(start)] if program.earlier_link.lto else [start]
    )
    is_checked = bool(settings.check)
    search: OptionSearch | ProjectSearch
    if program.linker.family == "gcc":
        search = OptionSearch(_groups(program, scope, link_seconds, is_checked), settings)
    else:
        share = Share(_subject(program, scope, start), 1, link_seconds, is_checked)
        search = ProjectSearch([share], program.available, settings)
    say(f"Searching for {settings.seconds:g} s. Ctrl-C keeps the best so far.")
    search.run(settings.seconds)
    return scope


def _groups(program: Program, scope: Scope, link_seconds: float, is_checked: bool) -> list[Group]:
    """The whole build, and then each large unit."""
    sizes = {
        one: size
        for one in program.free
        if one.compiler.family == "gcc" and (size := program.linked_code(one))
    }
    keys = list(dict.fromkeys([program.key, *(one.key for one in sizes)]))
    # With LTO, compiling is about half of the work that it is without.
    seconds = link_seconds + sum(one.seconds for one in sizes) / 2
    groups = [Group(scope, keys, scope.size, seconds, is_checked)]
    for one, size in sizes.items():
        if _LEAST_SHARE <= (share := size / sum(sizes.values())) <= _MOST_SHARE:
            seconds = link_seconds + one.seconds / 2
            groups.append(
                Group(scope, [one.key], share * scope.size, seconds, is_checked, _UNIT_PRIORITY)
            )
    return groups


def _subject(program: Program, scope: Scope, start: Recipes) -> Subject:
    """No pass runs before the link, so that all inlining is still to be decided there."""
    deferred = start | {
        one.key: replace(start[one.key], passes_at_link=True)
        for one in program.free
        if start[one.key].lto
    }
    return Subject(program.whole_program(deferred), (), (), scope, deferred, program.key)
