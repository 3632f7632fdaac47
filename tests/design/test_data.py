import datetime as dt
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close

import formulae as fm


def params(formula, data, **options):
    return fm.ols(formula, data, **options).fit().params


@pytest.fixture
def mixed(cars):
    data = cars.reset_index(drop=True).assign(
        g=np.tile(["b", "a", "c", "a"], 8),
        manual=lambda d: d.am == 1,
        day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.hp, unit="D"),
    )
    data.loc[2, "wt"], data.loc[5, "g"], data.loc[7, "day"] = np.nan, None, pd.NaT
    return data


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda d: pl.from_pandas(d).with_columns(pl.col("g").cast(pl.Categorical)),
        lambda d: pl.from_pandas(d).with_columns(pl.col("day").cast(pl.Date)),
        pa.Table.from_pandas,
        lambda d: d.to_dict("list"),
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.astype({"g": "category", "cyl": "uint8"}),
        lambda d: pa.table(d.astype({"g": "category"})).to_pandas(types_mapper=pd.ArrowDtype),
        lambda d: d.assign(day=d.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda d: d.assign(day=d.day.dt.date, mpg=[Decimal(str(x)) for x in d.mpg]),
        lambda d: d.astype({"am": pd.SparseDtype(int), "cyl": float}),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(mixed, convert):
    formula = "mpg ~ wt + g + C(cyl) + manual + day + I(am * qsec)"
    fit, expected = fm.ols(formula, convert(mixed)).fit(), fm.ols(formula, mixed).fit()
    close(fit.params[expected.params.index], expected.params)
    close(fit.predict(convert(mixed)), expected.predict(mixed))
    assert fit.nobs == 29


def test_categories_keep_their_order_and_text_is_sorted(cars):
    g = np.tile(["control", "Drug"], 16)
    assert params("mpg ~ g", cars.assign(g=g)).index[1] == "g[T.control]"
    ordered = pd.Categorical(g, ["control", "unused", "Drug"], ordered=True)
    assert list(params("mpg ~ g", cars.assign(g=ordered)).index) == ["Intercept", "g[T.Drug]"]
    enum = pl.DataFrame(
        {"mpg": cars.mpg.to_numpy(), "g": pl.Series(g, dtype=pl.Enum(g[:2].tolist()))}
    )
    assert params("mpg ~ g", enum).index[1] == "g[T.Drug]"


def test_large_identifiers_stay_distinct():
    data = {"y": [1, 2, 4, 8], "id": 2**60 + np.array([0, 0, 1, 1])}
    close(params("y ~ C(id)", data), [1.5, 4.5])


def test_mixed_time_zones_are_explained():
    times = [pd.Timestamp("2020", tz=zone) for zone in ("UTC", "Asia/Tokyo")]
    with pytest.raises(fm.DataError, match=r"`t`.*utc=True"):
        params("y ~ t", {"y": [1, 2], "t": times})


def test_durations_count_days(cars):
    close(
        params("mpg ~ t", cars.assign(t=cars.hp * dt.timedelta(days=1))), params("mpg ~ hp", cars)
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["2,62", "3,1"], "'2,62'.*decimal"),
        (["1 200", "950"], "'1 200'.*thousands"),
        (["$5.10", "$7.25"], "strip"),
        (["12.5%", "40.1%"], "strip"),
        (["2.62", "3.1"], "to_numeric"),
        (["4", "6", "8", "?"], r"na_values=\['\?'\]"),
        ([4, 6.5, "n.a.", 8], "na_values"),
        ([str(k) for k in range(32)], "to_numeric"),
        (["2020-01-05", "2020-02-01"], "to_datetime"),
        (["05/01/2020", "1/2/20"], "to_datetime"),
        (["5 Jan 2020", "Feb 1, 2020"], "to_datetime"),
        (["Sun, 05 Jan 2020", "January 6th, 2020"], "to_datetime"),
        (["5. März 2020", "6. 3. 2020"], "to_datetime"),
        (["2020-Jan-05", "06/Jan/2020"], "to_datetime"),
        (["2020-01-05 10:30:00", "2020-01-06T11:00"], "to_datetime"),
    ],
)
def test_text_that_is_really_numbers_or_dates(cars, words, message):
    data = cars.assign(v=words * (32 // len(words)))
    with pytest.raises(fm.DataError, match=f"(?s)`v`.*{message}"):
        params("mpg ~ v", data)
    with pytest.raises(fm.DataError, match=message):
        params("v ~ mpg", data)
    assert fm.design_matrix("~ C(v)", data).frame.shape[1] == len(words)


@pytest.mark.parametrize(
    "words", [["4", "6"], ["<25", "25-29"], ["1", "2", "3", "4+"], ["A1", "B2"], ["10 mg", "20 mg"]]
)
def test_codes_as_text_are_a_factor(cars, words):
    assert len(params("mpg ~ v", cars.assign(v=words * (32 // len(words))))) == len(words)


@pytest.mark.parametrize("words", [["a", "A"], ["a", " "], ["a", "a."], ["m2", "m\xb2"]])
def test_lookalike_levels_draw_a_warning_at_the_users_line(cars, words):
    with pytest.warns(fm.ModelWarning, match="`v`") as caught:
        fit = fm.ols("mpg ~ v", cars.assign(v=words * 16)).fit()
    assert [warning.filename for warning in caught] == [__file__]
    assert str(caught[0].message) in fit.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mpg;wt\n1;2\n", "sep=';'"),
        ("mpg\twt\n1\t2\n", r"sep='\\t'"),
        ("mpg;wt\n1,5;2,5\n", "sep=';'"),
        ("Cars,,\nmpg,wt,hp\n1,2,3\n", "title above"),
        ("Cars of 1974\nmpg,wt,hp\n1,2,3\n", "title above"),
        ("MPG,Mpg,wt\n1,2,3\n", "has 'MPG'"),
        ("m p g,wt\n1,2\n", "Write `m p g`"),
        ("mgp,wt\n1,2\n", "Did you mean `mgp`"),
        ("21.0,2.62\n1,2\n", "no header"),
        ("a,b\n1,2\n", "The columns are a and b"),
    ],
)
def test_a_missing_column_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        params("mpg ~ wt", pd.read_csv(io.StringIO(text)))


CLEAN = "y,x,g\n1.5,2.5,a\n2.5,3.5,b\n4.5,4.25,a\n5.5,6.5,b\n6.25,9.5,b\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("a\n", "a\n,,\n\n"), {}, None),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}, None),
        (CLEAN.replace("\n", ",\n"), {}, None),
        (CLEAN.replace(",", ";").replace(".", ","), {}, "sep=';'"),
        (CLEAN.replace(",", ";").replace(".", ","), {"sep": ";"}, 'decimal=","'),
        ("Report,,\n,,\n" + CLEAN, {}, "title above"),
        (CLEAN.replace("y,x,g", "Y,X,G"), {}, None),
        (CLEAN.replace(",", ", "), {}, None),
        (CLEAN.replace("3.5", "#DIV/0!"), {}, "na_values"),
    ],
)
def test_a_dirty_file_gives_the_clean_result_or_its_cause(text, options, message):
    clean, dirty = pd.read_csv(io.StringIO(CLEAN)), pd.read_csv(io.StringIO(text), **options)
    fit = fm.ols("y ~ x + g", clean).fit()
    for use in (lambda: fm.ols("y ~ x + g", dirty).fit().fittedvalues, lambda: fit.predict(dirty)):
        if message is None:
            close(use().dropna(), fit.fittedvalues)
        else:
            with pytest.raises((fm.DataError, fm.FormulaError), match=message):
                use()


def test_an_unseen_level_that_looks_like_a_known_one_is_spelt_out():
    fit = fm.ols("y ~ g", {"y": [1, 2, 4], "g": ["a", "\xe9", "a"]}).fit()
    with pytest.raises(fm.DataError, match=r"If '.xc9' is '.xe9'"):
        fit.predict({"g": ["\xc9"]})


def test_a_row_major_frame_is_read_across_blocks():
    matrix = np.random.default_rng(0).normal(size=(40_000, 3))
    matrix[-1, 1], matrix[20_000, 2] = 9, np.nan
    fit = fm.ols("y ~ x + z", pd.DataFrame(matrix, columns=["y", "x", "z"], copy=False)).fit()
    assert (fit.nobs, fit.blueprint.ranges["x"][1]) == (39_999, 9)


def test_swapped_arguments_are_explained(cars):
    with pytest.raises(TypeError, match="formula comes first"):
        fm.ols(cars, "mpg ~ wt")


def test_repeated_and_unusual_column_names(cars):
    with pytest.raises(fm.DataError, match="several columns named `wt`"):
        params("mpg ~ wt", cars[["mpg", "wt", "wt"]])
    numbered = pd.DataFrame(cars[["mpg", "wt"]].to_numpy())
    close(params("`0` ~ .", numbered), params("mpg ~ wt", cars))
    close(
        params("yield ~ lambda", {"yield": cars.mpg, "lambda": cars.wt}), params("mpg ~ wt", cars)
    )


def test_missing_rows_are_counted_or_refused(mixed):
    notes = fm.ols("mpg ~ log(wt) + g + I(wt**2)", mixed).fit().notes
    assert "2 observations deleted due to missingness (1 in wt and 1 in g)." in notes
    with pytest.raises(fm.DataError, match="`wt` is missing in 1 row, first in row 2"):
        fm.ols("mpg ~ wt", mixed, missing="raise")
    assert fm.ols("mpg ~ . - wt - g - day", mixed.drop(columns="manual")).fit().nobs == 32


def test_every_way_to_give_weights(cars):
    expected = params("mpg ~ wt", cars, weights="1 / hp")
    data = cars.assign(**{"my w": 1 / cars.hp})
    for weights in ("my w", (1 / cars.hp).to_numpy(), list(1 / cars.hp), (1 / cars.hp)[::-1]):
        close(params("mpg ~ wt", data, weights=weights), expected)
    close(params("mpg ~ .", data[["mpg", "wt", "my w"]], weights="my w"), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("wt - 3", "negative"),
        ("1 / am", "infinite"),
        ("am * 0", "no rows"),
        (np.ones(3), "32 rows"),
        (pd.Series(np.ones(32)), "index does not match"),
        ("wieght", "no column"),
    ],
)
def test_bad_weights(cars, weights, message):
    with pytest.raises(ValueError, match=message):
        params("mpg ~ wt", cars, weights=weights)


def test_a_level_with_only_zero_weights_is_no_level(cars):
    assert len(params("mpg ~ C(cyl)", cars, weights="cyl > 4")) == 2


def test_later_edits_change_no_fit(cars):
    columns, weights = {name: cars[name].to_numpy(copy=True) for name in cars}, np.arange(1.0, 33)
    fits = [fm.ols("mpg ~ wt", data, weights=weights).fit() for data in (cars, columns)]
    expected = fits[0].augment(), fits[0].update(". ~ . + qsec").params
    cars.loc[:, ["wt", "qsec"]] = 1.0
    columns["wt"][:] = columns["qsec"][:] = weights[:] = 1
    for fit in fits:
        for series in (fit.params, fit.fittedvalues):
            series.iloc[0] = 0
        close(fit.augment(), expected[0])
        close(fit.update(". ~ . + qsec").params, expected[1])


def test_a_pickle_keeps_only_the_used_columns(mixed):
    fit = fm.ols("mpg ~ ns(wt, df=2) + g", mixed.assign(secret="hush"), weights=np.arange(32)).fit()
    pickled = pickle.dumps(fit)
    assert b"secret" not in pickled
    assert b"hush" not in pickled
    close(pickle.loads(pickled).augment(), fit.augment())


def test_what_is_not_a_table():
    with pytest.raises(TypeError, match="read_csv"):
        fm.ols("y ~ x", "cars.csv")
    with pytest.raises(fm.DataError, match="do not make a table"):
        fm.ols("y ~ x", {"y": [1, 2], "x": [1]})
