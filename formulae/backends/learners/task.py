"""The arrays that a learner trains on, their splits, and the loss that judges a prediction.

A prediction is always a matrix: one column for a number, or a probability for each class. One
loss then serves both: squared error, which for classes is the Brier score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.folds import stratified_folds

MOST_ROWS_TO_FOLD = 5_000  # beyond this, one held-out part is enough to judge by
_HELD_OUT_ROWS = 10_000

Matrix: TypeAlias = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Task:
    """Shuffled, standardised rows. `y` holds codes if there are `n_classes`, which is else 0."""

    x: Matrix
    y: NDArray[Any]
    weights: Array | None
    n_classes: int
    seed: int

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: IntArray) -> Self:
        """Some of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weights=weights)

    @property
    def strata(self) -> IntArray:
        """Each row's class; in a regression all rows have the same."""
        return self.y if self.n_classes else np.zeros(len(self), np.intp)

    @property
    def rarest(self) -> int:
        """The number of rows in the smallest stratum."""
        return int(np.bincount(self.strata).min())

    @property
    def targets(self) -> Array:
        """The perfect prediction."""
        column = self.y[:, None]
        return (column == np.arange(self.n_classes) if self.n_classes else column).astype(float)

    def head(self, size: int) -> Self:
        """About `size` rows, with the classes in proportion and ten at least of a rare one."""
        members = (np.flatnonzero(self.strata == code) for code in range(self.n_classes or 1))
        kept = [rows[: max(10, len(rows) * size // len(self))] for rows in members]
        return self.take(np.sort(np.concatenate(kept)))

    def splits(self, count: int) -> list[IntArray]:
        """The rows of each of `count` folds or, on large data, of one held-out part."""
        is_large = len(self) > MOST_ROWS_TO_FOLD
        dealt = max(5, len(self) // _HELD_OUT_ROWS) if is_large else count
        folds = stratified_folds(self.strata, dealt, self.seed)
        # A class's only row always trains, so that every learner knows every class.
        folds[np.bincount(self.strata)[self.strata] == 1] = -1
        held = (np.flatnonzero(folds == fold) for fold in range(1 if is_large else count))
        return [rows for rows in held if len(rows)]

    def without(self, held: IntArray) -> Self:
        """The rows that remain to train on."""
        return self.take(np.delete(np.arange(len(self)), held))

    def losses(self, predicted: Array) -> Array:
        """Each row's squared error. Of two classes only the event counts, as is usual."""
        gaps = (predicted - self.targets)[:, 1 if self.n_classes == 2 else 0 :]
        return np.einsum("ij,ij->i", gaps, gaps)  # type: ignore[no-any-return]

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
        sums, counts = np.zeros((len(self), self.n_classes or 1)), np.zeros((len(self), 1))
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

    def inputs(self, x: Matrix) -> Matrix:
        """What the estimator is handed."""
        return x

    def predict(self, x: Matrix) -> Array:
        """The prediction for each row."""
        if hasattr(self.estimator, "classes_"):
            return np.asarray(self.estimator.predict_proba(self.inputs(x)), float)
        return np.asarray(self.estimator.predict(self.inputs(x)), float)[:, None]


Trial: TypeAlias = tuple[Learner, IntArray]  # a trained learner, and rows that it has not seen


def held_out(trials: Iterable[Trial], x: Matrix) -> Iterator[tuple[IntArray, Array]]:
    """Each trial's rows, with its prediction for them."""
    return ((rows, learner.predict(x[rows])) for learner, rows in trials if len(rows))
