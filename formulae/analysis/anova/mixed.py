"""Tests of a mixed model's fixed terms, and likelihood-ratio tests of nested mixed models."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from formulae.analysis.anova.deviance import likelihood_ratios
from formulae.analysis.anova.layout import VARIANCE
from formulae.analysis.anova.nesting import check_nested, comparable_likelihoods, not_nested
from formulae.analysis.anova.wald import term_tests, wald_by_term
from formulae.core.folds import is_nested
from formulae.core.protocols import LeastSquares, Mixed, Restrictable, require_convergence, supplies
from formulae.numerics.arrays import Array, IntArray
from formulae.report import Report

_BY_TERM = VARIANCE.renamed(df="NumDF", df_resid="DenDF", statistic="F value")
_OUTSIDE = 1e-5  # the share of some columns that rounding may put outside a span that holds them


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
    return _BY_TERM.by_term(fit, kind, list(tests), columns)


def mixed_by_model(given: Sequence[Any]) -> Report:
    """The test of each of some fits against the one before. The smallest may lack random terms."""
    given = sorted(given, key=lambda fit: fit.n_parameters)
    blocks = [fit.random_blocks() if supplies(fit, Mixed) else [] for fit in given]
    for (small, inner), (large, outer) in pairwise(zip(given, blocks, strict=True)):
        is_within = all(any(_lies_in(*x, *y) for y in outer) for x in inner)
        if _distribution(small) != _distribution(large) or not is_within:
            raise not_nested(small, large)
        check_nested(small, large)
    fits, notes = comparable_likelihoods(given)
    for fit in fits:
        require_convergence("anova", fit)
    added = np.diff([sum(len(columns) for _, columns in own) for own in blocks])
    boundaries = {
        step: f"Model {step} has a variance of model {step + 1} at zero, on the boundary"
        for step, count in enumerate(added, 1)
        if count > 0
    }
    if added.max() > 1:
        notes.append("A test of several variances at once is conservative.")
    return likelihood_ratios(fits, boundaries, notes)


def _lies_in(codes: IntArray, columns: Array, other_codes: IntArray, others: Array) -> bool:
    """Whether a block of effects has another's groups, and combinations of its columns."""
    if not (is_nested(codes, other_codes) and is_nested(other_codes, codes)):
        return False
    outside = columns.T - others.T @ np.linalg.lstsq(others.T, columns.T)[0]
    return bool(np.linalg.norm(outside) <= _OUTSIDE * np.linalg.norm(columns))


def _distribution(fit: Any) -> str | None:
    """That of the response given any random effects; None if the likelihood is of another kind."""
    if supplies(fit, LeastSquares):
        return None if fit.has_known_noise else "gaussian, link: identity"
    return fit.distribution if supplies(fit, Mixed) or supplies(fit, Restrictable) else None
