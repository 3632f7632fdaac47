"""A GLM with absorbed factors: each scoring step is least squares on the within transformation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from formulae.errors import DataError
from formulae.numerics.absorbed.identification import Identification
from formulae.numerics.absorbed.system import TOLERANCE
from formulae.numerics.absorbed.within import Within, partial_out
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.absorbed import add_effects
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family, NegativeBinomial
from formulae.numerics.glm.links import Link
from formulae.numerics.glm.negative_binomial import negative_binomial
from formulae.numerics.glm.working import WorkingRows, damped, mean_response, working_at
from formulae.numerics.likelihood.newton import Descent, Step, descend
from formulae.numerics.threads import blas_threads_for_pass

_LEAST_DRIFT = 1e-2  # of a linear predictor that is on its way to infinity
_STILL = 1e-5  # the share of that by which the other rows may move
_SHORT_STEP = 2e-4  # in standard errors
_MAX_INFLATION = 15  # of a standard error, by the other columns and the factors
_THETA_TOLERANCE = 1e-8  # in standard errors
_EXTREME = 1e4  # times the deviance, for the sum of squared Pearson residuals
_ROUNDING = 1e-7  # in a length that comes from a difference of squares
_SATURATED = 1e-6  # a working weight


def limits_of(family: Family) -> tuple[float, ...]:
    """The responses that a mean reaches only as its linear predictor goes to infinity."""
    ends = np.array(family.mean_range if family.is_discrete else (), float)
    with np.errstate(all="ignore"):
        return tuple(ends[np.isfinite(ends) & np.isinf(family.link.predictor(ends))].tolist())


@dataclass(frozen=True, eq=False)
class AbsorbedIterate:
    """A GLM at `coef`, which holds the design's coefficients and then the effects."""

    rows: Rows
    family: Family
    coef: Array

    @cached_property
    def working(self) -> WorkingRows:
        """The working residuals and weights."""
        eta = _product(self.rows, self.coef)
        if self.rows.offset is not None:
            eta += self.rows.offset
        return working_at(self.family, self.rows, eta)

    @cached_property
    def within(self) -> Within:
        """Those, with the factors partialled out."""
        # A solve is accurate to a share of the residuals' length, which one row must not blow up.
        working = self.working
        is_extreme = self.family.is_discrete and working.pearson > _EXTREME * working.deviance
        return _partialled(damped(working) if is_extreme else working, _SHORT_STEP * self.unit)

    @property
    def objective(self) -> float:
        """The deviance."""
        return self.working.deviance

    @property
    def unit(self) -> float:
        """Roughly the size of a step of one standard error."""
        least = 0.1 * math.sqrt(self.rows.total_weight / self.rows.n_rows)
        least *= min(1, math.sqrt(abs(mean_response(self.rows)))) * self.family.is_discrete
        return max(math.sqrt(max(self.objective, 0) / self.rows.n_rows), least)

    @cached_property
    def step(self) -> Step:
        """The scoring step."""
        _check_saturation(self)
        change = _fitted_coefficients(self.within)
        size = _gain(self.within)
        largest = math.inf
        if not self.within.is_rough:
            moves = _product(self.rows, change)
            size = math.sqrt(self.working.weigh(moves) @ moves)
            largest = float(np.abs(moves).max()) if limits_of(self.family) else math.inf
        p = self.rows.design.n_columns
        spread = self.within.spreads[:p] + np.abs(self.within.sweep.centres[:p]) * self._root_weight
        extent = spread @ np.abs(self.coef[:p]) + self._root_weight * np.abs(self.coef[p:]).mean()
        noise = 8 * math.ulp(1.0) * extent + 10 * TOLERANCE * self.within.spreads[-1]
        return Step(change, size, float(noise), largest)

    @property
    def estimate(self) -> tuple[Array, Array]:
        """The coefficients and the effects after the step, with any aliased coefficient at zero."""
        coef, effects = np.split(self.coef + self.step.change, [self.rows.design.n_columns])
        solution = self.within.solution
        if coef[~solution.root.kept].any():  # a rough solve did not see that it was aliased
            idle = solution.dependencies() @ coef[~solution.root.kept]
            return coef - idle, effects + self.within.effects_of(np.append(idle, 0))
        return coef, effects

    @property
    def _root_weight(self) -> float:
        return math.sqrt(self.within.weight)

    def whitened(self, changes: Array) -> Array:
        """Columns of changes as changes of the weighted linear predictor."""
        roots = np.sqrt(self.working.weigh(np.ones(self.rows.n_rows)))
        return np.column_stack([roots * _product(self.rows, change) for change in changes.T])


