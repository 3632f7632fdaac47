"""Penalised fits and searches give pandas' answers however the rows are split."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

N = 600
CUTS = [0, 140, 140, 200, 300, N]


@pytest.fixture(scope="module")
def frames():
    """One partition is empty, in one `z` is all missing, and only the last has a rare level."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.sort(rng.normal(size=N)), "z": rng.lognormal(size=N)})
    data["g"], data["firm"] = rng.choice(list("abc"), N), rng.integers(0, 45, N)
    data["late"] = np.where(np.arange(N) >= N - 30, "a rare one", rng.choice(["u", "v"], N))
    data["y"] = data.x * (data.g == "b") + rng.normal(size=N)
    data["count"], data["high"] = rng.poisson(np.exp(data.y / 3)), data.y > 0.5
    data["w"], data["fold"] = rng.integers(0, 4, N), np.arange(N) % 3
    data.loc[200:299, "z"] = np.nan
    parts = [dask.delayed(data[a:b]) for a, b in pairwise(CUTS)]
    with dask.config.set(scheduler="synchronous"):
        yield dd.from_delayed(parts, meta=data[:0]), data


def same(found, expected):
    close(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("backend", "formula", "options"),
    [
        (fm.ridge, "y ~ x * g + z + late + C(firm)", {"weights": "w"}),
        (fm.lasso, "y ~ x * g + z + late + offset(x)", {"rule": "1se"}),
        (fm.elastic_net, "y ~ 0 + x * g + z", {"folds": "fold"}),
        (fm.lasso, "high ~ x * g + z", {"family": "binomial", "folds": 3}),
        (
            fm.elastic_net,
            "count ~ x * g + C(firm) + offset(log(z))",
            {"family": "poisson", "folds": 3, "penalty": [0.1, 0.03]},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The cross-validated error was still falling")
def test_cross_validated_penalties(frames, backend, formula, options):
    found, expected = (backend(formula, data, **options).fit() for data in frames)
    for name in ("penalty", "params", "cv", "path", "df_model", "deviance"):
        same(getattr(found, name), getattr(expected, name))
    same(found.refit().params, expected.refit().params)


@pytest.mark.parametrize(
    ("backend", "formula", "options"),
    [
        (fm.ols, "y ~ x * g + z + late", {}),
        (fm.ols, "y ~ x * g + z + late", {"direction": "forward", "criterion": "p_value"}),
        (fm.ols, "y ~ x * g + z + late", {"criterion": "cv", "folds": 3}),
        (fm.logit, "high ~ x + z + late", {"criterion": "bic"}),
    ],
)
def test_step(frames, backend, formula, options):
    found, expected = (fm.step(backend(formula, x, weights="w").fit(), **options) for x in frames)
    assert (found.terms, found.nobs) == (expected.terms, expected.nobs)
    same(found.steps.frame, expected.steps.frame)
    same(found.params, expected.params)


def test_best_subsets(frames):
    found, expected = (fm.best_subsets(fm.ols("y ~ x * g + z + late", x).fit()) for x in frames)
    assert found.frame["terms"].tolist() == expected.frame["terms"].tolist()
    same(found.frame.drop(columns="terms"), expected.frame.drop(columns="terms"))
    same(found.best().bse, expected.best().bse)


@pytest.mark.parametrize("call", [fm.outliers, fm.diagnose, fm.bootstrap, fm.cross_validate])
def test_what_needs_all_the_rows_refuses(frames, call):
    with pytest.raises(fm.DataError, match="never collected"):
        call(fm.ols("y ~ x", frames[0]).fit())
