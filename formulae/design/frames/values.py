"""The kinds of value that a column or an expression can have, and the conversions among them.

A value is a numpy array of numbers or booleans, a matrix of numbers, a `Factor`, or a pandas
Series of dates or durations. Which rows are missing is kept beside the value, in a `DataColumn`.
"""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from formulae.design.frames.contrasts import Contrast
from formulae.design.frames.integers import EXACT_INTEGERS, integers, is_long
from formulae.design.frames.matching import decimals, is_short_float, normalised, places_among
from formulae.design.frames.storage import for_pandas
from formulae.design.frames.text import not_a_number
from formulae.design.frames.times import as_periods, in_days, period_starts, read_times
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray, Selection

Value: TypeAlias = Any

_BLOCK_ROWS = 16_384
_FEW_ROWS = 300  # fewer cost less to sort than pandas' hash table does to set up
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


@dataclass(frozen=True, eq=False)
class Factor:
    """Integer codes into `levels`, with -1 for missing.

    `ordered` says that the levels are in their intended order rather than as they were met, and
    `declared` that the user called this a factor, so that it may look like numbers. `all_used`
    says that each level is known to occur. One that `is_grouping` never becomes columns, and one
    that `is_ordinal` was stored as an ordered categorical.
    """

    codes: IntArray
    levels: list[Any]
    ordered: bool = False
    declared: bool = False
    contrast: Contrast = Contrast()  # noqa: RUF009
    all_used: bool = False
    is_grouping: bool = False
    is_ordinal: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def used(self) -> IntArray:
        """The codes that occur."""
        if self.all_used:
            return np.arange(len(self.levels))
        # The first rows usually show every level, which spares counting the others.
        first = self.codes[: _BLOCK_ROWS + 20 * len(self.levels)]
        used = np.bincount(first).nonzero()[0]
        is_known = len(used) == len(self.levels) or len(first) == len(self)
        return used if is_known else np.bincount(self.codes).nonzero()[0]

    def in_order(self, levels: Sequence[Any]) -> "Factor":
        """The same values, as codes into other levels that include them all."""
        if len(set(levels)) < len(levels):
            raise ValueError("levels= names a level twice")
        codes = places_among(self.levels, levels)[self.codes]
        if unknown := [self.levels[code] for code in np.unique(self.codes[codes < 0])]:
            known = listing(map(repr, levels))
            raise ValueError(f"the list of levels, {known}, lacks {listing(map(repr, unknown))}")
        return Factor(codes, list(levels), ordered=True, declared=True)

    def merged(self) -> "Factor":
        """The same values, with one level for text that differs in outer spaces or Unicode form."""
        spelt = list(map(normalised, self.levels))
        if spelt == self.levels:
            return self
        levels = list(dict.fromkeys(spelt))
        # Categories that were sorted as they were typed are meant to be sorted.
        if all(isinstance(x, str) for x in spelt) and self.levels == sorted(self.levels):
            levels.sort()
        places = np.append(places_among(spelt, levels), np.int32(-1))
        return replace(self, codes=places[self.codes], levels=levels)

    def __getitem__(self, rows: Selection) -> "Factor":
        return replace(self, codes=self.codes[rows], all_used=False)


