"""New rows with what was observed on them, to judge predictions by."""

from dataclasses import replace

import numpy as np

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.design.frames.frame import Frame
from formulae.design.frequencies import frequencies_in
from formulae.design.observations import Observations
from formulae.design.survival import own_strata
from formulae.errors import DataError, FormulaError
from formulae.numerics.data.rows import Rows


def absent_response(blueprint: Blueprint, frame: Frame) -> list[str]:
    """The columns of the response that a frame lacks."""
    response = blueprint.program.response
    assert response is not None
    known = blueprint.run(frame).frame
    return [name for name in columns_read([response]) if name not in known]


def observed_rows(blueprint: Blueprint, found: Observations, *, is_share: bool) -> Rows:
    """Some new rows with their response, which is NaN where it is missing or has no trials.

    The response `is_share` if it must lie between 0 and 1. Any strata are the rows' `groups`.
    """
    response = blueprint.response
    expression = blueprint.program.response
    assert response is not None
    assert expression is not None
    run = blueprint.run(found.frame)
    missing = expression.missing(run)
    gaps = np.zeros(found.rows.n_rows, bool) if missing is None else missing[found.positions]
    encoded = blueprint.encode(response, run, found.positions[~gaps], "nan")
    whole = np.zeros((len(gaps), *encoded.shape[1:]))
    whole[~gaps] = encoded
    rows = blueprint.rows_of(found.rows.design, whole, None, found.rows.offset)
    if blueprint.formula.strata:
        rows = replace(rows, groups=own_strata(blueprint, found))
    if blueprint.response_kind == "survival":
        return replace(rows, response=np.where(gaps[:, None], np.nan, whole))
    y = rows.response
    outside = (y < 0) if response.levels else ((y < 0) | (y > 1)) & is_share
    if outside.any():
        row = found.frame.label(found.positions[outside.argmax()])
        raise DataError(f"In row {row}, `{response.label}` is not one of the fit's classes.")
    return replace(rows, response=np.where(gaps | (rows.weigh(np.ones(1)) == 0), np.nan, y))


def weighted(blueprint: Blueprint, found: Observations, rows: Rows) -> tuple[Rows, list[str]]:
    """The rows under the model's weights and frequencies, and a note for any that they lack."""
    notes = []
    lacking = "The new rows lack the columns of {}=, so they are scored without them."
    if (expression := blueprint.program.weights) is not None:
        if all(name in found.frame for name in columns_read([expression])):
            weights = blueprint.new_weights(found.frame, found.kept, None)
            rows = replace(rows, weights=rows.weigh(np.nan_to_num(np.asarray(weights))))
        else:
            notes.append(lacking.format("weights"))
    try:
        frame = blueprint.with_frequencies(blueprint.run(found.frame)).frame
    except FormulaError:  # it names a column that is not there
        return rows, [*notes, lacking.format("freq_weights")]
    counts = frequencies_in(frame, found.kept) if blueprint.freq_weights else None
    return replace(found, rows=rows).occurring(counts).rows, notes
