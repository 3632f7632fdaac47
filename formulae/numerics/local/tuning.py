"""Choose a local regression's window by leaving out one row, with its copies, at a time.

Many rows are first binned or sampled. Windows that are too narrow to be compared on the result
are then tried on all the rows, by the errors at a sample of them.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.copies import copies_among
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.training_points import TUNING_ROWS, TrainingPoints
from formulae.numerics.local.windows import GaussianWindow, Tricube

LEVEL_BANDWIDTH = 0.45  # at which a factor's levels borrow a little from each other
_ISOLATED = 0.02  # the share of rows, the farthest from any others, left out of the criterion
_TEST_ROWS = 500  # the sample whose errors compare windows on all the rows
_NARROWINGS = 1.6 ** -np.arange(30.0)
_CLEAR = 2.0  # standard errors

Width = TypeVar("Width", float, Array)


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """A smoother, and the `test_rows` among its rows whose left-out errors compare windows.

    `test_weights` holds each one's share in the criterion, and `fallback` its nearest neighbour's
    response, which predicts it when its window has too few other rows.
    """

    smoother: Smoother
    test_rows: IntArray
    test_weights: Array
    fallback: Array

    @classmethod
    def of(cls, like: Smoother, data: TrainingPoints, n_test_rows: int) -> "LeaveOneOut":
        """The cross-validation of a kind of smoother on some rows."""
        own = Smoother.of(
            data.points, data.response, data.weights, like.window, like.degree, like.sloped
        )
        own = replace(own, level=0.0)
        test_rows = TrainingPoints(own.points, own.response, own.weights).spread(n_test_rows)
        tree = scipy.spatial.KDTree(own.points, balanced_tree=False)
        gaps, nearest = map(np.asarray, tree.query(own.points[test_rows], min(4, len(test_rows))))
        other = np.where(nearest[:, 0] == test_rows, nearest[:, 1], nearest[:, 0])
        # A lone row's error is one of extrapolation, and would outweigh all the others.
        is_near = gaps[:, -1] <= np.quantile(gaps[:, -1], 1 - _ISOLATED, method="higher")
        test_weights = own.weights[test_rows] * is_near
        return cls(own, test_rows, test_weights / test_weights.sum(), own.response[other])

    def errors(self, window: Tricube | GaussianWindow, scales: Array | float = 1.0) -> Array:
        """Each test row's error when it is left out, with the columns divided by `scales`."""
        smoother = replace(self.smoother, points=self.smoother.points / scales, window=window)
        targets = smoother.points[self.test_rows]
        response = smoother.response[self.test_rows]
        is_long = len(smoother.points) > 10 * TUNING_ROWS
        fitted, _, leverage = (smoother.merged() if is_long else smoother).at(targets)
        one_less_hat = 1 - leverage * smoother.weights[self.test_rows]
        left_out = (response - fitted) / np.maximum(one_less_hat, 1e-3)
        return np.where(one_less_hat > 1e-3, left_out, response - self.fallback)


def _leave_one_outs(whole: Smoother) -> tuple[LeaveOneOut, LeaveOneOut | None, float]:
    """Cross-validation on the condensed rows, on all rows if they differ, and the widths' ratio.

    The ratio is the asymptotic one of the best width on all the rows to the best on a sample.
    """
    data = TrainingPoints(whole.points, whole.response, whole.weights)
    if (
        whole.copies is not None
        and (labels := copies_among(data.points, data.response)) is not None
    ):
        data = data.pooled(labels)
    few = LeaveOneOut.of(whole, data.condensed(), 2 * TUNING_ROWS)
    if len(data.points) <= TUNING_ROWS:
        return few, None, 1.0
    share = 1.0 if data.can_be_binned else TUNING_ROWS / len(data.points)
    bias_order = 4 if whole.degree == 2 else 2
    ratio = share ** (1 / (2 * bias_order + whole.points.shape[1]))
    return few, LeaveOneOut.of(whole, data, _TEST_ROWS), ratio


