import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

WIDTHS = {"wt": 0.6, "hp": 50}


def gaussian(a, b):
    return np.exp(-((a[:, None] - b[None]) ** 2).sum(axis=2) / 2)


def standardised(frame):
    return ((frame - frame.mean()) / frame.std(ddof=0)).to_numpy()


@pytest.mark.parametrize("degree", [0, 1])
def test_kernel_smooth_equals_brute_force(cars, degree):
    x, y, w = (cars[list(WIDTHS)] / WIDTHS).to_numpy(), cars.mpg.to_numpy(), cars.gear.to_numpy()

    def operator(i, weights):
        design = np.column_stack((np.ones(32), x - x[i]))[:, : 1 + 2 * degree]
        weighted = design.T * gaussian(x[[i]], x) * weights
        return np.linalg.solve(weighted @ design, weighted)[0]

    smoother = np.array([operator(i, w) for i in range(32)])
    left_out = np.array([operator(i, w * (np.arange(32) != i)) @ y for i in range(32)])
    model = fm.kernel_smooth("mpg ~ wt + hp", cars, bandwidth=WIDTHS, degree=degree, weights="gear")
    fit = model.fit()
    at = fit.predict(cars, "confidence")
    close(at.fit, smoother @ y)
    close(at.se, fit.sigma * np.sqrt(smoother**2 @ (1 / w)))
    close(fit.augment().leverage, smoother.diagonal())
    close(fit.cv_rmse, np.sqrt(np.average((y - left_out) ** 2, weights=w)), rtol=1e-6)


def test_far_from_the_data_the_mean_is_the_nearest_row():
    fit = fm.kernel_smooth("y ~ x", {"x": [0, 0.1, 9], "y": [1, 2, 5]}, bandwidth=0.05, degree=0)
    close(fit.fit().predict({"x": [4, 5]}), [2, 5])


def test_bandwidths_ignore_an_idle_column_and_a_far_row():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.append(rng.uniform(0, 6, 299), 500), "z": rng.uniform(0, 6, 300)})
    data["y"] = np.sin(2 * data.x) + rng.normal(0, 0.2, 300)
    bandwidth = fm.kernel_smooth("y ~ x + z", data).fit().bandwidth
    assert bandwidth["x"] < 0.3
    assert bandwidth["z"] > 1.5


def test_kernel_ridge_equals_the_dual_solution(cars):
    fit = fm.kernel_ridge("mpg ~ wt + hp", cars, width=1.5, penalty=0.01, weights="gear").fit()
    x, y, w = standardised(cars[["wt", "hp"]]) / 1.5, cars.mpg.to_numpy(), cars.gear.to_numpy()
    kernel, ridge, ones = gaussian(x, x), 0.01 * w.sum(), np.ones((32, 1))
    inverse = np.linalg.inv(np.block([[kernel + np.diag(ridge / w), ones], [ones.T, 0]]))
    hat = (np.hstack((kernel, ones)) @ inverse)[:, :32]
    close(fit.fittedvalues, hat @ y)
    close(fit.edf, hat.trace())
    close(fit.predict(cars, "confidence").se, fit.sigma * np.sqrt(hat.diagonal() / w))
    left_out = (y - hat @ y) / (1 - hat.diagonal())
    close(fit.cv_rmse, np.sqrt(np.average(left_out**2, weights=w)))
    assert "low-rank" not in str(fit)


def test_a_low_rank_fit_is_near_the_exact_one_and_says_so():
    data = fm.datasets.load("Auto")
    exact, rough = (fm.kernel_ridge("mpg ~ weight + year", data, rank=r).fit() for r in (1000, 60))
    at = exact.predict(interval="confidence")
    assert (np.abs(rough.fittedvalues - at.fit) < at.se / 2).all()
    assert "low-rank" in str(rough)


