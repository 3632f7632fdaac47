"""Terms that are constant within the levels of a later factor, such as sex beside subject.

The factor then loses a column to aliasing, and the term's coefficient merely compares the level
that was lost with the baseline. It would change if the levels were renamed, so it gets no test.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from formulae.core.estimates import Estimates
from formulae.design.sample import Sample
from formulae.design.terms.layout import Layout
from formulae.formula.terms import Term
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.rows import Rows, RowSource

_PILOT_ROWS = 2_000
_NEGLIGIBLE = 1e-10  # as a share of the variation between levels
_ROUNDING = 2e-15  # as a share of the values' size


def mark_confounded(estimates: Estimates, sample: Sample) -> tuple[Estimates, tuple[str, ...]]:
    """The estimates with such terms marked, and a caution for each factor that confounds any."""
    layout = sample.blueprint.layout
    if estimates.null_direction is None:
        return estimates, ()
    kept = estimates.kept[: len(layout.names)]
    marked = np.zeros(len(estimates.kept), bool)
    cautions = []
    for piece in layout.pieces:
        own = piece.columns.ravel()
        if len(piece.term.key) != 1 or not piece.factors or kept[own].all():
            continue
        earlier = {
            label: columns[kept[columns]]
            for label, columns in layout.columns.items()
            if kept[columns].any() and columns[0] < own[0]
        }
        inside = [x for x in earlier if _is_constant_within(sample.rows, earlier[x], int(own[0]))]
        affected = [*inside, *_interactions(layout, kept, piece.term, inside)]
        for label in affected:
            marked[estimates.terms[label]] = True
        if inside:
            factor = piece.term.label
            cautions.append(
                f"Each level of `{factor}` has one value of {_quoted(inside)}, so the data cannot "
                f"tell their effects apart, and the coefficients of {_quoted(affected)} have no "
                f"standard error. For a test, leave `{factor}` out and cluster the errors by it."
            )
    if not cautions:
        return estimates, ()
    marked &= estimates.kept
    centred = estimates.of_centred and replace(estimates.of_centred, confounded=marked)
    return replace(estimates, confounded=marked, of_centred=centred), tuple(cautions)


def _quoted(labels: list[str]) -> str:
    return listing(f"`{label}`" for label in labels)


def _interactions(layout: Layout, kept: BoolArray, factor: Term, inside: list[str]) -> list[str]:
    """Such as `sex:x`, which takes a column from `subject:x` as `sex` does from `subject`."""
    terms = {piece.term.label: piece.term for piece in layout.pieces}
    short = [
        term.key - factor.key
        for label, term in terms.items()
        if factor.key < term.key and not kept[layout.columns[label]].all()
    ]
    keys = {terms[label].key | rest for label in inside for rest in short}
    return [label for label, term in terms.items() if term.key in keys and label not in inside]


def _is_constant_within(source: RowSource, columns: IntArray, factor_column: int) -> bool:
    measure = partial(_ranges, columns, factor_column)
    for rows in (source.preview(_PILOT_ROWS), source):
        parts = np.array(rows.total(measure))
        least = parts[:, 0].min(axis=0)
        greatest = parts[:, 1].max(axis=0)
        seen = greatest[np.isfinite(greatest)]
        if (greatest - least > _NEGLIGIBLE * np.ptp(seen) + _ROUNDING * np.abs(seen).max()).any():
            return False
    return True


def _ranges(columns: IntArray, factor_column: int, rows: Rows) -> list[tuple[Array, Array]]:
    """The least and greatest value in each level of a generic combination of some columns."""
    cells, coding = next(s for s in rows.design.subterms if factor_column in s.columns).factor
    values = rows.design.select(columns) @ np.random.default_rng(0).uniform(1, 2, len(columns))
    least = np.full(coding.n_cells, np.inf)
    greatest = np.full(coding.n_cells, -np.inf)
    np.minimum.at(least, cells, values)
    np.maximum.at(greatest, cells, values)
    return [(least, greatest)]
