"""The panels that show how well a fit suits its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes, Floats

_MAX_COUNTS_WRITTEN = 12


@dataclass(frozen=True, eq=False)
class ScatterPanel:
    """A scatter, with the `names` of some points by their positions.

    `reference` is a faint line's intercept and slope, and `slope` that of a fitted line through the
    origin. `rank` asks for contours of Cook's distance.
    """

    title: str
    x_label: str
    y_label: str
    x: Floats
    y: Floats
    names: dict[int, object] = field(default_factory=dict)
    smooth: tuple[Floats, Floats] | None = None
    reference: tuple[float, float] | None = None
    rank: float | None = None
    slope: float | None = None

    def draw(self, ax: "Axes") -> None:
        """Draw the panel."""
        canvas.label(ax, self.x_label, self.y_label, self.title)
        if not np.isfinite(self.x + self.y).any():
            ax.text(0.5, 0.5, "Not defined for this fit", ha="center", transform=ax.transAxes)
            return
        canvas.scatter(ax, self.x, self.y)
        if self.smooth is not None:
            ax.plot(*self.smooth, color=canvas.VERMILION, linewidth=1.5)
        if self.slope is not None:
            ends = np.array([self.x.min(), self.x.max()])
            ax.plot(ends, self.slope * ends, color=canvas.VERMILION, linewidth=1.5)
        if self.rank is not None:
            _cook_contours(ax, self.rank)
        if self.reference is not None:
            intercept, slope = self.reference
            # The line is anchored inside the panel, or it would widen the limits.
            x = float(np.mean(ax.get_xlim()))
            limits = ax.get_ylim()
            ax.axline((x, intercept + slope * x), slope=slope, color=canvas.GREY, ls=":", lw=1)
            ax.set_ylim(limits)
        named = list(self.names)
        if len(self.x) > canvas.MAX_POINTS:  # a lone row is faint among so many
            canvas.scatter(ax, self.x[named], self.y[named])
        canvas.name_points(ax, self.x[named], self.y[named], list(self.names.values()))


def _cook_contours(ax: "Axes", rank: float) -> None:
    """Cook's distance is `residual² h / (rank (1 - h))` at leverage h."""
    right = ax.get_xlim()[1]
    low, high = ax.get_ylim()
    ax.set(xlim=(0, right), ylim=(low, high))
    leverage = np.linspace(0, min(right, 1), 101)[1:]
    lines = []
    names = []
    for distance, dashes in ((0.5, "--"), (1, "-.")):
        resid = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if resid[-1] < max(high, -low):
            both = np.column_stack((resid, -resid))
            lines.append(ax.plot(leverage, both, dashes, color=canvas.GREY, linewidth=1)[0])
            names.append(f"Cook's distance {distance}")
    if lines:
        canvas.legend(ax, lines, names)


class CalibrationCurve(NamedTuple):
    """Groups of rows: their mean probability of a class, and its share with that share's limits."""

    name: str
    predicted: Floats
    observed: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    """A curve for each class."""

    curves: Sequence[CalibrationCurve]

    def draw(self, ax: "Axes") -> None:
        """Draw the panel."""
        ax.plot([0, 1], [0, 1], color=canvas.GREY, linestyle=":", linewidth=1)
        lines = []
        for k, (_, x, y, lower, upper) in enumerate(self.curves):
            colour = canvas.colour(k)
            ax.vlines(x, lower, upper, color=colour, linewidth=1, alpha=0.5)
            lines += ax.plot(x, y, color=colour, marker=canvas.marker(k), linewidth=1, ms=5)
        canvas.label(ax, "Predicted probability", "Observed share", "Calibration")
        if len(lines) <= len(canvas.PALETTE):
            canvas.legend(ax, lines, [curve.name for curve in self.curves])


@dataclass(frozen=True, eq=False)
class ClassHistograms:
    """For each observed class, the share of its rows between each two `edges` of probability."""

    x_label: str
    names: Sequence[object]
    edges: Floats
    shares: Sequence[Floats]

    def draw(self, ax: "Axes") -> None:
        """Draw the panel."""
        steps = []
        for place, shares in enumerate(self.shares):
            colour = canvas.colour(place)
            ax.stairs(shares, self.edges, color=colour, fill=True, alpha=canvas.BAND_OPACITY)
            steps.append(ax.stairs(shares, self.edges, color=colour, linewidth=1.5))
        canvas.label(ax, self.x_label, "Share of the class's rows", "Probabilities by class")
        if len(steps) <= len(canvas.PALETTE):
            canvas.legend(ax, steps, self.names, "Observed")


@dataclass(frozen=True, eq=False)
class Confusion:
    """Counts of the observed classes, down the rows, against the predicted ones."""

    counts: "pd.DataFrame"

    def draw(self, ax: "Axes") -> None:
        """Draw the panel, shaded by each count's share of its row."""
        from matplotlib.colors import to_rgba

        counts = self.counts.to_numpy(float)
        shades: Any = np.tile(to_rgba(canvas.BLUE), (*counts.shape, 1))
        shades[..., 3] = 0.65 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        ax.imshow(shades, aspect="auto", interpolation="nearest")
        for axis in (ax.xaxis, ax.yaxis):
            canvas.name_ticks(axis, self.counts.index)
        if len(counts) <= _MAX_COUNTS_WRITTEN:
            for (row, column), count in np.ndenumerate(counts):
                text = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
                ax.text(column, row, text, ha="center", va="center", size="small")
        canvas.label(ax, "Predicted", "Observed", "Confusion matrix")


@dataclass(frozen=True, eq=False)
class Rootogram:
    """The hanging rootogram (Kleiber and Zeileis, 2016) of the counts from zero up.

    A bar that ends below the axis is an excess.
    """

    response: str
    observed: Floats
    expected: Floats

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


def draw_roc(curves: Mapping[str, tuple[Floats, Floats]], ax: "Axes | None" = None) -> "Axes":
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
