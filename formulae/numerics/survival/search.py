"""The maximum of a partial likelihood, which compares rows only within their risk sets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.rows import Rows
from formulae.numerics.likelihood.general import Maximum
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, Step, descend
from formulae.numerics.likelihood.separation import Separation, SeparationCheck
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.least_squares import Solution, least_squares
from formulae.numerics.linear.triangular import CholeskyFactor, norms, triangularise
from formulae.numerics.survival.conditional import ConditionalLikelihood
from formulae.numerics.survival.cox import CoxLikelihood
from formulae.numerics.survival.risk_sets import sums_by

PartialLikelihood: TypeAlias = CoxLikelihood | ConditionalLikelihood

_NO_INFORMATION = 1e-12  # as a share of what a column that varied within every set would have
_FLAT = 1e-4  # as a share of the information at zero
_NEGLIGIBLE = 1e-6


def with_constant(rows: Rows, *, last: bool = False) -> Rows:
    """The rows with a column of ones before their own, or `last`."""
    ones = Design((Subterm(np.zeros(1, int)),), rows.n_rows, 1)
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
    """A design as well-conditioned columns: it is `columns @ matrix` plus its strata's `centres`.

    `inverse` turns coefficients of the `columns` into the design's. `plain` describes the design
    beside a constant, and `means` are its columns' over all the strata.
    """

    columns: Array
    matrix: Array
    inverse: Array
    means: Array
    centres: Array
    plain: Solution

    @classmethod
    def of(cls, rows: Rows, strata: IntArray, coarseness: Array | None) -> Self:
        """The columns of some rows, made orthonormal and then centred within the strata."""
        rows = regressors(rows)
        coarseness = None if coarseness is None else np.append(1, coarseness)
        plain = least_squares(rows, Centring(coarseness=coarseness))
        constant = plain.root.matrix[:, 0]
        others = scipy.linalg.null_space(constant[None])
        columns = rows.design @ (plain.root.inverse @ others)
        matrix = others.T @ plain.root.matrix[:, 1:]
        means = constant @ plain.root.matrix[:, 1:] / (constant @ constant)
        centres = np.zeros((strata.max() + 1, len(matrix)))
        if len(centres) > 1:
            centres = sums_by(strata, len(centres), 1 / np.bincount(strata)[strata], columns)
            columns -= centres.take(strata, axis=0)
        inverse = plain.root.inverse[1:] @ others
        return cls(columns, matrix, inverse, means, means + centres @ matrix, plain)

    def identified(self, information: Array, scale: float) -> tuple[CholeskyFactor, Array]:
        """A root of the information in the design's coefficients, and its inverse in the columns'.

        A column that varies in no risk set is aliased. One that varies in all has about `scale`.
        """
        kept = self.plain.root.kept[1:]
        values, vectors = np.linalg.eigh(information)
        is_informed = values > _NO_INFORMATION * scale
        lengths = np.sqrt(values[is_informed])
        matrix = (vectors[:, is_informed] * lengths).T @ self.matrix
        if is_informed.all():
            return CholeskyFactor(matrix, self.inverse @ vectors / lengths, kept), vectors / lengths
        floors = 0.1 * math.sqrt(_NO_INFORMATION * scale) * norms(self.matrix)
        triangle, kept = triangularise(matrix, np.where(kept, floors, np.inf))
        root = CholeskyFactor.of(triangle[: kept.sum()], kept)
        return root, self.matrix @ root.inverse


@dataclass(frozen=True, eq=False)
class Iterate:
    """The likelihood at `held + basis @ coef`, in a basis that whitens the information at zero.

    `unit` is the root of a typical weight.
    """

    likelihood: PartialLikelihood
    basis: Array
    held: Array
    unit: float
    coef: Array

    @cached_property
    def totals(self) -> tuple[float, Array, Array]:
        """The deviance, the score and the information, of the likelihood's columns."""
        point = self.likelihood.at(self.held + self.basis @ self.coef)
        with np.errstate(all="ignore"):
            score, information = point.derivatives()
            deviance = point.deviance if np.isfinite(information).all() else math.nan
        return deviance, score, information

    @property
    def objective(self) -> float:
        """The deviance."""
        return self.totals[0]

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.basis.T @ self.totals[2] @ self.basis)
        return np.maximum(values, 1e-15), vectors

    @property
    def root(self) -> Array:
        """A root of the covariance of `coef`."""
        values, vectors = self._spectrum
        return vectors / np.sqrt(values)

    @cached_property
    def step(self) -> Step:
        """Newton's step."""
        effects = self.totals[1] @ self.basis @ self.root
        return Step(self.root @ effects, math.sqrt(effects @ effects))

    def whitened(self, changes: Array) -> Array:
        """Changes of `coef` in standard errors."""
        values, vectors = self._spectrum
        return (vectors * np.sqrt(values)).T @ changes

    def separation(self, in_design: Array, spreads: Array) -> Separation | None:
        """Any direction in which no event ranks below its rivals: the likelihood only rises.

        `in_design` is the basis in the coefficients of the design, whose columns have `spreads`.
        """
        values, vectors = self._spectrum
        flat = vectors[:, values < _FLAT]
        if not flat.size and self.step.size < _FLAT * self.unit:
            return None
        # Risks may overflow before the other coefficients have settled, so try the largest alone.
        coef = in_design @ self.coef
        parts = np.abs(coef) * spreads
        alone = np.linalg.lstsq(
            in_design * spreads[:, None], coef * spreads * (parts == parts.max())
        )[0]
        for guess in (flat @ (flat.T @ self.step.change), self.step.change, alone, self.coef):
            ranks = self.likelihood.columns @ (self.basis @ guess)
            if self.likelihood.shortfall(ranks) < _NEGLIGIBLE * np.ptp(ranks):
                directions = in_design @ np.column_stack((guess, flat))
                sizes = np.abs(directions) * spreads[:, None]
                directions *= (sizes > 10 * _NEGLIGIBLE * sizes.max(axis=0)) / sizes.max(axis=0)
                draws = np.random.default_rng(0).uniform(1, 2, directions.shape[1])
                direction = directions @ draws * math.sqrt(len(ranks)) * self.unit / _NEGLIGIBLE
                return Separation(0, direction != 0, direction)
        return None


def maximise(
    first: Iterate,
    design: Whitened,
    in_design: Array,
    *,
    max_iterations: int = MAX_ITERATIONS,
    tick: Callable[[], None] | None = None,
) -> Maximum:
    """Search from an iterate. The result is in its coordinates; a separation, in the design's."""
    if not math.isfinite(first.objective):
        return Maximum(first.coef, first.basis.T @ first.basis, math.nan, 0, False, None)
    spreads = norms(design.matrix)
    check = SeparationCheck(partial(Iterate.separation, in_design=in_design, spreads=spreads))
    found = descend(
        lambda coef: replace(first, coef=coef),
        first,
        is_newton=True,
        # The last step is taken too, and changes the information by its share of this root.
        tolerance=1e-8 * math.sqrt(np.count_nonzero(first.likelihood.sets.events)),
        max_iterations=max_iterations,
        is_separated=check,
        tick=tick,
    )
    last = found.point
    coef = last.coef + found.converged * last.step.change
    return Maximum(coef, last.root, last.objective, found.iterations, found.converged, check.found)
