"""Leverage and influence, and the coefficients that a single row or a single cluster determines.

A row with a leverage of one is fitted exactly, and so is the mean of a cluster that has a dummy of
its own. The residuals then say nothing of that noise, and a sandwich would take it to be zero.

The functions take working rows and `inverse`, a root of the inverse of their `X'WX`. Directions are
in the basis where the weighted columns are orthonormal, `Q = W^½ X inverse`.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.sampling import random_rows
from formulae.numerics.linear.reduction import reduce_rows
from formulae.numerics.linear.triangular import norms

FULL_LEVERAGE = 1 - 1e-10
_SMALL_RESIDUAL = 1e-3  # as a share of the typical one
NO_RESIDUAL = 1e-6
TIED_LEVERAGE = 0.099  # that of ten observations, which may all be equal by chance
_FEW_ROWS = 1_000  # so few may all be fitted exactly, which leaves no typical residual
_LEAKAGE = 1e-7
_MAX_ROUNDING = 1e-3
_PILOT_ROWS = 2_000
_NEGLIGIBLE = 1e-5  # a share of a standard error


def leverage(rows: Rows, inverse: Array) -> Array:
    """The diagonal of the hat matrix. For that of single observations, give `rows.unrepeated`."""
    hat = rows.weigh(rows.design.squared_norms(inverse))
    hat[hat > FULL_LEVERAGE] = 1
    return hat


def influence(resid: Array, hat: Array, rss: float, df_resid: float, rank: int) -> dict[str, Array]:
    """How much each row sways a fit (Belsley, Kuh and Welsch; Cook); NaN where it fits itself."""
    room = np.where(hat < 1, 1 - hat, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        standard = resid / np.sqrt(room * (np.float64(rss or np.nan) / df_resid))
        student = standard * np.sqrt((df_resid - 1) / np.maximum(df_resid - standard**2, 0))
        odds = hat / room
        return {
            "std_resid": standard,
            "student_resid": student,
            "leverage": hat,
            "cooks_d": standard**2 * odds / rank,
            "dffits": student * np.sqrt(odds),
        }


def glm_influence(
    deviance_resid: Array,
    pearson_resid: Array,
    hat: Array,
    deviance: float,
    df_resid: float,
    rank: float,
    dispersion: float | None,
) -> dict[str, Array]:
    """The same for a GLM (Williams), as R has them. A `dispersion` of None is a known 1."""
    room = np.where(hat < 1, 1 - hat, np.nan)
    scale = 1.0 if dispersion is None else dispersion
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = hat / room
        sigma_without = np.sqrt((deviance - deviance_resid**2 / room) / np.float64(df_resid - 1))
        student = np.sign(deviance_resid) * np.sqrt(deviance_resid**2 + odds * pearson_resid**2)
        return {
            "std_resid": deviance_resid / np.sqrt(scale * room),
            "student_resid": student if dispersion is None else student / sigma_without,
            "leverage": hat,
            "cooks_d": pearson_resid**2 * odds / (room * scale * rank),
            "dffits": deviance_resid * np.sqrt(odds / room) / sigma_without,
        }


def single_row_direction(source: RowSource, inverse: Array, *, is_exact: bool) -> Array:
    """A generic sum of the rows that have a leverage of one; zero if there are none.

    If the scores sum to zero (`is_exact`), such a row has no residual, so few need a look. A few
    rows without residuals, such as the tied counts of a small level, are then treated like one.
    """
    least = min(FULL_LEVERAGE, 1 - _rounding(source, inverse))
    total, n_doubtful, tied = source.total(partial(_sum_of_lone_rows, inverse, least, is_exact))
    if n_doubtful:  # an iterative fit's root may be that of the step before the last
        fresh = reduce_rows(source).root.inverse
        total = source.total(partial(_sum_of_lone_rows, fresh, least, is_exact))[0]
    direction: Array = total @ inverse
    if tied:
        vectors, values, _ = np.linalg.svd(np.vstack(tied).T, full_matrices=False)
        direction += generic_sum(vectors[:, values > 1 - NO_RESIDUAL])
    return direction


def generic_sum(basis: Array) -> Array:
    """A vector in the span of some columns that lies in no special part of it."""
    return basis @ np.random.default_rng(0).uniform(1, 2, basis.shape[1])


def _rounding(source: RowSource, inverse: Array) -> float:
    """A bound on the rounding in the cross-products of Q, which a far origin makes large."""
    rows = source.preview(64)
    columns, values = rows.design.numeric
    squares = rows.weigh(values**2).sum(axis=1) * (source.n_rows / rows.n_rows)
    condition = float((np.sqrt(squares) @ np.abs(inverse[columns])).max(initial=0))
    return min(10 * math.ulp(1.0) * condition, _MAX_ROUNDING)


def _sum_of_lone_rows(
    inverse: Array, least: float, is_exact: bool, rows: Rows
) -> tuple[Array, int, list[Array]]:
    """That sum, how many other rows have a leverage near one, and the tied rows of Q."""
    squares = rows.weigh(rows.response**2)
    typical = squares.mean() if rows.n_rows else 0.0
    if is_exact and rows.n_rows > _FEW_ROWS:
        rows = rows.take(np.flatnonzero(squares <= _SMALL_RESIDUAL**2 * typical))
        squares = rows.weigh(rows.response**2)
    hat = leverage(rows.unrepeated, inverse)
    lone = rows.take(np.flatnonzero(hat > least))
    n_doubtful = int(np.count_nonzero(hat > 1 - 2 * _MAX_ROUNDING)) - lone.n_rows
    is_tied = (hat > TIED_LEVERAGE) & (hat <= least) & (squares < NO_RESIDUAL**2 * typical)
    tied = []
    if is_exact and is_tied.any():
        own = rows.take(np.flatnonzero(is_tied))
        roots = np.sqrt(own.weigh(np.ones(own.n_rows)))
        tied = [block * roots[where, None] for where, block in own.design.products(inverse)]
    if not lone.n_rows:
        return np.zeros(len(inverse)), n_doubtful, tied
    generic = np.random.default_rng(rows.start).uniform(1, 2, lone.n_rows)
    total = lone.design.transpose_times(generic * np.sqrt(lone.weigh(np.ones(1))))
    return total, n_doubtful, tied


def null_space(meat: Array, variance: float) -> Array:
    """An orthonormal basis of the directions in which no cluster has a score to speak of.

    `variance` is that of the residuals, and so roughly the meat's size in any other direction.
    """
    largest = meat.diagonal().max(initial=0)
    floor = 1e-6 * max(variance, 1e-6 * largest)
    if largest <= floor:
        return np.eye(len(meat))
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(meat, tol=floor)
    if rank == len(meat):
        return np.zeros((rank, 0))
    spanned = np.triu(factor[:rank])[:, np.argsort(order)]
    return np.linalg.qr(spanned.T, "complete")[0][:, rank:]


def single_cluster_basis(
    source: RowSource, inverse: Array, candidates: Array, n_groups: int, *, trials: int = 1
) -> Array:
    """An orthonormal basis of the `candidates` that are sums of vectors within single clusters.

    Such a vector stays in the span of Q when each cluster's rows are multiplied by a number of
    their own. For random numbers no other does, so those that leak out of the span are removed
    until a generic one of the rest stays inside in some `trials`. One trial errs if two clusters
    happen to draw nearly the same number, which matters unless the candidates were screened.
    """
    if not candidates.size or _pilot_has_none(source, inverse.shape[1], n_groups):
        return candidates[:, :0]
    rng = np.random.default_rng(0)
    tolerance = max(_LEAKAGE, _rounding(source, inverse))
    while trials and candidates.shape[1]:
        multipliers = rng.uniform(1, 2, n_groups)
        first, second = (
            reduce_rows(source.map(partial(_multiplied, multipliers**power))).root.matrix
            for power in (1, 2)
        )
        leakage = partial(_leakage, inverse, first, second)
        generic = candidates @ rng.uniform(1, 2, (candidates.shape[1], 1))
        if leakage(generic).item() >= tolerance:
            values, vectors = np.linalg.eigh(leakage(candidates))
            if (values >= tolerance).any():
                candidates = candidates @ vectors[:, values < tolerance]
                continue
        trials -= 1
    return candidates


def _pilot_has_none(source: RowSource, rank: int, n_groups: int) -> bool:
    """Whether a few rows of full rank have no such vector, in which case all the rows have none."""
    size = max(_PILOT_ROWS, 20 * rank)
    if not isinstance(source, Rows) or source.n_rows < 10 * size:
        return False
    pilot = source.take(random_rows(source.n_rows, size))
    root = reduce_rows(pilot).root
    if root.rank != rank:
        return False
    return not single_cluster_basis(pilot, root.inverse, np.eye(rank), n_groups).size


def _multiplied(multipliers: Array, rows: Rows) -> Rows:
    return replace(rows, weights=rows.weigh(multipliers[rows.groups]))


def _leakage(inverse: Array, first: Array, second: Array, vectors: Array) -> Array:
    """The cross-products of what `D Q vectors` has outside Q, from roots of X'DWX and X'D²WX."""
    coef = inverse @ vectors
    whole = second @ coef
    inside = inverse.T @ (first.T @ (first @ coef))
    outside: Array = whole.T @ whole - inside.T @ inside
    return outside


def in_coefficients(direction: Array, inverse: Array, total_weight: float) -> Array:
    """A direction as coefficients, whose product with a row exceeds 1 if that row depends on it."""
    coef = inverse @ direction
    coef[np.abs(coef) <= _NEGLIGIBLE * norms(inverse.T)] = 0
    return coef * (math.sqrt(total_weight) / _NEGLIGIBLE / 10)
