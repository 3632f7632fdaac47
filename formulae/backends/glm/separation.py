"""Under separation, the terms and levels that cause it without help from any other."""

from functools import partial

import numpy as np

from formulae.design.blueprint import Blueprint
from formulae.design.frames.contrasts import labels
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows, RowSource


def separation_notes(
    blueprint: Blueprint, source: RowSource, terms: tuple[str, ...], *, is_binomial: bool
) -> list[str]:
    """Sentences on which levels have one outcome, and which numbers split the two classes."""
    levels = []
    numbers = []
    for piece in blueprint.layout.pieces:
        label = piece.term.label
        columns = piece.columns.ravel()
        if label not in terms:
            continue
        if len(piece.factors) == 1 and not piece.numbers:
            events, others = source.total(partial(_outcomes, int(columns[0])))
            is_pure = (events == 0) != ((others == 0) & is_binomial)
            names = np.array(labels(piece.factors[0][0].levels or ()), object)
            levels += [f"{label} = {name}" for name in names[is_pure]]
        elif is_binomial and len(columns) == 1 and len(terms) > 1:
            yes, no = source.total(partial(_extremes, columns))
            if yes and no and (min(yes) >= max(no) or min(no) >= max(yes)):
                numbers.append(f"`{label}`")
    what = "has only one outcome" if is_binomial else "is always zero"
    sentences = [
        (levels, f"The response {what} where {listing(levels, last='or')}."),
        (numbers, f"A threshold on {listing(numbers, last='or')} alone splits the classes."),
    ]
    return [sentence for found, sentence in sentences if found]


def _outcomes(column: int, rows: Rows) -> tuple[Array, ...]:
    """The weight of events and of non-events in each level of the factor at a column."""
    cells, coding = next(s for s in rows.design.subterms if s.columns[0] == column).factor
    events = rows.weigh(rows.response)
    others = rows.weigh(1 - rows.response)
    return tuple(np.bincount(cells, own, coding.n_cells).astype(float) for own in (events, others))


def _extremes(columns: IntArray, rows: Rows) -> tuple[list[float], ...]:
    """A column's least and greatest value among events, and among non-events."""
    x = rows.design.select(columns) @ np.ones(1)
    classes = (x[rows.weigh(share) > 0] for share in (rows.response, 1 - rows.response))
    return tuple([own.min(), own.max()] if len(own) else [] for own in classes)
