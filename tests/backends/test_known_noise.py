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


def as_curve(data, **options):
    return fm.nls("mpg ~ a + b * wt", data, start={"a": 1, "b": 1}, **options)


def with_flat_prior(data, **options):
    return fm.bayes_ols("mpg ~ wt", data, prior_sd=np.inf, **options)


@pytest.mark.parametrize("model", [as_curve, with_flat_prior])
@pytest.mark.parametrize("sd", ["the sd", 3, np.linspace(2, 4, 32)])
def test_other_back_ends_agree_with_wls(data, model, sd, tmp_path):
    line = fm.wls("mpg ~ wt", data, sd=sd).fit()
    fit = model(data, sd=sd).fit()
    fit.save(tmp_path / "fit.json")
    (lack_of_fit,) = (text for text in str(line).splitlines() if "Lack of fit" in text)
    options = {"interval": "prediction", "weights": 0.25}
    for each in (fit, fm.load(tmp_path / "fit.json")):
        close(each.conf_int().to_numpy(), line.conf_int().to_numpy())
        close([each.sigma, each.rss, each.llf, each.aic], [1, line.rss, line.llf, line.aic])
        close(each.predict(data, **options)["upper"], line.predict(data, **options)["upper"])
        assert lack_of_fit in str(each)
        assert "sd = " in str(each.model)


@pytest.mark.parametrize("model", [as_curve, with_flat_prior])
def test_other_back_ends_warn_of_misfit_and_refuse_weights(data, model):
    with pytest.warns(UserWarning, match="times as large as sd= allows"):
        model(data, sd=0.5).fit()
    with pytest.raises(TypeError, match="one of weights= and sd="):
        model(data, sd=3, weights="hp")


def test_a_curve_with_known_noise_is_profiled_and_tested_as_a_line(data):
    line = fm.wls("mpg ~ wt", data, sd=3).fit()
    curve = as_curve(data, sd=3).fit()
    close(curve.conf_int(method="profile").to_numpy(), line.conf_int().to_numpy(), rtol=1e-6)
    close(curve.augment().to_numpy(), line.augment().to_numpy())
    larger = curve.update(". ~ . + c * hp", start={"c": 0})
    expected = scipy.stats.chi2.sf(curve.rss - larger.rss, 1)
    for small in (curve, line):
        close(fm.anova(small, larger).frame["p_value"].iloc[1], expected)
    with pytest.raises(ValueError, match="sd="):
        fm.anova(as_curve(data, weights=np.full(32, 1 / 9)).fit(), larger)


def test_known_noise_needs_no_spare_rows(data):
    fit = as_curve(data.head(2), sd=3).fit()
    close(fit.bse.to_numpy(), fm.wls("mpg ~ wt", data.head(2), sd=3).fit().bse.to_numpy())


def test_one_sd_for_all_rows_is_sigma(data):
    by_sd = fm.bayes_ols("mpg ~ wt", data, prior_sd=0.1, sd=3).fit()
    by_sigma = fm.bayes_ols("mpg ~ wt", data, prior_sd=0.1, sigma=3).fit()
    close(by_sd.tidy()[["estimate", "se"]], by_sigma.tidy()[["estimate", "se"]])
    close(by_sd.log_marginal_likelihood, by_sigma.log_marginal_likelihood)
    with pytest.raises(TypeError, match="one of sigma= and sd="):
        fm.bayes_ols("mpg ~ wt", data, sd=3, sigma=3)
