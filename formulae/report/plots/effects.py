"""The data with a fit's predictions along one predictor, and the partial effects of smooths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes, Floats

_MAX_LARGE_MARKS = 30
_LETTERS_PER_INCH = 11


@dataclass(frozen=True, eq=False)
class EffectCurve:
    """Predictions at `x`, with the ends of their intervals and where they have no data near."""

    name: str
    x: Floats
    y: Floats
    band: tuple[Floats, Floats] | None
    extrapolated: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Points:
    """One group's observations. With `counts`, each is the mean of that many rows."""

    name: str
    x: Floats
    y: Floats
    counts: Floats | None = None


@dataclass(frozen=True, eq=False)
class Axis:
    """A horizontal axis of numbers, of `levels` from 0, or of dates in days from 1970."""

    name: str
    levels: Sequence[str] | None = None
    dates: bool = False
    zone: Any = None


@dataclass(frozen=True, eq=False)
class EffectPanel:
    """One panel. Each group of `points` has its own curve, or else they all share one.

    If it `compares_fits`, one group of points lies under a curve for each. `log` names the
    logarithmic axes.
    """

    axis: Axis
    response: str
    curves: Sequence[EffectCurve]
    points: Sequence[Points]
    by: str | None = None
    equation: str = ""
    caption: str = ""
    compares_fits: bool = False
    log: str = ""

    def draw(self, ax: "Axes") -> None:
        """The points, the curves with their bands, and the words that go with them."""
        _draw_effect(ax, _on_calendar(self) if self.axis.dates else self)


def _on_calendar(effect: EffectPanel) -> EffectPanel:
    """The panel with dates for its curves, and matplotlib's own day numbers for its points."""
    from matplotlib.dates import date2num

    def dates(days: Floats) -> Any:
        return np.round(days * 86_400e6).astype("datetime64[us]")

    curves = [replace(own, x=dates(own.x)) for own in effect.curves]
    points = [replace(own, x=date2num(dates(own.x))) for own in effect.points]  # type: ignore[no-untyped-call]
    return replace(effect, curves=curves, points=points)


def _draw_effect(ax: "Axes", effect: EffectPanel) -> None:
    levels = effect.axis.levels
    groups = max(len(effect.curves), len(effect.points))
    shared = len(effect.curves) < groups
    for name in effect.log:
        canvas.log_axis(ax, name)
    if effect.axis.dates:
        ax.xaxis_date(effect.axis.zone)
    for place, points in enumerate(effect.points if levels else _unmixed(ax, effect.points)):
        shade = canvas.GREY if effect.compares_fits else canvas.colour(place)
        _draw_points(ax, points, shade, place, len(effect.points), on_levels=levels is not None)
    for place, curve in enumerate(effect.curves):
        # A lone curve stands out from the points; several take the colours of theirs.
        colour = canvas.ink() if shared else canvas.colour(place if groups > 1 else 1)
        if levels is None:
            _draw_curve(ax, curve, colour, crowded=sum(len(p.x) for p in effect.points) > 1000)
        else:
            shift = canvas.dodge(place, len(effect.curves))
            _draw_estimates(ax, curve, colour, canvas.marker(place), shift)
    _draw_key(ax, effect, groups)
    _draw_axis(ax, effect.axis)
    canvas.label(ax, effect.axis.name, effect.response)
    if effect.equation:
        letters = max(24, round(_LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi))
        ax.set_title(canvas.wrapped(effect.equation, letters, 5), fontsize="medium")
    if effect.caption:
        canvas.caption(ax, effect.caption)


def _unmixed(ax: "Axes", groups: Sequence[Points]) -> Sequence[Points]:
    if len(groups) < 2 or groups[0].counts is not None:
        return groups
    xs, ys = zip(*(canvas.on_scales(ax, own.x, own.y) for own in groups), strict=True)
    shown = canvas.foremost(xs, ys)
    return [Points(g.name, g.x[rows], g.y[rows]) for g, rows in zip(groups, shown, strict=True)]


def _draw_points(
    ax: "Axes", points: Points, colour: str, place: int, groups: int, *, on_levels: bool
) -> None:
    x = points.x
    marker = canvas.marker(place)
    if on_levels:
        reach = 0.25 * canvas.LEVEL_WIDTH / groups
        jitter = np.random.default_rng(0).uniform(-reach, reach, len(x))
        x = x + canvas.dodge(place, groups) + (jitter if points.counts is None else reach)
    if points.counts is None:
        drawn = canvas.scatter(ax, x, points.y, colour, marker)
        if on_levels and drawn.get_alpha():
            drawn.set_alpha(0.4)
    elif len(x):
        areas = 8 + 32 * points.counts / points.counts.max()
        ax.scatter(x, points.y, areas, color=colour, marker=marker, alpha=0.6, linewidths=0)


