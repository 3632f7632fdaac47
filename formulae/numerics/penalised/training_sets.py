"""The rows of a penalised fit, seen as training sets: all of them, then all but each fold.

Solvers work on columns that are shifted by a rough mean but never scaled: each training set has its
own standard deviations, and these go into its penalty instead. A set's cross-products are then
those of all rows less those of one fold, and a single pass serves every set.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeAlias

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.rows import Rows, RowSource, merge
from formulae.numerics.data.sampling import concatenate
from formulae.numerics.data.threaded import threaded
from formulae.numerics.linear.gram import check_finite, cross_products, rough_means
from formulae.numerics.linear.triangular import ALIASED
from formulae.numerics.penalised.active_set import Scaling
from formulae.numerics.penalised.hessian import Gram, Hessian, Kernel, WeightedRows
from formulae.numerics.penalised.row_blocks import RowBlock, row_blocks
from formulae.numerics.threads import on_each

NO_FOLD = -1  # what the set of all rows leaves out
_CONSTANT = 1e-12  # a variance below this share of the mean square is rounding noise
_FEW_VALUES = 250_000  # a design this small stays in the cache, and is not worth streaming
_MIN_LEVELS = 40  # a narrower factor is quicker among the dense columns

# A row's weight in `X'WX`, apart from its own weight, given its linear predictor.
Variance: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class QuadraticLoss:
    """A sum of squares `b'Hb - 2 linear @ b + squares`."""

    hessian: Hessian
    linear: Array
    squares: float

    def slope(self, coef: Array) -> Array:
        """`X'W(y - X @ coef)`."""
        return self.linear - self.hessian.times(coef)

    def __call__(self, coef: Array) -> Array:
        """The sum of squares at some coefficients, or at each row of them."""
        products = np.einsum("...j,...j", coef, self.hessian.times(coef) - 2 * self.linear)
        return np.maximum(products + self.squares, 0)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class TrainingSets(ABC):
    """Rows in working order, with ones first. Column j is column `order[j]` of the design.

    Without an `intercept` the ones are there only for the sums. `shift` ends with the response's.
    Each of the `bases` holds the places of columns that share one scale, and `is_free` marks the
    ones and the other columns that have no penalty.
    """

    order: IntArray
    shift: Array
    intercept: bool
    n_rows: int
    n_folds: int
    bases: tuple[IntArray, ...] = field(default=(), kw_only=True)
    is_free: BoolArray = field(kw_only=True)

    @property
    def is_wide(self) -> bool:
        """Whether the rows are one block in memory, with more columns than rows."""
        return False

    @property
    def left_out(self) -> IntArray:
        """The fold that each training set lacks."""
        return np.arange(NO_FOLD, self.n_folds)

    @abstractmethod
    def total(self, measure: Callable[[RowBlock], Any]) -> Any:
        """One pass: the sum of `measure` over the blocks."""

    @abstractmethod
    def quadratics(self) -> list[QuadraticLoss]:
        """Each training set's sum of squared residuals."""

    @abstractmethod
    def hessians(
        self, variance: Variance, coefs: Array, folds: IntArray, *, roughly: bool = False
    ) -> Sequence[Hessian]:
        """`X'WX` without each of some folds, at a row of coefficients for each.

        If asked only `roughly`, the sets may all take the weights of the first.
        """

    @abstractmethod
    def held_out_squares(
        self, fold: int, whole: QuadraticLoss, own: QuadraticLoss, path: Array
    ) -> Array:
        """A fold's sum of squared errors along the path of its `own` training set."""

    def held_out(self, loss: Callable[[Array, Rows], Array], paths: Array) -> Array:
        """Each fold's summed loss along the path that was fitted without it."""
        return self.total(partial(_held_out, loss, paths))  # type: ignore[no-any-return]

    def scalings(self, hessians: Sequence[Hessian]) -> list[Scaling]:
        """How each training set standardises its columns. Constant ones stay out."""
        ones = np.eye(1, len(self.order))[0]
        found = []
        for hessian in hessians:
            sums = hessian.times(ones)
            weight = float(sums[0])
            means = sums / sums[0]
            variances = hessian.diagonal / weight - means**2
            noise = _CONSTANT * hessians[0].diagonal / weight + (ALIASED * self.shift[:-1]) ** 2
            varies = variances > noise
            for basis in self.bases:
                variances[basis] = variances[basis].clip(0).mean()
            spreads = np.sqrt(np.where(varies, variances, 0))
            units = np.divide(1, spreads, out=np.zeros(len(ones)), where=spreads > 0)
            units[0] = self.intercept
            found.append(Scaling(weight, spreads, spreads * ~self.is_free, units))
        return found

    def restore(self, values: Array) -> Array:
        """Values for the working columns, along the last axis, in the design's order."""
        places = np.argsort(self.order)
        return values[..., places if self.intercept else places[:-1]]

    def unshift(self, coefs: Array, centre: float = 0.0) -> Array:
        """Coefficients of the unshifted columns, for a response that was fitted less `centre`."""
        moved = coefs.copy()
        moved[..., 0] += centre - coefs @ self.shift[:-1]
        return moved


