"""The files beside a checkpoint: a row for each episode, the evaluations, and the curve."""

import csv
import fcntl
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.history import Evaluation, History
from agents.options import Options
from llvm_env.errors import InputError, PassboardError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WINDOW = 25


class TrainingLog:
    def __init__(self, checkpoint: Path) -> None:
        stem = checkpoint.name.removesuffix(".safetensors")
        self.episodes_path = checkpoint.with_name(f"{stem}.log.csv")
        self.evaluations_path = checkpoint.with_name(f"{stem}.eval.csv")
        self.curve_path = checkpoint.with_name(f"{stem}.curve.png")
        self._file: TextIO
        self._episodes_written: int | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second training away from the same files."""
        try:
            self.episodes_path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.episodes_path.open("a", encoding="utf-8", newline="")
        except OSError as error:
            raise InputError(f"Cannot write {self.episodes_path}: {error.strerror}.") from None
        with _writing(self.episodes_path), self._file:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another training is writing {self.episodes_path}.") from None
            yield

    def write_episodes(self, history: History, options: Options) -> None:
        """Adds the new episodes. The first call starts the file afresh from the history."""
        writer = csv.writer(self._file, lineterminator="\n")
        if self._episodes_written is None:
            self._file.truncate(0)
            writer.writerow(("seed", "episode", "benchmark", "steps", "reward", "loss", "seconds"))
        for number in range(self._episodes_written or 0, history.episodes):
            for seed, run in zip(options.run_seeds, history.runs, strict=True):
                program, steps, reward, loss, seconds = run[number]
                figures = f"{reward:.6f}", f"{loss:.6g}", f"{seconds:.2f}"
                writer.writerow((seed, number + 1, history.programs[program], steps, *figures))
        self._episodes_written = history.episodes
        self._file.flush()

    def write_evaluations(self, history: History) -> None:
        if not history.evaluations:
            self.evaluations_path.unlink(missing_ok=True)
            return
        lines = [",".join(Evaluation._fields)]
        for episode, seconds, *geomeans in history.evaluations:
            cells = ("" if math.isnan(value) else f"{value:.6f}" for value in geomeans)
            lines.append(",".join((str(episode), f"{seconds:.2f}", *cells)))
        with _writing(self.evaluations_path):
            self.evaluations_path.write_text("\n".join([*lines, ""]), encoding="utf-8")

    def draw_curve(self, history: History, options: Options) -> None:
        if not history.episodes:
            self.curve_path.unlink(missing_ok=True)
            return
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        seeds = len(history.runs)
        label = f"{WINDOW}-episode average" + f", mean ± deviation of {seeds} seeds" * (seeds > 1)
        draw_rewards(axes, [[episode.reward for episode in run] for run in history.runs], label)
        if history.evaluations:
            episodes, _, mean, best, _ = zip(*history.evaluations, strict=True)
            axes.plot(episodes, best, "^--", label="evaluation: geomean of best trials")
            axes.plot(episodes, mean, "o--", label="evaluation: geomean of mean trials")
        axes.set(title=options.title, xlabel="episode", ylabel="reward (1 = -Oz)")
        axes.legend(loc="lower right")
        with _writing(self.curve_path):
            figure.savefig(self.curve_path, dpi=100)


def draw_rewards(axes: "Axes", rewards: ArrayLike, label: str) -> None:
    """The mean and spread, over the seeds in the rows, of a moving average."""
    averages = moving_average(rewards)
    mean, spread = averages.mean(axis=0), averages.std(axis=0)
    episodes = np.arange(1, len(mean) + 1)
    axes.plot(episodes, mean, label=label)
    axes.fill_between(episodes, mean - spread, mean + spread, alpha=0.25, linewidth=0)
    axes.grid(alpha=0.3)


def moving_average(rewards: ArrayLike) -> NDArray[Any]:
    """Along each row. The first points average the episodes that there are."""
    totals = np.cumsum(rewards, axis=1, dtype=np.float64)
    totals[:, WINDOW:] -= totals[:, :-WINDOW].copy()
    return totals / np.minimum(np.arange(1, totals.shape[1] + 1), WINDOW)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PassboardError(f"Cannot write {error.filename or path}: {error.strerror}.") from None
