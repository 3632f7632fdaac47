"""The maximum of a partial likelihood, which compares rows only within their risk sets."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.data.threaded import threaded
from formulae.numerics.likelihood.derivatives import ScoreAndInformation
from formulae.numerics.likelihood.general import LikelihoodIterate, Maximum, maximise
from formulae.numerics.likelihood.separation import Separation
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.reduction import Reduction, reduce_rows
from formulae.numerics.linear.triangular import CholeskyFactor, norms, triangularise
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.numerics.threads import on_each

_NO_INFORMATION = 1e-12  # as a share of what a column that varied within every set would have
_FLAT = 1e-4  # as a share of the information at zero
_LEVEL = 1e-10
_NEGLIGIBLE = 1e-6


class PartialLikelihood(ABC):
    """The likelihood of the coefficients of some `columns`, which are transposed."""

    def __init__(self, sets: RiskSets, columns: Array, offset: Array | None) -> None:
        self.sets = sets
        self.columns = columns
        self.offset = offset

    @abstractmethod
    def at(self, coef: Array) -> Any:
        """A point, with its `deviance`, `derivatives`, `expected` events and rows' `scores`."""

    def eta(self, coef: Array) -> Array:
        """The linear predictor."""
        product: Array = coef.dot(self.columns)
        return product if self.offset is None else product + self.offset

    def shortfall(self, values: Array) -> float:
        """How far any event's value lies below the greatest of its rivals'."""
        return self.sets.shortfall(values, values)

    def derivatives(self, coef: Array) -> ScoreAndInformation:
        """The deviance, which is NaN if anything is undefined, the score and the information."""
        with np.errstate(all="ignore"):
            point = self.at(coef)
            score, information = point.derivatives()
            deviance = point.deviance if math.isfinite(information.sum()) else math.nan
        return ScoreAndInformation(deviance, score, information, np.zeros(0))


def with_constant(rows: Rows, *, last: bool = False) -> Rows:
    """The rows with a column of ones before their own, or `last`."""
    ones = Design.ones(rows.n_rows)
    design = rows.design.beside(ones) if last else ones.beside(rows.design)
    return replace(rows, design=design)


def regressors(rows: Rows, *, last: bool = False) -> Rows:
    """The same, with nothing to regress."""
    return replace(with_constant(rows, last=last), response=np.zeros(rows.n_rows), offset=None)


def without_constant(centring: Centring) -> Centring:
    """The centring of some `regressors`, for the rows themselves. A constant changes nothing."""
    if centring.coarseness is None:
        return centring
    steps = tuple((x[x > 0] - 1, own[x > 0] - 1, by[x > 0]) for x, own, by in centring.steps)
    return Centring(centring.centres[1:], steps, centring.coarseness[1:])


@dataclass(frozen=True, eq=False)
class Whitened:
    """A design as well-conditioned columns: `columns.T @ matrix` plus its strata's `centres`.

    `inverse` turns coefficients of the `columns` into the design's. `plain` describes the design
    beside a constant, and `means` are its columns' over all the strata.
    """

    columns: Array
    matrix: Array
    inverse: Array
    means: Array
    centres: Array
    plain: Reduction

    @classmethod
    def of(cls, rows: Rows, strata: IntArray) -> Self:
        """The columns of some rows, made orthonormal and then centred within the strata."""
        rows = regressors(rows)
        plain = reduce_rows(rows)
        constant = plain.root.matrix[:, 0]
        others = np.linalg.svd(constant[None]).Vh[1:].T
        columns = np.empty((others.shape[1], rows.n_rows))
        rotation = plain.root.inverse @ others

        def write(part: Rows) -> int:
            for where, product in part.design.products(rotation):
                columns[:, part.start :][:, where] = product.T
            return 0

        threaded(replace(rows, start=0)).total(write)
        matrix = others.T @ plain.root.matrix[:, 1:]
        means = constant @ plain.root.matrix[:, 1:] / (constant @ constant)
        centres = np.zeros((strata.max() + 1, len(matrix)))
        if len(centres) > 1:
            sizes = np.bincount(strata)

            def centre(place: int) -> None:
                centres[:, place] = np.bincount(strata, columns[place]) / sizes
                columns[place] -= centres[:, place].take(strata)

            on_each(centre, range(len(columns)), rows.n_rows)
        inverse = plain.root.inverse[1:] @ others
        return cls(columns, matrix, inverse, means, means + centres @ matrix, plain)

    def identified(self, information: Array, scale: float) -> CholeskyFactor:
        """A root of the information in the design's coefficients.

        A column that varies in no risk set is aliased. One that varies in all has about `scale`.
        """
        kept = self.plain.root.kept[1:]
        values, vectors = np.linalg.eigh(information)
        is_informed = values > _NO_INFORMATION * scale
        lengths = np.sqrt(values[is_informed])
        matrix = (vectors[:, is_informed] * lengths).T @ self.matrix
        if is_informed.all():
            return CholeskyFactor(matrix, self.inverse @ vectors / lengths, kept)
        floors = 0.1 * math.sqrt(_NO_INFORMATION * scale) * norms(self.matrix)
        triangle, kept = triangularise(matrix, np.where(kept, floors, np.inf))
        return CholeskyFactor.of(triangle[: kept.sum()], kept)


