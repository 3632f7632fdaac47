"""Weighted least squares on rows that stream past in blocks."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulae.numerics import extended
from formulae.numerics.arrays import Array
from formulae.numerics.reduction import reduce_rows
from formulae.numerics.rows import Rows, RowSource
from formulae.numerics.triangular import Root

_CANCELLATION = 1e-3  # an RSS below this share of the squares is not found by subtraction
_MOST_REFINEMENTS = 4


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares fit. Any model on these columns can be solved from it, without the rows.

    For all b, the weighted sum of squared residuals is `rss + |effects - root.matrix @ b|²`.
    Aliased columns have a `coef` of zero. `rss` is exactly zero when it is only rounding noise.
    `norms` are the weighted lengths of the columns.
    """

    coef: Array
    root: Root
    effects: Array
    rss: float
    norms: Array

    def null_direction(self, total_weight: float) -> Array | None:
        """A vector whose product with a row exceeds 1 only if that row cannot be estimated.

        It is a generic combination of the dependencies among the columns, in units of the noise
        that rounding leaves in each. None at full rank.
        """
        aliased = np.flatnonzero(~self.root.kept)
        if not len(aliased):
            return None
        dependencies = -self.root.inverse @ self.root.matrix[:, aliased]
        dependencies[aliased, np.arange(len(aliased))] = 1
        noise = 1e-8 * self.norms @ np.abs(dependencies) / math.sqrt(total_weight)
        generic = np.random.default_rng(0).uniform(1, 2, len(aliased))
        return dependencies @ (generic / np.maximum(noise, 1e-100))


def least_squares(source: RowSource) -> Solution:
    """Regress the response, less any offset, on the design."""
    first = source.preview(1)
    source = source if first.offset is None else source.map(_without_offset)
    reduction = reduce_rows(source)
    root, effects, norms = reduction.root, reduction.effects, reduction.norms
    coef = root.inverse @ effects
    rss = reduction.squares - float(effects @ effects)
    if (ones := first.design.intercept) is not None:
        coef[ones] += reduction.centre
        effects = effects + reduction.centre * root.matrix[:, ones]

    if not reduction.direct or rss <= _CANCELLATION * reduction.squares:
        for _ in range(_MOST_REFINEMENTS):
            parts, squares = source.total(partial(_precise_gradient, coef=coef, norms=norms))
            remainder = extended.exact_sum(parts) @ root.inverse
            step, rss = root.inverse @ remainder, squares - float(remainder @ remainder)
            coef = coef + step
            if (np.abs(step) <= 1e-8 * np.abs(coef)).all():
                break
    if rss <= (2 * math.ulp(1.0) * float(norms @ np.abs(coef))) ** 2 or root.rank >= source.n_rows:
        rss = 0.0
    return Solution(coef, root, effects, rss, norms)


def constant_direction(source: RowSource, root: Root) -> Array | None:
    """The coordinates of a column of ones in the root's basis, if the design spans it."""
    if (ones := source.preview(1).design.intercept) is not None:
        return root.matrix[:, ones]
    sums = source.total(lambda rows: rows.design.transpose_times(rows.weigh(np.ones(rows.n_rows))))
    coordinates = sums @ root.inverse
    coef = root.inverse @ coordinates
    misses = source.total(lambda rows: np.count_nonzero(np.abs(rows.design @ coef - 1) > 1e-9))
    return None if misses else coordinates


def _without_offset(rows: Rows) -> Rows:
    assert rows.offset is not None
    return replace(rows, response=rows.response - rows.offset, offset=None)


def _precise_gradient(rows: Rows, coef: Array, norms: Array) -> tuple[list[Array], float]:
    """Two parts that add up to `X'Wr`, and `r'Wr`, with the cancellation in them made harmless."""
    columns, dense, grouped = rows.design.parts
    scales = extended.power_of_two(norms[columns])
    tables = [strip.factor[1].spread(coef[strip.columns]) for strip in grouped]
    weighted, squares, sums = np.empty(rows.n_rows), 0.0, [np.zeros(len(columns))]
    for where, block in dense.blocks(width=4 * len(columns)):
        block *= 1 / scales[:, None]
        terms = max(block.shape)
        values = extended.split(block, terms)
        fitted, rest = extended.product(extended.split(coef[columns] * scales, terms), values)
        response = rows.response[where]
        for strip, table in zip(grouped, tables, strict=True):
            response = response - strip.gather(where, table)
        resid, error = extended.two_sum(response, -fitted)
        resid, error = extended.two_sum(resid, error - rest)
        weights = 1.0 if rows.weights is None else rows.weights[where]
        weighted[where] = resid * weights
        squares += float(weighted[where] @ resid)
        sums += extended.product(values, extended.split(weighted[where], terms))
        sums.append(block @ (error * weights))
    leading, (gradient, rest) = extended.exact_sum(sums), np.zeros((2, len(coef)))
    gradient[columns], rest[columns] = scales * [leading, extended.exact_sum([*sums, -leading])]
    for strip in grouped:
        gradient[strip.columns] = strip.sums(weighted)
    return [gradient, rest], squares
