"""Wald tests of terms and of nested fits, which need only a fit's `Estimates`.

A test of some contrasts in a model that lacks others is a test of what is left of them after their
regression on those others. As in car's `Anova`, Type II takes that regression from the fit's own
covariance. Tests in sequence take it from the model-based one, as a regression's effects do.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from formulae.analysis.anova.effects import Effects
from formulae.analysis.anova.layout import WALD
from formulae.analysis.anova.nesting import design_root, within_root
from formulae.analysis.anova.terms import containing_columns, type_three
from formulae.analysis.model_based import model_based, with_options
from formulae.core.estimates import Estimates, WaldTest
from formulae.core.protocols import HasEstimates, Pooled, Regression, require_convergence, supplies
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.hypotheses import sequential
from formulae.numerics.linear.triangular import norms
from formulae.report import Report

WALD_NOTE = "The tests are Wald tests under that covariance."
EQUATIONS_NOTE = "The terms of each equation are tested with the other equations kept whole."
_SMOOTHS_NOTE = (
    "A penalised smooth has no pooled test, since each imputation chooses its own smoothness. See "
    "fm.anova of each of the `fits`, or pool a regression spline with fixed knots."
)
_SAME_SPAN = 1e-9  # the share of a column that may lie outside a span that holds it


class TermTest(NamedTuple):
    """A test as tables show it: F if the noise is estimated, and else chi-squared."""

    df: float
    statistic: float
    p_value: float

    @classmethod
    def of(cls, test: WaldTest) -> Self:
        """A Wald test, on that scale."""
        statistic = test.statistic * (test.df if math.isinf(test.df_resid) else 1)
        return cls(test.df, statistic, test.p_value)


def wald_by_term(fit: HasEstimates, kind: int) -> Report:
    """The table of each term's test."""
    require_convergence("anova", fit, or_separation=True)
    formula = fit.blueprint.formula
    smooths = [node.text for node in formula.smooths]
    tests = term_tests(fit, kind, [label for label in fit.terms if label not in smooths])
    tests |= {x: WaldTest(math.nan, len(fit.estimates.selector(x)), math.nan) for x in smooths}
    notes = [_SMOOTHS_NOTE] * bool(smooths)
    if supplies(fit, Pooled) and formula.equations:
        for name in formula.equations:
            tests |= {f"{name}:{x}": test for x, test in _further_tests(fit, name, kind).items()}
        notes.append(EQUATIONS_NOTE)
    columns = _columns(list(map(TermTest.of, tests.values())))
    return WALD.on(fit.estimates.df, "Chisq").by_term(fit, kind, list(tests), columns, notes=notes)


def _further_tests(fit: Pooled, name: str, kind: int) -> dict[str, WaldTest]:
    return term_tests(fit.repooled(lambda each: each.further_fits()[name]), kind)


def wald_by_model(fits: Sequence[HasEstimates], tests: Sequence[TermTest]) -> Report:
    """The table of nested fits, smallest first, given the test of each step."""
    columns = {"df_resid": np.array([fit.df_resid for fit in fits])}
    columns |= _columns([TermTest(math.nan, math.nan, math.nan), *tests])
    same = [step for step, test in enumerate(tests, 2) if not test.df]
    notes = [f"Model {x} adds no coefficient, so Wald's test has nothing to test." for x in same]
    return WALD.on(fits[-1].estimates.df, "Chisq").comparison(fits, columns, notes)


def _columns(tests: Sequence[TermTest]) -> dict[str, Array]:
    return dict(zip(TermTest._fields, np.reshape(tests, (-1, 3)).T, strict=True))


def term_tests(
    fit: HasEstimates, kind: int, labels: Collection[str] | None = None
) -> dict[str, WaldTest]:
    """The test of each term, or of some, in all the equations at once."""
    estimates = fit.estimates
    labels = fit.terms if labels is None else labels
    if kind == 3:
        constraints = type_three(fit)
        return {x: estimates.wald(_in_each_equation(estimates, constraints[x])) for x in labels}
    columns = fit.blueprint.layout.columns
    width = len(fit.blueprint.layout.names)
    if kind == 1:
        absent = {x: np.arange(own.max(initial=-1) + 1, width) for x, own in columns.items()}
        basis = model_based(fit).estimates
    else:
        absent = containing_columns(fit.blueprint)
        basis = estimates
    return {x: _term_test(fit, columns[x], absent[x], basis) for x in labels}


def wald_ratios(fits: Sequence[Any]) -> Array:
    """The F statistics of `step_tests`, from the effects where every fit is a regression."""
    if all(supplies(fit, Regression) for fit in fits):
        return Effects(fits[-1]).by_model(fits[:-1])
    return np.array([test.statistic for test in step_tests(fits)])


