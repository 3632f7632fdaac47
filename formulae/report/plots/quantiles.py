"""The coefficients of a quantile regression, against the quantile."""

from typing import Any

import pandas as pd

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Figure


def draw_quantiles(table: pd.DataFrame) -> "Figure":
    """A panel for each coefficient of a tidy table that is indexed by quantile and name."""
    groups = table.groupby(level=1, sort=False)
    figure, places = canvas.panels(len(groups))
    band: dict[str, Any] = {"color": canvas.BLUE, "alpha": canvas.BAND_OPACITY, "linewidth": 0}
    for ax, (name, own) in zip(places, groups, strict=True):
        q = own.index.get_level_values(0)
        ax.fill_between(q, own["lower"], own["upper"], **band)
        ax.plot(q, own["estimate"], color=canvas.BLUE, marker="o")
        canvas.label(ax, "Quantile", "Estimate", name)
    return figure
