import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "constraints_by_r")
HYPOTHESES = "wt = 100 * hp, C(cyl)[T.6] + 1 = C(cyl)[T.8]"
FITS = {
    "plain": ("mpg", {}),
    "weighted": ("mpg", {"weights": "1 / disp"}),
    "robust": ("mpg", {"cov_type": "HC3"}),
    "clustered": ("mpg", {"cov_type": "cluster", "groups": "carb"}),
    "poisson": ("carb", {"backend": "poisson"}),
    "gamma": ("mpg", {"backend": "glm", "family": "gamma", "link": "log"}),
}


@pytest.mark.parametrize("name", FITS)
def test_against_car(cars, name):
    response, options = FITS[name]
    fit = fm.fit(f"{response} ~ wt + hp + C(cyl)", cars, **options)
    each, joint = fit.t_test(HYPOTHESES).frame, fit.f_test(HYPOTHESES)
    close(np.column_stack((each.statistic**2, each.p_value)), R[name]["each"], 1e-6, 0)
    as_car_has_it = joint.statistic * (joint.df if name == "poisson" else 1)
    close([as_car_has_it, joint.p_value], R[name]["joint"], 1e-6, 0)


def test_every_coefficient_can_be_named(cars):
    levels = ["a, b", "a,b", "x = 1", "(", "]", "b0_", "1", "`"]
    data = cars.assign(**{"g": levels * 4, "a - b": cars.hp, "2x": cars.drat, "e": cars.qsec})
    formula = "mpg ~ g + `a - b` * e + `2x` + poly(disp, 2) + cut(wt, 3) + I(wt^2)"
    fit = fm.ols(formula, data).fit()
    close(fit.t_test(", ".join(fit.params.index)).frame, fit.tidy())
    close(fit.f_test(list(fit.params.index[1:])).statistic, fit.fvalue)
    loosely = fit.t_test("I(wt^2), (Intercept), e:`a - b`, poly(disp,2)[1] == 0, 1e0*e")
    names = ["I(wt ** 2)", "Intercept", "`a - b`:e", "poly(disp, 2)[1]", "e"]
    close(loosely.frame, fit.tidy().loc[names])


def test_other_ways_to_give_hypotheses(cars):
    fit = fm.ols("mpg ~ wt + hp", cars).fit()
    expected = fit.f_test("wt = -3, hp = 0").statistic
    for given in ({"wt": -3, "hp": 0}, (np.eye(3)[1:], [-3, 0]), "wt + 3 = hp = 0"):
        close(fit.f_test(given).statistic, expected)
    close(fit.f_test(pd.DataFrame({"hp": [1], "wt": [0]})).statistic, fit.tvalues["hp"] ** 2)
    assert fit.t_test("2 * (hp - wt / 4) = 1").frame.index.tolist() == ["-0.5 * wt + 2 * hp = 1"]


def test_redundant_and_contradictory_hypotheses(cars):
    fit = fm.ols("mpg ~ wt + hp", cars).fit()
    test = fit.f_test("wt = 0, hp = 0, wt = hp")
    close([test.df, test.statistic], [2, fit.fvalue])
    with pytest.raises(ValueError, match="contradict"):
        fit.f_test("wt = 0, hp = 0, wt - hp = 1")


def test_aliased_columns(cars):
    fit = fm.ols("mpg ~ wt + twice", cars.assign(twice=2 * cars.wt)).fit()
    close(fit.t_test("wt + 2 * twice").frame, fm.ols("mpg ~ wt", cars).fit().tidy()[1:])
    assert "twice is held at zero" in str(fit.t_test("wt"))
    for hypothesis in ("twice", "1e-12 * twice"):
        with pytest.raises(fm.DataError, match="aliased"):
            fit.t_test(hypothesis)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wtt = 0", "Did you mean `wt`"),
        ("cyl = 0", r"Its coefficients are C\(cyl\)\[T.6\]"),
        ("wt * hp = 0", "linear equations"),
        ("wt > 0", "no coefficient `>`"),
        ("wt = ", "cannot be read"),
        ("", "cannot be read"),
        ("wt = wt", "cannot be read|must involve"),
        ("wt / 0 = 1", "finite"),
    ],
)
def test_bad_hypotheses(cars, text, message):
    with pytest.raises(ValueError, match=message):
        fm.ols("mpg ~ wt + hp + C(cyl)", cars).fit().f_test(text)


def test_too_few_clusters(cars):
    fit = fm.ols("mpg ~ wt + hp + qsec", cars).fit("cluster", groups="cyl")
    with pytest.raises(fm.DataError, match="fewer hypotheses"):
        fit.f_test("wt, hp, qsec")
