"""New rows at the average of a factor's levels, in place of a level that the fit has not seen.

Each level counts equally, as in a marginal mean. Rows are grouped by which of their factors are
unseen. In a group, each such factor has a single cell, whose coding is the mean of the levels'
codings, so interactions follow and the cost does not grow with the combinations of levels.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.bases.smooths import Smooth
from formulae.design.frames.values import Value
from formulae.design.observations import Observations
from formulae.design.terms.layout import Layout, Piece
from formulae.design.terms.variables import UNSEEN, Variable
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Coding


def by_unseen_factors(
    layouts: Sequence[Layout],
    variables: Mapping[str, Variable],
    found: Observations,
    compute: Callable[[Observations], Any],
) -> Any:
    """Compute an array, or a dict of them, on each group of rows with the same unseen factors."""
    factors = (label for label, variable in variables.items() if variable.levels is not None)
    unseen = {x: marked for x in factors if (marked := found.values[x] == UNSEEN).any()}
    if not unseen:
        return compute(found)
    groups = pd.DataFrame(unseen).groupby(list(unseen)).indices.values()
    results = []
    for rows in map(np.asarray, groups):
        part = found.take(rows)
        labels = tuple(compress(unseen, (marked[rows[0]] for marked in unseen.values())))
        values = {**part.values, **dict.fromkeys(labels, np.zeros(len(rows), np.int32))}
        design, *further = (
            replace(own, pieces=tuple(_averaged(x, labels) for x in own.pieces)).design(
                values, len(rows)
            )
            for own in layouts
        )
        averaged = replace(part.rows, design=design, equations=tuple(further))
        results.append(compute(replace(part, values=values, rows=averaged, averaged=labels)))
    return _joined(results, np.argsort(np.concatenate(list(groups))))


def _averaged(piece: Piece, labels: tuple[str, ...]) -> Piece:
    def mean_of(coding: Coding) -> Coding:
        return Coding(1, coding.fold(np.full(coding.n_cells, 1 / coding.n_cells))[None])

    factors = ((x, mean_of(coding) if x.label in labels else coding) for x, coding in piece.factors)
    return replace(piece, factors=tuple(factors))


def _joined(results: list[Any], order: IntArray) -> Any:
    if isinstance(results[0], dict):
        return {name: _joined([each[name] for each in results], order) for name in results[0]}
    is_labels = isinstance(results[0], pd.Categorical)
    return (pd.api.types.union_categoricals if is_labels else np.concatenate)(results)[order]


@dataclass(frozen=True)
class _AveragingSmooth:
    """A smooth by a factor, in which an unseen level has an equal share of each level's curve."""

    smooth: Smooth
    by: Variable

    def apply(self, *columns: Array, by: Value) -> Array:
        count = len(self.by.levels or ())
        basis = self.smooth.apply(*columns, by=by)
        unseen = self.by.encode(by) == UNSEEN
        basis[unseen] = np.tile(self.smooth.basis(*columns)[unseen] / count, count)
        return basis


def averaging_smooths(learned: Mapping[str, Any]) -> dict[str, Any]:
    """Replacements for the smooths by a factor, whose levels lie within their own columns."""
    smooths = {text: x for text, x in learned.items() if isinstance(x, Smooth)}
    return {text: _AveragingSmooth(x, x.by) for text, x in smooths.items() if x.by and x.levels}
