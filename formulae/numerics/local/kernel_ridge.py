"""Kernel ridge regression with a Gaussian kernel and a free intercept.

The function is a sum of kernels at some landmarks (Nyström's method), which is exact when they
are all the rows. If their kernel matrix is `R'R`, it is ridge regression on the features
`k(x) R⁻¹`, and one eigendecomposition serves every penalty.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.linear.triangular import invert, solve_transposed
from formulae.numerics.local.points import (
    distances,
    distinct,
    evenly,
    far_apart,
    gaussian_kernel,
    overshoot,
)
from formulae.numerics.local.training_points import TrainingPoints

TUNING_RANK = 300
_NEGLIGIBLE = 1e-12  # a landmark is redundant once the others explain all but this of its kernel
_BLOCK_VALUES = 500_000
_MAX_OVERSHOOT = 0.1  # between the rows, as a share of the responses' range
_PROBED_LANDMARKS = 20
_MAX_NARROWINGS = 8
_MIN_GAIN = 1e-3  # the share of the error for which the width is narrowed again
_PENALTIES = 10.0 ** np.arange(3, -6.1, -0.25)  # times the mean weight, on the sum of squares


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
        out = np.empty(len(points))
        dual_coef = self.rotation @ self.coef
        for rows, kernels in self.kernels(points):
            out[rows] = kernels @ dual_coef
        return out + (self.level - self.centre @ self.coef)

    def leverage(self, points: Array) -> Array:
        """The leverage of a row at each point, per unit of its weight."""
        out = np.empty(len(points))
        for rows, kernels in self.kernels(points):
            out[rows] = (kernels @ self.rotation - self.centre) ** 2 @ (1 / self.precision)
        return out + 1 / self.total_weight

    def unreached(self, points: Array) -> Array:
        """The share of each point's kernel that the landmarks do not span."""
        # A tiny penalty magnifies this difference, and `rotation`, an explicit inverse, leaves
        # 1e-10 of rounding in it. Substitution in the Cholesky factor leaves only the last digits.
        landmarks, factor = self._cholesky
        out = np.empty(len(points))
        for rows, kernels in _kernels(points, landmarks, self.width):
            out[rows] = 1 - np.sum(solve_transposed(factor, kernels.T) ** 2, axis=0)
        return np.maximum(out, 0)

    @cached_property
    def _cholesky(self) -> tuple[Array, Array]:
        return _pivoted_cholesky(self.landmarks, self.width)


@dataclass(frozen=True, eq=False)
class KernelSolution:
    """A function that minimises `rss / (2 total weight) + penalty |f|² / 2`.

    `cv_rmse` leaves out each row in turn. That cannot show whether the function `overshoots` the
    responses in a gap, as a wide kernel with a tiny penalty may, like a polynomial of high degree.
    """

    expansion: Expansion
    penalty: float
    edf: float
    rss: float
    cv_rmse: float
    overshoots: bool

    def __lt__(self, other: "KernelSolution") -> bool:
        return (self.overshoots, self.cv_rmse) < (other.overshoots, other.cv_rmse)


