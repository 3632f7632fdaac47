"""Maximum likelihood for a response whose distribution depends on a few linear predictors.

A predictor is a design times some of the parameters: the model's own terms, a further equation, a
row's threshold, or one *ancillary* parameter that all rows share, such as a log scale. The search
runs over `held + basis @ coordinates`, so a basis both makes the columns orthonormal and expresses
any restriction.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.design import BLOCK_VALUES, Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, Step, descend
from formulae.numerics.likelihood.separation import PERFECT, Separation, SeparationCheck
from formulae.numerics.linear.triangular import CholeskyFactor, norms

RowLikelihood: TypeAlias = tuple[Any, Any, Any]  # each row's log-likelihood, score and Hessian

_TOLERANCE = 1e-7  # in standard errors, and the step of that size is still taken
_BLOCK_ROWS = 8_192  # the dozens of temporaries of a likelihood stay in the cache
_PILOT_ROWS = 6_000
_MAX_STEP = 3.0  # a longer step in log-odds may land on a plateau, beyond the peak
_SAME_DEVIANCE = 1e-6


class LinearPredictor(NamedTuple):
    """The parameters at some `places` times a `design` of the rows; without one, a parameter."""

    places: slice
    design: Callable[[Rows], Design] | None = None


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A `function` of the response and the predictors, of which the first has any offset.

    Logarithms and log-odds are `is_unitless`. If the likelihood depends on the predictors only
    through some `contrasts`, row k of those is the one that the curvature in predictor k measures.
    """

    function: Callable[..., RowLikelihood]
    predictors: tuple[LinearPredictor, ...]
    is_unitless: bool = False
    contrasts: Array | None = None

    def designs(self, rows: Rows) -> list[Design]:
        """Each predictor's design."""
        ones = Design.of(np.ones((rows.n_rows, 1)))
        return [own.design(rows) if own.design else ones for own in self.predictors]

    def at(self, parameters: Array, rows: Rows) -> tuple[list[Array], RowLikelihood]:
        """Each predictor's design, dense and transposed, and the rows' likelihoods."""
        matrices = [design.dense().T for design in self.designs(rows)]
        values = [
            parameters[own.places] @ matrix if own.design else parameters[own.places][0]
            for own, matrix in zip(self.predictors, matrices, strict=True)
        ]
        if rows.offset is not None:
            values[0] += rows.offset
        return matrices, self.function(rows.response, *values)

    def score_rows(self, parameters: Array, rows: Rows) -> Rows:
        """Rows whose design holds each row's score, with a response of one, for a sandwich."""
        scores = np.zeros((len(parameters), rows.n_rows))
        with np.errstate(all="ignore"):
            matrices, (_, score, _) = self.at(parameters, rows)
        for own, matrix, slope in zip(self.predictors, matrices, score, strict=True):
            scores[own.places] += matrix * slope
        return replace(rows, design=Design.of(scores.T), response=np.ones(rows.n_rows), offset=None)


@dataclass(frozen=True, eq=False)
class Maximum:
    """Where the search ended. The deviance is `-2 llf`, and the covariance is `root @ root.T`."""

    coef: Array
    root: Array
    deviance: float
    iterations: int
    converged: bool
    separation: Separation | None


def maximise(
    source: RowSource,
    likelihood: Likelihood,
    basis: Array,
    held: Array,
    *,
    max_iterations: int = MAX_ITERATIONS,
    tick: Callable[[], None] | None = None,
) -> Maximum:
    """Maximise by Newton's method over `held + basis @ coordinates`, starting from `held`."""
    weight = source.total(lambda rows: rows.total_weight)
    at = partial(_LikelihoodIterate, source, likelihood, basis, held, weight)
    first = at(np.zeros(basis.shape[1]))
    if not math.isfinite(first.objective):
        return Maximum(held, basis, math.nan, 0, converged=False, separation=None)
    check = SeparationCheck(_LikelihoodIterate.separation)
    found = descend(
        at,
        first,
        is_newton=True,
        tolerance=_TOLERANCE,
        max_iterations=max_iterations,
        is_separated=check,
        tick=tick,
    )
    last = found.point
    converged = found.converged and last.is_peak
    coef = last.parameters + converged * (basis @ last.step.change)
    root = basis @ last.root.inverse
    return Maximum(coef, root, last.objective, found.iterations, converged, check.found)


