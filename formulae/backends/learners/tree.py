"""One decision tree, pruned by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from formulae.arguments import check_choice, check_positive, whole_number
from formulae.backends.learners import rules
from formulae.backends.learners.fit import LearnerFit
from formulae.backends.learners.model import LearnerModel, sample_for_trees
from formulae.backends.learners.pruning import RankedTree, alpha_for, pruned
from formulae.backends.learners.task import Task, Tuning
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.fits.model import settle_counts
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.threads import in_parallel, threads_for
from formulae.report import Block, Notes, Report
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.trees import tree_plot
from formulae.report.progress import counted_off

COMPLEXITIES = np.geomspace(1, 1e-6, 61)
_NODES_IN_SUMMARY = 63
_NODES_IN_PLOT = 31


def tree(
    formula: str,
    data: Any,
    *,
    complexity: float | Literal["cv", "1se"] = "cv",
    leaves: int | None = None,
    min_leaf: int = 5,
    max_depth: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "TreeModel":
    """A regression or classification tree (CART), which prints and plots its rules.

    Parameters
    ----------
    formula, data, min_leaf, max_depth, seed, progress
    weights, freq_weights, missing, hierarchy, functions
        As for `forest`.
    complexity : {"cv", "1se"} or float
        The share of the root's impurity that each leaf must earn, as rpart's `cp`; 0 prunes
        nothing. "cv" takes the share with the least out-of-sample error, and "1se" the largest
        within one standard error of that.
    leaves : int, optional
        In place of `complexity`: prune to the largest subtree with at most so many leaves.

    Returns
    -------
    TreeModel
        Its `fit()` has `rules()`, `plot()`, `error` and `predict()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.tree("mpg ~ wt", fm.datasets.load("mtcars"), max_depth=1).fit().rules()
    Rules (node, split, rows, mean; * marks a leaf):
    1) root  32  20.09
      2) wt <= 2.26  6  30.07 *
      3) wt > 2.26  26  17.79 *
    """
    sample = sample_for_trees(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return TreeModel("tree", sample, seed, progress, complexity, leaves, min_leaf, max_depth)


@dataclass(frozen=True, eq=False, repr=False)
class TreeModel(LearnerModel):
    """A tree that has not been grown yet."""

    complexity: float | str
    leaves: int | None
    min_leaf: int
    max_depth: int | None

    folds = 10
    splits_on_inputs = True
    trains_on_one_core = True
    response_type = np.float64
    constructor = staticmethod(tree)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, "min_leaf", optional=("leaves", "max_depth"))
        if self.leaves is not None and self.complexity != "cv":
            raise ValueError("leaves= and complexity= both set the tree's size. Give one.")
        if isinstance(self.complexity, str):
            check_choice("complexity", self.complexity, ("cv", "1se"))
        else:
            check_positive("complexity", self.complexity, or_zero=True)

    def levels_per_column(self, n_levels: int) -> int:
        """A factor is one column of codes."""
        return n_levels

    def fit(self) -> "TreeFit":
        """Grow the tree, and prune it."""
        task = self.task
        # The whole tree does not depend on the tuning, so it grows at the same time.
        jobs: list[Callable[[], Any]] = [
            partial(self._learner().trained, task),
            partial(self.tune, task, self.folds),
        ]
        with threads_for(task.x.size):
            whole, tuning = in_parallel(lambda job: job(), jobs, len(task))
        learner = self._pruned(whole, **tuning.settings)
        chosen = {
            "complexity": learner.complexity,
            "leaves": (len(learner.depths) + 1) // 2,
            "depth": int(learner.depths.max()),
        }
        return TreeFit(self, "Decision tree", learner, chosen, tuning.table)

    def tune(self, task: Task, folds: int) -> Tuning:
        """Choose the complexity. One tree for each fold serves them all."""
        if self.leaves is not None or not isinstance(self.complexity, str):
            return Tuning({})
        splits = task.splits(folds)
        paths = in_parallel(partial(self._path, task), splits, len(task))
        found = counted_off(paths, "Growing", len(splits), enabled=self.progress)
        predictions, leaves = zip(*found, strict=True)
        judged = task.take(np.concatenate(splits))
        losses = map(judged.losses, np.concatenate(predictions, axis=1))
        loss, se = np.transpose([judged.mean_and_se(each) for each in losses])
        slack = se[loss.argmin()] if self.complexity == "1se" else 1e-12
        best = COMPLEXITIES[np.argmax(loss <= loss.min() + slack)]
        table = self.tuning_table(pd.Index(COMPLEXITIES, name="complexity"), error=loss)
        return Tuning({"complexity": float(best)}, table.assign(leaves=np.mean(leaves, axis=0)))

    def train(self, task: Task, **settings: Any) -> RankedTree:
        """A tree, grown and pruned."""
        return self._pruned(self._learner().trained(task), **settings)

    def _pruned(self, whole: RankedTree, complexity: float | None = None) -> RankedTree:
        if self.leaves is not None:
            return whole.pruned(alpha_for(whole.estimator, self.leaves) / (whole.impurity or 1))
        return whole.pruned(float(self.complexity) if complexity is None else complexity)

    def _path(self, task: Task, held: IntArray) -> tuple[Array, IntArray]:
        """At each complexity, the predictions for some held-out rows and the number of leaves."""
        grown = self._learner().trained(task.without(held))
        stops, leaves = pruned(grown.estimator, COMPLEXITIES * grown.impurity)
        return grown.estimator.tree_.value[stops[:, grown.leaves_of(task.x[held])], 0], leaves

    def _learner(self) -> RankedTree:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        estimator = (DecisionTreeClassifier if self.n_classes else DecisionTreeRegressor)(
            min_samples_leaf=self.min_leaf,
            max_depth=self.max_depth,
            random_state=self.seed,
        )
        columns = enumerate(self.inputs.columns)
        return RankedTree(
            estimator, {j: np.arange(len(c.covers) + 1) for j, c in columns if c.covers}
        )


@dataclass(frozen=True, eq=False, repr=False)
class TreeFit(LearnerFit):
    """A pruned tree."""

    learner: RankedTree

    public = ("rules",)

    def rules(self, depth: int | None = None) -> Report:
        """The rules, down to a `depth`, in the data's units and level names.

        The children of node `j` are `2j` and `2j + 1`. `.frame` has each node's `depth`, `rule`,
        `threshold`, `rows`, `prediction`, for classes its `probability`, and `leaf`.
        """
        depth = None if depth is None else whole_number("depth", depth)
        nodes = rules.nodes(self.model, self.learner, depth)
        return Report([rules.printed(nodes), Notes(self.caveats)], nodes.copy)

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        depth: int | None = None,
        extremes: int = 3,
        ax: "Axes | None" = None,
    ) -> Any:
        """The tree down to a `depth`, by default as deep as stays legible, or panels `which`."""
        if which is not None:
            return super().plot(which, extremes=extremes, ax=ax)
        nodes = self.rules(self._depth_of(_NODES_IN_PLOT) if depth is None else depth).frame
        drawn = tree_plot(nodes, rules.outcomes(nodes), self.model.response.label, ax)
        return footnote(drawn, self.caveats)

    def _depth_of(self, max_nodes: int) -> int:
        """The greatest depth down to which there are no more than so many nodes."""
        counts = np.bincount(self.learner.depths).cumsum()
        return max(1, int((counts <= max_nodes).sum()) - 1)

    def summary_blocks(self) -> list[Block]:
        nodes = rules.nodes(self.model, self.learner, self._depth_of(_NODES_IN_SUMMARY))
        return [*super().summary_blocks(), rules.printed(nodes)]
