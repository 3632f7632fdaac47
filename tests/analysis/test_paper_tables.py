"""Ratios, chosen rows, clusters and captions in tables."""

import numpy as np
import pytest
from support import close

import formulae as fm


def rows(table):
    return table.frame.index.get_level_values("coefficient").unique().tolist()


def test_a_ratio_has_the_delta_methods_error_and_the_logarithms_test(cars):
    fit = fm.logit("am ~ wt", cars).fit()
    ratios = fit.tidy(exponentiate=True)
    close(ratios["se"], np.exp(fit.params) * fit.bse)
    close(ratios["p_value"], fit.pvalues)
    close(ratios[["lower", "upper"]], np.exp(fit.conf_int()))
    close(fm.regression_table(fit, exponentiate=True).frame, ratios)


@pytest.mark.parametrize(
    ("backend", "formula", "name"),
    [
        (fm.logit, "am ~ wt", "Odds ratio"),
        (fm.poisson, "carb ~ wt", "Rate ratio"),
        (fm.ols, "log(mpg) ~ wt", "Ratio"),
        (fm.mnlogit, "C(gear) ~ qsec", "Odds ratio"),
    ],
)
def test_ratios_are_named_by_the_link(cars, backend, formula, name):
    assert name in str(fm.regression_table(backend(formula, cars).fit(), exponentiate=True))


def test_what_is_no_ratio_draws_a_warning(cars):
    with pytest.warns(fm.ModelWarning, match="not ratios"):
        fm.probit("am ~ wt", cars).fit().tidy(exponentiate=True)


def test_a_ratio_near_one_keeps_its_digits(cars):
    fit = fm.logit("am ~ I(1000 * hp)", cars).fit()
    assert "(0.99998, 1.00000)" in str(fm.regression_table(fit, exponentiate=True, brackets="ci"))


def test_keep_chooses_and_orders(cars):
    table = fm.regression_table(fm.ols("mpg ~ wt + C(cyl) + hp", cars).fit(), keep=["hp", "wt"])
    assert str(table).index("hp") < str(table).index("wt")
    assert "Not shown: Intercept and C(cyl)." in str(table)


def test_an_interaction_has_one_row_in_either_order(cars):
    fits = [fm.ols(f"mpg ~ {x}", cars).fit() for x in ("C(am) * C(vs) * wt", "wt * C(vs) * C(am)")]
    assert rows(fm.regression_table(*fits)) == list(fits[0].params.index)
    table = fm.regression_table(*fits, keep="wt:vs", labels={"wt:vs": "Both"})
    assert rows(table) == ["C(vs)[T.1]:wt"]
    close(table.frame["estimate"], [fits[0].params["C(vs)[T.1]:wt"]] * 2)
    assert "Both" in str(table)


def test_a_contrast_does_not_share_a_row_with_a_levels_own_slope(cars):
    fits = [fm.ols(f"mpg ~ {x}", cars).fit() for x in ("wt * C(am)", "C(am) / wt")]
    assert {"wt:C(am)[T.1]", "C(am)[1]:wt"} <= set(rows(fm.regression_table(*fits)))


def test_clusters_are_counted_each_way_and_saved(cars, tmp_path):
    fm.ols("mpg ~ wt", cars).fit(cov_type="cluster", groups="carb + hp").save(tmp_path / "fit")
    lines = [x.split() for x in str(fm.regression_table(fm.load(tmp_path / "fit"))).splitlines()]
    assert ["Clusters:", "carb", str(cars.carb.nunique())] in lines
    assert ["Clusters:", "hp", str(cars.hp.nunique())] in lines


@pytest.mark.parametrize(("formula", "floats"), [("mpg ~ wt", True), ("mpg ~ C(hp)", False)])
def test_a_caption_numbers_the_table(cars, formula, floats):
    latex = fm.regression_table(fm.ols(formula, cars).fit(), caption="5%", label="t:a_b").to_latex()
    assert latex.count(r"\caption{5\%}\label{t:a_b}") == latex.count(r"5\%") == 1
    assert (r"\begin{table}" in latex) == floats


def test_marginal_effects_stand_beside_their_coefficients(cars):
    fit = fm.poisson("carb ~ wt + am + C(cyl)", cars).fit()
    effects = fit.marginal_effects()
    table = fm.regression_table(fit, effects, exponentiate=True)
    assert rows(table) == list(fit.params.index)
    close(table.frame.loc["(2)"], effects.frame)
    assert "Average marginal effects" in str(table)
    with pytest.raises(ValueError, match=r"alpha=0\.1"):
        fm.regression_table(effects, brackets="ci", alpha=0.1)
    assert "90%" in str(
        fm.regression_table(fit.marginal_effects(alpha=0.1), brackets="ci", alpha=0.1)
    )


def test_effects_by_group_and_class_are_kept_and_labelled_by_their_column(cars):
    effects = fm.mnlogit("C(gear) ~ qsec + carb", cars).fit().marginal_effects(by="am")
    table = fm.regression_table(effects, keep="qsec", labels={"qsec": "Time"})
    assert rows(table) == ["qsec, am = 0", "qsec, am = 1"]
    close(table.frame.loc["(1): 4"], effects.frame.loc["qsec"].xs(4, level="class"))
    assert "Time, am = 1" in str(table)
