"""The axes of a reference grid: the values at which each predictor is held, and their nesting.

As in R's emmeans (Lenth), an axis is a column of the data rather than a term. A factor takes each
of its levels, as does a number with only two values; any other number is held at its mean, and
transformed afterwards.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.predictors import Predictor, bare_column
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.evaluation import Expression
from formulae.design.expressions.program import columns_read
from formulae.design.frames.values import DataColumn
from formulae.design.sample import Sample
from formulae.errors import DataError, FormulaError
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import called_name
from formulae.formula.terms import FACTORS
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import Array, IntArray

_PREVIEW_ROWS = 2000  # rows that nearly always show that a column is not binary, or not nested


@dataclass(frozen=True, eq=False)
class GridAxis:
    """The `levels` of a column, which `column` holds, or of a computed factor, which has none.

    A factor has each used row's `codes`, and the grid takes its `chosen` levels, or else all. If it
    is nested in `outer` factors, it takes only the levels that occur with theirs. Of all levels,
    the `baseline` comes first. They count alike in an average, unless the rows have `counts`.
    """

    levels: list[Any]
    column: DataColumn | None
    codes: IntArray | None = None
    chosen: IntArray | None = None
    outer: tuple[str, ...] = ()
    baseline: int = 0
    counts: Array | None = None

    @property
    def sequence(self) -> IntArray:
        """The positions of the levels that the grid takes, in the order that a trend follows."""
        return np.arange(len(self.levels)) if self.chosen is None else self.chosen

    @property
    def points(self) -> IntArray:
        """Those positions in the order of a table."""
        if self.chosen is not None or not self.baseline:
            return self.sequence
        return np.append(self.baseline, np.delete(self.sequence, self.baseline))


def _on_grid(blueprint: Blueprint) -> list[Expression]:
    """What a prediction reads, but for strata, and absorbed effects, which are averaged as is."""
    parts = filter(None, (*blueprint.formula.absorbed_parts, blueprint.formula.strata))
    left_out = [blueprint.program.parts[str(part.groups_label)] for part in parts]
    return [x for x in blueprint.fixed_predictors if x not in left_out]


def resolve(blueprint: Blueprint, name: str) -> str:
    """The axis that a user means by a column's name, or by a factor as the formula spells it."""
    columns = columns_read(_on_grid(blueprint))
    variables = {x: blueprint.program.encoded[x] for x in blueprint.equation_variables}
    if not isinstance(name, str):
        raise TypeError(f"Name a predictor by a string, not {name!r}.")
    if name in columns:
        return name
    try:
        label = parse_expression(name).text
    except FormulaError:
        label = name
    if label in variables:
        if column := bare_column(variables[label]):
            return column
        if blueprint.equation_variables[label].levels is not None:
            return label
    hint = suggestion(name, columns) or f"The predictors are {listing(columns) or 'none'}."
    raise ValueError(f"`{name}` is not a predictor of the model. {hint}")


def axes_of(sample: Sample, named: Collection[str], at: Mapping[str, Any]) -> dict[str, GridAxis]:
    """Every axis, the outer before those nested in them. `named` are those that stay apart."""
    blueprint = sample.blueprint
    values = sample.observations.values
    expressions = blueprint.program.encoded
    factors = {x: v.levels for x, v in blueprint.equation_variables.items() if v.levels is not None}
    predictors = {x: Predictor.of(sample, x) for x in columns_read(_on_grid(blueprint))}
    axes = {name: _column_axis(predictor) for name, predictor in predictors.items()}
    computed = {
        label: GridAxis(list(levels), None, values[label])
        for label, levels in factors.items()
        if label in named or label in at or _stands_alone(expressions[label], levels, axes, at)
        if not bare_column(expressions[label])
    }
    others = [x for x in _on_grid(blueprint) if x.node.text not in computed]
    for name in axes.keys() - {*columns_read(others), *at}:
        if name in named:
            own = listing(repr(x) for x in computed if name in columns_read([expressions[x]]))
            raise ValueError(f"The model sees `{name}` only through a factor. Ask for {own}.")
        # The model does not see this value, so any will do that the formula can take.
        axes[name] = GridAxis([None], predictors[name].column.take(slice(1)))
    axes |= computed
    for label, levels in factors.items():
        name = bare_column(expressions[label]) or label
        contrast = blueprint.equation_variables[label].contrast
        has_baseline = contrast.kind == "Treatment" and contrast.baseline is not None
        if has_baseline and name in axes and axes[name].levels == list(levels):
            axes[name] = replace(axes[name], baseline=contrast.left_out(levels, label))
    axes |= {x: _held(x, axes[x], predictors.get(x), given) for x, given in at.items()}
    return _nested(blueprint, axes)


