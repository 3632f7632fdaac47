"""Dealing rows into the folds of a cross-validation.

Folds are dealt in turn, like cards, and then shuffled, so their sizes differ by one at most. The
shuffle runs within long stretches of rows, each with a seed of its own: a part of the data can
thus work out its rows' folds from where it starts, and the answer does not depend on the parts.
"""

from dataclasses import dataclass, replace

import numpy as np

from formulae.numerics.arrays import IntArray
from formulae.numerics.data.rows import Rows

STRETCH = 1 << 16


@dataclass(frozen=True)
class RandomFolds:
    """A random split of `n_rows` rows into `count` folds. Each `repeat` is a fresh split.

    Examples
    --------
    >>> folds = RandomFolds(n_rows=10, count=3)
    >>> np.bincount(folds.labels()).tolist()
    [4, 3, 3]
    """

    n_rows: int
    count: int
    seed: int = 0
    repeat: int = 0

    def labels(self, start: int = 0, size: int | None = None) -> IntArray:
        """The folds, from 0, of the `size` rows from `start` on; by default of all the rest."""
        stop = self.n_rows if size is None else start + size
        if stop == start:
            return np.empty(0, dtype=np.intp)
        first = start // STRETCH
        last = (stop - 1) // STRETCH
        labels = np.concatenate([self._stretch(index) for index in range(first, last + 1)])
        return labels[start - first * STRETCH : stop - first * STRETCH]

    def assign(self, rows: Rows) -> Rows:
        """One part of the rows with its folds as `groups`, for `source.map`."""
        return replace(rows, groups=self.labels(rows.start, rows.n_rows))

    def _stretch(self, index: int) -> IntArray:
        dealt = np.arange(index * STRETCH, min((index + 1) * STRETCH, self.n_rows)) % self.count
        return np.random.default_rng([self.seed, self.repeat, index]).permutation(dealt)


def stratified_folds(classes: IntArray, count: int, seed: int = 0, repeat: int = 0) -> IntArray:
    """Folds that share out each class as evenly as its size allows."""
    shuffled = np.random.default_rng([seed, repeat]).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    labels = np.empty(len(classes), dtype=np.intp)
    labels[by_class] = np.arange(len(classes)) % count
    return labels


def grouped_folds(groups: IntArray, count: int, seed: int = 0, repeat: int = 0) -> IntArray:
    """Folds that keep each group whole and hold about as many groups each."""
    distinct, codes = np.unique(groups, return_inverse=True)
    return RandomFolds(len(distinct), count, seed, repeat).labels()[codes]


def in_fold(fold: int, rows: Rows) -> Rows:
    """Those of some rows, with their folds assigned, that lie in one fold."""
    return rows.take(np.flatnonzero(rows.groups == fold))


def outside_fold(fold: int, rows: Rows) -> Rows:
    """Those of some rows, with their folds assigned, that lie in the other folds."""
    return rows.take(np.flatnonzero(rows.groups != fold))
