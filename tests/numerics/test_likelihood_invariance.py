"""Whether a likelihood converges or is separated depends on no unit and no origin."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import close

import formulae as fm
from formulae.numerics.glm.boundary import separation_at
from formulae.numerics.glm.irls import irls
from formulae.numerics.likelihood.separation import SeparationCheck

pytestmark = pytest.mark.filterwarnings("ignore::formulae.ModelWarning")

MODELS = [
    *(
        ("glm", {"family": "binomial", "link": x})
        for x in ("logit", "probit", "cloglog", "cauchit")
    ),
    ("glm", {"family": "quasipoisson"}),
    ("mnlogit", {}),
]


def with_a_rare_level(seed):
    """Small enough that about half of these are separated."""
    rng = np.random.default_rng(seed)
    g = np.repeat(rng.permutation(list("abc")), [rng.integers(4, 30), rng.integers(4, 30), 3])
    x = rng.integers(-20, 20, len(g)) / 8
    y = (rng.logistic(size=len(g)) < rng.choice([1, 4]) * x).astype(float)
    y[:2] = [0, 1] if x[0] < x[1] else [1, 0]
    return pd.DataFrame({"g": g, "x": x, "y": y, "w": rng.integers(1, 4, len(g))})


def assert_same_outcome(changed, plain):
    assert (changed.converged, changed.separated) == (plain.converged, plain.separated)
    assert plain.converged or plain.separated
    known = plain.bse.notna().to_numpy()[1:]
    assert (changed.bse.notna().to_numpy()[1:] == known).all()
    close(changed.params[1:][known], plain.params[1:][known], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("backend", "options"), MODELS)
@pytest.mark.parametrize(("size", "origin"), [(1e-12, 0), (500, 0), (1e12, 0), (1, 1.7e9)])
def test_the_size_of_the_weights_and_the_origin_of_a_column(backend, options, size, origin):
    for seed in range(5):
        data = with_a_rare_level(seed)
        changed = data.assign(w=data.w * size, x=data.x + origin)
        fits = (fm.fit("y ~ g + x", d, backend, weights="w", **options) for d in (changed, data))
        assert_same_outcome(*fits)


@pytest.mark.parametrize("link", ["log", "identity", "sqrt"])
@pytest.mark.parametrize("units", [1e-20, 1e20])
def test_the_units_of_a_quasi_poisson_response(link, units):
    for seed in range(5):
        data = with_a_rare_level(seed)
        changed, plain = (
            fm.glm("y ~ g", data.assign(y=data.y * u), family="quasipoisson", link=link).fit()
            for u in (units, 1)
        )
        assert (changed.converged, changed.separated) == (plain.converged, plain.separated)
        if plain.converged:
            close(changed.fittedvalues / units, plain.fittedvalues)


def test_a_rare_level_under_cloglog_with_many_trials():
    g = np.repeat(["a", "b"], [200, 5])
    y = np.append(np.arange(200) % 10 == 0, [1, 1, 1, 1, 0])
    data = {"g": g, "y": y, "w": np.full(205, 800)}
    fit = fm.glm("y ~ g", data, family="binomial", link="cloglog", weights="w").fit()
    close(fit.predict({"g": ["a", "b"]}), [0.1, 0.8])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_an_outcome_too_improbable_for_a_float(link):
    """The light row far out pulls on the slope as hard as its exact log-probability says."""
    far = {"logit": 900, "probit": 70, "cloglog": 8}[link]
    x, y, w = np.array([[0, 1, far], [0.3, 0.7, 0], [1e6, 1e6, 1]])
    fit = fm.glm("y ~ x", {"x": x, "y": y}, family="binomial", link=link, weights=w).fit()
    log_failure = {
        "logit": lambda eta: special.log_expit(-eta),
        "probit": lambda eta: special.log_ndtr(-eta),
        "cloglog": lambda eta: -np.exp(eta),
    }[link]

    def deviance(coef):
        failure = log_failure(coef[0] + coef[1] * x)
        entropy = special.entr(y) + special.entr(1 - y)
        return -2 * w @ (y * np.log(-np.expm1(failure)) + (1 - y) * failure + entropy)

    coef = fit.params.to_numpy()
    close(fit.deviance, deviance(coef), rtol=1e-7)
    moves = 1e-5 * np.vstack((np.eye(2), -np.eye(2)))
    assert min(deviance(coef + move) for move in moves) > deviance(coef)


def test_the_direction_of_a_separation_marks_the_rows_that_rest_on_it():
    data = with_a_rare_level(1).assign(x=lambda d: d.x + 2000)
    rare = data.g == data.g.iloc[-1]
    model = fm.logit("y ~ g + x", data.assign(y=(np.arange(len(data)) % 2) * ~rare))
    watch = SeparationCheck(separation_at)
    irls(model.rows, model.family, is_separated=watch)
    assert ((np.abs(model.rows.design @ watch.found.direction) > 1) == rare).all()
    assert not watch.found.direction[~watch.found.unbounded].any()


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negativebinomial", "gamma"])
@pytest.mark.parametrize(("row", "value"), [(60, 1e7), (20, 1e11)])
def test_a_gam_with_one_extreme_response(family, row, value):
    x = np.linspace(0, 1, 120)
    y = 1.0 + np.random.default_rng(0).poisson(np.exp(1 + np.sin(6 * x)))
    y[row] = value
    fit = fm.gam("y ~ s(x)", {"x": x, "y": y}, family=family, link="log").fit()
    assert fit.converged
    mu = fit.fittedvalues.to_numpy()
    per_mean = mu if family == "gamma" else 1 + mu / (fit.theta or np.inf)
    score = (y - mu) / per_mean
    close([score.sum(), score @ x], [0, 0], atol=1e-4 * np.abs(score).sum())  # both unpenalised


@pytest.mark.parametrize("seed", [1, 2])
def test_a_quasipoisson_gam_whose_criterion_has_a_narrow_valley(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=200)
    y = 1.0 * rng.poisson(np.exp(1 + np.sin(6 * x)))
    y[0] = 1e7
    fit = fm.gam("y ~ s(x)", {"x": x, "y": y}, family="quasipoisson").fit()
    assert fit.converged is True
    score = fit.resid.to_numpy()
    close([score.sum(), score @ x], [0, 0], atol=1e-4 * np.abs(score).sum())


def test_a_far_column_in_an_interaction_under_a_log_link():
    data = with_a_rare_level(0).assign(y=lambda d: np.exp(d.x + d.y + d.w))
    near, far = (
        fm.glm("y ~ x * g", d, family="gamma", link="log").fit()
        for d in (data, data.assign(x=data.x + 1e8))
    )
    assert far.converged
    close(far.deviance, near.deviance, rtol=1e-6)


@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("spread", [0, 25, 35])
def test_theta_is_at_the_highest_peak_however_often_the_rows_repeat(copies, spread):
    """The large counts pull theta up, even to infinity, and the small ones pull it down."""
    y = np.array([[0, 19, 2, 0, 1], [9, 0, 3, 1, 0], 600 + spread * np.arange(-2, 3)])
    data = {"g": np.tile(np.repeat(list("abc"), 5), copies), "y": np.tile(y.ravel(), copies)}
    theta, mu = np.geomspace(0.01, 1e5, 20_000)[:, None, None], y.mean(axis=1, keepdims=True)
    best = stats.nbinom.logpmf(y, theta, theta / (theta + mu)).sum(axis=(1, 2)).max()
    close(fm.negativebinomial("y ~ g", data).fit().llf / copies, best, rtol=1e-6)
