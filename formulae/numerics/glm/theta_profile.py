"""The negative binomial's profile likelihood in log(theta), which may be multimodal.

Groups of unequal dispersion each favour their own theta. A mode is broad however many rows there
are, so a coarse grid finds them all, and two bounds say how far the grid must go.
"""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

SPACING = 1.0


class ProfilePoint(NamedTuple):
    """Minus twice a log-likelihood at one theta, and its lower bounds at all lower and higher."""

    objective: float
    bound_below: float
    bound_above: float

    @classmethod
    def of(cls, objective: float, deviance: float, constant: float, limit: float) -> Self:
        """Both the deviance and the saturated log-likelihood rise with theta.

        The latter is `constant` here, and tends to `limit`, which is Poisson's.
        """
        return cls(objective, objective - deviance, objective - 2 * (limit - constant))


def local_minima(
    profile: Callable[[float], ProfilePoint], origin: float, bounds: tuple[float, float]
) -> list[float]:
    """The local minima on a grid through `origin`, which goes as far as one may be the least."""
    grid = {origin: profile(origin)}
    for step in (-SPACING, SPACING):
        point = origin
        while bounds[0] <= point + step <= bounds[1]:
            bound = grid[point].bound_below if step < 0 else grid[point].bound_above
            if bound > min(each.objective for each in grid.values()):
                break
            point += step
            grid[point] = profile(point)
    points = sorted(grid)
    values = np.array([math.inf, *(grid[point].objective for point in points), math.inf])
    is_lowest = (values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:])
    return list(compress(points, is_lowest))
