"""Plots for choosing a model, its settings and its columns, by criteria or by held-out error."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes, Floats

_NUMBER = re.compile(r"((?<![\w.])\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_LONGEST_NAME = 44
_ON_LOG_SCALE = ("complexity", "cost", "gamma")
_MAX_PATHS_NAMED = 7
_MAX_PATHS = 500


@dataclass(frozen=True, eq=False)
class CriterionCurve:
    """A criterion for each size, with any standard errors, and the size that is `best`."""

    name: str
    sizes: list[int]
    values: canvas.Floats
    best: int
    se: canvas.Floats | None = None

    def draw(self, ax: "Axes") -> None:
        """The curve, with a ring at the best size."""
        ax.plot(self.sizes, self.values, color=canvas.BLUE, marker="o", markersize=4)
        if self.se is not None:
            ax.vlines(self.sizes, self.values - self.se, self.values + self.se, canvas.BLUE, lw=0.8)
        _ring(ax, self.best, self.values[self.sizes.index(self.best)])
        ax.locator_params(axis="x", integer=True)
        height = self.name if self.se is None else f"{self.name} ± 1 SE"
        title = f"{self.name}: best at {self.best}"
        canvas.label(ax, "Coefficients besides the intercept", height, title)


def plot_errors(
    names: Sequence[str],
    training: ArrayLike,
    held_out: ArrayLike,
    se: ArrayLike,
    *,
    name: str,
    best: int,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each model's errors: as curves if the models differ in one number, else as rows."""
    places = np.arange(len(names))
    errors = np.asarray(held_out, float)
    series = _series(names)
    # A wild overfit would press all the other models into one line.
    scale = "log" if errors.max() > 20 * errors.min() > 0 else "linear"
    if series is not None:
        ax = canvas.axes(ax)
        (trained,) = ax.plot(places, training, color=canvas.GREY, marker="s", markersize=4)
        tested = ax.errorbar(places, errors, se, color=canvas.BLUE, marker="o", capsize=3)
        _ring(ax, best, errors[best])
        canvas.name_ticks(ax.xaxis, series[1])
        canvas.label(ax, series[0], name).set_yscale(scale)
    else:
        ax = canvas.axes(ax, (7.5, 1.6 + 0.4 * len(names)))
        (trained,) = ax.plot(training, places, "s", color=canvas.GREY, markersize=4)
        tested = ax.errorbar(errors, places, xerr=se, fmt="o", color=canvas.BLUE, capsize=3)
        _ring(ax, errors[best], best)
        ax.set_yticks(
            places, [canvas.literal(canvas.clipped(each, _LONGEST_NAME)) for each in names]
        )
        ax.set_ylim(len(names) - 0.5, -1.3)
        canvas.label(ax, name, "").set_xscale(scale)
    canvas.legend(ax, [trained, tested], ["Training", "Held out, ± 1 SE"])
    return ax


def _ring(ax: "Axes", x: float, y: float) -> None:
    ax.plot(x, y, "o", markersize=12, color=canvas.VERMILION, markerfacecolor="none")


def _series(names: Sequence[str]) -> tuple[str, list[str]] | None:
    """For names that differ in just one number: their pattern, and each one's number."""
    parts = [_NUMBER.split(name) for name in names]
    if len({len(own) for own in parts}) > 1:
        return None
    varying = [place for place, same in enumerate(zip(*parts, strict=True)) if len(set(same)) > 1]
    if len(varying) != 1 or varying[0] % 2 == 0:
        return None
    (place,) = varying
    return "".join([*parts[0][:place], "…", *parts[0][place + 1 :]]), [own[place] for own in parts]


def mark_out_of_sample(drawn: Any) -> Any:
    """Say in the title of an Axes, or of each one in a Figure, that it is out of sample."""
    for ax in [drawn] if drawn.axes is drawn else drawn.axes:
        ax.title.set_text(f"{ax.get_title()}, out of sample")
    return drawn


def importance_plot(frame: pd.DataFrame, measure: str, ax: "Axes | None") -> "Axes":
    """Bars of `importance` with two `se` on each side, the first row on top."""
    ax = canvas.axes(ax, (6.4, max(2.5, 1 + 0.28 * len(frame))))
    places = [-place for place in range(len(frame))]
    ax.barh(
        places, frame["importance"], xerr=2 * frame["se"], color=canvas.SKY, ecolor=canvas.ink()
    )
    ax.set_yticks(places, map(canvas.literal, frame.index))
    canvas.reference_line(ax, x=0)
    return canvas.label(ax, f"Rise in {measure} when shuffled", "", "Out-of-sample importance")


