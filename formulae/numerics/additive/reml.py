"""Restricted maximum likelihood for the smoothing parameters of a penalised least-squares problem.

The criterion and its derivatives are those of Wood (2011, JRSS B 73, 3-36). They are functions of
one triangular factor, so the search costs nothing in the number of rows. With ρ the logarithms of
the smoothing parameters, the penalty is `S = diag(exp(ρ) @ roughness)`. The coefficients θ are the
coordinates of a `PenaltyBasis`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.additive.basis import PenaltyBasis
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.line_search import backtrack
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import invert, solve_transposed

_MAX_RHO = 30.0  # measured from the balanced ρ; such a penalty is as good as infinite
_MIN_RHO = -90.0  # likewise; one extreme row may hold nearly all the weight that it balances
_NEARLY_LINEAR = 10.0
_MAX_STEP = 3.0
_TOLERANCE = 1e-6  # of the gradient in ρ
_MAX_RESTARTS = 20
_MAX_STEPS = 200
_MAX_HALVINGS = 25


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The loss `rest + |effects - root @ θ|²`, whose last coordinates have some `roughness`.

    `root` is square and upper triangular. `df_removed` is the basis's.
    """

    root: Array
    effects: Array
    rest: float
    roughness: Array
    df_removed: Array

    @classmethod
    def of(cls, matrix: Array, effects: Array, rest: float, basis: PenaltyBasis) -> "Quadratic":
        """The same loss as that of a matrix of any shape."""
        size = matrix.shape[1]
        triangle = np.zeros((size + 1, size + 1))
        found = np.linalg.qr(np.column_stack((matrix, effects)), mode="r")
        triangle[: len(found)] = found
        rest += triangle[-1, -1] ** 2
        return cls(triangle[:-1, :-1], triangle[:-1, -1], rest, basis.roughness, basis.df_removed)

    @classmethod
    def in_basis(cls, solution: Solution, basis: PenaltyBasis) -> "Quadratic":
        """The sum of squares of a regression on a basis's working columns."""
        matrix = solution.root.matrix @ basis.to_working
        return cls.of(matrix, solution.effects, solution.rss, basis)

    @property
    def n_free(self) -> int:
        """The number of unpenalised coordinates."""
        return len(self.root) - int(self.roughness.shape[1])

    @cached_property
    def is_estimated(self) -> BoolArray:
        """Which ρ the criterion chooses. The others follow from a fixed df."""
        return np.isnan(self.df_removed)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The least and the greatest ρ that are worth trying."""
        return self.balanced + _MIN_RHO, self.balanced + _MAX_RHO

    @property
    def is_determined(self) -> bool:
        """Whether the loss determines every unpenalised coordinate."""
        return bool(self.root.diagonal()[: self.n_free].all())

    @cached_property
    def noise(self) -> float:
        """The loss below which a fit is perfect but for rounding."""
        return 1e-28 * float(self.effects @ self.effects) + 1e-290

    @cached_property
    def balanced(self) -> Array:
        """The ρ at which each penalty about matches the data on a typical coordinate of its own."""
        own = self.root[:, self.n_free :]
        squares = np.maximum(np.einsum("ij,ij->j", own, own), 1e-290)
        return np.array(
            [np.log(squares[r > 0].mean() / np.median(r[r > 0])) for r in self.roughness]
        )

    def at(self, rho: Array) -> "PenalisedFit":
        """The minimum of the loss plus the penalty."""
        free = self.n_free
        penalties = np.exp(rho)[:, None] * self.roughness
        size = penalties.shape[1]
        stacked = np.zeros((2 * size + 1, size + 1), order="F")
        stacked[:size, :-1] = self.root[free:, free:]
        stacked[:size, -1] = self.effects[free:]
        np.fill_diagonal(stacked[size:-1], np.sqrt(penalties.sum(axis=0)))
        triangle = np.triu(scipy.linalg.lapack.dgeqrf(stacked, overwrite_a=True)[0][: size + 1])
        inverse = invert(triangle[:-1, :-1])
        loss = self.rest + triangle[-1, -1] ** 2
        return PenalisedFit(self, rho, penalties, inverse, inverse @ triangle[:-1, -1], loss)


@dataclass(frozen=True, eq=False)
class PenalisedFit:
    """A problem solved at one ρ, with the unpenalised coordinates projected out.

    `penalties` has the diagonal of each penalty, and `penalised_coef` has the
    unscaled covariance `inverse @ inverse'`. `loss` includes the penalty.
    """

    problem: Quadratic
    rho: Array
    penalties: Array
    inverse: Array
    penalised_coef: Array
    loss: float

    @cached_property
    def covariance_root(self) -> Array:
        """The upper triangular root of the unscaled covariance of all the coordinates."""
        root = self.problem.root
        free = self.problem.n_free
        whole = scipy.linalg.block_diag(invert(root[:free, :free]), self.inverse)
        whole[:free, free:] = -whole[:free, :free] @ (root[:free, free:] @ self.inverse)
        return whole

    @cached_property
    def coef(self) -> Array:
        """All the coordinates."""
        root = self.problem.root
        free = self.problem.n_free
        left = self.problem.effects[:free] - root[:free, free:] @ self.penalised_coef
        unpenalised = scipy.linalg.solve_triangular(root[:free, :free], left)
        return np.concatenate((unpenalised, self.penalised_coef))

    @property
    def half_log_det(self) -> float:
        """Half of log|X'WX + S| - log|S|₊."""
        pivots = self.problem.root.diagonal()[: self.problem.n_free]
        whole = np.log(np.abs(pivots)).sum() - np.log(np.abs(self.inverse.diagonal())).sum()
        return float(whole - np.log(self.penalties.sum(axis=0)).sum() / 2)


