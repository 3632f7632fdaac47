"""The estimates of a fit with absorbed factors, alone and together with the effects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates, Inference
from formulae.core.sandwiches import Scores
from formulae.design.sample import Sample
from formulae.errors import DataError, warn
from formulae.messages import listing
from formulae.numerics.absorbed.within import Within
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows

_MAX_VALUES = 50_000_000


def within_estimates(
    sample: Sample, within: Within, coef: Array, scale: float, df: float
) -> Estimates:
    """Coefficients with the classical covariance of a regression on the within transformation."""
    layout = sample.blueprint.layout
    root = within.solution.root
    return Estimates(
        layout.names,
        coef,
        root.inverse,
        scale,
        df,
        root.kept,
        within.null_direction,
        terms=layout.columns,
    )


def with_covariance(
    classical: Estimates,
    covariance: Covariance,
    sample: Sample,
    within: Within,
    working: Callable[[Rows], Rows],
    nobs: int,
) -> tuple[Estimates, tuple[str, ...]]:
    """The estimates with the covariance that was asked for, and remarks, with their warnings."""
    remarks: tuple[str, ...] = ()
    if names := listing(classical.named(within.is_absorbed)):
        remarks = (f"The absorbed factors leave no variation in, and so no estimate for, {names}.",)
        warn(remarks[0])
    if not classical.kept.any():
        return classical, remarks
    df_resid = nobs - within.rank - classical.root.shape[1]
    if covariance.is_robust and df_resid <= 0:
        raise DataError("Robust standard errors need more rows than coefficients and effects.")
    scores = Scores(
        working, is_linear=True, nobs=nobs, df_resid=df_resid, nested_rank=within.nested_rank
    )
    estimates, notes = covariance.apply(classical, sample, scores)
    return estimates, (*remarks, *notes)


def within_residuals(within: Within, coef: Array) -> Callable[[Rows], Rows]:
    """Gives rows the partialled columns, and as their response the residual at some `coef`."""
    return partial(_residuals, within.apply, coef)


def _residuals(partial_out: Callable[[Rows], Rows], coef: Array, rows: Rows) -> Rows:
    rows = partial_out(rows)
    residuals = rows.design @ -coef
    residuals += rows.response
    return replace(rows, response=residuals)


@dataclass(frozen=True, eq=False, kw_only=True)
class JointEstimates(Estimates):
    """The coefficients and then the effects, for the delta method. `own` are the former alone.

    The effects are those of the response's regression on D, less those of the columns' times the
    coefficients. The first part is independent of the coefficients, and its variance takes a solve.
    That variance is the model's, so under a robust covariance it must be the lesser part.
    """

    own: Estimates
    within: Callable[[], Within] = field(repr=False)
    sigma: float
    is_robust: bool

    def delta(self, values: Array, jacobian: Array | Design) -> Inference:
        """The inference on functions of the coefficients and the effects."""
        if isinstance(jacobian, Design):
            if (most := _MAX_VALUES // len(self.coef)) < len(values):
                raise DataError(
                    f"Each row's interval takes a solve for all the absorbed effects, so this fit "
                    f"gives at most {most:,} at a time. Predict fewer rows."
                )
            jacobian = jacobian.dense()
        jacobian = np.where(np.isnan(values)[:, None], 0, jacobian)
        on_own, on_effects = np.hsplit(jacobian, [len(self.own.coef)])
        if not on_effects.any():
            return self.own.delta(values, on_own)
        within = self.within()
        followers = within.effects_of(np.eye(len(self.own.coef) + 1)[:-1])
        found = self.own.delta(values, on_own - on_effects @ followers.T)
        noise = self.sigma * within.unscaled_errors(on_effects)
        if self.is_robust:
            noise[noise > found.se] = np.nan
        return replace(found, se=np.hypot(found.se, noise))
