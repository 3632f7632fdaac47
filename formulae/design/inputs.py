"""A formula's terms as the dense, standardised matrix that methods without coefficients use.

These methods have no intercept, so a factor needs no baseline: no level is special, and each gets
an indicator, or a code where the method can split on codes.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from formulae.design.blueprint import Blueprint
from formulae.design.frames.contrasts import labels
from formulae.design.frames.frame import Frame
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.design.terms.variables import MISSING, Variable
from formulae.errors import DataError
from formulae.numerics.arrays import Array, BoolArray, IntArray

MAX_VALUES = 250_000_000  # 2 GB

Measure: TypeAlias = Callable[[Array], tuple[float, float]]


@dataclass(frozen=True)
class Input:
    """One column: a variable's numbers, a `part` of its matrix, or else a column of the design.

    A factor's column numbers the levels that it `covers` from 1, and is 0 for any other level.
    Where the factor is missing, codes are 0 and the indicator of one level among several is NaN.
    """

    name: str
    variable: Variable | None
    part: int | None = None
    covers: range | None = None

    def read(self, observations: Observations) -> NDArray[Any]:
        """The column of a variable, in the data's units."""
        assert self.variable is not None
        values = observations.values[self.variable.label]
        if self.covers is None:
            return values if self.part is None else values[:, self.part]
        place = values.astype(np.intp) - self.covers.start + 1
        codes = np.where((place > 0) & (place <= len(self.covers)), place, 0)
        is_indicator = len(self.covers) == 1 < len(self.variable.levels or ())
        return np.where(values == MISSING, np.nan, codes) if is_indicator else codes


@dataclass(frozen=True, eq=False)
class Inputs:
    """The columns that a method sees, each less its `center` and divided by its `scale`."""

    columns: tuple[Input, ...]
    center: Array
    scale: Array

    @classmethod
    def of(cls, sample: Sample, levels_per_column: Callable[[int], int] = lambda _: 1) -> Self:
        """The unscaled columns of a sample, given how many of a factor's levels share a column."""
        return cls.unscaled(sample, tuple(_columns(sample.blueprint, levels_per_column)))

    @classmethod
    def unscaled(cls, sample: Sample, columns: tuple[Input, ...]) -> Self:
        """Some columns as they are, if the sample's rows of them fit in memory."""
        check_dense(sample.nobs, len(columns))
        return cls(columns, np.zeros(len(columns)), np.ones(len(columns)))

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self.columns]

    @property
    def is_numeric(self) -> BoolArray:
        """Which columns hold numbers, and not a factor's levels."""
        return np.array([column.covers is None for column in self.columns])

    def scaled_by(self, measure: Measure, rows: Observations) -> Self:
        """The columns, with the centre and scale that `measure` gives for each one's numbers."""
        pairs = zip(self.is_numeric, self.raw(rows).T, strict=True)
        center, scale = np.transpose([measure(x) if numeric else (0, 1) for numeric, x in pairs])
        return replace(self, center=center, scale=scale)

    def matrix(self, observations: Observations) -> Array:
        """The columns on some rows, as the method sees them."""
        return self.standardised(self.raw(observations))

    def points(self, observations: Observations) -> Array:
        """The same with each row contiguous, as suits distances."""
        return np.ascontiguousarray(self.matrix(observations))

    def raw(self, observations: Observations) -> Array:
        """The columns on some rows, in the data's units."""
        matrix = np.empty((observations.rows.n_rows, len(self.columns)), order="F")
        crossed = {}
        for place, column in enumerate(self.columns):
            if column.variable is None:
                crossed[place] = column.part
            else:
                matrix[:, place] = column.read(observations)
        if crossed:
            design = observations.rows.design.select(np.array(list(crossed.values())))
            matrix[:, list(crossed)] = design.dense()
        return matrix

    def standardised(self, raw: Array) -> Array:
        """Values in the data's units, as the method sees them."""
        return (raw - self.center) / self.scale


def variable_columns(variable: Variable, levels_per_column: int = 1) -> Iterator[Input]:
    """The columns of one variable."""
    if variable.levels is not None:
        yield from _factor_columns(variable, levels_per_column)
    elif variable.width is None:
        yield Input(variable.label, variable)
    else:
        yield from (Input(f"{variable.label}[{j}]", variable, j) for j in range(variable.width))


def indicators(variable: Variable, codes: Iterable[int]) -> list[Input]:
    """A column of 0 and 1 for each of some of a factor's levels."""
    names = labels(variable.levels or ())
    return [Input(f"{variable.label}[{names[j]}]", variable, covers=range(j, j + 1)) for j in codes]


def _columns(blueprint: Blueprint, levels_per_column: Callable[[int], int]) -> Iterator[Input]:
    layout = blueprint.layout
    for term in blueprint.formula.terms:
        if len(term.variables) > 1:
            yield from (Input(layout.names[j], None, int(j)) for j in layout.columns[term.label])
        else:
            variable = blueprint.variables[term.label]
            yield from variable_columns(variable, levels_per_column(len(variable.levels or ())))


def _factor_columns(variable: Variable, size: int) -> Iterator[Input]:
    names = labels(variable.levels or ())
    # Of two levels, one indicator says everything.
    for start in range(1 if (len(names), size) == (2, 1) else 0, len(names), size):
        covers = range(start, min(start + size, len(names)))
        shown = names[start] if len(covers) == 1 else f"{names[start]} to {names[covers[-1]]}"
        name = variable.label if size >= len(names) else f"{variable.label}[{shown}]"
        yield Input(name, variable, covers=covers)


def mean_and_sd(values: Array) -> tuple[float, float]:
    """The mean and standard deviation. A constant is centred exactly, and keeps its scale."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    return float(values.mean()), float(values.std(ddof=1))


def seeded_order(keys: list[NDArray[Any]], seed: int) -> IntArray:
    """A shuffle of the rows that depends on their values, and not on the order they came in."""
    # A continuous column or two settle the order, so the rest are seldom sorted.
    for count in (1, 2, 4, len(keys)):
        order = np.lexsort(keys[:count][::-1]) if count > 1 else np.argsort(keys[0])
        steps = [np.abs(np.diff(key[order])) > 0 for key in keys[:count]]  # NaN settles nothing
        if count >= len(keys) or np.any(steps, axis=0).all():
            break
    return np.random.default_rng(seed).permutation(order)


def check_dense(n_rows: int, n_columns: int) -> None:
    """Refuse a matrix that is too large to hold."""
    if n_rows * n_columns > MAX_VALUES:
        raise DataError(
            f"This method needs all {n_rows:,} rows by {n_columns:,} columns at once, and the "
            f"limit is {MAX_VALUES:,} values. Merge rare levels, or use fewer rows."
        )


def in_memory(data: Any) -> Frame:
    """The data of a method that needs all its rows at once. Dask is refused before it is read."""
    return Frame.of(data)
