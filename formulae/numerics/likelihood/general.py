"""Maximum likelihood for a response whose distribution depends on one linear predictor.

The distribution may have further, *ancillary* parameters that all rows share, such as a log scale.
They follow the coefficients in every vector. The search runs over `held + basis @ coordinates`, so
a basis both makes the columns orthonormal and expresses any restriction.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, Step, descend
from formulae.numerics.likelihood.separation import (
    Separation,
    SeparationCheck,
    find_separation,
    perfect_deviance,
)
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.linear.triangular import CholeskyFactor, norms


class ResponseDistribution(Protocol):
    """What the search needs of a distribution. `LikelihoodModel` documents both methods."""

    def start(self, y: Array) -> Sequence[Any]: ...
    def log_likelihood(self, y: Array, eta: Array, *ancillary: float) -> tuple[Any, Any, Any]: ...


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
    distribution: ResponseDistribution,
    basis: Array,
    held: Array,
    *,
    max_iterations: int = MAX_ITERATIONS,
    tick: Callable[[], None] | None = None,
) -> Maximum:
    """Maximise by Newton's method over `held + basis @ coordinates`, starting from `held`."""
    weight = source.total(lambda rows: rows.total_weight)
    at = partial(
        _LikelihoodIterate, source, distribution, basis, held, math.sqrt(weight / source.n_rows)
    )
    first = at(np.zeros(basis.shape[1]))
    if not math.isfinite(first.objective):
        return Maximum(held, basis, math.nan, 0, converged=False, separation=None)
    check = SeparationCheck(_LikelihoodIterate.separation)
    found = descend(
        at, first, is_newton=True, max_iterations=max_iterations, is_separated=check, tick=tick
    )
    last = found.point
    converged = found.converged and last.is_concave
    coef = last.parameters + converged * (basis @ last.step.change)
    root = basis @ last.root.inverse
    return Maximum(coef, root, last.objective, found.iterations, converged, check.found)


def starting_values(source: RowSource, distribution: ResponseDistribution) -> Array:
    """The regression of the distribution's guesses at the linear predictor; then the ancillary."""

    def guessed(rows: Rows) -> Rows:
        return replace(rows, response=np.zeros(rows.n_rows) + distribution.start(rows.response)[0])

    _, *ancillary = distribution.start(source.preview(10_000).response)
    has_columns = source.preview(1).design.n_columns
    return np.append(least_squares(source.map(guessed)).coef if has_columns else [], ancillary)


def score_rows(distribution: ResponseDistribution, parameters: Array, rows: Rows) -> Rows:
    """Rows whose design holds each row's score, with a response of one, for a sandwich."""
    _, score, _ = _derivatives(distribution, parameters, rows)
    design = rows.design.times(score[0]).beside(Design.of(score[1:].T))
    return replace(rows, design=design, response=np.ones(rows.n_rows), offset=None)


def _derivatives(
    distribution: ResponseDistribution, parameters: Array, rows: Rows
) -> tuple[Array, ...]:
    """Each row's log-likelihood, score and Hessian, as arrays with the rows along the last axis."""
    coef, ancillary = np.split(parameters, [rows.design.n_columns])
    with np.errstate(all="ignore"):
        values, score, hessian = distribution.log_likelihood(
            rows.response, rows.linear_predictor(coef), *ancillary
        )

    def by_row(entries: Any) -> Array:
        return np.array([np.broadcast_to(each, rows.n_rows) for each in entries], float)

    return values, by_row(score), np.array([by_row(line) for line in hessian])


def _totals(
    distribution: ResponseDistribution, basis: Array, parameters: Array, rows: Rows
) -> tuple[float, Array, Array]:
    """The deviance, and the score and the observed information in the basis."""
    values, score, hessian = map(rows.weigh, _derivatives(distribution, parameters, rows))
    columns, ancillary = np.split(basis, [rows.design.n_columns])
    gradient = score[1:].sum(axis=1) @ ancillary
    total_hessian = ancillary.T @ hessian[1:, 1:].sum(axis=2) @ ancillary
    with np.errstate(all="ignore"):
        for where, block in rows.design.products(columns):
            mixed = (hessian[0, 1:, where] @ block).T @ ancillary
            gradient += score[0, where] @ block
            total_hessian += (block.T * hessian[0, 0, where]) @ block + mixed + mixed.T
    is_defined = np.isfinite(gradient).all() and np.isfinite(total_hessian).all()
    return -2 * float(values.sum()) if is_defined else math.nan, gradient, -total_hessian


@dataclass(frozen=True, eq=False)
class _LikelihoodIterate:
    """The likelihood at some coordinates, `coef`."""

    source: RowSource
    distribution: ResponseDistribution
    basis: Array
    held: Array
    unit: float
    coef: Array

    @cached_property
    def parameters(self) -> Array:
        return self.held + self.basis @ self.coef

    @cached_property
    def _totals(self) -> tuple[float, Array, Array]:
        return self.source.total(partial(_totals, self.distribution, self.basis, self.parameters))

    @property
    def objective(self) -> float:
        return self._totals[0]

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """The information's scales, and its eigenvalues and eigenvectors once it is scaled."""
        information = self._totals[2]
        scales = np.sqrt(np.maximum(np.abs(information.diagonal()), np.finfo(float).tiny))
        return scales, *np.linalg.eigh(information / scales / scales[:, None])

    @property
    def is_concave(self) -> bool:
        return bool((self._spectrum[1] > 0).all())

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
        return Step(self.root.inverse @ effects, math.sqrt(effects @ effects), noise)

    def whitened(self, changes: Array) -> Array:
        return self.root.matrix @ changes

    def separation(self) -> Separation | None:
        """Any direction in which some rows' likelihoods approach 1, and the others' stay."""
        width = self.source.preview(1).design.n_columns
        candidates = self.source.map(partial(self._candidates, perfect_deviance(self)))
        guesses = self.basis @ self.step.change, self.parameters
        if (found := find_separation(candidates, [each[:width] for each in guesses])) is None:
            return None
        padding = (0, len(self.held) - width)
        unbounded = np.pad(found.unbounded, padding)
        return Separation(found.n_rows, unbounded, np.pad(found.direction, padding))

    def _candidates(self, floor: float, rows: Rows) -> Rows:
        values, score, _ = _derivatives(self.distribution, self.parameters, rows)
        is_perfect = np.abs(rows.weigh(2 * values)) < floor
        return Rows(rows.design, np.sign(score[0]) * is_perfect)
