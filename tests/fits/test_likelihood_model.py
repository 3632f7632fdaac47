"""A back end that gives only its likelihood must equal one that was written in full."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy
from support import close

import formulae as fm


class Bernoulli(fm.LikelihoodModel):
    link = "logit"
    is_discrete = True

    def start(self, y):
        return (0.0,)

    def log_likelihood(self, y, eta):
        p = scipy.special.expit(eta)
        return y * eta - np.logaddexp(0, eta), [y - p], [[-p * (1 - p)]]


class Normal(fm.LikelihoodModel):
    ancillary = ("log_sd",)

    def start(self, y):
        return y.mean(), np.log(y.std())

    def log_likelihood(self, y, eta, log_sd):
        sd = np.exp(log_sd)
        z = (y - eta) / sd
        hessian = [[-(sd**-2), -2 * z / sd], [-2 * z / sd, -2 * z**2]]
        return scipy.stats.norm.logpdf(z) - log_sd, [z / sd, z**2 - 1], hessian


def bernoulli(formula, data, **options):
    return Bernoulli("bernoulli", fm.prepare(formula, data, **options))


def normal(formula, data, **options):
    return Normal("normal", fm.prepare(formula, data, **options))


@pytest.fixture(scope="module")
def wages():
    data = fm.datasets.load("Wage").head(500)
    return data.assign(rich=(data["wage"] > 110).astype(int), team=np.arange(500) % 30)


FORMULA = "rich ~ age * jobclass + health + offset(year / 1000)"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "HC1"},
        {"cov_type": "cluster", "groups": "team + age"},
        {"cov_type": "HAC", "maxlags": 2},
    ],
)
def test_the_table(wages, options):
    own, built_in = (
        make(FORMULA, wages, weights="1 + team % 2").fit(**options)
        for make in (bernoulli, fm.logit)
    )
    close(own.tidy(), built_in.tidy(), rtol=1e-7)
    figures = ["llf", "llnull", "aic", "bic", "llr_pvalue", "prsquared", "df_model"]
    close(own.glance()[figures], built_in.glance()[figures], rtol=1e-7)


@pytest.mark.parametrize(
    "analysis",
    [
        lambda fit: fm.anova(fit).frame,
        lambda fit: fm.anova(fit, type=2).frame,
        lambda fit: fm.anova(fit, type=3).frame,
        lambda fit: fm.anova(fit.update(". ~ . - health"), fit).frame[["statistic", "p_value"]],
        lambda fit: fm.drop1(fit).frame,
        lambda fit: fm.step(fit).params,
        lambda fit: fit.conf_int(method="profile"),
        lambda fit: fm.emmeans(fit, "health", scale="response").pairs().frame,
        lambda fit: fit.marginal_effects(["age", "health"]).frame,
        lambda fit: fit.predict(interval="confidence"),
    ],
)
def test_the_analyses(wages, analysis):
    close(
        *(analysis(make(FORMULA, wages).fit()) for make in (bernoulli, fm.logit)),
        rtol=1e-5,
        atol=1e-8,
    )


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e7)])
def test_an_ancillary_parameter(cars, unit, origin):
    data = cars.assign(mpg=origin + unit * cars["mpg"], twice=2 * cars["wt"])
    own, line = (make("mpg ~ wt + twice + C(cyl)", data).fit() for make in (normal, fm.ols))
    assert own.converged
    close(own.params[:-1], line.params, rtol=1e-7, atol=0)
    close(own.bse[:-1], line.bse * line.rmse / line.sigma, rtol=1e-7, atol=0)
    close(
        [own.params["log_sd"], own.bse["log_sd"], own.aic],
        [np.log(line.rmse), 64**-0.5, line.aic],
        rtol=1e-7,
    )


def test_separation_is_found(cars):
    with pytest.warns(fm.ModelWarning, match="separation by `C\\(gear\\)`"):
        own, built_in = (
            make("vs ~ mpg + C(gear)", cars.query("gear < 5 or vs == 0")).fit()
            for make in (bernoulli, fm.logit)
        )
    close(own.bse, built_in.bse, rtol=1e-4)


def test_on_dask(wages):
    frame = pytest.importorskip("dask.dataframe").from_pandas(wages, 3)
    close(*(normal("wage ~ age + health", data).fit("HC0").tidy() for data in (frame, wages)))


def test_a_response_outside_the_support(cars):
    class LogNormal(Normal):
        def log_likelihood(self, y, eta, log_sd):
            return super().log_likelihood(np.log(y), eta, log_sd)

    with pytest.raises(fm.DataError, match="support"):
        LogNormal("lognormal", fm.prepare("I(mpg - 20) ~ wt", cars)).fit()


def test_estimates_and_a_mean_are_enough_for_intervals_and_effects(cars):
    @dataclass(frozen=True)
    class Bare(fm.Fit):
        estimates: fm.Estimates

        def mean(self, observations):
            return np.exp(observations.rows.linear_predictor(self.estimates.coef))

    counts = fm.poisson("carb ~ wt + C(am)", cars).fit()
    bare = Bare(counts.model, counts.estimates)
    close(
        bare.predict(interval="confidence")["se"],
        counts.predict(interval="confidence")["se"],
        rtol=1e-7,
    )
    close(bare.marginal_effects().frame, counts.marginal_effects().frame, rtol=1e-4)
    assert "wt" in str(bare.summary())
