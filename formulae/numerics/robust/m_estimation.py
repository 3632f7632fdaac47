"""M-estimators and Yohai's MM-estimator, on orthonormal columns `z`, transposed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.linear.triangular import norms
from formulae.numerics.robust.basis import (
    ROUNDING,
    middle,
    residuals,
    typical_length,
    weighted_gram,
)
from formulae.numerics.robust.psi import PSI, Psi

_BREAKDOWN = 1.548  # the bisquare with which half of the rows may be outliers
_S_PSI = replace(PSI["bisquare"], tuning=(_BREAKDOWN,))
_NORMAL_MAD = 0.6745
_TOLERANCE = 1e-8  # of the scale, for the root mean square change in the fitted values
_FAR = 1e4  # a response this many times the typical one is no guide to a start
_RESOLVED = 1e8  # the rounding of a plane through a larger one would pass for an exact fit
_STARTS = 500
_BATCH = 25
_FINALISTS = 5
_SEARCH_ROWS = 1_000
_RIDGE = 1e-12  # keeps a direction that has no weight where it is
_ILL_CONDITIONED = 1e6  # of a gram's trace, where a row of great leverage has weight


class MEstimate(NamedTuple):
    """Coefficients, and the robust scale of their residuals. That is zero if most of them are."""

    coef: Array
    resid: Array
    scale: float
    iterations: int
    converged: bool


@dataclass(frozen=True, eq=False)
class Reweighting:
    """At `most` so many steps of reweighted least squares. `typical` is a response's size."""

    z: Array
    typical: float
    most: int

    def m(self, psi: Psi, start: Array | None, y: Array) -> MEstimate:
        """The estimate, by default from least squares. Its scale is the median residual's."""
        return self._from(self.z @ y if start is None else start, y, psi, _mad)

    def mm(self, psi: Psi, order: IntArray, seed: int, y: Array) -> MEstimate:
        """The estimate from the S-estimate, at its scale. `order` is a shuffle of the rows."""
        some = order[: max(_SEARCH_ROWS, 10 * len(self.z))]
        few = replace(self, z=self.z[:, some])
        limit = _RESOLVED * self.typical or math.inf
        near = y[some].clip(-limit, limit)
        starts = _best_starts(few.z, near, self._plain(y), seed, ROUNDING * self.typical or 1)
        best = min((few._s(start, near) for start in starts), key=lambda found: found.scale)
        first = self._s(best.coef, y)
        found = self._from(first.coef, y, psi, lambda _: first.scale)
        return found._replace(converged=found.converged and first.converged)

    def _plain(self, y: Array) -> Array:
        """Least squares on the responses and the rows that are not far out."""
        limit = _FAR * self.typical
        is_near = (np.abs(y) <= limit) & (norms(self.z) <= 1)
        return self.z @ (y * is_near)

    def _s(self, start: Array, y: Array) -> MEstimate:
        """The S-estimate. Its scale is at a minimum, so has twice the coefficients' digits."""
        measure = partial(_m_scale, width=len(self.z))
        return self._from(start, y, _S_PSI, measure, math.sqrt(_TOLERANCE) / 3)

    @cached_property
    def _length(self) -> float:
        return typical_length(self.z)

    def _from(
        self,
        coef: Array,
        y: Array,
        psi: Psi,
        measure: Callable[[Array], float],
        tolerance: float = _TOLERANCE,
    ) -> MEstimate:
        """The steps from some coefficients, with the scale measured again at each."""
        z = self.z
        ridge = _RIDGE * np.eye(len(z))
        size = math.inf
        iteration = 0
        while True:
            resid = residuals(z, y, coef, self._length)
            scale = measure(resid)
            scale = scale if scale > ROUNDING * self.typical else 0.0
            # Steps end at the rounding of the coefficients, unless the scale is falling with them.
            rounding = min(ROUNDING / 100 * math.sqrt(coef @ coef), 1e-3 * scale)
            converged = not scale or size <= tolerance * scale * math.sqrt(len(y)) + rounding
            if converged or iteration == self.most:
                return MEstimate(coef, resid, scale, iteration, converged)
            weights = psi.weight(resid / scale)
            gram = weighted_gram(z, weights) + ridge
            if gram.trace() < _ILL_CONDITIONED:
                step = scipy.linalg.lapack.dposv(gram, z @ (weights * resid))[1]
            else:
                step = np.linalg.lstsq((z * np.sqrt(weights)).T, resid * np.sqrt(weights))[0]
            coef = coef + step
            size = math.sqrt(step @ step)
            iteration += 1


def _mad(resid: Array) -> float:
    return middle(np.abs(resid)) / _NORMAL_MAD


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


def _best_starts(z: Array, y: Array, plain: Array, seed: int, floor: float) -> Array:
    """Of planes through random rows, each reweighted twice, those with the least scale.

    What the chosen rows leave undetermined stays at the `plain` value.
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
            grams = (z * weights[:, None]) @ z.T * (1 + ridge) + ridge
            coef = coef + np.linalg.solve(grams, ((weights * resid) @ z.T)[..., None])[..., 0]
            resid = y - coef @ z
            scale = np.sort(np.abs(resid))[:, (n + width) // 2, None] / _NORMAL_MAD + floor
            weights = _S_PSI.weight(resid / scale)
        for _ in range(3):
            scale *= np.sqrt(_rho((resid / (_BREAKDOWN * scale)) ** 2).sum(1)[:, None] / target)
            scale += floor
        coefs.append(coef)
        scales.append(scale[:, 0])
    return np.concatenate(coefs)[np.argsort(np.concatenate(scales))[:_FINALISTS]]
