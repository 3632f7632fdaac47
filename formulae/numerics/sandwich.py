"""Sandwich covariances, as square roots: each function returns F, and the covariance is `F F'`.

All take rows whose response is the (working) residual and whose weights are the (working)
weights, and `inverse`, a root of the bread. None applies a small-sample factor. The meat is formed
in the basis where the columns are orthonormal, so an ill-conditioned design costs no digits.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.design import BLOCK_VALUES
from formulae.numerics.reduction import reduce_rows
from formulae.numerics.rows import Rows, RowSource
from formulae.numerics.triangular import cholesky

FULL_LEVERAGE = 1 - 1e-10


def leverage(rows: Rows, inverse: Array) -> Array:
    """The diagonal of the hat matrix."""
    hat = rows.weigh(rows.design.squared_norms(inverse))
    hat[hat > FULL_LEVERAGE] = 1
    return hat


def heteroskedastic(source: RowSource, inverse: Array, power: int) -> Array:
    """White's covariance, each squared residual divided by `(1 - leverage) ** power`."""

    def reweighted(rows: Rows) -> Rows:
        squares = rows.weigh(rows.response) ** 2
        if power:
            room = 1 - leverage(rows, inverse)
            if not room.all():
                raise DataError(
                    "HC2 and HC3 are undefined here: a row has leverage 1, as the only row of a "
                    'level has. Use cov_type="HC1", or drop that row.'
                )
            squares /= room**power
        return replace(rows, weights=squares)

    return inverse @ (reduce_rows(source.map(reweighted)).root.matrix @ inverse).T


def clustered(source: RowSource, inverse: Array, n_groups: int) -> Array:
    """The covariance that lets errors be correlated within each of the rows' `groups`."""
    scores = source.total(partial(group_scores, n_groups=n_groups))
    step = max(1024, BLOCK_VALUES // max(1, len(inverse)))
    whitened = (scores[start : start + step] @ inverse for start in range(0, n_groups, step))
    return _close(inverse, whitened)


def newey_west(rows: Rows, inverse: Array, lags: int) -> Array:
    """Newey and West's covariance for rows in time order.

    Bartlett's weights are what the cross-products of moving sums over `lags + 1` rows give.
    """
    scores, padding = rows.weigh(rows.response), np.zeros((lags, inverse.shape[1]))

    def moving_sums() -> Iterable[Array]:
        recent = padding
        blocks = (block * scores[where, None] for where, block in rows.design.products(inverse))
        for source in (blocks, [padding]):
            for block in source:
                recent = np.concatenate((recent[len(recent) - lags :], block))
                running = np.cumsum(recent, axis=0)
                running[lags + 1 :] -= running[: -lags - 1].copy()
                yield running[lags:]

    return _close(inverse, moving_sums()) / math.sqrt(lags + 1)


def group_scores(rows: Rows, n_groups: int) -> "scipy.sparse.csr_array":
    """The sum of `weight * residual * x` in each group."""
    groups, scores = rows.groups, rows.weigh(rows.response)
    assert groups is not None
    sparse, parts = scipy.sparse, list[Any]()
    for strip in rows.design.strips:
        values = strip.times(scores)
        if strip.coding is None:
            parts.append(sparse.csc_array(np.bincount(groups, values, n_groups)[:, None]))
            continue
        cells, coding = strip.factor
        shape = n_groups, coding.n_cells
        if math.prod(shape) <= rows.n_rows:  # counting is quicker than the sort that sparse needs
            pairs = np.multiply(groups, coding.n_cells, dtype=np.intp) + cells
            table: Any = sparse.csc_array(
                np.bincount(pairs, values, math.prod(shape)).reshape(shape)
            )
        else:
            table = sparse.csc_array((values, (groups, cells)), shape=shape)
        columns = coding.columns
        parts.append(table[:, columns] if coding.is_dummy else sparse.csc_array(table @ columns))
    order = np.argsort(np.concatenate([strip.columns for strip in rows.design.strips]))
    return sparse.csr_array(sparse.hstack(parts, format="csc")[:, order])


def _close(inverse: Array, whitened: Iterable[Array]) -> Array:
    """Put the bread around the cross-products of scores in the orthonormal basis."""
    meat = np.zeros((inverse.shape[1],) * 2)
    for block in whitened:
        meat += block.T @ block
    return inverse @ cholesky(meat, 1e-7 * np.sqrt(meat.diagonal()))[0].T
