"""What a GAM does with awkward data, and the identities that it keeps."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy
from support import close

import formulae as fm
from formulae.numerics.additive.significance import mixture_tail


def simulated(n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(size=n), "z": rng.normal(size=n)})
    data["g"], data["noise"] = rng.choice(list("abc"), n), rng.normal(0, 0.3, n)
    data["y"] = np.sin(5 * data.x) + 0.3 * data.z + data.noise
    return data.assign(event=rng.uniform(size=n) < scipy.special.expit(2 * np.sin(5 * data.x)))


DATA = simulated()


def gam(formula, data=DATA, **options):
    return fm.gam(formula, data, **options).fit()


def test_without_smooths_it_is_a_glm():
    for formula, family in (("y ~ x + g", "gaussian"), ("event ~ x + g", "binomial")):
        fit, glm = gam(formula, family=family), fm.glm(formula, DATA, family=family).fit()
        close(fit.params, glm.params, 1e-7)
        close(fit.bse, glm.bse, 1e-5)
        close(fit.aic, glm.aic)
        assert "Parametric" in str(fit)


def test_units_and_row_order_change_nothing():
    fit = gam("y ~ s(x) + te(x, z) + g")
    moved = DATA.assign(x=1.7e9 + 1e6 * DATA.x, z=1e-8 * DATA.z, y=1e6 * DATA.y + 1e9)[::-1]
    other = gam("y ~ s(x) + te(x, z) + g", moved)
    close(other.edf, fit.edf, 1e-4)
    close((other.fittedvalues[::-1] - 1e9) / 1e6, fit.fittedvalues, 0, 1e-5)


def test_a_smooth_is_centred_and_its_coefficients_are_its_heights():
    fit = gam("y ~ s(x, knots=[0, 0.2, 0.5, 0.8, 1]) + z")
    close(fit.partial_effect("s(x)", DATA.x)["effect"].mean(), 0)
    close(fit.partial_effect("s(x)", [0, 0.2, 0.5, 0.8, 1])["effect"], fit.params.iloc[1:6])


def test_a_cycle_repeats():
    fit = gam("y ~ s(x, bs='cc', knots=[0, 1])")
    close(fit.predict({"x": [1, 1.25, -0.25]}), fit.predict({"x": [0, 0.25, 0.75]}))


def test_a_straight_term_beside_its_smooth_changes_no_fitted_value():
    fit = gam("y ~ x + s(x)")
    close(fit.predict(DATA), gam("y ~ s(x)").fittedvalues, 0, 1e-5)
    assert "straight part of s(x)" in str(fit)


def test_an_aliased_column_is_named():
    fit = gam("y ~ s(x) + z + I(2 * z)")
    assert fit.params.isna().sum() == 1
    close(fit.fittedvalues, gam("y ~ s(x) + z").fittedvalues, 0, 1e-6)


@pytest.mark.parametrize("by", ["g", "event", "z > 0", "C(event)"])
def test_a_factor_by_brings_its_term_and_a_numeric_one_does_not(by):
    with pytest.warns(fm.HierarchyWarning):
        assert gam(f"y ~ s(x, by={by})").terms[1] == by
    assert gam("y ~ s(x, by=z)").terms == ["s(x, by=z)"]


def test_an_unseen_level_of_by_is_never_given_a_number():
    new = {"x": [0.5, 0.5], "g": ["a", "d"]}
    fit = gam("y ~ s(x, by=g) + g")
    with pytest.raises(fm.DataError, match="has not seen"):
        fit.predict(new)
    assert fit.predict(new, unseen="nan").isna().tolist() == [False, True]
    assert gam("y ~ s(x, by=g)", hierarchy="off").predict(new).isna().tolist() == [False, True]


def test_the_note_on_k_comes_when_the_basis_is_too_coarse():
    data = DATA.assign(y=np.sin(40 * DATA.x) + DATA.noise)
    assert "k looks too small for s(x)" in str(gam("y ~ s(x) + s(z)", data))
    assert "too small for s(z)" not in str(gam("y ~ s(x) + s(z)", data))
    assert "too small" not in str(gam("y ~ s(x, k=40)", data))
    assert "too small" not in str(gam("event ~ s(x)", family="binomial"))


def test_the_default_k_fits_few_distinct_values():
    assert gam("y ~ s(round(4 * x))").smooths["max_edf"].tolist() == [4]


def test_a_perfect_fit_says_so():
    with pytest.warns(fm.ModelWarning, match="perfect"):
        fit = gam("I(2 * x + 1) ~ s(x)")
    close(fit.fittedvalues, 2 * DATA.x + 1)
    assert fit.smooths["p_value"].isna().all()


def test_separation_is_named():
    data = DATA.assign(event=DATA.event | (DATA.g == "c"))
    with pytest.warns(fm.ModelWarning, match="separation by `g`"):
        fit = gam("event ~ s(x) + g", data, family="binomial")
    assert fit.bse.index[fit.bse.isna()].tolist() == ["g[T.c]"]


def test_separation_by_a_curve_is_named():
    with pytest.warns(fm.ModelWarning, match=r"Complete separation by `s\(x\)`"):
        fit = gam("I(abs(x - 0.5) < 0.2) ~ s(x)", family="binomial")
    assert fit.separated == ("s(x)",)
    assert fit.bse.isna().all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(x, z)", "write te"),
        ("y ~ s(x):g", "a term by itself"),
        ("y ~ I(s(x))", "a term by itself"),
        ("y ~ s(x, bs='tp')", "bs= takes"),
        ("y ~ s(x, k=2)", "must be a whole number"),
        ("y ~ s(round(4 * x), k=9)", "at most 5"),
        ("y ~ s(round(x))", "ordinary term"),
        ("y ~ s(x, by='g')", "without quotes"),
        ("y ~ te(x, z, k=40)", "the limit is"),
        ("y ~ s(x) + s(x, k=5)", "repeats"),
    ],
)
def test_slips_are_explained(formula, message):
    with pytest.raises(fm.FormulaError, match=message):
        fm.gam(formula, DATA)


def test_anova_takes_nearly_nested_fits_and_refuses_others():
    large = gam("y ~ s(x) + g")
    assert "nearly nested" in str(fm.anova(gam("y ~ s(x, k=5)"), large))
    for formula in ("y ~ z", "y ~ x * g", "y ~ x + offset(z)"):
        with pytest.raises(fm.DataError, match="not nested"):
            fm.anova(fm.ols(formula, DATA).fit(), large)
    with pytest.raises(fm.DataError, match="different families"):
        fm.anova(fm.probit("event ~ x", DATA).fit(), gam("event ~ s(x)", family="binomial"))


@pytest.mark.parametrize(
    ("formula", "family", "n"),
    [
        ("y ~ g + s(x, by=g, k=5) + s(z)", "gaussian", 400),
        ("y ~ s(x) + te(x, z)", "gaussian", 400),
        ("event ~ g + s(x, by=g, k=5) + s(z)", "binomial", 400),
        ("exp(y) ~ s(x) + z", "gamma", 400),
        ("round(exp(y + z)) ~ s(x, k=5)", "negativebinomial", 400),
        ("event ~ s(x, k=6) + g", "binomial", 50_000),
    ],
)
def test_dask_gives_the_same_fit(formula, family, n):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    data = simulated(n).round(3)  # few distinct values, so that the knots are exact
    with dask.config.set(scheduler="synchronous"):
        split = gam(formula, dd.from_pandas(data, npartitions=3), family=family)
    whole = gam(formula, data, family=family)
    for name in ("params", "bse", "edf", "deviance", "aic"):
        close(getattr(split, name), getattr(whole, name), 1e-9, 1e-11)
    close(split.smooths, whole.smooths, 1e-9, 1e-9)


def test_plots_show_each_smooth():
    fit = pickle.loads(pickle.dumps(gam("y ~ g + s(x, by=g) + te(x, z)")))
    assert len(fit.plot().axes) == 5  # with the surface's colour bar
    line = fit.plot("s(x):g[b]").lines[0]
    close(line.get_ydata(), fit.partial_effect("s(x):g[b]")["effect"])
    assert len({ax.get_ylim() for ax in fit.plot().axes[:3]}) == 1
    assert "Q-Q" in fit.plot("qq").get_title()
    plt.close("all")


@pytest.mark.parametrize("count", [1, 2, 9, 300])
def test_mixture_tails_against_equal_weights(count):
    for ratio in (1e-3, 0.9, 1.5, 4):
        statistic, ones = ratio * count, np.ones(count)
        close(mixture_tail(statistic, ones, np.inf), scipy.special.chdtrc(count, statistic), 1e-5)
        close(mixture_tail(statistic, ones, 7), scipy.special.fdtrc(count, 7, ratio), 1e-5)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_start_from_some_of_the_rows_ends_at_the_same_fit(link):
    """Many rows take the pilot fit's start, and the same rows grouped into counts do not."""
    data = simulated(60_000).assign(x=lambda rows: rows.x.round(2))
    groups = data.groupby("x", as_index=False).event.agg(["sum", "size"])
    grouped = gam("cbind(sum, size - sum) ~ s(x, bs='cr')", groups, family="binomial", link=link)
    fit = gam("event ~ s(x)", data, family="binomial", link=link)
    close(fit.edf, grouped.edf, 1e-3)
    close(fit.predict(groups), grouped.fittedvalues, 1e-4)


@pytest.mark.parametrize("seed", [9, 25])
def test_the_search_converges_where_a_few_counts_are_extreme(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, 40))
    y = rng.poisson(np.exp(1 + np.sin(5 * z))) + 1e6 * (np.arange(40) < 2)
    fit = fm.gam("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y}, family="quasipoisson").fit()
    assert fit.converged
    close(fit.fittedvalues @ np.vander(x, 2), y @ np.vander(x, 2), 1e-6)


def test_a_sample_that_misses_a_level_does_not_alias_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=20_000)
    data = pd.DataFrame({"x": x, "rare": np.arange(len(x)) == 1, "y": 1 + rng.poisson(np.exp(x))})
    fit = fm.gam("y ~ rare + s(x, k=4)", data, family="poisson").fit()
    close(fit.fittedvalues[1], data.y[1], 1e-5)
