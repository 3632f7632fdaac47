"""The normal equations of absorbed factors, `D'WD effects = sums`, solved without the rows.

They need only the weight of each level and of each pair of levels. With the columns of D scaled to
unit length, the widest factor's own block is the identity, so it is eliminated exactly. What is
left for the others is solved by conjugate gradients. Where few rows link the levels, those are
slow, but the system is then sparse enough to factorise, and its factor is the preconditioner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from operator import iadd, matmul
from typing import Any, TypeAlias

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import AbsorbedFactor, blocks, product
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.threads import on_each

Sparse: TypeAlias = Any

TOLERANCE = 1e-12  # of the equations' residual, as a share of the column's length
_SLACK = 1e3  # by which the residual, computed afresh, may exceed the iteration's own
_NULL = 1e-11  # an eigenvalue below this is rounding noise
_SMALL = 100  # unknowns, up to which a dense inverse is quickest
_MAX_DENSE = 2_000  # unknowns, up to which the rank may come from a dense factorisation
_CHEAP = 5_000_000  # multiplications
_MAX_ITERATIONS = 300


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """`D'WD`: its `diagonal`, and a table for each pair of factors, the wider one's by row.

    The factors' effects begin at `starts`, and `order` lists the factors from the widest down.
    """

    diagonal: Array
    tables: dict[tuple[int, int], Sparse]
    starts: list[int]
    order: list[int]
    n_levels: list[int]

    @classmethod
    def of(cls, source: RowSource) -> "NormalEquations":
        """One pass over rows whose slopes are orthogonal."""
        factors = source.preview(1).absorbed
        starts = np.cumsum([0, *(factor.width for factor in factors)]).tolist()
        order = _widest_first(factors)
        diagonal, *tables = source.total(_cross_products)
        pairs = dict(zip(combinations(order, 2), tables, strict=True))
        return cls(diagonal, pairs, starts, order, [factor.n_levels for factor in factors])

    def place_of(self, factor: int) -> slice:
        """Where a factor's effects are."""
        return slice(self.starts[factor], self.starts[factor + 1])

    def solve(self, sums: Array, lengths: Array, tolerance: float = TOLERANCE) -> Array:
        """A row of effects for each row of `sums`, which come from columns of these `lengths`."""
        scaled = sums * self._scales
        if self.tables:
            widest = scaled[:, self.place_of(self.order[0])]
            right = scaled[:, self._others].T - self._from_widest(widest.T)
            found = self._solve_reduced(right, tolerance * lengths)
            scaled[:, self._others] = found.T
            widest -= self._to_widest(found).T
        return scaled * self._scales

    @cached_property
    def rank(self) -> int:
        """The rank of D.

        Each set of levels that two factors connect costs one. That is all for two factors without
        slopes. Otherwise there may be more, which is found if the system is small enough.
        """
        counts = [self.count(factor) for factor in self.order]
        if not self.tables:
            return counts[0]
        has_slopes = self.starts[-1] > sum(self.n_levels)
        is_small = len(self._others) <= _MAX_DENSE
        if is_small and (has_slopes or (len(counts) > 2 and self._work <= _CHEAP)):
            dense = self._reduced.toarray()
            if dense.diagonal().max() <= _NULL:
                return counts[0]
            return counts[0] + int(scipy.linalg.lapack.dpstrf(dense, tol=10 * _NULL)[2])
        shared = (
            max(self._n_sets(wider, factor) for wider in self.order[:place])
            for place, factor in enumerate(self.order)
            if place
        )
        return sum(counts) - sum(shared)

    @property
    def n_used(self) -> tuple[int, ...]:
        """For each factor, the number of levels that have rows."""
        ends = zip(self.starts, self.n_levels, strict=False)
        return tuple(int(np.count_nonzero(self.diagonal[start:][:size])) for start, size in ends)

    def count(self, factor: int) -> int:
        """The rank of one factor alone."""
        return int(np.count_nonzero(self.diagonal[self.place_of(factor)]))

    def _n_sets(self, wider: int, factor: int) -> int:
        """The number of separate sets into which the levels of two factors fall."""
        table = self.tables[wider, factor]
        n_rows = self.n_levels[wider]
        n_columns = self.n_levels[factor]
        is_used = self.diagonal[self.place_of(factor)][:n_columns] > 0
        for size in (min(20 * n_columns, n_rows), n_rows):  # a few rows often connect them all
            labels = connected_sets(table[:size, :n_columns])[1]
            if (count := len(np.unique(labels[is_used]))) == 1 or size == n_rows:
                break
        return count

    @cached_property
    def _scales(self) -> Array:
        return 1 / np.sqrt(np.where(self.diagonal > 0, self.diagonal, np.inf))

    @cached_property
    def _others(self) -> Any:
        return np.r_[tuple(map(self.place_of, self.order[1:]))]

    def _scaled(self, wider: int, factor: int) -> Sparse:
        table = self.tables[wider, factor]
        values = table.data * self._scales[self.place_of(factor)].take(table.indices)
        values *= self._scales[self.place_of(wider)].repeat(np.diff(table.indptr))
        return scipy.sparse.csr_array((values, table.indices, table.indptr), table.shape)

    @cached_property
    def _cross(self) -> Sparse:
        """The products of the widest factor's columns with the others'."""
        parts = [self._scaled(self.order[0], factor) for factor in self.order[1:]]
        return scipy.sparse.hstack(parts, "csr") if len(parts) > 1 else parts[0]

    @cached_property
    def _inner(self) -> Sparse:
        """The products of the other factors' columns with each other."""
        others = self.order[1:]
        grid: list[list[Any]] = [[None] * len(others) for _ in others]
        for place, factor in enumerate(others):
            is_used = self.diagonal[self.place_of(factor)] > 0
            grid[place][place] = scipy.sparse.diags_array(1.0 * is_used, format="csr")
        for i, j in combinations(range(len(others)), 2):
            grid[i][j] = self._scaled(others[i], others[j])
            grid[j][i] = grid[i][j].T
        return scipy.sparse.block_array(grid, format="csr") if len(grid) > 1 else grid[0][0]

    @cached_property
    def _reduced(self) -> Sparse:
        """The Schur complement: the system for the other factors once the widest is eliminated."""
        return self._inner - self._cross.T @ self._cross

    @cached_property
    def _work(self) -> float:
        """The multiplications that it takes to form that."""
        entries = sum(np.diff(table.indptr) for table in self._links.values())
        return float(np.square(entries, dtype=float).sum())

    @cached_property
    def _links(self) -> dict[int, Sparse]:
        """The widest factor's table with each other factor."""
        return {factor: self.tables[self.order[0], factor] for factor in self.order[1:]}

    @cached_property
    def _is_thin(self) -> bool:
        """Whether the reduced system is cheap to form."""
        return self._work <= max(_CHEAP, 5 * sum(table.nnz for table in self._links.values()))

    def _to_widest(self, vectors: Array) -> Array:
        """`_cross @ vectors`, without making it."""
        ends = np.cumsum([table.shape[1] for table in self._links.values()])
        parts = np.split(vectors * self._scales[self._others, None], ends[:-1])
        found: Array = reduce(iadd, map(matmul, self._links.values(), parts))
        found *= self._scales[self.place_of(self.order[0]), None]
        return found

    def _from_widest(self, vectors: Array) -> Array:
        """`_cross.T @ vectors`, likewise."""
        scaled = np.multiply(vectors, self._scales[self.place_of(self.order[0]), None], order="C")
        parts = [table.T @ scaled for table in self._links.values()]
        return np.asarray(np.vstack(parts) * self._scales[self._others, None])

    def _times(self, vectors: Array) -> Any:
        if "_reduced" in vars(self) or self._is_thin:
            return self._reduced @ vectors
        return self._inner @ vectors - self._from_widest(self._to_widest(vectors))

    def _preconditioners(self) -> Iterator[Callable[[Array], Array]]:
        """Approximate inverses of the reduced system, from the cheapest to the surest."""
        size = len(self._others)
        if size <= _SMALL and self._work <= _CHEAP / 10:
            values, vectors = np.linalg.eigh(self._reduced.toarray())
            inverse = vectors / np.where(values > _NULL, values, np.inf) @ vectors.T
            yield inverse.__matmul__
        elif "_factor" not in vars(self):
            if not self._is_thin:
                yield np.copy
            pivots = self._reduced.diagonal()
            yield (1 / np.where(pivots > _NULL, pivots, np.inf)[:, None]).__mul__
        yield self._factor.solve

    @cached_property
    def _factor(self) -> Any:
        """The sparse factors of the reduced system, which is singular until it is shifted."""
        shifted = self._reduced + _NULL * scipy.sparse.eye_array(len(self._others))
        return scipy.sparse.linalg.splu(
            shifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def _solve_reduced(self, right: Array, limits: Array) -> Array:
        for precondition in self._preconditioners():
            found, is_settled = _conjugate_gradients(self._times, precondition, right, limits)
            misses = np.linalg.norm(right - self._times(found), axis=0)
            if is_settled and (misses <= _SLACK * limits).all():
                return found
        raise DataError(
            "The absorbed effects did not settle, so there is no result. Their levels are linked "
            "too weakly, as by rows of almost no weight. Drop such rows, or absorb fewer factors."
        )


def connected_sets(table: Sparse) -> tuple[Any, Any]:
    """The connected set of each row and of each column of a table, whose entries are the links."""
    n_rows, n_columns = table.shape
    ends = np.pad(table.indptr, (0, n_columns), "edge")
    graph = scipy.sparse.csr_array(
        (table.data, table.indices + n_rows, ends), (n_rows + n_columns,) * 2
    )
    labels = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return labels[:n_rows], labels[n_rows:]


def _conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    limits: Array,
) -> tuple[Array, bool]:
    """Solve for all the columns together. One that is within its limit is left alone."""
    found = np.zeros_like(right)
    direction = np.zeros_like(right)
    resid = right.copy()
    previous = np.ones(len(limits))
    for _ in range(_MAX_ITERATIONS):
        is_open = np.einsum("ij,ij->j", resid, resid) > limits**2
        if not is_open.any():
            return found, True
        guess = precondition(resid)
        size = np.einsum("ij,ij->j", resid, guess)
        direction = guess + direction * (is_open * size / previous)
        image = times(direction)
        curvature = np.einsum("ij,ij->j", direction, image)
        if not (curvature[is_open] > 0).all():
            break
        step = size / np.where(is_open, curvature, np.inf)
        found += step * direction
        resid -= step * image
        previous = np.where(is_open, size, 1)
    return found, False


