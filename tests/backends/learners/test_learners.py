import pickle
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPRegressor
from support import close, stored

import formulae as fm
from formulae.design.inputs import seeded_order

R = stored(__file__, "learners")
QUICK = {
    "tree": {},
    "bagging": {"trees": 40},
    "forest": {"trees": 40},
    "boosting": {"trees": 15, "learning_rate": 0.3},
    "svm": {"cost": 1, "gamma": 0.3},
    "knn": {},
    "neural_net": {"epochs": 40, "hidden": 8, "learning_rate": 0.03},
}
every_learner = pytest.mark.parametrize("backend", QUICK)


def quick(backend, formula, data, **options):
    return fm.fit(formula, data, backend, **QUICK[backend] | options)


@pytest.fixture
def seats():
    yield fm.datasets.load("Carseats")
    plt.close("all")


def signal(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"])
    return data.assign(y=3 * data["a"] + data["b"] + rng.normal(0, 0.3, n))


@pytest.mark.parametrize("backend", ["bagging", "forest", "boosting", "svm"])
@pytest.mark.parametrize("response", ["Sales", "US"])
def test_equals_the_bare_estimator(seats, backend, response):
    fit = quick(backend, f"{response} ~ Price + Advertising + ShelveLoc", seats)
    x, order, (center, scale) = fit.inputs().to_numpy(), fit.model.order, fit.response_units
    if response == "US":
        bare = clone(fit.estimator).fit(x[order], (seats["US"] == "Yes").to_numpy()[order])
        close(fit.predict(seats), bare.predict_proba(x)[:, 1], 1e-6)
    else:
        close([center, scale], [seats["Sales"].mean(), seats["Sales"].std()])
        y = ((seats["Sales"] - center) / scale).to_numpy(np.float32)
        bare = clone(fit.estimator).fit(x[order], y[order])
        close(fit.predict(seats), center + scale * bare.predict(x), 1e-6)


def test_the_network_equals_scikit_learns_own_training():
    fit = fm.neural_net("y ~ a + b", signal(1280), epochs=4, hidden=5).fit()
    task = fit.model.task
    with pytest.warns(UserWarning, match="Maximum iterations"):
        bare = clone(fit.estimator).set_params(max_iter=4).fit(task.x, task.y)
    close(fit.estimator.coefs_[0], bare.coefs_[0], 1e-5)


def test_svm_equals_e1071(seats):
    fit = fm.svm("Sales ~ Price + Age", seats, cost=2, gamma=0.5).fit()
    close(fit.fittedvalues, R["svm"], rtol=0, atol=0.02)  # libsvm stops at a gradient of 1e-3


def test_forest_is_near_ranger(seats):
    fit = fm.forest("Sales ~ .", seats, trees=100).fit()
    close(fit.error["rmse"], np.sqrt(R["forest"]["mse"]), rtol=0.1)
    assert set(fit.importance(1).frame.index[:2]) == set(R["forest"]["top"])


def test_a_forest_grown_in_threads_repeats_to_the_last_bit():
    first, second = (fm.forest("y ~ a + b", signal(1500), trees=12).fit() for _ in range(2))
    assert first.augment().equals(second.augment())


def test_out_of_bag_equals_scikit_learns(seats):
    for formula, name in (("Sales", "oob_prediction_"), ("ShelveLoc", "oob_decision_function_")):
        fit = fm.forest(f"{formula} ~ Price + Age", seats, trees=60).fit()
        task, (center, scale) = fit.model.task, fit.response_units
        bare = clone(fit.estimator).set_params(oob_score=True).fit(task.x, task.y)
        close(fit.out_of_sample.iloc[fit.model.order], center + scale * getattr(bare, name))


@pytest.mark.parametrize("backend", ["knn", "svm", "boosting"])
def test_the_error_is_that_of_cross_validating_the_estimator(backend):
    fit = quick(backend, "y ~ a + b", signal(100), **({"k": 4} if backend == "knn" else {}))
    task = fit.model.task
    folds = [(np.delete(np.arange(100), held), held) for held in task.splits(fit.model.folds)]
    predicted = cross_val_predict(clone(fit.estimator), task.x, task.y, cv=folds)
    close(
        fit.error["rmse"],
        np.std(signal(100)["y"], ddof=1) * np.mean((predicted - task.y) ** 2) ** 0.5,
        1e-5,
    )


def test_knn_equals_brute_force():
    data, new = signal(60), signal(60).head(9) * 0.9
    fit = fm.knn("y ~ a + b", data.assign(a=1e6 * data["a"]), k=4).fit()
    gaps = (new[["a", "b"]].to_numpy()[:, None] - data[["a", "b"]].to_numpy()) / [*data.std()[:2]]
    near = np.square(gaps).sum(axis=2).argsort(axis=1)[:, :4]
    close(fit.predict(new.assign(a=1e6 * new["a"])), data["y"].to_numpy()[near].mean(axis=1))


@every_learner
def test_pure_noise_is_not_reported_as_learned(backend):
    fit = quick(backend, "noise ~ a + b", signal(300))
    assert fit.error["rsquared"] < 0.05
    assert str(fit).split("\n\n")[1].startswith("Out-of-sample error")


@every_learner
def test_classes(backend):
    iris = fm.datasets.load("iris")
    fit = quick(backend, "Species ~ .", iris)
    probabilities = fit.predict(iris)
    assert list(probabilities) == ["setosa", "versicolor", "virginica"]
    close(probabilities.sum(axis=1), np.ones(150))
    assert fit.predict(iris, kind="class").tolist() == probabilities.idxmax(axis=1).tolist()
    close(np.trace(fit.confusion_matrix()) / 150, fit.error["accuracy"])
    close((fit.out_of_sample.idxmax(axis=1) == iris["Species"]).mean(), fit.error["accuracy"])
    assert fit.error["accuracy"] > 0.88
    assert fit.importance(1).frame.index[0].startswith("Petal")
    assert fit.predict(iris.head(0)).shape == (0, 3)


def test_two_classes_are_judged_out_of_sample(seats):
    fit, event = fm.forest("Urban ~ Price + Age", seats, trees=40).fit(), seats["Urban"] == "Yes"
    close(fit.error["brier"], brier_score_loss(event, fit.out_of_sample))
    close(fit.auc(), roc_auc_score(event, fit.out_of_sample))
    assert fit.auc() < 0.6 < 0.9 < fit.auc(seats)
    assert "The event is Urban = Yes" in str(fit)


@pytest.mark.parametrize("response", ["y", "I(y > 0)"])
def test_large_data_is_judged_and_plotted_on_one_held_out_part(response):
    fit = fm.knn(f"{response} ~ a + b", signal(6000), k=1).fit()
    assert fit.validation == "1,200 held-out rows"
    assert fit.out_of_sample.count() == 1200
    assert all(ax.get_title().endswith("out of sample") for ax in fit.plot().axes)
    if response == "y":
        drawn = fit.plot("residuals").collections[0].get_offsets()[:, 1]
        close(np.sqrt(np.mean(drawn**2)), fit.error["rmse"])
    plt.close("all")


def test_svm_probabilities_fit_a_rare_class():
    data = fm.datasets.load("Default").head(1200)
    fit = fm.svm("default ~ balance", data, cost=1, gamma=0.1).fit()
    close(fit.fittedvalues.mean(), (data["default"] == "Yes").mean(), rtol=0.15)
    assert fit.error["auc"] > 0.9


@every_learner
def test_awkward_shapes(backend):
    data = signal(60).assign(one=1.0, kind=["lone", "pair", "pair", *["x", "y", "z"] * 19])
    close(quick(backend, "one ~ a", data).fittedvalues, np.ones(60), atol=0.2)
    assert np.isfinite(quick(backend, "y ~ one + a * kind + poly(b, 2)", data).error).all()
    assert np.isfinite(quick(backend, "y ~ a", data.head(5)).error).all()
    if backend == "svm":
        with pytest.raises(fm.DataError, match="'lone' has 1"):
            quick(backend, "kind ~ a", data)
    else:
        fit = quick(backend, "kind ~ a", data)
        assert fit.predict(data).shape == (60, 5)
        assert "cannot be judged out of sample: lone" in str(fit)


@pytest.mark.parametrize("kernel", ["radial", "linear", "polynomial"])
def test_svm_takes_the_best_settings_that_it_tried(cars, kernel):
    fit = fm.svm("mpg ~ wt + hp", cars, kernel=kernel).fit()
    best = fit.tuning.reset_index().nsmallest(1, "error").iloc[0].drop("error")
    assert all(fit.chosen[name] == value for name, value in best.items())
    curves = fit.plot_tuning().lines[:-1]
    close(np.concatenate([line.get_ydata() for line in curves]), fit.tuning["error"])
    plt.close("all")


@pytest.mark.parametrize("backend", ["boosting", "forest", "tree"])
def test_a_factor_of_many_levels_keeps_every_level(backend):
    rng = np.random.default_rng(0)
    effects, codes = rng.choice([-1.0, 1.0], 300), np.arange(7500) % 300
    data = {"g": [f"g{code}" for code in codes], "y": effects[codes] + rng.normal(0, 0.1, 7500)}
    fit = quick(backend, "y ~ g", data)
    assert (np.sign(fit.fittedvalues) == effects[codes]).all()
    assert fit.error["rsquared"] > 0.9
    assert fit.importance(1).frame.index.tolist() == ["g"]


@pytest.mark.parametrize("backend", ["tree", "bagging", "forest", "boosting", "svm"])
def test_weights_count(backend):
    data = pd.DataFrame({"x": [0, 0, 1, 1] * 50, "y": [0.0, 10.0] * 100, "w": [1, 50] * 100})
    fit = quick(backend, "y ~ x", data, weights="w")
    assert fit.fittedvalues.min() > 9
    close(quick(backend, "y ~ x", data, weights="1000 * w").fittedvalues, fit.fittedvalues)


def test_importance_of_a_line_is_twice_the_variance_of_its_term():
    data = signal(500).assign(y=lambda d: 100 * d["y"])
    table = fm.svm("y ~ a + b + noise", data, kernel="linear", cost=1).fit().importance()
    expected = 2 * np.array([300, 100, 0]) ** 2 * data.var()[:3]
    close(table.frame["importance"], expected, rtol=0.1, atol=20)
    ax = pickle.loads(pickle.dumps(table)).plot()
    close([bar.get_width() for bar in ax.patches], table.frame["importance"])
    plt.close("all")


def test_importance_moves_a_column_through_all_its_terms():
    data = signal(200).assign(c=lambda d: d["a"] + 0.1 + d["b"] ** 2)
    data.loc[3, "a"] = np.nan
    fit = fm.knn("y ~ a + I(a**2) + log(c - a) + b + a:b", data, k=5).fit()
    table = fit.importance().frame
    assert (table.index[0], set(table.index)) == ("a", {"a", "b", "c"})
    assert pickle.loads(pickle.dumps(fit)).importance().frame.equals(table)


def test_the_network_stops_where_its_loss_curve_is_lowest(seats):
    fit = fm.neural_net("Sales ~ Price + ShelveLoc", seats, hidden=8).fit()
    curve = fit.loss_curve
    assert fit.chosen["epochs"] == curve["error"].idxmin() < curve.index[-1]
    close(fit.plot().lines[1].get_ydata(), curve["training"])


@pytest.mark.parametrize("action", ["error", "ignore"])
def test_ctrl_c_stops_a_network(monkeypatch, action):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupt)
    with warnings.catch_warnings(action=action), pytest.raises(KeyboardInterrupt):
        fm.neural_net("y ~ a", signal(30)).fit()


