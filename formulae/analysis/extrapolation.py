"""Hidden extrapolation: new rows whose leverage is beyond that of every fitted row.

Such a row lies outside the smallest ellipsoid, in the shape of the fit's information, that holds
all the fitted rows, although each of its values may be within its own column's range.
"""

import math
from functools import partial

import numpy as np

from formulae.analysis.unseen import reads_design
from formulae.core.protocols import (
    Differentiable,
    Fitted,
    LeastSquares,
    Regression,
    Restrictable,
    supplies,
)
from formulae.design.observations import Observations
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.rows import Rows

_ROUNDING = 1e-6


def max_leverage(fit: Fitted) -> float:
    """The greatest leverage of a fitted row at a weight of one; infinite if it cannot be known."""
    if not (fit.sample.has_rows and supplies(fit, Differentiable) and reads_design(fit)):
        return math.inf
    return max(fit.sample.rows.total(partial(_greatest, fit)))


def extrapolated(
    fit: Fitted, limit: float, found: Observations, se: Array | None = None
) -> BoolArray:
    """Which rows lie outside a column's range, or have a leverage above a `limit`.

    The `se` of their linear predictor, if it is at hand, may save a pass over them.
    """
    if found.extrapolated is None:  # the fitted rows
        return np.zeros(found.rows.n_rows, bool)
    if not (math.isfinite(limit) and supplies(fit, Differentiable)):
        return found.extrapolated
    is_classical = supplies(fit, LeastSquares) and not fit.covariance.is_robust
    if se is not None and is_classical and fit.centred_estimates.scale > 0:
        leverage = (se / fit.centred_estimates.scale) ** 2
    else:
        leverage = _leverage(fit, found.rows)
    return found.extrapolated | (leverage > limit * (1 + _ROUNDING))


def _greatest(fit: Differentiable, rows: Rows) -> list[float]:
    return [float(_leverage(fit, rows).max(initial=0))]


def _leverage(fit: Differentiable, rows: Rows) -> Array:
    if supplies(fit, Regression):
        root = fit.solution.centred.root.inverse
    elif supplies(fit, Restrictable):
        root = fit.design_root.inverse
    else:
        root = fit.centred_estimates.root[: rows.design.n_columns]
    return fit.centre(rows).design.squared_norms(root)
