import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

pytestmark = pytest.mark.filterwarnings("ignore:.*rows are dropped for missing values")

DAYS = ["2020-01-01", "2020-02-01", "2020-02-03", None, "2021-01-01", "2021-03-01"]
DATA = pd.DataFrame(
    {
        "x": [1.0, np.nan, 3.0, 4.0, 8.0, 6.0],
        "z": [2, 1, -1, 5, 3, 2],
        "g": ["a", "b", None, "a", "b", "b"],
        "day": pd.to_datetime(DAYS),
    },
    index=list("pqrstu"),
)


def values(term, data=DATA, **options):
    """The last column of a term, with NaN on the rows that it drops."""
    return fm.design_matrix(f"~ {term}", data, **options).frame.iloc[:, -1].reindex(data.index)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(1 + 2 * z^2)", [9, 3, 3, 51, 19, 9]),
        ("I(-z^2 + 2^-1)", [-3.5, -0.5, -0.5, -24.5, -8.5, -3.5]),
        ("I(z // 2 + z % 2)", [1, 1, 0, 3, 2, 1]),
        ("I(x > 2)", [0, None, 1, 1, 1, 1]),
        ("I(x > 2 & z > 2)", [0, None, 0, 1, 1, 0]),
        ("I(1 < z <= 3)", [1, 0, 0, 0, 1, 1]),
        ("I(!(z > 2))", [1, 1, 1, 0, 0, 1]),
        ("I((x > 2).astype(int))", [0, None, 1, 1, 1, 1]),
        ("I((x > 2).fillna(True))", [0, 1, 1, 1, 1, 1]),
        ("I(g == 'a')", [1, 0, None, 1, 0, 0]),
        ("I(g %in% c('b', 'c'))", [0, 1, None, 0, 1, 1]),
        ("g.map({'a': 5})", [5, None, None, 5, None, None]),
        ("I(g.str.upper() == 'B')", [0, 1, None, 0, 1, 1]),
        ("g.fillna('none')", [0, 0, 1, 0, 0, 0]),
        ("x.fillna(0)", [1, 0, 3, 4, 8, 6]),
        ("x.fillna(x.median())", [1, 4, 3, 4, 8, 6]),
        ("z.where(z < z.quantile(0.9))", [2, 1, -1, None, 3, 2]),
        ("x.isna()", [0, 1, 0, 0, 0, 0]),
        ("x.shift()", [None, 1, None, 3, 4, 8]),
        ("z.shift(-1)", [1, -1, 5, 3, 2, None]),
        ("z.rolling(2).sum()", [None, 3, 0, 4, 8, 5]),
        ("z.groupby(g).shift()", [None, None, None, 2, 1, 3]),
        ("np.where(x > 3, 1, 0)", [0, None, 0, 1, 1, 1]),
        ("np.where(x.isna(), z, x)", [1, 1, 3, 4, 8, 6]),
        ("ifelse(z > 0, log2(z), 0)", [1, 0, 0, np.log2(5), np.log2(3), 1]),
        ("np.maximum(z, 2)", [2, 2, 2, 5, 3, 2]),
        ("I(z * cos(pi))", [-2, -1, 1, -5, -3, -2]),
        ("day.dt.month", [1, 2, 2, None, 1, 3]),
        ("I(day - day.min())", [0, 31, 33, None, 366, 425]),
        ("I(day > '2020-02-02')", [0, 0, 1, None, 1, 1]),
        ("poly(z, 2, raw=TRUE)[1]", [4, 1, 1, 25, 9, 4]),
    ],
)
def test_values_and_missing_rows(term, expected):
    close(values(term), expected)


def test_statistics_come_from_the_rows_that_remain():
    close(values("x + I(z - z.mean())"), [-0.2, None, -3.2, 2.8, 0.8, -0.2])


def test_a_statistic_needs_no_column_at_prediction():
    matrix = fm.design_matrix("~ 0 + I(z / x.max())", DATA)
    close(matrix.replay({"z": [4]}), [[0.5]])


