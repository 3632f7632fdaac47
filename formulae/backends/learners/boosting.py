"""Gradient boosting on histograms."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends.inputs import in_memory, settle_counts
from formulae.backends.learners.fit import LearnerFit, tuning_table
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.task import (
    MOST_ROWS_TO_FOLD,
    Learner,
    Matrix,
    Task,
    Trial,
    held_out,
)
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.sample import prepare
from formulae.errors import check_positive, warn
from formulae.numerics.arrays import Array
from formulae.numerics.blas import threads_for
from formulae.report.progress import counted_off

MOST_TREES = 2_000
MOST_CATEGORIES = 255  # scikit-learn's limit for one column
_TREES_UNWATCHED = 100  # grown where too few rows can be spared to tell when to stop


def boosting(
    formula: str,
    data: Any,
    *,
    trees: int | None = None,
    learning_rate: float = 0.1,
    leaves: int | None = None,
    min_leaf: int | None = None,
    max_depth: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "BoostingModel":
    """Gradient boosting: a sum of small trees, each fitted to what the earlier ones missed.

    Parameters
    ----------
    formula, data, seed, progress, weights, missing, hierarchy, functions
        As for `forest`. Factors are split as categories, however many levels they have.
    trees : int, optional
        By default, the number with the least out-of-sample error, found by early stopping.
    learning_rate : float
        The share of each tree that is added.
    leaves : int, optional
        The most leaves in a tree: by default 6, and 31 above 5,000 rows.
    min_leaf : int, optional
        The fewest rows in a leaf: by default a thirtieth of the rows, from 2 to 20.
    max_depth : int, optional

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.boosting("mpg ~ weight + year", fm.datasets.load("Auto")).fit()
    >>> bool(fit.error["rsquared"] > 0.8), bool(fit.chosen["trees"] == fit.tuning["error"].idxmin())
    (True, True)
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions)
    return BoostingModel(
        "boosting", sample, seed, progress, trees, learning_rate, leaves, min_leaf, max_depth
    )


@dataclass(frozen=True, eq=False, repr=False)
class BoostingModel(LearnerModel):
    """Boosted trees that have not been grown yet."""

    trees: int | None
    learning_rate: float
    leaves: int | None
    min_leaf: int | None
    max_depth: int | None

    splits_on_inputs = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, optional=("trees", "leaves", "min_leaf", "max_depth"))
        check_positive("learning_rate", self.learning_rate)
        if self.leaves == 1:
            raise ValueError("leaves= must be at least 2, or a tree could make no split.")

    @property
    def settings(self) -> dict[str, str]:
        """The options that the call line shows."""
        return self._changed(boosting)

    def levels_per_column(self, n_levels: int) -> int:
        """A wide factor takes several columns, in each of which one category means "elsewhere"."""
        return n_levels if n_levels <= MOST_CATEGORIES else MOST_CATEGORIES - 1

    def trials(self, learner: Learner, task: Task) -> list[Trial]:
        """The trials, one after another, since each already uses every core."""
        splits = task.splits(self.folds)
        trials = ((learner.trained(task.without(held)), held) for held in splits)
        return counted_off(trials, "Boosting", len(splits), enabled=self.progress)

    def fit(self) -> LearnerFit:
        """Choose the number of trees on held-out rows, and grow that many on all the rows."""
        task, tuning, remarks = self.task(), None, list[str]()
        estimator = self._estimator(task)
        with threads_for(task.x.size):
            trials = self.trials(Learner(estimator), task)
            if self.trees is None:
                losses = _losses_by_stage(trials, task)
                trees = int(losses.argmin()) + 1
                index = pd.RangeIndex(1, len(losses) + 1, name="trees")
                tuning = tuning_table(self, index, error=losses)
                parts = ((rows, _at_stage(each, task.x[rows], trees)) for each, rows in trials)
                unseen = task.pooled(parts)
            else:
                trees, unseen = self.trees, task.pooled(held_out(trials, task.x))
            final = estimator.set_params(max_iter=trees, early_stopping=False)
            learner = Learner(final).trained(task)
        if self.trees is None and trees > 0.99 * MOST_TREES:
            remarks.append(
                f"The error still fell at {trees} trees. Raise learning_rate= or trees=."
            )
            warn(remarks[-1])
        chosen = {
            "trees": trees,
            "learning_rate": self.learning_rate,
            "leaves": final.max_leaf_nodes,
            "min_leaf": final.min_samples_leaf,
        }
        title = "Gradient boosting"
        return LearnerFit(self, title, learner, unseen, chosen, tuning, remarks=tuple(remarks))

    def _estimator(self, task: Task) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        is_large, slowness = len(task) > MOST_ROWS_TO_FOLD, max(1, 0.1 / self.learning_rate)
        # Early stopping sets a tenth of the training rows aside, with each class in both parts.
        can_watch = task.rarest >= 3 and len(task) >= max(50, 15 * task.n_classes)
        most = MOST_TREES if can_watch else min(MOST_TREES, round(_TREES_UNWATCHED * slowness))
        kind = HistGradientBoostingClassifier if task.n_classes else HistGradientBoostingRegressor
        is_factor = (~self.inputs.is_numeric).tolist()
        return kind(
            max_iter=self.trees or most,
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.leaves or (31 if is_large else 6),
            min_samples_leaf=self.min_leaf or min(20, max(2, len(task) // 30)),
            max_depth=self.max_depth,
            categorical_features=is_factor if any(is_factor) else None,
            early_stopping=self.trees is None and can_watch,
            n_iter_no_change=round((10 if is_large else 25) * slowness),
            tol=1e-5,
            random_state=self.seed,
        )


def _stages(learner: Learner, x: Matrix) -> Iterator[Array]:
    """The prediction after each tree."""
    if hasattr(learner.estimator, "classes_"):
        return learner.estimator.staged_predict_proba(x)  # type: ignore[no-any-return]
    return (predicted[:, None] for predicted in learner.estimator.staged_predict(x))


def _at_stage(learner: Learner, x: Matrix, trees: int) -> Array:
    return next(islice(_stages(learner, x), min(trees, learner.estimator.n_iter_) - 1, None))


def _losses_by_stage(trials: list[Trial], task: Task) -> Array:
    """The held-out loss after each tree. A trial that has stopped keeps its last."""
    parts = [task.take(rows) for _, rows in trials]
    curves = [
        [part.loss(predicted) for predicted in _stages(learner, part.x)]
        for (learner, _), part in zip(trials, parts, strict=True)
    ]
    longest = max(map(len, curves))
    padded = [np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves]
    sizes = [len(part) if part.weights is None else part.weights.sum() for part in parts]
    return np.average(padded, axis=0, weights=sizes)
