"""Survival curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes

MAX_CURVES = 16
_MAX_MARKS = 500
_LINE = 13  # points from one row of the numbers at risk to the next


def draw_curves(
    names: Sequence[str], curves: Sequence[pd.DataFrame], ax: "Axes | None", *, steps: bool = True
) -> "Axes":
    """Each curve's `estimate`, `lower` and `upper` against its index, marked where `censored`."""
    if len(curves) > MAX_CURVES:
        raise ValueError(f"{len(curves):,} curves are too many to draw; the limit is {MAX_CURVES}.")
    ax = canvas.axes(ax, (6.4, 4.4))
    lines = []
    for place, whole in enumerate(curves):
        colour = canvas.colour(place)
        curve = _thinned(whole, canvas.MAX_POINTS)
        style = "steps-post" if steps else "default"
        dashes = "-" if place < len(canvas.PALETTE) else "--"
        lines += ax.plot(curve.index, curve["estimate"], dashes, color=colour, drawstyle=style)
        limits = curve["lower"], curve["upper"]
        look = {"color": colour, "alpha": canvas.BAND_OPACITY, "linewidth": 0}
        ax.fill_between(curve.index, *limits, step="post" if steps else None, **look)  # type: ignore[arg-type]
        if "censored" in whole:
            marked = _thinned(whole[whole["censored"] > 0], _MAX_MARKS)
            ax.plot(marked.index, marked["estimate"], "|", color=colour, gid="censored")
    if len(lines) > 1:
        canvas.legend(ax, lines, names)
    ax.set_ylim(0, 1.02)
    return canvas.label(ax, "Time", "Probability of survival")


def _thinned(curve: pd.DataFrame, size: int) -> pd.DataFrame:
    return curve.iloc[np.linspace(0, len(curve) - 1, min(size, len(curve))).round().astype(int)]


def draw_at_risk(
    ax: "Axes", names: Sequence[str], times: NDArray[np.float64], counts: NDArray[np.float64]
) -> None:
    """Beneath the axes, a row for each curve with its number at risk at some times."""

    def write(text: str, x: float, line: int, colour: str, align: str, indent: int = 0) -> None:
        ax.annotate(
            text,
            (x, 0),
            (indent, -44 - _LINE * line),
            ax.get_xaxis_transform(),
            "offset points",
            color=colour,
            ha=align,
            size="small",
            gid="at risk",
            annotation_clip=False,
        )

    left = ax.get_xlim()[0]
    write("Number at risk", left, 0, canvas.ink(), "right", -12)
    for place, (name, row) in enumerate(zip(names, counts, strict=True)):
        colour = canvas.colour(place)
        write(canvas.literal(canvas.clipped(name)), left, place + 1, colour, "right", -12)
        for time, count in zip(times, row, strict=True):
            write(f"{count:,.0f}", time, place + 1, colour, "center")


@dataclass(frozen=True, eq=False)
class DriftPanel:
    """A coefficient's `points` and their `trend` on a scale of time, beside its constant value."""

    name: str
    points: tuple[NDArray[np.float64], NDArray[np.float64]]
    trend: tuple[NDArray[np.float64], NDArray[np.float64]]
    constant: float
    ticks: Mapping[str, float]

    def draw(self, ax: "Axes") -> None:
        """Draw it."""
        canvas.scatter(ax, *self.points)
        canvas.reference_line(ax, y=self.constant)
        ax.plot(*self.trend, color=canvas.VERMILION)
        ax.set_xticks(list(self.ticks.values()), list(self.ticks))
        canvas.label(ax, "Time", f"Coefficient of {self.name}")
