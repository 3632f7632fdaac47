"""Multiway clusters against dense algebra, and errors that the data cannot support."""

import itertools
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


def panel(seed=0, n=400):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {name: rng.integers(0, k, n) for name, k in zip("abc", (25, 12, 18), strict=True)}
    )
    shocks = rng.normal(size=(2, 25))
    data["x"] = rng.normal(size=n) + shocks[0, data["a"]] + shocks[0, data["b"]]
    data["y"] = data["x"] + rng.normal(size=n) + shocks[1, data["a"]] + shocks[1, data["b"]]
    return data.assign(count=rng.poisson(3, n), kind=rng.choice(list("pqr"), n))


def by_inclusion_and_exclusion(formula, data, factors):
    x = np.asarray(fm.design_matrix(formula, data))
    bread = np.linalg.inv(x.T @ x)
    scores = pd.DataFrame(x * (data["y"] - x @ (bread @ x.T @ data["y"])).to_numpy()[:, None])
    meat = 0
    for size in range(1, len(factors) + 1):
        for some in itertools.combinations(factors, size):
            sums = scores.groupby([data[name] for name in some]).sum().to_numpy()
            meat = meat - (-1) ** size * sums.T @ sums
    count, (n, k) = min(data[name].nunique() for name in factors), x.shape
    return bread @ meat @ bread * count / (count - 1) * (n - 1) / (n - k)


@pytest.mark.parametrize(
    ("groups", "factors"),
    [("a + b", "ab"), ("~a + b", "ab"), (["a", "b"], "ab"), ("a + b + c", "abc"), ("~a", "a")],
)
def test_multiway_clusters(groups, factors):
    data = panel()
    fit = fm.ols("y ~ x", data).fit("cluster", groups=groups)
    close(fit.cov_params(), by_inclusion_and_exclusion("y ~ x", data, factors))
    assert fit.f_test("x = 0").df_resid == min(data[name].nunique() for name in factors) - 1


def test_clusters_given_as_columns_of_values():
    data = panel()
    model, both = fm.ols("y ~ x", data), data[["a", "b"]]
    for groups in (both, both.to_numpy(), [data["a"], data["b"]]):
        close(model.fit("cluster", groups=groups).bse, model.fit("cluster", groups="a + b").bse)


@pytest.mark.parametrize("groups", ["a:b", "a^b", "I(100 * a + b)"])
def test_the_combination_of_two_factors(groups):
    data = panel().assign(pair=lambda d: d["a"].astype(str) + "/" + d["b"].astype(str))
    model = fm.ols("y ~ x", data)
    close(model.fit("cluster", groups=groups).bse, model.fit("cluster", groups="pair").bse)


@pytest.mark.parametrize("groups", ["a * b", "a - b", "100 * a + b", "a | b"])
def test_arithmetic_on_ids_is_refused(groups):
    with pytest.raises(fm.FormulaError, match="a:b"):
        fm.ols("y ~ x", panel()).fit("cluster", groups=groups)


def test_multiway_clusters_on_dask():
    data, dd = panel(), pytest.importorskip("dask.dataframe")
    fits = (
        fm.poisson("count ~ x", d).fit("cluster", groups="a + b")
        for d in (dd.from_pandas(data, 3), data)
    )
    close(*(fit.bse for fit in fits))


def test_two_way_clusters_beside_their_own_dummies():
    data, formula = panel(), "y ~ x + C(a) + C(b)"
    with pytest.warns(fm.ModelWarning, match="single cluster"):
        fit = fm.ols(formula, data).fit("cluster", groups="a + b")
    assert fit.bse.dropna().index.tolist() == ["x"]
    close(fit.bse["x"] ** 2, by_inclusion_and_exclusion(formula, data, "ab")[1, 1])


def needs_one_group(x, groups):
    """Which coefficients are not estimable from the rows left when some one group is left out."""
    needing = np.zeros(x.shape[1], bool)
    for group in np.unique(groups):
        rest = x[groups != group]
        needing |= np.abs(np.diag(np.linalg.pinv(rest, rcond=1e-9) @ rest) - 1) > 1e-8
    return needing


FORMULAS = [
    "x + g",
    "x * g",
    "x + treated",
    "x + treated * late",
    "0 + g + x",
    "x + pair + treated",
]


