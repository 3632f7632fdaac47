"""The tree of subsets, whose level d decides whether the d-th term is in or out.

All the nodes of a level have the same columns left to decide, so thousands of them are worked on
as one array. A node holds the triangular factor of those columns and the response, given the terms
that it has taken. Taking a term slices the factor, and leaving it out triangularises the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.linear.submodels import ReducedRegression, joined, upper_factor


@dataclass(frozen=True, eq=False)
class Nodes:
    """Nodes at one `depth`, with the terms that each has `taken` and the rank of those terms.

    A term is `barred` once a term that it needs has been left out.
    """

    depth: int
    triangles: Array
    taken: BoolArray
    barred: BoolArray
    sizes: IntArray

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, which: slice | BoolArray | IntArray) -> "Nodes":
        parts = (self.triangles, self.taken, self.barred, self.sizes)
        return Nodes(self.depth, *(part[which] for part in parts))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Tree:
    """Terms in the order of their levels, and a regression with its columns in that order.

    `order` gives each level's term, and `needs[a, b]` says that level a needs the earlier level b.
    A term adds between `least` and `widths` to the rank, according to what else is taken.
    """

    regression: ReducedRegression
    order: IntArray
    widths: IntArray
    least: IntArray
    needs: BoolArray

    @classmethod
    def of(
        cls, regression: ReducedRegression, groups: Sequence[IntArray], needs: BoolArray
    ) -> "Tree":
        """The tree of terms with these groups of columns."""
        everything = joined(groups)
        widths = np.array([len(group) for group in groups], int)
        rank = regression.fitted(everything)[0].rank
        least = np.zeros(len(groups), int)
        if len(everything) < 2 * rank:  # among more columns, hardly any term is indispensable
            least[:] = [rank - left for left, _ in regression.removals(everything, groups)]
        order = _strongest_first(regression, groups, needs, (least < widths) | (widths > 16))
        arranged = regression.select(joined([groups[term] for term in order]))
        return cls(arranged, order, widths[order], least[order], needs[np.ix_(order, order)])

    @cached_property
    def starts(self) -> IntArray:
        """The first column of each level, and last the number of columns."""
        return np.concatenate(([0], np.cumsum(self.widths)))

    @cached_property
    def reachable(self) -> BoolArray:
        """Whether the terms from each level on might add 0, 1, 2 ... to the rank."""
        table = np.zeros((len(self.order) + 1, self.starts[-1] + 1), bool)
        table[:, 0] = True
        for level in reversed(range(len(self.order))):
            for added in {0, *range(self.least[level], self.widths[level] + 1)}:
                table[level, added:] |= table[level + 1, : table.shape[1] - added]
        return table

    def root(self) -> Nodes:
        """The node at which nothing is decided."""
        nothing = np.zeros((1, len(self.order)), bool)
        triangles = upper_factor(self.regression.matrix[None])
        return Nodes(0, triangles, nothing, nothing, np.zeros(1, int))

    def children(self, nodes: Nodes, largest: int) -> Nodes:
        """The nodes that take the next term, if they can within `largest`, and that leave it."""
        level = nodes.depth
        width = self.widths[nodes.depth]
        takers = nodes[~nodes.barred[:, level] & (nodes.sizes + self.least[level] <= largest)]
        takers.taken[:, level] = True
        without = upper_factor(nodes.triangles[:, :, width:])
        triangles = np.zeros((len(takers) + len(nodes), *without.shape[1:]))
        reduced, gains = self._take(takers)
        triangles[: len(takers), : reduced.shape[1]] = reduced
        triangles[len(takers) :] = without
        sizes = np.concatenate((takers.sizes + gains, nodes.sizes))
        taken = np.concatenate((takers.taken, nodes.taken))
        barred = np.concatenate((takers.barred, nodes.barred | self.needs[:, level]))
        both = Nodes(level + 1, triangles, taken, barred, sizes)
        return both if sizes.max() <= largest else both[sizes <= largest]

    def _take(self, nodes: Nodes) -> tuple[Array, IntArray]:
        """The triangles given the next term, and what it adds to each node's rank."""
        level = nodes.depth
        triangles = nodes.triangles
        width = self.widths[level]
        if self.least[level] == width:
            return triangles[:, width:, width:], np.full(len(nodes), width)
        gains = np.zeros(len(nodes), int)
        for floor in self.regression.floors[self.starts[level] : self.starts[level + 1]]:
            is_new = np.abs(triangles[:, 0, 0]) > floor
            triangles[is_new, 0] = 0
            triangles = upper_factor(triangles[:, :, 1:])
            gains += is_new
        return triangles, gains


def _strongest_first(
    regression: ReducedRegression, groups: Sequence[IntArray], needs: BoolArray, costly: BoolArray
) -> IntArray:
    """The order of a forward selection, since leaving out a strong term soon ends a branch.

    Wide and aliased terms, which `costly` marks, go before that: the bounds are slow or weak
    until they are decided.
    """
    urgent = costly | needs[costly].any(axis=0)
    waiting = np.ones(len(groups), bool)
    order = list[int]()
    unmet = needs.sum(axis=1)
    while waiting.any():
        ready = np.flatnonzero(waiting & (unmet == 0))
        chosen = ready
        if regression.rss > regression.noise:  # after a perfect fit, any order is as good
            own = [groups[term] for term in ready.tolist()]
            ranks, squares = np.array(list(regression.additions(own))).T
            gains = (regression.rss - squares) / np.maximum(ranks, 1)
            chosen = ready[np.lexsort((-gains, ~urgent[ready]))[:1]]
            regression = regression.given(groups[int(chosen[0])])[1]
        order += chosen.tolist()
        waiting[chosen] = False
        unmet -= needs[:, chosen].sum(axis=1)
    return np.array(order, int)
