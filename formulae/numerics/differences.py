"""Central differences, with a step that suits the function.

A step in proportion to the argument suits a rate or a scale. It is lost in rounding where an
estimate is near zero, and leaps over the whole curve where a location is far from zero. So the
step is lengthened or shortened, by bisection, until neither rounding nor curvature shows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

_FIRST_STEP = 1e-6  # relative to the argument: about the cube root of rounding
_MIN_CHANGE = 1e-7  # the share of the value by which a step must change it
_MAX_CURVATURE = 1e-4  # the second difference over the first; the error is about its square
_GROWTH = 100.0
_MAX_TRIALS = 24


def derivative(function: Callable[[Any], Any], at: Any, value: Any) -> Any:
    """The derivative of an elementwise function that has this `value` at a number or a column.

    Examples
    --------
    >>> round(float(derivative(np.exp, np.float64(1e-18), 1.0)), 7)
    1.0
    """
    magnitude = partial(_magnitude, np.isfinite(value) & np.isfinite(at), np.ndim(at) == 0)
    size = magnitude(value)
    scale = np.where(np.isfinite(at), np.abs(at), 1)
    shortest = 4 * np.spacing(scale)
    longest = 0.1 * np.maximum(np.maximum(scale, size), 1)
    step = _FIRST_STEP * np.where(scale > 1e-290, scale, 1)
    short = np.zeros_like(step)
    long = np.full_like(step, np.inf)
    for _ in range(_MAX_TRIALS):
        step = ((scale + step) - scale)[()]  # so that the arguments are exact
        above, below = (np.asarray(function(at + side * step), float) for side in (1, -1))
        slope = (above - below) / (2 * step)
        change = magnitude(above - below)
        curvature = magnitude(above + below - 2 * value)
        # A function's own noise, as from a solver inside it, is no reason to shorten the step.
        noise = np.where(short > 0, 1e-12, 1e-6) * size
        is_long = ~np.isfinite(curvature) | (curvature > np.maximum(_MAX_CURVATURE * change, noise))
        is_short = ~is_long & (change < _MIN_CHANGE * size)
        if not (is_long | is_short).any():
            break
        short = np.where(is_short, step, short)
        long = np.where(is_long, step, long)
        longer = np.maximum(step * _GROWTH, _FIRST_STEP * (change == 0))
        between = np.where(long > 4 * short, np.sqrt(short) * np.sqrt(long), short)
        wanted = np.where(np.isinf(long), longer, np.where(short > 0, between, step / _GROWTH))
        wanted = wanted.clip(shortest, longest)
        is_moving = (is_long | is_short) & (np.abs(wanted - step) > step / 4)
        if not is_moving.any():
            break
        step = np.where(is_moving, wanted, step)
    return slope


def _magnitude(is_defined: Any, is_pooled: bool, values: Any) -> Any:
    """Each row's size, or the greatest if the rows share one argument and so one step."""
    sizes = np.where(is_defined, np.abs(values), 0)
    return sizes.max(initial=0) if is_pooled else sizes
