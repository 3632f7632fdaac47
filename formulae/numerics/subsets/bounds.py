"""Lower bounds on what a regression loses with some of its columns, for many regressions at once.

Let z be the columns' t statistics times sigma, and C the correlation of their coefficients.
Dropping a set D raises the residual sum of squares by `z[D]' inv(C[D, D]) z[D]`. That is at least
the largest `z²` in D. It is also at least the sum of `z² / g` over D, where g holds the absolute
row sums of C, because `diag(g) - C` is diagonally dominant. The first bound is the better where
columns are strongly correlated, and the second is nearly exact where they are not. Both are
weak when nearly all the columns go, and it is then better to ask what the few that stay can gain.
"""

import numpy as np

from formulae.numerics.arrays import Array, BoolArray

_MAX_CONDITION = 1e7  # beyond it the inverse has too few digits to prune by
_SAFETY = 1 - 1e-7
_ROUNDING = 1e-12  # the most that a correlation can be off by


def min_losses(triangles: Array, doomed: BoolArray) -> Array:
    """For each triangular `[X y]`, a bound on the loss from dropping 0, 1, 2 ... of its columns.

    The `doomed` columns must be among those dropped, so a smaller number has an infinite loss.
    """
    count, width = doomed.shape
    losses = np.zeros((count, width + 1))
    if triangles.shape[1] > width:
        single, shared = _column_losses(triangles[:, :width, :-1], triangles[:, :width, -1])
        certain = np.max(single * doomed, axis=1, keepdims=True)
        largest = np.maximum(np.sort(single * ~doomed, axis=1), certain)
        total = np.cumsum(np.sort(shared * ~doomed, axis=1), axis=1)
        total += np.sum(shared * doomed, axis=1, keepdims=True)
        losses[:, 1:] = _SAFETY * np.maximum(largest, total)
    losses[np.arange(width + 1) < doomed.sum(axis=1, keepdims=True)] = np.inf
    return losses


def max_gains(triangles: Array, usable: BoolArray) -> Array:
    """For each triangular `[X y]`, a bound on the gain from one usable column, and from two.

    Every pair is tried, so the bound is exact but for a margin that covers the rounding.
    """
    products = triangles.transpose(0, 2, 1) @ triangles
    lengths = np.sqrt(products.diagonal(axis1=1, axis2=2))
    scales = np.divide(1, lengths[:, :-1], out=np.zeros(usable.shape), where=usable)
    z = products[:, -1, :-1] * scales
    r = products[:, :-1, :-1] * scales[:, None]
    r *= scales[:, :, None]
    np.einsum("nii->ni", r)[:] = 0
    # Column j's effect and squared length, given column i.
    effects = np.abs(z[:, None] - r * z[:, :, None]) + _ROUNDING * lengths[:, -1, None, None]
    np.einsum("nii->ni", effects)[:] = 0
    effects *= effects
    effects /= np.maximum(1 - _ROUNDING - r * r, _ROUNDING**4)
    gains = np.column_stack(((z * z).max(axis=1), (z * z + effects.max(axis=2)).max(axis=1)))
    return np.asarray(gains + _ROUNDING * lengths[:, -1:] ** 2)


def _column_losses(triangles: Array, effects: Array) -> tuple[Array, Array]:
    """`z²` and `z² / g`; zeros where the columns are too near dependent to tell."""
    with np.errstate(all="ignore"):
        inverse = _inverses(triangles)
        variances = np.einsum("nij,nij->ni", inverse, inverse)
        inflation = variances * np.einsum("nij,nij->nj", triangles, triangles)
        sound = (inflation < _MAX_CONDITION**2).all(axis=1, keepdims=True)
        inverse /= np.sqrt(variances)[:, :, None]
        single = np.einsum("nij,nj->ni", inverse, effects) ** 2
        correlation = inverse @ inverse.transpose(0, 2, 1)
        shared = single / np.einsum("nij->ni", np.abs(correlation, out=correlation))
    return np.where(sound, single, 0), np.where(sound, shared, 0)


def _inverses(triangles: Array) -> Array:
    """Invert upper triangles by back substitution, all at once. A singular one gives NaN."""
    inverse = np.zeros(triangles.shape)
    reciprocals = 1 / triangles.diagonal(axis1=1, axis2=2)
    for j in reversed(range(triangles.shape[1])):
        row = triangles[:, j, None, j + 1 :] @ inverse[:, j + 1 :, j + 1 :]
        np.multiply(row[:, 0], -reciprocals[:, j, None], out=inverse[:, j, j + 1 :])
        inverse[:, j, j] = reciprocals[:, j]
    return inverse
