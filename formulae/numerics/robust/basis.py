"""A regression in an orthonormal basis of its columns, where no solver need mind their units."""

import math

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.design import BLOCK_ROWS
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.gram import rough_means
from formulae.numerics.linear.triangular import norms

ROUNDING = 1e-12  # a residual below this share of its terms is zero
_SINGULAR = 1e-12


def orthonormal(rows: Rows, inverse: Array, multipliers: Array | None) -> tuple[Array, ...]:
    """Columns `z`, transposed, the response `y`, and the `level` that was taken from it.

    The rows have no offset, and are scaled by any multipliers. `inverse` is a root of the inverse
    of `X'WX`, and coordinates b stand for the coefficients `level + inverse @ b`.
    """
    design = rows.design
    shift = rough_means(rows)[:-1]
    level = np.zeros(design.n_columns)
    shifted = inverse.copy()
    if (ones := design.intercept) is not None:
        shifted[ones] += shift @ inverse
        level[ones] = np.median(rows.preview(256).response)
    z = np.empty((inverse.shape[1], rows.n_rows))
    for where, block in design.blocks(shift):
        np.matmul(shifted.T, block, out=z[:, where])
    y = rows.response - level.sum()
    if multipliers is not None:
        z *= multipliers
        y *= multipliers
    return z, y, level


def weighted_gram(z: Array, weights: Array) -> Array:
    """`Z'WZ` for a transposed Z, in blocks that stay in the cache."""
    gram = np.zeros((len(z), len(z)))
    for start in range(0, len(weights), BLOCK_ROWS // 4):
        where = slice(start, start + BLOCK_ROWS // 4)
        gram += (z[:, where] * weights[where]) @ z[:, where].T
    return gram


def inverse_root(matrix: Array) -> tuple[Array, Array]:
    """A root of a symmetric matrix's pseudo-inverse, and the directions that it lacks."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _SINGULAR * abs(values[-1])
    return vectors / np.sqrt(np.where(kept, values, np.inf)), vectors[:, ~kept]


def residuals(z: Array, y: Array, coef: Array) -> Array:
    """The residuals, of which those that are only rounding are exactly zero."""
    fitted = coef @ z
    typical = math.sqrt(coef @ coef) * norms(z[:, :: 1 + len(y) // 32]).mean()
    resid: Array = np.subtract(y, fitted, out=fitted)
    resid[np.abs(resid) <= ROUNDING * typical] = 0
    return resid
