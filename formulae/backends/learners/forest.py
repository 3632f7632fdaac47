"""Random forests, and bagging: a forest that tries every column at each split."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from formulae.backends.learners.fit import LearnerFit
from formulae.backends.learners.model import LearnerModel, sample_for_trees
from formulae.backends.learners.task import Learner, Matrix, Task, Trial
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.errors import DataError
from formulae.fits.model import settle_counts
from formulae.numerics.arrays import Array
from formulae.numerics.threads import in_parallel, jobs_for, threads_for
from formulae.report import progress_bar

MAX_INDICATORS = 64  # a factor with more levels is one column of codes
_BATCH = 50  # trees grown between ticks of the progress bar


def forest(
    formula: str,
    data: Any,
    *,
    trees: int = 500,
    features: int | None = None,
    min_leaf: int = 3,
    max_depth: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "ForestModel":
    """A random forest: the mean of trees on bootstrap samples, judged on out-of-bag rows.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`. A factor as the response makes a classifier. Rows with a missing predictor
        are kept, unless ``missing="raise"``.
    trees : int
    features : int, optional
        The columns tried at each split: by default a third of them, or for classes their square
        root, rounded up.
    min_leaf : int
        The fewest rows in a leaf.
    max_depth : int, optional
    seed : int
    progress : bool

    Returns
    -------
    ForestModel
        Its `fit()` has `error`, `importance()` and `predict()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.forest("Species ~ .", fm.datasets.load("iris"), trees=50).fit()
    >>> bool(fit.error["accuracy"] > 0.9)
    True
    """
    sample = sample_for_trees(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return ForestModel("forest", sample, seed, progress, trees, features, min_leaf, max_depth)


def bagging(
    formula: str,
    data: Any,
    *,
    trees: int = 200,
    min_leaf: int = 3,
    max_depth: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "ForestModel":
    """Bagged trees: a `forest` that tries every column at each split.

    Parameters
    ----------
    formula, data, trees, min_leaf, max_depth, seed, progress
    weights, freq_weights, missing, hierarchy, functions
        As for `forest`.

    Returns
    -------
    ForestModel
        Its `fit()` has `error`, `importance()` and `predict()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.bagging("mpg ~ wt + hp", fm.datasets.load("mtcars"), trees=50).fit().validation
    'out-of-bag rows'
    """
    sample = sample_for_trees(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return ForestModel("bagging", sample, seed, progress, trees, None, min_leaf, max_depth)


@dataclass(frozen=True, eq=False, repr=False)
class ForestModel(LearnerModel):
    """A forest that has not been grown yet."""

    trees: int
    features: int | None
    min_leaf: int
    max_depth: int | None

    splits_on_inputs = True
    trains_on_one_core = True  # of the single trees, as they predict their out-of-bag rows

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, "trees", "min_leaf", optional=("features", "max_depth"))

    @property
    def settings(self) -> dict[str, str]:
        return self._changed(forest if self.backend == "forest" else bagging)

    def levels_per_column(self, n_levels: int) -> int:
        """Indicators or codes: levels ranked by the response would flatter the out-of-bag error."""
        return n_levels if n_levels > MAX_INDICATORS else 1

    def fit(self) -> "ForestFit":
        """Grow the trees."""
        task = self.task
        with threads_for(task.x.size):
            learner = self.train(task)
        drawn = learner.estimator.estimators_samples_ if self.trees < _BATCH else None
        if drawn and all(len(np.unique(rows)) == len(task.originals) for rows in drawn):
            raise DataError("No row was left out of any tree's sample. Raise trees=.")
        chosen = {
            "trees": self.trees,
            "features": learner.estimator.max_features,
            "min_leaf": self.min_leaf,
        }
        title = "Random forest" if self.backend == "forest" else "Bagged trees"
        return ForestFit(self, title, learner, chosen)

    def train(self, task: Task, **settings: Any) -> Learner:
        """A forest whose samples take or leave all the copies of a row together."""
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        task = task.without_copies()
        estimator = (RandomForestClassifier if task.n_classes else RandomForestRegressor)(
            max_features=self._features(task.x.shape[1]),
            min_samples_leaf=self.min_leaf,
            max_depth=self.max_depth,
            random_state=self.seed,
            n_jobs=jobs_for(len(task)),
            warm_start=True,
        )
        sizes = [*range(_BATCH, self.trees, _BATCH), self.trees]
        with progress_bar("Growing trees", len(sizes), enabled=self.progress) as tick:
            for size in sizes:
                estimator.set_params(n_estimators=size).fit(task.x, task.y, task.weights)
                tick()
        return _Forest(estimator.set_params(warm_start=False))

    def _features(self, width: int) -> int:
        if self.backend == "bagging":
            return width
        if self.features is not None and self.features > width:
            raise ValueError(f"features={self.features} is more than the {width} columns.")
        return self.features or math.ceil(math.sqrt(width) if self.n_classes else width / 3)


class _Member(Learner):
    """One tree of a forest. Checking its input again would take longer than predicting."""

    def predict(self, x: Matrix) -> Array:
        predict = getattr(self.estimator, "predict_proba", self.estimator.predict)
        return np.reshape(predict(x, check_input=False), (len(x), -1))


class _Forest(Learner):
    """Adds up its trees in order: scikit-learn's threads would vary the last bits of the sum."""

    def predict(self, x: Matrix) -> Array:
        trees = self.estimator.estimators_
        each = in_parallel(lambda tree: _Member(tree).predict(x), trees, len(x))
        return reduce(np.add, each) / len(trees)


class ForestFit(LearnerFit):
    """A grown forest. Its out-of-sample figures are out of bag."""

    @property
    def validation(self) -> str:
        """How the out-of-sample error was found."""
        held = int(np.isfinite(self.task_predictions[:, 0]).sum())
        return "out-of-bag rows" if held == self.nobs else f"{held:,} out-of-bag rows"

    def _trials(self) -> list[Trial]:
        """Each tree, with the rows that its sample left out."""
        task = self.model.task
        forest = self.estimator
        counts = (np.bincount(drawn, minlength=len(task)) for drawn in forest.estimators_samples_)
        left_out = (np.flatnonzero(count[task.groups] == 0) for count in counts)
        pairs = zip(forest.estimators_, left_out, strict=True)
        return [(_Member(tree), rows) for tree, rows in pairs if len(rows)]
