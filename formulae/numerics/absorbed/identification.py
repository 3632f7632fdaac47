"""What the rows leave undetermined about absorbed effects, and a convention that settles it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formulae.numerics.absorbed.tables import connected_sets, pair_table
from formulae.numerics.absorbed.within import partial_out
from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import add_effects, blocks
from formulae.numerics.data.rows import Rows, RowSource

_MAGNIFICATION = 1e5  # a miss of more than its inverse, in a generic vector, is not rounding


@dataclass(frozen=True, eq=False)
class Identification:
    """A `null_direction` for the effects that goes with the coefficients', as in `Estimates`.

    In the `normalised` effects, the first level of each later factor is zero in each set of levels
    that the rows connect with the first factor's. That makes `n_references` zeros. An effect that
    has no rows to go by is NaN.
    """

    null_direction: Array
    normalised: Array
    n_references: int

    @classmethod
    def of(cls, source: RowSource, effects: Array, direction: Array | None) -> "Identification":
        """That of some effects, beside coefficients that have a null `direction`."""
        factors = source.preview(1).absorbed
        places = [place for _, _, place in blocks(factors)]
        generic = np.random.default_rng(0).uniform(1, 2, len(effects)) * _MAGNIFICATION
        for block, extremes in zip(places, source.total(_extremes), strict=True):
            generic[block] /= np.ptp(extremes) or 1
        within = partial_out(source.map(partial(_generic_response, generic, direction)))
        null_direction = generic - within.effects_of(np.ones(1))

        normalised = np.where(within.equations.diagonal > 0, effects, np.nan)
        first = normalised[: factors[0].n_levels]
        n_references = 0
        for place in range(1, len(factors)):
            own = normalised[within.equations.place_of(place)][: factors[place].n_levels]
            first_sets, sets = connected_sets(source.total(partial(_links, place)))
            distinct, references = np.unique(sets, return_index=True)
            shifts = np.zeros(len(first) + len(own))
            shifts[distinct] = own[references]
            n_references += int(np.isfinite(own[references]).sum())
            own -= shifts[sets]
            first += shifts[first_sets]
        return cls(null_direction, normalised, n_references)


def _extremes(rows: Rows) -> tuple[list[float], ...]:
    columns = (numbers for _, numbers, _ in blocks(rows.absorbed))
    return tuple([1.0] if x is None or not len(x) else [x.min(), x.max()] for x in columns)


def _generic_response(effects: Array, coef: Array | None, rows: Rows) -> Rows:
    response = np.zeros(rows.n_rows) if coef is None else rows.design @ coef
    add_effects(response, rows.absorbed, effects)
    return replace(rows, design=rows.design.select(np.arange(0)), response=response, offset=None)


def _links(place: int, rows: Rows) -> Any:
    first, other = (replace(rows.absorbed[x], slopes=()) for x in (0, place))
    return pair_table(first, other, rows.weights)
