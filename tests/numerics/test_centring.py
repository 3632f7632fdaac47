"""A model that does not depend on an origin gives the same figures at any origin."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.numerics.data.design import Coding, Design, Subterm
from formulae.numerics.linear import least_squares as solver
from formulae.numerics.linear import reduction
from formulae.numerics.linear.triangular import CholeskyFactor, invert

CUBIC = "(t + I(t**2) + I(t**3))"
MOVES = [
    ("x + t * g", {"t": 1.7e12}),
    ("x + t * u", {"t": 1.7e9, "u": -1.7e9}),
    (f"x + {CUBIC} * g", {"t": 2010}),
    ("x + t * g", {"y": 1e11}),
    ("x + g * h * t", {"t": 1.7e9, "y": -1e9}),
]


def table(n=600, levels=3):
    """Every value stays exact when it is moved."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.integers(0, 11, n) * 1.0 for name in "tu"})
    data["g"] = pd.Categorical(np.arange(n) % levels)
    data["h"] = rng.choice(list("pq"), n)
    data["cluster"] = rng.integers(0, 40, n)
    data["x"] = rng.normal(size=n)
    data["y"] = np.round(1024 * (rng.normal(size=n) + 0.3 * data.x)) / 1024
    return data


def moved(data, origins):
    return data.assign(**{name: data[name] + origin for name, origin in origins.items()})


def figures(right, data, **how):
    fit = fm.ols(f"y ~ {right}", data).fit(**how)
    small = fm.ols("y ~ x", data).fit()
    return [
        fit.rss,
        fit.ess,
        fit.fvalue,
        fit.tvalues.iloc[-1],
        *fm.anova(fit).frame["statistic"],
        *fm.anova(fit, type=2).frame["statistic"].iloc[-2:],
        *fm.anova(fit, type=3).frame["statistic"].iloc[-2:],
        fm.anova(small, fit).frame["statistic"].iloc[-1],
    ]


@pytest.mark.parametrize(
    "how",
    [{}, {"cov_type": "HC3"}, {"cov_type": "cluster", "groups": "cluster"}],
    ids=["classical", "HC3", "cluster"],
)
@pytest.mark.parametrize(("right", "origins"), MOVES)
def test_tests_do_not_depend_on_origins(right, origins, how):
    data = table()
    close(figures(right, moved(data, origins), **how), figures(right, data, **how))


@pytest.mark.parametrize(("right", "origins"), MOVES[:4])
def test_partitions_are_centred_alike(right, origins):
    data = table()
    parts = dd.from_pandas(moved(data, origins).sort_values("t"), npartitions=3, sort=False)
    close(figures(right, parts, cov_type="HC1"), figures(right, data, cov_type="HC1"))


@pytest.mark.parametrize("right", ["g * t", "g + g:t", "0 + g + g:t", "0 + t + g"])
def test_a_wide_factor_needs_one_pass_and_stays_as_codes(right, monkeypatch):
    monkeypatch.delattr(reduction, "_reorthogonalise")
    data = table(6000, levels=150)
    near, far = (
        fm.ols(f"y ~ {right}", d, hierarchy="off").fit() for d in (data, moved(data, {"t": 1.7e9}))
    )
    close([far.rss, far.fvalue], [near.rss, near.fvalue], rtol=1e-11)
    close(far.augment(), near.augment(), atol=1e-10)


@pytest.mark.parametrize("make", [fm.ols, fm.logit, fm.poisson])
def test_errors_of_predictions_beside_a_wide_factor(make):
    data = table(3000, levels=12).eval("y = 1 * (y > 0)")
    near, far = (
        make(f"y ~ g * {CUBIC}", d).fit().predict(interval="confidence")[["fit", "se"]]
        for d in (data, moved(data, {"t": 2010}))
    )
    close(far, near, rtol=1e-5)


@pytest.mark.parametrize("right", [f"g + {CUBIC}", f"{CUBIC} + g", f"p + q + {CUBIC}"])
def test_a_constant_is_found_among_ill_conditioned_columns(right):
    data = table().eval("p = u / 10").eval("q = 1 - p")
    expected = fm.ols(f"y ~ {right.replace(' + q', '')}", data).fit()
    fit = fm.ols(f"y ~ 0 + {right}", moved(data, {"t": 2010, "y": 1e9})).fit()
    close([fit.rsquared, fit.fvalue], [expected.rsquared, expected.fvalue], rtol=1e-7)


def test_a_nearly_constant_column_is_no_constant():
    assert fm.ols("y ~ 0 + t", moved(table(), {"t": 1.7e10})).fit().df_model == 1


def test_tests_that_depend_on_the_origin_use_the_one_given():
    data = moved(table(), {"t": 1e4, "y": 1e4})

    def rss(right):
        return fm.ols(f"y ~ {right}", data, hierarchy="off").fit().rss

    fit = fm.ols("y ~ 0 + t + g", data).fit()
    first = [data.y @ data.y - rss("0 + t"), rss("0 + t") - fit.rss]
    close(fm.anova(fit).frame["sum_sq"].iloc[:2], first, rtol=1e-7)
    close(fm.anova(fit, type=2).frame["sum_sq"].iloc[:2], [rss("g") - fit.rss, first[1]], rtol=1e-7)
    fit = fm.ols("y ~ C(h, Sum) * t", data).fit()
    close(fm.anova(fit, type=3).frame["statistic"].iloc[:-1], fit.tvalues**2)


