"""Dealing rows into the folds of a cross-validation.

Folds are dealt in turn, like cards, and then shuffled, so their sizes differ by one at most. The
shuffle runs within long stretches of rows, each with a seed of its own: a part of the data can
thus work out its rows' folds from where it starts, and the answer does not depend on the parts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.copies import copy_labels, row_hashes
from formulae.numerics.data.rows import Rows, RowSource

STRETCH = 1 << 16
_MAX_ROWS_COMPARED = 1_000_000  # in search of copies
_FEW_SUBJECTS = 20_000
_FEW_SUBJECTS_A_ROW = 4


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


def with_folds(
    source: RowSource, count: int, seed: int, *, stratified: bool, n_classes: int = 2
) -> RowSource:
    """The rows with random folds, in which a row's copies stay together.

    If `stratified`, the folds share out the zero responses or, of more than two, every class.
    """
    n_strata = n_classes if stratified else 1
    if (folds := _folds_of_copies(source, count, seed, n_strata)) is not None:
        return source.map(lambda rows: replace(rows, groups=folds[rows.start :][: rows.n_rows]))
    if not stratified:
        return source.map(RandomFolds(source.n_rows, count, seed).assign)
    sizes = source.total(
        lambda rows: [(rows.start, np.bincount(_strata(rows.response, n_strata), None, n_strata))]
    )
    return source.map(partial(_assign_stratified, count, seed, sizes))


def _strata(response: Array, n_strata: int) -> IntArray:
    return np.asarray(np.ceil(response.clip(0, n_strata - 1)), np.intp)


def _assign_stratified(
    count: int, seed: int, sizes: Sequence[tuple[int, IntArray]], rows: Rows
) -> Rows:
    """`sizes` has each part's start, and its number of rows in each stratum."""
    totals = np.sum([own for _, own in sizes], axis=0)
    before = np.sum([own * (start < rows.start) for start, own in sizes], axis=0)
    strata = _strata(rows.response, len(totals))
    folds = np.empty(rows.n_rows, np.intp)
    for repeat, stratum in enumerate(reversed(range(len(totals)))):
        members = np.flatnonzero(strata == stratum)
        split = RandomFolds(totals[stratum], count, seed, repeat)
        # The dealing goes on from the fold where the last stratum ended, to keep the sizes even.
        folds[members] = split.labels(before[stratum], len(members)) + totals[stratum + 1 :].sum()
    return replace(rows, groups=folds % count)


def _folds_of_copies(source: RowSource, count: int, seed: int, n_strata: int) -> IntArray | None:
    """Each row's fold, if some rows are copies. Rows that only share their levels never are."""
    has_numbers = any(subterm.numbers for subterm in source.preview(256).design.subterms)
    if not has_numbers or source.n_rows > _MAX_ROWS_COMPARED:
        return None
    response = np.concatenate(source.total(lambda rows: [rows.response]))
    if np.diff(np.sort(response)).all():
        return None
    labels = copy_labels(np.concatenate(source.total(_hashes)), response)
    if labels is None or labels.max() < count - 1:
        return None
    strata = np.zeros(labels.max() + 1, np.intp)
    np.maximum.at(strata, labels, _strata(response, n_strata))
    return stratified_folds(strata, count, seed)[labels]


def _hashes(rows: Rows) -> list[Any]:
    columns = [x for s in rows.design.subterms for x in (*s.numbers, s.cells) if x is not None]
    return [row_hashes(columns, rows.n_rows)]


class Split(NamedTuple):
    """Parts of rows: `counts` subjects of each of the `rows` lie in its entry of `folds`."""

    rows: IntArray
    folds: IntArray
    counts: IntArray


def has_few_subjects(frequencies: IntArray) -> bool:
    """Whether it is cheap to draw subjects one by one, which gives the answer of repeated rows."""
    return int(frequencies.sum()) <= max(_FEW_SUBJECTS, _FEW_SUBJECTS_A_ROW * len(frequencies))


def split_subjects(
    frequencies: IntArray, count: int, seed: Sequence[int], deal: Callable[[IntArray], IntArray]
) -> Split:
    """Share out each row's subjects among `count` folds, at a cost that does not grow with them.

    A few subjects go where `deal` puts them, given the row of each. Of many, each goes to a fold
    independently, which takes one binomial draw a row and a fold.
    """
    rows = np.arange(len(frequencies))
    if frequencies.max() == 1:
        return Split(rows, deal(rows), frequencies)
    if has_few_subjects(frequencies):
        rows = rows.repeat(frequencies)
        parts, counts = np.unique(rows * count + deal(rows), return_counts=True)
        return Split(parts // count, parts % count, counts)
    rng = np.random.default_rng(seed)
    left = frequencies.copy()
    splits = []
    for fold in range(count):
        taken = rng.binomial(left, 1 / (count - fold))
        left -= taken
        rows = np.flatnonzero(taken)
        splits.append(Split(rows, np.full(len(rows), fold), taken[rows]))
    return Split(*map(np.concatenate, zip(*splits, strict=True)))


def contiguous_folds(sizes: Array | IntArray, count: int) -> IntArray:
    """Folds of successive units, with about the same total size and one unit at least."""
    ends = np.cumsum(sizes)
    starts = (ends - sizes).searchsorted(np.arange(count) * ends[-1] / count)
    spare = np.minimum(np.maximum.accumulate(starts - np.arange(count)), len(sizes) - count)
    return np.arange(count).repeat(np.diff(spare + np.arange(count), append=len(sizes)))


def in_fold(fold: int, rows: Rows) -> Rows:
    """Those of some rows, with their folds assigned, that lie in one fold."""
    return rows.take(np.flatnonzero(rows.groups == fold))


def outside_fold(fold: int, rows: Rows) -> Rows:
    """Those of some rows, with their folds assigned, that lie in the other folds."""
    return rows.take(np.flatnonzero(rows.groups != fold))
