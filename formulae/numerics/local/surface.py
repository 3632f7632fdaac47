"""A smoother's fits everywhere: exact, or a cubic spline through fits on a grid.

Exact fits at all n rows cost n². A grid costs n for each vertex, or along one column far less, and
is refined until the spline agrees with exact fits at rows that were kept to check it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.local.points import distinct, evenly, far_apart
from formulae.numerics.local.polynomials import LocalFits, Smoother

MAX_COLUMNS = 4
# The error that we allow at the checks, in standard errors. Each digit is costly in several
# columns, and on a fine grid, where what is left is the roughness of the exact fits themselves.
_TOLERANCE = 0.05
_LOOSE_TOLERANCE = 0.5
_FINE_GRID = 1_000
_HIGH_LEVERAGE = 0.1  # the leverage from which a fit follows single rows, and so changes abruptly
_CHECKS = 96
_CHECKS_OF_MERGING = 12
_FAR_ROWS = 20  # at each end of a column, the most that may be left off the grid
_SPARSE_WINDOW = 200  # rows
_FIRST_KNOTS = {1: 48, 2: 17, 3: 10, 4: 8}
_MAX_PAIRS = 3e9  # of a target and a row: some tens of seconds


@dataclass(frozen=True, eq=False)
class InterpolationGrid:
    """A spline of the fit and of the logarithms of its variance and leverage.

    `error` is the largest at the rows checked, and `relative_error` the same in standard
    errors.
    """

    knots: tuple[Array, ...]
    coef: Array
    error: float = math.nan
    relative_error: float = math.nan

    def covers(self, targets: Array) -> BoolArray:
        """Which targets lie within the grid."""
        pairs = zip(self.knots, targets.T, strict=True)
        return np.asarray(np.all([(own[0] <= x) & (x <= own[-1]) for own, x in pairs], axis=0))

    def at(self, targets: Array) -> Array:
        """The three arrays of `LocalFits`, as rows."""
        degrees = tuple(len(x) - self.coef.shape[j] - 1 for j, x in enumerate(self.knots))
        found: Array = scipy.interpolate.NdBSpline(self.knots, self.coef, degrees)(targets).T.copy()
        np.exp(np.minimum(found[1:], 300), out=found[1:])
        return found


@dataclass(frozen=True, eq=False)
class Surface:
    """A smoother, and the grid that stands in for it, if any, within the bulk of its rows."""

    smoother: Smoother
    grid: InterpolationGrid | None = None

    def at(self, targets: Array, tick: Callable[[], None] = lambda: None) -> LocalFits:
        """The fits at some targets."""
        if self.grid is None:
            return self.smoother.at(targets, tick)
        found = self.grid.at(targets)
        is_abrupt = found[2] > _HIGH_LEVERAGE / self.smoother.weights.mean()
        if (apart := is_abrupt | ~self.grid.covers(targets)).any():
            found[:, apart] = self.smoother.at(targets[apart], tick)
        return LocalFits(*found)


def interpolated(smoother: Smoother, tick: Callable[[], None]) -> Surface:
    """The surface on the coarsest grid that is good enough, or the exact one if that is cheaper.

    When neither can be afforded, the grid is the best that can, and its error says so.
    """
    columns = max(1, int(smoother.sloped.sum()))
    bulk = _bulk(smoother)
    targets = distinct(bulk)[0]
    size = _FIRST_KNOTS[columns]
    grids = list[InterpolationGrid]()
    checks = _spread(targets, _CHECKS if targets.shape[1] > 1 else _CHECKS_OF_MERGING)
    exact = smoother.at(checks, tick)
    merged = smoother.merged()
    ordered = np.sort(bulk, axis=0).T
    while 2 * (count := size**columns * 2 ** (len(ordered) - columns)) < len(targets):
        if grids and count * len(merged.points) > _MAX_PAIRS:
            break
        axes = [
            _axis(column, size if is_sloped else 2)
            for column, is_sloped in zip(ordered, smoother.sloped, strict=True)
        ]
        grid = _spline(merged, axes, tick)
        checked = checks
        truth = np.array(exact)
        if len(axes) == 1:  # merged rows are so few that every interval can have a check
            middles = targets[targets[:, 0].searchsorted((axes[0][1:] + axes[0][:-1]) / 2)]
            checked = np.vstack((checks, middles))
            truth = np.hstack((truth, np.array(merged.at(middles, tick))))
        errors = np.abs(grid.at(checked)[0] - truth[0])
        se = _noise(smoother, grid) * np.sqrt(truth[1])
        grids.append(InterpolationGrid(grid.knots, grid.coef, errors.max(), (errors / se).max()))
        is_costly = columns > 1 or size > _FINE_GRID
        if grids[-1].relative_error <= (_LOOSE_TOLERANCE if is_costly else _TOLERANCE):
            return Surface(smoother, grids[-1])
        size = math.ceil(size * (2 if columns == 1 else 1.45))
    if grids and len(targets) * len(smoother.points) > _MAX_PAIRS:
        return Surface(smoother, min(grids, key=lambda grid: grid.relative_error))
    return Surface(smoother)


def _spread(targets: Array, count: int) -> Array:
    """Some targets, both where the rows are dense and where they are sparse."""
    sparse = far_apart(targets[evenly(len(targets), 20_000)], count // 2)
    return np.vstack((targets[evenly(len(targets), count // 2)], sparse))


def _bulk(smoother: Smoother) -> Array:
    """The points that a grid should cover: not a few far rows, nor one column's sparse tails.

    No grid could follow the fit from one lone row to the next, and exact fits there cost little.
    """
    points = smoother.points
    share = min(0.01, _FAR_ROWS / len(smoother.points))
    low, high = np.quantile(points, [share, 1 - share], axis=0)
    is_near = (2 * low - high <= points) & (points <= 2 * high - low)
    near: Array = points[is_near.all(axis=1)]
    if points.shape[1] > 1:
        return near
    x = points[:, 0]
    probes = near[evenly(len(near), 5_000), 0]
    radii = smoother.window.radii(points, probes[:, None])
    counts = x.searchsorted(probes + radii, "right") - x.searchsorted(probes - radii)
    dense = probes[counts >= _SPARSE_WINDOW]
    return near[(dense[0] <= near[:, 0]) & (near[:, 0] <= dense[-1])] if len(dense) else near


def _axis(ordered: Array, size: int) -> Array:
    """Vertices spaced half by quantiles and half evenly, so that tails and gaps get some."""
    if size == 2 or ordered[0] == ordered[-1]:
        return np.array([ordered[0], ordered[-1] if np.ptp(ordered) else ordered[0] + 1])
    values = ordered[evenly(len(ordered), 4 * size)]
    mixture = np.linspace(0, 1, len(values)) + (values - values[0]) / np.ptp(values)
    values, first = np.unique(values, return_index=True)
    return np.interp(np.linspace(0, mixture[first[-1]], size), mixture[first], values)


def _spline(smoother: Smoother, axes: list[Array], tick: Callable[[], None]) -> InterpolationGrid:
    vertices = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    value, variance, leverage = smoother.at(vertices.reshape(-1, len(axes)), tick)
    coef = np.column_stack((value, np.log(variance), np.log(leverage)))
    coef = coef.reshape(*vertices.shape[:-1], 3)
    knots = []
    for place, axis in enumerate(axes):
        spline = scipy.interpolate.make_interp_spline(axis, coef, min(3, len(axis) - 1), axis=place)
        coef = np.moveaxis(spline.c, 0, place)
        knots.append(spline.t)
    return InterpolationGrid(tuple(knots), np.ascontiguousarray(coef))


def _noise(smoother: Smoother, grid: InterpolationGrid) -> float:
    """A rough sigma that resists outliers, and that noiseless data do not bring to zero."""
    rows = np.flatnonzero(grid.covers(smoother.points))
    rows = rows[evenly(len(rows), 1_000)]
    response = smoother.response[rows]
    root = np.sqrt(smoother.weights[rows])
    resid = response + smoother.level - grid.at(smoother.points[rows])[0]
    floor = 1e-3 * np.std(response * root) + 1e-9 * abs(smoother.level) * root.max() + 1e-200
    return float(max(1.48 * np.median(np.abs(resid * root)), floor))
