import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=["x", "z", "e"])
    counts = {"even": np.exp(1 + frame.x / 3), "lumpy": rng.gamma(1, np.exp(1 + frame.x / 3))}
    return frame.assign(**{name: rng.poisson(mean) for name, mean in counts.items()})


def status(fit):
    return fm.diagnose(fit, alpha=0.01).frame["status"]


def test_a_right_model_passes(data):
    assert set(status(fm.ols("I(x + e) ~ x + z", data).fit())) == {"ok"}
    draws = np.random.default_rng(0).poisson(np.exp(1 + data.x / 3), (10, len(data)))
    found = pd.DataFrame([status(fm.poisson("y ~ x + z", data.assign(y=y)).fit()) for y in draws])
    assert "zeros" in found
    assert (found != "ok").sum().max() <= 1  # two alarms in ten have a chance of 0.004


@pytest.mark.parametrize(
    ("check", "formula"),
    [
        ("linearity", "I(3 * x + x^2 + e) ~ x"),
        ("constant variance", "I(x + exp(x / 2) * e) ~ x"),
        ("independence", "I(x + e + e.shift()) ~ x"),
        ("normality", "I(x + exp(e)) ~ x"),
        ("outliers", "I(x + e + 9 * (z == z.max())) ~ x"),
        ("influence", "e ~ x + I(z == z.max())"),
        ("collinearity", "e ~ x + near"),
        ("collinearity", "e ~ x + I(2 * x)"),
    ],
)
def test_a_planted_fault_is_found(data, check, formula):
    report = fm.diagnose(fm.ols(formula, data.assign(near=data.x + data.z / 9)).fit())
    assert report.frame.loc[check, "status"] == "problem"
    assert report.frame.loc[check, "advice"] in " ".join(str(report).split())


def test_overdispersion(data):
    fit = fm.poisson("lumpy ~ x", data).fit()
    row = fm.diagnose(fit).frame.loc["dispersion"]
    assert row.status == "problem"
    close(row.statistic, ((data.lumpy - fit.fittedvalues) ** 2 / fit.fittedvalues).sum() / 398)
    assert "dispersion" not in status(fm.logit("I(e > x) ~ x", data).fit())


def test_what_does_no_harm_is_no_problem(data):
    robust = fm.ols("I(x + exp(x / 2) * e) ~ x", data).fit("HC3")
    assert status(robust)["constant variance"] == "handled"
    powers = fm.ols("e ~ u + I(u^2) + z", data.assign(u=data.x + 50)).fit()
    assert status(powers)["collinearity"] == "ok"
    x, e = np.random.default_rng(0).normal(size=(2, 50_000))
    assert status(fm.ols("y ~ x", {"x": x, "y": x + x**2 / 40 + e}).fit())["linearity"] == "slight"


def test_a_check_that_cannot_run_says_why(cars):
    row = fm.diagnose(fm.ols("mpg ~ C(cyl)", cars).fit()).frame.loc["linearity"]
    assert row.status == "skipped"
    assert "too few distinct" in row.finding


def test_separation_is_the_only_finding_and_stops_the_other_checks(data):
    with pytest.warns(fm.ModelWarning, match="separation"):
        fit = fm.logit("I(x > 0) ~ x + z", data).fit()
    assert status(fit).to_dict() == {"convergence": "problem"}
    for check in (fm.vif, fm.reset, fm.durbin_watson, fm.outliers, fm.bootstrap):
        with pytest.raises(fm.DataError, match="converged"):
            check(fit)
    assert fit.t_test("x").frame["p_value"].isna().all()


def test_overdispersion_is_not_blamed_on_single_rows():
    found = status(fm.poisson("breaks ~ wool * tension", fm.datasets.load("warpbreaks")).fit())
    expected = {"dispersion": "problem", "outliers": "ok", "collinearity": "skipped"}
    assert found[list(expected)].to_dict() == expected
