"""`refine`: start from a learned sequence, improve it by local search, keep what still works."""

import math
import random
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from llvm_env.compiler import StateEnv
from llvm_env.job_context import Budget, JobContext
from search.refine.climb import COUNTED_WINDOW, Climb
from search.refine.confirm import Result, confirm
from search.refine.lore import lore_of
from search.refine.mutation import Mutator, replacement
from search.refine.ordering import features_of, order_for
from search.refine.priors import Priors, read_priors
from search.scoring import Actions, Scored, Scorer

_ROUNDS = 10
# A round lasts at least this many times as long as confirming its result does.
_ROUND_PER_CONFIRM = 5
# The end of a round is worked out this many times, as its best candidate grows.
_SLICES = 3
# The budget is reckoned in runs of the general sequence. More than this many pay for trying two
# other sequences, and for editing.
_OPENINGS_TO_REOPEN, _OPENINGS_TO_EDIT = 3, 16
# After editing, extending gets the more of these.
_SHARE_TO_EXTEND, _OPENINGS_TO_EXTEND = 0.15, 7
# From this many instructions on, a second may hold only a few passes.
_HUGE = 100_000
# On a slow program, another sequence must promise to save this share of the cost.
_WORTH_REOPENING = 0.02
# A counted climb needs this many passes to be worth a confirmation, and this many for each further.
_LEAST_PASSES, _PASSES_PER_ROUND = 50, 10_000
# Of each run of the general sequence that the budget holds, this much goes to the portfolio...
_PORTFOLIO_SHARE = 0.25
# ...and so many of them pay for one more sequence to work on, up to the widest.
_OPENINGS_PER_SEQUENCE, _WIDEST = 6, 8
# Kept in hand beyond the last confirmation: this share of the budget, and at most these seconds.
_MARGIN_SHARE, _LONGEST_MARGIN = 0.02, 0.1


@dataclass(frozen=True)
class Ideas:
    """What makes `refine` work. A benchmark switches each one off in turn."""

    priors: bool = True
    by_function: bool = True
    # This and `annealing` have no effect. They are kept for programs that name them.
    racing: bool = True
    sweep: bool = True
    editing: bool = True
    annealing: bool = True


def refine(
    env: StateEnv, context: JobContext, ideas: Ideas = Ideas(), priors: Priors | None = None
) -> None:
    passes = env.pool.passes
    if not ideas.priors:
        priors = Priors((), (), (), (1 / len(passes.flags),) * len(passes.flags), ())
    priors = priors or read_priors(path=lore_of(passes).priors_file, passes=passes)
    threads = ThreadPoolExecutor(context.nproc)
    try:
        search = _Refinement(env, context, ideas, priors, threads)
        search.run()
    except BaseException:
        # After Ctrl-C or a time-out, a long pass is not waited for.
        threads.shutdown(wait=False, cancel_futures=True)
        raise
    threads.shutdown(cancel_futures=True)
    context.notes.extend(search.remarks())


