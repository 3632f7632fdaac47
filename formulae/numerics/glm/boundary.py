"""Where a GLM has no maximum inside its range: separation, and means on the boundary."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.working import Iterate, mean_response
from formulae.numerics.likelihood.separation import Separation, find_separation, perfect_deviance

# The means that a finite linear predictor reaches with a finite deviance and a finite slope.
_BOUNDARIES = {
    ("binomial", "identity"): (0.0, 1.0),
    ("binomial", "log"): (1.0,),
    ("poisson", "identity"): (0.0,),
    ("poisson", "sqrt"): (0.0,),
    ("negativebinomial", "identity"): (0.0,),
    ("negativebinomial", "sqrt"): (0.0,),
    ("inverse_gaussian", "inverse"): (math.inf,),
}


def separation_at(iterate: Iterate) -> Separation | None:
    """The separation along which an almost converged IRLS diverges, if any."""
    problem = iterate.problem
    floor = perfect_deviance(iterate)
    if not problem.family.is_discrete or iterate.moments.min_weight > 10 * floor:
        return None
    # Newton's step carries a separated row about as far as it did the time before.
    if iterate.reduction.root.kept.all() and not problem.source.total(
        partial(_count_changed, iterate.step.change)
    ):
        return None
    candidates = problem.source.map(partial(_candidates, problem.family, iterate.coef, floor))
    return find_separation(candidates, (iterate.step.change, iterate.coef))


def has_boundary(family: Family) -> bool:
    """Whether a finite linear predictor can take a mean to the end of its range."""
    return (family.distribution, family.link.name) in _BOUNDARIES


def is_on_boundary(source: RowSource, family: Family, coef: Array) -> bool:
    """Whether a mean is on the boundary of its range, as it can under the identity link."""
    if (ends := _BOUNDARIES.get((family.distribution, family.link.name))) is None:
        return False
    terms = np.abs(source.preview(256).design.dense()) @ np.abs(coef)
    rounding = 1e3 * math.ulp(1.0) * terms.max(initial=0)  # of a linear predictor
    margin = 1e-12 * mean_response(source)
    return bool(
        source.total(partial(_count_on_boundary, family, coef, np.array(ends), margin, rounding))
    )


def _count_on_boundary(
    family: Family, coef: Array, ends: Array, margin: float, rounding: float, rows: Rows
) -> int:
    eta = rows.linear_predictor(coef)[:, None]
    with np.errstate(all="ignore"):
        is_inside = np.abs(family.link.mean(eta) - ends) > margin
    is_inside &= np.abs(eta - family.link.predictor(ends)) > rounding
    return int(np.count_nonzero(~is_inside))


def _count_changed(change: Array, rows: Rows) -> int:
    return int(np.count_nonzero(np.abs(rows.design @ change) > 1e-4))


def _candidates(family: Family, coef: Array, floor: float, rows: Rows) -> Rows:
    with np.errstate(all="ignore"):
        deviance = rows.weigh(family.working(rows.response, rows.linear_predictor(coef)).deviance)
        sides = np.zeros(rows.n_rows)
        near = np.flatnonzero(deviance < floor)
        limits = family.link.predictor(rows.response[near])
    sides[near] = np.where(np.isinf(limits), np.sign(limits), 0)
    used = np.ones(rows.n_rows) if rows.weights is None else np.sign(rows.weights)
    return replace(rows, response=sides * used, weights=used, offset=None)
