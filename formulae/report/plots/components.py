"""Plots of components: a figure against their number, and the biplot."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes

_MAX_ARROWS = 15


def draw_by_components(
    ax: "Axes | None", values: "pd.Series[float]", label: str, chosen: int | None = None
) -> "Axes":
    """Values against the number of components, with a line at any that was `chosen`."""
    ax = canvas.axes(ax)
    ax.plot(values.index, values, color=canvas.BLUE, marker="o")
    ax.locator_params(axis="x", integer=True)
    canvas.reference_line(ax, x=chosen)
    return canvas.label(ax, "Components", label)


def draw_biplot(
    ax: "Axes | None", scores: NDArray[np.float64], loadings: pd.DataFrame, titles: Sequence[str]
) -> "Axes":
    """The rows on two components, and the longest loadings as arrows stretched to match them."""
    ax = canvas.axes(ax)
    canvas.scatter(ax, scores[:, 0], scores[:, 1], canvas.GREY)
    tips = loadings.to_numpy()[:, :2]
    longest = np.argsort(-np.hypot(*tips.T))[:_MAX_ARROWS]
    room = np.abs(scores[:, :2]).max(axis=0) / np.abs(tips).max(axis=0)
    tips = tips[longest] * 0.8 * room.min()
    for tip in tips:
        ax.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": canvas.VERMILION})
    ax.update_datalim(tips)
    ax.autoscale_view()
    canvas.name_points(ax, tips[:, 0], tips[:, 1], list(loadings.index[longest]))
    return canvas.label(ax, *titles)
