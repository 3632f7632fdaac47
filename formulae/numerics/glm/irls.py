"""Iteratively reweighted least squares, for any family and link.

Around given coefficients the deviance is nearly a weighted sum of squares of the *working rows*.
Each iteration minimises that: by least squares, or by the `solve` of a penalised fit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.design import BLOCK_ROWS, SMALL
from formulae.numerics.glm.descent import MOST_ITERATIONS, TOLERANCE, Descent, Step, descend
from formulae.numerics.glm.families import Family, tally
from formulae.numerics.glm.head_start import head_start
from formulae.numerics.least_squares import Solution, least_squares
from formulae.numerics.reduction import Reduction, reduce_rows
from formulae.numerics.rows import Rows, RowSource

Solve: TypeAlias = Callable[[RowSource, Array], Array]
Penalty: TypeAlias = Callable[[Array], float]

_LONGEST_REACH = 3.0
_PILOT_ROWS = 30_000
_PILOT_SHRINKAGE = 2e-3


@dataclass(frozen=True, eq=False)
class WorkingRows(Rows):
    """Rows whose response is the working residual, with the working weights and no offset.

    `deviance` and `pearson`, the sum of squared Pearson residuals, are totals over these rows.
    """

    deviance: float = 0.0
    pearson: float = 0.0


def working_rows(family: Family, coef: Array, rows: Rows) -> WorkingRows:
    """The working rows at some coefficients. For a source, map `partial(working_rows, ...)`."""
    return _linearise(family, rows, rows.linear_predictor(coef))


def _linearise(family: Family, rows: Rows, eta: Array) -> WorkingRows:
    """The working rows at a linear predictor, which is overwritten."""
    weights, deviance, pearson = np.empty(rows.n_rows), 0.0, 0.0
    with np.errstate(all="ignore"):
        for start in range(0, rows.n_rows, BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            deviances, own, resid = family.working(rows.response[block], eta[block])
            if rows.weights is not None:
                deviances, own = deviances * rows.weights[block], own * rows.weights[block]
            weights[block], eta[block] = own, resid
            deviance += float(np.add.reduce(deviances))
            pearson += float(np.add.reduce(own * resid * resid))
    deviance = deviance if math.isfinite(pearson) else math.nan
    return WorkingRows(rows.design, eta, weights, None, rows.groups, rows.start, deviance, pearson)


def with_working_response(coef: Array, working: Rows) -> Rows:
    """Working rows whose response is `X @ coef` plus the residual, for a fit from scratch."""
    return replace(working, response=working.design @ coef + working.response)


@dataclass(frozen=True, eq=False)
class Problem:
    """A deviance to minimise. Steps leave `constraints @ coef` as it is."""

    source: RowSource
    family: Family
    solve: Solve | None = None
    penalty: Penalty | None = None
    constraints: Array | None = None

    @cached_property
    def preview(self) -> Rows:
        """A few of the rows."""
        return self.source.preview(256)

    @cached_property
    def least_unit(self) -> float:
        """A floor for `Iterate.unit`, which keeps steps measurable as the deviance vanishes."""
        if not self.family.is_discrete or not self.preview.n_rows:
            return 0.0
        return 0.1 * math.sqrt(min(1, self.preview.weigh(self.preview.response + 0.01).mean()))

    def at(self, coef: Array) -> "Iterate":
        """The problem at some coefficients."""
        return self.around(coef, self.source.map(partial(working_rows, self.family, coef)))

    def around(self, coef: Array, working: RowSource) -> "Iterate":
        """The problem as some working rows approximate it."""
        deviance, pearson = working.total(_misfit)
        objective = deviance
        if self.penalty is not None and math.isfinite(deviance):
            objective += self.penalty(coef)
        return Iterate(self, coef, working, deviance, pearson, objective)


def _misfit(rows: Rows) -> tuple[float, float]:
    assert isinstance(rows, WorkingRows)
    return rows.deviance, rows.pearson


@dataclass(frozen=True, eq=False)
class Iterate:
    """A problem at some coefficients."""

    problem: Problem
    coef: Array
    working: RowSource
    deviance: float
    pearson: float
    objective: float

    @property
    def unit(self) -> float:
        """Roughly the size of a step of one standard error."""
        spread = math.sqrt(max(self.deviance, 0) / self.problem.source.n_rows)
        return max(spread, self.problem.least_unit)

    @cached_property
    def reduction(self) -> Reduction:
        """The working rows, reduced."""
        return reduce_rows(self.working)

    @cached_property
    def step(self) -> Step:
        """The step to the minimum of the working sum of squares."""
        if (solve := self.problem.solve) is not None:
            target = solve(self.working.map(partial(with_working_response, self.coef)), self.coef)
            change = target - self.coef
            squares, whole = self.working.total(partial(_squared_lengths, change, target))
            return Step(change, math.sqrt(squares), 1e-13 * math.sqrt(whole))
        step, family = self.step_for(self.effects), self.problem.family
        if family.is_discrete:
            # With many rows a standard error is small, and a step of a millionth of one may
            # change nothing that is reported. Seeing this saves a pass.
            is_short = family.is_canonical and TOLERANCE < step.size / self.unit < 1e-6
            return step._replace(stir=self._reach(step.change)) if is_short else step
        if family.link.name != "log" or not self.coef.any():
            return step
        # These deviances level off far from the fit. A step must not leap onto such a plateau,
        # nor pass for short there.
        reach = self._reach(step.change)
        size = max(step.size, 1e-3 * self.unit * reach * (reach > 1e-3))
        return Step(step.change / max(1, reach / _LONGEST_REACH), size, step.noise)

    def _reach(self, change: Array) -> float:
        """About the most that a change adds to any row's linear predictor."""
        design = self.problem.preview.design
        of_levels = change[design.mark([s for s in design.strips if s.coding and not s.numbers])]
        return float(np.abs(np.append(design @ change, of_levels)).max(initial=0))

    @property
    def effects(self) -> Array:
        """The score, in the basis where the information is the identity."""
        reduction, ones = self.reduction, self.problem.preview.design.intercept
        if ones is None:
            return reduction.effects
        return reduction.effects + reduction.centre * reduction.root.matrix[:, ones]

    def step_for(self, effects: Array) -> Step:
        """The step that some effects call for, within the constraints."""
        inverse = self.reduction.root.inverse
        if self.problem.constraints is not None:
            effects = within(self.problem.constraints @ inverse, effects)
        noise = 2 * math.ulp(1.0) * float(self.reduction.norms @ np.abs(self.coef))
        return Step(inverse @ effects, math.sqrt(effects @ effects), noise)

    def optimum(self, descent: Descent[Any]) -> "Optimum":
        """The result of a descent that ended here."""
        coef, solution = self.coef, None
        if descent.converged:
            coef = coef + descent.point.step.change[: len(coef)]
        if self.problem.solve is None:
            root, norms = self.reduction.root, self.reduction.norms
            if descent.converged and coef[~root.kept].any():  # the start used aliased columns
                coef = root.inverse @ (root.matrix @ coef)
            solution = Solution(coef, root, root.matrix @ coef, self.pearson, norms)
        deviance, penalty = max(self.deviance, 0.0), self.objective - self.deviance
        ending = descent.iterations, descent.converged
        return Optimum(coef, deviance, penalty, self.pearson, *ending, solution)

    def whitened(self, changes: Array) -> Array:
        """Columns of changes, in coordinates where length is roughly size."""
        if self.problem.solve is None:
            return self.reduction.root.matrix @ changes
        rows = self.working.preview(1000)
        return (rows.design @ changes) * np.sqrt(rows.weigh(np.ones(1)))[:, None]


