"""The partial effects of an additive model's smooths."""

from dataclasses import dataclass

import numpy as np

from formulae.report.plots.canvas import (
    BAND_OPACITY,
    BLUE,
    Axes,
    Floats,
    ink,
    label,
    reference_line,
)


@dataclass(frozen=True, eq=False)
class CurvePanel:
    """A curve in its band, over a `rug` of the places where there are rows."""

    x_name: str
    name: str
    x: Floats
    effect: Floats
    band: tuple[Floats, Floats]
    rug: Floats

    def draw(self, ax: "Axes") -> None:
        """Draw it."""
        ax.fill_between(self.x, *self.band, color=BLUE, alpha=BAND_OPACITY, linewidth=0)
        ax.plot(self.x, self.effect, color=BLUE)
        reference_line(ax, y=0)
        ax.vlines(
            self.rug, 0, 0.025, ink(), linewidth=0.5, alpha=0.4, transform=ax.get_xaxis_transform()
        )
        label(ax, self.x_name, self.name)


@dataclass(frozen=True, eq=False)
class SurfacePanel:
    """A surface's contours, with a row of `effect` for each x, under some of the rows' `points`."""

    axis_names: tuple[str, str]
    name: str
    x: Floats
    y: Floats
    effect: Floats
    points: tuple[Floats, Floats]

    def draw(self, ax: "Axes") -> None:
        """Draw it."""
        reach = float(np.abs(self.effect).max()) or 1.0
        shades = ax.contourf(
            self.x, self.y, self.effect.T, 12, cmap="RdBu_r", vmin=-reach, vmax=reach
        )
        ax.scatter(*self.points, 4, color="black", alpha=0.35, linewidths=0)
        ax.figure.colorbar(shades, ax=ax, label="Partial effect")
        label(ax, *self.axis_names, self.name)
