"""The advice in the messages of nls, bayes_ols and gam works when it is followed."""

import warnings

import numpy as np
import pandas as pd
import pytest

import formulae as fm

X = np.linspace(0.1, 6, 40)
DATA = pd.DataFrame({"x": X, "g": ["a", "b"] * 20, "k": [1, 2] * 20}).assign(
    y=3 * X / (1 + X) + np.random.default_rng(0).normal(0, 0.05, 40),
    wave=np.sin(9 * X) + np.cos(50 * X) / 9,
    count=np.round(X**3 / 9) * (X > 2.5),
    sparse=lambda d: np.round(X) * (d.g == "a"),
)
CURVE = "y ~ a * x / (b + x)"


def nls(formula=CURVE, start=None, **options):
    return lambda: fm.nls(formula, DATA, start=start or {"a": 2, "b": 2}, **options).fit()


def bayes(formula="y ~ x", rows=40, **options):
    return lambda: fm.bayes_ols(formula, DATA[:rows], **options).fit()


def gam(formula, rows=40, **options):
    return lambda: fm.gam(formula, DATA[:rows], **options).fit()


CASES = [
    ("give it a value in start=", nls(start={"a": 2}), nls()),
    ("needs a value to start", nls(start=[2, 2]), nls()),
    (
        "at which it is finite",
        nls("y ~ a * log(x + b)", {"a": 1, "b": -1}),
        nls("y ~ a * log(x + b)"),
    ),
    ("remove one", nls("y ~ a * b * log(1 + x)"), nls("y ~ a * log(1 + x)", {"a": 1})),
    ("Rescale the weights", nls(weights=np.full(40, 1e305)), nls(weights=np.ones(40))),
    (
        "write its value in the formula",
        nls(bounds={"b": (2, 2)}),
        nls("y ~ a * x / (2 + x)", {"a": 1}),
    ),
    ("Did you mean `b`", nls(bounds={"B": (0, 9)}), nls(bounds={"b": (0, 9)})),
    (r"Write a\[C\(column\)\]", nls("y ~ a[k] * x / (b + x)"), nls("y ~ a[C(k)] * x / (b + x)")),
    (r"write name\[g\]", nls("y ~ a * g * x / (b + x)"), nls("y ~ a[g] * x / (b + x)")),
    (
        "a dict with one for 'a' and 'b'",
        nls("y ~ a[g] * x / (b + x)", {"a": {"a": 1}, "b": 1}),
        nls("y ~ a[g] * x / (b + x)", {"a": {"a": 1, "b": 1}, "b": 1}),
    ),
    (
        "join comparisons with &",
        nls("y ~ a * x / (b + x) * (0.2 < x < 99 * b)"),
        nls("y ~ a * x / (b + x) * ((0.2 < x) & (x < 99 * b))"),
    ),
    (
        "without keywords",
        nls("y ~ a * f(x, half=b)", functions={"f": lambda x, half: x / (half + x)}),
        nls("y ~ a * f(x, b)", functions={"f": lambda x, half: x / (half + x)}),
    ),
    (
        "nearer the answer, or change the curve",
        nls("wave ~ sin(w * x)", {"w": 1e-7}, bounds={"w": (-1, 3)}),
        nls("wave ~ sin(w * x)", {"w": 9}),
    ),
    (
        'prior_sd={"Intercept": 10}',
        bayes(prior_mean={"Intercept": 1}),
        bayes(prior_mean={"Intercept": 1}, prior_sd={"Intercept": 10}),
    ),
    ("A dict may name only some", bayes(prior_sd=[1]), bayes(prior_sd={"x": 1})),
    ("Give sigma=", bayes(rows=2), bayes(rows=2, sigma=1)),
    ("a smaller prior_sd=", bayes(rows=2), bayes(rows=2, prior_sd=0.01)),
    ("Use fewer terms", gam("y ~ s(x, k=3) + g + wave", 4), gam("y ~ s(x, k=3)", 4)),
    (
        "try another link",
        gam("count ~ s(x)", family="poisson", link="identity"),
        gam("count ~ s(x)", family="poisson"),
    ),
    (
        "drop the levels or terms at fault",
        gam("sparse ~ g + s(x)", family="poisson"),
        gam("sparse ~ s(x)", family="poisson"),
    ),
]


@pytest.mark.parametrize(("advice", "faulty", "advised"), CASES, ids=[case[0] for case in CASES])
def test_the_advice_works(advice, faulty, advised):
    with warnings.catch_warnings(action="error"):
        with pytest.raises((ValueError, TypeError, fm.ModelWarning), match=advice):
            faulty()
        assert advised().bse.notna().all()
