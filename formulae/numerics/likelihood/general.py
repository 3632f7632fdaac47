"""The highest maximum of a likelihood of linear predictors, or the direction in which it has none.

The search runs over `held + basis @ coordinates`.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Protocol

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import RowSource
from formulae.numerics.likelihood.derivatives import (
    Likelihood,
    Objective,
    RowLikelihood,
    ScoreAndInformation,
)
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, Step, descend
from formulae.numerics.likelihood.separation import PERFECT, Separation, SeparationCheck
from formulae.numerics.linear.triangular import norms

_TOLERANCE = 1e-7  # in standard errors, and the step of that size is still taken
_REFIT_TOLERANCE = 1e-4  # the deviance errs by its square at most, and as a rule by its cube
_NEAR = 0.2  # a step so short shows which peak a search is bound for
_PILOT_ROWS = 6_000
_MAX_STEP = 3.0  # a longer step in log-odds may land on a plateau, beyond the peak
_SAME_DEVIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Maximum:
    """Where the search ended. The deviance is `-2 llf`, and the covariance is `root @ root.T`."""

    coef: Array
    root: Array
    deviance: float
    iterations: int
    converged: bool
    separation: Separation | None


class Maximand(Protocol):
    """What the search reads of an `Objective`, or of a likelihood that is no sum over rows."""

    @property
    def basis(self) -> Array: ...
    @property
    def weight(self) -> float: ...
    @property
    def unit(self) -> float: ...
    @property
    def is_unitless(self) -> bool: ...
    def at(self, parameters: Array) -> ScoreAndInformation: ...


def highest_maximum(
    source: RowSource,
    likelihood: Likelihood,
    basis: Array,
    starts: Callable[[RowSource], Iterable[Array]],
    **options: Any,
) -> Maximum:
    """The best of the searches from some starts. With many rows, a few of them lead the way."""
    size = max(_PILOT_ROWS, 100 * basis.shape[1])  # with fewer, some level would be separated
    if source.n_rows < 4 * size:
        points = list(starts(source))
    else:
        pilot = source.preview(size)
        scaled = basis * math.sqrt(source.n_rows / pilot.n_rows)
        trials = _maxima(Objective(pilot, likelihood, scaled), starts(pilot))
        points = list({round(x.deviance, 3): x.coef for x in trials if x.converged}.values())
        if not min(trials, key=_ranking).converged:
            points.append(next(iter(starts(source))))
    return min(_maxima(Objective(source, likelihood, basis), points, **options), key=_ranking)


def least_deviance(
    source: RowSource,
    likelihood: Likelihood,
    basis: Array,
    starts: Callable[[RowSource], Iterable[Array]],
) -> float:
    """The least deviance, or its limit if the parameters have none; NaN if it is not found."""
    found = highest_maximum(source, likelihood, basis, starts, is_refit=True)
    return found.deviance if found.converged or found.separation else math.nan


def _maxima(objective: Objective, starts: Iterable[Array], **options: Any) -> list[Maximum]:
    found: list[Maximum] = []
    for start in starts:
        found.append(maximise(objective, start, [x for x in found if x.converged], **options))
    return found


def maximise(
    objective: Maximand,
    held: Array,
    peaks: Sequence[Maximum] = (),
    *,
    find_separation: Callable[[Any], Separation | None] | None = None,
    is_refit: bool = False,
    tolerance: float = _TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    tick: Callable[[], None] | None = None,
) -> Maximum:
    """Newton's method from `held`, unless it leads to one of some `peaks` that are known."""
    at = partial(LikelihoodIterate, objective, held)
    last = at(np.zeros(objective.basis.shape[1]))
    if not math.isfinite(last.objective):
        return Maximum(held, objective.basis, math.nan, 0, converged=False, separation=None)
    check = SeparationCheck(find_separation or LikelihoodIterate.separation)
    iterations = 1
    for stage in [_NEAR] * bool(peaks) + [_REFIT_TOLERANCE] * is_refit + [tolerance]:
        found = descend(
            at,
            last,
            is_newton=True,
            tolerance=stage,
            max_iterations=max_iterations - iterations + 1,
            is_separated=check if stage == tolerance and not is_refit else None,
            tick=tick,
        )
        last = found.point
        iterations += found.iterations - 1
        if found.converged and last.is_concave:
            if peak := next(filter(last.leads_to, peaks), None):
                return peak
            if stage < _NEAR:
                break
    if is_refit and not found.converged:
        check(last)
    converged = found.converged and (is_refit or (last.is_concave and not last.is_moving))
    coef = last.parameters + (objective.basis @ last.step.change if converged else 0)
    deviance = last.objective - (last.step.size**2 if converged else 0)
    return Maximum(coef, last.covariance_root, deviance, iterations, converged, check.found)


def _ranking(found: Maximum) -> float:
    """The deviance, with ties going to a search that came to a conclusion."""
    credit = _SAME_DEVIANCE * (2 * found.converged + bool(found.separation))
    return math.inf if math.isnan(found.deviance) else found.deviance - credit


