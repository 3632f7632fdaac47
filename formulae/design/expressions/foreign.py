"""Calls that leave the interpreter: pandas' methods and users' functions.

They take Series, run once on the whole frame, and may return missing values.
"""

import datetime as dt
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.expressions.evaluation import Expression, Read, Run, present
from formulae.design.frames.integers import is_long
from formulae.design.frames.matching import decimals, is_short_float, normalised
from formulae.design.frames.times import as_periods, is_dates, on_one_clock
from formulae.design.frames.values import (
    DataColumn,
    Factor,
    Value,
    any_of,
    as_series,
    is_float,
    spread,
    take,
)
from formulae.errors import DataError
from formulae.numerics.arrays import BoolArray, IntArray

_Inputs = dict[Expression, Any]


class Method(Expression):
    """A row-wise call that sees only the rows where its inputs are present."""

    def missing(self, run: Run) -> BoolArray | None:
        return self.column(run).missing

    def value(self, run: Run, rows: IntArray | None) -> Value:
        return take(self.column(run).value, rows)

    def column(self, run: Run) -> DataColumn:
        """The result on every row of the frame."""
        if self.node.text not in run.results:
            run.results[self.node.text] = self.ordinal_as_read(run, self.compute(run))
        return run.results[self.node.text]

    def ordinal_as_read(self, run: Run, column: DataColumn) -> DataColumn:
        """A result that is ordinal only if a column that it reads is.

        A call gets every categorical as an ordered one, so that it can compare them.
        """
        if not (isinstance(column.value, Factor) and column.value.is_ordinal):
            return column
        read = (part.column(run).value for part in self.walk() if isinstance(part, Read))
        is_ordinal = any(isinstance(value, Factor) and value.is_ordinal for value in read)
        return replace(column, value=replace(column.value, is_ordinal=is_ordinal))

    def compute(self, run: Run) -> DataColumn:
        """Make the call."""
        rows = present(Expression.missing(self, run))
        return self.whole(run, self.on_rows(run, rows), rows)

    def on_rows(self, run: Run, rows: IntArray | None) -> Any:
        """The call's result on rows where nothing is missing."""

        def defined(part: Expression) -> Any:
            value = part.value(run, rows)
            if part.is_column:
                run.check_defined(value, rows, part.node.text)
            return self.argument(run, part, value)

        return self.call(self.function, defined)

    def on_all_rows(self, run: Run) -> DataColumn:
        """The call's result when it sees every row, missing values included."""
        with np.errstate(all="ignore"):
            return self.whole(run, self.call(self.function, lambda x: self.padded(run, x)), None)

    def padded(self, run: Run, part: Expression) -> Any:
        """An input on every row, with its gaps."""
        rows = present(part.missing(run))
        value = part.value(run, rows)
        if not part.is_column:
            return value
        if is_float(value):
            # A NaN that arithmetic made must not pass for missing: as an infinity, it is
            # refused wherever it ends up being used.
            value = np.where(np.isnan(value), np.inf, value)
        return spread(self.argument(run, part, value), rows, len(run.frame))

    def argument(self, run: Run, part: Expression, value: Value) -> Any:
        """An input as the function takes it."""
        return as_series(as_periods(value)) if part.is_column else value

    def whole(self, run: Run, result: Any, rows: IntArray | None) -> DataColumn:
        """A result on some rows as a column of the frame."""
        if np.ndim(result) not in (1, 2) or len(result) != run.count(rows):
            raise DataError(
                f"`{self.node.text}` must give one value for each of the {run.count(rows)} rows, "
                f"but gives shape {np.shape(result)}."
            )
        if isinstance(result, pd.Series | pd.DataFrame) and result.index.dtype.kind == "i":
            result = result.sort_index()
        if np.ndim(result) == 2:
            matrix = spread(np.asarray(result, float), rows, len(run.frame)).to_numpy()
            return DataColumn(np.asfortranarray(matrix), any_of(np.isnan(matrix).any(axis=1)))
        return DataColumn.of(spread(pd.Series(result), rows, len(run.frame)), self.node.text)


