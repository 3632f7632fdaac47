"""Restricted versions of a fitted GLM, started from its own quadratic approximation."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.boundary import has_boundary, is_on_boundary
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.firth import firth
from formulae.numerics.glm.irls import Optimum, irls
from formulae.numerics.glm.working import GLMProblem, project
from formulae.numerics.inference.profile import profile_interval
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, TOLERANCE
from formulae.numerics.likelihood.separation import PERFECT
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import ALIASED, CholeskyFactor, norms, triangularise

REFIT_TOLERANCE = 1e-6  # the deviance errs by the square of this
_WARM_ITERATIONS = 25


@dataclass(frozen=True, eq=False)
class Refits:
    """Fits under restrictions. Firth's keep the penalty of the whole design, as tests need."""

    source: RowSource
    family: Family
    solution: Solution
    is_firth: bool = False

    @property
    def _centred(self) -> "Refits":
        source = self.solution.centring.source(self.source)
        return replace(self, source=source, solution=self.solution.centred)

    def _for(self, columns: IntArray) -> "Refits":
        """The refits on centred columns, unless centring changes the model of these."""
        return self._centred if self.solution.centring.keeps_fit(columns) else self

    def least(self, columns: IntArray) -> float:
        """The least objective with only some columns; NaN if it is not found."""
        return self._for(columns).of_columns(columns).least

    def of_columns(self, columns: IntArray, start: Array | None = None) -> Optimum:
        """The fit of some columns as they are, in that order."""
        root = self.solution.root
        if start is None or self.is_firth:
            inverse = root_of_columns(root, columns).inverse
            spanned = root.matrix[:, columns] @ inverse
            if self.is_firth:
                others = np.linalg.qr(spanned, "complete")[0][:, spanned.shape[1] :]
                return self._constrained(others.T @ root.matrix)
            start = inverse @ (self.solution.effects @ spanned)
        return self._search(self.source.map(partial(_restricted, columns, None)), start)

    def rank_of(self, columns: IntArray) -> int:
        """The number of some columns that are not aliased among themselves."""
        if self.solution.root.kept.all():
            return len(columns)
        return root_of_columns(self._for(columns).solution.root, columns).rank

    def least_under(self, constraints: Array) -> float:
        """The same under `constraints @ coef = 0`."""
        return self._centred._constrained(self.solution.centring.contrasts(constraints)).least

    def _constrained(self, constraints: Array) -> Optimum:
        inverse = self.solution.root.inverse
        start = inverse @ project(constraints @ inverse, self.solution.effects)
        return self._search(self.source, start, constraints)

    def interval(
        self, column: int, optimum: Optimum, dispersion: float, critical: float
    ) -> tuple[float, float]:
        """The profile likelihood interval of one coefficient."""
        root = self.solution.root
        coef = self.solution.coef
        variance = float(root.inverse[column] @ root.inverse[column])
        if not (variance > 0 and dispersion > 0):
            return math.nan, math.nan
        centred = self._centred
        profile_trace = centred.solution.root.inverse @ root.inverse[column] / variance
        # The coefficient as a contrast of the centred ones, which is itself for a highest term.
        contrast = self.solution.to_original(np.diag(1.0 * root.kept))[column, None]
        others = np.flatnonzero(root.kept & (np.arange(len(coef)) != column))

        perfect: list[float] = []
        negligible = 100 * PERFECT * GLMProblem(self.source, self.family).min_unit ** 2

        def rise(value: float) -> float:
            # Under complete separation, any multiple of a perfect fit is perfect too.
            if any(value / known >= 1 for known in perfect):
                return 0.0
            start = centred.solution.coef + profile_trace * (value - coef[column])
            try:
                if self.is_firth:
                    found = self._search(centred.source, start, contrast)
                elif np.count_nonzero(contrast) > 1:
                    source = centred.source.map(partial(_restricted, np.arange(len(coef)), start))
                    found = self._search(source, np.zeros(len(coef)), contrast)
                else:
                    held = value * np.eye(1, len(coef), column)[0]
                    source = centred.source.map(partial(_restricted, others, held))
                    found = self._search(source, start[others])
            except DataError:
                return math.nan
            if value and found.deviance < negligible and not optimum.converged:
                perfect.append(value)
            increase = (found.objective - optimum.objective) / dispersion
            return increase if found.converged or increase < critical**2 else math.nan

        se = math.sqrt(dispersion * variance)
        if not optimum.converged:  # under separation, an SE is no guide to the distance
            se = min(se, abs(coef[column]) / 4)
        return profile_interval(rise, coef[column], se, critical)

    def _search(self, source: RowSource, start: Array, constraints: Array | None = None) -> Optimum:
        if self.is_firth:
            return firth(source, self.family, start, constraints=constraints)
        if not len(start):
            empty = GLMProblem(source, self.family).at(start)
            return Optimum(start, empty.deviance, 0.0, empty.pearson, 0, True, None)
        search = partial(refit, source, self.family, constraints=constraints)
        warm = search(start, max_iterations=_WARM_ITERATIONS)
        # Far from the fit, and above all under separation, its approximation may mislead.
        is_sound = warm.converged and warm.solution and warm.solution.root.kept.all()
        if is_sound and not self.family.is_multimodal:  # where it may lead to a lesser peak
            return warm
        return min(search(), warm, key=_ranking)


