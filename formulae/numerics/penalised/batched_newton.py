"""Newton's method for all the training sets at once, as the penalty falls.

A cross-validated path is a thousand fits, far too many to give each its own IRLS. So the sets
advance together and share each pass over the rows; a pass computes only gradients, for as long as
the old `X'WX` still gives good steps; and a fit that has hardly moved needs no pass at all.
Each penalty's first pass is made at the guessed solution, from where one step is usually enough.
"""

from typing import TYPE_CHECKING

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.line_search import MAX_HALVINGS
from formulae.numerics.penalised.active_set import Penalty, gain, minimise
from formulae.numerics.penalised.strong_set import StrongSet

if TYPE_CHECKING:
    from formulae.numerics.penalised.likelihood import Likelihood

_SETTLED = 1e-6  # a step that gains a smaller share of the deviance is the last
_SLOW = 0.01  # a step that gains over this share of what the one before did calls for a new X'WX


class BatchedNewton:
    """Every training set's quadratic model, taken at its anchor, and a proposal for its minimum."""

    def __init__(self, problem: "Likelihood", starts: Array) -> None:
        self.problem = problem
        self.folds = problem.table.left_out
        self.anchors = starts.copy()
        self.proposals = self.anchors.copy()
        self.deviances, self.slopes = problem.score(self.anchors, self.folds)
        self.curvatures = problem.curvatures(self.anchors, self.folds, roughly=True)
        self.shortlists: dict[int, StrongSet] = {}
        self.unit_penalties = [scaling.penalty(1, problem.l1_ratio) for scaling in problem.scalings]
        self.lasso, self.ridge = np.stack([(x.lasso, x.ridge) for x in self.unit_penalties], axis=1)
        self.stale = np.zeros(len(self.folds), bool)
        self.floor = 1e-3 * problem.null.deviance

    def settle(self, size: float, guesses: Array) -> bool:
        """Make the proposals the solutions at a penalty, and say whether that worked."""
        pending = np.arange(len(self.folds))
        self.proposals = guesses
        before = np.full(len(self.folds), np.inf)
        distances = (guesses - self.anchors) ** 2 @ self.curvatures[0].diagonal
        if len(far := pending[distances > self._bearable]):
            self._move(far, size)
        for iteration in range(MAX_ITERATIONS):
            gains = np.array([self._propose(each, size) for each in pending.tolist()])
            self.stale[pending] |= gains > _SLOW * before[pending]
            before[pending] = gains
            pending = pending[gains > self._bearable[pending]]
            if not len(pending):
                return True
            self._move(pending, size)
            if self.stale[pending].any():
                self._refresh(np.union1d(0, pending), roughly=iteration < 2)
        return False

    @property
    def _bearable(self) -> Array:
        """The gain below which each set's step is its last."""
        return _SETTLED * (self.deviances + self.floor)

    def _propose(self, each: int, size: float) -> float:
        """Minimise a set's model, and return what that gains."""
        anchor = self.anchors[each]
        slope = self.slopes[each]
        shortlist = self.shortlists.get(each)
        unit = self.unit_penalties[each]
        if shortlist is None or shortlist.overlooks(slope, size, unit):
            whole = self.curvatures[each]
            share = self.problem.l1_ratio
            shortlist = StrongSet.draw(whole, anchor, slope, unit.units, share)
            self.shortlists[each] = shortlist
        columns = shortlist.columns
        curvature = shortlist.curvature
        own = Penalty(size * unit.lasso[columns], size * unit.ridge[columns], unit.units[columns])
        linear = slope[columns] + curvature.times(anchor[columns])
        found = minimise(curvature, linear, own, self.proposals[each, columns])
        self.proposals[each] = 0
        self.proposals[each, columns] = found
        return gain(curvature, own, found - anchor[columns])

    def _move(self, sets: IntArray, size: float) -> None:
        """Move anchors to the proposals, or only part of the way if that makes things worse."""
        for _ in range(MAX_HALVINGS):
            ahead = self.proposals[sets]
            behind = self.anchors[sets]
            deviances, slopes = self.problem.score(ahead, self.folds[sets])
            charges = size * self._charges(sets, ahead, behind)
            better = deviances + 2 * charges <= (1 + 1e-12) * self.deviances[sets]
            moved = sets[better]
            sets = sets[~better]
            self.anchors[moved] = ahead[better]
            self.deviances[moved] = deviances[better]
            self.slopes[moved] = slopes[better]
            if not len(sets):
                return
            self.proposals[sets] = (ahead[~better] + behind[~better]) / 2
            self.stale[sets] = True

    def _charges(self, sets: IntArray, ahead: Array, behind: Array) -> Array:
        """What each set's move adds to a penalty of size 1."""
        moved = np.flatnonzero((ahead != behind).any(axis=0))
        new = ahead[:, moved]
        old = behind[:, moved]
        own = (sets[:, None], moved)
        parts = self.lasso[own] * (abs(new) - abs(old)) + self.ridge[own] * (new**2 - old**2) / 2
        return np.asarray(parts.sum(axis=1))

    def _refresh(self, sets: IntArray, *, roughly: bool) -> None:
        fresh = self.problem.curvatures(self.anchors[sets], self.folds[sets], roughly)
        for each, curvature in zip(sets.tolist(), fresh, strict=True):
            self.curvatures[each] = curvature
            self.shortlists.pop(each, None)
        self.stale[sets] = False
