"""Anderson and Rubin's confidence set, which does not need the instruments to be strong.

It holds each b for which the instruments do not predict `y - D b`. Their coefficients in that
regression are linear in b and their covariance is quadratic, so a few regressions give the test at
every b. Here b is measured from the estimate, in `units` that make the columns alike.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, pairwise
from typing import Any, TypeAlias

import numpy as np
import scipy

from formulae.backends.instruments.diagnostics import all_zero
from formulae.backends.instruments.stages import Stages
from formulae.core.estimates import Estimates
from formulae.numerics.arrays import Array

Stretches: TypeAlias = list[tuple[float, float]]

_STARTS = 10  # of each search, since under a robust covariance the set need not be convex


@dataclass(frozen=True, eq=False)
class AndersonRubin:
    """The set at the significance level `alpha`."""

    stages: Stages
    alpha: float

    def by_column(self) -> list[Stretches]:
        """For each instrumented column, the values that its coefficient takes in the set."""
        stages = self.stages
        found = [self._stretches()] if len(self.units) == 1 else self._projections()
        centres = stages.second[0].coef[stages.endogenous]
        return [
            [(float(centre + unit * low), float(centre + unit * high)) for low, high in own]
            for centre, unit, own in zip(centres, self.units, found, strict=True)
        ]

    @cached_property
    def units(self) -> Array:
        """The changes of the coefficients that add about as much noise as there is."""
        stages = self.stages
        errors = np.linalg.norm(stages.second[0].root.inverse[stages.endogenous], axis=1)
        pairs = zip(stages.first, errors, strict=True)
        sizes = [first.rss**-0.5 if first.rss else se for (first, _), se in pairs]
        return np.asarray(np.multiply(sizes, math.sqrt(stages.rss)))

    def _regression(self, b: Array) -> Estimates:
        stages = self.stages
        response = stages.second[1].response - stages.instrumented @ (self.units * b)
        return stages.estimates(*stages.regress(stages.instruments, response))

    @cached_property
    def _polynomials(self) -> tuple[Array, Array]:
        """At `c = (1, b)`, the coefficients are `first @ c`, and `second @ c @ c` their covariance.

        That is multiplied by the critical value, so that a Wald statistic of 1 is on the edge.
        """
        stages = self.stages
        axes = np.eye(len(self.units))
        test = all_zero(self._regression(0 * axes[0]), stages.tested)
        if math.isnan(test.statistic) or not stages.rss:
            raise ValueError(
                "There is no Anderson-Rubin interval, since the residuals are too few to test all "
                "the instruments at once. Use fewer instruments."
            )
        critical = test.df * scipy.stats.f.isf(self.alpha, test.df, test.df_resid)
        lengths = np.linalg.norm(stages.first[0][0].centred.root.inverse, axis=1)
        selector = np.eye(len(lengths))[stages.tested]
        selector /= lengths[stages.tested, None] * math.sqrt(stages.rss)

        def at(b: Array) -> tuple[Array, Array]:
            estimates = self._regression(b)
            root = estimates.root_of(selector)
            return selector @ estimates.coef, critical * root @ root.T

        first = np.zeros((test.df, 1 + len(axes)))
        second = np.zeros((1 + len(axes), 1 + len(axes), test.df, test.df))
        first[:, 0], second[0, 0] = at(0 * axes[0])
        for i, axis in enumerate(axes, 1):
            (coef, above), (_, below) = at(axis), at(-axis)
            first[:, i] = coef - first[:, 0]
            second[0, i] = second[i, 0] = (above - below) / 4
            second[i, i] = (above + below) / 2 - second[0, 0]
        for i, j in combinations(range(1, 1 + len(axes)), 2):
            c = np.append(1, axes[i - 1] + axes[j - 1])
            second[i, j] = second[j, i] = (at(c[1:])[1] - second.T @ c @ c) / 2
        return first, second.T

    def _stretches(self) -> Stretches:
        """Of one column. The ends are among the eigenvalues of a quadratic matrix polynomial."""
        first, second = self._polynomials
        margin = second - np.einsum("ki,lj->klij", first, first)
        linear = margin[..., 0, 1] + margin[..., 1, 0]
        roots = _real_eigenvalues(margin[..., 0, 0], linear, margin[..., 1, 1])

        def excess(b: float) -> float:
            return (
                all_zero(self._regression(np.array([b])), self.stages.tested).p_value - self.alpha
            )

        # The test itself decides between the roots, and confirms each end.
        probes = [0.0]
        if len(roots):
            reach = 1 + np.abs(roots).max()
            probes = [roots[0] - reach, *(roots[1:] + roots[:-1]) / 2, roots[-1] + reach]
        is_inside = [excess(b) >= 0 for b in probes]
        ends = [-math.inf] * is_inside[0]
        for (left, right), (was, now) in zip(pairwise(probes), pairwise(is_inside), strict=True):
            if was != now:
                ends.append(scipy.optimize.brentq(excess, left, right))
        ends += [math.inf] * is_inside[-1]
        return list(zip(ends[::2], ends[1::2], strict=True))

    def _projections(self) -> list[Stretches]:
        """Of several, the least and the greatest value of each (Dufour and Taamouti)."""
        first, second = self._polynomials
        count = len(self.units)

        def wald(c: Array) -> float:
            return float((first @ c) @ np.linalg.lstsq(second @ c @ c, first @ c)[0])

        minimise: Any = scipy.optimize.minimize
        draws = np.random.default_rng(0).normal(size=(_STARTS, count))
        far = (minimise(lambda b: wald(np.append(0, b)), x).fun for x in draws)
        if min(far) <= 1:  # the set reaches infinity, in a cone that no coefficient is zero in
            return [[(-math.inf, math.inf)]] * count
        # Near the estimate, the set is a ball of radius 1 in these coordinates.
        whitened = np.linalg.solve(np.linalg.cholesky(second[..., 0, 0]), first[:, 1:])
        basis = np.linalg.inv(np.linalg.qr(whitened, "r"))

        def room(u: Array) -> float:
            return 1 - wald(np.append(1, basis @ u))

        searches = (minimise(lambda u: -room(u), x) for x in (0 * draws[0], *draws))
        inside = {tuple(x.x.round(2)): x.x for x in searches if x.fun <= 0}.values()
        if not inside:
            return [[]] * count

        def least(row: Array) -> float:
            direction = row / np.linalg.norm(row)
            edge = {"type": "ineq", "fun": room}
            search = partial(minimise, method="SLSQP", constraints=edge, tol=1e-11)
            ends = [search(direction.dot, x - direction / 2).x for x in inside]
            # A search that fails proves no bound.
            return min(float(row @ x) if abs(room(x)) < 1e-6 else -math.inf for x in ends)

        return [[(least(row), -least(-row))] for row in basis]


def _real_eigenvalues(constant: Array, linear: Array, quadratic: Array) -> Array:
    """The real t, in order, at which `constant + t linear + t² quadratic` is singular."""
    size = np.abs(constant).max()
    identity = size * np.eye(len(constant))
    zero = 0 * identity
    left = np.block([[zero, identity], [-constant, -linear]])
    values = scipy.linalg.eigvals(left, scipy.linalg.block_diag(identity, quadratic))
    return np.sort(values[np.isfinite(values) & (values.imag == 0)].real)
