"""Estimates and their intervals, a row for each coefficient."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulae.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMED = 60


def draw_coefficients(
    frames: Mapping[str, pd.DataFrame], names: Sequence[str], x_label: str, ax: "Axes | None"
) -> "Axes":
    """Each frame has the `estimate`, `lower` and `upper` of every name, and its own colour."""
    count = len(frames)
    inches = 1.4 + min(len(names), _MAX_NAMED) * max(0.24, 0.14 * count)
    ax = canvas.axes(ax, (6.4, max(inches, 2.4)))
    handles = []
    size = 5 if len(names) <= _MAX_NAMED else 2
    for place, frame in enumerate(frames.values()):
        y = np.arange(len(names)) + canvas.dodge(place, count)
        colour = canvas.colour(place)
        ax.hlines(y, frame["lower"].to_numpy(), frame["upper"].to_numpy(), colour, linewidth=1.5)
        look: Any = {"marker": canvas.marker(place), "ls": "none", "c": colour, "ms": size}
        # A solid mark without a bar would pass for the most precise of all.
        is_bare = (frame["lower"].isna() & frame["lower"].notna().any()).to_numpy()
        handles += ax.plot(frame["estimate"].mask(is_bare).to_numpy(), y, **look)
        if frame["estimate"][is_bare].notna().any():
            ax.plot(frame["estimate"].where(is_bare).to_numpy(), y, fillstyle="none", **look)
    canvas.reference_line(ax, x=0)
    canvas.name_ticks(ax.yaxis, names, _MAX_NAMED)
    ax.set_ylim(len(names) - 0.4, -0.6)
    if count > 1:
        canvas.legend(ax, handles, list(frames), outside=True)
    return canvas.label(ax, x_label, "Coefficient")
