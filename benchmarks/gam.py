"""Additive models, from a data frame to a printed summary."""

from functools import partial

import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.harness import Answer, Case, RPeer

FOUR_SMOOTHS = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
PROBED = 50


def simulate(rng: np.random.Generator, rows: int, *, family: str) -> pd.DataFrame:
    """Draw from Gu and Wahba's (1991) four test functions, of which the last is zero."""
    x = rng.uniform(size=(4, rows))
    bumps = 0.2 * x[2] ** 11 * (10 * (1 - x[2])) ** 6 + 10 * (10 * x[2]) ** 3 * (1 - x[2]) ** 10
    mean = 2 * np.sin(np.pi * x[0]) + np.exp(2 * x[1]) + bumps
    y = {
        "gaussian": lambda: mean + rng.normal(0, 2, rows),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp((7.5 - mean) / 3))),
        "poisson": lambda: rng.poisson(np.exp(mean / 8)),
    }[family]()
    group = pd.Categorical.from_codes(rng.integers(12, size=rows), list("abcdefghijkl"))
    return pd.DataFrame(x.T).add_prefix("x").assign(y=y, g=group)


def ours(formula: str, family: str, frame: pd.DataFrame) -> Answer:
    """Fit and print."""
    fit = fm.gam(formula, frame, family=family).fit()
    str(fit.summary())
    return {"deviance": fit.deviance, "fitted": fit.predict(frame[:PROBED])}


def mgcv(name: str, call: str, *, tolerance: float, slow: bool = False) -> RPeer:
    """Fit with mgcv, which is spared the summary."""
    code = f"fit <- {call}; list(deviance = deviance(fit), fitted = fitted(fit)[1:{PROBED}])"
    return RPeer(name, code, "suppressMessages(library(mgcv))", slow=slow, tolerance=tolerance)


def case(name: str, family: str, rows: int, formula: str = FOUR_SMOOTHS) -> Case:
    """A model on the same basis. bam rounds each column to 1,000 values, so it agrees less."""
    model = formula.replace(")", ", bs = 'cr')") + f", {family}, data"
    peers = [
        mgcv("bam (discrete)", f"bam({model}, discrete = TRUE, nthreads = cores)", tolerance=0.03),
        mgcv("gam", f"gam({model}, method = 'REML')", tolerance=2e-3, slow=True),
    ]
    data = partial(simulate, family=family)
    return Case(name, data, rows, partial(ours, formula, family), peers, target=4)


CASES = [
    case("gaussian", "gaussian", 200_000),
    case("binomial", "binomial", 200_000),
    case("many_knots", "gaussian", 500_000, "y ~ g + x0 + s(x1, k = 20) + s(x2, k = 30)"),
    case("poisson", "poisson", 100_000, "y ~ g + s(x0) + s(x1) + s(x2, k = 20)"),
    case("surface", "gaussian", 300_000, "y ~ te(x0, x1) + s(x2)"),
]
