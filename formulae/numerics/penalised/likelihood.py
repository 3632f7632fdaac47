"""Penalised binomial and Poisson fits, by Newton's method with the penalty kept exact."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family
from formulae.numerics.likelihood.newton import Descent, Step, descend
from formulae.numerics.penalised.active_set import (
    Penalty,
    Scaling,
    degrees_of_freedom,
    extrapolate,
    gains,
    minimise,
)
from formulae.numerics.penalised.batched_newton import BatchedNewton
from formulae.numerics.penalised.hessian import Hessian
from formulae.numerics.penalised.paths import NullFit, PathSegment, PenalisedSolution
from formulae.numerics.penalised.row_blocks import RowBlock
from formulae.numerics.penalised.training_sets import NO_FOLD, TrainingSets

_ALL_ROWS = np.array([NO_FOLD])


@dataclass(frozen=True, eq=False)
class LikelihoodPath(ABC):
    """A problem whose deviance is not quadratic."""

    table: TrainingSets
    scalings: list[Scaling]
    l1_ratio: float

    @property
    def resolution(self) -> float:
        """The share of the null deviance that is too little to pursue with smaller penalties."""
        # The deviance of separated classes falls for ever, with no gain in the predictions.
        return 1e-2

    @abstractmethod
    def score(self, coefs: Array, folds: IntArray) -> tuple[Array, Array]:
        """One pass: each set's deviance at its row of coefficients, and `X'(y - mu)`."""

    @abstractmethod
    def hessians(self, coefs: Array, folds: IntArray, roughly: bool = False) -> list[Hessian]:
        """One pass: each set's `X'WX` at its row of coefficients."""

    @abstractmethod
    def intercepts(self) -> Array:
        """Coefficients that are zero but for a guess at the intercept."""

    @abstractmethod
    def held_out(self, paths: Array) -> Array:
        """Each fold's deviance along the path that was fitted without it."""

    @cached_property
    def null(self) -> NullFit:
        """The fit at an infinite penalty."""
        scaling = self.scalings[0]
        start = self.intercepts() if self.table.intercept else np.zeros(len(scaling.units))
        found = self._descend(scaling.only(scaling.spreads == 0), start, None)
        deviance = found.point.deviance
        variance = found.point.hessian.diagonal[0] / scaling.weight
        if not self.table.is_free[1:].any():
            return NullFit(found.point.coef, deviance, found.point.slope, variance)
        found = self._descend(scaling.only(scaling.scales == 0), found.point.coef, None)
        return NullFit(found.point.coef, deviance, found.point.slope, variance, found.converged)

    def unshift(self, coefs: Array) -> Array:
        """Working coefficients as those of the unshifted columns."""
        return self.table.unshift(coefs)

    def derivatives(self, coef: Array) -> tuple[float, Array, Hessian]:
        """The deviance of all the rows at some working coefficients, its score and `X'WX`."""
        deviances, slopes = self.score(coef[None], _ALL_ROWS)
        return float(deviances[0]), slopes[0], self.hessians(coef[None], _ALL_ROWS)[0]

    def trace(self, penalties: Array, starts: Array, tick: Callable[[], None]) -> PathSegment:
        """Fit every training set, from its start, at falling penalties. Each fit ticks."""
        sets = BatchedNewton(self, starts)
        converged = True
        coefs = np.empty((len(self.scalings), len(penalties), len(self.null.coef)))
        recent = [sets.centres.copy()]
        for place, size in enumerate(penalties.tolist()):
            converged &= sets.solve_at(size, extrapolate(recent, penalties[: place + 1]).copy())
            coefs[:, place] = sets.proposals
            recent = [recent[-1], sets.proposals]
            for _ in self.scalings:
                tick()
        held_out = np.empty((0, len(penalties)))
        if self.table.n_folds:
            with np.errstate(all="ignore"):
                held_out = self.held_out(coefs[1:])
        held_out[np.isnan(held_out)] = np.inf
        return PathSegment(coefs[0], held_out, coefs[:, -1], converged)

    def solve(self, size: float, start: Array, tick: Callable[[], None]) -> PenalisedSolution:
        """Fit all the rows at one penalty, to full precision."""
        penalty = self.scalings[0].penalty(size, self.l1_ratio)
        found = self._descend(penalty, start, tick)
        point = found.point
        coef = point.target if found.converged else point.coef
        df = degrees_of_freedom(point.hessian, penalty, coef)
        return PenalisedSolution(self.unshift(coef), max(point.deviance, 0), df, found.converged)

    def _descend(
        self, penalty: Penalty, start: Array, tick: Callable[[], None] | None
    ) -> "Descent[_PenalisedIterate]":
        def at(coef: Array) -> _PenalisedIterate:
            deviances, slopes = self.score(coef[None], _ALL_ROWS)
            return _PenalisedIterate(self, penalty, coef, float(deviances[0]), slopes[0])

        def is_separated(point: _PenalisedIterate) -> bool:
            """With no penalty to stop them, coefficients may go on moving far for no gain."""
            is_free = penalty.lasso + penalty.ridge == 0
            return bool(abs(point.step.change * self.scalings[0].spreads * is_free).max() > 0.01)

        return descend(at, at(start), is_newton=True, is_separated=is_separated, tick=tick)


