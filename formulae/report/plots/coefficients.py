"""Estimates and their uncertainty: by label, by period or by quantile, and as densities."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.report.estimates import EstimateTable
from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes, Figure, Floats

_MAX_NAMED = 60
_FLAT_HEIGHT = 0.04  # of the posterior's peak: a flat prior has no height of its own


def draw_coefficients(
    frames: Mapping[str, pd.DataFrame],
    names: Sequence[str],
    x_label: str,
    ax: "Axes | None",
    *,
    log: bool = False,
    reference: bool = True,
) -> "Axes":
    """Each frame has the `estimate`, `lower` and `upper` of every name, and its own colour.

    An infinite estimate is one that the search could not bound, as under separation. Ratios
    take a `log` axis, on which that goes for zero too. The `reference` is a line at no effect.
    """
    count = len(frames)
    inches = 1.4 + min(len(names), _MAX_NAMED) * max(0.24, 0.14 * count)
    ax = canvas.axes(ax, (6.4, max(inches, 2.4)))
    if log:
        canvas.log_axis(ax, "x")
    else:
        ax.locator_params("x", nbins=5)  # long names leave little room
    null = float(log)
    if reference:
        canvas.reference_line(ax, x=null)
    else:
        middle = pd.concat(frames)["estimate"].median()
        null = middle if np.isfinite(middle) else null
    handles = []
    size = 5 if len(names) <= _MAX_NAMED else 2
    for place, frame in enumerate(frames.values()):
        estimate, lower, upper = frame[["estimate", "lower", "upper"]].to_numpy(float).T
        estimate = np.where(log & (estimate == 0), np.inf, estimate)
        y = np.arange(len(names)) + canvas.dodge(place, count)
        colour = canvas.colour(place)
        ax.hlines(y, lower, upper, colour, linewidth=1.5)
        look: Any = {"marker": canvas.marker(place), "ls": "none", "c": colour, "ms": size}
        # A solid mark without a bar would pass for the most precise of all.
        is_bare = np.isfinite(estimate) & np.isnan(lower)
        if np.isnan(lower).all():
            handles += ax.plot(estimate, y, fillstyle="none", **look)
        else:
            handles += ax.plot(np.where(is_bare, np.nan, estimate), y, **look)
            if is_bare.any():
                ax.plot(np.where(is_bare, estimate, np.nan), y, fillstyle="none", **look)
                _explain(ax, "no interval", y[is_bare], colour, estimate[is_bare])
        _explain(ax, "no finite estimate", y[np.isinf(estimate)], colour, null)
    is_blank = np.all([frame["estimate"].isna() for frame in frames.values()], axis=0)
    _explain(ax, "not estimable", np.flatnonzero(is_blank), canvas.ink(), null)
    canvas.name_ticks(ax.yaxis, names, _MAX_NAMED)
    ax.set_ylim(len(names) - 0.4, -0.6)
    if count > 1:
        canvas.legend(ax, handles, list(frames), outside=True)
    return canvas.label(ax, x_label, "Coefficient")


def _explain(ax: "Axes", words: str, rows: Any, colour: Any, marks: Any) -> None:
    """Write on some rows, on the roomier side of their `marks`."""
    scale = ax.xaxis.get_transform()
    middle = np.mean(scale.transform(ax.dataLim.intervalx)) if np.isfinite(ax.dataLim.width) else 0
    for x, y in zip(np.broadcast_to(marks, len(rows)), rows, strict=True):
        side = 1 if scale.transform([x])[0] <= middle else -1
        text = ax.annotate(words, (x, y), (6 * side, 0), textcoords="offset points", color=colour)
        text.set(size="x-small", style="italic", ha="left" if side > 0 else "right", va="center")
        text.set_in_layout(False)


def draw_event_study(
    frame: pd.DataFrame,
    times: Sequence[Any],
    reference: int,
    x_label: str,
    y_label: str,
    ax: "Axes | None",
) -> "Axes":
    """The frame has a row for each of the times, of which the one at `reference` is set to zero."""
    ax = canvas.axes(ax)
    index = pd.Index(times, tupleize_cols=False)
    has_scale = index.dtype.kind in "iufM"
    x = index.to_numpy() if has_scale else np.arange(len(times))
    estimate, lower, upper = frame[["estimate", "lower", "upper"]].to_numpy(float).T
    colour = canvas.colour(0)
    canvas.reference_line(ax, y=0)
    ax.vlines(x, lower, upper, colour, linewidth=1.5)
    is_bare = np.isnan(lower)
    ax.plot(x, np.where(is_bare, np.nan, estimate), "o", c=colour)
    handles = ax.plot(x[[reference]], [0], "D", c=canvas.ink())
    names = ["Reference period"]
    is_blank = ~np.isfinite(estimate) & (np.arange(len(times)) != reference)
    marks = {
        "No interval": (is_bare & np.isfinite(estimate), estimate, "o"),
        "Not estimable": (is_blank, np.zeros(len(times)), "x"),
    }
    for name, (shown, y, marker) in marks.items():
        if shown.any():
            handles += ax.plot(x[shown], y[shown], marker, c=colour, fillstyle="none")
            names.append(name)
    if not has_scale:
        canvas.name_ticks(ax.xaxis, times)
    elif index.dtype.kind in "iu":
        ax.locator_params("x", integer=True)
    canvas.legend(ax, handles, names, outside=True)
    return canvas.label(ax, x_label, y_label)


def draw_quantiles(table: pd.DataFrame) -> "Figure":
    """A panel for each coefficient of a tidy table that is indexed by quantile and name."""
    groups = table.groupby(level=1, sort=False)
    figure, places = canvas.panels(len(groups))
    band: dict[str, Any] = {"color": canvas.BLUE, "alpha": canvas.BAND_OPACITY, "linewidth": 0}
    for ax, (name, own) in zip(places, groups, strict=True):
        q = own.index.get_level_values(0)
        ax.fill_between(q, own["lower"], own["upper"], **band)
        ax.plot(q, own["estimate"], color=canvas.BLUE, marker="o")
        canvas.label(ax, "Quantile", "Estimate", name)
    return figure


class PlottedEstimates(EstimateTable):
    """A table of estimates, whose intervals have a confidence of `1 - alpha`, and its plot."""

    def __init__(
        self,
        frame: pd.DataFrame,
        title: str,
        notes: Sequence[str],
        x_label: str,
        *,
        alpha: float = 0.05,
        reference: bool = True,
        log: bool = False,
    ) -> None:
        super().__init__(frame, title, notes)
        self.notes = list(notes)
        self.alpha = alpha
        self._x_label = x_label
        self._look = {"reference": reference, "log": log}

    @property
    def labels(self) -> list[str]:
        """A text for each row."""
        return [", ".join(map(str, row)) for row in self.frame.index.to_frame().to_numpy(object)]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the estimates and their intervals.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.logit("vs ~ wt + am", fm.datasets.load("mtcars")).fit()
        >>> [tick.get_text() for tick in fit.marginal_effects().plot().get_yticklabels()]
        ['wt', 'am: 1 - 0']
        """
        if self.frame.empty:
            raise ValueError("The table has no rows to plot.")
        frames = {"": self.frame.reindex(columns=["estimate", "lower", "upper"])}
        interval = f", with {100 * (1 - self.alpha):g}% interval" * ("lower" in self.frame)
        drawn = draw_coefficients(frames, self.labels, self._x_label + interval, ax, **self._look)
        drawn.set_ylabel("")
        return canvas.footnote(drawn, self.notes)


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
