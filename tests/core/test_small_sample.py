"""Notes and warnings on tests that reject too often, and the advice that they give."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy

import formulae as fm
from formulae.errors import muted

Y = "y ~ x + z"
CLUSTER = {"cov_type": "cluster", "groups": "g"}
CR2 = {"cov_type": "CR2", "groups": "g"}
REDUCED = {"backend": "gee", "groups": "g", "cov_type": "bias_reduced"}
POISSON = {"family": "poisson"}


def grouped(count, size=6, treated=None):
    rng = np.random.default_rng(0)
    g = np.arange(count).repeat(size)
    x = rng.normal(size=len(g))
    mean = np.exp(1 + x / 2 + rng.normal(size=count)[g] / 2) * rng.gamma(3, 1 / 3, len(g))
    z = 1 * (g < (treated or count // 2))
    return pd.DataFrame({"g": g, "x": x, "z": z, "y": rng.poisson(mean)})


def said(formula, data, **options):
    with muted(fm.FewGroupsWarning) as warned:
        notes = [x for x in fm.fit(formula, data, **options).caveats if "5% level" in x]
    assert warned in ([], notes)
    return "".join(notes), bool(warned)


@pytest.mark.parametrize(
    ("formula", "shape", "options", "warns", "words", "remedy"),
    [
        (Y, (9, 6, 2), CLUSTER, True, '"CR2"', CR2),
        (Y, (40, 6, 3), CLUSTER, False, 'For z, .*"CR2"', CR2),
        ("y ~ x:z | g", (40, 6, 3), CLUSTER | {"hierarchy": "off"}, False, '"CR2"', CR2),
        (Y, (6,), CLUSTER | POISSON, True, "bias_reduced", REDUCED | POISSON),
        (Y, (6, 20_000), CLUSTER | POISSON, True, "bias_reduced", None),
        (Y, (6,), {"backend": "gee", "groups": "g"}, True, "bias_reduced", REDUCED),
        (Y, (16,), {"backend": "gee", "groups": "g"}, False, "bias_reduced", REDUCED),
        (Y + " + (1 | g)", (6,), POISSON, True, "6 groups .*bias_reduced", None),
        (Y, (5,), CLUSTER | {"backend": "tobit"}, True, r"hypotheses\.$", None),
        (Y, (20, 1), {"cov_type": "HC0"}, False, '"HC3"', {"cov_type": "HC3"}),
        (Y, (30, 1), {"cov_type": "HAC"}, False, "7 independent spans", None),
        (Y, (10, 3), {"cov_type": "DK", "groups": "g"}, False, "5 independent spans", None),
        (Y, (18, 1), {"backend": "tobit"}, False, "only 18 rows", None),
        (Y, (18, 1), {"backend": "negativebinomial"}, False, "only 18 rows", None),
    ],
)
def test_what_is_said_of_small_samples(formula, shape, options, warns, words, remedy):
    data = grouped(*shape)
    note, warned = said(formula, data, **options)
    assert re.search(words, note)
    assert warned == warns
    assert said(formula, grouped(150), **options) == ("", False)
    if remedy:
        assert said(formula, data, **{"hierarchy": "off"} | remedy) == ("", False)


def test_terms_that_vary_within_few_groups_draw_no_note():
    assert said("y ~ x + (1 | g)", grouped(6), **POISSON) == ("", False)


@pytest.mark.parametrize(("count", "treated"), [(12, 3), (40, 3), (40, 6)])
def test_the_stated_rate_is_that_of_a_simulation(count, treated):
    data = grouped(count, treated=treated)
    stated = int(re.search(r"about (\d+)%", said("y ~ z", data, **CLUSTER)[0])[1])
    x = np.c_[np.ones(len(data)), data["z"]]
    y = np.random.default_rng(1).normal(size=(len(data), 2000))
    solver = np.linalg.pinv(x)
    scores = (solver[1, :, None] * (y - x @ (solver @ y))).reshape(count, 6, -1).sum(axis=1)
    variance = (scores**2).sum(axis=0) * count / (count - 1) * (len(x) - 1) / (len(x) - 2)
    rejected = np.abs(solver[1] @ y) > scipy.stats.t.isf(0.025, count - 1) * np.sqrt(variance)
    assert stated == pytest.approx(100 * rejected.mean(), abs=3)


@pytest.mark.parametrize("options", [CLUSTER, {"cov_type": "HC0"}])
def test_the_note_is_the_same_however_the_rows_are_held(options):
    dd = pytest.importorskip("dask.dataframe")
    data = grouped(8, 2, treated=2).assign(n=[1, 2] * 8)
    repeated = data.loc[data.index.repeat(data["n"])].reset_index(drop=True)
    expected = said(Y, repeated, **options)
    assert expected[0]
    assert said(Y, data, freq_weights="n", **options) == expected
    assert said(Y, dd.from_pandas(repeated, 2), **options) == expected
    assert said(Y, repeated.assign(x=1e6 + 1e3 * repeated["x"]), **options) == expected
