"""The deviance, score and information of a likelihood that depends on a few linear predictors.

A predictor is a design times some of the parameters: the model's own terms, a further equation, a
row's threshold, or one *ancillary* parameter that all rows share, such as a log scale. Derivatives
are taken in a basis, which both makes the columns orthonormal and expresses any restriction.

Narrow columns are put in that basis before they are multiplied, so ill-conditioning costs no
digits. A wide factor stays a sparse matrix of its cells, and is converted after the pass.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import BLOCK_VALUES, Design, Subterm
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.threaded import threaded
from formulae.numerics.linear.gram import indicators

RowLikelihood: TypeAlias = tuple[Any, Any, Any]  # each row's log-likelihood, score and Hessian

_BLOCK_ROWS = 16_384  # the dozens of temporaries of a likelihood stay in the cache
_WIDE = 20  # columns of a factor, from which sparse products are the quicker
_MAX_CANCELLED = 1e7  # the factor by which sparse products may exceed what is left of them


class LinearPredictor(NamedTuple):
    """The parameters at some `places` times a `design` of the rows; without one, a parameter."""

    places: slice
    design: Callable[[Rows], Design] | None = None


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A `function` of the response and the predictors, of which the first has any offset.

    Logarithms and log-odds are `is_unitless`. If the likelihood depends on the predictors only
    through some `contrasts`, row k of those is the one that the curvature in predictor k measures.
    """

    function: Callable[..., RowLikelihood]
    predictors: tuple[LinearPredictor, ...]
    is_unitless: bool = False
    contrasts: Array | None = None

    def designs(self, rows: Rows) -> list[Design]:
        """Each predictor's design."""
        ones = Design.ones(rows.n_rows)
        return [own.design(rows) if own.design else ones for own in self.predictors]

    def at(self, parameters: Array, rows: Rows, designs: Iterable[Array | Design]) -> RowLikelihood:
        """The rows' likelihoods."""
        values = [
            design @ parameters[own.places] if own.design else parameters[own.places][0]
            for own, design in zip(self.predictors, designs, strict=True)
        ]
        if rows.offset is not None:
            values[0] += rows.offset
        return self.function(rows.response, *values)

    def extended(self, place: int, extra: LinearPredictor) -> "Likelihood":
        """The likelihood in which one more predictor is added to the one at some place."""
        order = [*range(len(self.predictors)), place]

        def function(y: Array, *predictors: Any) -> RowLikelihood:
            *own, added = predictors
            own[place] = own[place] + added
            values, score, hessian = self.function(y, *own)
            return (
                values,
                [score[j] for j in order],
                [[hessian[j][k] for k in order] for j in order],
            )

        return Likelihood(function, (*self.predictors, extra), self.is_unitless)

    def score_rows(self, parameters: Array, rows: Rows) -> Rows:
        """Rows whose design holds each row's score, with a response of one, for a sandwich."""
        designs = self.designs(rows)
        with np.errstate(all="ignore"):
            score = self.at(parameters, rows, designs)[1]
        scores: dict[int, Design] = {}
        for own, design, slope in zip(self.predictors, designs, score, strict=True):
            part = design.times(_each_row(rows, slope))
            if shared := scores.get(own.places.start):
                part = Design.of(shared.dense() + part.dense())
            scores[own.places.start] = part
        whole = reduce(Design.beside, scores.values())
        return replace(rows, design=whole, response=np.ones(rows.n_rows), offset=None)


class ScoreAndInformation(NamedTuple):
    """The deviance, NaN if anything is undefined; and the size of each predictor's curvature."""

    deviance: float
    score: Array
    information: Array
    curvatures: Array


class _Split(NamedTuple):
    """A design's `wide` subterms, by their places, and a `rotation` of its `narrow` columns.

    The `conversions` take the rotated columns, and then each wide subterm's cells, to the basis.
    """

    wide: list[int]
    narrow: IntArray | None
    rotation: Array
    conversions: list[Array]

    @classmethod
    def of(cls, design: Design, basis: Array, weight: float, *, is_dense: bool) -> "_Split":
        """From a few rows of the design, whose rows have a total `weight`."""
        wide = [] if is_dense else [j for j, x in enumerate(design.subterms) if is_wide(x)]
        used = basis.any(axis=0)
        if not wide and np.count_nonzero(used) <= len(basis):
            return cls([], None, basis[:, used].T, [np.eye(basis.shape[1])[used]])
        subterms = [design.subterms[j] for j in wide]
        narrow = np.flatnonzero(~design.mark(subterms))
        axes, rotation = np.linalg.qr(basis[narrow].T)
        tables = [x.factor[1].spread(basis[x.columns]) for x in subterms]
        squares = design.select(narrow).squared_norms(rotation.T)
        if wide and weight * squares.mean() > _MAX_CANCELLED:
            return cls.of(design, basis, weight, is_dense=True)
        return cls(wide, narrow if wide else None, rotation, [axes.T, *tables])

    def written(self, design: Design) -> tuple[Array | Design, list[Any]]:
        """The design in its quickest form, and its pieces, transposed."""
        matrix = (design if self.narrow is None else design.select(self.narrow)).dense()
        # A product with one column is far quicker by broadcasting.
        rotated = self.rotation * matrix.T if matrix.shape[1] == 1 else self.rotation @ matrix.T
        cells = (indicators(design.subterms[j], slice(None), None) for j in self.wide)
        return design if self.wide else matrix, [rotated, *cells]


