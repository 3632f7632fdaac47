"""Standard distributions of noise, and the likelihoods of values that are censored or grouped.

Everything is in logarithms, so that a row far out in a tail keeps its digits.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.likelihood.derivatives import RowLikelihood


class Noise:
    """A distribution at some points. `slope` and `curvature` are those of the log density."""

    log_cdf: Any
    log_sf: Any
    log_pdf: Any
    slope: Any
    curvature: Any

    def __init__(self, z: Array) -> None:
        self.z = z

    @property
    def hazard(self) -> Any:
        """The density over the upper tail."""
        return np.exp(self.log_pdf - self.log_sf)


class Normal(Noise):
    """The noise of the probit link."""

    log_cdf = cached_property(lambda self: scipy.special.log_ndtr(self.z))
    log_sf = cached_property(lambda self: scipy.special.log_ndtr(-self.z))
    log_pdf = property(lambda self: (self.z**2 + math.log(2 * math.pi)) / -2)
    slope = property(lambda self: -self.z)
    curvature = property(lambda self: np.full_like(self.z, -1))


class Logistic(Noise):
    """The noise of the logit link."""

    _excess = cached_property(lambda self: np.log1p(np.exp(-np.abs(self.z).clip(max=700))))
    log_cdf = cached_property(lambda self: np.minimum(self.z, 0) - self._excess)
    log_sf = cached_property(lambda self: -np.maximum(self.z, 0) - self._excess)
    log_pdf = cached_property(lambda self: self.log_cdf + self.log_sf)
    slope = property(lambda self: -np.tanh(self.z / 2))
    curvature = property(lambda self: -2 * np.exp(self.log_pdf))


class ExtremeValue(Noise):
    """The logarithm of an exponential variable: the noise of the cloglog link and of Weibull's."""

    hazard = cached_property(lambda self: np.exp(self.z.clip(-300, 600)))
    log_cdf = cached_property(
        lambda self: np.log(-np.expm1(-self.hazard)) + (self.z + 300).clip(max=0)
    )
    log_sf = property(lambda self: -self.hazard)
    log_pdf = property(lambda self: self.z - self.hazard)
    slope = property(lambda self: 1 - self.hazard)
    curvature = property(lambda self: -self.hazard)


NOISES: dict[str, type[Noise]] = {"logit": Logistic, "probit": Normal, "cloglog": ExtremeValue}


def censored(
    noise: type[Noise], gap: Array, is_exact: BoolArray, log_scale: float, sign: Any = 1.0
) -> RowLikelihood:
    """The likelihood of a location and a log scale, where a value less the location is `gap`.

    One that is not exact is only known to be larger; or, of symmetric noise with a `sign` of -1,
    smaller.
    """
    rate = sign / np.exp(log_scale)
    z = gap * rate
    exact = noise(z)
    values = exact.log_pdf - log_scale
    slope = exact.slope
    curvature = exact.curvature
    rows = np.flatnonzero(~is_exact)
    tail = noise(z[rows])
    hazard = tail.hazard
    values[rows] = tail.log_sf
    slope[rows] = -hazard
    curvature[rows] = -hazard * (tail.slope + hazard)
    change = slope + z * curvature
    mixed = change * rate
    hessian = [[curvature * rate**2, mixed], [mixed, change * z]]
    return values, [-rate * slope, -z * slope - is_exact], hessian


def log_between(upper: Noise, lower: Noise) -> Any:
    """The log of the probability between two points, which is `F(a) S(b) - F(b) S(a)`."""
    larger = upper.log_cdf + lower.log_sf
    return larger + np.log(-np.expm1((lower.log_cdf + upper.log_sf - larger).clip(min=-50)))


def grouped(upper: Noise, lower: Noise) -> RowLikelihood:
    """The likelihood of a location, and of the upper and lower thresholds that a value is between.

    The noises are at each threshold less the location.
    """
    values = log_between(upper, lower)
    above = np.exp(upper.log_pdf - values)
    below = -np.exp(lower.log_pdf - values)
    high = above * (upper.slope - above)
    low = below * (lower.slope - below)
    cross = -above * below
    with_high = -(high + cross)
    with_low = -(low + cross)
    hessian = [
        [-(with_high + with_low), with_high, with_low],
        [with_high, high, cross],
        [with_low, cross, low],
    ]
    return values, [-(above + below), above, below], hessian
