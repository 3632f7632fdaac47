"""Smoothing parameters for any family, by the Laplace approximation to REML (Wood 2011).

Near a penalised fit, that criterion is the REML of a least-squares problem, but for one thing: the
weights in log|X'WX + S| move with the coefficients. One pass finds the gradient of this dependence.
With it as a linear term, the least-squares criterion is a surrogate that has the true gradient and
nearly the true Hessian, and is minimised without the rows. The step to its minimum is halved until
the true criterion falls. At each ρ, penalised IRLS (PIRLS) finds the coefficients.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from formulae.numerics.additive.basis import PenaltyBasis
from formulae.numerics.additive.derivatives import information, profile_scale, weight_gradient
from formulae.numerics.additive.fixed_df import calibrate
from formulae.numerics.additive.reml import Criterion, PenalisedFit, Quadratic, REMLFit, minimise
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import RowSource
from formulae.numerics.data.sampling import pilot_rows
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.irls import is_poor_start, start_at_mean
from formulae.numerics.glm.working import MIN_INFORMATION, GLMProblem, Iterate
from formulae.numerics.likelihood.newton import Step, descend
from formulae.numerics.line_search import backtrack
from formulae.numerics.linear.least_squares import least_squares

_TOLERANCE = 1e-4  # in standard errors; the step that is this short is still taken
_LONG_TOLERANCE = 3e-3  # with many rows, such a step moves their weights just as little
_MANY_ROWS = 50_000
_TRUSTED_GAIN = 1e-3  # so small a fall of the criterion is accepted on the surrogate alone
_LAST_GAIN = 1e-4  # and after this one, another round would change nothing that shows
_MAX_ROUNDS = 60
_TRUST_RADIUS = 1.0  # in ρ
_MAX_HALVINGS = 16  # beside an extreme response, the criterion's valley may be 0.01 wide in ρ
_UNREACHED_GAIN = 25.6  # what the surrogate may still promise at a minimum that it cannot resolve
_MAX_FAILURES = 3  # successive rounds in which PIRLS fails, as it may on a boundary
_PERFORMANCE_ROUNDS = 6
_PILOT_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class _AdditiveProblem(GLMProblem):
    """A deviance, with the number of rows that have any weight in it."""

    nobs: int = 0

    @property
    def tolerance(self) -> float:
        return _TOLERANCE if self.nobs < _MANY_ROWS else _LONG_TOLERANCE


@dataclass(frozen=True, eq=False)
class _Expansion:
    """The deviance's second-order expansion about `coef`, which serves every ρ."""

    problem: _AdditiveProblem
    basis: PenaltyBasis
    coef: Array
    iterate: Iterate

    @classmethod
    def of(cls, problem: _AdditiveProblem, basis: PenaltyBasis, coef: Array) -> "_Expansion":
        return cls(problem, basis, coef, problem.at(basis.to_working @ coef))

    @property
    def is_usable(self) -> bool:
        """Whether the model is defined, and no weight swamps what the other rows determine."""
        is_finite = math.isfinite(self.iterate.deviance)
        return is_finite and self.iterate.moments.gram.max() < 1e250 and self.expected.is_determined

    @cached_property
    def expected(self) -> Quadratic:
        """The deviance nearby, by the expected information."""
        return self._quadratic(self.iterate.reduction.root.matrix, self.iterate.effects)

    @cached_property
    def observed(self) -> Quadratic:
        """The deviance nearby, by its own second derivative."""
        problem = self.problem
        root = self.iterate.reduction.root
        if problem.family.is_canonical:
            return self.expected
        measure = partial(information, problem.family, self.iterate.coef, root.inverse)
        values, vectors = np.linalg.eigh(problem.source.total(measure))
        lengths = np.sqrt(np.maximum(values, MIN_INFORMATION))
        score = self.iterate.effects @ vectors / lengths
        return self._quadratic((vectors * lengths).T @ root.matrix, score)

    def _quadratic(self, root: Array, score: Array) -> Quadratic:
        matrix = root @ self.basis.to_working
        rest = self.iterate.deviance - float(score @ score)
        return Quadratic.of(matrix, score + matrix @ self.coef, max(rest, 0), self.basis)


