"""Penalised binomial and Poisson fits, by Newton's method with the penalty kept exact.

A cross-validated path is a thousand fits, far too many to give each its own IRLS. So the training
sets advance together and share each pass over the rows; a pass computes only gradients, for as long
as the old `X'WX` still gives good steps; and a fit that has hardly moved needs no pass at all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.glm.descent import MOST_ITERATIONS, Descent, Step, descend
from formulae.numerics.glm.families import Family
from formulae.numerics.penalised.active_set import (
    EXACT,
    Penalty,
    Scaling,
    degrees_of_freedom,
    extrapolate,
    minimise,
)
from formulae.numerics.penalised.curvature import Curvature
from formulae.numerics.penalised.paths import Null, Solved, Traced
from formulae.numerics.penalised.shortlist import Shortlist
from formulae.numerics.penalised.slabs import Slab
from formulae.numerics.penalised.table import NO_FOLD, Table
from formulae.numerics.rows import Rows

_SETTLED = 1e-6  # along a path, a step that gains a smaller share of the deviance is the last
_SLOW = 0.01  # a step that gains over this share of what the one before did calls for a new X'WX
_MOST_HALVINGS = 60
_ALL_ROWS = np.array([NO_FOLD])


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The problem of a family with its canonical link."""

    table: Table
    scalings: list[Scaling]
    l1_ratio: float
    family: Family

    @property
    def resolution(self) -> float:
        """The share of the null deviance that is too little to pursue with smaller penalties."""
        # The deviance of separated classes falls for ever, with no gain in the predictions.
        return 1e-2 if self.family.name == "binomial" else 1e-8

    def score(self, coefs: Array, folds: IntArray) -> tuple[Array, Array]:
        """One pass: each set's deviance at its row of coefficients, and `X'(y - mu)`."""
        with np.errstate(all="ignore"):
            return self.table.total(partial(_score, self.family, coefs, folds))  # type: ignore[no-any-return]

    def curvatures(self, coefs: Array, folds: IntArray, roughly: bool = False) -> list[Curvature]:
        """One pass: each set's `X'WX` at its row of coefficients."""
        return list(self.table.curvatures(self.family.link.slope, coefs, folds, roughly=roughly))

    @cached_property
    def null(self) -> Null:
        """The fit with no slopes."""
        scaling, table = self.scalings[0], self.table
        start, units = np.zeros((2, len(scaling.units)))
        if table.intercept:
            mean, offset = table.total(_response_and_offset) / scaling.weight
            start[0], units[0] = self.family.link.predictor(np.array([mean]))[0] - offset, 1
        point = self._descend(replace(scaling.penalty(1, 1), units=units), start, None).point
        variance = point.curvature.diagonal[0] / scaling.weight
        return Null(point.coef, point.deviance, point.slope, variance)

    def unshift(self, coefs: Array) -> Array:
        """Working coefficients as those of the unshifted columns."""
        return self.table.unshift(coefs)

    def trace(self, penalties: Array, tick: Callable[[], None]) -> Traced:
        """Fit every training set at falling penalties, with a `tick` for each fit."""
        sets, converged = _Lockstep(self), True
        coefs = np.empty((len(self.scalings), len(penalties), len(self.null.coef)))
        recent = [sets.anchors.copy()]
        for place, size in enumerate(penalties.tolist()):
            converged &= sets.settle(size, extrapolate(recent, penalties[: place + 1]).copy())
            coefs[:, place], recent = sets.proposals, [recent[-1], sets.proposals]
            for _ in self.scalings:
                tick()
        held_out = np.empty((0, len(penalties)))
        if self.table.n_folds:
            with np.errstate(all="ignore"):
                held_out = self.table.held_out(partial(_deviances, self.family), coefs[1:])
        return Traced(coefs[0], np.where(np.isnan(held_out), np.inf, held_out), converged)

    def solve(self, size: float, start: Array, tick: Callable[[], None]) -> Solved:
        """Fit all the rows at one penalty, to full precision."""
        penalty = self.scalings[0].penalty(size, self.l1_ratio)
        found = self._descend(penalty, start, tick)
        point = found.point
        coef = point.target if found.converged else point.coef
        df = degrees_of_freedom(point.curvature, penalty, coef)
        return Solved(self.unshift(coef), max(point.deviance, 0), df, found.converged)

    def _descend(
        self, penalty: Penalty, start: Array, tick: Callable[[], None] | None
    ) -> "Descent[_Point]":
        def at(coef: Array) -> _Point:
            deviances, slopes = self.score(coef[None], _ALL_ROWS)
            return _Point(self, penalty, coef, float(deviances[0]), slopes[0])

        def runs_away(point: _Point) -> bool:
            """With no penalty to stop them, coefficients may go on moving far for no gain."""
            is_free = not (penalty.lasso.any() or penalty.ridge.any())
            return is_free and abs(point.step.change * self.scalings[0].spreads).max() > 0.01

        return descend(at, at(start), is_newton=True, runs_away=runs_away, tick=tick)


def _response_and_offset(slab: Slab) -> Array:
    rows = slab.rows
    offset = 0 if rows.offset is None else rows.weigh(rows.offset).sum()
    return np.array([rows.weigh(rows.response).sum(), offset])


def _score(family: Family, coefs: Array, folds: IntArray, slab: Slab) -> tuple[Array, Array]:
    weights = slab.weights_without(folds)
    # A wild prediction for a held-out row must not spoil the sums that it is no part of.
    working = family.working(slab.rows.response, np.where(weights > 0, slab.predictors(coefs), 0))
    deviances = np.einsum("ij,ij->i", weights, working.deviance)
    weights *= working.weights
    weights *= working.resid
    return deviances, slab.transpose_times(weights)


