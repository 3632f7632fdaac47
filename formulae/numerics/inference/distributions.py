"""Tail areas and quantiles. Infinite degrees of freedom give the normal and chi-squared limits."""

import math
from typing import Any, overload

import numpy as np
import scipy
from numpy.typing import ArrayLike

from formulae.arguments import check_share
from formulae.errors import warn
from formulae.numerics.arrays import Array


def t_p_value(statistic: ArrayLike, df: Any) -> Any:
    """The two-sided p-value of a t statistic."""
    tail = -np.abs(statistic)
    return 2 * (scipy.special.ndtr(tail) if _is_normal(df) else scipy.special.stdtr(df, tail))


@overload
def t_critical(alpha: float, df: float) -> float: ...
@overload
def t_critical(alpha: float, df: Array) -> Array: ...
def t_critical(alpha: float, df: Any) -> Any:
    """The half-width, in standard errors, of an interval at significance level `alpha`."""
    check_share("alpha", alpha)
    if alpha > 0.5:
        warn(
            f"alpha={alpha:g} asks for a {100 * (1 - alpha):g}% interval. For {100 * alpha:g}%, "
            f"write alpha={1 - alpha:g}."
        )
    tail = alpha / 2
    return -(scipy.special.ndtri(tail) if _is_normal(df) else scipy.special.stdtrit(df, tail))


def _is_normal(df: ArrayLike) -> bool:
    return bool(np.isinf(df).all())


def chi2_p_value(statistic: ArrayLike, df: ArrayLike) -> Any:
    """The upper tail of the chi-squared distribution; NaN on no degrees of freedom."""
    return scipy.special.chdtrc(np.where(np.greater(df, 0), df, np.nan), np.maximum(statistic, 0))


def f_p_value(statistic: Any, df: Any, df_resid: float) -> Any:
    """The upper tail of the F distribution."""
    if math.isinf(df_resid):
        return chi2_p_value(statistic * df, df)
    return scipy.special.fdtrc(df, df_resid, statistic)


def wilson_interval(shares: Array, sizes: Array, alpha: float) -> tuple[Array, Array]:
    """Wilson's score intervals, which keep a width at shares of 0 and 1."""
    z = t_critical(alpha, math.inf)
    centre = sizes * shares + z**2 / 2
    margin = z * np.sqrt(np.maximum(sizes * shares * (1 - shares), 0) + z**2 / 4)
    lower, upper = np.clip(np.array([centre - margin, centre + margin]) / (sizes + z**2), 0, 1)
    return lower, upper
