"""`mixedglm`, against glmmTMB, lme4 and brute force."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

import formulae as fm
from formulae.backends.mixed.terms import random_terms
from formulae.errors import muted

R = json.loads(Path(__file__).with_name("glmm.json").read_text())
DATA = pd.DataFrame(R["data"])
RESPONSES = {"binomial": "b", "poisson": "n", "negativebinomial": "n", "gamma": "p"}


def sds(fit):
    return fit.variance_components().frame["sd"].to_numpy()


@pytest.mark.parametrize("r", R["laplace"], ids=lambda r: r["formula"])
def test_laplace_is_glmmtmbs(r):
    fit = fm.mixedglm(r["formula"], DATA, **r["options"]).fit(points=1)
    assert "Laplace" in str(fit)
    assert_allclose([fit.llf, fit.aic], [r["llf"], r["aic"]], rtol=1e-8)
    assert_allclose(fit.params, r["params"], atol=1e-4)
    assert_allclose([*fit.bse, *np.sort(sds(fit))], [*r["bse"], *r["sd"]], rtol=1e-3)
    assert_allclose(fit.theta or fit.dispersion**0.5, r["sigma"], rtol=1e-3)
    assert_allclose(fit.fittedvalues.head(6), r["fitted"], rtol=1e-3)


def test_quadrature_is_lme4s():
    fit = fm.mixedglm("b ~ x + (1 | g)", DATA).fit()
    r = R["quadrature"]
    assert f"quadrature, {fit.points} points" in str(fit)
    assert_allclose(
        [*fit.params, *fit.bse, fit.llf], [*r["params"], *r["bse"], r["llf"]], atol=2e-4
    )


def test_profiles_are_glmmtmbs():
    fit = fm.mixedglm("n ~ x + (x | g)", DATA, family="poisson").fit()
    assert_allclose(fit.conf_int(method="profile").loc["x"], R["profile"]["x"], rtol=2e-3)
    found = fit.variance_components(intervals=True).frame.filter(regex="lower|upper")
    assert_allclose(found.iloc[:, :2], R["profile"]["sd"], rtol=2e-3)
    assert_allclose(found.iloc[1, 2:], R["profile"]["correlation"], atol=2e-3)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(("term", "points"), [("(0 + x | g)", 3), ("(x | g) + (1 | h)", 1)])
def test_the_gradient_is_that_of_the_value(family, term, points):
    model = fm.mixedglm(f"{RESPONSES[family]} ~ x + {term}", DATA, family=family, weights="w")
    marginal, found, _ = model.search(model.fixed_part(), random_terms(model.sample), points, 1)
    params = found.point.params + 0.2
    differences = [
        (marginal.at(params + step).value - marginal.at(params - step).value) / 2e-4
        for step in 1e-4 * np.eye(len(params))
    ]
    assert_allclose(marginal.at(params).gradient, differences, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("points", [1, None])
def test_a_variance_of_zero_gives_the_glm(points):
    alike = pd.concat([DATA.head(24).assign(g=g) for g in range(5)])
    fit = fm.mixedglm("n ~ x + (1 | g)", alike, family="poisson").fit(points=points)
    plain = fm.poisson("n ~ x", alike).fit()
    assert sds(fit).tolist() == [0]
    assert "`g` is estimated as zero" in " ".join(fit.notes)
    assert_allclose([*fit.params, *fit.bse, fit.llf], [*plain.params, *plain.bse, plain.llf], 1e-4)
    assert fit.variance_components(intervals=True).frame["lower"].tolist() == [0]


def test_an_infinite_theta_gives_poissons_fit():
    fit, plain = (
        fm.mixedglm("k ~ x + (1 | g)", DATA, family=x).fit()
        for x in ("negativebinomial", "poisson")
    )
    assert fit.theta == np.inf
    assert_allclose([*fit.params, *fit.bse, fit.llf], [*plain.params, *plain.bse, plain.llf], 1e-4)


@pytest.mark.parametrize("link", ["log", "inverse", "identity"])
def test_units_and_origins_do_not_matter(link):
    moved = DATA.assign(x=DATA.x * 86400 + 1.7e9, p=DATA.p * 1e-9)
    plain, fit = (
        fm.mixedglm("I(p**0.5) ~ x + (x | g)", x, family="gamma", link=link).fit()
        for x in (DATA, moved)
    )
    assert_allclose(fit.tvalues["x"], plain.tvalues["x"], rtol=1e-4)


def test_separation_spares_the_other_terms():
    data = DATA.assign(s=(DATA.b == 1) & (DATA.w == 1))
    with pytest.warns(UserWarning, match="separation by `s`"):
        fit = fm.mixedglm("b ~ x + s + (1 | g)", data).fit()
    rest = fm.mixedglm("b ~ x + (1 | g)", data[~data.s]).fit()
    assert_allclose(fit.bse, [*rest.bse, np.nan], rtol=1e-3)


def test_a_search_that_is_cut_short_has_no_errors():
    with pytest.warns(UserWarning, match="did not converge"):
        assert fm.mixedglm("b ~ x + (x | g)", DATA).fit(maxiter=2).bse.isna().all()


def test_likelihoods_are_compared_under_one_approximation():
    small, large = (fm.mixedglm(f"b ~ x + ({x} | g)", DATA) for x in ("1", "x"))
    table = fm.anova(small.fit(), large.fit())
    assert "Refitted by Laplace" in str(table)
    assert_allclose(table.frame["llf"], [small.fit(points=1).llf, large.fit().llf])


@pytest.mark.parametrize("family", RESPONSES)
def test_simulated_responses_give_back_the_fit(family):
    response = "cbind(k, 6 - k)" if family == "binomial" else RESPONSES[family]
    fit = fm.mixedglm(f"{response} ~ x + (1 | g)", DATA, family=family).fit(points=1)
    with muted():  # so few draws are warned of
        found = fm.bootstrap(fit, 25, parametric=True).frame
    assert (found["bias"].abs() < 0.7 * fit.bse).all()
    assert_allclose(found["se"], fit.bse, rtol=0.4)


def test_saving(tmp_path):
    fit = fm.mixedglm("n ~ x + I(2 * x) + (1 | g)", DATA, family="negativebinomial").fit()
    fit.save(tmp_path / "fit.json")
    loaded = fm.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    assert loaded.predict(DATA, "confidence").equals(fit.predict(DATA, "confidence"))


@pytest.mark.parametrize(
    ("formula", "options", "message", "backend", "mended"),
    [
        ("p ~ x + (1 | g)", {"family": "gaussian"}, "fm.mixedlm", "mixedlm", {}),
        ("b ~ x + (x | g)", {"points": 5}, "points=1", "mixedglm", {"points": 1}),
        ("b ~ x + (1 | g)", {"link": "log"}, "'logit'", "mixedglm", {"link": "logit"}),
    ],
)
def test_advice(formula, options, message, backend, mended):
    with pytest.raises(ValueError, match=message):
        fm.fit(formula, DATA, "mixedglm", **options)
    assert fm.fit(formula, DATA, backend, **mended).converged


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("b ~ x + (1 | g:h)", "binomial", "never varies"),
        ("I(g > 9) ~ x + (1 | g)", "binomial", "never varies"),
        ("p ~ x + (1 | g:h)", "gamma", "never varies"),
        ("p ~ x + (1 | g)", "poisson", "not whole"),
        ("n ~ x + (1 | g) + (1 | top:g)", "poisson", "cannot be told"),
        ("b ~ x + (I(top > 3) | g)", "binomial", "cannot be told"),
    ],
)
def test_what_cannot_be_estimated_is_refused(formula, family, message):
    with pytest.raises(fm.DataError, match=message):
        fm.mixedglm(formula, DATA, family=family).fit()


def test_large_counts_near_a_boundary_reach_the_maximum():
    for seed in (5, 6):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"g": rng.integers(60, size=480), "x": rng.normal(size=480)})
        data["n"] = rng.poisson(np.exp(5 + 0.3 * data.x))
        fit = fm.mixedglm("n ~ x + (x | g)", data, family="poisson").fit()
        assert -1e-6 < fit.llf - fm.poisson("n ~ x", data).fit().llf < 6


def test_diagnose_finds_overdispersion_and_its_advice_works():
    data = DATA.assign(n=DATA.n * 3, row=range(len(DATA)))
    fit = fm.mixedglm("n ~ x + (1 | g)", data, family="poisson").fit(points=1)
    found = fm.diagnose(fit).frame.loc["dispersion"]
    assert found["status"] == "problem"
    assert_allclose(found["statistic"], (fit.resid**2 / fit.fittedvalues).sum() / (len(data) - 3))
    assert fm.diagnose(fit.update("~ . + (1 | row)")).frame.loc["dispersion", "status"] == "ok"
    assert "dispersion" not in fm.diagnose(fm.mixedglm("b ~ x + (1 | g)", data).fit()).frame.index


def test_poisson_is_on_the_boundary_of_the_negative_binomial():
    small, large = (
        fm.mixedglm("n ~ x + (1 | g)", DATA, family=family).fit(points=1)
        for family in ("poisson", "negativebinomial")
    )
    statistic = 2 * (large.llf - small.llf)
    found = fm.anova(large, small).frame.iloc[-1]
    assert_allclose(found[["statistic", "p_value"]], [statistic, chi2.sf(statistic, 1) / 2])


def test_a_factor_that_is_also_fixed_is_refused():
    with pytest.raises(fm.DataError, match="also a fixed term"):
        fm.mixedglm("n ~ C(g) + (1 | g)", DATA, family="poisson").fit()
    assert fm.mixedglm("n ~ C(g) + (0 + x | g)", DATA, family="poisson").fit(points=1).converged


def test_laplace_warns_where_the_groups_separate_the_response():
    data = DATA.assign(b=DATA.x > np.sin(DATA.g))
    with pytest.warns(UserWarning, match="Laplace's method fails"):
        fm.mixedglm("b ~ x + (1 | g)", data).fit(points=1)
    assert fm.gee("b ~ x", data, groups="g", family="binomial").fit().bse.notna().all()


def test_complete_separation_leaves_no_variance_to_estimate():
    x = np.random.default_rng(0).normal(size=70)
    data = {"x": x, "y": x > 0, "g": np.arange(70) % 7}
    with pytest.raises(fm.DataError, match="no variance to estimate"):
        fm.mixedglm("y ~ x + (1 | g)", data, family="binomial").fit()
