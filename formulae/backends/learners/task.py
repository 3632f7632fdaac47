"""The arrays that a learner trains on, their splits, and the loss that judges a prediction.

A prediction is always a matrix: one column for a number, or a probability for each class. One
loss then serves both: squared error, which for classes is the Brier score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulae.backends.learners.copies import first_rows
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.folds import stratified_folds

MAX_ROWS_TO_FOLD = 5_000  # beyond this, one held-out part is enough to judge by
_HELD_OUT_ROWS = 10_000

Matrix: TypeAlias = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Task:
    """Shuffled, standardised rows. `y` holds codes if there are `n_classes`, which is else 0.

    Copies of a row share a code in `groups`, and are held out together. A class with no more than
    `min_class_size` distinct rows is never held out, so that every learner knows every class.
    """

    x: Matrix
    y: NDArray[Any]
    weights: Array | None
    n_classes: int
    seed: int
    groups: IntArray
    min_class_size: int = 1

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: IntArray) -> Self:
        """Some of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        groups = pd.factorize(self.groups[rows])[0]
        x = self.x.take(rows, axis=0)
        return replace(self, x=x, y=self.y[rows], weights=weights, groups=groups)

    @cached_property
    def originals(self) -> IntArray:
        """The first row of each group."""
        return first_rows(self.groups)

    def without_copies(self) -> Self:
        """One row for each group, with the weight of them all."""
        if len(self.originals) == len(self):
            return self
        weights = np.bincount(self.groups, self.weights)
        return replace(self.take(self.originals), weights=weights / weights.mean())

    @property
    def strata(self) -> IntArray:
        """Each row's class; in a regression all rows have the same."""
        return self.y if self.n_classes else np.zeros(len(self), np.intp)

    @property
    def rarest(self) -> int:
        """The number of groups in the smallest stratum."""
        return int(np.bincount(self.strata[self.originals]).min())

    @property
    def targets(self) -> Array:
        """The perfect prediction."""
        column = self.y[:, None]
        return (column == np.arange(self.n_classes) if self.n_classes else column).astype(float)

    def head(self, size: int) -> Self:
        """About `size` rows, with the classes in proportion and ten groups at least of each."""
        strata = self.strata[self.originals]
        members = (np.flatnonzero(strata == code) for code in range(self.n_classes or 1))
        kept = [groups[: max(10, len(groups) * size // len(self))] for groups in members]
        return self.take(np.flatnonzero(np.isin(self.groups, np.concatenate(kept))))

    def folds(self, count: int) -> IntArray:
        """Each row's fold."""
        return stratified_folds(self.strata[self.originals], count, self.seed)[self.groups]

    def splits(self, count: int) -> list[IntArray]:
        """The rows of each of `count` folds or, on large data, of one held-out part."""
        is_large = len(self.originals) > MAX_ROWS_TO_FOLD
        folds = self.folds(max(5, len(self.originals) // _HELD_OUT_ROWS) if is_large else count)
        folds[np.bincount(self.strata[self.originals])[self.strata] <= self.min_class_size] = -1
        held = (np.flatnonzero(folds == fold) for fold in range(1 if is_large else count))
        return [rows for rows in held if len(rows)]

    def without(self, held: IntArray) -> Self:
        """The rows that remain to train on."""
        return self.take(np.delete(np.arange(len(self)), held))

    def losses(self, predicted: Array) -> Array:
        """Each row's squared error. Of two classes only the event counts, as is usual."""
        gaps = (predicted - self.targets)[..., 1 if self.n_classes == 2 else 0 :]
        return np.einsum("...j,...j->...", gaps, gaps)  # type: ignore[no-any-return]

    def loss(self, predicted: Array) -> float:
        """The weighted mean loss of the rows that have a prediction."""
        return self.mean_and_se(self.losses(predicted))[0]

    def mean_and_se(self, values: Array) -> tuple[float, float]:
        """The weighted mean of the rows' values that are not NaN, and its standard error."""
        known = ~np.isnan(values)
        shares = np.ones(known.sum()) if self.weights is None else self.weights[known]
        shares = shares / shares.sum()
        mean = float((shares * values[known]).sum())
        return mean, float(np.sqrt(np.square(shares * (values[known] - mean)).sum()))

    def pooled(self, parts: Iterable[tuple[IntArray, Array]]) -> Array:
        """Each row's mean over the predictions made for some of the rows; NaN if it has none."""
        sums = np.zeros((len(self), self.n_classes or 1))
        counts = np.zeros((len(self), 1))
        for rows, predicted in parts:
            sums[rows] += predicted
            counts[rows] += 1
        return sums / np.where(counts, counts, np.nan)


@dataclass(frozen=True, eq=False)
class Learner:
    """A scikit-learn estimator, trained or not, that takes a `Task` and predicts a matrix."""

    estimator: Any

    def trained(self, task: Task) -> Self:
        """A learner with these settings, trained afresh."""
        from sklearn.base import clone

        weighted = {} if task.weights is None else {"sample_weight": task.weights}
        estimator = clone(self.estimator).fit(self.inputs(task.x), task.y, **weighted)
        return replace(self, estimator=estimator)

    def exported(self, task: Task) -> Any:
        """A scikit-learn estimator that predicts as this does, trained on the `task` if need be."""
        return self.estimator

    def inputs(self, x: Matrix) -> Matrix:
        """What the estimator is handed."""
        return x

    def predict(self, x: Matrix) -> Array:
        """The prediction for each row."""
        if hasattr(self.estimator, "classes_"):
            return np.asarray(self.estimator.predict_proba(self.inputs(x)), float)
        return np.asarray(self.estimator.predict(self.inputs(x)), float)[:, None]


@dataclass(frozen=True, eq=False)
class Tuning:
    """The `settings` to train with and, if they were searched for, the errors of those tried."""

    settings: dict[str, Any]
    table: pd.DataFrame | None = None


Trial: TypeAlias = tuple[Learner, IntArray]  # a trained learner, and rows that it has not seen


def held_out(trials: Iterable[Trial], x: Matrix) -> Iterator[tuple[IntArray, Array]]:
    """Each trial's rows, with its prediction for them."""
    return ((rows, learner.predict(x[rows])) for learner, rows in trials if len(rows))
