"""What `gee` and `gls` share: rows that belong to groups, and follow each other in time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulae.design.blueprint import with_option
from formulae.design.frames.frame import Frame
from formulae.design.frames.integers import is_long
from formulae.design.frames.times import is_dates
from formulae.design.frames.values import Factor, as_numbers
from formulae.design.groups import group_columns, groupings, is_by_name
from formulae.design.inputs import check_dense, in_memory
from formulae.design.sample import groups_of
from formulae.errors import DataError
from formulae.fits.model import Model
from formulae.fits.saving.schema import Record
from formulae.numerics.arrays import Array, IntArray

_MAX_DIVISOR = 12  # the shortest gap may be so many steps long
_MAX_STEPS = 1_000  # and a typical gap so many
SERIES_SETTINGS = Record(None, "groups", "time", "progress")


def with_columns(data: Any, groups: Any, time: Any) -> tuple[Frame, Any, Any]:
    """The data, and the options by name: values become columns, to follow their rows in refits."""
    frame = in_memory(data)
    if not is_by_name(groups):
        frame, groups = with_option(frame, groups, "groups")
    if not is_by_name(time):
        frame, time = with_option(frame, time, "time")
    return frame, groups, time


class Series(NamedTuple):
    """The `order` that sorts the rows, with their `groups` and their `times` in that order.

    `steps` counts from each group's first row, in multiples of `step`.
    """

    order: IntArray
    groups: IntArray
    times: Array
    steps: Array
    step: float


@dataclass(frozen=True, eq=False, repr=False)
class SeriesModel(Model):
    """A model whose rows are correlated within `groups`, perhaps according to their `time`."""

    groups: Any
    time: Any
    progress: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_columns()
        if self.sample.has_rows:
            is_named = isinstance(self.time, str)
            time = f"I({self.sample.available.spelt(self.time)})" if is_named else None
            spare = tuple(
                name for x in (self.groups, time) for name in group_columns(self.sample, x)
            )
            object.__setattr__(self, "sample", self.sample.changed(spare_columns=spare))

    @property
    def settings(self) -> dict[str, str]:
        options = {"groups": self.groups, "time": self.time}
        given = {name: str(x) for name, x in options.items() if x is not None}
        shown = {name: text.replace(f"`({name})`", "<given>") for name, text in given.items()}
        return shown | super().settings

    def series(self) -> Series:
        """Sort the rows that have any weight. Without `time`, they keep their order."""
        rows = self.sample.observations.rows
        check_dense(rows.n_rows, rows.design.n_columns)
        groups: IntArray = np.zeros(rows.n_rows, np.intp)
        if self.groups is not None:
            way, *others = groupings(self.sample, self.groups)
            if others:
                raise ValueError(
                    f"`{self.backend}` takes one grouping. For a combination, write a:b; for "
                    "crossed or nested factors, use fm.mixedlm or fm.mixedglm."
                )
            groups = way.codes
        times = self._places(groups) if self.time is None else self._times()
        order = np.lexsort((times, groups))
        order = order if rows.weights is None else order[rows.weights[order] > 0]
        is_first = np.diff(groups[order], prepend=-1) > 0
        groups = is_first.cumsum() - 1
        times = times[order]
        gaps = np.diff(times)[~is_first[1:]]
        if not len(gaps):
            return Series(order, groups, times, np.zeros(len(order)), 1.0)
        if not gaps.all():
            row = self.sample.observations.index[order[1:][~is_first[1:]][gaps.argmin()]]
            raise DataError(
                f"Row {row} has the same time= as another of its group. Give groups= that tell "
                "the series apart, or average such rows."
            )
        return Series(order, groups, times, *_in_steps(times - times[is_first][groups], gaps))

    def _places(self, groups: IntArray) -> Array:
        """Each row's place in its group. In a single series, a dropped row leaves a gap."""
        if self.groups is None:
            return self.sample.observations.positions.astype(float)
        return np.asarray(pd.Series(groups).groupby(groups).cumcount(), float)

    def time_labels(self, series: Series) -> tuple[str, ...]:
        """Each distinct time, in order, as the data have it."""
        rows = series.order[np.unique(series.times, return_index=True)[1]]
        value = self._time_values()
        if isinstance(value, Factor):
            return tuple(str(value.levels[code]) for code in value.codes[rows])
        return tuple(x.removesuffix(".0") for x in pd.Index(value).take(rows).astype(str))

    def _time_values(self) -> Any:
        observations = self.sample.observations
        groups_of(self.sample.blueprint, observations, self.time, "time")  # refuses missing times
        expression, run = self.sample.blueprint.extra(observations.frame, self.time, "time")
        return expression.value(run, observations.kept)

    def _times(self) -> Array:
        value = self._time_values()
        if isinstance(value, Factor):
            if not value.ordered:
                raise DataError("time= takes numbers, dates or an ordered categorical, not text.")
            return value.codes.astype(float)
        if is_dates(value):
            dates = value.dt
            local = dates.tz_localize(None)  # in which days keep their length as the clocks change
            value = local if (local - local.dt.normalize()).nunique() == 1 else value
            if dates.day.nunique() == 1 or dates.is_month_end.all():
                months = 12 * dates.year + dates.month  # which differ in their numbers of days
                value = months.to_numpy() if months.nunique() == value.nunique() else value
        elif value.dtype.kind in "iu" and is_long(value):  # as floats, they would be rounded
            value = value - value.min()
        times: Array = as_numbers(value, "time=")
        if times.ndim > 1 or not np.isfinite(times).all():
            raise DataError("time= takes one finite number for each row.")
        return times


def _in_steps(times: Array, gaps: Array) -> tuple[Array, float]:
    """Times as whole multiples of the longest step that allows it, or else in median gaps."""
    typical = float(np.median(gaps))
    for guess in gaps.min() / np.arange(1, _MAX_DIVISOR + 1):
        step = gaps.sum() / np.rint(gaps / guess).sum()  # in which the times' rounding averages out
        steps = times / step
        if typical < _MAX_STEPS * step and np.allclose(steps, np.rint(steps), 1e-7, 3e-3):
            return np.rint(steps), float(step)
    return times / typical, typical
