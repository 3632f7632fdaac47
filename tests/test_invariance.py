"""What must not change any back end's answer: units, origin, order, storage, frame and route.

Each back end is called as in the contract. A test changes the data, fits again, and compares with
the usual fit. FORMULAE_TEST_SCALE multiplies the number of seeds.
"""

import contextlib
import os
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from test_contract import ALL, NUMBERS, ON_DASK, REGISTERED, Case, Z, answer, constructor, rows

from formulae.errors import muted

CASES = {name: Case() for name in REGISTERED} | ALL
SCALE = int(os.environ.get("FORMULAE_TEST_SCALE", "1"))
pytestmark = pytest.mark.parametrize("seed", range(SCALE))

SHRINKAGE = ("ridge", "lasso", "elastic_net")
SMOOTHERS = ("loess", "kernel_smooth", "kernel_ridge")
UNBIASED = ("lda", "qda", "naive_bayes", "pca")
BY_COLUMN = ("naive_bayes", "pca", "pcr", "pls")
TREES = ("tree", "bagging", "forest", "boosting")
DISTANCES = ("svm", "knn", "neural_net", "kmeans", "hclust")


def over(wanted=lambda case: True, but=()):
    """Every case that is wanted, except some cases or back ends."""
    names = [x for x, case in CASES.items() if wanted(case) and {x, backend(x)}.isdisjoint(but)]
    return pytest.mark.parametrize("name", names)


def backend(name):
    return name.partition(":")[0]


@cache
def sample(seed):
    """Rows whose numbers every type holds exactly, and that a change of origin does not round."""
    data = rows(5_000).sample(90 + 37 * (seed % 4), random_state=seed, ignore_index=True)
    columns = {name: (data[name] * 2**12).round() / 2**12 for name in (Z, "w", "y")}
    data = data.assign(x=(60 * (data["x"] + 2)).round(), **columns)
    # Rounding can tie the times that gls makes of these columns.
    return data.drop_duplicates(["w", "count"], ignore_index=True)


def figures(case, name, data, new, **options):
    """What a fit on some data says of itself and of `new` rows, and how often it warned."""
    with muted() as messages:
        fit = constructor(name)(case.formula, data, **case.options | options).fit()
        found = {"answer": answer(fit, new)}
        with contextlib.suppress(AttributeError, TypeError, ValueError):  # it has no intervals
            found["se"] = fit.predict(new, interval="confidence")["se"]
        found |= {x: getattr(fit, x) for x in ("params", "bse") if hasattr(fit, x)}
        found |= fit.glance().select_dtypes("number").iloc[0].to_dict()
    found["warnings"] = len(messages)
    return {figure: np.asarray(value, float) for figure, value in found.items()}


def outcome(name, data, new=None, **options):
    return figures(CASES[name], name, data, data if new is None else new, **options)


@cache
def usual(name, seed):
    return outcome(name, sample(seed))


def agree(name, found, expected, only=None):
    """Each figure is the same, to the back end's tolerance as a share of its largest value."""
    assert found.keys() == expected.keys()
    assert np.isfinite(expected["answer"]).all()
    for figure in (x for x in expected if only is None or x in only):
        size = np.max(np.abs(expected[figure]), initial=0, where=np.isfinite(expected[figure]))
        tolerance = CASES[name].rtol * size + 1e-12
        np.testing.assert_allclose(found[figure], expected[figure], 0, tolerance, err_msg=figure)


# Units and origin

FREE_OF_UNITS = ("answer", "se", "warnings", "nobs", "df_resid", "rsquared")
FREE_OF_PREDICTORS = (*FREE_OF_UNITS, "llf", "aic", "deviance", "sigma", "rmse", "accuracy")


def rescaled(data, seed):
    rng = np.random.default_rng(seed)
    large, small = 2.0 ** rng.integers(10, 40, 2)
    return data.assign(x=1000 * large * data["x"], **{Z: 3 * data[Z] / small})


def shifted(data, seed, x=1.7e9, z=2000):
    return data.assign(x=data["x"] + x, **{Z: data[Z] + z * (-1) ** seed})


@over()
@pytest.mark.parametrize("change", [rescaled, shifted])
def test_units_and_origin_of_the_predictors(name, seed, change):
    agree(name, outcome(name, change(sample(seed), seed)), usual(name, seed), FREE_OF_PREDICTORS)


