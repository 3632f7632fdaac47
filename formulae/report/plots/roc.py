"""ROC curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from formulae.report.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Rates = NDArray[np.float64]


def draw_roc(curves: Mapping[str, tuple[_Rates, _Rates]], ax: "Axes | None" = None) -> "Axes":
    """Named curves of false and true positive rates, beside any that the axes hold already."""
    ax = canvas.axes(ax, (4.8, 4.6))
    earlier = [line for line in ax.lines if line.get_gid() == "roc"]
    if not earlier:
        ax.plot([0, 1], [0, 1], color=canvas.GREY, linestyle=":", linewidth=1)
    lines = earlier + [
        ax.plot(*rates, color=canvas.colour(place), label=name, gid="roc")[0]
        for place, (name, rates) in enumerate(curves.items(), len(earlier))
    ]
    canvas.legend(ax, lines, [line.get_label() for line in lines], loc="lower right")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return canvas.label(ax, "False positive rate", "True positive rate")
