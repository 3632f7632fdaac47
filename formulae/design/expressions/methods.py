"""The methods of pandas' Series, made to mean the same however a column is stored."""

import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.expressions.scope import Scope
from formulae.design.frames.times import in_nanoseconds
from formulae.formula.syntax import Node

STORED_UNIT = "times count their stored unit"  # in the scope of a fit saved in version 1
_CHOSEN_UNIT = re.compile(r"\.as_unit\(|(datetime|timedelta)64\[")


def series_method(name: str, owner: Node, scope: Scope) -> Callable[..., Any]:
    """The function that `owner.name(...)` calls."""
    is_as_stored = STORED_UNIT in scope.constants and scope.kept(STORED_UNIT, None)
    if name == "astype" and not (is_as_stored or _CHOSEN_UNIT.search(owner.text)):
        return _astype
    return isin if name == "isin" else partial(call_method, name)


def _astype(x: Any, dtype: Any, **options: Any) -> Any:
    """As integers, times count nanoseconds, in whatever unit they are stored."""
    is_times = isinstance(x, pd.Series) and x.dtype.kind in "mM"
    if is_times and pd.api.types.is_integer_dtype(dtype):
        x = in_nanoseconds(x)
    return x.astype(dtype, **options)


def isin(x: Any, values: Any) -> Any:
    """`x.isin(values)`, which is missing where x is."""
    found = x.isin(values.dropna() if isinstance(values, pd.Series) else values)
    return found.astype("boolean").mask(x.isna()) if x.hasnans else found


def is_among(x: Any, items: Any) -> Any:
    """`x %in% items`."""
    return isin(x, items if isinstance(items, pd.Series | list) else np.ravel(items))


def call_method(name: str, column: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a method, which must mean the same on categories as on the text of new rows."""
    if isinstance(getattr(column, "dtype", None), pd.CategoricalDtype):
        if name in ("between", "clip"):
            raise TypeError("to rank the levels of a factor, compare them: I(g >= a & g <= b)")
        if name == "fillna":
            new = [x for x in arguments if x not in column.cat.categories]
            column = column.cat.add_categories(new)
        elif name in ("map", "replace"):
            column = column.astype(column.cat.categories.dtype)
    return attrgetter(name)(column)(*arguments, **keywords)


def call_window(opener: str, count: int, closer: str, x: Any, /, *args: Any, **named: Any) -> Any:
    """`x.opener(...).closer(...)`. The opener gets `count` arguments and the keywords with `_`."""
    opening = {key[1:]: named.pop(key) for key in list(named) if key.startswith("_")}
    return getattr(getattr(x, opener)(*args[:count], **opening), closer)(*args[count:], **named)