def _halo(ax: "Axes", width: float) -> list[Any]:
    """An outline in the background's colour, which lifts a line off a dense cloud."""
    from matplotlib.patheffects import withStroke

    return [withStroke(linewidth=width, foreground=ax.get_facecolor())]


def _draw_curve(ax: "Axes", curve: EffectCurve, colour: Any, *, crowded: bool) -> None:
    outside = curve.extrapolated
    # The dashes reach the first point inside, so that the curve has no gap.
    reach = np.convolve(outside, np.ones(3), "same") > 0
    inside = np.where(outside, np.nan, curve.y)
    ax.plot(
        curve.x, inside, color=colour, linewidth=2, path_effects=_halo(ax, 4) if crowded else []
    )
    if outside.any():
        ax.plot(curve.x, np.where(reach, curve.y, np.nan), "--", color=colour, linewidth=1.2)
    for stretch, share in ((~outside, 1), (reach, 0.4)):
        if curve.band is not None and stretch.any():
            opacity = canvas.BAND_OPACITY * share
            ax.fill_between(
                curve.x, *curve.band, stretch.tolist(), color=colour, alpha=opacity, lw=0
            )


def _draw_estimates(ax: "Axes", curve: EffectCurve, colour: Any, marker: str, shift: float) -> None:
    x = curve.x + shift
    size = 55 if len(curve.x) <= _MAX_LARGE_MARKS else 12
    if curve.band is not None:
        ax.vlines(x, *curve.band, color=colour, linewidth=2 if size > 12 else 1, zorder=3)
    faces = [ax.get_facecolor() if hollow else colour for hollow in curve.extrapolated]
    edges = [colour if hollow else canvas.ink() for hollow in curve.extrapolated]
    ax.scatter(x, curve.y, size, marker=marker, facecolors=faces, edgecolors=edges, zorder=4)


def _draw_key(ax: "Axes", effect: EffectPanel, groups: int) -> None:
    from matplotlib.lines import Line2D

    on_levels = effect.axis.levels is not None
    own_curves = len(effect.curves) == groups
    named = effect.curves if own_curves else effect.points
    names = [each.name for each in named] if effect.by or effect.compares_fits else []
    stroke: Any = "-" if own_curves and not on_levels else "none"
    is_marked = on_levels or not effect.compares_fits
    handles = [
        Line2D([], [], c=canvas.colour(place), marker=canvas.marker(place) * is_marked, ls=stroke)
        for place in range(len(names))
    ]
    if any((curve.extrapolated & np.isfinite(curve.y)).any() for curve in effect.curves):
        look: Any = {"marker": "o", "fillstyle": "none", "ls": ""} if on_levels else {"ls": "--"}
        handles.append(Line2D([], [], color=canvas.GREY, **look))
        names.append("outside the data")
    if names:
        canvas.legend(ax, handles, names, effect.by)


def _draw_axis(ax: "Axes", axis: Axis) -> None:
    if axis.levels is not None:
        canvas.name_ticks(ax.xaxis, axis.levels)
        ax.set_xlim(-0.6, len(axis.levels) - 0.4)
    elif axis.dates:
        from matplotlib.dates import ConciseDateFormatter

        locator = ax.xaxis.get_major_locator()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=axis.zone))  # type: ignore[no-untyped-call]


@dataclass(frozen=True, eq=False)
class CurvePanel:
    """A smooth's partial effect in its band, over a `rug` of the places where there are rows."""

    x_name: str
    name: str
    x: Floats
    effect: Floats
    band: tuple[Floats, Floats]
    rug: Floats

    def draw(self, ax: "Axes") -> None:
        """Draw it."""
        ax.fill_between(
            self.x, *self.band, color=canvas.BLUE, alpha=canvas.BAND_OPACITY, linewidth=0
        )
        ax.plot(self.x, self.effect, color=canvas.BLUE)
        canvas.reference_line(ax, y=0)
        ax.vlines(
            self.rug,
            0,
            0.025,
            canvas.ink(),
            linewidth=0.5,
            alpha=0.4,
            transform=ax.get_xaxis_transform(),
        )
        canvas.label(ax, self.x_name, self.name)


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
        canvas.label(ax, *self.axis_names, self.name)
