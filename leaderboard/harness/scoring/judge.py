"""Which sequence of a job goes to the referee, under the track's rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from leaderboard.harness.jobs import Attempt, Job
from leaderboard.harness.scoring.panel import Panel
from llvm_env.job_context import BehaviourCheck
from llvm_env.program import Program
from llvm_env.track import Replay, Track


@dataclass(frozen=True)
class Judge:
    panel: Panel
    track: Track
    oz_fallback: bool
    guarded: bool

    def cost(self, program: Program, actions: Sequence[int]) -> int:
        """What a given sequence is chosen by: the score's count, or unguarded the papers'."""
        replay = self.panel.replay(program, actions)
        return replay.final - (replay.debug_calls[2] if self.guarded else 0)

    def vetted(
        self,
        program: Program,
        check: BehaviourCheck | None,
        actions: Sequence[int],
        _: bytes,
        deadline: float | None,
    ) -> bool | None:
        """Where the env only comes close to the referee, it is the referee's module that counts."""
        replay = self.panel.replay(program, self._from_the_start(program, actions))
        if replay.error:
            return False
        return check(actions, replay.product, deadline) if check else True

    def replayed(self, job: Job, made: Attempt) -> tuple[Attempt, Replay, str]:
        """The attempt as it counts, its replay, and why no given sequence counts if none does."""
        passes = self.track.passes
        if not job.given:
            # A killed policy's trail holds whatever it had put in env.actions.
            actions = [action for action in made.actions if action < len(passes.flags)]
            made = replace(made, actions=self._from_the_start(job.program, actions))
            return made, self.panel.replay(job.program, made.actions), ""
        replay, problem = self.panel.replay(job.program, made.actions), job.given.problem
        if problem and job.given.sequences:
            made = replace(made, notes=(*made.notes, f"one of its answers is {problem}"))
            problem = ""
        problem = problem or (replay.error and f"failing: {replay.error}")
        if problem and self.oz_fallback:
            made = replace(made, actions=passes.OZ)
            replay = self.panel.replay(job.program, passes.OZ)
        return made, replay, problem

    def _from_the_start(self, program: Program, actions: Sequence[int]) -> tuple[int, ...]:
        """The env's actions, after what leads to the env's first state."""
        has_debug_calls = self.track.env_of and self.panel.replay(program, ()).debug_calls[0]
        return (*(self.track.passes.known("-strip") if has_debug_calls else ()), *actions)
