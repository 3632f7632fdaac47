"""A negative binomial additive model, whose theta minimises the same criterion as its ρ."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from formulae.numerics.additive.basis import Basis
from formulae.numerics.additive.laplace import smooth_glm
from formulae.numerics.additive.reml import Smoothed
from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import Family, NegativeBinomial
from formulae.numerics.glm.working import deviance_at
from formulae.numerics.rows import Rows, RowSource

_RANGE = (math.log(1e-3), math.log(1e6))
_TOLERANCE = 1e-3  # in log(theta)
_NEAR = 0.2


def smooth_counts(
    source: RowSource, nobs: int, family: NegativeBinomial, basis: Basis, tick: Callable[[], None]
) -> tuple[Family, Smoothed]:
    """The family at the estimated theta, and its fit."""
    tried: dict[float, tuple[Family, Smoothed]] = {}

    def score(log_theta: float) -> float:
        nearest = min(tried, key=lambda other: abs(other - log_theta), default=None)
        own = replace(family, theta=math.exp(log_theta))
        start = None if nearest is None else tried[nearest][1]
        smoothed = smooth_glm(source, nobs, own, basis, tick, start)
        tried[log_theta] = own, smoothed
        return smoothed.score - source.total(own.likelihood_constant)

    def with_means_held(log_theta: float) -> float:
        own = replace(family, theta=math.exp(log_theta))
        return source.total(partial(_misfit, own, basis.to_working @ tried[0][1].coef))

    # A fit costs many passes. With many rows the means hardly depend on theta, so look first near
    # the best theta for one fit's means.
    score(0)
    guess = _least(with_means_held, *_RANGE)
    low, high = np.clip((guess - _NEAR, guess + _NEAR), *_RANGE)
    best = _least(score, low, high)
    if min(best - low, high - best) < 5 * _TOLERANCE:
        best = _least(score, *_RANGE)
    return tried[best]


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    found = scipy.optimize.minimize_scalar(
        function, bounds=(low, high), options={"xatol": _TOLERANCE}
    )
    return float(found.x)


def _misfit(family: Family, coef: Array, rows: Rows) -> float:
    """Minus the log-likelihood."""
    return deviance_at(rows, family, coef) / 2 - family.likelihood_constant(rows)
