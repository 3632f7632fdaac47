"""What we ask of a Dask frame: its columns, its partitions, and sums and maps over them."""

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import reduce
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask
import numpy as np
from dask.dataframe.utils import make_meta

from formulae.design.frames.frame import Frame, aligned
from formulae.design.frames.matching import folded
from formulae.design.frames.storage import library_of
from formulae.errors import DataError
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import Name
from formulae.numerics.data.rows import merge

_FAN_IN = 4  # summaries that one task merges
SENDING = ContextVar("sending", default=False)  # whether a pickle is a task on its way to a worker


def outline(data: Any) -> Frame:
    """A frame with the same columns and no rows."""
    return Frame.of(make_meta(data), hold=False)


def narrowed(data: Any, names: Iterable[str], vectors: Mapping[str, Any] | None = None) -> Any:
    """The columns that some names may stand for, so that no others are read, and some `vectors`."""
    labels = data.columns.tolist()
    wanted = set(names)
    near = {folded(name) for name in wanted.difference(map(str, labels))}
    data = data[[x for x in labels if str(x) in wanted or folded(str(x)) in near] or labels[:1]]
    for name, vector in (vectors or {}).items():
        # Dask's own assign would shuffle both by their labels, which often repeat.
        meta = make_meta(data).assign(**{name: make_meta(vector)})
        data = data.map_partitions(_with_vector, vector, name, meta=meta)
    return data


def partitions(data: Any) -> list[Any]:
    """The frame's own partitions, each as a task that reads only the frame's columns."""
    # Full optimisation joins files by how few columns are read, so two passes might split the
    # rows differently.
    return list(data.simplify().to_delayed(optimize_graph=False))


def _with_vector(part: Any, vector: Any, name: str) -> Any:
    try:
        return part.assign(**{name: aligned(vector, part.index, name).array})
    except DataError:
        raise _unmatched(name.strip("()")) from None


def _unmatched(option: str) -> DataError:
    return DataError(
        f"{option}= is a Series whose partitions do not match the data's. Make it a column of "
        "the data, and give its name."
    )


def with_option(data: Any, given: Any, option: str) -> tuple[dict[str, Any], str]:
    """The vector, by its hidden name, on which a per-row option is an expression, and its text."""
    if isinstance(given, str):
        return {}, outline(data).spelt(given)
    if library_of(given) != "dask" or not hasattr(given, "divisions") or given.ndim != 1:
        raise DataError(f"On Dask, {option}= is a column's name, an expression or a Dask Series.")
    if data.known_divisions and given.known_divisions and data.divisions != given.divisions:
        within = given.loc[data.divisions[0] : data.divisions[-1]]
        given = within.repartition(divisions=data.divisions, force=True)
    if given.npartitions != data.npartitions:
        raise _unmatched(option)
    return {f"({option})": given}, f"`({option})`"


def names_in(text: str) -> list[str]:
    """Every name in an expression that may be a column's."""
    nodes = (node for node in parse_expression(text).walk() if isinstance(node, Name))
    return [head for node in nodes for head in node.heads]


def shared(value: Any) -> Any:
    """A value as one node of the graph, however many tasks use it."""
    return dask.delayed(Box(value), traverse=False).value


class Box:
    """Keeps Dask from looking inside a value, and tells the value when it is pickled for a task."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self, *arguments: Any) -> Any:
        return self.value(*arguments)

    def __getstate__(self) -> bytes:
        token = SENDING.set(True)
        try:
            return bytes(cloudpickle.dumps(self.value))
        finally:
            SENDING.reset(token)

    def __setstate__(self, state: bytes) -> None:
        self.value = pickle.loads(state)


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
    if isinstance(weights, str):
        columns = [*columns, *names_in(outline(data).spelt(weights))]
    elif np.ndim(weights):
        raise DataError("On Dask, weights= for new rows is an expression or a number.")
    meta = compute(make_meta(data))
    return narrowed(data, columns).map_partitions(Box(compute), meta=meta)
