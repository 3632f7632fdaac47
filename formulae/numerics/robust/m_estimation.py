"""Huber's M-estimator and Yohai's MM-estimator, on orthonormal columns `z`, transposed."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.robust.basis import ROUNDING, residuals, weighted_gram

_HUBER = 1.345  # these two are 95% efficient for normal errors
_BISQUARE = 4.685
_BREAKDOWN = 1.548  # the bisquare with which half of the rows may be outliers
_NORMAL_MAD = 0.6745
_TOLERANCE = 1e-8  # of the scale, for the root mean square change in the fitted values
_STARTS = 500
_BATCH = 25
_FINALISTS = 5
_SEARCH_ROWS = 1_000
_RIDGE = 1e-12  # keeps a direction that has no weight where it is

Weight = Callable[[Array], Array]


class MEstimate(NamedTuple):
    """Coefficients, and the robust scale of their residuals. That is zero if most of them are."""

    coef: Array
    resid: Array
    scale: float
    iterations: int
    converged: bool


def huber_weight(u: Array) -> Array:
    """Huber's psi(u) / u, for residuals in units of the scale."""
    return _HUBER / np.maximum(np.abs(u), _HUBER)


def huber_slope(u: Array) -> Array:
    """The derivative of Huber's psi."""
    return (np.abs(u) <= _HUBER).astype(float)


def bisquare_weight(u: Array, limit: float = _BISQUARE) -> Array:
    """Tukey's psi(u) / u."""
    return np.maximum(1 - (u / limit) ** 2, 0) ** 2


def bisquare_slope(u: Array) -> Array:
    """The derivative of Tukey's psi."""
    squares: Array = np.minimum((u / _BISQUARE) ** 2, 1)
    return (1 - squares) * (1 - 5 * squares)


def huber(z: Array, y: Array, most: int) -> MEstimate:
    """Huber's estimate, with the median absolute residual as its scale."""
    return _reweighted(z, y, z @ y, huber_weight, _mad, most)


def mm(z: Array, y: Array, order: IntArray, seed: int, most: int) -> MEstimate:
    """The bisquare estimate from the S-estimate, at its scale. `order` is a shuffle of the rows."""
    width = len(z)

    def s_estimate(z: Array, y: Array, start: Array) -> MEstimate:
        # The scale is at its minimum, so it has twice the digits of the coefficients.
        measure = partial(_m_scale, width=width)
        weight = partial(bisquare_weight, limit=_BREAKDOWN)
        return _reweighted(z, y, start, weight, measure, most, math.sqrt(_TOLERANCE) / 3)

    some = order[: max(_SEARCH_ROWS, 10 * width)]
    starts = _best_starts(z[:, some], y[some], z @ y, seed)
    refined = [s_estimate(z[:, some], y[some], start) for start in starts]
    first = s_estimate(z, y, min(refined, key=lambda found: found.scale).coef)
    found = _reweighted(z, y, first.coef, bisquare_weight, lambda _: first.scale, most)
    return found._replace(converged=found.converged and first.converged)


def _reweighted(
    z: Array,
    y: Array,
    coef: Array,
    weight: Weight,
    measure: Callable[[Array], float],
    most: int,
    tolerance: float = _TOLERANCE,
) -> MEstimate:
    """Iteratively reweighted least squares, with the scale measured again at each step."""
    ridge = _RIDGE * np.eye(len(z))
    some = y[:: 1 + len(y) // 1_000]
    floor = ROUNDING * _mad(some[some != 0]) if some.any() else 0.0
    size = math.inf
    iteration = 0
    while True:
        resid = residuals(z, y, coef)
        scale = measure(resid)
        scale = scale if scale > floor else 0.0
        # Steps end at the rounding of the coefficients, unless the scale is falling with them.
        rounding = min(ROUNDING / 100 * math.sqrt(coef @ coef), 1e-3 * scale)
        converged = not scale or size <= tolerance * scale * math.sqrt(len(y)) + rounding
        if converged or iteration == most:
            return MEstimate(coef, resid, scale, iteration, converged)
        weights = weight(resid / scale)
        step = np.linalg.solve(weighted_gram(z, weights) + ridge, z @ (weights * resid))
        coef = coef + step
        size = math.sqrt(step @ step)
        iteration += 1


def _mad(resid: Array) -> float:
    sizes = np.abs(resid)
    half = len(sizes) // 2
    sizes.partition(half)  # several times quicker than np.median
    return float(sizes[half] + sizes[: (len(sizes) + 1) // 2].max()) / 2 / _NORMAL_MAD


def _rho(squares: Array) -> Array:
    """Tukey's loss, from 0 to 1, of squared residuals in units of its limit."""
    rest: Array = np.maximum(1 - squares, 0)
    return 1 - rest * rest * rest


def _m_scale(resid: Array, width: int) -> float:
    """The scale at which Tukey's loss averages a half over the residual degrees of freedom."""
    target = (len(resid) - width) / 2
    if np.count_nonzero(resid) <= target:
        return 0.0
    scale = _mad(resid) or _mad(resid[resid != 0])
    for _ in range(100):  # Newton's method in the logarithm of the scale
        squares = (resid / (_BREAKDOWN * scale)) ** 2
        slope = 6 * squares @ np.maximum(1 - squares, 0) ** 2
        step = (_rho(squares).sum() - target) / max(slope, 1e-10)
        scale *= math.exp(min(max(step, -0.5), 0.5))
        if abs(step) < 1e-6:
            break
    return scale


def _best_starts(z: Array, y: Array, plain: Array, seed: int) -> Array:
    """Of planes through random rows, each reweighted twice, those with the least scale.

    What the chosen rows leave undetermined stays at the `plain` least-squares value.
    """
    width, n = z.shape
    draws = np.random.default_rng(seed).integers(n, size=(_STARTS // _BATCH, _BATCH, width))
    ridge = _RIDGE * np.eye(width)
    target = (n - width) / 2
    coefs = []
    scales = []
    for chosen in draws:
        weights = np.zeros((_BATCH, n))
        np.put_along_axis(weights, chosen, 1, axis=1)
        coef = plain
        resid = y - coef @ z
        for _ in range(3):
            grams = (z * weights[:, None]) @ z.T + ridge
            coef = coef + np.linalg.solve(grams, ((weights * resid) @ z.T)[..., None])[..., 0]
            resid = y - coef @ z
            scale = np.sort(np.abs(resid))[:, (n + width) // 2, None] / _NORMAL_MAD
            scale += ROUNDING * np.abs(resid).max() or 1
            weights = bisquare_weight(resid / scale, _BREAKDOWN)
        for _ in range(3):
            scale *= np.sqrt(_rho((resid / (_BREAKDOWN * scale)) ** 2).sum(1)[:, None] / target)
            scale += ROUNDING * np.abs(resid).max() or 1
        coefs.append(coef)
        scales.append(scale[:, 0])
    return np.concatenate(coefs)[np.argsort(np.concatenate(scales))[:_FINALISTS]]
