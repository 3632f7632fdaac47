"""Nonlinear least squares: a search by scipy's trust-region methods, then Gauss-Newton steps.

A search that compares sums of squares stalls at about half the digits, where their changes are
lost in rounding. Gauss-Newton steps use the gradient, so they go on to the rest, and they say
whether the point is a minimum.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.data.sampling import MIN_STRIDE, random_rows
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.linear.triangular import CholeskyFactor, norms
from formulae.numerics.nonlinear.search import SEARCHES, CurveProblem, ScaledProblem, other_starts

_PILOT_ROWS = 4_000
_PROFILE_EVALUATIONS = 200  # these searches start next to their answers, or in vain
_POOR_RSQUARED = 0.1  # an R² that a wrong minimum, such as a side lobe of a sine, may reach
_GOOD_RSQUARED = 0.5
_SPREADS = (0.5, 1.5, 4.0)  # of the other starts, in the logarithms of the parameters
_RESTART_ROWS = 1_000
_OVERFIT_GAIN = 20.0  # in variances: what the best of many starts may gain by fitting noise
_SAME_MINIMUM = 1e-6  # the share by which two sums of squares may differ and count as equal
_MAX_STEPS = 30
_CONVERGED = 1e-4  # the distance to the minimum, in standard errors, that a fit may leave
_TOLERANCE = 1e-8  # and that at which we stop trying
_DIFFERENCE_NOISE = 1e-8  # the share of a derivative that a finite difference may get wrong


@dataclass(frozen=True, eq=False)
class CurveIterate:
    """Parameters, and the curve's linear approximation there.

    `root` is that of the weighted Jacobian, and `step` is Gauss and Newton's for the parameters
    that are not `held` at a bound. It promises to lower `rss` by `gain`. `noise` is the sum of
    squares that rounding alone leaves. `unidentified` marks parameters that the data cannot
    tell apart.
    """

    theta: Array
    rss: float
    root: CholeskyFactor
    step: Array
    gain: float
    noise: float
    held: BoolArray
    unidentified: BoolArray
    n_rows: int

    def is_within(self, standard_errors: float) -> bool:
        """Whether the minimum is this near: Bates and Watts' relative offset criterion."""
        return self.gain <= standard_errors**2 * self.rss / self.n_rows + self.noise

    @property
    def converged(self) -> bool:
        """Whether this is a minimum."""
        return self.is_within(_CONVERGED)

    @property
    def is_proper(self) -> bool:
        """Whether this is a minimum that determines every parameter."""
        return self.converged and not self.unidentified.any()


def minimise(
    problem: CurveProblem, start: Array, tick: Callable[[], None] = lambda: None
) -> CurveIterate | None:
    """The first proper minimum that a search finds, or else the lowest point that any reached.

    None if the curve or its derivatives were undefined wherever they ended, and at the start.
    """
    reached = []
    for theta in _searches(problem, start, tick):
        if (point := _gauss_newton(problem, theta)) is not None:
            if point.is_proper:
                return point
            reached.append(point)
    reached += filter(None, [_linearise(problem, start)])
    return min(reached, key=lambda point: point.rss, default=None)


def multistart(
    problem: CurveProblem, start: Array, point: CurveIterate, tick: Callable[[], None]
) -> CurveIterate:
    """Multistart: a clearly lower minimum, if a point is hardly better than the mean.

    Near starts come first, so that of two equal minima, such as aliased frequencies, the nearer
    one is kept.
    """
    count = problem.curve.n_rows
    if point.rss <= max((1 - _POOR_RSQUARED) * problem.tss, point.noise):
        return point
    is_real = point.is_proper and problem.tss - point.rss > _OVERFIT_GAIN * point.rss / count
    if is_real and not problem.curve.may_be_periodic:
        return point
    task = _pilot(problem, start, tick)
    for spread in _SPREADS:
        for theta in _minima(task, other_starts(task, spread)):
            found = _gauss_newton(problem, theta)
            if found is not None and found.rss < point.rss and not found.is_proper:
                found = minimise(problem, found.theta, tick)
            if found is not None and found.is_proper and _is_clearly_lower(found, point, problem):
                point = found
        if point.rss < (1 - _GOOD_RSQUARED) * problem.tss:
            break
    return point


def lowest_from_random(
    problem: CurveProblem,
    start: Array,
    count: int,
    point: CurveIterate | None,
    tick: Callable[[], None],
) -> CurveIterate | None:
    """The lowest of a point and the minima that `count` random starts lead to, near and far."""
    task = _pilot(problem, start, tick)
    shares = np.bincount(np.arange(count) % len(_SPREADS)).tolist()
    starts = [x for own in zip(_SPREADS, shares, strict=False) for x in other_starts(task, *own)]
    return lowest(point, (minimise(problem, theta, tick) for theta in _minima(task, starts)))


def lowest(
    point: CurveIterate | None, others: Iterable[CurveIterate | None]
) -> CurveIterate | None:
    """The lowest of a point and the proper minima among others. Of equal minima, the first."""
    for found in others:
        if found is None or not found.is_proper:
            continue
        margin = 0.0 if point is None else _SAME_MINIMUM * point.rss + point.noise
        if point is None or found.rss < point.rss + (-margin if point.is_proper else margin):
            point = found
    return point


