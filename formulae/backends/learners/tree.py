"""One decision tree, pruned by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from formulae.backends.inputs import in_memory
from formulae.backends.learners import rules
from formulae.backends.learners.fit import LearnerFit, tuning_table
from formulae.backends.learners.model import LearnerModel, check_counts, check_positive
from formulae.backends.learners.pruning import pruned
from formulae.backends.learners.task import Learner, Matrix, Task
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.sample import prepare
from formulae.errors import check_choice
from formulae.numerics.arrays import Array, IntArray
from formulae.report import Block, Report, progress_bar
from formulae.report.plots.trees import tree_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COMPLEXITIES = np.geomspace(1, 1e-6, 61)
_NODES_IN_SUMMARY = 63
_NODES_IN_PLOT = 31


def tree(
    formula: str,
    data: Any,
    *,
    complexity: float | Literal["cv", "1se"] = "cv",
    min_leaf: int = 5,
    max_depth: int | None = None,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "TreeModel":
    """A regression or classification tree (CART), which prints and plots its rules.

    Parameters
    ----------
    formula, data, min_leaf, max_depth, seed, progress, weights, missing, hierarchy, functions
        As for `forest`.
    complexity : {"cv", "1se"} or float
        The share of the root's impurity that each leaf must earn, as rpart's `cp`; 0 prunes
        nothing. "cv" takes the share with the least out-of-sample error, and "1se" the largest
        within one standard error of that.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.tree("mpg ~ wt", fm.datasets.load("mtcars"), max_depth=1).fit().rules()
    Rules (node, split, rows, mean; * marks a leaf):
    1) root  32  20.09
      2) wt <= 2.26  6  30.07 *
      3) wt > 2.26  26  17.79 *
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions)
    return TreeModel("tree", sample, seed, progress, complexity, min_leaf, max_depth)


@dataclass(frozen=True, eq=False)
class RankedTree(Learner):
    """A tree that sees each factor's levels ranked by their mean response.

    The best split of the root into two sets of levels is then a split of the ranks. `ranks` maps
    each factor's column to the rank of each code, and is learned anew in every fold.
    """

    ranks: dict[int, IntArray] = field(default_factory=dict)

    def trained(self, task: Task) -> Self:
        """A tree with these settings, ranked and grown afresh."""
        ranks = {j: _ranks(task, j, len(old)) for j, old in self.ranks.items()}
        return Learner.trained(replace(self, ranks=ranks), task)

    def inputs(self, x: Matrix) -> Matrix:
        """Ranks in place of codes."""
        x = x.copy()
        for column, ranks in self.ranks.items():
            x[:, column] = ranks[x[:, column].astype(np.intp)]
        return x

    def onto_thresholds(self) -> Self:
        """Let a value that equals a threshold go left, as the rules say, whatever its rounding."""
        thresholds = self.estimator.tree_.threshold
        thresholds += 2 * np.finfo(np.float32).eps * np.maximum(1, np.abs(thresholds))
        return self


def _ranks(task: Task, column: int, n_codes: int) -> IntArray:
    """Each code's rank by mean response; for classes, along their first principal component."""
    codes = task.x[:, column].astype(np.intp)
    weights = np.ones(len(task)) if task.weights is None else task.weights
    centred = task.targets - np.average(task.targets, axis=0, weights=weights)
    sizes = np.bincount(codes, weights, n_codes)[:, None]
    sums = np.column_stack([np.bincount(codes, weights * each, n_codes) for each in centred.T])
    means = sums / np.where(sizes, sizes, 1)
    direction = np.linalg.eigh(means.T @ sums)[1][:, -1]
    scores = means @ direction * np.sign(direction[np.abs(direction).round(9).argmax()])
    return np.argsort(np.argsort(scores.round(12), kind="stable"))


