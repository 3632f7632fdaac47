"""One view of every kind of table in memory. Columns are read only when a model asks for them."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.frames.matching import near_columns
from formulae.design.frames.storage import (
    column_of,
    for_pandas,
    library_of,
    small_copy,
    stored_index,
)
from formulae.design.frames.values import DataColumn
from formulae.errors import DataError
from formulae.formula.syntax import quote
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import IntArray, Selection
from formulae.numerics.threads import on_each

_PANDAS_3 = int(pd.__version__.partition(".")[0]) >= 3
NEEDS_MEMORY = (
    "This needs all the rows in memory, and a Dask frame is never collected. Use data.compute() or "
    "data.sample(frac=...).compute(). On Dask, least squares, GLMs and most other likelihood "
    "models work, as do ridge, lasso and GAMs, with anova, step and marginal effects."
)
SUBSET = "(subset)"  # a hidden column, which is 1 in the rows that `subset=` chose
_REPEATED = object()  # the key of a name that several columns share


@dataclass(frozen=True, eq=False)
class Frame:
    """Named columns on an index. `keys` maps each name to its label in the `source`.

    `read` holds the columns read so far, and any given beside the source, such as weights.
    `aliases` gives the column that a formula's name stands for, where the two are spelt apart.
    `index_columns` hold a stored index, and `has_index` is False if the rows are merely numbered.
    A `borrowed` source may change, so its columns are copied as they are read.
    """

    keys: dict[str, Any]
    index: "pd.Index[Any]"
    source: Any = None
    read: dict[str, DataColumn] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    index_columns: tuple[str, ...] = ()
    has_index: bool = True
    borrowed: bool = False

    @classmethod
    def of(cls, data: Any, *, hold: bool = True) -> "Frame":
        """View a user's table. If `hold`, later edits to the table do not reach the view."""
        if isinstance(data, Frame):
            return data
        if isinstance(data, pd.Series):  # one row
            data = data.to_frame().T
        if isinstance(data, pd.DataFrame):
            if hold:
                data = data.copy(deep=not (_PANDAS_3 or pd.options.mode.copy_on_write is True))
            return cls(_keys(data.columns.tolist()), data.index, data)
        if isinstance(data, Mapping):
            has_index = any(isinstance(column, pd.Series) for column in data.values())
            return replace(cls.of(_from_mapping(data), hold=False), has_index=has_index)
        if library_of(data) == "polars" and hasattr(data, "height"):
            return cls._numbered(data.clone(), data.columns, hold=hold)
        if library_of(data) == "pyarrow" and hasattr(data, "column_names"):
            return cls._numbered(data, data.column_names, hold=hold)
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

    @classmethod
    def _numbered(cls, table: Any, names: list[str], *, hold: bool) -> "Frame":
        """View a table of polars or pyarrow, whose memory may be that of the user's arrays."""
        own = small_copy(table) if hold else table
        return cls(
            _keys(names),
            pd.RangeIndex(len(table)),
            table if own is None else own,
            index_columns=stored_index(table, names),
            has_index=False,
            borrowed=own is None,
        )

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self.keys or name in self.read or name in self.aliases

    def __getitem__(self, name: str) -> DataColumn:
        if name in self.read:
            return self.read[name]
        if name in self.aliases:
            return self[self.aliases[name]]
        self.read[name] = self._stored(name)
        return self.read[name]

    def load(self, names: Iterable[str]) -> None:
        """Read some of the source's columns, on threads if they are long."""
        unread = [name for name in names if name not in self.read]
        self.read.update(zip(unread, on_each(self._stored, unread, len(self.index)), strict=True))

    def _stored(self, name: str) -> DataColumn:
        if self.keys[name] is _REPEATED:
            raise DataError(f"The data has several columns named `{name}`. Rename or drop one.")
        values = column_of(self.source, self.keys[name])
        return DataColumn.of(values.copy() if self.borrowed else values, name)

    @property
    def names(self) -> Collection[str]:
        """The columns' names, as the formula spells them."""
        spelling = {column: name for name, column in self.aliases.items()}
        return [spelling.get(name, name) for name in self.keys] if spelling else self.keys

    def matching(self, names: Iterable[str], taken: Collection[str]) -> "Frame":
        """This frame, in which names that it lacks may stand for columns that are not `taken`."""
        found = near_columns((name for name in names if name not in self), self.keys, taken)
        return replace(self, aliases=self.aliases | found) if found else self

    def spelt(self, text: str) -> str:
        """A column's name as an expression, or else the expression that the text already is."""
        return quote(text) if text in self.matching([text], ()) else text

    def label(self, position: int) -> str:
        """A row's label, for messages."""
        return repr(self.index[position : position + 1].tolist()[0])

    @property
    def chosen(self) -> IntArray | None:
        """The positions of the rows that `subset=` chose, if it was given."""
        return np.flatnonzero(np.asarray(self.read[SUBSET].value)) if SUBSET in self.read else None

    def with_vector(self, name: str, vector: Any, option: str) -> "Frame":
        """This frame and a hidden column: an array by position, or a Series by its index."""
        chosen = self.chosen
        if chosen is not None and np.shape(vector) == chosen.shape != (len(self),):
            own = Frame({}, self.index[chosen], has_index=self.has_index)
            column = own.with_vector(name, vector, option)[name]
            # The other rows are never used, so each may repeat a neighbour's value.
            places = np.minimum(chosen.searchsorted(np.arange(len(self))), len(chosen) - 1)
            return replace(self, read={**self.read, name: column.take(places)})
        if isinstance(vector, pd.Series):
            vector = aligned(vector, self.index, option, has_index=self.has_index)
        vector = for_pandas(vector)
        if np.shape(vector) != (len(self),):
            raise DataError(
                f"{option}= must be a column's name, an expression or one value for each of the "
                f"{len(self)} rows, but has shape {np.shape(vector)}."
            )
        column = DataColumn.of(pd.Series(vector, copy=True), option)
        return replace(self, read={**self.read, name: column})

    def subset(self, names: Iterable[str], rows: Selection | None = None) -> "Frame":
        """Some columns of some rows."""
        read = {name: self[name] if rows is None else self[name].take(rows) for name in names}
        keys = {name: name for name in read if name in self.keys or name in self.aliases}
        # The source stays: while it is held, pandas copies before anyone writes to these arrays.
        index = self.index if rows is None else self.index[rows]
        return Frame(keys, index, self.source, read, has_index=self.has_index)

    def hint(self, name: str) -> str:
        """What the table suggests about a name that is not among its columns."""
        if name in ("(offset)", "(exposure)"):
            option = name[1:-1]
            return (
                f"{option}= was given as values, so new rows need theirs: predict(new, {option}="
                f"...). Or make it a column, and give the model its name."
            )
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