class SeparationError(DataError):
    """The likelihood has no maximum until the `separated` rows, predicted perfectly, are gone.

    The search can then go on from its `point`.
    """

    def __init__(self, point: AbsorbedIterate, separated: BoolArray) -> None:
        super().__init__("Some rows are predicted perfectly, so an estimate is infinite.")
        self.separated = separated
        self.point = point


def _check_drift(point: AbsorbedIterate) -> bool:
    """A step proves separation if it takes some rows towards their responses and moves no other."""
    if _LEAST_DRIFT < point.step.weight_change < math.inf:
        rows = point.rows
        moves = _product(rows, point.step.change) * (rows.weigh(np.ones(rows.n_rows)) > 0)
        sides = sum((rows.response == x) * (1 if x else -1) for x in limits_of(point.family))
        outward = moves * sides
        drift = outward.max()
        if drift > _LEAST_DRIFT and (np.abs(moves) - outward).max() < _STILL * drift:
            raise SeparationError(point, outward > 100 * _STILL * drift)
    return False


def _check_saturation(point: AbsorbedIterate) -> None:
    """Rows that drift quickly lose their weight before the others settle, and before such a step.

    They are separated if they are at their limits, and the other rows do not hold them there.
    """
    rows = point.rows
    if not (limits := limits_of(point.family)):
        return
    mean = mean_response(rows)
    least = rows.weigh(np.full(rows.n_rows, _SATURATED * min(mean, 1 + mean / 1e3)))
    is_saturated = np.asarray(point.working.weights) < least
    is_saturated[is_saturated] = np.isin(rows.response[is_saturated], limits)
    if not is_saturated.any():
        return
    if is_saturated.all():
        raise SeparationError(point, is_saturated)
    others = rows.take(np.flatnonzero(~is_saturated))
    direction = partial_out(others).null_direction
    p = rows.design.n_columns
    effects = Identification.of(others, point.coef[p:], direction).null_direction
    doubt = _product(rows, np.append(np.zeros(p) if direction is None else direction, effects))
    if (is_free := is_saturated & (np.abs(doubt) > 1)).any():
        raise SeparationError(point, is_free)


def absorbed_irls(
    rows: Rows,
    family: Family,
    max_iterations: int,
    tick: Callable[[], None] | None = None,
    start: AbsorbedIterate | None = None,
) -> Descent[AbsorbedIterate]:
    """Minimise the deviance. Raises `SeparationError` if it has no minimum.

    A `start` on other rows is used if it has the same columns and none is aliased.
    """
    first, kept = _first_iterate(rows, family)
    if kept.all():
        if start is not None and len(start.coef) == len(first.coef):
            first = replace(first, coef=start.coef)
        return _descend(first, max_iterations, tick)
    # Aliased columns stay out, since weights that vanish would make them hard to recognise.
    is_free = np.append(kept, np.ones(len(first.coef) - len(kept), bool))
    fewer = replace(rows, design=rows.design.select(np.flatnonzero(kept)))
    descent = _descend(AbsorbedIterate(fewer, family, first.coef[is_free]), max_iterations, tick)
    coef = np.zeros(len(is_free))
    coef[is_free] = descent.point.coef
    return replace(descent, point=replace(first, coef=coef))


