"""The means of a reference grid's cells, and the weights of the contrasts among them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product
from math import lcm
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from formulae.arguments import check_choice
from formulae.core.estimates import Estimates, Inference
from formulae.design.frames.contrasts import labels as level_labels
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray

_CANCELLED = 1e-12  # a sum below this share of its terms' sizes is zero but for rounding
Contrasts = str | Mapping[str, Any]

_TRENDS = ("poly", "opoly")
_METHODS = ("pairwise", "consec", "eff", *_TRENDS)
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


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


def cell_labels(cells: pd.MultiIndex, sign: str = "-") -> Any:
    """Labels such as `cyl4 A`, fit to stand beside a sign. As in R, a number has its name."""
    words = [
        [x if isinstance(x, str) else f"{name}{x}" for x in cells.get_level_values(j)]
        for j, name in enumerate(cells.names)
    ]
    labels = (" ".join(parts) for parts in zip(*words, strict=True))
    return np.array([f"({x})" if sign and sign in x else x for x in labels], object)


def place_of(cell: Any, cells: pd.MultiIndex) -> int:
    """The place of a cell that is given by its level, a tuple or dict of levels, or its label."""
    if isinstance(cell, Mapping) and set(cell) == set(cells.names):
        cell = [cell[name] for name in cells.names]
    levels = tuple(cell) if isinstance(cell, tuple | list) else (cell,)
    spelt = [tuple(level_labels(own)) for own in cells]
    labels = cell_labels(cells, "").tolist()
    for wanted, known in ((levels, cells.tolist()), (levels, spelt), (cell, labels)):
        if wanted in known:
            return int(known.index(wanted))
    known = [repr(x if len(x) > 1 else x[0]) for x in cells.tolist()]
    raise ValueError(f"There is no mean for {cell!r}. Choose from {listing(known, 12, last='or')}.")


def pairs_among(cells: pd.MultiIndex, control: Any, reverse: bool) -> tuple[IntArray, IntArray]:
    """The first and second cell of each difference."""
    if control is None:
        return np.tril_indices(len(cells), -1) if reverse else np.triu_indices(len(cells), 1)
    place = place_of(control, cells)
    others = np.delete(np.arange(len(cells)), place)
    controls = np.full(len(others), place)
    return (controls, others) if reverse else (others, controls)


def weights_of(given: Contrasts, cells: pd.MultiIndex, sign: str) -> tuple[list[str], Array]:
    """The labels of some contrasts, and a row of weights for each."""
    if isinstance(given, str):
        check_choice("contrasts", given, _METHODS)
        return _by_method(given, cells, sign)
    if not (isinstance(given, Mapping) and given):
        raise TypeError(
            'Give each contrast a label, as in {"a - b": [1, -1, 0]}, or name a method.'
        )
    rows = np.zeros((len(given), len(cells)))
    for row, (label, own) in zip(rows, given.items(), strict=True):
        if isinstance(own, Mapping | pd.Series):
            np.add.at(
                row, [place_of(cell, cells) for cell, _ in own.items()], [x for _, x in own.items()]
            )
        elif np.shape(own) == row.shape:
            row[:] = own
        else:
            raise ValueError(
                f"The contrast {label!r} needs {len(cells)} weights, for "
                f"{listing(cell_labels(cells, ''), 12)}, or a dict of weights by level."
            )
        if not (np.isfinite(row).all() and row.any()):
            raise ValueError(f"The weights of {label!r} must be finite, and not all zero.")
    return list(map(str, given)), rows


def interaction_weights(
    given: Mapping[str, Contrasts], cells: pd.MultiIndex, sign: str
) -> tuple[dict[str, Any], Array]:
    """The products of each factor's contrasts, the first varying fastest, and their labels."""
    names = [str(name) for name in reversed(cells.names)]
    if set(given) != set(names):
        raise ValueError(
            f"interaction= needs contrasts for each of {listing(names)}, and no other."
        )
    labels = []
    factors = []
    size = 1
    for name in names:
        j = cells.names.index(name)
        places, codes = pd.factorize(np.asarray(cells.codes[j]))
        level: Any = [cells.levels[j]]
        own, weights = weights_of(
            given[name], pd.MultiIndex(level, [codes.tolist()], names=[name]), sign
        )
        labels.append(own)
        factors.append(weights[:, places])
        size *= len(codes)
    if size != len(cells):
        raise ValueError("An interaction needs crossed factors. Put the outer factor in by=.")
    weights = reduce(lambda a, b: (a[:, None] * b).reshape(-1, len(cells)), factors)
    columns = np.array(list(product(*labels)), object).reshape(-1, len(names)).T
    return dict(zip(names[::-1], columns[::-1], strict=True)), weights


def trend_notes(methods: Mapping[str, Any], cells: pd.MultiIndex) -> list[str]:
    """The order in which each factor's trend takes its levels, unless it takes their numbers."""
    notes = []
    for name, method in methods.items():
        levels = cells.levels[cells.names.index(name)]
        if method == "poly" or (method == "opoly" and not is_numeric_dtype(levels)):
            order = listing(levels.sort_values() if is_numeric_dtype(levels) else levels, 12)
            notes.append(f"Trends take {name} as equally spaced, in the order {order}.")
    return notes


def _by_method(method: str, cells: pd.MultiIndex, sign: str) -> tuple[list[str], Array]:
    each = np.eye(len(cells))
    if method == "eff":
        return list(cell_labels(cells, "") + " effect"), each - 1 / len(cells)
    if method == "pairwise":
        first, second = pairs_among(cells, None, reverse=False)
    elif cells.nlevels > 1:
        raise ValueError(f'"{method}" follows one factor. Use by=, or interaction="{method}".')
    else:
        levels = cells.get_level_values(0)
        is_numeric = is_numeric_dtype(levels)
        order = np.argsort(levels if is_numeric else cells.codes[0])
        if method in _TRENDS:
            scores = levels if is_numeric and method == "opoly" else np.argsort(order)
            weights = _polynomials(list(scores), whole=method == "poly")
            return list(_DEGREES[: len(weights)]), weights
        first = order[1:]
        second = order[:-1]
    labels = cell_labels(cells, sign)
    return list(labels[first] + f" {sign} " + labels[second]), each[first] - each[second]


def _polynomials(scores: list[Any], *, whole: bool) -> Array:
    """Orthogonal polynomials by exact arithmetic, as the least `whole` numbers or of length 1."""
    x = np.array([Fraction(float(score)) for score in scores])
    found = [x**0]
    rows = []
    for _ in _DEGREES[: len(x) - 1]:
        raised = found[-1] * x
        found.append(raised - sum(own * (own @ raised) / (own @ own) for own in found[-2:]))
        row = found[-1] / np.abs(found[-1]).max()
        size = lcm(*(each.denominator for each in row)) if whole else float(row @ row) ** -0.5
        rows.append(row * size)
    return np.array(rows, float).reshape(-1, len(x))
