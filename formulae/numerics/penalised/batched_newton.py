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
from formulae.numerics.penalised.active_set import Penalty, gains, minimise_each, products_with
from formulae.numerics.penalised.hessian import Hessian
from formulae.numerics.penalised.paths import PenalisedProblem
from formulae.numerics.penalised.strong_set import StrongSets

_TOLERANCE = 1e-6  # a step that gains a smaller share of the deviance is the last
_SLOW = 0.01  # a step that gains over this share of what the one before did calls for a new X'WX
_SPARE_COLUMNS = 25  # on a strong set, besides those in the model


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
        self.unit = Penalty.stacked(problem.scalings, problem.l1_ratio)
        self._screen()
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
            gained = self._propose(size)
            self.stale[pending] |= (gained > _SLOW * before)[pending]
            before = gained
            pending = np.flatnonzero(gained > self._thresholds)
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

    def _screen(self) -> None:
        self.strong = StrongSets.screen(
            self.hessians, self.centres, self.slopes, self.unit, _SPARE_COLUMNS
        )
        self.strong_unit = self.unit[self.strong.places]

    def _propose(self, size: float) -> Array:
        """Minimise each set's model, and return what that gains."""
        if self.strong.violate_kkt(self.slopes, size, self.unit):
            self._refresh(np.arange(len(self.folds)), roughly=True)
        places = self.strong.places
        hessians = self.strong.hessians
        penalty = self.strong_unit * size
        centres = self.centres[places]
        linear = self.slopes[places] + products_with(hessians, centres)
        found = minimise_each(hessians, linear, penalty, self.proposals[places])
        self.proposals = np.zeros_like(self.proposals)
        self.proposals[places] = found
        return gains(hessians, penalty, found - centres)

    def _move(self, sets: IntArray, size: float) -> None:
        """Move centres to the proposals, or only part of the way if that makes things worse."""
        places = self.strong.places
        penalty = self.strong_unit * size
        for _ in range(MAX_HALVINGS):
            ahead = self.proposals[sets]
            deviances, slopes = self.problem.score(ahead, self.folds[sets])
            changes = (penalty(self.proposals[places]) - penalty(self.centres[places]))[sets]
            better = deviances + 2 * changes <= (1 + 1e-12) * self.deviances[sets]
            moved = sets[better]
            sets = sets[~better]
            self.centres[moved] = ahead[better]
            self.deviances[moved] = deviances[better]
            self.slopes[moved] = slopes[better]
            if not len(sets):
                return
            self.proposals[sets] = (ahead[~better] + self.centres[sets]) / 2
            self.stale[sets] = True

    def _refresh(self, sets: IntArray, *, roughly: bool) -> None:
        fresh = self.problem.hessians(self.centres[sets], self.folds[sets], roughly)
        for each, hessian in zip(sets.tolist(), fresh, strict=True):
            self.hessians[each] = hessian
        self.stale[sets] = False
        self._screen()
