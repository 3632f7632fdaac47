"""A block of rows that multiplies the coefficients of many models at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from formulae.numerics.arrays import Array, IntArray, Selection
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.penalised.hessian import combine

_WIDTH = 128  # about the values that a pass holds for each row, which must stay in the cache


@dataclass(frozen=True, eq=False)
class RowBlock:
    """The dense columns at `places` as a transposed `block`; `rows` has the grouped subterms."""

    block: Array
    places: IntArray
    rows: Rows

    def take(self, rows: Selection) -> "RowBlock":
        """Some of the rows."""
        return RowBlock(self.block[:, rows], self.places, self.rows.take(rows))

    def dense(self) -> Array:
        """All the columns, transposed."""
        if not self.rows.design.subterms:
            return self.block
        columns = self.rows.design.dense().T
        columns[self.places] = self.block
        return columns

    def predictors(self, coefs: Array) -> Array:
        """The linear predictor, with a row for each row of coefficients."""
        values = combine(coefs.take(self.places, axis=1), self.block)
        for subterm in self.rows.design.subterms:
            by_cell = subterm.factor[1].spread(coefs.T[subterm.columns])
            values += subterm.gather(slice(None), by_cell).T
        return values if self.rows.offset is None else np.add(values, self.rows.offset, out=values)

    def transpose_times(self, values: Array) -> Array:
        """`X'v` for each row v of `values`."""
        products = np.empty((len(values), self.rows.design.n_columns))
        products[:, self.places] = values @ self.block.T
        for subterm in self.rows.design.subterms:
            products[:, subterm.columns] = [subterm.sums(vector) for vector in values]
        return products

    def weights_without(self, folds: IntArray) -> Array:
        """For each of some folds, the rows' weights with zeros in that fold."""
        groups = np.zeros(self.rows.n_rows, int) if self.rows.groups is None else self.rows.groups
        return self.rows.weigh((groups != folds[:, None]).astype(float))

    def without(self, folds: IntArray, coefs: Array) -> tuple[Array, Array]:
        """`weights_without` some folds, and the predictors of a row of coefficients for each.

        A held-out row's predictor is zero, since an infinite one would spoil sums that omit it.
        """
        weights = self.weights_without(folds)
        return weights, np.where(weights > 0, self.predictors(coefs), 0)


def row_blocks(rows: Rows, shift: Array) -> Iterator[RowBlock]:
    """Blocks of rows with numeric columns less their shift. Each overwrites the one before."""
    places, dense, grouped = rows.design.parts
    rest = replace(rows, design=Design(grouped, rows.n_rows, rows.design.n_columns))
    for where, block in dense.blocks(shift[places], width=_WIDTH):
        yield RowBlock(block, places, rest.take(where))
