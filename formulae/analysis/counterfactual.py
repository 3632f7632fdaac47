"""Rows that the data does not have: a grid, or the fitted rows with some columns changed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import DataColumn
from formulae.design.observations import Observations
from formulae.design.terms.variables import Encoded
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
    if bound := min(blueprint.scope.row_bound, default=None):
        raise DataError(
            f"`{bound}` depends on other rows than its own, so it cannot follow a change in one "
            "column. Compute it as a column first, or use a transform such as scale()."
        )
    changed = {
        label: expression
        for label, expression in program.variables.items()
        if label not in codes and (base is None or columns.keys() & columns_read([expression]))
    }
    if base is None:
        count = max(map(len, (*codes.values(), *(x.value for x in columns.values()))), default=1)
        frame = made_up_frame(columns, count)
    else:
        frame = base.frame.subset(columns_read(changed.values()), base.kept)
        frame.read.update(columns)
    run = blueprint.run(frame)
    values = {} if base is None else dict(base.values)
    for label in changed:
        values[label] = blueprint.encode(blueprint.variables[label], run, None, "raise")
    values |= codes
    if base is None:
        return blueprint.assemble(frame, None, values, None, program.offset(run, None))
    design = blueprint.layout.design(values, base.rows.n_rows)
    rows = replace(base.rows, design=design)
    return replace(base, values=values, rows=rows, extrapolated=np.zeros(rows.n_rows, bool))


def made_up_frame(columns: Mapping[str, DataColumn], count: int) -> Frame:
    """A frame of `count` rows that has these columns."""
    return Frame({name: name for name in columns}, pd.RangeIndex(count), None, dict(columns))
