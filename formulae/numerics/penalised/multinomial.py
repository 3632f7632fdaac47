"""The penalised multinomial logit, in which every class has coefficients of its own.

They are laid out class by class, as one long vector for the solvers. Adding a number to a column's
coefficients in all classes changes no probability, so only the penalty decides it. An unpenalised
column is therefore held at zero in the last class, and centred afterwards.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import BLOCK_VALUES
from formulae.numerics.data.rows import Rows
from formulae.numerics.penalised.active_set import Scaling
from formulae.numerics.penalised.hessian import Gram, Hessian, Kernel, WeightedRows, combine
from formulae.numerics.penalised.likelihood import LikelihoodPath
from formulae.numerics.penalised.row_blocks import RowBlock
from formulae.numerics.penalised.training_sets import NO_FOLD

_MIN_ROWS = 128  # in a product; fewer would be slow


def for_each_class(scaling: Scaling, n_classes: int) -> Scaling:
    """The scaling of all the classes' coefficients."""
    spreads, scales, units = np.tile([scaling.spreads, scaling.scales, scaling.units], n_classes)
    units[-len(scaling.units) :] *= scaling.scales > 0
    return Scaling(scaling.weight, spreads, scales, units)


@dataclass(frozen=True, eq=False)
class MultinomialPath(LikelihoodPath):
    """The problem of a response that holds the codes of classes."""

    n_classes: int

    def score(self, coefs: Array, folds: IntArray) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            return self.table.total(partial(_score, self._by_class(coefs), folds))  # type: ignore[no-any-return]

    def hessians(self, coefs: Array, folds: IntArray, roughly: bool = False) -> list[Hessian]:
        table = self.table
        coefs = self._by_class(coefs)
        if table.is_wide:
            return table.total(partial(self._class_rows, coefs, folds))  # type: ignore[no-any-return]
        is_tall = table.n_rows > 50 * len(table.order)
        if roughly and folds[0] == NO_FOLD and len(folds) > 2 and is_tall:
            # With so many rows the sets' weights hardly differ, and those of all rows will do.
            parts = table.total(partial(_fold_products, coefs[0], table.n_folds))
            products = parts.sum(axis=0) - parts[folds] * (folds != NO_FOLD)[:, None, None, None]
        else:
            products = table.total(partial(_set_products, coefs, folds))
        return [_information(own, self.n_classes) for own in products]

    def intercepts(self) -> Array:
        totals = self.table.total(partial(_class_totals, self.n_classes))
        return np.outer(np.log(totals / totals[-1]), np.eye(1, len(self.table.order))).ravel()

    def held_out(self, paths: Array) -> Array:
        stacked = paths.reshape(len(paths), -1, len(self.table.order))
        return self.table.held_out(partial(_deviances, paths.shape[1], self.n_classes), stacked)

    def unshift(self, coefs: Array) -> Array:
        """Coefficients of the unshifted columns, with a row for each class, centred as by glmnet.

        Among an even number of classes the lasso is as content with any centre between the middle
        two, and takes their median.
        """
        found = self._by_class(coefs)
        if self.l1_ratio == 1:
            found = found - np.median(found, axis=-2, keepdims=True)
        found = self.table.unshift(found)
        found -= found.mean(axis=-2, keepdims=True) * self.table.is_free
        return found

    def _by_class(self, coefs: Array) -> Array:
        return coefs.reshape(*coefs.shape[:-1], self.n_classes, -1)

    @cached_property
    def _kernels(self) -> dict[int, list[Kernel]]:
        columns = self.table.total(RowBlock.dense)
        folds = self.table.left_out.tolist()
        return {fold: [Kernel(columns) for _ in range(self.n_classes)] for fold in folds}

    def _class_rows(self, coefs: Array, folds: IntArray, block: RowBlock) -> list[Hessian]:
        probabilities = _probabilities(coefs, block)
        weights = block.weights_without(folds)[:, None] * probabilities
        variances = (weights * (1 - probabilities)).reshape(-1, block.rows.n_rows)
        diagonals = (variances @ block.block.T**2).reshape(len(folds), -1)
        is_free: BoolArray = np.tile(self.table.is_free, self.n_classes)
        parts = zip(weights, diagonals, folds.tolist(), probabilities, strict=True)
        return [
            ClassRows(block.block, own, diagonal, self._kernels[fold], is_free, p)
            for own, diagonal, fold, p in parts
        ]


def _class_totals(n_classes: int, block: RowBlock) -> Array:
    rows = block.rows
    return np.bincount(rows.response.astype(np.intp), rows.weights, n_classes).astype(float)


def _predictors(coefs: Array, block: RowBlock) -> Array:
    """Models by classes by rows."""
    stacked = block.predictors(coefs.reshape(-1, coefs.shape[-1]))
    return stacked.reshape(*coefs.shape[:-1], block.rows.n_rows)


def _softmax(predictors: Array, rows: Rows) -> tuple[Array, Array]:
    """The probabilities, which overwrite the predictors, and each model's deviance on each row."""
    predictors -= predictors.max(axis=1, keepdims=True)
    own = predictors[:, rows.response.astype(np.intp), np.arange(rows.n_rows)]
    probabilities = np.exp(predictors, out=predictors)
    sums = probabilities.sum(axis=1)
    probabilities /= sums[:, None]
    return probabilities, 2 * (np.log(sums) - own)


