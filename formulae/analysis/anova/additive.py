"""Tests of an additive model's terms, and of an additive model against a simpler fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.anova.layout import DEVIANCE, NestedFits
from formulae.analysis.anova.nesting import needs_wald, not_nested
from formulae.analysis.anova.terms import covariate_notes
from formulae.analysis.anova.wald import TermTest, term_tests, wald_by_model
from formulae.core.protocols import (
    Additive,
    HasDeviance,
    LeastSquares,
    Regression,
    require_convergence,
    supplies,
)
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.least_squares import least_squares
from formulae.report import Block, Notes, Report, Text, anova_table, format_number

Smoothable: TypeAlias = Additive | Regression

_EXACT = 1e-8
_NEARLY = 0.25  # degrees of freedom of a simpler fit that may lie outside the larger one's span


def additive_by_term(fit: Additive, kind: int) -> Report:
    """Wald tests of each term after all the others. Type 1 leaves out the parts of interactions."""
    formula = fit.blueprint.formula
    own = fit.estimates
    smooths = {node.text for node in formula.smooths}
    plain = [term for term in formula.terms if term.label not in smooths]
    inner = [term.label for term in plain if any(term.key < other.key for other in plain)]
    parametric = {term.label: own.wald(own.selector(term.label)) for term in plain}
    if kind == 1:
        parametric = {label: test for label, test in parametric.items() if label not in inner}
    elif inner:
        parametric |= term_tests(fit, kind, inner)
    is_f = math.isfinite(own.df)
    found = {label: (test.df, *TermTest.of(test)) for label, test in parametric.items() if test.df}

    blocks: list[Block] = [family_lines(fit)]
    if found:
        _, df, statistic, p_value = np.transpose([*found.values()])
        name = "F" if is_f else "Chisq"
        headed = {"Df": df, name: statistic, f"Pr(>{name})": p_value}
        blocks.append(anova_table(list(found), headed, title="Parametric terms:"))
    blocks += [fit.smooth_table()] if len(fit.smooths) else []
    notes = ["Each term is tested after all the others."]
    if inner and kind == 1:
        notes.append(f"Not tested, being part of an interaction: {listing(inner)}.")
    elif inner and kind == 2:
        notes = ["Each term is tested after all the others that do not contain it."]
    notes += covariate_notes(fit.blueprint) if kind == 3 else []
    tests = fit.smooths[["edf", "ref_df", "statistic", "p_value"]]
    found |= dict(zip(tests.index, tests.itertuples(index=False), strict=True))
    frame = pd.DataFrame(found.values(), list(found), ["edf", "df", "statistic", "p_value"], float)
    return Report([*blocks, Notes([*notes, *fit.caveats])], frame.copy)


def additive_by_model(given: Sequence[Smoothable]) -> Report:
    """Mgcv's approximate test of each of some fits, smallest first, against the one before it."""
    # A smooth that shrinks away can leave the model of more variables with the smaller edf.
    fits = sorted(given, key=lambda fit: (len(fit.blueprint.columns), _df_used(fit)))
    largest = fits[-1]
    _check_families(fits)
    if needs_wald(fits):
        return wald_by_model(fits, [_robust_test(*pair) for pair in pairwise(fits)])
    if any(fit.theta is not None for fit in fits):
        raise DataError(
            "Each negative binomial fit has a theta of its own, so their deviances do not compare. "
            "Use the tests in the larger fit's summary, or fm.compare."
        )
    outside = max(_check_nested(small, large) for small, large in pairwise(fits))
    df_resid = np.array([fit.nobs - _df_used(fit) for fit in fits])
    deviances = np.array([_deviance(fit) for fit in fits])
    nested = NestedFits(fits, df_resid, deviances, is_exact=False)
    notes = ["The tests are approximate, since the smoothness was chosen from these rows."]
    if outside > _EXACT:
        notes.append(
            f"The fits are only nearly nested: to within {outside:.2g} degrees of freedom."
        )
    df_noise = df_resid[-1] if math.isfinite(largest.estimates.df) else math.inf
    layout = DEVIANCE.on(df_noise, "").renamed(partial_r2="")
    return nested.report(layout, nested.f_ratios(largest.estimates.scale**2), df_noise, notes)


