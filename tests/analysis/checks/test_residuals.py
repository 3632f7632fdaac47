import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from support import close, stored

import formulae as fm

R = stored(__file__, "checks_by_r")
linear = pytest.mark.parametrize("case", R["linear"], ids=lambda case: case["formula"])
generalised = pytest.mark.parametrize("case", R["generalised"], ids=lambda case: case["family"])
TESTS = (fm.breusch_pagan, fm.reset, fm.durbin_watson, fm.normality)


def model(case):
    data = fm.datasets.load(case["data"])
    if "family" in case:
        return fm.glm(case["formula"], data, family=case["family"], link=case["link"])
    return fm.ols(case["formula"], data, weights=case["weights"])


def agrees(test, expected, rtol=1e-7, atol=0):
    close([test.statistic, test.p_value], expected, rtol, atol)
    close(test.frame.loc[0, ["statistic", "p_value"]], expected, rtol, atol)


@linear
def test_breusch_pagan(case):
    fit = model(case).fit()
    agrees(fm.breusch_pagan(fit), case["breusch_pagan"])
    agrees(fm.breusch_pagan(fit, studentize=False), case["unstudentized"])
    agrees(fm.breusch_pagan(fit, "fitted", studentize=False), case["on_fitted"])


@linear
def test_reset(case):
    agrees(fm.reset(model(case).fit()), case["reset"])
    agrees(fm.reset(model(case).fit("HC1")), case["reset_hc1"])


@linear
def test_durbin_watson(case):
    fit = model(case).fit()
    for side, expected in case["durbin_watson"].items():
        agrees(fm.durbin_watson(fit, side.replace(".", "-")), expected)


@linear
def test_normality(case):
    fit = model(case).fit()
    agrees(fm.normality(fit), case["shapiro"], rtol=1e-5)
    # R finds this p-value by subtraction from 1.
    agrees(fm.normality(fit, "jarque_bera"), case["jarque_bera"], atol=1e-15)


@generalised
def test_glms(case):
    fit = model(case).fit()
    agrees(fm.durbin_watson(fit), case["durbin_watson"], rtol=1e-6)
    agrees(fm.reset(fit), case["reset"], rtol=1e-6)
    for test in (fm.breusch_pagan, fm.normality):
        with pytest.raises(TypeError, match="for Gaussian noise"):
            test(fit)


@pytest.mark.parametrize("case", R["linear"] + R["generalised"], ids=lambda case: case["formula"])
def test_outliers_and_vif(case):
    fit = model(case).fit()
    frame = fm.outliers(fit).frame
    for column in ("student_resid", "p_unadjusted", "p_value"):
        close(frame[column], case[column], rtol=1e-6, atol=0)
    assert (frame["outlier"] == case["outlier"]).all()
    close(fm.vif(fit).frame["vif"], case["vif"] or [1], rtol=1e-6)


@generalised
def test_own_slopes_of_glms(case):
    close(fm.correlations(model(case).fit()).frame["own_slope"], case["own_slopes"], rtol=1e-6)


def test_options(cars):
    fit = fm.ols("mpg ~ wt", cars).fit()
    agrees(fm.durbin_watson(fit, order="qsec"), R["ordered"])
    agrees(fm.breusch_pagan(fit, "~ hp + C(cyl)"), R["variance_on"])
    agrees(fm.reset(fm.ols("mpg ~ 0 + wt + hp", cars).fit(), [2, 3, 4]), R["no_intercept"])


@pytest.mark.parametrize("test", TESTS)
def test_the_same_model_written_otherwise_has_the_same_result(test):
    rng = np.random.default_rng(0)
    n = 40_000  # several blocks
    data = pd.DataFrame({"t": rng.uniform(-9, 9, n), "g": rng.integers(12, size=n)})
    data = data.assign(y=data.t + data.g + rng.normal(size=n), w=rng.uniform(1, 2, n))
    data = data.assign(year=data.t + 2000, tiny=data.y * 1e-9)
    first = test(fm.ols("y ~ poly(t, 2) + C(g)", data, weights="w").fit())
    for formula in ("tiny ~ year + I(year^2) + C(g, Sum)", "y ~ 0 + C(g) + t + I(t^2) + I(2 * t)"):
        agrees(
            test(fm.ols(formula, data, weights="7 * w").fit()),
            [first.statistic, first.p_value],
            1e-6,
        )


