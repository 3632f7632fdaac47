"""`add1` and `drop1`: what each single term would do to a fit, for those that have submodels."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy

from formulae.analysis.anova.deviance import REFIT_NOTE
from formulae.analysis.anova.variance import is_absorbing_least_squares
from formulae.analysis.selection.equations import scope_of
from formulae.analysis.selection.generalised import GLMSubmodels, IRLSFit
from formulae.analysis.selection.linear import LinearSubmodels, RefittedSquares
from formulae.analysis.selection.scope import Subset, TermNames, TermScope
from formulae.analysis.selection.submodels import AdditiveSubmodels, MixedSubmodels, Submodels
from formulae.core.protocols import (
    Additive,
    Fitted,
    HasEstimates,
    HasLikelihood,
    LeastSquares,
    Mixed,
    Nonlinear,
    Predictive,
    Restrictable,
    require,
    supplies,
)
from formulae.design.sample import Sample
from formulae.errors import FormulaError, warn
from formulae.formula.algebra import update_formula
from formulae.messages import listing
from formulae.report import Notes, Report, Text, anova_table, progress_bar

_HEADINGS = {"df": "Df", "sum_sq": "Sum of Sq", "rss": "RSS", "deviance": "Deviance", "aic": "AIC"}


def drop1(fit: Fitted, terms: TermNames = None, *, progress: bool = True) -> Report:
    """Drop each term in turn, and test it. R's `drop1`, with its F or likelihood-ratio test.

    Parameters
    ----------
    fit
        A least-squares, likelihood or additive fit.
    terms : str or list of str, optional
        The terms to try. By default, all that no other term needs.
    progress : bool

    Returns
    -------
    Report
        Its `frame` has a row for `<none>` and for each term: `df`, then `sum_sq` and `rss` or
        `deviance`, then `aic`, `statistic` and `p_value`. As in R, the AIC of least squares is
        `n log(RSS / n) + 2p` here, which differs from a fit's `aic` by a constant.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt * hp + qsec", fm.datasets.load("mtcars")).fit()
    >>> fm.drop1(fit).frame[["df", "rss"]].round(1)
             df    rss
    <none>  NaN  121.0
    qsec    1.0  129.8
    wt:hp   1.0  186.1
    """
    kind = submodels_for("drop1", fit)
    scope = scope_of(fit.sample)
    free = scope.droppable(scope.everything)
    wanted = free if terms is None else sorted(scope.named(terms, "terms"))
    if needed := scope.labels(set(wanted) - set(free)):
        raise FormulaError(
            f"Other terms need {listing(needed)}, so that cannot be dropped alone. For a test, "
            "use fm.anova(fit, type=2)."
        )
    with progress_bar("Dropping terms", enabled=progress) as tick:
        smaller = {term: scope.everything - {term} for term in wanted}
        return _table("deletions", kind(fit, scope, None, tick), scope.everything, smaller, [])


def add1(fit: Fitted, terms: str | Iterable[str], *, progress: bool = True) -> Report:
    """Add each of some terms in turn, and test it. R's `add1`, with its F or likelihood-ratio test.

    Parameters
    ----------
    fit
        A least-squares or likelihood fit.
    terms : str or list of str
        The terms to try, such as ``"hp + C(cyl)"``. A `.` is the fit's own terms, so ``".^2"``
        tries their interactions. A term is added together with any terms that it needs. If they
        lack values, all the models are held to the same rows.
    progress : bool

    Returns
    -------
    Report
        As for `drop1`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
    >>> fm.add1(fit, "hp + C(cyl)").frame[["df", "rss"]].round(1)
             df    rss
    <none>  NaN  278.3
    hp      1.0  195.0
    C(cyl)  2.0  183.1
    """
    kind = submodels_for("add1", fit)
    formula = fit.blueprint.formula
    pieces = [terms] if isinstance(terms, str) else terms
    extra = " + ".join(re.sub(r"^[\s.]*~", "", piece) for piece in pieces)
    scope = TermScope(_on_rows_of(fit.sample, update_formula(formula, f". ~ . + ({extra or '.'})")))
    own = set(formula.terms)
    subset = frozenset(place for place, term in enumerate(scope.terms) if term in own)
    offsets = scope.sample.blueprint.formula.offsets
    if len(subset) < len(own) or len(offsets) > len(formula.offsets):
        raise FormulaError("These would change the fit's own terms or offset. Use fm.compare.")
    larger = {x: subset | scope.closed(frozenset({x})) for x in sorted(scope.everything - subset)}
    if not larger:
        raise FormulaError("The fit has all of these terms already, so there is none to add.")
    notes = [
        f"{scope.terms[term].label} is added and tested together with {listing(parents)}."
        for term, other in larger.items()
        if (parents := scope.labels(other - subset - {term}))
    ]
    if scope.sample.nobs < fit.nobs:
        notes.append(
            f"The new terms lack values, so all these models are fitted on {scope.sample.nobs} of "
            f"the fit's {fit.nobs} rows."
        )
        warn(notes[-1])
        fit = kind(fit, scope).refit(subset)
    with progress_bar("Adding terms", enabled=progress) as tick:
        return _table("additions", kind(fit, scope, None, tick), subset, larger, notes)


def _on_rows_of(sample: Sample, formula: str) -> Sample:
    """A wider formula, on those of a sample's rows that have its values."""
    wide = sample.with_formula(formula)
    if wide.has_rows_of(sample):
        return wide
    shared = np.isin(wide.observations.positions, sample.observations.positions)
    return wide if shared.all() else wide.on_rows(np.flatnonzero(shared))