def training_sets_of(
    source: RowSource,
    n_folds: int,
    bases: Sequence[IntArray],
    unpenalised: Sequence[int],
    *,
    shifted: bool = False,
    revisited: bool = False,
) -> TrainingSets:
    """The table of rows whose `groups` are folds. It is `shifted` only if it has an intercept.

    Forcing the shift gives exact standard deviations for a model that has none. Rows that will be
    `revisited` in many passes are held in memory if they are few.
    """
    design = source.preview(256).design
    intercept = design.intercept is not None
    ones = design.n_columns if design.intercept is None else design.intercept
    dummies = [s.columns for s in design.subterms if s.coding is not None and s.coding.is_dummy]
    levels = max(dummies, key=len, default=np.zeros(0, int))
    levels = levels if len(levels) >= _MIN_LEVELS else levels[:0]
    others = np.setdiff1d(np.arange(design.n_columns), [ones, *levels])
    order = np.concatenate(([ones], others, levels))
    source = source.map(partial(_arranged, order))
    shift = rough_means(source) if intercept or shifted else np.zeros(len(order) + 1)
    n_rows = source.n_rows
    split = len(order) - len(levels)
    is_small = revisited and n_rows * len(order) <= _FEW_VALUES and not len(levels)
    places = tuple(np.argsort(order)[basis] for basis in bases)
    marks: dict[str, Any] = {"bases": places, "is_free": np.isin(order, [ones, *unpenalised])}
    if n_rows >= split and not is_small:
        parts = threaded(source) if revisited else source
        return _Streamed(order, shift, intercept, n_rows, n_folds, parts, split, **marks)
    block = _gathered(source, shift)
    return _InMemory(order, shift, intercept, n_rows, n_folds, block, **marks)


def _arranged(order: IntArray, rows: Rows) -> Rows:
    design = rows.design
    if design.intercept is None:
        design = design.beside(Design((Subterm(np.zeros(1, int)),), rows.n_rows, 1))
    in_order = (order == np.arange(len(order))).all()
    return replace(rows, design=design if in_order else design.select(order))


def _held_out(loss: Callable[[Array, Rows], Array], paths: Array, block: RowBlock) -> Array:
    folds = (block.take(np.flatnonzero(block.rows.groups == fold)) for fold in range(len(paths)))
    return np.array([loss(f.predictors(p), f.rows) for f, p in zip(folds, paths, strict=True)])


@dataclass(frozen=True, eq=False)
class _Streamed(TrainingSets):
    """Rows that stream past and leave cross-products. Columns from `split` on are dummies."""

    source: RowSource
    split: int

    def total(self, measure: Callable[[RowBlock], Any]) -> Any:
        return reduce(merge, self.source.total(partial(_measured, measure, self.shift)))

    def quadratics(self) -> list[QuadraticLoss]:
        with np.errstate(over="ignore", invalid="ignore"):
            sets = self._training_sets(self.source.map(_less_offset))
        check_finite(sets[0][0].diagonal.sum() + sets[0][2])
        return [QuadraticLoss(*parts) for parts in sets]

    def hessians(
        self, variance: Variance, coefs: Array, folds: IntArray, *, roughly: bool = False
    ) -> Sequence[Hessian]:
        coefs = self.unshift(coefs)
        if roughly and folds[0] == NO_FOLD and len(folds) > 2 and self.n_rows > 50 * self.split:
            # With so many rows the sets' weights hardly differ, and those of all rows will do.
            sets = self._training_sets(self.source.map(partial(_weighted, variance, coefs[0])))
            return [sets[fold - NO_FOLD][0] for fold in folds.tolist()]
        shift = self.shift
        split = self.split

        def measure(rows: Rows) -> tuple[Gram, ...]:
            pairs = zip(coefs, folds.tolist(), strict=True)
            weighted = (_weighted(variance, coef, rows, fold) for coef, fold in pairs)
            return tuple(_products(shift, split, each)[0] for each in weighted)

        return self.source.total(measure)

    def held_out_squares(
        self, fold: int, whole: QuadraticLoss, own: QuadraticLoss, path: Array
    ) -> Array:
        return np.maximum(whole(path) - own(path), 0)

    def _training_sets(self, source: RowSource) -> list[tuple[Gram, Array, float]]:
        if not self.n_folds:
            return [source.total(partial(_products, self.shift, self.split))]
        folds = source.total(partial(_fold_products, self.shift, self.split, self.n_folds))
        whole = reduce(merge, folds)
        return [whole, *(tuple(map(operator.sub, whole, fold)) for fold in folds)]


