import pickle

import numpy as np
import pytest
from support import close, stored

import formulae as fm
from formulae.analysis.working import WorkingRegression
from formulae.numerics import resampling

R = stored(__file__, "bootstrap_by_r")
both = pytest.mark.parametrize("name", R)
few_draws = pytest.mark.filterwarnings("ignore:The interval of")


def fitted(name, cars):
    if name == "poisson":
        return fm.poisson("carb ~ hp + offset(log(wt))", cars).fit()
    return fm.ols("mpg ~ hp", cars, weights="wt").fit()


@both
def test_rs_resamples_give_rs_coefficients(name, cars):
    own = WorkingRegression.of(fitted(name, cars), "test")
    coef, counts = own.fit.estimates.coef, np.array(R[name]["counts"])
    found = resampling.refit_all(own.observed, own.family, coef, own.root.inverse, 1, counts)
    close(found, R[name]["coef"], rtol=1e-7)


@both
def test_rs_draws_give_rs_intervals(name):
    r = R[name]
    (skew,) = resampling.acceleration(np.array(r["left_out"])[:, None])
    for method, acceleration in (("percentile", None), ("bca", skew)):
        ends, _ = resampling.interval(np.array(r["slopes"]), r["slope"], 0.2, acceleration)
        close(ends, r["few"][method])


@both
def test_many_draws_agree_with_boot_within_chance(name, cars):
    result, se = fm.bootstrap(fitted(name, cars), 20_000, alpha=0.1), R[name]["se"]
    close(result.frame.loc["hp", "se"], se, rtol=0.03)
    close(result.frame["se"], result.draws.std())
    close(result.frame["estimate"] + result.frame["bias"], result.draws.mean())
    close(result.frame.loc["hp", ["lower", "upper"]], R[name]["many"]["bca"], 0, se / 10)
    close(result.conf_int(0.1, "percentile").loc["hp"], R[name]["many"]["percentile"], 0, se / 10)


@few_draws
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("mpg ~ poly(wt, 2) + C(am) + offset(qsec)", {"weights": "hp"}),
        ("cbind(carb, 9 - carb) ~ hp", {"backend": "probit"}),
        ("mpg ~ wt", {"backend": "glm", "family": "gamma"}),
    ],
)
def test_fitting_together_equals_fitting_one_by_one(cars, formula, options):
    fit = fm.fit(formula, cars, **options)
    alone = fm.bootstrap(fit, 30, statistic=lambda refit: refit.params)
    close(fm.bootstrap(fit, 30).frame, alone.frame, rtol=1e-4)


