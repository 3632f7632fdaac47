"""What a transform or a statistic may learn from a column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulae.design.frames.values import extent
from formulae.numerics.arrays import Array, IntArray

_MANY_TO_SORT = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The values that a numeric column takes on the rows that a model uses.

    A transform that learns through the methods, rather than from `values`, also works on data
    too large to gather.
    """

    values: Array

    def __repr__(self) -> str:
        return "a column"

    def nodes(self, degree: int) -> tuple[Array, Array | None]:
        """Points and their counts (None for ones) with the same moments up to `2 * degree + 1`."""
        del degree
        return self.values, None

    @property
    def count(self) -> int:
        """The number of values."""
        return len(self.values)

    @cached_property
    def mean(self) -> float:
        """The mean."""
        points, counts = self.nodes(1)
        return float(np.average(points, weights=counts))

    def variance(self, ddof: float = 1) -> float:
        """The variance, with divisor `count - ddof`."""
        points, counts = self.nodes(1)
        spread = np.average((points - self.mean) ** 2, weights=counts)
        return float(spread * self.count / np.float64(self.count - ddof))

    def recurrence(self, degree: int) -> tuple[list[float], list[float]]:
        """The shifts and norms of the polynomials in z = x - mean that are orthonormal here.

        They follow `norms[k + 1] p[k + 1] = (z - shifts[k]) p[k] - norms[k] p[k - 1]` from
        `p[0] = 1 / norms[0]` (Stieltjes). There must be more distinct values than the degree.
        """
        points, counts = self.nodes(degree)
        z = points - self.mean
        shifts = []
        norms = [float(np.sqrt(self.count))]
        current = np.sqrt(np.ones(len(z)) if counts is None else counts) / norms[0]
        before = np.zeros(len(z))
        for _ in range(degree):
            raised = z * current - norms[-1] * before
            shifts.append(float(raised @ current))
            raised -= shifts[-1] * current
            norms.append(float(np.linalg.norm(raised)))
            before = current
            current = raised / norms[-1]
        return shifts, norms

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return extent(self.values)

    @cached_property
    def ordered(self) -> Array:
        """The values in order."""
        return np.sort(self.values)

    @cached_property
    def distinct(self) -> Array:
        """The distinct values in order."""
        ordered = self.ordered
        return np.compress(np.append(True, ordered[1:] > ordered[:-1]), ordered)

    def quantiles(
        self, shares: Sequence[float] | Array, within: tuple[float, float] = (-np.inf, np.inf)
    ) -> Array:
        """R's default quantiles of the values that lie `within` some bounds."""
        ordered = self.ordered
        first = ordered.searchsorted(within[0])
        last = ordered.searchsorted(within[1], "right")
        return quantiles_of_sorted(ordered[first:last], shares)


def quantiles_of_sorted(ordered: Array, shares: Sequence[float] | Array) -> Array:
    """Quantiles by linear interpolation."""
    place = np.multiply(shares, len(ordered) - 1)
    below = ordered[np.floor(place).astype(int)]
    found: Array = below + (place % 1) * (ordered[np.ceil(place).astype(int)] - below)
    return found


def quantiles_in_place(values: Array, shares: Array) -> Array:
    """The same of values in any order, which are rearranged."""
    if len(values) < _MANY_TO_SORT:
        values.sort()
    else:
        places = shares * (len(values) - 1)
        _select(values, np.union1d(np.floor(places), np.ceil(places)).astype(int))
    return quantiles_of_sorted(values, shares)


def _select(values: Array, ranks: IntArray) -> None:
    """Put the values of some ranks in their places, one at a time: numpy is slow with several."""
    if len(ranks):
        half = len(ranks) // 2
        values.partition(rank := ranks[half])
        _select(values[:rank], ranks[:half])
        _select(values[rank + 1 :], ranks[half + 1 :] - rank - 1)
