import multiprocessing
import os
import pickle
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.design.partitions import survey, training

N = 3000


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.sort(rng.normal(size=N)), "z": rng.lognormal(size=N)})
    frame["g"] = rng.choice(list("abcde"), N)
    frame["late"] = np.where(np.arange(N) >= N - 40, "a rare one", rng.choice(["u", "v"], N))
    frame["firm"], frame["year"] = rng.integers(0, 40, N), rng.integers(2000, 2021, N)
    frame["y"] = np.sin(2 * frame.x) + (frame.g == "b") + rng.normal(size=N)
    frame["count"], frame["w"] = rng.poisson(np.exp(frame.y / 3)), rng.integers(0, 4, N)
    frame.loc[1000:1499, "z"] = np.nan
    frame.loc[::97, "g"] = None
    return frame


def split(frame, cuts=(700, 700, 1000, 1500, 2900)):
    """Uneven partitions: one is empty, and in one `z` is all missing."""
    edges = [0, *cuts, len(frame)]
    parts = [dask.delayed(frame[a:b]) for a, b in pairwise(edges)]
    return dd.from_delayed(parts, meta=frame[:0])


def counting(frame, reads):
    def read(number, columns=None):
        reads.append(columns)
        return frame[number::3][columns or list(frame)]

    return dd.from_map(read, range(3), meta=frame[:0])


def same(a, b, names=("params", "bse", "nobs", "aic")):
    for name in names:
        close(getattr(a, name), getattr(b, name), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z + g",
        "y ~ late * x + C(firm, Sum)",
        "y ~ 0 + g + x + I(2 * x) + offset(x)",
        "y ~ poly(z, 4) + scale(x) + I(year - year.mean())",
        "y ~ bs(x, df=5) + ns(year, df=3) + cut(z, 3) + cr(w + year, df=3)",
        "y ~ poly(center(x), 2) + z.fillna(z.median()) + g.str.upper()",
        "y ~ year + I(year**2) + g",
    ],
)
def test_least_squares_equals_pandas(data, formula, weights):
    lazy, eager = (fm.ols(formula, d, weights=weights).fit() for d in (split(data), data))
    same(lazy, eager)
    assert str(lazy.summary()) == str(eager.summary())
    close(fm.anova(lazy, type=2).frame, fm.anova(eager, type=2).frame, rtol=1e-7)
    close(lazy.augment().compute(), eager.augment(), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cov_type": "cluster", "groups": "firm"}]
)
def test_robust_errors_equal_pandas(data, options):
    same(*(fm.ols("y ~ x + z + g", d).fit(**options) for d in (split(data), data)))


def test_weights_and_groups_as_dask_series(data):
    lazy = dd.from_pandas(data, npartitions=3)
    fit = fm.ols("y ~ . - late", lazy, weights=lazy.w + 1).fit("cluster", groups=lazy.firm)
    same(fit, fm.ols("y ~ . - late", data, weights=data.w + 1).fit("cluster", groups="firm"))


@pytest.mark.parametrize("known", [True, False])
def test_categories_known_or_not(data, known):
    dtype = pd.CategoricalDtype(["v", "unused", "u", "a rare one"]) if known else "category"
    lazy, eager = split(data).astype({"late": dtype}), data.astype({"late": dtype})
    pd.testing.assert_series_equal(*(fm.ols("y ~ late", d).fit().params for d in (lazy, eager)))


def test_the_order_of_categories_holds_at_prediction(data):
    dtype, formula = pd.CategoricalDtype(["v", "u", "a rare one"]), "y ~ I(late >= 'u')"
    lazy, eager = (fm.ols(formula, d.astype({"late": dtype})).fit() for d in (split(data), data))
    close(lazy.predict({"late": ["v", "u"]}), eager.predict({"late": ["v", "u"]}))
    with pytest.raises(fm.DataError, match="differ between partitions"):
        fm.ols(formula, split(data).astype({"late": "category"}))


