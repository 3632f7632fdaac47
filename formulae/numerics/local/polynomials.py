"""Local polynomial regression, computed exactly at any targets.

Neighbouring targets form a block, which shares one set of monomials about its centre. The sums
that all their normal equations need are then one product: weights (targets by rows) times
monomials (rows by powers). A target whose equations are ill conditioned is solved alone, by SVD.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.copies import copies_among, multiplicity
from formulae.numerics.linear.triangular import norms
from formulae.numerics.local.points import distances, distinct, work_of_pairs
from formulae.numerics.local.windows import GaussianWindow, Tricube, weights_at
from formulae.numerics.threads import blas_threads_for, on_each, threads_for_rows

_TARGETS = 48
_ROWS = 1024  # a tile of weights that stays in the cache
_THREADED_ROWS = 4096  # on smaller tiles, threads wait for the interpreter
_BATCH = 64 * _TARGETS
_WELL_CONDITIONED = 1e-7  # the least eigenvalue of scaled equations that keeps nine digits
_SINGULAR = 1e-12
_CANCELLED = 1e-9


class LocalFits(NamedTuple):
    """At each target: the fit, its variance per unit of noise, and a row's leverage per weight."""

    value: Array
    variance: Array
    leverage: Array


@dataclass(frozen=True, eq=False)
class Smoother:
    """Rows, with the window and the degree of the polynomial that is fitted around a target.

    Points of one column are sorted. The response is held less its `level`. `trust` holds the
    robustness weights, which unlike `weights` say nothing of their variance. The polynomial is in
    the `sloped` columns; the others, which indicate levels, only count in distances. Where rows
    were `merged`, the `unmerged` points still set the windows. Where rows have copies, which share
    their noise, `copies` is the weight of a row with all its copies over its own.
    """

    points: Array
    response: Array
    weights: Array
    level: float
    window: Tricube | GaussianWindow
    degree: int
    sloped: BoolArray
    trust: Array | None = None
    unmerged: Array | None = None
    copies: Array | None = None

    @classmethod
    def of(
        cls,
        points: Array,
        response: Array,
        weights: Array | None,
        window: Tricube | GaussianWindow,
        degree: int,
        sloped: BoolArray,
    ) -> Self:
        """The smoother of rows in any order."""
        order: Any = np.argsort(points[:, 0]) if points.shape[1] == 1 else slice(None)
        weights = np.ones(len(points)) if weights is None else weights[order]
        level = float(response.mean())
        points = np.ascontiguousarray(points[order])
        return cls(points, response[order] - level, weights, level, window, degree, sloped)

    def with_copies(self) -> Self:
        """The smoother that knows which rows are copies. Rows of levels alone never are."""
        labels = copies_among(self.points, self.response) if self.sloped.any() else None
        return self if labels is None else replace(self, copies=multiplicity(labels, self.weights))

    def merged(self) -> Self:
        """Nearly the same smoother on fewer rows, if it has one column.

        Each run of rows that is tiny beside the windows around it becomes its weighted mean. No
        run has much of the data, so a tight cluster keeps its shape.
        """
        if self.points.shape[1] > 1:
            return self
        x = self.points[:, 0]
        weights, trust = self._weights_and_trust
        radii = self.window.radii(self.points, self.points)
        steps = np.clip(np.diff(x, prepend=x[0]) / radii, 1 / len(x), 1)
        runs_in_radius = 4 * math.sqrt(len(x))  # so that the error falls as standard errors do
        starts = np.flatnonzero(np.diff(np.floor(steps.cumsum() * runs_in_radius), prepend=-1))
        # Measured from each run's first row, the mean of tied rows is exact.
        gaps = x - x[starts].repeat(np.diff(starts, append=len(x)))
        shares = weights if trust is None else weights * trust
        parts = (1.0, 1.0 if trust is None else trust, gaps, self.response)
        sums = np.array([np.add.reduceat(shares * part, starts) for part in parts])
        kept = sums[0] > 0
        total, trusted, along, response = sums[:, kept]
        # A run keeps both its share in a fit, weight × trust, and in a variance, weight × trust².
        return replace(
            self,
            points=(x[starts[kept]] + along / total)[:, None],
            response=response / total,
            weights=total * (total / trusted),
            trust=None if trust is None else trusted / total,
            unmerged=self.points,
            copies=None,
        )

    @cached_property
    def _weights_and_trust(self) -> tuple[Array, Array | None]:
        """Copies add to a row's share in a fit, as trust does, but not to its precision."""
        if self.copies is None:
            return self.weights, self.trust
        trust = self.copies if self.trust is None else self.copies * self.trust
        return self.weights / self.copies, trust

    @cached_property
    def _powers(self) -> "_Powers":
        return _powers(tuple(np.flatnonzero(self.sloped).tolist()), self.degree)

    def at(self, targets: Array, tick: Callable[[], None] = lambda: None) -> LocalFits:
        """The fits at some targets."""
        targets, places = distinct(targets)
        order = np.arange(len(targets))
        if targets.shape[1] > 1 and len(targets) > _TARGETS:
            order = scipy.spatial.KDTree(targets).indices
        found = np.empty((3, len(targets)))
        with blas_threads_for(_TARGETS):
            for start in range(0, len(targets), _BATCH):
                batch = order[start : start + _BATCH]
                found[:, batch] = self._solve(targets[batch], tick)
        found[0] += self.level
        return LocalFits(*found[:, places])

    def _solve(self, targets: Array, tick: Callable[[], None]) -> Array:
        points = self.points if self.unmerged is None else self.unmerged
        radii = self.window.radii(points, targets)
        blocks = [slice(start, start + _TARGETS) for start in range(0, len(targets), _TARGETS)]
        work = work_of_pairs(targets, self.points)
        tile_rows = _THREADED_ROWS if threads_for_rows(work) > 1 else _ROWS
        parts = on_each(lambda at: self._sums(targets[at], radii[at], tile_rows), blocks, work)
        tick()
        basis, sums, squared_sums = map(np.vstack, zip(*parts, strict=True))
        pairs = self._powers.pairs
        gram = sums[:, pairs]
        right = sums[:, -len(pairs) :]
        lengths = np.sqrt(np.maximum(gram.diagonal(axis1=1, axis2=2), 1e-140))
        values, vectors = np.linalg.eigh(gram / lengths[:, :, None] / lengths[:, None, :])
        rotated = np.einsum("tji,tj->ti", vectors, basis / lengths)
        coef = np.einsum("tij,tj->ti", vectors, rotated / np.maximum(values, _SINGULAR)) / lengths
        spread = np.einsum("tij,tj->ti", squared_sums[:, pairs], coef)
        found = np.array([np.einsum("ti,ti->t", coef, x) for x in (right, spread, basis)])
        found[2] *= self.window.weights(np.zeros((len(radii), 1)), radii)[:, 0]
        # Far from its rows, a target's variance is a small difference of large sums.
        magnitude = np.einsum("ti,tij,tj->t", abs(coef), abs(squared_sums[:, pairs]), abs(coef))
        is_unstable = (values[:, 0] < _WELL_CONDITIONED) | (found[1] < _CANCELLED * magnitude)
        for place in np.flatnonzero(is_unstable):
            found[:, place] = self._solve_by_svd(targets[place, None], radii[place, None])
            tick()
        return found

    def _within(self, centre: Array, limit: float) -> tuple[Array, Array, Array, Array | None]:
        """The points, response, weights and trust of the rows within some distance of a centre."""
        limit = limit * (1 + 1e-9) + 4 * math.ulp(float(np.abs(centre).max()))
        rows: Any
        if centre.size == 1:
            rows = slice(*self.points[:, 0].searchsorted(centre[0, 0] + np.array([-limit, limit])))
        else:
            near = distances(centre, self.points)[0] <= limit
            rows = slice(None) if near.mean() > 0.9 else np.flatnonzero(near)
        weights, trust = self._weights_and_trust
        trust = None if trust is None else trust[rows]
        return self.points[rows], self.response[rows], weights[rows], trust

    def _sums(self, targets: Array, radii: Array, tile_rows: int) -> tuple[Array, Array, Array]:
        """Each target's monomials, and the rows' summed by its weights and by their squares."""
        centre = targets.mean(axis=0)[None]
        powers = self._powers
        limit = float((distances(centre, targets)[0] + radii).max())
        points, response, weights, trust = self._within(centre, limit)
        size = len(powers.pairs)
        count = len(powers.recipe) + 1
        sums = np.zeros((len(radii), count + size))
        squared_sums = np.zeros((len(radii), count))
        step = tile_rows * (_TARGETS // len(targets))
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            table = powers.table((points[rows] - centre) / limit, weights[rows], spare=size)
            np.multiply(table[:size], response[rows], out=table[count:])
            tile = weights_at(self.window, targets, radii, points[rows])
            if trust is not None:
                tile *= trust[rows]
            sums += tile @ table.T
            tile *= tile
            squared_sums += tile @ table[:count].T
        return powers.table((targets - centre) / limit, 1.0)[:size].T, sums, squared_sums

    def _solve_by_svd(self, target: Array, radius: Array) -> tuple[float, float, float]:
        """One fit, of the highest degree that the window's rows determine at the target."""
        while True:
            points, response, prior, trust = self._within(target, radius[0])
            local = weights_at(self.window, target, radius, points)[0] * (
                1 if trust is None else trust
            )
            if (used := local * prior > 0).any():
                break
            radius = radius * 1.1  # every row lay on the edge, or was discarded as an outlier
        local = local[used]
        root = np.sqrt(local * prior[used])
        table = self._powers.table((points[used] - target) / radius[0], root)
        for degree in range(self.degree, -1, -1):
            design = table[: math.comb(int(self.sloped.sum()) + degree, degree)].T
            lengths = np.maximum(norms(design), 1e-140)
            left, singular, right = np.linalg.svd(design / lengths, full_matrices=False)
            kept = singular > _SINGULAR * singular[0]
            if np.sum(right[kept, 0] ** 2) > 1 - 1e-9:
                break
        operator = left[:, kept] @ (right[kept, 0] / singular[kept] / lengths[0])
        peak = self.window.weights(np.zeros((1, 1)), radius)[0, 0]
        return operator @ (root * response[used]), operator**2 @ local, operator @ operator * peak


class _Powers(NamedTuple):
    """The monomials up to twice a degree, lowest first, so that the basis leads.

    Each after the constant is an earlier one times a column, as `recipe` says. `pairs` holds the
    place of the product of each two in the basis.
    """

    recipe: tuple[tuple[int, int], ...]
    pairs: IntArray

    def table(self, points: Array, factor: Any, spare: int = 0) -> Array:
        """A row for each monomial, times a factor, and `spare` unwritten rows."""
        table = np.empty((len(self.recipe) + 1 + spare, len(points)))
        table[0] = factor
        columns = np.ascontiguousarray(points.T)
        for place, (earlier, column) in enumerate(self.recipe, 1):
            np.multiply(table[earlier], columns[column], out=table[place])
        return table


@cache
def _powers(columns: tuple[int, ...], degree: int) -> _Powers:
    by_degree = (combinations_with_replacement(columns, d) for d in range(2 * degree + 1))
    monomials = [monomial for group in by_degree for monomial in group]
    places = {monomial: place for place, monomial in enumerate(monomials)}
    basis = [monomial for monomial in monomials if len(monomial) <= degree]
    pairs = np.array([[places[tuple(sorted(a + b))] for a in basis] for b in basis])
    return _Powers(tuple((places[x[:-1]], x[-1]) for x in monomials[1:]), pairs)
