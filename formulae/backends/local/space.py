"""A model's variables as points, between which distances mean something."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from formulae.analysis.goodness_of_fit import NO_F_TEST
from formulae.core.protocols import Fitted
from formulae.core.responses import less_offset
from formulae.design.inputs import Input, Inputs, variable_columns
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.errors import DataError, FormulaError
from formulae.fits.model import Model
from formulae.fits.offered import without_coefficients
from formulae.messages import counted
from formulae.numerics.arrays import Array
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.windows import GaussianWindow, Tricube
from formulae.report import Block, frame_table

MIN_ROWS = 3
CROSS_VALIDATED = " (by leave-one-out cross-validation)"
PUBLIC = ("rss", "sigma", "edf", "df_resid", "cv_rmse")
LACKS = {
    **without_coefficients(
        "A smoother fits one surface over all the predictors, with no coefficients.",
        effects='See plot_effect(), or predict(new, interval="confidence").',
        terms="Compare formulas with fm.cross_validate, or use fm.gam, which has a term for each.",
    ),
    **NO_F_TEST,
    "save": "A smoother predicts from its rows, which a saved fit never holds. Use pickle, or "
    "fm.gam, which can be saved.",
}


def space_of(sample: Sample, spread: Callable[[Array], float]) -> Inputs:
    """The variables, with numbers in units of their `spread` and an indicator for each level.

    Interactions add nothing: a surface over the variables has them all.
    """

    def measure(column: Array) -> tuple[float, float]:
        if np.ptp(column) == 0:
            return column[0], 1.0
        return column.mean(), spread(column - column.mean())

    return Inputs.unscaled(sample, space_columns(sample)).scaled_by(measure, sample.observations)


def space_columns(sample: Sample) -> tuple[Input, ...]:
    """The columns of all the variables."""
    variables = sample.blueprint.variables.values()
    return tuple(column for variable in variables for column in variable_columns(variable))


def smoother_of(
    space: Inputs, sample: Sample, window: Tricube | GaussianWindow, degree: int
) -> Smoother:
    """Local polynomials of a sample's rows, as points of a space."""
    points = space.matrix(sample.observations)
    rows = sample.observations.rows
    return Smoother.of(points, less_offset(rows), rows.weights, window, degree, space.is_numeric)


def copies_note(n_rows: int, n_distinct: int) -> list[str]:
    """What a summary says if some rows are copies of others."""
    note = (
        f"Only {n_distinct:,} of the {n_rows:,} rows are distinct. Copies add weight to the fit, "
        "but count once in cross-validation and in standard errors."
    )
    return [note] if n_distinct < n_rows else []


def check_predictors(model: Model, max_columns: int, instead: str) -> None:
    """Refuse a formula that has no numeric response, no predictor or too many columns."""
    model.require_numeric_response()
    blueprint = model.sample.blueprint
    backend = model.backend
    if not (count := len(space_columns(model.sample))):
        raise FormulaError(f"`{backend}` needs a predictor after the `~`.")
    if not blueprint.formula.intercept:
        raise FormulaError(f"`{backend}` always fits a level: take the 0 or -1 out of the formula.")
    if count > max_columns:
        raise DataError(
            f"`{backend}` takes at most {max_columns:,} columns, but the predictors have "
            f"{count:,}. Use {instead}."
        )
    if model.sample.nobs < MIN_ROWS:
        rows = counted(model.sample.nobs, "row")
        raise DataError(f"`{backend}` needs at least {MIN_ROWS} rows, and has {rows}.")


def with_offset(values: Array, observations: Observations) -> Array:
    """A surface's values on some rows, plus their offset."""
    offset = observations.rows.offset
    return values if offset is None else values + offset


def figures_table(fit: Fitted, cv_rmse: float, sizes: dict[str, float]) -> Block:
    """How well a surface fits, and how flexible it is."""
    figures = {"Leave-one-out RMSE": cv_rmse, "Observations": fit.nobs, **sizes}
    known = {name: value for name, value in figures.items() if not math.isnan(value)}
    return frame_table(pd.DataFrame(known, [fit.model.response.label]))
