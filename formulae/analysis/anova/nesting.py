"""Whether fits can be compared: the same rows, response and weights, and nested column spans."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from formulae.core.protocols import (
    Fitted,
    HasEstimates,
    Integrated,
    Regression,
    Restrictable,
    supplies,
)
from formulae.errors import DataError
from formulae.numerics.absorbed.centring import absorbed_centring, centred
from formulae.numerics.absorbed.within import partial_out
from formulae.numerics.data.absorbed import add_effects
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear.centring import centring_of
from formulae.numerics.linear.least_squares import centred_least_squares, least_squares
from formulae.numerics.linear.triangular import CholeskyFactor, norms
from formulae.numerics.survival.search import with_constant

_SAME_SPAN = 1e-7  # the share of a vector that may lie outside a span that holds it
_OUTSIDE = 1e-5  # the same for each entry of a vector that varies by about 1


def check_comparable(fits: Sequence[Fitted]) -> None:
    """Refuse fits that differ in their rows, response or weights."""
    for a, b in pairwise(fits):
        names = f"`{a.formula}` and `{b.formula}`"
        if not a.sample.has_rows_of(b.sample):
            raise DataError(
                f"{names} were fitted on different rows ({a.nobs} and {b.nobs} of them). Fit both "
                "on the same data, less the rows that either drops for missing values."
            )
        if a.conditioning != b.conditioning:
            raise DataError(
                f"{names} have likelihoods that are conditional on different things. Give them "
                "the same back end, strata and ties, or compare them with fm.cross_validate."
            )
        differences = a.sample.rows.pair(b.sample.rows, _differences)
        if differences.total(lambda rows: np.count_nonzero(rows.response)):
            raise DataError(f"{names} were fitted to different response values.")
        if differences.total(lambda rows: np.count_nonzero(rows.weigh(np.ones(rows.n_rows)))):
            raise DataError(f"{names} were fitted with different weights.")


def comparable_likelihoods(fits: Sequence[Any]) -> tuple[list[Any], list[str]]:
    """Fits whose likelihoods compare, with a note if that took refits."""
    if len({fit.points == 1 for fit in fits if supplies(fit, Integrated)}) > 1:
        note = "Refitted by Laplace's method, so that the likelihoods are approximated alike."
        return list(map(_by_laplace, fits)), [note]
    if not any(fit.is_restricted for fit in fits) or (
        all(fit.is_restricted for fit in fits) and all(map(_has_same_design, fits, fits[1:]))
    ):
        return list(fits), []
    note = (
        "Refitted by maximum likelihood, since REML compares only fits with the same fixed terms."
    )
    return [fit.unrestricted for fit in fits], [note]


def _by_laplace(fit: Any) -> Any:
    if not (supplies(fit, Integrated) and fit.points > 1):
        return fit
    return fit.model.fit(**fit.options | {"points": 1})


def _has_same_design(a: Fitted, b: Fitted) -> bool:
    """Whether the columns are the same, in their units too, on which REML's likelihood depends."""
    names = a.blueprint.layout.names
    if sorted(names) != sorted(others := b.blueprint.layout.names):
        return False
    coef = np.random.default_rng(0).uniform(1, 2, len(names))
    matched = coef[[names.index(name) for name in others]]

    def compared(left: Rows, right: Rows) -> Rows:
        same = np.isclose(left.linear_predictor(coef), right.linear_predictor(matched), 1e-12, 0)
        return replace(left, response=1.0 - same)

    return not a.sample.rows.pair(b.sample.rows, compared).total(lambda x: x.response.sum())


def _differences(a: Rows, b: Rows) -> Rows:
    ones = np.ones(a.n_rows)
    differences = a.response - b.response if a.response.shape == b.response.shape else ones
    return replace(a, response=differences, weights=a.weigh(ones) - b.weigh(ones))


def _without_response(rows: Rows) -> Rows:
    return replace(rows, response=np.zeros(rows.n_rows))


