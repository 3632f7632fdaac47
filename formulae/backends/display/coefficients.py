"""The numbers behind the coefficient plot and the added-variable plots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from formulae.backends.display.diagnostics import extreme_rows
from formulae.backends.display.naming import (
    Drop,
    Labels,
    coefficient_frames,
    headings,
    meant_by,
    shown_names,
)
from formulae.backends.display.outcomes import response_name
from formulae.design.layout import INTERCEPT
from formulae.errors import check_share, whole_number
from formulae.numerics.arrays import Array
from formulae.report import format_number
from formulae.report.plots.canvas import draw
from formulae.report.plots.coefficients import draw_coefficients
from formulae.report.plots.residuals import Cloud

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 16


def plot_coefficients(
    fit: Any,
    *others: Any,
    names: Sequence[str] | None = None,
    labels: Labels = None,
    drop: Drop = (),
    intercept: bool = False,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """The coefficients and their intervals, beside those of any other fits.

    Parameters
    ----------
    *others
        More fits with coefficients.
    names, labels, drop, alpha
        As for `regression_table`.
    intercept : bool
        Whether to show the intercept, whose size often dwarfs the rest.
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
    frames = {
        " ".join(filter(None, (heading if others else "", equation))): frame
        for each, heading in zip(fits, headings(names, len(fits)), strict=True)
        for equation, frame in coefficient_frames(each, alpha).items()
    }
    every = dict.fromkeys(name for frame in frames.values() for name in frame.index)
    shown = shown_names(every, [each.blueprint for each in fits], labels, drop)
    if not intercept and len(shown) > 1:
        shown.pop(INTERCEPT, None)
    if not shown:
        raise ValueError("drop= leaves no coefficient to plot.")
    frames = {name: frame.reindex(list(shown)) for name, frame in frames.items()}
    has_intervals = any(frame["lower"].notna().any() for frame in frames.values())
    x_label = f"Estimate and {100 * (1 - alpha):g}% interval" if has_intervals else "Estimate"
    return draw_coefficients(frames, list(shown.values()), x_label, ax)


def plot_added_variable(
    fit: Any,
    terms: str | Sequence[str] | None = None,
    *,
    extremes: int = 2,
    ax: "Axes | None" = None,
) -> Any:
    """The response against each column of the design, both freed of all the other columns.

    The line's slope is the coefficient, so the plot shows which rows that rests on. A GLM's
    response is its working response.

    Parameters
    ----------
    terms : str or sequence of str, optional
        Terms or coefficients; by default, all but the intercept.
    extremes : int
        How many rows to name for their residual, and how many for their distance along the axis.
    ax : matplotlib Axes, optional
        Where to draw a single panel.

    Returns
    -------
    Figure, or Axes for a single panel

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fit.plot_added_variable("wt").get_title()
    'Slope −3.878'
    """
    extremes = whole_number("extremes", extremes, 0, 100)
    observations, params = fit.sample.observations, fit.params
    resid, inverse = _linearised(fit)
    worst, panels = extreme_rows(resid, observations.index, extremes), []
    response = response_name(fit)
    for name in _chosen(fit, terms):
        # Column j of (X'WX)⁻¹, over its own entry, combines the columns into the residual of j.
        own = inverse[params.index.get_loc(name)]
        x, slope = observations.rows.design @ (inverse @ own / (own @ own)), params[name]
        names = worst | extreme_rows(x, observations.index, extremes)
        title = f"Slope {format_number(slope).replace('-', '−')}"
        x_label, y_label = f"{name} | others", f"{response} | others"
        panels.append(Cloud(title, x_label, y_label, x, resid + slope * x, names, slope=slope))
    return draw(panels, ax, "terms=")


def _linearised(fit: Any) -> tuple[Array, Array]:
    """The residuals of the fit's last least-squares step, and the root of its `(X'WX)⁻¹`."""
    if fit.model.backend == "nls" or fit.blueprint.formula.smooths or not hasattr(fit, "solution"):
        raise TypeError(
            f"Added-variable plots need a linear model or a GLM, not `{fit.model.backend}`. "
            'Use plot_effect(points="adjusted").'
        )
    resid = fit.working.response if hasattr(fit, "working") else fit.resid.to_numpy()
    return resid, fit.solution.root.inverse


def _chosen(fit: Any, terms: str | Sequence[str] | None) -> list[str]:
    params = fit.params
    if terms is None:
        asked = [name for name in params.index if name != INTERCEPT]
    else:
        asked = meant_by("terms", terms, params.index, [fit.blueprint])
    chosen = [name for name in asked if np.isfinite(params[name])]
    if not chosen:
        raise ValueError("There is no estimated coefficient to plot.")
    if len(chosen) > _MOST_PANELS:
        raise ValueError(
            f"That would be {len(chosen)} panels, and a figure holds {_MOST_PANELS}. Choose some, "
            f"as in terms={chosen[:2]}."
        )
    return chosen
