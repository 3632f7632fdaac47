"""The kind of frame, and how a column is stored, never change the answer."""

import datetime as dt
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close

import formulae as fm
from formulae.design.frames import storage

Y = np.random.default_rng(0).normal(size=12)
LONG = 2**62
KINDS = [pl.from_pandas, pa.table, lambda d: d.to_dict("list"), lambda d: dd.from_pandas(d, 3)]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def matrix(term, data, **options):
    return fm.design_matrix(f"~ {term}", data, **options).frame


def same(a, b):
    pd.testing.assert_frame_equal(a, b, rtol=1e-6)


@pytest.mark.parametrize("nulls", ["mask", "encode"])
def test_a_dictionary_is_only_a_way_to_store_text(nulls):
    words = ["yes", "no", None, "maybe", "no", "yes"]
    chunks = [pa.array(x).dictionary_encode(nulls) for x in (words[:3], words[3:])]
    column = pa.chunked_array(chunks)
    table = pa.table({"g": column})
    for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype), {"g": column}):
        same(matrix("g", data), matrix("g", {"g": words}))


@pytest.mark.parametrize("ordered", [True, False])
def test_categories_keep_their_order_in_arrow(ordered):
    data = pd.DataFrame({"g": pd.Categorical(list("abc"), list("cab"), ordered)})
    same(matrix("g", pa.table(data)), matrix("g", data))


def test_an_enum_keeps_its_order_in_a_dict():
    column = pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"]))
    assert matrix("g", {"g": column}).columns[1] == "g[T.a]"


@pytest.mark.parametrize("name", [None, "row"])
def test_a_stored_index_is_no_predictor(cars, name):
    data = cars[["mpg", "wt"]].reset_index(drop=True).sort_values("mpg").rename_axis(name)
    assert fm.ols("mpg ~ .", pa.table(data)).fit().terms == ["wt"]


