"""Likelihoods of counts whose zeros have an equation of their own.

The predictors are `eta`, the log of the count's mean; `zeta`, the log-odds of the zero equation;
and for a negative binomial the log of theta.
"""

from typing import Any

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.likelihood.derivatives import RowLikelihood
from formulae.numerics.likelihood.gamma import stirling_remainders
from formulae.numerics.likelihood.noise import Logistic

INFINITE = 100.0  # stands for an infinite log of theta
_MAX_TABULATED = 20_000


def count(y: Any, eta: Array, log_theta: float | None = None) -> RowLikelihood:
    """Poisson's likelihood or, given a theta, the negative binomial."""
    mu = np.exp(eta)
    is_small = np.max(y, initial=0) <= _MAX_TABULATED
    if log_theta is None:
        constant = _constants(y, np.inf)[0] if is_small else -scipy.special.gammaln(y + 1)
        return y * eta - mu + constant, [y - mu], [[-mu]]
    theta = np.exp(min(log_theta, INFINITE))
    log_ratio = np.log1p(mu / theta)
    rest = theta / (theta + mu)
    share = mu / (theta + mu)
    if is_small:
        constant, slope, curvature = _constants(y, theta)
        values = constant + y * (eta - log_ratio)
        slope = slope + y * share
    else:  # in this form, no terms of the size of y cancel
        _, digamma, trigamma = stirling_remainders(np.append(y + theta, theta))
        first = theta * (np.log1p(y / theta) + digamma[:-1] - digamma[-1])
        constant = -scipy.special.betaln(theta, y + 1) - np.log(y + theta)
        values = constant - y * np.logaddexp(0, np.log(theta) - eta)
        slope = first - y * rest
        curvature = first + theta**2 * (trigamma[:-1] - trigamma[-1])
    gap = theta * (share - log_ratio)
    score = (y - mu) * rest
    mixed = score * share
    hessian = [
        [-(y + theta) * share * rest, mixed],
        [mixed, curvature + gap + share * (theta * share - y * rest)],
    ]
    return values - theta * log_ratio, [score, slope + gap], hessian


def upper_tail(y: Array, eta: Array, log_theta: float = INFINITE) -> Any:
    """The probability of a count above y."""
    if log_theta >= INFINITE:
        return scipy.special.pdtrc(y, np.exp(eta))
    return scipy.special.betainc(y + 1, np.exp(log_theta), scipy.special.expit(eta - log_theta))


def _constants(y: Any, theta: float) -> Any:
    """The terms without the mean, and their first two derivatives in the log of theta.

    As sums over the smaller counts they are quick, and exact however large theta is.
    """
    j = np.arange(int(np.max(y, initial=0)))
    share = j / (theta + j)
    steps = [np.log1p(j / theta) - np.log1p(j), -share, share * (1 - share)]
    tables = np.zeros((3, len(j) + 1))
    np.cumsum(steps, axis=1, out=tables[:, 1:])
    return tables.take(np.asarray(y, np.intp), axis=1)


def zero_inflated(y: Array, eta: Array, zeta: Array, *log_theta: float) -> RowLikelihood:
    """A count, or with log-odds `zeta` an excess zero."""
    values, score, hessian = count(y, eta, *log_theta)
    is_zero = y == 0
    prior = Logistic(zeta)
    posterior = Logistic(is_zero * (zeta - values))  # of a zero's being an excess one
    excess = is_zero * np.exp(posterior.log_cdf)
    log_ordinary = is_zero * posterior.log_sf
    ordinary = np.exp(log_ordinary)
    variance = excess * ordinary
    hessian = _chained(score, hessian, ordinary, variance)
    of_count = values - log_ordinary, [ordinary * x for x in score], hessian
    of_zero = prior.log_sf, excess - np.exp(prior.log_cdf), variance - np.exp(prior.log_pdf)
    return _joined(of_count, of_zero, [-variance * x for x in score])


def hurdle(y: Array, eta: Array, zeta: Array, *log_theta: float) -> RowLikelihood:
    """Zero, or with log-odds `zeta` a count that is not zero."""
    is_positive = 1.0 * (y > 0)
    eta = eta * is_positive
    values, score, hessian = count(y, eta, *log_theta)
    log_zero, zero_score, zero_hessian = count(0, eta, *log_theta)
    positive = -np.expm1(log_zero)
    odds = np.exp(log_zero) / positive
    truncation = _chained(zero_score, zero_hessian, odds, odds / positive)
    of_count = (
        is_positive * (values - np.log(positive)),
        is_positive * (np.array(score) + odds * np.array(zero_score)),
        is_positive * (np.array(hessian) + truncation),
    )
    sign = 2 * is_positive - 1
    own = Logistic(sign * zeta)
    of_zero = own.log_cdf, sign * np.exp(own.log_sf), -np.exp(own.log_pdf)
    return _joined(of_count, of_zero, [0.0] * len(score))


def _chained(score: Any, hessian: Any, slope: Array, curvature: Array) -> Any:
    """The Hessian of a function of a log-likelihood, from that function's derivatives."""
    places = range(len(score))
    return [
        [slope * hessian[j][k] + curvature * score[j] * score[k] for k in places] for j in places
    ]


def _joined(of_count: RowLikelihood, of_zero: RowLikelihood, mixed: list[Any]) -> RowLikelihood:
    """The sum of two likelihoods, with the derivatives in `zeta` in the second place."""

    def inserted(entries: Any, entry: Any) -> list[Any]:
        return [entries[0], entry, *entries[1:]]

    values, score, hessian = of_count
    lines = list(map(inserted, hessian, mixed))
    hessian = inserted(lines, inserted(mixed, of_zero[2]))
    return values + of_zero[0], inserted(score, of_zero[1]), hessian