@dataclass(frozen=True, eq=False, repr=False)
class TreeModel(LearnerModel):
    """A tree that has not been grown yet."""

    complexity: float | str
    min_leaf: int
    max_depth: int | None

    folds = 10
    splits_on_inputs = True
    response_type = np.float64

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(min_leaf=self.min_leaf)
        check_counts(max_depth=self.max_depth, optional=True)
        if isinstance(self.complexity, str):
            check_choice("complexity", self.complexity, ("cv", "1se"))
        else:
            check_positive("complexity", self.complexity, or_zero=True)

    @property
    def settings(self) -> dict[str, str]:
        """The options that the call line shows."""
        leaf = None if self.min_leaf == 5 else self.min_leaf
        return self._given(complexity=self.complexity, min_leaf=leaf, max_depth=self.max_depth)

    def levels_per_column(self, n_levels: int) -> int:
        """A factor is one column of codes."""
        return n_levels

    def fit(self) -> "TreeFit":
        """Grow the tree, and prune it."""
        task = self.task()
        is_tuned = isinstance(self.complexity, str)
        shares = COMPLEXITIES if is_tuned else np.array([self.complexity], float)
        means = np.average(task.targets, axis=0, weights=task.weights)
        impurity = np.average((task.targets - means) ** 2, axis=0, weights=task.weights).sum()
        with progress_bar("Growing", 2, enabled=self.progress) as tick:
            held, predictions, leaves = self._validate(task, shares * impurity)
            tick()
            judged = task.take(held)
            loss, se = np.transpose([judged.mean_and_se(judged.losses(p)) for p in predictions])
            slack = se[loss.argmin()] if self.complexity == "1se" else 1e-12
            best = int(np.argmax(loss <= loss.min() + slack))
            learner = self._learner(shares[best] * impurity).trained(task).onto_thresholds()
        index = pd.Index(shares, name="complexity")
        tuning = tuning_table(self, index, error=loss).assign(leaves=leaves) if is_tuned else None
        chosen = {
            "complexity": float(shares[best]),
            "leaves": int(learner.estimator.get_n_leaves()),
            "depth": int(learner.estimator.get_depth()),
        }
        unseen = task.pooled([(held, predictions[best])])
        return TreeFit(self, "Decision tree", learner, unseen, chosen, tuning)

    def _validate(self, task: Task, alphas: Array) -> tuple[IntArray, Array, Array]:
        """The held-out rows and, at each price, their predictions and the trees' mean size."""
        trials = self.trials(self._learner(0.0), task)
        predictions, sizes = [], []
        for grown, held in trials:
            stops, leaves = pruned(grown.estimator, alphas, grown.inputs(task.x[held]))
            predictions.append(grown.estimator.tree_.value[stops, 0])
            sizes.append(leaves)
        rows = np.concatenate([held for _, held in trials])
        return rows, np.concatenate(predictions, axis=1), np.mean(sizes, axis=0)

    def _learner(self, alpha: float) -> RankedTree:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        estimator = (DecisionTreeClassifier if self.n_classes else DecisionTreeRegressor)(
            min_samples_leaf=self.min_leaf,
            max_depth=self.max_depth,
            ccp_alpha=alpha,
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

    def rules(self, depth: int | None = None) -> Report:
        """The rules, down to a `depth`, in the data's units and level names.

        The children of node `j` are `2j` and `2j + 1`. `.frame` has each node's `depth`, `rule`,
        `threshold`, `rows`, `prediction`, for classes its `probability`, and `leaf`.
        """
        check_counts(depth=depth, optional=True)
        nodes = rules.nodes(self.model, self.estimator.tree_, self.learner.ranks, depth)
        return Report([rules.printed(nodes)], nodes.copy)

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
        return tree_plot(nodes, rules.outcomes(nodes), self.model.response.label, ax)

    def _depth_of(self, most_nodes: int) -> int:
        """The greatest depth down to which there are no more than so many nodes."""
        counts = np.bincount(self.estimator.tree_.compute_node_depths() - 1).cumsum()
        return max(1, int((counts <= most_nodes).sum()) - 1)

    def _summary_blocks(self) -> list[Block]:
        return [*super()._summary_blocks(), *self.rules(self._depth_of(_NODES_IN_SUMMARY)).blocks]
