"""Evenly spaced rows that are the same however the rows are split into parts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from formulae.numerics.data.design import Design, Strip
from formulae.numerics.data.rows import Rows, RowSource


def every_nth(stride: int, rows: Rows) -> Rows:
    """A part's share of every `stride`-th row of the whole source."""
    return rows.take(np.arange(-rows.start % stride, rows.n_rows, stride))


def thinned(source: RowSource, stride: int) -> Rows:
    """One pass: every `stride`-th row, in memory."""
    parts = source.total(lambda rows: [every_nth(stride, rows)])
    strips = (_strip(own) for own in zip(*(part.design.strips for part in parts), strict=True))
    design = Design(tuple(strips), sum(part.n_rows for part in parts), parts[0].design.n_columns)
    vectors = zip(*((part.response, part.weights, part.offset) for part in parts), strict=True)
    return Rows(design, *map(_joined, vectors))


def _strip(parts: tuple[Strip, ...]) -> Strip:
    numbers = map(_joined, zip(*(part.numbers for part in parts), strict=True))
    return replace(parts[0], numbers=tuple(numbers), cells=_joined(part.cells for part in parts))


def _joined(vectors: Iterable[Any]) -> Any:
    present = [vector for vector in vectors if vector is not None]
    return np.concatenate(present) if present else None
