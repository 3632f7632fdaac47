"""The negative binomial's profile likelihood in log(theta), which may have several peaks.

Groups of unequal dispersion each pull theta their way. A peak is broad however many rows there
are, so a coarse grid finds them all, and two bounds say how far the grid must go.
"""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

SPACING = 1.0


class Profiled(NamedTuple):
    """Minus twice a log-likelihood at one theta, and what it is at least at any lower or higher."""

    objective: float
    least_below: float
    least_above: float

    @classmethod
    def of(cls, objective: float, deviance: float, constant: float, limit: float) -> Self:
        """Both the deviance and the saturated log-likelihood rise with theta.

        The latter is `constant` here, and tends to `limit`, which is Poisson's.
        """
        return cls(objective, objective - deviance, objective - 2 * (limit - constant))


def local_minima(
    profile: Callable[[float], Profiled], origin: float, bounds: tuple[float, float]
) -> list[float]:
    """The local minima on a grid through `origin`, which goes as far as one may be the least."""
    grid = {origin: profile(origin)}
    for way in (-SPACING, SPACING):
        place = origin
        while bounds[0] <= place + way <= bounds[1]:
            floor = grid[place].least_below if way < 0 else grid[place].least_above
            if floor > min(point.objective for point in grid.values()):
                break
            place += way
            grid[place] = profile(place)
    places = sorted(grid)
    heights = np.array([math.inf, *(grid[place].objective for place in places), math.inf])
    is_lowest = (heights[1:-1] < heights[:-2]) & (heights[1:-1] <= heights[2:])
    return list(compress(places, is_lowest))
