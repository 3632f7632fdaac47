"""The conditional log-likelihoods of mixed GLMs, with three derivatives in the linear predictor.

All are concave in that predictor, so that the random effects have one mode, but for the gamma's
under the identity link and the negative binomial's under any but the log.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import frequency_table, saturated_gamma

_MAX_ETA = 300.0


class Terms(NamedTuple):
    """Each row's log-likelihood and score, its weight (the information) and that weight's slope."""

    llf: Array
    score: Array
    weight: Array
    slope: Array


class Density(NamedTuple):
    """`terms(y, eta, spread)`, and the `constant` sum that they leave out if there is a spread.

    The negative binomial's spread is `1 / sqrt(theta)`, so that Poisson's lies at zero. The
    gamma's is the logarithm of the coefficient of variation.
    """

    terms: Callable[[Array, Array, float], Terms]
    constant: Callable[[Rows, float], float] | None = None


def _logit(y: Array, eta: Array, _: float) -> Terms:
    eta = eta.clip(-_MAX_ETA, _MAX_ETA)
    odds = np.exp(eta)
    rest = 1 / (1 + odds)
    mu = odds * rest
    weight = mu * rest
    return Terms(y * eta + np.log(rest), y - mu, weight, weight * (rest - mu))


def _probit(y: Array, eta: Array, _: float) -> Terms:
    def event(x: Array, sign: int) -> Array:
        logs = scipy.special.log_ndtr(x)
        ratio = math.sqrt(2 / math.pi) / scipy.special.erfcx(-x / math.sqrt(2))
        weight = ratio * (ratio + x)
        return np.array([logs, sign * ratio, weight, sign * (ratio - weight * (2 * ratio + x))])

    return Terms(*(y * event(eta, 1) + (1 - y) * event(-eta, -1)))


def _cloglog(y: Array, eta: Array, _: float) -> Terms:
    hazard = np.exp(eta.clip(-_MAX_ETA, _MAX_ETA))
    ratio = 1 / scipy.special.exprel(hazard)
    excess = hazard + ratio - 1
    weight = ratio * excess
    event = np.log(-np.expm1(-hazard)), ratio, weight, ratio * (hazard - weight) - weight * excess
    return Terms(*(y * np.array(event) + np.outer([-1, -1, 1, 1], (1 - y) * hazard)))


def _poisson(y: Array, eta: Array, _: float) -> Terms:
    mu = np.exp(eta)
    return Terms(y * eta - mu, y - mu, mu, mu)


def _theta(spread: float) -> float:
    return 1 / (spread**2 + 1e-30)


def _negative_binomial(y: Array, eta: Array, spread: float) -> Terms:
    theta = _theta(spread)
    mu = np.exp(eta)
    share = theta / (theta + mu)
    weight = mu * (1 + y / theta) * share**2
    llf = y * eta - (y + theta) * np.log1p(mu / theta)
    return Terms(llf, (y - mu) * share, weight, weight * (2 * share - 1))


def count_constant(rows: Rows, spread: float) -> float:
    """The constant of counts, in a form in which nothing cancels however large theta is."""
    theta = _theta(spread)
    y, weights = frequency_table(rows)
    rising = (y + theta) * np.log1p(y / theta) - y
    rising += saturated_gamma(np.array(theta)) - saturated_gamma(y + theta)
    return float(weights @ (rising - scipy.special.gammaln(y + 1)))


def _gamma(y: Array, eta: Array, spread: float) -> Terms:
    shape = np.exp(-2 * spread)
    logs = np.log(y) - eta
    excess = np.expm1(logs)
    weight = shape * np.exp(logs)
    return Terms(shape * (logs - excess), shape * excess, weight, -weight)


def _gamma_constant(rows: Rows, spread: float) -> float:
    return float(rows.weigh(saturated_gamma(np.exp(-2 * spread)) - np.log(rows.response)).sum())


def _with_powers(density: Density, **powers: float) -> dict[str, Density]:
    """A density under the log link, and under links whose mean is a power of the predictor."""

    def terms(power: float, y: Array, eta: Array, spread: float) -> Terms:
        llf, score, weight, slope = density.terms(y, power * np.log(eta), spread)
        rate = power / eta
        curvature = power * weight + score
        change = power * (power * slope - 3 * weight) - 2 * score
        return Terms(llf, score * rate, curvature * rate / eta, change * rate / eta**2)

    others = {name: density._replace(terms=partial(terms, x)) for name, x in powers.items()}
    return {"log": density} | others


DENSITIES = {
    "binomial": {
        "logit": Density(_logit),
        "probit": Density(_probit),
        "cloglog": Density(_cloglog),
    },
    "poisson": _with_powers(Density(_poisson), sqrt=2, identity=1),
    "negativebinomial": _with_powers(
        Density(_negative_binomial, count_constant), sqrt=2, identity=1
    ),
    "gamma": _with_powers(Density(_gamma, _gamma_constant), inverse=-1, identity=1),
}
