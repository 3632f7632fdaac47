"""The search for the partition of points with the least within-cluster sum of squares.

scikit-learn runs Lloyd's algorithm, which stops when every point is nearest to its own centre. A
point may then still gain by moving, since its move shifts both centres. R's algorithm makes those
moves too (Hartigan and Wong, 1979), so to reach R's optimum we make them after Lloyd's. Without
them, the best of 200 starts misses it by up to 0.06% for eight clusters of the Auto data.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.threads import in_parallel, threads_for

MAX_ROWS_TO_TRANSFER = 20_000  # beyond this, one point hardly moves a centre
_MAX_TRANSFER_GAIN = 50  # transfers seldom gain more points' share of the sum of squares
_MAX_STEPS = 10_000
_REFERENCE_SETS = 20
_REFERENCE_ROWS = 1_000
_REFERENCE_STARTS = 2


def default_starts(n_rows: int) -> int:
    """Many starts where they are cheap, which is also where local optima are common."""
    return min(200, max(10, 600_000 // n_rows))


def centres_of(points: Array, labels: IntArray, k: int) -> Array:
    """The mean of each cluster."""
    sums = np.column_stack([np.bincount(labels, column, k) for column in points.T])
    centres: Array = sums / np.bincount(labels, minlength=k)[:, None]
    return centres


def within_squares(points: Array, labels: IntArray, k: int) -> Array:
    """Each cluster's sum of squared distances to its mean."""
    gaps = points - centres_of(points, labels, k)[labels]
    return np.bincount(labels, np.einsum("ij,ij->i", gaps, gaps), k).astype(float)


def lloyd(points: Array, centres: Array) -> Any:
    """A `KMeans` run from some centres, until no point changes cluster."""
    from sklearn.cluster import KMeans

    estimator = KMeans(len(centres), init=centres, n_init=1, tol=0, max_iter=_MAX_STEPS)
    return estimator.fit(points)


def transferred(points: Array, labels: IntArray, k: int) -> IntArray:
    """The partition after moving single points for as long as that lowers the sum of squares."""
    labels = labels.astype(np.intp)
    every = np.arange(len(points))
    sizes = np.bincount(labels, minlength=k)
    centres = centres_of(points, labels, k)
    squares = scipy.spatial.distance.cdist(centres, points, "sqeuclidean")
    while True:
        leaving = np.where(sizes > 1, sizes / np.maximum(sizes - 1, 1), 0)
        joining = squares * (sizes / (sizes + 1))[:, None]
        joining[labels, every] = np.inf
        # The margin keeps rounding from passing a tied point back and forth.
        gains = squares[labels, every] * leaving[labels] * (1 - 1e-10) - joining.min(axis=0)
        row = gains.argmax()
        if gains[row] <= 1e-20:
            return labels
        pair = [labels[row], joining[:, row].argmin()]
        labels[row] = pair[1]
        sizes[pair] += (-1, 1)
        centres[pair] += (points[row] - centres[pair]) / (sizes[pair] * (-1, 1))[:, None]
        squares[pair] = scipy.spatial.distance.cdist(centres[pair], points, "sqeuclidean")


def descend(points: Array, centres: Array) -> Array:
    """The centres of the local optimum that some starting centres lead to."""
    labels = lloyd(points, centres).labels_
    k = len(centres)
    is_small = len(points) <= MAX_ROWS_TO_TRANSFER
    return centres_of(points, transferred(points, labels, k) if is_small else labels, k)


def best_centres(points: Array, k: int, starts: int, seed: int, tick: Callable[[], None]) -> Array:
    """The best centres from so many starts. The points are centred, and `k` at least differ.

    The first half of the starts are k-means++. Each of the rest moves one centre of the best so
    far to a random point, which finds optima that few fresh starts lead to. On many rows all the
    starts are k-means++ and stop just short of converging, so follow this with `lloyd`.
    """
    from sklearn.cluster import KMeans, kmeans_plusplus

    best: Array = points.mean(axis=0, keepdims=True)
    random = np.random.RandomState(seed)
    least = np.inf
    if k == 1:
        return best
    norms = np.einsum("ij,ij->i", points, points)

    def fresh(state: Any) -> Array:
        return kmeans_plusplus(points, k, x_squared_norms=norms, random_state=state)[0]  # type: ignore[no-any-return]

    if len(points) > MAX_ROWS_TO_TRANSFER:
        # scikit-learn would draw them on one core, which takes as long as improving them on all.
        with threads_for(0):
            drawn = list(in_parallel(fresh, random.randint(2**31, size=starts), len(points)))

        def next_drawn(*_: Any, **__: Any) -> Array:
            tick()
            return drawn.pop()

        found = KMeans(k, init=next_drawn, n_init=starts, random_state=random).fit(points)
        return np.asarray(found.cluster_centers_)
    for start in range(starts):
        tick()
        if 2 * start < starts:
            centres = fresh(random)
        else:
            centres = best.copy()
            centres[random.randint(k)] = points[random.randint(len(points))]
        found = lloyd(points, centres)
        if found.inertia_ < least * (1 + _MAX_TRANSFER_GAIN / len(points)):
            labels = transferred(points, found.labels_, k)
            if (squares := within_squares(points, labels, k).sum()) < least:
                best = centres_of(points, labels, k)
                least = squares
    return best


def null_log_wcss(points: Array, ks: list[int], seed: int) -> tuple[Array, Array]:
    """For each k, the mean log sum of squares of points with no clusters, and its standard error.

    These are the reference of the gap statistic: uniform in the box that holds the centred `points`
    along their principal axes. Large data are stood in for by fewer rows, scaled up.
    """
    scores = points @ np.linalg.svd(points[:_REFERENCE_ROWS], full_matrices=False)[2].T
    n_rows = min(len(points), max(_REFERENCE_ROWS, 10 * max(ks)))
    random = np.random.default_rng(seed)
    logs = np.empty((_REFERENCE_SETS, len(ks)))
    for row in logs:
        uniform = random.uniform(size=(n_rows, scores.shape[1])) * np.ptp(scores, axis=0)
        uniform -= uniform.mean(axis=0)
        for place, k in enumerate(ks):
            centres = best_centres(uniform, k, _REFERENCE_STARTS, seed, lambda: None)
            squares = scipy.spatial.distance.cdist(uniform, centres, "sqeuclidean").min(axis=1)
            row[place] = np.log(squares.mean() * len(points))
    return logs.mean(axis=0), logs.std(axis=0) * np.sqrt(1 + 1 / _REFERENCE_SETS)