def highest_maximum(
    source: RowSource,
    likelihood: Likelihood,
    basis: Array,
    starts: Callable[[RowSource], Sequence[Array]],
    **options: Any,
) -> Maximum:
    """The best of the searches from some starts. With many rows, a few of them lead the way."""
    if source.n_rows < 5 * _PILOT_ROWS:
        points = list(starts(source))
    else:
        pilot = source.preview(_PILOT_ROWS)
        scaled = basis * math.sqrt(source.n_rows / pilot.n_rows)
        trials = [maximise(pilot, likelihood, scaled, start) for start in starts(pilot)]
        peaks = {round(trial.deviance, 3): trial for trial in trials if trial.converged}
        points = [peak.coef for peak in peaks.values()]
        if not min(trials, key=_ranking).converged:
            points.append(starts(source)[0])
    return min((maximise(source, likelihood, basis, x, **options) for x in points), key=_ranking)


def _ranking(found: Maximum) -> float:
    """The deviance, with ties going to a search that came to a conclusion."""
    credit = _SAME_DEVIANCE * (2 * found.converged + bool(found.separation))
    return math.inf if math.isnan(found.deviance) else found.deviance - credit


def totals(
    likelihood: Likelihood, basis: Array, parameters: Array, rows: Rows
) -> tuple[float, Array, Array, Array]:
    """The deviance; the score and the information in the basis; each predictor's curvature."""
    used = [basis[own.places].any(axis=0) for own in likelihood.predictors]
    bases = [basis[own.places][:, x].T for own, x in zip(likelihood.predictors, used, strict=True)]
    pairs = list(combinations_with_replacement(range(len(bases)), 2))
    products: dict[tuple[int, int], Any] = dict.fromkeys(pairs, 0.0)
    llf = 0.0
    gradient = np.zeros(basis.shape[1])
    curvatures = np.zeros(len(bases))
    information = np.zeros((len(gradient), len(gradient)))
    with np.errstate(all="ignore"):
        for part in _blocks(rows, len(basis)):
            matrices, (values, score, hessian) = likelihood.at(parameters, part)
            llf += float(part.weigh(values).sum())
            # A product with one column is far quicker by broadcasting.
            columns = [
                b * x if len(x) == 1 else b @ x for b, x in zip(bases, matrices, strict=True)
            ]
            for j, own in enumerate(columns):
                gradient[used[j]] += own @ _weighted(part, score[j])
                curvatures[j] += np.abs(_weighted(part, hessian[j][j])).sum()
            for j, k in pairs:
                products[j, k] += columns[j] @ (columns[k] * part.weigh(hessian[j][k])).T
        for (j, k), product in products.items():
            information[np.ix_(used[j], used[k])] -= product * (1 if j == k else 2)
        information = (information + information.T) / 2
    is_defined = np.isfinite(gradient).all() and np.isfinite(information).all()
    return -2 * llf if is_defined else math.nan, gradient, information, curvatures


