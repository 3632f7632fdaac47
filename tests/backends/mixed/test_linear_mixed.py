"""Linear mixed models against lme4, lmerTest, emmeans and dense algebra."""

import json
import os
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import formulae as fm
from formulae.errors import muted

HERE = Path(__file__).parent
R = json.loads((HERE / "linear.json").read_text())
DESIGNS = runpy.run_path(str(HERE / "designs.py"))
SCALE = int(os.environ.get("FORMULAE_TEST_SCALE", "1"))
SIMPLE = "uptake ~ x + Type + (1 | Plant)"


@pytest.fixture(scope="module")
def plants():
    data = fm.datasets.load("CO2").astype({"Plant": str, "Type": str})
    data = data.drop(np.array([2, 3, 4, 11, 30, 31, 47, 60, 61, 62, 80]) - 1)
    return data.assign(level=data.conc.clip(upper=350).astype("category"), x=np.log(data.conc) - 6)


@pytest.mark.parametrize("ddf", ["satterthwaite", "kenward-roger"])
def test_unbalanced_tests_are_those_of_lmertest_and_emmeans(plants, ddf, tmp_path):
    fit = fm.mixedlm("uptake ~ level * Type + (x | Plant)", plants).fit(ddf)
    fit.save(tmp_path / "fit.json")
    for each in (fit, fm.load(tmp_path / "fit.json")):
        assert_allclose(each.tidy()[["estimate", "se", "df"]], R[ddf]["table"], rtol=5e-4)
    assert_allclose(fm.anova(fit, type=3).frame[["df_resid", "statistic"]], R[ddf]["anova"], 5e-4)
    pairs = fm.emmeans(fit, "level", by="Type").pairs().frame
    assert_allclose(pairs[["se", "df", "p_value"]], R[ddf]["pairs"], rtol=2e-3, atol=1e-8)
    assert_allclose(fit.random_effects().frame[["estimate", "se"]], R["effects"], atol=1e-4)


def test_marginal_means_do_not_average_over_the_groups(plants):
    data = plants[~plants.Plant.isin(["Qn1", "Qn2"])]
    fit = fm.mixedlm("uptake ~ Type + Treatment + (x | Plant)", data).fit()
    means = fm.emmeans(fit, "Type")
    assert_allclose(means.frame["estimate"].iloc[0], fit.params @ [1, 0, 0.5])
    assert "Averaged with equal weights over Treatment." in str(means)


def test_profile_intervals_are_those_of_lme4(plants):
    fit = fm.mixedlm(SIMPLE, plants).fit()
    spreads = fit.variance_components(intervals=True).frame[["lower", "upper"]]
    assert_allclose(np.vstack([spreads, fit.conf_int(method="profile")]), R["profile"], rtol=2e-4)


def test_the_likelihood_is_never_below_that_of_lme4():
    expected = json.loads((HERE / "designs.json").read_text())
    for seed in range(min(DESIGNS["COUNT"], 40 * SCALE)):
        formula, data, reml = DESIGNS["design"](seed)
        fit = fm.mixedlm(formula, data, reml=reml, weights="w").fit()
        assert fit.converged
        assert fit.llf > expected[seed] - 1e-6, seed


@pytest.mark.parametrize("other", ["h", "g:h"])
def test_errors_of_predictions_are_those_of_the_mixed_model_equations(other):
    rng = np.random.default_rng(0)
    g, h = rng.integers(6, size=(2, 200))
    codes = h if other == "h" else 6 * g + h
    x = rng.normal(size=200)
    y = x + rng.normal(size=6)[g] + rng.normal(size=36)[codes] + rng.normal(size=200)
    data = pd.DataFrame({"y": y, "x": x, "g": g, "h": h})
    fit = fm.mixedlm(f"y ~ x + (1 | g) + (1 | {other})", data).fit()
    variances = fit.variance_components().frame.set_index("group")["variance"]
    design = np.column_stack([np.ones(200), x, np.eye(6)[g], np.eye(37)[codes]])
    penalty = np.repeat([0, 1 / variances["g"], 1 / variances[other]], [2, 6, 37])
    covariance = np.linalg.inv(design.T @ design / fit.sigma**2 + np.diag(penalty))
    new = np.array([design[0], np.r_[design[0, :8], np.eye(37)[36]]])
    found = fit.predict({"x": [x[0]] * 2, "g": [g[0]] * 2, "h": [h[0], 99]}, "confidence")
    assert_allclose(found["fit"], new @ covariance @ design.T @ y / fit.sigma**2)
    assert_allclose(found["se"] ** 2, np.diag(new @ covariance @ new.T))


