"""Reduce the rows of a regression to a square root of `X'WX`, with all the digits that there are.

One pass of cross-products and a Cholesky factorisation suffice for most designs. Cross-products
square the condition number, so when the variance inflation factors are not small the pass is
repeated on columns that the factor so far makes nearly orthogonal, until they are well
conditioned. This is Cholesky QR with reorthogonalisation, and as stable as Householder's. Unlike
his, it lets a wide factor stay *anchored* as codes while the *loose* columns move around it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import Design, Strip
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear import extended
from formulae.numerics.linear.gram import Moments, accumulate, check_finite, moments
from formulae.numerics.linear.triangular import (
    ALIASED,
    CholeskyFactor,
    absorbing_cholesky,
    cholesky,
    solve_transposed,
    triangularise,
)
from formulae.numerics.threads import blas_threads_for_pass

_UNRESOLVED = 3e-6  # cross-products cannot tell a pivot below this share of the norm from zero
_INFLATION = 1e3  # variance inflation up to which cross-products keep 12 digits
_FACTOR_INFLATION = 1e6  # counts add up exactly, and a rare baseline alone inflates this much
_DATA_NOISE = 1e-15  # what rounding the data leaves of a combination of columns that is zero
_MAX_PASSES = 6


@dataclass(frozen=True, eq=False)
class Reduction:
    """What is left of the rows: a root of `X'WX`, and the response less its `centre`.

    `effects` are the response's coordinates in the root's basis, and `squares` its sum of squares.
    `norms` are the columns' lengths. `direct` says that one pass was enough.
    """

    root: CholeskyFactor
    effects: Array
    squares: float
    centre: float
    norms: Array
    direct: bool


def reduce_rows(
    source: RowSource, summary: Moments | None = None, coarseness: Array | None = None
) -> Reduction:
    """Reduce rows, with their weights but without their offset. Their moments may be known.

    `coarseness` multiplies the rounding error that each column is taken to have.
    """
    summary = summary or source.total(moments)
    design = source.preview(1).design
    check_finite(summary.gram.trace())
    gram = summary.gram[:-1, :-1]
    products = summary.gram[-1, :-1]
    squares = summary.gram[-1, -1]
    centre = float(summary.shift[-1])
    shift = summary.shift[:-1]
    ones = summary.ones

    variations = gram.diagonal()
    spreads = lengths = np.sqrt(variations)
    if ones is not None:
        lengths = np.sqrt(np.abs(variations + shift * (2 * gram[ones] + shift * gram[ones, ones])))
    uncentred = lengths if coarseness is None else lengths * coarseness
    floors = np.maximum(_UNRESOLVED * spreads, _floors(lengths, uncentred))
    grouped = design.grouped(source.n_rows)
    root = absorbing_cholesky(gram, floors, _widest(grouped))
    settled = root.kept
    if root.rank < len(gram):
        # Which of two aliased columns gives way is a matter of formula order.
        if grouped and not root.follows_order(floors):
            root = CholeskyFactor.of(*cholesky(gram, floors))
        settled = root.kept | (lengths == 0)
        if summary.least_weight > 1e-9 * summary.total_weight:
            settled |= _aliased_dummies(design, root, spreads)

    inflation = np.vecdot(root.inverse, root.inverse) * variations
    if np.count_nonzero(settled) == len(gram) and _is_mild(design, inflation):
        effects = products.dot(root.inverse)
        if ones is not None:
            moved = shift.nonzero()[0] if grouped else slice(None)
            root.matrix[:, moved] += root.matrix[:, ones, None] * shift[moved]
            root.inverse[ones] -= shift[moved].dot(root.inverse[moved])
        return Reduction(root, effects, float(squares), centre, lengths, direct=True)

    anchored = design.mark(grouped) & settled & (inflation < 100 * _FACTOR_INFLATION)
    with blas_threads_for_pass(source.n_rows, int(np.count_nonzero(~anchored))):
        root, effects = _reorthogonalise(source, gram, shift, centre, anchored, lengths, uncentred)
    return Reduction(root, effects, float(squares), centre, lengths, direct=False)


def _floors(lengths: Array, uncentred: Array) -> Array:
    """What rounding may leave of aliased columns: in the arithmetic here, or in the data."""
    floors = ALIASED * lengths
    return floors if uncentred is lengths else np.maximum(floors, 10 * _DATA_NOISE * uncentred)


def _widest(grouped: tuple[Strip, ...]) -> IntArray:
    """The most columns that come from one strip of dummies."""
    dummies = [strip.columns for strip in grouped if strip.factor[1].is_dummy]
    return max(dummies, key=len, default=np.zeros(0, int))


def _indicator_columns(design: Design) -> BoolArray:
    return design.mark([strip for strip in design.strips if not strip.numbers])


def _aliased_dummies(design: Design, root: CholeskyFactor, spreads: Array) -> BoolArray:
    """Skipped columns that are combinations of dummies alone, and so aliased exactly."""
    indicators = _indicator_columns(design)
    skipped = indicators & ~root.kept
    on_numbers = root.inverse[~indicators] @ root.matrix[:, skipped]
    skipped[skipped] = spreads[~indicators] @ np.abs(on_numbers) <= 1e-9 * spreads[skipped]
    return skipped


def _is_mild(design: Design, inflation: Array) -> bool:
    # Rounding grows with the width on any route, so a wide design gains less by a second pass.
    limit = max(_INFLATION, 100.0 * design.n_columns)
    if np.maximum.reduce(inflation, initial=0) <= limit:
        return True
    return bool((inflation <= np.where(_indicator_columns(design), _FACTOR_INFLATION, limit)).all())


@dataclass(frozen=True, eq=False)
class _Basis:
    """The anchored columns as they are, then `[anchored loose] @ mixture` for the loose ones."""

    anchored: IntArray
    loose: IntArray
    mixture: Array
    scales: Array
    centre: float

    def cross_products(self, rows: Rows) -> Array:
        """Cross-products of the columns in this basis, and of the centred response."""
        fixed = rows.design.select(self.anchored)
        first = len(self.anchored)
        tables = [s.factor[1].spread(self.mixture[s.columns]) for s in fixed.strips]
        width = len(self.loose)
        mixture = extended.split(self.mixture[first:].T * self.scales, width, axis=1)

        def blocks() -> Iterator[tuple[slice, Array]]:
            for where, block in rows.design.select(self.loose).blocks(spare=1, width=8 * width):
                values = block[:-1]
                values *= 1 / self.scales[:, None]
                np.add(*extended.product(mixture, extended.split(values, width)), out=values)
                for strip, table in zip(fixed.strips, tables, strict=True):
                    values += strip.gather(where, table).T
                np.subtract(rows.response[where], self.centre, out=block[-1])
                yield where, block

        return accumulate(blocks(), first + np.arange(width + 1), fixed.strips, rows.weights)


def _reorthogonalise(
    source: RowSource,
    gram: Array,
    shift: Array,
    centre: float,
    fixed: BoolArray,
    lengths: Array,
    uncentred: Array,
) -> tuple[CholeskyFactor, Array]:
    """The root and the effects, starting from the shifted cross-products."""
    design = source.preview(1).design
    anchored = np.flatnonzero(fixed)
    loose = np.flatnonzero(~fixed)
    order = np.concatenate((anchored, loose))
    first = len(anchored)
    diagonal = _widest(design.select(anchored).strips)
    scales = extended.power_of_two(lengths[order])
    floors = _floors(lengths, uncentred)[order]
    mixture = np.eye(len(order), len(loose), -first)
    mixture[order == design.intercept] -= shift[loose]
    gram = gram[order].take(order, axis=1)
    products = np.zeros(0)

    for passes_left in reversed(range(_MAX_PASSES)):
        spreads = np.sqrt(gram.diagonal())
        noise = floors.copy()
        noise[first:] = np.maximum(noise[first:], _DATA_NOISE * uncentred[order] @ np.abs(mixture))
        root = absorbing_cholesky(gram, np.maximum(_UNRESOLVED * spreads, noise), diagonal)
        inflation = np.einsum("ij,ij->i", root.inverse[first:], root.inverse[first:])
        resolved = np.where(
            root.kept[first:],
            inflation * spreads[first:] ** 2 < _INFLATION,
            _UNRESOLVED * spreads[first:] <= noise[first:],
        )
        if len(products) and (resolved.all() or not passes_left):
            break
        step = _residualiser(root, first)
        mixture = mixture @ step[first:]
        mixture[:first] += step[:first]
        gram = source.total(_Basis(anchored, loose, mixture, scales[first:], centre).cross_products)
        products = gram[:-1, -1]
        gram = gram[:-1, :-1]

    back = np.argsort(order)
    effects = products @ root.inverse
    root = _unmixed(root, mixture, scales, back)
    if root.follows_order(noise[back]):
        return root, effects
    ordered, rotated = _in_order(root, effects, noise[back], uncentred)
    return (root, effects) if np.array_equal(ordered.kept, root.kept) else (ordered, rotated)


def _in_order(
    root: CholeskyFactor, effects: Array, floors: Array, lengths: Array
) -> tuple[CholeskyFactor, Array]:
    """The root and the effects when aliased columns give way in their own order.

    Taken in that order, a column may be left with only the noise of larger ones that cancelled.
    That shows in the inverse, and the factorisation is repeated without the column.
    """
    floors = floors.copy()
    while True:
        rotated, kept = triangularise(np.column_stack((root.matrix, effects)), floors)
        rotated = rotated[: kept.sum()]
        ordered = CholeskyFactor.of(rotated[:, :-1], kept)
        shares = _DATA_NOISE * lengths @ np.abs(ordered.inverse)
        suspects = np.flatnonzero(shares > 1)
        if not len(suspects):
            return ordered, rotated[:, -1]
        # A suspect may only have inherited its noise from an earlier one.
        columns = np.flatnonzero(kept)[suspects]
        leaning = np.abs(ordered.inverse[np.ix_(columns, suspects)])
        inherited = (shares[suspects] / leaning.diagonal()) @ np.triu(leaning, 1)
        floors[columns[shares[suspects] - inherited > 1]] = np.inf


def _unmixed(root: CholeskyFactor, mixture: Array, scales: Array, back: IntArray) -> CholeskyFactor:
    """The root of the design's own columns, from that of the anchored and the mixed ones."""
    matrix = root.matrix
    inverse = root.inverse
    first = len(mixture) - mixture.shape[1]
    target = matrix[:, first:].copy()
    own = target - matrix[:, :first] @ mixture[:first]
    matrix[:, first:] = solve_transposed(mixture[first:], own.T).T
    # The mixture is as ill conditioned as the design, so this solution needs a step of refinement.
    leading, rest = extended.product(
        extended.split(matrix / scales, len(scales), axis=1),
        extended.split(mixture * scales[:, None], len(scales), axis=0),
    )
    matrix[:, first:] += solve_transposed(mixture[first:], (target - leading - rest).T).T
    mixed = mixture @ inverse[first:]
    inverse[:first] += mixed[:first]
    inverse[first:] = mixed[first:]
    return CholeskyFactor(matrix.take(back, axis=1), inverse[back], root.kept[back])


def _residualiser(root: CholeskyFactor, first: int) -> Array:
    """The combinations that take from each loose column what the columns before it explain."""
    kept = root.kept[first:]
    coordinates = root.matrix[:, first:].copy()
    own_rows = root.rank - kept.sum() + np.arange(kept.sum())
    coordinates[own_rows, kept] = 0
    step = -root.inverse @ coordinates
    step[first:] += np.eye(len(kept))
    return step
