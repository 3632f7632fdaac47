"""A start for IRLS on few rows, where a safeguarded iteration costs far more than its arithmetic.

These are bare Newton steps on the dense design, given up at the first sign of trouble. They only
suggest coefficients: rank, convergence and covariance are all settled by the loop that follows.
"""

import math

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import Family
from formulae.numerics.rows import Rows

_MOST_STEPS = 12
_LEAST_PIVOT = 1e-5  # of a column's length; below it the normal equations have few digits left


def head_start(
    rows: Rows, family: Family, coef: Array | None, most_steps: int
) -> tuple[Array | None, int]:
    """Better coefficients than those given, or than none, and the number of steps to them."""
    design, y, solve = rows.design.dense(), rows.response, scipy.linalg.lapack.dposv
    prior = 1.0 if rows.weights is None else rows.weights
    columns = design.T * prior
    best, least = (coef, 0), math.inf
    with np.errstate(all="ignore"):
        for steps in range(min(most_steps, _MOST_STEPS)):
            if coef is None:
                eta = family.link.predictor(family.start(y, prior))
                _, weights, resid = family.working(y, eta)
                resid += eta if rows.offset is None else eta - rows.offset
            else:
                eta = design @ coef if rows.offset is None else design @ coef + rows.offset
                deviances, weights, resid = family.working(y, eta)
                if not (deviance := np.add.reduce(rows.weigh(deviances))) < least:
                    break
                best, least = (coef, steps), deviance
            weighted = columns * weights
            gram, score = weighted @ design, weighted @ resid
            factor, change, failure = solve(gram, score)
            is_first = steps == 0
            if failure or (is_first and not _is_clear(factor, gram)):
                break
            coef = change if coef is None else coef + change
            if not is_first and change @ score < 1e-12 * least:
                return coef, steps + 1
    return best


def _is_clear(factor: Array, gram: Array) -> bool:
    return bool((factor.diagonal() ** 2 > _LEAST_PIVOT**2 * gram.diagonal()).all())
