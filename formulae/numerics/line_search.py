"""Step halving: the backtracking line search that Newton's methods share."""

from collections.abc import Callable
from typing import TypeVar

MAX_HALVINGS = 60

T = TypeVar("T")


def backtrack(
    trial_at: Callable[[float], T], accepts: Callable[[T], bool], attempts: int = MAX_HALVINGS
) -> T | None:
    """The first acceptable trial at step lengths 1, 1/2, 1/4 and so on; None if there is none.

    Examples
    --------
    >>> backtrack(lambda length: 8 * length, lambda x: x < 3)
    2.0
    """
    for halvings in range(attempts):
        trial = trial_at(0.5**halvings)
        if accepts(trial):
            return trial
        del trial  # it may hold a value for every row
    return None
