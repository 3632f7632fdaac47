"""The blocked algebra against dense algebra, and least squares against exact arithmetic."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.numerics.data import design as blocked
from formulae.numerics.linear.gram import cross_products
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.linear.triangular import cholesky, norms, triangularise

FORMULAS = [
    "x + z",
    "x + g + h",
    "g * x + h",
    "g * h + x",
    "0 + g + h:z",
    "C(g, Sum) * x + C(h, Helmert)",
    "C(h, Poly) * g",
    "poly(x, 3) * h + g * z",
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocked, "BLOCK_ROWS", 257)
    monkeypatch.setattr(blocked, "SMALL", 0)


def table(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=n) for name in "xzy"})
    data["w"] = rng.uniform(0.5, 2, n)
    data["g"], data["h"] = (pd.Categorical(rng.integers(0, k, n)) for k in (12, 7))
    data["year"] = rng.integers(2000, 2021, n).astype(float)
    return data


def rows_of(right, data, weights=None):
    return fm.ols(f"y ~ {right}", data, weights=weights, hierarchy="off").sample.rows


def exact(matrix, response):
    """The coefficients, RSS and diagonal of the inverse of X'X, in rational arithmetic."""
    whole = np.vectorize(Fraction)(np.column_stack((matrix, response)))
    gram = whole.T @ whole
    for k in range(len(gram) - 1):  # the sweep operator
        pivot, line = gram[k, k], gram[k].copy()
        gram -= np.outer(line, line) / pivot
        gram[k] = gram[:, k] = line / pivot
        gram[k, k] = -1 / pivot
    return gram[:-1, -1].astype(float), float(gram[-1, -1]), -gram.diagonal()[:-1].astype(float)


