"""The penalised least-squares problem of random effects, for given weights and covariances.

With `A = Z'WZ`, and G the covariance of the effects, their conditional covariance is
`C = (A + G⁻¹)⁻¹`. G may be singular, so a stage finds it as `L (I + L'AL)⁻¹ L'` for a root L of G.
The crossed effects are turned to G's eigenvectors, where a huge entry of G⁻¹ swamps no other.
The entries of C on the pattern of A come from Takahashi's recurrence, backwards through the stages.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.mixed.structure import EdgePairs, Stage, Structure

_ZERO = 1e-60  # stands for a variance of zero, so that it can be divided by
_TILE = 128  # rows that are transposed at a time, which so stay in the cache


class _Eliminated(NamedTuple):
    """A stage's part of A after the earlier stages, and roots of C's blocks without the later ones.

    A level with fewer rows than effects leaves a block of C as large as G in one direction. Formed
    in full, it would lose twice the digits that its two roots do when they are applied in turn.
    """

    blocks: Array
    edges: Array
    roots: Array

    def solve(self, stack: Array) -> Array:
        """The blocks of C times each row of a stack."""
        return _apply(self.roots, _apply(self.roots.swapaxes(0, 1), stack))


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
        self.covariances = covariances
        self._crossproducts = crossproducts
        self._spectra = [(np.fmax(x, _ZERO), axes) for x, axes in map(np.linalg.eigh, covariances)]
        self.logdet = 0.0
        self._eliminated: list[_Eliminated] = []
        values = crossproducts.copy()
        for stage, pairs in zip(structure.stages, structure.pairs, strict=True):
            self._eliminate(stage, pairs, values)
        if structure.crossed:
            self._factorise(structure.dense(values))

    def _factorise(self, dense: Array) -> None:
        """Cholesky's factor of what the stages leave of A, plus G⁻¹."""
        _mirror(dense)
        self._turn(dense, dense.T)
        self._remainder = dense
        factors = self.structure.factors
        self._variances = np.concatenate(
            [self._spectra[f][0].repeat(factors[f].n_levels) for f in self.structure.crossed]
        )
        matrix = dense.copy().T
        matrix[np.diag_indices_from(matrix)] += 1 / self._variances
        self._cholesky, failed = scipy.linalg.lapack.dpotrf(matrix, clean=0, overwrite_a=1)
        pivots = self._cholesky.diagonal() ** 2 * self._variances
        self.logdet += np.nan if failed else np.log(pivots).sum()

    def _eliminate(self, stage: Stage, pairs: EdgePairs | None, values: Array) -> None:
        variances, axes = self._spectra[stage.factor]
        root = axes * np.sqrt(variances)
        blocks = _symmetric(stage.blocks(values))
        penalised = _congruent(root.T, blocks) + np.eye(stage.width)[..., None]
        roots, logdet = _inverse_roots(penalised, root)
        edges = stage.edges(values)
        self.logdet += logdet
        self._eliminated.append(_Eliminated(blocks, edges, roots))
        if not edges.size:
            return
        whitened = np.einsum("bae,be->ae", roots[..., stage.levels], edges)
        if pairs is None:
            spread = self._spread(stage, whitened)
            self.structure.dense(values)[:] -= spread.T @ spread
            return
        for left, right in zip(whitened[:, pairs.order], whitened, strict=True):
            entries = right.take(pairs.partners), pairs.places, pairs.bounds
            values -= scipy.sparse.csc_array(entries, (len(values), len(left))) @ left

    def _spread(self, stage: Stage, edges: Array) -> Array:
        """The last stage's edges as a dense matrix, with a column for each crossed effect."""
        matrix = np.zeros((stage.width, stage.n_levels, self.structure.n_crossed))
        matrix[:, stage.levels, stage.ends - self.structure.size] = edges
        return matrix.reshape(-1, self.structure.n_crossed)

    def _turn(self, *matrices: Array, back: bool = False) -> None:
        """Turn the rows of some matrices, in place, to the eigenvectors of G or back from them."""
        for matrix in matrices:
            for f, own in self.structure.crossed.items():
                if len(axes := self._spectra[f][1]) > 1:
                    turned = (axes if back else axes.T) @ matrix[own].reshape(len(axes), -1)
                    matrix[own] = turned.reshape(-1, matrix.shape[1])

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
            out[:, own] = eliminated.solve(out[:, own])
            if coupling is not None:
                out -= (coupling.T @ out[:, own].T).T
        if structure.crossed:
            tail = out[:, -structure.n_crossed :].T
            self._turn(tail)
            tail[:] = scipy.linalg.lapack.dpotrs(self._cholesky, tail)[0]
            self._turn(tail, back=True)
        for stage, eliminated, coupling in reversed(steps):
            if coupling is not None:
                own = structure.slices[stage.factor]
                out[:, own] -= eliminated.solve((coupling @ out.T).T)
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
    def _inverse(self) -> Array:
        """The crossed effects' part of C, turned."""
        inverse: Array = scipy.linalg.lapack.dpotri(self._cholesky)[0].T
        _mirror(inverse)
        return inverse

    def crossed_information(self) -> Array:
        """The crossed effects' part of `A - ACA`, which is also `G⁻¹ - G⁻¹CG⁻¹`."""
        matrix: Array = self._inverse / -self._variances
        np.fill_diagonal(matrix, np.einsum("ij,ij->i", self._remainder, self._inverse))
        matrix /= self._variances[:, None]
        self._turn(matrix, matrix.T, back=True)
        return matrix

    @cached_property
    def _backwards(self) -> tuple[Array, list[Array]]:
        """C on the pattern, and the derivatives of `logdet`."""
        structure = self.structure
        values = np.empty(structure.n_entries)
        gradients = {}
        if structure.crossed:
            dense = structure.dense(values)
            dense[:] = self._inverse
            self._turn(dense, dense.T, back=True)
            for f, own in structure.crossed.items():
                variances, axes = self._spectra[f]
                # A - ACA = ACG⁻¹, which needs no product of whole matrices, and cannot cancel.
                rows = (x[own].reshape(len(axes), -1) for x in (self._remainder, self._inverse))
                gradients[f] = axes @ (np.einsum("ai,bi->ab", *rows) / variances) @ axes.T
        steps = zip(structure.stages, structure.pairs, self._eliminated, strict=True)
        for stage, pairs, (blocks, edges, roots) in reversed(list(steps)):
            transposed = roots.swapaxes(0, 1)
            whitened = _product(blocks, roots)
            stage.blocks(values)[:] = inverse = _product(roots, transposed)
            slopes = blocks - _product(whitened, whitened.swapaxes(0, 1))
            if edges.size:
                reach = self._reach(stage, pairs, edges, values)
                through = np.add.reduceat(edges[:, None] * reach, stage.bounds[:-1], axis=-1)
                stage.edges(values)[:] = -np.einsum("abe,be->ae", inverse[..., stage.levels], reach)
                stage.blocks(values)[:] += _product(_product(inverse, through), inverse)
                remainder = np.eye(stage.width)[..., None] - _product(whitened, transposed)
                slopes -= _product(_product(remainder, through), remainder.swapaxes(0, 1))
            gradients[stage.factor] = slopes.sum(axis=-1)
        return values, [(x + x.T) / 2 for _, x in sorted(gradients.items())]

    def _reach(self, stage: Stage, pairs: EdgePairs | None, edges: Array, values: Array) -> Array:
        """The product of a stage's edges with the later part of C, on those edges."""
        if pairs is None:
            product = self._spread(stage, edges) @ self.structure.dense(values)
            by_level = product.reshape(stage.width, stage.n_levels, -1)
            return by_level[:, stage.levels, stage.ends - self.structure.size]
        entries = values.take(pairs.places)
        entries[pairs.bounds[1:] - 1] /= 2  # the diagonal, which is in both triangles
        lower = scipy.sparse.csr_array((entries, pairs.partners, pairs.bounds), 2 * edges.shape[1:])
        reach = np.asarray(lower.T @ edges.T[pairs.order])
        reach[pairs.order] += np.asarray(lower @ edges.T)
        return reach.T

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
        for f, own in self.structure.crossed.items():
            shape = 2 * (len(self._spectra[f][0]), self.structure.factors[f].n_levels)
            block = self.structure.dense(values)[own, own].reshape(shape)
            found[f] = np.einsum("albl->abl", block).copy()
        return [found[f] for f in sorted(found)]


