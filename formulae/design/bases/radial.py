"""`rbf`: Gaussian radial basis functions of one or more columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from formulae.arguments import whole_number
from formulae.design.bases.transforms import MAX_BASIS_COLUMNS, check_size
from formulae.design.frames.distribution import Distribution
from formulae.numerics.arrays import Array
from formulae.numerics.data.bulk import bulk_extent
from formulae.numerics.local.points import distances, distinct, evenly, far_apart, gaussian_kernel

_MAX_ROWS = 20_000  # that guide the centres
_CANDIDATES_PER_CENTRE = 3  # of each of the two kinds


@dataclass(frozen=True)
class RadialBasis:
    """`rbf(x, ..., centers=, width=)`: a column `exp(-|(x - centre) / width|² / 2)` a centre.

    `centers` is a number of them, by default 10 for each column, or a list of them. `width` is
    one number or one for each column. Both are in the data's units.
    """

    centres: tuple[tuple[float, ...], ...]
    widths: tuple[float, ...]

    @classmethod
    def learn(cls, *columns: Distribution, centers: Any = None, width: Any = None) -> Self:
        """By default the centres cover the data evenly, and are about a width apart."""
        if not all(isinstance(column, Distribution) for column in columns):
            raise TypeError("it takes columns, then centers= and width= by name")
        if any(np.ptp(column.extent) == 0 for column in columns):
            raise ValueError("a column is constant; leave it out")
        units = np.array([_unit(column) for column in columns])
        centers = 10 * len(columns) if centers is None else centers
        if np.ndim(centers):
            centres = _listed(centers, len(columns))
        else:
            count = whole_number("centers", centers, 1, MAX_BASIS_COLUMNS)
            centres = _spread(columns, units, count)
        widths = np.asarray(units * _spacing(centres / units) if width is None else width, float)
        widths = widths.ravel()
        if len(widths) not in (1, len(columns)) or not (np.isfinite(widths) & (widths > 0)).all():
            raise ValueError("width must be a positive number, or one for each column")
        widths = np.broadcast_to(widths, len(columns))
        return cls(tuple(map(tuple, centres.tolist())), tuple(widths.tolist()))

    def apply(self, *columns: Array) -> Array:
        """A column for each centre."""
        check_size(len(self.centres), len(columns[0]))
        origin = self.centres[0]
        centres = np.array(self.centres)
        points = (np.column_stack(columns) - origin) / self.widths
        return gaussian_kernel((centres - origin) / self.widths, points, 1.0).T

    def derivative(self, place: int, *columns: Array) -> Array:
        """The derivative of `apply` in the column at a place."""
        gaps = np.array(self.centres)[:, place, None] - columns[place]
        return self.apply(*columns) * (gaps / self.widths[place] ** 2).T  # type: ignore[no-any-return]


def _listed(given: Any, count: int) -> Array:
    centres = np.asarray(given, float).reshape(len(given), -1)
    if centres.shape[1] != count or len(centres) > MAX_BASIS_COLUMNS:
        raise ValueError(f"centers must list at most {MAX_BASIS_COLUMNS} points of length {count}")
    if not np.isfinite(centres).all():
        raise ValueError("centers must be finite")
    return centres


def _unit(column: Distribution) -> float:
    """The standard deviation, without any far values."""
    if (bulk := bulk_extent(column.distinct)) == column.extent:
        return float(np.sqrt(column.variance()))
    return float(column.quantiles(np.linspace(0, 1, 1001), bulk).std()) or np.ptp(bulk)


def _spread(columns: tuple[Distribution, ...], units: Array, count: int) -> Array:
    """Centres that cover the bulk of the rows. They are saved with a fit, so none may be a row."""
    low, high = np.transpose([bulk_extent(column.distinct) for column in columns])
    if count == 1:
        return np.array([(low + high) / 2])
    if len(columns) == 1:
        return np.linspace(low, high, count)
    rows = np.column_stack([column.values for column in columns]).clip(low, high)
    means = rows.mean(axis=0)
    points = (rows - means) / units
    candidates = _candidates(points, _CANDIDATES_PER_CENTRE * count)
    points = distinct(points)[0]
    wanted = far_apart(points[evenly(len(points), _MAX_ROWS)], count)
    chosen = scipy.optimize.linear_sum_assignment(distances(wanted, candidates) ** 2)[1]
    return np.asarray(candidates[chosen] * units + means)


def _candidates(points: Array, count: int) -> Array:
    """Halton points that tell only of the ranges and covariances of some centred points.

    `count` of them fill the ranges, and as many follow the correlations.
    """
    shares = scipy.stats.qmc.Halton(points.shape[1], seed=0).random(count)
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    root = axes * np.sqrt(variances.clip(0)) @ axes.T
    return np.vstack(
        (points.min(axis=0) + shares * np.ptp(points, axis=0), (4 * shares - 2) @ root)
    )


def _spacing(centres: Array) -> float:
    """The mean distance from a centre to the nearest other one."""
    gaps = distances(centres, centres)
    nearest = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    return float(nearest.mean()) if np.isfinite(nearest).all() else 1.0
