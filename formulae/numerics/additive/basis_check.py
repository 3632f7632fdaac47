"""The basis dimension check: whether the residuals keep a pattern that a smooth cannot follow.

The smooth's range is cut into cells much finer than its knots, and a score test asks whether the
residuals' means differ among them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.distributions import chi2_p_value

_ROWS_A_CELL = 8
_ENOUGH_CELLS = 48


class KnotAxis(NamedTuple):
    """The knots of one margin of a smooth."""

    knots: Array
    cyclic: bool

    def locate(self, cardinal: Array) -> Array:
        """The points at which the cardinal splines have these values; on a cycle, roughly."""
        if not self.cyclic:  # splines reproduce a straight line
            return self.knots[0] + cardinal @ (self.knots - self.knots[0])  # type: ignore[no-any-return]
        turns = np.linspace(0, 2 * math.pi, len(self.knots))
        angles = np.arctan2(cardinal @ np.sin(turns[:-1]), cardinal @ np.cos(turns[:-1]))
        return np.interp(angles % (2 * math.pi), turns, self.knots)

    def cell(self, points: Array, count: int) -> IntArray:
        """The cell of each point, among `count` that share the knots' intervals equally."""
        # Tied points often lie on a knot, and rounding must not part them.
        places = np.linspace(0, len(self.knots) - 1, count + 1)[1:-1] + 1e-5
        return np.interp(places, np.arange(len(self.knots)), self.knots).searchsorted(points)


def positions(design: Design, axes: Sequence[KnotAxis]) -> tuple[IntArray, Array, list[Array]]:
    """From one smooth's columns: the rows that it reaches, its `by` there, and its arguments."""
    basis = design.dense()
    by = basis.sum(axis=1)
    reached = np.flatnonzero(by)
    sizes = [len(axis.knots) - axis.cyclic for axis in axes]
    grid = (basis[reached] / by[reached, None]).reshape(-1, *sizes)
    others = range(1, len(axes) + 1)
    margins = (grid.sum(axis=tuple(j for j in others if j != own)) for own in others)
    return reached, by[reached], [a.locate(m) for a, m in zip(axes, margins, strict=True)]


class Pattern(NamedTuple):
    """The `share` of the residual variance that the cells explain beyond chance."""

    share: float
    p_value: float


@dataclass(frozen=True, eq=False)
class ResidualGrid:
    """A grid over the smooth in some `columns`, with `counts` cells along its `axes`."""

    columns: IntArray
    axes: tuple[KnotAxis, ...]
    counts: tuple[int, ...]

    @classmethod
    def of(cls, columns: IntArray, axes: Sequence[KnotAxis], n_rows: float) -> "ResidualGrid":
        """A grid that is finer than the knots, but not too fine for so many rows."""
        intervals = np.array([len(axis.knots) - 1 for axis in axes])
        finest = max(4 if len(axes) == 1 else 9, _ENOUGH_CELLS / intervals.prod())
        ratio = min(finest, max(2, n_rows / _ROWS_A_CELL / intervals.prod())) ** (1 / len(axes))
        return cls(columns, tuple(axes), tuple(np.ceil(intervals * ratio).astype(int).tolist()))

    def sums(self, working: Rows) -> Array:
        """For each cell: its rows, their score, its square row by row, and its information."""
        reached, by, points = positions(working.design.select(self.columns), self.axes)
        along = [a.cell(x, n) for a, x, n in zip(self.axes, points, self.counts, strict=True)]
        cells = np.ravel_multi_index(along, self.counts)
        size = math.prod(self.counts)
        weights = working.weigh(np.ones(working.n_rows))[reached]
        scores = weights * by * working.response[reached]
        summands = (None, scores, scores**2, weights * by**2)
        return np.array([np.bincount(cells, each, size) for each in summands], float)


def pattern(sums: Array, scale: float) -> Pattern:
    """The test, from a grid's sums."""
    counts, scores, squares, information = sums[:, sums[3] > 0]
    if not len(counts) or not scale > 0:
        return Pattern(math.nan, math.nan)
    # Unequal variances would fool the model's variance, and rare events the empirical one.
    statistic = float(np.sum(scores**2 / np.maximum(squares, scale * information)))
    share = max(0.0, statistic - len(counts)) / float(counts.sum())
    return Pattern(share, float(chi2_p_value(statistic, len(counts))))
