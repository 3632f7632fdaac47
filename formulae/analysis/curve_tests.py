"""F tests of nested curves. A curve has no column span, so nesting is tried out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from formulae.analysis.variance import variance_by_model
from formulae.backends.linear import LinearFit
from formulae.backends.nonlinear.fit import NonlinearFit
from formulae.errors import DataError
from formulae.numerics.least_squares import least_squares
from formulae.numerics.nonlinear import minimise
from formulae.report import Report

_MISS = 1e-6  # the share of the residual sum of squares by which a curve may miss one inside it


def curve_by_term(fit: NonlinearFit, kind: int) -> NoReturn:
    """Refuse."""
    raise TypeError("An nls fit has no terms to test. Give anova a simpler fit beside it.")


def curves_by_model(fits: Sequence[NonlinearFit | LinearFit]) -> Report:
    """The F test of each of some fits, smallest first, against the one before it."""
    for fit in fits:
        if isinstance(fit, NonlinearFit) and not fit.converged:
            raise DataError(f"The fit of `{fit.formula}` did not converge, so it cannot be tested.")
        if isinstance(fit, LinearFit) and (fit.is_robust or fit.has_known_noise):
            raise ValueError("A fit with cov_type= or sd= cannot be tested against an nls fit.")
    return variance_by_model(fits, _check_reaches)


def _check_reaches(small: NonlinearFit | LinearFit, large: NonlinearFit | LinearFit) -> None:
    """Refuse unless the large model, fitted to the small one's fitted values, reproduces them."""
    target = np.asarray(small.fittedvalues, float)
    if isinstance(large, LinearFit):
        miss = least_squares(replace(large.sample.observations.rows, response=target)).rss
    else:
        point = minimise(replace(large.model.problem, response=target), large.estimates.coef)
        miss = np.inf if point is None else point.rss - point.noise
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
