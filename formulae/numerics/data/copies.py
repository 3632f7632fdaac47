"""Find duplicated rows, or copies, which cross-validation must leave out together.

A row that is predicted from its own copy rewards a model for interpolating. But equal rows need not
be copies: with a few doses and a response of yes or no, independent rows agree all the time, and
leaving those out together would hide every effect. So equal rows count as copies only if they are
far more common than chance would make them.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulae.numerics.arrays import Array, IntArray

_ODDS_RATIO = 5  # of having an equal row, over what chance gives
_MIN_DISTINCT = 8
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(columns: Iterable[NDArray[Any]], n_rows: int) -> NDArray[np.uint64]:
    """A number for each row, which is the same for rows that agree in all the columns."""
    hashes = np.zeros(n_rows, np.uint64)
    for column in columns:
        hashes ^= np.add(column, 0.0, dtype=float).view(np.uint64)  # adding zero turns -0 into 0
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MULTIPLIER
    return hashes


def copy_labels(hashes: NDArray[np.uint64], response: Array) -> IntArray | None:
    """A label from 0 for each row, which its copies share; None if there are no copies.

    `hashes` are those of the predictors. Labels are in the order of the sets' first rows.
    """
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, point, at_point = np.unique(hashes, return_inverse=True, return_counts=True)
    values, value, with_value = np.unique(response, return_inverse=True, return_counts=True)
    _, first, labels, equal = np.unique(
        point * len(values) + value, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) < _MIN_DISTINCT or min(len(values), len(at_point)) == 1:
        return None
    tied = at_point[point[first]]
    elsewhere = (with_value[value[first]] - equal) / (len(response) - tied)
    by_rounding = _tie_probability(point[first], response[first], float(np.diff(values).min()))
    match = np.maximum(elsewhere, by_rounding)
    n_tied = equal[tied > 1].sum()
    expected = equal @ (1 - (1 - match) ** (tied - 1))
    observed = equal[equal > 1].sum()
    if _odds(observed, n_tied) < _ODDS_RATIO * _odds(expected, n_tied):
        return None
    return first.argsort().argsort()[labels]


def copies_among(points: Array, response: Array) -> IntArray | None:
    """The `copy_labels` of rows whose predictors are the columns of a matrix."""
    return copy_labels(row_hashes(points.T, len(points)), response)


def multiplicity(labels: IntArray, weights: Array) -> Array:
    """The weight of each row together with its copies, over its own."""
    return np.bincount(labels, weights)[labels] / weights


def _tie_probability(point: IntArray, response: Array, step: float) -> float:
    """The probability that two normal responses at a point round to one multiple of `step`."""
    counts = np.bincount(point)
    if len(counts) == len(point):
        return 0.0
    resid = response - (np.bincount(point, response) / counts)[point]
    variance = resid @ resid / (len(point) - len(counts))
    return step / max(step, math.sqrt(4 * math.pi * variance))


def _odds(count: float, total: float) -> float:
    return (count + 0.5) / (total - count + 0.5)
