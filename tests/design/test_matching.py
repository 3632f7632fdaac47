"""Levels and column names that are typed a little differently."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from backends.test_saving import replace_text
from support import close

import formulae as fm

KINDS = [pd.DataFrame, pl.from_pandas, pa.table, lambda d: d.to_dict("list")]
KINDS += [lambda d: dd.from_pandas(d, 3)]
CLEAN = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)) ** 2, columns=["y", "x", "w"])
CLEAN["g"] = ["b", "é", "a"] * 4
TYPED = CLEAN.assign(g=[" b", "e\u0301", "a\xa0"] * 2 + [" b", "é ", "a"] * 2)


def numbers(result):
    return result.compute() if hasattr(result, "compute") else result


@pytest.mark.parametrize("convert", [*KINDS, lambda d: d.astype({"g": "category"})])
@pytest.mark.parametrize(
    "term",
    [
        "g",
        "C(g, baseline='b')",
        "C(g, levels=['é', 'b', 'a'])",
        "I(g == 'é')",
        "I(g == 'a ')",
        "I(g < 'b')",
        "g.isin(['b'])",
        "g.map({'a': 1, 'b': 2, 'é': 4})",
    ],
)
def test_spaces_and_unicode_form_make_no_other_level(convert, term):
    typed, clean = (fm.ols(f"y ~ {term}", d).fit() for d in (convert(TYPED), CLEAN))
    pd.testing.assert_series_equal(typed.params, clean.params)
    close(numbers(clean.predict(convert(TYPED))), clean.fittedvalues)
    close(typed.predict(CLEAN), clean.fittedvalues)


def test_groups_and_responses_are_merged_too_and_a_note_says_so():
    close(*(fm.ols("y ~ x", d).fit("cluster", groups="g").bse for d in (TYPED, CLEAN)))
    close(*(fm.design_matrix("~ x.groupby(g).shift()", d) for d in (TYPED, CLEAN)))
    typed, clean = (fm.mnlogit("g ~ x", d).fit() for d in (TYPED, CLEAN))
    close(typed.params, clean.params)
    assert "' b' is 'b'" in " ".join(set(typed.notes) - set(clean.notes))


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_a_saved_fit_whose_levels_have_spaces_tells_them_apart(term, tmp_path):
    data, path = CLEAN.assign(g=["a", "a_", "b_"] * 4), tmp_path / "fit.json"
    fit = fm.ols(f"y ~ {term}", data).fit()
    fit.save(path)
    for level in "ab":
        replace_text(path, f'"{level}_"', f'"{level} "')
        replace_text(path, f"T.{level}_]", f"T.{level} ]")
    close(fm.load(path).predict({"g": ["a", "a ", "b ", "b"]}), fit.fittedvalues[[0, 1, 2, 2]])


@pytest.mark.parametrize("convert", KINDS)
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . - x", "log(y) ~ x.abs() + g + I(x / x.max())"])
def test_a_name_in_other_case_or_spaces_is_that_column(convert, formula, tmp_path):
    typed = convert(CLEAN.set_axis(["Y", " x" if "x" in formula else "x", "W ", "g"], axis=1))
    fit, clean = (fm.ols(formula, d, weights="w").fit() for d in (typed, CLEAN))
    pd.testing.assert_series_equal(fit.params, clean.params)
    assert "`y` is the column 'Y'" in fit.notes[0]
    expected = clean.predict(CLEAN, interval="prediction")
    fit.save(tmp_path / "fit.json")
    for model in (fit, clean, fm.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        close(numbers(model.predict(typed, interval="prediction")), expected)
        close(model.predict(CLEAN, interval="prediction"), expected)
    assert fm.load(tmp_path / "fit.json").notes == fit.notes
    close(*(fm.ols("y ~ 1", d).fit("cluster", groups="G").bse for d in (typed, CLEAN)))


def test_that_match_is_the_last_resort():
    data, k = CLEAN.assign(K=5.0, PI=1.0, A=CLEAN.w, NP=1.0), 2
    close(fm.design_matrix("~ 0 + I(x * k * pi)", data), np.c_[CLEAN.x * k * np.pi])
    assert not fm.ols("y ~ np.log(x)", data).fit().notes
    sloped = data.assign(y=data.y + 10 * data.x)
    curve = fm.nls("Y ~ a * X", sloped, start={"a": 1}).fit()
    close(curve.params, fm.ols("y ~ 0 + x", sloped).fit().params, rtol=1e-6)
    for formula in ("y ~ x + X", "y ~ Y", "y ~ Pi + pI"):
        with pytest.raises(fm.FormulaError, match="no column"):
            fm.ols(formula, data)
    both = fm.ols("y ~ x + X", CLEAN.assign(X=CLEAN.w)).fit()
    with pytest.raises(fm.DataError, match="needs a column `X`"):
        both.predict(CLEAN)


def test_a_match_outlasts_a_later_constant_of_that_name():
    fit = fm.ols("y ~ I(x * W)", CLEAN).fit()
    W = 3  # noqa: F841
    close(fit.update().params, fit.params)
    close(*(fm.cross_validate(x, folds=3).frame for x in (fit, fm.ols("y ~ I(x * w)", CLEAN))))
