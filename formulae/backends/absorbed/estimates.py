"""The estimates of a fit with absorbed factors, alone and together with the effects."""

from dataclasses import replace

from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.sample import Sample
from formulae.errors import DataError, warn
from formulae.messages import listing
from formulae.numerics.absorbed.within import Within
from formulae.numerics.arrays import Array
from formulae.numerics.linear.least_squares import Solution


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
    scores: Scores,
) -> tuple[Estimates, tuple[str, ...]]:
    """The estimates for the formula's columns with the chosen covariance, and remarks, warned of.

    The `classical` estimates, and the working rows, have the scores' centring.
    """
    remarks: tuple[str, ...] = ()
    if names := listing(classical.named(within.is_absorbed)):
        remarks = (f"The absorbed factors leave no variation in, and so no estimate for, {names}.",)
        warn(remarks[0])
    df_resid = (scores.nobs or sample.nobs) - within.rank - classical.root.shape[1]
    if covariance.is_robust and df_resid <= 0:
        raise DataError("Robust standard errors need more rows than coefficients and effects.")
    scores = replace(scores, df_resid=df_resid, nested_rank=within.nested_rank)
    regression = None if classical.kept.all() else within.solution
    estimates, notes = covariance.apply(classical, sample, scores, regression)
    return estimates, (*remarks, *notes)


def check_solved(solution: Solution) -> None:
    """Refuse a solution that did not pass its own check."""
    if not solution.converged:
        raise DataError(
            "The columns are too nearly dependent for the solution to pass its check. Centre each "
            "number before taking its powers or products, as poly() and center() do."
        )
