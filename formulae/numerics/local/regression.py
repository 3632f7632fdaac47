"""A local regression on all its rows: robust iterations, the noise, and the left-out error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.surface import Surface, interpolated

_REWEIGHTINGS = 3


@dataclass(frozen=True, eq=False)
class LocalRegression:
    """A fitted surface and its statistics. `cv_rmse` leaves out each row in turn.

    With L the smoother's matrix before any outliers are weighed down, `trace` is tr(L), `enp` is
    tr(L'L), and `df_resid` is tr((I - L)'(I - L)). A row and its copies count as one.
    """

    surface: Surface
    rss: float
    sigma: float
    trace: float
    enp: float
    df_resid: float
    cv_rmse: float


def regress(
    smoother: Smoother, exact: bool, robust: bool, tick: Callable[[], None]
) -> LocalRegression:
    """Fit at every row."""
    points = smoother.points
    weights = smoother.weights
    copies = np.ones(len(points)) if smoother.copies is None else smoother.copies
    once = weights / copies
    response = smoother.response + smoother.level

    def surface_of(changed: Smoother) -> Surface:
        return Surface(changed) if exact else interpolated(changed, tick)

    surface = surface_of(smoother)
    fitted, variance, leverage = surface.at(points, tick)
    resid = scatter = response - fitted
    trace = float(weights @ leverage)
    enp = float(once @ variance)
    one_less_hat = 1 - copies * weights * leverage
    with np.errstate(divide="ignore", invalid="ignore"):
        held_out = np.where(one_less_hat > 1e-8, resid / one_less_hat, np.nan)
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
    df = float(np.sum(1 / copies)) - 2 * trace + enp
    df = df if df > 1e-6 else 0.0
    sigma = math.sqrt(once @ scatter**2 / df) if df else math.nan
    cv_rmse = math.sqrt(weights @ held_out**2 / weights.sum()) if trust is None else math.nan
    return LocalRegression(surface, float(weights @ resid**2), sigma, trace, enp, df, cv_rmse)


def _pseudo_residuals(resid: Array, weights: Array, trust: Array) -> Array:
    """Residuals whose ordinary analysis suits a bisquare fit (Cleveland, Grosse and Shyu)."""
    scaled = resid * np.sqrt(weights)
    slopes = np.sqrt(trust) * (1 - 5 * (scaled / (6 * np.median(np.abs(scaled)) or 1)) ** 2)
    return trust * resid / slopes.mean()  # type: ignore[no-any-return]
