"""An additive model, from its rows to its coefficients and the tests of its smooths."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from formulae.errors import DataError
from formulae.numerics.additive.basis import PenaltyBasis, SmoothBlock
from formulae.numerics.additive.edf import (
    charged_df,
    conventional_coordinates,
    degrees_of_freedom,
)
from formulae.numerics.additive.fixed_df import with_fixed_df
from formulae.numerics.additive.laplace import smooth_glm
from formulae.numerics.additive.reml import Quadratic, REMLFit, smooth_least_squares
from formulae.numerics.additive.significance import SmoothTest, variance_test, wald_test
from formulae.numerics.additive.theta import smooth_counts
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.sampling import pilot_rows
from formulae.numerics.glm.boundary import separation_at
from formulae.numerics.glm.families import Family, NegativeBinomial
from formulae.numerics.glm.working import GLMProblem
from formulae.numerics.likelihood.separation import PERFECT, Separation
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.linear.triangular import solve_transposed

_RANK_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class AdditiveSolution:
    """A fitted additive model. A negative binomial `family` holds its estimated theta.

    `null_direction` is as for least squares, in the design's columns.
    """

    family: Family
    blocks: Sequence[SmoothBlock]
    basis: PenaltyBasis
    smoothed: REMLFit
    null_direction: Array | None

    @cached_property
    def coef(self) -> Array:
        """The design's coefficients."""
        return self.basis.to_design @ self.smoothed.coef

    @cached_property
    def root(self) -> Array:
        """A root of their Bayesian covariance, at a scale of 1."""
        return self.basis.to_design @ self.smoothed.fit.covariance_root

    @property
    def unpenalised_root(self) -> Array:
        """A root of the covariance of the unpenalised part, with the rest held fixed."""
        return self.root[:, : self.basis.n_free]

    @property
    def bias_root(self) -> Array:
        """A root of `V S V`, the Bayesian covariance's allowance for the bias of smoothing."""
        fit = self.smoothed.fit
        penalised = fit.covariance_root[self.basis.n_free :]
        root: Array = self.root @ (penalised.T * np.sqrt(fit.penalties.sum(axis=0)))
        return root

    @property
    def kept(self) -> BoolArray:
        """Which of the design's columns are not aliased."""
        return np.asarray(self.basis.to_design.any(axis=1))

    @cached_property
    def _freedom(self) -> tuple[Array, Array]:
        return degrees_of_freedom(self.smoothed.fit)

    def edf(self, block: int | None = None) -> float:
        """The effective degrees of freedom of a block, or of the whole model."""
        return float(self._freedom[0].sum(where=block is None or self.basis.owner == block))

    def reference_df(self, block: int | None = None) -> float:
        """The larger count that tests use, which allows for the bias of smoothing."""
        return float(self._freedom[1].sum(where=block is None or self.basis.owner == block))

    @cached_property
    def _conventional(self) -> Array:
        return conventional_coordinates(self.basis, self.blocks)

    def charged_df(self, scale: float) -> float:
        """The model's edf, with an allowance for having chosen the smoothness."""
        return charged_df(self.smoothed, scale, self._conventional)

    def test(
        self, block: int, scale: float, df_resid: float, sandwich: Array | None = None
    ) -> SmoothTest:
        """The test that a block is zero, under a root of any robust sampling covariance."""
        own = self.basis.owner == block
        owners = self.basis.owner
        fit = self.smoothed.fit
        df = self.reference_df(block)
        if not scale > 0:
            return SmoothTest(math.nan, df, math.nan)
        coef = self.smoothed.coef[own] / math.sqrt(scale)
        inverse = fit.covariance_root
        root = inverse[own]
        robust = None
        if sandwich is not None:
            columns = self.blocks[block].columns
            to_block = np.linalg.pinv(self.basis.to_design[np.ix_(columns, own)])
            robust = to_block @ sandwich[columns] / math.sqrt(scale)
            if np.linalg.matrix_rank(robust) < int(df):  # too few clusters to show its noise
                return SmoothTest(math.nan, df, math.nan)
            root = np.hstack((robust, to_block @ self.bias_root[columns]))
        if not own[: self.basis.n_free].any():
            rotation, triangle = np.linalg.qr(inverse[own].T)
            sampling = fit.problem.root @ (inverse @ rotation)
            if robust is not None:
                sampling = solve_transposed(triangle, robust)
            return variance_test(solve_transposed(triangle, coef), sampling, df_resid)
        on_rows = np.linalg.qr(fit.problem.root[:, own], mode="r")
        first = np.count_nonzero((owners >= 0) & (owners < block))
        anchor = on_rows @ self._conventional[own[owners >= 0], first]
        return wald_test(on_rows @ coef, on_rows @ root, anchor, df, df_resid)

    def separation(self, source: RowSource) -> Separation | None:
        """Any direction in which the likelihood rises for ever, by design column.

        A penalty holds the curves back, unless they split every row and so drive it to zero.
        """
        if not self.family.is_discrete or self.smoothed.min_weight > 10 * PERFECT:
            return None
        if self.family.link.tails and not source.total(partial(_count_unsplit, self.coef)):
            generic = np.random.default_rng(0).uniform(1e9, 2e9, len(self.kept))
            return Separation(source.n_rows, self.kept, generic * self.kept)
        free = self.basis.n_free
        heights = self.basis.to_design
        plain = heights[:, self.basis.owner < 0].argmax(axis=0)
        straight = heights[:, len(plain) : free]
        curved = heights[:, free:] @ self.smoothed.coef[free:]

        def unpenalised(rows: Rows) -> Rows:
            design = rows.design.select(plain).beside(Design.of(rows.design @ straight))
            return replace(rows, design=design, offset=rows.linear_predictor(curved))

        problem = GLMProblem(source.map(unpenalised), self.family)
        found = separation_at(problem.at(self.smoothed.coef[:free]))
        if found is None:
            return None
        unbounded = (heights[:, :free] != 0) @ found.unbounded
        return Separation(found.n_rows, unbounded, heights[:, :free] @ found.direction)


