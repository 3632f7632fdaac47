"""A local regression on all its rows: robust iterations, the noise, and cross-validation."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.local.points import evenly, in_order
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.surface import Surface, interpolated
from formulae.numerics.local.windows import Gaussian, Tricube

TUNING_ROWS = 2_000
_REWEIGHTINGS = 3
LEVEL_BANDWIDTH = 0.45  # at which a factor's levels borrow a little from each other
_ISOLATED = 0.02  # the share of rows, the farthest from any others, that do not judge a window


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted surface and its figures. `cv_rmse` leaves out each row in turn.

    With L the smoother's matrix before any outliers are weighed down, `trace` is tr(L), `enp` is
    tr(L'L), and `df_resid` is tr((I - L)'(I - L)).
    """

    surface: Surface
    rss: float
    sigma: float
    trace: float
    enp: float
    df_resid: float
    cv_rmse: float


def regress(smoother: Smoother, exact: bool, robust: bool, tick: Callable[[], None]) -> Regression:
    """Fit at every row."""
    points, weights, n_rows = smoother.points, smoother.weights, len(smoother.points)
    response = smoother.response + smoother.level

    def surface_of(changed: Smoother) -> Surface:
        return Surface(changed) if exact else interpolated(changed, tick)

    surface = surface_of(smoother)
    fitted, variance, leverage = surface.at(points, tick)
    resid = scatter = response - fitted
    trace, enp = float(weights @ leverage), float(weights @ variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        held_out = np.where(weights * leverage < 1 - 1e-8, resid / (1 - weights * leverage), np.nan)
    trust = None
    for _ in range(_REWEIGHTINGS * robust):
        if (scale := 6 * np.median(np.abs(resid))) <= 1e-9 * np.abs(smoother.response).mean():
            break  # most rows are fitted exactly, which leaves no scale to judge the rest by
        trust = np.maximum(1 - (resid / scale) ** 2, 0) ** 2
        surface = surface_of(replace(smoother, trust=trust))
        resid = response - surface.at(points, tick).value
    if trust is not None:
        pseudo = smoother.response - resid + _pseudo_residuals(resid, weights, trust)
        refit = surface_of(replace(smoother, response=pseudo, level=0.0))
        scatter = pseudo - refit.at(points, tick).value
    df = n_rows - 2 * trace + enp
    df = df if df > 1e-6 else 0.0
    sigma = math.sqrt(weights @ scatter**2 / df) if df else math.nan
    cv_rmse = math.sqrt(weights @ held_out**2 / weights.sum()) if trust is None else math.nan
    return Regression(surface, float(weights @ resid**2), sigma, trace, enp, df, cv_rmse)


def _pseudo_residuals(resid: Array, weights: Array, trust: Array) -> Array:
    """Residuals whose ordinary analysis suits a bisquare fit (Cleveland, Grosse and Shyu)."""
    scaled = resid * np.sqrt(weights)
    slopes = np.sqrt(trust) * (1 - 5 * (scaled / (6 * np.median(np.abs(scaled)) or 1)) ** 2)
    return trust * resid / slopes.mean()  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Trial:
    """Some of a smoother's rows, on which to compare windows by leaving out one row at a time.

    `say` is each row's share in the score, and `stand_in` its nearest neighbour's response, which
    predicts it when its window has too few other rows. `share` of all the rows are here.
    """

    smoother: Smoother
    say: Array
    stand_in: Array
    share: float

    @classmethod
    def of(cls, whole: Smoother) -> "Trial":
        """The trial on all the rows, or on `TUNING_ROWS` that are spread over them."""
        rows = in_order(whole.points, whole.response)[evenly(len(whole.points), TUNING_ROWS)]
        points, response, weights = whole.points[rows], whole.response[rows], whole.weights[rows]
        neighbours = scipy.spatial.KDTree(points).query(points, min(4, len(rows)))
        gaps, nearest = map(np.asarray, neighbours)
        other = np.where(nearest[:, 0] == np.arange(len(rows)), nearest[:, 1], nearest[:, 0])
        # A lone row's error is one of extrapolation, and would outweigh all the others.
        say = weights * (gaps[:, -1] <= np.quantile(gaps[:, -1], 1 - _ISOLATED, method="higher"))
        part = replace(whole, points=points, response=response, weights=weights, level=0.0)
        return cls(part, say / say.sum(), response[other], len(rows) / len(whole.points))

    def errors(self, window: Tricube | Gaussian, stretch: Array | float = 1.0) -> Array:
        """Each row's error when it is left out, with the columns divided by `stretch`."""
        smoother = replace(self.smoother, points=self.smoother.points / stretch, window=window)
        fitted, _, leverage = smoother.at(smoother.points)
        room = 1 - leverage * smoother.weights
        left_out = (smoother.response - fitted) / np.maximum(room, 1e-3)
        return np.where(room > 1e-3, left_out, smoother.response - self.stand_in)

    @property
    def narrowing(self) -> float:
        """The best width on all the rows over the best on these, by the asymptotic rate."""
        bias_order = 4 if self.smoother.degree == 2 else 2
        return float(self.share ** (1 / (2 * bias_order + self.smoother.points.shape[1])))


def best_span(trial: Trial, least: int, robust: bool, tick: Callable[[], None]) -> float:
    """The span of `least` rows or more with the least error: squared, or absolute if `robust`."""
    n_rows, columns = trial.smoother.points.shape

    def score(span: float) -> float:
        tick()
        return float(trial.say @ np.abs(trial.errors(Tricube(span))) ** (1 if robust else 2))

    smallest = min(1.0, least / n_rows)
    return _least(score, 1.0, smallest, 1.5) * math.pow(trial.narrowing, columns)


def best_bandwidths(trial: Trial, tick: Callable[[], None]) -> Array:
    """Each standardised column's bandwidth: the best common to the numbers, then each alone."""
    n_rows, columns = trial.smoother.points.shape

    def score(bandwidths: Array) -> float:
        tick()
        return float(trial.say @ trial.errors(Gaussian(1.0), bandwidths) ** 2)

    smallest = 0.2 * n_rows ** (-1 / max(1, int(trial.smoother.sloped.sum())))

    def common(bandwidth: float) -> Array:
        return np.where(trial.smoother.sloped, bandwidth, LEVEL_BANDWIDTH)

    best = common(_least(lambda x: score(common(x)), 8.0, smallest, 2.0))
    least = score(best)
    for column in np.flatnonzero(~trial.smoother.sloped | (columns > 1)):
        for factor in (3.0, 1 / 1.5):
            while smallest <= best[column] * factor <= 100:
                moved = np.where(np.arange(columns) == column, best * factor, best)
                if (found := score(moved)) >= least:
                    break
                best, least = moved, found
    return best * trial.narrowing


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
