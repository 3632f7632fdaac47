"""A fit's columns as axes to move along, and made-up or changed rows at chosen places on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.evaluation import Expression, Read, present
from formulae.design.expressions.lags import lags_in
from formulae.design.expressions.program import columns_read
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import DataColumn, as_factor, as_numbers, is_factor, take
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.design.terms.variables import MISSING, Encoded, Variable
from formulae.errors import DataError
from formulae.formula.syntax import called_name
from formulae.formula.terms import FACTORS
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.report import format_number


@dataclass(frozen=True, eq=False)
class Predictor:
    """A column on the used rows.

    `places` are its numbers, its days from 1970 or the codes of its `levels`; NaN where missing.
    `frequencies` are those of the rows, if they have any.
    """

    name: str
    column: DataColumn
    places: Array
    levels: tuple[Any, ...] | None = None
    frequencies: Array | None = None

    @classmethod
    def of(cls, sample: Sample, name: str) -> Self:
        """A column of the sample's data, which has levels if the model sees it as a factor."""
        frame = sample.held_frame
        kept = sample.observations.kept
        lag = lags_in(sample.blueprint.program.predictors).get(name)
        if lag is None and name not in frame:
            raise DataError(f"The data has no column `{name}`. {frame.hint(name)}")
        column = frame[name] if lag is None else lag.column(sample.blueprint.run(frame))
        column = column if kept is None else column.take(kept)
        found = cls.of_column(sample.blueprint, name, column)
        return replace(found, frequencies=sample.observations.rows.frequencies)

    @classmethod
    def of_column(
        cls, blueprint: Blueprint, name: str, column: DataColumn, *, is_grouping: bool = False
    ) -> Self:
        """A column on any rows. One that `is_grouping` has its own values for levels."""
        declared = None if is_grouping else declared_factor(blueprint, name)
        if declared is None and not (is_grouping or is_factor(column.value)):
            places = as_numbers(column.value, name)
            missing = column.missing
            return cls(
                name, column, places if missing is None else np.where(missing, np.nan, places)
            )
        if declared is None:
            factor = as_factor(column.value, name)
            used = factor[np.flatnonzero(factor.codes >= 0)]
            used = replace(used, declared=True, is_grouping=is_grouping)
            declared = Variable.of_factor(name, used, len(used))
        codes = _codes(declared, column)
        return cls(name, column, np.where(codes < 0, np.nan, codes), declared.levels)

    def codes_of(self, column: DataColumn) -> IntArray:
        """The codes of this factor on other rows; negative where missing or unknown."""
        return _codes(Variable(self.name, levels=self.levels), column)

    @cached_property
    def known(self) -> Array:
        """The places that are not missing."""
        known = self.places if self.column.missing is None else self.places[~self.column.missing]
        if not len(known):
            raise DataError(f"`{self.name}` is missing in every row that the model used.")
        return known

    @property
    def counts(self) -> Array | None:
        """How often each of the `known` places occurs; None for once."""
        missing = self.column.missing
        return take(self.frequencies, present(missing)) if self.frequencies is not None else None

    @property
    def mean(self) -> float:
        """The mean of the observations."""
        return float(np.average(self.known, weights=self.counts))

    @cached_property
    def spread(self) -> float:
        """The column's scale: the interquartile range of its distinct values, or else 1."""
        return float(np.ptp(np.quantile(np.unique(self.known), [0.25, 0.75]))) or 1.0

    @property
    def time_kind(self) -> str:
        """Numpy's "M" for dates and "m" for durations; otherwise empty."""
        return self.column.value.dtype.kind if isinstance(self.column.value, pd.Series) else ""

    @cached_property
    def typical(self) -> float:
        """The commonest level, or the lower median: either is a value that some row has."""
        if self.levels is not None:
            return float(np.bincount(self.known.astype(int), self.counts).argmax())
        return float(np.quantile(self.known, 0.5, method="inverted_cdf", weights=self.counts))

    def covers(self, place: float) -> bool:
        """Whether a place lies within the data's range."""
        return bool(self.known.min() <= place <= self.known.max())

    def place_of(self, value: Any) -> float:
        """Where a user's value lies."""
        if self.levels is not None:
            if value not in self.levels:
                known = listing(map(repr, self.levels))
                raise DataError(f"`{self.name}` has no level {value!r}. It has {known}.")
            return float(self.levels.index(value))
        if self.time_kind == "M":
            value = pd.Timestamp(value)
            value = value if value.tz else value.tz_localize(self.column.value.dt.tz)
        elif self.time_kind == "m":
            value = pd.Timedelta(value)
        elif isinstance(value, str):
            raise DataError(f"`{self.name}` cannot be set to {value!r}. Give a number.")
        if not np.isfinite(place := float(as_numbers(value, self.name))):
            raise DataError(f"`{self.name}` cannot be set to {value!r}. Give a finite value.")
        return place

    def at(self, places: Array) -> DataColumn:
        """A column like this one, with a row at each of some places."""
        if self.levels is not None:
            rows = np.full(len(self.levels), -1)
            used = np.flatnonzero(self.places >= 0)
            rows[self.places[used].astype(int)] = used
            if rows.min() < 0:  # new rows need not show every level
                return DataColumn.of(pd.Series(self.levels), self.name).take(places.astype(int))
            return self.column.take(rows[places.astype(int)])
        return DataColumn(self._times(places) if self.time_kind else places)

    def _times(self, places: Array) -> "pd.Series[Any]":
        elapsed = pd.Series(np.round(places * 86_400e6).astype("timedelta64[us]"))
        if self.time_kind == "m":
            return elapsed
        return elapsed + pd.Timestamp(0, unit="s", tz=self.column.value.dt.tz)

    def spell(self, place: float) -> str:
        """A place as the user would write it."""
        if self.levels is not None:
            return str(self.levels[int(place)])
        if self.time_kind:
            return str(self._times(np.array([place]))[0]).removesuffix(" 00:00:00")
        return format_number(place)


