"""Averages over a reference grid, with their derivatives in the coefficients.

For a linear predictor the whole grid, a product of every factor's levels, is never built. A term is
constant along the axes that it does not read, so it is averaged over the small grid of its own.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.means.axes import GridAxis, read_by
from formulae.analysis.predictors import Predictor, counterfactual
from formulae.analysis.slopes import derivative, link_slopes
from formulae.core.protocols import Differentiable
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.absorbed import dummies
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.sandwich import group_scores

MAX_VALUES = 50_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Points, as the `codes` of their levels on some axes, with their `weights` in an average."""

    codes: dict[str, IntArray]
    weights: Array

    def take(self, points: IntArray) -> "Grid":
        """Some of the points, which may repeat."""
        return Grid({x: codes[points] for x, codes in self.codes.items()}, self.weights[points])


@dataclass(frozen=True, eq=False)
class Margins:
    """The mean of each cell and its derivatives in the coefficients; NaN if a part is absent.

    Of several classes, each has all the cells in turn.
    """

    cells: Grid
    estimate: Array
    jacobian: Array


def with_outer(names: Iterable[str], axes: Mapping[str, GridAxis]) -> list[str]:
    """Some axes, each after those that it is nested in."""
    return list(dict.fromkeys(x for name in names for x in (*axes[name].outer, name)))