IDS = [LONG + i // 2 for i in range(11)] + [None]


@pytest.mark.parametrize(
    "data",
    [
        pl.DataFrame({"id": IDS}),
        pl.DataFrame({"id": pl.Series(IDS, dtype=pl.UInt64)}),
        pl.DataFrame({"id": pl.Series(IDS, dtype=pl.Int128)}),
        pa.table({"id": IDS}),
        {"id": IDS},
        {"id": pa.array(IDS)},
        {"id": [x and np.int64(x) for x in IDS]},
        {"id": [x and Decimal(x) for x in IDS]},
        pd.DataFrame({"id": pd.array(IDS, "Int64")}),
        pd.DataFrame({"id": pd.Series(IDS, dtype=object)}),
    ],
)
@pytest.mark.parametrize(
    "term",
    [
        "C(id)",
        "I(id == {0} + 1)",
        "I(id > {1})",
        "I(-id < -{1})",
        "id.isin([{1}])",
        "I(id %in% c({0}, {1}))",
        "id.between({0}, {1})",
        "I(id == id.shift())",
        "id.diff()",
        "C(id.fillna({0}))",
        "I(id - {0})",
        "C(id % 2)",
        "C(where(id > {1}, id, {0}))",
        "parity(id)",
    ],
)
def test_long_integers_behave_as_short_ones(data, term):
    short = {"id": [x and x - LONG for x in IDS]}
    options = {"functions": {"parity": lambda x: x % 2}}
    found = matrix(term.format(LONG, LONG + 1), data, **options)
    close(found, matrix(term.format(0, 1), short, **options))


def test_the_largest_unsigned_integers_stay_apart():
    ids = [2**64 - 1, 2**64 - 2, 2**64 - 1, None]
    for data in ({"id": ids}, pa.table({"id": pa.array(ids, pa.uint64())})):
        assert matrix("C(id)", data).columns[1] == f"C(id)[T.{2**64 - 1}]"
        close(matrix(f"I(id == {2**64 - 1})", data).iloc[:, 1], [1, 0, 1])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64", "UInt16", "uint32[pyarrow]"])
@pytest.mark.parametrize(
    "term",
    ["v.diff()", "v.cumprod()", "I(-v)", "I(v > -1)", "v.clip(-1, 300)", "v.groupby(g).diff()"],
)
def test_narrow_and_unsigned_integers_do_not_wrap(dtype, term):
    data = pd.DataFrame({"v": [100, 3, 120, 1, 90, 7], "g": list("ababab")})
    with fm.errors.muted():
        same(matrix(term, data.astype({"v": dtype})), matrix(term, data))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(
    "term",
    [
        "I(x <= 0.4)",
        "I(x == 0.7)",
        "I(abs(x) > 0.3)",
        "I(x * 10 >= 7)",
        "I(x >= x.median())",
        "I(x == wide)",
        "I(x.fillna(0) <= 0.4)",
        "x.isin([0.1, 0.4])",
        "x.between(0.1, 0.4)",
        "x.replace({0.4: 9})",
        "cut(x, [0.1, 0.4, 0.7, 0.9], include_lowest=True)",
        "C(x, baseline=0.4)",
        "low(x)",
    ],
)
def test_float32_equals_the_decimal_that_it_stands_for(dtype, term):
    data = pd.DataFrame({"x": np.arange(1, 10) / 10}).assign(wide=lambda d: d.x.where(d.x > 0.2, 0))
    options = {"functions": {"low": lambda x: x <= 0.4}}
    short = fm.design_matrix(f"~ {term}", data.astype({"x": dtype}), **options)
    same(short.frame, matrix(term, data, **options))
    if "median" not in term:
        same(short.replay(data).frame, short.frame)


NAIVE = pd.Series(pd.date_range("2021-03-01", periods=12, freq="6h"))
TOKYO = NAIVE.dt.tz_localize("Asia/Tokyo")


@pytest.mark.parametrize("term", ["t", "t.dt.hour", "I(t > '2021-03-02')"])
def test_new_times_are_read_in_the_zone_of_the_fit(term, tmp_path):
    fit = fm.ols(f"y ~ {term}", {"y": Y, "t": TOKYO}).fit()
    fit.save(tmp_path / "fit.json")
    for model in (fit, fm.load(tmp_path / "fit.json")):
        close(model.predict({"t": TOKYO.dt.tz_convert("America/Lima")}), fit.fittedvalues)
        with pytest.raises(fm.DataError, match="tz_localize"):
            model.predict({"t": NAIVE})
    naive = fm.ols(f"y ~ {term}", {"y": Y, "t": NAIVE}).fit()
    close(naive.predict({"t": NAIVE.dt.tz_localize("UTC")}), naive.fittedvalues)
    with pytest.raises(fm.DataError, match="had none at the fit"):
        naive.predict({"t": TOKYO})


@pytest.mark.parametrize("day", [dt.date(2021, 3, 2), pd.Timestamp("2021-03-02")])
@pytest.mark.parametrize("term", ["I(t > day)", "I(t - day)", "t.between(day, day)"])
def test_a_constant_date_is_in_the_zone_of_the_column(day, term):
    zoned = fm.design_matrix(f"~ {term}", {"t": TOKYO})
    close(zoned, fm.design_matrix(f"~ {term}", {"t": NAIVE}), atol=1e-9)
    with pytest.raises(fm.FormulaError, match="tz_localize|Invalid comparison"):
        matrix(term, {"t": TOKYO, "day": NAIVE})


def test_periods_are_dates_that_keep_their_names_as_levels():
    months = pd.DataFrame({"t": pd.period_range("2020-01", periods=12, freq="M"), "y": Y})
    dates = months.assign(t=months.t.dt.to_timestamp())
    for data in (months, months.astype(object), pa.table(months), dd.from_pandas(months, 2)):
        close(fm.ols("y ~ t", data).fit().params, fm.ols("y ~ t", dates).fit().params)
    march = pd.Period("2020-03")  # noqa: F841
    for term in ("I(t == march)", "t.isin([march])", "I(t.dt.qyear + t.dt.month == 2023)"):
        close(fm.design_matrix(f"~ {term}", months).frame.iloc[:, 1], np.arange(12) == 2)
    levels = fm.design_matrix("~ C(t, baseline='2020-02')", months)
    assert levels.frame.columns[1].endswith("[T.2020-01]")
    same(levels.replay(dates).frame, levels.frame)


@pytest.mark.parametrize("convert", KINDS[:3])
def test_a_series_is_not_matched_to_row_numbers(cars, convert):
    data = cars.reset_index(drop=True).sort_values("wt")
    with pytest.raises(fm.DataError, match="none to match"):
        fm.ols("mpg ~ wt", convert(data), weights=data.hp)
    with pytest.raises(fm.DataError, match="none to match"):
        fm.ols("mpg ~ wt", convert(data)).fit("cluster", groups=data.carb)
    found = fm.ols("mpg ~ wt", convert(data), weights=data.hp.reset_index(drop=True))
    close(found.fit().params, fm.ols("mpg ~ wt", data, weights="hp").fit().params)


def test_a_series_is_not_matched_to_labels_that_repeat(cars):
    halves = [half.reset_index(drop=True) for half in (cars[:16], cars[16:])]
    data = pd.concat(halves)
    with pytest.raises(fm.DataError, match="repeat"):
        fm.ols("mpg ~ wt", data, weights=data.hp.reset_index(drop=True))

    def lazy(parts):
        return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0])

    found = fm.ols("mpg ~ wt", lazy(halves), weights=lazy([half.hp for half in halves]))
    expected = fm.ols("mpg ~ wt", data, weights=data.hp).fit("cluster", groups="carb")
    close(found.fit("cluster", groups="carb").bse, expected.bse)
    with pytest.raises(fm.DataError, match="partitions do not match"):
        fm.ols("mpg ~ wt", lazy(halves), weights=dd.from_pandas(cars.reset_index().hp, 2))