def within(constraints: Array, vector: Array) -> Array:
    """The nearest vector whose product with the constraints is zero."""
    basis = np.linalg.qr(constraints[constraints.any(axis=1)].T)[0]
    nearest: Array = vector - basis @ (vector @ basis)
    return nearest


def _squared_lengths(change: Array, target: Array, rows: Rows) -> Array:
    squares = (rows.design @ np.column_stack((change, target))) ** 2
    return rows.weigh(np.ones(rows.n_rows)) @ squares


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where IRLS ended. `pearson` is the sum of squared Pearson residuals.

    `solution` is that of the working rows there, whose root is the information's. A fit with its
    own `solve` has none.
    """

    coef: Array
    deviance: float
    penalty: float
    pearson: float
    iterations: int
    converged: bool
    solution: Solution | None

    @property
    def objective(self) -> float:
        """The deviance plus the penalty."""
        return self.deviance + self.penalty

    @property
    def least(self) -> float:
        """The objective if it is known to be the least, and otherwise NaN."""
        return self.objective if self.converged else math.nan


def irls(
    source: RowSource,
    family: Family,
    start: Array | None = None,
    *,
    solve: Solve | None = None,
    penalty: Penalty | None = None,
    constraints: Array | None = None,
    tolerance: float = TOLERANCE,
    most_iterations: int = MOST_ITERATIONS,
    is_newton: bool | None = None,
    runs_away: Callable[[Iterate], bool] | None = None,
    tick: Callable[[], None] | None = None,
) -> Optimum:
    """Minimise `deviance + penalty(coef)`.

    Parameters
    ----------
    source, family
        A binomial response is a share, with the trials in the weights.
    start : array, optional
        A warm start. One at which the model is undefined is ignored.
    solve : callable, optional
        `solve(rows, coef)` gives the coefficients b that minimise `sum(w * (z - X b)²) +
        penalty(b)`, where the rows have the working weights w, the working response z and no
        offset. `coef` is the current estimate. By default, least squares.
    constraints : array, optional
        Without `solve`: a matrix whose product with the coefficients, and with `start`, is zero.
    tolerance : float
        The last step is below this many standard errors.
    is_newton, runs_away, tick
        As for `descend`. By default the steps are taken to be Newton's if the link is canonical.
    """
    problem = Problem(source, family, solve, penalty, constraints)
    spent, size = 0, source.n_rows * problem.preview.design.n_columns
    is_plain = solve is None and constraints is None and family.is_canonical
    if is_plain and 0 < size <= SMALL:
        start, spent = head_start(source.preview(source.n_rows), family, start, most_iterations - 1)
    found = descend(
        problem.at,
        first_iterate(problem, start),
        is_newton=family.is_canonical if is_newton is None else is_newton,
        tolerance=tolerance,
        most_iterations=most_iterations - spent,
        runs_away=runs_away,
        tick=tick,
    )
    return found.point.optimum(Descent(found.point, spent + found.iterations, found.converged))


def first_iterate(problem: Problem, start: Array | None) -> Iterate:
    """The first start at which the model is defined."""
    guesses = (lambda _: start, _from_pilot, _from_responses, _from_mean)
    for guess in guesses:
        coef = guess(problem)
        if coef is not None and math.isfinite((iterate := problem.at(coef)).objective):
            return iterate
    family = problem.family
    raise DataError(
        f"No coefficients were found that keep every mean in the range of the {family.name} "
        f"family under the {family.link.name} link. Add an intercept, or use another link."
    )


def _from_pilot(problem: Problem) -> Array | None:
    """A fit to some of many rows, which spares the first passes over them all."""
    source, family = problem.source, problem.family
    if source.n_rows < 4 * _PILOT_ROWS or problem.solve is not None:
        return None
    rows = source.preview(_PILOT_ROWS)
    if not 20 * rows.design.n_columns < rows.n_rows < source.n_rows / 2:
        return None
    rows = rows.take(np.arange(rows.n_rows))  # contiguous, for the passes to come
    if family.is_discrete:  # so that a level without events among these rows stays finite
        y = rows.response
        rows = replace(rows, response=y + _PILOT_SHRINKAGE * (y.mean() - y))
    try:
        pilot = irls(rows, family, constraints=problem.constraints, tolerance=3, most_iterations=15)
    except DataError:
        return None
    return pilot.coef if pilot.converged else None


def _from_responses(problem: Problem) -> Array | None:
    """One step from means that are nearly the responses themselves, as in R."""
    zeros = np.zeros(problem.preview.design.n_columns)
    iterate = problem.around(zeros, problem.source.map(partial(_near_responses, problem.family)))
    return iterate.step.change if math.isfinite(iterate.deviance) else None


def _near_responses(family: Family, rows: Rows) -> WorkingRows:
    with np.errstate(all="ignore"):
        mu = family.start(rows.response, 1.0 if rows.weights is None else rows.weights)
        eta = family.link.predictor(mu)
        working = _linearise(family, rows, eta.copy())
        np.add(working.response, _less_offset(eta, rows), out=working.response)
    return working if np.isfinite(eta).all() else replace(working, deviance=math.nan)


def _less_offset(eta: Array, rows: Rows) -> Array:
    return eta if rows.offset is None else eta - rows.offset


def _from_mean(problem: Problem) -> Array | None:
    """The coefficients nearest to one mean for all rows, moved until no offset is out of range."""
    source, family = problem.source, problem.family
    with np.errstate(all="ignore"):
        eta = float(family.link.predictor(np.array([mean_response(source)]))[0])
    if not math.isfinite(eta):
        return None
    ones = least_squares(
        source.map(lambda rows: replace(rows, response=np.ones(rows.n_rows), offset=None))
    ).coef
    if problem.constraints is not None:
        ones = within(problem.constraints, ones)
    offsets = source.total(_offset_range)
    levels = (eta - offset for offset in (min(offsets, default=0), max(offsets, default=0)))
    return next((x * ones for x in levels if math.isfinite(problem.at(x * ones).deviance)), None)


def _offset_range(rows: Rows) -> list[float]:
    offset = rows.offset
    return [] if offset is None or not len(offset) else [offset.min(), offset.max()]


def mean_response(source: RowSource) -> float:
    """The weighted mean of the response."""
    total, weight = source.total(lambda rows: (rows.weigh(rows.response).sum(), rows.total_weight))
    return float(total / weight)


def null_deviance(source: RowSource, family: Family, *, intercept: bool) -> float:
    """The deviance of the model with only the offset and, if there is one, the intercept."""
    if intercept and source.preview(1).offset is None:
        return source.total(partial(_deviance_around, family, mean_response(source)))
    columns = np.arange(int(intercept))
    source = source.map(lambda rows: replace(rows, design=rows.design.select(columns)))
    if intercept:
        return irls(source, family, tolerance=1e-7).deviance
    return Problem(source, family).at(np.zeros(0)).deviance


def _deviance_around(family: Family, mean: float, rows: Rows) -> float:
    y, weights = tally(rows) if family.is_discrete else (rows.response, rows.weigh(np.ones(1)))
    return float(np.sum(weights * family.deviance(y, np.full(len(y), mean))))
