import numpy as np
import pandas as pd
import pytest
import scipy.stats
from support import close

import formulae as fm

FORMULA = "mpg ~ wt + hp"
MEAN, SD = np.array([30, -2, 0]), np.array([5, 1, 0.01])


def design(cars):
    return np.column_stack((np.ones(len(cars)), cars.wt, cars.hp))


def test_known_noise_equals_the_dense_formulas(cars):
    x, y, w = design(cars), cars.mpg.to_numpy(), cars.gear.to_numpy()
    fit = fm.bayes_ols(FORMULA, cars, prior_mean=MEAN, prior_sd=SD, sigma=4, weights="gear").fit()
    covariance = np.linalg.inv(x.T * w @ x / 16 + np.diag(SD**-2))
    mean = covariance @ (x.T * w @ y / 16 + MEAN / SD**2)
    close(fit.params, mean)
    close(fit.cov_params(), covariance)
    close(fit.conf_int().T, scipy.stats.norm(mean, covariance.diagonal() ** 0.5).interval(0.95))
    marginal = scipy.stats.multivariate_normal(x @ MEAN, x * SD**2 @ x.T + np.diag(16 / w))
    close(fit.log_marginal_likelihood, marginal.logpdf(y))
    predictive = scipy.stats.norm(x @ mean, np.sqrt(np.diag(x @ covariance @ x.T) + 16 / w))
    close(fit.predict(cars, "prediction")[["lower", "upper"]].T, predictive.interval(0.95))


def test_a_widening_prior_tends_to_ols(cars):
    ols = fm.ols(FORMULA, cars).fit()
    fits = [fm.bayes_ols(FORMULA, cars, prior_sd=sd).fit() for sd in (0.1, 1, 10, 1e7)]
    assert (np.diff([np.abs(fit.params - ols.params).max() for fit in fits]) < 0).all()
    close(fits[-1].conf_int(), ols.conf_int())
    close(fits[0].mle, ols.params)


@pytest.mark.parametrize("sigma", [2.0, None])
def test_the_mode_is_ridge_at_the_matching_penalty(cars, sigma):
    fit, x = fm.bayes_ols(FORMULA, cars, prior_sd=0.5, sigma=sigma).fit(), design(cars)
    penalty = np.diag([0, 1, 1]) * (fit.sigma / 0.5) ** 2
    close(fit.params, np.linalg.solve(x.T @ x + penalty, x.T @ cars.mpg))


def test_estimated_noise_has_the_greatest_marginal_likelihood(cars):
    fit = fm.bayes_ols(FORMULA, cars, prior_sd=0.5).fit()
    for factor in (0.999, 1.001):
        other = fm.bayes_ols(FORMULA, cars, prior_sd=0.5, sigma=fit.sigma * factor).fit()
        assert other.log_marginal_likelihood < fit.log_marginal_likelihood


def test_a_flat_prior_has_density_one(cars):
    flat = fm.bayes_ols(FORMULA, cars, prior_sd=1, sigma=3).fit()
    wide = fm.bayes_ols(FORMULA, cars, prior_sd=[1e7, 1, 1], sigma=3).fit()
    density = scipy.stats.norm(0, 1e7).logpdf(0)
    close(wide.log_marginal_likelihood, flat.log_marginal_likelihood + density)


def test_the_default_prior_is_weak_even_for_collinear_columns():
    data = fm.datasets.load("Auto").assign(t=lambda d: d.year + 1900, y=lambda d: d.mpg * 1e9)
    formula = "y ~ t + I(t**2) + I(t**3)"
    fit, ols = fm.bayes_ols(formula, data).fit(), fm.ols(formula, data).fit()
    assert (np.abs(fit.params - ols.params) < 0.01 * ols.bse).all()
    close(fit.bse, ols.bse, rtol=0.01)


def test_the_prior_settles_aliased_columns_and_too_few_rows(cars):
    twins = fm.bayes_ols("mpg ~ wt + I(wt + 0)", cars, prior_sd=1).fit()
    close(twins.params.iloc[1], twins.params.iloc[2])
    assert "only the prior" in str(twins)
    x = np.random.default_rng(0).normal(size=(5, 9))
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.arange(5.0))
    wide = fm.bayes_ols("y ~ 0 + .", data, prior_sd=1, sigma=1).fit()
    close(wide.params, np.linalg.solve(x.T @ x + np.eye(9), x.T @ data.y))


def test_priors_by_term_and_by_name(cars):
    prior = {"C(cyl)": 2, "C(cyl)[T.8]": 3, "wt": 4}
    fit = fm.bayes_ols("mpg ~ C(cyl) + wt", cars, prior_sd=prior).fit()
    close(fit.prior["sd"], [np.inf, 2, 3, 4])


def test_a_number_is_the_prior_of_a_lone_intercept(cars):
    fit = fm.bayes_ols("hp ~ 1", cars, prior_mean=100, prior_sd=5, sigma=40).fit()
    precision = 1 / 25 + 32 / 1600
    close([*fit.params, *fit.bse], [(4 + cars.hp.sum() / 1600) / precision, precision**-0.5])
    close(fit.update(". ~ wt").prior.loc["Intercept"], [100, 5])


def test_a_refit_keeps_each_prior_with_its_coefficient(cars):
    slopes = fm.bayes_ols(FORMULA, cars, prior_sd=1).fit()
    close(slopes.update(". ~ 1").params, [cars.mpg.mean()])
    swapped = (
        fm.bayes_ols(FORMULA, cars, prior_mean=MEAN, prior_sd=SD).fit().update(". ~ hp + qsec")
    )
    close(swapped.prior["sd"][:2], SD[[0, 2]])
    assert "The prior on `wt` is not used" in " ".join(swapped.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_sd": {"wtt": 1}}, "Did you mean `wt`"),
        ({"prior_mean": {"Intercept": 0}, "prior_sd": 1}, "flat prior would ignore"),
        ({"prior_mean": [30, 0, 0]}, "flat prior would ignore"),
        ({"prior_sd": 0}, "must be positive"),
        ({"prior_mean": [1, 2]}, "one value for each"),
        ({"sigma": -1}, "number above zero"),
    ],
)
def test_bad_priors_are_refused(cars, options, message):
    with pytest.raises(ValueError, match=message):
        fm.bayes_ols(FORMULA, cars, **options).fit()