def test_the_population_needs_no_groups(plants):
    fit = fm.mixedlm(SIMPLE, plants).fit()
    new = {"x": [0], "Type": ["Mississippi"]}
    found = fit.predict(new, "confidence", random=False)
    assert_allclose(found[["fit", "se"]], fit.tidy()[["estimate", "se"]][:1])
    unseen = fit.predict(new | {"Plant": ["other"]}, "prediction")
    pd.testing.assert_frame_equal(fit.predict(new, "prediction", random=False), unseen)


def test_a_variance_is_tested_on_the_boundary_and_fixed_terms_by_maximum_likelihood(plants):
    fit = fm.mixedlm(SIMPLE, plants).fit()
    plain = fm.ols("uptake ~ x + Type", plants).fit()
    ratio = 2 * (fm.mixedlm(SIMPLE, plants, reml=False).fit().llf - plain.llf)
    found = fm.anova(fit, plain).frame.iloc[-1]
    assert_allclose(found["statistic"], ratio)
    assert_allclose(found["p_value"], scipy.stats.chi2.sf(ratio, 1) / 2)
    smaller = fit.update("~ . - Type")
    assert "maximum likelihood" in str(fm.compare(fit, smaller))
    dropped = fm.drop1(fit).frame.loc["Type", "statistic"]
    assert_allclose(dropped, fm.anova(smaller, fit).frame["statistic"].iloc[-1])
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(fit, fm.mixedlm("uptake ~ x + Type + (1 | conc)", plants).fit())


@pytest.mark.parametrize(
    ("small", "large", "fewer"),
    [
        ("(1 | Plant)", "(1 | Type / Plant)", 0),
        ("(1 | Plant)", "(0 + I(x > 0) | Plant)", 1),
        ("(I(x + 1000) || Plant)", "(x | Plant)", 1),
    ],
)
def test_random_terms_are_nested_whatever_their_names(plants, small, large, fewer):
    small, large = (fm.mixedlm(f"uptake ~ x + {x}", plants).fit() for x in (small, large))
    ratio = 2 * (large.llf - small.llf)
    df = large.n_parameters - small.n_parameters
    tails = [scipy.stats.chi2.sf(ratio, k) if k else 0 for k in (fewer, df)]
    assert_allclose(fm.anova(large, small).frame["p_value"].iloc[-1], np.mean(tails))


def test_other_groups_of_the_same_name_are_not_nested(plants):
    shuffled = fm.mixedlm(SIMPLE, plants.assign(Plant=np.roll(plants.Plant, 3))).fit()
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(shuffled, fm.mixedlm("uptake ~ x + Type + (x | Plant)", plants).fit())


@pytest.mark.parametrize("group", ["id", "Type:id"])
def test_a_known_group_in_another_type_is_not_taken_for_a_new_one(plants, group):
    data = plants.assign(id=pd.factorize(plants.Plant)[0])
    fit = fm.mixedlm(f"uptake ~ x + (1 | {group})", data).fit()
    with pytest.raises(fm.DataError, match="Convert the column"):
        fit.predict(data.astype({"id": str}))
    assert_allclose(fit.predict(data.astype({"id": float})), fit.fittedvalues)


def test_a_regression_table_has_the_random_effects(plants):
    fit = fm.mixedlm("uptake ~ x + (x | Plant)", plants).fit()
    slope = fit.variance_components().frame.iloc[1]
    table = fm.regression_table(fm.ols("uptake ~ x", plants).fit(), fit, labels={"x": "CO2"})
    rows = [" ".join(line.split()) for line in str(table).splitlines()]
    assert f"SD of CO2 by Plant {slope.sd:.3f}" in rows
    assert f"Corr. of Intercept and CO2 by Plant {slope.corr_Intercept:.3f}" in rows


def test_a_group_that_is_drawn_twice_is_two_groups(plants):
    fit = fm.mixedlm(SIMPLE, plants).fit()
    with muted():
        found = fm.bootstrap(fit, 5, statistic=lambda x: len(x.random_effects().frame))
    assert found.draws["statistic"].tolist() == [12] * 5