def test_durbin_watson_moments_equal_those_of_dense_algebra():
    rng = np.random.default_rng(1)
    n = 20_000
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "g": np.arange(n) // 2000, "y": rng.normal(size=n)}
    )
    fit = fm.ols("y ~ x * C(g)", data).fit()
    q = np.linalg.qr(np.asarray(fm.design_matrix("~ x * C(g)", data)))[0]
    first, df = np.diff(q, axis=0), n - q.shape[1]
    qaq, aq = first.T @ first, np.diff(first, axis=0, prepend=0, append=0)
    p = 2 * (n - 1) - np.trace(qaq)
    variance = 2 * (6 * n - 8 - 2 * (aq**2).sum() + (qaq**2).sum() - p**2 / df) / (df * (df + 2))
    test = fm.durbin_watson(fit)
    close(ndtri(test.p_value), (test.statistic - p / df) / variance**0.5)


def test_an_offset_is_part_of_the_response(cars):
    offset = fm.ols("mpg ~ wt + offset(qsec)", cars).fit()
    moved = fm.ols("I(mpg - qsec) ~ wt", cars).fit()
    for test in TESTS:
        close(test(offset).p_value, test(moved).p_value)


def test_many_rows_get_jarque_bera():
    rng = np.random.default_rng(0)
    fit = fm.ols("y ~ x", {"x": rng.normal(size=6000), "y": rng.normal(size=6000)}).fit()
    assert "Jarque-Bera" in str(pickle.loads(pickle.dumps(fm.normality(fit))))
    with pytest.raises(fm.DataError, match="5,000 rows"):
        fm.normality(fit, "shapiro")


@pytest.mark.parametrize("test", [*TESTS, fm.outliers, fm.diagnose])
def test_refusals(test, cars):
    with pytest.raises(TypeError, match=r"call \.fit\(\)"):
        test(fm.ols("mpg ~ wt", cars))
    with pytest.warns(fm.ModelWarning):
        perfect = fm.ols("I(2 * wt) ~ wt", cars).fit()
    with pytest.raises(fm.DataError, match="no noise"):
        test(perfect)
    with pytest.raises(fm.DataError, match="degrees of freedom"):
        test(fm.ols("mpg ~ wt", cars[:3]).fit())


def test_nothing_to_test(cars):
    with pytest.raises(fm.DataError, match="too few distinct"):
        fm.reset(fm.ols("mpg ~ C(cyl)", cars).fit())
    with pytest.raises(fm.DataError, match="nothing to depend on"):
        fm.breusch_pagan(fm.ols("mpg ~ 1", cars).fit())
    fit = fm.ols("Temp ~ Wind", fm.datasets.load("airquality")).fit()
    with pytest.raises(fm.DataError, match="missing in rows"):
        fm.breusch_pagan(fit, "Ozone")
    with pytest.raises(fm.DataError, match="missing in rows"):
        fm.durbin_watson(fit, order="Ozone")


@pytest.mark.parametrize("test", [fm.reset, fm.durbin_watson, fm.outliers, fm.vif])
def test_a_group_without_trials_is_no_observation(test, cars):
    cars["trials"] = np.where(np.arange(32) % 7, 9, 0)
    formula = "cbind(carb * trials / 9, trials - carb * trials / 9) ~ wt + hp"
    fits = fm.logit(formula, cars).fit(), fm.logit(formula, cars[cars.trials > 0]).fit()
    close(*(test(fit).frame for fit in fits), rtol=1e-6)
