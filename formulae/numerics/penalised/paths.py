"""The regularisation path: what a penalised problem supplies, and the Gaussian one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.penalised.active_set import (
    EXACT,
    Scaling,
    degrees_of_freedom,
    extrapolate,
    minimise,
)
from formulae.numerics.penalised.hessian import Hessian
from formulae.numerics.penalised.strong_set import StrongSet
from formulae.numerics.penalised.training_sets import QuadraticLoss, TrainingSets

_SCREENING_RUN = 10  # penalties that share a strong set


class NullFit(NamedTuple):
    """The fit of the unpenalised columns to all rows, and the `deviance` of any intercept alone.

    `slope` is minus half the deviance's gradient, and `variance` the rows' mean IRLS weight.
    """

    coef: Array
    deviance: float
    slope: Array
    variance: float
    converged: bool = True


class PenalisedSolution(NamedTuple):
    """An exact fit to all rows, in the unshifted working columns. `df` counts the intercept."""

    coef: Array
    deviance: float
    df: float
    converged: bool = True


class PathSegment(NamedTuple):
    """Working coefficients for all rows, a row a penalty, and each fold's held-out deviances.

    `ends` has each training set's coefficients at the last penalty.
    """

    coefs: Array
    held_out: Array
    ends: Array
    converged: bool = True


class PenalisedProblem(Protocol):
    """A deviance on each training set, with an elastic-net penalty of any size."""

    @property
    def table(self) -> TrainingSets:
        """The rows."""

    @property
    def scalings(self) -> list[Scaling]:
        """How each training set standardises its columns."""

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty."""

    @property
    def null(self) -> NullFit:
        """The fit at an infinite penalty."""

    @property
    def resolution(self) -> float:
        """The share of the null deviance that is too little to pursue with smaller penalties."""

    def unshift(self, coefs: Array) -> Array:
        """Working coefficients as those of the unshifted columns."""

    def derivatives(self, coef: Array) -> tuple[float, Array, Hessian]:
        """The deviance of all the rows at some working coefficients, its score and `X'WX`."""

    def trace(self, penalties: Array, starts: Array, tick: Callable[[], None]) -> PathSegment:
        """Fit every training set, from its start, at falling penalties. Each fit ticks."""

    def solve(self, size: float, start: Array, tick: Callable[[], None]) -> PenalisedSolution:
        """Fit all the rows at one penalty, to full precision."""


@dataclass(frozen=True, eq=False)
class GaussianPath:
    """The Gaussian problem, which has no more need of the rows once it has its `quadratics`."""

    table: TrainingSets
    scalings: list[Scaling]
    l1_ratio: float
    quadratics: list[QuadraticLoss]

    resolution = 1e-12

    @cached_property
    def null(self) -> NullFit:
        """The fit at an infinite penalty."""
        whole = self.quadratics[0]
        coef = np.zeros(len(whole.linear))
        coef[0] = self.table.intercept * whole.linear[0] / self.scalings[0].weight
        deviance = float(whole(coef))
        if self.table.is_free[1:].any():
            free = self.scalings[0].only(self.table.is_free)
            coef = minimise(whole.hessian, whole.linear, free, coef, EXACT)
        return NullFit(coef, deviance, whole.slope(coef), 1.0)

    def unshift(self, coefs: Array) -> Array:
        """Working coefficients as those of the unshifted columns."""
        return self.table.unshift(coefs, self.table.shift[-1])

    def derivatives(self, coef: Array) -> tuple[float, Array, Hessian]:
        """The deviance of all the rows at some working coefficients, its score and `X'WX`."""
        whole = self.quadratics[0]
        return float(whole(coef)), whole.slope(coef), whole.hessian

    def trace(self, penalties: Array, starts: Array, tick: Callable[[], None]) -> PathSegment:
        """Fit every training set, from its start, at falling penalties. Each fit ticks."""
        whole = self.quadratics[0]
        coefs = self._path(whole, self.scalings[0], penalties, starts[0], tick)
        held_out = np.empty((self.table.n_folds, len(penalties)))
        ends = np.tile(coefs[-1], (len(starts), 1))
        for each, own in enumerate(self.quadratics[1:], 1):
            path = self._path(own, self.scalings[each], penalties, starts[each], tick)
            held_out[each - 1] = self.table.held_out_squares(each - 1, whole, own, path)
            ends[each] = path[-1]
        return PathSegment(coefs, held_out, ends)

    def solve(self, size: float, start: Array, tick: Callable[[], None]) -> PenalisedSolution:
        """Fit all the rows at one penalty, to full precision."""
        whole = self.quadratics[0]
        penalty = self.scalings[0].penalty(size, self.l1_ratio)
        coef = minimise(whole.hessian, whole.linear, penalty, start, EXACT)
        df = degrees_of_freedom(whole.hessian, penalty, coef)
        return PenalisedSolution(self.unshift(coef), float(whole(coef)), df)

    def _path(
        self,
        own: QuadraticLoss,
        scaling: Scaling,
        penalties: Array,
        coef: Array,
        tick: Callable[[], None],
    ) -> Array:
        """One training set's solutions, a row for each penalty."""
        path = np.zeros((len(penalties), len(own.linear)))
        slope = own.slope(coef)
        for first in range(0, len(penalties), _SCREENING_RUN):
            sizes = penalties[first : first + _SCREENING_RUN]
            run = path[first : first + _SCREENING_RUN]
            strong_set = StrongSet.screen(own.hessian, coef, slope, scaling.units, self.l1_ratio)
            columns = strong_set.columns
            linear = own.linear[columns]
            local = scaling.take(columns)
            found = [path[max(first - 2, 0), columns], coef[columns]]
            for place, size in enumerate(sizes.tolist(), first):
                start = extrapolate(found, penalties[: place + 1])
                penalty = local.penalty(size, self.l1_ratio)
                found.append(minimise(strong_set.hessian, linear, penalty, start))
                tick()
            run[:, columns] = found[2:]
            coef = run[-1]
            if not strong_set.is_everything:
                unit = scaling.penalty(1, self.l1_ratio)
                wrong, slope = strong_set.kkt_violations(own, np.array(found[2:]), sizes, unit)
                for place in wrong.tolist():
                    penalty = scaling.penalty(sizes[place], self.l1_ratio)
                    run[place] = minimise(own.hessian, own.linear, penalty, run[place])
        return path
