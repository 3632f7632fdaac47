"""F tests of nested curves. A curve has no column span, so nesting is tried out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from formulae.analysis.anova.variance import variance_by_model
from formulae.core.protocols import LeastSquares, supplies
from formulae.errors import DataError
from formulae.numerics.linear.least_squares import least_squares
from formulae.report import Report

_MISS = 1e-6  # the share of the residual sum of squares by which a curve may miss one inside it


def curves_by_model(fits: Sequence[Any]) -> Report:
    """The F test of each of some fits, smallest first, against the one before it."""
    for fit in fits:
        if not fit.converged:
            raise DataError(f"The fit of `{fit.formula}` did not converge, so it cannot be tested.")
        if fit.covariance.is_robust or (supplies(fit, LeastSquares) and fit.has_known_noise):
            raise ValueError("A fit with cov_type= or sd= cannot be tested against an nls fit.")
    return variance_by_model(fits, _check_reaches)


def _check_reaches(small: Any, large: Any) -> None:
    """Refuse unless the large model, fitted to the small one's fitted values, reproduces them."""
    target = np.asarray(small.fittedvalues, float)
    if supplies(large, LeastSquares):
        miss = least_squares(replace(large.sample.observations.rows, response=target)).rss
    else:
        miss = large.least_rss(target)
    if miss > _MISS * small.rss:
        raise DataError(
            f"`{small.formula}` is not nested in `{large.formula}`, so no test compares them. "
            "Use fm.compare or fm.cross_validate."
        )
    if large.rss > small.rss * (1 + _MISS):
        raise DataError(
            f"`{large.formula}` fits worse than `{small.formula}`, which lies within it, so its "
            "search ended in a local minimum. Start it from the smaller fit's parameters."
        )
