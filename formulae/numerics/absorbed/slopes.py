"""Make each level's slopes orthogonal to its intercept and to each other, by Gram and Schmidt.

The span stays as it is, and a factor's own cross-products become diagonal.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear.triangular import ALIASED


class _Step(NamedTuple):
    """Take a multiple of an `earlier` column of a factor from a later one. Column 0 is the ones."""

    factor: int
    column: int
    earlier: int
    multiples: Array


@dataclass(frozen=True, eq=False)
class Orthogonalisation:
    """The steps that do it."""

    steps: tuple[_Step, ...] = ()

    @classmethod
    def of(cls, source: RowSource) -> "Orthogonalisation":
        """Learn it from weighted rows. A slope that a level cannot estimate becomes zero there."""
        steps: list[_Step] = []

        def take(step: _Step) -> RowSource:
            steps.append(step)
            return source.map(cls((step,)).apply)

        for place, factor in enumerate(source.preview(1).absorbed):
            for column in range(1, 1 + len(factor.slopes)):
                original = source.total(partial(_products, place, column, column))[0]
                # The second round removes what rounding left, which a far origin makes large.
                for earlier in 2 * list(range(column)):
                    cross, squares = source.total(partial(_products, place, column, earlier))
                    source = take(
                        _Step(place, column, earlier, cross / np.where(squares > 0, squares, 1))
                    )
                left = source.total(partial(_products, place, column, column))[0]
                is_lost = left <= ALIASED**2 * original
                source = take(_Step(place, column, column, is_lost.astype(float)))
        return cls(tuple(steps))

    def apply(self, rows: Rows) -> Rows:
        """The rows with orthogonal slopes."""
        factors = list(rows.absorbed)
        for place, column, earlier, multiples in self.steps:
            factor = factors[place]
            slopes = list(factor.slopes)
            part = multiples.take(factor.codes) * (slopes[earlier - 1] if earlier else 1)
            slopes[column - 1] = slopes[column - 1] - part
            factors[place] = replace(factor, slopes=tuple(slopes))
        return replace(rows, absorbed=tuple(factors)) if self.steps else rows

    def to_original(self, effects: Array, starts: list[int]) -> Array:
        """Effects of the orthogonal slopes as those of the original. Factors begin at `starts`."""
        effects = effects.copy()
        for place, column, earlier, multiples in reversed(self.steps):
            levels = starts[place] + np.arange(len(multiples))
            later = effects[..., levels + column * len(levels)]
            effects[..., levels + earlier * len(levels)] -= multiples * later
        return effects

    def gradients(self, original: Array, starts: list[int]) -> Array:
        """Gradients in the effects of the orthogonal slopes, from those in the original ones."""
        found = original.copy()
        for place, column, earlier, multiples in self.steps:
            levels = starts[place] + np.arange(len(multiples))
            part = multiples * found[:, levels + earlier * len(levels)]
            found[:, levels + column * len(levels)] -= part
        return found


def _products(place: int, column: int, earlier: int, rows: Rows) -> tuple[Array, Array]:
    factor = rows.absorbed[place]
    columns = None, *factor.slopes
    other = columns[earlier]
    return factor.sums(rows.weights, columns[column], other), factor.sums(
        rows.weights, other, other
    )
