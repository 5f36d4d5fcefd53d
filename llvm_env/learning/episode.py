"""What a learning agent sees and may do, on either back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from llvm_env.actions import FLAGS
from llvm_env.compiler import BlockGraph
from llvm_env.errors import InputError
from llvm_env.guard import Guard
from llvm_env.learning.programl import ProgramGraph, program_graph
from llvm_env.passes import MAX_SEQUENCE_LENGTH, PassList
from llvm_env.protocol import Env
from llvm_env.tracks import TRACKS

OBSERVATIONS = (
    *("autophase", "normalized_autophase", "instcount", "normalized_instcount"),
    *("history", "graph", "programl", "ir"),
)
AUTOPHASE_SIZE = 56
# Where Autophase keeps the number of all instructions.
AUTOPHASE_TOTAL = 51


class _Counts(NamedTuple):
    """A vector that the env observes."""

    name: str
    size: int
    # Where the number of all instructions is.
    total: int


_AUTOPHASE = _Counts("Autophase", AUTOPHASE_SIZE, AUTOPHASE_TOTAL)
_INSTCOUNT = _Counts("InstCount", 70, 0)
# What is seen beside the counts, by the name of the observation and of its field.
_VIEWS: dict[str, Callable[[Env], Any]] = {
    "graph": lambda env: env.observation["BlockGraph"],
    "programl": program_graph,
    "ir": lambda env: env.observation["Ir"],
}


@dataclass(frozen=True, kw_only=True)
class Task:
    """The rules of an episode. A *choice* is an index into `flags`."""

    observation: str = "autophase"
    flags: tuple[str, ...] = FLAGS
    episode_len: int = 200
    # The episode ends after this many steps in a row with no reward. 0 is never.
    patience: int = 0

    def __post_init__(self) -> None:
        if self.observation not in OBSERVATIONS:
            raise InputError(
                f"The observation must be one of {', '.join(OBSERVATIONS)}, "
                f"not {self.observation!r}."
            )
        # A task names no track, so a wrong flag is held against the list that fits the others.
        lists = (track.passes for track in TRACKS.values())
        nearest = max(lists, key=lambda passes: sum(flag in passes.flags for flag in self.flags))
        if not nearest.parse_flags(self.flags):
            raise InputError("The list of passes is empty.")
        if repeated := sorted({flag for flag in self.flags if self.flags.count(flag) > 1}):
            raise InputError(f"The list of passes has {repeated[0]} more than once.")
        # A history of one step would be an empty observation.
        shortest = 2 if self.observation == "history" else 1
        if not shortest <= self.episode_len <= MAX_SEQUENCE_LENGTH:
            raise InputError(
                f"episode_len must be from {shortest} to {MAX_SEQUENCE_LENGTH:,}, "
                f"not {self.episode_len}."
            )
        if self.patience < 0:
            raise InputError(f"patience must be 0 or more, not {self.patience}.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an observation's `features`."""
        if self.observation == "history":
            return (self.episode_len - 1, len(self.flags))
        return (self._counts.size + 1,)

    @property
    def _counts(self) -> _Counts:
        return _INSTCOUNT if self.observation.endswith("instcount") else _AUTOPHASE


@dataclass(frozen=True)
class Observation:
    features: NDArray[np.float32]
    # False for each choice already seen to do nothing in this state.
    mask: NDArray[np.bool_]
    # Observations of one state share the object.
    graph: BlockGraph | None = None
    programl: ProgramGraph | None = None
    ir: str | None = None


class Episode:
    """Plays a task on an env, from the state that the env is in, and through the guard if any."""

    def __init__(self, env: Env, task: Task, guard: Guard | None = None) -> None:
        self.env = env
        self.guard = guard or Guard(env, on=False)
        self.task = task
        self.choices: list[int] = []
        self.rewards: list[float] = []
        # For each step, whether it changed the module.
        self.changes: list[bool] = []
        # Why a pass ended the episode early. Empty when none did.
        self.fault = ""
        # Whether the guard kept the last step's pass from running.
        self.withheld = False
        self._actions = PassList(env.action_space.flags).parse_flags(task.flags)
        self._mask = np.ones(len(task.flags), dtype=np.bool_)
        self._steps_without_reward = 0
        self._o0 = max(int(env.observation["IrInstructionCountO0"]), 1)
        # Asked of the compiler only when the module has changed. Most steps change nothing.
        self._counts: Any = None
        self._views: dict[str, Any] = {}

    @property
    def done(self) -> bool:
        out_of_patience = 0 < self.task.patience <= self._steps_without_reward
        return len(self.choices) >= self.task.episode_len or out_of_patience or bool(self.fault)

    def observe(self) -> Observation:
        kind = self.task.observation
        if kind in _VIEWS and not self._views:
            self._views = {kind: _VIEWS[kind](self.env)}
        return Observation(self._features(), self._mask.copy(), **self._views)

    def step(self, choice: int) -> float:
        """Runs one pass and returns its reward. A pass that fails earns nothing."""
        _, reward, failed, info = self.guard.step(self.env, self._actions[choice])
        self.withheld = "withheld" in info
        changed = not failed and not info.get("action_had_no_effect")
        if failed:
            self.fault = str(info.get("error_details") or "The compiler ended the episode.")
            reward = 0.0
        if changed:
            self._mask[:] = True
            self._counts, self._views = None, {}
        else:
            self._mask[choice] = False
        self._steps_without_reward = 0 if reward else self._steps_without_reward + 1
        self.choices.append(choice)
        self.rewards.append(float(reward))
        self.changes.append(changed)
        return float(reward)

    def _features(self) -> NDArray[np.float32]:
        features = np.zeros(self.task.shape, dtype=np.float32)
        if self.task.observation == "history":
            shown = self.choices[: len(features)]
            features[range(len(shown)), shown] = 1
            return features
        name, _, place_of_total = self.task._counts
        if self._counts is None:
            self._counts = self.env.observation[name]
        features[:-1] = self._counts
        features[-1] = self.task.episode_len - len(self.choices)
        if self.task.observation not in ("autophase", "instcount"):
            total = max(float(features[place_of_total]), 1.0)
            features[:-1] /= total
            # Divided by itself it would always be 1. Against the original it shows progress.
            features[place_of_total] = total / self._o0
            features[-1] /= self.task.episode_len
        return features
