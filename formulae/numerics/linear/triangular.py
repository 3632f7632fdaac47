"""Cholesky and QR factorisations that go through the columns in order and skip aliased ones.

Both give the coordinates of every column in an orthonormal basis of the kept ones. A column is
aliased if its pivot, the norm of its residual on the columns before it, is not above its `floor`.
Throughout the package, a `root` of a matrix is a factor R of `R'R`, or L of `LL'` for a covariance.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray

ALIASED = 1e-13  # the share of a column's norm below which what is left of it is rounding noise
_PANEL = 64


@dataclass(frozen=True, eq=False)
class CholeskyFactor:
    """A square root of `X'X`, with `X = Q @ matrix` for some orthonormal Q.

    `matrix` is rank by p, and need not be triangular. `inverse` is p by rank, with zero rows for
    the columns that are not `kept`: `X @ inverse = Q`.
    """

    matrix: Array
    inverse: Array
    kept: BoolArray

    @classmethod
    def of(cls, matrix: Array, kept: BoolArray) -> "CholeskyFactor":
        """The factor whose kept columns are upper triangular as they stand."""
        if len(matrix) == len(kept):
            return cls(matrix, invert(matrix), kept)
        inverse = np.zeros(matrix.shape[::-1])
        inverse[kept] = invert(matrix[:, kept])
        return cls(matrix, inverse, kept)

    @property
    def rank(self) -> int:
        """The number of columns kept."""
        return len(self.matrix)

    def null_vectors(self, aliased: IntArray) -> Array:
        """For each of some aliased columns, the combination with the kept ones that is zero."""
        vectors = -self.inverse @ self.matrix[:, aliased]
        vectors[aliased, np.arange(len(aliased))] = 1
        return vectors

    def follows_order(self, floors: Array) -> bool:
        """Whether going through the columns in their own order would keep the same ones.

        It would if no kept column is within its floor of all the others, and no skipped column
        depends on a later one by more than its floor.
        """
        inverse_norms = norms(self.inverse.T)
        skipped = np.flatnonzero(~self.kept)
        tolerances = np.outer(inverse_norms, floors[skipped])
        depends = np.abs(self.inverse @ self.matrix[:, skipped]) > tolerances
        later = np.arange(len(inverse_norms))[:, None] > skipped
        return bool((inverse_norms * floors < 1).all() and not (depends & later).any())


def norms(matrix: Array) -> Array:
    """The length of each column."""
    squares: Array = np.einsum("ij,ij->j", matrix, matrix)
    return np.sqrt(squares)


def invert(triangle: Array) -> Array:
    """The inverse of an upper triangular matrix, such that `triangle @ inverse` is accurate."""
    # LAPACK keeps only `inverse @ triangle` near the identity. The other product, on which
    # `X @ inverse = Q` rests, may be off by the condition number squared.
    return scipy.linalg.lapack.dtrtri(triangle.T, lower=1)[0].T if len(triangle) else triangle


def cholesky(gram: Array, floors: Array) -> tuple[Array, BoolArray]:
    """A Cholesky factor that has no row for a column whose pivot is not above its floor."""
    size = len(gram)
    if size == 0:
        return gram, np.zeros(0, bool)
    factor, failure = scipy.linalg.lapack.dpotrf(gram)
    kept = factor.diagonal() > floors
    if not failure and np.count_nonzero(kept) == size:
        return factor, kept
    if size == 1 or (gram.diagonal() <= floors**2).all():
        return np.zeros((0, size)), np.zeros(size, bool)
    half = size // 2
    head, first = cholesky(gram[:half, :half], floors[:half])
    cross = solve_transposed(head[:, first], gram[:half, half:][first])
    tail, second = cholesky(gram[half:, half:] - cross.T @ cross, floors[half:])
    factor = np.zeros((len(head) + len(tail), size))
    factor[: len(head), :half] = head
    factor[: len(head), half:] = cross
    factor[len(head) :, half:] = tail
    return factor, np.concatenate((first, second))


def solve_transposed(triangle: Array, right: Array) -> Array:
    """Solve `triangle' @ x = right` for an upper triangular matrix."""
    return scipy.linalg.lapack.dtrtrs(triangle, right, trans=1)[0] if right.size else right


def absorbing_cholesky(gram: Array, floors: Array, diagonal: IntArray) -> CholeskyFactor:
    """The Cholesky factor that first absorbs some columns whose cross-products are diagonal.

    These are a factor's dummies, which then cost next to nothing however many they are.
    """
    if not len(diagonal):
        return CholeskyFactor.of(*cholesky(gram, floors))
    rest = np.setdiff1d(np.arange(len(gram)), diagonal)
    diagonal = diagonal[gram[diagonal, diagonal] > 0]
    pivots = np.sqrt(gram[diagonal, diagonal])
    head = np.arange(len(diagonal))
    cross = gram[np.ix_(diagonal, rest)] / pivots[:, None]
    tail = CholeskyFactor.of(*cholesky(gram[np.ix_(rest, rest)] - cross.T @ cross, floors[rest]))

    split = len(diagonal)
    size = len(gram)
    matrix = np.zeros((split + tail.rank, size))
    inverse = np.zeros((size, split + tail.rank))
    matrix[head, diagonal] = pivots
    matrix[:split, rest] = cross
    matrix[split:, rest] = tail.matrix
    inverse[diagonal, head] = 1 / pivots
    inverse[rest, split:] = tail.inverse
    inverse[diagonal, split:] = -(cross @ tail.inverse) / pivots[:, None]
    kept = np.zeros(size, bool)
    kept[diagonal] = True
    kept[rest] = tail.kept
    return CholeskyFactor(matrix, inverse, kept)


def triangularise(matrix: Array, floors: Array) -> tuple[Array, BoolArray]:
    """Householder QR of a matrix's first columns, one for each floor, to echelon form.

    A column is kept, and takes the next row, if the part of it that earlier kept columns do not
    span is longer than its floor. Further columns are only rotated. Returns all the rows.
    """
    lapack = scipy.linalg.lapack
    work = np.array(matrix, order="F")
    kept = np.zeros(len(floors), bool)
    rank = 0
    for start in range(0, len(floors), _PANEL):
        stop = min(start + _PANEL, len(floors))
        panel = np.arange(start, stop)
        panel = panel[norms(work[rank:, panel]) > floors[panel]]
        while len(panel):
            reflectors, scales, _, _ = lapack.dgeqrf(work[rank:, panel])
            lost = np.flatnonzero(np.abs(reflectors.diagonal()) <= floors[panel[: len(scales)]])
            if not len(lost):
                panel = panel[: len(scales)]
                reflectors = reflectors[:, : len(scales)]
                space = _PANEL * (work.shape[1] + _PANEL + 1)
                rest = work[rank:, start:]
                rest[:] = lapack.dormqr("L", "T", reflectors, scales, rest, space)[0]
                break
            panel = np.delete(panel, lost[0])
        kept[panel] = True
        taken = np.cumsum(kept[start:stop])
        work[rank:, start:stop][np.arange(len(work) - rank)[:, None] >= taken] = 0
        rank += len(panel)
    return work, kept


def block_diagonal(blocks: list[Array]) -> Array:
    """Matrices along a diagonal. SciPy's function takes as long as a small fit's iteration."""
    whole = np.zeros((sum(len(x) for x in blocks), sum(x.shape[1] for x in blocks)))
    row = column = 0
    for block in blocks:
        whole[row : row + len(block), column : column + block.shape[1]] = block
        row += len(block)
        column += block.shape[1]
    return whole
