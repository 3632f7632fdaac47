"""A model's variables as points, between which distances mean something."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from formulae.backends.base import Model, ResponseFit
from formulae.backends.gaussian import noise_line
from formulae.design.blueprint import Blueprint
from formulae.design.contrasts import labels
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.errors import DataError, FormulaError, counted
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.local.polynomials import Smoother
from formulae.numerics.local.windows import Gaussian, Tricube
from formulae.numerics.rows import Rows
from formulae.report import Block, Text, frame_table

FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class Space:
    """Each column's name, `centre` and `unit`. A factor has an indicator for each level.

    Interactions add nothing: a surface over the variables has them all.
    """

    names: tuple[str, ...]
    centre: Array
    unit: Array
    is_numeric: BoolArray

    @classmethod
    def learn(cls, model: Model, spread: Callable[[Array], float]) -> Self:
        """Numbers are in units of their `spread`. Two levels of a factor lie about 1.4 apart."""
        blueprint, observations = model.sample.blueprint, model.sample.observations
        named = column_names(blueprint)
        centre, unit = np.zeros(len(named)), np.ones(len(named))
        columns = _columns(blueprint, observations)
        is_numeric = np.array([column.dtype != bool for column in columns])
        for place, column in enumerate(columns):
            if is_numeric[place]:
                is_constant = np.ptp(column) == 0
                centre[place] = column[0] if is_constant else column.mean()
                unit[place] = 1 if is_constant else spread(column - centre[place])
        return cls(named, centre, unit, is_numeric)

    def points(self, blueprint: Blueprint, observations: Observations) -> Array:
        """A point for each row."""
        points: Array = (
            np.column_stack(_columns(blueprint, observations)) - self.centre
        ) / self.unit
        return points

    def smoother(self, sample: Sample, window: Tricube | Gaussian, degree: int) -> Smoother:
        """Local polynomials of a sample's rows, as points of this space."""
        points, rows = self.points(sample.blueprint, sample.observations), sample.observations.rows
        return Smoother.of(points, less_offset(rows), rows.weights, window, degree, self.is_numeric)


def column_names(blueprint: Blueprint) -> tuple[str, ...]:
    """The names of a space's columns. A factor of two levels needs only one."""
    names = []
    for label, variable in blueprint.variables.items():
        if (levels := variable.levels) is not None:
            names += [f"{label}[{text}]" for text in labels(levels)[len(levels) == 2 :]]
        elif variable.width is not None:
            names += [f"{label}[{j}]" for j in range(variable.width)]
        else:
            names.append(label)
    return tuple(names)


def _columns(blueprint: Blueprint, observations: Observations) -> list[Array]:
    columns = []
    for label, variable in blueprint.variables.items():
        values = observations.values[label]
        if (levels := variable.levels) is not None:
            columns += [values == code for code in range(len(levels) == 2, len(levels))]
        else:
            columns += [values] if variable.width is None else list(values.T)
    return columns


def check_predictors(model: Model, most: int, instead: str) -> None:
    """Refuse a formula that has no numeric response, no predictor or too many columns."""
    model.require_numeric_response()
    blueprint, backend = model.sample.blueprint, model.backend
    if not (count := len(column_names(blueprint))):
        raise FormulaError(f"`{backend}` needs a predictor after the `~`.")
    if not blueprint.formula.intercept:
        raise FormulaError(f"`{backend}` always fits a level: take the 0 or -1 out of the formula.")
    if count > most:
        raise DataError(
            f"`{backend}` takes at most {most:,} columns, but the predictors have {count:,}. "
            f"Use {instead}."
        )
    if model.sample.nobs < FEWEST_ROWS:
        rows = counted(model.sample.nobs, "row")
        raise DataError(f"`{backend}` needs at least {FEWEST_ROWS} rows, and has {rows}.")


def less_offset(rows: Rows) -> Array:
    """What is left of the response for a surface to fit."""
    return rows.response if rows.offset is None else rows.response - rows.offset


@dataclass(frozen=True, eq=False, repr=False)
class SpaceFit(ResponseFit):
    """A surface over a space, plus Gaussian noise."""

    space: Space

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
        frame = pd.DataFrame(figures, [self.model.response.label]).dropna(axis=1)
        return [frame_table(frame), Text([noise_line(self.sigma, self.df_resid)])]

    def _points(self, observations: Observations) -> Array:
        return self.space.points(self.blueprint, observations)

    def _with_offset(self, values: Array, observations: Observations) -> Array:
        offset = observations.rows.offset
        return values if offset is None else values + offset