def _widest_first(factors: tuple[AbsorbedFactor, ...]) -> list[int]:
    return sorted(range(len(factors)), key=lambda place: -factors[place].width)


def _cross_products(rows: Rows) -> tuple[Any, ...]:
    factors = rows.absorbed
    diagonal = [own.sums(rows.weights, numbers, numbers) for own, numbers, _ in blocks(factors)]
    pairs = combinations([factors[place] for place in _widest_first(factors)], 2)
    tables = on_each(lambda pair: pair_table(*pair, rows.weights), pairs, rows.n_rows)
    return np.concatenate(diagonal), *tables


def pair_table(first: AbsorbedFactor, second: AbsorbedFactor, weights: Array | None) -> Sparse:
    """The weighted products of one factor's columns of D with another's."""
    shape = first.n_levels, second.n_levels
    n_cells = shape[0] * shape[1]

    def table(values: Array | None) -> Sparse:
        if n_cells <= max(2 * len(first.codes), 4_000):  # counting is quicker than sorting
            cells = np.multiply(first.codes, shape[1], dtype=np.intp)
            cells += second.codes
            sums = np.bincount(cells, values, n_cells)
            is_used = sums != 0
            columns = np.tile(np.arange(shape[1], dtype=np.int32), shape[0]).compress(is_used)
            ends = np.append(0, is_used.reshape(shape).sum(axis=1).cumsum()).astype(np.int32)
            return scipy.sparse.csr_array((1.0 * sums.compress(is_used), columns, ends), shape)
        values = np.ones(len(first.codes)) if values is None else values
        return scipy.sparse.csr_array((values, (first.codes, second.codes)), shape)

    grid = [
        [table(product(weights, own, other)) for other in (None, *second.slopes)]
        for own in (None, *first.slopes)
    ]
    found = (
        scipy.sparse.block_array(grid, format="csr")
        if first.slopes or second.slopes
        else grid[0][0]
    )
    if weights is not None:
        found.eliminate_zeros()  # a row without weight links nothing
    return found
