"""A regression in an orthonormal basis of its columns, where no solver need mind their units."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.gram import rough_means
from formulae.numerics.linear.triangular import CholeskyFactor, norms
from formulae.numerics.threads import on_each, threads_for_rows

ROUNDING = 1e-12  # a residual below this share of its terms is zero
_SINGULAR = 1e-12
_SWAMPING = 1e5  # times the typical response
_MAX_REFINEMENTS = 30  # each removes ten digits or more
_FAR = 1e3  # a predictor's distance from its median, in typical distances, that would skew a basis
_BLOCK_VALUES = 120_000

Found = TypeVar("Found", bound=Any)


class OrthonormalRows:
    """Columns `z`, transposed, and a response `y`, in which each row is times any `multipliers`.

    The `rows` have no offset, and under their weights the design has this `root`. Coordinates b
    stand for the coefficients `level + root.inverse @ b`. `typical` is the usual size of `y`.
    """

    def __init__(self, rows: Rows, root: CholeskyFactor, multipliers: Array | None) -> None:
        self.design = rows.design
        self.root = root
        self.multipliers = multipliers
        self.level = np.zeros(self.design.n_columns)
        shift = rough_means(rows)[:-1]
        shifted = root.inverse.copy()
        if (ones := self.design.intercept) is not None:
            shifted[ones] += shift @ root.inverse
            self.level[ones] = middle(rows.response[:: 1 + rows.n_rows // 256])
        self.z = np.empty((root.rank, rows.n_rows))
        share = math.ceil(rows.n_rows / threads_for_rows(rows.n_rows))

        def write(start: int) -> None:
            part = slice(start, start + share)
            design = self.design.take(part) if share < rows.n_rows else self.design
            for where, block in design.blocks(shift):
                np.matmul(shifted.T, block, out=self.z[:, part][:, where])

        on_each(write, range(0, rows.n_rows, share), rows.n_rows)
        self.y = rows.response - self.level.sum()
        if multipliers is not None:
            self.z *= multipliers
            self.y *= multipliers
        sizes = np.abs(self.y[:: 1 + rows.n_rows // 1_000])
        sizes = sizes[sizes > 1e-14 * abs(self.level.sum())]
        self.typical = middle(sizes) if len(sizes) else 0.0

    def times(self, coef: Array) -> Array:
        """The fitted values of some coefficients of the design's own columns."""
        fitted = self.design @ coef
        return fitted if self.multipliers is None else fitted * self.multipliers

    def refined(self, solve: Callable[[Array], Found], y: Array) -> tuple[Found, Array, Array]:
        """A solution, the response that it is for, and the coefficients that were taken from `y`.

        A fit may pass through a huge outlier, as it must for the only row of a level. The basis
        spreads that row's rounding over all the rows, which the design's own columns do not. So
        the huge coefficients are taken from the response, and the rest is solved again.
        """
        settled = taken = np.zeros_like(self.level)
        rest = y
        found = solve(y)
        for _ in range(_MAX_REFINEMENTS):
            if not self.is_huge(math.hypot(*found.coef) / math.sqrt(len(y))):
                break
            coef = self.root.inverse @ found.coef
            sizes = np.abs(coef) * norms(self.root.matrix)
            coef[sizes < sizes.max() / _SWAMPING] = 0
            if (taken + coef == taken).all():  # it has all the digits that it can hold
                y = rest
                settled = settled + taken
                taken = np.zeros_like(coef)
            taken = taken + coef
            rest = y - self.times(taken)
            found = solve(rest)
        return found, rest, settled + taken

    def is_huge(self, size: float) -> bool:
        """Whether the rounding of so large a value would cost the typical response its digits."""
        return 0 < _SWAMPING * self.typical < size


def leverage_weights(rows: Rows) -> Array | None:
    """Multipliers that pull in the rows whose predictors are far out; None if there are none."""
    excess = np.ones(rows.n_rows)
    for values in (x.times(None) for x in rows.design.subterms if x.numbers):
        some = values[:: 1 + len(values) // 1_000]
        centre = middle(some)
        if len(distances := np.abs(some - centre)[some != centre]) > len(some) / 2:
            np.maximum(excess, np.abs(values - centre) / (_FAR * middle(distances)), out=excess)
    return 1 / excess if excess.max() > 1 else None


def middle(values: Array) -> float:
    """The median, several times as quickly as NumPy's."""
    half = len(values) // 2
    ordered = np.partition(values, half)
    return float(ordered[half] + ordered[: (len(values) + 1) // 2].max()) / 2


def weighted_gram(z: Array, weights: Array) -> Array:
    """`Z'WZ` for a transposed Z, in blocks that stay in the cache."""
    step = max(2048, _BLOCK_VALUES // (len(z) or 1))

    def of_block(start: int) -> Array:
        block = z[:, start : start + step]
        own = weights[start : start + step]
        if own.min() < 0:
            return np.asarray((block * own) @ block.T)
        block = block * np.sqrt(own)  # a product with itself takes half the work
        return np.asarray(block.dot(block.T))

    blocks = on_each(of_block, range(0, len(weights), step), len(weights))
    return sum(blocks, np.zeros((len(z), len(z))))


def inverse_root(matrix: Array) -> tuple[Array, Array]:
    """A root of a symmetric matrix's pseudo-inverse, and the directions that it lacks."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _SINGULAR * abs(values[-1])
    return vectors / np.sqrt(np.where(kept, values, np.inf)), vectors[:, ~kept]


def typical_length(z: Array) -> float:
    """The length of a typical row."""
    return middle(norms(z[:, :: 1 + z.shape[1] // 32]))


def residuals(z: Array, y: Array, coef: Array, length: float) -> Array:
    """The residuals. Those that are only the rounding of a row of some `length` are zero."""
    resid: Array = y - coef @ z
    resid[np.abs(resid) <= ROUNDING * length * math.sqrt(coef @ coef)] = 0
    return resid
