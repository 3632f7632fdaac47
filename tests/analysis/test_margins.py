"""Marginal effects and average predictions against R, brute force and identities."""

import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import formulae as fm
from formulae.errors import muted
from tests.support import close, stored

R = stored(__file__, "margins_by_r")
CARS = fm.datasets.load("mtcars")
LOGIT = fm.logit("vs ~ mpg + am", CARS)
COUNTS = fm.poisson("carb ~ log(hp) * am + ns(disp, 2) + C(cyl)", CARS)
WEIGHTED = fm.wls("mpg ~ wt * C(cyl) + poly(hp, 2)", CARS, weights="qsec")
AS_IN_R = {
    "indicator": lambda: LOGIT.fit().marginal_effects("am"),
    "derivative": lambda: LOGIT.fit().marginal_effects("mpg"),
    "at_mean": lambda: LOGIT.fit().marginal_effects("mpg", at="mean"),
    "set": lambda: LOGIT.fit().average_predictions(at={"am": [0, 1]}),
    "ratio": lambda: LOGIT.fit().marginal_effects("am", compare="ratio"),
    "shift": lambda: LOGIT.fit().marginal_effects(change={"mpg": 5}),
    "transforms": lambda: COUNTS.fit(cov_type="HC0").marginal_effects(["disp", "hp"]),
    "groups": lambda: COUNTS.fit().average_predictions(by="gear"),
    "new_rows": lambda: COUNTS.fit().marginal_effects("cyl", data=CARS[:10]),
    "weighted": lambda: WEIGHTED.fit().marginal_effects("wt", by="am"),
    "classes": lambda: fm.mnlogit("C(gear) ~ mpg", CARS).fit().marginal_effects(),
}


def simulated(n=400):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 4, (2, n))
    g = rng.choice(list("cab"), n)
    d = rng.integers(0, 2, n)
    signal = np.sin(x) + 0.3 * z * (g == "a") + d / 2
    columns = {"x": x, "z": z, "g": g, "d": d, "k": rng.integers(1, 6, n)}
    columns |= {"h": rng.choice(list("vu"), n), "y": signal + rng.normal(0, 0.3, n)}
    return pd.DataFrame(columns | {"count": rng.poisson(np.exp(signal))})


DATA = simulated()


@pytest.mark.parametrize("name", AS_IN_R)
def test_as_in_r(name):
    found = AS_IN_R[name]().frame
    close(found["estimate"], R[name]["estimate"], rtol=1e-4)
    close(found["se"], R[name]["se"], rtol=1e-3)


@pytest.mark.parametrize(
    "terms",
    [
        "log(x) * g * z",
        "x * sqrt(x) + I(2**x / z - x * x) + I(-x**3)",
        "scale(x) + poly(log(x), 3):z + z",
        "poly(x, 3, raw=True) * poly(z, 2)",
        "bs(x, 5) * g",
        "bs(x, 7, degree=6)",
        "ns(x * z, 4)",
        "cr(x, 4) + cc(x + z, 4)",
        "rbf(z, x, centers=5)",
        "np.abs(x - 2) + pmax(x, z) + np.arcsinh(x) + x.clip(2, 3)",
        "s(x, by=g) + g",
        "te(z, x)",
        "s(z, by=x)",
    ],
)
def test_a_slope_is_that_of_the_predictions(terms):
    model = fm.gam if terms.startswith(("s(", "te(")) else fm.glm
    with muted():
        fit = model(f"count ~ {terms}", DATA, family="poisson").fit()
    above, below = (fit.predict(DATA.assign(x=DATA.x + h)) for h in (1e-6, -1e-6))
    slopes = (above - below) / 2e-6
    found = fit.marginal_effects("x", by="h").frame["estimate"]
    close(found, slopes.groupby(DATA.h).mean(), rtol=1e-6)


def test_slopes_are_exact():
    fit = fm.ols("y ~ x + I(x**2) + I(x**3) + log(x)", DATA).fit()
    x = DATA.x
    contrast = np.array([0, 1, 2 * x.mean(), 3 * (x**2).mean(), (1 / x).mean()])
    close(fit.marginal_effects().frame["estimate"], [contrast @ fit.params], rtol=1e-12)


def test_an_origin_far_from_zero_changes_nothing():
    data = DATA.assign(x=(DATA.x * 64).round())
    near, far = (fm.ols("y ~ x * z * g", data.assign(x=data.x + c)).fit() for c in (0, 2e9))
    close(far.marginal_effects().frame, near.marginal_effects().frame, rtol=1e-6)


def test_a_jump_is_no_slope_and_a_kink_has_the_mean_of_its_sides():
    jump = fm.ols("y ~ I(k * (k > 3))", DATA).fit()
    slope = jump.marginal_effects().frame["estimate"].iloc[0] / jump.params.iloc[1]
    assert (DATA.k > 3).mean() - 1e-9 <= slope <= (DATA.k >= 3).mean() + 1e-9
    for kink in ("pmax(k - 3, 0)", "pmax(0, k - 3)", "where(k > 3, k - 3, 0)"):
        fit = fm.ols(f"y ~ {kink}", DATA).fit()
        expected = fit.params.iloc[1] * np.heaviside(DATA.k - 3, 0.5).mean()
        close(fit.marginal_effects().frame["estimate"], [expected])


def test_a_column_of_zero_and_one_gets_a_change_unless_its_slope_is_asked_for():
    fit = LOGIT.fit()
    assert fit.marginal_effects().frame.index.tolist() == [("mpg", "slope"), ("am", "1 - 0")]
    expected = fit.params["am"] * (fit.fittedvalues * (1 - fit.fittedvalues)).mean()
    close(fit.marginal_effects(change={"am": "slope"}).frame["estimate"], [expected])


