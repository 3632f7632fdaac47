import numpy as np
import pytest
import scipy.stats
from support import close

import formulae as fm


@pytest.fixture
def data(cars):
    return cars[["mpg", "wt", "hp"]].assign(**{"the sd": cars.mpg / 7})


@pytest.mark.parametrize("spell", [lambda d: "the sd", lambda d: "mpg / 7", lambda d: d.mpg / 7])
def test_the_scale_is_not_estimated(data, spell):
    fit, sd = fm.wls("mpg ~ wt", data, sd=spell(data)).fit(), data["the sd"].to_numpy()
    x = np.column_stack((np.ones(32), data.wt)) / sd[:, None]
    close(fit.params, np.linalg.lstsq(x, data.mpg / sd)[0])
    close(fit.cov_params(), np.linalg.inv(x.T @ x))
    close(fit.pvalues, 2 * scipy.stats.norm.sf(np.abs(fit.tvalues)), atol=0)
    close(fit.aic, 4 - 2 * scipy.stats.norm(fit.fittedvalues, sd).logpdf(data.mpg).sum())
    rows = fit.augment()
    close(rows.student_resid, rows.resid / sd / np.sqrt(1 - rows.leverage))
    assert "z value" in str(fit)


def test_prediction_and_nested_tests_use_the_known_noise(data):
    small, large = (fm.wls(f, data, sd="the sd").fit() for f in ("mpg ~ wt", "mpg ~ ."))
    assert large.terms == ["wt", "hp"]
    close(
        fm.anova(small, large).frame.p_value.iloc[1], scipy.stats.chi2.sf(small.rss - large.rss, 1)
    )
    at = small.predict({"wt": [3], "the sd": [2]}, "prediction")
    close(at.upper - at.fit, scipy.stats.norm.ppf(0.975) * np.hypot(at.se, 2))


def test_two_rows_are_enough_for_a_line():
    close(fm.wls("y ~ x", {"x": [0, 1], "y": [1, 3]}, sd=2).fit().bse, [2, 8**0.5])


def test_residuals_that_belie_the_sd_draw_a_warning(data):
    with pytest.warns(fm.ModelWarning, match="times as large as sd="):
        fm.wls("mpg ~ wt", data, sd=0.5).fit()


def test_refusals(data):
    with pytest.raises(fm.DataError, match="must be positive"):
        fm.wls("mpg ~ wt", data, sd="wt - 3")
    with pytest.raises(TypeError, match="one of weights= and sd="):
        fm.wls("mpg ~ wt", data, sd="hp", weights="hp")
