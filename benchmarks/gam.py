"""Additive models of four smooths, from a data frame to a printed summary."""

from functools import partial

import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.harness import Answer, Case, RPeer

ROWS = 200_000
COLUMNS = ("x0", "x1", "x2", "x3")
PROBED = 50


def simulate(rng: np.random.Generator, rows: int, *, family: str) -> pd.DataFrame:
    """Draw from Gu and Wahba's (1991) four test functions, of which the last is zero."""
    x = rng.uniform(size=(4, rows))
    bumps = 0.2 * x[2] ** 11 * (10 * (1 - x[2])) ** 6 + 10 * (10 * x[2]) ** 3 * (1 - x[2]) ** 10
    mean = 2 * np.sin(np.pi * x[0]) + np.exp(2 * x[1]) + bumps
    if family == "binomial":
        y = rng.binomial(1, 1 / (1 + np.exp((7.5 - mean) / 3)))
    else:
        y = mean + rng.normal(0, 2, rows)
    return pd.DataFrame({"y": y, **dict(zip(COLUMNS, x, strict=True))})


def ours(family: str, frame: pd.DataFrame) -> Answer:
    """Fit and print."""
    fit = fm.gam("y ~ " + " + ".join(f"s({x})" for x in COLUMNS), frame, family=family).fit()
    str(fit.summary())
    return {"deviance": fit.deviance, "fitted": fit.predict(frame[:PROBED])}


def mgcv(name: str, call: str, family: str, *, tolerance: float, slow: bool = False) -> RPeer:
    """Fit with mgcv on the same basis. It is spared the summary."""
    formula = "y ~ " + " + ".join(f"s({x}, bs = 'cr')" for x in COLUMNS)
    code = f"""
        fit <- {call.format(f"{formula}, {family}, data")}
        list(deviance = deviance(fit), fitted = fitted(fit)[1:{PROBED}])
    """
    return RPeer(name, code, "suppressMessages(library(mgcv))", slow=slow, tolerance=tolerance)


def case(family: str, target: float | None = None) -> Case:
    """Make the case of one family. bam rounds each column to 1,000 values, so it agrees less."""
    peers = [
        mgcv(
            "bam (discrete)", "bam({}, discrete = TRUE, nthreads = cores)", family, tolerance=0.03
        ),
        mgcv("gam", "gam({}, method = 'REML')", family, tolerance=2e-3, slow=True),
    ]
    data = partial(simulate, family=family)
    return Case(family, data, ROWS, partial(ours, family), peers, target)


CASES = [case("gaussian", target=2), case("binomial", target=2)]