def test_simulated_responses_vary_as_the_standard_errors_say(plants):
    fit = fm.mixedlm(SIMPLE, plants).fit()
    assert_allclose(fm.bootstrap(fit, 150, parametric=True).frame["se"], fit.bse, rtol=0.2)


def test_an_outlying_group_is_found_at_its_own_level():
    rng = np.random.default_rng(0)
    g = np.arange(400) // 10
    y = rng.normal(size=40)[g] + 9 * (g == 7) + rng.normal(size=400)
    found = fm.diagnose(fm.mixedlm("y ~ 1 + (1 | g)", {"y": y, "g": g}).fit()).frame
    assert "Group 7" in found.loc["outliers among Intercept effects of g", "finding"]
    assert found.loc["outliers among residuals", "status"] == "ok"


def test_a_correlation_of_one_is_found_and_named():
    rng = np.random.default_rng(0)
    g = np.arange(60) // 6
    x = np.tile([-1.0, -1, 0, 0, 1, 1], 10)
    y = rng.normal(size=10)[g] * (2 - x) + np.tile([1, -1], 30)
    fit = fm.mixedlm("y ~ x + (x | g)", {"y": y, "x": x, "g": g}).fit()
    assert_allclose(fit.variance_components().frame["corr_Intercept"][1], -1, rtol=1e-12)
    assert "estimated as -1" in fit.notes[0]


@pytest.mark.parametrize(
    ("refused", "message", "advised"),
    [
        ("uptake ~ x", "needs a random term", "uptake ~ x + (1 | Plant)"),
        ("uptake ~ Plant + (1 | Plant)", "also a fixed term", "uptake ~ 1 + (1 | Plant)"),
        ("uptake ~ (Type | Plant)", "does not vary within", "uptake ~ (1 | Plant)"),
        ("uptake ~ (1 | Type / Plant) + (1 | Plant)", "alike", "uptake ~ (1 | Type / Plant)"),
        ("uptake ~ (C(conc) | Plant)", "Drop some of its slopes", "uptake ~ (x | Plant)"),
        ("uptake ~ (x + I(2 * x) | Plant)", "no variance of its own", "uptake ~ (x | Plant)"),
        ("uptake ~ (Plant:level | Type)", r"write \(1 \| Type:f", "uptake ~ (1 | Type:level)"),
        ("conc ~ 1 + (1 | x)", "no noise", "conc ~ 1 + (1 | level)"),
    ],
)
def test_what_cannot_be_estimated_is_refused_with_advice_that_works(
    plants, refused, message, advised
):
    with pytest.raises(ValueError, match=message):
        fm.mixedlm(refused, plants).fit()
    assert fm.mixedlm(advised, plants).fit().converged


@pytest.mark.parametrize("ratio", [1e5, 1e7])
def test_noise_that_is_lost_in_rounding_is_refused(ratio):
    rng = np.random.default_rng(0)
    g, h = rng.integers(20, size=(2, 400))
    y = ratio * rng.normal(size=20)[h] + rng.normal(size=400)
    with pytest.raises(fm.DataError, match="no noise"):
        fm.mixedlm("y ~ 1 + (1 | g) + (1 | h)", {"y": y, "g": g, "h": h}).fit()


def test_a_search_that_is_cut_short_gives_no_tests(plants):
    with pytest.warns(UserWarning, match="did not converge"):
        fit = fm.mixedlm("uptake ~ x + (x | Plant)", plants).fit(maxiter=1)
    assert fit.bse.isna().all()


def test_each_end_of_a_profile_raises_the_dense_deviance_by_the_critical_value():
    rng = np.random.default_rng(3)
    g = np.arange(48) // 4
    x = rng.normal(2, 1, 48)
    y = 3 * rng.normal(size=12)[g] + 2 * rng.normal(size=12)[g] * x + rng.normal(size=48)
    fit = fm.mixedlm("y ~ x + (x | g)", {"y": y, "x": x, "g": g}, reml=False).fit()
    found = fit.variance_components(intervals=True).frame
    columns = np.c_[np.ones(48), x, y]
    start = np.array([*found["sd"], np.arccos(found.corr_Intercept[1])])

    def rise(free, place, held):
        a, b, sigma, angle = np.abs(np.insert(free, place, held))
        effects = columns[:, :2] @ [[a, 0], [b * np.cos(angle), b * np.sin(angle)]]
        root = np.linalg.cholesky(effects @ effects.T * (g == g[:, None]) + sigma**2 * np.eye(48))
        rss = np.linalg.qr(np.linalg.solve(root, columns), mode="r")[-1, -1] ** 2
        return 2 * np.log(root.diagonal()).sum() + rss + 48 * np.log(2 * np.pi) + 2 * fit.llf

    for end in ("lower", "upper"):
        for place, held in enumerate([*found[end], np.arccos(found[f"{end}_corr_Intercept"][1])]):
            least = scipy.optimize.minimize(rise, np.delete(start, place), (place, held)).fun
            assert_allclose(least, scipy.stats.chi2.ppf(0.95, 1), rtol=1e-5)


