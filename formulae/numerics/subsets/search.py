"""Branch and bound over the tree of subsets, after Furnival and Wilson (1974).

A node is abandoned when, for every size, a bound on its descendants' residual sum of squares is no
better than the best subset known. Before the search, a probe goes down the tree with a random
sample of each level. It finds good subsets to prune by, and estimates the size of the tree as Knuth
(1975) does, so that a hopeless search is refused at the start.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.linear.submodels import ReducedRegression
from formulae.numerics.subsets.bounds import max_gains, min_losses
from formulae.numerics.subsets.tree import Nodes, Tree

_BATCH_VALUES = 250_000  # in the triangles of one batch of nodes, which then stay in the cache
_SAMPLED_NODES = 64
_CHEAP_NODE = 2e-3  # nominal seconds; with costlier nodes, more probes would delay a refusal
_OVERRUN = 3  # how many budgets a search may take when the probe estimated that one would do


class TooLongError(Exception):
    """The search would outlast its budget."""


@dataclass(frozen=True, eq=False)
class Incumbents:
    """The least residual sum of squares found for each size, and the terms `taken` for it."""

    rss: Array
    taken: BoolArray

    def update(self, sizes: IntArray, rss: Array, terms: Callable[[int, int], BoolArray]) -> None:
        """Keep the best of a table of subsets. `terms` gives those of one row and column."""
        fits = sizes < len(self.rss)
        # Of subsets that differ only by rounding, the first found stands.
        better = np.argwhere(fits & (rss < self.rss[sizes * fits] * (1 - 1e-12)))
        better = better[np.argsort(rss[tuple(better.T)], kind="stable")]
        firsts = np.unique(sizes[tuple(better.T)], return_index=True)[1]
        for row, column in better[firsts]:
            size = sizes[row, column]
            self.rss[size] = rss[row, column]
            self.taken[size] = terms(row, column)


def search(
    regression: ReducedRegression,
    groups: Sequence[IntArray],
    needs: BoolArray,
    largest: int,
    budget: float,
    tick: Callable[[], None],
) -> Incumbents:
    """The best subset of each size up to `largest`; an infinite `rss` where there is none.

    Each term has a group of columns, and `needs[a, b]` says that term a comes only with term b.
    `budget` is in nominal seconds, which are counted from the work and not read from a clock.
    """
    tree = Tree.of(regression, groups, needs)
    best = Incumbents(np.full(largest + 1, np.inf), np.zeros((largest + 1, len(tree.order)), bool))
    rng = np.random.default_rng(0)
    # The first probe has poor incumbents to prune by, and may overstate the work.
    attempts = 3 if _cost(tree.root()) < _CHEAP_NODE else 1
    if not any(_fits_budget(tree, best, rng, budget) for _ in range(attempts)):
        raise TooLongError
    pending = [tree.root()]
    spent = 0.0
    while pending:
        nodes = pending.pop()
        spent += _cost(nodes)
        if spent > _OVERRUN * budget:
            raise TooLongError
        if len(nodes := _prune(tree, nodes, best)):
            nodes = tree.children(nodes, largest)
            step = max(1, _BATCH_VALUES // nodes.triangles[0].size)
            pending += [nodes[at : at + step] for at in reversed(range(0, len(nodes), step))]
        tick()
    return Incumbents(best.rss, best.taken[:, np.argsort(tree.order)])


def _cost(nodes: Nodes) -> float:
    """The nominal seconds that it takes to bound and branch some nodes."""
    height, width = map(int, nodes.triangles.shape[1:])
    return len(nodes) * (1e-6 + height * width * (1.5e-8 + 4e-11 * height))


def _fits_budget(tree: Tree, best: Incumbents, rng: np.random.Generator, budget: float) -> bool:
    """Whether the search seems to fit in the budget."""
    nodes = tree.root()
    stands_for = 1.0
    spent = 0.0
    while (spent := spent + stands_for * _cost(nodes)) <= budget:
        if not len(nodes := _prune(tree, nodes, best)):
            return True
        max_nodes = min(_SAMPLED_NODES, max(4, _BATCH_VALUES // nodes.triangles[0].size))
        if len(nodes) > max_nodes:
            stands_for *= len(nodes) / max_nodes
            nodes = nodes[rng.choice(len(nodes), max_nodes, replace=False)]
        nodes = tree.children(nodes, len(best.rss) - 1)
    return False


def _prune(tree: Tree, nodes: Nodes, best: Incumbents) -> Nodes:
    """Record the subsets that some nodes show, and keep the nodes that may hide better ones."""
    depth = nodes.depth
    largest = len(best.rss) - 1
    width = nodes.triangles.shape[2] - 1
    tails = np.zeros((len(nodes), width + 1))  # the RSS after 0, 1, 2 ... more columns
    squares = nodes.triangles[:, ::-1, -1] ** 2
    tails[:, : squares.shape[1]] = np.cumsum(squares, axis=1)[:, ::-1]
    np.maximum(tails, tree.regression.noise, out=tails)
    _update_with_runs(tree, nodes, tails, best)
    if depth == len(tree.order):
        return nodes[:0]

    widths = tree.widths[depth:]
    is_needed = tree.needs[:, depth:].any(axis=0)
    is_open = np.ones(len(nodes), bool)
    if np.all((tree.least[depth:] >= np.maximum(widths, 1)) | ((widths <= 1) & ~is_needed)):
        # No term comes cheap, so a node with room for one column has only those subsets left.
        _update_with_singles(tree, nodes[nodes.sizes == largest - 1], best)
        is_open = nodes.sizes < largest - 1

    added = np.flatnonzero(tree.reachable[depth])[1:]
    to_beat = np.append(best.rss, 0)[np.minimum(nodes.sizes[:, None] + added, largest + 1)]
    room = to_beat * (1 - 1e-12) - tails[:, -1:]
    is_open &= (room > 0).any(axis=1)
    if width and len(full := np.flatnonzero(is_open & (nodes.sizes == largest - 2))):
        least = tails[full, :1] - max_gains(nodes.triangles[full], _usable(tree, nodes[full]))
        is_open[full] = (least < best.rss[-2:]).any(axis=1)
    nodes = nodes[is_open]
    room = room[is_open]
    if width and len(nodes):
        losses = min_losses(nodes.triangles, np.repeat(nodes.barred[:, depth:], widths, axis=1))
        if np.any(tree.least[depth:] < widths):  # a subset may have more columns than rank
            losses = np.minimum.accumulate(losses, axis=1)
        return nodes[(losses[:, width - added] < room).any(axis=1)]
    return nodes


def _usable(tree: Tree, nodes: Nodes) -> BoolArray:
    """The columns that are neither barred nor aliased with a node's own terms."""
    columns = nodes.triangles[:, :, :-1]
    depth = nodes.depth
    floors = tree.regression.floors[tree.starts[depth] :]
    is_barred = np.repeat(nodes.barred[:, depth:], tree.widths[depth:], axis=1)
    return np.asarray((np.einsum("nij,nij->nj", columns, columns) > floors**2) & ~is_barred)