def root_of(covariance: Array) -> Array:
    """A square root of a covariance, which may be singular."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(np.abs(variances)))


def _symmetric(lower: Array) -> Array:
    """Each of some blocks, or a matrix, from a lower triangle with anything above it."""
    is_lower = np.tri(len(lower), dtype=bool).reshape(lower.shape[:2] + (1,) * (lower.ndim - 2))
    return np.where(is_lower, lower, lower.swapaxes(0, 1))


def _mirror(matrix: Array) -> None:
    """Copy a large matrix's lower triangle to its upper one."""
    for start in range(0, len(matrix), _TILE):
        own = slice(start, start + _TILE)
        matrix[own, own] = _symmetric(matrix[own, own])
        matrix[:start, own] = matrix[own, :start].T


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


def _inverse_roots(blocks: Array, left: Array) -> tuple[Array, float]:
    """A root of `left @ inv(block) @ left.T` for each block, and their total log determinant."""
    roots = left[..., None].repeat(blocks.shape[-1], axis=-1)
    logdet = 0.0
    for j in range(len(blocks)):
        pivot = np.sqrt(blocks[j, j])
        roots[:, j] /= pivot
        logdet += 2 * float(np.log(pivot).sum())
        if len(column := blocks[j + 1 :, j] / pivot):
            blocks[j + 1 :, j + 1 :] -= column[:, None] * column
            roots[:, j + 1 :] -= roots[:, j, None] * column
    return roots, logdet
