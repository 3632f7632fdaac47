"""How much each row sways a least-squares fit (Belsley, Kuh and Welsch; Cook)."""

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