def check_nested(small: HasEstimates, large: Fitted) -> None:
    """Refuse unless the large model can match the small one.

    One generic vector of the small model's span, and any difference in offsets, must lie in the
    large model's span.
    """
    if small.blueprint.formula.absorbed_parts or large.blueprint.formula.absorbed_parts:
        _check_nested_within(small, large)
        return
    centring = centring_of(small.sample.rows.preview(256).design)
    if centring.steps:
        root = least_squares(small.sample.rows.map(_without_response), centring).root
    else:
        root = small.design_root if supplies(small, Restrictable) else design_root(small)
    coef = root.inverse @ np.random.default_rng(0).uniform(1, 2, root.rank)

    def generic(big: Rows, little: Rows) -> Rows:
        return replace(big, response=centring.columns(little).design @ coef, offset=None)

    def offsets(big: Rows, little: Rows) -> Rows:
        return replace(big, response=little.linear_predictor(np.zeros_like(coef)))

    has_offsets = small.blueprint.formula.offsets or large.blueprint.formula.offsets
    for join in (generic, offsets) if has_offsets else (generic,):
        rows = large.sample.rows.pair(small.sample.rows, join)
        solution = centred_least_squares(rows.map(with_constant) if large.conditioning else rows)
        lengths = centring.before(norms(root.matrix))
        rounding = 1e-15 * float(lengths @ np.abs(coef))
        allowed = _SAME_SPAN * np.linalg.norm(solution.effects) + rounding * (join is generic)
        if np.sqrt(solution.rss) > allowed:
            raise not_nested(small, large)


def _check_nested_within(small: Fitted, large: Fitted) -> None:
    """The same with absorbed factors, whose effects are part of the generic vector."""
    centring = absorbed_centring(small.sample.rows)
    few = centring.columns(small.sample.rows.preview(256))
    rng = np.random.default_rng(0)
    coef = rng.uniform(1, 2, few.design.n_columns)
    spreads = few.design.dense().std(axis=0)
    coef /= np.where(spreads > 0, spreads, 1)
    effects = rng.uniform(1, 2, sum(factor.width for factor in few.absorbed))

    def generic(big: Rows, little: Rows) -> Rows:
        response = add_effects(
            centring.columns(little).linear_predictor(coef), little.absorbed, effects
        )
        return replace(big, response=response)

    source = large.sample.rows.pair(small.sample.rows, generic)
    is_absorbing = bool(large.blueprint.formula.absorbed_parts)
    solution = (
        partial_out(centred(source)).solution if is_absorbing else centred_least_squares(source)
    )
    if solution.rss > _OUTSIDE**2 * source.total(lambda rows: rows.total_weight):
        raise not_nested(small, large)


def within_root(source: RowSource) -> CholeskyFactor:
    """A root of the cross-products of what any absorbed factors leave of a design."""
    is_absorbing = bool(source.preview(1).absorbed)
    return (partial_out(source).solution if is_absorbing else least_squares(source)).root


def not_nested(small: Fitted, large: Fitted) -> DataError:
    """The error for two fits of which neither lies within the other."""
    return DataError(
        f"`{small.formula}` is not nested in `{large.formula}`, so no test compares them. "
        "Use fm.compare or fm.cross_validate."
    )


def design_root(fit: HasEstimates) -> CholeskyFactor:
    """A root of the centred design's weighted cross-products, from the fit if it has one."""
    if supplies(fit, Regression):
        return fit.solution.centred.root
    if supplies(fit, Restrictable):
        return fit.design_root
    return within_root(fit.estimates.centring.source(fit.sample.rows.map(_without_response)))


def needs_wald(fits: Sequence[Fitted]) -> bool:
    """Whether any of some nested fits is robust. Refuses those that Wald's test cannot compare."""
    if not any(fit.covariance.is_robust for fit in fits):
        return False
    if not fits[-1].covariance.is_robust:
        raise ValueError(
            "The tests use the largest model's covariance: give cov_type= to that fit."
        )
    check_offsets(fits)
    return True


def check_offsets(fits: Sequence[Fitted]) -> None:
    """Refuse fits that differ by more than some coefficients' being zero."""
    if len({tuple(node.text for node in fit.blueprint.formula.offsets) for fit in fits}) > 1:
        raise ValueError("Wald tests, such as robust ones, need fits with the same offsets.")
