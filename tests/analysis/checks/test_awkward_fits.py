"""The checks on sorted files, separated rows, smooths and curves."""

import numpy as np
import pandas as pd
import pytest
import scipy
from support import close

import formulae as fm
from formulae.errors import muted


def rows(rng, n):
    data = pd.DataFrame(rng.normal(size=(n, 8)), columns=[*"abcdfxz", "e"])
    return data.assign(g=rng.integers(8, size=n), t=np.arange(n))


def serial(data, rho=0.6):
    return data.assign(e=scipy.signal.lfilter([1], [1, -rho], data.e))


def by(data, *keys):
    return data.sort_values(list(keys))


# What is done to some independent rows, and the formula.
SORTED = {
    "response": (lambda d: by(d.assign(y=d.x + d.e), "y"), "y ~ x + z"),
    "rounded response": (lambda d: by(d.assign(y=(d.x + d.e).round(1)), "y")[::-1], "y ~ x"),
    "missed curve": (lambda d: by(d, "x"), "I(x**2 + e) ~ x + z"),
    "missed wave": (lambda d: d, "I(3 * sin(12 * t / t.max()) + e) ~ t"),
    "group": (lambda d: by(d.assign(e=d.e + np.sin(d.g * 9)), "g"), "I(x + e) ~ x"),
    "group, slope": (lambda d: by(d.assign(g=d.g % 2), "g", "x"), "I(3 * g * x + e) ~ x"),
    "group, response": (lambda d: by(d.assign(y=d.g + d.x + d.e), "g", "y"), "y ~ x + C(g)"),
}
SERIAL = {
    "plain": (serial, "I(x + e) ~ x"),
    "trend": (serial, "I(t / 50 + e) ~ t"),
    "rising response": (serial, "I(9 * t + e) ~ t"),
    "quarters": (lambda d: serial(d, 0.8).assign(year=d.t // 4), "I(x + e) ~ x"),
    "panel": (lambda d: serial(d).assign(g=d.t // 20, year=d.t % 20), "I(x + e) ~ x + year"),
}
MANY = "y ~ a + b + c + d + f + x + z"
UNEVEN = {
    "proportional": (lambda d: d.assign(y=(d.iloc[:, :7].sum(axis=1) + 9) * (1 + d.e / 5)), MANY),
    "lognormal": (lambda d: d.assign(y=np.exp(d.iloc[:, :7].sum(axis=1) / 5 + d.e)), MANY),
}
EVEN = {
    "normal": (lambda d: d.assign(y=d.x + d.e), MANY),
    "skewed": (lambda d: d.assign(y=3 * d.x + d.e**2), MANY),
}


def rate(check, change, formula, n=200, runs=25):
    rng = np.random.default_rng(0)
    fits = (fm.ols(formula, change(rows(rng, n))).fit() for _ in range(runs))
    return np.mean([fm.diagnose(fit).frame.loc[check, "status"] == "problem" for fit in fits])


@pytest.mark.parametrize(
    ("check", "case"),
    [("independence", x) for x in SORTED.values()]
    + [("constant variance", x) for x in EVEN.values()],
    ids=[*SORTED, *EVEN],
)
def test_false_alarms_are_rare(check, case):
    assert rate(check, *case) <= 0.12


@pytest.mark.parametrize(
    ("check", "case"),
    [("independence", x) for x in SERIAL.values()]
    + [("constant variance", x) for x in UNEVEN.values()],
    ids=[*SERIAL, *UNEVEN],
)
def test_real_faults_are_found(check, case):
    assert rate(check, *case) >= 0.88


@pytest.mark.parametrize(("right", "without"), [("x + C(g)", "x + C(g)"), ("x + I(t == 0)", "x")])
@pytest.mark.parametrize("check", [fm.reset, fm.durbin_watson, fm.outliers, fm.diagnose])
def test_a_separated_row_is_left_out(check, right, without):
    data = rows(np.random.default_rng(1), 300)
    data.loc[0, "g"] = -1
    with muted():
        fit = fm.logit(f"I(x > e) ~ {right}", data).fit()
    found = check(fit)
    expected = check(fm.logit(f"I(x > e) ~ {without}", data[1:]).fit()).frame
    close(found.frame.loc[expected.index].select_dtypes("number"), expected.select_dtypes("number"))
    assert "leave out 1 separated row" in str(found)
    assert np.isinf(fm.regression_table(fit).frame["estimate"]).any()


@pytest.mark.parametrize(
    "check", [fm.breusch_pagan, fm.reset, fm.normality, fm.durbin_watson, fm.outliers]
)
def test_a_straight_curve_or_smooth_is_checked_as_the_line(cars, check):
    expected = check(fm.ols("mpg ~ wt", cars).fit()).frame.astype(float)
    curve = fm.nls("mpg ~ a + b * wt", cars, start={"a": 30, "b": -5}).fit()
    close(check(curve).frame.astype(float), expected, 1e-5)
    close(check(fm.gam("mpg ~ wt", cars).fit()).frame["p_value"], expected["p_value"], 1e-5)


def test_a_smooth_that_is_right_passes():
    data = rows(np.random.default_rng(2), 300)
    fit = fm.gam("I(sin(x) + e) ~ s(x) + z", data).fit()
    assert "problem" not in set(fm.diagnose(fit, 0.01).frame["status"])
