"""The table that every `survival(times, ...)` returns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulae.arguments import check_share
from formulae.core.estimates import Inference
from formulae.design.frames.values import DataColumn, as_numbers
from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.report.estimates import EstimateTable
from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes
from formulae.report.plots.survival import draw_curves

_MAX_ROWS = 20_000_000


def check_size(n_curves: int, times: Array) -> None:
    """Refuse a table that would fill the memory."""
    if n_curves * len(times) > _MAX_ROWS:
        raise DataError(
            f"{n_curves:,} curves at {len(times):,} times are too many for one table, which holds "
            f"up to {_MAX_ROWS:,} rows. Give fewer times or rows; for their mean curve, a Cox fit "
            "has average_survival()."
        )


def checked_times(times: Any) -> Array:
    """One time or several, as numbers. Durations count days, as they do in `Surv`."""
    column = DataColumn.of(pd.Series(times), "times")
    found: Array = as_numbers(column.value, "times")
    if column.missing is not None or not len(found) or not np.isfinite(found).all():
        raise ValueError("times must be one or more finite numbers, or durations.")
    if found.min() < 0 and getattr(column.value, "dtype", found.dtype).kind != "M":
        raise ValueError(f"times cannot be negative, but it has {found.min():g}.")
    return found


class SurvivalTable(EstimateTable):
    """Probabilities of survival, with a row for each curve and, within it, each time.

    Each of the `columns`, which are `estimate`, `se`, `lower`, `upper` and any others, has a row
    for each of the `curves` and a column for each of the `times`.
    """

    def __init__(
        self,
        curves: "pd.Index[Any]",
        times: Array,
        columns: Mapping[str, Array],
        alpha: float,
        notes: Sequence[str],
        *,
        steps: bool = True,
    ) -> None:
        keys = curves.repeat(len(times))
        levels = [keys.get_level_values(level) for level in range(keys.nlevels)]
        index = pd.MultiIndex.from_arrays(
            [*levels, np.tile(times, len(curves))], names=[*curves.names, "time"]
        )
        frame = pd.DataFrame({name: np.ravel(x) for name, x in columns.items()}, index)
        self.notes = list(notes)
        super().__init__(frame, f"Survival, with {100 * (1 - alpha):g}% intervals:", self.notes)
        self._curves = curves
        self._steps = steps

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each curve through the table's times, with its interval.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes
        """
        frame = self.frame.set_axis(self.frame.index.get_level_values(-1))
        parts = np.split(np.arange(len(frame)), len(self._curves))
        curves = [frame.iloc[rows].sort_index() for rows in parts]
        drawn = draw_curves(curve_names(self._curves), curves, ax, steps=self._steps)
        return canvas.footnote(drawn, self.notes)


def curve_names(curves: "pd.Index[Any]") -> list[str]:
    """A text for each curve, such as "sex = 1"."""
    prefixes = ["" if name is None else f"{name} = " for name in curves.names]
    rows = zip(*map(curves.get_level_values, range(curves.nlevels)), strict=True)
    return [
        ", ".join(f"{x}{level}" for x, level in zip(prefixes, row, strict=True)) for row in rows
    ]


def from_logarithm(logs: Array, se: Array, alpha: float) -> dict[str, Array]:
    """The columns of a table, from the logarithms of the probabilities and their errors."""
    check_share("alpha", alpha)
    limits = Inference(logs, se, math.inf).interval(alpha)
    estimate = np.exp(logs)
    bounded = {name: np.exp(np.minimum(limit, 0)) for name, limit in limits.items()}
    return {"estimate": estimate, "se": estimate * np.where(np.isinf(se), np.nan, se), **bounded}


def follow_up_notes(times: Array, ends: Any) -> list[str]:
    """A note, if any of the times lies beyond one of the curves' `ends`."""
    if times.max() <= (end := np.min(ends, initial=np.inf)):
        return []
    return [
        f"Follow-up ends as early as {end:g}. Beyond its end a curve keeps its last value, which "
        "overstates survival."
    ]
