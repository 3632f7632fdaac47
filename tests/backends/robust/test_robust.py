"""Quantile and robust regression, against R, a linear program and their own definitions."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from support import close

import formulae as fm
from formulae.errors import muted
from formulae.numerics.robust import quantile

R = json.loads(Path(__file__).with_name("robust.json").read_text())
NORMS = json.loads(Path(__file__).with_name("norms.json").read_text())
CARS = fm.datasets.load("mtcars")


def simulated(seed, n):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 5, n) / 10 if seed % 2 else rng.normal(size=n)
    responses = (rng.poisson(2, n), x + rng.standard_cauchy(n), rng.normal(size=n).clip(0.5))
    groups = rng.choice(list("abcd"), n, p=[0.5, 0.3, 0.199, 0.001])
    return pd.DataFrame({"x": x, "g": groups, "y": responses[seed % 3]})


@pytest.mark.parametrize(("key", "weights"), [("quantreg", None), ("quantreg_weighted", "drat")])
def test_quantreg_has_the_numbers_of_rq(key, weights):
    fit = fm.quantreg("mpg ~ wt + qsec", CARS, weights=weights).fit(q=0.4)
    close(fit.params, R[key]["params"])
    close(fit.bse, R[key]["bse"], 1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_the_loss_is_that_of_a_linear_program(seed):
    data = simulated(seed, 40 if seed < 6 else 1_300)
    q = (0.5, 0.1, 0.75, 0.95)[seed % 4]
    with muted():
        fit = fm.quantreg("y ~ x + g", data, q=q).fit()
        other = fit.update(data=data[::-1])
    x = fm.design_matrix("y ~ x + g", data).frame.to_numpy()
    dual = linprog(-data["y"], A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(q - 1, q))
    assert fit.converged
    close(fit.resid @ (q - (fit.resid < 0)), -dual.fun)
    close(other.params, fit.params, 1e-8, 1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_preprocessing_changes_nothing(seed, monkeypatch):
    model = fm.quantreg("y ~ x + g", simulated(seed, 8_000), q=0.8)
    with muted():
        fit = model.fit()
        monkeypatch.setattr(quantile, "_MANY_ROWS", np.inf)
        close(fit.tidy()[["estimate", "se"]], model.fit().tidy()[["estimate", "se"]], 1e-6, 1e-10)


@pytest.mark.parametrize("n", [20, 21])
def test_a_median_between_two_rows_is_not_unique(n):
    fit = fm.quantreg("y ~ 1", {"y": np.arange(n) ** 2}).fit()
    close(fit.params, [((n - 1) // 2) ** 2])
    assert ("not unique" in str(fit)) == (n % 2 == 0)


def test_a_level_without_spread_has_no_error():
    data = pd.DataFrame({"g": ["a", "b", "c"] * 41, "y": np.sin(np.arange(123.0))})
    data.loc[data["g"] == "c", "y"] = 2.0
    with pytest.warns(fm.ModelWarning, match="no standard error for g.*c"):
        fit = fm.quantreg("y ~ g", data).fit()
    assert fit.bse.isna().tolist() == [False, False, True]


def test_clusters_of_copies_give_the_errors_of_the_originals():
    data = simulated(4, 3_001).assign(id=range(3_001))
    once = fm.quantreg("y ~ x", data).fit(cov_type="HC0")
    close(once.bse, once.model.fit().bse, 0.1)
    copies = fm.quantreg("y ~ x", pd.concat([data] * 4)).fit(cov_type="cluster", groups="id")
    close(copies.bse, once.bse, 0.15)


def test_several_quantiles():
    fits = fm.quantreg("mpg ~ wt", CARS, q=[0.7, 0.3]).fit()
    alone = fm.quantreg("mpg ~ wt", CARS, q=0.3).fit()
    close(fits.tidy().loc[0.3], alone.tidy())
    close(fits.predict(CARS)[0.3], alone.predict(CARS))
    assert fits.glance()["q"].tolist() == [0.3, 0.7]
    close(fits.plot().axes[1].lines[0].get_ydata(), fits.params[:, "wt"])
    plt.close("all")
    assert "0.7" in str(fm.regression_table(fits))
    with pytest.raises(AttributeError, match=r"fit\[0.3\]"):
        fits.marginal_effects()
    close(fits[0.3].marginal_effects().frame["estimate"], [alone.params["wt"]])


@pytest.mark.parametrize(("key", "weights"), [("huber", None), ("huber_weighted", "carb")])
def test_huber_has_the_numbers_of_mass(key, weights):
    fit = fm.rlm("mpg ~ wt + hp", CARS, weights=weights).fit()
    close(fit.params, R[key]["params"], 1e-6)
    close(fit.bse, R[key]["bse"], 1e-6)
    close(fit.augment()["robust_weight"], R[key]["weights"], 1e-6)


def test_hubers_sandwich():
    close(fm.rlm("mpg ~ wt + hp", CARS).fit("HC0").bse, R["huber_hc0"], 1e-6)


def test_mm_has_the_numbers_of_mass():
    fit = fm.rlm("mpg ~ wt + hp", CARS, method="mm").fit()
    close(fit.params, R["mm"]["params"], 1e-3)  # R stops refining the scale early
    close(fit.bse, R["mm"]["bse"], 1e-3)


@pytest.mark.parametrize("distance", [10, 1e5])
def test_mm_resists_bad_leverage_points(distance):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    y = 2 * x + noise / 4
    x[:70] += distance
    fit = fm.rlm("y ~ x", {"x": x, "y": y}, method="mm").fit("HC1")
    close(fit.params, [0, 2], 0, 0.1)
    assert not fit.augment()["robust_weight"][:70].any()


@pytest.mark.parametrize("method", ["huber", "mm"])
def test_an_exact_fit_of_most_rows_has_no_errors(method):
    x = np.arange(30.0)
    with pytest.warns(fm.ModelWarning, match="fitted exactly"):
        fit = fm.rlm("y ~ x", {"x": x, "y": 1 + 2 * x + 9 * (x == 12)}, method=method).fit()
    close(fit.params, [1, 2])
    assert fit.bse.isna().all()


def test_a_search_that_is_cut_short_gives_no_tests():
    with pytest.warns(fm.ModelWarning, match="maxiter"):
        assert fm.rlm("mpg ~ wt", CARS).fit("HC1", maxiter=1).pvalues.isna().all()


@pytest.mark.parametrize(
    ("backend", "options"), [("quantreg", {}), ("rlm", {}), ("rlm", {"method": "mm"})]
)
@pytest.mark.parametrize(
    ("level", "rows", "outliers"), [("a", 5, 5), ("z", 1, 1), ("z", 3, 1), ("z", 3, 2), ("A", 1, 1)]
)
def test_the_size_of_an_outlier_changes_nothing(backend, options, level, rows, outliers):
    data = simulated(4, 101).assign(g=[level] * rows + ["a", "b"] * 48 + ["a"] * (5 - rows))

    def slope(outlier):
        data.loc[: outliers - 1, "y"] = outlier
        with muted():
            fit = fm.fit("y ~ x + g", data, backend, **options)
        assert ("coefficients cancel" in str(fit)) == (level == "A" and outlier > 1e12)
        return fit.params["x"], fit.bse["x"]

    close(slope(1e14 if rows == 1 else 1e37), slope(1e4), 1e-4)


def test_mm_rejects_a_missing_value_code_in_a_predictor():
    data = simulated(4, 101)
    fits = []
    for code in (999, 999_999_999_999):
        data.loc[0, "x"] = code
        with pytest.warns(fm.ModelWarning, match='those of x far too small.*"HC1"'):
            fits.append(fm.rlm("y ~ x", data, method="mm").fit().model.fit("HC1"))
    close(fits[1].tidy(), fits[0].tidy(), 1e-4)
    close(fits[1].bse, fits[1].update(data=data[1:]).bse, 0.1)


@pytest.mark.parametrize("norm", NORMS)
def test_each_psi_has_the_numbers_of_statsmodels(norm, tmp_path):
    theirs = NORMS[norm]
    given = type(norm, (), theirs["tuning"])()
    fit = fm.rlm("mpg ~ wt + hp", CARS, M=given).fit()
    close([fit.params, fit.bse], [theirs["params"], theirs["bse"]], 2e-3)
    fit.save(tmp_path / "fit.json")
    assert str(fm.load(tmp_path / "fit.json")) == str(fit)


@pytest.mark.parametrize(("cov_type", "lags"), [("cluster", None), ("HAC", 3), ("DK", 3)])
def test_the_sandwiches_of_a_quantile_by_dense_algebra(cov_type, lags):
    data = simulated(4, 301).assign(t=np.arange(301) % 20, w=1 + np.arange(301) % 3)
    width = 0.11429506851020327  # quantreg::bandwidth.rq(0.3, 301)
    model = fm.quantreg("y ~ x", data, weights="w")
    below, fit, above = (model.fit(q) for q in (0.3 - width, 0.3, 0.3 + width))
    x = np.column_stack((data["w"], data["w"] * data["x"]))
    spacing = x @ (above.params - below.params)
    bread = np.linalg.inv(x.T * (2 * width / spacing).clip(0) @ x)
    scores = x * (0.3 - (fit.resid.to_numpy() < -1e-9))[:, None] @ bread
    times = np.arange(301) if cov_type == "HAC" else data["t"].to_numpy()
    kernel = (1 - np.abs(times - times[:, None]) / (1 + (lags or 0))).clip(0)
    groups, factor = (None, 1) if cov_type == "HAC" else ("t", 20 / 19)
    found = model.fit(0.3, cov_type, groups=groups, maxlags=lags)
    close(found.cov_params(), factor * scores.T @ kernel @ scores, 1e-6)


def test_the_rounding_of_a_neighbouring_fit_is_no_density():
    # The medians are zero, and only level b's quantile rises just above them.
    data = pd.DataFrame({"g": np.repeat(list("abc"), 100), "x": np.arange(300) % 5, "y": 0.0})
    data.loc[[*range(20), *range(100, 147), *range(200, 210)], "y"] = 1
    with pytest.warns(fm.ModelWarning, match="no standard error"):
        assert fm.quantreg("y ~ x * g", data).fit().bse.isna().all()