@pytest.mark.parametrize("backend", ["kernel_smooth", "kernel_ridge"])
def test_defaults_take_factors_and_ignore_units_and_row_order(backend):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 6, 240), "g": rng.choice(list("abc"), 240)})
    truth = np.sin(data.x) * data.g.map({"a": 1, "b": -1, "c": 0})
    data["y"] = truth + rng.normal(0, 0.2, 240)
    fit = fm.fit("y ~ x + g", data, backend)
    assert np.std(fit.fittedvalues - truth) < 0.1
    other = fm.fit("y ~ x + g", data.assign(x=1e6 + 60 * data.x, y=data.y / 1e9)[::-1], backend)
    close(other.fittedvalues[::-1] * 1e9, fit.fittedvalues, atol=1e-6)


def test_rbf_columns(cars):
    given = fm.design_matrix("~ 0 + rbf(wt, hp, centers=[[2, 90], [4, 200]], width=[1, 50])", cars)
    points = cars[["wt", "hp"]].to_numpy() / [1, 50]
    close(given.frame, gaussian(points, np.array([[2, 1.8], [4, 4]])))
    even = fm.design_matrix("~ 0 + rbf(x, centers=3)", {"x": [0, 1, 4]}).replay({"x": [3]})
    close(even.frame, gaussian(np.array([[1.5]]), np.arange(3)[:, None]))


def test_rbf_defaults_bend_in_any_units():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-2, 2, (2, 500))
    data = pd.DataFrame({"a": 1.7e9 + a, "b": b / 1e6, "y": a * b + rng.normal(0, 0.1, 500)})
    assert np.std(fm.ridge("y ~ rbf(a, b)", data).fit().fittedvalues - a * b) < 0.15


@pytest.mark.parametrize(
    ("backend", "formula", "options", "message"),
    [
        ("kernel_ridge", "mpg ~ wt", {"rank": 10**6}, "from 2 to 5000"),
        ("kernel_ridge", "mpg ~ wt", {"width": 0}, "number above zero"),
        ("kernel_smooth", "mpg ~ wt + qsec", {"bandwidth": {"wt": 1}}, "lacks 'qsec'"),
        ("kernel_smooth", "mpg ~ wt", {"bandwidth": -1}, "number above zero"),
        ("ols", "mpg ~ rbf(wt, 5)", {}, "centers= and width= by name"),
        ("ols", "mpg ~ rbf(wt, width=[1, 2])", {}, "one for each column"),
    ],
)
def test_refusals(cars, backend, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fm.fit(formula, cars, backend, **options)


def test_a_bandwidth_in_large_units_does_not_blur_a_factor():
    cars = fm.datasets.load("mtcars")
    pounds = cars.assign(wt=1000 * cars["wt"])
    expected = fm.kernel_smooth("mpg ~ wt + C(cyl)", cars, bandwidth=0.5).fit().fittedvalues
    for bandwidth in (500, {"wt": 500}, {"wt": 500, "C(cyl)": 0.45}):
        fit = fm.kernel_smooth("mpg ~ wt + C(cyl)", pounds, bandwidth=bandwidth).fit()
        close(fit.fittedvalues, expected)
    with pytest.raises(ValueError, match="names `cly`"):
        fm.kernel_smooth("mpg ~ wt + C(cyl)", cars, bandwidth={"wt": 1, "cly": 1})


@pytest.mark.parametrize("backend", ["kernel_smooth", "loess"])
def test_a_long_tail_and_a_wild_value_are_fitted_exactly(backend):
    rng = np.random.default_rng(0)
    x = np.append(rng.lognormal(0, 2, 3_000), 1e9)
    data = {"x": x, "y": np.tanh(x) + rng.normal(size=len(x))}
    width = {"bandwidth": 0.3} if backend == "kernel_smooth" else {}
    rough, exact = (
        fm.fit("y ~ x", data, backend, surface=surface, **width).predict(interval="confidence")
        for surface in ("interpolate", "direct")
    )
    assert not rough["fit"].equals(exact["fit"])
    assert ((rough["fit"] - exact["fit"]).abs() <= 0.1 * exact["se"]).all()