def landmarks_among(points: Array, rank: int) -> tuple[Array, bool]:
    """At most `rank` points, and whether they are all. Half follow the rows and half fill gaps."""
    points = distinct(points)[0]
    if len(points) <= rank:
        return points, True
    sparse = far_apart(points[evenly(len(points), 10 * rank)], rank // 2)
    return np.vstack((points[evenly(len(points), rank - len(sparse))], sparse)), False


def solve(
    data: TrainingPoints,
    landmarks: Array,
    width: float,
    penalty: float | None,
    tick: Callable[[], None],
) -> KernelSolution:
    """Fit at a penalty, or at the one with the least leave-one-out error and no overshoot."""
    raw, products = _diagonalise(data, landmarks, width, tick)
    total = raw.total_weight
    ridges = _PENALTIES * data.weights.mean() if penalty is None else np.array([penalty * total])
    inverses = 1 / (raw.precision[:, None] + ridges)
    rss, press = np.zeros((2, len(ridges)))
    for rows, kernels in raw.kernels(data.points):
        features = kernels @ raw.rotation - raw.centre
        weights = data.weights[rows]
        resid = (data.response[rows, None] - raw.level) - features @ (products[:, None] * inverses)
        one_less_hat = 1 - weights[:, None] * (features**2 @ inverses + 1 / total)
        rss += weights @ resid**2
        press += weights @ (resid / np.maximum(one_less_hat, 1e-12)) ** 2
        tick()
    probes = gaussian_kernel(_probes(landmarks), raw.landmarks, width) @ raw.rotation
    between = raw.level + (probes - raw.centre) @ (products[:, None] * inverses)
    overshoots = overshoot(between, data.response).max(axis=0) > _MAX_OVERSHOOT
    best = int(np.lexsort((press, overshoots))[0])
    inverse = inverses[:, best]
    expansion = replace(raw, coef=products * inverse, precision=1 / inverse)
    edf = 1 + float(raw.precision @ inverse)
    cv_rmse = math.sqrt(press[best] / total)
    penalty = float(ridges[best] / total)
    return KernelSolution(expansion, penalty, edf, float(rss[best]), cv_rmse, overshoots[best])


def tune(
    data: TrainingPoints, landmarks: Array, penalty: float | None, tick: Callable[[], None]
) -> KernelSolution:
    """Fit at the width with the least leave-one-out error.

    The width is chosen on fewer rows and landmarks. If that may have hidden some detail, it is
    then narrowed for as long as the whole fit gains.
    """
    few = data.condensed()
    few_landmarks = landmarks_among(few.points, TUNING_RANK)[0]
    pilot = _best_width(few, few_landmarks, penalty, tick)
    best = solve(data, landmarks, pilot.expansion.width, penalty, tick)
    lacked_rows = len(few.points) < len(data.points) and not data.can_be_binned
    lacked_landmarks = len(few_landmarks) < len(landmarks) and best.edf > len(few_landmarks) / 3
    for _ in range(_MAX_NARROWINGS if lacked_rows or lacked_landmarks else 0):
        narrower = solve(data, landmarks, best.expansion.width / 1.5, penalty, tick)
        if narrower.overshoots or narrower.cv_rmse > (1 - _MIN_GAIN) * best.cv_rmse:
            return min(best, narrower)
        best = narrower
    return best


def _best_width(
    data: TrainingPoints, landmarks: Array, penalty: float | None, tick: Callable[[], None]
) -> KernelSolution:
    columns = data.points.shape[1]

    def at(width: float) -> KernelSolution:
        return solve(data, landmarks, width, penalty, tick)

    # Below the landmarks' spacing, no function can be drawn.
    widths = 8 * math.sqrt(columns) / 2.0 ** np.arange(20)
    best = min(map(at, widths[widths > len(landmarks) ** (-1 / columns)].tolist()))
    return min(best, at(best.expansion.width * 2**0.5), at(best.expansion.width / 2**0.5))


def _probes(landmarks: Array) -> Array:
    """Points between the rows: midway between some landmarks, and all along the gaps among them."""
    ends = far_apart(landmarks, _PROBED_LANDMARKS)
    first, second = np.triu_indices(len(ends))
    start, stop = scipy.sparse.csgraph.minimum_spanning_tree(distances(ends, ends)).nonzero()
    along = np.linspace(ends[start], ends[stop], 12)[1:-1]
    return np.vstack(((ends[first] + ends[second]) / 2, *along))


def _kernels(points: Array, landmarks: Array, width: float) -> Iterator[tuple[slice, Array]]:
    step = max(256, _BLOCK_VALUES // max(len(landmarks), len(_PENALTIES)))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        yield rows, gaussian_kernel(points[rows], landmarks, width)


def _pivoted_cholesky(landmarks: Array, width: float) -> tuple[Array, Array]:
    """The landmarks that are not redundant, and the upper Cholesky factor of their kernels."""
    among = gaussian_kernel(landmarks, landmarks, width)
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(among, tol=_NEGLIGIBLE)
    return landmarks[pivots[:rank] - 1], np.triu(factor[:rank, :rank])


def _diagonalise(
    data: TrainingPoints, landmarks: Array, width: float, tick: Callable[[], None]
) -> tuple[Expansion, Array]:
    """The expansion before any penalty or coefficients, and its features times the response."""
    landmarks, factor = _pivoted_cholesky(landmarks, width)
    rank = len(landmarks)
    whiten = invert(factor)
    total = float(data.weights.sum())
    level = float(np.average(data.response, weights=data.weights))
    gram = np.zeros((rank, rank))
    sums = np.zeros(rank)
    products = np.zeros(rank)
    for rows, kernels in _kernels(data.points, landmarks, width):
        root = np.sqrt(data.weights[rows])
        features = scipy.linalg.blas.dtrmm(1.0, whiten, kernels.T, trans_a=1, overwrite_b=1) * root
        gram += features @ features.T
        sums += features @ root
        products += features @ (root * (data.response[rows] - level))
        tick()
    squares, eigenvectors = np.linalg.eigh(gram - np.outer(sums, sums / total))
    rotation = whiten @ eigenvectors
    centre = sums @ eigenvectors / total
    squares = np.maximum(squares, 0)
    raw = Expansion(landmarks, width, rotation, centre, level, total, np.zeros(rank), squares)
    return raw, products @ eigenvectors
