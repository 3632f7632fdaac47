"""Iteratively reweighted least squares, for any family and link, with its starting values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.sampling import pilot_rows
from formulae.numerics.data.threaded import threaded
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.working import (
    GLMProblem,
    Iterate,
    deviance_at,
    mean_response,
    project,
    working_rows,
)
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, TOLERANCE, Descent, descend
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.least_squares import Solution, least_squares

_PILOT_ROWS = 30_000
_PILOT_SHRINKAGE = 2e-3
_TRUSTED_ETA_CHANGE = 1.5


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where IRLS ended. `pearson` is the sum of squared Pearson residuals.

    `solution` is that of the working rows there, whose root is the information's. A fit without
    columns has none.
    """

    coef: Array
    deviance: float
    penalty: float
    pearson: float
    iterations: int
    converged: bool
    solution: Solution | None

    @classmethod
    def at(cls, last: Iterate, descent: Descent[Any]) -> Self:
        """The result of a descent that ended at an iterate."""
        coef = last.coef
        root = last.reduction.root
        if descent.converged:
            coef = coef + descent.point.step.change[: len(coef)]
            if coef[~root.kept].any():  # the start used aliased columns
                coef = root.inverse @ (root.matrix @ coef)
        pearson = last.pearson
        if descent.converged and pearson <= 2 * descent.point.step.size**2:
            pearson = 0.0  # the fit is perfect, but for that last step
        solution = Solution(coef, root, root.matrix @ coef, pearson, last.reduction.norms)
        deviance = max(last.deviance, 0.0)
        return cls(coef, deviance, 0.0, pearson, descent.iterations, descent.converged, solution)

    def without_rounding(self, centring: Centring) -> Self:
        """This optimum on centred columns, with a `pearson` of zero if rounding explains it."""
        assert self.solution is not None
        lengths = centring.before(self.solution.norms)
        rounding = 16 * math.ulp(1.0) * float(lengths @ np.abs(self.coef))
        return self if self.pearson > rounding**2 else replace(self, pearson=0.0)

    def uncentred(self, centring: Centring) -> Self:
        """This optimum on centred columns, as one on the original columns."""
        if self.solution is None or not centring.steps:
            return self
        solution = self.solution.uncentred(centring)
        return replace(self, coef=solution.coef, solution=solution)

    @property
    def objective(self) -> float:
        """The deviance plus the penalty."""
        return self.deviance + self.penalty

    @property
    def least(self) -> float:
        """The objective if the fit converged, and otherwise NaN."""
        return self.objective if self.converged else math.nan


def irls(
    source: RowSource,
    family: Family,
    start: Array | None = None,
    *,
    constraints: Array | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    is_separated: Callable[[Iterate], bool] | None = None,
    tick: Callable[[], None] | None = None,
) -> Optimum:
    """Minimise the deviance.

    Parameters
    ----------
    source, family
        A binomial response is a proportion, with the trials in the weights.
    start : array, optional
        A warm start. One at which the model is undefined is ignored.
    constraints : array, optional
        A matrix whose product with the coefficients, and with `start`, is zero.
    tolerance : float
        The last step is below this many standard errors.
    max_iterations, is_separated, tick
        As for `descend`.
    """
    problem = GLMProblem(threaded(source), family, constraints)

    def search(first: Iterate, is_separated: Callable[[Iterate], bool] | None = None) -> Optimum:
        found = descend(
            problem.at,
            first,
            is_newton=family.is_canonical,
            newton_change=lambda point: problem.newton_change(point.coef),
            tolerance=tolerance,
            max_iterations=max_iterations,
            is_separated=is_separated,
            tick=tick,
        )
        return Optimum.at(found.point, found)

    optimum = search(first_iterate(problem, start), is_separated)
    return best_of_two_starts(problem, optimum, search) if start is None else optimum


