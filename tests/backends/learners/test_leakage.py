import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

TUNED = {
    "tree": {},
    "knn": {},
    "svm": {"gamma": 1},
    "boosting": {"learning_rate": 0.5},
    "neural_net": {"hidden": 4, "learning_rate": 0.05},
}
FLEXIBLE = {
    "forest": {"trees": 40},
    "tree": {"complexity": 0, "min_leaf": 1},
    "knn": {"k": 1},
    "svm": {"cost": 30, "gamma": 10},
    "boosting": {"trees": 20, "learning_rate": 0.5},
}


def noise(n):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3)), columns=["a", "b", "y"])


@pytest.mark.parametrize("backend", TUNED)
def test_a_folds_predictions_do_not_depend_on_its_responses(backend):
    fit = fm.fit("y ~ a + b", noise(50).assign(y=lambda d: d.y + d.a), backend, **TUNED[backend])
    task = fit.model.task
    learner, held = fit._trials()[0]
    task.y[held] = 9 * task.x[held, 1]
    other = fit.update()._trials()[0][0]
    close(other.predict(task.x[held]), learner.predict(task.x[held]))
    close(fit.task_predictions[held], learner.predict(task.x[held]))


def test_tuning_finds_nothing_in_coin_flips():
    rng = np.random.default_rng(0)
    flips = (noise(60).assign(y=rng.random(60) < 0.5) for _ in range(25))
    assert np.mean([fm.knn("y ~ a + b", data).fit().auc() for data in flips]) < 0.52


@pytest.mark.parametrize("backend", FLEXIBLE)
def test_copies_of_a_row_are_held_out_together(backend):
    fit = fm.fit("y ~ a + b", pd.concat([noise(80)] * 4), backend, **FLEXIBLE[backend])
    assert fit.error["rsquared"] < 0.05
    assert fit.out_of_sample.notna().all()


def test_resampled_copies_are_held_out_together_in_discrete_data():
    fit = fm.forest("y ~ a + b", (2 * noise(100)).round(), trees=30, min_leaf=1).fit()
    with pytest.warns(fm.ModelWarning, match="extreme draw"):
        draws = fm.bootstrap(fit, 5, statistic=lambda f: f.error["rsquared"]).draws
    assert draws.mean().item() < 0


@pytest.mark.parametrize("backend", FLEXIBLE)
@pytest.mark.parametrize("values", [4, 25])
def test_identical_rows_of_discrete_data_are_different_subjects(backend, values):
    x = np.arange(500) % values
    y = (x % 2 == 1) ^ (np.random.default_rng(0).random(500) < 0.1)
    task = getattr(fm, backend)("y ~ x", {"x": x, "y": y}, **FLEXIBLE[backend]).task
    assert len(task.originals) == 500
