"""The regularisation path: what a penalised problem supplies, and the Gaussian one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.penalised.active_set import (
    Penalty,
    Scaling,
    degrees_of_freedom,
    extrapolate,
    minimise,
    minimise_each,
    products_with,
)
from formulae.numerics.penalised.hessian import Hessian
from formulae.numerics.penalised.strong_set import StrongSets, mend_path
from formulae.numerics.penalised.training_sets import QuadraticLoss, TrainingSets

_BATCH = 12  # training sets that step together; all of them might not fit in memory
_SCREENING_RUN = 6  # penalties that share a strong set
_SPARE_COLUMNS = 70  # on a strong set, besides those in the model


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
            coef = minimise(whole.hessian, whole.linear, free, coef)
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
        batches = (slice(first, first + _BATCH) for first in range(0, len(starts), _BATCH))
        paths = (path for at in batches for path in self._paths(at, penalties, starts[at], tick))
        whole, *training = self.quadratics
        coefs = next(paths)
        held_out = np.empty((len(training), len(penalties)))
        ends = np.tile(coefs[-1], (len(starts), 1))
        for fold, path in enumerate(paths):
            held_out[fold] = self.table.held_out_squares(fold, whole, training[fold], path)
            ends[fold + 1] = path[-1]
        return PathSegment(coefs, held_out, ends)

    def solve(self, size: float, start: Array, tick: Callable[[], None]) -> PenalisedSolution:
        """Fit all the rows at one penalty, to full precision."""
        whole = self.quadratics[0]
        penalty = self.scalings[0].penalty(size, self.l1_ratio)
        coef = minimise(whole.hessian, whole.linear, penalty, start)
        df = degrees_of_freedom(whole.hessian, penalty, coef)
        return PenalisedSolution(self.unshift(coef), float(whole(coef)), df)

    def _paths(
        self, sets: slice, penalties: Array, starts: Array, tick: Callable[[], None]
    ) -> Array:
        """Some training sets' solutions: sets by penalties by columns."""
        losses = self.quadratics[sets]
        hessians = [own.hessian for own in losses]
        linear = np.array([own.linear for own in losses])
        unit = Penalty.stacked(self.scalings[sets], self.l1_ratio)
        paths = np.zeros((len(starts), len(penalties), starts.shape[1]))
        slopes = linear - products_with(hessians, starts)
        recent = [starts]
        for first in range(0, len(penalties), _SCREENING_RUN):
            run = slice(first, first + _SCREENING_RUN)
            strong = StrongSets.screen(hessians, recent[-1], slopes, unit, _SPARE_COLUMNS)
            solve = partial(minimise_each, strong.hessians, linear[strong.places])
            local = unit[strong.places]
            found = [coefs[strong.places] for coefs in recent]
            for place, size in enumerate(penalties[run].tolist(), first):
                found.append(solve(local * size, extrapolate(found, penalties[: place + 1])))
                paths[:, place][strong.places] = found[-1]
                for _ in losses:
                    tick()
            for each, columns in enumerate([] if strong.columns is None else strong.columns):
                path = paths[each, run]
                slopes[each] = mend_path(losses[each], columns, path, penalties[run], unit[each])
            recent = list(paths[:, run][:, -2:].swapaxes(0, 1))
        return paths
