"""Linear hypotheses about a fitted model, from its root alone.

A hypothesis is a subspace of the effects. The effects' squared length in it is its sum of squares,
and its dimension is its degrees of freedom. Each function gives the coordinates of some `vectors`
(the effects, and perhaps a root of their covariance) in an orthonormal basis of that subspace.
"""

import math
from collections.abc import Sequence

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.linear.submodels import joined
from formulae.numerics.linear.triangular import (
    ALIASED,
    CholeskyFactor,
    norms,
    solve_transposed,
    triangularise,
)


def sequential(
    matrix: Array, groups: Sequence[IntArray], vectors: Array, tolerance: float = ALIASED
) -> list[Array]:
    """What each group of columns adds to those before it, and last what none of them spans."""
    columns = matrix[:, joined(groups)]
    rotated, kept = triangularise(np.hstack((columns, vectors)), tolerance * norms(columns))
    ranks = np.concatenate(([0], np.cumsum(kept)))
    ends = ranks[np.cumsum([len(group) for group in groups], dtype=int)]
    return np.split(rotated[:, len(kept) :], ends)


def beyond(columns: Array, vectors: Array) -> Array:
    """All that some columns do not span."""
    return sequential(columns, [np.arange(columns.shape[1])], vectors)[-1]


def adjusted(root: CholeskyFactor, columns: IntArray, later: IntArray, vectors: Array) -> Array:
    """What some columns add to all the others, bar `later` ones that are taken to be zero."""
    excluded = np.concatenate((later, columns))
    if root.kept.all():
        # A row of the inverse is orthogonal to every column but its own, so only a few are needed.
        groups = np.split(np.arange(len(excluded)), [len(later)])
        rest, own, _ = sequential(root.inverse[excluded].T, groups, vectors, tolerance=0)
    else:
        others = np.setdiff1d(np.arange(len(root.kept)), excluded)
        _, own, rest, _ = sequential(root.matrix, [others, columns, later], vectors)
    if vectors.shape[1] == 1 or not len(rest):
        return own
    # Under a sandwich the two sets of effects are correlated, so the later ones' being zero tells
    # something of these: test what is left of them, as car::Anova does.
    left: Array = own - np.linalg.lstsq(rest[:, 1:].T, own[:, 1:].T)[0].T @ rest
    return left


def constrained(inverse: Array, constraints: Array, vectors: Array) -> Array:
    """What a full-rank model loses if `constraints @ coef = 0`."""
    return sequential((constraints @ inverse).T, [np.arange(len(constraints))], vectors)[0]


def nested_steps(bases: Sequence[Array], vectors: Array) -> list[Array]:
    """What each of some nested orthonormal bases adds to the one before it."""
    ends = np.cumsum([basis.shape[1] for basis in bases])
    groups = np.split(np.arange(ends[-1]), ends[:-1])
    return sequential(np.hstack(bases), groups, vectors, tolerance=1e-5)[1:-1]


def involves(coordinates: Array) -> bool:
    """Whether a unit vector with these coordinates in a hypothesis has any part in it."""
    return bool(np.linalg.norm(coordinates) > 1e-7)


def wald(estimate: Array, cov_root: Array) -> float:
    """`estimate' (F F')⁻¹ estimate` for the covariance root F; NaN where that is singular."""
    triangle, kept = triangularise(cov_root.T, 1e-9 * norms(cov_root.T))
    if not kept.all():
        return math.nan
    whitened = solve_transposed(triangle[: len(kept)], estimate)
    return float(whitened @ whitened)
