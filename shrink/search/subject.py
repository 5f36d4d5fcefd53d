"""A module that LLVM's passes are searched on: a unit's, or the whole program's."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from shrink.llvm.unit_module import UnitModule, own_library
from shrink.plan import Key, Recipes
from shrink.recipe import Recipe
from shrink.search.scope import Scope


class Subject:
    def __init__(
        self,
        bitcode: bytes,
        flags: Sequence[str],
        unlinked: Collection[str],
        scope: Scope,
        start: Recipes,
        key: Key,
    ) -> None:
        """What is found goes into the recipe of `key` in `start`. Raises InputError."""
        module = UnitModule(own_library(), bitcode)
        self.machine = module.machine(flags)
        self._shapes = module.shapes(module.definitions())
        module.strip(unlinked)
        self.bitcode = module.bitcode()
        self.inlinable, self.calls = module.inlinable(), list(module.calls())
        self.discardable, self.has_placed_code = module.discardable(), bool(module.placed())
        self.scope, self._start, self.key = scope, start, key

    def offer(self, found: Recipe) -> None:
        start = self._start[self.key]
        shapes = {name: self._shapes[name] for name in found.functions if name in self._shapes}
        recipe = replace(found, level="-Oz", lto=start.lto, shapes=shapes)
        self.scope.offer(self._start | {self.key: recipe})
