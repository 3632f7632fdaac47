"""`lag` and `diff`, against a join of the panel with itself."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"g": np.repeat(list("abcdef"), 12), "t": np.tile(np.arange(2000, 2012), 6)})
DATA = DATA.assign(x=RNG.normal(size=72), y=RNG.normal(size=72), z=RNG.normal(size=72))
DATA = DATA.assign(x=DATA.x.mask(DATA.index == 5), word=RNG.choice(["p", "q"], 72))
DATA = DATA.sample(60, random_state=0)
LAGGED = "y ~ z + lag(x, time=t, by=g)"


def joined(k=1):
    earlier = DATA.assign(t=DATA.t + k).set_index(["g", "t"]).add_suffix("0")
    return DATA.join(earlier, on=["g", "t"])


@pytest.mark.parametrize(
    ("formula", "k", "by_hand"),
    [
        (LAGGED, 1, "y ~ z + x0"),
        ("y ~ lag(x, 2, time=t, by=g)", 2, "y ~ x0"),
        ("y ~ lag(x, k=-1, time=t, by=g)", -1, "y ~ x0"),
        ("y ~ lag(lag(z, time=t, by=g), time=t, by=g)", 2, "y ~ I(z0 + 0 * between)"),
        ("y ~ lag(word, time=t, by=g)", 1, "y ~ word0"),
        ("y ~ diff(z > 0, time=t, by=g)", 1, "y ~ I((z > 0) - (z0 > 0))"),
        ("diff(y, time=t, by=g) ~ diff(x, time=t, by=g)", 1, "I(y - y0) ~ I(x - x0)"),
    ],
)
def test_a_lag_follows_time(formula, k, by_hand):
    expected = fm.ols(by_hand, joined(k).assign(between=joined().z0)).fit()
    close(fm.ols(formula, DATA).fit().fittedvalues, expected.fittedvalues)


def test_dates_count_in_the_periods_that_the_message_suggests():
    data = DATA.assign(t=pd.to_datetime({"year": 2020, "month": DATA.t - 1999, "day": 28}))
    with pytest.raises(ValueError, match=r'time=t.dt.to_period\("M"\)'):
        fm.ols(LAGGED, data)
    found = fm.ols('y ~ z + lag(x, time=t.dt.to_period("M"), by=g)', data).fit()
    close(found.params, fm.ols(LAGGED, DATA).fit().params)


@pytest.mark.filterwarnings("ignore:The interval of")
def test_predictions_folds_and_resamples_keep_their_lags(tmp_path):
    fit = fm.ols(LAGGED, DATA).fit()
    plain = fm.ols("y ~ z + x0", joined()).fit()
    fit.save(tmp_path / "fit.json")
    close(fm.load(tmp_path / "fit.json").predict(DATA[::-1]), plain.predict(joined()[::-1]))
    close(*(fm.cross_validate(x).frame.select_dtypes("number") for x in (fit, plain)))
    close(*(fm.bootstrap(x, 200, groups="g").frame for x in (fit, plain)), rtol=1e-6)
    close(fit.marginal_effects("z").frame["estimate"], [fit.params["z"]])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(x)", "time=t"),
        ("lag(x, time=t)", "repeated.*by=g"),
        ("diff(x, time=t, by=word)", "repeated within"),
        ("lag(x, 0.5, time=t, by=g)", "whole number"),
        ("lag(x, time=z, by=g)", "whole numbers"),
        ("lag(x, time=t, by='g')", "without quotes"),
        ("lead(x)", r"lag\(x, -1, time=t\)"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(ValueError, match=message):
        fm.ols(f"y ~ {term}", DATA)


@pytest.mark.parametrize("formula", [LAGGED, "y ~ x"])
def test_a_subset_drops_its_own_missing_rows_and_keeps_earlier_lags(formula):
    fit = fm.ols(formula, DATA, subset="t > 2003", weights="t != 2008").fit()
    rows = joined().query("t > 2003")
    by_hand = formula.replace("lag(x, time=t, by=g)", "x0")
    expected = fm.ols(by_hand, rows, weights="t != 2008").fit()
    close(fit.params, expected.params)
    assert fit.sample.dropped.missing == expected.sample.dropped.missing > 0


def test_a_lag_is_plotted_as_a_column_of_its_own():
    fit = fm.ols(LAGGED, DATA).fit()
    by_hand = fm.ols("y ~ z + x0", joined()).fit()
    for own, column in (("z", "z"), (fit.terms[1], "x0")):
        curves = (each.plot_effect(x).lines[0] for each, x in ((fit, own), (by_hand, column)))
        close(*(curve.get_xydata() for curve in curves))


def test_without_times_lag_is_the_callers_own_function():
    cars = fm.datasets.load("mtcars")
    with pytest.raises(fm.FormulaError, match=r"Write lag\(x, time=t\)"):
        fm.ols("mpg ~ lag(wt)", cars)

    def lag(x):
        return x.shift()

    own, plain = fm.ols("mpg ~ lag(wt)", cars).fit(), fm.ols("mpg ~ wt.shift()", cars).fit()
    assert own.params.tolist() == plain.params.tolist()