def _pilot(problem: CurveProblem, start: Array, tick: Callable[[], None]) -> ScaledProblem:
    """The problem on few enough rows, and with short enough searches, to try many starts."""
    rows = random_rows(problem.curve.n_rows, _RESTART_ROWS)
    pilot = replace(problem.take(rows), max_evaluations=_PROFILE_EVALUATIONS)
    return ScaledProblem(pilot, start, tick)


def _minima(task: ScaledProblem, starts: list[Array]) -> list[Array]:
    """The proper minima that some starts lead to, the nearest to the task's own start first."""
    ends = (minimise(task.problem, other, task.tick) for other in starts)
    proper = [end.theta for end in ends if end is not None and end.is_proper]
    return sorted(proper, key=lambda theta: np.abs(task.point(theta - task.start)).sum())


def _is_clearly_lower(found: CurveIterate, point: CurveIterate, problem: CurveProblem) -> bool:
    gain = point.rss - found.rss - point.noise
    if point.rss >= problem.tss > found.rss or not point.is_proper:
        return gain > _SAME_MINIMUM * point.rss
    return gain > min(_OVERFIT_GAIN / found.n_rows, 1) * found.rss


def profile(
    problem: CurveProblem, best: Array, position: int, rss: float, sigma: float
) -> Callable[[float], float]:
    """The least sum of squares with one parameter held at a value: its rise, in variances."""
    path = [best]
    problem = replace(problem, max_evaluations=_PROFILE_EVALUATIONS)

    def rise(value: float) -> float:
        # Starting from the nearest solution on the way out keeps to the estimate's own valley.
        low, high = sorted((best[position], value))
        inner = (theta for theta in path if low <= theta[position] <= high)
        start = min(inner, key=lambda theta: abs(theta[position] - value)).copy()
        start[position] = value
        held = problem.fixing(position, value)
        if (point := minimise(held, start)) is None:
            return math.nan
        path.append(point.theta)
        return (point.rss - rss) / sigma**2

    return rise


def _searches(problem: CurveProblem, start: Array, tick: Callable[[], None]) -> Iterator[Array]:
    """Where each method ends, the quickest first."""
    count = problem.curve.n_rows
    if not (problem.lower < problem.upper).any():
        yield start
        return
    if count > MIN_STRIDE * _PILOT_ROWS:
        pilot = minimise(problem.take(random_rows(count, _PILOT_ROWS)), start, tick)
        if pilot is not None and pilot.is_proper:
            yield pilot.theta
    for search in SEARCHES:
        theta = search(ScaledProblem(problem, start, tick))
        if ((problem.lower <= theta) & (theta <= problem.upper)).all():
            yield theta


def _gauss_newton(problem: CurveProblem, theta: Array) -> CurveIterate | None:
    """Take Gauss-Newton steps for as long as they bring the minimum nearer."""
    point = _linearise(problem, theta)
    for _ in range(_MAX_STEPS):
        if point is None or point.gain <= _TOLERANCE**2 * point.rss / point.n_rows:
            break
        moved = _linearise(problem, np.clip(point.theta + point.step, problem.lower, problem.upper))
        slack = 1e-9 * point.rss + 2 * math.sqrt(point.rss * point.noise)
        if moved is None or moved.gain >= point.gain or moved.rss > point.rss + slack:
            break
        point = moved
    return point


def _linearise(problem: CurveProblem, theta: Array) -> CurveIterate | None:
    """The point at some parameters, unless the curve is undefined or too large to square there."""
    values, jacobian = problem.curve.linearised(theta)
    with np.errstate(all="ignore"):
        resid = problem.scaled(problem.response - values)
        jacobian = problem.scaled(jacobian)
        rss = float(resid @ resid)
        lengths = norms(jacobian.T)
    if not (math.isfinite(rss) and lengths.max() < 1e150):
        return None
    whole = free = least_squares(Rows(Design.of(jacobian.T), resid))
    descent = whole.effects @ whole.root.matrix
    held = ((theta <= problem.lower) & (descent <= 0)) | ((theta >= problem.upper) & (descent >= 0))
    step = np.zeros(len(theta))
    gain = 0.0
    if not held.all():
        if held.any():
            free = least_squares(Rows(Design.of(whole.root.matrix[:, ~held]), whole.effects))
        step[~held] = free.coef
        gain = float(free.effects @ free.effects)
    size = float(lengths @ np.abs(theta) + np.linalg.norm(problem.scaled(values)))
    noise = (2 * math.ulp(1.0) * size) ** 2
    unidentified = np.zeros(len(theta), bool)
    if not held.all():
        unidentified[~held] = _aliased(free.root, lengths[~held], exact=problem.curve.is_exact)
    return CurveIterate(theta, rss, whole.root, step, gain, noise, held, unidentified, len(resid))


def _aliased(root: CholeskyFactor, lengths: Array, *, exact: bool) -> BoolArray:
    """The columns that take part in a dependency."""
    unidentified = ~root.kept
    with np.errstate(all="ignore"):
        shares = (
            lengths[:, None] * (root.inverse @ root.matrix[:, unidentified]) / lengths[unidentified]
        )
        inflation = lengths * norms(root.inverse.T)
    unresolved = ~(inflation < (np.inf if exact else 1 / _DIFFERENCE_NOISE))
    return unidentified | unresolved | (np.abs(shares) > 1e-6).any(axis=1)
