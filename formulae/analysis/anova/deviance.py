"""Analysis of deviance: likelihood-ratio tests of a fit's terms, and of nested fits.

A parameter's null value may be at the edge of its range. A variance cannot be negative, so under
the null its estimate is zero half the time. With `df` parameters tested, one of them such a
variance, the statistic is an equal mixture of chi-squared on `df - 1` and on `df` degrees of
freedom. A back end joins by naming its `boundary_distributions`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.anova.effects import Effects
from formulae.analysis.anova.layout import DEVIANCE, NestedFits, TableFormat, reduction
from formulae.analysis.anova.nesting import check_nested, needs_wald
from formulae.analysis.anova.terms import TITLES, containing_columns, term_notes, type_three
from formulae.analysis.anova.wald import EQUATIONS_NOTE, WALD_NOTE, term_tests, wald_ratios
from formulae.core.protocols import (
    HasEquations,
    Regression,
    Restrictable,
    require_convergence,
    supplies,
)
from formulae.design.terms.layout import INTERCEPT
from formulae.errors import DataError, warn
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.report import Notes, Report, progress_bar

LIKELIHOOD_RATIO = DEVIANCE.renamed(
    n_parameters="Parameters", llf="logLik", statistic="Chisq", p_value="Pr(>Chi)"
)
REFIT_NOTE = "A refit did not converge, so there is no deviance for {}."
_ROUNDING = 1e-10  # as a share of the log-likelihood


def deviance_by_term(fit: Restrictable, kind: int, progress: bool = True) -> Report:
    """The test of each term of one fit."""
    _check_testable(fit)
    equations = {"": fit} | {f"{name}:": own for name, own in _further(fit).items() if own.terms}
    count = sum(len(own.terms) for own in equations.values())
    with progress_bar("Testing terms", count, enabled=progress) as tick:
        tables = [_tests(own, kind, tick).rename(x.__add__) for x, own in equations.items()]
    frame = pd.concat(tables) if len(tables) > 1 else tables[0]
    labels = list(frame.index)
    order = "\n\nTerms added sequentially (first to last)" if kind == 1 else ""
    subtitle = f"Model: {fit.distribution}\n\nResponse: {fit.model.response.label}{order}"
    notes = [*term_notes(fit, kind, frame.index[frame["df"] != 0]), *_notes(fit, by_term=True)]
    notes += [EQUATIONS_NOTE] * (len(tables) > 1)
    if failed := [x for x in labels if frame["df"][x] > 0 and math.isnan(frame["deviance"][x])]:
        notes.append(REFIT_NOTE.format(listing(failed)))
        warn(notes[-1])
    columns = {str(name): frame[name].to_numpy() for name in frame}
    table = _layout(fit).table(labels, columns, f"{TITLES[kind]}\n\n{subtitle}")
    is_hidden = kind == 1 and not _layout(fit).headings["statistic"]
    return Report([table, Notes(notes)], lambda: frame.drop(columns=["statistic"] * is_hidden))


def _further(fit: Restrictable) -> dict[str, Restrictable]:
    return fit.further_fits() if supplies(fit, HasEquations) else {}


def _tests(fit: Restrictable, kind: int, tick: Callable[[], None]) -> pd.DataFrame:
    """The rows of one equation."""
    labels = []
    found = []
    for label, *numbers in (_in_order, _after_others, _after_all)[kind - 1](fit):
        labels.append(label)
        found.append(numbers)
        tick()
    without, rank_without, deviance, rank = np.reshape(found, (len(labels), 4)).T
    df = rank - rank_without
    drop = reduction(without, deviance, df)
    columns = {"df": df, "deviance": drop}
    if kind == 1:
        df_resid = (fit.df_resid + fit.rank - rank).astype(int)
        columns |= {"df_resid": df_resid, "resid_deviance": deviance}
    ratios = drop / np.where(df > 0, df, np.nan) / _noise(fit)
    if fit.covariance.is_robust:
        wald = _wald_by_term(fit, kind)
        ratios = np.array([wald.get(label, math.nan) for label in labels])
    return pd.DataFrame(columns | _layout(fit).tests(ratios, df, fit.estimates.df), labels)


# A term, then the deviance and rank of a model without it, then those of that model with it.
_Test = tuple[str, float, float, float, float]


def _in_order(fit: Restrictable) -> Iterator[_Test]:
    columns = np.arange(int(fit.blueprint.formula.intercept))
    before = fit.deviance_of(columns)
    yield "NULL", math.nan, math.nan, *before
    for label, own in fit.blueprint.layout.columns.items():
        columns = np.concatenate((columns, own))
        after = _of_columns(fit, columns)
        yield label, *before, *after
        before = after


def _after_others(fit: Restrictable) -> Iterator[_Test]:
    layout = fit.blueprint.layout
    for label, containing in containing_columns(fit.blueprint).items():
        allowed = np.setdiff1d(np.arange(len(layout.names)), containing)
        without = np.setdiff1d(allowed, layout.columns[label])
        yield label, *fit.deviance_of(without), *_of_columns(fit, allowed)


def _after_all(fit: Restrictable) -> Iterator[_Test]:
    for label, constraints in type_three(fit).items():
        if label != INTERCEPT:
            yield label, *fit.deviance_under(constraints), fit.objective, fit.rank


def _of_columns(fit: Restrictable, columns: IntArray) -> tuple[float, int]:
    is_whole = len(columns) == len(fit.blueprint.layout.names)
    return (fit.objective, fit.rank) if is_whole else fit.deviance_of(columns)


def deviance_by_model(fits: Sequence[Restrictable]) -> Report:
    """The test of each of some fits, smallest first, against the one before it."""
    largest = fits[-1]
    for fit in fits:
        _check_testable(fit)
        if fit.is_penalised:
            raise ValueError(
                "Firth's penalty differs from one model to the next, so these fits cannot be "
                "compared. Test the terms of the largest: fm.anova(fit, type=2)."
            )
    for small, large in pairwise(fits):
        if small.distribution not in (large.distribution, *large.boundary_distributions):
            raise DataError(
                f"`{small.formula}` ({small.distribution}) and `{large.formula}` "
                f"({large.distribution}) have different distributions, so `anova` takes them as "
                "not nested. Use fm.compare or fm.cross_validate."
            )
        check_nested(small, large)
        if small.sample.recipe.further != large.sample.recipe.further:
            for pair in zip(_further(small).values(), _further(large).values(), strict=True):
                check_nested(*pair)
    if fits[0].distribution != largest.distribution:
        return _on_boundary(fits)
    # Each negative binomial fit has its own theta, so only their likelihoods compare.
    has_thetas = largest.theta is not None
    nested = NestedFits.of(fits, [-2 * fit.llf if has_thetas else fit.deviance for fit in fits])
    nested = replace(nested, has_zero=has_saturated_model(largest))
    ratios = wald_ratios(fits) if needs_wald(fits) else nested.f_ratios(_noise(largest))
    notes = _notes(largest, by_term=False)
    return nested.report(_layout(largest), ratios, largest.estimates.df, notes)


def mixture_p_value(statistic: Array, df: Array) -> Array:
    """The upper tail of the equal mixture of chi-squared on `df - 1` and `df`."""
    fewer = np.where(df > 1, chi2_p_value(statistic, df - 1), statistic <= 0)
    p_value: Array = (fewer + chi2_p_value(statistic, df)) / 2
    return p_value


def _on_boundary(fits: Sequence[Restrictable]) -> Report:
    """The tests of nested fits, smallest first, of which some leave a boundary."""
    if any(fit.covariance.is_robust for fit in fits):
        raise DataError(
            "A test on the boundary is a likelihood-ratio test, and has no robust form. Fit "
            "without cov_type=."
        )
    boundaries = {
        step: f"Model {step} ({small.distribution}) is on the boundary of model {step + 1} "
        f"({large.distribution})"
        for step, (small, large) in enumerate(pairwise(fits), 1)
        if small.distribution in large.boundary_distributions
    }
    return likelihood_ratios(fits, boundaries)


def likelihood_ratios(
    fits: Sequence[Any], boundaries: Mapping[int, str], notes: Sequence[str] = ()
) -> Report:
    """The tests of nested fits. `boundaries` says why, for each step that leaves a boundary."""
    llf = np.array([fit.llf for fit in fits])
    sizes = np.array([fit.n_parameters for fit in fits])
    df = np.diff(sizes, prepend=np.nan)
    statistic = reduction(-2 * np.append(np.nan, llf[:-1]), -2 * llf, df)
    statistic[statistic < _ROUNDING * np.abs(llf)] = 0
    p_value = chi2_p_value(statistic, np.where(df > 0, df, np.nan))
    notes = list(notes)
    for step, reason in boundaries.items():
        p_value[step] = mixture_p_value(statistic, df)[step]
        notes.append(
            f"{reason}, so the p-value is the mean of those of chi-squared on {df[step] - 1:g} and "
            f"{df[step]:g} degrees of freedom."
        )
    columns = {"n_parameters": sizes, "llf": llf, "df": df, "statistic": statistic}
    return LIKELIHOOD_RATIO.comparison(fits, columns | {"p_value": p_value}, notes)


def has_saturated_model(fit: Restrictable) -> bool:
    """Whether a perfect fit has no deviance. That of a mere density moves with the units.

    A partial likelihood has no perfect fit to measure from.
    """
    return fit.family is not None or (fit.is_discrete and not fit.conditioning)


def _wald_by_term(fit: Restrictable, kind: int) -> dict[str, float]:
    if supplies(fit, Regression):
        return Effects(fit).by_term(kind)
    return {label: test.statistic for label, test in term_tests(fit, kind).items()}


def _check_testable(fit: Restrictable) -> None:
    require_convergence("An analysis of deviance", fit, or_separation=True)
    if fit.covariance.is_robust and fit.separated:
        firth = ", or pass firth=True" * supplies(fit, Regression)
        raise DataError(
            "Robust tests are Wald tests, which separation ruins. Fit without cov_type= for "
            f"likelihood-ratio tests{firth}."
        )


def _noise(fit: Restrictable) -> float:
    return fit.dispersion if fit.estimates.scale else math.nan


def _layout(fit: Restrictable) -> TableFormat:
    """F where the dispersion is estimated. A chi-squared that repeats the deviance is not shown."""
    return DEVIANCE.on(fit.estimates.df, "Wald Chisq" if fit.covariance.is_robust else "")


def _notes(fit: Restrictable, *, by_term: bool) -> list[str]:
    notes = [WALD_NOTE] if fit.covariance.is_robust else []
    if fit.theta is not None and fit.family is not None:
        own = "Each model has its own theta, and Resid. Dev is -2 times its log-likelihood."
        notes.append(f"Theta is held at {fit.theta:.4g}." if by_term else own)
    if fit.is_penalised:
        notes.append("Deviances include Firth's penalty for the whole model.")
    return notes
