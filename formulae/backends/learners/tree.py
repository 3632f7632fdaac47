"""One decision tree, pruned by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from formulae.backends.inputs import in_memory, settle_counts
from formulae.backends.learners import rules
from formulae.backends.learners.fit import LearnerFit, tuning_table
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.pruning import cut_back, price_for, pruned
from formulae.backends.learners.task import Learner, Matrix, Task, Trial
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.sample import prepare
from formulae.errors import check_choice, check_positive, whole_number
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.blas import in_parallel
from formulae.report import Block, Report
from formulae.report.plots.trees import tree_plot
from formulae.report.progress import counted_off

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
    leaves: int | None = None,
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
    leaves : int, optional
        In place of `complexity`: prune to the largest subtree with at most so many leaves.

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
    return TreeModel("tree", sample, seed, progress, complexity, leaves, min_leaf, max_depth)


@dataclass(frozen=True, eq=False)
class RankedTree(Learner):
    """A tree that sees each factor's levels ranked by their mean response.

    The best split of the root into two sets of levels is then a split of the ranks. `ranks` maps
    each factor's column to the rank of each code, and is learned anew in every fold.
    """

    ranks: dict[int, IntArray] = field(default_factory=dict)

    def trained(self, task: Task) -> Self:
        """A tree with these settings: ranked, grown and pruned afresh."""
        from sklearn.base import clone

        ranks = {j: _ranks(task, j, len(old)) for j, old in self.ranks.items()}
        alpha, unpruned = self.estimator.ccp_alpha, clone(self.estimator).set_params(ccp_alpha=0.0)
        grown = Learner.trained(replace(self, estimator=unpruned, ranks=ranks), task)
        return grown.pruned(alpha) if alpha else grown

    def pruned(self, alpha: float) -> Self:
        """The subtree that is best at a price for each leaf."""
        return replace(self, estimator=cut_back(self.estimator, alpha))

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
    leaves: int | None
    min_leaf: int
    max_depth: int | None

    folds = 10
    splits_on_inputs = True
    response_type = np.float64

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, "min_leaf", optional=("leaves", "max_depth"))
        if self.leaves is not None and self.complexity != "cv":
            raise ValueError("leaves= and complexity= both set the tree's size. Give one.")
        if isinstance(self.complexity, str):
            check_choice("complexity", self.complexity, ("cv", "1se"))
        else:
            check_positive("complexity", self.complexity, or_zero=True)

    @property
    def settings(self) -> dict[str, str]:
        """The options that the call line shows."""
        return self._changed(tree)

    def levels_per_column(self, n_levels: int) -> int:
        """A factor is one column of codes."""
        return n_levels

    def fit(self) -> "TreeFit":
        """Grow the tree, and prune it."""
        task = self.task()
        whole, trials = self._grown(task)
        impurity = float(whole.estimator.tree_.impurity[0])
        is_tuned = isinstance(self.complexity, str) and self.leaves is None
        if self.leaves is not None:
            shares = np.array([price_for(whole.estimator, self.leaves) / (impurity or 1)])
        else:
            shares = COMPLEXITIES if is_tuned else np.array([self.complexity], float)
        held, predictions, leaves = _validate(trials, task, shares * impurity)
        judged = task.take(held)
        loss, se = np.transpose([judged.mean_and_se(judged.losses(p)) for p in predictions])
        slack = se[loss.argmin()] if self.complexity == "1se" else 1e-12
        best = int(np.argmax(loss <= loss.min() + slack))
        learner = whole.pruned(shares[best] * impurity).onto_thresholds()
        index = pd.Index(shares, name="complexity")
        tuning = tuning_table(self, index, error=loss).assign(leaves=leaves) if is_tuned else None
        chosen = {
            "complexity": float(shares[best]),
            "leaves": int(learner.estimator.get_n_leaves()),
            "depth": int(learner.estimator.get_depth()),
        }
        unseen = task.pooled([(held, predictions[best])])
        return TreeFit(self, "Decision tree", learner, unseen, chosen, tuning)

    def _grown(self, task: Task) -> tuple[RankedTree, list[Trial]]:
        """The unpruned tree of all the rows, and one without each held-out part."""
        splits = task.splits(self.folds)
        parts = [task, *(task.without(held) for held in splits)]
        grown = in_parallel(self._learner().trained, parts, len(task))
        whole, *others = counted_off(grown, "Growing", len(parts), enabled=self.progress)
        return whole, list(zip(others, splits, strict=True))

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


def _validate(trials: list[Trial], task: Task, alphas: Array) -> tuple[IntArray, Array, Array]:
    """The held-out rows and, at each price, their predictions and the trees' mean size."""
    predictions, sizes = [], []
    for grown, held in trials:
        stops, leaves = pruned(grown.estimator, alphas, grown.inputs(task.x[held]))
        predictions.append(grown.estimator.tree_.value[stops, 0])
        sizes.append(leaves)
    rows = np.concatenate([held for _, held in trials])
    return rows, np.concatenate(predictions, axis=1), np.mean(sizes, axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class TreeFit(LearnerFit):
    """A pruned tree."""

    learner: RankedTree

    def rules(self, depth: int | None = None) -> Report:
        """The rules, down to a `depth`, in the data's units and level names.

        The children of node `j` are `2j` and `2j + 1`. `.frame` has each node's `depth`, `rule`,
        `threshold`, `rows`, `prediction`, for classes its `probability`, and `leaf`.
        """
        depth = None if depth is None else whole_number("depth", depth)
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
