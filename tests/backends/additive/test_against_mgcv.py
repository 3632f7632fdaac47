"""Each kind of smooth and each family, against mgcv."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

MGCV = stored(__file__, "from_mgcv")
DATA, NEW = pd.DataFrame(MGCV["data"]), pd.DataFrame(MGCV["new"])
# Both searches stop a little short of the optimum, and most where it is flat.
SEARCH = 2e-3

each_case = pytest.mark.parametrize("name", MGCV["cases"])


@cache
def fitted(name):
    r = MGCV["cases"][name]
    options = {key: r[key] for key in ("family", "link", "weights") if key in r}
    return fm.gam(r["formula"], DATA, **options).fit(), r


@each_case
def test_the_smooths_and_their_tests(name):
    fit, r = fitted(name)
    assert fit.converged
    close(fit.edf, r["edf"], SEARCH)
    close(fit.smooths["ref_df"], r["ref_df"], SEARCH)
    close(fit.smooths["statistic"], r["statistic"], SEARCH)
    # mgcv finds these tails to within 2e-5.
    close(fit.smooths["p_value"], r["p_value"], SEARCH, atol=2e-5)


@each_case
def test_the_parametric_terms(name):
    fit, r = fitted(name)
    plain = [name for name in fit.params.index if not name.startswith(("s(", "te("))]
    close(fit.params[plain], r["params"], SEARCH)
    close(fit.bse[plain], r["bse"], SEARCH)
    close(fit.pvalues[plain], r["pvalues"], SEARCH, atol=1e-5)
    by_term = fm.anova(fit).frame.drop(fit.edf.index)
    close(by_term["p_value"], r["term_p_value"], SEARCH, atol=1e-5)


@each_case
def test_the_figures_of_the_whole_fit(name):
    fit, r = fitted(name)
    for figure in ("deviance", "dispersion", "rsquared_adj", "df_resid"):
        close(getattr(fit, figure), r[figure], 1e-4)
    if r["family"] == "negativebinomial":
        close(fit.theta, r["theta"], SEARCH)
    if name == "no_intercept":  # as in glm, and unlike mgcv, the null model then has none either
        close(fit.null_deviance, (DATA.y**2).sum())
    else:
        close(fit.deviance_explained, r["deviance_explained"], SEARCH)


@each_case
def test_aic_charges_for_the_choice_of_smoothness(name):
    fit, r = fitted(name)
    is_least_squares = r["family"] == "gaussian" and "link" not in r
    # The allowance rests on the criterion's curvature, which is exact for least squares.
    close(fit.n_parameters, r["n_parameters"], 0, 0.01 if is_least_squares else 0.15)
    # mgcv puts its REML scale into these two likelihoods, and we keep to glm's rule.
    if r["family"] not in ("gamma", "inverse_gaussian"):
        close(fit.aic, r["aic"], 0, 0.02 if is_least_squares else 0.3)


@each_case
def test_predictions_inside_and_beyond_the_knots(name):
    fit, r = fitted(name)
    at = fit.predict(NEW, interval="confidence")
    assert (np.abs(at["fit"] - r["predicted"]) < SEARCH * np.array(r["se"])).all()
    close(at["se"], r["se"], SEARCH)
    assert ((at["lower"] < at["fit"]) & (at["fit"] < at["upper"])).all()
    assert at["extrapolated"].tolist() == [False] * 6 + [True] * 2
    close(fit.augment()["leverage"][:8], r["leverage"], SEARCH)


@pytest.mark.parametrize("name", ["curves", "weighted", "no_intercept", "tensor", "logit"])
def test_partial_effects(name):
    fit, r = fitted(name)
    found = fit.partial_effect(fit.edf.index[0], NEW)
    close(found["effect"], r["effect"], SEARCH, 1e-4)
    close(found["se"], r["effect_se"], SEARCH)


@pytest.mark.parametrize("name", MGCV["comparisons"])
def test_anova_against_a_simpler_fit(name):
    r = MGCV["comparisons"][name]
    large = fm.gam(r["large"], DATA, family=r["family"]).fit()
    simpler = [fm.gam(r["small"], DATA, family=r["family"])]
    if "s(" not in r["small"]:
        simpler.append(fm.glm(r["small"], DATA, family=r["family"]))
        simpler += [fm.ols(r["small"], DATA)] if r["family"] == "gaussian" else []
    for model in simpler:
        table = fm.anova(large, model.fit()).frame
        assert table.index.tolist() == [r["small"], r["large"]]
        close(table["df_resid"], r["df_resid"], 0, 0.15)
        close(table["resid_deviance"], r["deviance"], 1e-4)
        close(np.log(table["p_value"].iloc[1]), np.log(r["p_value"]), 0.02)


@pytest.mark.parametrize("family", MGCV["overlaps"])
def test_a_curve_beside_a_surface_that_contains_it(family):
    r = MGCV["overlaps"][family]
    fit = fm.gam(f"{r['response']} ~ s(x) + te(x, z)", DATA, family=family).fit()
    close([fit.deviance, fit.df_resid], [r["deviance"], r["df_resid"]], 1e-4)
    at = fit.predict(DATA[:8], interval="confidence")
    close(at["fit"], r["predicted"], SEARCH)
    close(at["se"], r["se"], SEARCH)
