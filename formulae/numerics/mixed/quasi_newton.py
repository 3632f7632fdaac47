"""The maximum of a mixed GLM's likelihood: BFGS, checked by the differences of its gradient.

Moves are made along `directions`, which are about one standard error long and uncorrelated, so
nothing depends on units. Fewer directions than parameters restrict the model. SciPy's BFGS
finds the same maxima, but its line search takes up to a third more evaluations.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.inference.profile import profile_interval
from formulae.numerics.line_search import backtrack
from formulae.numerics.mixed.marginal import Marginal, Point

POINTS = (3, 7, 15, 31, 63, 127, 255)

_TOLERANCE = 1e-5  # in standard errors
_SETTLED = 1e-4  # the change by more points that does not matter, in the same unit
_DIFFERENCE = 1e-4
_FLAT = 1e-3  # a smaller curvature may be the error of the differences
_MAX_RESTARTS = 6
_MAX_PROFILE_STEPS = 200
_SMALL = 0.03  # on the scale of the link


class Search(NamedTuple):
    """Where a search stopped. Once it is checked, `directions` is a root of the covariance."""

    point: Point
    directions: Array
    iterations: int = 0
    converged: bool = False


def first_directions(marginal: Marginal, point: Point, basis: Array) -> Array:
    """Directions from a rough expected information, for coefficients in the span of a basis."""
    rows = marginal.rows
    weight = point.mode.terms.weight
    against = basis.T @ marginal.structure.against(rows.design, weight)
    products = sum((x.T * weight[own]) @ x for own, x in rows.design.products(basis))
    values, vectors = np.linalg.eigh(products - against @ point.factorisation.solve(against).T)
    errors = []
    levels = point.factorisation.level_covariances()
    for prior, posterior, free in zip(
        marginal.covariances(point.params), levels, marginal.free, strict=True
    ):
        reliability = 1 - posterior.diagonal() / prior.diagonal()
        by_effect = np.sqrt(prior.diagonal() / (1 + 2 * np.square(reliability).sum(axis=0)))
        errors += by_effect[np.nonzero(free)[0]].tolist()
    errors += [rows.total_weight**-0.5] * (marginal.density.constant is not None)
    leading = basis @ vectors / np.sqrt(np.fmax(values, 1e-14 * values.max(initial=0)))
    return np.asarray(scipy.linalg.block_diag(leading, np.diag(errors)))


def descend(marginal: Marginal, start: Search, most: int, tick: Callable[[], None]) -> Search:
    """BFGS, with Powell's damping, until the gradient vanishes or there have been `most` steps."""
    point, directions, iterations, _ = start
    while iterations < most:
        slope = point.gradient @ directions
        if np.linalg.norm(slope) < _TOLERANCE:
            return Search(point, directions, iterations, converged=True)
        if (found := _downhill(marginal, point, -directions @ slope)) is None:
            break
        length, better = found
        step = -length * slope
        change = better.gradient @ directions - slope
        squared = step @ step
        if step @ change < 0.2 * squared:
            change = step + (change - step) * 0.8 * squared / (squared - step @ change)
        product = step @ change
        update = step / np.sqrt(squared * product) - change / product
        directions = directions + np.outer(directions @ step, update)
        point = better
        iterations += 1
        tick()
    return Search(point, directions, iterations)


def _downhill(marginal: Marginal, point: Point, change: Array) -> tuple[float, Point] | None:
    """The first share of a change that does not raise the value, and the point there."""
    # No standard deviation may more than double or so, however flat the likelihood seems.
    own = slice(marginal.places[0].start, None)
    longest = 1 / (np.abs(change[own]) / (0.5 + np.abs(point.params[own]))).max(initial=1)
    highest = point.value + 1e-13 * (100 + np.abs(point.mode.objective))
    return backtrack(  # type: ignore[return-value]
        lambda x: (x * longest, marginal.at(point.params + x * longest * change, point)),
        lambda trial: trial[1] is not None and trial[1].value <= highest,
        attempts=25,
    )


def checked(marginal: Marginal, found: Search, most: int, tick: Callable[[], None]) -> Search:
    """Go on until the Hessian shows a minimum, and no saddle such as a variance of zero may be."""
    for _ in range(_MAX_RESTARTS):
        point, directions, iterations, _ = descend(marginal, found, most, tick)
        differences = []
        for direction in directions.T:
            if (moved := marginal.at(point.params + _DIFFERENCE * direction, point)) is None:
                return Search(point, directions, iterations)
            differences.append((moved.gradient - point.gradient) @ directions / _DIFFERENCE)
            tick()
        values, vectors = np.linalg.eigh(np.add(differences, np.transpose(differences)) / 2)
        directions = directions @ vectors / np.sqrt(np.fmax(np.abs(values), _FLAT))
        if values[0] < -_FLAT:
            lower = _downhill(marginal, point, directions[:, 0] / 2)
            if lower and lower[1].value < point.value - 1e-9:
                found = Search(lower[1], directions, iterations)
                continue
        found = Search(point, directions, iterations)
        if np.linalg.norm(point.gradient @ directions) < 10 * _TOLERANCE:
            return found._replace(converged=True)
    return found


def with_enough_points(
    marginal: Marginal, found: Search, most: int, tick: Callable[[], None]
) -> tuple[Marginal, Search, bool]:
    """Double the points of quadrature until more change nothing; and whether that came about."""
    for points in POINTS:
        finer = replace(marginal, points=points)
        if (point := finer.at(found.point.params, found.point)) is None:
            break
        change = (point.gradient - found.point.gradient) @ found.directions
        if (
            points > POINTS[0]
            and np.abs([*change, point.value - found.point.value]).max() < _SETTLED
        ):
            return marginal, found, True
        marginal = finer
        found = descend(marginal, found._replace(point=point), most, tick)
    return marginal, found, False


def with_exact_zeros(marginal: Marginal, point: Point) -> Point:
    """The point with zero for each small variance parameter that adds nothing to the likelihood."""
    highest = point.value + 1e-8 + 1e-14 * abs(point.mode.objective)
    for place in range(marginal.places[0].start, len(point.params)):
        if abs(point.params[place]) < _SMALL:
            params = np.where(np.arange(len(point.params)) == place, 0, point.params)
            if (trial := marginal.at(params, point)) and trial.value <= highest:
                point = trial
    return point


def profile(
    marginal: Marginal,
    found: Search,
    estimate: float,
    slopes: Array,
    alpha: float,
    least: float = -math.inf,
) -> tuple[float, float]:
    """The profile interval of a linear function, which has `slopes` along the directions."""
    trace = found.directions @ slopes / (slopes @ slopes)
    others = found.directions @ scipy.linalg.null_space(slopes[None])

    def rise(value: float) -> float:
        point = marginal.at(found.point.params + trace * (value - estimate), found.point)
        held = point and descend(marginal, Search(point, others), _MAX_PROFILE_STEPS, lambda: None)
        return 2 * (held.point.value - found.point.value) if held and held.converged else math.nan

    se = float(np.linalg.norm(slopes))
    return profile_interval(rise, estimate, se, t_critical(alpha, math.inf), (least, math.inf))
