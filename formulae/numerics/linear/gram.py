"""The Gram matrix: weighted cross-products of a design and its response, a block at a time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Subterm
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.threads import blas_threads_for_pass


@dataclass(frozen=True, eq=False)
class Moments:
    """The mergeable summary of some rows: `gram` holds the cross-products of `[X y] - shift`.

    `ones` is the intercept's column, without which nothing is shifted.
    """

    gram: Array
    shift: Array
    ones: int | None
    total_weight: float
    min_weight: float

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.total_weight + other.total_weight
        shift = self.shift + (other.shift - self.shift) * (other.total_weight / (weight or 1))
        gram = self.gram + other.gram
        for part in (self, other) if self.ones is not None else ():
            moved = (part.shift - shift).nonzero()[0]
            change = (part.shift - shift)[moved]
            halfway = part.gram[self.ones].copy()
            halfway[moved] += part.total_weight * change / 2
            gram[moved] += np.outer(change, halfway)
            gram[:, moved] += np.outer(halfway, change)
        return Moments(gram, shift, self.ones, weight, min(self.min_weight, other.min_weight))


def moments(rows: Rows) -> Moments:
    """The one pass that a least-squares fit needs."""
    shift = rough_means(rows)
    min_weight = 1.0 if rows.weights is None else float(rows.weights.min(initial=np.inf))
    with np.errstate(over="ignore", invalid="ignore"):
        gram = cross_products(rows, shift)
    return Moments(gram, shift, rows.design.intercept, rows.total_weight, min_weight)


def check_finite(sum_of_squares: float) -> None:
    """Refuse data whose cross-products overflow."""
    if not math.isfinite(sum_of_squares):
        raise DataError("The model's columns are too large to square. Rescale the data.")


def column_sums(rows: Rows) -> Array:
    """The weighted sum of each column, `X'W1`."""
    return rows.design.transpose_times(rows.weigh(np.ones(rows.n_rows)))


def rough_means(source: RowSource) -> Array:
    """A shift for each column of `[X y]` that brings numeric columns near their weighted means.

    It is all zeros unless there is an intercept to absorb it.
    """
    rows = source.preview(256)
    design = rows.design
    weight = rows.total_weight
    shift = np.zeros(design.n_columns + 1)
    if design.intercept is not None and weight:
        columns, values = design.numeric
        shift[columns] = np.add.reduce(rows.weigh(values), axis=1)
        shift[-1] = np.add.reduce(rows.weigh(rows.response))
        shift /= weight
    return shift


def cross_products(rows: Rows, shift: Array) -> Array:
    """`Z'WZ` for `Z = [X y] - shift`, where only columns without a factor may be shifted."""
    columns, dense, grouped = rows.design.parts

    def blocks() -> Iterable[tuple[slice, Array]]:
        for where, block in dense.blocks(shift[columns], spare=1):
            np.subtract(rows.response[where], shift[-1], out=block[-1])
            yield where, block

    places = np.concatenate((columns, [rows.design.n_columns]))
    with blas_threads_for_pass(rows.n_rows, len(places)):
        return accumulate(blocks(), places, grouped, rows.weights)


def accumulate(
    blocks: Iterable[tuple[slice, Array]],
    places: IntArray,
    grouped: Sequence[Subterm],
    weights: Array | None,
) -> Array:
    """Cross-products of grouped subterms and of transposed dense blocks, which are overwritten.

    The dense columns stand at `places` in the result.
    """
    roots = None if weights is None else np.sqrt(weights)
    width = len(places)
    dense = np.zeros((width, width))
    by_row = np.zeros((0, width + 1))
    # Each cell's sums with the dense columns, and last with the subterm's own values.
    by_cell = [np.zeros((subterm.factor[1].n_cells, width + 1)) for subterm in grouped]
    for rows, block in blocks:
        if roots is not None:
            block *= roots[rows]
        dense += block.dot(block.T)  # `@` would hold the interpreter's lock, for a small result
        if not grouped:
            continue
        if len(by_row) != block.shape[1]:
            by_row = np.empty((block.shape[1], width + 1))
        by_row[:, :-1] = block.T
        for subterm, sums in zip(grouped, by_cell, strict=True):
            cells = indicators(subterm, rows, roots)
            by_row[:, -1] = cells.data
            sums += cells @ by_row
    if not grouped:
        return dense

    size = width + sum(len(subterm.columns) for subterm in grouped)
    gram = np.zeros((size, size))
    gram[np.ix_(places, places)] = dense
    for subterm, sums in zip(grouped, by_cell, strict=True):
        own = subterm.columns
        coding = subterm.factor[1]
        _set_symmetric(gram, own, places, coding.fold(sums[:, :-1]))
        if coding.is_dummy:
            gram[own, own] = coding.fold(sums[:, -1])
        else:
            gram[np.ix_(own, own)] = coding.fold(sums[:, -1:] * coding.columns)
    for a, b in combinations(grouped, 2):
        _set_symmetric(gram, a.columns, b.columns, _cross_table(a, b, weights))
    return gram


def indicators(subterm: Subterm, rows: slice, scale: Array | None) -> "scipy.sparse.csc_array":
    """A sparse cells-by-rows matrix that holds each row's value in its cell."""
    cells, coding = subterm.factor
    codes = cells[rows].astype(np.int32)
    values = subterm.values(rows, scale)
    starts = np.arange(len(codes) + 1, dtype=np.int32)
    entries = np.ones(len(codes)) if values is None else values
    return scipy.sparse.csc_array((entries, codes, starts), shape=(coding.n_cells, len(codes)))


def _cross_table(a: Subterm, b: Subterm, weights: Array | None) -> Array:
    a_cells, a_coding = a.factor
    b_cells, b_coding = b.factor
    pairs = np.multiply(b_cells, a_coding.n_cells, dtype=np.intp)
    pairs += a_cells
    values = a.values(slice(None), *b.numbers, weights)
    table = np.bincount(pairs, values, a_coding.n_cells * b_coding.n_cells).astype(float)
    return a_coding.fold(b_coding.fold(table.reshape(b_coding.n_cells, -1)).T)


def _set_symmetric(gram: Array, rows: IntArray, columns: IntArray, values: Array) -> None:
    gram[np.ix_(rows, columns)] = values
    gram[np.ix_(columns, rows)] = values.T