@pytest.mark.filterwarnings("ignore:Each level of")
@pytest.mark.parametrize("right", ["size + g * t", "g * t + h", "0 + t + g + size"])
def test_aliased_columns_are_the_same_and_held_at_zero(right):
    data = table(levels=4)
    data["size"] = np.sqrt(data.g.cat.codes + 1.0)
    data.loc[data.g == 2, "t"] = 4
    near, far = (fm.ols(f"y ~ {right}", d).fit() for d in (data, moved(data, {"t": 1e6})))
    assert far.estimates.aliased == near.estimates.aliased != []
    close(far.fittedvalues, near.fittedvalues, atol=1e-9)
    close(far.sample.rows.design @ far.params.fillna(0).to_numpy(), near.fittedvalues, atol=1e-8)
    new = data.eval("t = t + 1")
    close(far.predict(moved(new, {"t": 1e6})), near.predict(new), atol=1e-9)


def test_a_column_that_is_only_the_noise_of_larger_ones_gives_way():
    rng = np.random.default_rng(0)
    first, second, last = rng.normal(size=(3, 3))
    near = first + 1e-7 * second
    matrix = np.column_stack((first, near, (near - first) * 1e7 + 1e-10 * last, last))
    root = CholeskyFactor(matrix, np.linalg.pinv(matrix), np.array([True, True, False, True]))
    lengths = np.linalg.norm(matrix, axis=0)
    ordered, _ = reduction._in_order(root, np.zeros(3), 1e-13 * lengths, lengths)
    assert ordered.kept.tolist() == [True, True, False, True]


def test_a_perfect_fit_is_still_one():
    data = moved(table(), {"t": 1.7e9}).eval("y = 0.3 * t + 0.7 * t * (h == 'p') + x")
    with pytest.warns(fm.ModelWarning, match="The fit is perfect"):
        fm.ols("y ~ t * h + x", data).fit()


def test_a_response_may_vary_in_its_last_digits_only():
    data = table(3000, levels=20).eval("y = t")
    near, far = (fm.ols("y ~ g", d).fit() for d in (data, moved(data, {"y": 1e15})))
    close([far.rss, far.ess], [near.rss, near.ess])
    with pytest.warns(fm.ModelWarning, match="The fit is perfect"):
        assert fm.ols("I((x + 7.3) - x) ~ g", data).fit().ess == 0


def test_an_offset_is_no_part_of_the_centre():
    data = table()
    near, far = (fm.ols("y ~ g + offset(x)", d).fit() for d in (data, moved(data, {"y": 1e11})))
    close(far.resid, near.resid)
    close(far.fittedvalues, near.fittedvalues + 1e11, rtol=1e-15)


def test_a_saved_fit_keeps_its_digits(tmp_path):
    data = moved(table(), {"t": 1.7e9, "u": 1.7e9, "y": 1e6})
    fit = fm.ols("y ~ t * u + g", data).fit("HC1")
    fit.save(tmp_path / "fit.json")
    for copy in (fm.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        close(copy.predict(data, "confidence"), fit.predict(data, "confidence"), rtol=1e-14)
        close(fm.anova(copy).frame, fm.anova(fit).frame)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("fault", [0.5, 3])
def test_a_solution_that_fails_its_check_gives_no_test(monkeypatch, fault, cov_type):
    def faulty(*args, **options):
        found = reduction.reduce_rows(*args, **options)
        root = CholeskyFactor(found.root.matrix, fault * found.root.inverse, found.root.kept)
        return reduction.Reduction(**vars(found) | {"root": root})

    monkeypatch.setattr(solver, "reduce_rows", faulty)
    with pytest.warns(fm.ModelWarning, match="no standard errors or tests"):
        fit = fm.ols(f"y ~ {CUBIC}", moved(table(), {"t": 2010})).fit(cov_type)
    assert not fit.converged
    assert np.isnan([*fit.bse, fit.f_pvalue, *fm.anova(fit).frame["p_value"]]).all()
    assert "no standard errors or tests" in str(fit.summary())


def test_the_inverse_of_a_root_makes_the_columns_orthonormal():
    matrix = fm.ols("y ~ t * g", moved(table(), {"t": 1e9})).sample.rows.design.dense()
    basis = matrix @ invert(np.linalg.qr(matrix, "r"))
    close(basis.T @ basis, np.eye(6), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_factors_are_joined_whatever_the_width_of_their_codes(dtype):
    codes = np.random.default_rng(0).integers(0, 20, (2, 50_000)).astype(dtype)
    coding = Coding(20, np.arange(20))
    subterms = tuple(Subterm(np.arange(20) + 20 * j, (), codes[j], coding) for j in range(2))
    design = Design(subterms, 50_000, 40)
    assert len(design.parts.grouped) == 1
    close(design @ np.arange(40.0), codes.sum(axis=0) + 20)
