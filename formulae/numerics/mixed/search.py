"""The search for the covariances that maximise a linear mixed model's likelihood.

Newton's steps are taken in the entries of a triangular root of each block of G, which need no
bounds: a variance of zero is an ordinary minimum there. The root is taken afresh at each step in
the block's own eigenvectors, largest first, so that it never degenerates. The average information
stands in for the Hessian for as long as it converges quickly, which on large data is to the end.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.line_search import backtrack
from formulae.numerics.mixed.linear import ProfiledLikelihood, Sums, VarianceParameters
from formulae.numerics.mixed.structure import Structure

_SETTLED = 2e-13  # the fall in the deviance still to come, for each effect, that ends the search
_ROUNDING = 1e-15
_NEGLIGIBLE = 1e-8  # a variance below this share of the noise in a level's mean is zero
_SMALL = 500  # effects, up to which a further step or start takes little time
_FEW_LEVELS = 8  # for each effect, below which the likelihood may well have several maxima


class VarianceOptimum(NamedTuple):
    """Where a search ended."""

    at: ProfiledLikelihood
    converged: bool
    iterations: int


@cache
def _lower(size: int) -> tuple[IntArray, ...]:
    return np.tril_indices(size)


class Chart:
    """Coordinates around one point: the changes in each block's root, in natural units.

    Attributes
    ----------
    jacobian, curvature
        The derivatives of the parameters, and what their second derivatives add to the Hessian.
    is_free
        Which coordinates keep the rank of G.
    """

    def __init__(self, at: ProfiledLikelihood) -> None:
        self.at = at
        size = len(at.values)
        self.jacobian = np.zeros((size, size))
        self.curvature = np.zeros((size, size))
        self.is_free = np.zeros(size, bool)
        self._roots = []
        sums = at.sums
        slopes = sums.parameters.slopes(at.gradient)
        for f, own, places in sums.parameters.blocks:
            variances, vectors = np.linalg.eigh(at.covariances[f][own, own])
            noise = sums.noise(f)
            floor = max(_NEGLIGIBLE * noise, 10 * _ROUNDING * variances[-1])
            variances = np.where(variances > floor, variances, 0)[::-1]
            root = vectors[:, ::-1] * np.sqrt(variances)
            axes = vectors[:, ::-1] * np.sqrt(variances + noise)
            rows, columns = _lower(len(root))
            outer = axes[:, None, rows] * root[:, columns]
            self.jacobian[places, places] = outer[rows, columns] + outer[columns, rows]
            bend = (axes.T @ slopes[f][own, own] @ axes)[rows[:, None], rows]
            self.curvature[places, places] = 2 * bend * (columns[:, None] == columns)
            self.is_free[places] = variances[columns] > 0
            self._roots.append((places, root, axes))

    def hessian(self, information: Array) -> Array:
        """A Hessian in the parameters, as one in these coordinates."""
        return self.jacobian.T @ information @ self.jacobian + self.curvature

    def values(self, step: Array) -> Array:
        """The parameters after a step."""
        values = np.empty(len(step))
        for places, root, axes in self._roots:
            change = np.zeros(root.shape)
            change[_lower(len(root))] = step[places]
            moved = root + axes @ change
            values[places] = (moved @ moved.T)[_lower(len(root))]
        return values

    def newton(self, information: Array) -> tuple[Array, float]:
        """A step downhill, also from a saddle, and the fall in the deviance that it promises."""
        curvatures, vectors = np.linalg.eigh(self.hessian(information))
        slopes = self.at.gradient @ self.jacobian @ vectors
        lengths = -slopes / np.fmax(np.abs(curvatures), 1e-9)
        is_saddle = (curvatures < -1e-5) & (np.abs(lengths) < 0.2)
        lengths = np.clip(np.where(is_saddle, np.copysign(0.2, lengths), lengths), -3, 3)
        return vectors @ lengths, -float(slopes @ lengths + curvatures @ lengths**2 / 2)


def minimise(
    start: ProfiledLikelihood, most: int = MAX_ITERATIONS, tick: Callable[[], None] = lambda: None
) -> VarianceOptimum:
    """The nearest minimum of the deviance."""
    at = start
    is_exact = False
    previous = math.inf
    settled = _SETTLED * at.sums.structure.size
    for iteration in range(most):
        if at.is_perfect:
            return VarianceOptimum(at, False, iteration)
        chart = Chart(at)
        step, fall = chart.newton(at.average_information)
        # What the rows' sum of squares loses to cancellation bounds the deviance's accuracy.
        noise = _ROUNDING * (abs(at.deviance) + at.sums.df * at.sums.gram[-1, -1] / at.rss)
        is_exact |= fall < settled or (fall > previous / 20 and (fall < 0.3 or iteration > 12))
        if is_exact:
            step, fall = chart.newton(at.hessian)
        if fall < settled or (is_exact and previous / 2 < fall < noise):
            return VarianceOptimum(_finished(chart, step), True, iteration)
        found = _descend(chart, step, 20 * noise)
        if found is None and is_exact:
            return VarianceOptimum(at, False, iteration)
        is_exact |= found is None
        at = found or at
        previous = fall
        tick()
    return VarianceOptimum(at, False, most)


def _descend(chart: Chart, step: Array, slack: float) -> ProfiledLikelihood | None:
    return backtrack(
        lambda length: ProfiledLikelihood(chart.at.sums, chart.values(length * step)),
        lambda trial: trial.deviance <= chart.at.deviance + slack,
        attempts=25,
    )


def _finished(chart: Chart, step: Array) -> ProfiledLikelihood:
    """The point with negligible variances exactly zero, after a last step if that is cheap."""
    at = chart.at
    if chart.is_free.all() and at.sums.structure.size > _SMALL:
        return at
    last = ProfiledLikelihood(at.sums, chart.values(step * chart.is_free))
    last.second_traces = at.second_traces  # which so short a step changes by less than their error
    return last


def best_minimum(start: ProfiledLikelihood, most: int, tick: Callable[[], None]) -> VarianceOptimum:
    """The least of the minima from one start or, where levels are few, from several."""
    best = minimise(start, most, tick)
    sums = start.sums
    factors = sums.structure.factors
    is_small = any(x.n_levels < _FEW_LEVELS * len(x.columns) for x in factors)
    if sums.structure.size <= _SMALL and (is_small or not Chart(best.at).is_free.all()):
        for scale in (0.01, 30.0):
            other = minimise(
                ProfiledLikelihood(sums, scale * sums.parameters.is_variance), most, tick
            )
            if other.converged and other.at.deviance < best.at.deviance - 1e-8 * best.converged:
                best = other
    return best


def starting_point(sums: Sums) -> ProfiledLikelihood:
    """Uncorrelated effects, which together vary about as much as the noise."""
    is_variance = sums.parameters.is_variance
    return ProfiledLikelihood(sums, is_variance / is_variance.sum())


def moment_step(at: ProfiledLikelihood) -> ProfiledLikelihood:
    """A better start, if it is one: each variance times its observed over its expected form.

    This is MacKay's fixed point, which gets the orders of magnitude right far sooner than Newton.
    """
    is_variance = at.sums.parameters.is_variance
    ratios = at.sums.df * at.falls / np.where(is_variance, at.traces, 1)
    trial = ProfiledLikelihood(at.sums, at.values * np.clip(ratios, 0.02, 1e4))
    return trial if trial.deviance < at.deviance else at


def unidentified(at: ProfiledLikelihood) -> BoolArray:
    """The parameters that the restricted likelihood cannot tell from the others or the noise."""
    if (absorbed := _absorbed(at)).any():
        return absorbed
    scales = np.sqrt(np.abs(at.average_information.diagonal()) + 1e-6 * at.sums.df)
    if np.linalg.eigvalsh(at.average_information / np.outer(scales, scales))[0] > 1e-8:
        return absorbed
    # The average information may be singular by chance, which the expected one is not.
    restricted = ProfiledLikelihood(replace(at.sums, reml=True), at.values)
    return _flat(restricted.expected_information, restricted)


def redundant(structure: Structure, parameters: VarianceParameters, fixed: Array) -> BoolArray:
    """The same even without any noise. `fixed` is `X'Z`, for orthonormal columns X."""
    against = np.pad(fixed, ((0, 1), (0, 0)))
    products = structure.crossproducts(None), against, np.eye(len(against))
    sums = Sums(structure, parameters, *products, len(structure.factors[0].codes), False, 0.0)
    at = ProfiledLikelihood(sums, np.zeros(len(parameters.entries)))
    return _absorbed(at) | _flat(at.second_traces, at)


def _absorbed(at: ProfiledLikelihood) -> BoolArray:
    """The variances of effects that lie in the span of the fixed terms."""
    whole = at.traces + at.sums.reml * at.fixed_traces
    return np.asarray(at.sums.parameters.is_variance & (at.fixed_traces > (1 - 1e-8) * whole))


def _flat(information: Array, at: ProfiledLikelihood) -> BoolArray:
    scales = np.sqrt(np.abs(at.second_traces.diagonal()) + 1e-12)
    curvatures, vectors = np.linalg.eigh(information / np.outer(scales, scales))
    return np.linalg.norm(vectors[:, curvatures < 3e-5], axis=1) > 0.05  # type: ignore[no-any-return]


def observed_spread(at: ProfiledLikelihood) -> Array:
    """A root of the parameters' covariance. Those on the boundary are held there."""
    chart = Chart(at)
    free = chart.is_free
    return chart.jacobian[:, free] @ spread_of(chart.hessian(at.hessian)[np.ix_(free, free)])


def spread_of(hessian: Array) -> Array:
    """A root of the covariance that a Hessian of the deviance implies."""
    scales = np.sqrt(np.abs(hessian.diagonal()))
    curvatures, vectors = np.linalg.eigh(hessian / np.outer(scales, scales))
    kept = curvatures > 1e-10
    return vectors[:, kept] * np.sqrt(2 / curvatures[kept]) / scales[:, None]  # type: ignore[no-any-return]