@dataclass(frozen=True, eq=False)
class DataColumn:
    """A value for every row, and the rows where it is missing (None for no row)."""

    value: Value
    missing: BoolArray | None = None

    @classmethod
    def of(cls, values: Any, name: str) -> "DataColumn":
        """Read a Series, or an array of numpy or pandas, of any dtype."""
        dtype = values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return cls._of_numbers(values if isinstance(values, np.ndarray) else values.to_numpy())
        array: Any = values.array if isinstance(values, pd.Series) else values
        if isinstance(array, pd.Categorical):
            levels = array.categories.tolist()
            is_ordinal = bool(array.ordered)
            return cls._of_factor(
                Factor(array.codes, levels, ordered=True, declared=True, is_ordinal=is_ordinal)
            )
        if isinstance(dtype, pd.StringDtype):
            return cls._of_factor(_factorise(array, name))
        if isinstance(dtype, pd.ArrowDtype) and dtype.name.startswith("dictionary"):
            return cls.of(for_pandas(array.__arrow_array__()), name)
        return cls._of_objects(pd.Series(array, dtype=dtype, copy=False), name)

    @classmethod
    def _of_objects(cls, series: "pd.Series[Any]", name: str) -> "DataColumn":
        """Read a Series by the kind of its values."""
        dtype = series.dtype
        is_arrow = isinstance(dtype, pd.ArrowDtype)  # its memory may be that of the user's array
        kind = pd.api.types.infer_dtype(series.iloc[:100].dropna())
        if kind != "string":
            kind = pd.api.types.infer_dtype(series.dropna())
        if kind in ("string", "mixed", "mixed-integer", "bytes", "interval", "time"):
            return cls._of_factor(_factorise(series, name))
        missing = any_of(series.isna().to_numpy())
        if kind == "boolean" or dtype.kind in "iu":
            plain = "bool" if kind == "boolean" else f"{dtype.kind}8"
            return cls(series.to_numpy(plain, copy=is_arrow, na_value=0), missing)
        if kind in _NUMBERS:
            plain = f"f{getattr(dtype, 'itemsize', 8)}" if dtype.kind == "f" else "f8"
            numbers = series.to_numpy(plain, copy=is_arrow, na_value=np.nan)
            is_long = kind in ("integer", "decimal") and (np.abs(numbers) >= EXACT_INTEGERS).any()
            if is_long and np.isfinite(np.nansum(numbers)):
                return cls(integers([int(x) for x in series.fillna(0)]), missing)
            return cls._of_numbers(numbers)
        if kind == "period":
            return cls(period_starts(series), missing)
        if kind.startswith(("date", "timedelta")):
            return cls(read_times(series, name, dates=kind.startswith("date")), missing)
        raise DataError(f"`{name}` holds values of a kind that no model can use: {kind}.")

    @classmethod
    def _of_numbers(cls, values: np.ndarray[Any, Any]) -> "DataColumn":
        if values.flags.writeable:
            values = values.view()
            values.flags.writeable = False  # it is the user's own memory
        if values.dtype.kind != "f":
            return cls(values)
        span = extent(values)
        column = cls(values, np.isnan(values) if math.isnan(span[0]) else None)
        vars(column)["extent"] = span
        return column

    @classmethod
    def _of_factor(cls, factor: Factor) -> "DataColumn":
        return cls(factor, factor.codes < 0 if factor.codes.min(initial=0) < 0 else None)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and greatest of a numeric column's values; NaN if any is missing."""
        return extent(as_numbers(self.value, ""))

    def take(self, rows: Selection) -> "DataColumn":
        """The column of some rows."""
        missing = None if self.missing is None else any_of(self.missing[rows])
        return DataColumn(take(self.value, rows), missing)


def _factorise(values: Any, name: str) -> Factor:
    try:
        codes, levels = values.factorize()
    except TypeError as error:
        raise DataError(f"`{name}` holds lists or other values that cannot be levels.") from error
    return Factor(codes, levels.tolist(), all_used=True)


def any_of(*masks: BoolArray | None) -> BoolArray | None:
    """The union of some masks, or None if no row is in it."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union if union is not None and union.any() else None


def extent(values: Array) -> tuple[float, float]:
    """The least and greatest value; NaN if any is NaN."""
    if len(values) > _BLOCK_ROWS and not values.flags.forc:
        # A column of a row-major matrix is slow to read, so read it once, a block at a time.
        starts = range(0, len(values), _BLOCK_ROWS)
        values = np.array([extent(values[at : at + _BLOCK_ROWS].copy()) for at in starts])
    low = np.minimum.reduce(values, axis=None, initial=np.inf)
    return float(low), float(np.maximum.reduce(values, axis=None, initial=-np.inf))


def take(value: Value, rows: Selection | None) -> Value:
    """Some rows of a value; None is all of them."""
    if rows is None:
        return value
    return value.iloc[rows] if isinstance(value, pd.Series) else value[rows]


def as_numbers(value: Value, name: str) -> Any:
    """A value or a constant in float64. Dates count days from 1970."""
    if isinstance(value, np.ndarray):
        return value.astype(float, copy=False)
    if isinstance(value, Factor):
        raise not_a_number(name, value.levels, value.declared)
    if isinstance(value, dt.date | dt.timedelta | pd.Period | np.datetime64 | np.timedelta64):
        return as_numbers(DataColumn.of(pd.Series([value]), name).value, name)[0]
    if isinstance(value, pd.Series):
        return in_days(value)
    if isinstance(value, str):
        raise TypeError(f"{value!r} is text, not a number")
    return np.asarray(value, float)[()]


def is_factor(value: Value) -> bool:
    """Whether a value is a factor by itself, as text, categories and booleans are."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "b" and value.ndim == 1
    return isinstance(value, Factor)