def _descend(
    first: AbsorbedIterate, max_iterations: int, tick: Callable[[], None] | None
) -> Descent[AbsorbedIterate]:
    with blas_threads_for_pass(first.rows.n_rows, first.rows.design.n_columns):
        return descend(
            partial(AbsorbedIterate, first.rows, first.family),
            first,
            is_newton=first.family.is_canonical,
            max_iterations=max_iterations,
            is_separated=_check_drift,
            tick=tick,
        )


def with_estimated_theta(
    poisson: Descent[AbsorbedIterate], link: Link, max_iterations: int
) -> tuple[Descent[AbsorbedIterate], float, float]:
    """The negative binomial fit, its theta and that one's error, starting from Poisson's fit.

    The means and theta are orthogonal, so maximising over each in turn settles quickly.
    """
    descent = poisson
    rows = poisson.point.rows
    previous = math.inf
    for _ in range(max_iterations):
        eta = _product(rows, descent.point.coef) + (0 if rows.offset is None else rows.offset)
        _, theta, se = negative_binomial(with_only_constant(replace(rows, offset=eta)), link)
        if math.isinf(theta):
            return poisson, theta, se
        if abs(theta - previous) <= _THETA_TOLERANCE * se or not descent.converged:
            return descent, previous, se
        family = NegativeBinomial(link, theta=theta)
        descent = _descend(replace(descent.point, family=family), max_iterations, None)
        previous = theta
    return replace(descent, converged=False), theta, se


def with_only_constant(rows: Rows) -> Rows:
    """The rows with a column of ones in place of their design and absorbed factors."""
    design = Design.ones(rows.n_rows)
    return replace(rows, design=design, absorbed=())


def _first_iterate(rows: Rows, family: Family) -> tuple[AbsorbedIterate, BoolArray]:
    """A start, and which columns are not aliased.

    It is a step from means between the responses and their levels' means, or else one mean for all.
    """
    widest = max(rows.absorbed, key=lambda factor: factor.n_levels)
    mean = mean_response(rows)
    with np.errstate(all="ignore"):
        by_level = widest.sums(rows.weights, rows.response) / widest.sums(rows.weights)
        near = 0.25 * rows.response + 0.749 * by_level.take(widest.codes) + 0.001 * mean
        for mu in (near, np.full(rows.n_rows, mean)):
            eta = family.link.predictor(mu)
            working = working_at(family, rows, eta.copy())
            if not math.isfinite(working.deviance):
                continue
            target = eta + working.response if mu is near else eta
            within = _partialled(replace(working, response=target, offset=rows.offset), 0)
            first = AbsorbedIterate(rows, family, _fitted_coefficients(within))
            if math.isfinite(first.objective):
                return first, within.solution.root.kept
    raise DataError(
        f"No effects were found that keep every mean in the range of the {family.name} family "
        f"under the {family.link.name} link. Use another link."
    )


def _partialled(working: Rows, short: float) -> Within:
    """By a rough solve, unless the step may be `short` and so the last, or a column aliased."""
    found = partial_out(working, rough=True)
    if not found.is_rough:
        return found
    is_enough = (
        _gain(found) > max(short, _ROUNDING * found.spreads[-1])
        and found.inflation < _MAX_INFLATION
    )
    return found if is_enough else partial_out(working)


def _gain(within: Within) -> float:
    """The length of what the columns and the factors explain of the response, if that is much."""
    return math.sqrt(max(within.spreads[-1] ** 2 - within.solution.rss, 0))


def _fitted_coefficients(within: Within) -> Array:
    coef = within.solution.coef
    return np.concatenate((coef, within.effects_of(np.append(-coef, 1))))


def _product(rows: Rows, coef: Array) -> Array:
    p = rows.design.n_columns
    return add_effects(rows.design @ coef[:p], rows.absorbed, coef[p:])
