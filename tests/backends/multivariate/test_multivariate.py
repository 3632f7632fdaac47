"""Discriminants and components, against R and the numbers of ISLR."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support import close

import formulae as fm

R = json.loads(Path(__file__).with_name("multivariate.json").read_text())
CARS = fm.datasets.load("mtcars")
IRIS = fm.datasets.load("iris")
TERMS = "wt + hp + disp + qsec"
PRIOR = {"versicolor": 0.5, "setosa": 0.2, "virginica": 0.3}


@pytest.mark.parametrize("backend", ["lda", "qda"])
def test_posteriors(backend):
    fit = fm.fit("Species ~ .", IRIS, backend, prior=PRIOR)
    close(fit.predict(IRIS.iloc[[50, 70, 83, 133]]), R[backend])


def test_discriminants():
    fit = fm.lda("Species ~ .", IRIS, prior=[0.2, 0.5, 0.3]).fit()
    close(fit.scaling.abs(), np.abs(R["scaling"]))
    close(fit.explained, R["explained"])


def test_naive_bayes_with_a_level_that_a_class_lacks():
    close(fm.naive_bayes("gear ~ wt + C(cyl)", CARS).fit().predict(CARS[:6]), R["naive_bayes"])


def test_naive_bayes_of_one_factor_is_its_table():
    fit = fm.naive_bayes("am ~ C(cyl)", CARS).fit()
    close(fit.fittedvalues, CARS.groupby("cyl")["am"].transform("mean"))
    assert "Shares of C(cyl)" in str(fit)


def test_the_confusion_matrix_of_islr():
    default = fm.datasets.load("Default")
    labels = fm.lda("default ~ balance + student", default).fit().predict(kind="class")
    assert default.groupby([labels, "default"]).size().tolist() == [9644, 252, 23, 81]


@pytest.mark.parametrize("scale", [True, False])
def test_pca(scale):
    fit = fm.pca(f"~ {TERMS}", CARS, scale=scale).fit()
    r = R["pca"][str(scale)]
    signs = np.sign(fit.loadings.to_numpy()[0] * r["loadings"][0])
    close(fit.variances, r["variances"])
    close(fit.loadings * signs, r["loadings"])
    close(fit.predict(CARS[:3]) * signs, r["scores"])
    assert {x.get_text() for x in fit.plot("biplot").texts} >= {"wt", "qsec"}
    plt.close("all")


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("backend", ["pcr", "pls"])
def test_regression_on_components(backend, scale):
    r = R[backend][str(scale)]
    fit = fm.fit(f"mpg ~ {TERMS}", CARS, backend, scale=scale, folds="carb")
    close(fit.path["cv_rmse"][1:], r["cv_rmse"], 1e-7)
    close(fit.path["explained"][1:], r["explained"])
    assert fit.components == 1 + np.argmin(r["cv_rmse"])
    close(fit.plot_components().lines[0].get_ydata(), fit.path["cv_rmse"])
    plt.close("all")
    two = fm.fit(f"mpg ~ {TERMS}", CARS, backend, scale=scale, components=2)
    close(two.fittedvalues[:4], r["fitted"])


@pytest.mark.parametrize("backend", ["pcr", "pls"])
def test_all_the_components_are_least_squares(backend):
    fit = fm.fit(f"mpg ~ {TERMS} + I(wt + hp)", CARS, backend, components=5)
    close(fit.fittedvalues, fm.ols(f"mpg ~ {TERMS}", CARS).fit().fittedvalues)


@pytest.mark.parametrize("backend", ["lda", "qda", "naive_bayes", "pca", "pcr", "pls"])
def test_a_constant_is_left_out_and_the_fit_is_saved(backend, tmp_path):
    formula = {"pca": "", "pcr": "mpg", "pls": "mpg"}.get(backend, "am") + " ~ wt * I(hp + 1e6)"
    data = CARS.assign(one=0.1)
    with pytest.warns(fm.ModelWarning, match="left out: one"):
        fit = fm.fit(f"{formula} + one", data, backend)
    fit.save(tmp_path / "fit.json")
    loaded = fm.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    close(loaded.predict(data), fm.fit(formula, data, backend).predict(data), 1e-6, 1e-6)


@pytest.mark.parametrize(
    ("backend", "formula", "advice", "mended"),
    [
        ("lda", "cyl ~ wt + I(2 * cyl)", "fm.tree", ("C(cyl) ~ wt + I(2 * cyl)", "tree")),
        ("qda", "gear ~ wt + am", "fm.lda", ("gear ~ wt + am", "lda")),
        ("naive_bayes", "gear ~ wt + am", r"C\(\)", ("gear ~ wt + C(am)", "naive_bayes")),
        ("pca", "mpg ~ wt + hp", "fm.pcr", ("mpg ~ wt + hp", "pcr")),
        ("pls", "mpg ~ 0 + wt + hp", "intercept", ("mpg ~ wt + hp", "pls")),
    ],
)
def test_the_advice_of_a_refusal_works(backend, formula, advice, mended):
    with pytest.raises((fm.DataError, fm.FormulaError), match=advice):
        fm.fit(formula, CARS, backend)
    assert fm.fit(mended[0], CARS, mended[1]).nobs == len(CARS)


@pytest.mark.parametrize("prior", [[0.5, 0.5], [0.5, 0.5, 0.5], {"setosa": 1}, [np.nan] * 3])
def test_a_bad_prior_is_refused(prior):
    with pytest.raises(ValueError, match="add up to 1"):
        fm.lda("Species ~ .", IRIS, prior=prior)


@pytest.mark.parametrize(
    ("backend", "counts"),
    [("lda", [35, 35, 76, 106]), ("qda", [30, 20, 81, 121]), ("naive_bayes", [28, 20, 83, 121])],
)
def test_the_classification_lab_of_islr(backend, counts):
    market = fm.datasets.load("Smarket")
    test = market[market["Year"] == 2005]
    fit = fm.fit("Direction ~ Lag1 + Lag2", market.drop(test.index), backend)
    assert test.groupby([fit.predict(test, kind="class"), "Direction"]).size().tolist() == counts


def test_the_lab_of_islr_on_dimension_reduction():
    path = fm.pcr("Salary ~ .", fm.datasets.load("Hitters").dropna()).fit().path
    close(path["explained"][1:6], [0.3831, 0.6016, 0.7084, 0.7903, 0.8429], 0, 5e-5)
    close(path["rsquared"][1:6], [0.4063, 0.4158, 0.4217, 0.4322, 0.4490], 0, 5e-5)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_weights_weight_every_mean_and_covariance(unit):
    cars = fm.datasets.load("mtcars").assign(w=lambda d: unit * d["carb"])
    x = cars[["wt", "hp"]].to_numpy()
    w = cars["w"].to_numpy()

    def covariance(rows):
        return np.cov(x[rows].T, aweights=w[rows], ddof=0) / (1 - 1 / rows.sum())

    components = fm.pca("~ wt + hp", cars, weights="w", scale=False).fit()
    close(components.variances, np.linalg.eigvalsh(covariance(w > 0))[::-1])
    for method in (fm.pcr, fm.pls):
        fit = method("mpg ~ wt + hp", cars, weights="w", components=2).fit()
        close(fit.params, fm.wls("mpg ~ wt + hp", cars, weights="w").fit().params)
    classes = [cars["am"].to_numpy() == k for k in (0, 1)]
    pooled = sum(covariance(k) * (1 - 1 / k.sum()) * w[k].sum() for k in classes) / w.sum()
    covariances = {
        fm.lda: lambda _: pooled * 32 / 30,
        fm.qda: covariance,
        fm.naive_bayes: lambda k: np.diag(covariance(k).diagonal()),
    }
    for method, of in covariances.items():
        normals = (multivariate_normal(np.average(x[k], 0, w[k]), of(k)) for k in classes)
        joint = [w[k].sum() * own.pdf(x) for k, own in zip(classes, normals, strict=True)]
        close(method("am ~ wt + hp", cars, weights="w").fit().predict(), joint[1] / sum(joint))