def covariance_root(source: RowSource, likelihood: Likelihood, basis: Array, coef: Array) -> Array:
    """A root of the inverse of the information at some parameters."""
    objective = Objective(source, likelihood, basis)
    return LikelihoodIterate(objective, coef, np.zeros(basis.shape[1])).covariance_root


class LikelihoodIterate:
    """The likelihood at some coordinates, `coef`."""

    def __init__(self, problem: Maximand, held: Array, coef: Array) -> None:
        self.problem = problem
        self.coef = coef
        self.parameters = held + problem.basis @ coef
        self.derivatives = problem.at(self.parameters)
        self.objective = self.derivatives.deviance
        self.unit = problem.unit

    @cached_property
    def _factored(self) -> tuple[Array, Array, bool]:
        """A factor of the information, its inverse, and whether the information is positive.

        If it is not, negative eigenvalues change sign, so that steps ascend.
        """
        information = self.derivatives.information
        least = 1e-14 if self.problem.is_unitless else sys.float_info.min
        scales = np.sqrt(np.maximum(np.abs(information.diagonal()), least))
        upper, failed = scipy.linalg.lapack.dpotrf(information)
        if len(upper) and not failed and (upper.diagonal() / scales).min() > 1e-4:
            return upper, scipy.linalg.lapack.dtrtri(upper)[0], True
        values, vectors = np.linalg.eigh(information / scales / scales[:, None])
        lengths = np.sqrt(np.maximum(np.abs(values), 1e-14))
        inverse = vectors / lengths / scales[:, None]
        return (vectors * lengths).T * scales, inverse, bool((values > 0).all())

    @property
    def is_concave(self) -> bool:
        """Whether a point with a negligible step is no saddle."""
        return self._factored[2]

    @property
    def is_moving(self) -> bool:
        """Whether a step that gains nothing is still long, as it is on an endless ridge."""
        return self.problem.is_unitless and self._length(self.step.change) > 1e-2

    def leads_to(self, peak: Maximum) -> bool:
        """Whether the step ends at a peak, but for a small share of each standard error."""
        gaps = self.parameters + self.problem.basis @ self.step.change - peak.coef
        errors = np.minimum(norms(peak.root.T), norms(self.covariance_root.T))
        return bool((np.abs(gaps) <= _NEAR / 4 * errors).all())

    def _length(self, coordinates: Array) -> float:
        """The root mean square of the change in the predictors."""
        return math.sqrt(coordinates @ coordinates / self.problem.weight)

    @cached_property
    def covariance_root(self) -> Array:
        return self.problem.basis @ self._factored[1]

    @cached_property
    def step(self) -> Step:
        inverse = self._factored[1]
        effects = self.derivatives.score @ inverse
        errors = norms(self.covariance_root.T)
        errors[errors == 0] = np.inf
        noise = 4 * math.ulp(1.0) * float(np.abs(self.parameters) @ (1 / errors))
        change = inverse @ effects
        if self.problem.is_unitless:
            change /= max(1, self._length(change) / (_MAX_STEP + self._length(self.coef)))
        return Step(change, math.sqrt(effects @ effects), noise)

    def whitened(self, changes: Array) -> Array:
        return self._factored[0] @ changes

    def separation(self) -> Separation | None:
        """Any directions that move only predictors in which the likelihood has levelled off."""
        problem = self.problem
        assert isinstance(problem, Objective)
        likelihood = problem.likelihood
        basis = problem.basis
        usual = np.maximum(self.derivatives.curvatures / problem.weight, 1e-200)
        floors = PERFECT * (np.ones_like(usual) if likelihood.is_unitless else usual)
        used = (basis[own.places].any(axis=0) for own in likelihood.predictors)
        least = 10 * reduce(np.maximum, map(np.multiply, used, floors))
        if not scipy.linalg.lapack.dpotrf(self.derivatives.information - np.diag(least))[1]:
            return None
        rest = replace(likelihood, function=partial(_informative, likelihood, floors))
        gram = Objective(problem.source, rest, basis, is_dense=True).at(self.parameters).information
        values, vectors = np.linalg.eigh(gram)
        if not (free := basis @ vectors[:, values < 1e-13]).size:
            return None
        unbounded = norms(free.T) > 1e-6 * norms(basis.T)
        generic = free @ np.random.default_rng(0).uniform(1, 2, free.shape[1])
        return Separation(0, unbounded, 1e6 * math.sqrt(problem.weight) * generic * unbounded)


def _informative(
    likelihood: Likelihood, floors: Array, y: Array, *predictors: Any
) -> RowLikelihood:
    """A curvature of one in each predictor that still tells on a row's likelihood, else of zero."""
    _, score, hessian = likelihood.function(y, *predictors)
    zeros = np.zeros(len(y))
    tells = [zeros + score[k] ** 2 + abs(hessian[k][k]) > floor for k, floor in enumerate(floors)]
    contrasts = np.eye(len(floors)) if likelihood.contrasts is None else likelihood.contrasts
    return zeros, [zeros] * len(floors), -np.einsum("ki,kj,kn->ijn", contrasts, contrasts, tells)