@dataclass(frozen=True, eq=False)
class Criterion:
    """Minus the restricted log-likelihood, up to a constant.

    The scale is 1 if `df` is None, and otherwise profiled out as `loss / df`.
    `weight_gradient @ penalised_coef` is added: the first-order effect on log|X'WX + S| / 2 of a
    GLM's weights changing with its coefficients.
    """

    df: float | None
    weight_gradient: Array

    @classmethod
    def of(
        cls, problem: Quadratic, df: float | None, weight_gradient: Array | None = None
    ) -> "Criterion":
        """The criterion, given a gradient in all coordinates; the unpenalised are profiled out."""
        root = problem.root
        free = problem.n_free
        if weight_gradient is None:
            return cls(df, np.zeros(len(root) - free))
        through = solve_transposed(root[:free, :free], weight_gradient[:free]) @ root[:free, free:]
        return cls(df, weight_gradient[free:] - through)

    def value(self, fit: PenalisedFit) -> float:
        """The criterion."""
        loss = fit.loss + fit.problem.noise
        loss_term = loss if self.df is None else self.df * math.log(loss)
        return loss_term / 2 + fit.half_log_det + float(self.weight_gradient @ fit.penalised_coef)

    def derivatives(self, fit: PenalisedFit) -> tuple[Array, Array]:
        """The gradient and Hessian in ρ."""
        penalties = fit.penalties
        covariance = fit.inverse @ fit.inverse.T
        s_beta = penalties * fit.penalised_coef
        jacobian = -s_beta @ covariance  # of the coefficients, a row for each ρ
        gradient = s_beta @ fit.penalised_coef / 2
        hessian = s_beta @ jacobian.T
        if self.df is not None:
            scale = (fit.loss + fit.problem.noise) / self.df
            gradient = gradient / scale
            hessian = hessian / scale - 2 * np.outer(gradient, gradient) / self.df

        parts = penalties / penalties.sum(axis=0)
        gradient += (penalties @ covariance.diagonal() - parts.sum(axis=1)) / 2
        hessian += (parts @ parts.T - penalties @ covariance**2 @ penalties.T) / 2

        gradient += jacobian @ self.weight_gradient
        crossed = (penalties * (covariance @ self.weight_gradient)) @ jacobian.T
        return gradient, hessian - crossed - crossed.T + np.diag(gradient)

    def uncertainty(self, fit: PenalisedFit) -> "RhoUncertainty":
        """What the correction for smoothing parameter uncertainty needs, at the minimum."""
        whitened = fit.inverse.T @ (fit.penalties * fit.penalised_coef).T
        jacobian = -fit.covariance_root[:, fit.problem.n_free :] @ whitened
        own = fit.problem.is_estimated
        return RhoUncertainty(self.derivatives(fit)[1][own][:, own], jacobian[:, own])


class RhoUncertainty(NamedTuple):
    """The criterion's `hessian` in the estimated ρ, and the coordinates' `jacobian` in them."""

    hessian: Array
    jacobian: Array


