"""The likelihood of a linear mixed model, from sums by group.

The response has the covariance `σ² V`, where `V = W⁻¹ + Z G Z'`. The coefficients and σ are
profiled out. The parameters are the free entries of G, in which V is linear: `dV = Z E Z'` for a
matrix E of zeros and ones. With `P = V⁻¹ - V⁻¹X (X'V⁻¹X)⁻¹ X'V⁻¹`, every derivative is a trace of
`Z'PZ` or a form in `Z'Py`, so no row is touched again.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.mixed.factorisation import Factorisation
from formulae.numerics.mixed.structure import Structure

_PERFECT = 2e-9  # the share of the squares below which too few digits of the noise are left
_STEP = 2e-6  # the least step of a forward difference, as a share of a variance


class VarianceParameters:
    """The free entries of each factor's G: the lower triangles of its correlated `blocks`.

    `entries` has a row for each: its factor, row and column. `slices` has each block's.
    """

    def __init__(self, blocks: Sequence[IntArray]) -> None:
        self.widths = [len(each) for each in blocks]
        self.entries: list[tuple[int, int, int]] = []
        self.blocks: list[tuple[int, slice, slice]] = []
        for f, labels in enumerate(blocks):
            for label in dict.fromkeys(labels.tolist()):
                own = np.flatnonzero(labels == label).tolist()
                first = len(self.entries)
                self.entries += [(f, a, b) for a in own for b in own if b <= a]
                self.blocks.append((f, slice(own[0], own[-1] + 1), slice(first, len(self.entries))))
        self.is_variance = np.array([a == b for _, a, b in self.entries])

    def matrices(self, values: Array) -> list[Array]:
        """Each factor's G."""
        found = [np.zeros((width, width)) for width in self.widths]
        for (f, a, b), value in zip(self.entries, values.tolist(), strict=True):
            found[f][a, b] = found[f][b, a] = value
        return found

    def values(self, matrices: Sequence[Array]) -> Array:
        """The inverse of `matrices`."""
        return np.array([matrices[f][a, b] for f, a, b in self.entries])

    def slopes(self, gradient: Array) -> list[Array]:
        """The inverse of `gradient`."""
        return self.matrices(gradient / (2 - self.is_variance))

    def gradient(self, matrices: Sequence[Array]) -> Array:
        """The derivatives of `trace(D @ G)`, given each factor's symmetric D."""
        return self.values(matrices) * np.where(self.is_variance, 1.0, 2.0)


@dataclass(frozen=True, eq=False)
class Sums:
    """All that the likelihood needs of the rows. X is orthonormal, and y a residual from it.

    Attributes
    ----------
    crossproducts, against, gram
        `Z'WZ`, `[X y]'WZ` and `[X y]'W[X y]`.
    constant
        The part of the deviance that no parameter changes.
    """

    structure: Structure
    parameters: VarianceParameters
    crossproducts: Array
    against: Array
    gram: Array
    nobs: int
    reml: bool
    constant: float

    @property
    def df(self) -> int:
        """The divisor of the residual variance."""
        return self.nobs - self.reml * (len(self.gram) - 1)

    def noise(self, f: int) -> float:
        """The variance of the noise in the mean of a factor's typical level."""
        return self.structure.factors[f].n_levels / self.nobs


