"""Learners and clustering, beside the same scikit-learn or scipy calls on ready arrays.

A peer is handed the shuffled, scaled arrays and the settings that our fit chose. It then
makes the fits that the tuning needs, so the ratio shows what the formula and the checks cost.
Forests are timed with their out-of-bag error; neither side runs a nested cross-validation.
Forests have few trees, to keep the run short: the time for each tree is the same with more. For the
same reason `svm` and `hclust` run at half their limit of rows, which ``--scale 2`` reaches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from scipy.cluster.hierarchy import linkage
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV

import formulae as fm
from benchmarks.harness import Case, Peer, RPeer
from formulae.backends.learners import boosting, knn, svm
from formulae.numerics.kmeans import default_starts

ROWS = 100_000
WITHIN_A_TENTH = 1 / 1.1
BARE = "scikit-learn"
CLUSTERS = 5
RANGER = """
fit <- ranger::ranger(y ~ ., data, num.trees = {trees}, mtry = {features}, min.bucket = 3,
                      num.threads = cores, seed = 1, verbose = FALSE)
list(rmse = sqrt(fit$prediction.error))
"""


def friedman(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Friedman's first test function (1991), with five columns that matter and three that don't."""
    a, b, c, d, e, *_ = x = rng.uniform(size=(8, rows))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=rows)
    return pd.DataFrame(x.T).add_prefix("x").assign(y=y)


