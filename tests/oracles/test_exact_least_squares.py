"""Least squares against exact rational arithmetic, on random ill-conditioned designs.

The reference takes each number as the float64 that it is, and multiplies them exactly in an
interaction. FORMULAE_TEST_SCALE multiplies the number of designs.
"""

import os
from fractions import Fraction
from functools import reduce
from math import lcm
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.numerics.data import design as blocked

DESIGNS = 44 * int(os.environ.get("FORMULAE_TEST_SCALE", "1"))
CUBIC = "(year + I(year**2) + I(year**3))"
# No change of origin both keeps these models and makes them well conditioned.
UNCENTRED = ["t + t:g", "0 + t + u + x", "0 + one + t + x", "(x + near) * g"]
FORMULAS = [
    *UNCENTRED,
    "t * g",
    "t * x",
    "t * u",
    "t * u * h",
    "t * g + u * h",
    "t * g * h",
    "g + g:t",
    "C(g, Sum) + C(g, Sum):t",
    "C(g, Helmert) * t",
    "0 + g * t",
    "0 + g + g:t",
    "0 + t + g + x",
    f"{CUBIC} * g",
    f"{CUBIC} * x",
    f"x + h * {CUBIC} + g",
    f"0 + g + {CUBIC}",
    "poly(year, 2, raw=True) * g + t",
    "drift * g",
]
fractions = np.vectorize(Fraction, otypes=[object])


