"""Link functions, which map a mean `mu` to a linear predictor `eta`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy

from formulae.numerics.arrays import Array

_Function: TypeAlias = Callable[[Array], Array]

_TINY = 1e-130  # means stop this short of a bound that they only approach, so that weights exist
_MAX_ETA = -math.log(_TINY)


@dataclass(frozen=True)
class Link:
    """`predictor` gives eta from mu, and `mean` mu from eta.

    `slope` and `curvature` are the first two derivatives of `mean`. A link of probabilities has
    `tails`, which gives mu and 1 - mu, each to full precision. Where these stop short of zero,
    `clipping` gives how much too large the logarithm of the smaller one is, and the factor by
    which the slope of that logarithm is too small.
    """

    name: str
    predictor: _Function
    mean: _Function
    slope: _Function
    curvature: _Function
    tails: Callable[[Array], tuple[Array, Array]] | None = None
    clipping: Callable[[Array], tuple[Array, Array]] | None = None

    def interval(self, eta: Array, margin: Array) -> tuple[Array, Array]:
        """The least and greatest mean within a margin of eta, on eta's side of any pole."""
        ends = [eta - margin, eta + margin]
        if self.name in ("inverse", "1/mu^2", "sqrt"):
            ends = [np.where(end * eta <= 0, np.nan, end) for end in ends]
            at_zero = 0.0 if self.name == "sqrt" else np.copysign(np.inf, eta)
            is_known = ~np.isnan(self.mean(eta) + margin)
            means = [np.where(np.isnan(end) & is_known, at_zero, self.mean(end)) for end in ends]
        else:
            means = [self.mean(end) for end in ends]
        return np.minimum(*means), np.maximum(*means)

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return _named, (self.name,)


def _named(name: str) -> Link:
    return LINKS[name]


def _exp(eta: Array) -> Array:
    return np.exp(np.maximum(eta, -_MAX_ETA))


def _exp_clipping(eta: Array) -> tuple[Array, Array]:
    return np.maximum(-eta - _MAX_ETA, 0), np.ones_like(eta)


def _positive(eta: Array) -> Array:
    return np.where(eta > 0, eta, np.nan)


def _logistic_tails(eta: Array) -> tuple[Array, Array]:
    odds = np.exp(eta.clip(-_MAX_ETA, _MAX_ETA))
    rest = 1 / (1 + odds)
    return odds * rest, rest


def _logistic_curvature(eta: Array) -> Array:
    mu, rest = _logistic_tails(eta)
    return mu * rest * (rest - mu)


def _normal_tails(eta: Array) -> tuple[Array, Array]:
    small = scipy.special.ndtr(-np.minimum(np.abs(eta), 24))
    gap = 1 - 2 * small
    return small + gap * (eta > 0), small + gap * (eta < 0)


def _normal_clipping(eta: Array) -> tuple[Array, Array]:
    far = np.maximum(np.abs(eta), 24)
    factor = scipy.special.erfcx(24 / math.sqrt(2)) / scipy.special.erfcx(far / math.sqrt(2))
    return (far * far - 24**2) / 2 + np.log(factor), factor


def _normal_quantile(mu: Array) -> Array:
    quantile: Array = scipy.special.ndtri(mu)
    return quantile


def _normal_density(eta: Array) -> Array:
    return np.exp(np.minimum(eta * eta, 24**2) / -2) / math.sqrt(2 * math.pi)


def _hazard(eta: Array) -> Array:
    hazard: Array = np.exp(eta.clip(-_MAX_ETA, math.log(_MAX_ETA)))
    return hazard


def _gumbel_tails(eta: Array) -> tuple[Array, Array]:
    hazard = _hazard(eta)
    return -np.expm1(-hazard), np.exp(-hazard)


def _gumbel_clipping(eta: Array) -> tuple[Array, Array]:
    hazard = np.maximum(np.exp(np.minimum(eta, _MAX_ETA)), _MAX_ETA)
    return _exp_clipping(eta)[0] + (hazard - _MAX_ETA), hazard / _MAX_ETA


def _gumbel_density(eta: Array) -> Array:
    hazard = _hazard(eta)
    return hazard * np.exp(-hazard)


def _cauchy_tails(eta: Array) -> tuple[Array, Array]:
    return np.arctan2(1, -eta) / np.pi, np.arctan2(1, eta) / np.pi


def _cauchy_quantile(mu: Array) -> Array:
    return np.where(mu * (1 - mu) > 0, np.tan(np.pi * (mu - 0.5)), np.copysign(np.inf, mu - 0.5))


_ALL = (
    Link("identity", np.positive, np.positive, np.ones_like, np.zeros_like),
    Link("log", np.log, _exp, _exp, _exp, clipping=_exp_clipping),
    Link(
        "sqrt",
        np.sqrt,
        lambda eta: _positive(eta) ** 2,
        lambda eta: 2 * eta,
        lambda eta: np.full_like(eta, 2),
    ),
    Link("inverse", np.reciprocal, np.reciprocal, lambda eta: -1 / eta**2, lambda eta: 2 / eta**3),
    Link(
        "1/mu^2",
        lambda mu: 1 / mu**2,
        lambda eta: _positive(eta) ** -0.5,
        lambda eta: -0.5 * _positive(eta) ** -1.5,
        lambda eta: 0.75 * _positive(eta) ** -2.5,
    ),
    Link(
        "logit",
        lambda mu: np.log(mu / (1 - mu)),
        lambda eta: _logistic_tails(eta)[0],
        lambda eta: np.multiply(*_logistic_tails(eta)),
        _logistic_curvature,
        _logistic_tails,
        lambda eta: _exp_clipping(-np.abs(eta)),
    ),
    Link(
        "probit",
        _normal_quantile,
        lambda eta: _normal_tails(eta)[0],
        _normal_density,
        lambda eta: -eta * _normal_density(eta),
        _normal_tails,
        _normal_clipping,
    ),
    Link(
        "cloglog",
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _gumbel_tails(eta)[0],
        _gumbel_density,
        lambda eta: _gumbel_density(eta) * (1 - _hazard(eta)),
        _gumbel_tails,
        _gumbel_clipping,
    ),
    Link(
        "cauchit",
        _cauchy_quantile,
        lambda eta: _cauchy_tails(eta)[0],
        lambda eta: 1 / (np.pi * (1 + eta**2)),
        lambda eta: -2 * eta / (np.pi * (1 + eta**2) ** 2),
        _cauchy_tails,
    ),
)
LINKS = {link.name: link for link in _ALL}
