"""Columns of other libraries as pandas holds them, with no value or order of levels lost."""

import re
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.frames.integers import EXACT_INTEGERS

_INTEGERS = (int, np.integer)
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_MAX_COPIED = 2**22  # bytes


def library_of(data: object) -> str:
    """The top-level package that an object's class comes from."""
    return type(data).__module__.partition(".")[0]


def column_of(table: Any, label: Any) -> Any:
    """A column of a pandas, polars or pyarrow table."""
    column = table[label]
    if isinstance(column, pd.Series):
        return column
    if library_of(table) == "pyarrow" and _is_dictionary(column):
        stored = (table.schema.pandas_metadata or {}).get("columns", ())
        if any(x["field_name"] == label and x["pandas_type"] == "categorical" for x in stored):
            return column.to_pandas()
    return for_pandas(column)


def for_pandas(column: Any) -> Any:
    """A list, or a column of polars or pyarrow, in a form that pandas takes without loss."""
    if isinstance(column, list | tuple):
        # Beside a None, pandas would round long integers to floats.
        is_long = any(isinstance(x, _INTEGERS) and abs(int(x)) >= EXACT_INTEGERS for x in column)
        return np.array(column, object) if is_long else column
    convert = {"polars": _from_polars, "pyarrow": _from_arrow}.get(library_of(column))
    return column if convert is None or not hasattr(column, "to_numpy") else convert(column)


def _from_polars(column: Any) -> Any:
    dtype = column.dtype
    kind = dtype.base_type().__name__
    if kind == "Categorical":  # only an Enum's levels have an order that means something
        return _sorted_categories(column.to_pandas().array)
    if kind.endswith("Int128"):
        return np.array(column.to_list(), object)
    if dtype.is_float() or (dtype.is_integer() and not column.has_nulls()):
        return column.to_numpy()
    return _from_arrow(column.to_arrow()) if dtype.is_integer() else column.to_pandas().array


def _from_arrow(column: Any) -> Any:
    import pyarrow as pa

    is_integer = pa.types.is_integer(column.type)
    if is_integer and column.null_count:
        return pd.arrays.ArrowExtensionArray(column)
    if is_integer or pa.types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)
    if _is_dictionary(column) and not column.type.ordered:
        # Its entries are in the order that they were met in, which means nothing.
        if "string" in str(column.type.value_type):
            return column.cast(pa.large_string()).to_pandas().array
        return _sorted_categories(column.to_pandas().array)
    series = column.to_pandas()
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _is_dictionary(column: Any) -> bool:
    return hasattr(column.type, "index_type")


def _sorted_categories(values: pd.Categorical) -> pd.Categorical:
    return values.reorder_categories(values.categories.sort_values())


def stored_index(table: Any, names: list[str]) -> tuple[str, ...]:
    """The columns in which Arrow keeps the index of the pandas frame that a table was made from."""
    metadata = table.schema.pandas_metadata if library_of(table) == "pyarrow" else None
    listed = (metadata or {}).get("index_columns", ())
    return tuple(x for x in names if x in listed or _UNNAMED_INDEX.fullmatch(x))


def small_copy(table: Any) -> Any:
    """A polars or pyarrow table in memory of its own, or None if it is too large to copy whole."""
    if library_of(table) == "pyarrow":
        return _arrow_copy(table) if table.get_total_buffer_size() <= _MAX_COPIED else None
    return table[np.arange(table.height)] if table.estimated_size() <= _MAX_COPIED else None


def _arrow_copy(table: Any) -> Any:
    """A table written to Arrow's stream format and read back, which copies every buffer."""
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return pa.ipc.open_stream(sink.getvalue()).read_all()
