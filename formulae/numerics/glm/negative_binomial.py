"""The negative binomial with its theta estimated: IRLS's step, and Newton's for log(theta).

The coefficients and theta are orthogonal, so the two steps can be taken side by side.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.glm.descent import MOST_ITERATIONS, Step, descend
from formulae.numerics.glm.families import NegativeBinomial, Poisson, tally
from formulae.numerics.glm.irls import Optimum, irls
from formulae.numerics.glm.links import Link
from formulae.numerics.glm.working import Iterate, Problem
from formulae.numerics.rows import Rows, RowSource

_LONGEST_STEP = 2.0


def negative_binomial(
    source: RowSource,
    link: Link,
    *,
    most_iterations: int = MOST_ITERATIONS,
    runs_away: Callable[[Iterate], bool] | None = None,
    tick: Callable[[], None] | None = None,
) -> tuple[Optimum, float, float]:
    """The fit, theta and its standard error. Theta is inf if the counts are not overdispersed."""
    poisson = partial(irls, source, Poisson(link), most_iterations=most_iterations, tick=tick)
    rough = poisson(tolerance=1e-2)
    excess, squares = source.total(partial(_overdispersion, link, rough.coef))
    if excess <= 1e-8 * squares:
        return poisson(runs_away=runs_away), math.inf, math.nan
    at = partial(_Joint, source, link)
    found = descend(
        at,
        at(np.append(rough.coef, math.log(squares / excess))),
        is_newton=False,
        most_iterations=most_iterations,
        runs_away=runs_away and (lambda point: runs_away(point.iterate)),
        tick=tick,
    )
    last = found.point
    information = last.derivatives[1]
    se = information**-0.5 if information > 0 else math.nan
    return Optimum.at(last.iterate, found), last.theta, se


def _overdispersion(link: Link, coef: Array, rows: Rows) -> tuple[float, float]:
    """Twice the score for 1 / theta at zero, and what it is per unit of 1 / theta."""
    y, mu = rows.response, link.mean(rows.linear_predictor(coef))
    return float(rows.weigh((y - mu) ** 2 - y).sum()), float(rows.weigh(mu) @ mu)


@dataclass(frozen=True, eq=False)
class _Joint:
    """The likelihood at some coefficients, followed by log(theta)."""

    source: RowSource
    link: Link
    coef: Array

    @property
    def theta(self) -> float:
        return math.exp(self.coef[-1])

    @cached_property
    def iterate(self) -> Iterate:
        family = NegativeBinomial(self.link, theta=self.theta)
        return Problem(self.source, family).at(self.coef[:-1])

    @property
    def unit(self) -> float:
        return self.iterate.unit

    @cached_property
    def _sums(self) -> tuple[float, Array]:
        family, coef = NegativeBinomial(self.link, theta=self.theta), self.coef[:-1]
        return self.source.total(
            lambda rows: (family.likelihood_constant(rows), _derivatives(family, coef, rows))
        )

    @property
    def objective(self) -> float:
        if not math.isfinite(self.iterate.deviance):
            return math.nan
        return self.iterate.deviance - 2 * self._sums[0]

    @property
    def derivatives(self) -> Array:
        """The score and the observed information of theta, and the rounding in that score."""
        return self._sums[1]

    @property
    def _precision(self) -> float:
        """The root of the curvature in log(theta), raised where Newton's step would be wild."""
        score, information = self.theta * self.derivatives[0], self.theta**2 * self.derivatives[1]
        return math.sqrt(max(information - score, abs(score) / _LONGEST_STEP, 1e-100))

    @cached_property
    def step(self) -> Step:
        change, size, noise, _ = self.iterate.step
        effect, _, rounding = self.theta * self.derivatives / self._precision
        change = np.append(change, effect / self._precision)
        return Step(change, math.hypot(size, effect), noise + rounding)

    def whitened(self, changes: Array) -> Array:
        return np.vstack((self.iterate.whitened(changes[:-1]), self._precision * changes[-1]))


def _derivatives(family: NegativeBinomial, coef: Array, rows: Rows) -> Array:
    special, theta, (counts, weights) = scipy.special, family.theta, tally(rows)
    digammas = special.digamma(counts + theta)
    trigammas = special.polygamma(1, theta) - special.polygamma(1, counts + theta)
    mu = family.link.mean(rows.linear_predictor(coef))
    share, gap = mu / (mu + theta), (mu - rows.response) / (mu + theta)
    score = weights @ (digammas - special.digamma(theta))
    score += rows.weigh(gap - np.log1p(mu / theta)).sum()
    information = weights @ trigammas + rows.weigh(gap / (mu + theta) - share / theta).sum()
    return np.array([score, information, math.ulp(1.0) * (weights @ np.abs(digammas))])
