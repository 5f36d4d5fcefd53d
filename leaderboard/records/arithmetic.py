"""The board's means. No value is ever left out of one."""

import math
from collections.abc import Iterable


def geomean(values: Iterable[float]) -> float:
    """The geometric mean. As on CompilerGym's board, a value of zero or less makes it 0."""
    numbers = list(values)
    if not numbers:
        raise ValueError("There is no geometric mean of no values.")
    if min(numbers) <= 0:
        return 0.0
    return math.exp(math.fsum(map(math.log, numbers)) / len(numbers))
