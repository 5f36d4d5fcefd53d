"""The built-in policy `agent`: a checkpoint of any family, as a greedy rollout or guided search.

PyTorch is imported on first use, after the check that says which extra to install.
"""

import functools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agents.extra import require_extra
from llvm_env.compiler import holds_states
from llvm_env.errors import InputError
from llvm_env.job_context import BUNDLED_CHECKPOINTS, JobContext
from llvm_env.program import Program
from llvm_env.protocol import Env
from llvm_env.track import Track
from llvm_env.tracks import INSTCOUNT

if TYPE_CHECKING:
    from agents.checkpoint import Checkpoint
    from agents.rollouts import Agent

BUNDLED_CHECKPOINT = Path(__file__).with_name("bundled_ppo.safetensors")
# For each of BUNDLED_CHECKPOINTS, its file on `instcount`. Another track's has that name added.
_BUNDLED_STEMS = dict(zip(BUNDLED_CHECKPOINTS, ("bundled_ppo", "bundled_imitator"), strict=True))


def agent(env: Env, context: JobContext) -> None:
    loaded, stored = _load(context.checkpoint, context.track)
    from agents.guided.search import greedy_rollout, guided_search
    from agents.guided.trials import move_to

    if loaded.options.observation == "graph" and not holds_states(env):
        raise InputError("This agent sees the program's graph, so it needs --backend=native.")
    if context.search_time is None and context.max_passes is None:
        # An imitator has never rolled out unguarded, so that is its published behaviour too.
        best = greedy_rollout(loaded, env, context.guarded or stored.imitated)
    else:
        outcome = guided_search(loaded, env, context)
        best = outcome.best
        if outcome.trials:
            context.notes.append(
                f"{len(outcome.trials)} sampled trials: best {max(outcome.trials):.4f}, "
                f"mean {statistics.fmean(outcome.trials):.4f}."
            )
    move_to(env, best)


def prepare(context: JobContext) -> None:
    """Reads the checkpoint and does the imports, so that neither counts as walltime."""
    _load(context.checkpoint, context.track)
    import torch

    import agents.guided.search  # noqa: F401

    # The cores are for the compiler, and one row at a time is too small to share out.
    torch.set_num_threads(1)


def trained_on(
    checkpoint: str | None, programs: Sequence[Program], track: Track = INSTCOUNT
) -> bool | None:
    """Whether the weights have seen any of the programs. None when the file does not say."""
    return _load(checkpoint, track.env_of or track.name)[1].trained_on.any_of(programs)


def checkpoint_file(name: str, track: str) -> Path:
    if name not in _BUNDLED_STEMS:
        return Path(name).expanduser()
    return BUNDLED_CHECKPOINT.with_stem(_BUNDLED_STEMS[name] + "_size" * (track == "size"))


def _load(checkpoint: str | None, track: str) -> tuple["Agent", "Checkpoint"]:
    require_extra()
    path = checkpoint_file(checkpoint or BUNDLED_CHECKPOINTS[-1], track)
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    return _load_version(path, track, (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=1)
def _load_version(path: Path, track: str, version: tuple[int, ...]) -> tuple["Agent", "Checkpoint"]:
    from agents.checkpoint import load

    checkpoint = load(path)
    checkpoint.require_track(track, path)
    return checkpoint.agent(), checkpoint
