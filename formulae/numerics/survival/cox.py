"""Cox's partial likelihood, with Efron's or Breslow's treatment of ties.

Under Efron's, the j-th of d tied events faces a blend of two sets: `1 - j / d` of its risk set, and
`j / d` of that set's survivors. Breslow's is the same on sets that have none for survivors. Either
way the information is one weighted cross-product of the rows, less one of the sets' sums.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.robust.basis import weighted_gram
from formulae.numerics.survival.risk_sets import RiskSets, slack
from formulae.numerics.survival.search import PartialLikelihood
from formulae.numerics.threads import on_each

_CANCELLED = 1e-11  # a set's risk below this share of what was subtracted from it is rounding


class CoxLikelihood(PartialLikelihood):
    """Cox's likelihood.

    `tied` are the sets that have one of survivors after them. Their events, which number `counts`
    from some `starts`, have the `fractions` j / d.
    """

    def __init__(
        self, sets: RiskSets, columns: Array, weights: Array, offset: Array | None
    ) -> None:
        super().__init__(sets, columns, offset)
        self.weights = weights
        self.event_weights = weights * sets.events
        self.deaths = sets.event_totals(weights)
        self.tied = np.flatnonzero(self.deaths == 0) - 1
        self.counts = sets.event_totals(np.ones(1)).take(self.tied).astype(np.intp)
        self.starts = self.counts.cumsum() - self.counts
        ranks = np.arange(self.counts.sum()) - self.starts.repeat(self.counts)
        self.fractions = ranks / self.counts.repeat(self.counts)
        self.tied_weights = self.deaths.take(self.tied) / self.counts  # each event has their mean

    def event_means(self, values: Array) -> Array:
        """The weighted mean of some values over each set's events. Survivors have their tie's."""
        means = self.sets.event_totals(self.weights * values)
        means[self.tied + 1] = means[self.tied]
        return means / np.where(self.deaths, self.deaths, np.roll(self.deaths, 1))

    def at(self, coef: Array) -> "CoxPoint":
        """The likelihood at some coefficients."""
        return CoxPoint(self, coef)


class CoxPoint:
    """The sums over the risk sets at some coefficients. Make it with overflow ignored.

    The baseline hazard rises by `hazards` at each set. An event's mean of a column is a blend of
    its sets' sums, so the means' cross-products are `S'LL'S` for those sums S and a bidiagonal L.
    That has a `_diagonal`, and `_below` it a value for each set of survivors.
    """

    def __init__(self, likelihood: CoxLikelihood, coef: Array) -> None:
        self.likelihood = own = likelihood
        eta = own.eta(coef)
        self._risk = own.weights * np.exp(eta)
        totals = own.sets.totals(self._risk)
        self.hazards = own.deaths.copy()
        self._diagonal = np.sqrt(own.deaths)
        self._below = np.zeros(len(totals) - 1) if len(own.tied) else None
        logs = self._blend_ties(totals) if len(own.tied) else 0.0
        self.hazards /= totals
        self._diagonal /= totals
        # Sums in place of BLAS's products, which would wake its threads.
        logs += np.einsum("i,i", own.deaths, np.log(totals))
        self.deviance = 2 * float(logs - np.einsum("i,i", own.event_weights, eta))
        if own.sets.before is not None:  # the risks may be too far apart to be summed
            later = np.bincount(own.sets.before, self._risk, len(totals) + 1)[:-1].astype(float)
            if (totals < _CANCELLED * own.sets.accumulate(later, backwards=True)).any():
                self.deviance = math.nan

    def _blend_ties(self, totals: Array) -> float:
        """Share each tie between its two sets, and return what that adds to the sum of logarithms.

        An event faces `a` times its set's share of the risk, which is 1, and `b` times the
        survivors'. These add up to 1, so the sums of a, ab and a² follow from those of b and b².
        A set of survivors, which may be empty, then takes the total of the set before it.
        """
        own = self.likelihood
        assert self._below is not None
        tied = own.tied
        survivors = tied + 1
        whole = totals.take(tied)
        shares = totals.take(survivors) / whole
        totals[survivors] = whole
        faced = 1 - own.fractions * (1 - shares).repeat(own.counts)
        each = own.fractions / faced
        b, bb, logs = (
            np.add.reduceat(x, own.starts) * own.tied_weights
            for x in (each, each**2, np.log(faced))
        )
        a = own.deaths.take(tied) - shares * b
        ab = b - shares * bb
        root = np.sqrt(a - shares * ab)
        self.hazards[tied] = a
        self.hazards[survivors] = b
        self._diagonal[tied] = root
        self._diagonal[survivors] = np.sqrt(np.abs(bb - (ab / root) ** 2))
        self._below[tied] = ab / root / whole
        return float(logs.sum())

    def _sums(self, column: Array) -> Array:
        return self.likelihood.sets.totals(self._risk * column)

    def _blended(self, sums: Array, out: Array | None = None) -> Array:
        """`L'` times some sums."""
        found = np.multiply(sums, self._diagonal, out)
        if self._below is not None:
            found[..., :-1] += sums[..., 1:] * self._below
        return found

    @cached_property
    def _means(self) -> Array:
        """`L'S`, transposed."""
        own = self.likelihood
        means = np.empty((len(own.columns), own.sets.count))
        pairs = zip(own.columns, means, strict=True)
        on_each(lambda x: self._blended(self._sums(x[0]), x[1]), pairs, len(self._risk))
        return means

    def _hazard_slopes(self) -> Array:
        """`LL'S`: minus the gradient, in the coefficients, of the baseline's rise at each set."""
        slopes = self._means * self._diagonal
        if self._below is not None:
            slopes[:, 1:] += self._means[:, :-1] * self._below
        return slopes.T

    def baseline(self, matrix: Array, centres: Array, ends: Array, inflation: Array) -> "Baseline":
        """The baseline hazard, for the design that a `matrix` makes of the columns."""
        sets = self.likelihood.sets
        variances = self._blended(np.ones(sets.count)) ** 2 * inflation
        sums = map(
            sets.accumulate, [self.hazards.copy(), variances, self._hazard_slopes() @ matrix]
        )
        return Baseline(sets.times, sets.first, sets.sizes, ends, centres, *sums)

    def expected(self, scales: Array | None = None) -> Array:
        """Each row's weight times its cumulative hazard, with the sets' hazards times `scales`."""
        hazards = self.hazards if scales is None else self.hazards * scales
        return self._risk * self.likelihood.sets.while_at_risk(hazards)

    def derivatives(self, scales: Array | None = None) -> tuple[Array, Array]:
        """The score and the information, with each set's term multiplied by any `scales`."""
        own = self.likelihood
        expected = self.expected(scales)
        observed = own.event_weights
        if scales is not None:
            observed = observed * np.append(scales, 0)[own.sets.last]
        between = weighted_gram(self._means, np.ones(own.sets.count) if scales is None else scales)
        information = weighted_gram(own.columns, expected) - between
        return own.columns.dot(observed - expected), information

    def schoenfeld(self) -> Array:
        """For each row with an event, its columns less their mean in its set."""
        own = self.likelihood
        sums = np.reshape(list(map(self._sums, own.columns)), (-1, own.sets.count)) * self.hazards
        sums[:, own.tied] += sums[:, own.tied + 1]
        last = own.sets.last[own.sets.events]
        return np.transpose(own.columns[:, own.sets.events] - sums[:, last] / own.deaths[last])

    def scores(self) -> Array:
        """Each row's score for a unit of weight: its score residuals."""
        own = self.likelihood
        found = own.sets.while_at_risk(self._hazard_slopes())
        found -= (own.columns * own.sets.while_at_risk(self.hazards)).T
        found *= (self._risk / own.weights)[:, None]
        found[own.sets.events] += self.schoenfeld()
        return found


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard at each risk set, for a row at the `centres` of its stratum.

    It has `variances` at known coefficients, and falls with those by its `slopes`. `times`, `first`
    and `sizes` are as in `RiskSets`, and each stratum's follow-up has one of the `ends`.
    """

    times: Array
    first: IntArray
    sizes: IntArray
    ends: Array
    centres: Array
    hazards: Array
    variances: Array
    slopes: Array

    @cached_property
    def _keys(self) -> Any:
        """Each set's stratum and time, as the parts of a complex number, which ascend."""
        return np.sort(self.first.repeat(self.sizes)) + 1j * self.times

    def at(self, time: float, strata: IntArray) -> tuple[Array, Array, Array]:
        """The hazard, variance and slopes of some strata at one time."""
        first = self.first[strata]
        reached = time + slack(self.times, time)
        last = np.searchsorted(self._keys, first + 1j * reached, "right") - 1
        is_past = (last >= first) & (self.sizes[strata] > 0)
        slopes = self.slopes[last] * is_past[:, None]
        return self.hazards[last] * is_past, self.variances[last] * is_past, slopes
