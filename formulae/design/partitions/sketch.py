"""A column's distribution, pieced together from a small sketch of each partition.

A sketch is two sets of weighted points. Gauss quadrature nodes have the partition's moments
exactly, so means, variances and orthogonal polynomials lose nothing. A grid of order statistics
gives quantiles, which are exact only if every partition has few distinct values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from formulae.design.frames.distribution import Distribution
from formulae.design.frames.frame import NEEDS_MEMORY
from formulae.errors import DataError
from formulae.numerics.arrays import Array

_Points = tuple[Array, Array]  # values, and how many rows each stands for


@dataclass(frozen=True, eq=False)
class Sketch:
    """One partition's `nodes`, which hold up to a `degree`, and its `grid`."""

    nodes: _Points
    degree: float
    grid: _Points

    @classmethod
    def of(cls, x: Distribution, degree: int, size: int) -> "Sketch":
        """Sketch some values in about `size` points."""
        ordered = x.ordered
        if len(x.distinct) <= size:
            exact = x.distinct, np.diff(ordered.searchsorted(x.distinct, "right"), prepend=0.0)
            return cls(exact, np.inf, exact)
        shifts, norms = x.recurrence(degree + 1)
        roots, vectors = scipy.linalg.eigh_tridiagonal(shifts, norms[1:-1])
        places = np.linspace(0, x.count - 1, size)
        counts = np.diff(np.concatenate(([-0.5], (places[1:] + places[:-1]) / 2, [x.count - 0.5])))
        grid = ordered[places.round().astype(int)], counts
        return cls((np.add(roots, x.mean, dtype=float), x.count * vectors[0] ** 2), degree, grid)


class Sketched(Distribution):
    """The distribution of all the partitions. It notes whether it was asked to approximate."""

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        self._nodes = _pooled([sketch.nodes for sketch in sketches])
        self._grid = _pooled([sketch.grid for sketch in sketches])
        self._degree = min(sketch.degree for sketch in sketches)
        self.approximated = False

    @property
    def values(self) -> Array:
        """Refused: they are not in one place."""
        raise DataError(NEEDS_MEMORY)

    def nodes(self, degree: int) -> _Points:
        """The pooled nodes."""
        if degree > self._degree:
            raise DataError(NEEDS_MEMORY)
        return self._nodes

    @cached_property
    def count(self) -> int:
        """The number of values."""
        return round(float(self._grid[1].sum()))

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return float(self._grid[0][0]), float(self._grid[0][-1])

    @cached_property
    def distinct(self) -> Array:
        """The distinct values or, where they are many, evenly spaced quantiles."""
        if self._degree == np.inf:
            return self._grid[0]
        return np.unique(self.quantiles(np.linspace(0, 1, len(self._grid[0]))))

    def quantiles(
        self, shares: Sequence[float] | Array, within: tuple[float, float] = (-np.inf, np.inf)
    ) -> Array:
        """R's default quantiles of the values that lie `within` some bounds."""
        self.approximated |= self._degree < np.inf
        values, counts = self._grid
        inside = (values >= within[0]) & (values <= within[1])
        return weighted_quantiles(values[inside], counts[inside], shares)


def weighted_quantiles(ordered: Array, counts: Array, shares: Sequence[float] | Array) -> Array:
    """The quantiles of sorted values that each stand for one row or more."""
    ends = np.cumsum(counts)
    ranks = np.column_stack((ends - counts, ends - 1)).ravel()
    return np.asarray(np.interp(np.multiply(shares, ranks[-1]), ranks, ordered.repeat(2)))


def _pooled(parts: Sequence[_Points]) -> _Points:
    values, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts).astype(float)
