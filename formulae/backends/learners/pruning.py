"""A grown tree's subtrees at every strength of pruning.

scikit-learn grows a tree again for each `ccp_alpha`, and prunes it in time that grows with the
square of its size. Here the same subtrees are read off one grown tree. At a price `alpha` for each
leaf, a node stays split when its best subtree costs less than the node would as a leaf (Breiman et
al., 1984).
"""

from typing import Any

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray

TIE = 1e-10  # a split that only just earns its price is pruned, however the sums round


def pruned(estimator: Any, alphas: Array) -> tuple[IntArray, IntArray]:
    """For each price: where the rows of each node stop in the subtree, and its number of leaves.

    A node of the subtree stops at itself, and one that was cut off at the leaf above it.
    """
    tree = estimator.tree_
    is_split, leaves = _splits_kept(tree, alphas)
    stops = np.zeros(is_split.shape, np.int32)
    parents = np.array([0])
    while (parents := parents[tree.children_left[parents] >= 0]).size:
        goes_on = is_split[parents] & (stops[parents] == parents[:, None])
        children = tree.children_left[parents], tree.children_right[parents]
        for side in children:
            stops[side] = np.where(goes_on, side[:, None], stops[parents])
        parents = np.concatenate(children)
    return stops.T, leaves


def price_for(estimator: Any, leaves: int) -> float:
    """A price that leaves the largest subtree with at most so many leaves."""
    ceiling = 2 * float(estimator.tree_.impurity[0])
    prices = np.append(0, ceiling * np.geomspace(1e-12, 1, 15))
    for _ in range(8):
        first = int(np.argmax(_splits_kept(estimator.tree_, prices)[1] <= leaves))
        prices = np.linspace(prices[max(first - 1, 0)], prices[first], 16)
    # On the very edge, rounding would decide between two subtrees.
    return float(prices[-1] * (1 + 1e-6))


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
        pays = below < cost[nodes] * (1 - TIE)
        leaves[nodes] = np.where(pays, leaves[left[nodes]] + leaves[right[nodes]], 1)
        cost[nodes] = np.where(pays, below, cost[nodes])
    return leaves > 1, leaves[0]
