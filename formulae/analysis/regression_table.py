"""Models side by side, as a paper shows them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.naming import (
    Drop,
    Labels,
    attributed,
    coefficient_frames,
    headings,
    is_posterior,
    shown_names,
    unwrapped,
    variable_label,
)
from formulae.arguments import check_choice, check_share, whole_number
from formulae.core.protocols import Additive, Fitted, supplies
from formulae.messages import listing
from formulae.report import Notes, Report
from formulae.report.side_by_side import Entry, ModelColumn, side_by_side, star_legend

Brackets: TypeAlias = Literal["se", "ci", "statistic", "p_value"] | None

_BRACKETS = {
    "se": (["se"], "Standard errors"),
    "ci": (["lower", "upper"], "{level:g}% intervals"),
    "statistic": (["statistic"], "t or z statistics"),
    "p_value": (["p_value"], "p-values"),
    None: ([], ""),
}
_FIGURES = {
    "nobs": "N",
    "rsquared": "R²",
    "rsquared_adj": "Adjusted R²",
    "prsquared": "Pseudo R²",
    "sigma": "Residual SE",
    "rmse": "RMSE",
    "fvalue": "F",
    "penalty": "Penalty",
    "deviance": "Deviance",
    "llf": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_LIKELIHOODS = ("aic", "bic", "llf")
_USUAL = ("nobs", "rsquared", "rsquared_adj", "prsquared", "sigma", "penalty", "aic")


def regression_table(
    *fits: Fitted,
    names: Sequence[str] | None = None,
    labels: Labels = None,
    drop: Drop = (),
    brackets: Brackets = "se",
    stars: Sequence[float] | float | None = (0.05, 0.01, 0.001),
    statistics: Sequence[str] | None = None,
    rows: Mapping[str, Sequence[object]] | None = None,
    digits: int = 3,
    alpha: float = 0.05,
    title: str = "",
) -> Report:
    """Fits side by side, with standard errors, stars and fit statistics.

    Parameters
    ----------
    *fits
        Any fits with coefficients. A multinomial fit takes a column for each class, and a
        smooth one row, for its effective degrees of freedom.
    names : sequence of str, optional
        The column headings; by default (1), (2) and so on.
    labels : dict, optional
        What to call a coefficient, a term, a column or the response. A column's label is also
        used in its transforms and interactions.
    drop : str or collection of str
        The coefficients or terms to leave out. The footer names them.
    brackets : {"se", "ci", "statistic", "p_value", None}
        What stands beneath each estimate.
    stars : float or sequence of float, or None
        A coefficient has a star for each of these that its p-value is below.
    statistics : sequence of str, optional
        The rows of figures, by their names in `fit.glance()`.
    rows : dict, optional
        Rows of your own, each with a value for each fit.
    digits : int
        Decimals. A coefficient in small units gets as many more as it needs.
    alpha : float
        The significance level, for ``brackets="ci"``.
    title : str
        The caption.

    Returns
    -------
    Report
        It prints as text and has `to_html`, `to_markdown` and `to_latex`. Its `frame` has the
        unrounded numbers, a row for each model and coefficient.

    Examples
    --------
    >>> import formulae as fm
    >>> small = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
    >>> large = small.update(". ~ . + hp")
    >>> fm.regression_table(small, large, labels={"wt": "Weight"}, statistics=["nobs", "rsquared"])
    Response: mpg     (1)        (2)
    -----------------------------------
    (Intercept)    37.285***  37.227***
                   (1.878)    (1.599)
    Weight         -5.344***  -3.878***
                   (0.559)    (0.633)
    hp                        -0.032**
                              (0.009)
    -----------------------------------
    N                  32         32
    R²              0.753      0.827
    ---
    Standard errors in brackets. * p < 0.05, ** p < 0.01, *** p < 0.001
    """
    if not fits:
        raise TypeError("regression_table needs at least one fit.")
    check_choice("brackets", brackets, _BRACKETS)
    check_share("alpha", alpha)
    stars = [] if stars is None else np.ravel(stars).tolist()
    for level in stars:
        check_share("stars", level)
    equations = [coefficient_frames(fit, alpha, only_finite=True) for fit in fits]
    titles = headings(names, len(fits))
    every = list(dict.fromkeys(x for own in equations for one in own.values() for x in one.index))
    shown = shown_names(every, [fit.blueprint for fit in fits], labels, drop)
    figures, figure_labels = _figures(fits, statistics, rows or {})

    columns = []
    frames = {}
    for fit, heading, own, numbers in zip(fits, titles, equations, figures, strict=True):
        node = fit.blueprint.formula.response
        assert node is not None
        response = unwrapped(variable_label(node, labels, fit.blueprint.columns), node)
        for name, frame in own.items():
            suffix = f": {name}" if name else ""
            frames[heading + suffix] = frame = frame[frame.index.isin(shown)]
            entries = _entries(frame, brackets)
            columns.append(ModelColumn(heading, response + suffix, entries, numbers))
            numbers = {}  # a fit's figures stand once, under its first class

    inside = _BRACKETS[brackets][1].format(level=100 * (1 - alpha))
    key = " ".join(filter(None, [inside and f"{inside} in brackets.", star_legend(stars)]))
    asked = [drop] if isinstance(drop, str) else sorted(drop)
    hidden = f"Not shown: {listing(asked)}." if asked else ""
    table = side_by_side(
        columns,
        shown,
        figure_labels,
        stars=stars,
        digits=whole_number("digits", digits, 0, 15),
        title=title,
        footer="\n".join(filter(None, [key, hidden])),
    )
    notes = Notes(_notes(fits, titles, figures))
    return Report([table, notes], lambda: pd.concat(frames, names=["model", "coefficient"]))


def _entries(frame: pd.DataFrame, brackets: Brackets) -> dict[str, Entry]:
    numbers = frame[["estimate", "p_value", *_BRACKETS[brackets][0]]].to_numpy(float).tolist()
    return {
        name: Entry(estimate, p_value, tuple(beneath), same_unit=brackets in ("se", "ci"))
        for name, (estimate, p_value, *beneath) in zip(frame.index, numbers, strict=True)
    }


def _figures(
    fits: Sequence[Fitted], statistics: Sequence[str] | None, rows: Mapping[str, Sequence[object]]
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Each fit's values for the rows beneath the coefficients, and those rows' labels."""
    glances = list(map(_glance, fits))
    known = list(dict.fromkeys(k for own in glances for k in own if not _is_nan(own[k])))
    if statistics is None:
        statistics = [name for name in _USUAL if name in known]
    statistics = [statistics] if isinstance(statistics, str) else statistics
    for name in statistics:
        check_choice("statistics", name, dict.fromkeys([*known, *_FIGURES]))
    edfs: list[Any] = [
        fit.smooths["edf"].to_dict() if supplies(fit, Additive) else {} for fit in fits
    ]
    smooths = {f"edf of {x}": [own.get(x) for own in edfs] for each in edfs for x in each}
    own_rows: dict[str, Sequence[object]] = {**smooths, **rows}
    if len(set(kinds := list(map(_kind, fits)))) > 1:
        own_rows = {"Model": kinds, **own_rows}
    for label, values in own_rows.items():
        if isinstance(values, str) or len(values) != len(fits):
            raise ValueError(f"rows= needs a list of {len(fits)} values for {label!r}.")
    figures = [
        {f"row {label}": values[place] for label, values in own_rows.items()}
        | {name: _rounded(name, glance.get(name)) for name in statistics}
        for place, glance in enumerate(glances)
    ]
    labels = {f"row {label}": str(label) for label in own_rows}
    return figures, labels | {name: _FIGURES.get(name, name) for name in statistics}