def step_tests(fits: Sequence[HasEstimates]) -> list[WaldTest]:
    """The test of each of some nested fits against the one before, under the last's covariance."""
    largest = fits[-1]
    if len({fit.sample.recipe.further for fit in fits}) > 1:
        return [_across_equations(*pair, largest) for pair in pairwise(fits)]
    if len({frozenset(x.title for x in fit.blueprint.formula.absorbed_parts) for fit in fits}) > 1:
        raise ValueError(
            "Wald tests, such as robust ones, need fits that absorb the same factors. To test a "
            "factor, write it as a term, such as C(year), or fit without cov_type=."
        )
    rows = largest.estimates.centring.source(largest.sample.rows)
    for fit in reversed(fits[:-1]):
        rows = rows.pair(fit.estimates.centring.source(fit.sample.rows), _preceded)
    widths = np.cumsum([len(fit.blueprint.layout.names) for fit in fits])
    groups = np.split(np.arange(widths[-1]), widths[:-1])
    steps = added_contrasts(within_root(rows).matrix, groups, groups[-1])
    root = (model_based(largest) if len(fits) > 2 else largest).estimates.centred.root
    return [
        _test(largest.estimates.centred, steps[k], np.vstack([steps[k][:0], *steps[k + 1 :]]), root)
        for k in range(1, len(fits))
    ]


def _across_equations(small: HasEstimates, large: HasEstimates, last: HasEstimates) -> WaldTest:
    """The test of the terms that one fit adds to another, with the `last` fit's covariance type."""
    own: Estimates = (large if large is last else with_options(large, last.options)).estimates
    if lacking := small.estimates.terms.keys() - own.terms.keys():
        raise DataError(
            f"A Wald test across equations needs {listing(sorted(lacking))} as a term of the "
            f"larger model too. Add that{', or fit without cov_type=' * last.covariance.is_robust}."
        )
    return own.wald(own.selector(*(x for x in own.terms if x not in small.estimates.terms)))


def added_contrasts(
    matrix: Array, groups: Sequence[IntArray], own: IntArray, tolerance: float = _SAME_SPAN
) -> list[Array]:
    """What each group of a root's columns adds, as contrasts of its `own` columns."""
    floors = tolerance * norms(matrix[:, own])
    steps = sequential(matrix, groups, matrix[:, own], tolerance)[:-1]
    return [np.where(np.abs(step) > floors, step, 0) for step in steps]


def _preceded(rows: Rows, earlier: Rows) -> Rows:
    return replace(rows, design=earlier.design.beside(rows.design), response=np.zeros(rows.n_rows))


def _term_test(fit: HasEstimates, own: IntArray, absent: IntArray, basis: Estimates) -> WaldTest:
    """The test of what some columns add to all but the `absent` ones, regressed as in `basis`."""
    estimates = fit.estimates
    centring = estimates.centring
    everything = np.arange(len(fit.blueprint.layout.names))
    others = np.setdiff1d(everything, [*own, *absent])
    is_same = centring.keeps_fit(others) and centring.keeps_fit(np.append(others, own))
    if estimates.aliased:
        matrix = design_root(fit).matrix
        matrix = matrix if is_same else centring.original_columns(matrix)
        _, tested, later = added_contrasts(matrix, [others, own, absent], everything)
    else:
        tested = 1.0 * (own[:, None] == everything)
        later = 1.0 * (absent[:, None] == everything)
    if is_same:
        return _test(estimates.centred, tested, later, basis.centred.root)
    return _test(estimates, tested, later, basis.root)


def _test(estimates: Estimates, tested: Array, absent: Array, root: Array) -> WaldTest:
    """The test of some contrasts of the design's columns, if the `absent` ones are zero."""
    tested = _in_each_equation(estimates, tested)
    absent = _in_each_equation(estimates, absent)
    if len(absent):
        absent = absent / np.fmax(norms((absent @ root).T), np.finfo(float).tiny)[:, None]
        tested = tested - np.linalg.lstsq((absent @ root).T, (tested @ root).T)[0].T @ absent
    return estimates.wald(tested)


def _in_each_equation(estimates: Estimates, contrasts: Array) -> Array:
    """Contrasts of the design's columns as contrasts of the coefficients, ancillary ones last."""
    if estimates.columns is not None:
        return contrasts[:, estimates.columns] * (estimates.columns >= 0)
    repeated = np.kron(np.eye(len(set(estimates.equations)) or 1), contrasts)
    return np.pad(repeated, ((0, 0), (0, len(estimates.coef) - repeated.shape[1])))
