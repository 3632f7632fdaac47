"""The design Z of random effects, and the entries of `Z'WZ` that its factorisation touches.

A row has one level of each grouping factor, so a factor's own part of `Z'WZ` is a small block for
each level. The widest factor is eliminated block by block. That leaves the blocks of any factor in
which it is nested apart, so that one can go next, and so on: these are the stages. The factors
that remain are crossed with them, and fill a dense matrix.

A symmetric matrix on this pattern is one vector: each stage's blocks, then its edges to later
effects, and last the dense matrix. Only lower triangles are used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design

MAX_CROSSED = 5_000  # effects in the dense matrix, of whose size a search holds up to 20
MAX_PAIRS = 80_000_000
_BLAS_GAIN = 200  # multiplications in a dense product that take as long as one in a sparse one


class Grouped(NamedTuple):
    """A grouping factor's part of Z: each row's level, and a row of `columns` for each effect."""

    codes: IntArray
    n_levels: int
    columns: Array

    @property
    def size(self) -> int:
        """The number of effects, over all the levels."""
        return self.n_levels * len(self.columns)

    def times(self, effects: Array) -> Array:
        """Each row's sum of its level's effects, or of each set of them. Level -1 has none."""
        padded = np.concatenate((effects, np.zeros((*effects.shape[:-1], 1))), axis=-1)
        sums: Array = np.einsum("...ai,ai->...i", padded.take(self.codes, axis=-1), self.columns)
        return sums

    def parents_in(self, other: "Grouped") -> IntArray | None:
        """The level of another factor that holds each level of this one, if this one is nested."""
        parents = np.zeros(self.n_levels, np.intp)
        parents[self.codes] = other.codes
        return parents if np.array_equal(parents[self.codes], other.codes) else None


@dataclass(frozen=True, eq=False)
class Stage:
    """A factor that is eliminated level by level, whose entries begin at `offset`.

    An edge joins one of its `levels` to one of the later effects, its `ends`. Edges are sorted.
    """

    factor: int
    width: int
    n_levels: int
    offset: int
    levels: IntArray
    ends: IntArray

    @property
    def middle(self) -> int:
        """Where its blocks end and its edges begin."""
        return self.offset + self.width**2 * self.n_levels

    @property
    def stop(self) -> int:
        """Where its entries end."""
        return self.middle + self.width * len(self.ends)

    @cached_property
    def bounds(self) -> IntArray:
        """Where each level's edges begin, and where the last level's end."""
        return np.append(0, np.bincount(self.levels, minlength=self.n_levels).cumsum())

    def blocks(self, values: Array) -> Array:
        """A view of the blocks, with the level as the last axis."""
        return values[self.offset : self.middle].reshape(self.width, self.width, -1)

    def edges(self, values: Array) -> Array:
        """A view of the edges, with a row for each of the factor's effects."""
        return values[self.middle : self.stop].reshape(self.width, -1)

    def coupling(self, edges: Array, size: int) -> "scipy.sparse.csr_array":
        """Values on the edges, as a matrix from this factor's effects to all `size` effects."""
        starts = self.bounds[:-1] + len(self.ends) * np.arange(self.width)[:, None]
        entries = edges.ravel(), np.tile(self.ends, self.width), np.append(starts, edges.size)
        return scipy.sparse.csr_array(entries, shape=(self.width * self.n_levels, size))


class EdgePairs(NamedTuple):
    """Each edge with itself and its level's earlier edges, and the entries that join their ends.

    The edges are taken in the `order` of their ends, so that successive entries lie close together.
    """

    order: IntArray
    bounds: IntArray
    partners: IntArray
    places: IntArray


def _slices(factors: Sequence[Grouped], order: Sequence[int]) -> dict[int, slice]:
    """Where each of some factors' effects lie, if they are put one after another."""
    ends = list(accumulate((factors[f].size for f in order), initial=0))
    return dict(zip(order, map(slice, ends, ends[1:]), strict=True))


