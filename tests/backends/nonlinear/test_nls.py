import pickle

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "nls_by_r")
KINETICS, START = "rate ~ Vm * conc / (K + conc)", {"Vm": 200, "K": 0.05}


@pytest.fixture
def enzyme():
    return fm.datasets.load("Puromycin")


@pytest.fixture
def fit(enzyme):
    return fm.nls(KINETICS, enzyme, start=START).fit()


def noisy(curve, x, sd=0.05):
    return pd.DataFrame({"x": x, "y": curve(x) + np.random.default_rng(0).normal(0, sd, len(x))})


def equals_r(fit, r):
    for name in ("params", "bse", "sigma", "llf", "aic", "bic", "nobs"):
        close(getattr(fit, name), r[name], rtol=1e-5)
    close(fit.pvalues, r["pvalues"], rtol=1e-3, atol=0)


@pytest.mark.parametrize("r", R["cases"], ids=lambda r: r["formula"])
def test_fits_equal_r(r):
    data = fm.datasets.load(r["data"])
    equals_r(fm.nls(r["formula"], data, start=r["start"], weights=r["weights"]).fit(), r)


@pytest.mark.parametrize("top", [200, {"treated": 210, "untreated": 160}])
def test_a_parameter_for_each_level_and_its_f_test(enzyme, fit, top):
    two = fm.nls("rate ~ Vm[state] * conc / (K + conc)", enzyme, start=START | {"Vm": top}).fit()
    equals_r(two, R["by_state"])
    assert list(two.params.index) == ["Vm[treated]", "Vm[untreated]", "K"]
    close(fm.anova(two, fit).frame[["statistic", "p_value"]].iloc[1], R["anova"], rtol=1e-6)
    with pytest.raises(fm.DataError, match="has not seen"):
        two.predict({"conc": [1], "state": ["boiled"]})


def test_bounds(enzyme):
    model = fm.nls(KINETICS, enzyme, start=START | {"Vm": 150}, bounds={"Vm": (None, 180)})
    with pytest.warns(fm.ModelWarning, match="At a bound: `Vm`"):
        fit = model.fit()
    equals_r(fit, R["bounded"])
    assert fit.params["Vm"] == fit.conf_int(method="profile").loc["Vm", "upper"] == 180


def test_profile_intervals(enzyme, fit):
    ends = fit.conf_int(method="profile")
    close(ends, R["profile"], rtol=1e-3)  # R interpolates
    held = fm.nls(f"rate ~ Vm * conc / ({ends.upper['K']} + conc)", enzyme, start={"Vm": 200}).fit()
    critical = (fit.conf_int().upper - fit.params) / fit.bse
    close((held.rss - fit.rss) / fit.sigma**2, critical["K"] ** 2, rtol=1e-6)


def test_delta_method(fit):
    at = fit.predict({"conc": [0.05, 1, None]}, interval="confidence")
    close(at["fit"], [*R["delta"]["fit"], None], rtol=1e-6)
    close(at["se"], [*R["delta"]["se"], None], rtol=1e-5)


def test_a_straight_line_is_ols(cars):
    curve = fm.nls("mpg ~ a + b * wt", cars, start={"a": 0, "b": 0}, weights="hp").fit()
    line = fm.ols("mpg ~ wt", cars, weights="hp").fit()
    close(curve.augment(), line.augment())
    close(curve.conf_int(method="profile"), line.conf_int(), rtol=1e-6)
    close(curve.predict(cars, "prediction"), line.predict(cars, "prediction"))


def test_nesting_is_checked(cars):
    line = fm.ols("mpg ~ wt", cars).fit()
    power = fm.nls("mpg ~ a + b * wt**c", cars, start={"a": -50, "b": 90, "c": -0.2}).fit()
    close(fm.anova(line, power).frame["statistic"].iloc[1], (line.rss - power.rss) / power.sigma**2)
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(fm.ols("mpg ~ hp", cars).fit(), power)
    with pytest.raises(TypeError, match="no terms"):
        fm.anova(power)


@pytest.mark.parametrize(
    ("right", "curve", "start"),
    [
        ("sqrt(w + x)", lambda x: np.sqrt(2 + x), 1),
        ("np.sin(w * x)", lambda x: np.sin(2 * x), 1.8),
        ("sqrt(w * x)", lambda x: np.sqrt(2 * x), 1),
        ("x ^ w", lambda x: x**2, 1),
        ("cos(pi * x / w)", lambda x: np.cos(np.pi * x / 2), 2.2),
        ("pmax(x - w, 0)", lambda x: np.maximum(x - 2, 0), 1),
        ("ifelse(x < w, x, w)", lambda x: np.minimum(x, 2), 1),
        ("hypot(w, x)", lambda x: np.hypot(2, x), 1),
        ("decay(x, w)", lambda x: np.exp(-2 * x), 1),
        ("w * x / x.max()", lambda x: x / 2, 1),
    ],
)
def test_functions(right, curve, start):
    functions = {"decay": lambda x, rate: np.exp(-rate * x)}
    data = noisy(curve, np.linspace(0, 4, 60), sd=1e-4)
    fit = fm.nls(f"y ~ {right}", data, start={"w": start}, functions=functions).fit()
    close(fit.params, [2], rtol=1e-3)
    close(fit.predict(data[:5]), fit.fittedvalues[:5])


