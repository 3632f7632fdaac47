"""Sandwich covariances, as square roots: the covariance is `F F'` for the root F.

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

from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import AbsorbedFactor
from formulae.numerics.data.design import BLOCK_VALUES, Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.sampling import concatenate
from formulae.numerics.data.threaded import threaded
from formulae.numerics.inference.leverage import FULL_LEVERAGE, leverage
from formulae.numerics.linear.reduction import reduce_rows
from formulae.numerics.linear.triangular import cholesky, norms
from formulae.numerics.threads import on_each


def heteroskedastic(
    source: RowSource, inverse: Array, power: int, absorbed: Array | float = 0.0
) -> Array:
    """White's covariance, each squared residual divided by `(1 - leverage) ** power`.

    The leverage includes that of any `absorbed` factors.
    """

    def reweighted(rows: Rows) -> Rows:
        squares = rows.repeat(rows.unrepeated.weigh(rows.response) ** 2)
        if power:
            hat = leverage(rows.unrepeated, inverse) + absorbed
            squares /= np.where(hat <= FULL_LEVERAGE, 1 - hat, np.inf) ** power
        return replace(rows, weights=squares)

    return inverse @ (reduce_rows(source.map(reweighted)).root.matrix @ inverse).T


def cluster_meat(source: RowSource, inverse: Array, n_groups: int) -> Array:
    """The cross-products of the sums of the scores in each of the rows' `groups`."""
    if not inverse.size:  # as when absorbed factors are the whole model
        return np.zeros((0, 0))
    scores = threaded(source).total(partial(_group_sums, n_groups))
    step = max(1024, BLOCK_VALUES // max(1, len(inverse)))
    return _meat(scores[start : start + step] @ inverse for start in range(0, n_groups, step))


def bias_and_df(source: RowSource, inverse: Array) -> tuple[Array, Array]:
    """Each robust variance's mean over the truth under independence, and its degrees of freedom."""
    rows = concatenate(source.total(lambda part: [replace(part, absorbed=(), equations=())]))
    z = rows.design @ inverse * np.sqrt(rows.weigh(np.ones(rows.n_rows)))[:, None]
    influence = z @ inverse.T / np.where(inverse.any(axis=1), norms(inverse.T), np.nan)
    shares = influence**2
    if rows.groups is None:
        each = shares / rows.repeat(np.ones(len(z)))[:, None]
        return 1 - np.vecdot(z, z) @ each, 1 / np.sum(shares * each, axis=0) - 1
    members = scipy.sparse.csr_array((np.ones(len(z)), (rows.groups, np.arange(len(z)))))
    lost = np.array([((members @ (z * own[:, None])) ** 2).sum() for own in influence.T])
    by_cluster: Any = members @ shares
    return 1 - lost, 1 / np.sum(by_cluster**2, axis=0) - 1


def clustered(inverse: Array, meat: Array) -> Array:
    """The covariance that lets errors be correlated within the groups of one factor."""
    return inverse @ cholesky(meat, 1e-7 * np.sqrt(meat.diagonal()))[0].T


def multiway(inverse: Array, meat: Array) -> tuple[Array, bool]:
    """The covariance from a sum and difference of meats, and whether it had to be repaired.

    Negative eigenvalues are set to zero (Cameron, Gelbach and Miller, 2011). That is done in the
    orthonormal basis, so the result does not depend on the columns' units or origins.
    """
    values, vectors = np.linalg.eigh(meat)
    is_indefinite = bool(values.min(initial=0) < -1e-9 * values.max(initial=0))
    return inverse @ (vectors * np.sqrt(np.maximum(values, 0))), is_indefinite


def newey_west(rows: Rows, inverse: Array, lags: int) -> Array:
    """Newey and West's covariance for rows in time order.

    Bartlett's weights are what the cross-products of moving sums over `lags + 1` rows give.
    Copies of a row beyond so many only add moving sums that hold nothing else.
    """
    surplus: Array | float = 0.0
    if rows.frequencies is not None:
        copies = np.minimum(rows.frequencies, lags + 1)
        rows_once = rows.unrepeated
        sums = (lags + 1) * rows_once.weigh(rows.response) * np.sqrt(rows.frequencies - copies)
        surplus = _meat(block * sums[where, None] for where, block in rows.design.products(inverse))
        rows = rows_once.take(np.arange(rows.n_rows).repeat(copies.astype(np.intp)))
    scores = rows.weigh(rows.response)
    padding = np.zeros((lags, inverse.shape[1]))

    def moving_sums() -> Iterable[Array]:
        recent = padding
        blocks = (block * scores[where, None] for where, block in rows.design.products(inverse))
        for source in (blocks, [padding]):
            for block in source:
                recent = np.concatenate((recent[len(recent) - lags :], block))
                running = np.cumsum(recent, axis=0)
                running[lags + 1 :] -= running[: -lags - 1].copy()
                yield running[lags:]

    return clustered(inverse, _meat(moving_sums()) + surplus) / math.sqrt(lags + 1)


def serial_meat(source: RowSource, inverse: Array, n_periods: int, lags: int) -> Array:
    """Driscoll and Kraay's meat: Newey and West's, of the scores' sums in each period."""
    sums = Design.of(source.total(partial(_group_sums, n_periods)) @ inverse)
    root = newey_west(Rows(sums, np.ones(n_periods)), np.eye(sums.n_columns), lags)
    return root @ root.T


def group_scores(rows: Rows, n_groups: int) -> "scipy.sparse.csr_array":
    """The sum of `weight * residual * x` in each group."""
    groups = rows.groups
    scores = rows.weigh(rows.response)
    assert groups is not None
    sparse = scipy.sparse
    parts = list[Any]()
    for subterm in rows.design.subterms:
        values = subterm.times(scores)
        if subterm.coding is None:
            parts.append(sparse.csc_array(np.bincount(groups, values, n_groups)[:, None]))
            continue
        cells, coding = subterm.factor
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
    order = np.argsort(np.concatenate([subterm.columns for subterm in rows.design.subterms]))
    return sparse.csr_array(sparse.hstack(parts, format="csc")[:, order])


def _group_sums(n_groups: int, rows: Rows) -> Any:
    """The same, as a dense array if no column comes from a factor."""
    subterms = rows.design.subterms
    if any(subterm.coding for subterm in subterms):
        return group_scores(rows, n_groups)
    groups = AbsorbedFactor(np.asarray(rows.groups), n_groups)
    sums = np.empty((len(subterms), n_groups))
    sums[[subterm.columns[0] for subterm in subterms]] = on_each(
        lambda x: groups.sums(rows.weights, rows.response, *x.numbers), subterms, rows.n_rows
    )
    return sums.T


def _meat(whitened: Iterable[Array]) -> Array:
    """The cross-products of blocks of scores in the orthonormal basis."""
    return np.asarray(sum(block.T.dot(block) for block in whitened))