def _count_unsplit(coef: Array, rows: Rows) -> int:
    """The number of binomial rows that the sign of `X @ coef` does not predict."""
    return int(np.count_nonzero(rows.weigh((rows.design @ coef > 0) - rows.response)))


def fit_additive(
    source: RowSource,
    nobs: int,
    family: Family,
    blocks: Sequence[SmoothBlock],
    tick: Callable[[], None],
) -> AdditiveSolution:
    """Fit the design, whose `blocks` are penalised, with the smoothness that REML chooses.

    `nobs` counts the rows that have any weight.
    """
    basis = PenaltyBasis.of(blocks, source.preview(1).design.n_columns)
    working = basis.working
    source = source.map(lambda rows: replace(rows, design=rows.design.select(working)))
    is_linear = family.name == "gaussian" and family.is_canonical
    # Any other family needs this only to find aliasing, which a sample can rule out.
    pilot = None if is_linear else pilot_rows(source, _RANK_ROWS)
    solution = least_squares(source if pilot is None else pilot)
    if pilot is not None and not basis.unpenalised(solution).root.kept.all():
        solution = least_squares(source)
    free = basis.unpenalised(solution)
    null = None
    if not free.root.kept.all():
        direction = free.null_direction(source.total(lambda rows: rows.total_weight))
        assert direction is not None
        null = basis.to_design[:, : basis.n_free] @ direction
        basis = basis.keeping(free.root.kept)
    if nobs <= basis.n_free:
        raise DataError(
            f"The model has {basis.n_free} unpenalised coefficients and only {nobs} rows, "
            "which leaves none to choose the smoothness by. Use fewer terms."
        )
    if isinstance(family, NegativeBinomial):
        family, smoothed = smooth_counts(source, nobs, family, basis, tick)
    elif is_linear:
        refit = partial(smooth_least_squares, Quadratic.in_basis(solution, basis), nobs, tick)
        smoothed = with_fixed_df(refit(), refit)
    else:
        refit = partial(smooth_glm, source, nobs, family, basis, tick)
        smoothed = with_fixed_df(refit(), refit)
    return AdditiveSolution(family, blocks, basis, smoothed, null)