@pytest.mark.parametrize(("across", "up"), [(1e9, 1e-12), (1e-9, 1e15)])
def test_units_do_not_matter(enzyme, fit, across, up):
    data = enzyme.assign(conc=enzyme.conc * across, rate=enzyme.rate * up)
    scaled = fm.nls(KINETICS, data, start={"Vm": 200 * up, "K": 0.05 * across}).fit()
    close(scaled.params / [up, across], fit.params, rtol=1e-7)


def test_many_rows_reach_a_stationary_point():
    data = noisy(lambda x: 3 * np.exp(-0.7 * x), np.linspace(0, 5, 40_000))
    fit = fm.nls("y ~ a * exp(-k * x)", data, start={"a": 1, "k": 0.1}).fit()
    slopes = np.array([fit.fittedvalues, fit.fittedvalues * data.x])
    close(slopes @ fit.resid / np.linalg.norm(slopes, axis=1), [0, 0], atol=1e-7)


def test_update_pickle_and_cross_validation(enzyme, fit):
    wider = fit.update("log(.) ~ log(. + base)", start={"base": 1})
    assert wider.formula == "log(rate) ~ log(Vm * conc / (K + conc) + base)"
    close(pickle.loads(pickle.dumps(wider)).predict(enzyme), wider.fittedvalues)
    left_out = [
        fm.nls(KINETICS, enzyme.drop(i), start=START).fit().predict(enzyme.loc[[i]]).item()
        for i in enzyme.index
    ]
    found = fm.cross_validate(fit, folds="loo").frame["rmse"]
    close(found, [np.sqrt(np.mean((enzyme.rate - left_out) ** 2))], rtol=1e-6)


def test_a_perfect_fit_has_no_tests():
    data = noisy(lambda x: 2 * np.exp(x / 3), np.arange(8.0), sd=0)
    with pytest.warns(fm.ModelWarning, match="perfect"):
        fit = fm.nls("y ~ a * exp(b * x)", data, start={"a": 1, "b": 0.1}).fit()
    close(fit.params, [2, 1 / 3])
    assert fit.pvalues.isna().all()


def test_the_search_crosses_a_pole_of_the_linear_parameters(cars):
    """The minimum has c < 0, and at c = 0 both a and b pass through infinity."""
    near, far = ({"a": -50, "b": 90, "c": -0.2}, {"a": 50, "b": -20, "c": 0.5})
    fits = [fm.nls("mpg ~ a + b * wt**c", cars, start=start).fit() for start in (near, far)]
    close(fits[0].params, fits[1].params, rtol=1e-6)


def test_parameters_that_run_away_are_named():
    """A straight line is the limit of these curves, and none of them."""
    data = noisy(lambda x: x + x**2 / 20, np.arange(1.0, 12))
    with pytest.raises(fm.DataError, match="cannot tell `a` and `b` apart"):
        fm.nls("y ~ a * tanh(x / b)", data, start={"a": 10, "b": 10}).fit()


def test_a_search_that_does_not_converge_says_so(cars):
    """The least sum of squares is at a corner, where the slope is never zero."""
    with pytest.warns(fm.ModelWarning, match="did not converge"):
        fit = fm.nls("mpg ~ -abs(a - 1) * wt", cars, start={"a": 3.3}).fit()
    assert not fit.converged
    assert fit.bse.isna().all()
    assert "NOT converged" in str(fit)


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("a * log(conc - b)", {}, "a = 1 and b = 1, the right-hand side is undefined"),
        ("a * b * conc + c", {"start": dict.fromkeys("abc", 1)}, "cannot tell `a` and `b` apart"),
        ("a * conc + b * floor(conc / 9)", {}, "say nothing of `b`"),
        ("a * rate + b", {}, "is the response"),
        ("a * conc", {}, "start= names b"),
        ("a * conc + b + K", {}, "If `K` is a parameter"),
        ("a * state + b", {}, r"write name\[state\]"),
        ("a[conc] + b", {}, "indexed only by one factor"),
        ("a * scale(b * conc)", {}, "row by row"),
        ("a * conc + b", {"bounds": {"a": (2, 3)}}, "outside its bounds"),
        ("a * conc + b", {"bounds": {"A": (0, 3)}}, "Did you mean `a`"),
        ("a * conc + b", {"start": {"a": 1, "b": np.nan}}, "finite number"),
    ],
)
def test_faults_are_named(enzyme, right, options, message):
    with pytest.raises(ValueError, match=message):
        fm.nls(f"rate ~ {right}", enzyme, **{"start": {"a": 1, "b": 1}} | options).fit()
