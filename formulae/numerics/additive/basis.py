"""Coordinates for an additive model in which its smooths are centred and its penalties diagonal.

A spline's roughness penalty is a quadratic form in its values at the knots. In the form's
eigenvectors it is a weighted sum of squares, and in products of two margins' eigenvectors both
penalties of a surface are. Centring shifts each of these functions by a constant, which changes no
roughness.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import CholeskyFactor, norms, triangularise

_SPANNED = 1e-7  # the share of a smooth's linear part that may lie outside a span that holds it


class PenaltyEigenbasis(NamedTuple):
    """A penalty's eigenvectors, the constant first, and its eigenvalues, `roughness`.

    `roughness` has a row for each penalty.
    """

    vectors: Array
    roughness: Array

    @classmethod
    def of(cls, cardinal: Any, *, cyclic: bool) -> "PenaltyEigenbasis":
        """Those of the integrated squared second derivative of cardinal cubic splines."""
        knots = cardinal.x
        size = cardinal.c.shape[-1]
        # Two Gauss points an interval integrate the square of a straight line exactly.
        half = np.repeat(np.diff(knots) / 2, 2)
        points = np.repeat(knots[:-1], 2) + half * (1 + np.resize([-1, 1], len(half)) / 3**0.5)
        root = np.sqrt(half)[:, None] * cardinal(points, 2)
        null = [np.ones(size)] if cyclic else [np.ones(size), (knots - knots[0]) / np.ptp(knots)]
        vectors = np.linalg.qr(np.transpose(null), mode="complete")[0]
        _, singular, rotation = np.linalg.svd(root @ vectors[:, len(null) :], full_matrices=False)
        vectors[:, len(null) :] @= rotation.T
        return cls(vectors, np.concatenate((np.zeros(len(null)), singular**2))[None])

    def times(self, other: "PenaltyEigenbasis") -> "PenaltyEigenbasis":
        """Those of a tensor product, in which the other margin varies faster."""
        own = np.repeat(self.roughness, len(other.vectors), axis=1)
        others = np.tile(other.roughness, len(self.vectors))
        return PenaltyEigenbasis(
            np.asarray(np.kron(self.vectors, other.vectors), float), np.vstack((own, others))
        )


@dataclass(frozen=True, eq=False)
class SmoothBlock:
    """The design's `columns` that hold one curve or surface.

    If it is centred, `means` are the averages of its basis functions. `constant`, where known, is
    a combination of unpenalised columns that equals the sum of the block's. A curve may have a
    fixed `df`.
    """

    columns: IntArray
    margins: tuple[PenaltyEigenbasis, ...]
    means: Array | None
    constant: Array | None
    df: float | None = None

    @property
    def size(self) -> int:
        """The number of functions that the fit combines."""
        return len(self.columns) - (self.means is not None)

    def modes(self) -> PenaltyEigenbasis:
        """The functions that the fit combines, with their roughness."""
        vectors, roughness = reduce(PenaltyEigenbasis.times, self.margins)
        if self.means is None:
            return PenaltyEigenbasis(vectors, roughness)
        return PenaltyEigenbasis(vectors[:, 1:] - self.means @ vectors[:, 1:], roughness[:, 1:])

    def conventional(self) -> Array:
        """The orthonormal basis of values at the knots in which mgcv holds a smooth."""
        if self.means is None:
            return np.eye(len(self.columns))
        return np.linalg.qr(self.means[:, None], mode="complete")[0][:, 1:]


@dataclass(frozen=True, eq=False)
class PenaltyBasis:
    """Coordinates θ, the unpenalised ones first.

    The design's coefficients are `to_design @ θ`. The rows are read through the `working` columns
    alone, which are not aliased by construction, with coefficients `to_working @ θ`. `owner` is
    the block of each coordinate, or -1, and `roughness` is penalties by penalised coordinates.
    `df_removed` is what each penalty must take from its curve's edf, or NaN where REML chooses.
    """

    working: IntArray
    to_working: Array
    to_design: Array
    owner: IntArray
    roughness: Array
    df_removed: Array

    @classmethod
    def of(cls, blocks: Sequence[SmoothBlock], n_columns: int) -> "PenaltyBasis":
        """The basis for a design that has these blocks among its columns."""
        parametric = np.ones(n_columns, bool)
        for block in blocks:
            parametric[block.columns] = False
        count = int(parametric.sum())
        modes = [block.modes() for block in blocks]
        sizes = [block.size for block in blocks]
        owner = np.repeat(np.arange(-1, len(blocks)), [count, *sizes])
        to_design = np.zeros((n_columns, len(owner)))
        to_design[parametric, np.arange(count)] = 1
        for place, (block, own) in enumerate(zip(blocks, modes, strict=True)):
            to_design[np.ix_(block.columns, owner == place)] = own.vectors
        roughness = scipy.linalg.block_diag(np.zeros((0, count)), *(m.roughness for m in modes))

        # A block's first column is its constant less its other columns.
        to_working = to_design.copy()
        working: list[IntArray] = [np.flatnonzero(parametric)]
        for block in blocks:
            if block.constant is not None:
                first = to_design[block.columns[0]]
                used = np.flatnonzero(block.constant)
                to_working[block.columns] -= first
                to_working[used] += np.outer(block.constant[used], first)
            working.append(block.columns[block.constant is not None :])
        columns = np.concatenate(working)
        penalised = roughness.any(axis=0)
        order = np.argsort(penalised, kind="stable")
        to_working = to_working[np.ix_(columns, order)]
        removed = [np.nan if x.df is None else x.size - x.df for x in blocks for _ in x.margins]
        return cls(
            columns,
            to_working,
            to_design[:, order],
            owner[order],
            roughness[:, penalised],
            np.array(removed),
        )

    @property
    def n_free(self) -> int:
        """The number of unpenalised coordinates."""
        return len(self.owner) - int(self.roughness.shape[1])

    def unpenalised(self, solution: Solution) -> Solution:
        """A regression on the working columns, cut down to the unpenalised coordinates.

        Only the root and the norms are meant to be read. A parametric column is aliased as it would
        be without the smooths, and a smooth's linear part if the coordinates before it span it.
        """
        matrix = solution.root.matrix @ self.to_working[:, : self.n_free]
        parametric = self.owner < 0
        lengths = norms(matrix)
        count = int(parametric.sum())
        floors = _SPANNED * lengths
        floors[:count] = np.where(solution.root.kept[:count], 0, np.inf)
        rotated, kept = triangularise(matrix, floors)
        return replace(solution, root=CholeskyFactor.of(rotated[: kept.sum()], kept), norms=lengths)

    def keeping(self, free: BoolArray) -> "PenaltyBasis":
        """The basis with only some of its unpenalised coordinates."""
        kept = np.concatenate((free, np.ones(len(self.owner) - len(free), bool)))
        return PenaltyBasis(
            self.working,
            self.to_working[:, kept],
            self.to_design[:, kept],
            self.owner[kept],
            self.roughness,
            self.df_removed,
        )
