"""A model's variables as points, between which distances mean something."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from formulae.analysis.goodness_of_fit import NO_F_TEST, noise_line
from formulae.core.responses import less_offset
from formulae.design.inputs import Input, Inputs, variable_columns
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.errors import DataError, FormulaError
from formulae.fits.fit import Fit
from formulae.fits.model import Model
from formulae.messages import counted
from formulae.numerics.arrays import Array
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.windows import GaussianWindow, Tricube
from formulae.report import Block, Text, frame_table

MIN_ROWS = 3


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


def check_predictors(model: Model, most: int, instead: str) -> None:
    """Refuse a formula that has no numeric response, no predictor or too many columns."""
    model.require_numeric_response()
    blueprint = model.sample.blueprint
    backend = model.backend
    if not (count := len(space_columns(model.sample))):
        raise FormulaError(f"`{backend}` needs a predictor after the `~`.")
    if not blueprint.formula.intercept:
        raise FormulaError(f"`{backend}` always fits a level: take the 0 or -1 out of the formula.")
    if count > most:
        raise DataError(
            f"`{backend}` takes at most {most:,} columns, but the predictors have {count:,}. "
            f"Use {instead}."
        )
    if model.sample.nobs < MIN_ROWS:
        rows = counted(model.sample.nobs, "row")
        raise DataError(f"`{backend}` needs at least {MIN_ROWS} rows, and has {rows}.")


@dataclass(frozen=True, eq=False, repr=False)
class SpaceFit(Fit):
    """A surface over a space, plus Gaussian noise."""

    space: Inputs

    public: ClassVar[tuple[str, ...]] = ("rss", "sigma", "edf", "df_resid", "cv_rmse")
    lacks = NO_F_TEST

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    @property
    @abstractmethod
    def sigma(self) -> float:
        """The residual standard error."""

    @property
    @abstractmethod
    def df_resid(self) -> float:
        """The residual degrees of freedom."""

    @property
    @abstractmethod
    def cv_rmse(self) -> float:
        """The error of fits that each leave out the row that they predict."""

    def _fit_blocks(self, sizes: dict[str, float]) -> list[Block]:
        """How well the surface fits, and how flexible it is."""
        figures = {"Leave-one-out RMSE": self.cv_rmse, "Observations": self.nobs, **sizes}
        known = {name: value for name, value in figures.items() if not math.isnan(value)}
        frame = pd.DataFrame(known, [self.model.response.label])
        return [frame_table(frame), Text([noise_line(self.sigma, self.df_resid)])]

    def _points(self, observations: Observations) -> Array:
        return np.ascontiguousarray(self.space.matrix(observations))

    def _with_offset(self, values: Array, observations: Observations) -> Array:
        offset = observations.rows.offset
        return values if offset is None else values + offset
