"""Cox's partial likelihood, with Efron's or Breslow's treatment of ties.

Under Efron's, the j-th of d tied events faces its risk set less j / d of those events' risk.
Breslow's leaves the set whole. Either way the information is one weighted cross-product of the
rows, less one of the sets' means.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.robust.basis import weighted_gram
from formulae.numerics.survival.risk_sets import RiskSets, slack, sums_by

_CANCELLED = 1e-11  # a set's risk below this share of what was subtracted from it is rounding


class _Ties(NamedTuple):
    """The `sets` that Efron's method treats, and the `fractions` of their `counts` of events.

    A row's bin is its last set, but the events of those sets have further bins of their own.
    """

    sets: IntArray
    counts: IntArray
    fractions: Array
    bins: IntArray


@dataclass(frozen=True, eq=False)
class CoxLikelihood:
    """The likelihood of the coefficients of some `columns`."""

    sets: RiskSets
    columns: Array
    weights: Array
    offset: Array | None
    is_efron: bool

    def at(self, coef: Array) -> "CoxPoint":
        """The likelihood at some coefficients."""
        return CoxPoint(self, coef)

    @cached_property
    def event_weights(self) -> Array:
        """Each row's weight if it ends in an event, and else zero."""
        return self.weights * self.sets.events

    @cached_property
    def deaths(self) -> Array:
        """The weight of each set's events."""
        return self.sets.event_totals(self.weights)

    @cached_property
    def ties(self) -> _Ties:
        """The tied events."""
        sets = self.sets
        counts = sets.event_totals(np.ones(1)).astype(np.intp)
        tied = np.flatnonzero((counts > 1) & self.is_efron)
        counts = counts[tied]
        ranks = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        own = np.arange(sets.count + 1)
        own[tied] = sets.count + 1 + np.arange(len(tied))
        bins = np.where(sets.events, own[sets.last], sets.last) if len(tied) else sets.last
        return _Ties(tied, counts, ranks / counts.repeat(counts), bins)

    def shortfall(self, values: Array) -> float:
        """How far any event's value lies below the greatest in its set."""
        sets = self.sets
        return float((sets.maxima(values)[sets.last[sets.events]] - values[sets.events]).max())