class _Refinement:
    def __init__(
        self,
        env: StateEnv,
        context: JobContext,
        ideas: Ideas,
        priors: Priors,
        threads: ThreadPoolExecutor,
    ) -> None:
        self.env, self.context, self.ideas, self.threads = env, context, ideas, threads
        self.budget = Budget(context.search_time, context.max_passes)
        self.known = env.pool.passes.known
        self.lore = lore = lore_of(env.pool.passes)
        self.suspects, self.closing = self.known(lore.suspects), self.known(lore.closing)
        self.priors = priors
        # Candidates continue from here.
        self.base = self.best = Result((), env.start, None)
        # The result whose timings tell how long a confirmation takes.
        self.typical = self.base
        self.rejected = 0
        self.failures_in_a_row = 0
        # The passes that only a run of the program can vouch for.
        self.unproven = frozenset(self.suspects * (context.guarded and lore.suspects_need_a_run))
        self.banned = frozenset() if context.check else self.unproven
        self.banned |= {*self.known(lore.never_used)} if context.guarded else set()
        # A counted search still draws redundant steps, as stored baselines depend on each draw.
        if context.search_time is not None:
            plain = env.pool.passes.without_redundant
            portfolio = tuple(map(plain, priors.portfolio))
            self.priors = replace(priors, general=plain(priors.general), portfolio=portfolio)
            self.banned |= set(env.pool.passes.redundant)
        # -Oz, where that is a sequence. No result may cost more.
        self.floor: Result | None = None
        if baseline := env.pool.baseline(env.start):
            self.floor = Result(*baseline, None, candidate=baseline[0])
            self._take(self.floor)
        # What the present stage must leave for the next.
        self.held_seconds, self.held_passes = 0.0, 0

    def run(self) -> None:
        """Edits the whole sequence if there is time for that, and then extends the best result."""
        self._open()
        openings = self._openings_left()
        if openings > _OPENINGS_TO_EDIT and self.ideas.editing:
            share = max(_SHARE_TO_EXTEND, _OPENINGS_TO_EXTEND / openings)
            if share * self._time_left() > _ROUND_PER_CONFIRM * self._confirm_seconds(()):
                self.held_seconds = share * self._time_left() if self.budget.deadline else 0.0
                self.held_passes = int(share * (self.budget.passes_left or 0))
            self._improve()
            self.held_seconds, self.held_passes = 0.0, 0
        elif openings > _OPENINGS_TO_REOPEN:
            self._reopen()
        self.base = self.best = replace(self.best, candidate=())
        self._improve()

    def remarks(self) -> list[str]:
        remarks = []
        if self.rejected:
            remarks.append(f"refine set aside {self.rejected} result(s) that broke the program")
        is_own = self.best.actions not in ((), self.floor and self.floor.actions)
        if self.context.check and is_own and self.best.works is None:
            remarks.append("refine could not check this result's behaviour within its budget")
        return remarks

    def _open(self) -> None:
        """Runs the general sequence, and a quick one in case that is too slow or miscompiles."""
        first_aid = self.known(self.lore.first_aid) * (self.env.start.count >= _HUGE)
        sequences = first_aid + self.priors.quick, self._without_banned(self.priors.general)
        openings = [self._confirm(sequence) for sequence in sequences]
        quick, general = (opening.result() for opening in openings)
        self._accept(quick)
        self.typical = general
        if not self._accept(general):
            # The check of a broken program can last until its time limit.
            self.typical = replace(general, check_seconds=quick.check_seconds)
            self.banned |= {*(self.known(self.lore.not_in_quick) if quick.works else self.suspects)}
            if self._time_left() > self._confirm_seconds(general.candidate):
                self._accept(self._confirm(self._without_banned(self.priors.general)).result())

    def _reopen(self) -> None:
        promising = [actions for actions, gain in self._portfolio()[:2] if gain > _WORTH_REOPENING]
        for opening in [self._confirm(actions) for actions in promising]:
            self._accept(opening.result())

    def _improve(self) -> None:
        too_few = self.budget.passes_left is not None and self.budget.passes_left < _LEAST_PASSES
        if too_few or self._time_left() < 1.5 * self._confirm_seconds(()):
            return
        scorer = Scorer(
            self.env.pool,
            self.base.state,
            self.ideas.by_function,
            deadline=self.budget.deadline,
            time_limit=2 + 300 * self.typical.seconds_per_pass if self.ideas.priors else None,
            guarded=self.context.guarded,
        )
        climb = self._new_climb(scorer)
        openings = self._openings_left()
        if not self.base.actions:
            affordable = int(openings * _PORTFOLIO_SHARE)
            climb.queue.extend(replacement(each) for each, _ in self._portfolio()[:affordable])
        widest = 1 if self.base.actions else min(_WIDEST, openings / _OPENINGS_PER_SEQUENCE)
        if self.ideas.sweep:
            climb.queue.extend(climb.mutate.sweep(anywhere=bool(self.base.actions)))
        confirming: Future[Result] | None = None
        confirmed = {self.best.candidate}
        rounds = self._round_count()
        for rounds_left in range(rounds, 0, -1):
            for slices_left in range(rounds_left * _SLICES, (rounds_left - 1) * _SLICES, -1):
                climb.breadth = max(1, round(widest * (slices_left / (rounds * _SLICES)) ** 2))
                scorer.deadline = self._share(1, climb.best.actions).deadline
                self._spend(climb.run(self._share(slices_left, climb.best.actions)))
            if rounds_left == 1:
                climb.drain()
            # The last round's best has been confirmed meanwhile, on one of the threads.
            if confirming and not self._accept(confirming.result()):
                climb.restart(self._retreat(confirming.result(), scorer))
                climb.mutate.banned = self.banned
            confirming = None
            if climb.best.actions not in confirmed:
                confirmed.add(climb.best.actions)
                confirming = self._confirm(climb.best.actions)
        if confirming:
            self._accept(confirming.result())

    def _new_climb(self, scorer: Scorer) -> Climb:
        # -Oz is one step, which leaves nothing to edit.
        known = () if self.best is self.floor else self.best.candidate
        start = self._score(scorer, known or self._fresh_start())
        size = self.env.pool.cost(self.best.state)
        mutate = Mutator(
            random.Random(self.context.seed),
            self.priors.drawing_weights(),
            [self.priors.general, *self.priors.portfolio],
            self.env.pool.local_actions,
            head_share=min(0.3, 500 / max(size, 1)),
            banned=self.banned,
            clean_up=self.known(self.lore.clean_up),
            splice_share=0.2,
            move_share=0.12,
        )
        counted = self.context.search_time is None
        return Climb(
            scorer,
            mutate,
            self.threads,
            window=COUNTED_WINDOW if counted else self.context.nproc,
            in_order=counted,
            pass_price=max(0.02, size * 1e-5),
            heat=0.0,
            best=start,
        )

    def _fresh_start(self) -> Actions:
        return () if self.base.actions else self._without_banned(self.priors.general)

    def _portfolio(self) -> list[tuple[Actions, float]]:
        """The other learned sequences, and the share of the cost that each may save."""
        order = [(place, 0.0) for place in range(len(self.priors.portfolio))]
        if self.priors.examples:
            order = order_for(features_of(self.env), self.priors.examples)
        return [(self._without_banned(self.priors.portfolio[place]), gain) for place, gain in order]

    def _retreat(self, broken: Result, scorer: Scorer) -> Scored:
        """Goes back to what worked. If that was just tried, it bans the likeliest culprit too."""
        if self.failures_in_a_row == 1 and self.best.works:
            return self._score(scorer, self.best.candidate)
        added = Counter(broken.candidate) - Counter(self.best.candidate)
        present = [action for action in self.suspects if action in broken.candidate]
        if not present:
            return self._score(scorer, self.best.candidate)
        self.banned |= {next((action for action in present if action in added), present[0])}
        return self._score(scorer, self._without_banned(broken.candidate))

    def _score(self, scorer: Scorer, actions: Actions) -> Scored:
        actions = actions[: self.budget.passes_left]
        self._spend(len(actions))
        return scorer(actions) or Scored((), self.env.pool.cost(scorer.start))

    def _confirm(self, candidate: Actions) -> Future[Result]:
        passes = len((candidate + self.closing)[: self.budget.passes_left])
        self._spend(passes)
        return self.threads.submit(
            confirm,
            self.env.pool,
            self.base,
            candidate,
            passes,
            self.context.check,
            self.budget.deadline,
            # The best state may have to be rebuilt before it is checked.
            1.3 * self.typical.check_seconds + 6 * self.typical.seconds_per_pass,
            self.context.guarded,
            self.lore.closing,
        )

    def _accept(self, result: Result) -> bool:
        """Takes note of a confirmed result, and says whether it may work."""
        if result.works is False:
            self.rejected += 1
            self.failures_in_a_row += 1
            return False
        self.failures_in_a_row = 0
        if result.works is None and self.unproven.intersection(result.candidate):
            self.banned |= self.unproven
            return False
        cost = self.env.pool.cost
        too_large = self.floor and cost(result.state) > cost(self.floor.state)
        if not too_large and self._merit(result) > self._merit(self.best):
            self._take(result)
        return True

    def _take(self, result: Result) -> None:
        self.context.fallbacks.insert(0, self.best.actions)
        self.best = result
        self.env.adopt(result.actions, result.state)
        self.env.meter.record(0, self.env.pool.cost(result.state))

    def _spend(self, passes: int) -> None:
        self.budget.spend(passes)
        self.env.meter.record(passes)

    def _time_left(self) -> float:
        deadline = self.budget.deadline
        return float("inf") if deadline is None else deadline - time.monotonic() - self.held_seconds

    def _openings_left(self) -> float:
        length = len(self.priors.general) or 1
        by_time = self._time_left() / max(self.typical.seconds_per_pass * length, 1e-6)
        if self.budget.passes_left is None:
            return by_time
        return min(by_time, (self.budget.passes_left - self.held_passes) / length)

    def _confirm_seconds(self, candidate: Actions) -> float:
        passes = len(candidate) + len(self.closing) + 3
        return self.typical.seconds_per_pass * passes + self.typical.check_seconds

    def _round_count(self) -> int:
        shortest = _ROUND_PER_CONFIRM * max(self._confirm_seconds(self.best.candidate), 1e-3)
        by_passes = (self.budget.passes_left or math.inf) / _PASSES_PER_ROUND
        return int(max(1, min(_ROUNDS, self._time_left() / shortest, by_passes)))

    def _share(self, parts: int, best: Actions) -> Budget:
        """One of equal parts of what is left, once the last confirmation is provided for."""
        seconds = passes = None
        if self.budget.deadline is not None:
            margin = min(_MARGIN_SHARE * (self.context.search_time or 0), _LONGEST_MARGIN)
            seconds = (self._time_left() - 1.3 * self._confirm_seconds(best) - margin) / parts
        if self.budget.passes_left is not None:
            passes = (
                self.budget.passes_left - self.held_passes - len(best) - len(self.closing)
            ) // parts
        return Budget(seconds, passes)

    def _merit(self, result: Result) -> tuple[bool, int, int]:
        """A result known to work beats any that is not. Then smaller is better, then shorter."""
        works = result.works is True and bool(result.actions)
        return works, -self.env.pool.cost(result.state), -len(result.actions)

    def _without_banned(self, actions: Actions) -> Actions:
        """GVN stands in for a banned NewGVN. Other banned passes are left out."""
        stand_ins = dict(zip(self.known("-newgvn"), self.known("-gvn"), strict=False))
        actions = tuple(stand_ins.get(a, a) if a in self.banned else a for a in actions)
        return tuple(action for action in actions if action not in self.banned)