@pytest.mark.parametrize("columns", [1, 3, 6])
def test_the_shuffle_ignores_the_order_of_tied_rows(columns):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 2, (200, columns))
    other = rng.permutation(rows)
    assert (rows[seeded_order(list(rows.T), 1)] == other[seeded_order(list(other.T), 1)]).all()


@pytest.mark.parametrize(
    ("backend", "formula", "options", "message"),
    [
        ("knn", "mpg ~ wt", {"weights": "hp"}, "cannot honour weights"),
        ("neural_net", "mpg ~ wt", {"weights": "hp"}, "cannot honour weights"),
        ("forest", "mpg ~ wt + offset(hp)", {}, "cannot honour an offset"),
        ("forest", "~ wt", {}, "needs a response"),
        ("forest", "mpg ~ 1", {}, "at least one variable"),
        ("forest", "cbind(am, vs) ~ wt", {}, "takes one response"),
        ("forest", "C(mpg) ~ wt", {}, "25 classes in 32 rows"),
        ("forest", "mpg ~ wt", {"features": 2}, "more than the 1 column"),
        ("forest", "mpg ~ wt", {"trees": 0}, "trees= must be a whole number"),
        ("tree", "mpg ~ wt", {"complexity": "min"}, "'cv' or '1se'"),
        ("boosting", "mpg ~ wt", {"learning_rate": 0}, "above zero"),
        ("svm", "mpg ~ wt", {"kernel": "linear", "gamma": 1}, "no gamma"),
        ("svm", "C(am) ~ wt", {"epsilon": 1}, "numeric response"),
        ("neural_net", "mpg ~ wt", {"learning_rate": 1e9}, "diverged"),
        ("boosting", "I(mpg > 33) ~ wt", {}, "True in only one row"),
        ("knn", "mpg ~ wt", {"k": 32}, "more than the 28 rows"),
        ("neural_net", "mpg ~ wt", {"hidden": (4, 0)}, "hidden= must be"),
    ],
)
def test_refusals(cars, backend, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fm.fit(formula, cars, backend, **options)


def test_intervals_and_too_many_rows_are_refused(cars):
    with pytest.raises(ValueError, match="gives no prediction intervals"):
        fm.knn("mpg ~ wt", cars).fit().predict(cars, interval="prediction")
    with pytest.raises(fm.DataError, match=r"at most 20,000.*fm\.boosting"):
        fm.svm("y ~ a", signal(20_001))
