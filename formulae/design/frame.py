"""One view of every kind of table in memory. Columns are read only when a model asks for them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.values import Column
from formulae.errors import DataError, listing, suggestion
from formulae.formula.syntax import quote
from formulae.numerics.arrays import Selection

_PANDAS_3 = int(pd.__version__.partition(".")[0]) >= 3
NEEDS_MEMORY = (
    "This needs all the rows in memory, and a Dask frame is never collected. Use data.compute() or "
    "data.sample(frac=...).compute(). On Dask, least squares, GLMs, ridge, lasso, elastic net and "
    "GAMs work, with anova, step and best_subsets."
)
_REPEATED = object()  # the key of a name that several columns share


def library_of(data: object) -> str:
    """The top-level package that an object's class comes from."""
    return type(data).__module__.partition(".")[0]


@dataclass(frozen=True, eq=False)
class Frame:
    """Named columns on an index. `keys` maps each name to its position in the `source`.

    `read` holds the columns read so far, and any given beside the source, such as weights.
    """

    keys: dict[str, Any]
    index: "pd.Index[Any]"
    source: Any = None
    read: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any, *, hold: bool = True) -> "Frame":
        """View a user's table. If `hold`, later edits to the table do not reach the view."""
        if isinstance(data, Frame):
            return data
        if isinstance(data, pd.Series):  # one row
            data = data.to_frame().T
        if isinstance(data, Mapping):
            data, hold = _from_mapping(data), False
        if isinstance(data, pd.DataFrame):
            if hold:
                data = data.copy(deep=not (_PANDAS_3 or pd.options.mode.copy_on_write is True))
            return cls(_keys(data.columns.tolist()), data.index, data)
        if library_of(data) == "polars" and hasattr(data, "height"):
            return cls(_keys(data.columns), pd.RangeIndex(data.height), data.clone())
        if library_of(data) == "pyarrow" and hasattr(data, "column_names"):
            return cls(_keys(data.column_names), pd.RangeIndex(data.num_rows), data)
        if library_of(data) == "dask":
            raise DataError(NEEDS_MEMORY)
        fix = (
            'Name the columns: {"x": [3, 4]}, or pd.DataFrame(array, columns=[...]).'
            if isinstance(data, np.ndarray | list | tuple | int | float)
            else "Read a file with pd.read_csv, and .collect() a lazy frame."
        )
        raise TypeError(
            "The data must be a pandas, polars or pyarrow frame or a dict of columns, not "
            f"{type(data).__name__}. {fix}"
        )

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self.keys or name in self.read

    def __getitem__(self, name: str) -> Column:
        if name not in self.read:
            if self.keys[name] is _REPEATED:
                raise DataError(f"The data has several columns named `{name}`. Rename or drop one.")
            self.read[name] = Column.of(_array(self.source, self.keys[name]), name)
        return self.read[name]

    def label(self, position: int) -> str:
        """A row's label, for messages."""
        return repr(self.index[position : position + 1].tolist()[0])

    def with_vector(self, name: str, vector: Any, option: str) -> "Frame":
        """This frame and a hidden column: an array by position, or a Series by its index."""
        if isinstance(vector, pd.Series) and not vector.index.equals(self.index):
            if not vector.index.is_unique or not self.index.isin(vector.index).all():
                raise DataError(
                    f"{option}= is a Series whose index does not match the data's. To match by "
                    "position, pass its .to_numpy()."
                )
            vector = vector.reindex(self.index)
        if np.shape(vector) != (len(self),):
            raise DataError(
                f"{option}= must be a column's name, an expression or one value for each of the "
                f"{len(self)} rows, but has shape {np.shape(vector)}."
            )
        column = Column.of(pd.Series(_series(vector), copy=True), option)
        return replace(self, read={**self.read, name: column})

    def subset(self, names: Iterable[str], rows: Selection | None = None) -> "Frame":
        """Some columns of some rows."""
        read = {name: self[name] if rows is None else self[name].take(rows) for name in names}
        keys = {name: name for name in read if name in self.keys}
        # The source stays: while it is held, pandas copies before anyone writes to these arrays.
        return Frame(keys, self.index if rows is None else self.index[rows], self.source, read)

    def hint(self, name: str) -> str:
        """What the table suggests about a name that is not among its columns."""
        names = list(self.keys)
        for other in names:
            if _squashed(other) == _squashed(name):
                return f"The data has {other!r}. Write {quote(other)}, or tidy the column names."
        for other in names:
            for separator in ";\t|," if len(names) <= 2 else ";\t|":
                if separator in other and (len(names) == 1 or name in other.split(separator)):
                    if other.lower().startswith("sep="):
                        break
                    return (
                        f"One column is named {other[:60]!r}, so the file was split on the wrong "
                        f"separator. Read it with sep={separator!r}."
                    )
        unnamed = sum(other.startswith("Unnamed: ") for other in names[1:])
        if unnamed >= max(1, len(names) // 2) or (len(names) == 1 and self.index.nlevels > 1):
            return (
                f"The columns are {listing(map(repr, names), 3)}, so the file seems to have a "
                "title above its header. Read it with skiprows= or header=."
            )
        if name in self.index.names:
            return f"`{name}` is the index. Make it a column with data.reset_index()."
        if names and all(re.fullmatch(r"[-\d.]+", other) for other in names):
            return "The columns are named by numbers. If the file has no header, give names=."
        return suggestion(name, map(quote, names)) or f"The columns are {listing(names, 12)}."


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold() or name


def _keys(labels: list[Any]) -> dict[str, Any]:
    keys: dict[str, Any] = dict(zip(map(str, labels), range(len(labels)), strict=True))
    if len(keys) < len(labels):
        names = pd.Index(map(str, labels))
        keys |= dict.fromkeys(names[names.duplicated()], _REPEATED)
    return keys


def _from_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    one_row = not any(np.ndim(column) for column in columns.values())
    try:
        return pd.DataFrame(dict(columns), index=[0] if one_row else None, copy=True)
    except ValueError as error:
        raise DataError(f"The dict's columns do not make a table: {error}") from error


def _array(table: Any, position: int) -> Any:
    if isinstance(table, pd.DataFrame):
        # Every public way builds a Series, which costs more than all other work on a short column.
        return table._get_column_array(position)  # type: ignore[operator]
    return _series(table.to_series(position) if library_of(table) == "polars" else table[position])


def _series(column: Any) -> Any:
    library = library_of(column)
    if library == "polars":
        # Only an Enum's levels have an order that means something.
        if column.dtype.base_type().__name__ == "Categorical":
            return _sorted_categories(column.to_pandas().array)
        if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
            return column.to_numpy()
    return column.to_pandas() if library in ("polars", "pyarrow") else column


def _sorted_categories(values: pd.Categorical) -> pd.Categorical:
    return values.reorder_categories(values.categories.sort_values())
