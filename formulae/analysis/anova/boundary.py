"""Likelihood-ratio tests of a parameter whose null value is at the edge of its range.

A variance cannot be negative, so under the null its estimate is zero half the time. With `df`
parameters tested, one of them such a variance, the statistic is an equal mixture of chi-squared on
`df - 1` and on `df` degrees of freedom. A back end joins by naming its `boundary_distributions`.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from formulae.analysis.anova.layout import DEVIANCE, reduction
from formulae.core.protocols import Restrictable
from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.report import Report

LIKELIHOOD_RATIO = DEVIANCE.renamed(
    n_parameters="Parameters", llf="logLik", statistic="Chisq", p_value="Pr(>Chi)"
)
_ROUNDING = 1e-10  # as a share of the log-likelihood


def is_on_boundary(small: Restrictable, large: Restrictable) -> bool:
    """Whether one fit's distribution is another's with a parameter at the edge of its range."""
    return small.distribution in large.boundary_distributions


def mixture_p_value(statistic: Array, df: Array) -> Array:
    """The upper tail of the equal mixture of chi-squared on `df - 1` and `df`."""
    fewer = np.where(df > 1, chi2_p_value(statistic, df - 1), statistic <= 0)
    p_value: Array = (fewer + chi2_p_value(statistic, df)) / 2
    return p_value


def boundary_by_model(fits: Sequence[Restrictable]) -> Report:
    """The tests of nested fits, smallest first, of which some leave a boundary."""
    if any(fit.covariance.is_robust for fit in fits):
        raise DataError(
            "A test on the boundary is a likelihood-ratio test, and has no robust form. Fit "
            "without cov_type=."
        )
    boundaries = {
        step: f"Model {step} ({small.distribution}) is on the boundary of model {step + 1} "
        f"({large.distribution})"
        for step, (small, large) in enumerate(pairwise(fits), 1)
        if is_on_boundary(small, large)
    }
    return likelihood_ratios(fits, boundaries)


def likelihood_ratios(
    fits: Sequence[Any], boundaries: Mapping[int, str], notes: Sequence[str] = ()
) -> Report:
    """The tests of nested fits. `boundaries` says why, for each step that leaves a boundary."""
    llf = np.array([fit.llf for fit in fits])
    sizes = np.array([fit.n_parameters for fit in fits])
    df = np.diff(sizes, prepend=np.nan)
    statistic = reduction(-2 * np.append(np.nan, llf[:-1]), -2 * llf, df)
    statistic[statistic < _ROUNDING * np.abs(llf)] = 0
    p_value = chi2_p_value(statistic, np.where(df > 0, df, np.nan))
    notes = list(notes)
    for step, reason in boundaries.items():
        p_value[step] = mixture_p_value(statistic, df)[step]
        notes.append(
            f"{reason}, so the p-value is the mean of those of chi-squared on {df[step] - 1:g} and "
            f"{df[step]:g} degrees of freedom."
        )
    columns = {"n_parameters": sizes, "llf": llf, "df": df, "statistic": statistic}
    return LIKELIHOOD_RATIO.comparison(fits, columns | {"p_value": p_value}, notes)