def with_counts(axes: dict[str, GridAxis], sample: Sample) -> dict[str, GridAxis]:
    """The axes, with what each row counts in a proportional average: nothing, off the grid."""
    rows = sample.observations.rows
    counts = rows.weigh(np.ones(rows.n_rows))
    for axis in axes.values():
        if axis.codes is not None and axis.chosen is not None:
            counts *= np.isin(axis.codes, axis.chosen)
    if not counts.any():
        raise DataError('No row has the levels in at=. Choose others, or weights="equal".')
    return {
        x: axis if axis.codes is None else replace(axis, counts=counts) for x, axis in axes.items()
    }


def read_by(expression: Expression, axes: Mapping[str, GridAxis]) -> list[str]:
    """The axes that a variable or an offset depends on."""
    label = expression.node.text
    return [label] if label in axes and axes[label].column is None else columns_read([expression])


def _stands_alone(
    expression: Expression,
    levels: tuple[Any, ...],
    axes: Mapping[str, GridAxis],
    at: Collection[str],
) -> bool:
    """Whether a computed factor, such as `cut(x, 3)`, needs an axis to reach all its levels.

    A bare condition, such as `I(x > 3)`, is a function of the number like any other.
    """
    is_condition = levels == (False, True) and called_name(expression.node) not in FACTORS
    held = [x for x in columns_read([expression]) if axes[x].codes is None and x not in at]
    return bool(held) and not is_condition


def _column_axis(predictor: Predictor) -> GridAxis:
    places = predictor.places
    levels = predictor.levels
    is_whole = predictor.column.missing is None
    if levels is not None:
        column = predictor.at(np.arange(len(levels), dtype=float))
        return GridAxis(list(levels), column, places.astype(np.int32) if is_whole else None)
    if (
        is_whole
        and len(pd.unique(places[:_PREVIEW_ROWS])) <= 2
        and len(ends := pd.unique(places)) == 2
    ):
        codes = (places == ends.max()).view(np.int8)
        return replace(_at_numbers(predictor, np.sort(ends)), codes=codes)
    return _at_numbers(predictor, np.array([predictor.mean]))


def _at_numbers(predictor: Predictor, places: Array) -> GridAxis:
    column = predictor.at(places)
    values = column.value.tolist()
    return GridAxis(
        [int(x) if isinstance(x, float) and x.is_integer() else x for x in values], column
    )


def _held(name: str, axis: GridAxis, predictor: Predictor | None, given: Any) -> GridAxis:
    """An axis at the values that the user chose."""
    if not (values := pd.Series(given).drop_duplicates().tolist()):
        raise ValueError(f"at= needs at least one value for `{name}`.")
    if predictor is None:  # a computed factor
        predictor = Predictor(name, DataColumn(None), np.empty(0), tuple(axis.levels))
    places = np.array([predictor.place_of(value) for value in values])
    if predictor.levels is None:
        return _at_numbers(predictor, places)
    return replace(axis, chosen=places.astype(int))


def _nested(blueprint: Blueprint, axes: dict[str, GridAxis]) -> dict[str, GridAxis]:
    """Find the factors that are nested in others, in the data or by the formula."""
    codes = {x: a.codes for x, a in axes.items() if a.codes is not None and len(a.levels) > 1}
    reads = {x: read_by(e, axes) for x, e in blueprint.program.variables.items()}
    reads = {x: own if len(own) == 1 else [] for x, own in reads.items()}  # I(a * b) nests nothing
    present = *blueprint.formula.terms, *blueprint.formula.implied  # as strata imply their factor
    terms = [{x for label in term.key for x in reads.get(label, ())} for term in present]
    partners = {x: set.intersection(*[t for t in terms if x in t] or [set()]) for x in codes}
    outer: dict[str, set[str]] = {name: set() for name in axes}
    for name, own in codes.items():
        for other in (other for other in codes if other != name and name not in outer[other]):
            by_formula = other in partners[name] and name not in partners[other]
            if by_formula or _determines(own, codes[other], len(axes[name].levels)):
                outer[name] |= {other} | outer[other]
                for inner in (x for x in codes if name in outer[x]):
                    outer[inner] |= outer[name]
    order = TopologicalSorter(outer).static_order()
    return {x: replace(axes[x], outer=tuple(y for y in axes if y in outer[x])) for x in order}


def _determines(inner: IntArray, outer: IntArray, n_levels: int) -> bool:
    """Whether each level of one factor occurs with only one level of another."""
    table = np.empty(n_levels, outer.dtype)
    for rows in (slice(_PREVIEW_ROWS), slice(None)):
        table[inner[rows]] = outer[rows]
        if (table[inner[rows]] != outer[rows]).any():
            return False
    return True