def is_wide(subterm: Subterm) -> bool:
    """Whether a subterm is kept sparse."""
    return len(subterm.columns) > _WIDE


_Block: TypeAlias = tuple[Rows, list[Array | Design], list[Any]]  # with its designs and pieces


class Objective:
    """A likelihood of some rows, in a basis. `weight` is that of all the rows."""

    def __init__(
        self, source: RowSource, likelihood: Likelihood, basis: Array, *, is_dense: bool = False
    ) -> None:
        self.source = threaded(source)
        self.likelihood = likelihood
        self.basis = basis
        self.weight = source.total(lambda rows: rows.total_weight)
        self.unit = math.sqrt(self.weight / source.n_rows)
        self.is_unitless = likelihood.is_unitless
        designs = likelihood.designs(source.preview(256))
        splits = [
            _Split.of(design, basis[own.places], self.weight, is_dense=is_dense)
            for own, design in zip(likelihood.predictors, designs, strict=True)
        ]
        pieces = [(k, x) for k, split in enumerate(splits) for x in split.conversions]
        ends = list(accumulate((len(x) for _, x in pieces), initial=0))
        places = [slice(*pair) for pair in pairwise(ends)]
        self._conversion = np.concatenate([x for _, x in pieces])
        self._pass = _Pass(likelihood, splits, [k for k, _ in pieces], places)
        # Few rows are written out once, for every iteration.
        is_small = isinstance(source, Rows) and source.n_rows <= _BLOCK_ROWS
        self._blocks = list(self._pass.blocks(source.preview(_BLOCK_ROWS))) if is_small else None

    def at(self, parameters: Array) -> ScoreAndInformation:
        """One pass over the rows."""
        each = self._pass
        with np.errstate(all="ignore"):
            if self._blocks:
                found = each.sums(parameters, self._blocks)
            else:
                found = self.source.total(lambda rows: each.sums(parameters, each.blocks(rows)))
            llf, score, hessian, curvatures = found
            score = score @ self._conversion
            information = self._conversion.T @ hessian @ self._conversion
            information = (information + information.T) / -2
            is_defined = math.isfinite(score.sum() + information.sum())
        return ScoreAndInformation(
            -2 * llf if is_defined else math.nan, score, information, curvatures
        )


@dataclass(frozen=True, eq=False)
class _Pass:
    """The sums of a part of the rows. Each piece has the predictor that `owns` it, and `places`."""

    likelihood: Likelihood
    splits: list[_Split]
    owns: list[int]
    places: list[slice]

    def blocks(self, rows: Rows) -> Iterator[_Block]:
        width = sum(len(split.rotation) for split in self.splits)
        size = min(_BLOCK_ROWS, max(1024, BLOCK_VALUES // (width or 1)))
        size = max(size, self.places[-1].stop ** 2 // 16)  # each block adds to every product
        for start in range(0, rows.n_rows, size):
            part = rows if rows.n_rows <= size else rows.take(slice(start, start + size))
            written = list(map(_Split.written, self.splits, self.likelihood.designs(part)))
            yield part, [x for x, _ in written], [x for _, pieces in written for x in pieces]

    def sums(self, parameters: Array, blocks: Iterable[_Block]) -> tuple[Any, ...]:
        """The log-likelihood, the score, the Hessian folded on its diagonal, and the curvatures."""
        width = self.places[-1].stop
        llf = 0.0
        gradient = np.zeros(width)
        products = np.zeros((width, width))
        curvatures = np.zeros(len(self.splits))
        with np.errstate(all="ignore"):
            for rows, designs, matrices in blocks:
                values, score, hessian = self.likelihood.at(parameters, rows, designs)
                llf += float(rows.weigh(values).sum())
                for k in range(len(curvatures)):
                    curvatures[k] += np.abs(rows.weigh(_each_row(rows, hessian[k][k]))).sum()
                pieces = list(zip(self.owns, self.places, matrices, strict=True))
                for k, places, matrix in pieces:
                    gradient[places] += matrix @ rows.weigh(_each_row(rows, score[k]))
                for (j, left, a), (k, right, b) in combinations_with_replacement(pieces, 2):
                    product = _weighted_product(a, b, rows.weigh(hessian[j][k]))
                    products[left, right] += product if left is right else 2 * product
        return llf, gradient, products, curvatures


def _weighted_product(a: Any, b: Any, weights: Any) -> Any:
    """`a W b'`, of matrices that are dense, or sparse with one entry in each column."""
    if isinstance(b, np.ndarray):
        return a @ (b * weights).T
    if isinstance(a, np.ndarray):
        return (b @ (a * weights).T).T
    entries = a.data * b.data * weights, (a.indices, b.indices)
    return scipy.sparse.coo_array(entries, shape=(a.shape[0], b.shape[0])).toarray()


def _each_row(rows: Rows, values: Any) -> Any:
    return values if getattr(values, "ndim", 0) else np.full(rows.n_rows, values)
