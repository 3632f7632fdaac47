"""Reduce the rows of a regression to a square root of `X'WX`, to full accuracy.

One pass of cross-products and a Cholesky factorisation suffice for most designs. Cross-products
square the condition number, so when the variance inflation factors are not small the pass is
repeated on columns that the factor so far makes nearly orthogonal, until they are well conditioned.
This is Cholesky QR with reorthogonalisation, and as stable as Householder's. Unlike his, it lets a
wide factor stay as integer codes (the `coded` columns), since only the other, `dense` columns are
transformed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.threaded import threaded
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
_MAX_VIF = 1e3  # variance inflation up to which cross-products keep 12 digits
_MAX_FACTOR_VIF = 1e6  # counts add up exactly, and a rare baseline alone inflates this much
_DATA_NOISE = 1e-15  # what rounding the data leaves of a combination of columns that is zero
_MAX_PASSES = 6


@dataclass(frozen=True, eq=False)
class Reduction:
    """The sufficient statistics: a factor of `X'WX`, and the response less its `centre`.

    `effects` are `Q'y`, as in R, and `squares` its sum of squares.
    `norms` are the columns' lengths. `direct` says that one pass was enough.
    """

    root: CholeskyFactor
    effects: Array
    squares: float
    centre: float
    norms: Array
    direct: bool


def reduce_rows(source: RowSource, summary: Moments | None = None) -> Reduction:
    """Reduce rows, with their weights but without their offset. Their moments may be known."""
    source = threaded(source)
    summary = summary or source.total(moments)
    design = (source if isinstance(source, Rows) else source.preview(1)).design  # spares a copy
    check_finite(summary.gram.trace())
    gram = summary.gram[:-1, :-1]
    products = summary.gram[-1, :-1]
    squares = summary.gram[-1, -1]
    centre = float(summary.shift[-1])
    shift = summary.shift[:-1]
    ones = summary.ones

    variation = gram.diagonal()
    spreads = lengths = np.sqrt(variation)
    if ones is not None:
        lengths = np.sqrt(np.abs(variation + shift * (2 * gram[ones] + shift * gram[ones, ones])))
    uncentred = _before_centring(design, lengths)
    floors = np.maximum(_UNRESOLVED * spreads, _floors(lengths, uncentred))
    grouped = design.grouped(source.n_rows)
    root = absorbing_cholesky(gram, floors, _widest_dummies(grouped))
    is_decided = root.kept
    if root.rank < len(gram):
        # Which of two aliased columns is dropped is a matter of formula order.
        if grouped and not root.follows_order(floors):
            root = CholeskyFactor.of(*cholesky(gram, floors))
        is_decided = root.kept | (lengths == 0)
        if summary.min_weight > 1e-9 * summary.total_weight:
            is_decided |= _aliased_dummies(design, root, spreads)

    vif = np.vecdot(root.inverse, root.inverse) * variation
    if np.count_nonzero(is_decided) == len(gram) and _is_well_conditioned(design, vif):
        effects = products.dot(root.inverse)
        if ones is not None:
            moved = shift.nonzero()[0] if grouped else slice(None)
            root.matrix[:, moved] += root.matrix[:, ones, None] * shift[moved]
            root.inverse[ones] -= shift[moved].dot(root.inverse[moved])
        return Reduction(root, effects, float(squares), centre, lengths, direct=True)

    coded = design.mark(grouped) & is_decided & (vif < 100 * _MAX_FACTOR_VIF)
    with blas_threads_for_pass(source.n_rows, int(np.count_nonzero(~coded))):
        root, effects = _reorthogonalise(source, gram, shift, centre, coded, lengths, uncentred)
    return Reduction(root, effects, float(squares), centre, lengths, direct=False)


def _before_centring(design: Design, lengths: Array) -> Array:
    """The lengths that the rounding errors in the columns are in proportion to."""
    for subterm in design.subterms:
        if subterm.coarseness != 1:
            lengths = lengths.copy()
            lengths[subterm.columns] *= subterm.coarseness
    return lengths


def _floors(lengths: Array, uncentred: Array) -> Array:
    """What rounding may leave of aliased columns: in the arithmetic here, or in the data."""
    floors = ALIASED * lengths
    return floors if uncentred is lengths else np.maximum(floors, 10 * _DATA_NOISE * uncentred)


def _widest_dummies(grouped: tuple[Subterm, ...]) -> IntArray:
    """The columns of the widest subterm of dummies."""
    dummies = [subterm.columns for subterm in grouped if subterm.factor[1].is_dummy]
    return max(dummies, key=len, default=np.zeros(0, int))


def _indicator_columns(design: Design) -> BoolArray:
    return design.mark([subterm for subterm in design.subterms if not subterm.numbers])


def _aliased_dummies(design: Design, root: CholeskyFactor, spreads: Array) -> BoolArray:
    """Skipped columns that are combinations of dummies alone, and so aliased exactly."""
    indicators = _indicator_columns(design)
    skipped = indicators & ~root.kept
    on_numbers = root.inverse[~indicators] @ root.matrix[:, skipped]
    skipped[skipped] = spreads[~indicators] @ np.abs(on_numbers) <= 1e-9 * spreads[skipped]
    return skipped


def _is_well_conditioned(design: Design, vif: Array) -> bool:
    # Rounding grows with the width on any route, so a wide design gains less by a second pass.
    limit = max(_MAX_VIF, 100.0 * design.n_columns)
    if np.maximum.reduce(vif, initial=0) <= limit:
        return True
    return bool((vif <= np.where(_indicator_columns(design), _MAX_FACTOR_VIF, limit)).all())


@dataclass(frozen=True, eq=False)
class _Preconditioner:
    """The coded columns as they are, then `[coded dense] @ transform` for the dense ones."""

    coded: IntArray
    dense: IntArray
    transform: Array
    scales: Array
    centre: float

    def cross_products(self, rows: Rows) -> Array:
        """Cross-products of the columns in this basis, and of the centred response."""
        fixed = rows.design.select(self.coded)
        first = len(self.coded)
        tables = [s.factor[1].spread(self.transform[s.columns]) for s in fixed.subterms]
        width = len(self.dense)
        transform = extended.split(self.transform[first:].T * self.scales, width, axis=1)

        def blocks() -> Iterator[tuple[slice, Array]]:
            for where, block in rows.design.select(self.dense).blocks(spare=1, width=8 * width):
                values = block[:-1]
                values *= 1 / self.scales[:, None]
                np.add(*extended.product(transform, extended.split(values, width)), out=values)
                for subterm, table in zip(fixed.subterms, tables, strict=True):
                    values += subterm.gather(where, table).T
                np.subtract(rows.response[where], self.centre, out=block[-1])
                yield where, block

        return accumulate(blocks(), first + np.arange(width + 1), fixed.subterms, rows.weights)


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
    coded = np.flatnonzero(fixed)
    dense = np.flatnonzero(~fixed)
    order = np.concatenate((coded, dense))
    first = len(coded)
    diagonal = _widest_dummies(design.select(coded).subterms)
    scales = extended.power_of_two(lengths[order])
    floors = _floors(lengths, uncentred)[order]
    transform = np.eye(len(order), len(dense), -first)
    transform[order == design.intercept] -= shift[dense]
    gram = gram[order].take(order, axis=1)
    products = np.zeros(0)

    for passes_left in reversed(range(_MAX_PASSES)):
        spreads = np.sqrt(gram.diagonal())
        noise = floors.copy()
        noise[first:] = np.maximum(
            noise[first:], _DATA_NOISE * uncentred[order] @ np.abs(transform)
        )
        root = absorbing_cholesky(gram, np.maximum(_UNRESOLVED * spreads, noise), diagonal)
        vif = np.einsum("ij,ij->i", root.inverse[first:], root.inverse[first:])
        resolved = np.where(
            root.kept[first:],
            vif * spreads[first:] ** 2 < _MAX_VIF,
            _UNRESOLVED * spreads[first:] <= noise[first:],
        )
        if len(products) and (resolved.all() or not passes_left):
            break
        step = _residualiser(root, first)
        transform = transform @ step[first:]
        transform[:first] += step[:first]
        preconditioner = _Preconditioner(coded, dense, transform, scales[first:], centre)
        gram = source.total(preconditioner.cross_products)
        products = gram[:-1, -1]
        gram = gram[:-1, :-1]

    back = np.argsort(order)
    effects = products @ root.inverse
    root = _back_transformed(root, transform, scales, back)
    if root.follows_order(noise[back]):
        return root, effects
    ordered, rotated = _in_order(root, effects, noise[back], uncentred)
    return (root, effects) if np.array_equal(ordered.kept, root.kept) else (ordered, rotated)


def _in_order(
    root: CholeskyFactor, effects: Array, floors: Array, lengths: Array
) -> tuple[CholeskyFactor, Array]:
    """The root and the effects when aliased columns are dropped in their own order.

    Taken in that order, a column may be left with only the noise of larger ones that cancelled.
    That shows in the inverse, and the factorisation is repeated without the column.
    """
    floors = floors.copy()
    while True:
        rotated, kept = triangularise(np.column_stack((root.matrix, effects)), floors)
        rotated = rotated[: kept.sum()]
        ordered = CholeskyFactor.of(rotated[:, :-1], kept)
        shares = _DATA_NOISE * lengths @ np.abs(ordered.inverse)
        noisy = np.flatnonzero(shares > 1)
        if not len(noisy):
            return ordered, rotated[:, -1]
        # A noisy column may only have inherited its noise from an earlier one.
        columns = np.flatnonzero(kept)[noisy]
        dependence = np.abs(ordered.inverse[np.ix_(columns, noisy)])
        inherited = (shares[noisy] / dependence.diagonal()) @ np.triu(dependence, 1)
        floors[columns[shares[noisy] - inherited > 1]] = np.inf


def _back_transformed(
    root: CholeskyFactor, transform: Array, scales: Array, back: IntArray
) -> CholeskyFactor:
    """The root of the design's own columns, from that of the coded and transformed ones."""
    matrix = root.matrix
    inverse = root.inverse
    first = len(transform) - transform.shape[1]
    target = matrix[:, first:].copy()
    own = target - matrix[:, :first] @ transform[:first]
    matrix[:, first:] = solve_transposed(transform[first:], own.T).T
    # The transform is as ill conditioned as the design, so the solution is refined once.
    leading, rest = extended.product(
        extended.split(matrix / scales, len(scales), axis=1),
        extended.split(transform * scales[:, None], len(scales), axis=0),
    )
    matrix[:, first:] += solve_transposed(transform[first:], (target - leading - rest).T).T
    transformed = transform @ inverse[first:]
    inverse[:first] += transformed[:first]
    inverse[first:] = transformed[first:]
    return CholeskyFactor(matrix.take(back, axis=1), inverse[back], root.kept[back])


def _residualiser(root: CholeskyFactor, first: int) -> Array:
    """The combinations that take from each dense column what the columns before it explain."""
    kept = root.kept[first:]
    coordinates = root.matrix[:, first:].copy()
    own_rows = root.rank - kept.sum() + np.arange(kept.sum())
    coordinates[own_rows, kept] = 0
    step = -root.inverse @ coordinates
    step[first:] += np.eye(len(kept))
    return step
