"""Nearest neighbours."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from formulae.backends.learners.copies import first_rows, row_codes
from formulae.backends.learners.fit import LearnerFit
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.task import Learner, Matrix, Task, Tuning
from formulae.design.inputs import in_memory
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError
from formulae.fits.model import settle_counts
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.threads import jobs_for, threads_for
from formulae.report import progress_bar

MAX_TRIED = 100
_PAIRS = 1_000_000_000  # of rows, whose distances take a second or two
_TUNING_BATCH = 2_000  # rows, each with a prediction for every k
_TIE = 4 * np.finfo(np.float32).eps  # of the largest input: what its rounding can move a distance
MAX_COLUMNS_FOR_A_TREE = 6  # beyond this, a k-d tree visits most rows and comparing all is faster


def knn(
    formula: str,
    data: Any,
    *,
    k: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: None = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "NeighboursModel":
    """Nearest neighbours: the mean response, or the classes' shares, among the `k` nearest rows.

    Distance is Euclidean, on standardised numbers and on an indicator for each level. Rows that
    are as near as the `k`-th count too, as in R's `class::knn`.

    Parameters
    ----------
    formula, data, seed, progress, freq_weights, missing, hierarchy, functions
        As for `forest`. `weights` are refused.
    k : int, optional
        By default, the number from 1 to 100 with the least out-of-sample error.

    Returns
    -------
    NeighboursModel
        Its `fit()` has `error`, `importance()` and `predict()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.knn("mpg ~ wt", fm.datasets.load("mtcars"), k=3).fit()
    >>> fit.predict({"wt": [5.3]}).round(2).tolist()
    [11.83]
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    return NeighboursModel("knn", sample, seed, progress, k)


@dataclass(frozen=True, eq=False, repr=False)
class NeighboursModel(LearnerModel):
    """A nearest-neighbour model that has not been fitted yet."""

    k: int | None

    folds = 10
    takes_weights = False
    response_type = np.float64
    constructor = staticmethod(knn)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, optional=["k"])

    @property
    def batch_rows(self) -> int:
        """Without a k-d tree, each row is compared with every fitted one."""
        return super().batch_rows if self._has_tree else max(512, _PAIRS // self.sample.nobs)

    @property
    def _has_tree(self) -> bool:
        return len(self.inputs.columns) <= MAX_COLUMNS_FOR_A_TREE

    def fit(self) -> LearnerFit:
        """Choose `k` unless it was given."""
        task = self.task
        available = _available(task, task.splits(self.folds))
        if self.k is not None and self.k > available:
            raise DataError(
                f"k={self.k} is more than the {available} rows left when a fold is held out."
            )
        with threads_for(task.x.size):
            tuning = self.tune(task, self.folds)
            learner = self.train(task, **tuning.settings)
        return LearnerFit(self, "Nearest neighbours", learner, tuning.settings, tuning.table)

    def tune(self, task: Task, folds: int) -> Tuning:
        """Choose `k`. One search for neighbours serves every k."""
        if self.k is not None:
            return Tuning({"k": self.k})
        splits = task.splits(folds)
        ks = np.arange(1, min(MAX_TRIED, _available(task, splits)) + 1)
        totals = np.zeros(len(ks))
        with progress_bar("Searching", enabled=self.progress) as tick:
            for held in splits:
                learner = self.train(task.without(held), k=ks[-1])
                for start in range(0, len(held), _TUNING_BATCH):
                    part = task.take(held[start : start + _TUNING_BATCH])
                    totals += part.losses(learner.means(part.x, ks)).sum(axis=1)
                    tick()
        table = self.tuning_table(pd.Index(ks, name="k"), error=totals / sum(map(len, splits)))
        return Tuning({"k": int(ks[np.argmax(totals <= totals.min() * (1 + 1e-12))])}, table)

    def train(self, task: Task, **settings: Any) -> "Neighbours":
        """The rows, ready to be searched for the `k` nearest."""
        from sklearn.neighbors import NearestNeighbors

        algorithm = "kd_tree" if self._has_tree else "brute"
        search = NearestNeighbors(n_neighbors=settings["k"], algorithm=algorithm)
        return Neighbours(search).trained(task)


def _available(task: Task, splits: list[IntArray]) -> int:
    return len(task) - max(map(len, splits))


@dataclass(frozen=True, eq=False)
class Neighbours(Learner):
    """A search among distinct points, each with the `counts` of its rows and their `sums`."""

    counts: IntArray = field(default_factory=lambda: np.zeros(0, np.intp))
    sums: Array = field(default_factory=lambda: np.zeros(0))

    def trained(self, task: Task) -> Self:
        """A search among a task's rows."""
        from sklearn.base import clone

        codes = row_codes(task.x)
        search = clone(self.estimator).fit(task.x[first_rows(codes)])
        sums: Any = np.column_stack([np.bincount(codes, column) for column in task.targets.T])
        return replace(self, estimator=search, counts=np.bincount(codes), sums=sums)

    def exported(self, task: Task) -> Any:
        """The scikit-learn estimator with this `k`. Among tied rows it takes exactly `k`."""
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        kind = KNeighborsClassifier if task.n_classes else KNeighborsRegressor
        unfitted = kind(self.estimator.n_neighbors, algorithm=self.estimator.algorithm)
        return unfitted.fit(task.x, task.y)

    def predict(self, x: Matrix) -> Array:
        """The mean of each row's neighbours."""
        return self.means(x, np.array([self.estimator.n_neighbors]))[0]  # type: ignore[no-any-return]

    def means(self, x: Matrix, ks: IntArray, width: int | None = None) -> Array:
        """For each of the rising `ks`, the mean of the rows that are no farther than the k-th.

        `width` points are looked up, and more for the rows whose ties may go on beyond them.
        """
        from joblib import parallel_config

        width = min(width or int(ks[-1]) + 1, len(self.counts))
        with parallel_config("threading", n_jobs=jobs_for(len(x))):
            distances, near = self.estimator.kneighbors(x, width)
        counts = self.counts[near].cumsum(axis=1)
        tolerance = _TIE * np.maximum(1, np.abs(x).max(axis=1, keepdims=True))
        last = np.take_along_axis(_last_tied(distances, tolerance), _reaching(counts, ks), axis=1)
        rows = np.arange(len(x))[:, None]
        sums = self.sums[near].cumsum(axis=1)[rows, last]
        means: Array = (sums / counts[rows, last, None]).swapaxes(0, 1)
        if width < len(self.counts) and (is_open := last[:, -1] == width - 1).any():
            means[:, is_open] = self.means(x[is_open], ks, 2 * width)
        return means


def _last_tied(distances: Array, tolerance: Array) -> IntArray:
    """For each place in rows of rising distances, the last place that ties with it."""
    width = distances.shape[1]
    ends_tie = np.diff(distances, append=np.inf) > tolerance
    ends = np.where(ends_tie, np.arange(width), width)
    return np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]


def _reaching(counts: IntArray, ks: IntArray) -> IntArray:
    """For each row of rising counts, the first place at which each k is reached."""
    rows = np.arange(len(counts))[:, None]
    offsets = rows * counts.max()  # which make one rising sequence of all the rows
    places = np.searchsorted((counts + offsets).ravel(), ks + offsets)
    return np.asarray(places - rows * counts.shape[1], np.intp)
