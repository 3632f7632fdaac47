"""Effective degrees of freedom: how much of each coordinate the penalty leaves to the data."""

from collections.abc import Sequence

import numpy as np
import scipy

from formulae.numerics.additive.basis import PenaltyBasis, SmoothBlock
from formulae.numerics.additive.reml import PenalisedFit, REMLFit
from formulae.numerics.arrays import Array

_PRIOR_PRECISION = 0.1  # of ρ, which bounds its variance where the criterion is flat
_MIN_EIGENVALUE = 1e-10  # a flatter ρ is infinite, and moves nothing
_MAX_VALUES = 20_000_000


def degrees_of_freedom(fit: PenalisedFit) -> tuple[Array, Array]:
    """The diagonals of `F = (X'WX + S)⁻¹ X'WX` and of `2F - F²`, the edf and the reference df."""
    shrinkage = (fit.inverse @ fit.inverse.T) * fit.penalties.sum(axis=0)
    lost = shrinkage.diagonal(), np.einsum("ij,ji->i", shrinkage, shrinkage)
    edf, reference = (1 - np.pad(each, (fit.problem.n_free, 0)) for each in lost)
    return edf, reference


def conventional_coordinates(basis: PenaltyBasis, blocks: Sequence[SmoothBlock]) -> Array:
    """The smooths' conventional basis functions as columns, in the smooths' coordinates."""
    owner = basis.owner[basis.owner >= 0]
    change = np.zeros((len(owner), len(owner)))
    start = 0
    for place, block in enumerate(blocks):
        values = basis.to_design[np.ix_(block.columns, basis.owner == place)]
        count = values.shape[1]
        own = np.linalg.lstsq(values, block.conventional()[:, :count], rcond=None)[0]
        change[owner == place, start : start + count] = own
        start += count
    return change


def charged_df(smoothed: REMLFit, scale: float, conventional: Array) -> float:
    """The edf with an allowance for having estimated ρ, as AIC and tests of fits need.

    This is the correction of Wood, Pya and Säfken (2016, JASA 111, 1548-1563, section 5): ρ moves
    both the coefficients and the root of their covariance. The reference df is its upper bound.
    """
    fit = smoothed.fit
    hessian, jacobian = smoothed.uncertainty
    edf, upper_bound = (float(each.sum()) for each in degrees_of_freedom(fit))
    if not len(hessian):
        return edf
    if not scale > 0 or len(hessian) * conventional.size > _MAX_VALUES:
        return upper_bound
    values, vectors = np.linalg.eigh(hessian)
    known = values > _MIN_EIGENVALUE
    coef_term = fit.problem.root @ jacobian @ (vectors[:, known] / np.sqrt(values[known]))
    bounded = vectors / np.sqrt(values * known + _PRIOR_PRECISION)
    root_term = np.tensordot(bounded.T, _root_derivatives(fit, conventional), 1)
    return min(upper_bound, edf + float(np.sum(coef_term**2)) / scale + float(np.sum(root_term**2)))


def _root_derivatives(fit: PenalisedFit, conventional: Array) -> Array:
    """For each estimated ρ, the derivative of the covariance's root, weighed by the information.

    A Cholesky root depends on the basis, so it is taken in the conventional one.
    """
    size = len(conventional)
    count = len(fit.penalised_coef)
    inverse = fit.covariance_root[:, len(fit.covariance_root) - size :]
    rotation = np.linalg.qr(scipy.linalg.solve_triangular(inverse[-size:], conventional))[0]
    root = inverse @ rotation
    weighed = np.linalg.qr(fit.problem.root @ root, mode="r")
    penalised = root[len(root) - count :]
    half = np.triu(np.ones((size, size))) - np.eye(size) / 2
    penalties = fit.penalties[fit.problem.is_estimated]
    changes = (half * ((penalised[s > 0].T * s[s > 0]) @ penalised[s > 0]) for s in penalties)
    derivatives = np.array([weighed @ change for change in changes])
    return derivatives.reshape(len(penalties), size, size)
