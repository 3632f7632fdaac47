"""Two-stage least squares with two absorbed factors, from a frame to a printed summary."""

import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.harness import Answer, Case, RPeer

FORMULA = "y ~ x1 + x2 | firm + year | d ~ z1 + z2"


def draw(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw ten years of each firm, with a shock that moves both d and y."""
    firm, year = np.divmod(rng.permutation(rows), 10)
    x1, x2, z1, z2, shock, noise = rng.normal(size=(6, rows))
    effects = rng.normal(size=firm.max() + 1)[firm] + np.sin(year)
    d = z1 + z2 / 2 + x1 + effects + shock
    y = d + x1 - x2 + effects + shock + noise
    columns = {"firm": firm, "year": year, "x1": x1, "x2": x2, "z1": z1, "z2": z2, "d": d, "y": y}
    return pd.DataFrame(columns)


def ours(frame: pd.DataFrame) -> Answer:
    """The summary, with clustered errors and the tests of the instruments."""
    fit = fm.iv(FORMULA, frame).fit(cov_type="cluster", groups="firm")
    str(fit.summary())
    return {"params": fit.params, "bse": fit.bse}


FIXEST = RPeer(
    "R fixest",
    f"fit <- feols({FORMULA}, data, vcov = ~firm); capture.output(print(summary(fit)));"
    " list(params = coef(fit), bse = se(fit))",
    setup="library(fixest); setFixest_nthreads(cores)",
)
CASES = [
    Case("iv_two_factors", data=draw, rows=1_000_000, ours=ours, peers=[FIXEST], target=2),
    Case("iv_small_panel", data=draw, rows=200, ours=ours, peers=[FIXEST], target=2),
]
