"""Small, well-known data sets to try models on, each with its source and terms."""

import functools
import textwrap
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from formulae.errors import DataError
from formulae.messages import suggestion

__all__ = ["describe", "load", "names"]

# A wheel carries the files inside the package; a checkout keeps them beside it.
_PACKAGE = Path(__file__).resolve().parent
_FOLDER = _PACKAGE / "_datasets"
if not _FOLDER.is_dir():
    _FOLDER = _PACKAGE.parent / "datasets"


class Description(str):
    """Text that a notebook or prompt shows as it would print, without quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def names() -> list[str]:
    """List the data sets that `load` and `describe` know.

    Returns
    -------
    list of str
        In alphabetical order.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.datasets.names()[:3]
    ['airquality', 'Auto', 'Carseats']
    """
    return sorted(_catalog()["data"], key=str.casefold)


def load(name: str) -> pd.DataFrame:
    """Read a data set into a new data frame.

    Row names (of cars, of states) form the index, so that ``y ~ .`` leaves them out. Factors
    are categoricals with their levels in R's order, so that baselines are R's.

    Parameters
    ----------
    name : str
        One of `names()`.

    Returns
    -------
    pandas.DataFrame
        A new frame on each call.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.datasets.load("mtcars").shape
    (32, 11)
    >>> list(fm.datasets.load("warpbreaks")["tension"].cat.categories)
    ['L', 'M', 'H']
    """
    entry = _entry(name)
    factors = entry.get("levels", {})
    frame: pd.DataFrame = pd.read_csv(
        _FOLDER / f"{name}.csv",
        index_col=entry.get("index"),
        dtype={column: pd.CategoricalDtype(levels) for column, levels in factors.items()},
    )
    return frame


def describe(name: str) -> Description:
    """Say what a data set's columns mean, where it comes from and on what terms.

    Parameters
    ----------
    name : str
        One of `names()`.

    Returns
    -------
    str
        Text that shows at a prompt as it would print.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.datasets.describe("warpbreaks")
    warpbreaks: Yarn breaks in weaving: two wools at three tensions, nine looms for each pair
    <BLANKLINE>
    54 rows of:
      breaks   times the warp broke in a fixed length of yarn
      wool     kind of wool (A, B)
      tension  low, medium or high tension (L, M, H)
    <BLANKLINE>
    Source: Tippett (1950), ...
    """
    entry = _entry(name)
    paragraphs = [
        _wrap(f"{name}: ", entry["title"]),
        "\n".join([f"{len(load(name)):,} rows of:", *_column_lines(entry)]),
        _wrap("Source: ", entry["source"]),
        _wrap("Terms:  ", _catalog()["terms"][entry["terms"]]),
    ]
    return Description("\n\n".join(paragraphs))


def _column_lines(entry: dict[str, Any]) -> list[str]:
    width = max(map(len, entry["columns"]))
    lines = []
    for column, meaning in entry["columns"].items():
        values = ["the index"] if column == entry.get("index") else []
        values += entry.get("levels", {}).get(column, [])
        text = f"{meaning} ({', '.join(values)})" if values else meaning
        lines.append(_wrap(f"  {column:{width}}  ", text))
    return lines


def _wrap(label: str, text: str) -> str:
    return textwrap.fill(text, 90, initial_indent=label, subsequent_indent=" " * len(label))


@functools.cache
def _catalog() -> dict[str, Any]:
    return tomllib.loads((_FOLDER / "catalog.toml").read_text(encoding="utf-8"))


def _entry(name: str) -> dict[str, Any]:
    entries: dict[str, dict[str, Any]] = _catalog()["data"]
    if name in entries:
        return entries[name]
    hint = f"{suggestion(str(name), entries)} The data sets: {', '.join(names())}."
    raise DataError(f"There is no data set {name!r}. {hint.lstrip()}")
