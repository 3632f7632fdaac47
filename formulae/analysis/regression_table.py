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
    headings,
    shown_rows,
    unwrapped,
    variable_label,
)
from formulae.analysis.table_sources import Source
from formulae.arguments import check_choice, check_share, whole_number
from formulae.core.protocols import Additive, Fitted, HasEstimates, Mixed, supplies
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
    "n_events": "Events",
    "clusters": "Clusters",
    "imputations": "Imputations",
    "rsquared": "R²",
    "rsquared_adj": "Adjusted R²",
    "rsquared_within": "Within R²",
    "prsquared": "Pseudo R²",
    "concordance": "Concordance",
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
_ON_REQUEST = ("rmse", "fvalue", "deviance", "llf", "bic")


def regression_table(
    *fits: Any,
    names: Sequence[str] | None = None,
    labels: Labels = None,
    keep: Drop | None = None,
    drop: Drop = (),
    exponentiate: bool | Sequence[bool] = False,
    brackets: Brackets = "se",
    stars: Sequence[float] | float | None = (0.05, 0.01, 0.001),
    statistics: Sequence[str] | None = None,
    rows: Mapping[str, Sequence[object]] | None = None,
    digits: int = 3,
    alpha: float = 0.05,
    title: str = "",
    caption: str = "",
    label: str = "",
) -> Report:
    """Fits side by side, with standard errors, stars and fit statistics.

    Parameters
    ----------
    *fits
        Any fits with coefficients. A multinomial fit takes a column for each class, and a
        smooth one row, for its effective degrees of freedom, as does each random effect, for its
        standard deviation. The result of `fit.marginal_effects()` takes a column too.
    names : sequence of str, optional
        The column headings; by default (1), (2) and so on.
    labels : dict, optional
        What to call a coefficient, a term, a column or the response. A column's label is also
        used in its transforms and interactions.
    keep, drop : str or collection of str
        The coefficients or terms to show, in this order, or to leave out. The footer names those
        that are left out.
    exponentiate : bool, or a sequence with one for each fit
        Show odds, rate or other ratios, as `fit.tidy` does. Marginal effects stay as they are.
    brackets : {"se", "ci", "statistic", "p_value", None}
        What stands beneath each estimate.
    stars : float or sequence of float, or None
        A coefficient has a star for each of these that its p-value is below.
    statistics : sequence of str, optional
        The rows of figures, by their names in `fit.glance()`, or "clusters".
    rows : dict, optional
        Rows of your own, each with a value for each fit.
    digits : int
        Decimals. A coefficient in small units gets as many more as it needs.
    alpha : float
        The significance level, for ``brackets="ci"``.
    title : str
        A line above the table.
    caption, label : str
        In LaTeX, these make a numbered table and the key to refer to it. Elsewhere the caption is
        the title.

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
    flags: Any = exponentiate if np.ndim(exponentiate) else [exponentiate] * len(fits)
    if len(flags) != len(fits):
        raise ValueError(f"exponentiate= takes True, False or a list of {len(fits)} of them.")
    sources = [Source.of(x, alpha, exponentiate=flag) for x, flag in zip(fits, flags, strict=True)]
    if brackets == "ci" and any(source.alpha != alpha for source in sources):
        raise ValueError(f"The intervals have different levels. Give the effects alpha={alpha:g}.")
    titles = headings(names, len(fits))
    every = [frame for source in sources for frame in source.frames.values()]
    shown = shown_rows(every, [source.fit.blueprint for source in sources], labels, keep, drop)
    figures, figure_labels = _figures(sources, statistics, rows or {}, labels)

    columns = []
    frames = {}
    remaining = iter(shown.frames)
    for source, heading, numbers in zip(sources, titles, figures, strict=True):
        blueprint = source.fit.blueprint
        node = blueprint.formula.response
        assert node is not None
        response = unwrapped(variable_label(node, labels, blueprint.columns), node)
        for name in source.frames:
            suffix = f": {name}" if name else ""
            frames[heading + suffix] = frame = next(remaining)
            entries = _entries(frame, brackets)
            columns.append(ModelColumn(heading, response + suffix, entries, numbers, source.kind))
            numbers = {}  # a fit's figures stand once, under its first class

    inside = _BRACKETS[brackets][1].format(level=100 * (1 - alpha))
    key = " ".join(filter(None, [inside and f"{inside} in brackets.", star_legend(stars)]))
    hidden = f"Not shown: {listing(shown.hidden)}." if shown.hidden else ""
    ratios = "A ratio is tested against 1." if any(x.are_ratios for x in sources) else ""
    if ratios and brackets == "se":
        ratios += " Its standard error is the ratio times that of its logarithm."
    table = side_by_side(
        columns,
        shown.labels,
        figure_labels,
        stars=stars,
        digits=whole_number("digits", digits, 0, 15),
        title=title or caption,
        footer="\n".join(filter(None, [key, ratios, hidden])),
    )
    notes = Notes(_notes(sources, titles, figures))
    return Report(
        [table, notes],
        lambda: pd.concat(frames, names=["model", "coefficient"]),
        caption=caption,
        label=label,
    )


def _entries(frame: pd.DataFrame, brackets: Brackets) -> dict[str, Entry]:
    numbers = frame[["estimate", "p_value", *_BRACKETS[brackets][0]]].to_numpy(float).tolist()
    return {
        name: Entry(estimate, p_value, tuple(beneath), same_unit=brackets in ("se", "ci"))
        for name, (estimate, p_value, *beneath) in zip(frame.index, numbers, strict=True)
    }


def _figures(
    sources: Sequence[Source],
    statistics: Sequence[str] | None,
    rows: Mapping[str, Sequence[object]],
    names: Labels,
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Each fit's values for the rows beneath the coefficients, and those rows' labels."""
    fits = [source.fit for source in sources]
    glances = list(map(_glance, fits))
    known = list(dict.fromkeys(k for own in glances for k in own if not _is_nan(own[k])))
    if statistics is None:
        statistics = [name for name in _FIGURES if name in known and name not in _ON_REQUEST]
    statistics = [statistics] if isinstance(statistics, str) else statistics
    for name in statistics:
        check_choice("statistics", name, dict.fromkeys([*known, *_FIGURES]))
    parts = [_part_figures(fit, names or {}) for fit in fits]
    part_rows = {x: [own.get(x) for own in parts] for each in parts for x in each}
    own_rows: dict[str, Sequence[object]] = {**part_rows, **_absorbed_rows(fits, names), **rows}
    if len(set(kinds := list(map(_kind, fits)))) > 1:
        own_rows = {"Model": kinds, **own_rows}
    for label, values in own_rows.items():
        if isinstance(values, str) or len(values) != len(fits):
            raise ValueError(f"rows= needs a list of {len(fits)} values for {label!r}.")
    ways = dict.fromkeys(way for own in glances for way in own.get("clusters", ()))
    labels = {f"row {label}": str(label) for label in own_rows}
    for name in statistics:
        labels |= {x: x for x in ways} if name == "clusters" else {name: _FIGURES.get(name, name)}
    figures = [
        {f"row {label}": values[place] for label, values in own_rows.items()}
        | {name: _rounded(name, glance.get(name)) for name in statistics}
        | glance.get("clusters", {})
        for place, glance in enumerate(glances)
    ]
    return figures, labels


