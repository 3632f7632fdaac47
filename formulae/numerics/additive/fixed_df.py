"""The smoothing parameters that give some curves a fixed number of effective degrees of freedom.

A curve's edf depends a little on the other penalties and on the working weights. So two steps
alternate: solve for these ρ with all else held, and refit all else with these ρ held.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formulae.numerics.additive.reml import PenalisedFit, REMLFit
from formulae.numerics.arrays import Array
from formulae.numerics.line_search import backtrack

_TOLERANCE = 1e-7  # in degrees of freedom
_MAX_STEP = 3.0
_MAX_STEPS = 100
_MAX_HALVINGS = 10


def with_fixed_df(smoothed: REMLFit, refit: Callable[[REMLFit], REMLFit]) -> REMLFit:
    """The fit whose curves have their df, or as near as the data allow. `refit` takes a start."""
    if smoothed.fit.problem.is_estimated.all():
        return smoothed
    for step in range(_MAX_STEPS):
        calibrated = calibrate(smoothed.fit)
        change = _shortfall(calibrated) - _shortfall(smoothed.fit)
        if np.abs(change).max() < _TOLERANCE or (step and not smoothed.converged):
            return smoothed
        smoothed = refit(replace(smoothed, fit=calibrated))
    return replace(smoothed, converged=False)


def calibrate(fit: PenalisedFit) -> PenalisedFit:
    """Solve one quadratic problem for the ρ that are not estimated, by Newton's method."""
    for _ in range(_MAX_STEPS):
        if (closer := _newton_step(fit)) is None:
            break
        fit = closer
    return fit


def _shortfall(fit: PenalisedFit) -> Array:
    """For each ρ, the fixed df less its curve's edf; zero if it is estimated."""
    variances = np.einsum("ij,ij->i", fit.inverse, fit.inverse)
    return np.where(fit.problem.is_estimated, 0, fit.penalties @ variances - fit.problem.df_removed)


def _newton_step(fit: PenalisedFit) -> PenalisedFit | None:
    problem = fit.problem
    shortfall = _shortfall(fit)
    covariance = fit.inverse @ fit.inverse.T
    removed = fit.penalties @ covariance.diagonal()
    jacobian = np.diag(removed) - fit.penalties @ covariance**2 @ fit.penalties.T
    # A curve that needs more df than its rows can show stops where its edf levels off.
    is_level = (jacobian.diagonal() < _TOLERANCE / 100) & (fit.rho < problem.balanced)
    moving = ~problem.is_estimated & ~(is_level & (shortfall > 0))
    if np.abs(shortfall[moving]).max(initial=0) < _TOLERANCE / 10:
        return None
    own = jacobian[np.ix_(moving, moving)] + 1e-14 * np.eye(moving.sum())
    step = np.zeros(len(moving))
    step[moving] = -np.linalg.solve(own, shortfall[moving]).clip(-_MAX_STEP, _MAX_STEP)
    return backtrack(
        lambda length: problem.at((fit.rho + length * step).clip(*problem.bounds)),
        lambda trial: bool(np.sum(_shortfall(trial)[moving] ** 2) < np.sum(shortfall[moving] ** 2)),
        _MAX_HALVINGS,
    )
