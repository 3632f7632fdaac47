"""One last pass over an additive model's rows: deviance, dispersion, R² and the basis check."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from formulae.numerics.additive.basis_check import Pattern, ResidualGrid, pattern
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.sampling import every_nth
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.working import mean_response

_ROUNDING = 1e-14
PATTERN_ROWS = 20_000  # enough to find any pattern that is large enough to matter


class AdditiveStatistics(NamedTuple):
    """`dispersion` is the estimate whatever the family, and `patterns` has one entry a grid."""

    deviance: float
    dispersion: float
    rsquared_adj: float
    patterns: list[Pattern]


def additive_statistics(
    source: RowSource,
    count: int,
    family: Family,
    coef: Array,
    df_resid: float,
    grids: Sequence[ResidualGrid],
) -> AdditiveStatistics:
    """The statistics of mgcv's summary, for `count` rows that have any weight.

    The dispersion is Fletcher's (2012, Biometrika 99, 230-237), and zero if only rounding is left.
    """
    stride = math.ceil(source.n_rows / PATTERN_ROWS)
    measure = partial(_sums, family, coef, mean_response(source), grids, stride)
    (deviance, pearson, skew, size), moments, cells = source.total(measure)
    if pearson <= _ROUNDING**2 * size:
        deviance = pearson = 0.0
    unexplained, whole = moments[1] - moments[0] ** 2 / count
    dispersion = pearson / df_resid / (1 + max(-0.9, skew / count))
    rsquared = 1 - unexplained / df_resid / (whole / (count - 1)) if whole > 0 else math.nan
    patterns = [pattern(sums, pearson / df_resid) for sums in cells]
    return AdditiveStatistics(
        max(float(deviance), 0.0), float(dispersion), float(rsquared), patterns
    )


def _sums(
    family: Family, coef: Array, mean: float, grids: Sequence[ResidualGrid], stride: int, rows: Rows
) -> tuple[Array, Array, tuple[Any, ...]]:
    y = rows.response
    eta = rows.linear_predictor(coef)
    skew = 0.0
    with np.errstate(all="ignore"):
        deviances, weights, resid = family.working(y, eta)
        mu = family.link.mean(eta)
        weights = rows.weigh(weights)
        if family.has_dispersion and family.name != "gaussian":
            slope = (family.variance(mu * (1 + 1e-5)) - family.variance(mu * (1 - 1e-5))) / 2e-5
            skews = slope / mu * (y - mu) / family.variance(mu)
            skew = float(skews.sum(where=np.isfinite(skews) & (weights > 0)))
    totals = np.array(
        [rows.weigh(deviances).sum(), (weights * resid) @ resid, skew, (weights * eta) @ eta]
    )
    errors = np.array([y - mu, y - mean]) * (1.0 if rows.weights is None else np.sqrt(rows.weights))
    moments = np.array([errors.sum(axis=1), np.einsum("ij,ij->i", errors, errors)])
    some = every_nth(stride, Rows(rows.design, resid, weights, start=rows.start))
    return totals, moments, tuple(grid.sums(some) for grid in grids)
