"""Restricted maximum likelihood for the smoothing parameters of a penalised least-squares problem.

The criterion and its derivatives are those of Wood (2011, JRSS B 73, 3-36). They are functions of
one triangular factor, so the search costs nothing in the number of rows. With ρ the logarithms of
the smoothing parameters, the penalty is `S = diag(exp(ρ) @ roughness)`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.additive.basis import Basis
from formulae.numerics.arrays import Array
from formulae.numerics.line_search import backtrack
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import invert, solve_transposed

_REACH = 30.0  # how far ρ may rise above a balanced penalty; by then it is as good as infinite
_DEPTH = 90.0  # and fall below it: one extreme row may hold nearly all the weight that it balances
_NEARLY_STRAIGHT = 10.0
_LONGEST_STEP = 3.0
_FLAT = 1e-6  # a slope in ρ that counts as zero
_MAX_RESTARTS = 20
_MAX_STEPS = 200
_MAX_HALVINGS = 25


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The loss `rest + |effects - root @ θ|²`, whose last coordinates have some `roughness`.

    `root` is square and upper triangular.
    """

    root: Array
    effects: Array
    rest: float
    roughness: Array

    @classmethod
    def of(cls, matrix: Array, effects: Array, rest: float, roughness: Array) -> "Quadratic":
        """The same loss as that of a matrix of any shape."""
        size = matrix.shape[1]
        triangle = np.zeros((size + 1, size + 1))
        found = np.linalg.qr(np.column_stack((matrix, effects)), mode="r")
        triangle[: len(found)] = found
        return cls(triangle[:-1, :-1], triangle[:-1, -1], rest + triangle[-1, -1] ** 2, roughness)

    @classmethod
    def in_basis(cls, solution: Solution, basis: Basis) -> "Quadratic":
        """The sum of squares of a regression on a basis's working columns."""
        matrix = solution.root.matrix @ basis.to_working
        return cls.of(matrix, solution.effects, solution.rss, basis.roughness)

    @property
    def n_free(self) -> int:
        """The number of unpenalised coordinates."""
        return len(self.root) - int(self.roughness.shape[1])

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

    def at(self, rho: Array) -> "Penalised":
        """The minimum of the loss plus the penalty."""
        free = self.n_free
        shares = np.exp(rho)[:, None] * self.roughness
        size = shares.shape[1]
        stacked = np.zeros((2 * size + 1, size + 1), order="F")
        stacked[:size, :-1] = self.root[free:, free:]
        stacked[:size, -1] = self.effects[free:]
        np.fill_diagonal(stacked[size:-1], np.sqrt(shares.sum(axis=0)))
        triangle = np.triu(scipy.linalg.lapack.dgeqrf(stacked, overwrite_a=True)[0][: size + 1])
        inverse = invert(triangle[:-1, :-1])
        loss = self.rest + triangle[-1, -1] ** 2
        return Penalised(self, rho, shares, inverse, inverse @ triangle[:-1, -1], loss)


@dataclass(frozen=True, eq=False)
class Penalised:
    """A problem solved at one ρ, with the unpenalised coordinates projected out.

    `shares` has the diagonal of each penalty, and `bends` are the penalised coordinates, with
    unscaled covariance `inverse @ inverse'`. `loss` includes the penalty.
    """

    problem: Quadratic
    rho: Array
    shares: Array
    inverse: Array
    bends: Array
    loss: float

    @cached_property
    def whole_inverse(self) -> Array:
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
        left = self.problem.effects[:free] - root[:free, free:] @ self.bends
        return np.concatenate((scipy.linalg.solve_triangular(root[:free, :free], left), self.bends))

    @property
    def volume(self) -> float:
        """Half of log|X'WX + S| - log|S|₊."""
        pivots = self.problem.root.diagonal()[: self.problem.n_free]
        whole = np.log(np.abs(pivots)).sum() - np.log(np.abs(self.inverse.diagonal())).sum()
        return float(whole - np.log(self.shares.sum(axis=0)).sum() / 2)


@dataclass(frozen=True, eq=False)
class Criterion:
    """Minus the restricted log-likelihood, up to a constant.

    The scale is 1 if `df` is None, and otherwise profiled out as `loss / df`. `tilt @ bends` is
    added, to stand for the way in which a GLM's weights move with its coefficients.
    """

    df: float | None
    tilt: Array

    @classmethod
    def of(cls, problem: Quadratic, df: float | None, tilt: Array | None = None) -> "Criterion":
        """The criterion with a tilt on all the coordinates, of which the free follow the rest."""
        root = problem.root
        free = problem.n_free
        if tilt is None:
            return cls(df, np.zeros(len(root) - free))
        through = solve_transposed(root[:free, :free], tilt[:free]) @ root[:free, free:]
        return cls(df, tilt[free:] - through)

    def value(self, fit: Penalised) -> float:
        """The criterion."""
        loss = fit.loss + fit.problem.noise
        misfit = loss if self.df is None else self.df * math.log(loss)
        return misfit / 2 + fit.volume + float(self.tilt @ fit.bends)

    def derivatives(self, fit: Penalised) -> tuple[Array, Array]:
        """The gradient and Hessian in ρ."""
        shares = fit.shares
        covariance = fit.inverse @ fit.inverse.T
        pulls = shares * fit.bends
        moves = -pulls @ covariance  # the derivatives of the bends, a row for each ρ
        slope = pulls @ fit.bends / 2
        curvature = pulls @ moves.T
        if self.df is not None:
            scale = (fit.loss + fit.problem.noise) / self.df
            slope = slope / scale
            curvature = curvature / scale - 2 * np.outer(slope, slope) / self.df

        parts = shares / shares.sum(axis=0)
        slope += (shares @ covariance.diagonal() - parts.sum(axis=1)) / 2
        curvature += (parts @ parts.T - shares @ covariance**2 @ shares.T) / 2

        slope += moves @ self.tilt
        crossed = (shares * (covariance @ self.tilt)) @ moves.T
        return slope, curvature - crossed - crossed.T + np.diag(slope)

    def uncertainty(self, fit: Penalised) -> "Uncertainty":
        """How well ρ is known at the criterion's minimum, and how much it matters."""
        pulled = fit.inverse.T @ (fit.shares * fit.bends).T
        moves = -fit.whole_inverse[:, fit.problem.n_free :] @ pulled
        return Uncertainty(self.derivatives(fit)[1], moves)