class Lookup(Method):
    """A row-wise call that compares a column with constants, such as `isin`, as `==` would."""

    def argument(self, run: Run, part: Expression, value: Value) -> Any:
        if "regex" in self.keywords:
            return super().argument(run, part, value)
        if part.is_column:
            return _comparable_column(value)
        owner = self.arguments[0]
        whole = owner.column(run).value if isinstance(owner, Read | Method) else None
        return _comparable(value, self.precision(run, ()), whole if is_dates(whole) else None)


def _comparable_column(value: Value) -> Any:
    return as_series(value.merged() if isinstance(value, Factor) else value)


def _comparable(value: Any, precision: "np.dtype[Any] | None", dates: Any) -> Any:
    """Constants, or a dict's keys, spelt, rounded or dated as a column's values are."""
    if isinstance(value, dict):
        return {_comparable(key, precision, dates): entry for key, entry in value.items()}
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [_comparable(item, precision, dates) for item in value]
    if precision is not None and isinstance(value, float):
        return float(precision.type(value))
    if dates is not None and isinstance(value, pd.Period | dt.date | np.datetime64):
        moment = value.to_timestamp() if isinstance(value, pd.Period) else pd.Timestamp(value)
        moment = on_one_clock([dates, moment])[1]
        return (moment if moment.tz else moment.tz_localize("UTC")).tz_convert(dates.dt.tz)
    return normalised(value)


class Filler(Method):
    """A row-wise call that has its own way with missing values, such as `fillna`."""

    def compute(self, run: Run) -> DataColumn:
        return self.on_all_rows(run)


class Window(Method):
    """A call whose value for a row depends on other rows, such as `shift`."""

    def compute(self, run: Run) -> DataColumn:
        run.row_bound.add(self.node.text)
        return self.on_all_rows(run)

    def argument(self, run: Run, part: Expression, value: Value) -> Any:
        return _comparable_column(value) if part.is_column else value