def best_span(smoother: Smoother, least: int, robust: bool, tick: Callable[[], None]) -> float:
    """The span of `least` rows or more with the least error: squared, or absolute if `robust`."""
    few, whole, ratio = _leave_one_outs(smoother)

    def losses(loo: LeaveOneOut, span: float) -> Array:
        tick()
        return np.asarray(loo.test_weights * abs(loo.errors(Tricube(span))) ** (1 if robust else 2))

    smallest = min(1.0, least / len(few.test_rows))
    best = _minimum(lambda span: losses(few, span).sum(), 1.0, smallest, 1.5)
    best *= math.pow(ratio, smoother.points.shape[1])
    if whole is None:
        return best
    spans = min(best / 1.6, smallest) * _NARROWINGS
    spans = spans[spans * len(whole.smoother.points) >= least]
    return _narrowed(partial(losses, whole), best, losses(whole, best), map(float, spans))[0]


def best_bandwidths(smoother: Smoother, tick: Callable[[], None]) -> Array:
    """Each standardised column's bandwidth: the best common to the numbers, then each alone."""
    few, whole, ratio = _leave_one_outs(smoother)
    sloped = smoother.sloped

    def losses(loo: LeaveOneOut, bandwidths: Array) -> Array:
        tick()
        return loo.test_weights * loo.errors(GaussianWindow(1.0), bandwidths) ** 2

    def spacing(loo: LeaveOneOut) -> float:
        return math.pow(len(loo.smoother.points), -1 / max(1, int(sloped.sum())))

    best = ratio * _search(lambda x: losses(few, x).sum(), sloped, 0.2 * spacing(few))
    if whole is None:
        return best
    least = losses(whole, best)
    alone = np.eye(len(sloped), dtype=bool)[sloped]
    for columns in [*alone, sloped] if len(alone) > 1 else alone:
        first = np.minimum(best / 1.6, 2 * spacing(few))
        factors = _NARROWINGS[first[columns].min() * _NARROWINGS > 0.5 / len(smoother.points)]
        narrower = (np.where(columns, first * factor, best) for factor in factors)
        best, least = _narrowed(partial(losses, whole), best, least, narrower)
    return best


def _search(score: Callable[[Array], float], sloped: BoolArray, smallest: float) -> Array:
    def common(bandwidth: float) -> Array:
        return np.where(sloped, bandwidth, LEVEL_BANDWIDTH)

    best = common(_minimum(lambda x: score(common(x)), 8.0, smallest, 2.0))
    least = score(best)
    for column in np.flatnonzero(~sloped | (len(sloped) > 1)):
        for factor in (3.0, 1 / 1.5):
            while smallest <= best[column] * factor <= 100:
                moved = np.where(np.arange(len(sloped)) == column, best * factor, best)
                if (found := score(moved)) >= least:
                    break
                best = moved
                least = found
    return best


def _narrowed(
    losses: Callable[[Width], Array], best: Width, least: Array, narrower: Iterable[Width]
) -> tuple[Width, Array]:
    """The best of ever narrower widths, with its losses. `best` yields only to a clear gain."""
    needed = _CLEAR
    for width in narrower:
        found = losses(width)
        gains = least - found
        se = math.sqrt(len(gains)) * gains.std()
        if gains.sum() > needed * se:
            best = width
            least = found
            needed = 0.0
        elif gains.sum() <= -needed * se:
            break
    return best, least


def _minimum(
    score: Callable[[float], float], largest: float, smallest: float, ratio: float
) -> float:
    """The best of a geometric sequence, refined twice. Ties go to the smoother fit."""
    scores: dict[float, float] = {}

    def best_with(candidates: Iterable[float]) -> float:
        scores.update({x: score(x) for x in candidates if smallest <= x <= largest})
        return min(scores, key=lambda x: (scores[x], -x))

    best = best_with(largest / ratio**k for k in range(40))
    for step in (ratio**0.5, ratio**0.25):
        best = best_with((best * step, best / step))
    return best
