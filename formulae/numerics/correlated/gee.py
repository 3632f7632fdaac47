"""Generalised estimating equations (Liang and Zeger, 1986)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.correlated.structures import Independence
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family
from formulae.numerics.likelihood.newton import TOLERANCE
from formulae.numerics.linear.triangular import CholeskyFactor, invert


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
    for iteration in range(1, max_iterations + 1):
        eta = rows.linear_predictor(coef)
        with np.errstate(all="ignore"):
            _, weights, resid = family.working(rows.response, eta)
            # With the slope's sign, the residuals are Pearson's under a falling link too.
            signs = np.sign(family.link.slope(eta))
            columns = np.column_stack((design, resid))
            columns *= (signs * np.sqrt(rows.weigh(weights)))[:, None]
        dispersion = float(columns[:, -1] @ columns[:, -1]) / rows.n_rows
        if not np.isfinite(dispersion):
            raise np.linalg.LinAlgError
        alpha = structure.estimate(columns[:, -1] / np.sqrt(dispersion or 1))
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


def bias_reduced(structure: Independence, found: Root) -> Array:
    """Mancl and DeRouen's (2001) sandwich, as a root: residuals are freed of their own leverage."""
    design = found.whitened[:, :-1]
    products = np.stack([structure.sums(found.whitened * x[:, None]) for x in design.T], axis=1)
    shares, axes = np.linalg.eigh(products[..., :-1])
    room = np.where(shares < 1 - 1e-9, 1 - shares, np.inf)  # what one group determines has none
    scores = axes @ (axes.mT @ products[..., -1:] / room[..., None])
    return np.asarray(found.bread.inverse @ np.transpose(np.linalg.qr(scores[..., 0], mode="r")))
