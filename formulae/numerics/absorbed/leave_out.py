"""What a single row or cluster determines beside absorbed factors, found by leaving it out.

The within transformation spreads a column over other rows: with effects for the years, one treated
firm leaves a trace in all the others. So the test is whether the rank falls without that firm. Only
rows and clusters of high leverage are tried.

The functions take working rows and `inverse`, as those of `inference.leverage` do.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from formulae.numerics.absorbed.within import partial_out
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.inference.leverage import FULL_LEVERAGE, NO_RESIDUAL, TIED_LEVERAGE, leverage

_HIGH_LEVERAGE = 0.2  # a lone cluster's is 1, less what the absorbed factors take of it
_PILOT_ROWS = 10_000


def lost_directions(remainder: RowSource, inverse: Array) -> Array:
    """An orthonormal basis of the directions that some of the rows leave undetermined."""
    if not inverse.size or not remainder.total(lambda rows: rows.n_rows):
        return np.eye(inverse.shape[1])
    whitened = remainder.map(lambda rows: replace(rows, design=Design.of(rows.design @ inverse)))
    root = partial_out(whitened).solution.root.matrix
    values, vectors = np.linalg.eigh(root.T @ root)
    return vectors[:, values < 1 - FULL_LEVERAGE]


def without_exact_rows(source: RowSource, inverse: Array, *, of_levels: bool) -> list[RowSource]:
    """The rows less those of high leverage that have no residual, if there are any.

    With `of_levels`, a row's share of its lightest level counts towards its leverage.
    """
    weights = source.total(_level_weights) if of_levels else ()
    exact = partial(_exact_rows, inverse, weights)
    if not source.total(lambda rows: len(exact(rows))):
        return []
    return [source.map(lambda rows: rows.take(np.delete(np.arange(rows.n_rows), exact(rows))))]


def without_lone_clusters(
    source: RowSource, inverse: Array, n_groups: int
) -> Iterator[tuple[RowSource, Array]]:
    """For each cluster that some coefficients need, the other rows and their `lost_directions`."""

    def bisect(clusters: IntArray) -> Iterator[tuple[RowSource, Array]]:
        remainder = source.map(partial(_outside, clusters))
        if not (lost := lost_directions(remainder, inverse)).size:
            return
        if len(clusters) == 1:
            yield remainder, lost
            return
        for half in np.array_split(clusters, 2):
            yield from bisect(half)

    if len(suspects := _influential_clusters(source, inverse, n_groups)):
        yield from bisect(suspects)


def _influential_clusters(source: RowSource, inverse: Array, n_groups: int) -> IntArray:
    """The clusters that hold much of some direction. A pilot will do if it misses none of those."""
    if isinstance(source, Rows):
        pilot = source.preview(_PILOT_ROWS)
        weights = pilot.weigh(np.full(pilot.n_rows, source.n_rows / pilot.n_rows))
        q = pilot.design @ inverse * np.sqrt(weights)[:, None]
        if np.linalg.eigvalsh(q.T @ q).min(initial=1) > 1 - _HIGH_LEVERAGE:
            groups = np.asarray(pilot.groups)
            clusters = np.flatnonzero(np.bincount(groups, np.vecdot(q, q)) > _HIGH_LEVERAGE)
            shares = [np.linalg.norm(q[groups == cluster], 2) ** 2 for cluster in clusters]
            return clusters[np.greater(shares, _HIGH_LEVERAGE)]
    leverages = source.total(partial(_cluster_leverages, inverse, n_groups))
    return np.flatnonzero(leverages > _HIGH_LEVERAGE)


def clusters_of_effects(source: RowSource) -> list[Array]:
    """For each factor, the cluster that each effect's level lies within; NaN if it has several."""
    ranges = (np.max(parts, axis=0) for parts in source.total(_cluster_ranges))
    return [np.where(highest == -lowest, highest, np.nan) for highest, lowest in ranges]


def _cluster_ranges(rows: Rows) -> tuple[list[Array], ...]:
    """For each factor, the highest cluster of each effect, and the lowest negated."""
    groups = np.asarray(rows.groups, float)
    ranges = []
    for factor in rows.absorbed:
        own = np.full((2, factor.n_levels), -np.inf)
        np.maximum.at(own[0], factor.codes, groups)
        np.maximum.at(own[1], factor.codes, -groups)
        ranges.append([np.tile(own, 1 + len(factor.slopes))])
    return tuple(ranges)


def _level_weights(rows: Rows) -> tuple[Array, ...]:
    return tuple(factor.sums(rows.weights) for factor in rows.absorbed)


def _exact_rows(inverse: Array, level_weights: tuple[Array, ...], rows: Rows) -> IntArray:
    squares = rows.weigh(rows.response**2)
    exact = np.flatnonzero(squares * rows.n_rows < NO_RESIDUAL**2 * squares.sum())
    own = rows.take(exact).unrepeated
    totals = [x[factor.codes] for x, factor in zip(level_weights, own.absorbed, strict=False)]
    hat = leverage(own, inverse) + own.weigh(1 / np.min(totals, axis=0, initial=np.inf))
    return exact[hat > TIED_LEVERAGE]


def _cluster_leverages(inverse: Array, n_groups: int, rows: Rows) -> Array:
    return np.asarray(np.bincount(np.asarray(rows.groups), leverage(rows, inverse), n_groups))


def _outside(clusters: IntArray, rows: Rows) -> Rows:
    return rows.take(np.flatnonzero(~np.isin(np.asarray(rows.groups), clusters)))
