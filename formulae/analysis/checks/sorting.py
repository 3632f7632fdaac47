"""Tell autocorrelation from the likeness that sorting a file gives to successive residuals.

Rows that are sorted by the response, by a predictor whose curve the model misses, or by a group
have residuals that follow the sort key. Once the key is allowed for they are independent, whereas
those of a series in time are still correlated. So the keys are found, the groups' means and a
curve in the last key are taken out, and the remainder is tested.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from formulae.analysis.working import WorkingResiduals
from formulae.design.frames.values import as_factor
from formulae.errors import DataError
from formulae.numerics.arrays import Array, BoolArray, IntArray

_STRETCH = 500  # successive rows
_MAX_STRETCHES = 40
_MAX_INTERVALS = 64  # of a spline
_ROWS_A_COLUMN = 4


class Remainder(NamedTuple):
    """The `keys` that were allowed for, and the correlation of successive residuals after that."""

    keys: list[str]
    has_groups: bool
    correlation: float
    se: float


@dataclass(frozen=True, eq=False)
class _Key:
    """A column that may have sorted the rows. Only one that `has_curve` can be continuous."""

    name: str
    values: Array
    has_curve: bool


def beyond_sorting(working: WorkingResiduals) -> Remainder | None:
    """The autocorrelation that the sorting of the rows does not explain; None if it has no part."""
    rows, has_copies = _examined(working)
    resid = working.pearson[rows]
    names, joined, last = _sort_keys(list(_keys(working, rows)), len(rows))
    blocks = np.cumsum(np.r_[False, ~joined])
    resid = _within(blocks, resid[:, None])[:, 0]
    basis = np.empty((len(rows), 0))
    if last is not None:
        curves = (own for shared in _curves(last.values) for own in _by_block(blocks, shared))
        bases = (_orthonormal(_within(blocks, curve)) for curve in curves)
        basis = min((basis, *bases), key=lambda own: _bic(resid, own, joined))
        names += [last.name] if basis.size else []
    if not (names or has_copies):
        return None
    return Remainder(names, not joined.all(), *_lag_correlation(resid, blocks, basis, joined))


def _examined(working: WorkingResiduals) -> tuple[IntArray, bool]:
    """The rows to look at, and whether each stands for a run of copies.

    Of many rows, evenly spread stretches are enough.
    """
    rows = np.flatnonzero(working.frequencies)
    counts = working.frequencies[rows]
    resid = working.pearson[rows]
    starts = np.flatnonzero(np.r_[True, ~np.isclose(resid[1:], resid[:-1], 1e-12, 0)])
    # Runs of a few values that come back are those of a discrete series, and not copies.
    has_copies = 2 * len(pd.unique(resid[starts])) > len(starts) and len(starts) < counts.sum()
    if has_copies:
        rows = rows[starts]
        counts = np.ones(len(rows), int)
    ends = np.cumsum(counts)
    step = _STRETCH * math.ceil(ends[-1] / (_STRETCH * _MAX_STRETCHES))
    places = (np.arange(0, ends[-1], step)[:, None] + np.arange(_STRETCH)).ravel()
    return rows[ends.searchsorted(places[places < ends[-1]], "right")], bool(has_copies)


def _keys(working: WorkingResiduals, rows: IntArray) -> Iterator[_Key]:
    """The response, and the columns of the data as numbers or as codes in order of appearance."""
    fit = working.fit
    seen = fit.sample.observations
    yield _Key(fit.model.response.label, working.observed.response[rows], has_curve=True)
    for name in seen.frame.names:
        try:
            value: Any = seen.frame[name].take(seen.positions[rows]).value
            factor = as_factor(value, name)
        except (DataError, TypeError):  # no model could use such a column
            continue
        if name in fit.blueprint.columns and pd.api.types.is_numeric_dtype(value):
            yield _Key(name, np.asarray(value, float), has_curve=True)
        yield _Key(name, pd.factorize(factor.codes)[0].astype(float), has_curve=False)


def _sort_keys(keys: list[_Key], n_rows: int) -> tuple[list[str], BoolArray, _Key | None]:
    """The groups that sort the rows, which neighbours share them all, and any key within those."""
    names = list[str]()
    joined = np.ones(n_rows - 1, bool)
    while True:
        steps = {key: np.diff(key.values) * joined for key in keys}
        changes = {
            key: own != 0 for key, own in steps.items() if (own >= 0).all() != (own <= 0).all()
        }
        groups = [key for key in changes if 2 * (1 + np.sum(changes[key] | ~joined)) <= n_rows]
        if not groups:
            # Where a predictor and the response both run in order, the predictor is the cause.
            return names, joined, next((x for x in reversed(changes) if x.has_curve), None)
        coarsest = min(groups, key=lambda key: np.count_nonzero(changes[key]))
        names.append(coarsest.name)
        joined &= ~changes[coarsest]


def _curves(x: Array) -> Iterator[Array]:
    """Ever more flexible bases: a line, a parabola, then cubic splines with knots at quantiles."""
    x = (x - x.min()) / np.ptp(x)
    yield x[:, None]
    yield np.column_stack((x, x * x))
    intervals = 1
    while intervals <= _MAX_INTERVALS and _ROWS_A_COLUMN * (intervals + 2) <= len(x):
        knots = np.pad(np.unique(np.quantile(x, np.linspace(0, 1, intervals + 1))), 3, "edge")
        yield scipy.interpolate.BSpline.design_matrix(x, knots, 3).toarray()
        intervals *= 2


def _by_block(blocks: IntArray, curve: Array) -> Iterator[Array]:
    """A curve that all the blocks share and, if they are few, one for each."""
    yield curve
    count = blocks[-1] + 1
    if count > 1 and count * curve.shape[1] <= min(_MAX_INTERVALS, len(curve) / 2):
        yield np.hstack([curve * (blocks == block)[:, None] for block in range(count)])


def _within(blocks: IntArray, columns: Array) -> Array:
    """Columns less their means in each block of successive rows."""
    sizes = np.bincount(blocks)
    means: Array = np.add.reduceat(columns, sizes.cumsum() - sizes) / sizes[:, None]
    return columns - means[blocks]


def _orthonormal(columns: Array) -> Array:
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-12 * values[-1]
    basis: Array = columns @ (vectors[:, kept] / np.sqrt(values[kept]))
    return basis


def _bic(resid: Array, basis: Array, joined: BoolArray) -> float:
    """The BIC of a curve with independent or with AR(1) errors, whichever is less."""
    left = resid - basis @ (resid @ basis)
    rss = max(float(left @ left), math.ulp(0.0))
    correlation = float((left[1:] * left[:-1]) @ joined) / rss
    n = len(left)
    serial_gain = min(0, n * math.log1p(-(correlation**2)) + math.log(n))
    return n * math.log(rss) + int(basis.shape[1]) * math.log(n) + serial_gain


def _lag_correlation(
    resid: Array, blocks: IntArray, basis: Array, joined: BoolArray
) -> tuple[float, float]:
    """The correlation of neighbours in a block, and its standard error under independence.

    Taking out means and a curve makes neighbours unlike, by their entry in the hat matrix, which is
    added back. The error allows for a variance that changes along the rows.
    """
    left = resid - basis @ (resid @ basis)
    in_mean = 1 / np.bincount(blocks)[blocks]
    variances = left**2 / np.maximum(1 - in_mean - np.vecdot(basis, basis), 1e-8)
    variance = (variances[1:] + variances[:-1]) / 2
    shared = in_mean[1:] + np.vecdot(basis[1:], basis[:-1])
    products = (left[1:] * left[:-1] + shared * variance)[joined]
    total = float(variance @ joined)
    if total <= 1e-20 * float(resid @ resid):
        return 0.0, math.inf
    spread = np.linalg.norm(products - products.mean())
    return float(products.sum() / total), float(spread / total) or math.inf
