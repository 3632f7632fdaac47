import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import close, stored

import formulae as fm
from formulae.backends.learners.pruning import pruned

R = stored(__file__, "learners")
NUMBERS = "Sales ~ Price + CompPrice + Age + Advertising"


@pytest.fixture
def seats():
    yield fm.datasets.load("Carseats")
    plt.close("all")


def grown(formula, data, complexity=0, **options):
    return fm.tree(formula, data, complexity=complexity, min_leaf=10, **options).fit()


def test_trees_equal_rpart(seats):
    close(grown(NUMBERS, seats, 0.015).fittedvalues, R["pruned"])
    close(grown(NUMBERS, seats, max_depth=3, weights="Income").fittedvalues, R["weighted"], 1e-6)
    close(grown("US ~ Advertising + Price", seats, max_depth=2).fittedvalues, R["classes"])


def test_rules_are_in_the_datas_units_and_levels(seats):
    fit = grown("Sales ~ Price + ShelveLoc + Age", seats, max_depth=2)
    close(fit.fittedvalues, R["tree"]["fitted"])
    nodes = fit.rules().frame
    assert sorted(nodes["rows"]) == sorted(R["tree"]["rows"])
    close(sorted(nodes["prediction"]), sorted(R["tree"]["means"]))
    assert nodes["rule"][[2, 4, 7]].tolist() == [
        "ShelveLoc = Bad or Medium",
        "Price <= 105.5",
        "Price > 109.5",
    ]
    assert "ShelveLoc = Good" in str(fit)
    assert "Price <= 105.5" in [text.get_text() for text in fit.plot().texts]
    assert len(fit.rules(depth=1).frame) == 3


def test_following_the_printed_rules_gives_the_prediction(seats):
    fit = grown(NUMBERS, seats)
    nodes, rng = fit.rules().frame, np.random.default_rng(0)
    # Halves fall on the thresholds themselves.
    used = seats[["Price", "CompPrice", "Age", "Advertising"]]
    new = pd.DataFrame(
        rng.integers(2 * used.min(), 2 * used.max(), (3000, 4)) / 2, None, list(used)
    )
    reached, predicted = {1: new}, fit.predict(new)
    for number, node in nodes.iloc[1:].iterrows():
        reached[number] = rows = reached[number // 2].query(node["rule"])
        if node["leaf"]:
            close(predicted[rows.index], np.full(len(rows), node["prediction"]))


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        (1.7e9 + np.arange(40), "x <= 1700000019.5"),
        (1e-12 * np.arange(40), "x <= 1.95e-11"),
        ([*(1e-300 * np.arange(21)), *range(1, 20)], "x <= 1.95e-299"),
        ([*range(39), 1e30], "x <= 19.5"),
        (pd.date_range("2024-01-01", periods=40, freq="2D"), "x <= 2024-02-09"),
    ],
)
def test_a_step_is_found_in_any_units(values, rule):
    fit = fm.tree("y ~ x", {"x": values, "y": 1e-9 * (np.arange(40) >= 20)}).fit()
    assert fit.rules().frame["rule"].tolist()[:2] == ["root", rule]
    close(fit.resid, np.zeros(40), atol=1e-20)


def test_a_perfect_split_is_never_left_to_rounding():
    for events in range(10, 40):
        fit = fm.tree("y ~ x", {"x": range(70), "y": 3.0 * (np.arange(70) < events)}).fit()
        assert fit.chosen["leaves"] == 2


def test_levels_split_into_the_best_two_sets():
    levels = np.tile(list("abcdef"), 10)
    kinds = pd.Series(levels).map(dict(zip("abcdef", "xyxyzx", strict=True)))
    nodes = fm.tree("kind ~ g", {"g": levels, "kind": kinds}).fit().rules().frame
    leaves = nodes[nodes["leaf"]].set_index("prediction")["rule"].to_dict()
    assert leaves == {"x": "g = a, c or f", "y": "g = b or d", "z": "g = e"}


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, DecisionTreeClassifier])
def test_pruning_one_tree_equals_growing_one_for_each_price(kind):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 300, 3)).astype(np.float32)
    y, weights = np.digitize(x[:, 0] + rng.normal(size=300), [-1, 1]), rng.uniform(1, 2, 300)
    x[:30, 0] = new[:30, 0] = np.nan
    alphas, full = np.geomspace(1, 1e-4, 12), kind(random_state=0).fit(x, y, weights)
    for alpha, stops, leaves in zip(alphas, *pruned(full, alphas), strict=True):
        own = kind(random_state=0, ccp_alpha=alpha).fit(x, y, weights)
        assert leaves == own.get_n_leaves()
        close(full.tree_.value[stops[full.apply(new)]], own.tree_.value[own.apply(new)])


def test_the_estimator_is_the_pruned_tree(seats):
    fit = fm.tree("Sales ~ Price + ShelveLoc + Age", seats).fit()
    center, scale = fit.response_units
    close(fit.fittedvalues, center + scale * fit.estimator.predict(fit.inputs().to_numpy()))
    assert fit.chosen["leaves"] == fit.estimator.get_n_leaves()
    assert fit.chosen["depth"] == fit.estimator.get_depth()


@pytest.mark.parametrize(
    ("x", "rules"),
    [
        ([*range(20), *[None] * 20], ["x is not missing", "x is missing"]),
        ([None] * 9 + list(range(31)), ["x <= 10.5 or missing", "x > 10.5"]),
        (["a", "b"] * 10 + [None] * 20, ["x = a or b", "x is missing"]),
        (["a"] * 20 + ["b", None] * 10, ["x = a", "x = b or missing"]),
    ],
)
def test_rules_say_where_missing_values_go(x, rules):
    fit = fm.tree("y ~ x", pd.DataFrame({"x": x, "y": np.repeat([0.0, 5], 20)})).fit()
    assert fit.rules().frame["rule"].tolist() == ["root", *rules]


def test_leaves_gives_the_largest_subtree_of_that_size(seats):
    whole = fm.tree(NUMBERS, seats, complexity=0).fit()
    task = whole.model.task
    alphas = whole.estimator.cost_complexity_pruning_path(task.x, task.y).ccp_alphas
    sizes = pruned(whole.estimator, alphas * (1 + 1e-9))[1]
    for leaves in (1, 2, 5, 12, 1000):
        fit = fm.tree(NUMBERS, seats, leaves=leaves).fit()
        assert fit.chosen["leaves"] == sizes[sizes <= leaves].max()
    with pytest.raises(ValueError, match="Give one"):
        fm.tree(NUMBERS, seats, leaves=3, complexity=0.1)


def test_noise_is_pruned_away_and_ranks_do_not_leak():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=600), "g": rng.integers(0, 150, 600), "y": rng.normal(size=600)}
    fit = fm.tree("y ~ x + C(g)", data).fit()
    assert fit.chosen["leaves"] == 1
    assert fit.error["rsquared"] < 0
    assert len(fit.plot().texts) == 1


def test_the_one_se_rule_gives_a_smaller_tree(seats):
    best, small = (fm.tree(NUMBERS, seats, complexity=rule).fit() for rule in ("cv", "1se"))
    assert best.chosen["complexity"] == best.tuning["error"].idxmin()
    assert small.chosen["leaves"] < best.chosen["leaves"]
