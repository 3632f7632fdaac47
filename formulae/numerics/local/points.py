"""Choices among points, which are the rows of a matrix. None depends on the rows' order."""

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray


def in_order(points: Array, response: Array | None = None) -> IntArray:
    """An order along a generic direction, in which equal points are together, by response."""
    direction = np.random.default_rng(0).uniform(1, 2, points.shape[1:])
    # BLAS could round equal rows differently.
    along = points[:, 0] if points.shape[1] == 1 else (points * direction).sum(axis=1)
    return np.argsort(along) if response is None else np.lexsort((response, along))


def distinct(points: Array) -> tuple[Array, IntArray]:
    """The distinct points, in order, and the place of each given point among them."""
    order = in_order(points)
    ordered = points[order]
    is_new = np.ones(len(points), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    places = np.empty(len(points), np.intp)
    places[order] = np.cumsum(is_new) - 1
    return ordered[is_new], places


def evenly(count: int, size: int) -> IntArray:
    """At most `size` positions below `count`, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(size, count)).round().astype(np.intp)


def distances(a: Array, b: Array) -> Array:
    """The distance from each of some points to each of others."""
    if a.shape[1] == 1:
        gaps = a - b.T
        return np.abs(gaps, out=gaps)
    return scipy.spatial.distance.cdist(a, b)


def work_of_pairs(a: Array, b: Array) -> int:
    """The rows that every pair of some points with others counts as, in choosing threads."""
    return len(a) * len(b) // 50


def gaussian_kernel(a: Array, b: Array, width: float) -> Array:
    """`exp(-distance² / (2 width²))` from each of some points to each of others."""
    squares = scipy.spatial.distance.cdist(a, b, "sqeuclidean")
    squares *= -0.5 / width**2
    # Numbers next to underflow make everything that touches them slow.
    return np.exp(np.maximum(squares, -150, out=squares), out=squares)


def overshoot(values: Array, response: Array) -> Array:
    """How far each value lies outside the responses, as a share of their range."""
    beyond = np.maximum(response.min() - values, values - response.max())
    return np.asarray(beyond.clip(0) / (np.ptp(response) or np.inf))


def far_apart(points: Array, count: int) -> Array:
    """At most `count` points: the most central, then by farthest-point sampling."""
    place = distances(points.mean(axis=0)[None], points)[0].argmin()
    chosen = list[int]()
    gaps = np.full(len(points), np.inf)
    while len(chosen) < count and gaps[place] > 0:
        chosen.append(int(place))
        np.minimum(gaps, distances(points[place, None], points)[0], out=gaps)
        place = gaps.argmax()
    return points[chosen]
