"""Each message about a formula or its data, and the fit that following it gives."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.uniform(0.1, 0.9, size=(60, 3)), columns=["y", "x", "z"])
DATA = DATA.assign(g=np.arange(60) % 3, year=np.arange(60) // 15, word=["a", "b"] * 30)
G, YEAR = (pd.get_dummies(DATA[name]).to_numpy(float) for name in ("g", "year"))
CELLS = pd.get_dummies(DATA.g * 9 + DATA.year).to_numpy(float)
X, Z = DATA.x, DATA.z

pytestmark = pytest.mark.filterwarnings("ignore::formulae.HierarchyWarning")


def message(formula, data=DATA, make=fm.ols, **options):
    with pytest.raises((fm.FormulaError, fm.DataError)) as caught:
        make(formula, data, **options)
    return str(caught.value)


def spans(formula, *columns):
    """The formula's fit is least squares on a constant and these columns."""
    design = np.column_stack([np.ones(60), *columns]).astype(float)
    rows = np.isfinite(design).all(axis=1)
    coef = np.linalg.lstsq(design[rows], DATA.y[rows])[0]
    close(fm.ols(formula, DATA).fit().fittedvalues, design[rows] @ coef, rtol=1e-6)


@pytest.mark.parametrize(
    ("template", "wrong", "columns"),
    [
        ("{}", "x | g + year", [X, G, YEAR]),
        ("{}", "x + z | g", [X, Z, G]),
        ("{}", "x | g^year", [X, CELLS]),
        ("{}", "1 | g[x]", [G, G * X.to_numpy()[:, None]]),
        ("x + ({})", "1 | g", [X, G]),
        ("x + ({})", "1 | g / year", [X, CELLS]),
        ("x + ({})", "1 | g:year", [X, CELLS]),
        ("z + ({})", "1 + x | g", [Z, G, G * X.to_numpy()[:, None]]),
        ("x + {} + g", "z > 0.5", [X, Z > 0.5, DATA.g]),
        ("x + {} + g", "z > 0.5 & x < 0.5", [X, (Z > 0.5) & (X < 0.5), DATA.g]),
        ("x + ({})", "x + z > 1", [X, X + Z > 1]),
        ("x + {}", "x**2", [X, X**2]),
        ("x + {}", "z**0.5", [X, Z**0.5]),
        ("x + {}", "2 * z", [X, Z]),
        ("{}", "x / z", [X / Z]),
        ("{}", "cumsum(x)", [X.cumsum()]),
        ("{}", "rank(x)", [X.rank()]),
        ("{}", "strata(g)", [G]),
        ("{}", "i(g)", [G]),
        ("{}", "ordered(g)", [G]),
        ("{}", "ln(x)", [np.log(X)]),
        ("{}", "logit(x)", [np.log(X / (1 - X))]),
        ("{}", "expit(x)", [1 / (1 + np.exp(-X))]),
        ("{}", "as.double(x)", [X]),
    ],
)
def test_what_to_write_instead(template, wrong, columns):
    advice = message(f"y ~ {template.format(wrong)}", make=fm.ridge).splitlines()[-1]
    instead = re.search(r"write (.+?)(?: in its place|, or |, with |; |\.$)", advice)[1]
    assert "Did you mean" not in advice
    spans(f"y ~ {template.format(instead)}", *columns)


@pytest.mark.parametrize("name", ["Surv", "cluster", "sign2noise", "boxcox", "rev", "cov"])
def test_another_word_is_not_taken_for_a_slip(name):
    assert "Did you mean" not in message(f"y ~ {name}(x)")


@pytest.mark.parametrize(
    ("wrong", "advice", "right", "columns"),
    [
        ("ploy(x, 2)", "`poly`", "poly(x, 2)", [X, X**2]),
        ("I(g == [0, 1])", ".isin([...])", "g.isin([0, 1])", [DATA.g < 2]),
        ("I(g in [0, 1])", "x.isin([...])", "g.isin([0, 1])", [DATA.g < 2]),
        ("I(x > 0.5 or g)", "I(a | b)", "I(x > 0.5 | g)", [(X > 0.5) | (DATA.g > 0)]),
        ("x - z", "I(a - b)", "I(x - z)", [X - Z]),
        ("g / x", "C(g)", "C(g) / x", [G, G * X.to_numpy()[:, None]]),
        ("interaction(g, year)", "a:b", "C(g):C(year)", [CELLS]),
        ("poly(x, 2, raw=T)", "True", "poly(x, 2, raw=True)", [X, X**2]),
        ("C(g).between(1, 2)", "I(g >= a & g <= b)", "I(C(g) >= 1 & C(g) <= 2)", [DATA.g > 0]),
        ("cut(x, [0, 0.5])", "inf", "cut(x, [-inf, 0.5, inf])", [X > 0.5]),
    ],
)
def test_advice_by_example(wrong, advice, right, columns):
    assert advice in message(f"y ~ {wrong}")
    spans(f"y ~ {right}", *columns)


TEXT = DATA.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "advice", "options"),
    [
        (DATA.to_csv(index=False, sep=";"), "sep=';'", {"sep": ";"}),
        (DATA.to_csv(index=False, decimal=","), 'decimal=","', {"decimal": ","}),
        ("Title,,,,,\n" + TEXT, "skiprows=", {"skiprows": 1}),
        (TEXT + "?,?,1,1,1,a\n", "na_values=['?']", {"na_values": ["?"]}),
    ],
)
def test_how_to_read_a_file(text, advice, options):
    assert advice in message("y ~ x", pd.read_csv(io.StringIO(text)))
    found = fm.ols("y ~ x", pd.read_csv(io.StringIO(text), **options))
    close(found.fit().params, fm.ols("y ~ x", DATA).fit().params)


def test_how_to_merge_levels_that_look_alike():
    data = DATA.assign(word=DATA.word.mask(DATA.index == 0, "a."))
    with pytest.warns(fm.ModelWarning) as caught:
        fm.ols("y ~ word", data)
    call = re.search(r"\.replace\(.*?\)", str(caught[0].message))[0]
    close(fm.ols(f"y ~ word{call}", data).fit().params, fm.ols("y ~ word", DATA).fit().params)


def test_how_to_give_weights_and_times():
    weights = X.set_axis(DATA.index + 1)
    assert ".to_numpy()" in message("y ~ z", weights=weights)
    close(*(fm.ols("y ~ z", DATA, weights=w).fit().params for w in (weights.to_numpy(), "x")))
    naive = pd.Series(pd.date_range("2020", periods=60, freq="h"))
    fit = fm.ols("y ~ t", DATA.assign(t=naive.dt.tz_localize("Asia/Tokyo"))).fit()
    with pytest.raises(fm.DataError, match=re.escape('.dt.tz_localize("Asia/Tokyo")')):
        fit.predict({"t": naive})
    close(fit.predict({"t": naive.dt.tz_localize("Asia/Tokyo")}), fit.fittedvalues)
