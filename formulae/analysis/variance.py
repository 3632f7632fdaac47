"""Analysis of variance for least-squares fits, from their roots and effects."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.nesting import check_nested, coordinates_in
from formulae.analysis.term_tests import TITLES, model_list, type_three, type_two_rivals
from formulae.backends.linear import LinearFit
from formulae.design.layout import INTERCEPT
from formulae.numerics import hypotheses
from formulae.numerics.arrays import Array
from formulae.numerics.distributions import f_p_value
from formulae.numerics.rows import RowSource
from formulae.report import Block, Notes, Report, anova_table

_TITLE = "Analysis of Variance Table"
_HEADINGS = {
    "df_resid": "Res.Df",
    "rss": "RSS",
    "df": "Df",
    "sum_sq": "Sum Sq",
    "mean_sq": "Mean Sq",
    "statistic": "F value",
    "p_value": "Pr(>F)",
    "partial_r2": "Partial R2",
}


def variance_by_term(fit: LinearFit, kind: int) -> Report:
    """The F test of each term of one fit."""
    tests = plain = _hypotheses(fit, kind, fit.solution.effects[:, None])
    if fit.is_robust:
        tests = _hypotheses(fit, kind, fit.test_vectors)
    df = np.array([len(found) for found in tests.values()], int)
    squares = np.array([found[:, 0] @ found[:, 0] for found in plain.values()])
    statistic = np.array([fit.f_statistic(found) for found in tests.values()])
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
    headed = {_HEADINGS[name]: values for name, values in columns.items()}
    title = f"{_TITLE}{TITLES[kind]}\n\nResponse: {fit.model.response.label}"
    blocks: list[Block] = [
        anova_table(shown, headed, title=title),
        Notes([*fit.sample.notes, *fit.remarks]),
    ]
    return Report(blocks, lambda: pd.DataFrame(columns, index=labels))


def term_statistics(fit: Any, kind: int) -> dict[str, float]:
    """The F statistic of each term, for any fit with `test_vectors` and an `f_statistic`."""
    tests = _hypotheses(fit, kind, fit.test_vectors)
    return {label: fit.f_statistic(found) for label, found in tests.items()}


def _hypotheses(fit: LinearFit, kind: int, vectors: Array) -> dict[str, Array]:
    """The coordinates of some vectors in the hypothesis of each term that has any dimension."""
    root, columns = fit.solution.root, fit.blueprint.layout.columns
    if kind == 1:
        intercept = np.arange(int(fit.blueprint.formula.intercept))
        steps = hypotheses.sequential(root.matrix, [intercept, *columns.values()], vectors)
        found = dict(zip(columns, steps[1:-1], strict=True))
    elif kind == 2:
        rivals = type_two_rivals(fit.blueprint).items()
        found = {x: hypotheses.adjusted(root, columns[x], later, vectors) for x, later in rivals}
    else:
        constraints = type_three(fit).items()
        found = {x: hypotheses.constrained(root.inverse, rows, vectors) for x, rows in constraints}
    return {label: coordinates for label, coordinates in found.items() if len(coordinates)}


def _check_spans(small: LinearFit, large: LinearFit) -> None:
    if small.has_known_noise != large.has_known_noise:
        raise ValueError("A fit with sd= cannot be tested against one with weights=.")
    check_nested(small, large, small.solution.root)


def variance_by_model(
    fits: Sequence[Any], check: Callable[[Any, Any], None] = _check_spans
) -> Report:
    """The F test of each of some fits, smallest first, against the one before it."""
    largest = fits[-1]
    for small, large in pairwise(fits):
        check(small, large)
    df_resid, rss = np.array([(fit.df_resid, fit.rss) for fit in fits]).T
    df = -np.diff(df_resid, prepend=np.nan)
    squares = np.where(df == 0, 0, np.maximum(-np.diff(rss, prepend=np.nan), 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        statistic = squares / df / (largest.sigma**2 or np.nan)
        if any(fit.is_robust for fit in fits):
            statistic[1:] = robust_statistics(fits, largest.sample.rows)
        columns = {
            "df_resid": df_resid.astype(int),
            "rss": rss,
            "df": df,
            "sum_sq": squares,
            "statistic": statistic,
            "p_value": f_p_value(statistic, df, largest.estimates.df),
            "partial_r2": squares / np.roll(rss, 1),
        }
    headings = _HEADINGS | {"sum_sq": "Sum of Sq", "statistic": "F"}
    headed = {headings[name]: values for name, values in columns.items()}
    labels = [str(number) for number in range(1, len(fits) + 1)]
    blocks: list[Block] = [
        anova_table(labels, headed, title=f"{_TITLE}\n\n{model_list(fits)}"),
        Notes(largest.remarks),
    ]
    return Report(blocks, lambda: pd.DataFrame(columns, index=[fit.formula for fit in fits]))


def robust_statistics(fits: Sequence[Any], rows: RowSource) -> list[float]:
    """Wald's F for each step, under the covariance of the largest fit, solved on these rows."""
    largest = fits[-1]
    if not largest.is_robust:
        raise ValueError(
            "The tests use the largest model's covariance: give cov_type= to that fit."
        )
    if len({tuple(node.text for node in fit.blueprint.formula.offsets) for fit in fits}) > 1:
        raise ValueError("Robust tests need fits with the same offsets.")
    root = largest.solution.root
    bases = [coordinates_in(fit, rows, fit.solution.root, root) for fit in fits[:-1]]
    steps = hypotheses.nested_steps([*bases, np.eye(root.rank)], largest.test_vectors)
    return [largest.f_statistic(found) for found in steps]
