"""Which rows are copies of one another, and so must not both train a learner and test it.

A resample says which of its rows are copies. In other data, identical rows may be copies or, where
the columns take few values, different subjects. Holding those out together would be wrong in the
other direction: with all the survivors of one cell held out, a learner sees only its deaths.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulae.numerics.arrays import BoolArray, IntArray
from formulae.numerics.data.copies import row_hashes

MIN_CONTINUOUS_VALUES = 20
MIN_EXCESS = 5  # times as many repeated rows as chance would give


def row_codes(matrix: NDArray[Any]) -> IntArray:
    """A code for each distinct row, from 0 in order of appearance."""
    return pd.factorize(row_hashes(matrix.T, len(matrix)))[0]


def first_rows(codes: IntArray) -> IntArray:
    """The first row with each code, for codes that are numbered in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def copy_groups(
    x: NDArray[Any], y: NDArray[Any], is_numeric: BoolArray, positions: IntArray
) -> IntArray:
    """A code for each row that its copies share, given the rows' positions in their frame."""
    patterns = row_codes(x)
    if patterns.max() + 1 == len(y):
        return patterns
    identical = row_codes(np.column_stack((patterns, y)))
    if identical.max() + 1 == len(y) or _beyond_chance(x, y, is_numeric, patterns, identical):
        return identical
    return pd.factorize(positions)[0]


def _beyond_chance(
    x: NDArray[Any], y: NDArray[Any], is_numeric: BoolArray, patterns: IntArray, identical: IntArray
) -> bool:
    """Whether rows repeat far more often than different subjects would happen to match.

    Rows that share their predictors and differ in their response are different subjects, so their
    number tells how many others matched in both. That takes a continuous predictor: in a few cells,
    a response that never varies says nothing of copies.
    """
    distinct = first_rows(identical)
    sharing = len(distinct) - (patterns.max() + 1)
    match = np.square(np.unique(y[distinct], return_counts=True)[1] / len(distinct)).sum()
    repeated = np.count_nonzero(np.bincount(identical) > 1)
    if 2 * sharing > len(distinct) or repeated * (1 - match) < MIN_EXCESS * sharing * match:
        return False
    columns = (x[distinct, j] for j in np.flatnonzero(is_numeric))
    return any(len(np.unique(column)) >= MIN_CONTINUOUS_VALUES for column in columns)
