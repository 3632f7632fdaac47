"""Separation: a direction in which the likelihood rises for ever (Albert and Anderson, 1984).

Along it some rows are fitted ever better, as a probability tends to 0 or 1 or a count's mean to 0,
while all other rows stay as they are. Nearly perfect fitted values only raise the suspicion.
Separation is reported when such a direction has been found and checked on every row, so a strong
predictor alone raises no alarm.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.working import Iterate, mean_response
from formulae.numerics.likelihood.newton import NewtonIterate
from formulae.numerics.linear.reduction import Reduction, reduce_rows
from formulae.numerics.linear.triangular import norms

PERFECT = 1e-6  # the deviance below which a row is suspected
_MAX_ROUNDS = 10
# The means that a finite linear predictor reaches with a finite deviance and a finite slope.
_EDGES = {
    ("binomial", "identity"): (0.0, 1.0),
    ("binomial", "log"): (1.0,),
    ("poisson", "identity"): (0.0,),
    ("poisson", "sqrt"): (0.0,),
    ("negativebinomial", "identity"): (0.0,),
    ("negativebinomial", "sqrt"): (0.0,),
    ("inverse_gaussian", "inverse"): (math.inf,),
}


@dataclass(frozen=True, eq=False)
class Separation:
    """How many rows are fitted perfectly, and which coefficients the other rows leave open.

    The product of `direction` with a row exceeds 1 in size only if that row's prediction rests on
    what is left open.
    """

    n_rows: int
    unbounded: BoolArray
    direction: Array


@dataclass
class SeparationCheck:
    """A `is_separated` for a descent, which keeps the separation that `look` has found."""

    look: Callable[[Any], Separation | None]
    found: Separation | None = None

    def __call__(self, point: Any) -> bool:
        self.found = self.look(point)
        return self.found is not None


def perfect_deviance(point: NewtonIterate) -> float:
    """The deviance below which a row is suspected; higher where rounding ends a descent early."""
    return max(PERFECT * point.unit**2, (300 * point.step.noise) ** 2)


def separation_at(iterate: Iterate) -> Separation | None:
    """The separation that an almost converged IRLS is running along, if any."""
    problem = iterate.problem
    floor = perfect_deviance(iterate)
    if not problem.family.is_discrete or iterate.moments.least_weight > 10 * floor:
        return None
    # Newton's step carries a separated row about as far as it did the time before.
    if iterate.reduction.root.kept.all() and not problem.source.total(
        partial(_count_stirred, iterate.step.change)
    ):
        return None
    suspects = problem.source.map(partial(_suspects, problem.family, iterate.coef, floor))
    return find_separation(suspects, (iterate.step.change, iterate.coef))


def is_on_edge(source: RowSource, family: Family, coef: Array) -> bool:
    """Whether a mean has reached an end of its range, as it can under the identity link."""
    if (ends := _EDGES.get((family.distribution, family.link.name))) is None:
        return False
    terms = np.abs(source.preview(256).design.dense()) @ np.abs(coef)
    rounding = 1e3 * math.ulp(1.0) * terms.max(initial=0)  # of a linear predictor
    margin = 1e-12 * mean_response(source)
    return bool(
        source.total(partial(_count_on_edge, family, coef, np.array(ends), margin, rounding))
    )


def _count_on_edge(
    family: Family, coef: Array, ends: Array, margin: float, rounding: float, rows: Rows
) -> int:
    eta = rows.linear_predictor(coef)[:, None]
    with np.errstate(all="ignore"):
        is_inside = np.abs(family.link.mean(eta) - ends) > margin
    is_inside &= np.abs(eta - family.link.predictor(ends)) > rounding
    return int(np.count_nonzero(~is_inside))


def _count_stirred(change: Array, rows: Rows) -> int:
    return int(np.count_nonzero(np.abs(rows.design @ change) > 1e-4))


def _suspects(family: Family, coef: Array, floor: float, rows: Rows) -> Rows:
    with np.errstate(all="ignore"):
        deviance = rows.weigh(family.working(rows.response, rows.linear_predictor(coef)).deviance)
        sides = np.zeros(rows.n_rows)
        near = np.flatnonzero(deviance < floor)
        limits = family.link.predictor(rows.response[near])
    sides[near] = np.where(np.isinf(limits), np.sign(limits), 0)
    used = np.ones(rows.n_rows) if rows.weights is None else np.sign(rows.weights)
    return replace(rows, response=sides * used, weights=used, offset=None)


def find_separation(suspects: RowSource, guesses: Sequence[Array]) -> Separation | None:
    """Look near some guesses for a direction that moves suspects their way, and no other row.

    A row's response is the sign of its way, or 0 if it is no suspect. Its weight is 1, or 0 for
    a row that does not count.
    """
    whole = None
    for _ in range(_MAX_ROUNDS):
        if not (count := suspects.total(lambda rows: np.count_nonzero(rows.response))):
            return None
        rest = reduce_rows(suspects.map(_without_suspects)).root
        if rest.kept.all():
            return None
        whole = whole or reduce_rows(suspects)
        free = np.flatnonzero(whole.root.kept & ~rest.kept)
        if not len(free):
            return None
        basis = rest.null_vectors(free)
        directions = basis @ np.column_stack(guesses)[free]
        directions = _in_units_of_noise(directions, whole, suspects.n_rows)
        moved = suspects.total(partial(_count_moved, directions))
        if moved.max() == count:
            # What a column alone contributes does not depend on the other columns' origins.
            alone = np.abs(basis) / np.maximum(norms(whole.root.inverse.T), 1e-300)[:, None]
            shares = alone / norms(whole.root.matrix @ basis)
            is_large = np.abs(basis) * whole.norms[:, None] > 1e-3 * whole.norms @ np.abs(basis)
            unbounded = np.asarray(((shares > 1e-7) | is_large).any(axis=1))
            open_ways = _in_units_of_noise(basis * unbounded[:, None], whole, suspects.n_rows)
            generic = np.random.default_rng(0).uniform(0.1, 0.2, len(free))
            return Separation(int(count), unbounded, open_ways @ generic)
        suspects = suspects.map(partial(_acquit, directions[:, moved.argmax()]))
    return None


def _in_units_of_noise(directions: Array, whole: Reduction, n_rows: int) -> Array:
    """Columns of coefficients, scaled so that rounding leaves under 1 of a product with a row."""
    terms = whole.norms @ np.abs(directions)
    # Terms that cancel, as a column far from zero and the intercept do, cost only the last digits.
    noise = np.clip(1e-6 * norms(whole.root.matrix @ directions), 1e-14 * terms, 1e-9 * terms)
    return directions * math.sqrt(n_rows) / np.maximum(noise, 1e-100)


def _without_suspects(rows: Rows) -> Rows:
    return replace(rows, weights=rows.weigh(1 - np.abs(rows.response)))


def _count_moved(directions: Array, rows: Rows) -> Array:
    moved: Array = ((rows.design @ directions) * rows.response[:, None] > 1).sum(axis=0)
    return moved


def _acquit(direction: Array, rows: Rows) -> Rows:
    return replace(rows, response=rows.response * ((rows.design @ direction) * rows.response > 1))
