"""Analysis of variance for least-squares fits, from their roots and effects."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from formulae.analysis.anova.effects import Effects
from formulae.analysis.anova.layout import VARIANCE, NestedFits
from formulae.analysis.anova.nesting import check_nested, needs_wald
from formulae.analysis.anova.terms import TITLES, term_notes
from formulae.core.protocols import LeastSquares
from formulae.design.terms.layout import INTERCEPT
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import f_p_value
from formulae.report import Block, Notes, Report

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
    return variance_table(fit, kind, list(tests), df, squares, statistic)


def variance_table(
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
    labels = [*tests, "Residuals"]
    shown = ["(Intercept)" if label == INTERCEPT else label for label in labels]
    subtitle = f"{TITLES[kind]}\n\nResponse: {fit.model.response.label}"
    blocks: list[Block] = [
        _BY_TERM.table(shown, columns, subtitle),
        Notes(term_notes(fit, kind, tests, lost="row")),
    ]
    return Report(blocks, lambda: pd.DataFrame(columns, index=labels))


def variance_by_model(fits: Sequence[LeastSquares]) -> Report:
    """The F test of each of some fits, smallest first, against the one before it."""
    largest = fits[-1]
    for small, large in pairwise(fits):
        if small.has_known_noise != large.has_known_noise:
            raise ValueError("A fit with sd= cannot be tested against one with weights=.")
        check_nested(small, large, small.solution.root)
    nested = NestedFits.of(fits, [fit.rss for fit in fits])
    is_wald = needs_wald(fits)
    ratios = Effects(largest).by_model(fits[:-1]) if is_wald else nested.f_ratios(largest.sigma**2)
    return nested.report(VARIANCE, ratios, largest.estimates.df)