def _update_with_runs(tree: Tree, nodes: Nodes, tails: Array, best: Incumbents) -> None:
    """Try each node's own terms with the next 0, 1, 2 ... terms, whose fits its triangle has."""
    depth = nodes.depth
    stops = nodes.barred[:, depth:] | (tree.least < tree.widths)[depth:]
    added = tree.starts[depth:] - tree.starts[depth]
    rss = tails[:, added]
    rss[:, 1:][np.logical_or.accumulate(stops, axis=1)] = np.inf
    levels = np.arange(len(tree.order)) - depth

    def terms(node: int, count: int) -> BoolArray:
        return nodes.taken[node] | ((levels >= 0) & (levels < count))  # type: ignore[no-any-return]

    best.update(nodes.sizes[:, None] + added, rss, terms)


def _update_with_singles(tree: Tree, nodes: Nodes, best: Incumbents) -> None:
    """Try each node's own terms with each one-column term that it could take now."""
    if not len(nodes):
        return
    depth = nodes.depth
    levels = depth + np.flatnonzero((tree.widths == 1)[depth:] & ~tree.needs[depth:, depth:].any(1))
    columns = nodes.triangles[:, :, tree.starts[levels] - tree.starts[depth]]
    response = nodes.triangles[:, :, -1]
    squares = np.einsum("nij,nij->nj", columns, columns)
    usable = (squares > tree.regression.floors[tree.starts[levels]] ** 2) & ~nodes.barred[:, levels]
    slopes = np.einsum("nij,ni->nj", columns, response) / np.where(usable, squares, 1)
    resid = response[:, :, None] - columns * slopes[:, None]
    rss = np.maximum(np.einsum("nij,nij->nj", resid, resid), tree.regression.noise)

    def terms(node: int, choice: int) -> BoolArray:
        return nodes.taken[node] | (np.arange(len(tree.order)) == levels[choice])  # type: ignore[no-any-return]

    sizes = np.broadcast_to(nodes.sizes[:, None] + 1, rss.shape)
    best.update(sizes, np.where(usable, rss, np.inf), terms)
