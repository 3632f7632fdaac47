"""Generalised estimating equations (Liang and Zeger, 1986)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.correlated.structures import Independence
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family
from formulae.numerics.likelihood.newton import TOLERANCE
from formulae.numerics.linear.triangular import CholeskyFactor, invert

MAX_PRODUCTS = 100_000_000  # of a pair of columns in a group


class Root(NamedTuple):
    """Where the equations were solved. `bread` is a root of the information.

    `whitened` holds the design times that root's inverse, and then the residuals, decorrelated.
    """

    coef: Array
    alpha: Array
    dispersion: float
    bread: CholeskyFactor
    whitened: Array
    iterations: int
    converged: bool


def standardised(design: Array, rows: Rows, family: Family, eta: Array) -> Array:
    """Some columns and the working residuals, weighted so that the last are Pearson's."""
    with np.errstate(all="ignore"):
        _, weights, resid = family.working(rows.response, eta)
        columns = np.column_stack((design, resid))
        columns *= (np.sign(family.link.slope(eta)) * np.sqrt(rows.weigh(weights)))[:, None]
    return columns


def solve_equations(
    structure: Independence,
    rows: Rows,
    family: Family,
    coef: Array,
    basis: CholeskyFactor,
    max_iterations: int,
    tick: Callable[[], None],
) -> Root:
    """Alternate Fisher scoring and moments, from a GLM's `coef` and root of the information."""
    design = rows.design @ basis.inverse
    weights = rows.weigh(np.ones(rows.n_rows)) * rows.n_rows / rows.total_weight
    for iteration in range(1, max_iterations + 1):
        eta = rows.linear_predictor(coef)
        columns = standardised(design, rows, family, eta)
        dispersion = float(columns[:, -1] @ columns[:, -1]) / rows.n_rows
        if not np.isfinite(dispersion):
            raise np.linalg.LinAlgError
        alpha = structure.estimate(columns[:, -1] / np.sqrt(weights * (dispersion or 1)), weights)
        whitened = structure.whiten(alpha, columns)
        products = whitened.T @ whitened
        triangle = np.asarray(np.linalg.cholesky(products[:-1, :-1]).T, float)
        inverse = invert(triangle)
        step = products[-1, :-1] @ inverse
        bread = CholeskyFactor(triangle @ basis.matrix, basis.inverse @ inverse, basis.kept)
        rounding = 1e-14 * np.linalg.norm(np.abs(bread.matrix) @ np.abs(coef))
        converged = bool(np.linalg.norm(step) <= TOLERANCE * np.sqrt(dispersion) + rounding)
        if converged or iteration == max_iterations:
            break
        coef = coef + bread.inverse @ step
        tick()
    whitened[:, :-1] = whitened[:, :-1] @ inverse
    return Root(coef, alpha, dispersion, bread, whitened, iteration, converged)


def deletion_shifts(structure: Independence, whitened: Array) -> Array:
    """How far each group moves the coefficients of orthonormal columns, which residuals follow.

    Their cross-products are Mancl and DeRouen's (2001) sandwich.
    """
    if len(structure.sizes) * (whitened.shape[1] - 1) ** 2 > MAX_PRODUCTS:
        raise DataError(
            "The bias-reduced sandwich needs the square of the number of columns for each group, "
            f'and the limit is {MAX_PRODUCTS:,} values. Use cov_type="robust".'
        )
    products = np.stack([structure.sums(whitened * x[:, None]) for x in whitened.T[:-1]], axis=1)
    shares, axes = np.linalg.eigh(products[..., :-1])
    room = np.where(shares < 1 - 1e-9, 1 - shares, np.inf)  # what one group determines has none
    return np.asarray(axes @ (axes.mT @ products[..., -1:] / room[..., None]))[..., 0]
