"""Minimise a quadratic plus an elastic-net penalty exactly, by an active-set method.

Once it is known which coefficients are zero and what signs the others have, the solution is that of
a linear system. So guess these, solve, let go of coefficients that reach zero on the way (as Lawson
and Hanson do for non-negative least squares), bring in columns that break the optimality (KKT)
conditions, and repeat. The objective falls at every step, and from the solution at a nearby penalty
one or two steps suffice. Unlike coordinate descent, it is no slower for correlated columns.

The training sets of a cross-validation take their steps together, as the rows of one array.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.penalised.hessian import Hessian, HessianFactor

_EXACT = 1e-15
_DAMPING = 1e-12  # makes aliased columns solvable; it shortens steps but does not move the solution
_TIE = 1e-10  # a column whose score exceeds its threshold by a smaller share stays out
_TINY = np.finfo(float).tiny
_MIN_ENTERING = 8
_MAX_ROUNDS = 1000
_MAX_IDLE_ROUNDS = 3  # those that change no sign only refine, and soon meet nothing but rounding


@dataclass(frozen=True, eq=False)
class Scaling:
    """How a training set of some total `weight` standardises its columns.

    `spreads` are the columns' standard deviations. `scales` multiply the coefficients in the
    penalty: they are the same, but 0 for an unpenalised column. `units` put the columns' scores on
    one scale, and are 0 for a column that must stay out of the model.
    """

    weight: float
    spreads: Array
    scales: Array
    units: Array

    def only(self, columns: BoolArray) -> "Penalty":
        """The penalty that leaves some columns free, and keeps the others out."""
        return replace(self.penalty(0, 1), units=self.units * columns)

    def penalty(self, size: float, l1_ratio: float) -> "Penalty":
        """The penalty of some size, on the scale of half the deviance."""
        total = self.weight * size
        lasso = total * l1_ratio * self.scales
        ridge = total * (1 - l1_ratio) * self.scales**2
        return Penalty(lasso, ridge, self.units)


@dataclass(frozen=True, eq=False)
class Penalty:
    """`lasso @ |b| + ridge @ b² / 2`, with b held at zero where `units` are.

    The penalties of several training sets are stacked, with a row for each.
    """

    lasso: Array
    ridge: Array
    units: Array

    @classmethod
    def stacked(cls, scalings: Sequence[Scaling], l1_ratio: float) -> "Penalty":
        """Each training set's penalty of size 1."""
        each = [scaling.penalty(1, l1_ratio) for scaling in scalings]
        return cls(*np.stack([(x.lasso, x.ridge, x.units) for x in each], axis=1))

    def __getitem__(self, places: Any) -> "Penalty":
        return Penalty(self.lasso[places], self.ridge[places], self.units[places])

    def __mul__(self, size: float) -> "Penalty":
        return Penalty(size * self.lasso, size * self.ridge, self.units)

    def __call__(self, coef: Array) -> Array:
        """The penalty on some coefficients, or on each row of them."""
        return np.asarray(np.vecdot(self.lasso, abs(coef)) + np.vecdot(self.ridge, coef**2) / 2)


def minimise(hessian: Hessian, linear: Array, penalty: Penalty, start: Array) -> Array:
    """The b that minimises `b'Hb / 2 - linear @ b + penalty(b)`, to full precision."""
    found: Array = minimise_each([hessian], linear[None], penalty[None], start[None], _EXACT)[0]
    return found


def minimise_each(
    hessians: Sequence[Hessian],
    linear: Array,
    penalty: Penalty,
    starts: Array,
    tolerance: float = 1e-11,
) -> Array:
    """`minimise` for several problems, each with a row of the arrays.

    `tolerance` is the breach of the optimality conditions that may remain, relative to `linear`.
    """
    lasso = penalty.lasso
    coefs = starts.copy()
    slack = tolerance * np.abs(linear * penalty.units).max(axis=1, keepdims=True)
    thresholds = (1 + _TIE) * lasso
    damping = _damped(np.array([hessian.diagonal for hessian in hessians]), penalty.ridge)
    products = products_with(hessians, coefs)
    signs = np.sign(coefs)
    idle = np.zeros(len(coefs), int)
    for _ in range(_MAX_ROUNDS):
        slopes = linear - products - penalty.ridge * coefs
        is_out = coefs == 0
        excess = (np.abs(slopes - lasso * signs) - thresholds * is_out) * penalty.units
        is_optimal = excess <= slack
        pending = (~is_optimal.all(axis=1) & (idle < _MAX_IDLE_ROUNDS)).nonzero()[0]
        if not len(pending):
            return coefs
        enters = _worst_violators(is_out & ~is_optimal, is_out, excess, lasso)
        is_active = enters | ~is_out
        bounds = lasso * np.sign(np.where(enters, slopes, signs))
        gradients = slopes - bounds
        for each in pending.tolist():
            active = is_active[each].nonzero()[0]
            factor = hessians[each].factor(active, damping[each][active])
            coef = coefs[each]
            coef[active] = _descend(
                factor, coef[active], gradients[each][active], np.sign(bounds[each][active])
            )
            products[each] = hessians[each].times(coef)
        before = signs
        signs = np.sign(coefs)
        idle = (idle + 1) * (signs == before).all(axis=1)
    raise ArithmeticError("The penalised fit did not converge. Try a larger penalty.")