def test_standard_deviations_keep_their_librarys_divisor():
    z = DATA["z"]
    close(values("I(z / np.std(z))"), z / np.std(z))
    close(values("I(z / z.std())"), z / z.std())
    close(values("I(z / sd(z))"), z / z.std())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("log(z)", r"`log\(z\)` is not a number in row 'r'"),
        ("I(1 / (z - 5))", "infinite in row 's'"),
        ("I(log(z) > 0)", "row 'r'"),
        ("log(z).shift()", "row 's'"),
        ("log(z).fillna(0)", "row 'r'"),
        ("sqrt(z).clip(0, 1)", "row 'r'"),
        ("I(z * 1e200)", "Rescale"),
        ("log(g)", "is text"),
        ("I(z == 'a')", "is text"),
        ("z.__class__", "underscore|no column"),
        ("(z).__class__", "underscore"),
        ("z.to_csv('stolen')", "not a call that a formula knows"),
        ("np.add(z, z, z)", "2 arguments"),
        ("z.fillna(0, inplace=True)", "inplace"),
        ("lgo(z)", "Did you mean `log`"),
        ("I(z:x)", "joins terms"),
        ("I(2)", "value for each row"),
    ],
)
def test_faults_are_named(term, message):
    with pytest.raises(ValueError, match=message):
        values(term)


def test_constants_are_captured_by_value():
    knots, power = [2.5], 2
    matrix = fm.design_matrix("~ bs(z, knots=knots) + I(z**power)", DATA)
    knots[0], power = 0.0, power + 3
    close(matrix.replay(DATA), matrix)
    close(matrix.frame.iloc[:, -1], DATA["z"] ** 2)


def test_a_column_comes_before_a_variable_of_its_name():
    z = 100  # noqa: F841
    close(values("I(z)"), DATA["z"])


@pytest.mark.parametrize("term", ["w", "I(z * w)", "log(w)", "series", "np.where(z > 0, w, 0)"])
def test_the_callers_scope_never_gives_a_column(term):
    w, series = np.arange(1.0, 7), DATA["z"]  # noqa: F841
    with pytest.raises(ValueError, match="column"):
        values(term)


def test_a_row_wise_function_is_found_and_replayed():
    def double(x):
        return 2 * x

    close(fm.design_matrix("~ 0 + double(x)", DATA).replay({"x": [7]}), [[14]])


def test_a_function_that_gives_one_number_is_frozen():
    functions = {"midrange": lambda x: (x.max() + x.min()) / 2}
    matrix = fm.design_matrix("~ 0 + I(z - midrange(z))", DATA, functions=functions)
    close(matrix.replay({"z": [3]}), [[1]])


def test_a_function_does_not_turn_missing_into_false():
    close(values("high(x)", functions={"high": lambda x: x > 3}), [0, None, 0, 1, 1, 1])


def test_a_functions_nan_is_missing_unless_arithmetic_made_it():
    close(values("f(z)", functions={"f": lambda z: z.where(z > 0)}), [2, 1, None, 5, 3, 2])
    with pytest.raises(fm.DataError, match="row 'r'"):
        values("f(z)", functions={"f": lambda z: np.log(z) + 1})


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z - z.mean(),
        lambda z: z.rank(),
        lambda z: z.cumsum(),
        lambda z: z.shift(),
        lambda z: z.clip(upper=z.quantile(0.9)),
        lambda z: z / z.max(),
        lambda z: pd.qcut(z, 2),
    ],
)
def test_a_function_of_other_rows_fits_but_is_not_replayed(function):
    matrix = fm.design_matrix("~ f(z)", DATA, functions={"f": function})
    with pytest.raises(fm.DataError, match=r"`f\(z\)` depends on other rows"):
        matrix.replay(DATA)


def test_a_function_cannot_change_the_data():
    def spoil(x):
        x[:] = 1
        return x

    data = DATA.dropna()
    fm.design_matrix("~ spoil(x)", data)
    assert data["x"].tolist() == [1, 8, 6]


