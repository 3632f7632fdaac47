"""Gradient boosting on histograms."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from formulae.arguments import check_positive
from formulae.backends.learners.fit import LearnerFit
from formulae.backends.learners.levels import level_means, principal_axis
from formulae.backends.learners.model import LearnerModel, sample_for_trees
from formulae.backends.learners.task import MAX_ROWS_TO_FOLD, Learner, Matrix, Task, Tuning
from formulae.design.inputs import Input, Inputs, indicators
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.errors import warn
from formulae.fits.model import settle_counts
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.threads import threads_for
from formulae.report.progress import counted_off

MAX_TREES = 2_000
MAX_CATEGORIES = 255  # scikit-learn's limit for one column
SMALL_LEVEL = 20  # rows; scikit-learn ignores a category with under 10, and folds train on fewer
MAX_INDICATORS = 64  # for the small levels of one factor
_ENCODING_FOLDS = 5
_MAX_ROWS_TO_INDICATE = 100_000
_NEGLIGIBLE = 0.06  # a share of the rows that is not worth growing the trees again for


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
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "BoostingModel":
    """Gradient boosting: a sum of small trees, each fitted to what the earlier ones missed.

    Parameters
    ----------
    formula, data, seed, progress, weights, freq_weights, missing, hierarchy, functions
        As for `forest`. Factors are split as categories, however many levels they have.
    trees : int, optional
        By default, the number with the least out-of-sample error, found by early stopping. Above
        about 170,000 rows, the trees that early stopping grew are kept as they are.
    learning_rate : float
        The share of each tree that is added.
    leaves : int, optional
        The most leaves in a tree: by default 6, and 31 above 5,000 rows.
    min_leaf : int, optional
        The fewest rows in a leaf: by default a thirtieth of the rows, from 2 to 20, and no more
        than half the rows of a factor's smallest level.
    max_depth : int, optional

    Returns
    -------
    BoostingModel
        Its `fit()` has `error`, `importance()` and `predict()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.boosting("mpg ~ weight + year", fm.datasets.load("Auto")).fit()
    >>> bool(fit.error["rsquared"] > 0.8), bool(fit.chosen["trees"] == fit.tuning["error"].idxmin())
    (True, True)
    """
    sample = sample_for_trees(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return BoostingModel(
        "boosting", sample, seed, progress, trees, learning_rate, leaves, min_leaf, max_depth
    )


@dataclass(frozen=True, eq=False)
class Boosted(Learner):
    """Boosted trees that see, in some columns of codes, the `means` of the levels' responses.

    A row trains on its level's mean in the other folds (cross-fitted target encoding). With its
    own response in that mean, a factor of tiny levels would seem to explain everything. Codes
    that are not `encoded` have a mean of zero.
    """

    encoded: dict[int, BoolArray]
    means: dict[int, Array] = field(default_factory=dict)

    def trained(self, task: Task, validation: Task | None = None) -> Self:
        """Trees grown afresh, until they stop gaining on any `validation` rows."""
        from sklearn.base import clone

        x = task.x.astype(float)
        x[:, np.isnan(x).all(axis=0)] = 0  # scikit-learn cannot bin an empty column
        means = {}
        for column, is_encoded in self.encoded.items():
            factor = replace(task, x=task.x[:, [column]])
            axis = principal_axis(factor, 0, len(is_encoded))
            means[column] = level_means(factor, 0, len(is_encoded), axis) * is_encoded
            folds = task.folds(_ENCODING_FOLDS)
            for fold in range(_ENCODING_FOLDS):
                held = np.flatnonzero(folds == fold)
                others = level_means(factor.without(held), 0, len(is_encoded), axis) * is_encoded
                x[held, column] = others[task.x[held, column].astype(np.intp)]
        learner = replace(self, estimator=clone(self.estimator), means=means)
        stopping = {}
        if validation is not None:
            stopping = {
                "X_val": learner.inputs(validation.x),
                "y_val": validation.y,
                "sample_weight_val": validation.weights,
            }
        # Threads meet several times at every split, and each waits there for any that a busy
        # machine has paused. So they need ten times the usual data to gain.
        with threads_for(x.size // 10):
            learner.estimator.fit(x, task.y, task.weights, **stopping)
        return learner

    def predict(self, x: Matrix) -> Array:
        """The prediction for each row. A tree reads a few of its values, however many it has."""
        with threads_for(2 * len(x)):
            return super().predict(x)

    def inputs(self, x: Matrix) -> Matrix:
        """Means in place of codes."""
        x = x.copy() if self.means else x
        for column, means in self.means.items():
            x[:, column] = means[x[:, column].astype(np.intp)]
        return x


@dataclass(frozen=True, eq=False, repr=False)
class BoostingModel(LearnerModel):
    """Boosted trees that have not been grown yet."""

    trees: int | None
    learning_rate: float
    leaves: int | None
    min_leaf: int | None
    max_depth: int | None

    splits_on_inputs = True
    constructor = staticmethod(boosting)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, optional=("trees", "leaves", "min_leaf", "max_depth"))
        check_positive("learning_rate", self.learning_rate)
        if self.leaves == 1:
            raise ValueError("leaves= must be at least 2, or a tree could make no split.")

    def levels_per_column(self, n_levels: int) -> int:
        """A wide factor takes several columns, in each of which one category means "elsewhere"."""
        return n_levels if n_levels <= MAX_CATEGORIES else MAX_CATEGORIES - 1

    @cached_property
    def inputs(self) -> Inputs:
        """The usual columns, and last those by which a factor's small levels can be told apart."""
        columns = list(self._usual_columns)
        for label, sizes in self._level_sizes.items():
            variable = self.sample.blueprint.variables[label]
            small = np.flatnonzero(sizes < SMALL_LEVEL)
            # Every tree reads every column, so long data would pay dearly for the indicators.
            if len(small) <= (MAX_INDICATORS if self.sample.nobs <= _MAX_ROWS_TO_INDICATE else 1):
                columns += indicators(variable, small)
            else:
                columns.append(Input(f"{label}[mean]", variable, covers=range(len(sizes))))
        return Inputs.unscaled(self.sample, tuple(columns))

    @cached_property
    def _usual_columns(self) -> tuple[Input, ...]:
        return Inputs.of(self.sample, self.levels_per_column).columns

    @cached_property
    def _level_sizes(self) -> dict[str, Array]:
        """For each factor, the rows of each level or, if that is less, its share by weight."""
        observations = self.sample.observations
        weights = observations.rows.weights
        sizes = {}
        for variable in (column.variable for column in self._usual_columns):
            if variable is not None and variable.levels is not None:
                codes = np.maximum(observations.values[variable.label] + 1, 0)  # 0 if missing
                size = np.bincount(codes, minlength=len(variable.levels) + 1).astype(float)
                if weights is not None:
                    size = np.minimum(size, np.bincount(codes, weights / weights.mean(), len(size)))
                sizes[variable.label] = size[1:]
        return sizes

    def fit(self) -> LearnerFit:
        """Choose the number of trees on held-out rows, and grow that many."""
        task = self.task
        tuning = self.tune(task, self.folds)
        learner = self.train(task, **tuning.settings)
        trees = tuning.settings["trees"]
        remarks = []
        if self.trees is None and trees > 0.99 * MAX_TREES:
            remarks.append(
                f"The error still fell at {trees} trees. Raise learning_rate= or trees=."
            )
            warn(remarks[-1])
        chosen = {
            "trees": trees,
            "learning_rate": self.learning_rate,
            "leaves": learner.estimator.max_leaf_nodes,
            "min_leaf": learner.estimator.min_samples_leaf,
        }
        title = "Gradient boosting"
        return LearnerFit(self, title, learner, chosen, tuning.table, remarks=tuple(remarks))

    def tune(self, task: Task, folds: int) -> Tuning:
        """Choose the number of trees. A fold that has stopped early keeps its last loss."""
        if self.trees is not None:
            return Tuning({"trees": self.trees})
        splits = task.splits(folds)
        each = (self._stopped_early(task, held) for held in splits)
        trials = counted_off(each, "Boosting", len(splits), enabled=self.progress)
        learners, curves = zip(*trials, strict=True)
        longest = max(map(len, curves))
        padded = [np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves]
        sizes = [len(held) if task.weights is None else task.weights[held].sum() for held in splits]
        loss = np.average(padded, axis=0, weights=sizes)
        table = self.tuning_table(pd.RangeIndex(1, longest + 1, name="trees"), error=loss)
        total = len(task) if task.weights is None else task.weights.sum()
        if len(task) > MAX_ROWS_TO_FOLD and sum(sizes) < _NEGLIGIBLE * total:
            return Tuning({"trees": longest, "grown": learners[0]}, table)
        return Tuning({"trees": int(loss.argmin()) + 1}, table)

    def train(self, task: Task, **settings: Any) -> Boosted:
        """So many `trees`, unless they were `grown` on nearly all the rows in tuning."""
        return settings.get("grown") or self._learner(settings["trees"]).trained(task)

    def _stopped_early(self, task: Task, held: IntArray) -> tuple[Boosted, Array]:
        """Trees grown without some rows, and the loss on those after each tree."""
        validation = task.take(held)
        learner = self._learner(None).trained(task.without(held), validation)
        if not task.n_classes:  # early stopping has recorded half the squared error, negated
            return learner, np.asarray(-2 * learner.estimator.validation_score_[1:], float)
        stages = learner.estimator.staged_predict_proba(learner.inputs(validation.x))
        with threads_for(2 * len(held)):
            return learner, np.array([validation.loss(predicted) for predicted in stages])

    def _learner(self, trees: int | None) -> Boosted:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        is_large = self.sample.nobs > MAX_ROWS_TO_FOLD
        patience = max(1, 0.1 / self.learning_rate)
        usual_leaf = min(20, max(2, self.sample.nobs // 30))
        # One row cannot show that its level matters, so it does not lower the bound.
        halves = (size // 2 for each in self._level_sizes.values() for size in each[each >= 2])
        min_leaf = int(min(usual_leaf, min(halves, default=usual_leaf)))
        columns = list(enumerate(self.inputs.columns))
        n_usual = len(self._usual_columns)
        is_factor = [j < n_usual and column.covers is not None for j, column in columns]
        kind = HistGradientBoostingClassifier if self.n_classes else HistGradientBoostingRegressor
        estimator = kind(
            max_iter=trees or MAX_TREES,
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.leaves or (31 if is_large else 6),
            min_samples_leaf=self.min_leaf or min_leaf,
            max_depth=self.max_depth,
            # A tiny leaf of a rare class has almost no curvature, and would take a huge step.
            l2_regularization=float(self.n_classes > 0 and min_leaf < usual_leaf),
            categorical_features=is_factor if any(is_factor) else None,
            early_stopping=trees is None,
            n_iter_no_change=round((10 if is_large else 25) * patience),
            tol=1e-5,
            random_state=self.seed,
        )
        encoded = {}
        for j, column in columns[n_usual:]:
            if column.variable is not None and len(column.covers or ()) > 1:
                is_small = self._level_sizes[column.variable.label] < SMALL_LEVEL
                encoded[j] = np.append(False, is_small) | (is_small.sum() > MAX_INDICATORS)
        return Boosted(estimator, encoded)
