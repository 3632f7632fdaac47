"""Nearest neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends.inputs import in_memory, settle_counts
from formulae.backends.learners.fit import LearnerFit, tuning_table
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.task import Learner, Matrix, Task
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.sample import prepare
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.blas import jobs_for, threads_for
from formulae.report.progress import counted_off

MOST_TRIED = 100
_PAIRS = 1_000_000_000  # of rows, whose distances take a second or two
MOST_COLUMNS_FOR_A_TREE = 6  # beyond this, a k-d tree visits most rows and comparing all is faster


def knn(
    formula: str,
    data: Any,
    *,
    k: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: None = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "NeighboursModel":
    """The mean response, or the classes' shares, among the `k` nearest rows.

    Distance is Euclidean, on standardised numbers and on an indicator for each level.

    Parameters
    ----------
    formula, data, seed, progress, missing, hierarchy, functions
        As for `forest`. `weights` are refused.
    k : int, optional
        By default, the number from 1 to 100 with the least out-of-sample error.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.knn("mpg ~ wt", fm.datasets.load("mtcars"), k=3).fit()
    >>> fit.predict({"wt": [5.3]}).round(2).tolist()
    [11.83]
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions)
    return NeighboursModel("knn", sample, seed, progress, k)


@dataclass(frozen=True, eq=False, repr=False)
class NeighboursModel(LearnerModel):
    """A nearest-neighbour model that has not been fitted yet."""

    k: int | None

    folds = 10
    takes_weights = False
    response_type = np.float64

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, optional=["k"])

    @property
    def settings(self) -> dict[str, str]:
        """The options that the call line shows."""
        return self._changed(knn)

    @property
    def batch_rows(self) -> int:
        """Without a k-d tree, each row is compared with every fitted one."""
        return super().batch_rows if self._has_tree else max(512, _PAIRS // self.sample.nobs)

    @property
    def _has_tree(self) -> bool:
        return len(self.inputs.columns) <= MOST_COLUMNS_FOR_A_TREE

    def fit(self) -> LearnerFit:
        """Choose `k` unless it was given. One search for neighbours serves every k."""
        task, tuning = self.task(), None
        splits = task.splits(self.folds)
        available = len(task) - max(map(len, splits))
        k = self.k or min(MOST_TRIED, available)
        if k > available:
            raise DataError(
                f"k={k} is more than the {available} rows left when a fold is held out."
            )
        with threads_for(task.x.size):
            near = self._neighbours(task, splits, k)
            held = np.concatenate(splits)
            if self.k is None:
                judged = task.take(held)
                losses = [judged.loss(mean) for mean in _running_means(task.targets, near)]
                tuning = tuning_table(self, pd.RangeIndex(1, k + 1, name="k"), error=losses)
                k = int(np.argmin(losses)) + 1
            learner = self._learner(task, k).trained(task)
        targets = task.targets
        unseen = task.pooled([(held, sum(targets[column] for column in near.T[:k]) / k)])  # type: ignore[list-item]
        return LearnerFit(self, "Nearest neighbours", learner, unseen, {"k": k}, tuning)

    def _neighbours(self, task: Task, splits: list[IntArray], k: int) -> IntArray:
        """For each held-out row, the `k` nearest of the other folds' rows, nearest first."""

        def search() -> Iterator[IntArray]:
            for held in splits:
                others = np.delete(np.arange(len(task)), held)
                known = self._learner(task, k).trained(task.take(others))
                for x in self.batches(task.x[held]):
                    yield others[known.nearest(x)]

        total = sum(len(self.batches(held)) for held in splits)
        return np.concatenate(counted_off(search(), "Searching", total, enabled=self.progress))

    def _learner(self, task: Task, k: int) -> "_Neighbours":
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        kind = KNeighborsClassifier if task.n_classes else KNeighborsRegressor
        algorithm = "kd_tree" if self._has_tree else "brute"
        return _Neighbours(kind(k, algorithm=algorithm))


class _Neighbours(Learner):
    """Searches on threads only for many rows: starting them takes longer than one row does."""

    def predict(self, x: Matrix) -> Array:
        with _threads(x):
            return super().predict(x)

    def nearest(self, x: Matrix) -> IntArray:
        with _threads(x):
            return self.estimator.kneighbors(x, return_distance=False)  # type: ignore[no-any-return]


def _threads(x: Matrix) -> Any:
    from joblib import parallel_config

    return parallel_config("threading", n_jobs=jobs_for(len(x)))


def _running_means(targets: Array, near: IntArray) -> Iterator[Array]:
    """The prediction from the nearest row, from the two nearest, and so on."""
    total = np.zeros((len(near), targets.shape[1]))
    for count, column in enumerate(near.T, 1):
        total += targets[column]
        yield total / count
