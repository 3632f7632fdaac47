"""Exponential families: how a response varies around its mean (McCullagh and Nelder, 1989)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from formulae.arguments import check_choice
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.rows import Rows, weight_totals
from formulae.numerics.glm.links import LINKS, Link

_ALMOST_MINUS_ONE = -1 + 2**-53
_CLIPPED = 1e-120  # a link may have clipped a mean whose weight is below this
_MAX_TALLIED = 100_000
_MULTIMODAL = {
    ("binomial", "cauchit"),
    ("gaussian", "inverse"),
    ("gamma", "identity"),
    ("inverse_gaussian", "identity"),
}


class WorkingValues(NamedTuple):
    """For rows of unit weight: the deviance, and IRLS's weight and residual.

    The deviance is not finite where the mean is outside the family's range.
    """

    deviance: Array
    weights: Array
    resid: Array


@dataclass(frozen=True)
class Family(ABC):
    """A distribution with a link. A `quasi` family has its variance, but no likelihood.

    `links` are those that it takes, the default first, and `support` describes its responses.
    """

    link: Link
    quasi: bool = False

    distribution: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    support: ClassVar[str]
    is_discrete: ClassVar[bool] = False
    mean_range: ClassVar[tuple[float, float]] = (0, math.inf)

    @property
    def name(self) -> str:
        """The name that `family=` takes."""
        return "quasi" * self.quasi + self.distribution

    @property
    def has_dispersion(self) -> bool:
        """Whether the dispersion is estimated, and not 1."""
        return self.quasi or not self.is_discrete

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected, so that IRLS is Newton's method."""
        return self.link.name == self.links[0]

    @property
    def is_multimodal(self) -> bool:
        """Whether the likelihood is far enough from concave to have several peaks on small data."""
        return (self.distribution, self.link.name) in _MULTIMODAL

    @property
    def var_power(self) -> float:
        """Of a response with zeros: the power of its units by which the variance grows."""
        return 1.0

    @abstractmethod
    def variance(self, mu: Array) -> Array:
        """The variance at unit weight and dispersion."""

    @abstractmethod
    def deviance(self, y: Array, mu: Array) -> Array:
        """Each row's deviance at unit weight."""

    @abstractmethod
    def likelihood_constant(self, rows: Rows) -> float:
        """The sum over rows that `log_likelihood` needs besides the deviance."""

    def log_likelihood(self, deviance: float, constant: float, nobs: int, weight: float) -> float:
        """The log-likelihood of `nobs` rows of this total `weight`, as R's `logLik` has it."""
        return math.nan if self.quasi else constant - deviance / 2

    def allows(self, y: Array) -> BoolArray:
        """Which responses lie in the support."""
        return y >= 0 if self.is_discrete else y > 0

    def start(self, y: Array, count: float) -> Array:
        """Means near the response, but inside the range, given a typical positive `count`."""
        return y + 0.1 * count if self.is_discrete else y

    def working(self, y: Array, eta: Array) -> WorkingValues:
        """What IRLS needs of rows with this linear predictor."""
        mu = self.link.mean(eta)
        slope = mu if self.link.name == "log" else self.link.slope(eta)
        least = _least(mu)
        if not least > self.mean_range[0]:
            mu = np.where(mu > self.mean_range[0], mu, np.nan)
        found = WorkingValues(
            self.deviance(y, mu), slope * slope / self.variance(mu), (y - mu) / slope
        )
        return self._unclipped(found, y, eta) if self.is_discrete and least < _CLIPPED else found

    def _unclipped(self, found: WorkingValues, y: Array, eta: Array) -> WorkingValues:
        """With the true deviance and score of outcomes that are too improbable for a float."""
        if self.link.clipping is None:
            return found
        excess, factor = self.link.clipping(eta)
        improbable = np.where(eta < 0, y, 1 - y)
        resid = np.where(improbable > 0, factor * found.resid, found.resid)
        return WorkingValues(found.deviance + 2 * improbable * excess, found.weights, resid)


class Gaussian(Family):
    """Constant variance."""

    distribution = "gaussian"
    links = ("identity", "log", "inverse")
    support = "numbers"
    mean_range = (-math.inf, math.inf)

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return (y - mu) ** 2

    def allows(self, y: Array) -> BoolArray:
        return np.isfinite(y)

    def likelihood_constant(self, rows: Rows) -> float:
        return weight_totals(rows)[1] / 2

    def log_likelihood(self, deviance: float, constant: float, nobs: int, weight: float) -> float:
        return constant + _normal_kernel(deviance, nobs)


