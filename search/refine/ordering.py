"""Puts a portfolio in the order that suited the training programs most like a new one."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from llvm_env.learning.episode import AUTOPHASE_TOTAL
from llvm_env.protocol import Env
from search.refine.priors import Example

# The example that is this many places down the list of likeness counts half as much as the first.
_NEIGHBOURS = 12


def features_of(env: Env) -> tuple[int, ...]:
    return tuple(map(int, env.observation["Autophase"]))


def covering_order(
    gains: NDArray[np.float64], weights: NDArray[np.float64]
) -> Iterator[tuple[int, float]]:
    """The columns of `gains`, each the one that adds most to the rows' weighted best so far.

    Each comes with what it adds.
    """
    best = np.zeros(len(gains))
    left = list(range(gains.shape[1]))
    while left:
        added = weights @ np.maximum(gains[:, left] - best[:, None], 0) / weights.sum()
        column = left.pop(int(added.argmax()))
        best = np.maximum(best, gains[:, column])
        yield column, float(added.max())


def order_for(features: Sequence[int], examples: Sequence[Example]) -> list[tuple[int, float]]:
    """Each sequence's place in the portfolio, and the share of the cost that it may save."""
    shapes = _shapes([features, *(example.features for example in examples)])
    distances = np.abs((shapes[1:] - shapes[0]) / (shapes.std(axis=0) + 1e-3)).sum(axis=1)
    places = distances.argsort(kind="stable").argsort()
    weights = 1 / (1 + (places / _NEIGHBOURS) ** 2)
    return list(covering_order(np.array([example.gains for example in examples]), weights))


def _shapes(features: Sequence[Sequence[int]]) -> NDArray[np.float64]:
    """Counts as shares of the module, so that size is one feature and not all of them."""
    counts = np.array(features, dtype=np.float64)
    total = np.maximum(counts[:, [AUTOPHASE_TOTAL]], 1)
    return np.hstack([np.sqrt(counts / total), np.log(total)])