class ProfiledLikelihood:
    """The profiled likelihood at some `values` of the parameters.

    Attributes
    ----------
    deviance, logdet, rss
        -2 times the log-likelihood, its determinants, and `y'Py`. The first is infinite on failure.
    coef, root
        The coefficients, and a root of `(X'V⁻¹X)⁻¹`.
    """

    def __init__(self, sums: Sums, values: Array) -> None:
        self.sums = sums
        self.values = values
        self.covariances = sums.parameters.matrices(values)
        self.factorisation = Factorisation(sums.structure, sums.crossproducts, self.covariances)
        self._solved = self.factorisation.solve(sums.against)
        factor, failed = scipy.linalg.lapack.dpotrf(sums.gram - self._solved @ sums.against.T)
        self.deviance = math.inf
        if failed or not math.isfinite(self.factorisation.logdet + factor[-1, -1]):
            return
        inverse = scipy.linalg.lapack.dtrtri(factor)[0]
        self.root: Array = inverse[:-1, :-1]
        self.coef: Array = self.root @ factor[:-1, -1]
        self.rss = float(factor[-1, -1] ** 2)
        self.logdet = self.factorisation.logdet + sums.constant
        self.logdet += 2 * sums.reml * float(np.log(factor.diagonal()[:-1]).sum())
        self.deviance = self.logdet + sums.df * (1 + math.log(2 * math.pi * self.rss / sums.df))

    @property
    def is_perfect(self) -> bool:
        """Whether the effects leave too little noise to measure."""
        return bool(self.rss < _PERFECT * self.sums.gram[-1, -1])

    @property
    def modes(self) -> Array:
        """The conditional modes of the effects."""
        return self._solved[-1] - self.coef @ self._solved[:-1]  # type: ignore[no-any-return]

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """`root' X'V⁻¹Z`, and `y'PZ` as a stack of one."""
        found = self.sums.against - self.factorisation.multiply(self._solved)
        return self.root.T @ found[:-1], found[-1:] - self.coef @ found[:-1]

    def _forms(self, stack: Array) -> list[Array]:
        """For each factor, the products of its effects, summed over the levels and the stack."""
        return [(x @ x.swapaxes(1, 2)).sum(axis=0) for x in self.sums.structure.split(stack)]

    def _moved(self, stack: Array) -> Array:
        """Each parameter's E times a stack of vectors of effects."""
        structure = self.sums.structure
        entries = self.sums.parameters.entries
        out = np.zeros((len(entries), *stack.shape))
        sources = structure.split(stack)
        targets = structure.split(out)
        for j, (f, a, b) in enumerate(entries):
            targets[f][j, :, a] = sources[f][:, b]
            targets[f][j, :, b] = sources[f][:, a]
        return out

    def _projected(self, stack: Array) -> Array:
        """`Z'PZ` times a stack of vectors of effects."""
        fixed = self._whitened[0]
        product = self.factorisation.multiply(stack)
        product -= self.factorisation.multiply(self.factorisation.solve(product))
        return product - stack @ fixed.T @ fixed

    @cached_property
    def fixed_traces(self) -> Array:
        """How much of each parameter's `trace(V⁻¹ dV)` the fixed terms take up."""
        return self.sums.parameters.gradient(self._forms(self._whitened[0]))

    @cached_property
    def traces(self) -> Array:
        """The derivatives of `logdet`."""
        whole = self.sums.parameters.gradient(self.factorisation.logdet_gradients)
        return whole - self.fixed_traces if self.sums.reml else whole

    @cached_property
    def falls(self) -> Array:
        """The derivatives of `-log(rss)`."""
        return self.sums.parameters.gradient(self._forms(self._whitened[1])) / self.rss

    @property
    def gradient(self) -> Array:
        """The derivatives of the deviance."""
        return self.traces - self.sums.df * self.falls

    @cached_property
    def _quadratic(self) -> Array:
        """`y'P dV P dV Py / rss`, for each pair of parameters."""
        moved = self._moved(self._whitened[1])[:, 0]
        return moved @ self._projected(moved).T / self.rss

    @property
    def average_information(self) -> Array:
        """The mean of the observed and the expected Hessian of the deviance, which has no trace."""
        return self.sums.df * (self._quadratic - np.outer(self.falls, self.falls))

    @cached_property
    def second_traces(self) -> Array:
        """`trace(P dV P dV)` for each pair of parameters.

        `Z'PZ` is at hand only for crossed factors, so the rest are differences of the exact
        `traces`. Each step adds a matrix of rank one to G, which so stays a covariance.
        """
        structure = self.sums.structure
        found = np.zeros((len(self.values), len(self.values)))
        # The traces lose the digits that the effects explain, which calls for a longer step.
        step = max(_STEP, math.sqrt(math.ulp(1.0) * self.sums.gram[-1, -1] / self.rss))
        for f, own, places in self.sums.parameters.blocks:
            if f in structure.crossed:
                continue
            variances, vectors = np.linalg.eigh(self.covariances[f][own, own])
            axes = vectors * np.sqrt(step * (np.abs(variances) + self.sums.noise(f)))
            rows, columns = np.tril_indices(len(axes))
            directions = axes[:, rows] + axes[:, columns]
            steps = np.zeros(found[places].shape)
            steps[:, places] = (directions[rows] * directions[columns]).T
            changes = [
                self.traces - ProfiledLikelihood(self.sums, self.values + x).traces for x in steps
            ]
            found[places] = np.linalg.solve(steps[:, places], changes)
            found[:, places] = found[places].T
        if structure.crossed:
            self._fill_crossed(found)
        return found

    def _fill_crossed(self, second_traces: Array) -> None:
        structure = self.sums.structure
        crossed = structure.crossed
        matrix = self.factorisation.crossed_information()
        if self.sums.reml:
            fixed = self._whitened[0][:, -structure.n_crossed :]
            matrix -= fixed.T @ fixed

        def block(f: int, a: int, g: int, b: int) -> Array:
            own = matrix[crossed[f], crossed[g]]
            left, right = (structure.factors[x].n_levels for x in (f, g))
            return own[a * left : (a + 1) * left, b * right : (b + 1) * right]

        entries = [x for x in enumerate(self.sums.parameters.entries) if x[1][0] in crossed]
        for (i, (f, a, b)), (j, (g, c, d)) in itertools.product(entries, entries):
            total = np.einsum("lm,lm", block(f, a, g, c), block(f, b, g, d))
            total += np.einsum("lm,lm", block(f, a, g, d), block(f, b, g, c))
            second_traces[i, j] = 2 * total / (1 + (a == b)) / (1 + (c == d))

    @property
    def hessian(self) -> Array:
        """The second derivatives of the deviance."""
        return self.average_information + self.sums.df * self._quadratic - self.second_traces

    @property
    def expected_information(self) -> Array:
        """The expectation of `hessian`, under REML."""
        return self.second_traces - np.outer(self.traces, self.traces) / self.sums.df

    def variations(self, spread: Array, falls: Array) -> Array:
        """How the coefficients' covariance varies with its estimated parameters.

        `spread` is a root of the covariance of the parameters, and `log σ²` has the slopes `-falls`
        in them. The result has a matrix D for each independent source of error, such that the
        variance of the estimate of `|a|²`, for `a = root' contrast`, is the sum of `(a'Da)²`.
        """
        fixed = self._whitened[0]
        identity = np.eye(len(fixed))
        slopes = self._moved(fixed) @ fixed.T - falls[:, None, None] * identity
        of_scale = math.sqrt(2 / self.sums.df) * identity
        return np.concatenate((np.tensordot(spread.T, slopes, 1), of_scale[None]))

    def inflation(self, spread: Array) -> Array:
        """Kenward and Roger's (1997) covariance of the coefficients, in the basis of `root`."""
        moved = np.tensordot(spread.T, self._moved(self._whitened[0]), 1)
        return np.eye(len(self.coef)) + 2 * sum(x @ self._projected(x).T for x in moved)
