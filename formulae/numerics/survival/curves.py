"""The Kaplan-Meier estimate with its variances and summaries, and the log-rank test."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.survival.risk_sets import RiskSets, slack
from formulae.numerics.survival.scores import ScoreClusters, score_test

_ROUNDING = 1e-10
_PAIRS = (0, 0), (0, 1), (1, 1)


def n_passed(times: Array, asked: Array) -> IntArray:
    """How many of some ascending times each of the `asked` ones has reached, but for rounding."""
    return np.searchsorted(times, asked + slack(times, asked), "right")


@dataclass(frozen=True, eq=False)
class RiskTable:
    """At each time that a group has, the number at risk just before it, and of those who leave.

    `robust` holds any variances of the logarithm of survival that take the place of Greenwood's.
    """

    times: Array
    at_risk: Array
    events: Array
    censored: Array
    robust: Array | None = None

    @cached_property
    def survival(self) -> Array:
        """The probability of surviving: before the first time, and then past each."""
        return np.append(1.0, np.cumprod(1 - self.events / np.where(self.events, self.at_risk, 1)))

    @cached_property
    def _greenwood(self) -> Array:
        """Each time's term in the variance of the logarithm; zero where the curve ends."""
        scale = self.at_risk * (self.at_risk - self.events)
        return self.events / np.where(scale > 0, scale, np.inf)

    @cached_property
    def log_se(self) -> Array:
        """The standard error of the logarithm of `survival`."""
        variances = self._greenwood.cumsum() if self.robust is None else self.robust
        return np.where(self.survival > 0, np.append(0, np.sqrt(variances)), np.nan)

    def _influence(self, response: Array, scales: Array) -> tuple[IntArray, IntArray, Array, Array]:
        """Each row's first and last time, and two parts of its influence for a unit of weight.

        That is on the sum of the steps of the logarithm times some `scales`. The first part is
        known when the row enters, and the second when it leaves.
        """
        last = n_passed(self.times, response[:, -2]) - 1
        first = n_passed(self.times, response[:, 0]) * (response.shape[1] == 3)
        first = np.minimum(first, last)
        running = np.append(0, np.cumsum(scales * self._greenwood))
        own = np.divide(scales, gaps := self.at_risk - self.events, where=gaps > 0, out=0 * gaps)
        return first, last, -running[first], running[last + 1] - response[:, -1] * own[last]

    def robust_variances(self, response: Array, units: ScoreClusters) -> Array:
        """The infinitesimal jackknife of the logarithm at every time, given the curve's rows.

        A unit's influence is `a + b * G`, where G is Greenwood's sum, and a and b change only when
        one of its rows enters or leaves. So do the sums of a², ab and b² over the units.
        """
        first, last, entering, leaving = self._influence(response, np.ones(len(self.times)))
        changes = np.array([np.append(entering, leaving), np.repeat([1, -1], len(last))])
        changes *= np.tile(units.weights, 2)
        places = np.append(first, last)
        codes = np.tile(units.codes, 2)
        order = np.lexsort((places, codes))
        changes = changes.T[order]
        after = changes.cumsum(axis=0)
        after -= (after - changes)[np.searchsorted(codes[order], codes[order])]  # by unit
        before = after - changes
        rises = (after[:, j] * after[:, k] - before[:, j] * before[:, k] for j, k in _PAIRS)
        aa, ab, bb = (np.bincount(places[order], x, len(self.times)).cumsum() for x in rises)
        greenwood = self._greenwood.cumsum()
        return np.asarray(aa + 2 * ab * greenwood + bb * greenwood**2).clip(min=0)

    def at_risk_at(self, times: Array) -> Array:
        """The number at risk just before any times. At zero, those who enter then count too."""
        places = np.searchsorted(self.times, times - slack(self.times, times))
        places += (times == 0) & (self.times[0] == 0) & (self.at_risk[0] == 0)
        return np.append(self.at_risk, 0)[places]

    def time_to(self, level: float, survival: Array) -> float:
        """When this curve, or a limit of it, falls to a level; the middle, if it rests there."""
        values = survival[1:]
        if not len(reached := np.flatnonzero(values <= level + _ROUNDING)):
            return math.nan
        below = np.flatnonzero(values < level - _ROUNDING)
        return float(self.times[reached[0]] + self.times[below[0] if len(below) else -1]) / 2

    def areas(self, limit: float) -> Array:
        """The area under the curve up to a limit: from zero, and then from each time."""
        areas = self.survival * np.diff(np.minimum(self.times, limit), prepend=0, append=limit)
        return np.cumsum(areas[::-1])[::-1]

    def area_se(self, limit: float, sample: tuple[Array, ScoreClusters] | None) -> float:
        """The standard error of the area: Greenwood's, or given the rows a robust one."""
        later = self.areas(limit)[1:]
        if sample is None:
            return math.sqrt(later**2 @ self._greenwood)
        response, units = sample
        if self.robust is not None and np.isnan(self.robust).any():
            return math.nan
        _, _, entering, leaving = self._influence(response, later)
        return float(np.linalg.norm(units.totals((entering + leaving)[:, None])))


def kaplan_meier(response: Array, groups: IntArray | None, weights: Array) -> list[RiskTable]:
    """The curve of each group."""
    sets = RiskSets.of(response, groups, every=True)
    events = sets.event_totals(weights)
    censored = np.bincount(sets.end - 1, weights * ~sets.events, sets.count).astype(float)
    at_risk = sets.totals(weights)
    if sets.before is not None and (weights % 1).any():  # sums that should cancel leave rounding
        ones = np.ones(len(weights))
        at_risk = np.where(sets.totals(ones) > sets.event_totals(ones), at_risk, events)
    columns = sets.times, at_risk, events, censored
    spans = map(slice, sets.first, sets.first + sets.sizes)
    return [RiskTable(*(column[span] for column in columns)) for span in spans]


def logrank(
    sets: RiskSets, groups: IntArray, weights: Array, units: ScoreClusters | None
) -> tuple[Array, Array, float, int]:
    """Each group's observed and expected events, and the chi-squared with its rank.

    With `units`, the variance is that of their scores in Cox's model, and not the hypergeometric.
    """
    count = int(groups.max()) + 1
    shares = np.array([sets.totals(weights * (groups == own)) for own in range(count)]).T
    totals = shares @ np.ones(count)
    shares /= totals[:, None]
    deaths = sets.event_totals(weights)
    observed = np.bincount(groups, weights * sets.events, count).astype(float)
    expected = deaths @ shares
    if units is None:
        hypergeometric = deaths * (totals - deaths) / np.where(totals > 1, totals - 1, np.inf)
        shared = (shares.T * hypergeometric) @ shares
        np.fill_diagonal(shared, 0)
        variance = np.diag(shared.sum(axis=1)) - shared
    else:
        scores = sets.while_at_risk(shares * (deaths / totals)[:, None])
        scores[sets.events] -= shares[sets.last[sets.events]]
        scores[np.arange(len(groups)), groups] -= scores.sum(axis=1)
        scores = units.totals(scores)
        variance = scores.T @ scores
    return observed, expected, *score_test(observed - expected, variance, np.trace(variance))


def failed_before(response: Array, times: Array) -> Array:
    """The Kaplan-Meier estimate, from all the rows, of failing before each of some times."""
    (curve,) = kaplan_meier(response, None, np.ones(len(response)))
    return 1 - curve.survival[np.searchsorted(curve.times, times - slack(curve.times, times))]