def _codes(variable: Variable, column: DataColumn) -> IntArray:
    codes = np.full(len(column.value), MISSING)
    rows = present(column.missing)
    if rows is None or len(rows):
        codes[slice(None) if rows is None else rows] = variable.encode(take(column.value, rows))
    return codes


def bare_column(expression: Expression) -> str | None:
    """The column that a variable is, bare or in `C()`."""
    while called_name(expression.node) in FACTORS and expression.arguments:
        expression = expression.arguments[0]
    return expression.function if isinstance(expression, Read) else None


def stratifying(blueprint: Blueprint) -> set[str | None]:
    """The columns that choose a baseline. A partial likelihood never compares their levels."""
    if not (blueprint.formula.absorbs_constant and (part := blueprint.formula.strata)):
        return set()
    return set(map(bare_column, blueprint.program.parts[str(part.groups_label)].arguments))


def declared_factor(blueprint: Blueprint, name: str) -> Variable | None:
    """The model's factor that is this very column, bare or in `C()`."""
    for label, variable in blueprint.equation_variables.items():
        if bare_column(blueprint.program.encoded[label]) == name and variable.levels is not None:
            return variable
    return None


def counterfactual(
    blueprint: Blueprint,
    columns: Mapping[str, DataColumn],
    *,
    codes: Mapping[str, Encoded] | None = None,
    base: Observations | None = None,
) -> Observations:
    """The observations on which some columns, and some computed factors, have the given values.

    Whatever does not read them is as in `base`, offsets included. Without a base, the `columns`
    are all that there are. The formula is evaluated again, so every transform and interaction
    follows the change.
    """
    program = blueprint.program
    codes = dict(codes or {})
    if base is None:
        changed = {label: program.encoded[label] for label in blueprint.equation_variables}
        count = max(map(len, (*codes.values(), *(x.value for x in columns.values()))), default=1)
        frame = made_up_frame(columns, count)
    else:
        every = program.variables | program.parts
        changed = {x: own for x, own in every.items() if columns.keys() & columns_read([own])}
        frame = base.frame.subset(columns_read(program.predictors), base.kept)
        frame.read.update(columns)
    changed = {label: own for label, own in changed.items() if label not in codes}
    check_follows(blueprint, [*changed.values(), *(program.offsets if base is None else ())])
    run = blueprint.run(frame)
    variables = blueprint.variables | blueprint.part_variables
    values = {label: blueprint.encode(variables[label], run, None) for label in changed} | codes
    if base is None:
        return blueprint.assemble(frame, None, values, None, program.offset(run, None))
    return with_values(blueprint, replace(base, frame=frame, kept=None), values)


def with_values(
    blueprint: Blueprint, base: Observations, values: Mapping[str, Encoded]
) -> Observations:
    """Observations in which some variables have other values."""
    values = {**base.values, **values}
    changed = blueprint.assemble(base.frame, base.kept, values, None, None).rows
    rows = replace(
        base.rows, design=changed.design, absorbed=changed.absorbed, equations=changed.equations
    )
    return replace(base, values=values, rows=rows, extrapolated=np.zeros(rows.n_rows, bool))


def check_follows(
    blueprint: Blueprint, expressions: Iterable[Expression], given: Iterable[str] = ()
) -> None:
    """Refuse to evaluate on changed rows what depends on the other rows, unless it is `given`."""
    parts = {part.node.text for expression in expressions for part in expression.walk()}
    if bound := min(parts & blueprint.scope.row_bound - set(given), default=None):
        raise DataError(
            f"`{bound}` depends on other rows than its own, so it cannot follow a change in one "
            "column. Compute it as a column first, or use a transform such as scale()."
        )


def readers(blueprint: Blueprint, name: str) -> list[Variable]:
    """The variables of a prediction that read a column."""
    variables = blueprint.variables | blueprint.part_variables
    return [variables[label] for label in blueprint.program.readers[name]]


def made_up_frame(columns: Mapping[str, DataColumn], count: int) -> Frame:
    """A frame of `count` rows that has these columns."""
    return Frame({name: name for name in columns}, pd.RangeIndex(count), None, dict(columns))