def draw(rng):
    """Columns at random origins and in random units, with a response that is mostly noise."""
    n = int(rng.integers(70, 130))

    def far(origins):
        values = rng.integers(0, 11, n) if rng.random() < 0.5 else rng.uniform(0, 10, n)
        return (rng.choice(origins) + values) * rng.choice([1, 1, 1e-6, 1e3])

    data = pd.DataFrame({"t": far([2010, 1e6, 1.7e9, -1.7e10]), "u": far([0, 2010, 1.7e9])})
    data["year"] = 2000 + rng.uniform(0, 20, n).round(rng.choice([0, 8]))
    data["x"] = rng.normal(size=n)
    data["near"] = data.x + 10 ** -rng.uniform(3, 7) * rng.normal(size=n)
    cells = rng.permutation(n)
    data["g"] = pd.Categorical(cells // 2 % rng.integers(2, 7))
    data["h"] = pd.Categorical(cells % 2)
    data["drift"] = 1.7e9 + 10 ** rng.uniform(2, 6) * data.g.cat.codes + rng.normal(size=n)
    data["one"] = 1.0
    data["w"] = 10 ** rng.uniform(-1, 1, n)
    data["y"] = rng.choice([0, 0, 1e6, 1e11]) + rng.choice([0, 3]) * data.x + rng.normal(size=n)
    return data


def exact_columns(design):
    """The design as fractions."""
    matrix = np.empty((design.n_rows, design.n_columns), object)
    for strip in design.subterms:
        coded = np.ones((1, 1)) if strip.coding is None else strip.coding.matrix()[strip.cells]
        numbers = (fractions(values)[:, None] for values in strip.numbers)
        matrix[:, strip.columns] = reduce(np.multiply, numbers, fractions(coded))
    return matrix


def integers(matrix):
    """Fractions as integers over one denominator, whose products are much quicker."""
    denominator = lcm(*(entry.denominator for entry in matrix.flat))
    return np.vectorize(int, otypes=[object])(matrix * denominator), denominator


def product(a, b):
    (left, under_left), (right, under_right) = integers(a), integers(b)
    return (left @ right) * Fraction(1, under_left * under_right)


def sweep(gram, count):
    """Sweep the first columns. Also gives what each takes from the last column's squares."""
    gram = gram.copy()
    gains = []
    for k in range(count):
        line = gram[k].copy()
        gains.append(line[-1] ** 2 / line[k])
        gram -= np.outer(line, line / line[k])
        gram[k] = gram[:, k] = line / line[k]
        gram[k, k] = -1 / line[k]
    return gram, np.array(gains)


def shortened(matrix):
    """Fractions rounded to 300 binary places: exact to any float, and quick to multiply."""
    return np.vectorize(lambda x: Fraction(round(x * 2**300), 2**300), otypes=[object])(matrix)


def exact_fit(rows):
    """The figures of the fit, each rounded only at the end."""
    n, p = rows.n_rows, rows.design.n_columns
    x = exact_columns(rows.design)
    y = fractions(rows.response)
    weights = fractions(rows.weigh(np.ones(n)))
    both = np.column_stack((x, y))
    gram = product(both.T * weights, both)
    swept, gains = sweep(gram, p)
    coef = swept[:-1, -1]
    inverse = shortened(-swept[:-1, :-1])
    fitted = product(x, shortened(coef))
    resid = (y - fitted).astype(float)
    sway = product(x, inverse)
    variances = (sway * x).sum(axis=1).astype(float)
    sigma = float(swept[-1, -1] / (n - p)) ** 0.5
    leverage = rows.weigh(variances)
    return SimpleNamespace(
        coef=coef.astype(float),
        se=sigma * inverse.diagonal().astype(float) ** 0.5,
        hc3=np.linalg.norm(sway.astype(float).T * rows.weigh(resid) / (1 - leverage), axis=1),
        sigma=sigma,
        rss=float(swept[-1, -1]),
        gains=gains.astype(float),
        ess_about_mean=float(gains.sum() - (weights @ y) ** 2 / weights.sum()),
        fitted=fitted.astype(float),
        fitted_se=sigma * variances**0.5,
        resid=resid,
        leverage=leverage,
        lengths=gram.diagonal()[:-1].astype(float) ** 0.5,
    )


@pytest.mark.parametrize("seed", range(DESIGNS))
def test_a_random_design_has_the_exact_answer(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    data = draw(rng)
    if rng.random() < 0.5:  # the route of large data, on which factors stay as codes
        monkeypatch.setattr(blocked, "SMALL", 0)
        monkeypatch.setattr(blocked, "BLOCK_ROWS", 50)
    right = FORMULAS[seed % len(FORMULAS)]
    model = fm.ols(f"y ~ {right}", data, weights=rng.choice([None, "w"]), hierarchy="off")
    fit = model.fit()
    exact = exact_fit(model.sample.rows)

    tolerance = noise = 1e-8
    if right in UNCENTRED:  # the change that rounding each column once would make
        tolerance += 1e-15 * exact.lengths @ exact.se / exact.sigma
        noise = tolerance + 1e-15 * exact.lengths @ np.abs(exact.coef) / exact.sigma
    slack = noise * exact.sigma
    spans_constant = right != "0 + t + u + x"

    assert fit.converged
    assert fit.rank == len(exact.coef)
    assert fit.df_model == fit.rank - spans_constant
    close(fit.rss, exact.rss, rtol=tolerance)
    close(fit.params / exact.se, exact.coef / exact.se, rtol=1e-15, atol=noise)
    close(fit.bse, exact.se, rtol=tolerance, atol=0)
    close(model.fit("HC3").bse, exact.hc3, rtol=noise, atol=0)
    ess = exact.ess_about_mean if spans_constant else exact.gains.sum()
    close(fit.fvalue, ess / fit.df_model / exact.sigma**2, rtol=tolerance)
    close(fit.resid, exact.resid, atol=slack)
    close(fit.augment()["leverage"], exact.leverage, rtol=tolerance)
    predicted = fit.predict(data, interval="confidence")
    close(predicted["fit"], exact.fitted, rtol=1e-15, atol=slack)
    close(predicted["se"], exact.fitted_se, rtol=tolerance)

    if right == "0 + t + g + x":  # t comes before the constant, so its origin matters here alone
        slack += 1e-15 * exact.lengths @ np.abs(exact.coef)
    lengths = [exact.gains[own].sum() ** 0.5 for own in fit.blueprint.layout.columns.values()]
    first, second = (fm.anova(fit, type=kind).frame["sum_sq"] ** 0.5 for kind in (1, 2))
    close(first.iloc[:-1], lengths, rtol=tolerance, atol=slack)
    close(second.iloc[-2], lengths[-1], rtol=tolerance, atol=slack)
