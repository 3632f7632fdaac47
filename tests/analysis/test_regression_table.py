import pickle
import shutil
import subprocess

import numpy as np
import pytest
from support import close

import formulae as fm

AWKWARD = {"wt": "a_b", "hp": "50%", "qsec": "R&D", "drat": "<x>", "mpg": "$y^2$ #|~"}


@pytest.fixture
def fits(cars):
    return fm.ols("mpg ~ wt", cars).fit(), fm.ols("mpg ~ wt * C(cyl)", cars).fit()


@pytest.fixture
def awkward(cars):
    formula = "`$y^2$ #|~` ~ a_b + `50%` + `R&D` + `<x>`"
    return fm.regression_table(fm.ols(formula, cars.rename(columns=AWKWARD)).fit(), names=["[A]"])


def lines(table):
    return [" ".join(line.split()) for line in str(table).splitlines()]


def test_frame_holds_each_fits_numbers(fits):
    table = pickle.loads(pickle.dumps(fm.regression_table(*fits, names=["a", "b"])))
    close(table.frame.loc["a"], fits[0].tidy())
    close(table.frame.loc["b"], fits[1].tidy())


def test_labels_reach_levels_interactions_and_the_response(fits):
    labels = {"wt": "Weight", "cyl": "Cylinders", "mpg": "Economy", "Intercept": "Constant"}
    shown = lines(fm.regression_table(*fits, labels=labels))
    assert shown[0] == "Response: Economy (1) (2)"
    for start in ("Constant 37.285***", "Cylinders: 6 -11.162", "Weight × Cylinders: 8 3.455*"):
        assert any(line.startswith(start) for line in shown)


def test_labels_reach_inside_a_transform(cars):
    fit = fm.ols("mpg ~ log(wt)", cars).fit()
    assert "log(Weight)" in str(fm.regression_table(fit, labels={"wt": "Weight"}))


def test_drop_takes_coefficients_terms_and_factors_and_says_so(fits):
    table = fm.regression_table(*fits, drop=["(Intercept)", "cyl", "wt:C(cyl)[T.6]"])
    assert table.frame.loc["(2)"].index.tolist() == ["wt", "wt:C(cyl)[T.8]"]
    assert "Not shown: (Intercept), cyl and wt:C(cyl)[T.6]." in lines(table)


@pytest.mark.parametrize("power", range(-14, 15, 2))
def test_no_unit_rounds_a_coefficient_away(cars, power):
    fit = fm.ols("mpg ~ x", cars.assign(x=cars.wt * 10.0**power)).fit()
    estimate, se = lines(fm.regression_table(fit, drop="Intercept"))[2:4]
    close(float(estimate.strip("x* ")), fit.params["x"], rtol=0.05, atol=0)
    close(float(se.strip("()")), fit.bse["x"], rtol=0.35, atol=0)


def test_brackets_stars_and_own_rows(fits):
    table = fm.regression_table(
        fits[0], brackets="ci", stars=[0.1], digits=2, statistics=["bic"], rows={"Wave": ["one"]}
    )
    assert {"wt -5.34*", "(-6.49, -4.20)", "Wave one", "BIC 170.4"} <= set(lines(table))


def test_a_mix_of_fits_says_what_each_is(cars):
    robust = fm.ols("am ~ wt + I(2 * wt)", cars).fit("HC3")
    shrunk = fm.ridge("am ~ wt", cars, penalty=0.1).fit()
    shown = lines(fm.regression_table(robust, fm.logit("am ~ wt", cars).fit(), shrunk))
    assert "Model ols logit ridge" in shown
    assert "I(2 * wt) NA" in shown
    assert "- (1): Standard errors are robust to heteroskedasticity (HC3)." in shown


def test_a_multinomial_fit_takes_a_column_a_class(cars):
    fit = fm.mnlogit("C(gear) ~ qsec", cars).fit()
    table = fm.regression_table(fit)
    assert lines(table)[1] == "C(gear): 4 C(gear): 5"
    close(np.sort(table.frame.estimate), np.sort(np.ravel(fit.params)))


def test_awkward_names_stay_text(awkward):
    assert "&lt;x&gt;" in awkward.to_html()
    assert "<x>" not in awkward.to_html()
    assert r"| a\_b " in awkward.to_markdown()
    assert r"R\&D & " in awkward.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward, tmp_path):
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    source = f"{opening}\n{awkward.to_latex()}\\end{{document}}"
    (tmp_path / "table.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "table.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "table.pdf").stat().st_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "wtt"}, "Did you mean `wt`"),
        ({"labels": {"Wt": "Weight"}}, "Did you mean `wt`"),
        ({"names": ["a", "a"]}, "2 different names"),
        ({"statistics": ["r2"]}, "statistics= takes"),
        ({"rows": {"Wave": [1]}}, "2 values for 'Wave'"),
        ({"stars": [5]}, "between 0 and 1"),
    ],
)
def test_refusals(fits, options, message):
    with pytest.raises(ValueError, match=message):
        fm.regression_table(*fits, **options)


def test_what_is_not_a_fit_with_coefficients_is_refused(cars, fits):
    for given, message in [
        (list(fits), "one by one"),
        (fits[0].model, "has not been fitted"),
        (fm.tree("mpg ~ wt", cars).fit(), "has no coefficients"),
    ]:
        with pytest.raises(TypeError, match=message):
            fm.regression_table(given)


def test_a_smooth_takes_one_row(cars):
    fit = fm.gam("mpg ~ s(wt) + hp", cars).fit()
    table = fm.regression_table(fit)
    assert table.frame.loc["(1)"].index.tolist() == ["Intercept", "hp"]
    assert f"edf of s(wt) {fit.edf.iloc[0]:.3f}" in lines(table)


def test_a_continuous_response_has_no_pseudo_r_squared(cars):
    assert "Pseudo" not in str(fm.regression_table(fm.glm("mpg ~ wt", cars, family="gamma").fit()))
    assert "Pseudo" in str(fm.regression_table(fm.poisson("carb ~ wt", cars).fit()))


def test_responses_that_differ_head_their_columns(cars, fits):
    table = fm.regression_table(fits[0], fits[0].update("I(100 / mpg) ~ ."), stars=None)
    assert lines(table)[1] == "mpg 100 / mpg"
    assert "*" not in str(table)
