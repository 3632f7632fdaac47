"""The robust fits against general solvers. FORMULAE_TEST_SCALE multiplies the number of seeds."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares, linprog, minimize
from support import close

import formulae as fm
from formulae.errors import muted

pytestmark = pytest.mark.parametrize("seed", range(4 * int(os.getenv("FORMULAE_TEST_SCALE", "1"))))
FORMULA = "y ~ x * g"


def problem(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(60, 400)
    data = pd.DataFrame({"x": rng.exponential(size=n), "g": rng.choice(list("abc"), n)})
    data = data.assign(y=data["x"] + rng.standard_t(2, n), w=rng.uniform(0.2, 3, n))
    return data, fm.design_matrix(FORMULA, data).frame.to_numpy()


def test_quantreg_solves_the_linear_program(seed):
    data, x = problem(seed)
    q = np.random.default_rng(seed).uniform(0.05, 0.95)
    with muted():
        fit = fm.quantreg(FORMULA, data, q=q, weights="w").fit()
    bounds = np.outer(data["w"], [q - 1, q])
    dual = linprog(-data["y"], A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds)
    close(fit.loss, -dual.fun)
    close(fit.params, -dual.eqlin.marginals, 1e-6, 1e-8)


def test_huber_minimises_its_loss_at_its_own_scale(seed):
    data, x = problem(seed)
    y = data["y"].to_numpy()
    fit = fm.rlm(FORMULA, data).fit()
    close(fit.sigma, fit.resid.abs().median() / 0.6745)
    options = {"loss": "huber", "f_scale": 1.345 * fit.sigma, "ftol": None, "xtol": 1e-12}
    found = least_squares(lambda b: x @ b - y, np.zeros(x.shape[1]), lambda _: x, **options)
    close(fit.params, found.x, 1e-5, 1e-5)


def test_mm_is_a_minimum_of_the_bisquare_loss_no_higher_than_that_near_the_truth(seed):
    data, x = problem(seed)
    data.loc[::8, "y"] = 50
    y = data["y"].to_numpy()
    fit = fm.rlm(FORMULA, data, method="mm").fit("HC0")

    def loss(b):
        return np.sum(1 - (1 - ((y - x @ b) / (4.685 * fit.sigma)) ** 2).clip(0) ** 3)

    for start in (fit.params, 1.0 * (fit.params.index == "x")):
        assert loss(fit.params) <= minimize(loss, start).fun + 1e-7
