"""Fits at targets that lie in a gap of the rows.

There a window holds only the rows at one edge, and their line or parabola may lead anywhere. So the
window is widened until it supports the fit. The fits of successive widths are blended, which keeps
the surface continuous. At a row, and wherever rows are near, nothing changes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.local.points import overshoot
from formulae.numerics.local.polynomials import LocalFits, Smoother
from formulae.numerics.local.windows import GaussianWindow, nearest_distances

_MAX_DOUBLINGS = 12
# Pairs of limits, between which a fit goes from being kept whole to being replaced.
_VARIANCE = (2.0, 4.0)  # over that of one row
_BANDWIDTHS = (2.0, 3.0)  # from the nearest row
_WIDENED_BANDWIDTHS = (0.5, 1.0)
_OVERSHOOT = (0.0, 0.1)  # beyond the responses, as a share of their range
_EMPTY = (0.05, 0.1)  # the distance to the nearest row, as a share of the window's radius


def bridge_gaps(
    smoother: Smoother, targets: Array, fits: LocalFits, sigma: float, tick: Callable[[], None]
) -> LocalFits:
    """The `fits` at some targets, with wider windows for those that the rows do not support.

    A wider window has less variance but more bias, so a fit keeps the variance that it had, up to
    that of the responses themselves.
    """
    if not smoother.degree or not len(targets):
        return fits
    share = _replaced_share(smoother, targets, fits, _BANDWIDTHS)
    if not share.any():
        return fits
    blend = np.array(fits[:2]) * (1 - share)
    rest = share.copy()
    wider = smoother
    for doublings in range(1, _MAX_DOUBLINGS + 1):
        if not len(pending := np.flatnonzero(rest)):
            break
        wider = replace(wider, window=wider.window.widened(2))
        # What no window supports is left to a line.
        wider = replace(wider, degree=1) if doublings > _MAX_DOUBLINGS / 2 else wider
        found = wider.at(targets[pending], tick)
        passed = _replaced_share(wider, targets[pending], found, _WIDENED_BANDWIDTHS)
        passed *= doublings < _MAX_DOUBLINGS
        blend[:, pending] += rest[pending] * (1 - passed) * np.array(found[:2])
        rest[pending] *= passed
    value, variance = blend
    ceiling = variance + share * smoother.response.var() / sigma**2 if sigma > 0 else variance
    return LocalFits(value, np.clip(fits.variance, variance, ceiling), fits.leverage)


def _replaced_share(
    smoother: Smoother, targets: Array, fits: LocalFits, bandwidths: tuple[float, float]
) -> Array:
    """The share of each fit that a wider window should replace."""
    points = smoother.points
    window = smoother.window
    is_inside = ((points.min(axis=0) <= targets) & (targets <= points.max(axis=0))).all(axis=1)
    share = _ramp(overshoot(fits.value - smoother.level, smoother.response), _OVERSHOOT)
    share[~is_inside] = 0
    # LOESS keeps R's numbers, unless they leave the responses' range within that of the rows.
    if not isinstance(window, GaussianWindow) and not share.any():
        return share
    gaps = nearest_distances(points, targets)
    noisy = _ramp(fits.variance * np.median(smoother.weights), _VARIANCE) * (gaps > 0)
    overshooting = np.flatnonzero(share)
    empty = _ramp(gaps[overshooting] / window.radii(points, targets[overshooting]), _EMPTY)
    share[overshooting] *= np.maximum(noisy[overshooting], empty)
    if isinstance(window, GaussianWindow):
        share = np.max([share, noisy, _ramp(gaps / window.bandwidth, bandwidths)], axis=0)
    return share


def _ramp(values: Array, limits: tuple[float, float]) -> Array:
    return np.interp(values, limits, (0, 1))
