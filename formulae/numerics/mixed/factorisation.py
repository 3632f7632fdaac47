"""The penalised least-squares problem of random effects, for given weights and covariances.

With `A = Z'WZ`, and G the covariance of the effects, their conditional covariance is
`C = (A + G⁻¹)⁻¹`. It is found as `L (I + L'AL)⁻¹ L'` for a root L of G, so G may be singular.
The entries of C on the pattern of A come from Takahashi's recurrence, backwards through the stages.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.mixed.structure import Pairs, Stage, Structure

_ZERO = 1e-60  # stands for a variance of zero, so that its root can be divided by


class _Eliminated(NamedTuple):
    """A stage's part of A after the earlier stages, and the blocks of C without the later ones."""

    blocks: Array
    edges: Array
    inverse: Array


class Factorisation:
    """The factorisation at one covariance matrix for each factor.

    Attributes
    ----------
    logdet : float
        The logarithm of the determinant of `I + L'AL`.
    """

    def __init__(
        self, structure: Structure, crossproducts: Array, covariances: Sequence[Array]
    ) -> None:
        self.structure = structure
        self._crossproducts = crossproducts
        self._spectra = [np.linalg.eigh(each) for each in covariances]
        self._roots = [vectors * np.sqrt(np.fmax(x, _ZERO)) for x, vectors in self._spectra]
        self.logdet = 0.0
        self._eliminated: list[_Eliminated] = []
        values = crossproducts.copy()
        for stage, pairs in zip(structure.stages, structure.pairs, strict=True):
            self._eliminate(stage, pairs, values)
        if structure.crossed:
            self._half = self._scaled(_symmetric(structure.dense(values)))
            matrix = self._scaled(self._half.T)
            matrix[np.diag_indices_from(matrix)] += 1
            self._cholesky, failed = scipy.linalg.lapack.dpotrf(matrix, 1, overwrite_a=1)
            self.logdet += np.nan if failed else 2 * np.log(self._cholesky.diagonal()).sum()

    def _eliminate(self, stage: Stage, pairs: Pairs | None, values: Array) -> None:
        root = self._roots[stage.factor]
        blocks = _symmetric(stage.blocks(values))
        inverse, logdet = _invert(_congruent(root.T, blocks) + np.eye(stage.width)[..., None])
        inverse = _congruent(root, inverse)
        edges = stage.edges(values)
        self.logdet += logdet
        self._eliminated.append(_Eliminated(blocks, edges, inverse))
        if not edges.size:
            return
        solved = np.einsum("abe,be->ae", inverse[..., stage.levels], edges)
        if pairs is None:
            product = self._spread(stage, solved).T @ self._spread(stage, edges)
            self.structure.dense(values)[:] -= product
            return
        counts = np.diff(pairs.bounds)
        for left, right in zip(solved, edges, strict=True):
            products = right.take(pairs.partners)
            products *= left.repeat(counts)
            np.subtract.at(values, pairs.places, products)

    def _spread(self, stage: Stage, edges: Array) -> Array:
        """The last stage's edges as a dense matrix, with a column for each crossed effect."""
        matrix = np.zeros((stage.width, stage.n_levels, self.structure.n_crossed))
        matrix[:, stage.levels, stage.ends - self.structure.size] = edges
        return matrix.reshape(-1, self.structure.n_crossed)

    @cached_property
    def _crossed(self) -> list[tuple[int, slice]]:
        """Each crossed factor, with its rows in the dense matrix."""
        first = self.structure.size - self.structure.n_crossed
        slices = ((f, self.structure.slices[f]) for f in self.structure.crossed)
        return [(f, slice(own.start - first, own.stop - first)) for f, own in slices]

    def _scaled(self, matrix: Array, *, transpose: bool = True) -> Array:
        """`L' @ matrix`, or `L @ matrix`, over the crossed effects."""
        out = np.empty_like(matrix)
        for f, own in self._crossed:
            root = self._roots[f].T if transpose else self._roots[f]
            if len(root) == 1:
                np.multiply(matrix[own], root, out=out[own])
            else:
                out[own] = (root @ matrix[own].reshape(len(root), -1)).reshape(out[own].shape)
        return out

    @cached_property
    def _couplings(self) -> list["scipy.sparse.csr_array | None"]:
        stages = zip(self.structure.stages, self._eliminated, strict=True)
        size = self.structure.size
        return [stage.coupling(x.edges, size) if x.edges.size else None for stage, x in stages]

    def solve(self, right: Array) -> Array:
        """C times a vector of effects, or times each row of a stack of them."""
        structure = self.structure
        out = np.array(right, ndmin=2)
        steps = list(zip(structure.stages, self._eliminated, self._couplings, strict=True))
        for stage, eliminated, coupling in steps:
            own = structure.slices[stage.factor]
            out[:, own] = _apply(eliminated.inverse, out[:, own])
            if coupling is not None:
                out -= (coupling.T @ out[:, own].T).T
        if structure.crossed:
            tail = out[:, -structure.n_crossed :].T
            solved = scipy.linalg.lapack.dpotrs(self._cholesky, self._scaled(tail), lower=1)[0]
            tail[:] = self._scaled(solved, transpose=False)
        for stage, eliminated, coupling in reversed(steps):
            if coupling is not None:
                own = structure.slices[stage.factor]
                out[:, own] -= _apply(eliminated.inverse, (coupling @ out.T).T)
        return out.reshape(right.shape)

    def multiply(self, right: Array) -> Array:
        """A times each row of a stack of vectors of effects."""
        structure = self.structure
        out = np.zeros(right.shape)
        for stage in structure.stages:
            own = structure.slices[stage.factor]
            out[:, own] += _apply(_symmetric(stage.blocks(self._crossproducts)), right[:, own])
            if len(stage.ends):
                coupling = stage.coupling(stage.edges(self._crossproducts), structure.size)
                out[:, own] += (coupling @ right.T).T
                out += (coupling.T @ right[:, own].T).T
        if structure.crossed:
            tail = slice(-structure.n_crossed, None)
            upper = structure.dense(self._crossproducts).T
            out[:, tail] += scipy.linalg.blas.dsymm(1.0, upper, right[:, tail].T).T
        return out

    @cached_property
    def _backwards(self) -> tuple[Array, list[Array]]:
        """C on the pattern, and the derivatives of `logdet`."""
        structure = self.structure
        values = np.empty(structure.n_entries)
        gradients = {}
        if structure.crossed:
            inverse = _symmetric(scipy.linalg.lapack.dpotri(self._cholesky, lower=1)[0])
            half = self._scaled(inverse, transpose=False)
            structure.dense(values)[:] = self._scaled(half.T, transpose=False).T
            for f, own in self._crossed:
                variances, vectors = self._spectra[f]
                # (A - ACA) L = AL (I + L'AL)⁻¹, which needs no product of whole matrices.
                shape = len(inverse), len(vectors), -1
                left = self._half[:, own].reshape(shape)
                product = np.einsum("ral,rbl->ab", left, inverse[:, own].reshape(shape))
                gradients[f] = product / np.sqrt(np.fmax(variances, _ZERO)) @ vectors.T
        steps = zip(structure.stages, structure.pairs, self._eliminated, strict=True)
        for stage, pairs, (blocks, edges, inverse) in reversed(list(steps)):
            remainder = np.eye(stage.width)[..., None] - _product(blocks, inverse)
            stage.blocks(values)[:] = inverse
            if edges.size:
                reach = self._reach(stage, pairs, edges, values)
                through = np.add.reduceat(edges[:, None] * reach, stage.bounds[:-1], axis=-1)
                stage.edges(values)[:] = -np.einsum("abe,be->ae", inverse[..., stage.levels], reach)
                stage.blocks(values)[:] += _product(_product(inverse, through), inverse)
                blocks = blocks - _product(through, remainder.swapaxes(0, 1))
            gradients[stage.factor] = np.einsum("abl,bcl->ac", remainder, blocks)
        return values, [(x + x.T) / 2 for _, x in sorted(gradients.items())]

    def _reach(self, stage: Stage, pairs: Pairs | None, edges: Array, values: Array) -> Array:
        """The product of a stage's edges with the later part of C, on those edges."""
        if pairs is None:
            product = self._spread(stage, edges) @ self.structure.dense(values)
            by_level = product.reshape(stage.width, stage.n_levels, -1)
            return by_level[:, stage.levels, stage.ends - self.structure.size]
        entries = values.take(pairs.places)
        entries[pairs.bounds[1:] - 1] /= 2  # the diagonal, which is in both triangles
        lower = scipy.sparse.csr_array((entries, pairs.partners, pairs.bounds))
        return np.asarray(lower @ edges.T + lower.T @ edges.T).T

    @property
    def logdet_gradients(self) -> list[Array]:
        """For each factor the symmetric D such that `logdet` changes by `trace(D @ dG)`."""
        return self._backwards[1]

    def row_variances(self) -> Array:
        """The diagonal of `Z C Z'`."""
        return self.structure.row_forms(self._backwards[0])

    def level_covariances(self) -> list[Array]:
        """For each factor, the block of C of each level, with the level as the last axis."""
        values = self._backwards[0]
        found = {stage.factor: stage.blocks(values).copy() for stage in self.structure.stages}
        for f, own in self._crossed:
            shape = 2 * (len(self._roots[f]), self.structure.factors[f].n_levels)
            block = self.structure.dense(values)[own, own].reshape(shape)
            found[f] = np.einsum("albl->abl", block).copy()
        return [found[f] for f in sorted(found)]