def test_an_effect_that_may_not_vary_may_have_any_correlation(plants):
    data = plants.assign(z=np.random.default_rng(0).normal(size=len(plants)))
    fit = fm.mixedlm("uptake ~ x + (z | Plant)", data).fit()
    found = fit.variance_components(intervals=True)
    assert found.frame["lower"][1] == 0
    assert "[-1.00, 1.00]" in str(found)


def test_degrees_of_freedom_do_not_depend_on_which_factor_is_eliminated():
    rng = np.random.default_rng(0)
    g, h = rng.integers(9, size=(2, 150))
    x, y = rng.normal(size=(2, 150))
    y += rng.normal(size=9)[g] * (1 + x) + rng.normal(size=9)[h] * x + rng.normal(size=9)[h]
    data = pd.DataFrame({"y": y, "x": x, "g": g, "h": h})
    model = "y ~ x + (x | g) + (x | h)"
    for ddf in ("satterthwaite", "kenward-roger"):
        fits = (fm.mixedlm(model, x).fit(ddf) for x in (data, data.assign(g=h, h=g)))
        assert_allclose(*(fit.tidy()[["se", "df"]] for fit in fits), rtol=1e-4)


def test_compound_symmetry_lies_inside_a_full_covariance(plants):
    data = plants.assign(f=pd.cut(plants.conc, [0, 200, 400, 1000]))
    small, large, diagonal = (
        fm.mixedlm(f"uptake ~ C(conc) + {x}", data).fit()
        for x in ("(1 | Plant / f)", "(f | Plant)", "(0 + f || Plant)")
    )
    found = fm.anova(small, large).frame.iloc[-1]
    assert_allclose(found["p_value"], scipy.stats.chi2.sf(2 * (large.llf - small.llf), 4))
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(small, diagonal)


def test_diagnose_finds_a_curve(plants):
    for term, status in (("conc", "problem"), ("ns(x, df=4)", "ok")):
        fit = fm.mixedlm(f"uptake ~ {term} + (1 | Plant)", plants).fit()
        assert fm.diagnose(fit).frame.loc["linearity", "status"] == status


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("term", ["(x | g)", "(x || g)", "(x || g) + (1 | h)"])
def test_precise_measurements_in_groups_with_fewer_rows_than_effects(term, seed):
    rng = np.random.default_rng(seed)
    g = rng.geometric(0.12, 70)
    x, noise = rng.normal(size=(2, 70))
    intercepts, slopes = rng.normal(size=(2, 200))
    data = pd.DataFrame({"g": g, "h": rng.integers(6, size=70), "x": x})

    def fit(sd):
        y = intercepts[g] + slopes[g] * x + sd * noise
        return fm.mixedlm(f"y ~ x + {term}", data.assign(y=y)).fit()

    # As the noise vanishes the fit tends to a limit, in which sigma is a multiple of its size.
    coarse, fine = fit(1e-3), fit(2e-4)
    assert coarse.converged
    assert fine.converged
    assert_allclose([*fine.bse, 5 * fine.sigma], [*coarse.bse, coarse.sigma], rtol=1e-2)
    with pytest.raises(fm.DataError, match="no noise"):
        fit(0)


@pytest.mark.parametrize("sd", [1e-1, 1e-3, 2e-4])
def test_a_balanced_design_keeps_its_degrees_of_freedom_however_small_the_noise(sd):
    rng = np.random.default_rng(0)
    g = np.arange(12).repeat(6)
    x = np.tile(np.arange(6) - 2.5, 12)
    y = rng.normal(size=12)[g] + rng.normal(size=12)[g] * x + sd * rng.normal(size=72)
    fit = fm.mixedlm("y ~ x + (x | g)", {"y": y, "x": x, "g": g}).fit()
    assert_allclose(fit.tidy()["df"], 11, rtol=2e-3)
