"""Cut a sequence that breaks a program down to a short one that still does."""

import time
from collections.abc import Callable
from typing import NamedTuple

Actions = tuple[int, ...]


class CutDown(NamedTuple):
    actions: Actions
    # True when no single pass can be left out. False when the time ran out first.
    minimal: bool


def cut_down(actions: Actions, breaks: Callable[[Actions], bool], deadline: float) -> CutDown:
    """Shorten `actions`, which break the program, until the monotonic deadline.

    Whatever is returned is `actions` or a part of it for which `breaks` said yes.
    """
    sound: set[Actions] = set()

    def still_breaks(trial: Actions) -> bool:
        if trial in sound or time.monotonic() >= deadline:
            return False
        if breaks(trial):
            return True
        sound.add(trial)
        return False

    # The passes after the guilty one are the cheapest to lose: a bisection finds it.
    longest_sound = 0
    while len(actions) - longest_sound > 1:
        middle = (longest_sound + len(actions)) // 2
        if still_breaks(actions[:middle]):
            actions = actions[:middle]
        else:
            longest_sound = middle

    # Then leave out ever smaller runs of passes, and single ones until none can go.
    width = max(len(actions) // 2, 1)
    while time.monotonic() < deadline:
        length = len(actions)
        start = 0
        while start < len(actions) and time.monotonic() < deadline:
            trial = actions[:start] + actions[start + width :]
            if still_breaks(trial):
                actions = trial
            else:
                start += width
        if width == 1 and len(actions) == length:
            break
        width = max(width // 2, 1)
    return CutDown(actions, minimal=time.monotonic() < deadline)