def dropping_test(small: Smoothable, large: Smoothable) -> TermTest | None:
    """The larger fit's Wald test of what the smaller lacks: parametric terms, or a single curve.

    There is none for several curves at once, each being penalised to its own degree.
    """
    own = large.estimates
    dropped = [label for label in large.terms if label not in small.terms]
    if not any(node.text in dropped for node in large.blueprint.formula.smooths):
        return TermTest.of(own.wald(own.selector(*dropped)))
    assert supplies(large, Additive)
    curves = large.smooths.drop(small.smooths.index if supplies(small, Additive) else [])
    if len(dropped) > 1 or len(curves) > 1:
        return None
    return TermTest(*curves[["ref_df", "statistic", "p_value"]].to_numpy()[0])


def _robust_test(small: Smoothable, large: Smoothable) -> TermTest:
    needs_wald([small, large])
    intercepts = {fit.blueprint.formula.intercept for fit in (small, large)}
    is_within = set(small.terms) <= set(large.terms) and len(intercepts) == 1
    if is_within and (test := dropping_test(small, large)) is not None:
        return test
    raise DataError(
        f"No Wald test compares `{small.formula}` with `{large.formula}`: penalised coefficients "
        "can be tested only one whole curve at a time. Drop parametric terms or one smooth, or "
        "give anova the fits without cov_type=."
    )


def _df_used(fit: Smoothable) -> float:
    return fit.df_tested + fit.blueprint.formula.intercept if supplies(fit, Additive) else fit.rank


def _deviance(fit: Smoothable) -> float:
    if supplies(fit, LeastSquares):
        return fit.rss
    assert supplies(fit, HasDeviance)
    return fit.deviance


def _check_families(fits: Sequence[Smoothable]) -> None:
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
    for fit in fits:
        require_convergence("anova", fit, or_separation=True)


def _check_nested(small: Smoothable, large: Smoothable) -> float:
    """Refuse unless the large fit can all but match the small one; else say by how much it cannot.

    Splines on different knots never nest exactly. So the measure is how many of the small fit's
    effective degrees of freedom lie outside the large one's span.
    """

    def stacked(big: Rows, little: Rows) -> Rows:
        zeros = [np.zeros(rows.design.n_columns) for rows in (big, little)]
        gap = big.linear_predictor(zeros[0]) - little.linear_predictor(zeros[1])
        return Rows(large.centre(big).design.beside(small.centre(little).design), gap)

    def weighed(both: Rows, working: Rows) -> Rows:
        return replace(both, weights=working.weights)

    working = small.sample.rows.map(small.working)
    both = least_squares(large.sample.rows.pair(small.sample.rows, stacked).pair(working, weighed))
    split = len(large.estimates.coef)
    matrix = both.root.matrix
    span = np.linalg.qr(matrix[:, :split][:, both.root.kept[:split]])[0]
    vectors = np.column_stack((matrix[:, split:] @ small.centred_estimates.root, both.effects))
    squares = np.sum((vectors - span @ (span.T @ vectors)) ** 2, axis=0)
    outside = float(squares[:-1].sum())
    allowed = _NEARLY if set(small.blueprint.columns) <= set(large.blueprint.columns) else _EXACT
    if outside > allowed or squares[-1] + both.rss > _EXACT * (both.effects @ both.effects):
        raise not_nested(small, large)
    return outside


def family_lines(fit: Additive) -> Text:
    """The family and the link, as mgcv's tables begin."""
    assert fit.family is not None
    theta = "" if fit.theta is None else f"({format_number(fit.theta, 4)})"
    return Text([f"Family: {fit.family.name}{theta}", f"Link function: {fit.link.name}"])
