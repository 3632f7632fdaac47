import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "fixed_df_answers")
AIR = fm.datasets.load("airquality").dropna()
WAGES = fm.datasets.load("Wage")


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "negativebinomial"])
def test_the_fit_is_mgcvs_at_the_penalty_that_gives_the_df(family):
    link = "log" if family == "gamma" else None
    fit = fm.gam("Ozone ~ s(Temp, df=4) + s(Wind)", AIR, family=family, link=link).fit()
    close(fit.edf["s(Temp)"], 4, rtol=1e-7)
    close(fit.edf, R[family]["edf"], rtol=2e-3)
    close(fit.fittedvalues[:20], R[family]["fitted"], rtol=1e-3)


def test_a_knot_at_every_value_gives_the_smoothing_spline():
    fit = fm.gam(f"Ozone ~ s(Temp, df=4, k={AIR['Temp'].nunique()})", AIR).fit()
    close(fit.predict({"Temp": [60, 75, 90]}), R["spline"], rtol=1e-4)


@pytest.mark.parametrize(
    ("right", "edf"),
    [
        ("s(year, df=4) + s(age, df=5.5) + education", [4, 5.5]),
        ("jobclass + s(age, df=3, by=jobclass)", [3, 3]),
        ("s(age, df=3, by=I(year - 2000))", [3]),
        ("s(age, df=2, bs='cc')", [2]),
        ("s(age, df=16)", [16]),
        ("s(year, df=6) + s(age, df=1)", [6, 1]),
        ("age + s(age, df=4)", [3]),
    ],
)
@pytest.mark.parametrize(("left", "family"), [("wage", "gaussian"), ("I(wage > 99)", "binomial")])
def test_each_curve_has_its_df(right, edf, left, family):
    fit = fm.gam(f"{left} ~ {right}", WAGES, family=family).fit()
    assert fit.converged
    close(fit.edf, edf, rtol=1e-6)


@pytest.mark.parametrize(("df", "plain"), [(1, "year"), (6, "C(year)")])
def test_the_ends_of_the_range_are_unpenalised_fits(df, plain):
    fit = fm.gam(f"wage ~ s(year, df={df})", WAGES).fit()
    same = fm.ols(f"wage ~ {plain}", WAGES).fit()
    close(fit.fittedvalues, same.fittedvalues, rtol=1e-7)
    close(fit.aic, same.aic)


def test_a_level_with_too_few_values_warns():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(size=60), np.resize([0.1, 0.5, 0.9], 60))
    data = pd.DataFrame({"x": x, "g": np.repeat(["a", "b"], 60), "y": rng.normal(size=120)})
    with pytest.warns(fm.ModelWarning, match=r"g\[b\] has 2 degrees of freedom and not df=4"):
        close(fm.gam("y ~ g + s(x, df=4, by=g)", data).fit().edf.iloc[0], 4, rtol=1e-6)
    close(fm.gam("y ~ g + s(x, df=2, by=g)", data).fit().edf, [2, 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("smooth", "message"),
    [
        ("s(age, df=0.5)", "from 1 to"),
        ("s(age, df='4')", "from 1 to"),
        ("s(year, df=7)", "at most df=6"),
        ("s(age, df=5, k=5)", "give more knots"),
        ("s(age, df=1, by=year)", "straight line has df=2"),
    ],
)
def test_an_impossible_df_is_refused(smooth, message):
    with pytest.raises(ValueError, match=message):
        fm.gam(f"wage ~ {smooth}", WAGES)


def test_a_loaded_fit_keeps_its_df(tmp_path):
    fit = fm.gam("wage ~ s(age, df=1) + s(year)", WAGES).fit()
    fit.save(tmp_path / "fit.json")
    loaded = fm.load(tmp_path / "fit.json")
    assert "df=1 looks too small" in str(loaded.summary())
    close(loaded.predict(WAGES), fit.fittedvalues)
