"""Effective degrees of freedom: how much of each coordinate the penalty leaves to the data."""

from collections.abc import Sequence

import numpy as np
import scipy

from formulae.numerics.additive.basis import Basis, Block
from formulae.numerics.additive.reml import Penalised, Smoothed
from formulae.numerics.arrays import Array

_PRIOR_PRECISION = 0.1  # of ρ, which bounds its variance where the criterion is flat
_MIN_CURVATURE = 1e-10  # a flatter ρ is infinite, and moves nothing
_MAX_VALUES = 20_000_000


def degrees_of_freedom(fit: Penalised) -> tuple[Array, Array]:
    """The diagonals of `F = (X'WX + S)⁻¹ X'WX` and of `2F - F²`, the edf and the reference df."""
    shrinkage = (fit.inverse @ fit.inverse.T) * fit.shares.sum(axis=0)
    lost = shrinkage.diagonal(), np.einsum("ij,ji->i", shrinkage, shrinkage)
    edf, reference = (1 - np.pad(each, (fit.problem.n_free, 0)) for each in lost)
    return edf, reference


def conventional_coordinates(basis: Basis, blocks: Sequence[Block]) -> Array:
    """The smooths' conventional basis functions as columns, in the smooths' coordinates."""
    owner = basis.owner[basis.owner >= 0]
    change = np.zeros((len(owner), len(owner)))
    start = 0
    for place, block in enumerate(blocks):
        heights = basis.to_design[np.ix_(block.columns, basis.owner == place)]
        count = heights.shape[1]
        own = np.linalg.lstsq(heights, block.conventional()[:, :count], rcond=None)[0]
        change[owner == place, start : start + count] = own
        start += count
    return change


def charged_df(smoothed: Smoothed, scale: float, conventional: Array) -> float:
    """The edf with an allowance for having estimated ρ, which AIC and tests of fits charge.

    This is the correction of Wood, Pya and Säfken (2016, JASA 111, 1548-1563, section 5): ρ moves
    both the coefficients and the root of their covariance. The reference df is its upper bound.
    """
    fit = smoothed.fit
    curvature, moves = smoothed.uncertainty
    edf, most = (float(each.sum()) for each in degrees_of_freedom(fit))
    if not scale > 0 or not 0 < len(curvature) * conventional.size <= _MAX_VALUES:
        return most
    values, vectors = np.linalg.eigh(curvature)
    known = values > _MIN_CURVATURE
    spread = fit.problem.root @ moves @ (vectors[:, known] / np.sqrt(values[known]))
    bounded = vectors / np.sqrt(values * known + _PRIOR_PRECISION)
    wobble = np.tensordot(bounded.T, _root_derivatives(fit, conventional), 1)
    return min(most, edf + float(np.sum(spread**2)) / scale + float(np.sum(wobble**2)))


def _root_derivatives(fit: Penalised, conventional: Array) -> Array:
    """For each ρ, the derivative of the covariance's Cholesky root, weighed by the information.

    A Cholesky root depends on the basis, so it is taken in the conventional one.
    """
    size = len(conventional)
    count = len(fit.bends)
    inverse = fit.whole_inverse[:, len(fit.whole_inverse) - size :]
    rotation = np.linalg.qr(scipy.linalg.solve_triangular(inverse[-size:], conventional))[0]
    root = inverse @ rotation
    weighed = np.linalg.qr(fit.problem.root @ root, mode="r")
    penalised = root[len(root) - count :]
    half = np.triu(np.ones((size, size))) - np.eye(size) / 2
    changes = (half * ((penalised[s > 0].T * s[s > 0]) @ penalised[s > 0]) for s in fit.shares)
    return np.array([weighed @ change for change in changes]).reshape(len(fit.shares), size, size)
