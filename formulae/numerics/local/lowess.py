"""LOWESS, the smooth line through a plot of residuals (Cleveland, 1979)."""

import numpy as np

from formulae.numerics.arrays import Array

_MAX_POINTS = 500
_MAX_TARGETS = 100


def lowess(x: Array, y: Array, span: float = 2 / 3, iterations: int = 3) -> tuple[Array, Array]:
    """Robust local lines at up to 100 of the x's, as R's `lowess` fits them.

    Of more than 500 points, runs of neighbours are averaged first, and the span is halved, since
    such means show finer structure. The means are not reweighted.
    """
    order = np.argsort(x)
    order = order[np.isfinite(x[order] + y[order])]
    x = x[order]
    y = y[order]
    if len(x) < 3 or x[0] == x[-1]:
        return x[:0], y[:0]
    if len(x) > _MAX_POINTS:
        runs = np.linspace(0, len(x), _MAX_POINTS + 1).astype(int)
        x, y = (np.add.reduceat(values, runs[:-1]) / np.diff(runs) for values in (x, y))
        span = span / 2
        iterations = 0
    targets = np.unique(x[np.linspace(0, len(x) - 1, _MAX_TARGETS).round().astype(int)])
    gaps = (x - targets[:, None]) / (x[-1] - x[0] or 1)
    neighbours = max(2, int(span * len(x) + 1e-7))
    radii = np.partition(np.abs(gaps), neighbours - 1, axis=1)[:, [neighbours - 1]]
    tricube = np.clip(1 - (np.abs(gaps) / np.maximum(radii, 1e-12)) ** 3, 0, 1) ** 3
    smooth = _local_lines(gaps, y, tricube)
    for _ in range(iterations):
        resid = np.abs(y - np.interp(x, targets, smooth))
        if (cutoff := 6 * np.median(resid)) <= 1e-7 * resid.mean():
            break
        weights = tricube * np.clip(1 - (resid / cutoff) ** 2, 0, 1) ** 2
        smooth = _local_lines(gaps, y, np.where(weights.any(axis=1)[:, None], weights, tricube))
    return targets, smooth


def _local_lines(gaps: Array, y: Array, weights: Array) -> Array:
    """Each row's weighted line at a gap of zero; its mean where the gaps hardly vary."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    centre = np.vecdot(shares, gaps)
    centred = gaps - centre[:, None]
    variance = np.vecdot(shares, centred**2)
    slope = (shares * centred) @ y / np.where(variance > 1e-6, variance, np.inf)
    return shares @ y - slope * centre  # type: ignore[no-any-return]
