"""How a numeric column is put on the scale that a learner works on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from formulae.design.inputs import mean_and_sd
from formulae.numerics.arrays import Array
from formulae.numerics.data.bulk import bulk_extent

_MAX_Z = 1e15  # so that squares fit in float32


@dataclass(frozen=True, eq=False)
class Ranks:
    """A number's place among the distinct training `values`, interpolated between them.

    scikit-learn's trees work in float32 and see no gap below 1e-7. Ranks keep every value apart,
    in any units and over any number of decades.
    """

    values: Array

    @classmethod
    def of(cls, x: Array) -> Self:
        """Learn from a column, which may have missing values."""
        values = np.unique(x[~np.isnan(x)])
        return cls(values if len(values) else np.zeros(1))

    def apply(self, x: Array) -> Array:
        """The ranks, from 0; NaN stays NaN."""
        order = np.argsort(x)  # interpolation is several times as fast on sorted values
        ranks = np.empty(len(x))
        ranks[order] = np.interp(x[order], self.values, np.arange(len(self.values)))
        return np.where(np.isnan(x), np.nan, ranks)

    def value_at(self, rank: float) -> float:
        """The number that has a rank."""
        return float(np.interp(rank, np.arange(len(self.values)), self.values))


@dataclass(frozen=True, eq=False)
class Standardised:
    """Z-scores, once the far values `below` and `above` the others have been pulled in.

    A far value would otherwise set the scale and squeeze the others into a point. Each tail starts
    with the last of the others, and is spread evenly over a length of `reach` beyond it.

    The `origin` is one of the values. Taking it off first is exact, as taking off a mean is not, so
    the scores do not depend on where zero lies.
    """

    below: Array
    above: Array
    reach: float
    origin: float
    center: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, x: Array) -> Self:
        """Learn from a column."""
        values = np.unique(x)
        origin = values[len(values) // 2]
        values = values - origin
        low, high = bulk_extent(values)
        unscaled = cls(
            values[values <= low][::-1], values[values >= high], (high - low) / 2, origin
        )
        center, scale = mean_and_sd(unscaled.pulled_in(np.sort(x)))  # the same in any order
        return replace(unscaled, center=center, scale=scale)

    @property
    def has_far_values(self) -> bool:
        """Whether anything is pulled in."""
        return len(self.below) > 1 or len(self.above) > 1

    def apply(self, x: Array) -> Array:
        """The z-scores."""
        return np.clip((self.pulled_in(x) - self.center) / self.scale, -_MAX_Z, _MAX_Z)

    def pulled_in(self, x: Array) -> Array:
        """Distances from the origin, with the far ones shortened."""
        x = x - self.origin
        for sign, tail in ((-1, self.below), (1, self.above)):
            if len(tail) > 1:
                beyond = np.interp(sign * x, sign * tail, np.linspace(0, self.reach, len(tail)))
                x = np.where(beyond > 0, tail[0] + sign * beyond, x)
        return x
