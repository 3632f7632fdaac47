"""The path of a penalised fit's coefficients, and its cross-validated error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes, Floats

_MAX_NAMED = 7
_MAX_DRAWN = 500


def draw_path(
    ax: "Axes | None", penalties: Floats, coefs: Floats, names: Sequence[str], chosen: float
) -> "Axes":
    """A line for each column of `coefs`, with those largest at the `chosen` penalty named."""
    ax = canvas.axes(ax)
    sizes = np.abs(coefs)
    order = np.lexsort((sizes.max(axis=0), sizes[np.abs(penalties - chosen).argmin()]))[::-1]
    order = order[sizes.max(axis=0)[order] > 0][:_MAX_DRAWN]
    named = order[:_MAX_NAMED]
    others = order[_MAX_NAMED:]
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
