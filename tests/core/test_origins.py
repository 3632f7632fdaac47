"""Every back end with coefficients gives the same figures wherever a column's origin lies."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy
from support import close

import formulae as fm
from formulae.errors import muted


class Logistic(fm.LikelihoodModel):
    ancillary = ("log_scale",)

    def start(self, y):
        return y, 0.0

    def log_likelihood(self, y, eta, log_scale):
        scale = np.exp(log_scale)
        z = (y - eta) / scale
        slope = np.tanh(z / 2)
        bend = (1 - slope**2) / 2
        mixed = -(slope + z * bend) / scale
        hessian = [[-bend / scale**2, mixed], [mixed, z * scale * mixed]]
        return scipy.stats.logistic.logpdf(z) - log_scale, [slope / scale, z * slope - 1], hessian


MODELS = {
    "logit": (fm.logit, "b ~"),
    "firth": (partial(fm.logit, firth=True), "b ~"),
    "poisson": (fm.poisson, "c ~"),
    "gamma": (partial(fm.glm, family="gamma", link="log"), "exp(y / 3) ~"),
    "negativebinomial": (fm.negativebinomial, "c ~"),
    "mnlogit": (fm.mnlogit, "k ~"),
    "gam": (fm.gam, "y ~ s(x, k=5) +"),
    "binomial gam": (partial(fm.gam, family="binomial"), "b ~ s(x, k=5) +"),
    "likelihood": (lambda *given: Logistic("logistic", fm.prepare(*given)), "y ~"),
}
CUBIC = "(yr + I(yr**2) + I(yr**3))"
SHAPES = ["t * u", "t * g", "t * u * yr", CUBIC, f"t * {CUBIC}"]
COVARIANCES = [{}, {"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "firm"}]


def tables(seed=0, n=300):
    """The same rows near the origin and far from it. Whole numbers stay exact when moved."""
    rng = np.random.default_rng(seed)
    x, v, w = rng.normal(size=(3, n))
    near = pd.DataFrame({"x": x, "t": np.round(60 * v), "u": np.round(60 * w)})
    near["yr"] = rng.integers(-8, 9, n) * 1.0
    near["g"] = rng.choice(list("abc"), n)
    near["firm"] = np.arange(n) % 50
    eta = 0.6 * v * w + 0.3 * v + np.sin(2 * x)
    near["y"] = eta + rng.normal(size=n)
    near["b"] = 1 * (eta + rng.logistic(size=n) > 0)
    near["c"] = rng.poisson(np.exp(eta / 2 + 0.6 * rng.normal(size=n)))
    near["k"] = np.where(near.b, "p", rng.choice(list("qr"), n))
    return near, near.assign(t=near.t + 1.7e9, u=near.u + 1.7e9, yr=near.yr + 2010)


def fitted(name, right, data, **how):
    make, left = MODELS[name]
    return make(f"{left} {right}", data).fit(**how)


def numbers(frame):
    return frame.select_dtypes("number").to_numpy().ravel()


def figures(fit, new):
    last = fit.estimates.terms[fit.terms[-1]][-1]
    own = [fit.rank, fit.deviance, fit.converged, fit.params.iloc[last], fit.bse.iloc[last]]
    return [*own, np.log(fit.llr_pvalue), *numbers(fit.predict(new, interval="confidence"))]


@pytest.mark.parametrize("right", SHAPES)
@pytest.mark.parametrize("name", MODELS)
def test_fits_do_not_depend_on_origins(name, right):
    seed = SHAPES.index(right) + list(MODELS).index(name)
    how = COVARIANCES[seed % 3]
    near, far = (figures(fitted(name, right, d, **how), d.head()) for d in tables(seed))
    close(far, near, rtol=1e-5)


ANALYSES = {
    "augment": lambda fit: fit.augment(),
    "anova": lambda fit: fm.anova(fit, type=2).frame,
    "drop1": lambda fit: fm.drop1(fit).frame,
    "effects": lambda fit: fit.marginal_effects().frame,
    "means": lambda fit: fm.emmeans(fit, "g").frame,
    "nested": lambda fit: fm.anova(fit.update("~ . - t:u"), fit).frame,
}


@pytest.mark.parametrize("how", COVARIANCES[:2], ids=["classical", "HC1"])
@pytest.mark.parametrize("name", ["logit", "mnlogit", "gam", "likelihood"])
def test_analyses_do_not_depend_on_origins(name, how):
    near, far = (fitted(name, "t * u + t * g", data, **how) for data in tables())
    for label, analyse in ANALYSES.items():
        expected = numbers(analyse(near))
        np.testing.assert_allclose(numbers(analyse(far)), expected, 1e-4, 1e-8, err_msg=label)


@pytest.mark.parametrize("make", [fm.ols, fm.logit])
def test_a_joint_test_of_whole_terms_does_not_depend_on_origins(make):
    terms = "t = 0, u = 0, t:u = 0, t:yr = 0, u:yr = 0, t:u:yr = 0"
    close(*(make("b ~ t * u * yr", data).fit().f_test(terms).statistic for data in tables()))


@pytest.mark.parametrize("name", ["logit", "firth", "mnlogit", "likelihood"])
def test_profiles_follow_the_coefficients(name):
    near, far = (fitted(name, "t * u", data) for data in tables())
    expected, found = (fit.conf_int(method="profile").to_numpy() for fit in (near, far))
    close(found[3], expected[3], rtol=1e-5)
    close(found[1], -1.7e9 * expected[3, ::-1], rtol=1e-5)  # t's slope at a distant u of zero


@pytest.mark.parametrize("name", ["logit", "mnlogit", "gam", "likelihood"])
def test_partitioned_and_saved_fits_agree(name, tmp_path):
    far = tables()[1]
    fit = fitted(name, "t * u", far, cov_type="HC1")
    expected = figures(fit, far.head())
    parts = dd.from_pandas(far, npartitions=2)
    close(figures(fitted(name, "t * u", parts, cov_type="HC1"), far.head()), expected, rtol=1e-5)
    if name != "likelihood":  # which would have to be registered
        fit.save(tmp_path / "fit.json")
        close(figures(fm.load(tmp_path / "fit.json"), far.head()), expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["logit", "mnlogit", "gam", "likelihood"])
def test_a_copy_that_differs_by_rounding_is_aliased(name):
    far = tables()[1].eval("later = 1.1 * t + 0.3")
    fit = fitted(name, "t * u + later", far)
    without = fitted(name, "t * u", far)
    close(fit.params.dropna(), without.params, rtol=1e-6)
    close(fit.predict(far), without.predict(far), rtol=1e-6, atol=1e-8)
    assert fit.predict(far.head().eval("later = later + 60")).isna().all(axis=None)


@pytest.mark.parametrize("name", ["logit", "poisson", "binomial gam"])
def test_separation_is_found_at_any_origin(name):
    fits = []
    for data in tables():
        data.loc[data.g == "c", ["b", "c"]] = 0
        with pytest.warns(fm.ModelWarning, match="separation by `g`:"):
            fits.append(fitted(name, "g + t * u", data))
    close(fits[1].bse["t:u"], fits[0].bse["t:u"], rtol=1e-5)
    assert list(fits[1].bse.isna()) == list(fits[0].bse.isna())


@pytest.mark.parametrize("right", SHAPES)
def test_a_flat_prior_gives_least_squares(right):
    near, far = tables()
    fit = fm.bayes_ols(f"y ~ {right}", far, prior_sd=np.inf).fit()
    expected = fm.ols(f"y ~ {right}", near).fit()
    close(fit.bse.iloc[-1], expected.bse.iloc[-1], rtol=1e-6)
    close(*(x.predict(interval="confidence") for x in (fit, expected)), rtol=1e-5, atol=1e-7)


def test_a_prior_is_on_the_formulas_own_coefficients():
    data = tables()[0].eval("t = t / 60 + 1e4")
    fit = fm.bayes_ols("y ~ t * x", data, prior_mean=0.1, prior_sd=2, sigma=1).fit()
    assert fit.estimates.centring.steps
    design = np.column_stack((np.ones(len(data)), data.t, data.x, data.t * data.x))
    stacked = np.vstack((design, np.eye(4)[1:] / 2))
    close(fit.params, np.linalg.lstsq(stacked, [*data.y, 0.05, 0.05, 0.05])[0], rtol=1e-6)


def test_a_response_of_two_columns_beside_an_aliased_product(cars):
    data = cars.assign(far=cars["wt"] + 2**20)
    formula = "Surv(mpg, am) ~ wt + far * hp"
    with muted():
        far, near = (fm.coxph(formula, x).fit() for x in (data, data.assign(far=data["wt"])))
    close(far.llf, near.llf)
