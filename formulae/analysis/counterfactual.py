"""Rows that the data does not have: a grid, or the fitted rows with some columns changed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.evaluation import Expression
from formulae.design.expressions.program import columns_read
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import DataColumn
from formulae.design.observations import Observations
from formulae.design.terms.variables import Encoded, Variable
from formulae.errors import DataError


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


def check_follows(blueprint: Blueprint, expressions: Iterable[Expression]) -> None:
    """Refuse to evaluate on changed rows what depends on the other rows."""
    parts = {part.node.text for expression in expressions for part in expression.walk()}
    if bound := min(parts & blueprint.scope.row_bound, default=None):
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
