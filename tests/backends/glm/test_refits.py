"""A refit that starts from the larger model is as good as one that starts afresh."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy

import formulae as fm
from formulae.errors import muted

DRAWS = {
    ("binomial", "log"): lambda rng, mean: 1.0 * (rng.random(30) < np.minimum(mean / 4, 0.9)),
    ("poisson", "identity"): lambda rng, mean: rng.poisson(mean + 1),
    ("gamma", "identity"): lambda rng, mean: rng.gamma(1, mean),
    ("gaussian", "inverse"): lambda rng, mean: rng.normal(mean),
}


@pytest.mark.parametrize(("family", "link"), DRAWS)
def test_where_the_likelihood_has_an_edge_or_several_peaks(family, link):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
        data["y"] = DRAWS[family, link](rng, np.exp(data["a"] + data["b"] / 2))
        with muted():
            fit = fm.glm("y ~ a + b", data, family=family, link=link).fit()
            afresh = [fit.update(f"~ . - {term}") for term in "ab"]
            found = fm.drop1(fit).frame.loc[["a", "b"], "deviance"]
        for deviance, own in zip(found, afresh, strict=True):
            assert deviance <= own.deviance * (1 + 1e-4) or not own.converged


def counts(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(30, 3)), columns=["a", "b", "c"])
    return data.assign(y=rng.poisson(np.exp(data["a"] + data["b"] / 2)))


def least_deviance(x, y):
    """That of a Poisson model with the identity link, by a general constrained optimiser."""
    x = np.column_stack((np.ones(len(y)), x))

    def deviance(coef):
        return 2 * scipy.special.kl_div(y, np.maximum(x @ coef, 1e-300)).sum()

    start = y.mean() * np.eye(x.shape[1])[0]
    inside = scipy.optimize.LinearConstraint(x, lb=0)
    return scipy.optimize.minimize(deviance, start, constraints=inside, tol=1e-12).fun


@pytest.mark.parametrize("seed", range(12))
def test_a_deviance_that_is_shown_is_the_least(seed):
    data = counts(seed)
    with muted():
        table = fm.drop1(fm.glm("y ~ a + b + c", data, family="poisson", link="identity").fit())
    for term, deviance in table.frame["deviance"].dropna().items():
        others = [x for x in "abc" if x != term]
        assert deviance <= least_deviance(data[others], data["y"]) + 1e-6


def test_a_refit_on_the_boundary_is_neither_tested_nor_chosen():
    # Without its square, the line in x runs into zero.
    x = np.arange(12.0)
    data = {"x": x, "square": x**2, "y": [0, 3, 2, 1, 1, 2, 4, 9, 14, 22, 30, 41]}
    fit = fm.glm("y ~ x + square", data, family="poisson", link="identity").fit()
    assert fit.converged
    for table in (fm.drop1, partial(fm.anova, type=2), partial(fm.anova, type=3)):
        with pytest.warns(fm.ModelWarning, match="did not converge"):
            assert np.isnan(table(fit).frame.loc["square", "p_value"])
    with pytest.warns(fm.ModelWarning, match="passed over"):
        assert "square" in fm.step(fit).terms


def test_a_search_does_not_start_on_the_boundary():
    with muted():
        fit = fm.glm("y ~ a + b + c", counts(0), family="poisson", link="identity").fit()
        with pytest.raises(fm.DataError, match='direction="forward"'):
            fm.step(fit)
        assert fm.step(fit, direction="forward").converged