def compare_with_interactions(name, seed, change):
    formula = CASES[name].formula.replace("s(x, k=5)", "x")  # a smooth cannot be crossed
    crossed = formula.replace(NUMBERS, f"x * `{Z}`").replace("+ g", "+ x * g")
    case = replace(CASES[name], formula=crossed)
    found, expected = (
        figures(case, name, x, x) for x in (change(sample(seed), seed), sample(seed))
    )
    agree(name, found, expected, FREE_OF_PREDICTORS)


def has_terms(case):
    return "start" not in case.options


@over(has_terms)
def test_units_inside_interactions(name, seed):
    compare_with_interactions(name, seed, rescaled)


# A new origin adds multiples of its parents to a product's column. The span is the same, but what
# penalises each column, splits on it or measures distances along it is another model.
@over(has_terms, but=(*SHRINKAGE, *BY_COLUMN, "bayes_ols", *SMOOTHERS, *TREES, *DISTANCES))
def test_origin_inside_interactions(name, seed):
    # Coefficients at zero lose the digits of both origins together, so these are nearer.
    compare_with_interactions(name, seed, partial(shifted, x=1.7e7, z=100))


# The response's units are part of the equation of nls, and of the elastic net's objective: they
# change the size of its absolute penalty against its squared one.
@over(lambda case: case.response == "y", but=("nls", "elastic_net"))
def test_units_of_the_response(name, seed):
    unit = 3 * 2.0 ** (30 if seed % 2 else -30)
    found = outcome(name, sample(seed).assign(y=unit * sample(seed)["y"]))
    found |= {figure: found[figure] / unit for figure in ("answer", "se") if figure in found}
    agree(name, found, usual(name, seed), FREE_OF_UNITS)


# A gamma's variance grows with the distance of its mean from zero.
@over(lambda case: case.response == "y" and case.options.get("family") != "gamma")
def test_origin_of_the_response(name, seed):
    origin = -1e7 if seed % 2 else 1e7
    found = outcome(name, sample(seed).assign(y=sample(seed)["y"] + origin))
    found["answer"] = found["answer"] - origin
    agree(name, found, usual(name, seed), FREE_OF_PREDICTORS)


# Rows


@over()
def test_row_order(name, seed):
    data = sample(seed)
    untuned = CASES[name].untuned
    other = data.sample(frac=1, random_state=seed) if seed % 2 else data.sort_values(["g", "y"])
    agree(name, outcome(name, other, data, **untuned), outcome(name, data, **untuned))


@over(lambda case: case.response, but=("kernel_ridge",))  # whose predictions nothing ranks
def test_equal_rows_get_equal_predictions_to_the_last_bit(name, seed):
    """Else their order would break their tie in the AUC, the concordance and calibration bins."""
    data = sample(seed)
    with muted():
        fit = constructor(name)(CASES[name].formula, data, **CASES[name].options).fit()
        for row in range(8):
            copies = data.iloc[[row] * 23].reset_index(drop=True)
            assert len(np.unique(answer(fit, copies), axis=0)) == 1


# Storage and frames


def stored_as(data, whole, real, text):
    kinds = {"x": whole, "count": whole, Z: real, "w": real, "y": real}
    return data.astype(kinds | dict.fromkeys(["g", "event", "kind"], text))


