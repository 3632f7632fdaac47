"""Profile-likelihood intervals for a mixed model's coefficients, deviations and correlations.

Turn a factor's axes so that effect a lies along the first, and effect b in the plane of the first
two, and take a triangular root of G there. The deviation of a is then the root's first entry, and
the correlation is the cosine of the angle of b's row. To hold either is a linear constraint.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.inference.profile import profile_interval
from formulae.numerics.mixed.factorisation import root_of
from formulae.numerics.mixed.linear import ProfiledLikelihood, Sums
from formulae.numerics.mixed.quasi_newton import (
    MarginalLikelihood,
    Point,
    QuasiNewtonResult,
    descend,
    root_directions,
    roots_in,
)
from formulae.numerics.mixed.search import minimise
from formulae.numerics.mixed.structure import Structure

Interval = tuple[float, float]

_MAX_STEPS = 300
_INSIDE = 0.1  # of the variance of a level's noise: a root of zero is a stationary point


def contrast_interval(best: ProfiledLikelihood, contrast: Array, critical: float) -> Interval:
    """The interval of `contrast @ coef`, from the optimum by maximum likelihood."""
    sums = best.sums
    matrix = scipy.linalg.block_diag(scipy.linalg.null_space(contrast[None]), np.ones((1, 1)))

    def rise(value: float) -> float:
        matrix[:-1, -1] = -value * contrast / (contrast @ contrast)
        held = replace(sums, against=matrix.T @ sums.against, gram=matrix.T @ sums.gram @ matrix)
        found = minimise(ProfiledLikelihood(held, best.values))
        return found.at.deviance - best.deviance if found.converged else math.nan

    se = math.sqrt(best.rss / sums.df) * float(np.linalg.norm(contrast @ best.root))
    return profile_interval(rise, float(contrast @ best.coef), se, critical)


@dataclass(frozen=True, eq=False)
class GaussianObjective:
    """A linear model's likelihood, in multiples of a `variance`. The spread is σ."""

    sums: Sums
    variance: float

    @property
    def structure(self) -> Structure:
        """The design of the random effects."""
        return self.sums.structure

    def at(self, params: Array, near: Point | None = None) -> Point | None:
        """The likelihood at some parameters; None where it cannot be computed."""
        sums = self.sums
        parameters = sums.parameters
        sigma = params[0]
        roots = roots_in(params / sigma, self.structure)
        at = ProfiledLikelihood(sums, parameters.values([root @ root.T for root in roots]))
        if math.isinf(at.deviance):
            return None
        misfit = at.rss / (self.variance * sigma**2)
        gradient = at.traces - misfit * at.falls
        by_root = [x @ root for x, root in zip(parameters.slopes(gradient), roots, strict=True)]
        slopes = np.concatenate([sums.df - misfit - gradient @ at.values, *by_root], None)
        value = (at.logdet + misfit) / 2 + sums.df * math.log(abs(sigma))
        size = sums.df * sums.gram[-1, -1] / at.rss
        return Point(params, value, slopes / sigma, size, at.factorisation)


