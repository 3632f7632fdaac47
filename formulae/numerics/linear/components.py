"""Principal components and partial least squares, from the means and cross-products of columns."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np

from formulae.errors import DataError
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import SMALL, Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.threaded import threaded
from formulae.numerics.linear.gram import Moments, check_finite, moments
from formulae.numerics.linear.triangular import ALIASED

_MAX_PRODUCTS = 100_000_000
_NULL = 1e-13  # the share of the largest eigenvalue of correlations that is rounding noise


@dataclass(frozen=True, eq=False)
class Scatter:
    """The `mean` of some columns and last of the response, and their `products` about it.

    `count` is the weight of the rows, which are `nobs` observations.
    """

    count: float
    nobs: float
    mean: Array
    products: Array

    @classmethod
    def of(cls, found: Moments, nobs: float | None = None) -> "Scatter":
        """From moments whose first column is ones. A constant has products of exactly zero."""
        check_finite(found.gram.trace())
        count = found.total_weight
        rest = found.gram[0, 1:] / (count or 1)
        mean = found.shift[1:] + rest
        products = found.gram[1:, 1:] - count * np.outer(rest, rest)
        varies = products.diagonal() > count * ((ALIASED * mean) ** 2 + _NULL * rest**2)
        return cls(count, nobs or count, mean, products * np.outer(varies, varies))

    def divisor(self, n_means: int = 1) -> float:
        """What makes covariances of products about so many means, whatever the weights' units."""
        return max(self.nobs - n_means, 1) * (self.count / self.nobs if self.nobs else 1)

    @property
    def sd(self) -> Array:
        """The standard deviation of each column, without the response."""
        sd: Array = np.sqrt(self.products.diagonal()[:-1] / self.divisor())
        return sd


def grouped_moments(source: RowSource, columns: IntArray, n_groups: int) -> tuple[Moments, ...]:
    """The moments of ones, some columns and the response, in each of the rows' `groups`."""
    if n_groups * len(columns) ** 2 > _MAX_PRODUCTS:
        raise DataError(
            f"The cross-products of {len(columns):,} columns in {n_groups:,} classes or folds "
            f"exceed the limit of {_MAX_PRODUCTS:,} values. Use fewer of either."
        )
    return threaded(source).total(partial(_grouped_moments, columns, n_groups))


def _grouped_moments(columns: IntArray, n_groups: int, rows: Rows) -> tuple[Moments, ...]:
    groups = [np.flatnonzero(rows.groups == k) for k in range(n_groups)] if n_groups > 1 else []
    if rows.n_rows * rows.design.n_columns <= SMALL:  # a pass for each group would be all overhead
        ones = np.ones(rows.n_rows)
        matrix = np.vstack((ones, rows.design.dense().T[columns], rows.response))
        weights = rows.weigh(ones)
        return tuple(_moments_of(matrix[:, x], weights[x]) for x in groups or [slice(None)])  # type: ignore[list-item]
    rows = replace(rows, design=Design.ones(rows.n_rows).beside(rows.design.select(columns)))
    return tuple(map(moments, map(rows.take, groups) if groups else [rows]))


def _moments_of(matrix: Array, weights: Array) -> Moments:
    weight = float(weights.sum())
    with np.errstate(over="ignore", invalid="ignore"):
        shift = matrix @ weights / (weight or 1)
        shift[0] = 0
        centred = (matrix - shift[:, None]) * np.sqrt(weights)
        return Moments(centred @ centred.T, shift, 0, weight, weights.min(initial=np.inf))


def principal_axes(scatter: Scatter, *, scale: bool) -> tuple[Array, Array, Array]:
    """The components' sums of squares and loadings, and the unit that each column is divided by.

    The rank is found among the correlations, where units cannot hide a direction. Each
    component's largest loading is positive.
    """
    sd = scatter.sd
    units = np.where(sd > 0, sd, 1)
    values, vectors = np.linalg.eigh(scatter.products[:-1, :-1] / np.outer(units, units))
    kept: BoolArray = values > _NULL * values[-1]
    values = values[kept][::-1]
    vectors = vectors[:, kept][:, ::-1] * (sd > 0)[:, None]
    if not scale:
        vectors, lengths, _ = np.linalg.svd(sd[:, None] * vectors * np.sqrt(values), False)
        values = lengths**2
        units = np.ones(len(sd))
    largest = np.abs(vectors).round(8).argmax(axis=0)
    return values, vectors * np.sign(vectors[largest, np.arange(len(values))]), units


def component_path(scatter: Scatter, *, scale: bool, partial: bool) -> tuple[Array, Array]:
    """A column of slopes for each number of components, and the share of variance that they hold.

    The components are principal ones or, if `partial`, those of partial least squares.
    """
    values, vectors, units = principal_axes(scatter, scale=scale)
    lengths = np.sqrt(values)
    effects = scatter.products[:-1, -1] / units @ vectors / lengths
    scores = _krylov_basis(values, effects) if partial else np.eye(len(values))
    steps = vectors / lengths @ scores * (effects @ scores)
    shares = np.cumsum(values @ scores**2) / values.sum()
    return steps.cumsum(axis=1) / units[:, None], shares


def _krylov_basis(values: Array, effects: Array) -> Array:
    """The orthonormal scores of partial least squares, in the basis of the principal ones."""
    basis = np.zeros((len(values), len(values)))
    resid = effects
    for k in range(len(values)):
        score = values * resid
        for _ in range(2):  # once leaves too much rounding
            score = score - basis @ (score @ basis)
        if resid @ resid <= ALIASED**2 * (effects @ effects) or not score.any():
            return basis[:, : max(k, 1)]
        basis[:, k] = score / np.sqrt(score @ score)
        resid = resid - basis @ (resid @ basis)
    return basis


def validated_errors(folds: tuple[Moments, ...], most: int, *, scale: bool, partial: bool) -> Array:
    """The mean squared error in held-out folds, with 0 to `most` components."""
    before = list(accumulate(folds[:-1], operator.add))
    after = list(accumulate(folds[:0:-1], operator.add))[::-1]
    others = [after[0], *map(operator.add, before, after[1:]), before[-1]]
    squares = np.zeros(most + 1)
    for held, rest in zip(map(Scatter.of, folds), map(Scatter.of, others), strict=True):
        slopes = component_path(rest, scale=scale, partial=partial)[0]
        contrasts = np.zeros((len(slopes) + 1, slopes.shape[1] + 1))
        contrasts[:-1, 1:] = -slopes
        contrasts[-1] = 1
        own = (contrasts * (held.products @ contrasts)).sum(axis=0)
        own += held.count * ((held.mean - rest.mean) @ contrasts) ** 2
        squares += own[np.minimum(np.arange(most + 1), len(own) - 1)]
    return np.maximum(squares, 0) / sum(fold.total_weight for fold in folds)