@dataclass(frozen=True, eq=False)
class Problem:
    """A likelihood of the centred design's coefficients, to be maximised along a `basis`.

    That must whiten the information at zero. `weight` is that of all the rows, and `null` is the
    likelihood at zero, if that is known.
    """

    centring: Centring
    design: Whitened
    likelihood: PartialLikelihood
    weight: float
    basis: Array
    null: ScoreAndInformation | None = None

    is_unitless = False

    @property
    def unit(self) -> float:
        """The root of a typical weight."""
        return math.sqrt(self.weight / self.likelihood.columns.shape[1])

    @cached_property
    def _whitened(self) -> Array:
        return self.design.matrix @ self.basis

    def at(self, parameters: Array) -> ScoreAndInformation:
        """The derivatives in the basis."""
        found = self.null
        if found is None or parameters.any():
            found = self.likelihood.derivatives(self.design.matrix @ parameters)
        basis = self._whitened
        with np.errstate(all="ignore"):
            information = basis.T @ found.information @ basis
            return ScoreAndInformation(
                found.deviance, found.score @ basis, information, found.curvatures
            )

    def maximum(self, held: Array, **options: Any) -> Maximum:
        """The search from some coefficients."""
        # The last step is taken too, and changes the information by its share of this root.
        tolerance = 1e-8 * math.sqrt(np.count_nonzero(self.likelihood.sets.events))
        return maximise(
            self, held, find_separation=self._separation, tolerance=tolerance, **options
        )

    def least_deviance(self, basis: Array, held: Array) -> float:
        """The least deviance along another basis; NaN if it is not found."""
        found = replace(self, basis=basis).maximum(held, is_refit=True)
        return found.deviance if found.converged or found.separation else math.nan

    def _separation(self, point: LikelihoodIterate) -> Separation | None:
        """Any direction in which no event ranks below its rivals: the likelihood only rises."""
        values, vectors = np.linalg.eigh(point.derivatives.information)
        flat = vectors[:, values < _FLAT]
        step = point.step
        if not flat.size and step.size < _FLAT * self.unit:
            return None
        # Risks may overflow before the other coefficients have settled, so try the largest alone.
        spreads = norms(self.design.matrix)[:, None]
        scaled = self.basis * spreads
        parts = scaled @ point.coef
        alone = np.linalg.lstsq(scaled, parts * (np.abs(parts) == np.abs(parts).max()))[0]
        for guess in (flat @ (flat.T @ step.change), step.change, alone, point.coef):
            ranks = self._whitened @ guess @ self.likelihood.columns
            if self.likelihood.shortfall(ranks) < _NEGLIGIBLE * np.ptp(ranks):
                free = np.column_stack((guess, flat))
                break
        else:  # a far outlier may keep the maximum finite, where the likelihood is level already
            free = vectors[:, np.abs(values) < _LEVEL]
        if not free.size:
            return None
        directions = self.basis @ free
        sizes = np.abs(directions) * spreads
        directions *= (sizes > 10 * _NEGLIGIBLE * sizes.max(axis=0)) / sizes.max(axis=0)
        draws = np.random.default_rng(0).uniform(1, 2, directions.shape[1])
        direction = directions @ draws * math.sqrt(self.weight) / _NEGLIGIBLE
        return Separation(0, direction != 0, direction)
