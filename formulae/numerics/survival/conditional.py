"""The exact likelihood of a logit, given the number of cases in each stratum.

Any intercept of a stratum cancels, so each gets the one at which it expects the cases that it
has. The likelihood is then that of independent rows, over the probability of that number, which is
not small. That probability, and the moments given it, are Fourier sums of the characteristic
function. The frequencies are as close as the spread of the number of cases requires, and
beyond the first few dozen the terms vanish, so the work is linear however large a stratum is.
"""

import math
from functools import cached_property

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.robust.basis import weighted_gram
from formulae.numerics.survival.scores import ScoreClusters
from formulae.numerics.survival.search import PartialLikelihood

_MAX_BISECTIONS = 200
_VANISHED = 45  # minus the logarithm of a term that cannot show in its sum


class ConditionalLikelihood(PartialLikelihood):
    """The likelihood of matched sets, of which each is a stratum."""

    def at(self, coef: Array) -> "ConditionalPoint":
        """The likelihood at some coefficients."""
        return ConditionalPoint(self, coef)

    def by_stratum(self, values: Array) -> Array:
        """The sum of some values in each stratum."""
        return np.bincount(self.sets.strata, values).astype(float)

    @cached_property
    def cases(self) -> Array:
        """The number of cases in each stratum."""
        return self.by_stratum(self.sets.events.astype(float))

    def shortfall(self, values: Array) -> float:
        """How far any case's value lies below the greatest among its controls."""
        return self.sets.shortfall(values, np.where(self.sets.events, -np.inf, values))


class ConditionalPoint:
    """The likelihood at some coefficients. The `deviance` is -2 times its logarithm."""

    def __init__(self, likelihood: ConditionalLikelihood, coef: Array) -> None:
        self.likelihood = own = likelihood
        log_odds = self._with_intercepts(own.eta(coef))
        self._p = scipy.special.expit(log_odds)
        self._q = scipy.special.expit(-log_odds)
        variances = np.nan_to_num(own.by_stratum(self._p * self._q))
        # An odd number beyond any distance of the count from its mean, by Bernstein's inequality.
        widest = np.maximum(own.cases, np.bincount(own.sets.strata) - own.cases)
        self._n_frequencies = np.minimum(widest + 1, 9 * np.sqrt(variances) + 30).astype(int) | 1
        # The term at an angle is at most exp(-variance * (1 - cos(angle))).
        angles = np.arccos(1 - _VANISHED / np.maximum(variances, _VANISHED / 2))
        needed = (angles * self._n_frequencies / (2 * math.pi)).astype(int)
        self._terms = [self._term(k) * (k <= needed) for k in range(needed.max() + 1)]
        self._probabilities = sum(term.real for term in self._terms)
        logs = scipy.special.log_expit(np.where(own.sets.events, log_odds, -log_odds))
        self.deviance = 2 * float(np.log(self._probabilities).sum() - logs.sum())

    def _with_intercepts(self, eta: Array) -> Array:
        """The linear predictor plus each stratum's intercept, which need only be rough."""
        own = self.likelihood
        reach = np.abs(eta).max() + math.log(len(eta)) + 2
        intercepts = np.zeros(len(own.cases))
        for _ in range(_MAX_BISECTIONS):
            log_odds: Array = eta + intercepts[own.sets.strata]
            excess = own.by_stratum(scipy.special.expit(log_odds)) - own.cases
            if not (is_off := np.abs(excess) > 0.4).any():
                break
            reach /= 2
            intercepts -= reach * np.sign(excess) * is_off
        return log_odds

    def _tilted(self, frequency: int) -> Array:
        """Each row's probability, turned by its stratum's angle."""
        turns = np.exp(2j * math.pi * frequency / self._n_frequencies)
        return np.asarray(self._p * turns.take(self.likelihood.sets.strata))

    def _term(self, frequency: int) -> Array:
        """Each stratum's term of the Fourier sum, plus its conjugate at the negative frequency."""
        own = self.likelihood
        shares = own.cases / self._n_frequencies
        terms: Array = np.exp(-2j * math.pi * frequency * shares) / self._n_frequencies
        np.multiply.at(terms, own.sets.strata, self._q + self._tilted(frequency))
        return terms * (2 if frequency else 1)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each row's probability of being a case, given their number; and the information."""
        own = self.likelihood
        strata = own.sets.strata
        rows = np.ascontiguousarray(own.columns.T)
        expected = np.zeros(len(strata))
        variances = np.zeros(len(strata))
        between = np.zeros((len(own.columns),) * 2)
        for frequency, term in enumerate(self._terms):
            terms = term / self._probabilities
            each = self._tilted(frequency)
            each /= self._q + each
            shares = terms.take(strata) * each
            expected += shares.real
            variances += (shares * (1 - each)).real
            gaps = ScoreClusters(strata, each - own.sets.events).totals(rows)
            between += ((gaps.T * terms) @ gaps).real
        gaps = ScoreClusters(strata, expected - own.sets.events).totals(rows)
        return expected, weighted_gram(own.columns, variances) + between - gaps.T @ gaps

    def expected(self) -> Array:
        """Each row's probability of being a case, given the number in its stratum."""
        return self._moments[0]

    def derivatives(self) -> tuple[Array, Array]:
        """The score and the information."""
        own = self.likelihood
        return own.columns @ (own.sets.events - self.expected()), self._moments[1]

    def scores(self) -> Array:
        """Each row's part of the score of its stratum."""
        own = self.likelihood
        return ((own.sets.events - self.expected()) * own.columns).T