def _symmetric(lower: Array) -> Array:
    """The matrix, or each of some blocks, from a lower triangle with anything above it."""
    is_lower = np.tri(len(lower), dtype=bool).reshape(lower.shape[:2] + (1,) * (lower.ndim - 2))
    return np.where(is_lower, lower, lower.swapaxes(0, 1))


def _product(left: Array, right: Array) -> Array:
    product: Array = np.einsum("abl,bcl->acl", left, right)
    return product


def _congruent(matrix: Array, blocks: Array) -> Array:
    """`matrix @ block @ matrix.T` for each block."""
    return matrix @ (matrix @ blocks.reshape(len(matrix), -1)).reshape(blocks.shape)


def _apply(blocks: Array, stack: Array) -> Array:
    """A block-diagonal matrix times each row of a stack."""
    product: Array = np.einsum("abl,cbl->cal", blocks, stack.reshape(-1, *blocks.shape[1:]))
    return product.reshape(stack.shape)


def _invert(blocks: Array) -> tuple[Array, float]:
    """The inverses of positive definite blocks, by sweeping, and their total log determinant."""
    logdet = 0.0
    for j in range(len(blocks)):
        pivot = blocks[j, j].copy()
        row = blocks[j] / pivot
        blocks -= blocks[j][:, None] * row
        blocks[j] = blocks[:, j] = row
        blocks[j, j] = -1 / pivot
        logdet += float(np.log(pivot).sum())
    return -blocks, logdet
