"""Calls that leave the interpreter: pandas' methods and users' functions.

They take Series, run once on the whole frame, and may return missing values.
"""

from typing import Any

import numpy as np
import pandas as pd

from formulae.design.expressions import Expression, Run, present
from formulae.design.values import Column, Factor, Value, any_of, as_series, is_float, spread, take
from formulae.errors import DataError
from formulae.numerics.arrays import BoolArray, IntArray


class Method(Expression):
    """A row-wise call that sees only the rows where its inputs are present."""

    def missing(self, run: Run) -> BoolArray | None:
        return self.column(run).missing

    def value(self, run: Run, rows: IntArray | None) -> Value:
        return take(self.column(run).value, rows)

    def column(self, run: Run) -> Column:
        """The result on every row of the frame."""
        if self.node.text not in run.results:
            run.results[self.node.text] = self.compute(run)
        return run.results[self.node.text]

    def compute(self, run: Run) -> Column:
        """Make the call."""
        rows = present(Expression.missing(self, run))
        return self.whole(run, self.on_rows(run, rows), rows)

    def on_rows(self, run: Run, rows: IntArray | None) -> Any:
        """The call's result on rows where nothing is missing."""

        def defined(part: Expression) -> Any:
            value = part.value(run, rows)
            if part.is_column:
                run.check_defined(value, rows, part.node.text)
            return self.argument(part, value)

        return self.call(self.function, defined)

    def on_all_rows(self, run: Run) -> Column:
        """The call's result when it sees every row, missing values included."""

        def padded(part: Expression) -> Any:
            rows = present(part.missing(run))
            value = part.value(run, rows)
            if not part.is_column:
                return value
            if is_float(value):
                # A NaN that arithmetic made must not pass for missing: as an infinity, it is
                # refused wherever it ends up being used.
                value = np.where(np.isnan(value), np.inf, value)
            return spread(self.argument(part, value), rows, len(run.frame))

        with np.errstate(all="ignore"):
            return self.whole(run, self.call(self.function, padded), None)

    def argument(self, part: Expression, value: Value) -> Any:
        """An input as the function takes it."""
        return as_series(value) if part.is_column else value

    def whole(self, run: Run, result: Any, rows: IntArray | None) -> Column:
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
            return Column(np.asfortranarray(matrix), any_of(np.isnan(matrix).any(axis=1)))
        return Column.of(spread(pd.Series(result), rows, len(run.frame)), self.node.text)


class Filler(Method):
    """A row-wise call that has its own way with missing values, such as `fillna`."""

    def compute(self, run: Run) -> Column:
        return self.on_all_rows(run)


class Window(Method):
    """A call whose value for a row depends on other rows, such as `shift`."""

    def compute(self, run: Run) -> Column:
        run.row_bound.add(self.node.text)
        return self.on_all_rows(run)


class UserFunction(Method):
    """A function that we know nothing of, until we have tried it."""

    def argument(self, part: Expression, value: Value) -> Any:
        integers = part.is_column and isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
        return super().argument(part, value.astype(float) if integers else value)

    def compute(self, run: Run) -> Column:
        label, absent = self.node.text, Expression.missing(self, run)
        rows, invalid = present(absent), []
        with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
            result = self.on_rows(run, rows)
        if np.ndim(result) == 0 and result is not None:
            run.learned[label] = self.on_rows(run, run.teaching_rows(absent))
            return Column.of(pd.Series(run.learned[label], range(len(run.frame))), label)
        column = self.whole(run, result, rows)
        if label in run.row_bound or not self.is_row_wise(run, column, rows):
            run.row_bound.add(label)
            return column if rows is None else self.on_all_rows(run)
        # After an invalid operation a NaN is a fault to report, not a missing value.
        return Column(column.value, absent) if invalid and is_float(column.value) else column

    def is_row_wise(self, run: Run, column: Column, rows: IntArray | None) -> bool:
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


def _agree(expected: Any, found: Any) -> bool:
    expected, found = np.ravel(expected), np.ravel(found)
    if expected.shape != found.shape:
        return False
    absent = pd.isna(found)
    if is_float(expected):
        found = pd.to_numeric(np.where(absent, np.nan, found), errors="coerce")
        return bool(np.allclose(found, expected, rtol=1e-9, atol=0, equal_nan=True))
    return bool((expected[~absent] == found[~absent]).all())
