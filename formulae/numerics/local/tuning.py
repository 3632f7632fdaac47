"""Choose a local regression's window by leaving out one row, with its copies, at a time.

Many rows are first condensed to a few stand-ins. Windows that are too narrow for these to judge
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
from formulae.numerics.local.examples import TUNING_ROWS, Examples
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.windows import GaussianWindow, Tricube

LEVEL_BANDWIDTH = 0.45  # at which a factor's levels borrow a little from each other
_ISOLATED = 0.02  # the share of rows, the farthest from any others, that do not judge a window
_JUDGES = 500  # the rows whose errors judge a window on all the rows
_NARROWINGS = 1.6 ** -np.arange(30.0)
_CLEAR = 2.0  # standard errors

Width = TypeVar("Width", float, Array)


@dataclass(frozen=True, eq=False)
class Trial:
    """A smoother, and the `judges` among its rows whose left-out errors compare windows.

    `say` is each one's share in the score, and `stand_in` its nearest neighbour's response, which
    predicts it when its window has too few other rows.
    """

    smoother: Smoother
    judges: IntArray
    say: Array
    stand_in: Array

    @classmethod
    def of(cls, like: Smoother, data: Examples, n_judges: int) -> "Trial":
        """The trial of a kind of smoother on some rows."""
        own = Smoother.of(
            data.points, data.response, data.weights, like.window, like.degree, like.sloped
        )
        own = replace(own, level=0.0)
        judges = Examples(own.points, own.response, own.weights).spread(n_judges)
        tree = scipy.spatial.KDTree(own.points, balanced_tree=False)
        gaps, nearest = map(np.asarray, tree.query(own.points[judges], min(4, len(judges))))
        other = np.where(nearest[:, 0] == judges, nearest[:, 1], nearest[:, 0])
        # A lone row's error is one of extrapolation, and would outweigh all the others.
        is_near = gaps[:, -1] <= np.quantile(gaps[:, -1], 1 - _ISOLATED, method="higher")
        say = own.weights[judges] * is_near
        return cls(own, judges, say / say.sum(), own.response[other])

    def errors(self, window: Tricube | GaussianWindow, stretch: Array | float = 1.0) -> Array:
        """Each judge's error when it is left out, with the columns divided by `stretch`."""
        smoother = replace(self.smoother, points=self.smoother.points / stretch, window=window)
        targets = smoother.points[self.judges]
        response = smoother.response[self.judges]
        is_long = len(smoother.points) > 10 * TUNING_ROWS
        fitted, _, leverage = (smoother.merged() if is_long else smoother).at(targets)
        room = 1 - leverage * smoother.weights[self.judges]
        left_out = (response - fitted) / np.maximum(room, 1e-3)
        return np.where(room > 1e-3, left_out, response - self.stand_in)


def _trials(whole: Smoother) -> tuple[Trial, Trial | None, float]:
    """The trial on the stand-ins, that on all rows if they differ, and the widths' ratio.

    The ratio is the asymptotic one of the best width on all the rows to the best on a sample.
    """
    data = Examples(whole.points, whole.response, whole.weights)
    if (
        whole.copies is not None
        and (labels := copies_among(data.points, data.response)) is not None
    ):
        data = data.pooled(labels)
    few = Trial.of(whole, data.condensed(), 2 * TUNING_ROWS)
    if len(data.points) <= TUNING_ROWS:
        return few, None, 1.0
    share = 1.0 if data.can_be_binned else TUNING_ROWS / len(data.points)
    bias_order = 4 if whole.degree == 2 else 2
    ratio = share ** (1 / (2 * bias_order + whole.points.shape[1]))
    return few, Trial.of(whole, data, _JUDGES), ratio


def best_span(smoother: Smoother, least: int, robust: bool, tick: Callable[[], None]) -> float:
    """The span of `least` rows or more with the least error: squared, or absolute if `robust`."""
    few, whole, ratio = _trials(smoother)

    def losses(trial: Trial, span: float) -> Array:
        tick()
        return np.asarray(trial.say * abs(trial.errors(Tricube(span))) ** (1 if robust else 2))

    smallest = min(1.0, least / len(few.judges))
    best = _least(lambda span: losses(few, span).sum(), 1.0, smallest, 1.5)
    best *= math.pow(ratio, smoother.points.shape[1])
    if whole is None:
        return best
    spans = min(best / 1.6, smallest) * _NARROWINGS
    spans = spans[spans * len(whole.smoother.points) >= least]
    return _narrowed(partial(losses, whole), best, losses(whole, best), map(float, spans))[0]


def best_bandwidths(smoother: Smoother, tick: Callable[[], None]) -> Array:
    """Each standardised column's bandwidth: the best common to the numbers, then each alone."""
    few, whole, ratio = _trials(smoother)
    sloped = smoother.sloped

    def losses(trial: Trial, bandwidths: Array) -> Array:
        tick()
        return trial.say * trial.errors(GaussianWindow(1.0), bandwidths) ** 2

    def spacing(trial: Trial) -> float:
        return math.pow(len(trial.smoother.points), -1 / max(1, int(sloped.sum())))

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

    best = common(_least(lambda x: score(common(x)), 8.0, smallest, 2.0))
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


def _least(score: Callable[[float], float], largest: float, smallest: float, ratio: float) -> float:
    """The best of a geometric sequence, refined twice. Ties go to the smoother fit."""
    scores: dict[float, float] = {}

    def best_with(candidates: Iterable[float]) -> float:
        scores.update({x: score(x) for x in candidates if smallest <= x <= largest})
        return min(scores, key=lambda x: (scores[x], -x))

    best = best_with(largest / ratio**k for k in range(40))
    for step in (ratio**0.5, ratio**0.25):
        best = best_with((best * step, best / step))
    return best
