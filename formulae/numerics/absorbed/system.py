"""The normal equations of absorbed factors, `D'WD effects = sums`, solved without the rows.

They need only the weight of each level and of each pair of levels. With the columns of D scaled to
unit length, the widest factor's own block is the identity, so it is eliminated exactly. What is
left for the others is solved by conjugate gradients. Where few rows link the levels, those are
slow, but the system is then sparse enough to factorise, and its factor is the preconditioner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, permutations
from operator import iadd
from typing import Any

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.absorbed.tables import (
    Table,
    connected_sets,
    corner,
    factorising_work,
    merged,
    multiplier,
    pair_table,
)
from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import AbsorbedFactor, blocks
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.threads import on_each

TOLERANCE = 1e-10  # of the equations' residual, as a share of the column's length
_SLACK = 10  # by which the residual, computed afresh, may exceed the iteration's own
_NULL = 1e-11  # an eigenvalue below this is rounding noise
_SHIFT = 1e-10  # of the diagonal, so that it can be factorised
_SMALL = 100  # unknowns, up to which a dense inverse is quickest
_MAX_DENSE = 2_000  # unknowns, up to which the rank may come from a dense factorisation
_CHEAP = 5_000_000  # multiplications
_MIN_ITERATIONS = 20
_MAX_ITERATIONS = 3_000


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """`D'WD`: its `diagonal`, and a table for each pair of factors, the wider one's by row.

    The factors' effects begin at `starts`, and `order` lists the factors from the widest down.
    """

    diagonal: Array
    tables: dict[tuple[int, int], Table]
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

    def solve(self, sums: Array, limits: Array) -> Array:
        """A row of effects for each row of `sums`, whose scaled equations miss by its limit."""
        scaled = sums * self.scales
        if self.tables:
            widest = scaled[:, self.place_of(self.order[0])]
            right = scaled[:, self._others] - self._from_widest(widest)
            found, moved = self._solve_reduced(right, limits)
            scaled[:, self._others] = found
            widest -= moved
        scaled *= self.scales
        return scaled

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
        if is_small and (has_slopes or (len(counts) > 2 and self._takes_at_most(_CHEAP))):
            dense = self._dense_reduced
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
            labels = connected_sets(corner(table, size, n_columns))[1]
            if (count := len(np.unique(labels[is_used]))) == 1 or size == n_rows:
                break
        return count

    @cached_property
    def scales(self) -> Array:
        """What gives each column of D unit length; zero for one that is empty."""
        return 1 / np.sqrt(np.where(self.diagonal > 0, self.diagonal, np.inf))

    @cached_property
    def _others(self) -> Any:
        return np.r_[tuple(map(self.place_of, self.order[1:]))]

    @cached_property
    def _merged(self) -> dict[tuple[int, int], Table]:
        return {pair: merged(table) for pair, table in self.tables.items()}

    def _scaled(self, wider: int, factor: int) -> Table:
        table = self._merged[wider, factor]
        values = table.data * self.scales[self.place_of(factor)].take(table.indices)
        values *= self.scales[self.place_of(wider)].repeat(np.diff(table.indptr))
        return scipy.sparse.csr_array((values, table.indices, table.indptr), table.shape)

    @cached_property
    def cross(self) -> Table:
        """The products of the widest factor's scaled columns with the others', in `order`."""
        parts = [self._scaled(self.order[0], factor) for factor in self.order[1:]]
        return scipy.sparse.hstack(parts, "csr") if len(parts) > 1 else parts[0]

    @cached_property
    def _reduced(self) -> Table:
        """The Schur complement: the system for the other factors once the widest is eliminated."""
        others = self.order[1:]
        grid: list[list[Any]] = [[None] * len(others) for _ in others]
        for place, factor in enumerate(others):
            is_used = self.diagonal[self.place_of(factor)] > 0
            grid[place][place] = scipy.sparse.diags_array(1.0 * is_used, format="csr")
        for i, j in combinations(range(len(others)), 2):
            grid[i][j] = self._scaled(others[i], others[j])
            grid[j][i] = grid[i][j].T
        inner = scipy.sparse.block_array(grid, format="csr") if len(grid) > 1 else grid[0][0]
        return inner - self.cross.T @ self.cross

    @cached_property
    def _dense_reduced(self) -> Array:
        if len(self._others) * self._size > _CHEAP / 100:
            return np.asarray(self._reduced.toarray())
        return self._times(np.eye(len(self._others)))

    @cached_property
    def reduced_root(self) -> Array:
        """A root of the pseudo-inverse of the reduced system."""
        values, vectors = np.linalg.eigh(self._dense_reduced)
        return np.asarray(vectors[:, values > _NULL] / np.sqrt(values[values > _NULL]))

    @cached_property
    def _size(self) -> int:
        """The entries in the widest factor's tables, which each iteration reads twice."""
        return sum(self.tables[self.order[0], factor].size for factor in self.order[1:])

    @cached_property
    def _work(self) -> float:
        """The multiplications that it takes to form the reduced system."""
        return float(np.square(np.diff(self.cross.indptr), dtype=float).sum())

    @cached_property
    def _least_work(self) -> float:
        """What it would take if every level had as many entries, for which no table is merged."""
        tables = [self.tables[self.order[0], factor] for factor in self.order[1:]]
        entries = sum(
            int(np.count_nonzero(x)) if isinstance(x, np.ndarray) else x.nnz for x in tables
        )
        return float(entries**2 / tables[0].shape[0])

    def _takes_at_most(self, work: float) -> bool:
        return self._least_work <= work and self._work <= work

    def _parts(self, vectors: Array) -> dict[int, Array]:
        """The stretch of some vectors that belongs to each factor but the widest."""
        ends = np.cumsum([self.starts[x + 1] - self.starts[x] for x in self.order[1:-1]], dtype=int)
        return dict(zip(self.order[1:], np.split(vectors, ends, axis=-1), strict=True))

    @cached_property
    def _products(self) -> dict[tuple[int, int], Callable[[Array], Array]]:
        """For each ordered pair of factors, what multiplies their table by some columns."""
        both = self.tables | {pair[::-1]: table.T for pair, table in self.tables.items()}
        return {pair: multiplier(table) for pair, table in both.items()}

    def _to_widest(self, vectors: Array) -> Array:
        """`vectors @ cross.T`, without making it."""
        widest = self.order[0]
        parts = self._parts(vectors * self.scales[self._others])
        found = reduce(iadd, (self._products[widest, x](part.T) for x, part in parts.items()))
        found *= self.scales[self.place_of(widest), None]
        return found.T

    def _from_widest(self, vectors: Array) -> Array:
        """`vectors @ cross`, likewise."""
        widest = self.order[0]
        scaled = np.multiply(vectors.T, self.scales[self.place_of(widest), None], order="C")
        parts = [self._products[factor, widest](scaled) for factor in self.order[1:]]
        return np.asarray(np.concatenate(parts).T * self.scales[self._others])

    def _inner(self, vectors: Array) -> Array:
        """The product with the other factors' own cross-products."""
        scales = self.scales[self._others]
        given = self._parts(vectors * scales)
        found = np.zeros_like(vectors)
        parts = self._parts(found)
        for own, other in permutations(self.order[1:], 2):
            parts[own] += self._products[own, other](given[other].T).T
        return np.asarray(found * scales + vectors * (scales > 0))

    def _times(self, vectors: Array) -> Array:
        if "_reduced" in vars(self):
            return np.asarray(vectors @ self._reduced)
        return self._inner(vectors) - self._from_widest(self._to_widest(vectors))

    def _preconditioners(self) -> Iterator[tuple[Callable[[Array], Array], float]]:
        """Approximate inverses of the reduced system, from the cheapest to the surest.

        Each is given about as many iterations as it would cost to make the next.
        """
        if len(self._others) <= _SMALL and self._size <= _CHEAP / 100:
            yield (self.reduced_root @ self.reduced_root.T).__rmatmul__, _MIN_ITERATIONS
        elif "_factor" not in vars(self):
            if "_reduced" not in vars(self) and not self._takes_at_most(5 * self._size):
                yield np.copy, (spent := max(_MIN_ITERATIONS, self._least_work / self._size))
                if self._work > 2 * spent * self._size:
                    yield np.copy, self._work / self._size
            pivots = self._reduced.diagonal()
            # The narrower factors are linked to every level, and would hide how thin the rest is.
            size = self.n_levels[self.order[1]]
            work = factorising_work(self._reduced[:size, :size]) / max(self._reduced.nnz, 1)
            yield (1 / np.where(pivots > _NULL, pivots, np.inf)).__mul__, work
        yield self._by_factor, _MAX_ITERATIONS / 10

    def _by_factor(self, resid: Array) -> Array:
        """The inverse by those factors, less the null space, where it would magnify rounding."""
        once = self._factor.solve(resid.T)
        return np.asarray(once - _SHIFT * self._factor.solve(once)).T

    @cached_property
    def _factor(self) -> Any:
        """The sparse factors of the reduced system, which is singular until it is shifted."""
        shifted = self._reduced + _SHIFT * scipy.sparse.eye_array(len(self._others))
        return scipy.sparse.linalg.splu(
            shifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def _solve_reduced(self, right: Array, limits: Array) -> tuple[Array, Array]:
        """The other factors' effects, and what they take from the widest's."""
        for precondition, iterations in self._preconditioners():
            # A system that had to be formed is ill-conditioned, and its iterations are cheap.
            aims = limits / 100 if "_reduced" in vars(self) else limits
            most = int(min(iterations, _MAX_ITERATIONS))
            found = _conjugate_gradients(self._times, right, aims, precondition, most)
            if found is not None:
                moved = self._to_widest(found)
                misses = right - self._inner(found) + self._from_widest(moved)
                if (np.linalg.norm(misses, axis=1) <= _SLACK * limits).all():
                    return found, moved
        raise DataError(
            "The absorbed effects did not settle, so there is no result. Their levels are linked "
            "too weakly, as by rows of almost no weight. Drop such rows, or absorb fewer factors."
        )


def _conjugate_gradients(
    times: Callable[[Array], Array],
    right: Array,
    limits: Array,
    precondition: Callable[[Array], Array],
    max_iterations: int,
) -> Array | None:
    """Solve for each row of `right` until it is within its limit; None if one never is."""
    found = np.zeros_like(right)
    direction = np.zeros_like(right)
    resid = right.copy()
    previous = np.ones(len(limits))
    for _ in range(max_iterations):
        if not len(rows := np.flatnonzero(np.vecdot(resid, resid) > limits**2)):
            return found
        guess = precondition(resid[rows])
        size = np.vecdot(resid[rows], guess)
        direction[rows] = guess = guess + direction[rows] * (size / previous[rows])[:, None]
        image = times(guess)
        if not ((curvature := np.vecdot(guess, image)) > 0).all():
            break
        step = (size / curvature)[:, None]
        found[rows] += step * guess
        resid[rows] -= step * image
        previous[rows] = size
    return None


def _widest_first(factors: tuple[AbsorbedFactor, ...]) -> list[int]:
    return sorted(range(len(factors)), key=lambda place: -factors[place].width)


def _cross_products(rows: Rows) -> tuple[Any, ...]:
    factors = rows.absorbed
    diagonal = on_each(lambda x: x[0].sums(rows.weights, x[1], x[1]), blocks(factors), rows.n_rows)
    pairs = combinations([factors[place] for place in _widest_first(factors)], 2)
    tables = on_each(lambda pair: pair_table(*pair, rows.weights), pairs, rows.n_rows)
    return np.concatenate(diagonal), *tables
