"""Analysis of variance for least-squares fits, from their roots and effects."""

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.anova.nesting import check_nested, coordinates_in
from formulae.analysis.anova.terms import TITLES, model_list, type_three, type_two_rivals
from formulae.design.terms.layout import INTERCEPT
from formulae.design.terms.sum_coding import covariate_notes
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import RowSource
from formulae.numerics.inference import hypotheses
from formulae.numerics.inference.distributions import f_p_value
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


def variance_by_term(fit: Any, kind: int) -> Report:
    """The F test of each term of one fit."""
    solution = fit.solution
    tests = _hypotheses(fit, kind, solution.effects[:, None], solution.conditioned.effects[:, None])
    df = np.array([len(found) for found in tests.values()], int)
    squares = np.array([found[:, 0] @ found[:, 0] for found in tests.values()])
    if fit.covariance.is_robust:
        statistic = np.array(list(term_statistics(fit, kind).values()))
    else:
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
        Notes([*fit.sample.notes, *fit.caveats, *term_notes(fit, kind, tests)]),
    ]
    return Report(blocks, lambda: pd.DataFrame(columns, index=labels))


def term_statistics(fit: Any, kind: int) -> dict[str, float]:
    """The F statistic of each term, for any fit with `test_vectors` and an `f_statistic`."""
    vectors = fit.test_vectors
    tests = _hypotheses(fit, kind, vectors, getattr(fit, "centred_test_vectors", vectors))
    statistics = {label: fit.f_statistic(found) for label, found in tests.items()}
    if (lone := unsupported_effects(fit)) is not None:
        parts = _hypotheses(fit, kind, lone, lone).items()
        statistics |= {label: np.nan for label, found in parts if hypotheses.involves(found)}
    return statistics


def term_notes(fit: Any, kind: int, tested: Collection[str]) -> list[str]:
    """Why some terms have no row in the table, and where Type III tests judge the others."""
    notes = covariate_notes(fit.blueprint) if kind == 3 else []
    untested = [label for label in fit.blueprint.layout.columns if label not in tested]
    if untested:
        rivals = "the terms before it" if kind == 1 else "the other terms"
        notes.append(
            f"A term that adds nothing to {rivals} has 0 degrees of freedom, and so no row: "
            f"{listing(untested)}."
        )
    return notes


def _hypotheses(fit: Any, kind: int, vectors: Array, centred: Array) -> dict[str, Array]:
    """The coordinates of some vectors in the hypothesis of each term that has any dimension.

    The `centred` vectors, which have more digits, serve where centring leaves the hypothesis alone.
    """
    test = {1: _type_one, 2: _type_two, 3: _type_three}[kind]
    found = test(fit, vectors, centred)
    return {label: coordinates for label, coordinates in found.items() if len(coordinates)}


def _type_one(fit: Any, vectors: Array, centred: Array) -> dict[str, Array]:
    solution = fit.solution
    columns = fit.blueprint.layout.columns
    groups = [np.arange(int(fit.blueprint.formula.intercept)), *columns.values()]
    steps = hypotheses.sequential(solution.conditioned.root.matrix, groups, centred)[1:-1]
    found = dict(zip(columns, steps, strict=True))
    everything = np.arange(len(solution.coef))
    later = {x: everything[own.max(initial=-1) + 1 :] for x, own in columns.items()}
    if moved := [x for x, own in columns.items() if len(own) and _moves(fit, own, later[x])]:
        steps = hypotheses.sequential(solution.root.matrix, groups, vectors)[1:-1]
        found |= {x: step for x, step in zip(columns, steps, strict=True) if x in moved}
    return found


def _type_two(fit: Any, vectors: Array, centred: Array) -> dict[str, Array]:
    found = {}
    for label, later in type_two_rivals(fit.blueprint).items():
        own = fit.blueprint.layout.columns[label]
        if _moves(fit, own, later):
            found[label] = hypotheses.adjusted(fit.solution.root, own, later, vectors)
        else:
            found[label] = hypotheses.adjusted(fit.solution.conditioned.root, own, later, centred)
    return found


def _type_three(fit: Any, vectors: Array, centred: Array) -> dict[str, Array]:
    constant = fit.solution.centring.constant
    found = {}
    for label, rows in type_three(fit).items():
        is_about_level = constant is not None and (np.abs(rows @ constant) > 1e-9).any()
        own = vectors if is_about_level else centred
        found[label] = hypotheses.constrained(fit.solution.root.inverse, rows, own)
    return found


def _moves(fit: Any, own: IntArray, later: IntArray) -> bool:
    """Whether centring changes the test of some columns in the model that lacks `later` ones."""
    if fit.solution.centred is None:
        return False
    with_own = np.ones(len(fit.solution.coef), bool)
    with_own[later] = False
    without = with_own.copy()
    without[own] = False
    return not all(map(fit.solution.centring.keeps_fit, (with_own, without)))


def _check_spans(small: Any, large: Any) -> None:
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
        if any(fit.covariance.is_robust for fit in fits):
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
        Notes(largest.caveats),
    ]
    return Report(blocks, lambda: pd.DataFrame(columns, index=[fit.formula for fit in fits]))


def robust_statistics(fits: Sequence[Any], rows: RowSource) -> Array:
    """Wald's F for each step, under the covariance of the largest fit, solved on these rows."""
    largest = fits[-1]
    if not largest.covariance.is_robust:
        raise ValueError(
            "The tests use the largest model's covariance: give cov_type= to that fit."
        )
    if len({tuple(node.text for node in fit.blueprint.formula.offsets) for fit in fits}) > 1:
        raise ValueError("Robust tests need fits with the same offsets.")
    bases = [coordinates_in(fit, fit.solution, rows, largest.solution) for fit in fits[:-1]]
    is_centred = largest.solution.centred is not None and fits[0].constant is not None
    vectors = largest.centred_test_vectors if is_centred else largest.test_vectors
    bases.append(np.eye(len(vectors)))
    statistics = np.array([largest.f_statistic(x) for x in hypotheses.nested_steps(bases, vectors)])
    if (lone := unsupported_effects(largest)) is not None:
        statistics[[hypotheses.involves(x) for x in hypotheses.nested_steps(bases, lone)]] = np.nan
    return statistics


def unsupported_effects(fit: Any) -> Array | None:
    """A unit column among a fit's effects that rests on one row or cluster, if there is one."""
    estimates = fit.conditioned
    if estimates.unsupported is None:
        return None
    direction: Array = fit.solution.conditioned.root.matrix @ estimates.unsupported
    return direction[:, None] / np.linalg.norm(direction)
