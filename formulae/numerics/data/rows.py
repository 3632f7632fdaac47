"""The rows that a solver works on.

A solver never loops over its data. It hands a function of `Rows` to `total`, and gets the sum of
that function over all the parts of the data: one part in memory, many on a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from formulae.numerics.arrays import Array, IntArray, Selection
from formulae.numerics.data.absorbed import AbsorbedFactor
from formulae.numerics.data.design import Design

Summary = TypeVar("Summary")


class RowSource(Protocol):
    """Rows in one part or in many."""

    @property
    def n_rows(self) -> int:
        """The number of rows in all parts."""

    def total(self, measure: "Callable[[Rows], Summary]") -> Summary:
        """One pass: the sum of `measure` over the parts, as `merge` adds them."""

    def map(self, change: "Callable[[Rows], Rows]") -> "RowSource":
        """The source whose parts are these, changed."""

    def pair(self, other: "RowSource", join: "Callable[[Rows, Rows], Rows]") -> "RowSource":
        """The source whose parts join these with the same rows of another source."""

    def preview(self, size: int) -> "Rows":
        """About `size` rows in memory, for a rough look; not always a fair sample."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A design with the vectors that go with its rows. Weights of None are ones.

    `groups` holds integer codes of clusters or folds, and `start` is the number of rows in
    earlier parts of the source. A row with one of the `frequencies` stands for so many equal
    observations, and its weight is the sum of theirs. Where the response is a share of counted
    `trials`, the weight includes those too. The `absorbed` factors stand beside the design.
    """

    design: Design
    response: Array
    weights: Array | None = None
    offset: Array | None = None
    groups: IntArray | None = None
    start: int = 0
    frequencies: Array | None = field(default=None, kw_only=True)
    trials: Array | None = field(default=None, kw_only=True)
    equations: tuple[Design, ...] = field(default=(), kw_only=True)  # the designs of further ones
    absorbed: tuple[AbsorbedFactor, ...] = field(default=(), kw_only=True)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.design.n_rows

    @property
    def nobs(self) -> int:
        """The number of observations that the rows stand for."""
        return self.n_rows if self.frequencies is None else int(self.frequencies.sum())

    @property
    def unrepeated(self) -> "Rows":
        """One observation of each row, with the weight that it has alone."""
        if self.frequencies is None or self.weights is None:
            return self
        return replace(self, weights=self.weights / self.frequencies, frequencies=None)

    def repeat(self, values: Array) -> Array:
        """A figure for one observation of each row, summed over that row's observations."""
        return values if self.frequencies is None else values * self.frequencies

    def total(self, measure: "Callable[[Rows], Summary]") -> Summary:
        """`measure` of this one part."""
        return measure(self)

    def map(self, change: "Callable[[Rows], Rows]") -> "Rows":
        """These rows, changed."""
        return change(self)

    def pair(self, other: RowSource, join: "Callable[[Rows, Rows], Rows]") -> "Rows":
        """These rows joined with the same rows of another model."""
        return join(self, other.preview(self.n_rows))

    def preview(self, size: int) -> "Rows":
        """Evenly spaced rows, between `size` and twice that many; all, if they are few."""
        step = self.n_rows // size
        return self.take(slice(None, None, step)) if step > 1 and self.n_rows > 256 else self

    @property
    def variables(self) -> list[Array | IntArray]:
        """The response, the design's numbers and the absorbed factors' codes."""
        numbers = (x for subterm in self.design.subterms for x in subterm.numbers)
        return [self.response, *numbers, *(factor.codes for factor in self.absorbed)]

    def take(self, rows: Selection) -> "Rows":
        """Some of the rows."""
        return Rows(
            self.design.take(rows),
            self.response[rows],
            None if self.weights is None else self.weights[rows],
            None if self.offset is None else self.offset[rows],
            None if self.groups is None else self.groups[rows],
            frequencies=None if self.frequencies is None else self.frequencies[rows],
            trials=None if self.trials is None else self.trials[rows],
            equations=tuple(design.take(rows) for design in self.equations),
            absorbed=tuple([factor.take(rows) for factor in self.absorbed]),
        )

    def with_counts(self, successes: Array, failures: Array) -> "Rows":
        """These rows with binomial counts as their response: a share, weighted by its trials.

        A negative count takes the place of its share, for the family to refuse.
        """
        trials = successes + failures
        share = np.divide(successes, trials, out=np.zeros(self.n_rows), where=trials > 0)
        least = np.minimum(successes, failures)
        response = np.where(least < 0, least, share)
        return replace(self, response=response, weights=self.weigh(trials), trials=trials)

    def weigh(self, values: Array) -> Array:
        """Values times their rows' weights."""
        return values if self.weights is None else values * self.weights

    @property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.n_rows if self.weights is None else np.add.reduce(self.weights))

    def linear_predictor(self, coef: Array) -> Array:
        """`X @ coef`, plus the offset."""
        product = self.design @ coef
        return product if self.offset is None else np.add(product, self.offset, out=product)


def weight_totals(rows: Rows) -> tuple[float, float]:
    """The sum of the observations' weights, and of their logarithms."""
    weights = rows.unrepeated.weights
    return rows.total_weight, 0.0 if weights is None else float(rows.repeat(np.log(weights)).sum())


def merge(a: Any, b: Any) -> Any:
    """Add two summaries: tuples entry by entry, all else by `+`, so that lists are joined."""
    if isinstance(a, tuple):
        return tuple(merge(x, y) for x, y in zip(a, b, strict=True))
    return a + b
