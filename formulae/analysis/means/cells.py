"""The means of a reference grid's cells, and the combinations of them that are compared."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from formulae.core.estimates import Estimates, Inference
from formulae.numerics.arrays import Array, IntArray

_CANCELLED = 1e-12  # a sum below this share of its terms' sizes is zero but for rounding


@dataclass(frozen=True, eq=False)
class Cells:
    """Means, with their derivatives in the coefficients of some `estimates`.

    The first `n_by` levels of the `index` name the families within which they are compared. Its
    codes follow the order of each factor's levels, which its rows need not. Slopes are per unit of
    a column with this `spread`.
    """

    index: pd.MultiIndex
    n_by: int
    values: Array
    jacobian: Array
    estimates: Estimates
    spread: float = 1.0

    @cached_property
    def _undetermined(self) -> Array:
        """A combination of the means is estimable if that of these is at most 1 in size."""
        direction = self.estimates.null_direction
        if direction is None:
            return np.zeros(len(self.values))
        return self.jacobian @ direction * self.spread

    @cached_property
    def means(self) -> Inference:
        """The inference on each mean."""
        values = np.where(np.abs(self._undetermined) > 1, np.nan, self.values)
        return self.estimates.delta(values, self.jacobian)

    def classes_last(self) -> Self:
        """These cells with the first level of the index, the class, varying fastest."""
        order = np.arange(len(self.index)).reshape(len(self.index.levels[0]), -1).T.ravel()
        index = self.index.reorder_levels([*range(1, self.index.nlevels), 0])[order]
        return replace(self, index=index, values=self.values[order], jacobian=self.jacobian[order])

    def families(self) -> list[IntArray]:
        """The cells of each combination of the `by` levels, which stand together."""
        changes = np.diff(np.array(self.index.codes[: self.n_by], ndmin=2)).any(axis=0)
        return np.split(np.arange(len(self.index)), np.flatnonzero(changes) + 1)

    def differences(self, family: IntArray, i: IntArray, j: IntArray) -> tuple[Array, Array]:
        """Some cells of a family less some others, and the standard errors."""
        values = self.values[family]
        difference = values[i] - values[j]
        if (undetermined := self._undetermined[family]).any():
            difference[np.abs(undetermined[i] - undetermined[j]) > 1] = np.nan
        # What the cells share is taken out first: it may have no error, or would cancel digits.
        jacobian = self.jacobian[family]
        shared = jacobian[np.argsort(self.means.se[family])[len(family) // 4]]
        root = self.estimates.root_of(jacobian - shared)
        products = root @ root.T
        own = products.diagonal()
        se = np.sqrt(np.maximum(own[i] + own[j] - 2 * products[i, j], 0))
        se[np.isnan(difference)] = np.nan
        # Two cells may lack an error for the same reason, which their difference is free of.
        if not (lacking := np.isnan(own)).any():
            return difference, se
        unknown = np.flatnonzero(lacking[i] & lacking[j] & ~np.isnan(difference))
        for some in np.array_split(unknown, len(family)) if len(unknown) else ():
            contrasts = jacobian[i[some]] - jacobian[j[some]]
            se[some] = self.estimates.delta(difference[some], contrasts).se
        return difference, se

    def df_of_differences(self, family: IntArray, i: IntArray, j: IntArray) -> Array:
        """The degrees of freedom of the same differences, where each contrast has its own."""
        jacobian = self.jacobian[family]
        batches = np.array_split(np.arange(len(i)), 1 + len(i) // len(family))
        contrasts = (jacobian[i[some]] - jacobian[j[some]] for some in batches)
        return np.concatenate([self.estimates.df_for(each) for each in contrasts])

    def combined(self, family: IntArray, weights: Array) -> tuple[Array, Array]:
        """Combinations of a family's cells, and their derivatives."""
        values = self.values[family]
        is_absent = weights[:, np.isnan(values)].any(axis=1)
        is_absent |= np.abs(weights @ self._undetermined[family]) > 1
        sums = np.where(is_absent, np.nan, _product(weights, np.nan_to_num(values)))
        return sums, _product(weights, self.jacobian[family])

    @cached_property
    def compared(self) -> pd.MultiIndex:
        """The levels of the factors that are compared, in the order that they were named."""
        own = range(self.index.nlevels - 1, self.n_by - 1, -1)
        levels: Any = [self.index.levels[j] for j in own]
        codes: Any = [self.index.codes[j] for j in own]
        return pd.MultiIndex(levels, codes, names=[self.index.names[j] for j in own])

    def labelled(self, places: IntArray, labels: dict[str, Any]) -> "pd.Index[Any]":
        """Columns of labels, after the `by` levels of some cells."""
        columns = [self.index.get_level_values(j)[places] for j in range(self.n_by)]
        columns += [pd.Index(own, name=name) for name, own in labels.items()]
        return pd.MultiIndex.from_arrays(columns) if len(columns) > 1 else columns[0]


def _product(weights: Array, values: Array) -> Array:
    """A matrix product in which what cancels is exactly zero."""
    product = weights @ values
    return np.where(np.abs(product) < _CANCELLED * np.abs(weights) @ np.abs(values), 0, product)
