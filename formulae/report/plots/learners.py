"""Plots of learners: the importance of their columns, and their error by setting."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from formulae.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ON_LOG_SCALE = ("complexity", "cost", "gamma")


def mark_out_of_sample(drawn: Any) -> Any:
    """Say in the title of an Axes, or of each one in a Figure, that it is out of sample."""
    for ax in [drawn] if drawn.axes is drawn else drawn.axes:
        ax.title.set_text(f"{ax.get_title()}, out of sample")
    return drawn


def importance_plot(frame: pd.DataFrame, measure: str, ax: "Axes | None") -> "Axes":
    """Bars of `importance` with two `se` on each side, the first row on top."""
    ax = canvas.axes(ax, (6.4, max(2.5, 1 + 0.28 * len(frame))))
    places = [-place for place in range(len(frame))]
    ax.barh(
        places, frame["importance"], xerr=2 * frame["se"], color=canvas.SKY, ecolor=canvas.ink()
    )
    ax.set_yticks(places, map(canvas.literal, frame.index))
    canvas.reference_line(ax, x=0)
    return canvas.label(ax, f"Rise in {measure} when shuffled", "", "Out-of-sample importance")


def tuning_plot(
    table: pd.DataFrame, chosen: Mapping[str, Any], measure: str, ax: "Axes | None"
) -> "Axes":
    """The `error` against the last level of the index, with a line at the chosen setting.

    A first level gives a curve for each of its values, and a `training` column a second curve.
    """
    ax = canvas.axes(ax)
    setting = str(table.index.names[-1])
    if table.index.nlevels > 1:
        wide = table["error"].unstack(0)
        curves = {f"{wide.columns.name} = {value:g}": wide[value] for value in wide}
    else:
        names = {"error": "Out of sample", "training": "Training"}
        curves = {name: table[column] for column, name in names.items() if column in table}
    dot = "o" if len(table) <= 15 else None
    lines = [
        ax.plot(curve.index, curve, color=canvas.colour(place), marker=dot)[0]
        for place, curve in enumerate(curves.values())
    ]
    if setting in _ON_LOG_SCALE:
        ax.set_xscale("log")
    canvas.reference_line(ax, x=chosen[setting])
    canvas.legend(ax, lines, list(curves))
    return canvas.label(ax, f"{setting.capitalize()} (chosen: {chosen[setting]:.4g})", measure)
