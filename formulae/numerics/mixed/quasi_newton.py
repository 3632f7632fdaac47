"""BFGS, checked by the differences of the gradient: the search of mixed GLMs and of all profiles.

The parameters are any coefficients, a spread, and all the entries of a square root of each factor's
covariance G. None has bounds: a singular G is a smooth point. Moves are made along `directions`,
which are about one standard error long and uncorrelated, so nothing depends on units. Whatever they
do not span is held. SciPy's BFGS finds the same maxima, but takes up to a third more evaluations.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.line_search import backtrack
from formulae.numerics.mixed.factorisation import Factorisation
from formulae.numerics.mixed.structure import Structure

_TOLERANCE = 1e-5  # in standard errors
_DIFFERENCE = 1e-4
_FLAT = 1e-3  # a smaller curvature may be the error of the differences
_MAX_RESTARTS = 6
_SMALL = 0.03  # on the scale of the link


class Point(NamedTuple):
    """A negative log-likelihood and its gradient.

    `size` is that of the terms that were summed, and `mode` may start the work at a neighbour.
    """

    params: Array
    value: float
    gradient: Array
    size: float
    factorisation: Factorisation
    mode: Any = None


class MarginalLikelihood(Protocol):
    """A likelihood of some random effects."""

    @property
    def structure(self) -> Structure: ...
    def at(self, params: Array, near: Point | None = None) -> Point | None:
        """The likelihood at some parameters; None where it cannot be computed."""


def spread_place(structure: Structure) -> int:
    """The place of the spread among the parameters, counted from their end."""
    return -1 - sum(len(factor.columns) ** 2 for factor in structure.factors)


def roots_in(params: Array, structure: Structure) -> list[Array]:
    """Views of the roots among the parameters."""
    widths = [len(factor.columns) for factor in structure.factors]
    parts = np.split(params[spread_place(structure) + 1 :], np.square(widths).cumsum()[:-1])
    return [part.reshape(width, width) for part, width in zip(parts, widths, strict=True)]


class QuasiNewtonResult(NamedTuple):
    """Where a search stopped. Once it is checked, `directions` is a root of the covariance."""

    point: Point
    directions: Array
    iterations: int = 0
    converged: bool = False


def root_directions(
    factorisation: Factorisation, blocks: Sequence[IntArray], axes: Sequence[Array]
) -> Array:
    """Directions that keep each root triangular in some axes, and its `blocks` uncorrelated."""
    found = []
    given = zip(factorisation.covariances, factorisation.level_covariances(), strict=True)
    for (prior, posterior), labels, own in zip(given, blocks, axes, strict=True):
        variances = np.einsum("ai,ab,bi->i", own, prior, own)
        reliability = 1 - np.einsum("ai,abl,bi->li", own, posterior, own) / variances
        errors = np.sqrt(variances / (1 + 2 * np.square(reliability).sum(axis=0)))
        is_free = np.tril(labels[:, None] == labels)
        found.append(np.kron(own * errors, np.eye(len(own)))[:, is_free.ravel()])
    return np.asarray(scipy.linalg.block_diag(*found))


def descend(
    objective: MarginalLikelihood, start: QuasiNewtonResult, most: int, tick: Callable[[], None]
) -> QuasiNewtonResult:
    """BFGS, with Powell's damping, until the gradient vanishes or there have been `most` steps."""
    point, directions, iterations, _ = start
    while iterations < most:
        slope = point.gradient @ directions
        if np.linalg.norm(slope) < _TOLERANCE:
            return QuasiNewtonResult(point, directions, iterations, converged=True)
        if (found := _downhill(objective, point, -directions @ slope)) is None:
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
    return QuasiNewtonResult(point, directions, iterations)


def _downhill(
    objective: MarginalLikelihood, point: Point, change: Array
) -> tuple[float, Point] | None:
    """The first share of a change that does not raise the value, and the point there."""
    # No standard deviation may more than double or so, however flat the likelihood seems.
    own = slice(spread_place(objective.structure), None)
    longest = 1 / (np.abs(change[own]) / (0.5 + np.abs(point.params[own]))).max(initial=1)
    highest = point.value + 1e-13 * (100 + point.size)
    return backtrack(  # type: ignore[return-value]
        lambda x: (x * longest, objective.at(point.params + x * longest * change, point)),
        lambda trial: trial[1] is not None and trial[1].value <= highest,
        attempts=25,
    )


def checked(
    objective: MarginalLikelihood, found: QuasiNewtonResult, most: int, tick: Callable[[], None]
) -> QuasiNewtonResult:
    """Go on until the Hessian shows a minimum, and no saddle such as a variance of zero may be."""
    for _ in range(_MAX_RESTARTS):
        point, directions, iterations, _ = descend(objective, found, most, tick)
        differences = []
        for direction in directions.T:
            if (moved := objective.at(point.params + _DIFFERENCE * direction, point)) is None:
                return QuasiNewtonResult(point, directions, iterations)
            differences.append((moved.gradient - point.gradient) @ directions / _DIFFERENCE)
            del moved  # whose dense matrices would outlive the next point's
            tick()
        values, vectors = np.linalg.eigh(np.add(differences, np.transpose(differences)) / 2)
        directions = directions @ vectors / np.sqrt(np.fmax(np.abs(values), _FLAT))
        if values[0] < -_FLAT:
            lower = _downhill(objective, point, directions[:, 0] / 2)
            if lower and lower[1].value < point.value - 1e-9:
                found = QuasiNewtonResult(lower[1], directions, iterations)
                continue
        found = QuasiNewtonResult(point, directions, iterations)
        if np.linalg.norm(point.gradient @ directions) < 10 * _TOLERANCE:
            return found._replace(converged=True)
    return found


def with_exact_zeros(objective: MarginalLikelihood, point: Point) -> Point:
    """The point with zero for each small variance parameter that adds nothing to the likelihood."""
    highest = point.value + 1e-8 + 1e-14 * point.size
    for place in range(spread_place(objective.structure), 0):
        if 0 < abs(point.params[place]) < _SMALL:
            params = point.params.copy()
            params[place] = 0
            if (trial := objective.at(params, point)) and trial.value <= highest:
                point = trial
    return point