class Gamma(Family):
    """A standard deviation in proportion to the mean."""

    distribution = "gamma"
    links = ("inverse", "identity", "log")
    support = "positive numbers"

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def likelihood_constant(self, rows: Rows) -> float:
        return -float(rows.weigh(np.log(rows.response)).sum())

    def log_likelihood(self, deviance: float, constant: float, nobs: int, weight: float) -> float:
        if deviance <= 0:
            return math.inf
        return constant + weight * (float(saturated_gamma(np.array(weight / deviance))) - 0.5)


class InverseGaussian(Family):
    """A variance in proportion to the cube of the mean."""

    distribution = "inverse_gaussian"
    support = "positive numbers"
    links = ("1/mu^2", "inverse", "identity", "log")

    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        return ((y - mu) / mu) ** 2 / y

    def likelihood_constant(self, rows: Rows) -> float:
        return -1.5 * float(rows.weigh(np.log(rows.response)).sum())

    def log_likelihood(self, deviance: float, constant: float, nobs: int, weight: float) -> float:
        return constant + _normal_kernel(deviance, weight)


class Binomial(Family):
    """The response is a share of successes, and its weight the number of trials."""

    distribution = "binomial"
    support = "values from 0 to 1"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    is_discrete = True
    mean_range = (0, 1)

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return _binomial_deviance(y, 1 - y, mu, 1 - mu)

    def allows(self, y: Array) -> BoolArray:
        return (y >= 0) & (y <= 1)

    def start(self, y: Array, count: float) -> Array:
        return (y + 0.5) / 2

    def working(self, y: Array, eta: Array) -> WorkingValues:
        if self.link.tails is None:
            mu = self.link.mean(eta)
            mu = np.where((mu > 0) & (mu < 1), mu, np.nan)
            rest = 1 - mu
        else:
            mu, rest = self.link.tails(eta)
        failures = 1 - y
        weights = mu * rest
        slope = weights
        if not self.is_canonical:
            slope = self.link.slope(eta)
            weights = slope * slope / weights
        resid = (y * rest - failures * mu) / slope
        found = WorkingValues(_binomial_deviance(y, failures, mu, rest), weights, resid)
        return self._unclipped(found, y, eta) if _least(weights) < _CLIPPED else found

    def likelihood_constant(self, rows: Rows) -> float:
        y = rows.response
        if not len(mixed := np.flatnonzero((y > 0) & (y < 1))):
            return 0.0
        ones = np.ones(len(y))
        trials = (rows.unrepeated.weigh(ones) if rows.trials is None else rows.trials)[mixed]
        counts = trials * np.array([y[mixed], 1 - y[mixed]])
        terms = _saturated_poisson(counts).sum(axis=0) - _saturated_poisson(trials)
        return float((rows.weigh(ones)[mixed] / trials * terms).sum())


class Poisson(Family):
    """A variance equal to the mean."""

    distribution = "poisson"
    links = ("log", "identity", "sqrt")
    support = "counts of 0 or more"
    is_discrete = True

    def variance(self, mu: Array) -> Array:
        return mu

    def deviance(self, y: Array, mu: Array) -> Array:
        gap = y - mu
        return 2 * (y * _log_ratio(gap, mu) - gap)

    def likelihood_constant(self, rows: Rows) -> float:
        y, weights = frequency_table(rows)
        return float(weights @ _saturated_poisson(y))


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """A variance of `mu + mu² / theta`, for a given theta."""

    theta: float = 1.0

    distribution = "negativebinomial"
    links = Poisson.links
    support = Poisson.support
    is_discrete = True

    @property
    def is_canonical(self) -> bool:
        return False

    def variance(self, mu: Array) -> Array:
        return mu + mu * mu / self.theta

    def deviance(self, y: Array, mu: Array) -> Array:
        # In this form nothing cancels, however large a count or its mean is beside theta.
        gap = y - mu
        theta = self.theta
        spread = np.copysign(np.log1p(np.abs(gap) / (np.minimum(y, mu) + theta)), gap)
        return 2 * (y * _log_ratio(gap * (theta / (y + theta)), mu) - theta * spread)

    def likelihood_constant(self, rows: Rows) -> float:
        y, weights = frequency_table(rows)
        theta = self.theta
        special = scipy.special
        ways = -special.betaln(theta, y + 1) - np.log(y + theta)
        powers = -special.xlog1py(y, theta / np.maximum(y, 1e-100)) - theta * np.log1p(y / theta)
        return float(weights @ (ways + powers))