def _table(
    change: str, submodels: Submodels, subset: Subset, others: dict[int, Subset], notes: list[str]
) -> Report:
    """A row for a subset, and one for each term, with the model that it leads to."""
    fit = submodels.fit
    found = submodels.neighbours(subset, list(others.values()))
    tests = [(math.nan,) * 3, *(submodels.test(subset, x, found[x]) for x in others.values())]
    df, statistic, p_value = np.array(tests).T
    measures = [submodels.measure(subset), *(found[other] for other in others.values())]
    n_parameters, df_resid, deviance, llf = np.array(measures).T
    columns: dict[str, Any] = {"df": df}
    aic = 2 * n_parameters - 2 * llf
    if submodels.misfit == "rss":
        columns["sum_sq"] = np.abs(deviance - deviance[0]) * np.sign(df)
        if submodels.has_dispersion:
            aic = scipy.special.xlogy(fit.nobs, deviance / fit.nobs) + 2 * (fit.nobs - df_resid)
    columns |= {submodels.misfit: deviance, "aic": aic, "statistic": statistic, "p_value": p_value}

    names = ("F value", "Pr(>F)") if submodels.has_dispersion else ("LRT", "Pr(>Chi)")
    if submodels.special_tests:
        names = (names[0].replace("LRT", "Chisq"), names[1])
        notes = [*notes, f"The tests rest on {submodels.special_tests}."]
    headings = _HEADINGS | dict(zip(("statistic", "p_value"), names, strict=True))
    shown = {headings[x]: columns[x] for x in columns if x != "aic" or not np.isnan(aic).all()}
    labels = ["<none>", *submodels.scope.labels(others)]
    if failed := listing(x for x, own in zip(labels, deviance, strict=True) if math.isnan(own)):
        notes = [*notes, REFIT_NOTE.format(failed)]
        warn(notes[-1])
    formula = fit.blueprint.formula
    title = f"Model:\n{formula.with_terms(formula.terms)}{fit.sample.recipe.further}"
    blocks = (
        Text([f"Single term {change}"]),
        anova_table(labels, shown, title=title),
        Notes([*notes, *fit.caveats]),
    )
    return Report(blocks, lambda: pd.DataFrame(columns, index=labels))


def submodels_for(function: str, fit: object) -> Callable[..., Submodels]:
    """The quickest way to a fit's submodels. Refuses a fit that has none."""
    fit = require(function, fit, Fitted, "a fit")
    if supplies(fit, LeastSquares):
        return LinearSubmodels
    if is_absorbing_least_squares(fit):
        return RefittedSquares
    if supplies(fit, Additive):
        if function == "drop1":
            return AdditiveSubmodels
        raise TypeError(
            f"{function} does not search among penalised smooths, since each model chooses its own "
            "smoothness and their tests are only approximate. Put every term in and use fm.drop1, "
            "or fm.cross_validate."
        )
    models_dependence = supplies(fit, HasLikelihood) and fit.dependence is not fit.covariance
    if supplies(fit, Mixed) or models_dependence:
        return MixedSubmodels
    if not supplies(fit, Restrictable):
        problem = f"{function} takes least-squares and likelihood fits, not `{fit.model.backend}`."
        raise TypeError(f"{problem} {_why_not(function, fit)}")
    is_plain = supplies(fit, IRLSFit) and not fit.is_penalised and fit.theta is None
    return GLMSubmodels if is_plain else Submodels


def _why_not(function: str, fit: Fitted) -> str:
    if not supplies(fit, Predictive):
        return fit.why_no(function, Predictive)
    if supplies(fit, Nonlinear):
        return "A curve has no terms to add or drop. Give fm.anova a simpler curve beside it."
    reason = fit.why_no(function) or "It maximises no likelihood by which to test a term."
    if supplies(fit, HasEstimates) and not fit.is_posterior:
        reason += " For a Wald test of each term, use fm.anova(fit, type=2)."
    advice = " Use fm.cross_validate to compare such models."
    return reason if "fm.cross_validate" in reason else reason + advice
