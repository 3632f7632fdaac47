"""Rows as points with responses, and their reduction to few enough to tune a smoother on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.local.points import evenly, in_order

TUNING_ROWS = 2_000
_MAX_BINNED_COLUMNS = 3  # with more, a bin is so wide that its mean hides the curvature


@dataclass(frozen=True, eq=False)
class TrainingPoints:
    """Points with their responses and weights."""

    points: Array
    response: Array
    weights: Array

    def take(self, rows: IntArray) -> "TrainingPoints":
        """Some of them."""
        return TrainingPoints(self.points[rows], self.response[rows], self.weights[rows])

    def spread(self, size: int) -> IntArray:
        """The places of at most `size` rows that are spread over all, whatever their order."""
        return in_order(self.points, self.response)[evenly(len(self.points), size)]

    def pooled(self, labels: IntArray) -> "TrainingPoints":
        """The weighted mean of the rows that have each label from 0, with their total weight."""
        values = np.column_stack((self.points, self.response))
        # Measured from one of them, the mean of equal rows is exact.
        means = values[np.unique(labels, return_index=True)[1]]
        totals = np.bincount(labels, self.weights).astype(float)
        for mean, gaps in zip(means.T, (values - means[labels]).T, strict=True):
            mean += np.bincount(labels, self.weights * gaps) / totals
        return TrainingPoints(np.ascontiguousarray(means[:, :-1]), means[:, -1], totals)

    @property
    def can_be_binned(self) -> bool:
        """Whether few enough columns have more than two values."""
        is_inner = (self.points > self.points.min(axis=0)) & (self.points < self.points.max(axis=0))
        return bool(is_inner.any(axis=0).sum() <= _MAX_BINNED_COLUMNS)

    def condensed(self) -> "TrainingPoints":
        """About `TUNING_ROWS` rows at most: the means of bins, or else a sample.

        Unlike a sample, the means show a faint signal as clearly as all the rows do.
        """
        n_rows = len(self.points)
        if n_rows <= TUNING_ROWS or not self.can_be_binned:
            return self.take(self.spread(TUNING_ROWS))
        # Shuffled, so that rows at one point are not shared out among bins by their response.
        rows = self.take(np.random.default_rng(0).permutation(self.spread(n_rows)))
        size = math.ceil(1.4 * n_rows / TUNING_ROWS)
        labels = np.empty(n_rows, np.intp)
        for label, members in enumerate(_bins(scipy.spatial.KDTree(rows.points, size).tree, size)):
            labels[members] = label
        means = rows.pooled(labels)
        return means.take(in_order(means.points, means.response))


def _bins(node: Any, size: int) -> Iterator[IntArray]:
    """The leaves of a k-d tree. One that holds many equal points is divided."""
    if isinstance(node, scipy.spatial.KDTree.leafnode):
        yield from np.array_split(np.sort(node.idx), math.ceil(len(node.idx) / size))
    else:
        yield from _bins(node.less, size)
        yield from _bins(node.greater, size)