@dataclass(frozen=True, eq=False)
class _LaplaceIterate:
    """An expansion under the penalty of one ρ, as `descend` takes it."""

    taylor: _Expansion
    rho: Array

    @property
    def coef(self) -> Array:
        return self.taylor.coef

    @property
    def unit(self) -> float:
        iterate = self.taylor.iterate
        # At a known scale the criterion needs the same accuracy however bad the fit is.
        return iterate.unit if iterate.problem.family.has_dispersion else min(iterate.unit, 10)

    @cached_property
    def _penalty_root(self) -> Array:
        basis = self.taylor.basis
        return np.pad(np.sqrt(np.exp(self.rho) @ basis.roughness), (basis.n_free, 0))

    @cached_property
    def objective(self) -> float:
        if not self.taylor.is_usable:
            return math.nan
        return self.taylor.iterate.deviance + float(np.sum((self._penalty_root * self.coef) ** 2))

    @cached_property
    def step(self) -> Step:
        problem = self.taylor.expected
        change = problem.at(self.rho).coef - self.coef
        size = float(np.linalg.norm(self.whitened(change[:, None])))
        return Step(change, size, math.sqrt(problem.noise))

    def whitened(self, changes: Array) -> Array:
        return np.vstack(
            (self.taylor.expected.root @ changes, self._penalty_root[:, None] * changes)
        )

    def moved(self, coef: Array) -> "_LaplaceIterate":
        taylor = _Expansion.of(self.taylor.problem, self.taylor.basis, coef)
        return _LaplaceIterate(taylor, self.rho)

    def pirls(self, tick: Callable[[], None], max_iterations: int = 100) -> "_LaplaceIterate":
        """Penalised IRLS, for at most so many iterations."""
        return descend(
            self.moved,
            self,
            is_newton=self.taylor.problem.family.is_canonical,
            newton_change=lambda point: point.fit.coef - point.coef,
            tolerance=self.taylor.problem.tolerance,
            max_iterations=max_iterations,
            tick=tick,
        ).point

    @property
    def is_converged(self) -> bool:
        return self.step.size <= 100 * (_TOLERANCE * self.unit + self.step.noise)

    @cached_property
    def fit(self) -> PenalisedFit:
        """The observed quadratic under this penalty."""
        return self.taylor.observed.at(self.rho)

    @cached_property
    def loss_and_scale(self) -> tuple[float, float | None]:
        """The criterion less its determinants, and the scale, if unknown, that minimises it."""
        problem = self.taylor.problem
        loss = self.objective + self.fit.problem.noise
        if not problem.family.has_dispersion:
            return loss / 2, None
        n_free = self.taylor.basis.n_free
        return profile_scale(problem.source, problem.family, problem.nobs, loss, n_free)

    @property
    def score(self) -> float:
        """Minus the approximate restricted log-likelihood, up to a constant."""
        return self.loss_and_scale[0] + self.fit.half_log_det

    def criterion(self) -> Criterion:
        """The surrogate: the least-squares criterion that has the gradient of `score` here."""
        _, scale = self.loss_and_scale
        problem = self.taylor.problem
        basis = self.taylor.basis
        root = basis.to_working @ self.fit.covariance_root
        measure = partial(weight_gradient, problem.family, self.taylor.iterate.coef, root)
        gradient = problem.source.total(measure)
        df = None if scale is None else (self.fit.loss + self.fit.problem.noise) / scale
        return Criterion.of(self.fit.problem, df, gradient @ basis.to_working)


def smooth_glm(
    source: RowSource,
    nobs: int,
    family: Family,
    basis: PenaltyBasis,
    tick: Callable[[], None],
    start: REMLFit | None = None,
) -> REMLFit:
    """Fit rows that hold the basis's working columns, if need be from an earlier fit."""
    problem = _AdditiveProblem(source, family, nobs=nobs)
    if start is None:
        point = _performance_iteration(problem, basis, tick)
    else:
        point = _LaplaceIterate(_Expansion.of(problem, basis, start.coef), start.fit.rho)
    point = point.pirls(tick)
    converged = False
    rounds = 0
    failures = 0
    radius = math.inf
    while rounds < _MAX_ROUNDS and failures < _MAX_FAILURES:
        rounds += 1
        failures = 0 if point.is_converged else failures + 1
        criterion = point.criterion()
        target = minimise(point.fit.problem, criterion, point.rho, tick, radius)
        gain = criterion.value(point.fit) - criterion.value(target)
        better = _halve_step(point, target.rho, tick, trusted=gain < _TRUSTED_GAIN)
        progress = 0.0 if better is None else point.score - better.score
        uncertainty = criterion.uncertainty(target)
        point = better or point
        if better is None or gain < _LAST_GAIN or progress < min(_LAST_GAIN, gain - _TRUSTED_GAIN):
            # Rows far out in a tail curve the criterion much more sharply than the surrogate.
            # What the shortest of the steps could not gain is then out of reach.
            converged = bool(gain < _UNREACHED_GAIN and point.is_converged)
            if gain < _UNREACHED_GAIN or radius == _TRUST_RADIUS:
                break
            radius = _TRUST_RADIUS  # a far minimum of the surrogate may hide a near descent
    return REMLFit(
        point.coef + point.step.change if converged else point.coef,
        point.taylor.expected.at(point.rho),
        uncertainty,
        point.score,
        converged,
        rounds,
        point.taylor.iterate.moments.min_weight / (point.unit**2 or 1),
    )


