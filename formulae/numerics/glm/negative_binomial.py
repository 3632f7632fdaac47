"""The negative binomial with its theta estimated: IRLS's step, and Newton's for log(theta).

The coefficients and theta are orthogonal, so the two steps can be taken side by side.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy

from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.threaded import threaded
from formulae.numerics.glm.families import NegativeBinomial, Poisson, frequency_table
from formulae.numerics.glm.irls import Optimum, first_iterate, irls
from formulae.numerics.glm.links import Link
from formulae.numerics.glm.theta_profile import ProfilePoint, local_minima
from formulae.numerics.glm.working import GLMProblem, Iterate
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, Descent, Step, descend

_MAX_STEP = 2.0
_MAX_LOG_THETA = 100.0  # of log(theta) from zero
_NEARLY_POISSON = 10.0  # theta over the greatest count, beyond which there is at most one maximum


def negative_binomial(
    source: RowSource,
    link: Link,
    *,
    max_iterations: int = MAX_ITERATIONS,
    is_separated: Callable[[Iterate], bool] | None = None,
    tick: Callable[[], None] | None = None,
) -> tuple[Optimum, float, float]:
    """The fit, theta and its standard error. Theta is inf if the counts are not overdispersed."""
    source = threaded(source)
    poisson = partial(irls, source, Poisson(link), max_iterations=max_iterations, tick=tick)
    rough = poisson(tolerance=1e-2)
    excess, squares = source.total(partial(_overdispersion, link, rough.coef))
    is_overdispersed = excess > 1e-8 * squares
    origin = top = math.log(_NEARLY_POISSON * max(source.total(_greatest_count)))
    profile = _ThetaProfile(source, link, {origin: _as_start(rough)})

    def maximise(start: _JointIterate) -> Descent[_JointIterate]:
        return descend(
            partial(_JointIterate, source, link),
            start,
            is_newton=False,
            newton_change=_JointIterate.newton_change,
            max_iterations=max_iterations,
            is_separated=is_separated and (lambda point: is_separated(point.iterate)),
            tick=tick,
        )

    maxima = []
    if is_overdispersed:
        maxima.append(maximise(profile.start(math.log(squares / excess))))
        origin = min(maxima[0].point.coef[-1], top)
        profile.starts[origin] = maxima[0].point.coef[:-1] if maxima[0].converged else None
    is_origin_known = maxima[0].converged if is_overdispersed else True
    others = local_minima(profile.at, origin, (-_MAX_LOG_THETA, top))
    maxima += [maximise(profile.start(x)) for x in others if x != origin or not is_origin_known]

    if maxima and link.name != "log":  # only then may the coefficients have several maxima
        best = min(maxima, key=lambda each: each.point.objective).point
        if (start := _without_slopes(best)) is not None:
            other = maximise(start)
            if other.converged and other.point.objective < (1 - 1e-9) * best.objective:
                maxima.append(other)

    found = min(maxima, key=lambda each: each.point.objective, default=None)
    if found is None or not is_overdispersed:  # then the Poisson limit is a local maximum too
        limit = poisson(_as_start(rough), is_separated=is_separated)
        objective = limit.deviance - 2 * profile.poisson_constant
        if found is None or found.point.objective >= objective - 1e-9 * abs(objective):
            return limit, math.inf, math.nan
    last = found.point
    if is_separated and (len(maxima) > 1 or not is_overdispersed or link.name != "log"):
        is_separated(last.iterate)  # its latest answer is the one that counts
    information = last.derivatives[1]
    se = information**-0.5 if information > 0 else math.nan
    return Optimum.at(last.iterate, found), last.theta, se


def _without_slopes(point: "_JointIterate") -> "_JointIterate | None":
    """A second start: the fit of the factors alone, if there are numeric columns too.

    One extreme count can dominate the slopes of the Poisson fit, from which the first start comes.
    """
    problem = point.iterate.problem
    design = problem.preview.design
    factors = np.flatnonzero(design.mark([s for s in design.subterms if not s.numbers]))
    if not 0 < len(factors) < design.n_columns:
        return None
    source = point.source.map(lambda rows: replace(rows, design=rows.design.select(factors)))
    coef = np.append(np.zeros(design.n_columns), point.coef[-1])
    try:
        coef[factors] = irls(source, problem.family, tolerance=1e-2).coef
    except DataError:
        return None
    start = replace(point, coef=coef)
    return start if math.isfinite(start.objective) else None


def _as_start(optimum: Optimum) -> Array | None:
    """None for a fit that did not converge: it may be stuck on the boundary of the range."""
    return optimum.coef if optimum.converged else None


@dataclass(frozen=True, eq=False)
class _ThetaProfile:
    """Rough fits at fixed values of log(theta), each started from the nearest one before it."""

    source: RowSource
    link: Link
    starts: dict[float, Array | None]

    @cached_property
    def poisson_constant(self) -> float:
        return self.source.total(Poisson(self.link).likelihood_constant)

    def at(self, log_theta: float) -> ProfilePoint:
        family = NegativeBinomial(self.link, theta=math.exp(log_theta))
        tolerance = 0.01 * math.sqrt(self.source.n_rows)
        found = irls(self.source, family, self._nearest(log_theta), tolerance=tolerance)
        self.starts[log_theta] = _as_start(found)
        constant = self.source.total(family.likelihood_constant)
        objective = found.deviance - 2 * constant
        return ProfilePoint.of(objective, found.deviance, constant, self.poisson_constant)

    def start(self, log_theta: float) -> "_JointIterate":
        """A point at which the model is defined, from which to search for theta too."""
        if (coef := self._nearest(log_theta)) is not None:
            point = _JointIterate(self.source, self.link, np.append(coef, log_theta))
            if math.isfinite(point.objective):
                return point
        problem = GLMProblem(self.source, NegativeBinomial(self.link, theta=math.exp(log_theta)))
        return _JointIterate(
            self.source, self.link, np.append(first_iterate(problem, None).coef, log_theta)
        )

    def _nearest(self, log_theta: float) -> Array | None:
        return self.starts[min(self.starts, key=lambda known: abs(known - log_theta))]


def _greatest_count(rows: Rows) -> list[float]:
    return [float(rows.response.max(initial=1))]


def _overdispersion(link: Link, coef: Array, rows: Rows) -> tuple[float, float]:
    """Twice the score for 1 / theta at zero, and what it is per unit of 1 / theta."""
    y = rows.response
    mu = link.mean(rows.linear_predictor(coef))
    return float(rows.weigh((y - mu) ** 2 - y).sum()), float(rows.weigh(mu) @ mu)


@dataclass(frozen=True, eq=False)
class _JointIterate:
    """The likelihood at some coefficients, followed by log(theta)."""

    source: RowSource
    link: Link
    coef: Array

    @cached_property
    def theta(self) -> float:
        return math.exp(min(max(self.coef[-1], -_MAX_LOG_THETA), _MAX_LOG_THETA))

    @cached_property
    def iterate(self) -> Iterate:
        family = NegativeBinomial(self.link, theta=self.theta)
        return GLMProblem(self.source, family).at(self.coef[:-1])

    @property
    def unit(self) -> float:
        return self.iterate.unit

    @cached_property
    def _sums(self) -> tuple[float, Array]:
        family = NegativeBinomial(self.link, theta=self.theta)
        coef = self.coef[:-1]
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

    @cached_property
    def _precision(self) -> float:
        """The root of the information in log(theta), raised to bound Newton's step."""
        score = self.theta * self.derivatives[0]
        information = self.theta**2 * self.derivatives[1]
        return math.sqrt(max(information - score, abs(score) / _MAX_STEP, 1e-100))

    @cached_property
    def step(self) -> Step:
        change, size, noise, _ = self.iterate.step
        effect, _, rounding = self.theta * self.derivatives / self._precision
        change = np.append(change, effect / self._precision)
        return Step(change, math.hypot(size, effect), noise + rounding)

    def newton_change(self) -> Array:
        return np.append(self.iterate.problem.newton_change(self.coef[:-1]), self.step.change[-1])

    def whitened(self, changes: Array) -> Array:
        return np.vstack((self.iterate.whitened(changes[:-1]), self._precision * changes[-1]))


def _derivatives(family: NegativeBinomial, coef: Array, rows: Rows) -> Array:
    special = scipy.special
    theta = family.theta
    counts, weights = frequency_table(rows)
    digammas = special.digamma(counts + theta)
    trigammas = special.zeta(2, theta) - special.zeta(2, counts + theta)  # quicker than polygamma
    mu = family.link.mean(rows.linear_predictor(coef))
    share = mu / (mu + theta)
    gap = (mu - rows.response) / (mu + theta)
    score = weights @ (digammas - special.digamma(theta))
    score += rows.weigh(gap - np.log1p(mu / theta)).sum()
    information = weights @ trigammas + rows.weigh(gap / (mu + theta) - share / theta).sum()
    return np.array([score, information, math.ulp(1.0) * (weights @ np.abs(digammas))])
