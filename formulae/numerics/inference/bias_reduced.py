"""Bell and McCaffrey's bias-reduced clustered covariance, CR2, and its degrees of freedom.

With H the hat matrix, each cluster's residuals are multiplied by the (pseudo-)inverse square root
of its block of `(I - H)(I - H)'`, which makes the covariance unbiased if the errors are independent
and have one variance. That block is the identity plus a matrix of low rank, so it is never formed.

Here Z is the design in a basis where `Z'WZ = I`, `U = WZ` and `S = U'U`. The block of cluster g is
`I - Z_g U_g' - U_g Z_g' + Z_g S Z_g'`.
"""

from dataclasses import dataclass

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows

_SINGULAR = 1e-10  # an eigenvalue below this belongs to what the cluster alone determines


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """What the degrees of freedom of any contrast follow from.

    For a contrast, let `c = contrast @ bread`. Its estimated variance is a sum of squares, one for
    each cluster, of terms whose covariance is `diag(c' own c) + A B' + B A'`, with `A = left @ c`
    and `B = right @ c`.
    """

    bread: Array
    own: Array
    left: Array
    right: Array

    def df(self, contrasts: Array | None) -> Array:
        """The degrees of freedom of each contrast, or of each coefficient."""
        whitened = self.bread if contrasts is None else contrasts @ self.bread
        return np.array([self._df(c / np.abs(c).max()) if c.any() else np.nan for c in whitened])

    def _df(self, c: Array) -> float:
        own = self.own @ c @ c
        a = self.left @ c
        b = self.right @ c
        shared = 2 * np.vecdot(a, b)
        mixed = a.T @ b
        squares = own @ (own + 2 * shared) + 2 * np.sum((a.T @ a) * (b.T @ b) + mixed * mixed.T)
        return float(np.sum(own + shared) ** 2 / squares) if squares > 0 else np.nan


def bias_reduced(z: Array, rows: Rows, bread: Array) -> tuple[Array, Satterthwaite]:
    """The meat, and the degrees of freedom, from rows with residuals and groups.

    The leading columns of `z` are `X @ bread`, and any others span the absorbed factors.
    """
    width = bread.shape[1]
    weights = rows.weights
    groups = np.asarray(rows.groups)
    u = z if weights is None else z * weights[:, None]
    s = u.T @ u
    order = np.argsort(groups, kind="stable")
    parts = []
    for own in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        z_g = z[own]
        u_g = u[own]
        basis = np.linalg.qr(z_g if weights is None else np.hstack((z_g, u_g)))[0]
        small_z = basis.T @ z_g
        small_u = basis.T @ u_g
        half = small_z @ (small_z @ s / 2 - small_u).T
        values, vectors = np.linalg.eigh(np.eye(len(half)) + half + half.T)
        factors = np.where(values > _SINGULAR, values, np.inf) ** -0.5
        adjusted = basis @ (vectors * factors) @ (vectors.T @ small_u[:, :width])
        left = z_g.T @ adjusted
        right = s @ left / 2 - u_g.T @ adjusted
        parts.append((rows.response[own] @ adjusted, adjusted.T @ adjusted, left, right))
    scores, *moments = map(np.array, zip(*parts, strict=True))
    return scores.T @ scores, Satterthwaite(bread, *moments)