def _halve_step(
    point: _LaplaceIterate, rho: Array, tick: Callable[[], None], *, trusted: bool
) -> _LaplaceIterate | None:
    """The fit at the first of ρ, half the way to it and so on that lowers the criterion."""
    ceiling = point.score + trusted * 10 * _TRUSTED_GAIN
    return backtrack(
        lambda length: _LaplaceIterate(point.taylor, point.rho + length * (rho - point.rho)).pirls(
            tick
        ),
        lambda trial: trial.score < ceiling and (trial.is_converged or not point.is_converged),
        _MAX_HALVINGS,
    )


def _performance_iteration(
    problem: _AdditiveProblem, basis: PenaltyBasis, tick: Callable[[], None]
) -> _LaplaceIterate:
    """A start by performance iteration: each IRLS step takes the ρ of its own working problem."""
    taylor = _from_pilot(problem, basis, tick) or _from_responses(problem, basis)
    rho = None
    df = problem.nobs - basis.n_free if problem.family.has_dispersion else None
    for _ in range(_PERFORMANCE_ROUNDS):
        quadratic = taylor.expected
        if df is not None:  # far from the fit, the deviance is no measure of the scale
            squares = taylor.iterate.reduction.squares - np.sum(taylor.iterate.reduction.effects**2)
            quadratic = replace(quadratic, rest=max(float(squares), quadratic.rest))
        rho = minimise(quadratic, Criterion.of(quadratic, df), rho).rho
        if not quadratic.is_estimated.all():
            rho = calibrate(quadratic.at(rho)).rho
        point = _LaplaceIterate(taylor, rho)
        if point.step.size < point.unit:
            break
        point = point.pirls(tick, max_iterations=2)
        taylor = point.taylor
    return point


def _from_pilot(
    problem: _AdditiveProblem, basis: PenaltyBasis, tick: Callable[[], None]
) -> _Expansion | None:
    """A rough fit to some of many rows, which spares the first passes over them all."""
    if problem.source.n_rows < _MANY_ROWS:
        return None
    # Where the search ends depends a little on its start, so that must not depend on the parts.
    if (rows := pilot_rows(problem.source, _PILOT_ROWS, systematic=True)) is None:
        return None
    if np.ptp(rows.response) == 0 or not basis.unpenalised(least_squares(rows)).root.kept.all():
        return None
    sample = _AdditiveProblem(rows, problem.family, nobs=rows.n_rows)
    pilot = _performance_iteration(sample, basis, tick)
    taylor = _Expansion.of(problem, basis, pilot.coef)
    return taylor if taylor.is_usable else None


def _from_responses(problem: _AdditiveProblem, basis: PenaltyBasis) -> _Expansion:
    """IRLS's own first guess, under balanced penalties; or else one mean for all rows."""
    near = problem.near_responses()
    if math.isfinite(near.deviance):
        matrix = near.reduction.root.matrix @ basis.to_working
        quadratic = Quadratic.of(matrix, near.effects, 0.0, basis)
        if quadratic.is_determined:
            taylor = _Expansion.of(problem, basis, quadratic.at(quadratic.balanced).coef)
            if taylor.is_usable and not is_poor_start(taylor.iterate, near):
                return taylor
    first = start_at_mean(problem)
    coef = np.linalg.lstsq(basis.to_working, first, rcond=None)[0]
    return _Expansion.of(problem, basis, np.asarray(coef, float))
