"""The exact minimum of the check loss, which is a plane through as many rows as it has columns.

An interior-point method comes close, and simplex steps move to the vertex and prove it optimal.
Of many rows, only those near a first guess are solved for, and the rest are summed into one row
above the plane and one below (Portnoy and Koenker's preprocessing). Every `z` is transposed.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.linear.triangular import norms
from formulae.numerics.robust.basis import (
    ROUNDING,
    OrthonormalRows,
    inverse_root,
    middle,
    residuals,
    typical_length,
    weighted_gram,
)
from formulae.numerics.threads import on_each

_FEW_VALUES = 5_000  # below which the simplex method alone is quicker
_REWEIGHTINGS = 12
_OVERSHOOT = 1.8  # a step of up to twice the length still lowers the loss
_MANY_ROWS = 5_000
_MAX_NEWTON_STEPS = 60
_PIVOTS_PER_COLUMN = 200
_GAP = 1e-5  # of the loss
_TILT = 1e-6  # of one row's pull
_SLACK = 1e-10


class Quantile(NamedTuple):
    """A solution. Where many are optimal, `coef` is the lowest and `other` the highest."""

    q: float
    coef: Array
    other: Array
    resid: Array
    converged: bool

    @property
    def is_unique(self) -> bool:
        """Whether no other coefficients have the same loss."""
        return bool(np.abs(self.coef - self.other).max() <= 1e-9 * np.abs(self.coef).max())


def check_loss(resid: Array, q: float) -> float:
    """The sum of q times the positive residuals, and 1 - q times the size of the negative ones."""
    return float(np.abs(resid).sum() / 2 + (q - 0.5) * resid.sum())


class Solved(NamedTuple):
    """A solution for the response `y`, which is the problem's less the coefficients `taken`."""

    found: Quantile
    y: Array
    taken: Array


