"""Separation, Firth's fit, and other fits that do not end well."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy
from support import close

import formulae as fm


def separable_rows(design, y):
    """By linear programming: the most rows that one direction can separate."""
    signed, (n, p) = design * (2 * y - 1)[:, None], design.shape
    bounds = [(None, None)] * p + [(0, 1)] * n
    costs, limits = np.r_[np.zeros(p), -np.ones(n)], np.hstack((-signed, np.eye(n)))
    return round(-scipy.optimize.linprog(costs, limits, np.zeros(n), bounds=bounds).fun)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_separation_is_found_exactly_when_it_exists(link):
    rng, kinds = np.random.default_rng(1), set()
    for _ in range(25):
        n = rng.integers(10, 40)
        data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.integers(3, size=n)})
        data["g"] = rng.permutation(np.arange(n) % 3)
        data["y"] = 1 * (rng.uniform(0, 3) * data.x + data.g - 1 > rng.logistic(size=n))
        model = fm.glm("y ~ x + z + C(g)", data, family="binomial", link=link)
        count = separable_rows(model.rows.design.dense(), data.y.to_numpy())
        with warnings.catch_warnings(action="ignore", category=fm.ModelWarning):
            fit = model.fit()
        kind = "" if count == 0 else "Complete sep" if count == n else f"in {count} of {n} rows"
        kinds.add(kind[:2])
        assert fit.converged == (count == 0)
        assert kind in " ".join(fit.notes)
        assert fit.rank == 5
    assert len(kinds) == 3


def test_other_coefficients_are_those_of_the_other_rows(cars):
    with pytest.warns(fm.ModelWarning, match=r"`five`.*5 of 32 rows.*firth=True"):
        fit = fm.logit("am ~ qsec + five", cars.assign(five=1 * (cars.gear == 5))).fit()
    rest = fm.logit("am ~ qsec", cars[cars.gear < 5]).fit()
    close(fit.tidy().iloc[:2], rest.tidy(), rtol=1e-6)
    assert fit.separated == ("five",)
    assert fit.tidy().loc["five"].iloc[1:].isna().all()
    lower, upper = fit.conf_int(method="profile").loc["five"]
    assert 0 < lower < 5
    assert upper == np.inf
    close(
        fm.anova(fit, type=2).frame["deviance"]["five"],
        fit.update(". ~ qsec").deviance - rest.deviance,
        rtol=1e-6,
    )


@pytest.mark.parametrize("make", [fm.poisson, fm.negativebinomial])
def test_a_level_of_zero_counts_is_separation(make):
    looms = fm.datasets.load("warpbreaks")
    looms["breaks"] *= looms.tension != "M"
    with pytest.warns(fm.ModelWarning, match="separation by `tension`"):
        fit = make("breaks ~ wool + tension", looms).fit()
    assert fit.bse.index[fit.bse.isna()].tolist() == ["tension[T.M]"]


def test_strong_predictors_raise_no_alarm():
    assert (
        fm.logit("default ~ balance + income + student", fm.datasets.load("Default"))
        .fit()
        .converged
    )
    x = np.arange(-500.0, 500)
    assert fm.logit("y ~ x", {"x": x, "y": (x > 0) ^ (np.abs(x) == 1)}).fit().converged


def test_firth_adds_a_half_to_each_cell_of_a_table():
    table = {"g": ["a", "b"], "yes": [0, 7], "no": [9, 2]}
    fit = fm.logit("cbind(yes, no) ~ 0 + g", table, firth=True).fit()
    close(fit.params, np.log([0.5 / 9.5, 7.5 / 2.5]))
    close(fm.poisson("yes ~ 0 + g", table, firth=True).fit().params, np.log([0.5, 7.5]))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_firth_maximises_the_penalised_likelihood(link):
    x = np.linspace(-1, 2, 12)
    design, y = np.column_stack((np.ones(12), x)), x > 0
    law = getattr(
        scipy.stats,
        {"logit": "logistic", "probit": "norm", "cloglog": "gumbel_l"}.get(link, "cauchy"),
    )

    def objective(coef):
        eta = design @ coef
        weights = np.exp(2 * law.logpdf(eta) - law.logcdf(eta) - law.logsf(eta))
        penalty = np.linalg.slogdet(design.T * weights @ design)[1]
        return -2 * np.where(y, law.logcdf(eta), law.logsf(eta)).sum() - penalty

    fit = fm.glm("y ~ x", {"x": x, "y": y}, family="binomial", link=link, firth=True).fit()
    coef = fit.params.to_numpy()
    close([objective(coef + h) - objective(coef - h) for h in 1e-5 * np.eye(2)], [0, 0], atol=1e-11)

    def rise(slope):
        held = scipy.optimize.minimize_scalar(lambda a: objective([a, slope]), bounds=(-4, 2))
        return held.fun - objective(coef)

    close(rise(fit.conf_int(method="profile").lower["x"]), 3.841459, rtol=1e-6)
    close([fit.llr, fm.anova(fit).frame["deviance"]["x"]], [rise(0)] * 2, rtol=1e-6)


def test_a_fit_that_stopped_early_does_not_look_converged(cars):
    with pytest.warns(fm.ModelWarning, match="did not converge in 2 iterations"):
        fit = fm.logit("am ~ wt", cars).fit(maxiter=2)
    assert not fit.converged
    assert fit.pvalues.isna().all()
    assert fit.predict(interval="confidence")["lower"].isna().all()
    assert "not converged" in str(fit)
    with pytest.raises(fm.DataError, match="converged"):
        fm.anova(fit)


def test_a_maximum_on_the_edge_of_the_range_is_reported():
    data = {"x": np.arange(8.0), "y": [0, 0, 0, 0, 1, 4, 6, 9]}
    with pytest.warns(fm.ModelWarning, match='try link="log"'):
        assert not fm.glm("y ~ x", data, family="poisson", link="identity").fit().converged


def test_the_term_or_level_that_separates_alone_is_named(cars):
    with pytest.warns(fm.ModelWarning, match="A threshold on `leak` alone splits the classes"):
        fm.logit("am ~ hp + leak + drat", cars.assign(leak=cars.am + cars.wt / 10)).fit()
    with pytest.warns(fm.ModelWarning, match=r"outcome where C\(gear\) = 3 or C\(gear\) = 5\."):
        fm.logit("am ~ C(gear)", cars).fit()


def test_a_term_that_complete_separation_does_not_need_has_no_limits(cars):
    with pytest.warns(fm.ModelWarning, match="Complete separation"):
        fit = fm.logit("am ~ hp + leak", cars.assign(leak=cars.am + cars.wt / 10)).fit()
    assert fit.conf_int(method="profile").loc["hp"].tolist() == [-np.inf, np.inf]
