"""Analysis of variance for least squares with absorbed factors, which every test comes after."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from formulae.analysis.anova.layout import VARIANCE, NestedFits
from formulae.analysis.anova.nesting import check_nested, design_root, needs_wald
from formulae.analysis.anova.variance import variance_table
from formulae.analysis.anova.wald import step_tests, term_tests
from formulae.analysis.model_based import model_based
from formulae.core.protocols import Fitted, LeastSquares, supplies
from formulae.report import Report


def is_absorbing_least_squares(fit: Fitted) -> bool:
    """Whether a fit projects its response onto its columns and some absorbed factors."""
    formula = fit.blueprint.formula
    return bool(formula.absorbed_parts) and fit.family is None and not formula.instrumented


def absorbed_by_term(fit: LeastSquares, kind: int) -> Report:
    """The F test of each term. Under the model's own covariance it gives the sum of squares."""
    classical = {x: test for x, test in term_tests(model_based(fit), kind).items() if test.df}
    tests = term_tests(fit, kind, classical)
    df = np.array([test.df for test in tests.values()], int)
    squares = np.array([test.statistic for test in classical.values()]) * df * fit.sigma**2
    statistic = np.array([test.statistic for test in tests.values()])
    return variance_table(fit, kind, list(tests), df, squares, statistic)


def absorbed_by_model(fits: Sequence[LeastSquares]) -> Report:
    """The F test of each of some fits, smallest first. They may absorb different factors."""
    largest = fits[-1]
    for small, large in pairwise(fits):
        if small.has_known_noise != large.has_known_noise:
            raise ValueError("A fit with sd= cannot be tested against one with weights=.")
        check_nested(small, large, design_root(small))
    nested = NestedFits.of(fits, [fit.rss for fit in fits])
    ratios = nested.f_ratios(largest.sigma**2)
    if needs_wald(fits):
        ratios = np.array([test.statistic for test in step_tests(fits)])
    return nested.report(VARIANCE, ratios, largest.estimates.df)


def are_least_squares(fits: Sequence[Fitted]) -> bool:
    """Whether all of some fits are by least squares, with absorbed factors or without."""
    return all(supplies(fit, LeastSquares) or is_absorbing_least_squares(fit) for fit in fits)
