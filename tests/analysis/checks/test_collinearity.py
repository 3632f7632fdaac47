import numpy as np
import pytest
from support import close

import formulae as fm


def test_vif_is_that_of_the_model_however_it_is_coded(cars):
    expected = fm.vif(fm.ols("mpg ~ wt + C(cyl) + hp", cars).fit()).frame
    for formula in ("mpg ~ 0 + wt + C(cyl) + hp", "mpg ~ I(wt + 1e6) + C(cyl, Sum) + hp"):
        close(fm.vif(fm.ols(formula, cars).fit("HC3")).frame, expected)


def test_vif_without_a_constant_is_uncentred(cars):
    report = fm.vif(fm.ols("mpg ~ 0 + wt + hp", cars).fit())
    close(report.frame["vif"], [1 / (1 - fm.ols("wt ~ 0 + hp", cars).fit().rsquared)] * 2)
    assert "no constant" in str(report)


def test_vif_refuses(cars):
    with pytest.raises(fm.DataError, match=r"aliased columns: I\(2 \* wt\)"):
        fm.vif(fm.ols("mpg ~ wt + I(2 * wt)", cars).fit())
    with pytest.raises(fm.DataError, match="no terms"):
        fm.vif(fm.ols("mpg ~ 1", cars).fit())


@pytest.mark.parametrize("weights", [None, "qsec"])
def test_slopes_are_those_of_separate_fits(cars, weights):
    def params(terms):
        return fm.ols(f"mpg ~ {terms}", cars, weights=weights).fit().params

    frame = fm.correlations("mpg ~ wt * hp + C(cyl) + disp", cars, weights=weights).frame
    alone = [params(x)[1:] for x in ("wt", "hp", "C(cyl)", "disp")] + [params("wt * hp")[-1:]]
    close(frame["own_slope"], np.concatenate(alone))
    close(frame["adjusted_slope"], params("wt * hp + C(cyl) + disp")[1:])
    cov = np.cov(cars.mpg, cars.disp, aweights=weights and cars[weights])
    close(frame.loc["disp", "correlation"], cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]))


def test_simpsons_paradox_is_marked():
    report = fm.correlations("Sepal.Length ~ Sepal.Width + Species", fm.datasets.load("iris"))
    assert report.frame["sign_change"].tolist() == [True, False, False]
    assert "changes the sign of Sepal.Width" in str(report)


def test_a_constant_column_has_no_slope(cars):
    frame = fm.correlations("mpg ~ wt + k", cars.assign(k=0.1)).frame
    assert frame.loc["k"].iloc[:4].isna().all()
    assert not frame.loc["k", "sign_change"]


def test_correlations_refuses(cars):
    with pytest.raises(fm.FormulaError, match="intercept"):
        fm.correlations("mpg ~ 0 + wt", cars)
    with pytest.raises(TypeError, match="wieghts"):
        fm.correlations("mpg ~ wt", cars, wieghts="hp")


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize(
    ("backend", "formula", "message"),
    [
        ("survreg", "Surv(time, g) ~ x + g", "finite estimates"),
        ("hurdle", "count ~ x + g", "finite estimates"),
        ("ordinal", "rank ~ x + g", "finite estimates"),
        ("quantreg", "g ~ x + I(2 * g)", "needs standard errors"),
    ],
)
def test_a_fit_without_a_covariance_is_refused(backend, formula, message):
    rng = np.random.default_rng(0)
    g = np.arange(60) % 2
    data = {
        "g": g,
        "x": rng.normal(size=60),
        "time": rng.exponential(size=60),
        "count": rng.poisson(2, 60) * g + (1 - g) * (np.arange(60) % 3 == 0),
        "rank": 2 * g + rng.integers(2, size=60),
    }
    fit = fm.fit(formula, data, backend)
    with pytest.raises(fm.DataError, match=message):
        fm.vif(fit)
