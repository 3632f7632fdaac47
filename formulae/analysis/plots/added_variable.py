"""The numbers behind added-variable plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from formulae.analysis.naming import meant_by
from formulae.analysis.plots.diagnostics import extreme_rows
from formulae.analysis.plots.outcomes import on_repeated_rows, response_name
from formulae.arguments import whole_number
from formulae.core.protocols import Regression
from formulae.design.terms.layout import INTERCEPT
from formulae.report import format_number
from formulae.report.plots.canvas import Axes, draw, footnote
from formulae.report.plots.residuals import ScatterPanel

_MAX_PANELS = 16


def plot_added_variable(
    fit: Regression,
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
    fit = on_repeated_rows(fit, "plot_added_variable")
    extremes = whole_number("extremes", extremes, 0, 100)
    observations = fit.sample.observations
    params = fit.params
    working = fit.working(observations.rows)
    resid = working.response
    inverse = fit.solution.centred.root.inverse
    worst = extreme_rows(resid, observations.index, extremes)
    panels = []
    response = response_name(fit)
    for name in _chosen(fit, terms):
        # Column j of (X'WX)⁻¹, over its own entry, combines the columns into the residual of j.
        own = fit.solution.root.inverse[params.index.get_loc(name)]
        x = working.design @ (inverse @ own / (own @ own))
        slope = params[name]
        names = worst | extreme_rows(x, observations.index, extremes)
        title = f"Slope {format_number(slope).replace('-', '−')}"
        x_label = f"{name} | others"
        y_label = f"{response} | others"
        panels.append(
            ScatterPanel(title, x_label, y_label, x, resid + slope * x, names, slope=slope)
        )
    return footnote(draw(panels, ax, "terms="), fit.caveats)


def _chosen(fit: Regression, terms: str | Sequence[str] | None) -> list[str]:
    params = fit.params
    if terms is None:
        asked = [name for name in params.index if name != INTERCEPT]
    else:
        asked = meant_by("terms", terms, params.index, [fit.blueprint])
    chosen = [name for name in asked if np.isfinite(params[name])]
    if not chosen:
        raise ValueError("There is no estimated coefficient to plot.")
    if len(chosen) > _MAX_PANELS:
        raise ValueError(
            f"That would be {len(chosen)} panels, and a figure holds {_MAX_PANELS}. Choose some, "
            f"as in terms={chosen[:2]}."
        )
    return chosen
