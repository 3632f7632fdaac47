"""What we ask of a Dask frame: its columns, its partitions, and sums and maps over them."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import dask
import numpy as np
from dask.dataframe.utils import make_meta

from formulae.design.frame import Frame, library_of
from formulae.errors import DataError
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import quote
from formulae.numerics.rows import merge

_FAN_IN = 4  # summaries that one task merges


def outline(data: Any) -> Frame:
    """A frame with the same columns and no rows."""
    return Frame.of(make_meta(data), hold=False)


def narrowed(data: Any, names: Iterable[str]) -> Any:
    """Some columns, so that no others are read."""
    wanted, labels = set(names), data.columns.tolist()
    return data[[label for label in labels if str(label) in wanted] or labels[:1]]


def with_option(data: Any, given: Any, option: str) -> tuple[Any, str]:
    """A frame on which a per-row option is an expression, and that expression's text."""
    if isinstance(given, str):
        return data, quote(given) if given in outline(data) else given
    if library_of(given) != "dask":
        raise DataError(f"On Dask, {option}= is a column's name, an expression or a Dask Series.")
    return data.assign(**{f"({option})": given}), f"`({option})`"


def shared(value: Any) -> Any:
    """A value as one node of the graph, however many tasks use it."""
    return dask.delayed(_Box(value), traverse=False).value


class _Box:
    """Keeps Dask from looking inside a dataclass."""

    def __init__(self, value: Any) -> None:
        self.value = value


def total(task: Callable[..., Any], inputs: Iterable[Sequence[Any]]) -> Any:
    """Run a task on each of some inputs, and merge the results up a tree."""
    function = shared(task)
    results = [dask.delayed(_call)(function, *arguments) for arguments in inputs]
    while len(results) > 1:
        starts = range(0, len(results), _FAN_IN)
        results = [dask.delayed(_merged)(*results[at : at + _FAN_IN]) for at in starts]
    return results[0].compute()


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _merged(*summaries: Any) -> Any:
    return reduce(merge, summaries)


def lazily(compute: Callable[[Any], Any], data: Any, columns: Sequence[str], weights: Any) -> Any:
    """`compute` of each partition, reading only those of the columns that the frame has."""
    frame = outline(data)
    if isinstance(weights, str):
        data, text = with_option(data, weights, "weights")
        columns = [*columns, *parse_expression(text).columns(frame)]
    elif np.ndim(weights):
        raise DataError("On Dask, weights= for new rows is an expression or a number.")
    meta = compute(make_meta(data))
    return narrowed(data, filter(frame.__contains__, columns)).map_partitions(compute, meta=meta)
