"""CR2, Driscoll and Kraay's covariance, and the default lag of HAC."""

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "panel_errors")
DATA = pd.DataFrame(R["data"])
CR2 = {"cov_type": "CR2", "groups": "firm"}
DK = {"cov_type": "DK", "groups": "year"}

pytestmark = pytest.mark.filterwarnings("ignore:There is no robust standard error")


@pytest.mark.parametrize(
    ("case", "formula", "weights"),
    [
        ("plain", "y ~ x + treated", None),
        ("weighted", "y ~ x + treated", "w"),
        ("dummies", "y ~ C(firm) + C(year) + x + z", None),
        ("weighted_dummies", "y ~ C(firm) + C(year) + x + z", "w"),
    ],
)
def test_cr2_is_estimatrs(case, formula, weights):
    found = fm.ols(formula, DATA, weights=weights).fit(**CR2).tidy().tail(len(R[case]["df"]))
    close(found["se"], R[case]["bse"], rtol=1e-7)
    close(found["df"], R[case]["df"], rtol=1e-7)


def test_cr2_of_single_rows_is_hc2():
    model = fm.ols("y ~ x + z", DATA)
    close(model.fit("CR2", groups=np.arange(90)).bse, model.fit("HC2").bse)


def test_a_contrast_has_the_degrees_of_freedom_that_it_has_as_a_coefficient(tmp_path):
    fit = fm.ols("y ~ x + treated", DATA).fit(**CR2)
    fit.save(tmp_path / "fit.json")
    expected = fm.ols("y ~ I(x - treated) + treated", DATA).fit(**CR2).pvalues["treated"]
    for each in (fit, fm.load(tmp_path / "fit.json")):
        close(each.t_test("x + treated = 0").frame["p_value"], [expected])


def test_cr2_counts_frequencies_and_ignores_origins():
    counts = np.arange(90) % 3 + 1
    counted = fm.ols("y ~ x * z", DATA, freq_weights=counts).fit(**CR2).tidy()
    repeated = DATA.loc[DATA.index.repeat(counts)]
    close(counted, fm.ols("y ~ x * z", repeated).fit(**CR2).tidy())
    moved = fm.ols("y ~ x * z", repeated.assign(x=repeated.x + 1e6)).fit(**CR2).tidy()
    close(moved.loc[["x", "x:z"]], counted.loc[["x", "x:z"]], rtol=1e-6)


@pytest.mark.parametrize(("case", "weights", "lags"), [("dk", None, None), ("dk_weighted", "w", 4)])
def test_driscoll_kraay_is_fixests(case, weights, lags):
    fit = fm.ols("y ~ x + z", DATA, weights=weights).fit(**DK, maxlags=lags)
    close(fit.bse, R[case]["bse"])
    close(fit.pvalues, R[case]["p"], rtol=1e-6)


def test_periods_may_be_dates_or_ordered_labels():
    names = [f"year {2018 - year}" for year in range(2001, 2018)]
    labels = pd.Categorical.from_codes(DATA.year - 2001, names, ordered=True)
    for year in (pd.to_datetime(DATA.year.astype(str), format="%Y"), labels):
        close(fm.ols("y ~ x + z", DATA.assign(year=year)).fit(**DK).bse, R["dk"]["bse"])


def test_the_default_lag_of_hac():
    model = fm.ols("y ~ x", DATA)
    close(model.fit("HAC").bse, model.fit("HAC", maxlags=3).bse)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fm.ols("y ~ x", DATA).fit("CR2", groups="firm + year"), "one way"),
        (lambda: fm.poisson("firm ~ x", DATA).fit(**CR2), "least squares"),
        (lambda: fm.poisson("firm ~ x | year", DATA).fit(**CR2), "least squares"),
        (lambda: fm.ols("y ~ x", DATA).fit("DK"), "column of times"),
        (lambda: fm.ols("y ~ x", DATA).fit("DK", groups="firm + year"), "one column"),
        (lambda: fm.ols("y ~ x", DATA.astype({"year": str})).fit(**DK), "comes first"),
        (lambda: fm.bootstrap(fm.ols("y ~ x", DATA).fit(**DK)), "stretches of time"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("case", "weights"), [("dummies", None), ("weighted_dummies", "w")])
def test_cr2_with_absorbed_factors_is_that_with_dummies(case, weights):
    found = fm.ols("y ~ x + z | firm + year", DATA, weights=weights).fit(**CR2).tidy()
    close(found["se"], R[case]["bse"], rtol=1e-7)
    close(found["df"], R[case]["df"], rtol=1e-7)


@pytest.mark.parametrize("options", [{"cov_type": "HC2"}, {"cov_type": "HC3"}, CR2])
def test_leverages_include_absorbed_slopes(options):
    found = fm.ols("y ~ x | firm[year]", DATA, weights="w").fit(**options)
    dummies = fm.ols("y ~ x + C(firm) * year", DATA, weights="w").fit(**options)
    close(found.tidy().loc["x"], dummies.tidy().loc["x"], rtol=1e-6)


@pytest.mark.parametrize(("case", "factors"), [("dk_firm", "firm"), ("dk_both", "firm + year")])
def test_driscoll_kraay_with_absorbed_factors(case, factors):
    close(fm.ols(f"y ~ x + z | {factors}", DATA).fit(**DK).bse, R[case]["bse"])
