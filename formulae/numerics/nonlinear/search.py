"""Ways to search for a curve's parameters, each a call of one of scipy's least-squares methods."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.linear.triangular import norms
from formulae.numerics.nonlinear.curves import Curve

_MAX_EVALUATIONS = 5_000
_DRAWS = 300
_KEPT_DRAWS = 4
_DRAWS_PER_START = 10
_HUGE = 1e100  # stands in for a residual that is not finite, so that the search turns back


@dataclass(frozen=True, eq=False)
class CurveProblem:
    """A curve to bring near a response, with bounds on its parameters. Equal bounds fix one."""

    curve: Curve
    response: Array
    weights: Array | None
    lower: Array
    upper: Array
    max_evaluations: int = _MAX_EVALUATIONS

    def take(self, rows: IntArray) -> Self:
        """The problem on some of its rows."""
        weights = None if self.weights is None else self.weights[rows]
        curve = self.curve.take(rows)
        response = self.response[rows]
        return replace(self, curve=curve, response=response, weights=weights)

    def fixing(self, position: int, value: float) -> Self:
        """The problem with one parameter held at a value."""
        held = np.arange(len(self.lower)) == position
        lower = np.where(held, value, self.lower)
        upper = np.where(held, value, self.upper)
        return replace(self, lower=lower, upper=upper)

    @cached_property
    def tss(self) -> float:
        """The sum of squares about the response's mean."""
        gaps = self.scaled(self.response - np.average(self.response, weights=self.weights))
        return float(gaps @ gaps)

    def scaled(self, values: Array) -> Array:
        """Values times the roots of their rows' weights."""
        return values if self.weights is None else values * np.sqrt(self.weights)


@dataclass(frozen=True, eq=False)
class ScaledProblem:
    """A problem's free parameters in units of the start, and its residuals in the response's.

    So the data's own units do not matter to a search.
    """

    problem: CurveProblem
    start: Array
    tick: Callable[[], None]

    @cached_property
    def free(self) -> BoolArray:
        """The parameters that may move."""
        return self.problem.lower < self.problem.upper

    @cached_property
    def units(self) -> Array:
        """The size of each free parameter."""
        return np.where(self.start == 0, 1, np.abs(self.start))[self.free]

    @cached_property
    def size(self) -> float:
        """The size of the response."""
        return float(np.abs(self.problem.scaled(self.problem.response)).max()) or 1.0

    def point(self, theta: Array) -> Array:
        """The point of some parameters."""
        return theta[self.free] / self.units

    def theta(self, point: Array) -> Array:
        """The parameters of a point."""
        theta = self.start.copy()
        theta[self.free] = point * self.units
        return theta

    def residuals(self, point: Array) -> Array:
        """The curve less the response, weighted."""
        self.tick()
        problem = self.problem
        found = problem.scaled(problem.curve.values(self.theta(point)) - problem.response)
        return np.fmax(np.fmin(found / self.size, _HUGE), -_HUGE)

    def jacobian(self, point: Array) -> Array:
        """The residuals' derivatives, with zero where there is none."""
        slopes = self.problem.curve.linearised(self.theta(point))[1][self.free]
        found = self.problem.scaled(slopes).T * (self.units / self.size)
        return np.where(np.abs(found) < _HUGE, found, 0)


def _minpack(
    residuals: Callable[[Array], Array],
    jacobian: Callable[[Array], Array],
    first: Array,
    maxfev: int,
) -> Array:
    return scipy.optimize.leastsq(
        residuals, first, Dfun=jacobian, full_output=True, ftol=1e-14, xtol=1e-12, maxfev=maxfev
    )[0]


def _levenberg_marquardt(task: ScaledProblem) -> Array:
    """Levenberg and Marquardt's method, which ignores the bounds."""
    first = task.point(task.start)
    maxfev = task.problem.max_evaluations
    return task.theta(_minpack(task.residuals, task.jacobian, first, maxfev))


