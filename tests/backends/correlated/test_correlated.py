"""`gee` and `gls`, against geepack, nlme and dense algebra."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import formulae as fm
from formulae.analysis.model_based import model_based
from formulae.errors import muted

R = json.loads(Path(__file__).with_name("correlated.json").read_text())
WHOLE = pd.DataFrame(R["data"]).sample(frac=1, random_state=0)
GAPS = WHOLE[WHOLE.kept]
MODELS = {
    "gee": lambda formula, data: fm.gee(formula, data, groups="g", time="t", corr="ar1"),
    "gls": lambda formula, data: fm.gls(formula, data, groups="g", time="t"),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.mark.parametrize("r", R["gee"], ids=lambda r: f"{r['family']}-{r['corr']}")
def test_gee_is_geepacks(r):
    data = GAPS if r["rows"] == "gaps" else WHOLE
    options = {"family": r["family"], "corr": r["corr"], "weights": "w" if r["weighted"] else None}
    model = fm.gee(f"{r['response']} ~ x", data, groups="g", time="t", **options)
    fit = model.fit()
    assert_allclose([fit.params, fit.bse], [r["params"], r["bse"]], rtol=1e-6)
    assert_allclose(fit.alpha, r["alpha"], rtol=1e-6)
    if not r["weighted"]:  # geepack's naive errors change with the weights' scale
        assert_allclose(model.fit("naive").bse, r["naive"], rtol=1e-6)


@pytest.mark.parametrize("r", R["gls"], ids=lambda r: f"{r['ar']}-{r['reml']}")
def test_gls_is_nlmes(r):
    options = {"ar": r["ar"], "reml": r["reml"], "weights": "w" if r["weighted"] else None}
    fit = fm.gls("y ~ x", GAPS, groups="g", time="t", **options).fit()
    assert_allclose([fit.llf, fit.aic, fit.bic], [r["llf"], r["aic"], r["bic"]], rtol=1e-9)
    assert_allclose([*fit.params, *fit.bse], [*r["params"], *r["bse"]], rtol=1e-4)
    assert_allclose([*fit.ar, fit.sigma], [*r["phi"], r["sigma"]], atol=1e-4)


def test_the_bias_reduced_sandwich_is_that_of_dense_algebra():
    data = WHOLE.query("kept or t in (2, 3, 4)")
    fit = fm.gee("y ~ x", data, groups="g", time="t", corr="unstructured").fit("bias_reduced")
    parts = []
    for _, rows in data.groupby("g"):
        inverse = np.linalg.inv(fit.correlation.to_numpy()[np.ix_(rows.t - 1, rows.t - 1)])
        parts.append((np.c_[np.ones(len(rows)), rows.x], inverse, fit.resid[rows.index]))
    bread = np.linalg.inv(sum(x.T @ v @ x for x, v, _ in parts))
    shifts = [
        bread @ x.T @ v @ np.linalg.solve(np.eye(len(x)) - x @ bread @ x.T @ v, resid)
        for x, v, resid in parts
    ]
    assert_allclose(fit.cov_params(), np.transpose(shifts) @ shifts)


@each_model
def test_units_origins_and_dates_do_not_matter(model):
    plain = model("y ~ x * C(w)", GAPS).fit()
    months = pd.to_datetime({"year": 2020, "month": GAPS.t, "day": 1})
    rounded = (GAPS.t / 12 + 2000).astype("float32")
    ordered = pd.Categorical(GAPS.t, ordered=True)
    for times in (GAPS.t * 0.1 + 2000, rounded, months, months + pd.Timedelta(days=14), ordered):
        moved = GAPS.assign(t=times, x=GAPS.x * 1e3 + 1e10, y=GAPS.y * 1e-6)
        fit = model("y ~ x * C(w)", moved).fit()
        assert_allclose(fit.tvalues["x"], plain.tvalues["x"], rtol=1e-5)
        assert_allclose(fit.fittedvalues * 1e6, plain.fittedvalues, atol=1e-5)


def test_irregular_times_decay_continuously():
    data = GAPS.assign(t=GAPS.t + np.random.default_rng(0).uniform(0, 0.9, len(GAPS)))
    fit = MODELS["gls"]("y ~ x", data).fit()
    gaps = np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2)) / fit.time_step
    inverse = np.linalg.inv(fit.ar[1] ** gaps * np.equal.outer(*[data.g.to_numpy()] * 2))
    x = np.c_[np.ones(len(data)), data.x]
    assert_allclose(fit.params, np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ data.y))


@each_model
def test_saving_and_pickling(model, tmp_path):
    fit = model("y ~ x + I(2 * x)", GAPS).fit()
    fit.save(tmp_path / "fit.json")
    assert str(fm.load(tmp_path / "fit.json")) == str(fit)
    assert_allclose(pickle.loads(pickle.dumps(fit)).update("~ x").bse, fit.bse[:2], rtol=1e-6)


@each_model
def test_resampling_keeps_groups_whole(model):
    fit = model("y ~ x", GAPS).fit()
    with muted():  # so few draws and groups are warned of
        drawn = fm.bootstrap(fit, 20, method="percentile")
        held_out = fm.cross_validate(fit, folds=3)
    assert np.isfinite(drawn.frame).all(axis=None)
    assert "45 groups" in str(drawn)
    assert "held out whole" in str(held_out)


def test_groups_and_times_given_as_values_follow_their_rows():
    named = MODELS["gls"]("y ~ x", WHOLE).fit()
    given = fm.gls("y ~ x", WHOLE[["y", "x"]], groups=WHOLE.g, time=WHOLE.t.to_numpy()).fit()
    with muted():  # so few draws are warned of
        assert_allclose(*(fm.bootstrap(x, 5, method="percentile").frame for x in (named, given)))
    with pytest.raises(ValueError, match="given as values"):
        given.update(data=WHOLE)


def test_what_one_group_determines_has_no_robust_error():
    with pytest.warns(UserWarning, match="single cluster"):
        fit = fm.gee("y ~ x + I(g == 3)", GAPS, groups="g", corr="exchangeable").fit()
    assert fit.bse.isna().tolist() == [False, False, True]


def test_impossible_correlations_give_way_to_independence():
    with pytest.warns(UserWarning, match="impossible"):
        fit = fm.gee("y ~ x", GAPS, groups="g", time="t", corr="unstructured").fit()
    assert_allclose(fit.bse, fm.gee("y ~ x", GAPS, groups="g").fit().bse)


def test_separation_is_named():
    data = GAPS.assign(s=(GAPS.b == 1) & (GAPS.w == 1))
    with pytest.warns(UserWarning, match="separation by `s`"):
        fit = fm.gee("b ~ x + s", data, groups="g", family="binomial", corr="exchangeable").fit()
    assert fit.bse.isna().tolist() == [False, False, True]


def test_few_groups_warn_and_the_advice_works():
    model = fm.gee("y ~ x", GAPS.query("g < 6"), groups="g")
    with pytest.warns(UserWarning, match="few groups"):
        plain = model.fit()
    assert (model.fit(cov_type="bias_reduced").bse > plain.bse).all()
    with muted():  # so few draws are warned of
        assert "went badly" not in str(fm.bootstrap(plain, 5, method="percentile"))


@pytest.mark.parametrize("time", ["day", None])
def test_one_series_is_bootstrapped_by_stretches(time):
    air = fm.datasets.load("airquality").reset_index(names="day")
    fit = fm.gls("log(Ozone) ~ Temp", air, time=time).fit()
    with pytest.raises(ValueError, match="stretches of time with groups="):
        fm.bootstrap(fit)
    with muted():  # so few draws are warned of
        drawn = fm.bootstrap(fit, 20, groups=air.day // 10, method="percentile")
    assert_allclose(drawn.frame["se"], fit.bse, rtol=0.6)


def test_naive_errors_of_trials_are_the_quasi_glms():
    data = WHOLE.assign(misses=WHOLE.w * 2)
    fit = fm.gee("cbind(n, misses) ~ x", data, groups="g", family="binomial").fit("naive")
    quasi = fm.glm("cbind(n, misses) ~ x", data, family="quasibinomial").fit()
    assert_allclose(fit.bse, quasi.bse * np.sqrt(quasi.df_resid / quasi.nobs), rtol=1e-6)


def test_errors_that_are_not_stationary_get_no_tests():
    data = pd.DataFrame({"t": range(60), "y": np.arange(60.0) ** 2})
    with pytest.warns(UserWarning, match="stationary"):
        assert fm.gls("y ~ 1", data, time="t").fit().bse.isna().all()


@pytest.mark.parametrize(
    ("backend", "options", "message", "mended"),
    [
        ("gee", {"groups": "g", "corr": "ar1"}, "give time=", {"time": "t"}),
        ("gee", {"groups": "g + w"}, "one grouping", {"groups": "g:w"}),
        ("gee", {"groups": "g:t", "corr": "exchangeable"}, "two rows", {"corr": "independence"}),
        ("gls", {"time": "t"}, "same time=", {"groups": "g"}),
        ("gls", {"groups": "g", "time": "sqrt(t)", "ar": 2}, "regular grid", {"ar": 1}),
    ],
)
def test_advice(backend, options, message, mended):
    with pytest.raises(ValueError, match=message):
        fm.fit("y ~ x", GAPS, backend, **options)
    assert fm.fit("y ~ x", GAPS, backend, **options | mended).bse.notna().all()


def test_the_order_of_an_autoregression_is_tested_by_likelihood_ratio():
    first, second = (fm.gls("y ~ x", GAPS, groups="g", time="t", ar=x).fit() for x in (1, 2))
    found = fm.anova(second, first).frame.iloc[-1]
    ratio = 2 * (R["gls"][2]["llf"] - R["gls"][0]["llf"])
    assert_allclose(found[["statistic", "p_value"]], [ratio, scipy.stats.chi2.sf(ratio, 1)], 1e-5)
    plain = fm.ols("y ~ x", GAPS).fit()
    ratio = 2 * (R["gls"][1]["llf"] - plain.llf)
    assert_allclose(fm.anova(plain, first).frame["statistic"].iloc[-1], ratio)
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(fm.gls("y ~ x", GAPS, groups="g").fit(), second)


@pytest.mark.parametrize("corr", ["exchangeable", "ar1", "unstructured"])
def test_the_scale_of_the_weights_changes_only_the_dispersion(corr):
    plain, scaled = (
        fm.gee("y ~ x", WHOLE, groups="g", time="t", corr=corr, weights=weights).fit("naive")
        for weights in ("w", "w * 1e6")
    )
    assert_allclose([*scaled.alpha, *scaled.bse], [*plain.alpha, *plain.bse])
    assert_allclose(scaled.dispersion, 1e6 * np.mean(WHOLE.w * plain.resid**2))


def test_unstructured_correlations_are_labelled_as_the_times_are(tmp_path):
    data = WHOLE.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(WHOLE.t, "D"))
    fm.gee("y ~ x", data, groups="g", time="t", corr="unstructured").fit().save(tmp_path / "f")
    assert fm.load(tmp_path / "f").correlation.index[0] == "2020-01-02"


def test_the_model_based_covariance_of_gee_is_the_naive_one():
    model = MODELS["gee"]("y ~ x", GAPS)
    assert_allclose(model_based(model.fit()).bse, model.fit("naive").bse)


def test_moments_at_irregular_times_are_least_squares_on_all_pairs():
    data = WHOLE.assign(t=WHOLE.t + np.random.default_rng(0).uniform(0, 0.9, len(WHOLE)))
    fit = MODELS["gee"]("y ~ x", data).fit()
    rows = data.assign(r=fit.resid / fit.dispersion**0.5)
    pairs = rows.merge(rows, on="g").query("t_x < t_y")
    gaps = (pairs.t_y - pairs.t_x) / fit.times[1]
    best = scipy.optimize.curve_fit(lambda x, a: a**x, gaps, pairs.r_x * pairs.r_y, 0.5)[0]
    assert_allclose(fit.correlation, best, rtol=1e-4)


@each_model
def test_diagnose_finds_each_fault(model):
    rng = np.random.default_rng(1)
    noise = scipy.signal.lfilter([1], [1, -0.6], rng.normal(size=(60, 30)))[:, 22:].ravel()
    data = pd.DataFrame({"g": np.arange(480) // 8, "t": np.arange(480) % 8, "y": noise})
    data["x"] = rng.normal(size=480)
    data["y"] += data.x
    faults = {
        "linearity": data.x**2,
        "correlation": 2 * rng.normal(size=60)[data.g] * (-1) ** data.t + data.g % 5,
        "outliers among residuals": 9 * (data.index == 7),
        "influence": 4 * data.x * (data.g == 3),
    }
    assert set(fm.diagnose(model("y ~ x", data).fit()).frame["status"]) == {"ok"}
    for name, fault in faults.items():
        found = fm.diagnose(model("y ~ x", data.assign(y=data.y + fault)).fit()).frame
        assert found.loc[name, "status"] in ("problem", "handled"), name


@pytest.mark.parametrize(("start", "step"), [("03-27 09:00", "D"), ("10-24 23:00", "h")])
def test_times_stay_on_their_grid_as_the_clocks_change(start, step):
    times = pd.date_range(f"2020-{start}", periods=6, freq=step, tz="Europe/London")
    plain, dated = (
        fm.gls("y ~ x", data, groups="g", time="t", ar=2).fit()
        for data in (GAPS, GAPS.assign(t=times[GAPS.t]))
    )
    assert_allclose(dated.llf, plain.llf)
