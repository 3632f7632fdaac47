"""The options for rows outlive every refit, and coefficients are found as they were typed."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulae as fm
from formulae.registry import BACKENDS

CARS = fm.datasets.load("mtcars")
STRONG = CARS.hp > 70
NEEDS = {
    "wls": {"sd": "qsec"},
    "kmeans": {"k": 2},
    "nls": {"start": {"a": 1.0}},
    "neural_net": {"epochs": 5},
    "gee": {"groups": "carb"},
    "gls": {"time": "qsec + wt"},
    **{name: {"trees": 10} for name in ("forest", "bagging", "boosting")},
}
FORMULAS = {
    "mixedlm": "mpg ~ wt + (1 | cyl)",
    "mixedglm": "am ~ wt + (1 | cyl)",
    "nls": "mpg ~ a * wt",
    "kmeans": "~ wt",
    "hclust": "~ wt",
    "pca": "~ wt + hp",
    "mnlogit": "gear ~ wt",
    "betareg": "I(mpg / 50) ~ wt",
    "survreg": "Surv(mpg, am) ~ wt",
    "coxph": "Surv(mpg, am) ~ wt",
    "kaplan_meier": "Surv(mpg, am) ~ vs",
    "conditional_logit": "am ~ wt + strata(cyl)",
    "iv": "mpg ~ 1 | wt ~ disp",
}


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("name", list(BACKENDS))
def test_every_back_end_takes_a_subset(name):
    formula = FORMULAS.get(name, "am ~ wt")
    options = NEEDS.get(name, {})
    fit = getattr(fm, name)(formula, CARS, subset=STRONG, **options).fit(disp=0)
    assert fit.glance().equals(fm.fit(formula, CARS[STRONG], name, **options).glance())


@pytest.mark.parametrize(
    "subset", [STRONG, STRONG[::-1], STRONG.tolist(), CARS.index[STRONG], "hp > 70"]
)
@pytest.mark.filterwarnings("ignore:The interval")
def test_a_subset_is_chosen_before_anything_is_learned_and_outlives_refits(subset):
    formula = "mpg ~ ns(wt, df=2)"
    fit = fm.ols(formula, CARS, subset=subset, weights=CARS.cyl.to_numpy()).fit()
    plain = fm.ols(formula, CARS[STRONG], weights="cyl").fit()
    for result in (
        lambda x: x.params,
        lambda x: x.update("~ . + qsec").params,
        lambda x: pickle.loads(pickle.dumps(x)).update("~ wt").params,
        lambda x: fm.step(x.update("~ . + drat")).params,
        lambda x: fm.cross_validate(x, folds=3, seed=1).frame.select_dtypes("number"),
        lambda x: fm.bootstrap(x, 50, seed=1).frame,
    ):
        assert_allclose(result(fit), result(plain))


def test_a_row_whose_condition_is_missing_is_left_out():
    air = fm.datasets.load("airquality")
    count = (air.Ozone > 30).sum()
    for subset in ("Ozone > 30", air.Ozone.astype("Float64") > 30):
        assert fm.ols("Temp ~ Wind", air, subset=subset).fit().nobs == count


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("exposure", ["cyl", CARS.cyl, CARS.cyl.to_numpy()])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("poisson", {}),
        ("negativebinomial", {}),
        ("gam", {"family": fm.families.Poisson()}),
        ("lasso", {"family": fm.families.Poisson(), "penalty": 0.01}),
    ],
)
def test_an_exposure_is_an_offset_in_refits_and_files(name, options, exposure, tmp_path):
    fit = fm.fit("carb ~ wt", CARS, name, exposure=exposure, **options)
    plain = fm.fit("carb ~ wt + offset(log(cyl))", CARS, name, **options)
    for result in (
        lambda x: x.update("~ . + qsec").params,
        lambda x: fm.cross_validate(x, folds=3, seed=1).frame.select_dtypes("number"),
        lambda x: fm.bootstrap(x, 20, seed=1).frame,
    ):
        assert_allclose(result(fit), result(plain))
    fit.save(tmp_path / "fit.json")
    given = {} if isinstance(exposure, str) else {"exposure": exposure}
    assert_allclose(fm.load(tmp_path / "fit.json").predict(CARS, **given), plain.predict(CARS))


def test_an_offset_by_name_works_on_dask():
    parts = pytest.importorskip("dask.dataframe").from_pandas(CARS, 2)
    expected = fm.ols("I(mpg - qsec) ~ wt", CARS).fit().params
    assert_allclose(fm.ols("mpg ~ wt", parts, offset="qsec").fit().params, expected)


@pytest.mark.parametrize(
    ("term", "typed"),
    [
        ("I(wt**2)", "I(wt**2)"),
        ("I(wt ** 2)", "I(wt ** 2)"),
        ("I(wt^2)", "I(wt^2)"),
        ("I((wt*hp)/10)", "I((wt*hp)/10)"),
        ("poly(wt,2)", "poly(wt,2)[1]"),
        ("C(cyl,Treatment(6))*I(wt/2)", "C(cyl,Treatment(6))[T.8]:I(wt/2)"),
        ("Q('car weight')", "Q('car weight')"),
    ],
)
def test_a_coefficient_is_found_as_it_was_typed(term, typed):
    fit = fm.ols(f"mpg ~ {term}", CARS.assign(**{"car weight": CARS.wt})).fit()
    for values in (fit.params, fit.bse, fit.pvalues, pickle.loads(pickle.dumps(fit)).tvalues):
        assert type(values) is pd.Series
        assert typed in values
        assert values[typed] == values[[typed]].item() == values.iloc[-1]
    assert fit.conf_int().loc[typed, "lower"] == fit.conf_int().iloc[-1, 0]
    with pytest.raises(KeyError):
        fit.params["I(wt**3)"]


def test_ordinary_names_have_pandas_own_index():
    fit = fm.ols("mpg ~ np.log(wt) * C(cyl) + log(hp)", CARS).fit()
    assert type(fit.params.index) is pd.Index


def test_relevel_and_as_numeric():
    data = CARS.assign(text=CARS.cyl.astype(str), kind=CARS.cyl.astype("category"))
    for ours, theirs in [
        ("C(cyl, baseline=6)", "relevel(factor(cyl), ref='6')"),
        ("C(text, baseline='6')", "relevel(text, '6')"),
        ("cyl", "as.numeric(text)"),
        ("cyl", "as.numeric(kind)"),
        ("I(hp > 99)", "as.numeric(hp > 99)"),
    ]:
        fit, expected = (fm.ols(f"mpg ~ {x}", data).fit() for x in (theirs, ours))
        assert_allclose(fit.params, expected.params)
        assert_allclose(fit.predict(data[:2]), expected.predict(data[:2]))


def test_public_functions_pickle_and_statsmodels_is_never_imported():
    assert pickle.loads(pickle.dumps(fm.ols)) is fm.ols
    program = (
        "import sys, formulae as fm; d = fm.datasets.load('mtcars');"
        "fm.glm('am ~ wt', d, family=fm.families.Binomial()).fit().get_margeff();"
        "print('statsmodels' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_influence_on_a_weighted_fit_is_that_of_leaving_the_row_out():
    fit = fm.wls("mpg ~ wt + C(cyl)", CARS, weights="1 / hp").fit()
    changes = [fit.params - fit.update(data=CARS.drop(row)).params for row in CARS.index]
    assert_allclose(fit.get_influence().dfbeta, np.array(changes), atol=1e-10)


@pytest.mark.parametrize("form", [lambda x: x, lambda x: x[::-1], pd.Series.to_numpy])
@pytest.mark.parametrize("rows", [CARS, CARS[STRONG]])
def test_values_may_be_those_of_all_the_rows_or_of_the_subset(rows, form):
    model = fm.ols("mpg ~ wt", CARS, subset=STRONG, weights=form(rows.hp), offset=form(rows.qsec))
    plain = fm.ols("mpg ~ wt + offset(qsec)", CARS[STRONG], weights="hp")
    expected = plain.fit("cluster", groups="carb").tidy()
    assert_allclose(model.fit("cluster", groups=form(rows.carb)).tidy(), expected)


def test_get_margeff_is_for_an_exposure_of_one():
    fit = fm.poisson("carb ~ wt", CARS, exposure="cyl").fit()
    rates = np.exp(fit.params["Intercept"] + fit.params["wt"] * CARS.wt)
    assert_allclose(fit.get_margeff().margeff, fit.params["wt"] * rates.mean(), rtol=1e-6)
