"""How much each row sways a fit (Belsley, Kuh and Welsch; Cook; for GLMs, Williams)."""

import numpy as np

from formulae.numerics.arrays import Array


def influence(resid: Array, hat: Array, rss: float, df_resid: float, rank: int) -> dict[str, Array]:
    """The measures for weighted residuals and leverages; NaN where a row fits itself."""
    room = np.where(hat < 1, 1 - hat, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        standard = resid / np.sqrt(room * (np.float64(rss or np.nan) / df_resid))
        student = standard * np.sqrt((df_resid - 1) / np.maximum(df_resid - standard**2, 0))
        odds = hat / room
        return {
            "std_resid": standard,
            "student_resid": student,
            "leverage": hat,
            "cooks_d": standard**2 * odds / rank,
            "dffits": student * np.sqrt(odds),
        }


def glm_influence(
    deviance_resid: Array,
    pearson_resid: Array,
    hat: Array,
    deviance: float,
    df_resid: float,
    rank: float,
    dispersion: float | None,
) -> dict[str, Array]:
    """The same measures for a GLM, as R has them. A `dispersion` of None is a known 1."""
    room = np.where(hat < 1, 1 - hat, np.nan)
    scale = 1.0 if dispersion is None else dispersion
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = hat / room
        sigma_without = np.sqrt((deviance - deviance_resid**2 / room) / np.float64(df_resid - 1))
        student = np.sign(deviance_resid) * np.sqrt(deviance_resid**2 + odds * pearson_resid**2)
        return {
            "std_resid": deviance_resid / np.sqrt(scale * room),
            "student_resid": student if dispersion is None else student / sigma_without,
            "leverage": hat,
            "cooks_d": pearson_resid**2 * odds / (room * scale * rank),
            "dffits": deviance_resid * np.sqrt(odds / room) / sigma_without,
        }