class Uncertainty(NamedTuple):
    """The criterion's `curvature` in ρ, and how the coordinates move: a column for each ρ."""

    curvature: Array
    moves: Array


@dataclass(frozen=True, eq=False)
class Smoothed:
    """Where a search ended: the coordinates, the problem's `fit` there, and the criterion.

    `lightest` is the least of the rows' working weights, over about the dispersion.
    """

    coef: Array
    fit: Penalised
    uncertainty: Uncertainty
    score: float
    converged: bool = True
    rounds: int = 1
    lightest: float = math.inf


def smooth_least_squares(problem: Quadratic, n_rows: int, tick: Callable[[], None]) -> Smoothed:
    """The Gaussian fit with the smoothness that REML chooses."""
    criterion = Criterion.of(problem, n_rows - problem.n_free)
    fit = minimise(problem, criterion, tick=tick)
    if len(fit.rho) <= _MAX_RESTARTS:
        # The criterion may have a second, lower minimum where some smooth is straight.
        straight = np.where(np.eye(len(fit.rho)), problem.balanced + _REACH, fit.rho)
        for rho in straight[fit.rho < problem.balanced + _NEARLY_STRAIGHT]:
            if criterion.value(problem.at(rho)) < criterion.value(fit) - _FLAT:
                fit = minimise(problem, criterion, rho, tick)
    return Smoothed(fit.coef, fit, criterion.uncertainty(fit), criterion.value(fit))


def minimise(
    problem: Quadratic,
    criterion: Criterion,
    start: Array | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Penalised:
    """Newton's method, with the Hessian made positive and steps halved until they descend."""
    low = problem.balanced - _DEPTH
    high = problem.balanced + _REACH
    fit = problem.at(problem.balanced if start is None else start.clip(low, high))
    if start is not None:
        # The criterion is too flat at a huge ρ to show that a smaller one has become better.
        eased = problem.at(np.minimum(fit.rho, problem.balanced + _NEARLY_STRAIGHT))
        fit = min(fit, eased, key=criterion.value)
    for _ in range(_MAX_STEPS):
        tick()
        slope, curvature = criterion.derivatives(fit)
        moving = np.where(slope > 0, fit.rho > low, fit.rho < high) & (np.abs(slope) > _FLAT)
        if not moving.any():
            break
        values, vectors = np.linalg.eigh(curvature[np.ix_(moving, moving)])
        step = np.zeros(len(slope))
        along = slope[moving] @ vectors / np.maximum(np.abs(values), _FLAT / 100)
        step[moving] = -vectors @ along.clip(-_LONGEST_STEP, _LONGEST_STEP)
        if (lower := _lower(fit, criterion, step, low, high)) is None:
            break  # what descent is left is lost in rounding
        fit = lower
    return _finished(fit, criterion, high)


def _lower(
    fit: Penalised, criterion: Criterion, step: Array, low: Array, high: Array
) -> Penalised | None:
    """A fit along a step, within the bounds, at which the criterion is lower."""
    value = criterion.value(fit)
    return backtrack(
        lambda length: fit.problem.at((fit.rho + length * step).clip(low, high)),
        lambda trial: criterion.value(trial) < value,
        _MAX_HALVINGS,
    )


def _finished(fit: Penalised, criterion: Criterion, high: Array) -> Penalised:
    """The limit of a search that has all but ended, so that where it stopped leaves no trace.

    A ρ that is still rising on a flat criterion is on its way to infinity. The others take one
    more of Newton's steps, whose gain may be too small for the criterion to show.
    """
    slope, curvature = criterion.derivatives(fit)
    sharp = curvature.diagonal() > 100 * _FLAT
    rho = np.where(~sharp & (slope < 0) & (curvature.diagonal() < -10 * slope), high, fit.rho)
    step = np.linalg.lstsq(curvature[np.ix_(sharp, sharp)], slope[sharp], rcond=1e-9)[0]
    rho[sharp] -= step * (np.abs(step).max(initial=0) < 0.1)
    limit = fit.problem.at(rho)
    value = criterion.value(fit)
    return limit if criterion.value(limit) <= value + 1e-12 * abs(value) + _FLAT else fit
