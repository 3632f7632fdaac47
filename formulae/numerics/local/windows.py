"""How much a row counts towards the fit at a target, given the distance between them."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.local.points import distances, work_of_pairs
from formulae.numerics.threads import on_each

_VALUES = 200_000  # distances held at once
_CUTOFF = 8.6  # bandwidths beyond which a Gaussian weight is below rounding


@dataclass(frozen=True)
class Tricube:
    """Cleveland's window over the nearest `span` of the rows. A span above 1 widens it."""

    span: float

    def count(self, n_rows: int) -> int:
        """The number of rows in a window."""
        return min(n_rows, math.floor(n_rows * self.span + 1e-5))

    def widened(self, factor: float) -> "Tricube":
        """The window with so many times the span."""
        return Tricube(self.span * factor)

    def radii(self, points: Array, targets: Array) -> Array:
        """How far each target's window reaches. Points of one column must be sorted."""
        count = self.count(len(points))
        if points.shape[1] == 1:
            radii = _run_radii(points[:, 0], targets[:, 0], count)
        else:
            step = max(1, _VALUES // len(points))
            parts = np.split(targets, range(step, len(targets), step))
            measure = partial(_sorted_distance, points, count - 1)
            radii = np.concatenate(on_each(measure, parts, work_of_pairs(targets, points)))
        # Where a whole window is tied at the target, the ties alone count.
        return np.maximum(radii * math.sqrt(max(1, self.span)), 1e-90)

    def weights(self, gaps: Array, radii: Array) -> Array:
        """The weight at each distance, with a row for each target. Overwrites `gaps`."""
        np.minimum(gaps, radii[:, None], out=gaps)
        gaps /= radii[:, None]
        cubes = gaps * gaps
        cubes *= gaps
        np.subtract(1, cubes, out=cubes)
        np.multiply(cubes, cubes, out=gaps)
        return np.multiply(gaps, cubes, out=gaps)


def _sorted_distance(points: Array, rank: int, targets: Array) -> Array:
    squares = scipy.spatial.distance.cdist(targets, points, "sqeuclidean")
    squares.partition(rank, axis=1)
    return np.sqrt(squares[:, rank])


def _run_radii(x: Array, targets: Array, count: int) -> Array:
    """The nearest rows are a run, which moves on when the target passes the middle of its ends."""
    first = np.searchsorted((x[: len(x) - count] + x[count:]) / 2, targets)
    return np.maximum(targets - x[first], x[first + count - 1] - targets)


def nearest_distances(points: Array, targets: Array) -> Array:
    """From each target to the nearest point. Points of one column must be sorted."""
    if points.shape[1] == 1:
        return _run_radii(points[:, 0], targets[:, 0], 1)
    # The tree serves few targets, so it is built as quickly as can be.
    tree = scipy.spatial.KDTree(points, leafsize=128, compact_nodes=False, balanced_tree=False)
    return np.asarray(tree.query(targets)[0])


@dataclass(frozen=True)
class GaussianWindow:
    """A Gaussian window whose standard deviation is `bandwidth`.

    Weights are relative to the nearest row's, so that far from the data they do not all vanish.
    """

    bandwidth: float

    def radii(self, points: Array, targets: Array) -> Array:
        """How far each target's window reaches. Points of one column must be sorted."""
        return np.hypot(nearest_distances(points, targets), _CUTOFF * self.bandwidth)

    def widened(self, factor: float) -> "GaussianWindow":
        """The window with so many times the bandwidth."""
        return GaussianWindow(self.bandwidth * factor)

    def weights(self, gaps: Array, radii: Array) -> Array:
        """The weight at each distance, with a row for each target. Overwrites `gaps`."""
        gaps *= gaps
        gaps -= radii[:, None] ** 2
        gaps *= -0.5 / self.bandwidth**2
        # The weight is 1 at the radius, and less 1 it falls to exactly nothing there.
        np.exp(np.clip(gaps, 0, _CUTOFF**2, out=gaps), out=gaps)
        return np.subtract(gaps, 1, out=gaps)


def weights_at(
    window: Tricube | GaussianWindow, targets: Array, radii: Array, points: Array
) -> Array:
    """The weight of each point, with a row for each target."""
    return window.weights(distances(targets, points), radii)
