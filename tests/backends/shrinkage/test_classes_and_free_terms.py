"""Multinomial fits and unpenalised terms, against glmnet and the optimality conditions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from support import close, stored

import formulae as fm

ANSWERS = stored(__file__, "penalty_answers")
STORES = fm.datasets.load("Carseats").assign(
    quarter=lambda x: np.digitize(x["Sales"], [5, 7.5, 10]), fold=np.arange(1, 401) % 4
)
SHELVES = "ShelveLoc ~ Sales + Price + Age + Urban + Population"
SHAPES = {"tall": (600, 5, 3), "wide": (30, 130, 2), "many levels": (500, 3, 45)}
each_case = pytest.mark.parametrize("r", ANSWERS.values(), ids=ANSWERS)
pytestmark = pytest.mark.filterwarnings("ignore:The cross-validated error was still falling")


def fitted(r, **options):
    options |= {name: r.get(name) for name in ("l1_ratio", "weights", "unpenalised")}
    family = r.get("family", "multinomial")
    return fm.elastic_net(r["formula"], STORES, family=family, **options).fit()


@each_case
def test_glmnets_coefficients(r):
    fit = fitted(r, penalty=r["penalty"])
    close(fit.params, r["params"], rtol=1e-5, atol=1e-12)
    close(fit.deviance_explained, r["deviance_explained"], rtol=1e-6)
    if r["l1_ratio"]:
        close(fit.path.index[0], r["largest"], rtol=1e-5)


@each_case
def test_glmnets_cross_validation(r):
    fit = fitted(r, penalty=r["grid"], folds="fold")
    close(fit.cv["error"], r["error"], rtol=1e-4)
    close(fit.cv["se"], r["se"], rtol=5e-3)


def simulate(shape, family):
    rng = np.random.default_rng(1)
    rows, columns, levels = SHAPES[shape]
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    latent = x[:, 0] - x[:, 2] + 2 * rng.normal(size=rows)
    classes = latent.argsort().argsort() * 4 // rows
    y = {"gaussian": latent, "binomial": classes // 2}.get(family, classes)
    data = pd.DataFrame(x * 10.0 ** rng.integers(-2, 3, columns)).add_prefix("x")
    right = " + ".join([*data, "C(g)"])
    return data.assign(y=y, g=np.arange(rows) % levels, w=rng.uniform(1, 3, rows)), right


def assert_optimal(params, data, x, family, penalty, l1_ratio, tolerance):
    w = data["w"].to_numpy() / data["w"].sum()
    y = data["y"].to_numpy()
    coef = params.to_numpy().reshape(-1, x.shape[1])
    eta = coef @ x.to_numpy().T
    if family == "multinomial":
        resid = (y == np.arange(4)[:, None]) - softmax(eta, axis=0)
    else:
        resid = y - {"gaussian": np.positive, "binomial": expit, "poisson": np.exp}[family](eta)
    spreads = np.sqrt(w @ (x - w @ x) ** 2).to_numpy()
    sizes = penalty * ~x.columns.isin(["Intercept", "x1", "x2"]) * np.ones_like(coef)
    slope = (w * resid) @ x.to_numpy() / np.where(x.columns == "Intercept", 1, spreads)
    slope -= sizes * (1 - l1_ratio) * coef * spreads
    breach = np.abs(slope - sizes * l1_ratio * np.sign(coef)) - sizes * l1_ratio * (coef == 0)
    assert breach.max() < tolerance


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("start", ["", "0 + "])
def test_the_optimality_conditions(shape, family, l1_ratio, start):
    data, right = simulate(shape, family)
    options = {"family": family, "l1_ratio": l1_ratio, "weights": "w", "unpenalised": ["x1", "x2"]}
    grid = [0.2, 0.05, 0.01]
    fit = fm.elastic_net(f"y ~ {start}{right}", data, penalty=grid, folds=3, **options).fit()
    x = fm.design_matrix(f"~ {start}{right}", data).frame
    assert_optimal(fit.params, data, x, family, fit.penalty, l1_ratio, 1e-7)
    for penalty, params in fit.path.iterrows():
        assert_optimal(params, data, x, family, penalty, l1_ratio, 1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_degrees_of_freedom_count_free_columns_whole(shape):
    data, right = simulate(shape, "gaussian")
    fit = fm.ridge(f"y ~ {right}", data, penalty=0.5, unpenalised=["x0", "x1"]).fit()
    x = np.asarray(fm.design_matrix(f"~ {right}", data))[:, 1:]
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    ridge = np.diag(len(z) * 0.5 * ~fit.params.index[1:].isin(["x0", "x1"]))
    close(fit.df_model, np.trace(np.linalg.solve(z.T @ z + ridge, z.T @ z)))


def test_a_huge_penalty_leaves_the_fit_of_the_unpenalised_terms():
    fit = fm.lasso(SHELVES, STORES, family="multinomial", penalty=9, unpenalised="Sales").fit()
    plain = fm.mnlogit("ShelveLoc ~ Sales", STORES).fit()
    close(fit.predict(STORES[["Sales"]]), plain.predict(STORES))
    close(fit.refit().params, plain.params)
    close(
        [fit.df_model, fit.df_resid, fit.null_deviance, fit.auc()],
        [plain.df_model, plain.df_resid, plain.null_deviance, plain.auc()],
    )
    assert fit.confusion_matrix().equals(plain.confusion_matrix())
    assert fit.predict(kind="class").equals(plain.predict(kind="class"))


def test_classes_on_dask_and_from_a_file(tmp_path):
    options = {"family": "multinomial", "unpenalised": ["Urban"], "folds": 3}
    fit = fm.lasso(SHELVES, STORES, **options).fit()
    lazy = fm.lasso(SHELVES, dd.from_pandas(STORES, npartitions=3), **options).fit()
    close(lazy.cv, fit.cv, rtol=1e-6)
    close(lazy.params, fit.params, rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    loaded = fm.load(tmp_path / "fit.json")
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.path.equals(fit.path)
    close(loaded.predict(STORES), fit.fittedvalues)
    assert "Good: Sales" in [x.get_text() for x in loaded.plot("path").get_legend().get_texts()]


def test_random_folds_share_out_a_rare_class():
    data = STORES.assign(y=np.where(STORES.index < 2, 2, STORES.index % 2))
    for seed in range(8):
        options = {"family": "multinomial", "penalty": [0.1, 0.05], "folds": 2, "seed": seed}
        assert np.isfinite(fm.lasso("y ~ Sales + Age", data, **options).fit().cv["error"]).all()
    with pytest.raises(fm.DataError, match="is never 2"):
        fm.lasso("y ~ Sales + Age", data[1:], family="multinomial").fit()
    assert fm.lasso("y ~ Sales + Age", data[1:], family="multinomial", penalty=0.1).fit().converged


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Sales ~ Price + Age", {"unpenalised": "price"}, "Did you mean `Price`"),
        ("Sales ~ Price + Age", {"unpenalised": ["Price", "Age"]}, "no term to shrink"),
        ("Sales ~ Price + Age", {"unpenalised": [0]}, "names of terms"),
        ("Sales ~ Price + Age", {"family": "multinomial"}, "lasso takes classes"),
        (SHELVES, {}, 'family="multinomial"'),
        (SHELVES, {"family": "binomial"}, 'family="multinomial"'),
        (SHELVES + " + offset(Income)", {"family": "multinomial"}, "no offset"),
        ("quarter ~ Sales + Age", {"family": "multinomial", "unpenalised": "Sales"}, "infinite"),
        ("I(Age > 50) ~ Sales + Age", {"family": "binomial", "unpenalised": "Age"}, "infinite"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fm.lasso(formula, STORES, **options).fit()


def test_collinear_unpenalised_terms_warn():
    data = STORES.assign(months=12 * STORES["Age"])
    with pytest.warns(fm.ModelWarning, match="unpenalised columns are collinear"):
        fm.ridge("Sales ~ Price + Age + months", data, unpenalised=["Age", "months"]).fit()
