"""`rbf`: Gaussian radial basis functions of one or more columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from formulae.design.distribution import Distribution
from formulae.design.transforms import MOST_BASIS_COLUMNS, check_size
from formulae.errors import whole_number
from formulae.numerics.arrays import Array
from formulae.numerics.local.points import distances, distinct, evenly, far_apart, gaussian_kernel

_CANDIDATES = 20_000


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
            raise ValueError("a column is constant")
        units = np.sqrt([column.variance() for column in columns])
        centers = 10 * len(columns) if centers is None else centers
        if np.ndim(centers):
            centres = _listed(centers, len(columns))
        else:
            centres = _spread(
                columns, units, whole_number("centers", centers, 1, MOST_BASIS_COLUMNS)
            )
        widths = np.ravel(units * _spacing(centres / units) if width is None else width).astype(
            float
        )
        if len(widths) not in (1, len(columns)) or not (np.isfinite(widths) & (widths > 0)).all():
            raise ValueError("width must be a positive number, or one for each column")
        widths = np.broadcast_to(widths, len(columns))
        return cls(tuple(map(tuple, centres.tolist())), tuple(widths.tolist()))

    def apply(self, *columns: Array) -> Array:
        """A column for each centre."""
        check_size(len(self.centres), len(columns[0]))
        origin, centres = self.centres[0], np.array(self.centres)
        points = (np.column_stack(columns) - origin) / self.widths
        return gaussian_kernel((centres - origin) / self.widths, points, 1.0).T


def _listed(given: Any, count: int) -> Array:
    centres = np.asarray(given, float).reshape(len(given), -1)
    if centres.shape[1] != count or len(centres) > MOST_BASIS_COLUMNS:
        raise ValueError(f"centers must list at most {MOST_BASIS_COLUMNS} points of length {count}")
    if not np.isfinite(centres).all():
        raise ValueError("centers must be finite")
    return centres


def _spread(columns: tuple[Distribution, ...], units: Array, count: int) -> Array:
    if len(columns) == 1 and count > 1:
        return np.linspace(*columns[0].extent, count)[:, None]
    means = np.array([column.mean for column in columns])
    points = distinct((np.column_stack([column.values for column in columns]) - means) / units)[0]
    return far_apart(points[evenly(len(points), _CANDIDATES)], count) * units + means  # type: ignore[no-any-return]


def _spacing(centres: Array) -> float:
    """The mean distance from a centre to the nearest other one."""
    gaps = distances(centres, centres)
    nearest = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    return float(nearest.mean()) if np.isfinite(nearest).all() else 1.0
