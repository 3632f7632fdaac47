"""A grown tree's subtrees at every strength of pruning.

scikit-learn grows a tree again for each `ccp_alpha`, and prunes it in time that grows with the
square of its size. Here the same subtrees are read off one grown tree. At a cost `alpha` for each
leaf, a node stays split when its best subtree costs less than the node would as a leaf (Breiman et
al., 1984).
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from formulae.backends.learners.levels import level_means, principal_axis
from formulae.backends.learners.task import Learner, Matrix, Task
from formulae.numerics.arrays import Array, BoolArray, IntArray

TIE = 1e-10  # a split that only just earns its cost is pruned, however the sums round


def pruned(estimator: Any, alphas: Array) -> tuple[IntArray, IntArray]:
    """For each `alpha`: where the rows of each node stop in the subtree, and its number of leaves.

    A node of the subtree stops at itself, and one that was cut off at the leaf above it.
    """
    tree = estimator.tree_
    is_split, leaves = _splits_kept(tree, alphas)
    stops = np.zeros(is_split.shape, np.int32)
    parents = np.array([0])
    while (parents := parents[tree.children_left[parents] >= 0]).size:
        descends = is_split[parents] & (stops[parents] == parents[:, None])
        children = tree.children_left[parents], tree.children_right[parents]
        for side in children:
            stops[side] = np.where(descends, side[:, None], stops[parents])
        parents = np.concatenate(children)
    return stops.T, leaves


def alpha_for(estimator: Any, leaves: int) -> float:
    """An `alpha` that leaves the largest subtree with at most so many leaves."""
    ceiling = 2 * float(estimator.tree_.impurity[0])
    alphas = np.append(0, ceiling * np.geomspace(1e-12, 1, 15))
    for _ in range(8):
        first = int(np.argmax(_splits_kept(estimator.tree_, alphas)[1] <= leaves))
        alphas = np.linspace(alphas[max(first - 1, 0)], alphas[first], 16)
    # On the very edge, rounding would decide between two subtrees.
    return float(alphas[-1] * (1 + 1e-6))


def _splits_kept(tree: Any, alphas: Array) -> tuple[BoolArray, IntArray]:
    left = tree.children_left
    right = tree.children_right
    depths = tree.compute_node_depths()
    risk = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    cost = risk[:, None] + alphas
    leaves = np.ones(cost.shape, np.int32)
    for depth in range(tree.max_depth, 0, -1):
        nodes = np.flatnonzero((depths == depth) & (left >= 0))
        below = cost[left[nodes]] + cost[right[nodes]]
        is_worthwhile = below < cost[nodes] * (1 - TIE)
        leaves[nodes] = np.where(is_worthwhile, leaves[left[nodes]] + leaves[right[nodes]], 1)
        cost[nodes] = np.where(is_worthwhile, below, cost[nodes])
    return leaves > 1, leaves[0]


@dataclass(frozen=True, eq=False)
class RankedTree(Learner):
    """A tree that sees each factor's levels ranked by their mean response.

    The best split of the root into two sets of levels is then a split of the ranks. `ranks` maps
    each factor's column to the rank of each code, and is learned anew in every fold.

    The estimator is never pruned. `stops` has, for each of its nodes, the node of the pruned tree
    at which its rows stop.
    """

    ranks: dict[int, IntArray] = field(default_factory=dict)
    stops: IntArray = field(default_factory=lambda: np.zeros(0, np.intp))
    complexity: float = 0.0

    def trained(self, task: Task) -> Self:
        """A tree with these settings, ranked and grown afresh, to be `pruned`."""
        ranks = {j: _ranks(task, j, len(old)) for j, old in self.ranks.items()}
        return Learner.trained(replace(self, ranks=ranks), task)

    @property
    def impurity(self) -> float:
        """That of the root."""
        return float(self.estimator.tree_.impurity[0])

    @property
    def depths(self) -> IntArray:
        """The depth of each node of the pruned tree."""
        is_kept = self.stops == np.arange(len(self.stops))
        return self.estimator.tree_.compute_node_depths()[is_kept] - 1  # type: ignore[no-any-return]

    def pruned(self, complexity: float) -> Self:
        """The subtree in which each leaf earns a share of the root's impurity."""
        stops = pruned(self.estimator, np.array([complexity * self.impurity]))[0][0]
        return replace(self, stops=stops, complexity=complexity)

    def leaves_of(self, x: Matrix) -> IntArray:
        """Each row's leaf in the unpruned tree."""
        return self.estimator.apply(self.inputs(x), check_input=False)  # type: ignore[no-any-return]

    def predict(self, x: Matrix) -> Array:
        """The prediction of the pruned tree."""
        return self.estimator.tree_.value[self.stops[self.leaves_of(x)], 0]  # type: ignore[no-any-return]

    def exported(self, task: Task) -> Any:
        """The pruned tree as scikit-learn's, which has to be grown again."""
        from sklearn.base import clone

        alpha = self.complexity * self.impurity * (1 + TIE)
        unfitted = clone(self.estimator).set_params(ccp_alpha=alpha)
        return unfitted.fit(self.inputs(task.x), task.y, task.weights)

    def inputs(self, x: Matrix) -> Matrix:
        """Ranks in place of codes."""
        x = x.copy()
        for column, ranks in self.ranks.items():
            x[:, column] = ranks[x[:, column].astype(np.intp)]
        return x


def _ranks(task: Task, column: int, n_codes: int) -> IntArray:
    """Each code's rank by mean response; for classes, along their first principal component."""
    scores = level_means(task, column, n_codes, principal_axis(task, column, n_codes))
    return np.argsort(np.argsort(scores.round(12), kind="stable"))
