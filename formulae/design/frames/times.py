"""Dates, durations and periods, whatever their unit and time zone."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulae.errors import DataError

_DAY = np.timedelta64(1, "D")
_PERIOD = "period"  # the key, in a Series' attrs, of the periods that its dates begin


def is_dates(value: Any) -> bool:
    """Whether a value is a column of dates or times."""
    return isinstance(value, pd.Series) and value.dtype.kind == "M"


def read_times(series: "pd.Series[Any]", name: str, *, dates: bool) -> Any:
    """Dates, or else durations, in pandas' own dtype for them."""
    if not isinstance(series.dtype, np.dtype | pd.DatetimeTZDtype):
        series = series.astype(object)
    try:
        return pd.to_datetime(series) if dates else pd.to_timedelta(series)
    except ValueError as error:
        raise DataError(
            f"`{name}` holds times that pandas cannot put in one column: {error}. For mixed time "
            "zones, convert it with pd.to_datetime(..., utc=True)."
        ) from error


def as_periods(value: Any) -> Any:
    """Dates as the periods that they were read from, if they were. Any other value as it is."""
    if is_dates(value) and _PERIOD in value.attrs:
        return value.dt.to_period(value.attrs[_PERIOD].freq)
    return value


def on_one_clock(values: Sequence[Any]) -> list[Any]:
    """Operands, with a constant date that has no time zone put in the zone of the others."""
    times = [x for x in values if is_dates(x)]
    constants = [x for x in values if isinstance(x, dt.datetime)]
    zone = next(filter(None, [x.dt.tz for x in times] + [x.tzinfo for x in constants]), None)
    if zone is None or str(zone) == "UTC":
        return list(values)
    if any(x.dt.tz is None for x in times):
        raise ValueError("only some of its times have a zone; use .dt.tz_localize() on the others")

    def zoned(value: Any) -> Any:
        is_naive = isinstance(value, dt.date | np.datetime64) and not getattr(value, "tzinfo", None)
        return pd.Timestamp(value).tz_localize(zone) if is_naive else value

    return list(map(zoned, values))


def period_starts(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """Periods as the dates on which they begin, from which `as_periods` recovers them."""
    periods = pd.PeriodIndex(series)
    starts = pd.Series(periods.to_timestamp())
    starts.attrs[_PERIOD] = periods.dtype
    return starts


def in_days(times: "pd.Series[Any]") -> Any:
    """Durations in days, and dates in days from 1970."""
    if is_dates(times):
        times = times - pd.Timestamp(0, unit="s", tz=times.dt.tz)
    return times.to_numpy() / _DAY


def in_nanoseconds(times: "pd.Series[Any]") -> Any:
    """Dates or durations in the one unit that every stored unit converts to exactly."""
    try:
        return times.dt.as_unit("ns")
    except (pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta) as error:
        raise ValueError(
            'its times are too large for nanoseconds; write t.dt.as_unit("s").astype(int)'
        ) from error
