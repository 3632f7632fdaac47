"""Minimise a quadratic plus an elastic-net penalty exactly, by an active-set method.

Once it is known which coefficients are zero and what signs the others have, the solution is that of
a linear system. So guess these, solve, let go of coefficients that reach zero on the way (as Lawson
and Hanson do for non-negative least squares), bring in columns that break the optimality (KKT)
conditions, and repeat. The objective falls at every step, and from the solution at a nearby penalty
one or two steps suffice. Unlike coordinate descent, it is no slower for correlated columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray, Selection
from formulae.numerics.penalised.hessian import Hessian, HessianFactor

EXACT = 1e-15
_DAMPING = 1e-12  # makes aliased columns solvable; it shortens steps but does not move the solution
_TIE = 1e-10  # a column whose score exceeds its threshold by a smaller share stays out
_TINY = np.finfo(float).tiny
_MIN_ENTERING = 8
_MAX_ROUNDS = 1000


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

    @cached_property
    def variances(self) -> Array:
        """The squared scales."""
        return self.scales**2

    def take(self, columns: Selection) -> "Scaling":
        """The scaling of some columns."""
        return Scaling(self.weight, *(x[columns] for x in (self.spreads, self.scales, self.units)))

    def only(self, columns: BoolArray) -> "Penalty":
        """The penalty that leaves some columns free, and keeps the others out."""
        return replace(self.penalty(0, 1), units=self.units * columns)

    def penalty(self, size: float, l1_ratio: float) -> "Penalty":
        """The penalty of some size, on the scale of half the deviance."""
        total = self.weight * size
        lasso = total * l1_ratio * self.scales
        ridge = total * (1 - l1_ratio) * self.variances
        return Penalty(lasso, ridge, self.units)


@dataclass(frozen=True, eq=False)
class Penalty:
    """`lasso @ |b| + ridge @ b² / 2`, with b held at zero where `units` are."""

    lasso: Array
    ridge: Array
    units: Array

    def __call__(self, coef: Array) -> float:
        """The penalty on some coefficients."""
        return float(self.lasso @ np.abs(coef) + self.ridge @ coef**2 / 2)


def minimise(
    hessian: Hessian, linear: Array, penalty: Penalty, start: Array, tolerance: float = 1e-11
) -> Array:
    """The b that minimises `b'Hb / 2 - linear @ b + penalty(b)`.

    `tolerance` is the breach of the optimality conditions that may remain, relative to `linear`.
    """
    lasso = penalty.lasso
    ridge = penalty.ridge
    units = penalty.units
    coef = start.copy()
    slack = tolerance * np.abs(linear * units).max()
    thresholds = (1 + _TIE) * lasso
    signs = np.sign(start)
    idle = 0
    for _ in range(_MAX_ROUNDS):
        slope = linear - hessian.times(coef) - ridge * coef
        is_out = coef == 0
        excess = (np.abs(slope - lasso * signs) - thresholds * is_out) * units
        if excess[excess.argmax()] <= slack:
            return coef
        active = (~is_out).nonzero()[0]
        entering = ((excess > slack) & is_out).nonzero()[0]
        before = signs.copy()
        if len(entering):
            active = _enlarged(active, entering, excess, lasso)
            signs[entering] = np.sign(slope[entering])
        bounds = (lasso * signs)[active]
        factor = hessian.factor(active, _damped(hessian, active, ridge[active]))
        coef[active] = _descend(factor, coef[active], slope[active] - bounds, np.sign(bounds))
        signs = np.sign(coef)
        # Rounds that change no sign only refine, and soon have nothing but rounding to work on.
        idle = 0 if np.count_nonzero(signs != before) else idle + 1
        if idle == 3:
            return coef
    raise ArithmeticError("The penalised fit did not converge. Try a larger penalty.")


def gain(hessian: Hessian, penalty: Penalty, change: Array) -> float:
    """The least by which a step to the minimum lowers twice the objective."""
    return max(float(change @ (hessian.times(change) + penalty.ridge * change)), 0)


def unpenalised_gain(hessian: Hessian, slope: Array, units: Array) -> float:
    """How far a Newton step with no penalty would lower the deviance, where `units` are not 0."""
    free = np.flatnonzero(units)
    factor = hessian.factor(free, _damped(hessian, free, np.zeros(len(free))))
    return float(slope[free] @ factor.solve(slope[free, None])[:, 0])


def degrees_of_freedom(hessian: Hessian, penalty: Penalty, coef: Array) -> float:
    """The trace of the hat matrix: for the lasso, the rank of the columns in the model."""
    active = np.flatnonzero((coef != 0) | ((penalty.lasso == 0) & (penalty.units > 0)))
    ridge = penalty.ridge[active]
    edf = hessian.factor(active, _damped(hessian, active, ridge)).edf()
    return edf if ridge.any() else float(round(edf))


def extrapolate(path: list[Array], penalties: Array) -> Array:
    """A guess at the solution for the last penalty, from a path that ends at the one before.

    The lasso's path is linear between its kinks, so the guess is often exact.
    """
    if len(penalties) < 3:
        return path[-1]
    before, now, following = penalties[-3:].tolist()
    guess = path[-1] + min((following - now) / (now - before), 1) * (path[-1] - path[-2])
    guess[guess * path[-1] <= 0] = 0
    return guess


def _damped(hessian: Hessian, active: IntArray, ridge: Array) -> Array:
    return np.maximum(ridge, _DAMPING * hessian.diagonal[active] + _TINY)


def _enlarged(active: IntArray, entering: IntArray, excess: Array, lasso: Array) -> IntArray:
    """The active columns with the worst violators, whose entry often satisfies the rest."""
    room = max(_MIN_ENTERING, len(active) // 2)
    if len(entering) > room and lasso.any():
        violation = excess[entering]
        entering = entering[violation >= np.partition(violation, -room)[-room]]
    joined = np.concatenate((active, entering))
    joined.sort()
    return joined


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
