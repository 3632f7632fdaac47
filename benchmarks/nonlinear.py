"""Nonlinear least squares, from a data frame to estimates and standard errors."""

import numpy as np
import pandas as pd
import scipy.optimize

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

FORMULA = "y ~ low + (top - low) / (1 + exp((mid - x) / scale))"
START = {"low": 0.5, "top": 8, "mid": 4, "scale": 2}


def growth(x: np.ndarray, low: float, top: float, mid: float, scale: float) -> np.ndarray:
    """The four-parameter logistic curve."""
    return low + (top - low) / (1 + np.exp((mid - x) / scale))


def simulate(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw noisy points of a logistic curve."""
    x = rng.uniform(0, 10, rows)
    return pd.DataFrame({"x": x, "y": growth(x, 1, 10, 5, 1) + rng.normal(0, 0.5, rows)})


def ours(frame: pd.DataFrame) -> Answer:
    """Fit and print."""
    fit = fm.nls(FORMULA, frame, start=START).fit()
    str(fit.summary())
    return {"coef": fit.params, "se": fit.bse}


def curve_fit(columns: tuple[np.ndarray, np.ndarray]) -> Answer:
    """Fit with scipy, which is spared the formula and the summary."""
    coef, covariance = scipy.optimize.curve_fit(growth, *columns, list(START.values()))
    return {"coef": coef, "se": np.sqrt(covariance.diagonal())}


R_CODE = f"""
    fit <- summary(nls({FORMULA}, data, list({", ".join(f"{k} = {v}" for k, v in START.items())})))
    capture.output(print(fit))
    list(coef = coef(fit)[, 1], se = coef(fit)[, 2])
"""
# Both peers stop at about four digits.
PEERS = [
    Peer("scipy curve_fit", curve_fit, lambda d: (d.x.to_numpy(), d.y.to_numpy()), tolerance=1e-3),
    RPeer("R nls", R_CODE, tolerance=1e-3),
]

CASES = [
    Case("logistic", simulate, 1_000_000, ours, PEERS, target=2),
    Case("small", simulate, 50, ours, PEERS, target=1, against="R nls"),
]
