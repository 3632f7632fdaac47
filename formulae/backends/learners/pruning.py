"""A grown tree's subtrees at every strength of pruning.

scikit-learn grows a tree again for each `ccp_alpha`, and prunes it in time that grows with the
square of its size. Here the same subtrees are read off one grown tree. At a price `alpha` for each
leaf, a node stays split when its best subtree costs less than the node would as a leaf (Breiman et
al., 1984).
"""

from copy import copy
from typing import Any

import numpy as np

from formulae.backends.learners.task import Matrix
from formulae.numerics.arrays import Array, BoolArray, IntArray

_NO_CHILD, _NO_SPLIT = -1, -2  # how scikit-learn marks a leaf


def pruned(estimator: Any, alphas: Array, x: Matrix) -> tuple[IntArray, IntArray]:
    """For each price: the node at which each row stops, and the number of leaves."""
    is_split, leaves = _splits_kept(estimator.tree_, alphas)
    paths = estimator.decision_path(x)
    # A child is numbered after its parent, so a row stops at its lowest node that is not split.
    beyond = estimator.tree_.node_count
    nodes, starts = paths.indices, paths.indptr[:-1]
    stops = [np.minimum.reduceat(np.where(kept[nodes], beyond, nodes), starts) for kept in is_split]
    return np.array(stops), leaves


def price_for(estimator: Any, leaves: int) -> float:
    """A price that leaves the largest subtree with at most so many leaves."""
    ceiling = 2 * float(estimator.tree_.impurity[0])
    prices = np.append(0, ceiling * np.geomspace(1e-12, 1, 15))
    for _ in range(8):
        first = int(np.argmax(_splits_kept(estimator.tree_, prices)[1] <= leaves))
        prices = np.linspace(prices[max(first - 1, 0)], prices[first], 16)
    # On the very edge, rounding would decide between two subtrees.
    return float(prices[-1] * (1 + 1e-6))


def cut_back(estimator: Any, alpha: float) -> Any:
    """A copy of a grown estimator, as it would be had it been fitted with this `ccp_alpha`."""
    tree = estimator.tree_
    is_split = _splits_kept(tree, np.array([alpha]))[0][0]
    levels = [np.array([0])]
    while (parents := levels[-1][is_split[levels[-1]]]).size:
        levels.append(np.append(tree.children_left[parents], tree.children_right[parents]))
    kept = np.sort(np.concatenate(levels))
    # The state that it pickles is the one public way to build a tree from its nodes.
    kind, shape, state = tree.__reduce__()
    nodes, ends = state["nodes"][kept], ~is_split[kept]
    for side in ("left_child", "right_child"):
        nodes[side] = np.where(ends, _NO_CHILD, kept.searchsorted(nodes[side]))
    nodes["feature"][ends] = nodes["threshold"][ends] = _NO_SPLIT
    sizes = {"max_depth": len(levels) - 1, "node_count": len(kept)}
    smaller = copy(estimator).set_params(ccp_alpha=alpha)
    smaller.tree_ = kind(*shape)
    smaller.tree_.__setstate__(sizes | {"nodes": nodes, "values": state["values"][kept]})
    return smaller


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
