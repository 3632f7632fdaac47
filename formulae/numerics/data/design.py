"""A design matrix that is never built.

It is held as subterms, in patsy's sense: sets of columns that are a product of numeric vectors,
times the coding of a factor. `y ~ x + g + g:x`, where g has 2,000 levels, is four subterms, which
point at the data's own x and at g's integer codes:

    1        x        codes of g        x and the codes of g

Products with the matrix run over cache-sized blocks of rows. Narrow subterms are written into a
dense buffer for BLAS; wide ones stay grouped by their codes, as in a fixed-effects estimator.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulae.numerics.arrays import Array, BoolArray, IntArray, Selection

BLOCK_ROWS = 32_768  # on shorter blocks, threads wait for the interpreter more than they work
BLOCK_VALUES = 1_000_000  # wide blocks are shorter, to stay in the cache
JOINT_CELLS = 2_048  # the sums of this many cells stay in the cache
SMALL = 20_000  # values in a matrix below which grouping costs more than it saves
_CANCELLED = 1e-6  # a sum below this share of its terms has lost too many digits


@dataclass(frozen=True, eq=False)
class Coding:
    """How the cells of a factor, or of crossed factors, become columns.

    `columns` is the cell that each column indicates, or else a cells-by-columns contrast matrix.
    """

    n_cells: int
    columns: NDArray[Any]

    @property
    def is_dummy(self) -> bool:
        """Whether each column indicates one cell."""
        return self.columns.ndim == 1

    def fold(self, by_cell: Array) -> Array:
        """Turn sums with a row for each cell into sums with a row for each column."""
        sums: Array = by_cell[self.columns] if self.is_dummy else self.columns.T @ by_cell
        return sums

    def spread(self, by_column: Array) -> Array:
        """Turn coefficients with a row for each column into their effect on each cell."""
        if not self.is_dummy:
            return np.asarray(self.columns @ by_column)
        by_cell = np.zeros((self.n_cells, *by_column.shape[1:]))
        by_cell[self.columns] = by_column
        return by_cell

    def cross(self, other: "Coding") -> "Coding":
        """The coding of two factors' interaction, this one's cells varying fastest."""
        n_cells = self.n_cells * other.n_cells
        if self.is_dummy and other.is_dummy:
            return Coding(n_cells, np.add.outer(other.columns * self.n_cells, self.columns).ravel())
        return Coding(n_cells, np.kron(other.matrix(), self.matrix()))

    def beside(self, other: "Coding") -> "Coding":
        """Both codings' columns, on the combinations of their cells, this one's varying fastest."""
        own = np.tile(self.matrix(), (other.n_cells, 1))
        others = other.matrix()
        return Coding(len(own), np.hstack((own, others.repeat(self.n_cells, axis=0))))

    def matrix(self) -> Array:
        """The contrast matrix, a row for each cell."""
        return self.spread(np.eye(self.columns.shape[-1]))


@dataclass(frozen=True, eq=False)
class Subterm:
    """The `columns` of a design that are the product of `numbers`, times the coding of `cells`.

    Centred numbers keep the rounding error of their data: `coarseness` times the usual.
    """

    columns: IntArray
    numbers: tuple[Array, ...] = ()
    cells: IntArray | None = None
    coding: Coding | None = None
    coarseness: float = 1.0

    @property
    def factor(self) -> tuple[IntArray, Coding]:
        """The cells and coding of a subterm that has them."""
        assert self.cells is not None
        assert self.coding is not None
        return self.cells, self.coding

    def values(self, rows: Selection, *more: Array | None) -> Array | None:
        """The product of the numbers and of `more` on some rows; None stands for ones."""
        parts = [part[rows] for part in (*self.numbers, *more) if part is not None]
        return reduce(np.multiply, parts) if parts else None

    def times(self, vector: Array | None) -> Array:
        """The product of the numbers and a vector, which are not both just ones."""
        values = self.values(slice(None), vector)
        assert values is not None
        return values

    def write(self, rows: slice, out: Array, shift: float = 0.0) -> None:
        """Write some rows into `out`, which is transposed; a numeric column less `shift`."""
        values = self.values(rows)
        if self.coding is None:
            np.subtract(1.0 if values is None else values, shift, out=out[self.columns[0]])
            return
        cells, coding = self.factor
        table = coding.columns
        coded = table[:, None] == cells[rows] if coding.is_dummy else table.T[:, cells[rows]]
        out[self.columns] = coded if values is None else coded * values

    def gather(self, rows: slice, by_cell: Array) -> Array:
        """Each row's entry of a table with a row for each cell, times the row's numbers."""
        found = by_cell.take(self.factor[0][rows], axis=0)
        values = self.values(rows)
        return found if values is None else (found.T * values).T

    def sums(self, vector: Array | None) -> Array:
        """The product of each column with a vector."""
        cells, coding = self.factor
        by_cell = np.bincount(cells, self.values(slice(None), vector), coding.n_cells)
        return coding.fold(by_cell.astype(float))


class Parts(NamedTuple):
    """A design split into the columns that go through BLAS and the subterms that stay grouped."""

    dense_columns: IntArray
    dense: "Design"
    grouped: tuple[Subterm, ...]


@dataclass(frozen=True, eq=False)
class Design:
    """An `n_rows` by `n_columns` matrix, held as subterms."""

    subterms: tuple[Subterm, ...]
    n_rows: int
    n_columns: int

    @classmethod
    def of(cls, matrix: Array) -> "Design":
        """The design whose columns are those of a dense matrix."""
        subterms = (Subterm(np.array([j]), (column,)) for j, column in enumerate(matrix.T))
        return cls(tuple(subterms), *matrix.shape)

    @classmethod
    def ones(cls, n_rows: int) -> "Design":
        """The design of an intercept alone."""
        return cls((Subterm(np.zeros(1, int)),), n_rows, 1)

    @classmethod
    def of_factor(cls, codes: IntArray, n_levels: int) -> "Design":
        """The design with a dummy for each level."""
        columns = np.arange(n_levels)
        return cls((Subterm(columns, (), codes, Coding(n_levels, columns)),), len(codes), n_levels)

    @cached_property
    def intercept(self) -> int | None:
        """The column of ones, if there is one."""
        ones = (int(s.columns[0]) for s in self.subterms if not s.numbers and s.coding is None)
        return next(ones, None)

    @cached_property
    def numeric(self) -> tuple[IntArray, Array]:
        """The columns that have numbers but no factor, and their values, transposed."""
        subterms = [s for s in self.subterms if s.numbers and s.coding is None]
        values = np.array([s.times(None) for s in subterms]).reshape(len(subterms), self.n_rows)
        return np.array([subterm.columns[0] for subterm in subterms], int), values

    def mark(self, subterms: Sequence[Subterm]) -> BoolArray:
        """Which columns belong to some subterms."""
        marked = np.zeros(self.n_columns, bool)
        for subterm in subterms:
            marked[subterm.columns] = True
        return marked

    def grouped(self, n_rows: int) -> tuple[Subterm, ...]:
        """The subterms that are cheaper to keep grouped in a design of so many rows."""
        if n_rows * self.n_columns <= SMALL:
            return ()
        coded = [subterm for subterm in self.subterms if subterm.coding is not None]
        # Each pair of grouped subterms needs a table, so among many the narrow ones go dense.
        return tuple(subterm for subterm in coded if len(subterm.columns) > 2 + len(coded) // 3)

    @cached_property
    def parts(self) -> Parts:
        """The dense and the grouped columns."""
        grouped = self.grouped(self.n_rows)
        if not grouped:
            return Parts(
                np.arange(self.n_columns), Design(self.subterms, self.n_rows, self.n_columns), ()
            )
        columns = np.flatnonzero(~self.mark(grouped))
        return Parts(columns, self.select(columns), _joined(grouped, self.n_rows))

    def take(self, rows: Selection) -> "Design":
        """The design of some rows. Subterms that shared an array still do."""
        arrays = {id(x): x for subterm in self.subterms for x in (*subterm.numbers, subterm.cells)}
        taken: dict[int, Any] = {key: x if x is None else x[rows] for key, x in arrays.items()}
        subterms = tuple(
            Subterm(
                s.columns,
                tuple([taken[id(x)] for x in s.numbers]),
                taken[id(s.cells)],
                s.coding,
                s.coarseness,
            )
            for s in self.subterms
        )
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return Design(subterms, n_rows, self.n_columns)

    def select(self, columns: IntArray) -> "Design":
        """The design of some columns, in the order given."""
        position = np.full(self.n_columns, -1)
        position[columns] = np.arange(len(columns))
        subterms = []
        for subterm in self.subterms:
            moved = position[subterm.columns]
            wanted = moved >= 0
            coding = subterm.coding
            if wanted.any():
                coding = coding and Coding(coding.n_cells, coding.columns[..., wanted])
                subterms.append(
                    Subterm(
                        moved[wanted], subterm.numbers, subterm.cells, coding, subterm.coarseness
                    )
                )
        return Design(tuple(subterms), self.n_rows, len(columns))

    def times(self, multipliers: Array) -> "Design":
        """The design with each row multiplied by a number."""
        subterms = (replace(each, numbers=(*each.numbers, multipliers)) for each in self.subterms)
        return Design(tuple(subterms), self.n_rows, self.n_columns)

    def beside(self, other: "Design") -> "Design":
        """This design with another's columns after its own."""
        moved = (replace(s, columns=s.columns + self.n_columns) for s in other.subterms)
        return Design((*self.subterms, *moved), self.n_rows, self.n_columns + other.n_columns)

    def blocks(
        self, shift: Array | None = None, spare: int = 0, width: int = 0
    ) -> Iterator[tuple[slice, Array]]:
        """Each block of rows with its dense values, transposed, in a buffer that is reused.

        Numeric columns come less their `shift`, and `spare` unwritten columns follow. Blocks are
        kept short enough for a product that is `width` columns wide.
        """
        height = self.n_columns + spare
        if 0 < self.n_rows * self.n_columns <= SMALL:
            block = np.empty((height, self.n_rows))
            np.subtract(
                self._whole, 0 if shift is None else shift[:, None], block[: self.n_columns]
            )
            yield slice(0, self.n_rows), block
            return
        step = min(BLOCK_ROWS, max(2048, BLOCK_VALUES // max(height, width, 1)))
        buffer = np.empty(height * min(step, self.n_rows))
        shifts = [0.0 if shift is None else shift[subterm.columns[0]] for subterm in self.subterms]
        for start in range(0, self.n_rows, step):
            length = min(step, self.n_rows - start)
            rows = slice(start, start + length)
            block = buffer[: height * length].reshape(height, length)
            for subterm, amount in zip(self.subterms, shifts, strict=True):
                subterm.write(rows, block, amount)
            yield rows, block

    def dense(self) -> Array:
        """The whole matrix, for few rows or for methods that need it."""
        out = np.empty((self.n_columns, self.n_rows))
        for subterm in self.subterms:
            subterm.write(slice(None), out)
        return out.T

    @cached_property
    def _whole(self) -> Array:
        """A small design, written out once for all the passes over it."""
        return self.dense().T

    def products(self, coef: Array) -> Iterator[tuple[slice, Array]]:
        """Each block of rows of `X @ coef`."""
        columns, dense, grouped = self.parts
        tables = [subterm.factor[1].spread(coef[subterm.columns]) for subterm in grouped]
        dense_coef = coef[columns]
        for rows, block in dense.blocks(width=coef[:1].size):
            # BLAS rounds a block's last rows in another way, which would break ties among equals.
            is_vector = coef.ndim == 1
            product = np.einsum("ij,i->j", block, dense_coef) if is_vector else block.T @ dense_coef
            for subterm, table in zip(grouped, tables, strict=True):
                product += subterm.gather(rows, table)
            yield rows, product

    def __matmul__(self, coef: Array) -> Array:
        """`X @ coef`, for a vector or a matrix."""
        out = np.empty((self.n_rows, *coef.shape[1:]))
        for rows, product in self.products(coef):
            out[rows] = product
        return out

    def transpose_times(self, vector: Array) -> Array:
        """`X' @ vector`."""
        columns, dense, grouped = self.parts
        out = np.zeros(self.n_columns)
        out[columns] = sum(block.dot(vector[rows]) for rows, block in dense.blocks())
        for subterm in grouped:
            out[subterm.columns] = subterm.sums(vector)
        return out

    def squared_norms(self, root: Array) -> Array:
        """The squared length of each row of `X @ root`: the diagonal of `X root root' X'`."""
        columns, _, grouped = self.parts
        if not grouped or self.n_rows <= self.n_columns or root.shape[1] <= len(columns):
            return self._squared_products(root)
        # Rotate so that the dense columns touch few directions. In the others a row's length
        # depends on its cells alone, and is looked up.
        basis = np.linalg.qr(root[columns].T)[0]
        rotated = root @ basis
        tables = [
            s.factor[1].spread(root[s.columns] - rotated[s.columns] @ basis.T) for s in grouped
        ]
        squares = self._squared_products(rotated)
        for subterm, table in zip(grouped, tables, strict=True):
            by_cell = np.einsum("ij,ij->i", table, table)
            squares += _scaled(by_cell[subterm.factor[0]], subterm, subterm)
        if len(grouped) == 1:
            return squares
        out = squares.copy()
        for (a, left), (b, right) in combinations(zip(grouped, tables, strict=True), 2):
            out += 2 * _scaled((left @ right.T)[a.factor[0], b.factor[0]], a, b)
        # Multiplying out the square loses twice the digits that the sum itself would.
        if len(cancelled := np.flatnonzero(out < _CANCELLED * squares)):
            out[cancelled] = self.take(cancelled)._squared_products(root)
        return out

    def _squared_products(self, root: Array) -> Array:
        out = np.empty(self.n_rows)
        for rows, product in self.products(root):
            out[rows] = np.einsum("ij,ij->i", product, product)
        return out


def _joined(subterms: Sequence[Subterm], n_rows: int) -> tuple[Subterm, ...]:
    """The same columns, with small factors joined into one whose cells are their combinations.

    A pass costs about the same for each grouped subterm, and more for each pair of them.
    """
    limit = min(JOINT_CELLS, n_rows // 100)
    joined: list[Subterm] = []
    for subterm in sorted(subterms, key=lambda s: (bool(s.numbers), s.factor[1].n_cells)):
        cells, coding = subterm.factor
        if not joined or subterm.numbers or joined[-1].factor[1].n_cells * coding.n_cells > limit:
            joined.append(subterm)
            continue
        last = joined.pop()
        last_cells, last_coding = last.factor
        columns = np.append(last.columns, subterm.columns)
        codes = np.multiply(cells, last_coding.n_cells, dtype=np.int16, casting="unsafe")
        joined.append(Subterm(columns, (), codes + last_cells, last_coding.beside(coding)))
    return tuple(joined)


def _scaled(values: Array, a: Subterm, b: Subterm) -> Array:
    return reduce(np.multiply, a.numbers + b.numbers, values)
