import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from support import close
from threadpoolctl import threadpool_info

import formulae as fm

TREES = {"tree": {}, "bagging": {"trees": 30}, "forest": {"trees": 30}, "boosting": {"trees": 60}}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("sizes", [[3] * 5, [5] * 12, [300, 300, 4], [6] * 80])
def test_boosting_learns_small_levels(rng, sizes):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    means = rng.permutation(np.linspace(0, 50, len(sizes)))
    data = {"g": codes, "y": means[codes] + rng.normal(0, 0.5, len(codes))}
    fit = fm.boosting("y ~ C(g)", data).fit()
    close(fit.predict({"g": range(len(sizes))}), means, atol=2)


def test_boosting_classifies_by_small_levels():
    data = pd.DataFrame({"g": np.repeat(list("abcdef"), 6), "y": np.repeat(list("xyzxyz"), 6)})
    assert fm.boosting("y ~ g", data, trees=30).fit().error["accuracy"] == 1


def test_boosting_is_not_distracted_by_an_identifier(rng):
    x = rng.normal(size=400)
    data = {"x": x, "id": np.arange(400) // 2, "y": x + rng.normal(0, 0.5, 400)}
    fit = fm.boosting("y ~ x + C(id)", data, trees=40).fit()
    assert fit.error["rsquared"] > 0.7


@pytest.mark.parametrize("backend", TREES)
def test_trees_need_only_ranks(rng, backend):
    x = rng.uniform(-300, 300, 120)
    data = {"x": x, "y": np.sin(x / 60) + rng.normal(0, 0.2, 120)}
    plain, wide = (fm.fit(f, data, backend, **TREES[backend]) for f in ("y ~ x", "y ~ exp(x)"))
    close(wide.augment(), plain.augment())


@pytest.mark.parametrize("backend", TREES)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ g", "y ~ x * g + poly(x, 2) + lone"])
def test_trees_learn_from_missing_values(rng, backend, formula):
    is_gap = np.arange(120) < 40
    data = pd.DataFrame({"x": rng.normal(size=120), "g": ["a", "b"] * 60}).mask(pd.Series(is_gap))
    data = data.assign(y=10.0 * is_gap + rng.normal(0, 0.1, 120), lone=[1, 2] + [np.nan] * 118)
    fit = fm.fit(formula, data, backend, **TREES[backend])
    close(fit.predict(data), 10 * is_gap, atol=0.5)
    assert fit.error["rsquared"] > 0.98
    assert fit.importance(1).frame["importance"].max() > 3
    assert fm.cross_validate(fit, folds=2).frame["rmse"].item() < 1
    shuffled = fit.update(data=data.sample(frac=1, random_state=0))
    close(shuffled.predict(data), fit.predict(data))


@pytest.mark.parametrize("far", [[999], [-1e12, 1e6], [999] * 20])
@pytest.mark.parametrize(
    ("backend", "options"), [("svm", {}), ("knn", {}), ("neural_net", {"epochs": 600})]
)
def test_far_values_do_not_flatten_the_rest(rng, backend, options, far):
    data = pd.DataFrame({"x": rng.uniform(0, 6, 200), "z": rng.uniform(size=200)})
    truth = np.sin(data["x"]) + data["z"]
    data["y"] = truth + rng.normal(0, 0.1, 200)
    data.loc[: len(far) - 1, "x"] = far
    fit = fm.fit("y ~ x + z", data, backend, **options)
    assert (fit.fittedvalues - truth)[20:].std() < 0.2
    assert "pulled in" in fit.notes[-1]


@pytest.mark.parametrize("columns", [1, 3, 8])
@pytest.mark.parametrize("k", [1, 4, 30])
def test_knn_averages_every_tied_neighbour(rng, columns, k):
    # Each column has the same values, so whole-number distances rank as standardised ones do.
    x = np.column_stack([rng.permutation(np.arange(90) % 5) for _ in range(columns)])
    y = rng.normal(size=90)
    new = rng.integers(0, 9, (40, columns)) / 2
    squares = np.square(new[:, None] - x).sum(axis=2)
    is_near = squares <= np.sort(squares)[:, [k - 1]]
    fit = fm.knn("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y), k=k).fit()
    close(fit.predict(pd.DataFrame(new).add_prefix("x")), is_near @ y / is_near.sum(axis=1))


def test_huge_units_do_not_flatten_a_column(cars):
    plain, huge = (fm.knn(f, cars).fit() for f in ("mpg ~ wt + hp", "mpg ~ I(wt * 1e18) + hp"))
    close(huge.fittedvalues, plain.fittedvalues)


def test_small_levels_of_long_data_share_a_column(rng, monkeypatch):
    monkeypatch.setattr("formulae.backends.learners.boosting._MAX_ROWS_TO_INDICATE", 0)
    codes = np.repeat(np.arange(5), [300, 300, 6, 7, 8])
    means = np.array([0, 10, 50, -50, 25])
    data = {"g": codes, "y": means[codes] + rng.normal(0, 0.5, len(codes))}
    fit = fm.boosting("y ~ C(g)", data, trees=60).fit()
    encoded = fit.inputs({"g": range(5)})["C(g)[mean]"]
    assert (encoded != 0).tolist() == [False, False, True, True, True]
    close(fit.predict({"g": range(5)}), means, atol=2)


def test_boosting_keeps_the_trees_that_grew_on_nearly_all_the_rows(rng, monkeypatch):
    monkeypatch.setattr("formulae.backends.learners.task._HELD_OUT_ROWS", 300)
    x = rng.normal(size=6_000)
    data = {"x": x, "y": np.sign(x) + rng.normal(0, 0.5, len(x))}
    fit = fm.boosting("y ~ x", data, learning_rate=0.5, leaves=2).fit()
    assert fit.chosen["trees"] == fit.estimator.n_iter_ == len(fit.tuning)
    close(fit.predict({"x": [-1, 1]}), [-1, 1], atol=0.1)
    close(fit.error["rmse"], 0.5, rtol=0.15)


def test_boosting_gives_openmp_one_thread_on_modest_data_and_inside_our_own(rng, monkeypatch):
    seen = set()

    def watched(method):
        def call(*arguments):
            pools = threadpool_info()
            seen.update(pool["num_threads"] for pool in pools if pool["user_api"] == "openmp")
            return method(*arguments)

        return call

    monkeypatch.setattr("formulae.numerics.threads._cores", lambda: 4)
    for name in ("fit", "predict"):
        method = getattr(HistGradientBoostingRegressor, name)
        monkeypatch.setattr(HistGradientBoostingRegressor, name, watched(method))
    data = pd.DataFrame(rng.normal(size=(2_200, 2)), columns=["x", "y"])
    fm.boosting("y ~ bs(x, df=60)", data, trees=1).fit().importance(repeats=1)
    assert seen == {1}
