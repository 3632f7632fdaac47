"""The table of two absorbed factors: the weight of the rows at each pair of their levels.

A table with few cells is dense. Any other is sparse, and keeps an entry for each row unless many
rows share a cell, since merging them takes a sort that costs as much as twenty products.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd, matmul
from typing import Any, TypeAlias

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import AbsorbedFactor, product
from formulae.numerics.threads import on_each, threads_for_rows

Table: TypeAlias = Any

_FEW_ROWS = 50_000
_MANY_LEVELS = 300_000  # beyond which effects outgrow the cache, and must be met in order
_PILOT_SHARE = 100  # one level in so many shows how often rows share a cell


def pair_table(first: AbsorbedFactor, second: AbsorbedFactor, weights: Array | None) -> Table:
    """The weighted products of one factor's columns of D with another's."""
    shape = first.n_levels, second.n_levels
    n_rows = len(first.codes)
    is_dense = shape[0] * shape[1] <= max(2 * n_rows, 4_000)

    def table(values: Array | None) -> Table:
        if is_dense and n_rows < _FEW_ROWS:  # where making a sparse array is most of the work
            cells = first.codes * shape[1] + second.codes
            return 1.0 * np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)
        values = np.ones(n_rows) if values is None else values
        found = scipy.sparse.coo_array((values, (first.codes, second.codes)), shape)
        return found.toarray() if is_dense else found

    grid = [
        [table(product(weights, own, other)) for other in (None, *second.slopes)]
        for own in (None, *first.slopes)
    ]
    found = grid[0][0]
    if first.slopes or second.slopes:
        found = np.block(grid) if is_dense else scipy.sparse.block_array(grid, format="coo")
    if is_dense:
        return found
    if n_rows < _FEW_ROWS or shape[0] > _MANY_LEVELS:
        return merged(found)
    pilot = corner(found, 1 + shape[0] // _PILOT_SHARE, shape[1])
    return merged(found) if 2 * merged(pilot).nnz <= pilot.nnz else found


def multiplier(table: Table) -> Callable[[Array], Array]:
    """What multiplies a table by some columns. Threads share the entries of a long one."""
    if (threads := threads_for_rows(table.size)) > 1 and isinstance(table, np.ndarray):
        return partial(_by_blocks, table, -(-max(table.shape) // threads))
    if threads == 1 or not _is_unmerged(table):
        return partial(matmul, table)
    parts = zip(*(np.array_split(x, threads) for x in (table.data, *table.coords)), strict=True)
    pieces = [scipy.sparse.coo_array((data, (i, j)), table.shape) for data, i, j in parts]
    return partial(_by_pieces, pieces)


def _by_pieces(pieces: list[Table], columns: Array) -> Array:
    products: list[Array] = on_each(lambda x: x @ columns, pieces, sum(x.nnz for x in pieces))
    return reduce(iadd, products)


def _by_blocks(table: Array, size: int, columns: Array) -> Array:
    """The product of a dense table, cut along its longer side."""
    cuts = [slice(start, start + size) for start in range(0, max(table.shape), size)]
    if len(table) < len(columns):
        products: list[Array] = on_each(lambda x: table[:, x].dot(columns[x]), cuts, table.size)
        return reduce(iadd, products)
    found = np.empty((len(table), columns.shape[1]))
    on_each(lambda x: np.matmul(table[x], columns, out=found[x]), cuts, table.size)
    return found


def _is_unmerged(table: Table) -> bool:
    return isinstance(table, scipy.sparse.coo_array)


def merged(table: Table) -> Table:
    """A table in compressed rows, with an entry for each cell that has weight."""
    found = scipy.sparse.csr_array(table)
    found.eliminate_zeros()
    return found


def corner(table: Table, n_rows: int, n_columns: int) -> Table:
    """The first rows and columns of a table."""
    if not _is_unmerged(table):
        return table[:n_rows, :n_columns]
    inside = np.flatnonzero(table.row < n_rows)
    inside = inside[table.col[inside] < n_columns]
    places = table.row[inside], table.col[inside]
    return scipy.sparse.coo_array((table.data[inside], places), (n_rows, n_columns))


def connected_sets(table: Table) -> tuple[Any, Any]:
    """The connected set of each row and of each column of a table, whose entries are the links."""
    table = merged(table)
    n_rows, n_columns = table.shape
    ends = np.pad(table.indptr, (0, n_columns), "edge")
    graph = scipy.sparse.csr_array(
        (table.data, table.indices + n_rows, ends), (n_rows + n_columns,) * 2
    )
    labels = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return labels[:n_rows], labels[n_rows:]


def factorising_work(matrix: Table) -> float:
    """A bound on the multiplications in factorising a symmetric matrix, from its envelope."""
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    places = np.argsort(order)
    entries = matrix.tocoo()
    widths = np.zeros(len(order), places.dtype)
    np.maximum.at(widths, entries.row, places[entries.row] - places[entries.col])
    return float(np.square(widths, dtype=float).sum())
