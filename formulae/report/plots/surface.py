"""Predictions over two columns: in perspective, as contours, or as a classifier's regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes, Floats
from formulae.report.plots.effects import Axis, Points

_MAX_MARKED = 500  # rows that get a stem or a ring; more would hide everything else
_REGION_OPACITY = 0.18


@dataclass(frozen=True, eq=False)
class Mesh:
    """Two axes, and the places on them of each point of a mesh."""

    across: Axis
    up: Axis
    x: Floats
    y: Floats

    def label(self, ax: "Axes") -> "Axes":
        """Name the axes, and show any dates as such."""
        from matplotlib.dates import ConciseDateFormatter

        for own, axis in ((self.across, ax.xaxis), (self.up, ax.yaxis)):
            if own.dates:
                axis.axis_date(own.zone)
                axis.set_major_formatter(
                    ConciseDateFormatter(axis.get_major_locator(), tz=own.zone)  # type: ignore[no-untyped-call]
                )
        ax.use_sticky_edges = False  # so that the outermost points show whole
        ax.margins(0.02)
        return canvas.label(ax, self.across.name, self.up.name)


def plot_3d(
    grid: Mesh, surface: Floats, name: str, rows: Points, heights: Floats, feet: Floats, ax: Any
) -> "Axes":
    """Draw a surface in perspective, with a stem from each row's height to its foot on it."""
    from mpl_toolkits.mplot3d.art3d import Line3DCollection  # type: ignore[import-untyped]

    if ax is None:
        flat = canvas.axes(None, (6.4, 5.4))
        ax = flat.figure.add_subplot(projection="3d", computed_zorder=False)
        flat.remove()
        ax.set_box_aspect(None, zoom=0.9)
    elif canvas.axes(ax).name != "3d":
        raise ValueError('ax= must be made with projection="3d". On flat axes, use kind="contour".')
    look = {"color": canvas.SKY, "edgecolor": canvas.BLUE, "linewidth": 0.2, "shade": False}
    ax.plot_surface(grid.x, grid.y, surface, rcount=20, ccount=20, alpha=0.35, **look)
    tips = np.column_stack((rows.x, rows.y, heights))
    is_few = len(tips) <= _MAX_MARKED
    if is_few and len(tips):
        stems = np.stack((np.column_stack((rows.x, rows.y, feet)), tips), axis=1)
        ax.add_collection(Line3DCollection(stems, colors=canvas.GREY, linewidths=0.6))
    kept = _thinned(ax, len(tips))
    ax.scatter(*tips[kept].T, s=14 if is_few else 3, color=canvas.VERMILION, linewidths=0)
    ax.set_zlabel(canvas.wrapped(name))
    ax.view_init(22, _azimuth(surface))
    return grid.label(ax)


def _azimuth(surface: Floats) -> float:
    """An angle from which the surface rises away from the eye, and so is not seen edge on."""
    corners = {-125: surface[0, 0], -55: surface[0, -1], 55: surface[-1, -1], 125: surface[-1, 0]}
    return min(corners, key=lambda angle: np.nan_to_num(corners[angle], nan=np.inf))


def _thinned(ax: "Axes", count: int) -> Any:
    """Which rows to draw where each has a height or a colour of its own, and cannot be merged."""
    if count <= canvas.MAX_POINTS:
        return slice(None)
    ax.set_title(f"A random {canvas.MAX_POINTS:,} of {count:,} rows", fontsize="small")
    return np.random.default_rng(0).choice(count, canvas.MAX_POINTS, replace=False)


def _flat_axes(ax: "Axes | None") -> "Axes":
    if (ax := canvas.axes(ax)).name == "3d":
        raise ValueError('ax= has three dimensions, which only kind="3d" draws on.')
    return ax


def plot_contours(
    grid: Mesh, surface: Floats, name: str, rows: Points, heights: Floats, ax: "Axes | None"
) -> "Axes":
    """Draw a surface from above, and the rows in the colours of their heights."""
    from matplotlib.ticker import MaxNLocator

    ax = _flat_axes(ax)
    values = np.append(surface, heights)
    values = values[np.isfinite(values)]
    levels = MaxNLocator(14).tick_values(values.min(), values.max())
    filled = ax.contourf(grid.x, grid.y, surface, levels)
    kept = _thinned(ax, len(heights))
    is_few = len(heights) <= _MAX_MARKED
    look: Any = {"norm": filled.norm, "edgecolors": "white", "linewidths": 0.7 if is_few else 0.2}
    if len(heights):
        ax.scatter(rows.x[kept], rows.y[kept], 28 if is_few else 8, heights[kept], **look)
    ax.figure.colorbar(filled, ax=ax, label=canvas.wrapped(name))
    return grid.label(ax)


def plot_regions(
    grid: Mesh,
    probabilities: Floats,
    classes: Sequence[Points],
    name: str,
    decision: Floats | None,
    support: Points | None,
    ax: "Axes | None",
) -> "Axes":
    """Shade where each class is the most probable, under its rows and any margins."""
    from matplotlib.lines import Line2D

    ax = _flat_axes(ax)
    key: list[tuple[Any, str]] = []
    shown = canvas.foremost([own.x for own in classes], [own.y for own in classes])
    for code, (own, rows) in enumerate(zip(classes, shown, strict=True)):
        colour = canvas.colour(code)
        marker = canvas.marker(code)
        # A contour of the lead over the next class runs between the grid's points, and is smooth.
        lead = probabilities[..., code] - np.delete(probabilities, code, -1).max(axis=-1)
        is_tied_with_earlier = (lead == 0) & (probabilities.argmax(axis=-1) != code)
        lead = np.where(lead == 0, np.where(is_tied_with_earlier, -1e-9, 1e-9), lead)
        ax.contourf(grid.x, grid.y, lead, [0, 2], colors=[colour], alpha=_REGION_OPACITY, zorder=0)
        canvas.scatter(ax, own.x[rows], own.y[rows], colour, marker)
        key.append((Line2D([], [], color=colour, marker=marker, ls=""), own.name))
    if decision is not None:
        for levels, style, words in (([0], "-", "boundary"), ([-1, 1], "--", "margins")):
            look: Any = {"colors": [canvas.ink()], "linestyles": style, "linewidths": 1}
            ax.contour(grid.x, grid.y, decision, levels, **look)
            key.append((Line2D([], [], color=canvas.ink(), ls=style, lw=1), words))
    if support is not None and 0 < len(support.x) <= _MAX_MARKED:
        look = {"facecolors": "none", "edgecolors": canvas.ink(), "linewidths": 0.5}
        key.append((ax.scatter(support.x, support.y, 70, **look), support.name))
    handles, names = zip(*key, strict=True)
    canvas.legend(ax, handles, names, name, outside=True)
    return grid.label(ax)
