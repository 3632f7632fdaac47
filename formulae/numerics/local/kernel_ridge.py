"""Kernel ridge regression with a Gaussian kernel and a free intercept.

The function is a sum of kernels at some landmarks (Nyström's method), which is exact when they
are all the rows. If their kernel matrix is `R'R`, it is ridge regression on the features
`k(x) R⁻¹`, and one eigendecomposition serves every penalty.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.local.points import distinct, evenly, far_apart, gaussian_kernel, in_order
from formulae.numerics.triangular import invert

TUNING_ROWS, TUNING_RANK = 2_000, 300
_NEGLIGIBLE = 1e-12  # a landmark is redundant once the others explain all but this of its kernel
_BLOCK_VALUES = 500_000
_PENALTIES = 10.0 ** np.arange(3, -6.1, -0.25)  # times the mean weight, on the sum of squares


@dataclass(frozen=True, eq=False)
class Examples:
    """Points with their responses and weights."""

    points: Array
    response: Array
    weights: Array

    def take(self, rows: IntArray) -> "Examples":
        """Some of them."""
        return Examples(self.points[rows], self.response[rows], self.weights[rows])


@dataclass(frozen=True, eq=False)
class Expansion:
    """The features `k(x) @ rotation - centre`, with their coefficients around a mean `level`.

    The features are uncorrelated, and `precision` is their sum of squares plus the penalty.
    """

    landmarks: Array
    width: float
    rotation: Array
    centre: Array
    level: float
    total_weight: float
    coef: Array
    precision: Array

    def kernels(self, points: Array) -> Iterator[tuple[slice, Array]]:
        """Each block of rows, with their kernels at the landmarks."""
        return _kernels(points, self.landmarks, self.width)

    def value(self, points: Array) -> Array:
        """The function."""
        out, heights = np.empty(len(points)), self.rotation @ self.coef
        for rows, kernels in self.kernels(points):
            out[rows] = kernels @ heights
        return out + (self.level - self.centre @ self.coef)

    def leverage(self, points: Array) -> Array:
        """The leverage of a row at each point, per unit of its weight."""
        out = np.empty(len(points))
        for rows, kernels in self.kernels(points):
            out[rows] = (kernels @ self.rotation - self.centre) ** 2 @ (1 / self.precision)
        return out + 1 / self.total_weight

    def unreached(self, points: Array) -> Array:
        """The share of each point's kernel that the landmarks do not span."""
        out = np.empty(len(points))
        for rows, kernels in self.kernels(points):
            out[rows] = 1 - np.sum((kernels @ self.rotation) ** 2, axis=1)
        return np.maximum(out, 0)


@dataclass(frozen=True, eq=False)
class KernelSolution:
    """A function that minimises `rss / (2 total weight) + penalty |f|² / 2`.

    `cv_rmse` leaves out each row in turn.
    """

    expansion: Expansion
    penalty: float
    edf: float
    rss: float
    cv_rmse: float


def landmarks_among(points: Array, rank: int) -> tuple[Array, bool]:
    """At most `rank` points, and whether they are all. Half follow the rows and half fill gaps."""
    points = distinct(points)[0]
    if len(points) <= rank:
        return points, True
    sparse = far_apart(points[evenly(len(points), 10 * rank)], rank // 2)
    return np.vstack((points[evenly(len(points), rank - len(sparse))], sparse)), False


def solve(
    data: Examples, landmarks: Array, width: float, penalty: float | None, tick: Callable[[], None]
) -> KernelSolution:
    """Fit at a penalty, or at the one with the least leave-one-out error."""
    raw, products = _diagonalise(data, landmarks, width, tick)
    total = raw.total_weight
    ridges = _PENALTIES * data.weights.mean() if penalty is None else np.array([penalty * total])
    inverses = 1 / (raw.precision[:, None] + ridges)
    rss, press = np.zeros((2, len(ridges)))
    for rows, kernels in raw.kernels(data.points):
        features, weights = kernels @ raw.rotation - raw.centre, data.weights[rows]
        resid = (data.response[rows, None] - raw.level) - features @ (products[:, None] * inverses)
        room = 1 - weights[:, None] * (features**2 @ inverses + 1 / total)
        rss += weights @ resid**2
        press += weights @ (resid / np.maximum(room, 1e-12)) ** 2
        tick()
    best = int(press.argmin())
    inverse = inverses[:, best]
    expansion = replace(raw, coef=products * inverse, precision=1 / inverse)
    edf, cv_rmse = 1 + float(raw.precision @ inverse), math.sqrt(press[best] / total)
    return KernelSolution(expansion, float(ridges[best] / total), edf, float(rss[best]), cv_rmse)


def best_width(data: Examples, penalty: float | None, tick: Callable[[], None]) -> float:
    """The width with the least leave-one-out error, on at most `TUNING_ROWS` rows."""
    data = data.take(in_order(data.points, data.response)[evenly(len(data.points), TUNING_ROWS)])
    landmarks, scores = landmarks_among(data.points, TUNING_RANK)[0], dict[float, float]()
    columns = data.points.shape[1]

    def best_with(*widths: float) -> float:
        scores.update({x: solve(data, landmarks, x, penalty, tick).cv_rmse for x in widths})
        return min(scores, key=scores.__getitem__)

    # Below the landmarks' spacing, no function can be drawn.
    width, narrowest = 8 * math.sqrt(columns), len(landmarks) ** (-1 / columns)
    while width > narrowest:
        best, width = best_with(width), width / 2
    return best_with(best * 2**0.5, best / 2**0.5)


def _kernels(points: Array, landmarks: Array, width: float) -> Iterator[tuple[slice, Array]]:
    step = max(256, _BLOCK_VALUES // max(len(landmarks), len(_PENALTIES)))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        yield rows, gaussian_kernel(points[rows], landmarks, width)


def _diagonalise(
    data: Examples, landmarks: Array, width: float, tick: Callable[[], None]
) -> tuple[Expansion, Array]:
    """The expansion before any penalty or coefficients, and its features times the response."""
    among = gaussian_kernel(landmarks, landmarks, width)
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(among, tol=_NEGLIGIBLE)
    landmarks, whiten = landmarks[pivots[:rank] - 1], invert(np.triu(factor[:rank, :rank]))
    total, level = float(data.weights.sum()), float(np.average(data.response, weights=data.weights))
    gram, sums, products = np.zeros((rank, rank)), np.zeros(rank), np.zeros(rank)
    for rows, kernels in _kernels(data.points, landmarks, width):
        root = np.sqrt(data.weights[rows])
        features = scipy.linalg.blas.dtrmm(1.0, whiten, kernels.T, trans_a=1, overwrite_b=1) * root
        gram += features @ features.T
        sums += features @ root
        products += features @ (root * (data.response[rows] - level))
        tick()
    squares, turn = np.linalg.eigh(gram - np.outer(sums, sums / total))
    rotation, centre, squares = whiten @ turn, sums @ turn / total, np.maximum(squares, 0)
    raw = Expansion(landmarks, width, rotation, centre, level, total, np.zeros(rank), squares)
    return raw, products @ turn
