"""Tests of an additive model's terms, and of an additive model against a simpler fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.anova.deviance import TITLE
from formulae.analysis.anova.terms import model_list
from formulae.core.protocols import Additive, LeastSquares, require_convergence, supplies
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.distributions import f_p_value
from formulae.numerics.linear.least_squares import least_squares
from formulae.report import Block, Notes, Report, Text, anova_table, format_number

_EXACT = 1e-8
_NEARLY = 0.25  # degrees of freedom of a simpler fit that may lie outside the larger one's span


def additive_by_term(fit: Additive) -> Report:
    """Wald tests of each term after all the others, for the terms that no other contains."""
    formula = fit.blueprint.formula
    own = fit.estimates
    smooths = {node.text for node in formula.smooths}
    plain = [term for term in formula.terms if term.label not in smooths]
    inner = [term.label for term in plain if any(term.key < other.key for other in plain)]
    is_f = math.isfinite(own.df)
    found = dict[str, tuple[float, ...]]()
    for label in (term.label for term in plain if term.label not in inner):
        test = own.wald(own.selector(label))
        if df := test.df:
            found[label] = (df, df, test.statistic * (1 if is_f else df), test.p_value)

    blocks: list[Block] = [family_lines(fit)]
    if found:
        _, df, statistic, p_value = np.transpose([*found.values()])
        name = "F" if is_f else "Chisq"
        headed = {"Df": df, name: statistic, f"Pr(>{name})": p_value}
        blocks.append(anova_table(list(found), headed, title="Parametric terms:"))
    blocks += [fit.smooth_table()] if len(fit.smooths) else []
    notes = ["Each term is tested after all the others."]
    notes += [f"Not tested, being part of an interaction: {listing(inner)}."] if inner else []
    tests = fit.smooths[["edf", "ref_df", "statistic", "p_value"]]
    found |= dict(zip(tests.index, tests.itertuples(index=False), strict=True))
    frame = pd.DataFrame(found.values(), list(found), ["edf", "df", "statistic", "p_value"], float)
    return Report([*blocks, Notes([*notes, *fit.caveats])], frame.copy)


def additive_by_model(given: Sequence[Any]) -> Report:
    """Mgcv's approximate test of each of some fits, smallest first, against the one before it."""
    # A smooth that shrinks away can leave the model of more variables with the smaller edf.
    fits = sorted(given, key=lambda fit: (len(fit.blueprint.columns), _df_used(fit)))
    _check_families(fits)
    outside = max(_check_nested(small, large) for small, large in pairwise(fits))
    largest = fits[-1]
    df_scale = fits[-1].estimates.df
    df_resid = np.array([fit.nobs - _df_used(fit) for fit in fits])
    deviances = np.array([fit.rss if supplies(fit, LeastSquares) else fit.deviance for fit in fits])
    df, drops = (-np.diff(each, prepend=np.nan) for each in (df_resid, deviances))
    # A smooth that has shrunk away leaves a step of nothing, on which no test has any meaning.
    tested = np.where((df > 0.01) & (drops >= 0), df, np.nan)
    ratios = drops / tested / (largest.estimates.scale**2 or np.nan)
    is_f = math.isfinite(df_scale)
    p_values = f_p_value(ratios, tested, df_resid[-1] if is_f else df_scale)
    columns = {"df_resid": df_resid, "resid_deviance": deviances, "df": df, "deviance": drops}
    headed = dict(zip(("Resid. Df", "Resid. Dev", "Df", "Deviance"), columns.values(), strict=True))
    headed |= {"F": ratios, "Pr(>F)": p_values} if is_f else {"Pr(>Chi)": p_values}
    columns |= {"statistic": ratios if is_f else ratios * tested, "p_value": p_values}
    before = np.roll(deviances, 1)
    columns["partial_r2"] = drops / np.where(before > 0, before, np.nan)
    notes = ["The tests are approximate, since the smoothness was chosen from these rows."]
    if outside > _EXACT:
        notes.append(
            f"The fits are only nearly nested: to within {outside:.2g} degrees of freedom."
        )
    labels = [str(number) for number in range(1, len(fits) + 1)]
    table = anova_table(labels, headed, title=f"{TITLE}\n\n{model_list(fits)}")
    blocks: list[Block] = [table, Notes(notes)]
    return Report(blocks, lambda: pd.DataFrame(columns, index=[fit.formula for fit in fits]))


def _df_used(fit: Any) -> float:
    return (
        fit.df_tested + fit.blueprint.formula.intercept
        if supplies(fit, Additive)
        else float(fit.rank)
    )


def _check_families(fits: Sequence[Any]) -> None:
    """Refuse fits whose deviances are not on one scale."""
    families = dict.fromkeys(
        "gaussian (identity)"
        if fit.family is None
        else f"{fit.family.name} ({fit.family.link.name})"
        for fit in fits
    )
    if len(families) > 1:
        raise DataError(
            f"The fits have different families or links, {listing(families)}, so no test compares "
            "them. Use fm.compare or fm.cross_validate."
        )
    if "negativebinomial" in next(iter(families)):
        raise DataError(
            "Each negative binomial fit has a theta of its own, so their deviances do not compare. "
            "Use the tests in the larger fit's summary, or fm.compare."
        )
    if any(fit.covariance.is_robust for fit in fits):
        raise ValueError("A test of deviances ignores cov_type=. Give anova the fits without it.")
    for fit in fits:
        require_convergence("anova", fit, or_separation=True)


def _check_nested(small: Any, large: Any) -> float:
    """Refuse unless the large fit can all but match the small one; else say by how much it cannot.

    Splines on different knots never nest exactly. So the measure is how many of the small fit's
    effective degrees of freedom lie outside the large one's span.
    """

    def stacked(big: Rows, little: Rows) -> Rows:
        zeros = [np.zeros(rows.design.n_columns) for rows in (big, little)]
        gap = big.linear_predictor(zeros[0]) - little.linear_predictor(zeros[1])
        return Rows(big.design.beside(little.design), gap)

    def weighed(both: Rows, working: Rows) -> Rows:
        return replace(both, weights=working.weights)

    working = small.sample.rows.map(small.working)
    both = least_squares(large.sample.rows.pair(small.sample.rows, stacked).pair(working, weighed))
    split = len(large.estimates.coef)
    matrix = both.root.matrix
    span = np.linalg.qr(matrix[:, :split][:, both.root.kept[:split]])[0]
    vectors = np.column_stack((matrix[:, split:] @ small.estimates.root, both.effects))
    squares = np.sum((vectors - span @ (span.T @ vectors)) ** 2, axis=0)
    outside = float(squares[:-1].sum())
    allowed = _NEARLY if set(small.blueprint.columns) <= set(large.blueprint.columns) else _EXACT
    if outside > allowed or squares[-1] + both.rss > _EXACT * (both.effects @ both.effects):
        raise DataError(
            f"`{small.formula}` is not nested in `{large.formula}`, so no test compares them. "
            "Use fm.compare or fm.cross_validate."
        )
    return outside


def family_lines(fit: Additive) -> Text:
    """The family and the link, as mgcv's tables begin."""
    assert fit.family is not None
    theta = "" if fit.theta is None else f"({format_number(fit.theta, 4)})"
    return Text([f"Family: {fit.family.name}{theta}", f"Link function: {fit.link.name}"])