def _blocks(rows: Rows, width: int) -> Iterator[Rows]:
    size = min(_BLOCK_ROWS, max(1024, BLOCK_VALUES // width))
    for start in range(0, rows.n_rows, size):
        yield rows if rows.n_rows <= size else rows.take(slice(start, start + size))


def _weighted(rows: Rows, values: Any) -> Array:
    return rows.weigh(values if np.ndim(values) else np.full(rows.n_rows, values))


def covariance_root(source: RowSource, likelihood: Likelihood, basis: Array, coef: Array) -> Array:
    """A root of the inverse of the information at some parameters."""
    origin = np.zeros(basis.shape[1])
    return basis @ _LikelihoodIterate(source, likelihood, basis, coef, 1.0, origin).root.inverse


@dataclass(frozen=True, eq=False)
class _LikelihoodIterate:
    """The likelihood at some coordinates, `coef`. `weight` is that of all the rows."""

    source: RowSource
    likelihood: Likelihood
    basis: Array
    held: Array
    weight: float
    coef: Array

    @property
    def unit(self) -> float:
        return math.sqrt(self.weight / self.source.n_rows)

    @cached_property
    def parameters(self) -> Array:
        return self.held + self.basis @ self.coef

    @cached_property
    def _totals(self) -> tuple[float, Array, Array, Array]:
        return self.source.total(partial(totals, self.likelihood, self.basis, self.parameters))

    @property
    def objective(self) -> float:
        return self._totals[0]

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """The information's scales, and its eigenvalues and eigenvectors once it is scaled."""
        information = self._totals[2]
        least = 1e-14 if self.likelihood.is_unitless else np.finfo(float).tiny
        scales = np.sqrt(np.maximum(np.abs(information.diagonal()), least))
        return scales, *np.linalg.eigh(information / scales / scales[:, None])

    @property
    def is_peak(self) -> bool:
        """Whether a point with a negligible step is a maximum, and no saddle or endless ridge."""
        is_moving = self.likelihood.is_unitless and self._length(self.step.change) > 1e-2
        return bool((self._spectrum[1] > 0).all()) and not is_moving

    def _length(self, coordinates: Array) -> float:
        """The root mean square of the change in the predictors."""
        return math.sqrt(coordinates @ coordinates / self.weight)

    @cached_property
    def root(self) -> CholeskyFactor:
        """A factor of the information. Negative eigenvalues change sign, so that steps ascend."""
        scales, values, vectors = self._spectrum
        lengths = np.sqrt(np.maximum(np.abs(values), 1e-14))
        matrix = (vectors * lengths).T * scales
        return CholeskyFactor(
            matrix, vectors / lengths / scales[:, None], np.ones(len(values), bool)
        )

    @cached_property
    def step(self) -> Step:
        effects = self._totals[1] @ self.root.inverse
        errors = norms((self.basis @ self.root.inverse).T)
        noise = (
            4 * math.ulp(1.0) * (np.abs(self.parameters) / np.where(errors, errors, np.inf)).sum()
        )
        change = self.root.inverse @ effects
        if self.likelihood.is_unitless:
            change /= max(1, self._length(change) / (_MAX_STEP + self._length(self.coef)))
        return Step(change, math.sqrt(effects @ effects), noise)

    def whitened(self, changes: Array) -> Array:
        return self.root.matrix @ changes

    def separation(self) -> Separation | None:
        """Any directions that move only predictors in which the likelihood has levelled off."""
        predictors = self.likelihood.predictors
        information, curvatures = self._totals[2:]
        usual = (
            np.ones(len(predictors)) if self.likelihood.is_unitless else curvatures / self.weight
        )
        floors = PERFECT * np.maximum(usual, 1e-200)
        used = (self.basis[own.places].any(axis=0) for own in predictors)
        scales = np.sqrt(reduce(np.maximum, map(np.multiply, used, floors)))
        if (np.linalg.eigvalsh(information / scales / scales[:, None]) > 10).all():
            return None
        rest = replace(self.likelihood, function=partial(_informative, self.likelihood, floors))
        gram = self.source.total(partial(totals, rest, self.basis, self.parameters))[2]
        values, vectors = np.linalg.eigh(gram)
        if not (free := self.basis @ vectors[:, values < 1e-13]).size:
            return None
        unbounded = norms(free.T) > 1e-6 * norms(self.basis.T)
        generic = free @ np.random.default_rng(0).uniform(1, 2, free.shape[1])
        return Separation(0, unbounded, 1e6 * math.sqrt(self.weight) * generic * unbounded)


def _informative(
    likelihood: Likelihood, floors: Array, y: Array, *predictors: Any
) -> RowLikelihood:
    """A curvature of one in each predictor that still tells on a row's likelihood, else of zero."""
    _, score, hessian = likelihood.function(y, *predictors)
    zeros = np.zeros(len(y))
    tells = [zeros + score[k] ** 2 + abs(hessian[k][k]) > floor for k, floor in enumerate(floors)]
    contrasts = np.eye(len(floors)) if likelihood.contrasts is None else likelihood.contrasts
    return zeros, [zeros] * len(floors), -np.einsum("ki,kj,kn->ijn", contrasts, contrasts, tells)