def _part_figures(fit: Fitted, labels: Mapping[str, str]) -> dict[str, float]:
    """The size of each smooth, or the standard deviations and correlations of random effects."""
    if supplies(fit, Additive):
        return {f"edf of {x}": edf for x, edf in fit.smooths["edf"].items()}
    found: dict[str, float] = {}
    for row in fit.variance_components().frame.to_dict("records") if supplies(fit, Mixed) else ():
        effect = " by ".join(labels.get(row[key], row[key]) for key in ("term", "group"))
        found |= {f"SD of {effect}": row["sd"]} if row["term"] else {}
        for key, value in row.items():
            if (other := key.removeprefix("corr_")) != key and not math.isnan(value):
                found[f"Corr. of {labels.get(other, other)} and {effect}"] = value
    return found


def _absorbed_rows(fits: Sequence[Fitted], labels: Labels) -> dict[str, list[str]]:
    """For each factor that any fit absorbs, which of them do. `firm[t]` absorbs `firm` too."""
    parts = [fit.blueprint.formula.absorbed_parts for fit in fits]
    titles = [[y for x in own if x.groups for y in (x.groups.label, x.title)] for own in parts]
    return {
        f"Absorbed: {(labels or {}).get(title, title)}": [
            "Yes" if title in x else "No" for x in titles
        ]
        for own in titles
        for title in own
    }


def _rounded(name: str, value: Any) -> Any:
    """Likelihoods are compared by their differences, and one below a tenth means nothing."""
    return f"{value:.1f}" if name in _LIKELIHOODS and not _is_nan(value) else value


def _glance(fit: Fitted) -> dict[str, Any]:
    figures = {"nobs": fit.n_subjects, **fit.figures()}
    if supplies(fit, HasEstimates) and (ways := fit.estimates.clusters):
        numbers = [f" ({place + 1})" * (len(ways) > 1) for place in range(len(ways))]
        figures["clusters"] = {
            "Clusters" + (f": {name}" if name else number): count
            for (name, count), number in zip(ways, numbers, strict=True)
        }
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


def _notes(
    sources: Sequence[Source], titles: list[str], figures: list[dict[str, Any]]
) -> list[str]:
    """What the fits say of their own estimates, such as the kind of standard error."""
    fits = [source.fit for source in sources]
    own_notes = []
    for fit, source in zip(fits, sources, strict=True):
        weights = fit.model.settings.get("weights", "").replace("<given>", "given weights")
        weighted = [f"Weighted by {weights}."] if weights else []
        posterior = ["A posterior, with its SDs or credible intervals."] * fit.is_posterior
        trials = [f"N counts the trials in {fit.nobs:,} rows."] * (fit.n_subjects != fit.nobs)
        own_notes.append([*weighted, *trials, *posterior, *fit.caveats, *source.notes])
    notes = attributed(own_notes, titles)
    scored = {
        (fit.model.response.label, fit.nobs)
        for fit, own in zip(fits, figures, strict=True)
        if not all(_is_nan(own.get(name)) for name in _LIKELIHOODS)
    }
    if len(scored) > 1:
        notes.append("Likelihoods and AIC compare only models of the same response and rows.")
    if len(fits) > 1 and any(fit.is_restricted for fit in fits):
        notes.append("A REML fit's AIC compares only with those of the same fixed terms.")
    return notes