@dataclass(frozen=True, eq=False)
class GLMPath(LikelihoodPath):
    """The problem of a family with its canonical link."""

    family: Family

    @property
    def resolution(self) -> float:
        return super().resolution if self.family.name == "binomial" else 1e-8

    def score(self, coefs: Array, folds: IntArray) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            return self.table.total(partial(_score, self.family, coefs, folds))  # type: ignore[no-any-return]

    def hessians(self, coefs: Array, folds: IntArray, roughly: bool = False) -> list[Hessian]:
        return list(self.table.hessians(self.family.link.slope, coefs, folds, roughly=roughly))

    def intercepts(self) -> Array:
        mean, offset = self.table.total(_response_and_offset) / self.scalings[0].weight
        coef = np.zeros(len(self.table.order))
        coef[0] = self.family.link.predictor(np.array([mean]))[0] - offset
        return coef

    def held_out(self, paths: Array) -> Array:
        return self.table.held_out(partial(_deviances, self.family), paths)


def _response_and_offset(block: RowBlock) -> Array:
    rows = block.rows
    offset = 0 if rows.offset is None else rows.weigh(rows.offset).sum()
    return np.array([rows.weigh(rows.response).sum(), offset])


def _score(family: Family, coefs: Array, folds: IntArray, block: RowBlock) -> tuple[Array, Array]:
    weights, predictors = block.without(folds, coefs)
    working = family.working(block.rows.response, predictors)
    deviances = np.einsum("ij,ij->i", weights, working.deviance)
    weights *= working.weights
    weights *= working.resid
    return deviances, block.transpose_times(weights)


def _deviances(family: Family, predictors: Array, rows: Rows) -> Array:
    return family.working(rows.response, predictors).deviance @ rows.weigh(np.ones(rows.n_rows))


@dataclass(frozen=True, eq=False)
class _PenalisedIterate:
    """The fit to all rows at some coefficients, as `descend` needs it."""

    problem: LikelihoodPath
    penalty: Penalty
    coef: Array
    deviance: float
    slope: Array

    @property
    def objective(self) -> float:
        return self.deviance + 2 * float(self.penalty(self.coef))

    @property
    def unit(self) -> float:
        return math.sqrt(max(self.deviance, 0) / self.problem.table.n_rows + self._min_unit**2)

    @property
    def _min_unit(self) -> float:
        return 0.01 * math.sqrt(self.problem.scalings[0].weight / self.problem.table.n_rows)

    @cached_property
    def hessian(self) -> Hessian:
        return self.problem.hessians(self.coef[None], _ALL_ROWS)[0]

    @cached_property
    def _linear(self) -> Array:
        return self.slope + self.hessian.times(self.coef)

    @cached_property
    def target(self) -> Array:
        return minimise(self.hessian, self._linear, self.penalty, self.coef)

    @cached_property
    def step(self) -> Step:
        change = self.target - self.coef
        size = math.sqrt(gains([self.hessian], self.penalty, change[None])[0])
        lengths = np.sqrt(self.hessian.diagonal)
        # Along a direction in which the columns nearly cancel, rounding moves the step further.
        cancellation = float(lengths @ abs(change)) / size if size else 0.0
        precision = max(1e-14, 1e-16 * cancellation)
        return Step(change, size, precision * float(lengths @ abs(self.coef)))

    def whitened(self, changes: Array) -> Array:
        return changes * np.sqrt(self.hessian.diagonal)[:, None]