@pytest.mark.parametrize("units", [5, 40_000])
def test_counts_are_multinomial(units):
    counts = resampling.drawn_counts(np.random.default_rng(0), 400_000 // units, units)
    assert (counts.sum(axis=1) == units).all()
    close(counts.var(), 1 - 1 / units, rtol=0.02)
    close(counts[:, -units // 5 :].mean(), 1, rtol=0.02)


@few_draws
def test_a_lost_baseline_does_not_change_what_a_coefficient_means(cars):
    cars["g"] = ["a", "a"] + ["b", "c"] * 15
    fit = fm.ols("I(mpg + 1000 * (g == 'a')) ~ g + wt", cars).fit()
    with pytest.warns(fm.ModelWarning, match="could not estimate Intercept, g"):
        draws = fm.bootstrap(fit, 60).draws
    assert draws["g[T.b]"].max() < -900
    assert draws["wt"].notna().all()


def test_clusters_are_drawn_whole(cars):
    cars["car"] = range(32)
    once = fm.bootstrap(fm.ols("mpg ~ wt", cars).fit())
    thrice = fm.ols("mpg ~ wt", cars.iloc[np.repeat(range(32), 3)]).fit("cluster", groups="car")
    close(fm.bootstrap(thrice).draws, once.draws)


@few_draws
def test_a_statistic_seeds_and_pickles(cars):
    fit = fm.ols("mpg ~ wt", cars).fit()
    result = pickle.loads(pickle.dumps(fm.bootstrap(fit, 20, statistic=lambda x: x.params["wt"])))
    close(result.draws["statistic"], fm.bootstrap(fit, 20).draws["wt"])
    assert not fm.bootstrap(fit, 20, seed=1).draws.equals(fm.bootstrap(fit, 20).draws)


def test_too_few_draws_and_dependent_rows(cars):
    with pytest.warns(fm.ModelWarning, match="Raise draws="):
        fm.bootstrap(fm.ols("mpg ~ wt", cars).fit(), 10)
    with pytest.raises(ValueError, match="groups="):
        fm.bootstrap(fm.ols("mpg ~ wt", cars).fit("HAC", maxlags=2))


def test_any_back_end_is_refitted_to_the_same_resamples(cars):
    line = fm.nls("mpg ~ a + b * wt", cars, start={"a": 30, "b": -5}).fit()
    draws = [fm.bootstrap(x, 30, alpha=0.5).draws for x in (line, fm.ols("mpg ~ wt", cars).fit())]
    close(*draws, rtol=1e-6)


@few_draws
def test_a_chosen_penalty_is_held(cars):
    chosen = fm.lasso("mpg ~ .", cars, rule="1se").fit()
    given = fm.lasso("mpg ~ .", cars, penalty=chosen.penalty).fit()
    close(fm.bootstrap(chosen, 5).draws, fm.bootstrap(given, 5).draws)


@few_draws
@pytest.mark.parametrize(
    ("backend", "options", "setting"),
    [
        ("knn", {}, lambda fit: fit.chosen["k"]),
        ("tree", {}, lambda fit: fit.chosen["complexity"]),
        ("boosting", {}, lambda fit: fit.chosen["trees"]),
        ("svm", {}, lambda fit: [fit.chosen["cost"], fit.chosen["gamma"]]),
        ("neural_net", {"hidden": 4}, lambda fit: fit.chosen["epochs"]),
        ("loess", {"span": "cv"}, lambda fit: fit.span),
        ("kernel_smooth", {}, lambda fit: fit.bandwidth),
        ("kernel_ridge", {}, lambda fit: [fit.width, fit.penalty]),
        ("lasso", {}, lambda fit: fit.penalty),
    ],
)
def test_resamples_keep_the_settings_that_cross_validation_chose(backend, options, setting):
    data = fm.datasets.load("Auto")[:80]
    fit = fm.fit("mpg ~ weight", data, backend, **options)
    close(fit.tuned_model().fit().predict(data), fit.fittedvalues, rtol=1e-6)
    result = fm.bootstrap(fit, 3, statistic=setting, groups=np.arange(80) % 4)
    close(result.draws, [np.ravel(setting(fit))] * 3)


@few_draws
@pytest.mark.parametrize("backend", ["logit", "poisson"])
def test_a_partly_separated_fit_has_intervals_for_its_finite_coefficients(backend):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=60), "d": 1.0 * (np.arange(60) < 12)}
    data["y"] = rng.integers(2, size=60) * (1 - data["d"])
    with pytest.warns(fm.ModelWarning):
        fit = fm.fit("y ~ x + d", data, backend)
    with pytest.warns(fm.ModelWarning, match="interval for d: .* separation") as caught:
        found = fm.bootstrap(fit, 9)
    assert not any("went badly" in str(each.message) for each in caught)
    assert found.frame.loc["d", ["se", "lower", "upper"]].isna().all()
    at_the_limit = fm.bootstrap(fm.fit("y ~ x + offset(-25 * d)", data, backend), 9)
    close(found.frame.drop("d"), at_the_limit.frame, rtol=1e-4)
    with pytest.raises(fm.DataError, match="converged"):
        fm.bootstrap(fit, statistic=lambda refit: refit.params["d"])


def test_a_warning_points_at_the_users_line(cars):
    with pytest.warns(fm.ModelWarning, match="Raise draws") as caught:
        fm.bootstrap(fm.ols("mpg ~ wt", cars).fit(), 9)
    assert caught[0].filename == __file__