def test_dates_have_slopes_by_the_day():
    days = (DATA.x * 100).round()
    data = DATA.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"), days=days)
    dated, counted = (fm.poisson(f"count ~ ns({x}, 3)", data).fit() for x in ("t", "days"))
    close(dated.marginal_effects().frame, counted.marginal_effects().frame, rtol=1e-6)
    change = dated.marginal_effects(change={"t": ["2020-06-01", "2020-06-11"]})
    close(change.frame, counted.marginal_effects(change={"days": [152, 162]}).frame, rtol=1e-6)


def test_rows_run_by_variable_then_by_then_at_then_class():
    fit = fm.mnlogit("g ~ x + d + z", DATA).fit()
    found = fit.marginal_effects(["d", "x"], by="h", at={"z": [3, 2]}).frame
    assert found.index.names == ["variable", "contrast", "h", "z", "class"]
    alone = fit.marginal_effects("x", data=DATA[DATA.h == "v"].assign(z=3)).frame
    close(found.iloc[18:21], alone, rtol=1e-6)


def test_at_sets_an_offset_too():
    fit = fm.poisson("count ~ x + offset(log(z))", DATA).fit()
    found = fit.average_predictions(at={"z": 2}).frame["estimate"]
    close(found, [fit.predict(DATA.assign(z=2)).mean()])


def test_what_cannot_be_estimated_is_nan():
    with muted():
        twice = fm.ols("y ~ x + w + z", DATA.assign(x=DATA.x * 1e9, w=2e9 * DATA.x)).fit()
        empty = fm.ols("y ~ g * h", DATA[(DATA.g != "b") | (DATA.h != "v")]).fit()
    assert twice.marginal_effects().frame["estimate"].isna().tolist() == [True, True, False]
    found = empty.marginal_effects("h", by="g").frame["estimate"]
    assert found.isna().tolist() == [False, True, False]


def test_a_separated_group_has_no_error():
    data = DATA.assign(d=DATA.d.mask(DATA.g == "b", 0))
    with muted():
        found = fm.logit("d ~ x + g", data).fit().marginal_effects("x", by="g").frame
    assert found["se"].isna().tolist() == [False, True, False]


def test_rows_without_a_group_are_left_out_and_counted():
    fit = fm.ols("y ~ x", DATA.assign(h=DATA.h.mask(DATA.index < 7))).fit()
    found = fit.average_predictions(by="h")
    close(found.frame["estimate"], fit.fittedvalues[7:].groupby(DATA.h[7:]).mean())
    assert "weight: 7." in str(found)


@pytest.mark.parametrize(
    "model",
    [
        fm.wls("y ~ x * g + d", DATA, weights="z"),
        fm.poisson("count ~ x * g + d", DATA, freq_weights="k"),
        fm.glm("cbind(count, k) ~ x * g + d", DATA, family="binomial"),
    ],
)
def test_the_fitted_rows_as_data_change_nothing_even_after_loading(model, tmp_path):
    fit = model.fit()
    fit.save(tmp_path / "fit.json")
    loaded = fm.load(tmp_path / "fit.json")
    close(loaded.marginal_effects(data=DATA).frame, fit.marginal_effects().frame)
    one = DATA.loc[:0, ["x", "g", "d"]]
    close(loaded.marginal_effects(data=one).frame, fit.marginal_effects(data=one).frame)
    assert "lacks the fit's weights" in str(loaded.marginal_effects(data=one))


def test_partitions_and_blocks_give_the_same_sums(monkeypatch):
    data = DATA.assign(x=DATA.x.mask(DATA.index % 9 == 0)).sort_values(["g", "h", "d"])
    parts = dd.from_pandas(data, 5, sort=False)
    formula = "count ~ ns(x, knots=[2]) * g + d + z + C(k)"
    ask = {"by": ["h", "d"], "at": {"z": "mean"}}
    fit = fm.poisson(formula, data).fit()
    expected = fit.marginal_effects(**ask).frame
    monkeypatch.setattr("formulae.analysis.population._BLOCK_ROWS", 64)
    for found in (
        fit.marginal_effects(**ask),
        fit.marginal_effects(**ask, data=parts),
        fm.poisson(formula, parts).fit().marginal_effects(**ask),
    ):
        pd.testing.assert_frame_equal(found.frame, expected, rtol=1e-6)


@pytest.mark.parametrize("column", ["x", "k"])
def test_a_tree_has_the_slope_of_the_line_that_it_fits(column):
    fit = fm.forest(f"line ~ {column}", DATA.assign(line=3 * DATA[column]), trees=20).fit()
    found = fit.marginal_effects()
    assert found.frame.columns.tolist() == ["estimate"]
    close(found.frame["estimate"], [3], rtol=0.03)
    assert "secant" in str(found)


def test_a_lasso_has_the_slopes_of_its_coefficients():
    fit = fm.lasso("y ~ x + z + k", DATA, penalty=0.05).fit()
    close(fit.marginal_effects().frame["estimate"], fit.params.iloc[1:], atol=1e-10)


def test_the_plot_shows_the_table():
    found = pickle.loads(
        pickle.dumps(LOGIT.fit().marginal_effects("am", compare="ratio", by="cyl"))
    )
    ax = found.plot()
    assert ax.get_yticklabels()[0].get_text() == "am: 1 / 0, cyl = 4"
    assert ax.get_xscale() == "log"
    limits = np.array(ax.collections[0].get_segments())[:, :, 0]
    close(limits, found.frame[["lower", "upper"]])
    plt.close("all")