def as_table(data):
    """In several chunks, with text as a dictionary in the order of first appearance."""
    table = pa.Table.from_pandas(data)
    columns = [
        x.dictionary_encode() if name in ("g", "event", "kind") else x
        for name, x in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.Table.from_batches(pa.table(columns, table.column_names).to_batches(32))


STORAGE = {
    "narrow": lambda data: stored_as(data, "uint8", "float32", "category"),
    "nullable": lambda data: stored_as(data, "UInt64", "Float32", "string"),
    "objects": lambda data: stored_as(data, "int64", object, object).assign(
        x=data["x"].map(Decimal)
    ),
    "arrow": lambda data: as_table(data).to_pandas(types_mapper=pd.ArrowDtype),
}
FRAMES = {
    "polars": lambda data: pl.from_pandas(stored_as(data, "int16", "float32", "string")),
    "polars categories": lambda data: pl.from_arrow(as_table(data)),
    "pyarrow": as_table,
    "dict": lambda data: data.to_dict("list"),
}


@over()
@pytest.mark.parametrize("kind", [*STORAGE, *FRAMES])
def test_storage_type_and_kind_of_frame(name, seed, kind):
    other = (STORAGE | FRAMES)[kind](sample(seed))
    new = other if CASES[name].response else sample(seed)
    agree(name, outcome(name, other, new), usual(name, seed))


# The contract sees to it that the other back ends refuse Dask.
@over(but={*REGISTERED, "poisson:absorbed"} - set(ON_DASK))
def test_partitions(name, seed):
    data = sample(seed).sort_values("g", ignore_index=True)  # so that a partition lacks levels
    with dask.config.set(scheduler="synchronous"):
        found = outcome(name, dd.from_pandas(data, npartitions=2 + seed % 3), data)
    agree(name, found, outcome(name, data))


# Routes

# Sizes from which work is done another way, lowered until the sample counts as large.
THRESHOLDS = {
    "design.frames.values._BLOCK_ROWS": 32,
    "design.frames.values._FEW_ROWS": 0,
    "numerics.data.design.BLOCK_ROWS": 32,
    "numerics.data.design.SMALL": 0,
    "numerics.glm.irls._PILOT_ROWS": 20,
    "numerics.likelihood.multinomial._PILOT_ROWS": 20,
    "numerics.additive.laplace._PILOT_ROWS": 20,
    "numerics.nonlinear.fitting._PILOT_ROWS": 20,
    "numerics.penalised.training_sets._FEW_VALUES": 0,
    "numerics.penalised.training_sets._MIN_LEVELS": 2,
    "numerics.local.windows._VALUES": 2_000,
    "numerics.local.kernel_ridge._BLOCK_VALUES": 2_000,
    "backends.learners.knn.MAX_COLUMNS_FOR_A_TREE": 0,
}


@over()
def test_the_routes_of_large_data(name, seed, monkeypatch):
    expected = usual(name, seed)
    for threshold, size in THRESHOLDS.items():
        monkeypatch.setattr(f"formulae.{threshold}", size)
    agree(name, outcome(name, sample(seed)), expected)


@over()
def test_threads(name, seed, monkeypatch):
    expected = usual(name, seed)
    monkeypatch.setattr("formulae.numerics.threads._cores", lambda: 3)
    monkeypatch.setattr("formulae.numerics.threads.ROWS_PER_THREAD", 25)
    monkeypatch.setattr("formulae.numerics.data.threaded._most_parts", lambda rows: 3)
    agree(name, outcome(name, sample(seed)), expected)


def repeated(data, counts):
    return data.loc[data.index.repeat(counts)].reset_index(drop=True)


# Copies of the rows outweigh a prior, and support a wigglier curve or a finer partition.
# They also change the n - 1 of an unbiased variance. Within a group they shrink its random
# effect less, and a series cannot have two rows at one time.
@over(
    but=(
        *UNBIASED,
        "mixedlm",
        "conditional_logit",
        "kaplan_meier",
        "mixedglm",
        "gls",
        "bayes_ols",
        "gam",
        *SMOOTHERS,
        *TREES,
        *DISTANCES,
    )
)
def test_many_copies_of_the_rows_give_the_same_estimates(name, seed):
    data = sample(seed)
    untuned = CASES[name].untuned
    found = outcome(name, repeated(data, 130_000 // len(data)), data, **untuned)
    agree(name, found, outcome(name, data, **untuned), ("answer", "warnings"))


@over(lambda case: case.response)
def test_predictions_for_many_rows_are_those_for_few(name, seed):
    data = sample(seed)
    copies = 17_000 // len(data)
    found = outcome(name, data, repeated(data, copies))
    found |= {x: found[x][copies - 1 :: copies] for x in ("answer", "se") if x in found}
    agree(name, found, usual(name, seed))


# A series has one row at a time.
@over(but=("hclust", "kaplan_meier", "gls"))  # whose answer is for its own rows
def test_frequency_weights_are_repeated_rows(name, seed):
    data = sample(seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(data))
    found = outcome(name, data, freq_weights=counts)
    agree(name, found, outcome(name, repeated(data, counts), data))


@over(but={*REGISTERED, "poisson:absorbed"} - set(ON_DASK))
def test_frequency_weights_in_partitions(name, seed):
    data = sample(seed).sort_values("g", ignore_index=True)
    data["n"] = np.random.default_rng(seed).integers(1, 4, len(data))
    with dask.config.set(scheduler="synchronous"):
        found = outcome(name, dd.from_pandas(data, npartitions=3), data, freq_weights="n")
    agree(name, found, outcome(name, repeated(data, data["n"]), data))
