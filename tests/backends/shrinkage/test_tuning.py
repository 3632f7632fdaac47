"""The scale of a basis, the depth of the path, and folds of rows that have copies."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import close

import formulae as fm

BACKENDS = [fm.ridge, fm.lasso, fm.elastic_net]


@pytest.mark.parametrize("basis", ["rbf(wt)", "bs(wt, df=4)", "ns(wt, df=4)", "cr(wt, df=4)"])
@pytest.mark.parametrize("crossed", [False, True])
def test_a_basis_shares_the_mean_variance_of_its_columns(cars, basis, crossed):
    right = f"hp + {basis} {'*' if crossed else '+'} C(cyl)"
    x = fm.design_matrix(f"~ {right}", cars).frame.iloc[:, 1:]
    blocks = x.columns.str.replace(r"\[\d+\]", "", regex=True)
    scales = x.var(ddof=0).groupby(blocks).transform("mean").to_numpy()
    z = (x - x.mean()).to_numpy()
    expected = np.linalg.solve(z.T @ z + 32 * 0.3 * np.diag(scales), z.T @ cars.mpg)
    close(fm.ridge(f"mpg ~ {right}", cars, penalty=0.3).fit().params[1:], expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("centers", [10, 30])
def test_bumps_in_a_gap_stay_low(backend, centers):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 60), rng.uniform(7, 10, 60)]
    data = {"x": x, "y": np.sin(x) + rng.normal(0, 0.2, 120)}
    fit = backend(f"y ~ rbf(x, centers={centers})", data).fit()
    assert fit.predict({"x": np.linspace(3, 7, 40)}).abs().max() < 2


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("degree", [2, 3])
def test_the_path_reaches_a_polynomial_in_the_year(backend, family, degree):
    rng = np.random.default_rng(0)
    year = np.arange(1990.0, 2021).repeat(8)
    signal = 1.5 * np.polynomial.Legendre.basis(degree)((year - 2005) / 15) + (year - 2005) / 50
    y = {
        "gaussian": rng.normal(signal),
        "binomial": rng.binomial(1, expit(2 * signal)),
        "poisson": rng.poisson(np.exp(signal)),
    }[family]
    data = {"year": year, "y": y}
    fit = backend(f"y ~ poly(year, {degree}, raw=True)", data, family=family).fit()
    close(
        fit.deviance, fm.glm(f"y ~ poly(year, {degree})", data, family=family).fit().deviance, 0.02
    )


def test_an_extended_path_equals_the_same_penalties_given(cars):
    formula = "mpg ~ I(wt + 500) + I((wt + 500)**2)"
    cv = fm.ridge(formula, cars, hierarchy="off").fit().cv
    assert len(cv) > 100
    close(cv, fm.ridge(formula, cars, hierarchy="off", penalty=cv.index).fit().cv, rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_copies_do_not_leak_across_folds(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(50, 80))).add_prefix("x")
    data["y"] = rng.normal(size=50) if family == "gaussian" else rng.binomial(1, 0.5, 50)
    fit = fm.ridge(
        "y ~ .", data.loc[data.index.repeat(rng.integers(1, 5, 50))], family=family
    ).fit()
    assert fit.cv["error"].min() > 0.8 * fit.cv["error"].iloc[0]


def test_rows_that_agree_by_chance_are_dealt_singly():
    rng = np.random.default_rng(0)
    dose = np.arange(12.0).repeat(40)
    data = {"dose": dose, "y": rng.binomial(1, expit(dose / 3 - 2))}
    apart = data | {"dose": dose + 1e-11 * np.arange(480)}
    close(*(fm.lasso("y ~ dose", x, family="binomial").fit().cv for x in (data, apart)), rtol=1e-4)
