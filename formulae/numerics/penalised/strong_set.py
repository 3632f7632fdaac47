"""The few of very many columns that may soon matter, so that a solver can ignore the others.

As in the strong rules of Tibshirani and others (2012), these are the columns with the largest
scores. The guess can be wrong, so what is found on a strong set is checked against all columns.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from formulae.numerics.arrays import Array, IntArray, Selection
from formulae.numerics.penalised.active_set import Penalty
from formulae.numerics.penalised.hessian import Hessian, WeightedRows
from formulae.numerics.penalised.training_sets import QuadraticLoss

_EXTRA_COLUMNS = 110  # columns on a strong set besides those in the model


@dataclass(frozen=True, eq=False)
class StrongSet:
    """Some `columns`, or a slice for all, and their own `hessian`."""

    columns: Selection
    hessian: Hessian

    @classmethod
    def screen(
        cls, hessian: Hessian, coef: Array, slope: Array, units: Array, l1_ratio: float
    ) -> Self:
        """The columns in a model, and those where its `slope` is steepest."""
        count = np.count_nonzero(coef) + _EXTRA_COLUMNS
        if not isinstance(hessian, WeightedRows) or l1_ratio == 0:
            return cls(slice(None), hessian)
        if count > min(len(coef) / 2, 3 * hessian.weights.size):
            return cls(slice(None), hessian)
        violation = np.where(coef != 0, np.inf, np.abs(slope) * units)
        violation[hessian.is_free] = np.inf
        columns = np.sort(np.argpartition(violation, -count)[-count:])
        return cls(columns, hessian.gram(columns))

    @property
    def is_everything(self) -> bool:
        """Whether no column is left out."""
        return isinstance(self.columns, slice)

    def violates_kkt(self, slope: Array, size: float, unit: Penalty) -> bool:
        """Whether a column that is left out would enter at this score and penalty."""
        if self.is_everything:
            return False
        would_enter = (np.abs(slope) > size * unit.lasso) & (unit.units > 0)
        would_enter[self.columns] = False
        return bool(would_enter.any())

    def kkt_violations(
        self, whole: QuadraticLoss, coefs: Array, sizes: Array, unit: Penalty
    ) -> tuple[IntArray, Array]:
        """Which solutions, at some `sizes` of a penalty, break the KKT conditions; the last score.

        Between the two ends the path is nearly straight. By Cauchy-Schwarz, a score departs from
        its own straight line by at most the column's length times that of the fitted values'
        departure, which clears most columns without a look at them.
        """
        rows = whole.hessian
        assert isinstance(rows, WeightedRows)
        fitted = coefs @ rows.columns[self.columns]
        first, last = (whole.linear - rows.columns @ (rows.weights * fitted[j]) for j in (0, -1))
        along = (sizes - sizes[0]) / ((sizes[-1] - sizes[0]) or 1)
        deviations = fitted - fitted[0] - np.outer(along, fitted[-1] - fitted[0])
        room = np.minimum(sizes[0] * unit.lasso - abs(first), sizes[-1] * unit.lasso - abs(last))
        doubtful = room < np.sqrt(rows.diagonal * (deviations**2 @ rows.weights).max())
        doubtful[self.columns] = False
        candidates = np.flatnonzero(doubtful & (unit.units > 0))
        slopes = whole.linear[candidates] - (rows.weights * fitted) @ rows.columns[candidates].T
        violations = abs(slopes) > np.outer(sizes, unit.lasso[candidates])
        return np.flatnonzero(violations.any(axis=1)), last
