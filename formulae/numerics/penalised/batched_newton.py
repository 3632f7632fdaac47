"""Newton's method for all the training sets at once, as the penalty falls.

A cross-validated path is a thousand fits, far too many to give each its own IRLS. So the sets
advance together and share each pass over the rows; a pass computes only gradients, for as long as
the old `X'WX` still gives good steps; and a fit that has hardly moved needs no pass at all.
Each penalty's first pass is made at the guessed solution, from where one step is usually enough.
"""

from typing import Protocol

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.line_search import MAX_HALVINGS
from formulae.numerics.penalised.active_set import Penalty, gain, minimise
from formulae.numerics.penalised.hessian import Hessian
from formulae.numerics.penalised.paths import PenalisedProblem
from formulae.numerics.penalised.strong_set import StrongSet

_TOLERANCE = 1e-6  # a step that gains a smaller share of the deviance is the last
_SLOW = 0.01  # a step that gains over this share of what the one before did calls for a new X'WX


class PenalisedLikelihood(PenalisedProblem, Protocol):
    """A problem whose derivatives change with the coefficients."""

    def score(self, coefs: Array, folds: IntArray) -> tuple[Array, Array]:
        """One pass: each set's deviance at its row of coefficients, and `X'(y - mu)`."""

    def hessians(self, coefs: Array, folds: IntArray, roughly: bool = False) -> list[Hessian]:
        """One pass: each set's `X'WX` at its row of coefficients."""


class BatchedNewton:
    """Every training set's quadratic model, taken at its centre, and a proposal for its minimum."""

    def __init__(self, problem: PenalisedLikelihood, starts: Array) -> None:
        self.problem = problem
        self.folds = problem.table.left_out
        self.centres = starts.copy()
        self.proposals = self.centres.copy()
        self.deviances, self.slopes = problem.score(self.centres, self.folds)
        self.hessians = problem.hessians(self.centres, self.folds, roughly=True)
        self.strong_sets: dict[int, StrongSet] = {}
        self.unit_penalties = [scaling.penalty(1, problem.l1_ratio) for scaling in problem.scalings]
        self.lasso, self.ridge = np.stack([(x.lasso, x.ridge) for x in self.unit_penalties], axis=1)
        self.stale = np.zeros(len(self.folds), bool)
        self.floor = 1e-3 * problem.null.deviance

    def solve_at(self, size: float, guesses: Array) -> bool:
        """Make the proposals the solutions at a penalty, and say whether that worked."""
        pending = np.arange(len(self.folds))
        self.proposals = guesses
        before = np.full(len(self.folds), np.inf)
        distances = (guesses - self.centres) ** 2 @ self.hessians[0].diagonal
        if len(far := pending[distances > self._thresholds]):
            self._move(far, size)
        for iteration in range(MAX_ITERATIONS):
            gains = np.array([self._propose(each, size) for each in pending.tolist()])
            self.stale[pending] |= gains > _SLOW * before[pending]
            before[pending] = gains
            pending = pending[gains > self._thresholds[pending]]
            if not len(pending):
                return True
            self._move(pending, size)
            if self.stale[pending].any():
                self._refresh(np.union1d(0, pending), roughly=iteration < 2)
        return False

    @property
    def _thresholds(self) -> Array:
        """The gain below which each set's step is its last."""
        return _TOLERANCE * (self.deviances + self.floor)

    def _propose(self, each: int, size: float) -> float:
        """Minimise a set's model, and return what that gains."""
        centre = self.centres[each]
        slope = self.slopes[each]
        strong_set = self.strong_sets.get(each)
        unit = self.unit_penalties[each]
        if strong_set is None or strong_set.violates_kkt(slope, size, unit):
            whole = self.hessians[each]
            share = self.problem.l1_ratio
            strong_set = StrongSet.screen(whole, centre, slope, unit.units, share)
            self.strong_sets[each] = strong_set
        columns = strong_set.columns
        hessian = strong_set.hessian
        own = Penalty(size * unit.lasso[columns], size * unit.ridge[columns], unit.units[columns])
        linear = slope[columns] + hessian.times(centre[columns])
        found = minimise(hessian, linear, own, self.proposals[each, columns])
        self.proposals[each] = 0
        self.proposals[each, columns] = found
        return gain(hessian, own, found - centre[columns])

    def _move(self, sets: IntArray, size: float) -> None:
        """Move centres to the proposals, or only part of the way if that makes things worse."""
        for _ in range(MAX_HALVINGS):
            ahead = self.proposals[sets]
            behind = self.centres[sets]
            deviances, slopes = self.problem.score(ahead, self.folds[sets])
            changes = size * self._penalty_changes(sets, ahead, behind)
            better = deviances + 2 * changes <= (1 + 1e-12) * self.deviances[sets]
            moved = sets[better]
            sets = sets[~better]
            self.centres[moved] = ahead[better]
            self.deviances[moved] = deviances[better]
            self.slopes[moved] = slopes[better]
            if not len(sets):
                return
            self.proposals[sets] = (ahead[~better] + behind[~better]) / 2
            self.stale[sets] = True

    def _penalty_changes(self, sets: IntArray, ahead: Array, behind: Array) -> Array:
        """What each set's move adds to a penalty of size 1."""
        moved = np.flatnonzero((ahead != behind).any(axis=0))
        new = ahead[:, moved]
        old = behind[:, moved]
        own = (sets[:, None], moved)
        parts = self.lasso[own] * (abs(new) - abs(old)) + self.ridge[own] * (new**2 - old**2) / 2
        return np.asarray(parts.sum(axis=1))

    def _refresh(self, sets: IntArray, *, roughly: bool) -> None:
        fresh = self.problem.hessians(self.centres[sets], self.folds[sets], roughly)
        for each, hessian in zip(sets.tolist(), fresh, strict=True):
            self.hessians[each] = hessian
            self.strong_sets.pop(each, None)
        self.stale[sets] = False
