"""Searches each training program alone, to find the sequences that a portfolio is chosen from."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from llvm_env.job_context import JobContext, Meter
from llvm_env.program import Program
from search.refine.confirm import Result, confirm
from search.refine.learning.workshop import Workshop
from search.refine.lore import lore_of
from search.refine.policy import refine
from search.refine.priors import Priors
from search.scoring import Actions

# Each search starts from this many earlier finds, so that a rare one spreads.
_FINDS_PASSED_ON = 48


@dataclass(frozen=True)
class Find:
    actions: Actions
    # The share of the opening's cost that it saves, on its own program.
    gain: float


def study(shop: Workshop, programs: Sequence[Program], priors: Priors, passes: int) -> list[Find]:
    rng = random.Random(shop.seed)
    finds: list[Find] = []
    for number, program in enumerate(rng.sample(programs, len(programs)), 1):
        known = [*(Find(actions, 0.02) for actions in priors.portfolio), *finds]
        # A weighted shuffle: the greater its gain, the earlier a find tends to come.
        known.sort(key=lambda find: rng.expovariate(math.sqrt(find.gain + 1e-4)))
        portfolio = tuple(finished(shop, find.actions) for find in known[:_FINDS_PASSED_ON])
        so_far = replace(priors, portfolio=portfolio, examples=())
        search = partial(_search, shop, program, so_far, passes)
        actions, before, after = shop.journal.once(f"study {program.fingerprint}", search)
        finds.append(Find(tuple(actions), max(1 - after / max(before, 1), 0)))
        print(f"{number}/{len(programs)} {program.name}: {before} -> {after}", flush=True)
    return finds


def finished(shop: Workshop, actions: Actions) -> Actions:
    """A find holds only what its own program needed, and others need the usual passes too."""
    finish = shop.pool.passes.known(lore_of(shop.pool.passes).finish)
    return actions if actions[-len(finish) :] == finish else actions + finish


def pass_weights(finds: Sequence[Find], choices: int) -> tuple[float, ...]:
    """The root keeps up the passes that few programs need, and those few by much."""
    uses = Counter(action for find in finds for action in set(find.actions))
    roots = [math.sqrt(uses[action]) if uses else 1.0 for action in range(choices)]
    return tuple(root / sum(roots) for root in roots)


def opened(shop: Workshop, program: Program, actions: Actions) -> Result:
    """As `refine` would open with these actions: with -Oz instead, if that is a cheaper step."""
    start = Result((), shop.pool.open(program)[0], None)
    closing = lore_of(shop.pool.passes).closing
    results = [confirm(shop.pool, start, actions, 10**6, None, None, 0.0, closing_flags=closing)]
    if baseline := shop.pool.baseline(start.state):
        results.append(Result(*baseline, None))
    return min(results, key=lambda result: shop.pool.cost(result.state))


def _search(
    shop: Workshop, program: Program, priors: Priors, passes: int
) -> tuple[Actions, int, int]:
    shop.backend.forget()
    before = shop.pool.cost(opened(shop, program, priors.general).state)
    budget = int(passes / math.sqrt(1 + shop.size_of(program) / 1000))
    # Training programs cannot be run, and what is learned is checked where it is used.
    context = JobContext(shop.seed, shop.nproc, max_passes=budget, check=lambda *_: True)
    with shop.backend.open(program, Meter()) as env:
        refine(env, context, priors=priors)
        return tuple(env.actions), before, env.cost
