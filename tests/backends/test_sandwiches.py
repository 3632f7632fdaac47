"""Robust errors of curves and additive models, and means without one linear predictor."""

import numpy as np
import pytest
from support import close, stored

import formulae as fm
from formulae.errors import muted

R = stored(__file__, "sandwiches")
CARS = fm.datasets.load("mtcars")
AIR = fm.datasets.load("airquality").dropna()
COVARIANCES = {
    "HC0": {},
    "HC1": {},
    "HC3": {},
    "cluster": {"groups": "carb"},
    "HAC": {"maxlags": 2},
}


def line(right="a + b * wt + c * hp"):
    return fm.nls(f"mpg ~ {right}", CARS, start={x: 0 for x in "abc" if x in right})


@pytest.mark.parametrize("cov_type", R["nls"])
def test_a_curve_has_the_errors_of_sandwich(cov_type):
    model = fm.nls("mpg ~ a + b * exp(-c * wt)", CARS, start={"a": 10, "b": 50, "c": 0.5})
    fit = model.fit(cov_type, **COVARIANCES[cov_type])
    close(fit.bse, R["nls"][cov_type], 1e-5)
    close(fit.update().bse, fit.bse)
    close(fit.sigma, model.fit().sigma)
    close(fit.augment(), model.fit().augment())


@pytest.mark.parametrize("cov_type", COVARIANCES)
def test_a_straight_curve_is_least_squares(cov_type):
    options = {"cov_type": cov_type, **COVARIANCES[cov_type]}
    curves = [line(x).fit(**options) for x in ("a + b * wt", "a + b * wt + c * hp")]
    lines = [fm.ols(f"mpg ~ {x}", CARS).fit(**options) for x in ("wt", "wt + hp")]
    close(curves[1].tidy(), lines[1].tidy(), 1e-6)
    close(fm.anova(*curves).frame["p_value"], fm.anova(*lines).frame["p_value"], 1e-6)


def test_a_robust_comparison_of_curves_tests_the_fixed_parameter():
    start = {"a": 1, "b": 30}
    small = fm.nls("mpg ~ a + b / wt", CARS, start=start).fit()
    large = fm.nls("mpg ~ a + b / wt**c", CARS, start=start | {"c": 1}).fit("HC1")
    close(fm.anova(small, large).frame["p_value"].iloc[1], large.f_test("c = 1").p_value, 1e-6)


@pytest.mark.parametrize("family", R["gam"])
def test_an_additive_model_has_the_errors_of_mgcv(family):
    model = fm.gam("Ozone ~ s(Temp, k=6) + s(Wind, k=6) + Solar.R", AIR, family=family)
    fit = model.fit("HC1")
    expected = R["gam"][family]
    ((values, jacobian),) = fit.linearised(fit.sample.observations)
    close(fit.estimates.delta(values, jacobian).se[:5], expected["se"], 1e-3)
    close(fit.bse["Solar.R"], expected["slope"], 1e-3)
    close(fit.smooths["p_value"], expected["p_value"], 1e-2, 1e-5)
    close(fit.augment(), model.fit().augment())


@pytest.mark.parametrize("cov_type", COVARIANCES)
def test_an_additive_model_without_smooths_is_a_glm(cov_type):
    fits = [
        make("cyl ~ wt + hp", CARS, family="poisson").fit(cov_type, **COVARIANCES[cov_type])
        for make in (fm.gam, fm.glm)
    ]
    close(fits[0].tidy(), fits[1].tidy(), 1e-5)


def noise(n=400):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=n)
    firm = np.arange(n) % 40
    return {"x": x, "firm": firm, "treated": firm == 0, "y": x + rng.normal(size=n)}


@pytest.mark.parametrize("smooth", ["s(x)", 's(x, bs="cc")'])
def test_only_what_rests_on_one_cluster_loses_its_error(smooth):
    model = fm.gam(f"y ~ {smooth} + treated", noise())
    with pytest.warns(UserWarning, match="single cluster"):
        fit = model.fit("cluster", groups="firm")
    assert list(fit.bse.index[fit.bse.isna()]) == ["treated[T.True]"]
    assert fit.smooths["p_value"].notna().all()


def test_a_smooth_needs_more_clusters_than_degrees_of_freedom():
    with pytest.warns(UserWarning, match=r"no robust test of s\(Temp\).*Lower k"):
        fit = fm.gam("Ozone ~ s(Temp)", AIR).fit("cluster", groups=AIR["Day"] % 3)
    assert fit.smooths["p_value"].isna().all()
    fit = fm.gam("Ozone ~ s(Temp, k=3)", AIR).fit("cluster", groups=AIR["Day"] % 3)
    assert fit.smooths["p_value"].notna().all()


def test_a_smooth_needs_the_factor_that_it_is_by():
    fit = fm.gam("y ~ s(x, by=treated, k=4) + treated", noise()).fit()
    assert "treated" not in fm.drop1(fit).frame.index


def test_a_term_that_is_constant_within_a_later_factor_has_no_error():
    with pytest.warns(UserWarning, match="has one value of `treated`"):
        fit = fm.gam("y ~ s(x) + treated + C(firm)", noise()).fit()
    assert np.isnan(fit.bse["treated[T.True]"])


def test_dropping_a_term_of_an_additive_model_has_the_test_of_its_summary():
    fit = fm.gam("Ozone ~ s(Temp, k=6) + Solar.R", AIR).fit("HC1")
    expected = [fit.smooths["p_value"].iloc[0], fit.pvalues["Solar.R"]]
    smaller = [fit.update(f"~ . - {term}") for term in fit.terms]
    table = fm.drop1(fit).frame
    close(table["p_value"].iloc[1:], expected)
    close(table["aic"], [each.aic for each in (fit, *smaller)])
    close([fm.anova(each, fit).frame["p_value"].iloc[1] for each in smaller], expected)


def test_the_means_of_classes_are_those_of_emmeans():
    fit = fm.mnlogit("tension ~ breaks + wool", fm.datasets.load("warpbreaks")).fit()
    means = fm.emmeans(fit, "wool")
    order = [(x, wool) for x in "LMH" for wool in "AB"]
    close(means.frame.loc[order, "estimate"], R["mnlogit"]["estimate"], 1e-5)
    close(means.frame.loc[order, "se"], R["mnlogit"]["se"], 1e-5)
    close(means.pairs().frame.loc[list("LMH"), "se"], R["mnlogit"]["pairs"], 1e-5)
    across = fm.emmeans(fit, "tension", by="wool")
    close(across.frame.swaplevel().loc[order], means.frame.loc[order])
    assert len(across.pairs().frame) == 6
    close(fm.emmeans(fit, "tension").frame["estimate"].sum(), 1)


def test_the_means_of_a_straight_curve_are_those_of_least_squares():
    cars = CARS.astype({"cyl": str})
    start = {"a": 0, "b": 0, "c": 0}
    curve = fm.nls("mpg ~ a[cyl] + b * wt + c * am", cars, start=start).fit()
    with muted():
        expected = fm.emmeans(fm.ols("mpg ~ cyl + wt + am", cars).fit(), "cyl")
    close(fm.emmeans(curve, "cyl").frame, expected.frame, 1e-6)
    close(fm.emmeans(curve, "cyl").pairs().frame, expected.pairs().frame, 1e-6)
