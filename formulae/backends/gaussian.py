"""What the fits that add Gaussian noise to a mean have in common."""

import math

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.distributions import t_critical
from formulae.numerics.rows import Rows
from formulae.report import format_number


def gaussian_llf(rss: float, nobs: int, log_weights: float, sigma: float | None = None) -> float:
    """The log-likelihood at a known `sigma`, or else at the most likely one."""
    if sigma is None and rss == 0:
        return math.inf
    variance = rss / nobs if sigma is None else sigma**2
    return (log_weights - nobs * math.log(2 * math.pi * variance) - rss / variance) / 2


def gaussian_interval(
    fitted: Array, se: Array, sigma: float, df: float, rows: Rows, interval: str, alpha: float
) -> tuple[Array, Array, Array, Array]:
    """The fit, its standard error, and the ends of a t interval for the mean or for a new row."""
    spread = se
    if interval == "prediction":
        with np.errstate(divide="ignore"):
            spread = np.sqrt(se**2 + sigma**2 / rows.weigh(np.ones(1)))
    margin = t_critical(alpha, df) * spread
    return fitted, se, fitted - margin, fitted + margin


def noise_line(sigma: float, df: float) -> str:
    """R's line on the residual standard error."""
    shown = "NaN" if math.isnan(sigma) else format_number(float(f"{sigma:.4g}"))
    freedom = f"{df:.1f}".removesuffix(".0")
    return f"Residual standard error: {shown} on {freedom} degrees of freedom"