class Structure:
    """Z, for some grouping factors. Use `split` and `join` to read or make a vector of effects."""

    def __init__(self, factors: Sequence[Grouped]) -> None:
        self.factors = tuple(factors)
        widest, *others = sorted(range(len(factors)), key=lambda f: -factors[f].size)
        parents = {f: factors[widest].parents_in(factors[f]) for f in others}
        chain = [widest]
        for f in others:
            if parents[f] is not None and factors[chain[-1]].parents_in(factors[f]) is not None:
                chain.append(f)
        self.crossed = _slices(factors, [f for f in others if f not in chain])
        self.n_crossed = sum(factors[f].size for f in self.crossed)
        if self.n_crossed > MAX_CROSSED:
            raise DataError(
                f"The factors that are crossed with the widest have {self.n_crossed:,} random "
                f"effects, and the limit is {MAX_CROSSED:,}. Drop their slopes, or merge levels."
            )
        self.order = [*chain, *self.crossed]
        self.slices = _slices(factors, self.order)
        self.size = sum(factor.size for factor in factors)
        # Rows that share all their levels are summed first, where that is known at no cost.
        self._is_nested = all(each is not None for each in parents.values())
        self._codes = [factor.codes.astype(np.intp, copy=False) for factor in factors]
        if self._is_nested:
            own = np.arange(factors[widest].n_levels)
            self._codes = [np.asarray(parents.get(f, own)) for f in range(len(factors))]
        self.stages: list[Stage] = []
        for f in chain:
            self.stages.append(self._stage(f))
        self.n_entries = self.stages[-1].stop + self.n_crossed**2

    def _effects(self, f: int) -> IntArray:
        """The places in a vector of effects that each cell of rows has for one factor."""
        factor = self.factors[f]
        starts = self.slices[f].start + factor.n_levels * np.arange(len(factor.columns))
        places: IntArray = starts[:, None] + self._codes[f]
        return places

    def _stage(self, f: int) -> Stage:
        later = self.order[len(self.stages) + 1 :]
        keys = [(self._codes[f] * self.size + self._effects(g)).ravel() for g in later]
        found = np.sort(np.concatenate([np.zeros(0, np.intp), *keys]))
        levels, ends = np.divmod(found[np.diff(found, prepend=-1) > 0], self.size)
        offset = self.stages[-1].stop if self.stages else 0
        factor = self.factors[f]
        return Stage(f, len(factor.columns), factor.n_levels, offset, levels, ends)

    def _places(self, later: IntArray, earlier: IntArray) -> IntArray:
        """Where the entries that join some pairs of effects are kept."""
        first = self.size - self.n_crossed
        places: IntArray = later * self.n_crossed + earlier
        places += self.stages[-1].stop - first * (self.n_crossed + 1)
        for stage in self.stages:
            own = self.slices[stage.factor]
            if earlier.min() >= own.stop:
                continue
            chosen = np.flatnonzero((own.start <= earlier) & (earlier < own.stop))
            effect, level = np.divmod(earlier[chosen] - own.start, stage.n_levels)
            ends = later[chosen]
            row = (ends - own.start) // stage.n_levels
            found = stage.offset + (row * stage.width + effect) * stage.n_levels + level
            outer = np.flatnonzero(ends >= own.stop)
            keys = stage.levels * self.size + stage.ends
            edge = keys.searchsorted(level[outer] * self.size + ends[outer])
            found[outer] = stage.middle + effect[outer] * len(keys) + edge
            places[chosen] = found
        return places

    @cached_property
    def pairs(self) -> list[EdgePairs | None]:
        """Each stage's pairs of edges; None if it has none, or if a dense product is cheaper."""
        found: list[EdgePairs | None] = []
        for stage in self.stages:
            order = stage.ends.argsort(kind="stable")
            firsts = stage.bounds[stage.levels[order]]
            counts = order + 1 - firsts
            n_pairs = int(counts.sum())
            cells = stage.n_levels * self.n_crossed
            is_cheaper = cells * (1 + self.n_crossed / _BLAS_GAIN) <= 2 * n_pairs
            fits = stage.width * cells <= MAX_PAIRS
            if stage is self.stages[-1] and fits and (is_cheaper or n_pairs > MAX_PAIRS):
                found.append(None)
                continue
            if n_pairs > MAX_PAIRS:
                raise DataError(
                    f"The levels of the widest factor join {n_pairs:,} pairs of crossed random "
                    f"effects, and the limit is {MAX_PAIRS:,}. Drop slopes, or merge levels."
                )
            bounds = np.append(0, counts.cumsum())
            partners = np.arange(n_pairs) + (firsts - bounds[:-1]).repeat(counts)
            places = self._places(stage.ends[order].repeat(counts), stage.ends[partners])
            found.append(EdgePairs(order, bounds, partners, places))
        return found

    @cached_property
    def _products(self) -> list[tuple[Array, Array, IntArray]]:
        """Each pair of columns, with the entry to which each cell of rows adds their product."""
        columns = [
            each
            for f in self.order
            for each in zip(self.factors[f].columns, self._effects(f), strict=True)
        ]
        return [
            (left, right, self._places(later, earlier))
            for (left, earlier), (right, later) in combinations_with_replacement(columns, 2)
        ]

    def crossproducts(self, weights: Array | None) -> Array:
        """`Z'WZ`, on the pattern."""
        widest = self.factors[self.order[0]]
        values = np.zeros(self.n_entries)
        for left, right, places in self._products:
            product = left * right if weights is None else left * right * weights
            if self._is_nested:
                product = np.asarray(np.bincount(widest.codes, product, widest.n_levels), float)
            np.add.at(values, places, product)
        return values

    def row_forms(self, values: Array) -> Array:
        """The diagonal of `Z M Z'`, for a symmetric M on the pattern."""
        cells = self.factors[self.order[0]].codes
        forms = np.zeros(len(cells))
        for left, right, places in self._products:
            entries = values[places] * (1 if left is right else 2)
            forms += left * right * (entries[cells] if self._is_nested else entries)
        return forms

    def dense(self, values: Array) -> Array:
        """A view of the crossed factors' matrix."""
        return values[self.stages[-1].stop :].reshape(self.n_crossed, self.n_crossed)

    def split(self, effects: Array) -> list[Array]:
        """Views of a vector of effects, or of a stack of them: by factor, effect and level."""
        return [
            effects[..., self.slices[f]].reshape(
                *effects.shape[:-1], len(factor.columns), factor.n_levels
            )
            for f, factor in enumerate(self.factors)
        ]

    def join(self, parts: Sequence[Array]) -> Array:
        """The inverse of `split`."""
        return np.concatenate([parts[f].reshape(*parts[f].shape[:-2], -1) for f in self.order], -1)

    def times(self, effects: Array) -> Array:
        """`Z @ effects`."""
        parts = zip(self.factors, self.split(effects), strict=True)
        return reduce(np.add, (factor.times(own) for factor, own in parts))

    def transpose_times(self, vector: Array) -> Array:
        """`Z' @ vector`."""
        factors = (self.factors[f] for f in self.order)
        return np.concatenate(
            [np.bincount(x.codes, z * vector, x.n_levels) for x in factors for z in x.columns]
        )

    def against(self, design: Design, weights: Array | None) -> Array:
        """`X'WZ`."""
        out = np.empty((design.n_columns, self.size))
        for factor, own in zip(self.factors, self.split(out), strict=True):
            for effect, column in enumerate(factor.columns):
                weighted = column if weights is None else column * weights
                for subterm in design.subterms:
                    values = subterm.times(weighted)
                    if subterm.coding is None:
                        sums = np.asarray(np.bincount(factor.codes, values, factor.n_levels), float)
                    else:
                        cells, coding = subterm.factor
                        keys = np.multiply(cells, factor.n_levels, dtype=np.intp) + factor.codes
                        table = np.bincount(keys, values, coding.n_cells * factor.n_levels)
                        sums = coding.fold(np.asarray(table, float).reshape(coding.n_cells, -1))
                    own[subterm.columns, effect] = sums
        return out


def with_new_rows(fitted: Sequence[Grouped], new: Sequence[Grouped]) -> list[Grouped]:
    """Factors with further rows, whose unknown levels are added so that nesting is kept."""
    codes: dict[int, IntArray] = {}
    for f in sorted(range(len(fitted)), key=lambda f: fitted[f].n_levels):
        is_unknown = new[f].codes < 0
        outer = [own for g, own in codes.items() if fitted[f].parents_in(fitted[g]) is not None]
        keys = np.column_stack([new[f].codes, *outer])[is_unknown]
        codes[f] = new[f].codes.copy()
        codes[f][is_unknown] = fitted[f].n_levels + np.unique(keys, axis=0, return_inverse=True)[1]
    return [
        Grouped(
            np.concatenate((own.codes, codes[f])),
            max(own.n_levels, int(codes[f].max()) + 1),
            np.hstack((own.columns, new[f].columns)),
        )
        for f, own in enumerate(fitted)
    ]
