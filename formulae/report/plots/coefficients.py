"""Estimates and their intervals, a row for each coefficient."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulae.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 60


def draw_coefficients(
    frames: Mapping[str, pd.DataFrame], names: Sequence[str], x_label: str, ax: "Axes | None"
) -> "Axes":
    """Each frame has the `estimate`, `lower` and `upper` of every name, and its own colour."""
    count = len(frames)
    inches = 1.4 + min(len(names), _MOST_NAMED) * max(0.24, 0.14 * count)
    ax, handles = canvas.axes(ax, (6.4, max(inches, 2.4))), []
    size = 5 if len(names) <= _MOST_NAMED else 2
    for place, frame in enumerate(frames.values()):
        y, colour = np.arange(len(names)) + canvas.dodge(place, count), canvas.colour(place)
        ax.hlines(y, frame["lower"].to_numpy(), frame["upper"].to_numpy(), colour, linewidth=1.5)
        handles += ax.plot(frame["estimate"].to_numpy(), y, canvas.marker(place), c=colour, ms=size)
    canvas.reference_line(ax, x=0)
    canvas.name_ticks(ax.yaxis, names, _MOST_NAMED)
    ax.set_ylim(len(names) - 0.4, -0.6)
    if count > 1:
        canvas.legend(ax, handles, list(frames), outside=True)
    return canvas.label(ax, x_label, "Coefficient")
