"""GLMs against R's stored answers."""

import numpy as np
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "expected")
CASES = [
    pytest.param(case, id=f"{case['family']}-{case['link']}-{number}")
    for number, case in enumerate(R["cases"])
]


def model_of(case, data=None):
    data = fm.datasets.load(case["data"]) if data is None else data
    options = {name: case[name] for name in ("family", "link", "weights")}
    return fm.glm(case["formula"], data, **options)


@pytest.mark.parametrize("case", CASES)
def test_fit_equals_r(case):
    fit = model_of(case).fit()
    assert fit.converged
    for name in ("params", "bse", "nobs", "deviance", "null_deviance", "aic", "bic", "dispersion"):
        close(getattr(fit, name), case[name], rtol=2e-7, atol=0)
    close(fit.pvalues.dropna(), case["pvalues"], rtol=1e-5, atol=0)
    rows = fit.augment().head(4)
    for name, expected in case["rows"].items():
        close(rows[name], expected, rtol=1e-6)
    new = fm.datasets.load(case["data"]).dropna().head(3)
    predicted = fit.predict(new, interval="confidence")
    close(predicted[["fit", "se"]].T, [case["fit"], case["se"]], rtol=1e-6)
    assert (predicted.lower < predicted.fit).all()
    assert (predicted.fit < predicted.upper).all()
    for cov_type in ("HC0", "HC3"):
        close(model_of(case).fit(cov_type).bse.dropna(), case[cov_type], rtol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_analysis_of_deviance_equals_r(case):
    fit = model_of(case).fit()
    for kind, expected in case["anova"].items():
        table = fm.anova(fit, type=int(kind))
        close(table.frame["deviance"], expected["deviance"], rtol=1e-7, atol=1e-10)
        close(table.frame["p_value"], expected["p_value"], rtol=1e-5, atol=0)
        assert "Analysis of Deviance Table" in str(table)


@pytest.mark.parametrize("case", [CASES[k] for k in (5, -10, -7, -5, -2)])
def test_dask_equals_pandas(case):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    data = fm.datasets.load(case["data"]).reset_index(drop=True)
    whole = model_of(case, data).fit()
    with dask.config.set(scheduler="synchronous"):
        parts = model_of(case, frames.from_pandas(data, npartitions=3)).fit()
        for name in ("params", "bse", "deviance", "null_deviance", "aic"):
            close(getattr(parts, name), getattr(whole, name), rtol=1e-9)
        close(fm.anova(parts).frame, fm.anova(whole).frame, rtol=1e-9)


def test_clustered_and_serial_errors_equal_r(cars):
    model, groups = fm.poisson("carb ~ wt + hp + qsec", cars), cars.disp // 50
    large = model.fit("cluster", groups=groups)
    close(large.bse, R["clustered"], rtol=1e-7)
    close(model.fit("HAC", maxlags=2).bse, R["newey_west"], rtol=1e-7)
    table = fm.anova(fm.poisson("carb ~ wt", cars).fit(), large).frame
    close(table["statistic"].iloc[1], R["wald"], rtol=1e-7)
    close(fm.anova(large, type=3).frame["p_value"], large.pvalues.iloc[1:])


def test_nested_fits_get_f_tests_where_dispersion_is_estimated(cars):
    formulas = ("mpg ~ wt * hp + qsec", "mpg ~ wt", "mpg ~ wt + hp")
    table = fm.anova(*(fm.glm(each, cars, family="gamma").fit() for each in formulas)).frame
    for name, expected in R["nested"].items():
        close(table[name], expected, rtol=1e-6)


def test_fits_that_are_not_nested_are_refused(cars):
    small = fm.logit("am ~ wt", cars).fit()
    for other in (fm.probit("am ~ wt + hp", cars), fm.logit("am ~ hp + drat", cars)):
        with pytest.raises(fm.DataError, match="not nested"):
            fm.anova(small, other.fit())


def test_profile_intervals_equal_r(cars):
    # R interpolates its profile by a spline, which bounds the agreement.
    logit = fm.logit("am ~ wt + hp", cars).fit()
    close(logit.conf_int(method="profile"), R["profile"]["logit"], rtol=2e-4)
    gamma = fm.glm("mpg ~ wt + hp", cars, family="gamma").fit()
    close(gamma.conf_int(method="profile"), R["profile"]["gamma"], rtol=2e-4)
    close(
        logit.odds_ratios(method="profile").frame[["lower", "upper"]],
        np.exp(logit.conf_int(0.05, "profile")),
    )


def test_a_profile_end_costs_the_critical_deviance(cars):
    fit = fm.logit("am ~ wt + hp", cars).fit()
    for end in fit.conf_int(method="profile").loc["hp"]:
        held = fm.logit("am ~ wt + offset(held)", cars.assign(held=end * cars.hp)).fit()
        close(held.deviance - fit.deviance, 3.841458820694124, rtol=1e-7)


def test_summary_reads_like_r(cars):
    printed = " ".join(str(fm.logit("am ~ wt", cars).fit().summary()).split())
    for line in (
        "Estimate Std. Error z value Pr(>|z|) (Intercept) 12.040 4.510 2.670 0.00759 **",
        "(Dispersion parameter for binomial family taken to be 1)",
        "Null deviance: 43.230 on 31 degrees of freedom",
        "Residual deviance: 19.176 on 30 degrees of freedom AIC: 23.176",
        "Likelihood-ratio test: 24.054 on 1 DF",
        "McFadden R-squared: 0.5564",
    ):
        assert line in printed


@pytest.mark.parametrize(
    ("name", "formula", "data", "options"),
    [
        ("looms", "breaks ~ wool * tension", "warpbreaks", {}),
        ("air", "Ozone ~ Temp + Wind", "airquality", {"weights": "Month", "link": "sqrt"}),
    ],
)
def test_negative_binomial_equals_r(name, formula, data, options):
    fit = fm.negativebinomial(formula, fm.datasets.load(data), **options).fit()
    expected = dict(R["negative"][name])
    close(fm.anova(fit).frame["deviance"], expected.pop("sequential"), rtol=1e-6)
    for figure, value in expected.items():
        close(getattr(fit, figure), value, rtol=1e-6)
    assert "Theta:" in str(fit)


def test_nested_negative_binomials_have_their_own_thetas():
    large = fm.negativebinomial("breaks ~ wool * tension", fm.datasets.load("warpbreaks")).fit()
    table = fm.anova(large.update(". ~ tension"), large).frame
    close(table["statistic"].iloc[1], R["negative"]["llr"], rtol=1e-7)


def test_counts_without_overdispersion_give_the_poisson_fit(cars):
    with pytest.warns(fm.ModelWarning, match="theta is infinite"):
        fit = fm.negativebinomial("gear ~ wt", cars).fit()
    close(fit.bse, fm.poisson("gear ~ wt", cars).fit().bse)
    assert "theta is infinite" in str(fit)
