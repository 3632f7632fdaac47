"""Score tests, and the independent units by whose scores a robust one measures the noise."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray

_CANCELLED = 1e-10  # a smaller share of the information than this is rounding


class ScoreClusters(NamedTuple):
    """Each row's cluster, which may be the row alone, and its weight in that cluster's sums."""

    codes: IntArray
    weights: Array

    def totals(self, columns: Array) -> Array:
        """Each unit's weighted sums of a matrix's rows."""
        starts = np.arange(len(self.codes) + 1)
        return np.asarray(scipy.sparse.csc_array((self.weights, self.codes, starts)) @ columns)


def score_test(score: Array, variance: Array, scale: float) -> tuple[float, int]:
    """The chi-squared and its rank, in the directions whose variance shows beside a `scale`."""
    values, vectors = np.linalg.eigh(variance)
    is_informed = values > _CANCELLED * scale
    squares = (score @ vectors[:, is_informed]) ** 2 / values[is_informed]
    return float(squares.sum()) if len(squares) else math.nan, len(squares)
