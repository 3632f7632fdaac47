"""Complete and quasi-complete separation: no finite MLE exists (Albert and Anderson, 1984).

Along some direction the likelihood rises without end: some rows are fitted ever better, as a
probability tends to 0 or 1 or a count's mean to 0, while all other rows stay as they are. Rows with
nearly perfect fitted values are only candidates. Separation is reported when such a direction has
been found and checked on every row, so a strong predictor alone raises no alarm.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.likelihood.newton import NewtonIterate
from formulae.numerics.linear.reduction import Reduction, reduce_rows
from formulae.numerics.linear.triangular import norms

PERFECT = 1e-6  # the deviance below which a row is a candidate
_MAX_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Separation:
    """How many rows are fitted perfectly, and which coefficients the other rows do not identify.

    The product of `direction` with a row exceeds 1 in size only if that row's prediction depends on
    what is not identified.
    """

    n_rows: int
    unbounded: BoolArray
    direction: Array
    nobs: int = 0  # the observations that those rows stand for


@dataclass
class SeparationCheck:
    """The `is_separated` callback of `descend`, which keeps what `find` has found."""

    find: Callable[[Any], Separation | None]
    found: Separation | None = None

    def __call__(self, point: Any) -> bool:
        self.found = self.find(point)
        return self.found is not None


def perfect_deviance(point: NewtonIterate) -> float:
    """The deviance below which a row is a candidate; higher where rounding ends a fit early."""
    return max(PERFECT * point.unit**2, (300 * point.step.noise) ** 2)


def find_separation(candidates: RowSource, guesses: Sequence[Array]) -> Separation | None:
    """Look near some guesses for a direction that improves the candidates and moves no other row.

    A row's response is the sign of the change that improves it, or 0 if it is no candidate. Its
    weight is 1, or 0 for a row that does not count.
    """
    whole = None
    for _ in range(_MAX_ROUNDS):
        if not (count := candidates.total(lambda rows: np.count_nonzero(rows.response))):
            return None
        rest = reduce_rows(candidates.map(_without_candidates)).root
        if rest.kept.all():
            return None
        whole = whole or reduce_rows(candidates)
        free = np.flatnonzero(whole.root.kept & ~rest.kept)
        if not len(free):
            return None
        basis = rest.null_vectors(free)
        directions = basis @ np.column_stack(guesses)[free]
        directions = _in_units_of_noise(directions, whole, candidates.n_rows)
        moved = candidates.total(partial(_count_moved, directions))
        if moved.max() == count:
            # What a column alone contributes does not depend on the other columns' origins.
            alone = np.abs(basis) / np.maximum(norms(whole.root.inverse.T), 1e-300)[:, None]
            shares = alone / norms(whole.root.matrix @ basis)
            is_large = np.abs(basis) * whole.norms[:, None] > 1e-3 * whole.norms @ np.abs(basis)
            unbounded = np.asarray(((shares > 1e-7) | is_large).any(axis=1))
            unidentified = _in_units_of_noise(basis * unbounded[:, None], whole, candidates.n_rows)
            draws = np.random.default_rng(0).uniform(0.1, 0.2, len(free))
            nobs = candidates.total(lambda rows: int(rows.repeat(rows.response != 0).sum()))
            return Separation(int(count), unbounded, unidentified @ draws, nobs)
        candidates = candidates.map(partial(_keep_moved, directions[:, moved.argmax()]))
    return None


def _in_units_of_noise(directions: Array, whole: Reduction, n_rows: int) -> Array:
    """Columns of coefficients, scaled so that rounding leaves under 1 of a product with a row."""
    terms = whole.norms @ np.abs(directions)
    # Terms that cancel, as a column far from zero and the intercept do, cost only the last digits.
    noise = np.clip(1e-6 * norms(whole.root.matrix @ directions), 1e-14 * terms, 1e-9 * terms)
    return directions * math.sqrt(n_rows) / np.maximum(noise, 1e-100)


def _without_candidates(rows: Rows) -> Rows:
    return replace(rows, weights=rows.weigh(1 - np.abs(rows.response)))


def _count_moved(directions: Array, rows: Rows) -> Array:
    moved: Array = ((rows.design @ directions) * rows.response[:, None] > 1).sum(axis=0)
    return moved


def _keep_moved(direction: Array, rows: Rows) -> Rows:
    return replace(rows, response=rows.response * ((rows.design @ direction) * rows.response > 1))
