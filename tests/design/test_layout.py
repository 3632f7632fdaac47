import random

import numpy as np
import pandas as pd
import patsy
import pytest
from support import close, stored

import formulae as fm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=400),
        "z": RNG.normal(size=400),
        "g": RNG.choice(list("abc"), 400),
        "h": RNG.choice(list("uv"), 400),
        "k": RNG.integers(1, 5, 400),
    }
)
VARIABLES = ["x", "z", "I(x ** 2)", "g", "h", "C(k)"]


def random_formula(rng, variables):
    terms = {":".join(rng.sample(variables, rng.randint(1, 3))) for _ in range(rng.randint(1, 4))}
    return " + ".join([rng.choice("01"), *sorted(terms)])


@pytest.mark.parametrize("seed", range(60))
def test_the_columns_span_what_patsys_do(seed):
    rng = random.Random(seed)
    contrast = rng.choice(["C(k)", "C(k, Sum)", "C(k, Helmert)", "C(k, Poly)", "C(k, Diff)"])
    formula = random_formula(rng, [*VARIABLES[:-1], contrast])
    ours = np.asarray(fm.design_matrix(f"~ {formula}", DATA, hierarchy="off"))
    theirs = np.asarray(patsy.dmatrix(formula, DATA))
    rank = np.linalg.matrix_rank
    assert ours.shape == theirs.shape
    assert rank(ours) == rank(theirs) == rank(np.hstack((ours, theirs)))


@pytest.mark.parametrize(
    "formula",
    [
        "g * x",
        "g * h * C(k)",
        "0 + g + h",
        "g / x",
        "C(k, Sum) * g",
        "C(k, Sum(omit=2))",
        "C(k, Helmert) + C(g, Diff)",
        "C(k, Poly) * x",
        'C(g, Treatment(reference="b"))',
        'C(g, levels=["c", "a", "b"])',
        "center(x) + standardize(z)",
        "bs(x, df=5) * g",
        "g * bs(x, df=4) * h",
        "I(x > 0)",
    ],
)
def test_names_and_values_are_patsys(formula):
    ours = fm.design_matrix(f"~ {formula}", DATA).frame
    theirs = patsy.dmatrix(formula, DATA, return_type="dataframe")
    close(ours[theirs.columns], theirs)
    assert ours.shape == theirs.shape


@pytest.mark.parametrize(("right", "expected"), stored(__file__, "formulas").items())
def test_formulas_as_written_are_rs(cars, right, expected):
    data = cars.assign(manual=cars.am == 1, engine=np.where(cars.vs, "line", "vee"))
    close(fm.design_matrix(f"~ {right}", data, hierarchy="off").frame.iloc[2], expected["row"])
    close(
        fm.ols(f"mpg ~ {right}", data, hierarchy="off").fit().fittedvalues[:8], expected["fitted"]
    )


def test_a_slope_for_each_level_does_not_depend_on_the_baseline():
    # R takes x to be present within x:z, and leaves out the baseline's slope.
    assert len(fm.design_matrix("~ x:z + x:g", DATA, hierarchy="off").terms["x:g"]) == 3


def test_the_factor_named_first_varies_fastest_as_in_r():
    names = fm.design_matrix("~ C(k) + g + g:C(k)", DATA).terms["g:C(k)"]
    assert names[:2] == ["g[T.b]:C(k)[T.2]", "g[T.b]:C(k)[T.3]"]


@pytest.mark.filterwarnings("ignore::formulae.HierarchyWarning")
@pytest.mark.parametrize(
    "formula",
    [
        "poly(x, 2) + x:g",
        "x + x:g + poly(x, 2):h",
        "g + C(g):x + g:z",
        "C(g) + g:h",
        "k + C(k):x",
        "x + poly(x, 2):g",
        "ns(x, df=3) + x:g:h",
    ],
)
def test_completion_adds_no_aliased_column(formula):
    matrix = np.asarray(fm.design_matrix(f"~ {formula}", DATA))
    assert np.linalg.matrix_rank(matrix) == matrix.shape[1]


def test_a_baseline_can_be_chosen():
    assert fm.design_matrix('~ C(g, baseline="b")', DATA).frame.columns[1].endswith("[T.a]")
    with pytest.raises(fm.DataError, match="'q'.*'a', 'b' and 'c'"):
        fm.design_matrix('~ C(g, baseline="q")', DATA)


def test_levels_that_leave_out_a_value_are_refused():
    with pytest.raises(ValueError, match="lacks 'c'"):
        fm.design_matrix('~ C(g, levels=["a", "b"])', DATA)


def test_a_column_named_intercept_stays_apart():
    frame = fm.design_matrix("~ Intercept", {"Intercept": [2, 3]}).frame
    assert frame.to_dict("list") == {"Intercept": [1, 1], "`Intercept`": [2, 3]}


def test_too_many_columns_are_refused():
    data = pd.DataFrame({"id": np.arange(30_000)}).eval("a = id % 200").eval("b = id // 200")
    with pytest.raises(fm.DataError, match="30,000 levels"):
        fm.design_matrix("~ C(id)", data)
    with pytest.raises(fm.DataError, match="limit is 20,000"):
        fm.design_matrix("~ C(a) * C(b)", data)
    with pytest.raises(fm.DataError, match="other than dummies is 5,000"):
        fm.design_matrix("~ C(a, Sum) * C(b)", data[:10_000])
    with pytest.raises(fm.DataError, match="Poly contrasts is 95"):
        fm.design_matrix("~ C(a, Poly)", data)
    with pytest.raises(fm.FormulaError, match="5,000 knots"):
        fm.design_matrix("~ bs(a, knots=linspace(1, 9, 5000))", data)
    with pytest.raises(fm.FormulaError, match="over 4 GB"):
        fm.design_matrix("~ bs(x, df=1000)", {"x": np.arange(600_000)})


def test_some_rows_may_lack_the_chosen_baseline():
    sample = fm.ols('x ~ C(g, baseline="b")', DATA).sample
    names = sample.on_rows(np.flatnonzero(DATA.g != "b")).blueprint.layout.names
    assert [name[-5:] for name in names[1:]] == ["[T.c]"]


def test_a_numeric_variable_cannot_nest():
    with pytest.raises(fm.FormulaError, match=r"I\(x / z\)"):
        fm.design_matrix("~ x / z", DATA)
