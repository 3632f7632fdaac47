"""The held-out predictions of a grown tree at every strength of pruning.

scikit-learn grows a tree again for each `ccp_alpha`. Here the same subtrees are read off one grown
tree, so that cross-validation costs one tree a fold. At a price `alpha` for each leaf, a node stays
split when its best subtree costs less than the node would as a leaf (Breiman et al., 1984).
"""

from typing import Any

import numpy as np

from formulae.backends.learners.task import Matrix
from formulae.numerics.arrays import Array, BoolArray, IntArray


def pruned(estimator: Any, alphas: Array, x: Matrix) -> tuple[IntArray, IntArray]:
    """For each price: the node at which each row stops, and the number of leaves."""
    is_split, leaves = _splits_kept(estimator.tree_, alphas)
    paths = estimator.decision_path(x)
    # A child is numbered after its parent, so a row stops at its lowest node that is not split.
    beyond = estimator.tree_.node_count
    nodes, starts = paths.indices, paths.indptr[:-1]
    stops = [np.minimum.reduceat(np.where(kept[nodes], beyond, nodes), starts) for kept in is_split]
    return np.array(stops), leaves


def _splits_kept(tree: Any, alphas: Array) -> tuple[BoolArray, IntArray]:
    left, right, depths = tree.children_left, tree.children_right, tree.compute_node_depths()
    risk = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    cost = risk[:, None] + alphas
    leaves = np.ones(cost.shape, np.int32)
    for depth in range(tree.max_depth, 0, -1):
        nodes = np.flatnonzero((depths == depth) & (left >= 0))
        below = cost[left[nodes]] + cost[right[nodes]]
        pays = below < cost[nodes]
        leaves[nodes] = np.where(pays, leaves[left[nodes]] + leaves[right[nodes]], 1)
        cost[nodes] = np.where(pays, below, cost[nodes])
    return np.ascontiguousarray(leaves.T > 1), leaves[0]
