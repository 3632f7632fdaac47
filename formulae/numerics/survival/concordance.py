"""Harrell's concordance: how often, of two rows at risk, the one with the higher risk fails first.

With the rows in order of risk, the concordant pairs are the inversions among their times, which are
counted one binary digit of the times at a time, in n log n.
"""

from typing import Any

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.survival.risk_sets import RiskSets

_TIED = 1e-13  # as a share of the largest risk


def concordant_pairs(sets: RiskSets, risk: Array, weights: Array | None) -> tuple[float, float]:
    """The weight of the concordant pairs, with half of those tied in risk; and of all the pairs.

    A pair is an event and a row of its set that outlives it, as one that is censored then does.
    """
    rivals: Any = np.ones(len(risk), np.int8) if weights is None else weights
    deaths = sets.event_totals(rivals)
    n_pairs = float(deaths @ (sets.totals(rivals) - deaths))
    events = rivals * sets.events
    outlived = sets.end - sets.events
    strata = sets.strata
    if sets.before is not None:  # a late row is taken back out of the sets before its first
        late = np.flatnonzero(sets.begin > sets.first[strata])
        rivals = np.append(rivals, -rivals[late])
        events = np.append(events, np.zeros_like(events[late]))
        outlived = np.append(outlived, sets.begin[late])
        risk = np.append(risk, risk[late])
        strata = np.append(strata, strata[late])

    order = np.argsort(risk)
    starts = sets.first[strata]
    if len(sets.first) > 1:
        # Strata without sets come first, as they do among the sets.
        places = np.argsort(np.argsort(sets.sizes, kind="stable"))
        starts = places.astype(np.min_scalar_type(len(places)))[strata]
        order = order[np.argsort(starts[order], kind="stable")]
    is_new = np.abs(np.diff(risk[order])) > _TIED * np.abs(risk).max()
    tied = 0.0
    if not is_new.all():
        groups = np.append(0, (is_new | (np.diff(starts[order]) != 0)).cumsum())
        keys = groups * (sets.count + 1) + outlived[order]
        within = np.argsort(keys, kind="stable")
        order = order[within]
        tied = _tied_pairs(groups, keys[within], rivals[order], events[order])
    keys = outlived.astype(np.min_scalar_type(sets.count))[order]
    return _inversions(keys, rivals[order], events[order]) + tied / 2, n_pairs


def _tied_pairs(groups: IntArray, keys: IntArray, rivals: Array, events: Array) -> float:
    """The sum of `events[i] * rivals[j]` within groups where `keys[j] > keys[i]`; both ascend."""
    running = np.cumsum(rivals, dtype=float)

    def at_end_of_run(values: IntArray) -> Array:
        ends = np.append(np.flatnonzero(np.diff(values)), len(values) - 1)
        return np.asarray(running[ends].repeat(np.diff(ends, prepend=-1)))

    return float(events @ (at_end_of_run(groups) - at_end_of_run(keys)))


def _inversions(keys: IntArray, rivals: Array, events: Array) -> float:
    """The sum of `events[i] * rivals[j]` over `j < i` with `keys[j] > keys[i]`.

    Each pass moves the rows whose next digit is 0 to the front, which keeps those with the same
    leading digits together and in order. It counts the ones before each zero, and takes back those
    that have other leading digits.
    """
    digits = int(keys.max()).bit_length()
    by_key = [np.array([np.bincount(keys, each, 1 << digits) for each in (rivals, events)])]
    for _ in range(digits - 1):
        by_key.append(by_key[-1][:, ::2] + by_key[-1][:, 1::2])
    prefixes = np.zeros(1, np.intp)
    positions = np.arange(len(keys))
    total = 0.0
    for digit in reversed(range(digits)):
        is_one = (keys & (1 << digit)) != 0
        zeros = np.flatnonzero(~is_one)
        order = np.concatenate((zeros, np.flatnonzero(is_one)))
        keys = keys.take(order)
        rivals = rivals.take(order)
        events = events.take(order)
        running = np.zeros(len(keys) - len(zeros) + 1)
        np.cumsum(rivals[len(zeros) :], dtype=float, out=running[1:])
        total += events[: len(zeros)].astype(float) @ running.take(zeros - positions[: len(zeros)])
        ones = by_key[digit][0].take(2 * prefixes + 1)
        total -= by_key[digit][1].take(2 * prefixes) @ (ones.cumsum() - ones)
        prefixes = np.concatenate((2 * prefixes, 2 * prefixes + 1))
    return float(total)
