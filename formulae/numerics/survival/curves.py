"""The Kaplan-Meier estimate with Greenwood's variance, its summaries, and the log-rank test."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.survival.risk_sets import RiskSets, slack

_ROUNDING = 1e-10


def n_passed(times: Array, asked: Array) -> IntArray:
    """How many of some ascending times each of the `asked` ones has reached, but for rounding."""
    return np.searchsorted(times, asked + slack(times, asked), "right")


@dataclass(frozen=True, eq=False)
class Curve:
    """At each time that a group has, the number at risk just before it, and of those who leave."""

    times: Array
    at_risk: Array
    events: Array
    censored: Array

    @cached_property
    def survival(self) -> Array:
        """The probability of surviving: before the first time, and then past each."""
        return np.append(1.0, np.cumprod(1 - self.events / np.maximum(self.at_risk, 1)))

    @cached_property
    def _greenwood(self) -> Array:
        """Each time's term in the variance of the logarithm; zero where the curve ends."""
        scale = self.at_risk * (self.at_risk - self.events)
        return self.events / np.where(scale > 0, scale, np.inf)

    @cached_property
    def log_se(self) -> Array:
        """The standard error of the logarithm of `survival`."""
        return np.where(self.survival > 0, np.append(0, np.sqrt(self._greenwood.cumsum())), np.nan)

    def at_risk_at(self, times: Array) -> Array:
        """The number at risk just before any times."""
        places = np.searchsorted(self.times, times - slack(self.times, times))
        return np.append(self.at_risk, 0)[places]

    def time_to(self, level: float, survival: Array) -> float:
        """When this curve, or a limit of it, falls to a level; the middle, if it rests there."""
        values = survival[1:]
        if not len(reached := np.flatnonzero(values <= level + _ROUNDING)):
            return math.nan
        below = np.flatnonzero(values < level - _ROUNDING)
        return float(self.times[reached[0]] + self.times[below[0] if len(below) else -1]) / 2

    def restricted_mean(self, limit: float) -> tuple[float, float]:
        """The area under the curve from zero to a limit, and its standard error."""
        areas = self.survival * np.diff(np.minimum(self.times, limit), prepend=0, append=limit)
        later = areas[::-1].cumsum()[::-1]
        return float(later[0]), math.sqrt(later[1:] ** 2 @ self._greenwood)


def kaplan_meier(response: Array, groups: IntArray | None, weights: Array) -> list[Curve]:
    """The curve of each group."""
    sets = RiskSets.of(response, groups, every=True)
    events = sets.event_totals(weights)
    censored = np.bincount(sets.end - 1, weights, sets.count) - events
    columns = sets.times, sets.totals(weights), events, censored
    spans = map(slice, sets.first, sets.first + sets.sizes)
    return [Curve(*(column[span] for column in columns)) for span in spans]


def logrank(sets: RiskSets, groups: IntArray, weights: Array) -> tuple[Array, Array, float, int]:
    """Each group's observed and expected events, and the chi-squared with its rank."""
    count = int(groups.max()) + 1
    at_risk = np.array([sets.totals(weights * (groups == own)) for own in range(count)]).T
    totals = at_risk @ np.ones(count)
    deaths = sets.event_totals(weights)
    observed = np.bincount(groups, weights * sets.events, count).astype(float)
    expected = (deaths / totals) @ at_risk
    hypergeometric = deaths * (totals - deaths) / np.maximum(totals - 1, 1)
    shared = (at_risk.T * (hypergeometric / totals**2)) @ at_risk
    np.fill_diagonal(shared, 0)
    variance = np.diag(shared.sum(axis=1)) - shared
    inverse, df = scipy.linalg.pinvh(variance, rtol=1e-12, return_rank=True)
    gaps = observed - expected
    return observed, expected, float(gaps @ inverse @ gaps) if df else math.nan, int(df)


def failed_before(response: Array, times: Array) -> Array:
    """The Kaplan-Meier estimate, from all the rows, of failing before each of some times."""
    (curve,) = kaplan_meier(response, None, np.ones(len(response)))
    return 1 - curve.survival[np.searchsorted(curve.times, times - slack(curve.times, times))]
