"""Newton-Raphson or Fisher scoring with step halving: the one loop that fits every likelihood.

Steps are measured in standard errors, so that convergence depends neither on the columns' units
nor on the last digits of the deviance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.line_search import MAX_HALVINGS, backtrack

TOLERANCE = 1e-9
MAX_ITERATIONS = 100

_SHORT_STEP = 1e-4  # so short a step gains less than the objective may be able to show
_SLOW_RATE = 0.2  # steps that shrink by less than this are not converging as Newton's do
_MAX_RATE = 0.7
_ANDERSON_DEPTH = 6
_MAX_SCORING_ITERATIONS = 12  # Fisher scoring seldom needs more on data that suit the model


class Step(NamedTuple):
    """A change of the coefficients, its `size` in the information's norm, and that size's noise.

    `weight_change`, where known, is the largest share by which it changes a working weight.
    """

    change: Array
    size: float
    noise: float = 0.0
    weight_change: float = math.inf


class NewtonIterate(Protocol):
    """A likelihood at some coefficients."""

    @property
    def coef(self) -> Array:
        """The coefficients."""

    @property
    def objective(self) -> float:
        """The deviance plus any penalty; not finite where the model is undefined."""

    @property
    def unit(self) -> float:
        """Roughly the size of a step of one standard error."""

    @property
    def step(self) -> Step:
        """The step to the minimum of the quadratic approximation."""

    def whitened(self, changes: Array) -> Array:
        """Columns of changes, in coordinates where the information is about the identity."""


P = TypeVar("P", bound=NewtonIterate)


@dataclass(frozen=True, eq=False)
class Descent(Generic[P]):
    """The last point, whose step has not been taken."""

    point: P
    iterations: int
    converged: bool


def descend(
    at: Callable[[Array], P],
    point: P,
    *,
    is_newton: bool,
    newton_change: Callable[[P], Array] | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    is_separated: Callable[[P], bool] | None = None,
    tick: Callable[[], None] | None = None,
) -> Descent[P]:
    """Descend from a point with a finite objective, until a step is below the tolerance.

    Newton's steps are lengthened while they shrink slowly. Other steps converge only linearly, so
    they get Anderson acceleration, and if that takes long the costlier `newton_change` replaces
    them. When steps are short but shrink slowly, and at the end, `is_separated` is asked if the
    minimum lies at infinity.
    """
    history: list[tuple[Array, Array]] = []
    previous = math.inf
    for iteration in range(1, max_iterations + 1):
        change, size, noise, weight_change = point.step
        unit = point.unit
        enough = tolerance * unit + noise
        converged = (
            size <= enough or previous <= size <= 100 * enough or weight_change <= tolerance / 2
        )
        is_last = converged or iteration == max_iterations
        is_slow = _SLOW_RATE * previous < size < _SHORT_STEP * unit
        if is_separated and (is_last or is_slow) and is_separated(point):
            break
        if is_last:
            return Descent(point, iteration, bool(converged))
        better = None
        if is_newton:
            # Where the deviance flattens out, Newton's steps fall short by about this much.
            # Beyond a rate of 1/2, lengthening a step that reverses would oscillate.
            rate = min(size / previous, _MAX_RATE)
            if rate < 0.5 or not _reverses(point, history[-1][1]):
                change = change * (1 + 2 * rate**2)
            history = [(point.coef, change)]
        else:
            if newton_change and iteration >= _MAX_SCORING_ITERATIONS:
                change = newton_change(point)
                history = history if iteration > _MAX_SCORING_ITERATIONS else []
            history = [*history[1 - _ANDERSON_DEPTH :], (point.coef, change)] if size < unit else []
            if len(history) > 1:
                better = _halve_step(at, point, _anderson_step(point, history), attempts=1)
        better = better or _halve_step(at, point, change, MAX_HALVINGS)
        if better is None or _is_stalled(point, better):
            if is_separated:
                is_separated(point)
            break
        point = better
        previous = size
        if tick:
            tick()
    return Descent(point, iteration, converged=False)


def _halve_step(at: Callable[[Array], P], point: P, change: Array, attempts: int) -> P | None:
    """The first of a change, its half, its quarter and so on that does not raise the objective."""
    slack = 1e-13 * abs(point.objective) + 4 * point.step.noise * math.sqrt(abs(point.objective))
    if point.step.size < _SHORT_STEP * point.unit:
        slack += (100 * _SHORT_STEP * point.unit) ** 2
    return backtrack(
        lambda length: at(point.coef + length * change),
        lambda trial: -math.inf < trial.objective <= point.objective + slack,
        attempts,
    )


def _reverses(point: NewtonIterate, earlier: Array) -> bool:
    """Whether a point's step goes against an earlier change."""
    return bool(
        point.whitened(np.column_stack((point.step.change, earlier))).prod(axis=1).sum() < 0
    )


def _is_stalled(point: NewtonIterate, better: NewtonIterate) -> bool:
    """Whether a step that promised much gained only rounding, as at the boundary of the domain."""
    size = abs(point.objective) + 100 * point.unit**2
    if point.objective - better.objective >= 1e-14 * size:
        return False
    return point.step.size**2 > 1e-6 * size + 100 * point.step.noise * math.sqrt(size)


def _anderson_step(point: NewtonIterate, history: list[tuple[Array, Array]]) -> Array:
    """Anderson (1965) acceleration: go to where a combination of the recent steps vanishes."""
    coefs, changes = (np.column_stack(each) for each in zip(*history, strict=True))
    whitened = point.whitened(changes)
    weights = np.linalg.lstsq(np.diff(whitened), whitened[:, -1], rcond=1e-8)[0]
    change: Array = changes[:, -1] - np.diff(coefs + changes) @ weights
    length = np.linalg.norm(point.whitened(change[:, None]))
    return change if length <= 50 * np.linalg.norm(whitened[:, -1]) else changes[:, -1]