def test_a_dask_series_is_matched_by_known_divisions(cars):
    found = fm.ols("mpg ~ wt", dd.from_pandas(cars, 3), weights=dd.from_pandas(cars.hp, 2))
    close(found.fit().params, fm.ols("mpg ~ wt", cars, weights="hp").fit().params)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("is_large", [False, True])
def test_editing_the_memory_behind_a_table_changes_no_fit(cars, make, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(storage, "_MAX_COPIED", 0)
    columns = {name: cars[name].to_numpy(copy=True) for name in cars}
    model, expected = fm.ols("mpg ~ wt + hp", make(columns)), fm.ols("mpg ~ wt + hp", cars).fit()
    for column in columns.values():
        column[:9] = 1
    close(model.fit().resid, expected.resid)
    if not is_large:
        close(model.fit().update("~ . + qsec").params, expected.update("~ . + qsec").params)


def test_editing_a_dask_frame_changes_no_fit(cars):
    lazy = dd.from_pandas(cars, 2)
    model = fm.ols("mpg ~ wt", lazy)
    lazy["wt"] = lazy["qsec"] = lazy.hp
    close(*(x.fit("HC1").update("~ . + qsec").bse for x in (model, fm.ols("mpg ~ wt", cars))))


def test_files_of_which_dask_reads_few_columns(cars, tmp_path):
    """Dask joins more files into a partition, the fewer of their columns are read."""
    data = pd.concat([cars] * 3, ignore_index=True)
    dd.from_pandas(data, 12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    for options in ({}, {"weights": "hp"}):
        expected = fm.ols("mpg ~ wt", data, **options).fit("cluster", groups="carb")
        model = fm.ols("mpg ~ wt", lazy, **{name: lazy[x] for name, x in options.items()})
        for groups in ("carb", lazy.carb):
            close(model.fit("cluster", groups=groups).bse, expected.bse)
    small = (fm.ols("mpg ~ wt", d).fit() for d in (lazy, data))
    close(*(fm.anova(fit, fit.update("~ . + hp + qsec + drat")).frame for fit in small))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
@pytest.mark.parametrize("response", ["y", "C(y)", "y.fillna('low')"])
def test_only_an_ordered_categorical_is_ordinal(response, convert, ordered):
    data = pd.DataFrame({"y": pd.Categorical(["low", "high", "low"], ["low", "high"], ordered)})
    assert fm.prepare(f"{response} ~ 1", convert(data)).blueprint.response.is_ordinal == ordered
