"""What is recorded of a fit: whether a test rejects, or the share of intervals that cover.

A measure is NaN where the fit gives no test or interval.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.calibration.designs import SLOPE, Data

ALPHA = 0.05


class Trial(NamedTuple):
    """A fit, its data, and a function that draws fresh data of the same kind."""

    fit: Any
    data: Data
    fresh: Callable[[], Data]


class Measure(NamedTuple):
    """A heading, a function of a trial, and the mean that it should have."""

    name: str
    of: Callable[[Trial], float]
    nominal: float


def test(name: str, p_value: Callable[[Trial], float]) -> Measure:
    """How often a test of a true hypothesis rejects."""
    return Measure(name, lambda trial: np.heaviside(ALPHA - p_value(trial), 0), ALPHA)


def interval(name: str, limits: Callable[[Trial], Any], truth: float | str) -> Measure:
    """How often some `lower` and `upper` limits hold a number, or a column of the data."""

    def covered(trial: Trial) -> float:
        return _covered(limits(trial), trial.data[truth] if isinstance(truth, str) else truth)

    return Measure(name, covered, 1 - ALPHA)


def slope(name: str = "Slope", **options: Any) -> Measure:
    """How often `conf_int` covers the slope of `x`."""
    return interval(name, lambda t: _row(t.fit.conf_int(**options), "x"), SLOPE)


def _covered(limits: Any, truth: Any) -> float:
    inside = np.minimum(truth - limits["lower"], limits["upper"] - truth)
    return float(np.mean(np.heaviside(np.asarray(inside), 1)))


def _row(table: Any, name: str) -> Any:
    """A coefficient's row, in the first equation that has it."""
    return table.iloc[list(table.index.get_level_values(-1)).index(name)]


def _last(table: Any) -> float:
    return table.frame["p_value"].dropna().iloc[-1]


def _predicted(trial: Trial) -> float:
    new = trial.fresh()
    return _covered(trial.fit.predict(new, interval="prediction"), new["y"])


def _last_term(trial: Trial) -> float:
    return fm.anova(trial.fit).frame.loc[trial.fit.terms[-1], "p_value"]


def _variance(trial: Trial) -> float:
    """Against the same terms with no random effect."""
    return _last(fm.anova(fm.ols("y ~ x + z", trial.data).fit(), trial.fit))


def _instruments(row: str) -> Measure:
    return test(row, lambda trial: trial.fit.instrument_tests().frame.loc[row, "p_value"])


def _bootstrapped(trial: Trial) -> pd.Series:
    result = fm.bootstrap(trial.fit, 99, method="percentile", progress=False)
    return result.conf_int().loc["x"]


COEFFICIENT = test("Coefficient", lambda t: _row(t.fit.pvalues, "z"))
ANOVA = test("anova", _last_term)
WALD = slope()
MEAN = interval("Mean", lambda t: t.fit.predict(t.data, interval="confidence"), "mean")
PREDICTION = Measure("New row", _predicted, 1 - ALPHA)

PROFILE = slope("profile", method="profile")
ANDERSON_RUBIN = slope("Anderson-Rubin", method="anderson-rubin")
BOOTSTRAP = interval("bootstrap", _bootstrapped, SLOPE)
SARGAN = _instruments("Sargan")
WU_HAUSMAN = _instruments("Wu-Hausman")
VARIANCE = test("variance", _variance)
SMOOTH = test("smooth term", lambda t: t.fit.smooths.loc["s(z)", "p_value"])
ODDS = test("proportional odds", lambda t: _last(t.fit.proportional_odds()))
HAZARDS = test("proportional hazards", lambda t: _last(t.fit.proportional_hazards()))
LOG_RANK = test("log-rank", lambda t: t.fit.logrank().p_value)
SURVIVAL = interval("survival", lambda t: t.fit.survival([np.log(2)]).frame, 0.5)
RESTRICTED_MEAN = interval(
    "restricted mean", lambda t: t.fit.restricted_mean(1).frame, 1 - np.exp(-1)
)
