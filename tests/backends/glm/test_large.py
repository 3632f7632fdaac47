"""GLMs on many rows, and on rows in partitions."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def simulated(n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(-4, 5, n) / 4, "g": rng.choice(list("abcde"), n)})
    data["count"] = rng.poisson(np.exp(data.x + (data.g == "b")) * rng.gamma(3, 1 / 3, n))
    return data.assign(event=data["count"] > 1, size=data["count"] + 0.5)


@pytest.mark.parametrize(
    "make",
    [
        lambda data: fm.logit("event ~ x + g", data).fit(),
        lambda data: fm.logit("event ~ x + g", data, firth=True).fit(),
        lambda data: fm.probit("event ~ x + g", data, weights="size").fit("HC3"),
        lambda data: fm.poisson("count ~ g + offset(x)", data).fit("cluster", groups="x"),
        lambda data: fm.glm("size ~ x + g", data, family="gamma", link="log").fit(),
        lambda data: fm.negativebinomial("count ~ x + g", data).fit(),
        lambda data: fm.mnlogit("g ~ x", data).fit(),
    ],
)
def test_dask_equals_pandas(make):
    data = simulated(600).sort_values("count", ignore_index=True)  # the first part has no events
    split, whole = make(dd.from_pandas(data, npartitions=5)), make(data)
    for name in ("params", "bse", "deviance", "null_deviance", "aic", "llr"):
        close(getattr(split, name), getattr(whole, name), rtol=1e-9, atol=1e-11)


def test_an_iteration_reads_each_partition_once():
    data, reads = simulated(600), []

    def read(number):
        reads.append(number)
        return data[number::3]

    model = fm.logit("event ~ x + g", dd.from_map(read, range(3), meta=data[:0]))
    reads.clear()
    fit = model.fit()
    assert len(reads) == 3 * (fit.iterations + 2)  # with the response's check and the first guess


@pytest.mark.parametrize(("response", "family"), [("event", "binomial"), ("count", "poisson")])
def test_a_start_from_some_of_the_rows_ends_at_the_same_fit(response, family):
    data = simulated(130_000)[[response, "x", "g"]]
    cells = data.value_counts().rename("rows").reset_index()
    many = fm.glm(f"{response} ~ x + g", data, family=family).fit()
    few = fm.glm(f"{response} ~ x + g", cells, family=family, weights="rows").fit()
    for name in ("params", "bse", "deviance", "null_deviance"):
        close(getattr(many, name), getattr(few, name), rtol=1e-9)


def test_rare_levels_do_not_spoil_that_start():
    data = simulated(130_000)
    data["level"] = np.where(data.index < 2_000, data.index // 20, -1)
    data["event"] = np.where(data.index < 2_000, data.index % 2 == 0, data["event"])
    fit = fm.logit("event ~ x + C(level)", data).fit()  # every fourth row is an event there
    assert fit.converged
    assert fit.iterations <= 6
