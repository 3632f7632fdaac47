"""Who is at risk when, in linear time and without reordering the rows.

Each distinct event time of each stratum has a *risk set*. The sets of a stratum are consecutive and
in order of time, so a row belongs to a range of them. A sum over every set is then a sum by the
rows' last sets, accumulated backwards, less the same for the sets just before they enter.

For Efron's method, a set with tied events may be followed by a second set of the same time, which
holds its *survivors*: its rows less those events.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray

_TIED = 1e-8  # as a share of a time, or of the range of times if that is less
_ROUNDING = 1e-14


def slack(times: Array, near: Array | float) -> Array:
    """The differences that are only rounding, `near` some values on a scale with these times."""
    sizes = np.abs(near)
    return np.asarray(_TIED * np.minimum(sizes, np.ptp(times)) + _ROUNDING * sizes)


def distinct_times(times: Array) -> tuple[Array, IntArray]:
    """The times in order, of which those that differ only by rounding are one; and each's place."""
    least = times.min()
    if times.max() - least < len(times) and (np.rint(times) == times).all():  # days need no sort
        days = (times - least).astype(np.intp)
        occurs = np.bincount(days) > 0
        values = least + np.flatnonzero(occurs)
        codes = (occurs.cumsum() - 1)[days]
    else:
        values, codes = np.unique(times, return_inverse=True)
    is_new = np.diff(values) > slack(values, values[1:])
    if is_new.all():
        return values, codes
    return values[np.append(True, is_new)], np.append(0, is_new.cumsum())[codes]


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Each row is in the sets from `begin` up to, but without, `end`.

    Each set has one of the `times`. A stratum has `sizes` sets, from its `first`. Strata of one
    size are neighbours, so that however many there are, they accumulate as a few matrices.
    """

    times: Array
    first: IntArray
    sizes: IntArray
    strata: IntArray
    begin: IntArray
    end: IntArray
    events: BoolArray

    @classmethod
    def of(
        cls,
        response: Array,
        strata: IntArray | None = None,
        *,
        every: bool = False,
        survivors: bool = False,
    ) -> Self:
        """The sets of a `Surv` response: at its events, or at `every` time that it holds.

        A response of cases and controls has one time for all.
        """
        n_rows = len(response)
        if response.ndim == 1:
            response = np.array([np.ones(n_rows), response]).T
        events = response[:, -1] > 0
        values, codes = distinct_times(response[:, :-1].T.ravel())
        keys = codes.reshape(-1, n_rows)
        strata = np.zeros(n_rows, np.intp) if strata is None else strata.astype(np.intp)
        n_strata = int(strata.max()) + 1
        if n_strata > 1:
            keys = keys + strata * len(values)
        cells = None
        if n_strata * len(values) > 4 * keys.size:  # most cells of a stratum and a time are empty
            cells, places = np.unique(keys.ravel(), return_inverse=True)
            keys = places.reshape(keys.shape)
        marked = keys.ravel() if every else keys[-1].compress(events)
        span = n_strata * len(values) if cells is None else len(cells)
        n_sets = np.minimum(np.bincount(marked, minlength=span), 1 + survivors)
        passed = n_sets.cumsum().take(keys)
        if survivors:
            passed[-1] -= events & (n_sets == 2).take(keys[-1])
        found = (np.arange(span) if cells is None else cells).repeat(n_sets)
        owners, places = np.divmod(found, len(values))
        sizes = np.bincount(owners, minlength=n_strata)
        by_size = np.argsort(sizes, kind="stable")
        first = np.empty_like(sizes)
        first[by_size] = sizes[by_size].cumsum() - sizes[by_size]
        times = values.take(places)
        if (shift := first - (sizes.cumsum() - sizes)).any():
            times[np.arange(len(found)) + shift.take(owners)] = times.copy()
            passed += shift.take(strata)
        end = passed[-1]
        # An event is in its own set, even if its start is its stop but for rounding.
        begin = np.minimum(passed[0], end - events) if len(keys) == 2 else first[strata]
        return cls(times, first, sizes, strata, begin, end, events)

    @property
    def count(self) -> int:
        """The number of sets."""
        return len(self.times)

    @cached_property
    def last(self) -> IntArray:
        """Each row's last set; `count` for a row that is in none."""
        return np.where(self.end > self.begin, self.end - 1, self.count)

    @cached_property
    def before(self) -> IntArray | None:
        """The set before each row's first, or `count`; None if no row enters late."""
        is_late = (self.begin > self.first[self.strata]) & (self.end > self.begin)
        return np.where(is_late, self.begin - 1, self.count) if is_late.any() else None

    @cached_property
    def _blocks(self) -> list[tuple[slice, int]]:
        """The sets of all the strata of each size above one, and that size."""
        counts = sorted(Counter(self.sizes.tolist()).items())
        ends = pairwise(accumulate((size * count for size, count in counts), initial=0))
        return [
            (slice(*own), size) for own, (size, _) in zip(ends, counts, strict=True) if size > 1
        ]

    def accumulate(self, by_set: Array, *, backwards: bool = False) -> Array:
        """Turn a row for each set into running sums within each stratum, in place."""
        for sets, size in self._blocks if by_set.size else ():
            block = by_set[sets].reshape(-1, size, by_set[0].size)
            block = block[:, ::-1] if backwards else block
            np.add.accumulate(block, 1, None, block)
        return by_set

    def totals(self, weights: Array) -> Array:
        """The weight of each set."""
        changes = np.bincount(self.last, weights, self.count + 1)
        if self.before is not None:
            changes -= np.bincount(self.before, weights, self.count + 1)
        return self.accumulate(changes[:-1].astype(float, copy=False), backwards=True)

    def event_totals(self, weights: Array) -> Array:
        """The weight of each set's events."""
        return np.bincount(self.last, weights * self.events, self.count + 1)[:-1].astype(float)

    def while_at_risk(self, by_set: Array) -> Array:
        """For each row, the sum over its sets of an array with a row for each set."""
        running = np.zeros((self.count + 1, *by_set.shape[1:]))
        running[:-1] = by_set
        self.accumulate(running)
        found = running.take(self.last, axis=0)
        return found if self.before is None else found - running.take(self.before, axis=0)

    def shortfall(self, values: Array, rivals: Array) -> float:
        """How far any event's value lies below the greatest of the `rivals` in its set."""
        # Two ranges, each a power of 2 long, cover any other.
        greatest = np.full(self.count, -np.inf)
        levels = np.frexp(self.end - self.begin)[1] - 1
        for level in range(levels.max(), -1, -1):
            length = 1 << level
            greatest[length:] = np.maximum(greatest[length:], greatest[:-length])
            rows = np.flatnonzero(levels == level)
            np.maximum.at(greatest, self.begin[rows], rivals[rows])
            np.maximum.at(greatest, self.end[rows] - length, rivals[rows])
        return float((greatest[self.last[self.events]] - values[self.events]).max())