def is_float(value: Value) -> bool:
    """Whether a value is an array of floats."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def as_factor(value: Value, name: str, *, merge: bool = True) -> Factor:
    """A value as a factor, whatever it holds. Unless `merge`, each spelling is its own level."""
    if isinstance(value, Factor):
        return value.merged() if merge else value
    if np.ndim(value) != 1:
        raise DataError(f"`{name}` has several columns, so it cannot be a factor.")
    if value.dtype == bool:
        return Factor(value.view(np.int8), [False, True], ordered=True, declared=True)
    if value.dtype.kind == "i" and len(value) < _FEW_ROWS:
        distinct = np.array(sorted(set(value.tolist())), int)
        codes: IntArray = distinct.searchsorted(np.asarray(value))
    elif value.dtype.kind == "i" and value.min() >= 0 and (top := int(value.max())) < len(value):
        codes, distinct = renumbered(value, top)  # quicker than hashing, and leaves them sorted
        return Factor(codes, distinct.tolist(), declared=True, all_used=True)
    else:
        codes, distinct = pd.factorize(as_periods(value))
    if is_short_float(value):
        distinct = decimals(distinct.astype(value.dtype))
    # Whole numbers are the same levels whether or not a missing value made the column float.
    levels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct.tolist()]
    return Factor(codes, levels, declared=True, all_used=True)


def renumbered(numbers: IntArray, top: int) -> tuple[IntArray, IntArray]:
    """Whole numbers from 0 to `top` as codes with none unused, and the number that each is for."""
    is_used = np.zeros(top + 1, bool)
    is_used[numbers[: 20 * len(is_used)]] = True  # which usually shows them all
    if not is_used.all():
        is_used[numbers[20 * len(is_used) :]] = True
    distinct = np.flatnonzero(is_used)
    if is_used.all():
        return numbers.astype(np.int32, copy=False), distinct
    return (is_used.cumsum(dtype=np.int32) - 1).take(numbers), distinct


def as_series(value: Value) -> Any:
    """A value as the pandas object that methods and users' functions expect, indexed from 0."""
    if isinstance(value, Factor):
        levels = pd.Index(value.levels, tupleize_cols=False)
        series = pd.Series(pd.Categorical.from_codes(value.codes, levels, ordered=True))
        return series if value.declared else series.astype(levels.dtype)
    if isinstance(value, pd.Series):
        return value.reset_index(drop=True)
    if value.ndim > 1:
        return pd.DataFrame(value, copy=True)
    if value.dtype.kind in "iu" and is_long(value):  # a gap must not turn them into floats
        return pd.Series(pd.array(value if value.max() >= 2**63 else value.astype(np.int64)))
    # Narrow and unsigned types would wrap around or round, where the user's numbers do not.
    wide = {"i": np.int64, "u": np.int64, "f": np.float64}.get(value.dtype.kind, value.dtype)
    return pd.Series(value.astype(wide), copy=False)


def spread(value: Value, rows: IntArray | None, n_rows: int) -> Any:
    """A value on some rows as a pandas object on all of them, missing on the others."""
    series = as_series(value)
    if rows is None:
        return series
    if isinstance(series, pd.Series) and series.dtype == bool:
        series = series.astype("boolean")
    elif isinstance(series, pd.Series) and series.dtype == np.int64:
        series = as_series(series.to_numpy())
    return series.set_axis(rows).reindex(pd.RangeIndex(n_rows))