def _deviances(family: Family, predictors: Array, rows: Rows) -> Array:
    return family.working(rows.response, predictors).deviance @ rows.weigh(np.ones(rows.n_rows))


@dataclass(frozen=True, eq=False)
class _Point:
    """The fit to all rows at some coefficients, as `descend` needs it."""

    problem: Likelihood
    penalty: Penalty
    coef: Array
    deviance: float
    slope: Array

    @property
    def objective(self) -> float:
        return self.deviance + 2 * self.penalty(self.coef)

    @property
    def unit(self) -> float:
        return math.sqrt(max(self.deviance, 0) / self.problem.table.n_rows + self._least_unit**2)

    @property
    def _least_unit(self) -> float:
        return 0.01 * math.sqrt(self.problem.scalings[0].weight / self.problem.table.n_rows)

    @cached_property
    def curvature(self) -> Curvature:
        return self.problem.curvatures(self.coef[None], _ALL_ROWS)[0]

    @cached_property
    def _linear(self) -> Array:
        return self.slope + self.curvature.times(self.coef)

    @cached_property
    def target(self) -> Array:
        return minimise(self.curvature, self._linear, self.penalty, self.coef, EXACT)

    @cached_property
    def step(self) -> Step:
        change = self.target - self.coef
        size = math.sqrt(_gain(self.curvature, self.penalty.ridge, change))
        return Step(change, size, 1e-14 * float(np.sqrt(self.curvature.diagonal) @ abs(self.coef)))

    def whitened(self, changes: Array) -> Array:
        return changes * np.sqrt(self.curvature.diagonal)[:, None]


def _gain(curvature: Curvature, ridge: Array, change: Array) -> float:
    """The least by which a Newton step lowers the quadratic model of the penalised deviance."""
    return max(float(change @ (curvature.times(change) + ridge * change)), 0)


class _Lockstep:
    """Every training set's quadratic model, taken at its `anchor`, and that model's minimum."""

    def __init__(self, problem: Likelihood) -> None:
        self.problem, self.folds = problem, problem.table.left_out
        self.anchors = np.tile(problem.null.coef, (len(self.folds), 1))
        self.proposals = self.anchors.copy()
        self.deviances, self.slopes = problem.score(self.anchors, self.folds)
        self.curvatures = problem.curvatures(self.anchors, self.folds, roughly=True)
        self.shortlists: list[Shortlist | None] = [None] * len(self.folds)
        self.stale = np.zeros(len(self.folds), bool)
        self.floor = 1e-3 * problem.null.deviance

    def settle(self, size: float, guesses: Array) -> bool:
        """Make the proposals the solutions at a penalty, and say whether that worked."""
        problem = self.problem
        penalties = [scaling.penalty(size, problem.l1_ratio) for scaling in problem.scalings]
        self.proposals = guesses
        pending, gains = np.arange(len(self.folds)), np.full(len(self.folds), np.inf)
        for iteration in range(MOST_ITERATIONS):
            found = np.array([self._propose(each, penalties[each]) for each in pending.tolist()])
            self.stale[pending] |= found > _SLOW * gains[pending]
            gains[pending] = found
            pending = pending[found > _SETTLED * (self.deviances[pending] + self.floor)]
            if not len(pending):
                return True
            self._move(pending, penalties)
            if self.stale[pending].any():
                self._refresh(pending, roughly=iteration < 2)
        return False

    def _propose(self, each: int, penalty: Penalty) -> float:
        """Minimise one set's model, and return what that gains."""
        anchor, slope, shortlist = self.anchors[each], self.slopes[each], self.shortlists[each]
        if shortlist is None or shortlist.overlooks(slope, penalty):
            whole, share = self.curvatures[each], self.problem.l1_ratio
            shortlist = Shortlist.draw(whole, anchor, slope, penalty.units, share)
            self.shortlists[each] = shortlist
        columns, curvature = shortlist.columns, shortlist.curvature
        linear = slope[columns] + curvature.times(anchor[columns])
        self.proposals[each] = proposal = shortlist.minimise(linear, penalty, self.proposals[each])
        return _gain(curvature, penalty.ridge[columns], proposal[columns] - anchor[columns])

    def _move(self, sets: IntArray, penalties: list[Penalty]) -> None:
        """Move anchors to the proposals, or only part of the way if that makes things worse."""
        for _ in range(_MOST_HALVINGS):
            deviances, slopes = self.problem.score(self.proposals[sets], self.folds[sets])
            charges = [
                penalties[s](self.proposals[s]) - penalties[s](self.anchors[s]) for s in sets
            ]
            better = deviances + 2 * np.array(charges) <= (1 + 1e-12) * self.deviances[sets]
            moved, sets = sets[better], sets[~better]
            self.anchors[moved] = self.proposals[moved]
            self.deviances[moved], self.slopes[moved] = deviances[better], slopes[better]
            if not len(sets):
                return
            self.proposals[sets] = (self.proposals[sets] + self.anchors[sets]) / 2
            self.stale[sets] = True

    def _refresh(self, sets: IntArray, *, roughly: bool) -> None:
        fresh = self.problem.curvatures(self.anchors[sets], self.folds[sets], roughly)
        for each, curvature in zip(sets.tolist(), fresh, strict=True):
            self.curvatures[each], self.shortlists[each] = curvature, None
        self.stale[sets] = False