class QuantileProblem:
    """The regression of y on orthonormal columns, at any quantile."""

    def __init__(self, basis: OrthonormalRows) -> None:
        self.basis = basis
        self.z = z = basis.z
        self.length = typical_length(z)
        self.lengths = np.maximum(norms(z), np.finfo(float).tiny ** 0.5)
        # A slight pull downwards, and a slighter one aside, leave a single optimum whatever the
        # order of the rows.
        aside = np.cos(np.arange(1, len(z) + 1) ** 2) * self.lengths.mean()
        self.tilt = _TILT * (z.mean(axis=1) + 0.01 * aside)

    def solve(self, q: float, near: Solved | None = None) -> Solved:
        """The solution at a quantile, from that at a neighbouring one if it is known."""
        first = near.y if near else self.basis.y

        def solve(y: Array) -> Quantile:
            return self._solve(y, q, near.found if near and y is first else None)

        return Solved(*self.basis.refined(solve, first))

    def _solve(self, y: Array, q: float, near: Quantile | None) -> Quantile:
        width, n = self.z.shape
        size = int(math.sqrt(width) * n ** (2 / 3))
        if n < _MANY_ROWS or 3 * size > n:
            return _exact(self.z, y, q, self.tilt, near and near.coef)
        if near is None:
            rng = np.random.default_rng(0)
            # Rows of rare levels have high leverage, and the sample must not lack them.
            chosen = np.flatnonzero(
                rng.random(n) < size / 2 * (1 / n + self.lengths**2 / width) / 2
            )
            guess = _interior_point(self.z.take(chosen, axis=1), y[chosen], q, 100 * _GAP)
            resid = y - guess @ self.z
        else:
            guess = near.coef
            resid = near.resid
            size = min(size, int(abs(q - near.q) * n) + size // 8)
        distance = resid / self.lengths
        spaced = np.sort(distance[:: 1 + n // 50_000])
        centre = np.mean(spaced < 0) + (q - near.q if near else 0)
        while 2 * size < n:
            ends = (centre + np.array([-0.5, 0.5]) * size / n) * len(spaced)
            low, high = np.r_[-np.inf, spaced, np.inf][ends.clip(0, len(spaced) + 1).astype(int)]
            sides = (distance > high).astype(np.int8) - (distance < low)
            if (found := self._within(y, q, sides, guess, size)) is not None:
                return found
            size *= 2
        return _exact(self.z, y, q, self.tilt, guess)

    def _within(
        self, y: Array, q: float, sides: IntArray, guess: Array, size: int
    ) -> Quantile | None:
        """The solution, if few rows are on another side of it than was thought. 0 is either."""
        for _ in range(4):
            free = np.flatnonzero(sides == 0)
            groups = np.array([sides < 0, sides > 0], float)
            z = np.hstack((self.z.take(free, axis=1), self.z @ groups.T))
            if (lacking := inverse_root(z[:, :-2] @ z[:, :-2].T)[1]).size:
                wrong = norms(lacking.T @ self.z) > 1e-6 * self.lengths
            else:
                found = _exact(z, np.append(y[free], groups @ y), q, self.tilt, guess)
                resid = residuals(self.z, y, found.coef, self.length)
                wrong = resid * sides < 0
                if not found.is_unique:
                    wrong |= residuals(self.z, y, found.other, self.length) * sides < 0
                if found.converged and not wrong.any():
                    return found._replace(resid=resid)
            if np.count_nonzero(wrong) > size:
                break
            sides[wrong] = 0
        return None

    def density(self, solved: Solved) -> tuple[Array, bool]:
        """Each row's density at its quantile, and whether the fits behind it converged.

        It is Hendricks and Koenker's difference quotient, at Hall and Sheather's bandwidth.
        """
        q = solved.found.q
        n = len(solved.y)
        x = scipy.special.ndtri(q)
        shape = 1.5 * math.exp(-(x**2)) / (2 * math.pi) / (2 * x**2 + 1)
        width = (scipy.special.ndtri(0.975) ** 2 * shape / n) ** (1 / 3)
        while width >= min(q, 1 - q):
            width /= 2
        below, above = on_each(partial(self.solve, near=solved), (q - width, q + width), n)
        spacing = (above.found.coef - below.found.coef) @ self.z
        if (taken := above.taken - below.taken).any():
            spacing += self.basis.times(taken)
        rounding = 1e-11 * np.linalg.norm([below.found.coef, above.found.coef]) * self.lengths
        is_apart = spacing > rounding + 1e-8 * middle(np.abs(spacing[:: 1 + n // 1_000]))
        converged = below.found.converged and above.found.converged
        return 2 * width / np.where(is_apart, spacing, np.inf), converged


def _exact(z: Array, y: Array, q: float, tilt: Array, guess: Array | None) -> Quantile:
    if z.size > _FEW_VALUES:
        guess = _interior_point(z, y, q, _GAP, guess)
    else:
        guess = _reweighted(z, y, q, z @ y if guess is None else guess)
    distance = np.abs(y - guess @ z)
    nearness = 1 / (distance + (1e-6 * _typical(distance) or 1))
    basis = scipy.linalg.lapack.dgeqp3(z * nearness)[1][: len(z)] - 1
    coef, converged = _simplex(z, y, q, -tilt, basis)
    other, _ = _simplex(z, y, q, tilt, basis)
    return Quantile(q, coef, other, residuals(z, y, coef, typical_length(z)), converged)


def _reweighted(z: Array, y: Array, q: float, coef: Array) -> Array:
    """A few steps of reweighted least squares, each of which spares several simplex steps."""
    floor = 1e-3 * _typical(y - coef @ z) or 1
    pull = (2 * q - 1) * z.sum(axis=1)
    for _ in range(_REWEIGHTINGS):
        resid = y - coef @ z
        weighted = z / (np.abs(resid) + floor)
        _, step, failed = scipy.linalg.lapack.dposv(weighted @ z.T, weighted @ resid + pull)
        coef = coef if failed else coef + _OVERSHOOT * step
    return coef


def _typical(resid: Array) -> float:
    """The size of a residual, which neither a few huge ones nor many zeros decide."""
    sizes = np.sort(np.abs(resid[:: 1 + len(resid) // 1_000]))
    return float(sizes[: 1 + len(sizes) * 9 // 10].mean() + 1e-6 * sizes.mean())


def _simplex(z: Array, y: Array, q: float, tilt: Array, basis: IntArray) -> tuple[Array, bool]:
    """Exchange rows of the `basis`, in place, until no edge lowers the loss less `tilt @ coef`.

    A row that lies on the plane takes its side from an infinitesimal change in y, so ties cannot
    make the steps cycle.
    """
    length = typical_length(z)
    for _ in range(_PIVOTS_PER_COLUMN * len(z)):
        inverse = scipy.linalg.lapack.dgetri(*scipy.linalg.lapack.dgetrf(z[:, basis])[:2])[0]
        coef = y[basis] @ inverse
        resid = residuals(z, y, coef, length)
        resid[basis] = 1  # so that any zero is a tie
        is_above = resid > 0
        if is_tied := np.count_nonzero(resid) < len(y):
            jitter = np.sin(np.arange(1.0, len(y) + 1) ** 2)
            shaken = jitter - jitter[basis] @ inverse @ z
            is_above |= (resid == 0) & (shaken > 0)
        pull = q - 1.0 + is_above
        pull[basis] = 0
        dual = inverse @ (z @ pull + tilt) + q - 0.5
        descents = np.abs(dual) - 0.5 - _SLACK
        leaving = (descents / norms(inverse.T)).argmax()  # the steepest edge
        if descents[leaving] <= 0:
            return coef, True
        change = math.copysign(1, dual[leaving]) * inverse[leaving] @ z
        change[basis] = 0
        met = (np.where(is_above, change, -change) > _SLACK).nonzero()[0]
        if not len(met):
            break
        rates = change[met]
        steps = resid[met] / rates
        order = np.lexsort((shaken[met] / rates, steps)) if is_tied else steps.argsort()
        stop = np.abs(rates[order]).cumsum().searchsorted(descents[leaving])
        basis[leaving] = met[order[min(stop, len(met) - 1)]]
    return coef, False


def _interior_point(z: Array, y: Array, q: float, gap: float, guess: Array | None = None) -> Array:
    """Mehrotra's predictor-corrector on the dual: most `y'a` with `Z'a = (1 - q) Z'1`, 0 ≤ a ≤ 1.

    `b` is 1 - a, and the residuals are `over - under`, both positive.
    """
    coef = np.asarray(np.linalg.lstsq(z @ z.T, z @ y)[0], float) if guess is None else guess
    resid = y - coef @ z
    if not (typical := _typical(resid)):
        return coef
    a = np.full(len(y), 1 - q)
    b = 1 - a
    over = np.maximum(resid, 0) + typical
    under = np.maximum(-resid, 0) + typical
    enough = gap * typical * len(y) * min(q, 1 - q) + ROUNDING * over.sum()
    for _ in range(_MAX_NEWTON_STEPS):
        if (total := a @ under + b @ over) < enough:
            break
        lower = under / a
        upper = over / b
        weights = 1 / (lower + upper)
        root = inverse_root(weighted_gram(z, weights))[0]
        aim_under = -under
        aim_over = -over
        for is_predictor in (True, False):
            target = aim_under - aim_over
            step = root @ (z @ (weights * target) @ root)
            da = weights * (target - step @ z)
            d_under = aim_under - lower * da
            d_over = aim_over + upper * da
            primal = 0.9995 / max(1, -(da / a).min(), (da / b).max())
            dual = 0.9995 / max(1, -(d_under / under).min(), -(d_over / over).min())
            if is_predictor:
                left = (a + primal * da) @ (under + dual * d_under)
                left += (b - primal * da) @ (over + dual * d_over)
                barrier = (left / total) ** 3 * total / (2 * len(y))
                aim_under += (barrier - da * d_under) / a
                aim_over += (barrier + da * d_over) / b
        a += primal * da
        b -= primal * da
        under += dual * d_under
        over += dual * d_over
        coef = coef + dual * step
    return coef
