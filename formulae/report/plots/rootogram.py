"""The hanging rootogram of a model of counts (Kleiber and Zeileis, 2016)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes


@dataclass(frozen=True, eq=False)
class Rootogram:
    """The frequencies of the counts from zero up. A bar that ends below the axis is an excess."""

    response: str
    observed: NDArray[np.float64]
    expected: NDArray[np.float64]

    def draw(self, ax: "Axes") -> None:
        """Hang the observed roots from the expected ones."""
        counts = np.arange(len(self.observed))
        heights = np.sqrt(self.observed)
        tops = np.sqrt(self.expected)
        ax.use_sticky_edges = False
        ax.bar(counts, heights, bottom=tops - heights, color=canvas.GREY, alpha=0.5)
        ax.plot(counts, tops, color=canvas.colour(0), marker="o", markersize=3)
        ax.locator_params("x", integer=True)
        canvas.reference_line(ax, y=0)
        canvas.label(ax, self.response, "√Frequency", "Rootogram")
