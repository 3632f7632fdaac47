"""The rows that absorbed factors leave with nothing to say."""

from functools import partial

import numpy as np

from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.messages import counted
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.threads import on_each


def without_uninformative_levels(sample: Sample, limits: tuple[float, ...] = ()) -> Sample:
    """The sample without the rows that their own level's effect fits exactly, with notes on them.

    Those are the levels that have one observation, and those whose responses are all at one of the
    `limits`, which the mean reaches only at an infinite effect. Dropping some may leave more.
    Without limits, the second round finds them all.
    """
    counts = np.zeros(1 + len(limits), int)
    while True:
        tallies = sample.rows.total(partial(_tallies, limits))
        masks = [np.vstack((own[0] == 1, (own[0] > 0) & (own[1:] == 0))) for own in tallies]
        if not any(mask.any() for mask in masks):
            break
        if is_last := not limits and counts.any():  # the first round is seldom followed by another
            masks = [own[None] for own in _singletons(sample.rows, [own[0] for own in tallies])]
        lost = sample.rows.total(partial(_count_by_reason, masks))
        if lost.sum() == sample.nobs:
            same = " or only one value of the response" if limits else ""
            raise DataError(
                f"No rows are left to fit: each is in an absorbed level with only one row{same}. "
                "Absorb factors that have fewer levels."
            )
        counts += lost
        sample = sample.keeping(partial(_is_kept, [np.logical_or.reduce(mask) for mask in masks]))
        if is_last:
            break
    reasons = ["only one row (singletons)", *(f"only responses of {x:g}" for x in limits)]
    for count, reason in zip(counts.tolist(), reasons, strict=True):
        if count:
            dropped = counted(count, "observation")
            sample = sample.noting(f"{dropped} dropped in absorbed levels that have {reason}.")
    return sample


def _tallies(limits: tuple[float, ...], rows: Rows) -> tuple[Array, ...]:
    """In each level, the observations, and the rows that are not at each limit."""
    has_weight = True if rows.weights is None else rows.weights > 0
    marks = [1.0 * ((rows.response != limit) & has_weight) for limit in limits]
    counts = rows.frequencies if rows.trials is None else rows.repeat(rows.trials)
    vectors = counts, *marks
    tallies = on_each(lambda x: np.array(list(map(x.sums, vectors))), rows.absorbed, rows.n_rows)
    return tuple(tallies)


def _singletons(source: RowSource, counts: list[Array]) -> list[BoolArray]:
    """The levels that are left with one observation or none as such observations are dropped.

    It takes one pass. Each level keeps the sum of its observations' codes in every factor, and
    where one observation is left those sums are its codes, which say what levels it leaves.
    """
    sums = source.total(_sums_of_codes)
    lone = [np.flatnonzero(own == 1) for own in counts]
    while any(map(len, lone)):
        for place, levels in enumerate(lone):
            codes = sums[place][levels[counts[place][levels] == 1]]
            lone[place] = levels[:0]
            for other, left in enumerate(codes.T.astype(np.intp)):
                np.subtract.at(counts[other], left, 1)
                np.subtract.at(sums[other], left, codes)
                lone[other] = np.union1d(lone[other], left[counts[other][left] == 1])
    return [own == 0 for own in counts]


def _sums_of_codes(rows: Rows) -> tuple[Array, ...]:
    codes = [rows.repeat(factor.codes.astype(float)) for factor in rows.absorbed]
    return tuple(np.column_stack([own.sums(x) for x in codes]) for own in rows.absorbed)


def _count_by_reason(masks: list[BoolArray], rows: Rows) -> IntArray:
    is_lost = np.zeros(rows.n_rows, bool)
    totals = [0]
    for reason in range(len(masks[0])):
        is_lost |= ~_is_kept([mask[reason] for mask in masks], rows)
        totals.append(int(rows.repeat(is_lost).sum()))
    return np.diff(totals)


def _is_kept(masks: list[BoolArray], rows: Rows) -> BoolArray:
    is_kept = np.ones(rows.n_rows, bool)
    for mask, factor in zip(masks, rows.absorbed, strict=True):
        if mask.any():
            is_kept &= ~mask.take(factor.codes)
    return is_kept