def tuning_plot(
    table: pd.DataFrame, chosen: Mapping[str, Any], measure: str, ax: "Axes | None"
) -> "Axes":
    """The `error` against the last level of the index, with a line at the chosen setting.

    A first level gives a curve for each of its values, and a `training` column a second curve.
    """
    ax = canvas.axes(ax)
    setting = str(table.index.names[-1])
    if table.index.nlevels > 1:
        wide = table["error"].unstack(0)
        curves = {f"{wide.columns.name} = {value:g}": wide[value] for value in wide}
    else:
        names = {"error": "Out of sample", "training": "Training"}
        curves = {name: table[column] for column, name in names.items() if column in table}
    dot = "o" if len(table) <= 15 else None
    lines = [
        ax.plot(curve.index, curve, color=canvas.colour(place), marker=dot)[0]
        for place, curve in enumerate(curves.values())
    ]
    if setting in _ON_LOG_SCALE:
        ax.set_xscale("log")
    canvas.reference_line(ax, x=chosen[setting])
    canvas.legend(ax, lines, list(curves))
    return canvas.label(ax, f"{setting.capitalize()} (chosen: {chosen[setting]:.4g})", measure)


def draw_path(
    ax: "Axes | None", penalties: Floats, coefs: Floats, names: Sequence[str], chosen: float
) -> "Axes":
    """A line for each column of `coefs`, with those largest at the `chosen` penalty named."""
    ax = canvas.axes(ax)
    sizes = np.abs(coefs)
    order = np.lexsort((sizes.max(axis=0), sizes[np.abs(penalties - chosen).argmin()]))[::-1]
    order = order[sizes.max(axis=0)[order] > 0][:_MAX_PATHS]
    named = order[:_MAX_PATHS_NAMED]
    others = order[_MAX_PATHS_NAMED:]
    if len(others):
        ax.plot(penalties, coefs[:, others], color=canvas.GREY, linewidth=0.7, alpha=0.5)
    colours = [each for each in canvas.PALETTE if each != canvas.GREY]
    lines = [ax.plot(penalties, coefs[:, j], color=colours[k])[0] for k, j in enumerate(named)]
    canvas.reference_line(ax, y=0)
    _penalty_axis(ax, penalties)
    if chosen > 0:
        ax.axvline(chosen, color=canvas.ink(), linestyle="--", linewidth=1)
    if lines:
        _leave_room(ax)
        canvas.legend(ax, lines, [names[j] for j in named], loc="upper right")
    return canvas.label(ax, "Penalty", "Coefficient per standard deviation", "Path")


def draw_error(
    ax: "Axes | None",
    penalties: Floats,
    error: Floats,
    se: Floats,
    marks: Mapping[str, float],
    measure: str,
) -> "Axes":
    """The error with a band of one standard error, and a line at each of two named penalties."""
    ax = canvas.axes(ax)
    band: dict[str, Any] = {"color": canvas.BLUE, "alpha": canvas.BAND_OPACITY, "linewidth": 0}
    ax.fill_between(penalties, error - se, error + se, **band)
    ax.plot(penalties, error, color=canvas.BLUE, marker="o" if len(error) < 30 else "")
    lines = [
        ax.axvline(penalty, color=canvas.ink(), linestyle=style, linewidth=1)
        for penalty, style in zip(marks.values(), ("--", ":"), strict=True)
    ]
    _penalty_axis(ax, penalties)
    canvas.legend(ax, lines, list(marks))
    return canvas.label(ax, "Penalty", measure, "Cross-validated error ± 1 SE")


def _leave_room(ax: "Axes") -> None:
    """Widen the axis to the right, where every coefficient is zero, to make room for the key."""
    edge = ax.transData.inverted().transform(ax.transAxes.transform((1.35, 0)))[0]
    ax.set_xlim(right=edge)


def _penalty_axis(ax: "Axes", penalties: Floats) -> None:
    if penalties[-1] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=penalties[-2])