def best_of_two_starts(
    problem: GLMProblem, found: Optimum, search: Callable[[Iterate], Optimum]
) -> Optimum:
    """An optimum, or a better one from a second start if the likelihood may be multimodal."""
    if not (found.converged and problem.family.is_multimodal):
        return found
    try:
        other = search(problem.at(start_at_mean(problem)))
    except DataError:
        return found
    return other if other.least < found.objective - 1e-9 * abs(found.objective) else found


def first_iterate(problem: GLMProblem, start: Array | None) -> Iterate:
    """The first valid start: the one given, a pilot fit's, R's, or one mean for all rows."""
    for guess in (lambda _: start, _from_pilot):
        coef = guess(problem)
        if coef is not None and math.isfinite((iterate := problem.at(coef)).deviance):
            return iterate
    near = problem.near_responses()
    iterate = problem.at(near.step.change) if math.isfinite(near.deviance) else near
    return problem.at(start_at_mean(problem)) if is_poor_start(iterate, near) else iterate


def is_poor_start(first: Iterate, near: Iterate) -> bool:
    """Whether R's first guess, a step from `near` the responses, is worse than one mean for all.

    An extreme response takes all the weight in that step, and throws the other rows far out.
    """
    if not math.isfinite(first.deviance):
        return True
    if first.deviance <= 10 * near.reduction.squares:  # roughly the deviance of one mean
        return False
    problem = first.problem
    try:
        return deviance_at(problem.source, problem.family, start_at_mean(problem)) < first.deviance
    except DataError:
        return False


def _from_pilot(problem: GLMProblem) -> Array | None:
    """A one-step estimator: a fit to a pilot sample, then a scoring step on all the rows."""
    source = problem.source
    family = problem.family
    if problem.constraints is not None or (rows := pilot_rows(source, _PILOT_ROWS)) is None:
        return None
    if family.is_discrete:  # so that a level without events among these rows stays finite
        y = rows.response
        rows = replace(rows, response=y + _PILOT_SHRINKAGE * (y.mean() - y))
    try:
        pilot = irls(rows, family, tolerance=3, max_iterations=15)
    except DataError:
        return None
    if not pilot.converged or pilot.solution is None:
        return None
    # The pilot knows little of a rare level, so a prior of unit variance holds it near the others.
    inverse = pilot.solution.root.inverse
    levels = inverse[problem.level_columns & family.is_discrete]
    precision = scipy.linalg.cho_factor(np.eye(inverse.shape[1]) + levels.T @ levels)
    coef = inverse @ scipy.linalg.cho_solve(precision, pilot.solution.effects)
    score = source.total(partial(_score, family, coef)) * (rows.n_rows / source.n_rows)
    change = inverse @ scipy.linalg.cho_solve(precision, score @ inverse, check_finite=False)
    return coef + change if problem.max_eta_change(change) < _TRUSTED_ETA_CHANGE else coef


def _score(family: Family, coef: Array, rows: Rows) -> Array:
    working = working_rows(family, coef, rows)
    with np.errstate(invalid="ignore"):
        return rows.design.transpose_times(working.weigh(working.response))


def start_at_mean(problem: GLMProblem) -> Array:
    """The coefficients nearest to one mean for all rows, moved until no offset is out of range."""
    source = problem.source
    family = problem.family
    with np.errstate(all="ignore"):
        eta = float(family.link.predictor(np.array([mean_response(source)]))[0])
    ones = least_squares(
        source.map(lambda rows: replace(rows, response=np.ones(rows.n_rows), offset=None))
    ).coef
    if problem.constraints is not None:
        ones = project(problem.constraints, ones)
    offsets = source.total(_offset_range)
    for end in (min, max) if math.isfinite(eta) else ():
        coef: Array = (eta - end(offsets, default=0)) * ones
        if math.isfinite(deviance_at(source, family, coef)):
            return coef
    raise DataError(
        f"No coefficients were found that keep every mean in the range of the {family.name} "
        f"family under the {family.link.name} link. Add an intercept, or use another link."
    )


def _offset_range(rows: Rows) -> list[float]:
    offset = rows.offset
    return [] if offset is None or not len(offset) else [offset.min(), offset.max()]