class Profile:
    """The intervals around a maximum, whose parameters are the `leading` ones and the roots.

    `directions` are for the leading ones, and `information` is that of all the rows about a shift.
    """

    def __init__(
        self,
        objective: MarginalLikelihood,
        leading: Array,
        directions: Array,
        covariances: Sequence[Array],
        blocks: Sequence[IntArray],
        information: float,
        alpha: float,
    ) -> None:
        self.objective = objective
        self.leading = directions
        self.blocks = blocks
        self.noises = [x.n_levels / information for x in objective.structure.factors]
        self.critical = t_critical(alpha, math.inf)
        self.best = self._at(np.concatenate([leading, *map(root_of, covariances)], None), None)

    def _at(self, params: Array, near: Point | None) -> Point:
        if (point := self.objective.at(params, near)) is None:
            raise DataError("The likelihood is undefined beside its maximum, so it has no profile.")
        return point

    def _start(self, f: int = 0, turned: Array | None = None) -> tuple[Array, Array]:
        """Parameters just inside the boundary, and directions, with one factor's axes `turned`."""
        params = self.best.params.copy()
        spread = len(self.leading) - 1
        params[spread] = params[spread] or self.leading[spread].sum()
        roots = roots_in(params, self.objective.structure)
        axes = [np.eye(len(root)) for root in roots]
        axes[f] = axes[f] if turned is None else turned
        for root, own, noise in zip(roots, axes, self.noises, strict=True):
            inside = root @ root.T + _INSIDE * noise * np.eye(len(root))
            root[:] = own @ np.linalg.cholesky(own.T @ inside @ own)
        by_root = root_directions(self._at(params, self.best).factorisation, self.blocks, axes)
        return params, scipy.linalg.block_diag(self.leading, by_root)

    def _held(self, params: Array, directions: Array, slopes: Array) -> Point | None:
        """The best point from a start, holding a function that has `slopes` along directions."""
        if (point := self.objective.at(params, self.best)) is None:
            return None
        others = directions @ scipy.linalg.null_space(slopes[None])
        found = descend(self.objective, QuasiNewtonResult(point, others), _MAX_STEPS, lambda: None)
        return found.point if found.converged else None

    def _interval(
        self, held: Callable[[float], Point | None], estimate: float, se: float, ends: Interval
    ) -> Interval:
        def rise(value: float) -> float:
            return 2 * (point.value - self.best.value) if (point := held(value)) else math.nan

        return profile_interval(rise, estimate, se, self.critical, ends)

    def of_leading(self, estimate: float, slopes: Array, least: float = -math.inf) -> Interval:
        """The interval of a linear function that has some `slopes` along the first directions."""
        params, directions = self._start()
        slopes = np.pad(slopes, (0, directions.shape[1] - len(slopes)))
        trace = directions @ slopes / (slopes @ slopes)

        def held(value: float) -> Point | None:
            return self._held(params + trace * (value - estimate), directions, slopes)

        return self._interval(held, estimate, math.hypot(*slopes), (least, math.inf))

    def _turned(self, f: int, rows: Array) -> tuple[Array, Array, Array, int]:
        """The start, directions and axes that put some effects first in their block; and where."""
        labels = self.blocks[f]
        own = np.flatnonzero(labels == labels[np.abs(rows[0]).argmax()])
        turn, triangle = np.linalg.qr(rows[:, own].T, "complete")
        turn[:, : len(rows)] *= np.sign(triangle.diagonal())
        axes = np.eye(len(labels))
        axes[np.ix_(own, own)] = turn
        return *self._start(f, axes), axes, own[0]

    def _root(self, f: int, params: Array) -> Array:
        return roots_in(params, self.objective.structure)[f]

    def of_sd(self, f: int, row: Array) -> Interval:
        """The interval of the standard deviation of `row @ effects`, for one factor."""
        params, directions, axes, first = self._turned(f, row[None])
        slopes = np.array([row @ self._root(f, x)[:, first] for x in directions.T])
        root = self._root(f, params)

        def held(value: float) -> Point | None:
            root[:, first] += axes[:, first] * (value - row @ root[:, first]) / math.hypot(*row)
            return self._held(params, directions, slopes)

        estimate = math.hypot(*row @ self._root(f, self.best.params))
        return self._interval(held, estimate, math.hypot(*slopes), (0, math.inf))

    def of_correlation(self, f: int, rows: Array) -> Interval:
        """The interval of the correlation of two effects, neither of whose variances may be 0."""
        params, directions, axes, first = self._turned(f, rows)
        plane = slice(first, first + 2)
        moves = np.array([rows[1] @ self._root(f, x)[:, plane] for x in directions.T])
        radius = math.hypot(*rows[1] @ self._root(f, params))
        lever = axes[:, first + 1] / (rows[1] @ axes[:, first + 1])

        def held(angle: float) -> Point | None:
            along = np.array([math.cos(angle), math.sin(angle)])
            root = self._root(f, params)
            root[:, plane] += np.outer(lever, radius * along - rows[1] @ root[:, plane])
            found = self._held(params, directions, moves @ [along[1], -along[0]])
            if found is None:
                return None
            a, b = rows @ self._root(f, found.params)
            return found if a[first] * (b[plane] @ along) > 0 else None  # or it has the other sign

        a, b = rows @ self._root(f, self.best.params)
        estimate = math.acos(np.clip(a @ b / math.hypot(*a) / math.hypot(*b), -1, 1))
        se = math.hypot(*moves @ [math.sin(estimate), -math.cos(estimate)]) / radius
        least, greatest = self._interval(held, estimate, se, (0, math.pi))
        return math.cos(greatest), math.cos(least)
