"""The numbers behind the plots of coefficients: side by side, by period, and as posteriors."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy

from formulae.analysis.coefficients import ratio_name
from formulae.analysis.naming import (
    Drop,
    Labels,
    attributed,
    coefficient_frames,
    headings,
    plain_column,
    shown_rows,
)
from formulae.arguments import check_choice, check_share
from formulae.core.protocols import HasCoefficients, HasEstimates, Restrictable, supplies
from formulae.design.terms.layout import INTERCEPT, Piece
from formulae.messages import listing, suggestion
from formulae.report.plots.canvas import Axes, draw, footnote
from formulae.report.plots.coefficients import Densities, draw_coefficients, draw_event_study

_MAX_PANELS = 16
_REACH = np.linspace(-4, 4, 201)  # in standard deviations
_WIDEST_PRIOR = 8  # posterior sds; to show all of a wider one would leave the posterior a spike


def plot_coefficients(
    fit: HasCoefficients,
    *others: HasCoefficients,
    names: Sequence[str] | None = None,
    labels: Labels = None,
    keep: Drop | None = None,
    drop: Drop = (),
    exponentiate: bool = False,
    intercept: bool = False,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """The coefficients and their intervals, beside those of any other fits.

    Parameters
    ----------
    *others
        More fits with coefficients.
    names, labels, keep, drop, alpha
        As for `regression_table`.
    exponentiate : bool
        Show odds, rate or other ratios, on a logarithmic axis with a line at 1.
    intercept : bool
        Whether to show the intercept, which often dwarfs the rest, and any thresholds or scale.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ scale(wt) + scale(hp)", fm.datasets.load("mtcars")).fit()
    >>> [tick.get_text() for tick in fit.plot_coefficients().get_yticklabels()]
    ['scale(wt)', 'scale(hp)']
    """
    check_share("alpha", alpha)
    fits = (fit, *others)
    titles = headings(names, len(fits))
    frames = {
        " ".join(filter(None, (heading if others else "", equation))): frame
        for each, heading in zip(fits, titles, strict=True)
        for equation, frame in coefficient_frames(each, alpha, exponentiate=exponentiate).items()
    }
    blueprints = [each.blueprint for each in fits]
    rows, shown, _ = shown_rows(list(frames.values()), blueprints, labels, keep, drop)
    if not intercept and keep is None:
        constants = {INTERCEPT}.union(*map(_in_no_term, fits))
        shown = {name: label for name, label in shown.items() if name not in constants} or shown
    if not shown:
        raise ValueError("drop= leaves no coefficient to plot.")
    frames = {name: own.reindex(list(shown)) for name, own in zip(frames, rows, strict=True)}
    kinds = set(map(ratio_name, fits)) if exponentiate else {"Estimate"}
    x_label = kinds.pop() if len(kinds) == 1 else "Ratio"
    if any(frame["lower"].notna().any() for frame in frames.values()):
        x_label += f" and {100 * (1 - alpha):g}% interval"
    drawn = draw_coefficients(frames, list(shown.values()), x_label, ax, log=exponentiate)
    return footnote(drawn, attributed([each.caveats for each in fits], titles))


def _in_no_term(fit: HasCoefficients) -> set[str]:
    """A likelihood's parameters that multiply no column, such as thresholds and a scale."""
    columns = (name for layout in fit.blueprint.layouts for name in layout.names)
    return set(fit.estimates.names).difference(columns) if supplies(fit, Restrictable) else set()


def plot_event_study(
    fit: HasEstimates, term: str | None = None, *, alpha: float = 0.05, ax: "Axes | None" = None
) -> "Axes":
    """Each period's coefficient and interval, along time, with the reference period at zero.

    Parameters
    ----------
    term : str, optional
        A term such as ``"C(period, baseline=5):treat"`` or ``"C(since, baseline=-1)"``, as
        `fit.terms` spells it. It is needed only if several could be meant.
    alpha : float
        The significance level: each interval has a confidence of `1 - alpha`.
    ax : matplotlib Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("wage ~ C(year, baseline=2005) * jobclass", fm.datasets.load("Wage")).fit()
    >>> fit.plot_event_study().get_xlabel()
    'year'
    """
    check_share("alpha", alpha)
    piece = _chosen(fit, term)
    time, coding = max(piece.factors, key=lambda factor: factor[1].n_cells)
    levels = time.levels or ()
    frame, *others = coefficient_frames(fit, alpha).values()
    if others:
        raise ValueError("An event study is drawn for one equation. See plot_coefficients().")
    frame = frame.iloc[piece.columns.ravel()].set_axis(coding.columns).reindex(range(len(levels)))
    node = next(node for node in piece.term.variables if node.text == time.label)
    x_label = plain_column(node, fit.blueprint.columns) or time.label
    y_label = f"Estimate and {100 * (1 - alpha):g}% interval"
    reference = time.contrast.left_out(levels, time.label)
    numbers = pd.to_numeric(pd.Series(list(map(str, levels))), errors="coerce")
    if numbers.notna().all() and numbers.is_unique:  # as text, they would be out of order
        # A far level without an estimate, such as -1000, stands for units that are never treated.
        known = numbers[frame["estimate"].notna() | (numbers.index == reference)]
        shown = numbers[(numbers - known.mean()).abs() <= 2 * np.ptp(known) + 1]
        frame = frame.loc[shown.index]
        levels = tuple(shown)
        reference = list(shown.index).index(reference)
    return footnote(draw_event_study(frame, levels, reference, x_label, y_label, ax), fit.caveats)