def _probabilities(coefs: Array, block: RowBlock) -> Array:
    return _softmax(_predictors(coefs, block), block.rows)[0]


def _score(coefs: Array, folds: IntArray, block: RowBlock) -> tuple[Array, Array]:
    weights = block.weights_without(folds)
    probabilities, deviances = _softmax(_predictors(coefs, block), block.rows)
    indicators = block.rows.response == np.arange(coefs.shape[1])[:, None]
    resid = np.subtract(indicators, probabilities, out=probabilities)
    resid *= weights[:, None]
    slopes = block.transpose_times(resid.reshape(-1, block.rows.n_rows))
    return np.einsum("ij,ij->i", weights, deviances), slopes.reshape(len(folds), -1)


def _deviances(n_models: int, n_classes: int, predictors: Array, rows: Rows) -> Array:
    deviances = _softmax(predictors.reshape(n_models, n_classes, rows.n_rows), rows)[1]
    return deviances @ rows.weigh(np.ones(rows.n_rows))


def _set_products(coefs: Array, folds: IntArray, block: RowBlock) -> Array:
    pairs = zip(_probabilities(coefs, block), block.weights_without(folds), strict=True)
    return np.array([_pair_products(own, weights, block) for own, weights in pairs])


def _fold_products(coef: Array, n_folds: int, block: RowBlock) -> Array:
    folds = (block.take(np.flatnonzero(block.rows.groups == fold)) for fold in range(n_folds))
    return np.concatenate([_set_products(coef[None], np.array([NO_FOLD]), own) for own in folds])


def _pair_products(probabilities: Array, weights: Array, block: RowBlock) -> Array:
    """For each pair of classes, the cross-products weighted by both probabilities."""
    first, second = np.triu_indices(len(probabilities), 1)
    width = block.rows.design.n_columns
    products = np.zeros((len(first), width, width))
    step = max(_MIN_ROWS, BLOCK_VALUES // (8 * len(first) * width))
    for start in range(0, len(weights), step):
        rows = slice(start, start + step)
        roots = np.sqrt(weights[rows] * probabilities[first, rows] * probabilities[second, rows])
        scaled = roots[:, None] * block.take(rows).dense()
        products += scaled @ scaled.transpose(0, 2, 1)
    return products


def _information(products: Array, n_classes: int) -> Gram:
    """`X'WX` from the products of each pair. The blocks of a class sum to zero."""
    first, second = np.triu_indices(n_classes, 1)
    classes = np.arange(n_classes)
    width = products.shape[-1]
    blocks = np.zeros((n_classes, width, n_classes, width))
    blocks[first, :, second] = blocks[second, :, first] = -products
    blocks[classes, :, classes] = -blocks.sum(axis=2)
    return Gram(blocks.reshape(n_classes * width, -1), np.zeros(0))


@dataclass(frozen=True, eq=False)
class ClassRows(WeightedRows):
    """The information left as its rows. `weights` are theirs times each class's `probabilities`.

    Z has a row for each class and row: that class's predictor less their mean, times a root weight.
    """

    probabilities: Array

    def times(self, coef: Array) -> Array:
        predictors = combine(coef.reshape(len(self.weights), -1), self.columns)
        predictors -= (self.probabilities * predictors).sum(axis=0)
        return ((self.weights * predictors) @ self.columns.T).ravel()

    @cached_property
    def _roots(self) -> Array:
        """Z's class by the coefficient's class by rows."""
        centring = np.eye(len(self.weights))[:, :, None] - self.probabilities
        return np.sqrt(self.weights)[:, None] * centring

    def root_columns(self, chosen: IntArray) -> Array:
        classes, columns = np.divmod(chosen, len(self.columns))
        found = self._roots[:, classes] * self.columns[columns]
        return found.transpose(1, 0, 2).reshape(len(chosen), self.weights.size)

    def root_times(self, coefs: Array) -> Array:
        predictors = self.columns.T @ coefs.reshape(len(self.weights), len(self.columns), -1)
        return np.einsum("mki,kir->mir", self._roots, predictors).reshape(self.weights.size, -1)  # type: ignore[no-any-return]

    def root_transpose_times(self, values: Array) -> Array:
        by_class = np.einsum("mki,mir->kir", self._roots, values.reshape(*self.weights.shape, -1))
        return (self.columns @ by_class).reshape(len(self.is_free), -1)  # type: ignore[no-any-return]

    def kernel(self, shares: Array) -> Array:
        pairs = zip(self.kernels, shares.reshape(len(self.weights), -1), strict=True)
        kernels = np.array([kernel.of(own) for kernel, own in pairs])
        left = np.einsum("mki,kij->mikj", self._roots, kernels)
        return np.einsum("mikj,lkj->milj", left, self._roots).reshape(self.weights.size, -1)  # type: ignore[no-any-return]

    def gram(self, chosen: IntArray) -> Gram:
        classes, places = np.divmod(chosen, len(self.columns))
        columns = self.columns[places] * np.sqrt(self.weights)[classes]
        shared = columns * np.sqrt(self.probabilities)[classes]
        body = -(shared @ shared.T)
        for start, stop in pairwise(classes.searchsorted(np.arange(len(self.weights) + 1))):
            body[start:stop, start:stop] += columns[start:stop] @ columns[start:stop].T
        return Gram(body, np.zeros(0))
