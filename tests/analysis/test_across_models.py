"""Shared analyses of models with several equations, no intercept or a partial likelihood."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(3, 1, 90), "g": rng.choice(list("abc"), 90)})
ROWS["y"] = np.exp(ROWS["x"] / 3 + rng.normal(size=90))
ROWS["share"] = rng.beta(2, 3, 90)
ROWS["kind"] = rng.choice(list("uvw"), 90)
ROWS["died"] = rng.random(90) < 0.8


@pytest.mark.parametrize(
    ("backend", "response"),
    [("tobit", "y"), ("betareg", "share"), ("mnlogit", "kind"), ("rlm", "y")],
)
def test_vif_is_the_same_when_dummies_stand_for_the_intercept(backend, response):
    usual, cells = (fm.fit(f"{response} ~ {x} + g + x", ROWS, backend) for x in "10")
    close(fm.vif(cells).frame, fm.vif(usual).frame, 1e-5)


def test_a_ratio_of_precisions_is_no_odds_ratio():
    fit = fm.betareg("share ~ x", ROWS, precision="~ x").fit()
    assert "Odds" not in str(fm.regression_table(fit, exponentiate=True))


def test_the_scale_of_a_cox_model_is_named():
    fit = fm.coxph("Surv(y, died) ~ g", ROWS).fit()
    assert "Predictions are hazard ratios" in str(fit.marginal_effects())


def test_several_quantiles_are_refused_with_the_remedy():
    with pytest.raises(TypeError, match="several quantiles"):
        fm.Estimator("y ~ x", "quantreg", q=[0.3, 0.7]).fit(ROWS)
    with pytest.raises(TypeError, match="several quantiles"):
        fm.cross_validate(fm.quantreg("y ~ x", ROWS, q=[0.3, 0.7]))


def test_drop1_without_a_likelihood_points_to_wald_tests():
    fit = fm.rlm("y ~ x + g", ROWS).fit()
    with pytest.raises(TypeError, match=r"fm.anova\(fit, type=2\)"):
        fm.drop1(fit)
    close(fm.anova(fit, type=2).frame["p_value"]["x"], fit.pvalues["x"])


def test_coefficients_without_errors_are_plotted():
    fit = fm.pcr("y ~ x + g", ROWS, components=2).fit()
    shown = [tick.get_text() for tick in fit.plot_coefficients().get_yticklabels()]
    assert shown == list(fit.params.index[1:])