GRADES = pd.Categorical(["low", "mid", "high", "mid"] * 8, ["low", "mid", "high"], ordered=True)


def test_levels_rank_as_at_the_fit_when_new_rows_bring_text(cars, tmp_path):
    fit = fm.ols("mpg ~ I(grade >= 'mid')", cars.assign(grade=GRADES)).fit()
    fit.save(tmp_path / "fit.json")
    low, rest = cars.mpg[GRADES == "low"].mean(), cars.mpg[GRADES != "low"].mean()
    for model in (fit, fm.load(tmp_path / "fit.json")):
        close(model.predict({"grade": ["high", "low"]}), [rest, low])
    with pytest.raises(fm.FormulaError, match="lacks 'top'"):
        fit.predict({"grade": ["top"]})


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(C(cyl) > 4)", lambda d: d.cyl > 4),
        ("I(2 * hp %% 3)", lambda d: 2 * (d.hp % 3)),  # R's precedence
        ("I(2 * hp % 3)", lambda d: 2 * d.hp % 3),  # Python's
        ("I(2 * hp %/% 7)", lambda d: 2 * (d.hp // 7)),
        ("grade.map({'low': 1, 'mid': 2, 'high': 4})", lambda _: [1, 2, 4, 2] * 8),
        ("cbind(cbind(wt))", lambda d: d.wt),
        # Each of these once took time exponential in its depth.
        ("I(wt * " + "(1 + " * 25 + "1" + ")" * 26, lambda d: 26 * d.wt),
        ("I(wt * " + "[" * 25 + "2" + "][0]" * 25 + ")", lambda d: 2 * d.wt),
        ("I(" + "0 < (" * 25 + "am" + ") < 2" * 25 + ")", lambda d: d.am),
    ],
)
def test_the_value_of_an_unusual_expression(cars, term, expected):
    matrix = fm.design_matrix(f"~ {term}", cars.assign(grade=GRADES))
    close(matrix.frame.iloc[:, 1:], np.c_[expected(cars)])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("C(floor(log(wt - 2)))", "not a number in row 'Honda Civic'"),
        ("c(grade)", "holds constants"),
        ("Poly(wt)", r"C\(g, Sum\)"),
        ("grade.between('low', 'mid')", "compare them"),
        ("ns(wt, 4, Boundary.knots=[1, 6])", "no option `Boundary.knots`; it takes df=, knots="),
        ("poly(wt, 2, raw=T)", "write True"),
        ("relevel(grade, ref='top')", "not among the levels"),
    ],
)
def test_an_unusable_expression_is_explained(cars, term, message):
    with pytest.raises((fm.FormulaError, fm.DataError), match=message):
        fm.design_matrix(f"~ {term}", cars.assign(grade=GRADES))


def test_a_filled_gap_is_no_extrapolation(cars):
    data = cars.assign(n=cars.cyl.astype("Int64").mask(cars.hp > 200))
    fit = fm.ols("mpg ~ n.fillna(8)", data).fit()
    assert not fit.predict(data, interval="confidence").extrapolated.any()


def test_a_column_with_no_value_on_the_rows_used_has_no_range():
    matrix = fm.design_matrix("~ z.where(isnan(x))", DATA)
    close(matrix.replay(DATA[:2]).frame.iloc[:, 1], [np.nan, 1])


def test_a_formula_is_bound_afresh_when_its_names_mean_something_else():
    assert fm.design_matrix("~ 0 + I(z * pi)", {"z": [1]}).frame.iloc[0, 0] == np.pi
    assert fm.design_matrix("~ 0 + I(z * pi)", {"z": [1], "pi": [3]}).frame.iloc[0, 0] == 3
    for functions, expected in [(None, 2), ({"sqrt": lambda x: x}, 4)]:
        close(fm.design_matrix("~ 0 + sqrt(z)", {"z": [4]}, functions=functions), [[expected]])
