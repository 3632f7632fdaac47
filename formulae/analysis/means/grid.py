"""The rows of the design that marginal means stand for: averages over a reference grid.

The whole grid, a product of every factor's levels, is never built. A term is constant along the
axes that it does not read, so each term is averaged over the small grid of its own axes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.counterfactual import counterfactual
from formulae.analysis.means.axes import GridAxis, read_by
from formulae.design.blueprint import Blueprint
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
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
    """A row of the design and an offset for each cell. A cell is `whole` if no part is absent."""

    cells: Grid
    matrix: Array
    offset: Array
    whole: BoolArray


def with_outer(names: Iterable[str], axes: Mapping[str, GridAxis]) -> list[str]:
    """Some axes, each after those that it is nested in."""
    return list(dict.fromkeys(x for name in names for x in (*axes[name].outer, name)))


def margins(
    blueprint: Blueprint,
    axes: dict[str, GridAxis],
    apart: Sequence[str],
    centred: Callable[[Rows], Rows],
) -> Margins:
    """Average over all the axes but those kept `apart`, of which the last varies fastest."""
    width = len(blueprint.layout.names)
    cells = _expand(axes, apart, apart, MAX_VALUES // width)
    ranks = [pd.Index(axes[x].points).get_indexer(pd.Index(cells.codes[x])) for x in apart]
    cells = cells.take(np.lexsort(ranks[::-1])) if apart else cells
    count = len(cells.weights)
    matrix = np.empty((count, width))
    offset = np.zeros(count)
    whole = np.ones(count, bool)
    for own, columns in _columns_by_axes(blueprint, axes).items():
        grid = _expand(axes, own, apart, MAX_VALUES // 10)
        shared = [x for x in apart if x in own]
        distinct, groups = np.unique(_keys(axes, grid.codes, shared, grid), return_inverse=True)
        keys = _keys(axes, cells.codes, shared, cells)
        places = np.minimum(distinct.searchsorted(keys), len(distinct) - 1)
        whole &= (distinct[places] == keys) & (np.bincount(groups, grid.weights) > 1 - 1e-9)[places]
        rows = centred(_replay(blueprint, axes, grid))
        if columns[-1] == width:
            assert rows.offset is not None
            offset = np.bincount(groups, grid.weights * rows.offset)[places]
            columns = columns[:-1]
        if columns:
            part = Rows(rows.design.select(np.array(columns)), grid.weights, groups=groups)
            matrix[:, columns] = group_scores(part, len(distinct)).toarray()[places]
    return Margins(cells, matrix, offset, whole)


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
    axes: dict[str, GridAxis], names: Collection[str], apart: Collection[str], most: int
) -> Grid:
    """The grid of some axes. Those not kept apart share out the weight equally, level by level."""
    grid = Grid({}, np.ones(1))
    for name, axis in ((x, axes[x]) for x in axes if x in names):
        parents, levels = _nests(axes, axis)
        keys = _keys(axes, grid.codes, axis.outer, grid)
        starts = parents.searchsorted(keys)
        counts = parents.searchsorted(keys, "right") - starts
        if not 0 < (total := int(counts.sum())) <= most:
            raise DataError(
                f"The grid of {listing(sorted(names))} has {total:,} points; it needs between 1 "
                f"and {most:,}. Name fewer predictors, or choose their levels with at=."
            )
        points = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(total) - (counts.cumsum() - counts)[points]
        grid = grid.take(points)
        weights = grid.weights if name in apart else grid.weights / counts[points]
        grid = Grid({**grid.codes, name: levels[starts[points] + within]}, weights)
    return grid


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


def _replay(blueprint: Blueprint, axes: dict[str, GridAxis], grid: Grid) -> Rows:
    """The design on a grid, with the axes that it lacks at their first levels."""
    count = len(grid.weights)
    codes = {x: np.broadcast_to(axis.points[0], count) for x, axis in axes.items()} | grid.codes
    columns = {x: axis.column.take(codes[x]) for x, axis in axes.items() if axis.column}
    computed = {x: codes[x] for x in axes if x not in columns}
    try:
        found = counterfactual(blueprint, columns, codes=computed)
    except DataError as error:
        error.add_note("This was on the reference grid. Choose other values with at=.")
        raise
    blueprint.extrapolated(found)
    return found.rows