def clear_classes(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Two classes with a curved border, so that a machine needs few support vectors."""
    frame = friedman(rng, rows)
    return frame.assign(y=frame["y"] > 14)


def blobs(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Overlapping round clusters in eight columns."""
    centres = rng.normal(0, 2, (CLUSTERS, 8))[rng.integers(CLUSTERS, size=rows)]
    return pd.DataFrame(centres + rng.normal(size=(rows, 8))).add_prefix("x")


@dataclass(frozen=True)
class Ready:
    """Our fit, its arrays, and for each split the rows to train on and to hold out."""

    fit: Any
    x: np.ndarray
    y: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, run: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> "Ready":
        fit = run(frame)
        task = fit.model.task
        every = np.arange(len(task))
        splits = [(np.delete(every, held), held) for held in task.splits(fit.model.folds)]
        return cls(fit, task.x, task.y, splits)

    def estimator(self, **changes: Any) -> Any:
        return clone(self.fit.estimator).set_params(**changes)

    def answer(self, final: Any) -> dict[str, np.ndarray]:
        """The first rows' predictions, on the estimator's scale."""
        return {"first": first_predictions(final, self.x)}


def first_predictions(estimator: Any, x: np.ndarray) -> np.ndarray:
    return getattr(estimator, "predict_proba", estimator.predict)(x[:20])


def bare_tree(ready: Ready) -> dict:
    """Less than the tuning needs: scikit-learn alone would grow a tree for each complexity."""
    for train, held in ready.splits:
        ready.estimator(ccp_alpha=0).fit(ready.x[train], ready.y[train]).predict(ready.x[held])
    return ready.answer(ready.estimator().fit(ready.x, ready.y))


def bare_forest(ready: Ready) -> dict:
    return ready.answer(ready.estimator(oob_score=True).fit(ready.x, ready.y))


def bare_boosting(ready: Ready) -> dict:
    for train, held in ready.splits:
        watched = ready.estimator(early_stopping=True, max_iter=boosting.MAX_TREES)
        watched.fit(ready.x[train], ready.y[train], X_val=ready.x[held], y_val=ready.y[held])
        for predicted in watched.staged_predict(ready.x[held]):
            np.mean((predicted - ready.y[held]) ** 2)
    return ready.answer(ready.estimator().fit(ready.x, ready.y))


def bare_svm(ready: Ready) -> dict:
    tried, few = ready.fit.tuning.index, slice(svm.TUNING_ROWS)
    grid = {"estimator__C": list(tried.levels[0]), "estimator__gamma": list(tried.levels[1])}
    with parallel_config("threading", n_jobs=-1):
        search = GridSearchCV(ready.estimator(), grid, scoring="neg_brier_score", refit=False)
        search.fit(ready.x[few], ready.y[few])
    return ready.answer(ready.estimator().fit(ready.x, ready.y))


def bare_knn(ready: Ready) -> dict:
    for train, held in ready.splits:
        search = ready.estimator(n_neighbors=knn.MAX_TRIED).fit(ready.x[train], ready.y[train])
        near = ready.y[train][search.kneighbors(ready.x[held], return_distance=False)]
        means = near.cumsum(axis=1) / np.arange(1, knn.MAX_TRIED + 1)
        np.mean((means - ready.y[held, None]) ** 2, axis=0)
    return ready.answer(ready.estimator().fit(ready.x, ready.y))


def bare_network(ready: Ready) -> dict:
    for train, held in ready.splits:
        network, x, y = ready.estimator(), ready.x[train], ready.y[train]
        for _ in range(ready.fit.loss_curve.index[-1]):
            network.partial_fit(x, y).score(ready.x[held], ready.y[held])
    epochs = ready.fit.chosen["epochs"]
    final = ready.estimator(max_iter=epochs, n_iter_no_change=epochs)
    return ready.answer(final.fit(ready.x, ready.y))


def learner(
    backend: str,
    bare: Callable[[Ready], dict],
    *others: RPeer,
    data: Callable[[np.random.Generator, int], pd.DataFrame] = friedman,
    rows: int = ROWS,
    tolerance: float = 1e-5,
    **options: Any,
) -> Case:
    """A back end with its options, against its bare estimator."""
    run = partial(fm.fit, "y ~ .", backend=backend, progress=False, **options)

    def ours(frame: pd.DataFrame) -> dict:
        fit = run(frame)
        first = fit.predict(frame.iloc[fit.model.order[:20]]).to_numpy()
        center, scale = fit.response_units
        first = np.column_stack((1 - first, first)) if fit.classes else (first - center) / scale
        return {"first": first, **(fit.error if bare is bare_forest else {})}

    peer = Peer(BARE, bare, partial(Ready.of, run), tolerance=tolerance)
    return Case(backend, data, rows, ours, [peer, *others], WITHIN_A_TENTH, against=BARE)


def ranger(trees: int, features: int) -> RPeer:
    code = RANGER.format(trees=trees, features=features)
    return RPeer("R ranger", code, "loadNamespace('ranger')", tolerance=0.1)


def standardised(frame: pd.DataFrame) -> np.ndarray:
    return np.ascontiguousarray((frame - frame.mean()) / frame.std())


def bare_kmeans(x: np.ndarray) -> dict:
    return {"wcss": KMeans(CLUSTERS, n_init=default_starts(len(x)), random_state=0).fit(x).inertia_}


CASES = [
    learner("tree", bare_tree),
    learner("bagging", bare_forest, ranger(4, 8), trees=4),
    learner("forest", bare_forest, ranger(10, 3), trees=10),
    learner("boosting", bare_boosting),
    learner("svm", bare_svm, data=clear_classes, rows=svm.MAX_ROWS // 2),
    learner("knn", bare_knn),
    learner("neural_net", bare_network, tolerance=0.05),  # on few rows its batches differ
    Case(
        "kmeans",
        blobs,
        ROWS,
        lambda frame: {"wcss": fm.kmeans("~ .", frame, CLUSTERS, progress=False).fit().wcss},
        [Peer(BARE, bare_kmeans, standardised, tolerance=1e-4)],
        WITHIN_A_TENTH,
    ),
    Case(
        "hclust",
        blobs,
        10_000,
        lambda frame: {"heights": fm.hclust("~ .", frame).fit().heights},
        [Peer("scipy", lambda x: {"heights": linkage(x, "complete")[:, 2]}, standardised)],
        WITHIN_A_TENTH,
    ),
]