@pytest.mark.parametrize("n", [1500, 9000])  # the larger is enough for g and h to be joined
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("right", FORMULAS)
def test_blocked_products_equal_dense_ones(right, weights, n):
    rows, rng = rows_of(right, table(n), weights), np.random.default_rng(1)
    design, dense = rows.design, rows.design.dense()
    p, both = design.n_columns, np.column_stack((dense, rows.response))
    close(cross_products(rows, np.zeros(p + 1)), rows.weigh(both.T) @ both, atol=1e-9)
    for coef in (rng.normal(size=p), rng.normal(size=(p, 3))):
        close(design @ coef, dense @ coef)
    close(design.transpose_times(rows.response), dense.T @ rows.response, atol=1e-10)
    root = rng.normal(size=(p, p))
    close(design.squared_norms(root), ((dense @ root) ** 2).sum(axis=1))
    columns, some = rng.permutation(p)[: p // 2 + 1], rng.integers(0, len(dense), 600)
    part = design.select(columns).take(some)
    close(part @ root[: len(columns)], dense[np.ix_(some, columns)] @ root[: len(columns)])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("right", [*FORMULAS, "g + year + I(year**2)", "g * year", "0 + g + year"])
def test_the_solution_stands_in_for_the_rows(right, weights):
    rows = rows_of(right, table(), weights)
    scale = np.sqrt(rows.weigh(np.ones(rows.n_rows)))
    dense, response = rows.design.dense() * scale[:, None], rows.response * scale
    solution, unit = least_squares(rows), norms(dense)
    close(solution.coef, np.linalg.lstsq(dense / unit, response)[0] / unit, rtol=1e-6)
    other = np.random.default_rng(2).normal(size=len(unit)) / unit
    lost = solution.effects - solution.root.matrix @ other
    close(solution.rss + lost @ lost, ((response - dense @ other) ** 2).sum())
    basis = dense @ solution.root.inverse
    close(basis.T @ basis, np.eye(len(unit)), atol=1e-8)
    close(solution.norms, unit)


@pytest.mark.parametrize(
    "right",
    [
        "poly(year, 3, raw=True)",
        "poly(year, 4, raw=True) + x",
        "poly(w, 9, raw=True)",
        "x + I(x + 1e-9 * z)",
        "0 + year + I(year + 1e-6 * x)",
        "h + year + I(year**2)",
        "h * I(1.7e9 + x)",
    ],
)
def test_ill_conditioned_designs_keep_their_digits(right):
    """A stable method loses the condition number's digits. Refining dense columns regains some."""
    rows = rows_of(right, table(300))
    dense = rows.design.dense()
    coef, rss, variances = exact(dense, rows.response)
    stable = 1e-15 * np.linalg.cond(dense / norms(dense))
    refined = stable if rows.design.parts.grouped else 1e-13 + 1e-4 * stable
    solution = least_squares(rows)
    close(solution.coef, coef, rtol=refined, atol=0)
    close(solution.rss, rss, rtol=refined)
    close((solution.root.inverse**2).sum(axis=1), variances, rtol=stable, atol=0)


def test_a_nearly_perfect_fit_keeps_its_residuals():
    data = table(300).eval("y = 1e6 * x + 1e-4 * y")
    rows = rows_of("x + z", data)
    coef, rss, _ = exact(rows.design.dense(), rows.response)
    close([*least_squares(rows).coef, least_squares(rows).rss], [*coef, rss], rtol=1e-10, atol=0)


@pytest.mark.filterwarnings("ignore:Each level of")
@pytest.mark.parametrize("weights", [None, "w", "10 ** (5 * z.clip(-1, 1))"])
@pytest.mark.parametrize(
    ("right", "aliased"),
    [
        ("x + I(2 * x) + z", ["I(2 * x)"]),
        ("x + I(0 * x + 0.1) + I(0 * z)", ["I(0 * x + 0.1)", "I(0 * z)"]),
        ("x + I(1.7e9 + x) + z", ["I(1.7e9 + x)"]),
        ("I(1.7e9 + x) + x + z", ["x"]),
        ("g + third + x", ["third[T.1]", "third[T.2]", "third[T.3]"]),
        ("third + g + x", ["g[T.5]", "g[T.8]", "g[T.11]"]),
        ("g + size + x", ["size"]),
        ("size + g + x", ["g[T.11]"]),
        (
            "g + third + size + year + I(year**2)",
            ["third[T.1]", "third[T.2]", "third[T.3]", "size"],
        ),
    ],
)
def test_aliased_columns_give_way_in_formula_order(right, aliased, weights):
    data = table()
    data["third"], data["size"] = (
        pd.Categorical(data.g.cat.codes // 3),
        np.sqrt(data.g.cat.codes + 1.0),
    )
    fit = fm.ols(f"y ~ {right}", data, weights=weights).fit()
    assert fit.estimates.aliased == aliased
    rows = fit.sample.rows
    reduced = least_squares(
        replace(rows, design=rows.design.select(np.flatnonzero(fit.estimates.kept)))
    )
    close(fit.params.dropna(), reduced.coef, rtol=1e-6)
    close(fit.rss, reduced.rss, rtol=1e-7)
    assert fit.predict(data).notna().all()


@pytest.mark.parametrize("shape", [(300, 150), (40, 150)])
def test_both_factorisations_skip_dependent_columns(shape):
    rng = np.random.default_rng(3)
    matrix, dependent = rng.normal(size=shape), np.array([0, 5, 6, 63, 64, 100, 149])
    for j in dependent:
        matrix[:, j] = matrix[:, :j] @ rng.normal(size=j) / 10
    expected = ~np.isin(np.arange(150), dependent)
    expected &= np.cumsum(expected) <= len(matrix)
    gram = matrix.T @ matrix
    for factor, kept in (
        cholesky(gram, 1e-5 * norms(matrix)),
        triangularise(matrix, 1e-13 * norms(matrix)),
    ):
        assert kept.tolist() == expected.tolist()
        close(factor.T @ factor, gram, atol=1e-7)
        assert not np.tril(factor[:, kept], -1).any()


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("seed", range(40))
def test_random_redundant_designs_agree_with_householder(seed):
    rng = np.random.default_rng(seed)
    data = table(int(rng.choice([30, 120, 900])), seed)
    codes = data.g.cat.codes
    data = data.assign(
        third=pd.Categorical(codes // 3), size=np.sqrt(codes + 1.0), sum=data.x + data.z
    )
    pool = [
        "x",
        "z",
        "sum",
        "size",
        "g",
        "h",
        "third",
        "g:h",
        "g:x",
        "h:size",
        "year",
        "I(year**2)",
    ]
    terms = [rng.choice(["0", "1"]), *rng.choice(pool, rng.integers(2, 7), replace=False)]
    rows = rows_of(" + ".join(terms), data, rng.choice([None, "w"]))
    scale = np.sqrt(rows.weigh(np.ones(rows.n_rows)))
    dense, response = rows.design.dense() * scale[:, None], rows.response * scale
    rotated, kept = triangularise(np.column_stack((dense, response)), 1e-10 * norms(dense))
    solution = least_squares(rows)
    assert solution.root.kept.tolist() == kept.tolist()
    close(solution.rss, (rotated[kept.sum() :, -1] ** 2).sum(), rtol=1e-7)
    close(((response - dense @ solution.coef) ** 2).sum(), solution.rss, rtol=1e-7, atol=1e-9)
    assert not solution.coef[~kept].any()