def test_results_stay_lazy(data):
    lazy, eager = (fm.ols("y ~ x + z + g", d).fit() for d in (split(data), data))
    assert isinstance(lazy.resid, dd.Series)
    pd.testing.assert_series_equal(lazy.resid.compute(), eager.resid)
    predicted = lazy.predict(split(data), interval="prediction")
    assert isinstance(predicted, dd.DataFrame)
    pd.testing.assert_frame_equal(predicted.compute(), eager.predict(data, interval="prediction"))
    again = pickle.loads(pickle.dumps(lazy))
    assert str(again.summary()) == str(eager.summary())
    close(again.predict(data), eager.predict(data))


def test_nested_fits_and_updates(data):
    tables = []
    for frame in (split(data), data):
        small = fm.ols("y ~ x + g", frame).fit()
        tables.append(fm.anova(small, small.update(". ~ poly(x, 3) + g + late")).frame)
        with pytest.raises(fm.DataError, match="different rows"):
            fm.anova(small, small.update(". ~ . + z"))
    close(*tables)


def test_one_pass_reads_only_the_used_columns(data):
    reads = []
    str(fm.ols("y ~ x + g", counting(data, reads), weights="w").fit().summary())
    assert len(reads) == 3
    assert all(sorted(columns) == ["g", "w", "x", "y"] for columns in reads)
    reads.clear()
    fm.ols("y ~ poly(x, 3) + ns(year, df=3)", counting(data, reads)).fit()
    assert len(reads) == 6


def test_approximate_quantiles_are_close_and_announced(data, monkeypatch):
    monkeypatch.setattr(training, "_SKETCH_POINTS", 0)
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 1500)
    lazy = dd.from_pandas(data.sample(frac=1, random_state=0), npartitions=2)
    same(*(fm.ols("y ~ poly(z, 5) + scale(x)", d).fit() for d in (lazy, data)))
    fit, exact = (fm.ols("y ~ ns(x, df=4)", d).fit() for d in (lazy, data))
    close(fit.params, exact.params, atol=0.01)
    close(fit.residual_quartiles[1:4], exact.residual_quartiles[1:4], atol=0.1)
    close(fit.residual_quartiles[::4], [fit.resid.min().compute(), fit.resid.max().compute()])
    assert sum("approximate" in note for note in fit.notes) == 2


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x.shift()", {}, "other partitions"),
        ("y ~ f(x)", {"functions": {"f": lambda x: x - x.mean()}}, "other partitions"),
        ("y ~ I(x - f(x))", {"functions": {"f": lambda x: x.mean()}}, "other partitions"),
        ("y ~ x.where(x < x.mean())", {}, "other partitions"),
        ("y ~ log(x)", {}, "not a number in row"),
        ("y ~ z", {"missing": "raise"}, "missing"),
        ("y ~ x.where(x > 99)", {}, "no rows"),
        ("y ~ yeer", {}, "Did you mean `year`"),
        ("y ~ x", {"weights": np.ones(N)}, "Dask Series"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fm.ols(formula, split(data), **options)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_survives_the_loss_of_a_worker(data, tmp_path):
    from distributed import Client, LocalCluster

    mark, largest = tmp_path / "ended", data.x.max()

    def end_a_worker_once(part):
        if multiprocessing.parent_process() and part.x.max() == largest and not mark.exists():
            mark.touch()
            os._exit(1)
        return part

    data.to_parquet(tmp_path / "data.parquet", row_group_size=400)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **options) as two,
        Client(two),
    ):
        lazy = dd.read_parquet(tmp_path / "data.parquet", split_row_groups=True)
        lazy = lazy.map_partitions(end_a_worker_once, meta=lazy)
        fit = fm.ols("y ~ poly(x, 2) + z + g + late", lazy).fit("HC1")
        close((fit.resid**2).sum().compute(), fit.rss)
    assert mark.exists()
    same(fit, fm.ols("y ~ poly(x, 2) + z + g + late", data).fit("HC1"))
