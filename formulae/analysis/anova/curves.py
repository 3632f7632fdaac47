"""F tests of nested curves. A curve has no column span, so nesting is tried out."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Protocol, TypeAlias

import numpy as np

from formulae.analysis.anova.layout import VARIANCE, NestedFits
from formulae.analysis.anova.nesting import needs_wald, not_nested
from formulae.analysis.anova.wald import TermTest, added_contrasts, wald_by_model
from formulae.core.protocols import LeastSquares, Nonlinear, supplies
from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.linear.least_squares import least_squares
from formulae.report import Report

CurveOrLine: TypeAlias = Nonlinear | LeastSquares

_MISS = 1e-6  # the share of the residual sum of squares by which a curve may miss one inside it
_SAME_TANGENT = 1e-6  # as a share of a derivative, which may be numerical


class CurveModel(Protocol):
    """A model whose curve can be drawn through other values. It gets robust comparisons."""

    @abstractmethod
    def tangent(self, target: Array, start: Array) -> tuple[Array, Array]:
        """The parameters at which the curve is nearest a target, and its Jacobian there."""


def curves_by_model(fits: Sequence[CurveOrLine]) -> Report:
    """The F test of each of some fits, smallest first, against the one before it."""
    for fit in fits:
        if not fit.converged:
            raise DataError(f"The fit of `{fit.formula}` did not converge, so it cannot be tested.")
        if fit.has_known_noise != fits[0].has_known_noise:
            raise ValueError("A fit with sd= cannot be tested against one without it.")
    for small, large in pairwise(fits):
        _check_reaches(small, large)
    if needs_wald(fits):
        return wald_by_model(fits, [_robust_test(*pair) for pair in pairwise(fits)])
    nested = NestedFits.of(fits, [fit.rss for fit in fits])
    estimates = fits[-1].estimates
    return nested.report(VARIANCE, nested.f_ratios(estimates.scale**2), estimates.df)


def _check_reaches(small: CurveOrLine, large: CurveOrLine) -> None:
    """Refuse unless the large model, fitted to the small one's fitted values, reproduces them."""
    target = small.mean(small.sample.observations)
    if supplies(large, Nonlinear):
        miss = large.least_rss(target)
    else:
        miss = least_squares(replace(large.sample.observations.rows, response=target)).rss
    if miss > _MISS * small.rss:
        raise not_nested(small, large)
    if large.rss > small.rss * (1 + _MISS):
        raise DataError(
            f"`{large.formula}` fits worse than `{small.formula}`, which lies within it, so its "
            "search ended in a local minimum. Start it from the smaller fit's parameters."
        )


def _robust_test(small: CurveOrLine, large: CurveOrLine) -> TermTest:
    """Wald's test that the large curve's parameters lie where it is the small one.

    That restriction is linearised at the small fit, which is exact if it fixes or equates them.
    """
    if not (supplies(large.model, CurveModel) and large.covariance.is_robust):
        raise ValueError(
            "A robust test of a curve uses the covariance of the larger curve: fit "
            f"`{large.formula}` by nls with cov_type=, or give anova the fits without it."
        )
    estimates = large.estimates
    ((target, inner),) = small.linearised(small.sample.observations)
    restricted, outer = large.model.tangent(target, estimates.coef)
    matrix = np.linalg.qr(np.hstack((inner @ np.eye(inner.n_columns), outer))).R
    groups = np.split(np.arange(matrix.shape[1]), [inner.n_columns])
    contrasts = added_contrasts(matrix, groups, groups[1], _SAME_TANGENT)[1]
    if len(contrasts) != large.rank - small.rank:
        raise DataError(
            f"Where `{large.formula}` becomes `{small.formula}`, some of its parameters have no "
            "effect, so Wald's test does not apply. Use fm.cross_validate."
        )
    return TermTest.of(estimates.wald(contrasts, contrasts @ restricted))
