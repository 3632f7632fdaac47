"""Factors that are absorbed: they stay as codes, and never become columns of the design.

Their dummies, and the dummies' products with any slopes, form a matrix D. A vector of `effects` has
an entry for each column of D: factor by factor, the levels' intercepts and then each slope.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray, Selection
from formulae.numerics.data.design import Coding, Design, Subterm
from formulae.numerics.threads import on_blocks

_BLOCK_ROWS = 32_768


@dataclass(frozen=True, eq=False)
class AbsorbedFactor:
    """Each row's level, and the numbers in which each level has a slope of its own."""

    codes: IntArray
    n_levels: int
    slopes: tuple[Array, ...] = ()

    @property
    def width(self) -> int:
        """The number of its effects."""
        return self.n_levels * (1 + len(self.slopes))

    def take(self, rows: Selection) -> "AbsorbedFactor":
        """The factor on some rows."""
        return AbsorbedFactor(self.codes[rows], self.n_levels, tuple(x[rows] for x in self.slopes))

    def sums(self, *vectors: Array | None) -> Array:
        """The sum in each level of the product of some vectors, where None stands for ones."""
        if len(self.codes) < _BLOCK_ROWS:
            return np.asarray(np.bincount(self.codes, product(*vectors), self.n_levels), float)
        found: Any = np.zeros(self.n_levels)
        step = max(8 * _BLOCK_ROWS, 2 * self.n_levels)
        for start in range(0, len(self.codes), step):
            codes = self.codes[start : start + step]
            values = product(*(x[start : start + step] for x in vectors if x is not None))
            # A sparse column adds up its repeated entries faster than bincount, and frees the GIL.
            ends = np.array([0, len(codes)], np.int32)
            entries = np.ones(len(codes)) if values is None else values, codes, ends
            found += scipy.sparse.csc_array(entries, (self.n_levels, 1)) @ np.ones(1)
        return np.asarray(found)


def product(*vectors: Array | None) -> Array | None:
    """The product of some vectors, where None stands for ones."""
    found = None
    for vector in vectors:
        if vector is not None:
            found = vector if found is None else found * vector
    return found


def blocks(
    factors: Sequence[AbsorbedFactor],
) -> Iterator[tuple[AbsorbedFactor, Array | None, slice]]:
    """Each intercept or slope: its factor, its numbers (None for ones) and its place in D."""
    start = 0
    for factor in factors:
        for numbers in (None, *factor.slopes):
            yield factor, numbers, slice(start, start + factor.n_levels)
            start += factor.n_levels


def add_effects(values: Array, factors: Sequence[AbsorbedFactor], effects: Array) -> Array:
    """Add `D @ effects` to some values, in place."""

    def add(rows: slice) -> None:
        for factor, numbers, place in blocks(factors):
            found = effects[place].take(factor.codes[rows], mode="wrap")  # which checks no bounds
            values[rows] += found if numbers is None else found * numbers[rows]

    on_blocks(add, len(values), 2 * _BLOCK_ROWS)
    return values


def dummies(factors: Sequence[AbsorbedFactor]) -> Design:
    """D, as a design."""
    subterms = tuple(
        Subterm(
            np.r_[place],
            () if numbers is None else (numbers,),
            factor.codes,
            Coding(factor.n_levels, np.arange(factor.n_levels)),
        )
        for factor, numbers, place in blocks(factors)
    )
    return Design(subterms, len(factors[0].codes), sum(factor.width for factor in factors))


def level_values(factor: AbsorbedFactor, values: Array | IntArray) -> list[Array | None]:
    """Each level's one value, or NaN if it has no rows; None if any level has several."""
    table = np.full(factor.n_levels, np.nan)
    for start in range(0, len(values), _BLOCK_ROWS):
        codes = factor.codes[start : start + _BLOCK_ROWS]
        own = values[start : start + _BLOCK_ROWS]
        known = table.take(codes)
        if len(new := np.flatnonzero(known != own)):
            table[codes[new]] = own[new]
            if not (np.isnan(known[new]).all() and np.array_equal(table[codes[new]], own[new])):
                return [None]
    return [table]


def is_constant(parts: Sequence[Array | None]) -> bool:
    """Whether each level has one value in all the parts of the data, given their `level_values`."""
    tables = [table for table in parts if table is not None]
    return len(tables) == len(parts) and not (np.fmin.reduce(tables) < np.fmax.reduce(tables)).any()