@dataclass(frozen=True, eq=False)
class REMLFit:
    """Where a search ended: the coordinates, the problem's `fit` there, and the criterion.

    `min_weight` is the least of the rows' working weights, over about the dispersion.
    """

    coef: Array
    fit: PenalisedFit
    uncertainty: RhoUncertainty
    score: float
    converged: bool = True
    rounds: int = 1
    min_weight: float = math.inf


def smooth_least_squares(
    problem: Quadratic, n_rows: int, tick: Callable[[], None], start: REMLFit | None = None
) -> REMLFit:
    """The Gaussian fit with the smoothness that REML chooses."""
    criterion = Criterion.of(problem, n_rows - problem.n_free)
    fit = minimise(problem, criterion, start.fit.rho if start else None, tick)
    if len(fit.rho) <= _MAX_RESTARTS:
        # The criterion may have a second, lower minimum where some smooth is linear.
        linear = np.where(np.eye(len(fit.rho)), problem.balanced + _MAX_RHO, fit.rho)
        for rho in linear[problem.is_estimated & (fit.rho < problem.balanced + _NEARLY_LINEAR)]:
            if criterion.value(problem.at(rho)) < criterion.value(fit) - _TOLERANCE:
                fit = minimise(problem, criterion, rho, tick)
    return REMLFit(fit.coef, fit, criterion.uncertainty(fit), criterion.value(fit))


def minimise(
    problem: Quadratic,
    criterion: Criterion,
    start: Array | None = None,
    tick: Callable[[], None] = lambda: None,
    radius: float = math.inf,
) -> PenalisedFit:
    """Newton's method, with the Hessian made positive and steps halved until they descend.

    A ρ that is not estimated stays where it starts, and the others within a `radius` of it.
    """
    fit = problem.at(problem.balanced if start is None else start.clip(*problem.bounds))
    reach = np.where(problem.is_estimated, radius, 0)
    low, high = np.clip(problem.bounds, fit.rho - reach, fit.rho + reach)
    if start is not None:
        # The criterion is too flat at a huge ρ to show that a smaller one has become better.
        capped = problem.at(np.minimum(fit.rho, problem.balanced + _NEARLY_LINEAR).clip(low, high))
        fit = min(fit, capped, key=criterion.value)
    for _ in range(_MAX_STEPS):
        tick()
        gradient, hessian = criterion.derivatives(fit)
        moving = np.where(gradient > 0, fit.rho > low, fit.rho < high) & (
            np.abs(gradient) > _TOLERANCE
        )
        if not moving.any():
            break
        values, vectors = np.linalg.eigh(hessian[np.ix_(moving, moving)])
        step = np.zeros(len(gradient))
        along = gradient[moving] @ vectors / np.maximum(np.abs(values), _TOLERANCE / 100)
        step[moving] = -vectors @ along.clip(-_MAX_STEP, _MAX_STEP)
        if (lower := _halve_step(fit, criterion, step, low, high)) is None:
            break  # what descent is left is lost in rounding
        fit = lower
    return _final_step(fit, criterion, high)


def _halve_step(
    fit: PenalisedFit, criterion: Criterion, step: Array, low: Array, high: Array
) -> PenalisedFit | None:
    """A fit along a step, within the bounds, at which the criterion is lower."""
    value = criterion.value(fit)
    return backtrack(
        lambda length: fit.problem.at((fit.rho + length * step).clip(low, high)),
        lambda trial: criterion.value(trial) < value,
        _MAX_HALVINGS,
    )


def _final_step(fit: PenalisedFit, criterion: Criterion, high: Array) -> PenalisedFit:
    """The limit of a search that has all but ended, so that where it stopped leaves no trace.

    A ρ that is still rising on a flat criterion is on its way to infinity. The others take one
    more of Newton's steps, whose gain may be too small for the criterion to show.
    """
    gradient, hessian = criterion.derivatives(fit)
    curved = fit.problem.is_estimated & (hessian.diagonal() > 100 * _TOLERANCE)
    rho = np.where(~curved & (gradient < 0) & (hessian.diagonal() < -10 * gradient), high, fit.rho)
    step = np.linalg.lstsq(hessian[np.ix_(curved, curved)], gradient[curved], rcond=1e-9)[0]
    rho[curved] -= step * (np.abs(step).max(initial=0) < 0.1)
    limit = fit.problem.at(rho)
    value = criterion.value(fit)
    return limit if criterion.value(limit) <= value + 1e-12 * abs(value) + _TOLERANCE else fit
