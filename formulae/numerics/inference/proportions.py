"""Intervals for proportions."""

import math

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import t_critical


def wilson_interval(shares: Array, sizes: Array, alpha: float) -> tuple[Array, Array]:
    """Wilson's score intervals, which keep a width at shares of 0 and 1."""
    z = t_critical(alpha, math.inf)
    centre = sizes * shares + z**2 / 2
    margin = z * np.sqrt(np.maximum(sizes * shares * (1 - shares), 0) + z**2 / 4)
    lower, upper = np.clip(np.array([centre - margin, centre + margin]) / (sizes + z**2), 0, 1)
    return lower, upper
