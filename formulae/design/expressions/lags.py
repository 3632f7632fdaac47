"""`lag` and `diff`, which look a row up by its unit and its time, and not by its position."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.expressions.evaluation import Expression, Read, Run
from formulae.design.expressions.foreign import Window
from formulae.design.frames.times import as_periods
from formulae.design.frames.values import DataColumn, Value, spread


class Lag(Window):
    """A call that can be replayed on any frame that holds the earlier rows.

    A frame that was cut from a larger one may bring the result along, as its `hidden_column`.
    """

    @property
    def hidden_column(self) -> str:
        """The name under which a frame holds the result."""
        return self.node.text

    def compute(self, run: Run) -> DataColumn:
        known = run.frame.read.get(self.hidden_column)
        return super().compute(run) if known is None else known

    def argument(self, run: Run, part: Expression, value: Value) -> Any:
        return super().argument(run, part, as_periods(value))


def lags_in(expressions: Iterable[Expression]) -> dict[str, Lag]:
    """The calls of `lag` and `diff` in some expressions, by the column that may stand for each."""
    parts = (part for whole in expressions for part in whole.walk())
    return {part.hidden_column: part for part in parts if isinstance(part, Lag)}


def inputs_read(expressions: Iterable[Expression]) -> list[str]:
    """The columns that some expressions read, where each lag counts as a column of its own."""
    names: list[str] = []
    for each in expressions:
        own = [each.function] if isinstance(each, Read) else inputs_read(each.inputs)
        names += [each.hidden_column] if isinstance(each, Lag) else own
    return list(dict.fromkeys(names))


def lag(x: Any, k: int = 1, time: Any = None, by: Any = None) -> Any:
    """The value of x in the row of the same unit whose time is k less; missing if there is none."""
    if not isinstance(time, pd.Series):
        raise ValueError("time= takes a column, without quotes")
    if not isinstance(k, int | float) or k != int(k):
        raise ValueError("k must be a whole number")
    if not isinstance(by, pd.Series | None):
        raise ValueError("by= takes a column, without quotes")
    units = np.zeros(len(time), int) if by is None else pd.factorize(by)[0]
    rows = np.flatnonzero(time.notna().to_numpy() & (units >= 0))
    codes, distinct = pd.factorize(_steps(time.iloc[rows]))
    starts = units[rows] * len(distinct)
    keys = pd.Index(starts + codes)
    if not keys.is_unique:
        row = rows[keys.duplicated().argmax()]
        if by is None:
            raise ValueError(f"the time {time[row]} is repeated. In a panel, name the unit: by=g")
        raise ValueError(f"the time {time[row]} is repeated within {by[row]}. Keep one row of each")
    earlier = pd.Index(distinct).get_indexer(pd.Index(distinct - int(k)))[codes]
    sources = keys.get_indexer(pd.Index(np.where(earlier < 0, -1, starts + earlier)))
    found = sources >= 0
    return spread(x.iloc[rows[sources[found]]], rows[found], len(time))


def diff(x: Any, k: int = 1, time: Any = None, by: Any = None) -> Any:
    """The change in x since its `lag`."""
    if pd.api.types.is_bool_dtype(x):
        x = x.astype(float)
    return x - lag(x, k, time, by)


def _steps(time: "pd.Series[Any]") -> Any:
    """Times as whole numbers, of which neighbours differ by one."""
    if isinstance(time.dtype, pd.PeriodDtype):
        return time.astype(np.int64).to_numpy()
    if time.dtype.kind == "M":
        raise ValueError(
            'dates do not say how long a period is. Write time=t.dt.to_period("M") for months, '
            'or "D", "W", "Q" or "Y"'
        )
    if time.dtype.kind not in "iuf" or (time % 1 != 0).any():
        raise ValueError("time= must hold whole numbers, such as years, or pandas' periods")
    return time.to_numpy(np.int64)
