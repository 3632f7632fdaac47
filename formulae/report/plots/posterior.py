"""A coefficient's prior and posterior densities."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FLAT_HEIGHT = 0.04  # of the posterior's peak: a flat prior has no height of its own


@dataclass(frozen=True, eq=False)
class Densities:
    """One panel. A flat `prior` is None, and `credible` marks the `x` within the interval."""

    name: str
    x: Floats
    prior: Floats | None
    posterior: Floats
    credible: list[bool]
    mle: float

    def draw(self, ax: "Axes") -> None:
        """The two curves, the interval, and a line at the least-squares estimate."""
        flat = np.full(len(self.x), _FLAT_HEIGHT * self.posterior.max())
        prior = flat if self.prior is None else self.prior
        handles = ax.plot(self.x, prior, "--", color=canvas.VERMILION)
        handles += ax.plot(self.x, self.posterior, color=canvas.BLUE, linewidth=2)
        names = ["Flat prior" if self.prior is None else "Prior", "Posterior"]
        ax.fill_between(
            self.x, 0, self.posterior, self.credible, color=canvas.BLUE, alpha=canvas.BAND_OPACITY
        )
        if math.isfinite(self.mle):
            handles.append(ax.axvline(self.mle, color=canvas.GREY, linestyle=":"))
            names.append("MLE")
        ax.set_ylim(bottom=0)
        canvas.legend(ax, handles, names)
        canvas.label(ax, self.name, "Density")