@pytest.mark.parametrize("terms", FORMULAS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("make", "response"), [(fm.ols, "y"), (fm.poisson, "count"), (fm.mnlogit, "kind")]
)
def test_exactly_the_coefficients_that_need_one_cluster_lose_their_errors(
    make, response, terms, seed
):
    data = panel(seed, 700).assign(
        g=lambda d: (d["b"] % (4 + seed)).astype(str),
        treated=lambda d: d["g"] == "1",
        pair=lambda d: d["g"].isin(["2", "3"]),
        late=lambda d: d["c"] > 8,
    )
    formula = f"{response} ~ {terms}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = make(formula, data).fit("cluster", groups="g")
    expected = needs_one_group(np.asarray(fm.design_matrix(formula, data)), data["g"].to_numpy())
    assert (fit.bse.isna().to_numpy().reshape(-1, len(expected)) == expected).all()
    assert bool(caught) == expected.any()


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize(
    "options", [{"cov_type": f"HC{k}"} for k in range(4)] + [{"cov_type": "HAC", "maxlags": 0}]
)
def test_a_level_of_one_row_leaves_the_other_robust_errors_as_they_were(n, options):
    data = panel(n=n)
    data.loc[n - 1, "kind"] = "rare"
    with pytest.warns(fm.ModelWarning, match="rare"):
        fit = fm.ols("y ~ x + kind", data).fit(**options)
    without = fm.ols("y ~ x + kind", data[:-1]).fit(**options)
    factor = np.sqrt(n / (n - 1)) if options["cov_type"] == "HC1" else 1
    close(fit.bse.dropna(), factor * without.bse)
    assert fit.t_test("kind[T.rare] = kind[T.q]").frame["se"].isna().all()
    assert fit.predict(data.tail(2), "confidence")["se"].isna().tolist() == [False, True]


@pytest.mark.parametrize(("make", "response"), [(fm.ols, "y"), (fm.poisson, "count")])
@pytest.mark.parametrize("term", ["size", "C(size % 2)"])
def test_a_term_that_is_constant_within_a_later_factor(make, response, term):
    data = panel().assign(size=lambda d: d["b"] ** 2)
    with pytest.warns(fm.ModelWarning, match="size"):
        fit = make(f"{response} ~ x + {term} + C(b)", data).fit()
    plain = make(f"{response} ~ x + C(b)", data).fit()
    assert fit.bse.filter(like="size").isna().all()
    close(fit.bse["x"], plain.bse["x"])
    close(fit.predict(data, "confidence")["se"], plain.predict(data, "confidence")["se"])


def test_other_aliasing_keeps_its_errors():
    data = panel().assign(age=lambda d: d["x"] - d["b"])
    assert fm.ols("y ~ x + age + C(b)", data).fit().bse[["x", "age"]].notna().all()


@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize("partitions", [0, 3])
@pytest.mark.parametrize("options", [{"firth": True}, {"link": "sqrt"}, {}])
def test_what_rests_on_one_row_or_cluster_in_a_glm(origin, partitions, options):
    data = panel(n=3000)
    data = data.assign(x=data["x"] + origin, row=data.index == data["count"].argmax())
    data = dd.from_pandas(data, npartitions=partitions) if partitions else data
    for term, covariance in (("row", ["HC1"]), ("I(a == 3)", ["cluster"])):
        model = fm.glm(f"count ~ {term} + x", data, family="poisson", **options)
        with dask.config.set(scheduler="synchronous"), pytest.warns(match="rests on a single"):
            fit = model.fit(*covariance, groups=None if term == "row" else "a")
        assert fit.bse.isna().tolist() == [False, True, False]


@pytest.mark.parametrize("n_treated", [0, 3, 10_000])
def test_few_clusters_of_many_rows(n_treated):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(30_000, 5)), columns=[*"yabcd"])
    data["g"] = np.arange(30_000) // 10_000
    data["d"] *= data.index < (n_treated or len(data))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = fm.ols("y ~ a + b + c + d", data).fit("cluster", groups="g")
    assert fit.bse.isna().tolist() == [False] * 4 + [n_treated > 0]


def test_groups_may_mix_names_and_values():
    data = panel()
    model = fm.ols("y ~ x", data)
    close(*(model.fit("cluster", groups=x).bse for x in (["a", data["b"]], "a + b")))
