"""Harrell's concordance: how often, of two rows at risk, the one with the higher risk fails first.

With the rows in order of risk, the concordant pairs are the inversions among their times, which are
counted one binary digit of the times at a time, in n log n.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.numerics.threads import on_each

_TIED = 1e-13  # as a share of the largest risk
_PART = 100_000  # rows, whose arrays stay in the cache
_MAX_PARTS = 8
_FEW = 400  # rows, whose pairs are quicker to count one by one


def concordant_pairs(sets: RiskSets, risk: Array, weights: Array | None) -> tuple[Array, Array]:
    """The weight of each row's concordant pairs, with half of those tied in risk; and of them all.

    A pair is an event and a row of its set that outlives it, as one that is censored then does.
    """
    rivals: Any = np.ones(len(risk), np.int8) if weights is None else weights
    events = rivals * sets.events
    deaths = sets.event_totals(rivals)
    others = np.append(sets.totals(rivals) - 2 * deaths, 0)
    pairs = events * others[sets.last] + rivals * sets.while_at_risk(deaths)
    rows = np.arange(len(risk))
    outlived = sets.end - sets.events
    strata = sets.strata
    if sets.before is not None:  # a late row is taken back out of the sets before its first
        late = np.flatnonzero(sets.begin > sets.first[strata])
        rivals = np.append(rivals, -rivals[late])
        events = np.append(events, np.zeros_like(events[late]))
        outlived = np.append(outlived, sets.begin[late])
        rows = np.append(rows, late)
        risk = risk[rows]
        strata = strata[rows]

    order = np.argsort(risk)
    starts = sets.first[strata]
    if len(sets.first) > 1:
        # Strata without sets come first, as they do among the sets.
        places = np.argsort(np.argsort(sets.sizes, kind="stable"))
        starts = places.astype(np.min_scalar_type(len(places)))[strata]
        order = order[np.argsort(starts[order], kind="stable")]
    is_new = np.abs(np.diff(risk[order])) > _TIED * np.abs(risk).max()
    tied = np.zeros(len(order))
    if not is_new.all():
        groups = np.append(0, (is_new | (np.diff(starts[order]) != 0)).cumsum())
        keys = groups * (sets.count + 1) + outlived[order]
        within = np.argsort(keys, kind="stable")
        order = order[within]
        tied = _tied_pairs(groups, keys[within], rivals[order], events[order])
    counts = _inversions(outlived[order], rivals[order], events[order]) + tied / 2
    return np.bincount(rows[order], counts).astype(float, copy=False), pairs


def concordance(concordant: Array, pairs: Array) -> tuple[float, Array]:
    """The share of concordant pairs, and the influence on it of each unit that has some."""
    total = pairs.sum() or np.nan
    share = float(concordant.sum() / total)
    return share, (concordant - share * pairs) / total


def _tied_pairs(groups: IntArray, keys: IntArray, rivals: Array, events: Array) -> Array:
    """Each row's sum of `events[i] * rivals[j]` in its group, where ascending `keys` have i < j."""
    is_new = np.diff(keys, prepend=-1) > 0
    starts = np.flatnonzero(is_new)
    owners = groups[starts]
    outliving, failed = (np.add.reduceat(x, starts, dtype=float) for x in (rivals, events))
    later = np.bincount(owners, outliving).cumsum()[owners] - outliving.cumsum()
    earlier = _before(failed) - _before(np.bincount(owners, failed))[owners]
    runs = is_new.cumsum() - 1
    return np.asarray(events * later[runs] + rivals * earlier[runs])


def _before(values: Any) -> Array:
    """The sum before each value."""
    return np.asarray(values.cumsum() - values)


def _inversions(keys: IntArray, rivals: Array, events: Array) -> Array:
    """Each row's sum of `events[i] * rivals[j]` over its pairs with `j < i`, `keys[j] > keys[i]`.

    The keys are cut into ranges, for threads. Pairs across ranges need only running sums.
    """
    if len(keys) <= _FEW:
        pairs = 1.0 * ((keys > keys[:, None]) & np.tri(len(keys), dtype=bool))
        return np.asarray(events * pairs.dot(rivals) + rivals * events.dot(pairs))
    counts = np.zeros(len(keys))
    kind = float if rivals.dtype == float else np.min_scalar_type(-64 * len(keys))

    def count(ends: tuple[int, int]) -> None:
        is_below = keys < ends[0]
        is_above = keys >= ends[1]
        own = np.flatnonzero(~(is_below | is_above))
        above = np.cumsum(rivals * is_above, dtype=kind).take(own)
        below = np.cumsum(events * is_below, dtype=kind)
        outliving = rivals.take(own)
        failing = events.take(own)
        within = _by_digits(keys.take(own) - ends[0], outliving, failing, kind)
        counts[own] = within + failing * above + outliving * (below[-1] - below.take(own))

    shares = np.linspace(0, 1, min(1 + len(keys) // _PART, _MAX_PARTS), endpoint=False)
    cuts = np.quantile(np.append(keys[:: len(keys) // _FEW], keys.min()), shares, method="lower")
    on_each(count, pairwise([*np.unique(cuts), keys.max() + 1]), len(keys))
    return counts


def _by_digits(keys: IntArray, rivals: Array, events: Array, kind: Any) -> Array:
    """The same inversions, with sums of some `kind`.

    Each pass moves the rows whose next digit is 0 to the front, which keeps those with the same
    leading digits together and in order. It counts the ones before each zero and the zeros after
    each one. Those that have other leading digits are an `excess` that depends on the key alone.
    """
    digits = int(keys.max()).bit_length()
    by_key = [np.array([np.bincount(keys, each, 1 << digits) for each in (rivals, events)])]
    for _ in range(digits - 1):
        by_key.append(by_key[-1][:, ::2] + by_key[-1][:, 1::2])
    keys = keys.astype(np.min_scalar_type(1 << digits))
    prefixes = np.zeros(1, np.intp)
    excess = np.zeros((2, 1))
    rows = places = np.arange(len(keys), dtype=np.min_scalar_type(len(keys)))
    counts = np.zeros(len(keys), kind)
    running = np.zeros(len(keys) + 1, kind)
    for digit in reversed(range(digits)):
        is_one = (keys & (1 << digit)) != 0
        zeros = np.flatnonzero(~is_one)
        ones = np.flatnonzero(is_one)
        order = np.concatenate((zeros, ones))
        keys = keys.take(order)
        rivals = rivals.take(order)
        events = events.take(order)
        rows = rows.take(order)
        counts = counts.take(order)
        split = len(zeros)
        np.cumsum(rivals[split:], dtype=kind, out=running[1 : len(ones) + 1])
        counts[:split] += events[:split] * running.take(zeros - places[:split])
        np.cumsum(events[:split], dtype=kind, out=running[1 : split + 1])
        counts[split:] -= rivals[split:] * running.take(ones - places[: len(ones)])
        excess = np.tile(excess, 2)
        excess[0, : len(prefixes)] += _before(by_key[digit][0].take(2 * prefixes + 1))
        excess[1, len(prefixes) :] -= by_key[digit][1].take(2 * prefixes).cumsum()
        prefixes = np.concatenate((2 * prefixes, 2 * prefixes + 1))
    excess = excess.repeat(np.bincount(keys, minlength=len(prefixes))[prefixes], axis=1)
    return np.bincount(rows, counts - events * excess[0] - rivals * excess[1]).astype(float)
