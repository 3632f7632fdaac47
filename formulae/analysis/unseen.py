"""New rows unlike any that were fitted: those with unseen levels, and hidden extrapolation.

An unseen level stands at the average of the levels. A fit that is linear in its design reads the
averaged design, and so averages on the scale of its link. Any other predicts at each combination of
the levels, and its predictions are averaged.

Hidden extrapolation is a new row whose leverage is beyond that of every fitted row. Such a row lies
outside the smallest ellipsoid, in the shape of the fit's information, that holds all the fitted
rows, although each of its values may be within its own column's range.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from formulae.core.estimates import Inference
from formulae.core.protocols import (
    Differentiable,
    Fitted,
    HasLinearPredictor,
    HasStandardErrors,
    LeastSquares,
    Linearisation,
    Regression,
    Restrictable,
    supplies,
)
from formulae.design.observations import Observations
from formulae.errors import DataError, warn
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows

MAX_COMBINATIONS = 100_000
_BATCH_ROWS = 100_000
_ROUNDING = 1e-6


def reads_design(fit: Fitted) -> bool:
    """Whether a fit's coefficients multiply the columns of its design."""
    return supplies(fit, HasLinearPredictor) or supplies(fit, Restrictable)


def level_mean(fit: Fitted, compute: Callable[[Observations], Array], found: Observations) -> Array:
    """Something that has a row for each observation, at the average of any unseen levels."""
    if not found.averaged or reads_design(fit):
        return _checked(compute(found), found)
    count = 0
    total = np.zeros(())
    for batch in _at_each_level(fit, found):
        values = compute(batch)
        by_combination = values.reshape(-1, found.rows.n_rows, *values.shape[1:])
        total = total + by_combination.sum(axis=0)
        count += len(by_combination)
    return total / count


def _checked(values: Array, found: Observations) -> Array:
    if found.averaged and np.isnan(values).any():
        warn(
            f"The average over the levels of {listing(found.averaged)} is NaN on some rows, since "
            "the fit cannot estimate every level there, as with an empty cell or nested factors."
        )
    return values


def _at_each_level(fit: Fitted, found: Observations) -> Iterator[Observations]:
    """The rows, repeated for each combination of the levels of their averaged factors."""
    sizes = [len(fit.blueprint.variables[label].levels or ()) for label in found.averaged]
    if (count := math.prod(sizes)) > MAX_COMBINATIONS:
        raise DataError(
            f"The levels of {listing(found.averaged)} have {count:,} combinations, and "
            f'`{fit.model.backend}` averages over at most {MAX_COMBINATIONS:,}. Pass unseen="nan".'
        )
    n_rows = found.rows.n_rows
    for chosen in np.array_split(np.arange(count), min(count, count * n_rows // _BATCH_ROWS + 1)):
        rows = found.take(np.tile(np.arange(n_rows), len(chosen)))
        codes = np.unravel_index(chosen.repeat(n_rows), sizes)
        values = {**rows.values, **dict(zip(found.averaged, codes, strict=True))}
        batch = fit.blueprint.assemble(rows.frame, rows.kept, values, None, rows.rows.offset)
        yield replace(batch, extrapolated=rows.extrapolated)


def mean_with_errors(fit: HasStandardErrors, found: Observations) -> Inference:
    """A smoother's predictions. The mean of the levels' errors bounds the error of their mean."""
    if not found.averaged:
        return fit.mean_with_errors(found)

    def both(batch: Observations) -> Array:
        own = fit.mean_with_errors(batch)
        return np.column_stack((own.estimate, own.se))

    df = fit.mean_with_errors(found.take(np.arange(1))).df
    estimate, se = level_mean(fit, both, found).T
    return Inference(estimate, se, df)


def linearised(fit: Differentiable, found: Observations) -> list[Linearisation]:
    """The predictions on the scale of the link, with their Jacobian."""
    if not found.averaged or reads_design(fit):
        return [Linearisation(_checked(x, found), j) for x, j in fit.linearised(found)]
    link = fit.link

    def means_and_slopes(batch: Observations) -> Array:
        pairs = ((link.mean(x), j.times(link.slope(x)).dense()) for x, j in fit.linearised(batch))
        return np.stack([np.column_stack(pair) for pair in pairs], axis=1)

    linearisations = []
    for own in level_mean(fit, means_and_slopes, found).swapaxes(0, 1):
        values = link.predictor(own[:, 0])
        jacobian = Design.of(own[:, 1:]).times(1 / link.slope(values))
        linearisations.append(Linearisation(values, jacobian))
    return linearisations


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
