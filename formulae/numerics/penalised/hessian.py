"""The matrix `X'WX` of a penalised problem, in whichever form is smaller.

Column 0 is always the column of ones. A form can multiply a vector, and can `factor` the block of
some `active` columns (in ascending order) with a positive `ridge` added to its diagonal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray


class HessianFactor(Protocol):
    """A factorised block `H + diag(ridge)`."""

    def solve(self, right: Array) -> Array:
        """The inverse times a matrix."""

    def edf(self) -> float:
        """The trace of the hat matrix, which is that of the inverse times H."""


class Hessian(Protocol):
    """`X'WX`, which need not be built."""

    @property
    def diagonal(self) -> Array:
        """Each column's weighted sum of squares."""

    def times(self, coef: Array) -> Array:
        """`X'WX @ coef`, or that of each row of a matrix."""

    def factor(self, active: IntArray, ridge: Array) -> HessianFactor:
        """Factorise the block of the active columns."""


@dataclass(frozen=True, eq=False)
class Gram:
    """Cross-products whose last columns are one factor's dummies.

    The dummies' own block is diagonal and is held as `counts`, so thousands of levels cost little.
    `body` has a row for each of the other columns.
    """

    body: Array
    counts: Array
    _latest: dict[bytes, HessianFactor] = field(default_factory=dict, init=False)

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(self.body + other.body, self.counts + other.counts)

    def __sub__(self, other: "Gram") -> "Gram":
        return Gram(self.body - other.body, self.counts - other.counts)

    @cached_property
    def diagonal(self) -> Array:
        """Each column's weighted sum of squares."""
        return np.concatenate((self.body.diagonal(), self.counts))

    def times(self, coef: Array) -> Array:
        """`X'WX @ coef`, or that of each row of a matrix."""
        split = len(self.body)
        if not len(self.counts):
            return coef @ self.body
        product = coef[..., :split] @ self.body
        product[..., :split] += coef[..., split:] @ self.body[:, split:].T
        product[..., split:] += coef[..., split:] * self.counts
        return product

    def factor(self, active: IntArray, ridge: Array) -> HessianFactor:
        """Factorise the block of the active columns, which along a path is often the last one."""
        if (key := active.tobytes() + ridge.tobytes()) not in self._latest:
            self._latest.clear()
            self._latest[key] = self._factor(active, ridge)
        return self._latest[key]

    def _factor(self, active: IntArray, ridge: Array) -> HessianFactor:
        split = int(active.searchsorted(len(self.body)))
        block = self.body.take(active[:split], axis=0).take(active, axis=1)
        if split == len(active):
            return _Cholesky(block, ridge)
        pivots = self.diagonal[active[split:]] + ridge[split:]
        means = block[:, split:] / pivots
        within = _Cholesky(block[:, :split] - means @ block[:, split:].T, ridge[:split])
        return _Absorbed(within, means, pivots, ridge[split:])


class Kernel:
    """`X diag(shares) X'` for a set of columns that changes little from one call to the next."""

    def __init__(self, columns: Array) -> None:
        self._columns = columns
        self._shares = np.zeros(len(columns))
        self._matrix: Array | None = None

    def of(self, shares: Array) -> Array:
        """The kernel, updated from the last one where the shares are a multiple of its own."""
        wanted = shares > 0
        common = np.flatnonzero(shares * self._shares)
        ratios = shares[common] / self._shares[common]
        if self._matrix is None or not len(common) or np.ptp(ratios) > 1e-12 * ratios[0]:
            matrix = self._products(wanted.nonzero()[0], shares)
        else:
            changed = np.flatnonzero(wanted != (self._shares > 0))
            matrix = ratios[0] * self._matrix
            matrix += self._products(changed, shares - ratios[0] * self._shares)
        self._matrix = matrix
        self._shares = shares
        return matrix

    def _products(self, chosen: IntArray, shares: Array) -> Array:
        columns = self._columns[chosen]
        return (columns.T * shares[chosen]) @ columns


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """`X'WX` left as its rows, for more columns than rows. `columns` is X transposed.

    `is_free` marks the columns that have no penalty. Z is a root, with `Z'Z = X'WX`.
    """

    columns: Array
    weights: Array
    diagonal: Array
    kernels: Sequence[Kernel]
    is_free: BoolArray

    def times(self, coef: Array) -> Array:
        """`X'WX @ coef`, or that of each row of a matrix."""
        return (self.weights * combine(coef, self.columns)) @ self.columns.T

    def root_columns(self, chosen: IntArray) -> Array:
        """Some columns of Z, transposed."""
        columns = self.columns[chosen]
        columns *= np.sqrt(self.weights)
        return columns

    def root_times(self, coefs: Array) -> Array:
        """`Z @ coefs`, for a matrix."""
        return np.sqrt(self.weights)[:, None] * (self.columns.T @ coefs)

    def root_transpose_times(self, values: Array) -> Array:
        """`Z' @ values`, for a matrix."""
        return self.columns @ (np.sqrt(self.weights)[:, None] * values)

    def kernel(self, shares: Array) -> Array:
        """`Z diag(shares) Z'`."""
        roots = np.sqrt(self.weights)
        return self.kernels[0].of(shares) * roots[:, None] * roots

    def gram(self, chosen: IntArray) -> Gram:
        """The cross-products of some columns."""
        columns = self.root_columns(chosen)
        return Gram(columns @ columns.T, np.zeros(0))

    def factor(self, active: IntArray, ridge: Array) -> HessianFactor:
        """Factorise the block of the active columns, or a matrix of rows by rows if smaller."""
        if len(active) > 1.5 * self.weights.size:
            return _Dual(self, active, ridge)
        return _Cholesky(self.gram(active).body, ridge)


