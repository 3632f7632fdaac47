"""The few of very many columns that may soon matter, so that a solver can ignore the others.

As in the strong rules of Tibshirani and others (2012), these are the columns with the largest
scores. The guess can be wrong, so what is found on a strong set is checked against all columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.penalised.active_set import Penalty, minimise
from formulae.numerics.penalised.hessian import Hessian, WeightedRows
from formulae.numerics.penalised.training_sets import QuadraticLoss
from formulae.numerics.threads import on_each


@dataclass(frozen=True, eq=False)
class StrongSets:
    """A row of `columns` for each training set, or None for all, and their own `hessians`."""

    columns: IntArray | None
    hessians: Sequence[Hessian]

    @classmethod
    def screen(
        cls, hessians: Sequence[Hessian], coefs: Array, slopes: Array, unit: Penalty, spare: int
    ) -> Self:
        """The columns in each model, and at least `spare` more where its slope is steepest."""
        wide = [hessian for hessian in hessians if isinstance(hessian, WeightedRows)]
        if not wide or not unit.lasso.any():
            return cls(None, hessians)
        is_kept = (coefs != 0) | wide[0].is_free
        count = is_kept.sum(axis=1).max() + spare
        if count > min(coefs.shape[1] / 2, 3 * wide[0].weights.size):
            return cls(None, hessians)
        violations = np.where(is_kept, np.inf, np.abs(slopes) * unit.units)
        columns = np.sort(np.argpartition(violations, -count)[:, -count:])
        n_values = columns.size * wide[0].weights.size
        grams = on_each(lambda each: wide[each].gram(columns[each]), range(len(wide)), n_values)
        return cls(columns, grams)

    @cached_property
    def places(self) -> Any:
        """The index of the strong sets, in an array with a row for each training set."""
        return (
            ... if self.columns is None else (np.arange(len(self.columns))[:, None], self.columns)
        )

    def violate_kkt(self, slopes: Array, size: float, unit: Penalty) -> bool:
        """Whether a column that is left out would enter at these scores and this penalty."""
        if self.columns is None:
            return False
        would_enter = (np.abs(slopes) > size * unit.lasso) & (unit.units > 0)
        would_enter[self.places] = False
        return bool(would_enter.any())


def mend_path(
    own: QuadraticLoss, columns: IntArray, path: Array, sizes: Array, unit: Penalty
) -> Array:
    """Solve again where a `path` on some columns breaks the KKT conditions; give its last score.

    Between the two ends the path is nearly straight. By Cauchy-Schwarz, a score departs from
    its own straight line by at most the column's length times that of the fitted values'
    departure, which clears most columns without a look at them.
    """
    rows = own.hessian
    assert isinstance(rows, WeightedRows)
    fitted = path[:, columns] @ rows.columns[columns]
    first, last = (own.linear - rows.columns @ (rows.weights * fitted[j]) for j in (0, -1))
    along = (sizes - sizes[0]) / ((sizes[-1] - sizes[0]) or 1)
    deviations = fitted - fitted[0] - np.outer(along, fitted[-1] - fitted[0])
    room = np.minimum(sizes[0] * unit.lasso - abs(first), sizes[-1] * unit.lasso - abs(last))
    doubtful = room < np.sqrt(rows.diagonal * (deviations**2 @ rows.weights).max())
    doubtful[columns] = False
    candidates = np.flatnonzero(doubtful & (unit.units > 0))
    slopes = own.linear[candidates] - (rows.weights * fitted) @ rows.columns[candidates].T
    violations = abs(slopes) > np.outer(sizes, unit.lasso[candidates])
    for j in np.flatnonzero(violations.any(axis=1)):
        path[j] = minimise(rows, own.linear, unit * sizes[j], path[j])
    return np.asarray(last)
