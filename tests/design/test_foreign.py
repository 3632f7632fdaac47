"""Which calls go row by row, and what they make of missing values."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

DATA = pd.DataFrame({"x": [1, np.nan, 3, 4, np.nan, 6], "z": [2.0, 1, 7, 5, 3, 2]})
DATA["g"] = ["a", "b", None, "a", "b", "b"]
DATA["kind"] = DATA.g.astype("category")
DATA["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.x, unit="D")


def matrix(term, function, data=DATA):
    return fm.design_matrix(f"~ {term}", data, functions={"f": function})


@pytest.mark.parametrize(
    ("term", "function", "expected"),
    [
        ("f(x)", lambda x: x.fillna(0), [1, 0, 3, 4, 0, 6]),
        ("f(x)", np.nan_to_num, [1, 0, 3, 4, 0, 6]),
        ("f(x)", lambda x: x.fillna(0).astype(int), [1, 0, 3, 4, 0, 6]),
        ("f(x)", lambda x: x.isna(), [0, 1, 0, 0, 1, 0]),
        ("f(x)", lambda x: np.c_[x.fillna(0), x.isna()], [0, 1, 0, 0, 1, 0]),
        ("f(x, z)", lambda x, z: np.where(np.isnan(x), z, x), [1, 1, 3, 4, 3, 6]),
        ("f(g)", lambda g: g.fillna("none"), [0, 0, 1, 0, 0, 0]),
        ("f(kind)", lambda g: g.fillna("none"), [0, 0, 1, 0, 0, 0]),
        ("f(day)", lambda day: day.isna(), [0, 1, 0, 0, 1, 0]),
        ("f(x > 3)", lambda high: high.fillna(False), [0, 0, 0, 1, 0, 1]),
        ("f(x)", lambda x: np.where(x > 3, 1, 0), [0, None, 0, 1, None, 1]),
        ("f(x)", lambda x: x.astype(int), [1, None, 3, 4, None, 6]),
        ("f(x)", lambda x: x.map(lambda v: "a" if v < 4 else "b"), [0, None, 0, 1, None, 1]),
        ("f(g)", lambda g: g == "a", [1, 0, None, 1, 0, 0]),
        ("f(kind)", lambda g: g.isin(["a"]), [1, 0, None, 1, 0, 0]),
        ("f(day)", lambda day: day > "2020-01-04", [0, None, 0, 1, None, 1]),
        ("f(x, g)", lambda x, g: x.fillna(0) + (g == "a"), [2, 0, None, 5, 0, 6]),
    ],
)
def test_a_function_may_fill_a_gap_but_not_overlook_one(term, function, expected):
    found = matrix(term, function)
    close(found.frame.iloc[:, -1].reindex(DATA.index), expected)
    for row in range(6):
        close(found.replay(DATA[row : row + 1]).frame.iloc[0, -1], expected[row])
    close(matrix(term, function, dd.from_pandas(DATA, 2)).frame.compute(), found.frame)


@pytest.mark.parametrize("function", [lambda x: x.fillna(x.mean()), lambda x: x.ffill()])
def test_a_gap_filled_from_other_rows_is_not_replayed(function):
    close(matrix("f(x)", function).frame["f(x)"], function(DATA.x))
    for data in (DATA, DATA.dropna()):
        with pytest.raises(fm.DataError, match="depends on other rows"):
            matrix("f(x)", function, data).replay(DATA)


@pytest.mark.parametrize("term", ["x.isin(z)", "I(x %in% z)", "x.isin(values=z)"])
def test_membership_in_a_column_looks_across_rows(term):
    data = DATA.assign(z=DATA.z.mask(DATA.z == 2))
    found = fm.design_matrix(f"~ {term}", data)
    close(found.frame.iloc[:, 1].reindex(data.index), [1, None, 1, 0, None, 0])
    with pytest.raises(fm.DataError, match="depends on other rows"):
        found.replay(data)
    with pytest.raises(fm.DataError, match="other partitions"):
        fm.design_matrix(f"~ {term}", dd.from_pandas(data, 2))


@pytest.mark.parametrize("function", [lambda x: x - x.mean(), lambda x: x / x.max()])
def test_a_column_that_is_constant_within_partitions_hides_nothing(function):
    data = dd.from_pandas(pd.DataFrame({"x": np.repeat([1.0, 2, 3], 4)}), 3)
    with pytest.raises(fm.DataError, match="other partitions"):
        matrix("f(x)", function, data)
