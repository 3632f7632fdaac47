"""Rows in many partitions, behind the interface that solvers use for rows in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from formulae.design.partitions.frames import total
from formulae.numerics.data.rows import Rows, RowSource, Summary


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """`build` makes the rows of a part from one entry of `inputs`, on whichever worker has it.

    `sample` is a few rows from all over, and `known` holds totals that have been found already.
    """

    build: Callable[..., Rows]
    inputs: list[tuple[Any, ...]]
    n_rows: int
    sample: Callable[[], Rows]
    known: dict[Any, Any] = field(default_factory=dict)

    def total(self, measure: Callable[[Rows], Summary]) -> Summary:
        """One pass over the partitions, unless the answer is known."""
        known = (answer for function, answer in self.known.items() if function is measure)
        task = partial(_then, self.build, measure)
        found: Summary = next(known, None) or total(task, self.inputs)
        return found

    def map(self, change: Callable[[Rows], Rows]) -> "PartitionedRows":
        """The same partitions, changed as they are read."""
        build, sample = (partial(_then, first, change) for first in (self.build, self.sample))
        return PartitionedRows(build, self.inputs, self.n_rows, sample)

    def pair(self, other: RowSource, join: Callable[[Rows, Rows], Rows]) -> "PartitionedRows":
        """Each partition joined with the same one of another model."""
        assert isinstance(other, PartitionedRows)
        inputs = [a + b for a, b in zip(self.inputs, other.inputs, strict=True)]
        build = partial(_joined, self.build, other.build, len(self.inputs[0]), join)
        sample = partial(_joined, self.sample, other.sample, 0, join)
        return PartitionedRows(build, inputs, self.n_rows, sample)

    def preview(self, size: int) -> Rows:
        """Some of the sample."""
        return self.sample().preview(size)


def _then(first: Callable[..., Rows], second: Callable[[Rows], Any], *inputs: Any) -> Any:
    return second(first(*inputs))


def _joined(
    a: Callable[..., Rows],
    b: Callable[..., Rows],
    split: int,
    join: Callable[[Rows, Rows], Rows],
    *inputs: Any,
) -> Rows:
    return join(a(*inputs[:split]), b(*inputs[split:]))
