"""The exact likelihood of a logit, given the number of cases in each stratum.

Any intercept of a stratum cancels, so each gets the one at which it expects the cases that it
has. The likelihood is then that of independent rows, over the probability of that number, which is
not small. That probability, and the moments given it, are Fourier sums of the characteristic
function. They need only as many frequencies as the number of cases has plausible values.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.robust.basis import weighted_gram
from formulae.numerics.survival.risk_sets import RiskSets, sums_by

_MAX_BISECTIONS = 200


@dataclass(frozen=True, eq=False)
class ConditionalLikelihood:
    """The likelihood of the coefficients of some `columns`. Each stratum is at most one set."""

    sets: RiskSets
    columns: Array
    offset: Array | None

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

    @cached_property
    def n_frequencies(self) -> int:
        """An odd number beyond any distance from its mean at which the count of cases can lie."""
        controls = np.bincount(self.sets.strata) - self.cases
        reach = 9 * np.sqrt(np.minimum(self.cases, controls)) + 30  # by Bernstein's inequality
        return int(np.minimum(np.maximum(self.cases, controls) + 1, reach).max()) | 1

    def shortfall(self, values: Array) -> float:
        """How far any case's value lies below the greatest among its controls."""
        sets = self.sets
        rivals = sets.maxima(np.where(sets.events, -np.inf, values))
        return float((rivals[sets.last[sets.events]] - values[sets.events]).max())


@dataclass(frozen=True, eq=False)
class ConditionalPoint:
    """The likelihood at some coefficients."""

    likelihood: ConditionalLikelihood
    coef: Array

    @cached_property
    def eta(self) -> Array:
        """The linear predictor."""
        own = self.likelihood
        return own.columns @ self.coef + (0.0 if own.offset is None else own.offset)

    @cached_property
    def _log_odds(self) -> Array:
        """The linear predictor plus each stratum's intercept, which need only be rough."""
        own = self.likelihood
        reach = np.abs(self.eta).max() + math.log(len(self.eta)) + 2
        intercepts = np.zeros(len(own.cases))
        for _ in range(_MAX_BISECTIONS):
            log_odds: Array = self.eta + intercepts[own.sets.strata]
            excess = own.by_stratum(scipy.special.expit(log_odds)) - own.cases
            if not (is_off := np.abs(excess) > 0.4).any():
                break
            reach /= 2
            intercepts -= reach * np.sign(excess) * is_off
        return log_odds

    def _at_frequency(self, number: int) -> tuple[Array, Array]:
        """Each stratum's term of the Fourier sum, and each row's complex probability."""
        own = self.likelihood
        angle = 2 * math.pi * number / own.n_frequencies
        tilted = scipy.special.expit(self._log_odds) * np.exp(1j * angle)
        factors = scipy.special.expit(-self._log_odds) + tilted
        phases = own.by_stratum(np.angle(factors)) - angle * own.cases
        terms = np.exp(own.by_stratum(np.log(np.abs(factors))) + 1j * phases)
        # A negative frequency's term is the conjugate of the positive one's.
        return terms * (2 if number else 1) / own.n_frequencies, tilted / factors

    @cached_property
    def _probabilities(self) -> Array:
        """The probability of each stratum's number of cases."""
        numbers = range(self.likelihood.n_frequencies // 2 + 1)
        return np.asarray(sum(self._at_frequency(number)[0].real for number in numbers))

    @cached_property
    def deviance(self) -> float:
        """-2 times the log-likelihood."""
        signed = np.where(self.likelihood.sets.events, self._log_odds, -self._log_odds)
        return 2 * float(np.log(self._probabilities).sum() - scipy.special.log_expit(signed).sum())

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each row's probability of being a case, given their number; and the information."""
        own = self.likelihood
        strata = own.sets.strata
        expected = np.zeros(len(strata))
        variances = np.zeros(len(strata))
        between = np.zeros((len(self.coef),) * 2)
        for number in range(own.n_frequencies // 2 + 1):
            terms, each = self._at_frequency(number)
            terms /= self._probabilities
            shares = terms[strata] * each
            expected += shares.real
            variances += (shares * (1 - each)).real
            gaps = sums_by(strata, len(terms), each - own.sets.events, own.columns)
            between += ((gaps.T * terms) @ gaps).real
        gaps = sums_by(strata, len(own.cases), expected - own.sets.events, own.columns)
        return expected, weighted_gram(own.columns.T, variances) + between - gaps.T @ gaps

    def expected(self) -> Array:
        """Each row's probability of being a case, given the number in its stratum."""
        return self._moments[0]

    def derivatives(self) -> tuple[Array, Array]:
        """The score and the information."""
        own = self.likelihood
        return (own.sets.events - self.expected()) @ own.columns, self._moments[1]

    def scores(self) -> Array:
        """Each row's part of the score of its stratum."""
        own = self.likelihood
        return (own.sets.events - self.expected())[:, None] * own.columns
