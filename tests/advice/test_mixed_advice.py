"""The advice in the messages of mixed and correlated models works when it is followed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy

import formulae as fm

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"g": np.arange(240) // 6, "h": np.arange(240) % 6, "x": RNG.normal(size=240)})
ROWS["y"] = ROWS.x + RNG.normal(size=40)[ROWS.g] + RNG.normal(size=240)
ROWS["p"] = RNG.gamma(50, 1 / 50, 240) * RNG.exponential(size=40)[ROWS.g]
PARTS = dd.from_pandas(ROWS, 2)


def linear(terms="(1 | g)", data=ROWS, **options):
    return fm.mixedlm(f"y ~ x + {terms}", data, **options)


def counts(link):
    return fm.mixedglm("I(h * (g % 2)) ~ 1 + (1 | g)", ROWS, family="poisson", link=link).fit()


def simulated(link):
    fit = fm.mixedglm("p ~ 1 + (1 | g)", ROWS, family="gamma", link=link).fit(points=1)
    return fit.simulated_response(np.random.default_rng(0))


CASES = {
    "one grouping factor": (
        lambda: linear("(1 | g) + (1 | h)", PARTS).fit(),
        lambda: linear("C(h) + (1 | g)", PARTS).fit().bse,
    ),
    "is a method": (
        lambda: linear().fit().random_effects["g"],
        lambda: linear().fit().random_effects().frame.loc["g", "estimate"].unstack("term"),
    ),
    "needs REML": (
        lambda: linear(reml=False).fit("kenward-roger"),
        lambda: linear().fit("kenward-roger").bse,
    ),
    "goes with groups=": (
        lambda: linear(re_formula="~x"),
        lambda: linear("h", re_formula="~x", groups="g").fit().bse,
    ),
    "Pass random=False": (
        lambda: linear("h", groups=ROWS.g.to_numpy()).fit().predict(ROWS),
        lambda: linear("h", groups=ROWS.g.to_numpy()).fit().predict(ROWS, random=False),
    ),
    "own groups=": (
        lambda: fm.gee("y ~ x", ROWS, groups="g").fit(cov_type="cluster", groups="g"),
        lambda: fm.gee("y ~ x", ROWS, groups="g").fit().bse,
    ),
    "See also fm.gee": (
        lambda: linear().fit(groups="g"),
        lambda: fm.gee("y ~ x", ROWS, groups="g").fit().bse,
    ),
    "mean of a group reach zero": (lambda: counts("identity"), lambda: counts("log").bse),
    'use link="log"': (lambda: simulated("identity"), lambda: simulated("log")),
}


@pytest.mark.parametrize("message", CASES)
def test_advice(message):
    refused, advised = CASES[message]
    with pytest.raises((TypeError, ValueError), match=message):
        refused()
    assert np.isfinite(advised()).all(axis=None)


def test_a_higher_order_takes_up_the_correlation_that_is_left():
    data = ROWS.assign(y=scipy.signal.lfilter([1], [1, -0.2, -0.6], ROWS.x))
    found = (
        fm.diagnose(fm.gls("y ~ 1", data, ar=x).fit()).frame.loc["correlation"] for x in (1, 2)
    )
    first, second = found
    assert "Raise ar=" in first["advice"]
    assert second["status"] == "ok"


@pytest.mark.parametrize(
    ("backend", "terms", "options"),
    [
        ("mixedlm", "C(f) + (1 | g)", {}),
        ("gee", "C(f)", {"groups": "g"}),
        ("gls", "C(f)", {}),
    ],
)
def test_what_is_too_large_to_hold_is_refused(backend, terms, options):
    rows = np.arange(30_000)
    data = {"y": np.sin(rows), "f": rows % 15_000, "g": rows % 7_001}
    with pytest.raises(fm.DataError, match="the limit is"):
        fm.fit(f"y ~ {terms}", data, backend, **options)