def _chosen(fit: HasEstimates, term: str | None) -> Piece:
    """The term that was named, or else the one most like an event study."""
    layout = fit.blueprint.layout
    studies = {
        piece.term.label: piece
        for piece in layout.pieces
        if _is_by_period(piece) and piece.columns.size == len(layout.columns[piece.term.label])
    }
    if not studies:
        raise ValueError(
            "An event study needs a coefficient for each period but one. Fit a term such as "
            "C(period, baseline=5) * treat, or C(since, baseline=-1)."
        )
    if term is not None:
        check_choice("term", term, studies)
        return studies[term]
    ranks = {
        label: (
            fit.estimates.kept[own.columns].any(),
            any(x.contrast.baseline is not None for x, _ in own.factors),
            len(own.term.key),
        )
        for label, own in studies.items()
    }
    best = [label for label, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise ValueError(f"Say which term to plot, with term=: {listing(map(repr, best))}.")
    return studies[best[0]]


def _is_by_period(piece: Piece) -> bool:
    """Whether the columns are one factor's dummies against a baseline, times a single column."""
    if not piece.factors or piece.full or not all(own.is_dummy for _, own in piece.factors):
        return False
    return piece.columns.size == max(own.n_cells for _, own in piece.factors) - 1


class HasPrior(HasEstimates, Protocol):
    """A posterior whose `tidy` has each coefficient's `prior_mean`, `prior_sd` and `mle`."""

    @abstractmethod
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame: ...


def plot_posterior(
    fit: HasPrior,
    coefficients: str | Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> Any:
    """Draw each coefficient's prior and marginal posterior, with its least-squares estimate.

    Parameters
    ----------
    coefficients : str or list of str, optional
        The names of coefficients or terms; by default all.
    alpha : float
        The shaded credible interval has a probability of `1 - alpha`.
    ax : matplotlib Axes, optional
        Where to draw one coefficient.

    Returns
    -------
    Figure, or Axes for one coefficient

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fit = fm.bayes_ols("mpg ~ wt", cars, prior_mean=-3, prior_sd=1).fit()
    >>> fit.plot_posterior("wt").get_xlabel()
    'wt'
    """
    check_share("alpha", alpha)
    table = fit.tidy(alpha=alpha)
    if coefficients is not None:
        wanted = [coefficients] if isinstance(coefficients, str) else coefficients
        table = table.iloc[[j for name in wanted for j in _places(fit, name)]]
    if not 0 < len(table) <= _MAX_PANELS:
        raise ValueError(
            f"A figure holds 1 to {_MAX_PANELS} coefficients, not {len(table)}. Name some, as in "
            f"plot_posterior({list(fit.estimates.names[-2:])})."
        )
    panels = [_densities(str(name), row, fit.estimates.df) for name, row in table.iterrows()]
    shading = f"Shaded: {100 * (1 - alpha):g}% credible interval."
    return footnote(draw(panels, ax, "coefficients="), [shading, *fit.caveats])


def _places(fit: HasPrior, name: str) -> list[int]:
    estimates = fit.estimates
    places = {term: own.tolist() for term, own in estimates.terms.items()}
    places |= {own: [j] for j, own in enumerate(estimates.names)}
    if name not in places:
        fix = suggestion(str(name), places) or f"There are {listing(estimates.names)}."
        raise ValueError(f"`{name}` is no coefficient or term. {fix}")
    return list(places[name])


def _densities(name: str, row: "pd.Series[float]", df: float) -> Densities:
    x = np.append(row["estimate"] + row["se"] * _REACH, row[["lower", "upper", "mle"]].dropna())
    if row["prior_sd"] <= _WIDEST_PRIOR * row["se"]:
        x = np.append(x, row["prior_mean"] + row["prior_sd"] * _REACH)
    x = np.union1d(x, np.linspace(x.min(), x.max(), len(_REACH)))
    is_flat = math.isinf(row["prior_sd"])
    prior = None if is_flat else scipy.stats.norm.pdf(x, row["prior_mean"], row["prior_sd"])
    posterior = scipy.stats.t.pdf(x, df, row["estimate"], row["se"])
    credible = (row["lower"] <= x) & (x <= row["upper"])
    return Densities(name, x, prior, posterior, credible.tolist(), row["mle"])
