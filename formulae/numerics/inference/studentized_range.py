"""The distribution of the range of k normal means over an estimate of their standard error.

Its tail is a double integral. The inner one, the tail of the range itself, is tabulated once for
each k. The outer one averages that over the estimate. Both integrands are smooth and die away, so
the trapezoid rule converges geometrically, and logarithms keep the digits of tiny tails.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import t_critical

_DEGREE = 13
_WIDEST = 22  # a range beyond this comes from one pair at a time, and Bonferroni's bound is exact
_FEW = 1000  # up to this many tails, integrating each is cheaper than tabulating them
_LARGEST = 1e18


def range_p_value(q: Array, k: float, df: float) -> Array:
    """The upper tail at each q, for k means and `df` degrees of freedom. NaN stays NaN."""
    known = ~np.isnan(q)
    points = np.minimum(q[known], _LARGEST)
    tails = np.full(q.shape, np.nan)
    if len(points) > _FEW:
        places = 16 * np.log1p(points)
        table = _tabulated(lambda x: _log_tail(np.expm1(x / 16), k, df), int(places.max()) + 1)
        tails[known] = table(places)
    elif len(points):
        tails[known] = _log_tail(points, k, df)
    p_value: Array = np.exp(np.minimum(tails, 0))
    return p_value


@lru_cache(maxsize=256)
def range_critical(alpha: float, k: float, df: float) -> float:
    """The q whose upper tail is `alpha`."""
    one_pair = t_critical(alpha, df)
    bonferroni = t_critical(alpha / (k * (k - 1) / 2), df)

    def excess(q: float) -> float:
        return float(_log_tail(np.array([q]), k, df)[0]) - math.log(alpha)

    return float(scipy.optimize.brentq(excess, one_pair, 2 * bonferroni))


def _log_tail(q: Array, k: float, df: float) -> Array:
    return log_studentized_tail(partial(_log_range_tail, k=k), q, k, df)


def log_studentized_tail(
    log_tail: Callable[[Array], Array], q: Array, k: float, df: float
) -> Array:
    """Average a tail at `q exp(u)` over u, the logarithm of the estimate's error.

    The tail is that of the range of k means, or one that falls no faster.
    """
    if math.isinf(df):
        return log_tail(q)
    q = np.append(q, 0)  # the whole mass, by which the others are divided
    sd = 1 / math.sqrt(2 * df)
    # The integrand peaks between its peak for one pair and where the range stops being large.
    first = -np.log1p(q**2 / (2 * df)) / 2
    last = np.maximum(first, -np.log(np.maximum(q / 12, 1)))
    low = first - 8 * sd - 28 / df
    high = last + min(8 * sd, 2.5)
    count = int((high - low).max() / min(sd / 2, 0.12 / math.log(k + 1))) + 2
    u = np.linspace(low, high, count)
    logs = df * (u - np.expm1(2 * u) / 2) + log_tail(q * np.exp(u))
    peak = logs.max(axis=0)
    totals: Array = peak + np.log(np.exp(logs - peak).sum(axis=0) * (high - low))
    return totals[:-1] - float(totals[-1])


def _log_range_tail(width: Array, k: float) -> Array:
    return _log_pair_tail(width) + _range_table(k)(np.minimum(2 * width, 2 * _WIDEST - 1e-9))


def _log_pair_tail(width: Array) -> Array:
    return scipy.special.log_ndtr(width * -math.sqrt(0.5))


@lru_cache(maxsize=64)
def _range_table(k: float) -> Callable[[Array], Array]:
    """How far the range's log tail lies above one pair's, as a function of twice the width."""
    step = min(0.25, 0.6 / math.log(k))
    largest = np.arange(-8, _WIDEST / 2 + 7, step)[:, None]
    below = scipy.special.ndtr(largest)
    density = k * np.exp(-(largest**2) / 2) / math.sqrt(2 * math.pi) * below ** (k - 1)

    def excess(doubled: Array) -> Array:
        far_below = np.minimum(scipy.special.ndtr(largest - doubled / 2) / below, 1 - 1e-16)
        any_far_below = -np.expm1((k - 1) * np.log1p(-far_below))
        tail: Array = step * (density * any_far_below).sum(axis=0)
        return np.log(tail) - _log_pair_tail(doubled / 2)

    return _tabulated(excess, 2 * _WIDEST)


def _tabulated(function: Callable[[Array], Array], length: int) -> Callable[[Array], Array]:
    """A smooth function on [0, length), as a polynomial on each unit interval."""
    nodes = chebyshev.chebpts1(_DEGREE + 1) / 2
    values = function((nodes[:, None] + np.arange(length) + 0.5).ravel())
    powers = np.vander(nodes)
    coefficients = np.linalg.solve(powers, values.reshape(-1, length)).astype(float)
    return partial(_look_up, coefficients)


def _look_up(coefficients: Array, x: Array) -> Array:
    panel = x.astype(np.intp)
    within = x - panel - 0.5
    total = np.zeros(x.shape)
    for row in coefficients:
        total *= within
        total += row.take(panel)
    return total