@dataclass(frozen=True)
class Tweedie(Family):
    """A variance of `mu**power`, between 1 and 2: a Poisson number of gamma amounts.

    It counts as discrete since zero has a probability. Its likelihood is a series, which is no part
    of the fitting: see `likelihood/tweedie.py`.
    """

    quasi: bool = True
    power: float = 1.5

    distribution = "tweedie"
    links = Poisson.links
    support = "numbers of 0 or more"
    is_discrete = True

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise ValueError(
                f"var_power must lie strictly between 1 and 2, not {self.power}. The powers 1, 2 "
                'and 3 are the families "quasipoisson", "gamma" and "inverse_gaussian".'
            )

    @property
    def name(self) -> str:
        return self.distribution

    @property
    def var_power(self) -> float:
        return self.power

    @property
    def is_canonical(self) -> bool:
        return False

    def variance(self, mu: Array) -> Array:
        return mu**self.power

    def deviance(self, y: Array, mu: Array) -> Array:
        # In this form nothing cancels as the power approaches 1 or 2.
        a = 1 - self.power
        b = 2 - self.power
        ratio = y / mu
        logs = np.log(ratio + (y == 0))
        unit: Array = ratio * np.expm1(a * logs) / a - (np.expm1(b * logs) - (y == 0)) / b
        return 2 * mu**b * unit

    def likelihood_constant(self, rows: Rows) -> float:
        return 0.0


FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "quasibinomial": Binomial,
    "quasipoisson": Poisson,
}


@cache
def family_named(name: str, link: str | None = None) -> Family:
    """The family with this name and link, by default its canonical one."""
    check_choice("family", name, FAMILIES)
    kind = FAMILIES[name]
    return kind(link_for(kind, link), name.startswith("quasi"))


def link_for(kind: type[Family], link: str | None) -> Link:
    """The link with this name, if the family takes it."""
    link = kind.links[0] if link is None else link
    check_choice(f"For the {kind.distribution} family, link", link, kind.links)
    return LINKS[link]


def frequency_table(rows: Rows) -> tuple[Array, Array]:
    """Responses with weights, where equal small counts are merged to spare costly functions."""
    y = rows.response
    if len(y) > 100 and y.min() >= 0 and y.max() < _MAX_TALLIED:
        counts = y.astype(np.intp)
        if (counts == y).all():
            weights = np.bincount(counts, rows.weights).astype(float)
            return np.flatnonzero(weights).astype(float), weights[weights > 0]
    return y, rows.weigh(np.ones(len(y)))


def _least(values: Array) -> float:
    """The least value, or NaN if any is NaN. On few rows `argmin` is much quicker than `min`."""
    return float(values.item(values.argmin())) if values.size else math.inf


def _log_ratio(gap: Array, base: Array) -> Array:
    """`log((base + gap) / base)`: exact for a small gap, and finite where the ratio is zero."""
    return np.log1p(np.maximum(gap / base, _ALMOST_MINUS_ONE))


def _binomial_deviance(y: Array, failures: Array, mu: Array, rest: Array) -> Array:
    if not np.count_nonzero(y * failures > 0):  # only 0 and 1; a dot would wake BLAS's threads
        return -2 * np.log(y * mu + failures * rest)
    gap = y * rest - failures * mu
    return 2 * (y * _log_ratio(gap, mu) + failures * _log_ratio(-gap, rest))


def saturated_gamma(shape: Array) -> Array:
    """The log of the density at 1 of a gamma variable whose mean is 1."""
    # For a large shape the terms cancel, and Stirling's series is exact to rounding.
    stirling = np.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape)
    exact = shape * (np.log(shape) - 1) - scipy.special.gammaln(shape)
    return np.where(shape > 1e3, stirling, exact)


def _saturated_poisson(y: Array) -> Array:
    """The log of each count's probability under a Poisson mean equal to it."""
    logs: Array = scipy.special.xlogy(y, y) - y - scipy.special.gammaln(y + 1)
    return logs


def _normal_kernel(deviance: float, size: float) -> float:
    return -size * (math.log(2 * math.pi * deviance / size) + 1) / 2 if deviance > 0 else math.inf