def _trust_region(task: ScaledProblem, x_scale: float | Literal["jac"]) -> Array:
    """The reflective trust region, with steps measured by the start's sizes or by the Jacobian."""
    problem = task.problem
    lower = task.point(problem.lower)
    upper = task.point(problem.upper)
    found = scipy.optimize.least_squares(
        task.residuals,
        task.point(task.start),
        task.jacobian,
        (lower, upper),
        ftol=1e-15,
        xtol=1e-15,
        gtol=None,
        x_scale=x_scale,
        max_nfev=problem.max_evaluations,
    ).x
    # This method stays strictly inside the bounds, however hard it presses on one.
    snapped = np.where(
        found - lower < 1e-10, -np.inf, np.where(upper - found < 1e-10, np.inf, found)
    )
    return np.clip(task.theta(snapped), problem.lower, problem.upper)


def _variable_projection(task: ScaledProblem) -> Array:
    """Solve for the parameters that enter linearly, and search only the others.

    This is Golub and Pereyra's variable projection, with Kaufman's Jacobian. It can cross a place
    where the linear parameters pass through infinity, as `a + b * x ** c` has at c = 0.
    """
    first = task.point(task.start)
    linear = _linear_parameters(task, first)
    if linear.all() or not linear.any():
        return task.start

    solved = partial(_solved, task, linear)

    def jacobian(others: Array) -> Array:
        point, columns = solved(others)
        slopes = task.jacobian(point)[:, ~linear]
        return slopes - columns @ np.linalg.lstsq(columns, slopes)[0]

    maxfev = task.problem.max_evaluations // 10
    others = _minpack(lambda x: task.residuals(solved(x)[0]), jacobian, first[~linear], maxfev)
    return task.theta(solved(others)[0])


def _solved(task: ScaledProblem, linear: BoolArray, others: Array) -> tuple[Array, Array]:
    """The point with the best linear parameters for the others, and their columns."""
    point = np.zeros(len(linear))
    point[~linear] = others
    columns = task.jacobian(point)[:, linear]
    lengths = np.maximum(norms(columns), 1 / _HUGE)
    point[linear] = -np.linalg.lstsq(columns / lengths, task.residuals(point))[0] / lengths
    return point, columns / lengths


@np.errstate(all="ignore")
def other_starts(task: ScaledProblem, spread: float, count: int = _KEPT_DRAWS) -> list[Array]:
    """The best `count` of many random starts; none if the curve is linear, with one minimum.

    The logarithm of each nonlinear parameter moves by about `spread`, and the others are solved.
    A draw that falls outside two finite bounds is replaced by a uniform one between them.
    """
    problem = task.problem
    first = task.point(task.start)
    rng = np.random.default_rng(0)
    linear = _linear_parameters(task, first)
    if linear.all():
        return []
    shape = max(_DRAWS, _DRAWS_PER_START * count), np.count_nonzero(~linear)
    factors = np.exp(rng.normal(0, spread, shape)) * rng.choice([1, -1], shape, p=[0.85, 0.15])
    draws = factors * np.where(first == 0, 1, first)[~linear]
    low = task.point(problem.lower)[~linear]
    high = task.point(problem.upper)[~linear]
    uniform = low + (high - low) * rng.random(shape)
    draws = np.where(np.isfinite(uniform) & ((draws < low) | (draws > high)), uniform, draws)
    points = (_solved(task, linear, others)[0] for others in draws) if linear.any() else draws
    starts = [np.clip(task.theta(point), problem.lower, problem.upper) for point in points]
    starts.sort(key=lambda theta: np.linalg.norm(task.residuals(task.point(theta))))
    return starts[:count]


def _linear_parameters(task: ScaledProblem, point: Array) -> BoolArray:
    """Parameters whose slopes stay as they are when all of them move."""
    linear = np.zeros(len(point), bool)
    slopes = task.jacobian(point)
    noise = np.abs(slopes).max(axis=0) * (0 if task.problem.curve.is_exact else 1e-6)
    for j in range(len(point)):
        trial = linear | (np.arange(len(point)) == j)
        moved = task.jacobian(point + 0.37 * trial)
        if slopes[:, j].any() and np.allclose(
            moved[:, trial], slopes[:, trial], 1e-9, noise[trial]
        ):
            linear = trial
    return linear


# In the order in which to try them. Each may wander where the curve overflows.
SEARCHES: tuple[Callable[[ScaledProblem], Array], ...] = tuple(
    np.errstate(all="ignore")(search)
    for search in (
        _levenberg_marquardt,
        partial(_trust_region, x_scale=1.0),
        _variable_projection,
        partial(_trust_region, x_scale="jac"),
    )
)
