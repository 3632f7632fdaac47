"""Analysis of deviance: likelihood-ratio tests of a fit's terms, and of nested fits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from formulae.analysis.anova.nesting import check_nested
from formulae.analysis.anova.terms import TITLES, model_list, type_three, type_two_rivals
from formulae.analysis.anova.variance import robust_statistics, term_statistics
from formulae.core.protocols import Regression, Restrictable, require_convergence, supplies
from formulae.design.terms.layout import INTERCEPT
from formulae.design.terms.sum_coding import covariate_notes
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import f_p_value
from formulae.report import Block, Notes, Report, anova_table, progress_bar

TITLE = "Analysis of Deviance Table"
_HEADINGS = {
    "df": "Df",
    "deviance": "Deviance",
    "df_resid": "Resid. Df",
    "resid_deviance": "Resid. Dev",
    "partial_r2": "Partial R2",
}


def deviance_by_term(fit: Restrictable, kind: int, progress: bool = True) -> Report:
    """The test of each term of one fit."""
    _check_testable(fit)
    labels = []
    found = []
    with progress_bar("Testing terms", len(fit.terms), enabled=progress) as tick:
        for label, *numbers in (_in_order, _after_others, _after_all)[kind - 1](fit):
            labels.append(label)
            found.append(numbers)
            tick()
    without, rank_without, deviance, rank = np.reshape(found, (len(labels), 4)).T
    df = rank - rank_without
    columns = {"df": df, "deviance": _drop(without, deviance, df)}
    if kind == 1:
        df_resid = (fit.df_resid + fit.rank - rank).astype(int)
        columns |= {"df_resid": df_resid, "resid_deviance": deviance}
    ratios = _f_ratios(fit, columns["deviance"], df)
    if supplies(fit, Regression) and fit.covariance.is_robust:
        wald = term_statistics(fit, kind)
        ratios = np.array([wald.get(label, math.nan) for label in labels])
    columns |= _tests(fit, ratios, df)
    order = "\n\nTerms added sequentially (first to last)" if kind == 1 else ""
    title = f"Model: {fit.distribution}\n\nResponse: {fit.model.response.label}{order}"
    title = f"{TITLE}{TITLES[kind]}\n\n{title}"
    blocks: list[Block] = [
        anova_table(labels, _headed(fit, columns), title=title),
        Notes(
            [
                *fit.sample.notes,
                *fit.caveats,
                *_notes(fit, by_term=True),
                *covariate_notes(fit.blueprint) * (kind == 3),
            ]
        ),
    ]
    kept = {name: values for name, values in columns.items() if kind > 1 or name != "statistic"}
    return Report(blocks, lambda: pd.DataFrame(kept, index=labels))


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
    for label, rivals in type_two_rivals(fit.blueprint).items():
        allowed = np.setdiff1d(np.arange(len(layout.names)), rivals)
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
        if small.distribution != large.distribution:
            raise DataError(
                f"`{small.formula}` ({small.distribution}) and `{large.formula}` "
                f"({large.distribution}) are not nested, so no test compares them. Use fm.compare "
                "or fm.cross_validate."
            )
        check_nested(small, large, small.design_root)
    # Each negative binomial fit has its own theta, so only their likelihoods compare.
    has_thetas = largest.theta is not None
    deviance = np.array([-2 * fit.llf if has_thetas else fit.deviance for fit in fits])
    df_resid = np.array([fit.df_resid for fit in fits])
    before = np.append(np.nan, deviance[:-1])
    df = -np.diff(df_resid, prepend=np.nan)
    drop = _drop(before, deviance, df)
    ratios = _f_ratios(largest, drop, df)
    if supplies(largest, Regression) and any(fit.covariance.is_robust for fit in fits):
        ratios[1:] = robust_statistics(fits, largest.sample.rows.map(largest.working))
    columns = {"df_resid": df_resid, "resid_deviance": deviance, "df": df, "deviance": drop}
    with np.errstate(invalid="ignore", divide="ignore"):
        columns |= _tests(largest, ratios, df) | {"partial_r2": drop / before}
    labels = [str(number) for number in range(1, len(fits) + 1)]
    blocks: list[Block] = [
        anova_table(labels, _headed(largest, columns), title=f"{TITLE}\n\n{model_list(fits)}"),
        Notes([*largest.caveats, *_notes(largest, by_term=False)]),
    ]
    return Report(blocks, lambda: pd.DataFrame(columns, index=[fit.formula for fit in fits]))


def _check_testable(fit: Restrictable) -> None:
    require_convergence("An analysis of deviance", fit, or_separation=True)
    if fit.covariance.is_robust and not supplies(fit, Regression):
        raise ValueError("mnlogit has no robust analysis of deviance. Use fit.f_test(...).")
    if fit.covariance.is_robust and fit.separated:
        raise DataError("Robust tests are Wald tests, which separation ruins. Pass firth=True.")


def _drop(before: Array, after: Array, df: Array) -> Array:
    return np.where(df == 0, 0, np.maximum(before - after, 0))


def _f_ratios(fit: Restrictable, drop: Array, df: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return drop / df / (fit.dispersion if fit.estimates.scale else math.nan)


def _tests(fit: Restrictable, ratios: Array, df: Array) -> dict[str, Array]:
    """F where the dispersion is estimated, and otherwise chi-squared."""
    statistic = ratios * df if math.isinf(fit.estimates.df) else ratios
    return {"statistic": statistic, "p_value": f_p_value(ratios, df, fit.estimates.df)}


def _headed(fit: Restrictable, columns: Mapping[str, Array]) -> dict[str, Array]:
    """The columns under R's headings, less a statistic that repeats the deviance."""
    headings = _HEADINGS | {"statistic": "F", "p_value": "Pr(>F)"}
    if math.isinf(fit.estimates.df):
        headings |= {"statistic": "Wald Chisq" * fit.covariance.is_robust, "p_value": "Pr(>Chi)"}
    return {headings[name]: values for name, values in columns.items() if headings[name]}


def _notes(fit: Restrictable, *, by_term: bool) -> list[str]:
    notes = ["The tests are Wald tests under that covariance."] if fit.covariance.is_robust else []
    if fit.theta is not None:
        own = "Each model has its own theta, and Resid. Dev is -2 times its log-likelihood."
        notes.append(f"Theta is held at {fit.theta:.4g}." if by_term else own)
    if fit.is_penalised:
        notes.append("Deviances include Firth's penalty for the whole model.")
    return notes