def aligned(
    vector: "pd.Series[Any]", index: "pd.Index[Any]", option: str, *, has_index: bool = True
) -> "pd.Series[Any]":
    """A Series in the order of some rows, if their labels leave no doubt of that order."""
    if vector.index.equals(index):
        return vector
    if not has_index:
        problem = "with an index, but the data has none to match it to"
    elif not vector.index.is_unique or not index.isin(vector.index).all():
        problem = "whose index does not match the data's"
    elif not index.is_unique and len(vector) >= len(index):
        problem = "with another index than the data's, whose labels repeat"
    else:
        return vector.reindex(index)
    raise DataError(
        f"{option}= is a Series {problem}. Make it a column of the data or, if it is in the order "
        "of the rows, pass its .to_numpy()."
    )


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold() or name


def _keys(labels: list[Any]) -> dict[str, Any]:
    keys: dict[str, Any] = dict(zip(map(str, labels), labels, strict=True))
    if len(keys) < len(labels):
        names = pd.Index(map(str, labels))
        keys |= dict.fromkeys(names[names.duplicated()], _REPEATED)
    return keys


def _from_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: for_pandas(column) for name, column in columns.items()}
    one_row = not any(np.ndim(column) for column in columns.values())
    indexes = [column.index for column in columns.values() if isinstance(column, pd.Series)]
    by_position = sum(np.ndim(column) > 0 for column in columns.values()) > len(indexes)
    if by_position and not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise DataError(
            "The dict's Series have different indexes, so its other columns have no one order of "
            "rows to follow. Give each Series as its .to_numpy(), or all the columns as Series."
        )
    try:
        return pd.DataFrame(columns, index=[0] if one_row else None, copy=True)
    except ValueError as error:
        raise DataError(f"The dict's columns do not make a table: {error}") from error
