"""Tests of a mixed model's fixed terms, and likelihood-ratio tests of nested mixed models."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.anova.boundary import LIKELIHOOD_RATIO, mixture_p_value
from formulae.analysis.anova.layout import VARIANCE, reduction
from formulae.analysis.anova.nesting import (
    check_nested,
    comparable_likelihoods,
    design_root,
    not_nested,
)
from formulae.analysis.anova.terms import TITLES, term_notes
from formulae.analysis.anova.wald import term_tests, wald_by_term
from formulae.core.protocols import LeastSquares, Mixed, Restrictable, require_convergence, supplies
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.report import Block, Notes, Report

_BY_TERM = VARIANCE.renamed(df="NumDF", df_resid="DenDF", statistic="F value")
_ROUNDING = 1e-10  # as a share of the log-likelihood


def mixed_by_term(fit: Mixed, kind: int) -> Report:
    """The F test of each fixed term, on denominator degrees of freedom of its own."""
    if math.isinf(fit.estimates.df):
        return wald_by_term(fit, kind)
    require_convergence("anova", fit)
    tests = term_tests(fit, kind)
    rows = [
        (x.df, x.df_resid if x.df else math.nan, x.statistic, x.p_value) for x in tests.values()
    ]
    names = ("df", "df_resid", "statistic", "p_value")
    columns = dict(zip(names, np.reshape(rows, (-1, 4)).T, strict=True))
    subtitle = f"{TITLES[kind]}\n\nResponse: {fit.model.response.label}"
    blocks: list[Block] = [
        _BY_TERM.table(list(tests), columns, subtitle),
        Notes(term_notes(fit, kind, [label for label, test in tests.items() if test.df])),
    ]
    return Report(blocks, lambda: pd.DataFrame(columns, index=list(tests)))


def mixed_by_model(given: Sequence[Any]) -> Report:
    """The test of each of some fits against the one before. The smallest may lack random terms."""
    given = sorted(given, key=lambda fit: (len(_variances(fit)), fit.rank))
    for small, large in pairwise(given):
        if _distribution(small) != _distribution(large) or not _variances(small) <= _variances(
            large
        ):
            raise not_nested(small, large)
        check_nested(small, large, design_root(small))
    fits, notes = comparable_likelihoods(given)
    for fit in fits:
        require_convergence("anova", fit)
    llf = np.array([fit.llf for fit in fits])
    sizes = np.array([fit.n_parameters for fit in fits])
    df = np.diff(sizes, prepend=np.nan)
    statistic = reduction(-2 * np.append(np.nan, llf[:-1]), -2 * llf, df)
    statistic[statistic < _ROUNDING * np.abs(llf)] = 0
    p_value = chi2_p_value(statistic, np.where(df > 0, df, np.nan))
    for step, (small, large) in enumerate(pairwise(fits), 1):
        if added := sum(len(each) == 2 for each in _variances(large) - _variances(small)):
            p_value[step] = mixture_p_value(statistic, df)[step]
            notes.append(
                f"Model {step} has a variance of model {step + 1} at zero, on the boundary, so the "
                f"p-value is the mean of those of chi-squared on {df[step] - 1:g} and {df[step]:g} "
                f"degrees of freedom.{' With several such, that is conservative.' * (added > 1)}"
            )
    columns = {"n_parameters": sizes, "llf": llf, "df": df, "statistic": statistic}
    return LIKELIHOOD_RATIO.comparison(fits, columns | {"p_value": p_value}, notes)


def _variances(fit: object) -> frozenset[tuple[str, ...]]:
    return fit.variance_parameters if supplies(fit, Mixed) else frozenset()


def _distribution(fit: Any) -> str | None:
    """That of the response given any random effects; None if the likelihood is of another kind."""
    if supplies(fit, LeastSquares):
        return None if fit.has_known_noise else "gaussian, link: identity"
    return fit.distribution if supplies(fit, Mixed) or supplies(fit, Restrictable) else None