def _measured(measure: Callable[[RowBlock], Any], shift: Array, rows: Rows) -> list[Any]:
    return [reduce(merge, map(measure, row_blocks(rows, shift)))] if rows.n_rows else []


def _less_offset(rows: Rows) -> Rows:
    return rows if rows.offset is None else replace(rows, response=rows.response - rows.offset)


def _weighted(variance: Variance, coef: Array, rows: Rows, without: int = NO_FOLD) -> Rows:
    used = np.ones(rows.n_rows, bool) if without == NO_FOLD else rows.groups != without
    predictor = np.where(used, rows.linear_predictor(coef), 0)
    return replace(rows, weights=rows.weigh(used * variance(predictor)))


def _products(shift: Array, split: int, rows: Rows) -> tuple[Gram, Array, float]:
    gram = cross_products(rows, shift)
    body = gram[:split, :-1].copy()
    counts = gram.diagonal()[split:-1].copy()
    return Gram(body, counts), gram[-1, :-1].copy(), float(gram[-1, -1])


def _fold_products(shift: Array, split: int, n_folds: int, rows: Rows) -> tuple[Any, ...]:
    def of(fold: int) -> tuple[Gram, Array, float]:
        return _products(shift, split, rows.take(np.flatnonzero(rows.groups == fold)))

    return tuple(on_each(of, range(n_folds), rows.n_rows * split // n_folds))


@dataclass(frozen=True, eq=False)
class _InMemory(TrainingSets):
    """Rows that are kept whole, since they are few or smaller than their cross-products."""

    row_block: RowBlock

    @property
    def is_wide(self) -> bool:
        return self.n_rows < len(self.order)

    @cached_property
    def _kernels(self) -> dict[int, Kernel]:
        return {fold: Kernel(self.row_block.block) for fold in self.left_out.tolist()}

    @cached_property
    def _squares(self) -> Array:
        return self.row_block.block**2

    def total(self, measure: Callable[[RowBlock], Any]) -> Any:
        return measure(self.row_block)

    def quadratics(self) -> list[QuadraticLoss]:
        weights = self.row_block.weights_without(self.left_out)
        response = _less_offset(self.row_block.rows).response - self.shift[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            hessians = self._weighted(weights, self.left_out)
            squares = weights @ response**2
        check_finite(hessians[0].diagonal.sum() + squares[0])
        return list(
            map(QuadraticLoss, hessians, (weights * response) @ self.row_block.block.T, squares)
        )

    def hessians(
        self, variance: Variance, coefs: Array, folds: IntArray, *, roughly: bool = False
    ) -> Sequence[Hessian]:
        weights, predictors = self.row_block.without(folds, coefs)
        return self._weighted(weights * variance(predictors), folds)

    def held_out_squares(
        self, fold: int, whole: QuadraticLoss, own: QuadraticLoss, path: Array
    ) -> Array:
        held = self.row_block.take(np.flatnonzero(self.row_block.rows.groups == fold))
        errors = held.rows.response - self.shift[-1] - held.predictors(path)
        return np.asarray(held.rows.weigh(errors**2).sum(axis=1))

    def _weighted(self, weights: Array, folds: IntArray) -> list[Hessian]:
        block = self.row_block.block
        if not self.is_wide:
            scaled = (block * roots for roots in np.sqrt(weights))
            return [Gram(columns @ columns.T, np.zeros(0)) for columns in scaled]
        parts = zip(weights, weights @ self._squares.T, folds.tolist(), strict=True)
        return [
            WeightedRows(block, own, diagonal, [self._kernels[fold]], self.is_free)
            for own, diagonal, fold in parts
        ]


def _gathered(source: RowSource, shift: Array) -> RowBlock:
    """All the rows as one dense block."""
    parts = source.total(lambda rows: [(rows.design.dense().T, _bare(rows))])
    block = reduce(lambda a, b: np.hstack((a, b)), (block for block, _ in parts))
    block -= shift[:-1, None]
    return RowBlock(block, np.arange(len(block)), concatenate([rows for _, rows in parts]))


def _bare(rows: Rows) -> Rows:
    return replace(rows, design=replace(rows.design, subterms=()))