@dataclass(frozen=True, eq=False)
class CoxPoint:
    """The sums over the risk sets at some coefficients. Ask for them with overflow ignored."""

    likelihood: CoxLikelihood
    coef: Array

    @cached_property
    def eta(self) -> Array:
        """The linear predictor."""
        own = self.likelihood
        return own.columns @ self.coef + (0.0 if own.offset is None else own.offset)

    @cached_property
    def _risk(self) -> Array:
        return self.likelihood.weights * np.exp(self.eta)

    def _sums(self, columns: Array | None) -> tuple[Array, Array]:
        """The sums of the risk times any columns: in each set, and in each tied set's events."""
        sets = self.likelihood.sets
        ties = self.likelihood.ties

        def binned(bins: IntArray, count: int) -> Array:
            if columns is None:
                return np.bincount(bins, self._risk, count).astype(float, copy=False)
            return sums_by(bins, count, self._risk, columns)

        changes = binned(ties.bins, sets.count + 1 + len(ties.sets))
        of_ties = changes[sets.count + 1 :]
        changes[ties.sets] += of_ties
        if sets.before is not None:
            changes[: sets.count + 1] -= binned(sets.before, sets.count + 1)
        return sets.accumulate(changes[: sets.count], backwards=True), of_ties

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        return self._sums(None)

    @cached_property
    def _means(self) -> tuple[Array, Array]:
        """Both sums of the columns, over the risk of their set."""
        in_sets, of_ties = self._sums(self.likelihood.columns)
        totals = self._totals[0][:, None]
        in_sets /= totals
        return in_sets, of_ties / totals[self.likelihood.ties.sets]

    @cached_property
    def _remaining(self) -> Array:
        """The share of its set's risk that each tied event faces."""
        ties = self.likelihood.ties
        totals, of_ties = self._totals
        return 1 - ties.fractions * (of_ties / totals[ties.sets]).repeat(ties.counts)

    def _over_ties(self, values: Array) -> Array:
        """The sum over each tied set's events, which each have those events' mean weight."""
        ties = self.likelihood.ties
        sums = np.add.reduceat(values, ties.counts.cumsum() - ties.counts)
        return sums * self.likelihood.deaths[ties.sets] / ties.counts

    @cached_property
    def _moments(self) -> dict[tuple[int, int], Array]:
        """For each set, the sum over its events of `fraction ** i / remaining ** j`, by (i, j).

        Those with a fraction are held for the tied sets alone.
        """
        ties = self.likelihood.ties
        found = {}
        inverse = 1 / self._remaining
        for j, values in ((1, inverse), (2, inverse**2)):
            found[0, j] = self.likelihood.deaths.copy()
            found[0, j][ties.sets] = self._over_ties(values)
            for i in range(1, j + 1):
                values *= ties.fractions
                found[i, j] = self._over_ties(values)
        return found

    @cached_property
    def deviance(self) -> float:
        """-2 times the log-likelihood; NaN where the risks are too far apart to be summed."""
        own = self.likelihood
        sets = own.sets
        totals = self._totals[0]
        if sets.before is not None:
            later = np.bincount(sets.before, self._risk, sets.count + 1)[:-1].astype(float)
            if (totals < _CANCELLED * sets.accumulate(later, backwards=True)).any():
                return math.nan
        logs = own.deaths @ np.log(totals) + self._over_ties(np.log(self._remaining)).sum()
        return 2 * float(logs - own.event_weights @ self.eta)

    def baseline(self, matrix: Array, centres: Array, ends: Array) -> "Baseline":
        """The baseline hazard, for the design that a `matrix` makes of the columns."""
        sets = self.likelihood.sets
        rises = [self._moments[0, j] / self._totals[0] ** j for j in (1, 2)]
        sums = map(sets.accumulate, [*rises, self._hazard_slopes() @ matrix])
        return Baseline(sets.times, sets.first, sets.sizes, ends, centres, *sums)

    def _hazard_slopes(self) -> Array:
        """Minus the gradient, in the coefficients, of the baseline's rise at each set."""
        return self._combined((0, 2), (1, 2)) / self._totals[0][:, None]

    def _combined(self, of_set: tuple[int, int], of_ties: tuple[int, int]) -> Array:
        means, tied_means = self._means
        found = self._moments[of_set][:, None] * means
        found[self.likelihood.ties.sets] -= self._moments[of_ties][:, None] * tied_means
        return found

    def _exposure(self, by_set: Array, spared: Array) -> Array:
        """Each row's sum over its sets, less what a tied event is `spared` of its own."""
        own = self.likelihood
        found = own.sets.while_at_risk(by_set)
        if len(spared):
            untied = np.zeros((own.sets.count + 1, *spared.shape[1:]))
            found -= np.concatenate((untied, spared)).take(own.ties.bins, axis=0)
        return found

    def expected(self, scales: Array | None = None) -> Array:
        """Each row's weight times its cumulative hazard, with the sets' hazards times `scales`."""
        per_risk = (1.0 if scales is None else scales) / self._totals[0]
        spared = self._moments[1, 1] * per_risk[self.likelihood.ties.sets]
        return self._risk * self._exposure(self._moments[0, 1] * per_risk, spared)

    def derivatives(self, scales: Array | None = None) -> tuple[Array, Array]:
        """The score and the information, with each set's term multiplied by any `scales`."""
        own = self.likelihood
        tied = own.ties.sets
        expected = self.expected(scales)
        observed = own.event_weights
        if scales is None:
            scales = np.ones(own.sets.count)
        else:
            observed = observed * np.append(scales, 0)[own.sets.last]
        means, tied_means = self._means
        mixed = (means[tied].T * (self._moments[1, 2] * scales[tied])) @ tied_means
        between = weighted_gram(means.T, self._moments[0, 2] * scales) - mixed - mixed.T
        between += weighted_gram(tied_means.T, self._moments[2, 2] * scales[tied])
        return (observed - expected) @ own.columns, weighted_gram(own.columns.T, expected) - between

    def schoenfeld(self) -> Array:
        """For each row with an event, its columns less their mean in its set."""
        own = self.likelihood
        means = self._combined((0, 1), (1, 1)) / own.deaths[:, None]
        return own.columns[own.sets.events] - means[own.sets.last[own.sets.events]]

    def scores(self) -> Array:
        """Each row's score for a unit of weight: its score residuals."""
        own = self.likelihood
        tied = own.ties.sets
        means, tied_means = self._means
        spared = self._moments[1, 2][:, None] * means[tied]
        spared -= self._moments[2, 2][:, None] * tied_means
        found = self._exposure(self._hazard_slopes(), spared / self._totals[0][tied, None])
        found *= np.exp(self.eta)[:, None]
        found -= own.columns * (self.expected() / own.weights)[:, None]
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

    def at(self, time: float) -> tuple[Array, Array, Array]:
        """The hazard, variance and slopes of every stratum at one time."""
        counts = np.append(0, np.cumsum(self.times <= time + slack(self.times, time)))
        passed = counts[self.first + self.sizes] - counts[self.first]
        last = self.first + passed - 1
        is_past = passed > 0
        slopes = self.slopes[last] * is_past[:, None]
        return self.hazards[last] * is_past, self.variances[last] * is_past, slopes