def refit(
    source: RowSource,
    family: Family,
    start: Array | None = None,
    *,
    constraints: Array | None = None,
    tolerance: float = REFIT_TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Optimum:
    """IRLS for the deviance alone. Like a fit, it has not converged if it ends on the boundary.

    Steps shrink there because a weight grows without end, often well short of the least deviance.
    """
    found = irls(
        source,
        family,
        start,
        constraints=constraints,
        tolerance=TOLERANCE if has_boundary(family) else tolerance,
        max_iterations=max_iterations,
    )
    is_stuck = found.converged and is_on_boundary(source, family, found.coef)
    return replace(found, converged=False) if is_stuck else found


def _ranking(found: Optimum) -> float:
    """The deviance, with ties going to a search that converged."""
    return found.deviance - 1e-9 * (1 + found.deviance) * found.converged


def root_of_columns(root: CholeskyFactor, columns: IntArray) -> CholeskyFactor:
    """The root of some of a design's columns, from that of them all."""
    own = root.matrix[:, columns]
    triangle, kept = triangularise(own, ALIASED * norms(own))
    return CholeskyFactor.of(triangle[: kept.sum()], kept)


def basis_of_columns(root: CholeskyFactor, centring: Centring, columns: IntArray) -> Array:
    """Centred coefficients that give an orthonormal basis of some of the original columns."""
    if not centring.keeps_fit(columns):
        original = replace(root, matrix=centring.original_columns(root.matrix))
        spanned = original.matrix[:, columns] @ root_of_columns(original, columns).inverse
        return np.asarray(root.inverse @ spanned)
    inverse = root_of_columns(root, columns).inverse
    basis = np.zeros((len(root.kept), inverse.shape[1]))
    basis[columns] = inverse
    return basis


def basis_under(root: CholeskyFactor, centring: Centring, constraints: Array) -> Array:
    """The same for the coefficients that have a zero product with some constraints."""
    constraints = centring.contrasts(constraints)
    free = np.linalg.qr((constraints @ root.inverse).T, "complete")[0][:, len(constraints) :]
    basis: Array = root.inverse @ free
    return basis


def _restricted(columns: IntArray, held: Array | None, rows: Rows) -> Rows:
    """Rows with only some columns, and with what `held` coefficients contribute as the offset."""
    offset = rows.offset
    if held is not None:
        which = np.flatnonzero(held)
        offset = replace(rows, design=rows.design.select(which)).linear_predictor(held[which])
    return replace(rows, design=rows.design.select(columns), offset=offset)