class UserFunction(Method):
    """A function that we know nothing of, until we have tried it."""

    def argument(self, run: Run, part: Expression, value: Value) -> Any:
        if part.is_column and isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
            if is_short_float(value):
                value = decimals(value)
            elif is_float(value) or not is_long(value):
                value = value.astype(float)
        return super().argument(run, part, value)

    def compute(self, run: Run) -> DataColumn:
        label = self.node.text
        absent = Expression.missing(self, run)
        rows = present(absent)
        invalid = []
        with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
            result = self.on_rows(run, rows)
        if np.ndim(result) == 0 and result is not None:
            run.learned[label] = self.on_rows(run, run.training_rows(absent))
            return DataColumn.of(pd.Series(run.learned[label], range(len(run.frame))), label)
        column = self.whole(run, result, rows)
        if label in run.row_bound or not self.is_row_wise(run, column, rows):
            run.row_bound.add(label)
            return column if rows is None else self.on_all_rows(run)
        # After an invalid operation a NaN is a fault to report, not a missing value.
        if invalid and is_float(column.value):
            column = DataColumn(column.value, absent)
        return column if absent is None else self.filled(run, column, absent)

    def filled(self, run: Run, column: DataColumn, absent: BoolArray) -> DataColumn:
        """The result on complete rows, with what the function makes of the `absent` ones.

        NaN compares as false, so `x > 3` answers for a gap without knowing of it. Such an answer
        is also the one for some value beyond all the others, and the row then stays missing.
        """
        inputs = {part: self.padded(run, part) for part in self.inputs}
        if (seen := self.attempt(run, inputs)) is None:  # categories refuse a new value
            inputs = _changed(inputs, _without_categories)
            seen = self.attempt(run, inputs)
        if seen is None:
            return column
        filled = absent.copy() if seen.missing is None else absent & ~seen.missing
        for sign in (-1, 1):
            if not filled.any():
                return column
            probe = self.attempt(run, _changed(inputs, partial(_with_extremes, sign)))
            filled &= probe is None or ~_same_rows(seen, probe)
        if not filled.any() or not _same_rows(seen, column)[~absent].all():
            return column
        if not self.fills_row_wise(inputs, seen, np.flatnonzero(filled)):
            run.row_bound.add(self.node.text)
        assert column.missing is not None
        return replace(seen, missing=any_of(column.missing & ~filled))

    def attempt(self, run: Run, inputs: _Inputs) -> DataColumn | None:
        """The result on inputs for every row, or None if the function cannot take them."""
        try:
            with np.errstate(all="ignore"):
                return self.whole(run, self.call(self.function, _copies(inputs)), None)
        except ValueError:
            return None

    def fills_row_wise(self, inputs: _Inputs, column: DataColumn, rows: IntArray) -> bool:
        """Whether the first and the last of some rows with gaps, each alone, are filled alike."""
        for row in (rows[:1], rows[-1:]):
            alone = _changed(inputs, lambda x, row=row: x.iloc[row].reset_index(drop=True))  # type: ignore[misc]
            try:
                with np.errstate(all="ignore"):
                    again = self.call(self.function, alone.__getitem__)
            except ValueError:
                return False
            if np.any(pd.isna(again)) or not _agree(as_series(take(column.value, row)), again):
                return False
        return True

    def is_row_wise(self, run: Run, column: DataColumn, rows: IntArray | None) -> bool:
        """Whether some rows, alone or in another order, get the values that they get among all."""
        rows = np.arange(len(run.frame)) if rows is None else rows
        if len(rows) < 2:
            return True
        found = take(column.value, rows)
        order = (
            found.codes
            if isinstance(found, Factor)
            else np.asarray(found).reshape(len(rows), -1)[:, 0]
        )
        singles = {0, len(rows) - 1, int(order.argmin()), int(order.argmax())}
        trials = [rows[:: -max(1, len(rows) // 50)][:-1], *(rows[[i]] for i in singles)]
        for trial in trials:
            try:
                with np.errstate(all="ignore"):
                    again = self.on_rows(run, trial)
            except ValueError:
                return False
            if not _agree(as_series(take(column.value, trial)), again):
                return False
        return True


def _changed(inputs: _Inputs, change: Callable[[Any], Any]) -> _Inputs:
    return {part: change(value) if part.is_column else value for part, value in inputs.items()}


def _copies(inputs: _Inputs) -> Callable[[Expression], Any]:
    """The inputs for one call, which may write into them."""
    return _changed(inputs, lambda x: x.copy()).__getitem__


def _without_categories(x: Any) -> Any:
    return x.astype(object) if isinstance(getattr(x, "dtype", None), pd.CategoricalDtype) else x


def _with_extremes(sign: int, x: Any) -> Any:
    """A column whose gaps hold a value below, or above, all the others."""
    if isinstance(x, pd.DataFrame) or x.dtype.kind == "f":
        return x.fillna(sign * np.inf)
    if x.dtype.kind in "mM":
        zero = pd.Timedelta(0) if x.dtype.kind == "m" else pd.Timestamp(0, unit="s", tz=x.dt.tz)
        return x.fillna(zero + sign * pd.Timedelta(days=100_000))
    if isinstance(x.dtype, pd.PeriodDtype):
        return x.fillna(pd.Series(["1700" if sign < 0 else "2200"], dtype=x.dtype)[0])
    if x.dtype.kind == "b":  # a gap among booleans is NA, which does not compare as false
        return x.fillna(sign > 0).astype(float) * np.inf
    extreme = "\0" if sign < 0 else "\U0010ffff"
    if isinstance(x.dtype, pd.CategoricalDtype):
        return x.cat.add_categories([extreme]).fillna(extreme)
    return x.astype(object).fillna(extreme)


def _same_rows(a: DataColumn, b: DataColumn) -> BoolArray:
    """The rows on which two columns have equal values, or both have none."""
    same = np.ones(len(a.value), bool)
    left, right = (as_series(x.value).to_numpy(object).reshape(len(same), -1) for x in (a, b))
    lacks_a, lacks_b = (~same if x.missing is None else x.missing for x in (a, b))
    if left.shape != right.shape:
        return lacks_a & lacks_b
    both = ~(lacks_a | lacks_b)
    same = lacks_a & lacks_b
    same[both] = (left[both] == right[both]).all(axis=1)
    return same


def _agree(expected: Any, found: Any) -> bool:
    expected = np.ravel(expected)
    found = np.ravel(found)
    if expected.shape != found.shape:
        return False
    absent = pd.isna(found)
    if is_float(expected):
        found = pd.to_numeric(np.where(absent, np.nan, found), errors="coerce")
        return bool(np.allclose(found, expected, rtol=1e-9, atol=0, equal_nan=True))
    return bool((expected[~absent] == found[~absent]).all())
