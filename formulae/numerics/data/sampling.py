"""Pilot samples: a fit to a few of many rows gives starting values for the fit to them all."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from formulae.numerics.arrays import IntArray
from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.rows import Rows, RowSource

MIN_STRIDE = 4  # a pilot sample of over a quarter of the rows costs more than it saves
_MIN_ROWS_PER_COLUMN = 20


def pilot_rows(source: RowSource, size: int, *, systematic: bool = False) -> Rows | None:
    """About `size` rows in memory, or None if a pilot fit would not save time.

    A `systematic` sample costs a pass, but is the same however the rows are partitioned.
    """
    if (stride := source.n_rows // size) < MIN_STRIDE:
        return None
    if systematic:
        rows = concatenate(source.total(lambda part: [every_nth(stride, part)]))
    else:
        rows = source.preview(size)
        rows = rows.take(np.arange(rows.n_rows))  # contiguous, for the passes to come
    is_useful = _MIN_ROWS_PER_COLUMN * rows.design.n_columns < rows.n_rows < source.n_rows / 2
    return rows if is_useful else None


def random_rows(n_rows: int, size: int) -> IntArray:
    """The positions in a simple random sample, for curves whose period a stride could match."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, size), replace=False)


def every_nth(stride: int, rows: Rows) -> Rows:
    """A part's share of every `stride`-th row of the whole source."""
    return rows.take(np.arange(-rows.start % stride, rows.n_rows, stride))


def concatenate(parts: Sequence[Rows]) -> Rows:
    """The rows of all the parts, one after another."""
    subterms = map(_joined_subterm, zip(*(part.design.subterms for part in parts), strict=True))
    design = Design(tuple(subterms), sum(part.n_rows for part in parts), parts[0].design.n_columns)
    names = (field.name for field in fields(Rows) if field.name not in ("design", "start"))
    return Rows(design, **{name: _joined(getattr(part, name) for part in parts) for name in names})


def _joined_subterm(parts: tuple[Subterm, ...]) -> Subterm:
    numbers = map(_joined, zip(*(part.numbers for part in parts), strict=True))
    return replace(parts[0], numbers=tuple(numbers), cells=_joined(part.cells for part in parts))


def _joined(vectors: Iterable[Any]) -> Any:
    present = [vector for vector in vectors if vector is not None]
    return np.concatenate(present) if present else None