def _rounded(name: str, value: Any) -> Any:
    """Likelihoods are compared by their differences, and one below a tenth means nothing."""
    return f"{value:.1f}" if name in _LIKELIHOODS and not _is_nan(value) else value


def _glance(fit: Fitted) -> dict[str, Any]:
    figures = {"nobs": fit.n_subjects, **fit.figures()}
    # McFadden's ratio of likelihoods changes with the units of a continuous response.
    if fit.family is not None and fit.family.has_dispersion:
        figures.pop("prsquared", None)
    return figures


def _is_nan(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _kind(fit: Fitted) -> str:
    """The back end, with the family and link that it was told to use."""
    settings = fit.model.settings
    chosen = ", ".join(settings[name] for name in ("family", "link") if name in settings)
    return f"{fit.model.backend} ({chosen})" if chosen else str(fit.model.backend)


def _notes(fits: Sequence[Fitted], titles: list[str], figures: list[dict[str, Any]]) -> list[str]:
    """What the fits say of their own estimates, such as the kind of standard error."""
    own_notes = []
    for fit in fits:
        weights = fit.model.settings.get("weights", "").replace("<given>", "given weights")
        weighted = [f"Weighted by {weights}."] if weights else []
        posterior = ["A posterior, with its SDs or credible intervals."] * is_posterior(fit)
        trials = [f"N counts the trials in {fit.nobs:,} rows."] * (fit.n_subjects != fit.nobs)
        own_notes.append([*weighted, *trials, *posterior, *fit.caveats])
    notes = attributed(own_notes, titles)
    scored = {
        (fit.model.response.label, fit.nobs)
        for fit, own in zip(fits, figures, strict=True)
        if not all(_is_nan(own.get(name)) for name in _LIKELIHOODS)
    }
    if len(scored) > 1:
        notes.append("Likelihoods and AIC compare only models of the same response and rows.")
    return notes
