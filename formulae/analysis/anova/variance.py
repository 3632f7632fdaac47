"""Analysis of variance for least-squares fits. Every test comes after any absorbed factors."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from formulae.analysis.anova.effects import Effects
from formulae.analysis.anova.layout import VARIANCE, NestedFits
from formulae.analysis.anova.nesting import check_nested, needs_wald
from formulae.analysis.anova.wald import term_tests, wald_ratios
from formulae.analysis.model_based import model_based
from formulae.core.protocols import Fitted, HasSumsOfSquares, LeastSquares, supplies
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import f_p_value
from formulae.report import Report

_BY_TERM = VARIANCE.renamed(sum_sq="Sum Sq", mean_sq="Mean Sq", statistic="F value")


def variance_by_term(fit: LeastSquares, kind: int) -> Report:
    """The F test of each term of one fit."""
    solution = fit.solution
    effects = Effects(fit)
    vectors = solution.effects[:, None], solution.centred.effects[:, None]
    tests = effects.in_hypotheses(kind, *vectors)
    df = np.array([len(found) for found in tests.values()], int)
    squares = np.array([found[:, 0] @ found[:, 0] for found in tests.values()])
    statistic = squares / df / (fit.sigma**2 or np.nan)
    if fit.covariance.is_robust:
        statistic = np.array(list(effects.by_term(kind).values()))
    return _table(fit, kind, list(tests), df, squares, statistic)


def is_absorbing_least_squares(fit: Fitted) -> bool:
    """Whether a fit projects its response onto its columns and some absorbed factors."""
    formula = fit.blueprint.formula
    is_projection = supplies(fit, HasSumsOfSquares) and not formula.instrumented
    return bool(formula.absorbed_parts) and fit.family is None and is_projection


def absorbed_by_term(fit: LeastSquares, kind: int) -> Report:
    """The F test of each term. Under the model's own covariance it gives the sum of squares."""
    classical = {x: test for x, test in term_tests(model_based(fit), kind).items() if test.df}
    tests = term_tests(fit, kind, classical)
    df = np.array([test.df for test in tests.values()], int)
    squares = np.array([test.statistic for test in classical.values()]) * df * fit.sigma**2
    statistic = np.array([test.statistic for test in tests.values()])
    return _table(fit, kind, list(tests), df, squares, statistic)


def _table(
    fit: LeastSquares, kind: int, tests: list[str], df: IntArray, squares: Array, statistic: Array
) -> Report:
    """The table of some terms' sums of squares and F statistics."""
    with np.errstate(invalid="ignore"):
        columns = {
            "df": np.append(df, fit.df_resid),
            "sum_sq": np.append(squares, fit.rss),
            "mean_sq": np.append(squares / df, fit.sigma**2),
            "statistic": np.append(statistic, np.nan),
            "p_value": np.append(f_p_value(statistic, df, fit.estimates.df), np.nan),
            "partial_r2": np.append(squares / (squares + fit.rss), np.nan),
        }
    return _BY_TERM.by_term(fit, kind, [*tests, "Residuals"], columns, lost="row")


def variance_by_model(fits: Sequence[LeastSquares]) -> Report:
    """The F test of each of some fits, smallest first, against the one before it."""
    largest = fits[-1]
    for small, large in pairwise(fits):
        if small.has_known_noise != large.has_known_noise:
            raise ValueError("A fit with sd= cannot be tested against one with weights=.")
        check_nested(small, large)
    nested = NestedFits.of(fits, [fit.rss for fit in fits])
    ratios = wald_ratios(fits) if needs_wald(fits) else nested.f_ratios(largest.sigma**2)
    return nested.report(VARIANCE, ratios, largest.estimates.df)