def products_with(hessians: Sequence[Hessian], coefs: Array) -> Array:
    """Each Hessian times its own row of coefficients."""
    return np.array([hessian.times(coef) for hessian, coef in zip(hessians, coefs, strict=True)])


def gains(hessians: Sequence[Hessian], penalty: Penalty, changes: Array) -> Array:
    """The least by which each problem's step to its minimum lowers twice the objective."""
    products = products_with(hessians, changes) + penalty.ridge * changes
    return np.asarray(np.maximum(np.vecdot(changes, products), 0))


def unpenalised_gain(hessian: Hessian, slope: Array, units: Array) -> float:
    """How far a Newton step with no penalty would lower the deviance, where `units` are not 0."""
    free = np.flatnonzero(units)
    factor = hessian.factor(free, _damped(hessian.diagonal[free], 0))
    return float(slope[free] @ factor.solve(slope[free, None])[:, 0])


def degrees_of_freedom(hessian: Hessian, penalty: Penalty, coef: Array) -> float:
    """The trace of the hat matrix: for the lasso, the rank of the columns in the model."""
    active = np.flatnonzero((coef != 0) | ((penalty.lasso == 0) & (penalty.units > 0)))
    ridge = penalty.ridge[active]
    edf = hessian.factor(active, _damped(hessian.diagonal[active], ridge)).edf()
    return edf if ridge.any() else float(round(edf))


def extrapolate(path: list[Array], penalties: Array) -> Array:
    """A guess at the solution for the last penalty, from a path that ends at the one before.

    The lasso's path is linear between its kinks, so the guess is often exact.
    """
    if len(penalties) < 3:
        return path[-1]
    before, now, following = penalties[-3:].tolist()
    guess = path[-1] + min((following - now) / (now - before), 1) * (path[-1] - path[-2])
    guess *= guess * path[-1] > 0
    return guess


def _damped(diagonal: Array, ridge: Array | float) -> Array:
    return np.maximum(ridge, _DAMPING * diagonal + _TINY)


def _worst_violators(
    enters: BoolArray, is_out: BoolArray, excess: Array, lasso: Array
) -> BoolArray:
    """Of very many columns that could enter, the worst, whose entry often satisfies the rest."""
    counts = enters.sum(axis=1)
    for each in (counts > _MIN_ENTERING).nonzero()[0].tolist():
        room = max(_MIN_ENTERING, int(np.count_nonzero(~is_out[each])) // 2)
        if counts[each] > room and lasso[each].any():
            enters[each] &= excess[each] >= np.partition(excess[each, enters[each]], -room)[-room]
    return enters


def _descend(factor: HessianFactor, coef: Array, gradient: Array, signs: Array) -> Array:
    """Head for the minimum with these signs, pinning at zero each coefficient that gets there.

    A sign of 0 is free to change. Pins are met by Lagrange multipliers, so one factor serves.
    """
    target = unpinned = coef + factor.solve(gradient[:, None])[:, 0]
    pinned = np.zeros(0, int)
    responses = np.zeros((len(coef), 0))
    while len(crossing := (signs * target < 0).nonzero()[0]):
        shares = coef[crossing] / (coef[crossing] - target[crossing])
        share = shares.min()
        coef = coef + share * (target - coef)
        reached = crossing[shares <= share]
        unit_vectors = np.zeros((len(coef), len(reached)))
        unit_vectors[reached, np.arange(len(reached))] = 1
        pinned = np.concatenate((pinned, reached))
        responses = np.concatenate((responses, factor.solve(unit_vectors)), axis=1)
        target = unpinned - responses @ np.linalg.solve(responses[pinned], unpinned[pinned])
        target[pinned] = coef[pinned] = 0
    return target
