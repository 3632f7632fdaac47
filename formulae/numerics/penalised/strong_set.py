"""The few of very many columns that may soon matter, so that a solver can ignore the others.

As in the strong rules of Tibshirani and others (2012), these are the columns with the steepest
slopes. The guess can be wrong, so what is found on a shortlist is checked against all columns.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from formulae.numerics.arrays import Array, IntArray, Selection
from formulae.numerics.penalised.active_set import Penalty
from formulae.numerics.penalised.hessian import Hessian, WeightedRows
from formulae.numerics.penalised.training_sets import QuadraticLoss

_SPARE = 110  # columns on a shortlist besides those in the model


@dataclass(frozen=True, eq=False)
class StrongSet:
    """Some `columns`, or a slice for all, and their own `curvature`."""

    columns: Selection
    curvature: Hessian

    @classmethod
    def draw(
        cls, curvature: Hessian, coef: Array, slope: Array, units: Array, l1_ratio: float
    ) -> Self:
        """The columns in a model, and those where its `slope` is steepest."""
        count = np.count_nonzero(coef) + _SPARE
        if not isinstance(curvature, WeightedRows) or l1_ratio == 0:
            return cls(slice(None), curvature)
        if count > min(len(coef) / 2, 3 * len(curvature.weights)):
            return cls(slice(None), curvature)
        pressure = np.where(coef != 0, np.inf, np.abs(slope) * units)
        pressure[0] = np.inf
        columns = np.sort(np.argpartition(pressure, -count)[-count:])
        return cls(columns, curvature.gram(columns))

    @property
    def is_everything(self) -> bool:
        """Whether no column is left out."""
        return isinstance(self.columns, slice)

    def overlooks(self, slope: Array, size: float, unit: Penalty) -> bool:
        """Whether a column that is left out would enter at this slope and size of a penalty."""
        if self.is_everything:
            return False
        would_enter = (np.abs(slope) > size * unit.lasso) & (unit.units > 0)
        would_enter[self.columns] = False
        return bool(would_enter.any())

    def audit(
        self, whole: QuadraticLoss, coefs: Array, sizes: Array, unit: Penalty
    ) -> tuple[IntArray, Array]:
        """Which of the solutions at some `sizes` of a penalty overlook a column; the last's slope.

        Between the two ends the path is nearly straight. By Cauchy and Schwarz a slope strays from
        its own straight line by at most the column's length times that of the fitted values' bend,
        which clears most columns without a look at them.
        """
        rows = whole.curvature
        assert isinstance(rows, WeightedRows)
        fitted = coefs @ rows.columns[self.columns]
        first, last = (whole.linear - rows.columns @ (rows.weights * fitted[j]) for j in (0, -1))
        along = (sizes - sizes[0]) / ((sizes[-1] - sizes[0]) or 1)
        bends = fitted - fitted[0] - np.outer(along, fitted[-1] - fitted[0])
        room = np.minimum(sizes[0] * unit.lasso - abs(first), sizes[-1] * unit.lasso - abs(last))
        doubtful = room < np.sqrt(rows.diagonal * (bends**2 @ rows.weights).max())
        doubtful[self.columns] = False
        suspects = np.flatnonzero(doubtful & (unit.units > 0))
        slopes = whole.linear[suspects] - (rows.weights * fitted) @ rows.columns[suspects].T
        breaches = abs(slopes) > np.outer(sizes, unit.lasso[suspects])
        return np.flatnonzero(breaches.any(axis=1)), last
