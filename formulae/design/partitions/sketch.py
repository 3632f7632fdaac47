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
from formulae.design.frequencies import Counted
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
        if len(x.distinct) <= size:
            if isinstance(x, Counted):
                exact = x.points, x.counts
            else:
                ends = x.ordered.searchsorted(x.distinct, "right")
                exact = x.distinct, np.diff(ends, prepend=0.0)
            return cls(exact, np.inf, exact)
        shifts, norms = x.recurrence(degree + 1)
        roots, vectors = scipy.linalg.eigh_tridiagonal(shifts, norms[1:-1])
        places = np.linspace(0, x.count - 1, size)
        counts = np.diff(np.concatenate(([-0.5], (places[1:] + places[:-1]) / 2, [x.count - 0.5])))
        grid = x.quantiles(places.round() / (x.count - 1)), counts
        return cls((np.add(roots, x.mean, dtype=float), x.count * vectors[0] ** 2), degree, grid)


class Sketched(Counted):
    """The distribution of all the partitions. It notes whether it was asked to approximate."""

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        super().__init__(*_joined([sketch.grid for sketch in sketches]))
        self._nodes = Counted(*_joined([sketch.nodes for sketch in sketches]))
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
        return self._nodes.nodes(degree)

    @cached_property
    def distinct(self) -> Array:
        """The distinct values or, where they are many, evenly spaced quantiles."""
        if self._degree == np.inf:
            return self.points
        return np.unique(self.quantiles(np.linspace(0, 1, len(self.points))))

    def quantiles(
        self, shares: Sequence[float] | Array, within: tuple[float, float] = (-np.inf, np.inf)
    ) -> Array:
        """R's default quantiles of the values that lie `within` some bounds."""
        self.approximated |= self._degree < np.inf
        return super().quantiles(shares, within)


def _joined(parts: Sequence[_Points]) -> _Points:
    values, counts = zip(*parts, strict=True)
    return np.concatenate(values), np.concatenate(counts)
