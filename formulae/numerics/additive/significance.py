"""Tests that a smooth is zero."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import f_p_value

_ANGLE = 1.35  # of the ray: it leans enough for the integrand to die away, yet clears the poles
_STEP = 0.05


class SmoothTest(NamedTuple):
    """A statistic on the chi-squared scale, its degrees of freedom and its p-value."""

    statistic: float
    df: float
    p_value: float


def wald_test(values: Array, root: Array, anchor: Array, df: float, df_resid: float) -> SmoothTest:
    """Test `values` whose covariance is `root @ root'`; `df_resid` is inf at a known scale.

    The covariance is inverted at the fractional rank `df`, since the penalty has shrunk the other
    directions to nothing (Wood 2013, Biometrika 100, 221-228). The statistic depends on the signs
    of two eigenvectors. It is reported with both turned towards `anchor`, and the p-value is the
    mean over the two choices.
    """
    vectors, spreads, _ = np.linalg.svd(root, full_matrices=False)
    rank = int(np.count_nonzero(spreads > 1e-7 * spreads.max(initial=0)))
    if not rank:
        return SmoothTest(math.nan, df, math.nan)
    df = min(df, rank)
    scores = (values @ vectors * np.where(anchor @ vectors < 0, -1, 1))[:rank] / spreads[:rank]
    whole = int(df)
    part = df % 1
    if not whole or not part:
        whole = max(whole, 1)
        statistic = float(scores[:whole] @ scores[:whole])
        return SmoothTest(statistic, df, float(f_p_value(statistic / whole, whole, df_resid)))
    last, extra = scores[whole - 1 : whole + 1]
    squares = scores[:whole] @ scores[:whole] + part * extra**2
    cross = math.sqrt(2 * part * (1 - part)) * last * extra
    spread = math.sqrt(1 - part**2)
    weights = np.append(np.ones(whole - 1), [(1 + part + spread) / 2, (1 + part - spread) / 2])
    tails = [mixture_tail(squares + sign * cross, weights, df_resid) for sign in (1, -1)]
    return SmoothTest(float(squares + cross), df, sum(tails) / 2)


def variance_test(values: Array, root: Array, df_resid: float) -> SmoothTest:
    """Test a smooth that its penalty can shrink to nothing (Wood 2013, Biometrika 100, 1005-1010).

    `values` are its coefficients, whitened by their Bayesian covariance. Over repeated samples
    their covariance is `root @ root'`.
    """
    weights = np.linalg.svd(root, compute_uv=False) ** 2
    statistic = float(values @ values)
    weights = weights[weights > 3e-13 * weights.max()]
    return SmoothTest(statistic, len(weights), mixture_tail(statistic, weights, df_resid))


def mixture_tail(statistic: float, weights: Array, df_resid: float) -> float:
    """The probability that a weighted sum of χ²(1), over any estimated scale, exceeds a statistic.

    The moment generating function is inverted along a ray from its saddle point. Nothing cancels
    there, so that a small tail keeps its digits.
    """
    if not len(weights) or statistic <= 1e-12 * weights.max():
        return 1.0
    statistic = statistic / weights.max()
    weights = weights / weights.max()
    df = df_resid if math.isinf(df_resid) else max(1, round(df_resid))

    def log_integrand(s: NDArray[Any]) -> NDArray[Any]:
        scale = (
            statistic * s
            if math.isinf(df)
            else scipy.special.log1p(2 * statistic * s / df) * df / 2
        )
        return -np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - scale - np.log(s)  # type: ignore[no-any-return]

    places = scipy.special.expit(np.linspace(-9, 12, 100)) / 2
    saddle = places[log_integrand(places).argmin()]
    ray = min(saddle, 0.5 - saddle) * np.exp(np.arange(-25, 45, _STEP) + 1j * _ANGLE)
    with np.errstate(under="ignore"):
        tail = (np.exp(log_integrand(saddle + ray)) * ray).imag.sum() * _STEP / math.pi
    return float(np.clip(tail, 0, 1))