def linear_margins(
    fit: Differentiable, axes: dict[str, GridAxis], apart: Sequence[str], along: Predictor | None
) -> Margins:
    """Average a linear predictor, or its slope `along` a column, over the axes not kept `apart`."""
    blueprint = fit.blueprint
    coef = fit.centred_estimates.coef
    cells = _cells(axes, apart, MAX_VALUES // len(coef))
    matrix = np.zeros((len(cells.weights), len(coef)))
    offset = np.zeros(len(matrix))
    for own, columns in _columns_by_axes(blueprint, axes).items():
        grid = _expand(axes, own, apart, MAX_VALUES // 10)
        groups, places, is_whole = _grouped(axes, grid, cells)
        offset[~is_whole] = np.nan
        design, held, offsets = _linear_parts(fit, _replay(blueprint, axes, grid), along)
        if columns[-1] == len(blueprint.layout.names):
            offset += np.bincount(groups, grid.weights * offsets)[places]
        if len(wanted := np.flatnonzero(np.isin(held, columns))):
            matrix[:, held[wanted]] = _sums(design.select(wanted), grid.weights, groups)[places]
    if along is None and (rows := fit.sample.observations.rows).absorbed:
        shares = rows.weigh(np.ones(rows.n_rows)) / rows.total_weight
        matrix[:, len(blueprint.layout.names) :] = dummies(rows.absorbed).transpose_times(shares)
    return Margins(cells, matrix @ coef + offset, matrix)


def _linear_parts(
    fit: Differentiable, points: Observations, along: Predictor | None
) -> tuple[Design, IntArray, Any]:
    """The design, the coefficients that it has columns for, and the offset; or their slopes."""
    if along is None:
        rows = fit.centre(points.rows)
        return rows.design, np.arange(rows.design.n_columns), rows.offset
    (slope,) = link_slopes(fit, points, along)
    return slope.jacobian, slope.columns, _offset_slope(fit.blueprint, points, along)


def _offset_slope(blueprint: Blueprint, points: Observations, along: Predictor) -> Any:
    offsets = (x for x in blueprint.program.offsets if along.name in columns_read([x]))
    return sum(derivative(blueprint, points, along, offset) for offset in offsets)


def prediction_margins(
    fit: Differentiable, axes: dict[str, GridAxis], apart: Sequence[str], along: Predictor | None
) -> Margins:
    """Average any prediction likewise. It is no sum of terms, so this takes the whole grid."""
    width = len(fit.centred_estimates.coef)
    limit = MAX_VALUES // (width * len(fit.classes or [None]))
    cells = _cells(axes, apart, limit)
    grid = _expand(axes, axes, apart, limit)
    groups, places, is_whole = _grouped(axes, grid, cells)
    points = _replay(fit.blueprint, axes, grid)
    predictions = fit.linearised(points)
    slopes = [] if along is None else link_slopes(fit, points, along)
    estimates = []
    jacobians = np.zeros((len(predictions), len(places), width))
    for j, (eta, jacobian) in enumerate(predictions):
        values = fit.link.mean(eta)
        rate = fit.link.slope(eta)
        if slopes:
            own = _sums(slopes[j].jacobian, grid.weights * rate, groups)
            jacobians[j][:, slopes[j].columns] = own[places]
            values = rate * slopes[j].values
            rate = fit.link.curvature(eta) * slopes[j].values
        means = np.bincount(groups, grid.weights * values)[places]
        estimates.append(np.where(is_whole, means, np.nan))
        sums = _sums(jacobian, grid.weights * rate, groups)
        jacobians[j, :, : jacobian.n_columns] += sums[places]
    return Margins(cells, np.concatenate(estimates), jacobians.reshape(-1, width))


def _cells(axes: dict[str, GridAxis], apart: Sequence[str], limit: int) -> Grid:
    """The grid of the axes kept apart, of which the last varies fastest."""
    cells = _expand(axes, apart, apart, limit)
    ranks = [pd.Index(axes[x].points).get_indexer(pd.Index(cells.codes[x])) for x in apart]
    return cells.take(np.lexsort(ranks[::-1])) if apart else cells


def _grouped(
    axes: dict[str, GridAxis], grid: Grid, cells: Grid
) -> tuple[IntArray, IntArray, BoolArray]:
    """The group of each point that is averaged, that of each cell, and which cells lack none."""
    shared = [name for name in cells.codes if name in grid.codes]
    distinct, groups = np.unique(_keys(axes, grid.codes, shared, grid), return_inverse=True)
    keys = _keys(axes, cells.codes, shared, cells)
    places = np.minimum(distinct.searchsorted(keys), len(distinct) - 1)
    is_whole = (distinct[places] == keys) & (np.bincount(groups, grid.weights) > 1 - 1e-9)[places]
    return groups, places, is_whole


def _sums(design: Design, weights: Array, groups: IntArray) -> Array:
    return group_scores(Rows(design, weights, groups=groups), int(groups.max()) + 1).toarray()


def _columns_by_axes(blueprint: Blueprint, axes: dict[str, GridAxis]) -> dict[Any, list[int]]:
    """The design's columns, then any offset as one more, by the axes along which they vary."""
    program = blueprint.program
    layout = blueprint.layout
    parts = [
        ([program.variables[label] for label in piece.term.key], piece.columns.ravel().tolist())
        for piece in layout.pieces
    ]
    if program.offsets:
        parts.append((list(program.offsets), [len(layout.names)]))
    found: dict[frozenset[str], list[int]] = defaultdict(list)
    for expressions, columns in parts:
        read = [x for expression in expressions for x in read_by(expression, axes)]
        varying = with_outer([x for x in read if len(axes[x].levels) > 1], axes)
        found[frozenset(varying)] += columns
    return found


def _expand(
    axes: dict[str, GridAxis], names: Collection[str], apart: Collection[str], limit: int
) -> Grid:
    """The grid of some axes. Those not kept apart share out the weight, level by level."""
    grid = Grid({}, np.ones(1))
    for name, axis in ((x, axes[x]) for x in axes if x in names):
        parents, levels = _nests(axes, axis)
        keys = _keys(axes, grid.codes, axis.outer, grid)
        starts = parents.searchsorted(keys)
        counts = parents.searchsorted(keys, "right") - starts
        if not 0 < (total := int(counts.sum())) <= limit:
            raise DataError(
                f"The grid of {listing(sorted(names))} has {total:,} points; it needs between 1 "
                f"and {limit:,}. Name fewer predictors, or choose their levels with at=."
            )
        points = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(total) - (counts.cumsum() - counts)[points]
        grid = grid.take(points)
        is_equal = name not in apart and axis.counts is None
        weights = grid.weights / counts[points] if is_equal else grid.weights
        grid = Grid({**grid.codes, name: levels[starts[points] + within]}, weights)
    counted = [x for x in grid.codes if x not in apart and axes[x].counts is not None]
    if not counted:
        return grid
    # Crossed factors have their joint shares, and a nested one its shares within the outer levels.
    weights = grid.weights * _shares(axes, grid, [x for x in counted if not axes[x].outer], ())
    for name in (x for x in counted if axes[x].outer):
        weights *= _shares(axes, grid, [name], axes[name].outer)
    return Grid(grid.codes, weights).take(np.flatnonzero(weights))


def _shares(axes: dict[str, GridAxis], grid: Grid, names: list[str], given: Sequence[str]) -> Any:
    """The share of rows at each point's levels on some axes, of those at its `given` ones."""
    if not names:
        return 1.0
    counts: Any = axes[names[0]].counts
    observed: dict[str, Any] = {name: axis.codes for name, axis in axes.items()}

    def totals(own: Sequence[str]) -> Any:
        sums = pd.Series(counts).groupby(_keys(axes, observed, own)).sum()
        return sums.reindex(_keys(axes, grid.codes, own), fill_value=0).to_numpy()

    whole = totals(given) if given else counts.sum()
    return totals([*given, *names]) / np.where(whole > 0, whole, 1)


def _nests(axes: dict[str, GridAxis], axis: GridAxis) -> tuple[IntArray, IntArray]:
    """The sorted keys of an axis's outer levels, and beside each a level that occurs there."""
    if not axis.outer:
        return np.zeros(len(axis.points), int), axis.points
    assert axis.codes is not None
    observed: dict[str, Any] = {name: axes[name].codes for name in axis.outer}
    pairs = _keys(axes, observed, axis.outer) * len(axis.levels) + axis.codes
    parents, levels = np.divmod(np.sort(pd.unique(pairs)), len(axis.levels))
    wanted = np.isin(levels, axis.points)
    return parents[wanted], levels[wanted]


def _keys(
    axes: dict[str, GridAxis],
    codes: Mapping[str, IntArray],
    names: Sequence[str],
    grid: Grid | None = None,
) -> Any:
    """A number for each point that stands for its levels on some axes."""
    if not names and grid is not None:
        return np.zeros(len(grid.weights), int)
    shape = [len(axes[name].levels) for name in names]
    if math.prod(shape) > 2**46:
        raise DataError(f"The factors {listing(names)} have too many levels to be crossed.")
    return np.ravel_multi_index([codes[name] for name in names], shape)


def _replay(blueprint: Blueprint, axes: dict[str, GridAxis], grid: Grid) -> Observations:
    """The design on a grid, with the axes that it lacks at their first levels."""
    count = len(grid.weights)
    codes = {x: np.broadcast_to(axis.points[0], count) for x, axis in axes.items()} | grid.codes
    columns = {x: axis.column.take(codes[x]) for x, axis in axes.items() if axis.column}
    computed = {x: codes[x] for x in axes if x not in columns}
    computed |= {
        str(x.groups_label): np.zeros(count, int) for x in blueprint.formula.absorbed_parts
    }
    try:
        found = counterfactual(blueprint, columns, codes=computed)
    except DataError as error:
        error.add_note("This was on the reference grid. Choose other values with at=.")
        raise
    blueprint.extrapolated(found)
    return found
