"""A negative binomial additive model, whose theta minimises the same criterion as its ρ."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import scipy

from formulae.numerics.additive.basis import PenaltyBasis
from formulae.numerics.additive.fixed_df import with_fixed_df
from formulae.numerics.additive.laplace import smooth_glm
from formulae.numerics.additive.reml import REMLFit
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family, NegativeBinomial, Poisson
from formulae.numerics.glm.theta_profile import SPACING, ProfilePoint, local_minima
from formulae.numerics.glm.working import deviance_at

_RANGE = (math.log(1e-3), math.log(1e6))
_TOLERANCE = 1e-3  # in log(theta)
_NEAR = 0.2
_MAX_ROUNDS = 5


def smooth_counts(
    source: RowSource,
    nobs: int,
    family: NegativeBinomial,
    basis: PenaltyBasis,
    tick: Callable[[], None],
) -> tuple[Family, REMLFit]:
    """The family at the estimated theta, and its fit."""
    smoothed = None
    for _ in range(_MAX_ROUNDS):
        before = family.theta
        family, found = _search(source, nobs, family, basis, tick, smoothed)
        # The ρ of a fixed df depends on theta, which is therefore estimated again.
        smoothed = with_fixed_df(found, partial(smooth_glm, source, nobs, family, basis, tick))
        if smoothed is found or abs(math.log(family.theta / before)) < 2 * _TOLERANCE:
            break
    assert smoothed is not None
    return family, smoothed


def _search(
    source: RowSource,
    nobs: int,
    family: NegativeBinomial,
    basis: PenaltyBasis,
    tick: Callable[[], None],
    first: REMLFit | None,
) -> tuple[NegativeBinomial, REMLFit]:
    tried: dict[float, tuple[NegativeBinomial, REMLFit]] = {}

    @cache
    def score(log_theta: float) -> float:
        nearest = min(tried, key=lambda other: abs(other - log_theta), default=None)
        own = replace(family, theta=math.exp(log_theta))
        start = first if nearest is None else tried[nearest][1]
        smoothed = smooth_glm(source, nobs, own, basis, tick, start)
        tried[log_theta] = own, smoothed
        return smoothed.score - source.total(own.likelihood_constant)

    def with_means_held(fit: REMLFit, log_theta: float) -> float:
        own = replace(family, theta=math.exp(log_theta))
        return source.total(partial(_negative_log_likelihood, own, basis.to_working @ fit.coef))

    def profile(log_theta: float) -> ProfilePoint:
        objective = 2 * score(log_theta)
        own, smoothed = tried[log_theta]
        constant = smoothed.score - objective / 2
        deviance = deviance_at(source, own, basis.to_working @ smoothed.coef)
        return ProfilePoint.of(objective, deviance, constant, limit)

    # A fit costs many passes. With many rows the means hardly depend on theta, so look first near
    # the best theta for one fit's means.
    score(0)
    guess = _minimum(partial(with_means_held, tried[0][1]), *_RANGE)
    limit = source.total(Poisson(family.link).likelihood_constant)
    ends = []
    for start in local_minima(profile, guess, _RANGE):
        end = _minimum_near(score, start, _NEAR)
        if abs(end - start) > _NEAR - 5 * _TOLERANCE:
            end = _minimum_near(score, start, SPACING)
        ends.append(end)
    return tried[min(ends, key=score)]


def _minimum_near(function: Callable[[float], float], centre: float, radius: float) -> float:
    low, high = np.clip((centre - radius, centre + radius), *_RANGE)
    return _minimum(function, low, high)


def _minimum(function: Callable[[float], float], low: float, high: float) -> float:
    found = scipy.optimize.minimize_scalar(
        function, bounds=(low, high), options={"xatol": _TOLERANCE}
    )
    return float(found.x)


def _negative_log_likelihood(family: Family, coef: Array, rows: Rows) -> float:
    """Minus the log-likelihood."""
    return deviance_at(rows, family, coef) / 2 - family.likelihood_constant(rows)