def combine(coefs: Array, columns: Array) -> Array:
    """`coefs @ columns`, which skips the columns that no coefficient uses if these are many."""
    used = np.flatnonzero(np.atleast_2d(coefs != 0).any(axis=0))
    return coefs[..., used] @ columns[used] if 4 * len(used) < len(columns) else coefs @ columns


class _Cholesky:
    """A dense block, which is overwritten."""

    def __init__(self, block: Array, ridge: Array) -> None:
        diagonal = np.einsum("ii->i", block)
        diagonal += ridge
        lapack = scipy.linalg.lapack
        wanted = diagonal.copy()
        self.ridge = ridge
        self.lower, failed = lapack.dpotrf(block.T, lower=1, clean=0, overwrite_a=1)
        if failed:
            # Rounding left a singular block indefinite. Its other triangle is still intact.
            intact = np.triu(self.lower, 1)
            intact += intact.T + np.diag(wanted - 2 * ridge)
            self.lower = _Cholesky(intact, 100 * ridge).lower

    def solve(self, right: Array) -> Array:
        return scipy.linalg.lapack.dpotrs(self.lower, right, lower=1)[0] if right.size else right

    def edf(self) -> float:
        inverse = self.solve(np.eye(len(self.ridge)))
        return len(self.ridge) - float(self.ridge @ inverse.diagonal())


@dataclass(frozen=True, eq=False)
class _Absorbed:
    """A block whose last columns, with diagonal `pivots`, are eliminated first."""

    within: _Cholesky
    means: Array
    pivots: Array
    ridge: Array

    def solve(self, right: Array) -> Array:
        split = len(self.means)
        head = self.within.solve(right[:split] - self.means @ right[split:])
        return np.vstack((head, right[split:] / self.pivots[:, None] - self.means.T @ head))

    def edf(self) -> float:
        inverse = 1 / self.pivots + np.einsum("ij,ij->j", self.means, self.within.solve(self.means))
        return self.within.edf() + len(self.pivots) - float(self.ridge @ inverse)


class _Dual:
    """A block solved through the rows by Woodbury's identity, and then for its free columns."""

    def __init__(self, rows: WeightedRows, active: IntArray, ridge: Array) -> None:
        is_free = rows.is_free[active]
        self.rows = rows
        self.active = active
        self.free = active[is_free]
        self.shares = np.zeros(len(rows.is_free))
        self.shares[active] = ~is_free / ridge
        self.inner = _Cholesky(rows.kernel(self.shares), np.ones(rows.weights.size))
        self.border = rows.root_columns(self.free)
        self.solved_border = self.inner.solve(self.border.T)
        self.outer = _Cholesky(self.border @ self.solved_border, ridge[is_free])

    def solve(self, right: Array) -> Array:
        found = np.zeros((len(self.shares), right.shape[1]))
        found[self.active] = right
        free_right = found[self.free]
        found *= self.shares[:, None]
        fitted = self.inner.solve(self.rows.root_times(found))
        found[self.free] = self.outer.solve(free_right - self.border @ fitted)
        fitted += self.solved_border @ found[self.free]
        found -= self.shares[:, None] * self.rows.root_transpose_times(fitted)
        return found[self.active]

    def edf(self) -> float:
        free = self.outer.solve(self.solved_border.T @ self.solved_border)
        return self.inner.edf() + float(free.trace())
