"""Fits are checked against the conditions that define them, by dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import close

import formulae as fm

MEANS = {"gaussian": np.positive, "binomial": expit, "poisson": np.exp}
SHAPES = {"tall": (150, 6, 3), "wide": (25, 70, 3), "many levels": (400, 3, 60)}
COLLINEAR = "ignore:The columns that were kept are collinear"


def simulate(shape, family, seed=0):
    rng, (rows, columns, levels) = np.random.default_rng(seed), SHAPES[shape]
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    codes, offset = rng.permutation(rows) % levels, rng.normal(size=rows) / 4
    mean = MEANS[family](
        0.7 * x[:, 0] - 0.5 * x[:, 1] + rng.normal(size=levels)[codes] / 2 + offset
    )
    draw = {
        "gaussian": rng.normal,
        "binomial": lambda p: rng.binomial(1, p),
        "poisson": rng.poisson,
    }
    data = pd.DataFrame(x * 10.0 ** rng.integers(-3, 4, columns) + 5).add_prefix("x")
    right = " + ".join([*data, "C(g)"])
    extras = {"g": codes, "o": offset, "w": rng.uniform(0.5, 3, rows), "fold": np.arange(rows) % 3}
    return data.assign(y=draw[family](mean), **extras), right


def assert_optimal(params, data, right, family, penalty, l1_ratio, tolerance=1e-7):
    x = np.asarray(fm.design_matrix(f"~ {right}", data))
    coef, w = params.to_numpy(), data["w"].to_numpy() / data["w"].sum()
    spreads = np.sqrt(w @ (x - w @ x) ** 2)
    resid = w * (data["y"] - MEANS[family](x @ coef + data["o"])).to_numpy()
    if "Intercept" in params:
        assert abs(resid.sum()) < tolerance
        x, coef, spreads = x[:, 1:] - w @ x[:, 1:], coef[1:], spreads[1:]
    slope = resid @ x / spreads - penalty * (1 - l1_ratio) * coef * spreads
    close(slope[coef != 0], penalty * l1_ratio * np.sign(coef[coef != 0]), atol=tolerance)
    assert (np.abs(slope[coef == 0]) <= penalty * l1_ratio + tolerance).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("start", ["", "0 + "])
def test_a_given_penalty(shape, family, l1_ratio, start):
    data, right = simulate(shape, family)
    if start:
        data = data.assign(**{x: data[x] - 5 for x in data.filter(like="x")})
    for penalty in (0.1, 0.002):
        options = {"family": family, "l1_ratio": l1_ratio, "weights": "w", "penalty": penalty}
        fit = fm.elastic_net(f"y ~ {start}{right} + offset(o)", data, **options).fit()
        assert_optimal(fit.params, data, start + right, family, penalty, l1_ratio)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
def test_cross_validation_equals_fitting_each_training_set(shape, family, l1_ratio, monkeypatch):
    if l1_ratio == 0.4:  # the rows then stream past, as many would
        monkeypatch.setattr("formulae.numerics.penalised.training_sets._FEW_VALUES", 0)
    data, right = simulate(shape, family)
    data["g"] = data.index // 3 % SHAPES[shape][2]  # so that every training set has every level
    formula, grid = f"y ~ {right} + offset(o)", [0.3, 0.1, 0.03]
    options = {"family": family, "l1_ratio": l1_ratio, "weights": "w"}
    fit = fm.elastic_net(formula, data, penalty=grid, folds="fold", **options).fit()
    losses = np.zeros(len(grid))
    for _, held in data.groupby("fold"):
        for place, penalty in enumerate(grid):
            own = fm.elastic_net(formula, data.drop(held.index), penalty=penalty, **options).fit()
            losses[place] += held["w"] @ deviances(family, held["y"], own.predict(held))
    close(fit.cv["error"], losses / data["w"].sum(), rtol=1e-8 if family == "gaussian" else 1e-3)
    assert_optimal(fit.params, data, right, family, fit.penalty, l1_ratio)
    for penalty, params in fit.path.iterrows():
        assert_optimal(params, data, right, family, penalty, l1_ratio, tolerance=1e-3)


def deviances(family, y, mu):
    if family == "binomial":
        return -2 * np.log(np.where(y, mu, 1 - mu))
    return (y - mu) ** 2 if family == "gaussian" else 2 * (y * np.log(y.clip(1) / mu) - y + mu)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix(shape, l1_ratio):
    data, right = simulate(shape, "gaussian")
    fit = fm.elastic_net(f"y ~ {right}", data, l1_ratio=l1_ratio, penalty=0.05).fit()
    x = np.asarray(fm.design_matrix(f"~ {right}", data))[:, fit.params != 0][:, 1:]
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    ridge = len(z) * 0.05 * (1 - l1_ratio) * np.eye(z.shape[1])
    close(fit.df_model, np.trace(np.linalg.solve(z.T @ z + ridge, z.T @ z)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.filterwarnings(COLLINEAR)
def test_the_whole_path_with_aliased_columns(shape):
    data, right = simulate(shape, "gaussian")
    right += " + I(-2 * x0) + I(x0 / x0.std() + x1 / x1.std()) + I(g == 1)"
    fit = fm.lasso(f"y ~ {right} + offset(o)", data, weights="w", folds=3).fit()
    for penalty, params in fit.path[::9].iterrows():
        assert_optimal(params, data, right, "gaussian", penalty, 1)
