"""The marginal likelihood of a mixed GLM, by Laplace's method or adaptive quadrature.

Both approximations depend on the parameters directly, through the modes of the random effects,
and through the weights there. The gradient follows all three.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.line_search import backtrack
from formulae.numerics.mixed.densities import Density, Terms
from formulae.numerics.mixed.factorisation import Factorisation
from formulae.numerics.mixed.quasi_newton import Point, QuasiNewtonResult, descend, roots_in
from formulae.numerics.mixed.structure import Structure

POINTS = (3, 7, 15, 31, 63, 127, 255)

_ENOUGH = 1e-4  # the change by more points that does not matter, in standard errors
_MAX_STEPS = 100
_SETTLED = 1e-8  # on the scale of the link
_NEAR = 2.0  # a longer move of a mode is a wild guess, whose weights may swamp all digits
_NUDGE = 1e-5  # of the spread, for central differences of the density


class Mode(NamedTuple):
    """Random `effects`, their products with G's inverse, and the rows' terms there."""

    fixed: Array
    effects: Array
    scaled: Array
    eta: Array
    terms: Terms
    objective: float


class _Integral(NamedTuple):
    """The log-likelihood, and its derivatives in each row's fixed predictor and in each root.

    The spread acts through the rows' log-likelihoods, which gives `by_spread`, through their
    scores, times `carried`, and through their weights, times `-variances / 2`.
    """

    llf: float
    by_row: Array
    by_root: list[Array]
    by_spread: float
    carried: Array
    variances: Array


@dataclass(frozen=True, eq=False)
class Marginal:
    """A likelihood. More `points` than 1 need a model with one random effect."""

    rows: Rows
    structure: Structure
    density: Density
    points: int = 1

    def at(self, params: Array, near: Point | None = None) -> Point | None:
        """The likelihood at some parameters; None where it cannot be computed."""
        rows = self.rows
        fixed = rows.linear_predictor(params[: rows.design.n_columns])
        spread = float(params[rows.design.n_columns])
        roots = roots_in(params, self.structure)
        covariances = [root @ root.T for root in roots]
        with np.errstate(all="ignore"):
            start = self._predicted(fixed, covariances, near)
            if (found := self._mode(fixed, spread, covariances, start)) is None:
                return None
            mode, factorisation, _ = found
            integrate = self._laplace if self.points == 1 else self._quadrature
            llf, by_row, by_root, by_spread, carried, variances = integrate(roots, spread, *found)
            if constant := self.density.constant:
                llf += constant(rows, spread)
                change = self._by_spread(mode.eta, spread)
                own = (constant(rows, spread + _NUDGE) - constant(rows, spread - _NUDGE)) / _NUDGE
                by_spread += float(own + 2 * carried @ change.score - variances @ change.weight) / 2
            by_coef = rows.design.transpose_times(by_row)
            slopes = np.concatenate([by_coef, by_spread, *by_root], None)
        point = Point(params, -llf, -slopes, abs(mode.objective), factorisation, mode)
        return point if np.isfinite(llf + slopes.sum()) else None

    def coefficient_directions(self, point: Point, basis: Array) -> Array:
        """A rough root of the covariance of coefficients that lie in the span of a basis."""
        design = self.rows.design
        weight = point.mode.terms.weight
        against = basis.T @ self.structure.against(design, weight)
        products = sum((x.T * weight[own]) @ x for own, x in design.products(basis))
        values, vectors = np.linalg.eigh(products - against @ point.factorisation.solve(against).T)
        values = np.fmax(np.abs(values), 1e-14 * values.max(initial=0))
        return np.asarray(basis @ vectors / np.sqrt(values))

    @property
    def spread_directions(self) -> Array:
        """The same for the spread, with no column if the family has none."""
        return np.full((1, int(self.density.constant is not None)), self.rows.total_weight**-0.5)

    def _terms(self, eta: Array, spread: float) -> Terms:
        return Terms(*map(self.rows.weigh, self.density.terms(self.rows.response, eta, spread)))

    def _by_spread(self, eta: Array, spread: float) -> Terms:
        """The derivatives of the rows' terms in the spread; zero if the family has none."""
        if self.density.constant is None:
            return Terms(*np.zeros((4, 1)))
        sides = zip(*(self._terms(eta, spread + x) for x in (_NUDGE, -_NUDGE)), strict=True)
        return Terms(*((above - below) / (2 * _NUDGE) for above, below in sides))

    def _each(self, matrices: Sequence[Array], effects: Array) -> Array:
        """Each level's effects, times its factor's matrix."""
        return self.structure.join(list(map(np.matmul, matrices, self.structure.split(effects))))

    def _predicted(self, fixed: Array, covariances: list[Array], near: Point | None) -> Array:
        """The modes times G's inverse, to first order from those at a neighbour."""
        if near is None:
            return np.zeros(self.structure.size)
        changes = list(map(np.subtract, covariances, near.factorisation.covariances))
        moved = self._each(changes, near.mode.scaled)
        pull = self.structure.transpose_times(near.mode.terms.weight * (fixed - near.mode.fixed))
        pull += near.factorisation.multiply(moved[None])[0]
        effects = near.mode.effects + moved - near.factorisation.solve(pull)
        if np.abs(effects - near.mode.effects).max() > _NEAR:
            return np.zeros(self.structure.size)
        inverses: list[Any] = [np.linalg.pinv(x, rtol=1e-12, hermitian=True) for x in covariances]
        return self._each(inverses, effects)

    def _mode(
        self, fixed: Array, spread: float, covariances: list[Array], start: Array
    ) -> tuple[Mode, Factorisation, Array] | None:
        """The modes by Newton's method, the factorisation there, and the negligible next step."""
        structure = self.structure

        def at(effects: Array, scaled: Array) -> Mode:
            eta = fixed + structure.times(effects)
            terms = self._terms(eta, spread)
            return Mode(fixed, effects, scaled, eta, terms, effects @ scaled / 2 - terms.llf.sum())

        def improved(mode: Mode, step: Array, scaled: Array) -> Mode | None:
            return backtrack(
                lambda length: at(mode.effects + length * step, mode.scaled + length * scaled),
                lambda trial: trial.objective <= mode.objective + 1e-9 * (1 + abs(mode.objective)),
            )

        mode: Mode | None = at(self._each(covariances, start), start)
        for _ in range(_MAX_STEPS):
            if mode is None or not math.isfinite(mode.objective):
                break
            products = structure.crossproducts(mode.terms.weight)
            factorisation = Factorisation(structure, products, covariances)
            if is_convex := math.isnan(factorisation.logdet):  # as far from the mode it may be
                products = structure.crossproducts(np.abs(mode.terms.weight))
                factorisation = Factorisation(structure, products, covariances)
            gradient = structure.transpose_times(mode.terms.score) - mode.scaled
            step = factorisation.solve(gradient)
            if np.abs(step).max() < _SETTLED:
                return None if is_convex else (mode, factorisation, step)
            mode = improved(mode, step, gradient - factorisation.multiply(step[None])[0])
        return None

    def _laplace(
        self, roots: list[Array], spread: float, mode: Mode, solver: Factorisation, step: Array
    ) -> _Integral:
        structure = self.structure
        _, score, weight, slope = mode.terms
        variances = solver.row_variances()
        tilt = slope * variances / -2  # of the log determinant, in each row's predictor
        pull = structure.transpose_times(tilt)
        shift = solver.solve(pull)
        carried = structure.times(shift + step)
        scaled = structure.transpose_times(score) - solver.multiply(step[None])[0]
        others = scaled / 2 + pull - solver.multiply(shift[None])[0]
        parts = roots, structure.split(scaled), structure.split(others), solver.logdet_gradients
        by_root = [(s @ t.T + t @ s.T - d) @ root for root, s, t, d in zip(*parts, strict=True)]
        llf = float(pull @ step) - mode.objective - solver.logdet / 2
        by_spread = self._by_spread(mode.eta, spread).llf.sum()
        by_row = score + tilt - weight * carried
        return _Integral(llf, by_row, by_root, by_spread, carried, variances)

    def _quadrature(
        self, roots: list[Array], spread: float, mode: Mode, solver: Factorisation, step: Array
    ) -> _Integral:
        """Gauss-Hermite nodes about each level's mode (Liu and Pierce, 1994), in units of sd."""
        codes, n_levels, (z,) = self.structure.factors[0]
        sd = roots[0].item()
        _, score, weight, slope = mode.terms

        def sums(values: Array) -> Array:
            return np.bincount(codes, values, n_levels).astype(float)

        information = sums(weight * z * z)
        curvature = 1 + sd**2 * information
        width = curvature**-0.5
        centre = sd * mode.scaled
        peak = sums(mode.terms.llf) - centre**2 / 2
        reach = sd * z * width[codes]
        moments = np.zeros((5, n_levels))
        mean_score = np.zeros(len(z))
        for node, mass in zip(*scipy.special.roots_hermitenorm(self.points), strict=True):
            u = centre + node * width
            eta = mode.eta + node * reach
            terms = self._terms(eta, spread)
            share = mass * np.exp(sums(terms.llf) - u**2 / 2 - peak + node**2 / 2)
            own = sums(terms.score * z)
            rise = sd * own - u
            by_spread = sums(self._by_spread(eta, spread).llf) if self.density.constant else 0 * u
            values = np.array([np.ones(n_levels), rise, rise * node * width, own * u, by_spread])
            moments += np.where(share > 0, share * values, 0)  # a far node may overflow
            mean_score += np.nan_to_num(share[codes] * terms.score, posinf=0, neginf=0)
        total = moments[0]
        by_centre, by_width, by_sd, by_spread = moments[1:] / total

        variance = (1 + by_width) / curvature
        variances = (sd * z) ** 2 * variance[codes]
        tilt = slope * variances / -2
        shift = (sd * sums(tilt * z) + by_centre) / curvature
        carried = sd * z * shift[codes]
        indirect = tilt - weight * carried
        by_sd += centre * sums(indirect * z) + shift * sums(score * z) - sd * variance * information
        llf = (peak + np.log(total * width / math.sqrt(2 * math.pi))).sum()
        by_row = mean_score / total[codes] + indirect
        by_root = [np.full((1, 1), by_sd.sum())]
        return _Integral(llf, by_row, by_root, by_spread.sum(), carried, variances)


def with_enough_points(
    marginal: Marginal, found: QuasiNewtonResult, most: int, tick: Callable[[], None]
) -> tuple[Marginal, QuasiNewtonResult, bool]:
    """Double the points of quadrature until more change nothing; and whether that came about."""
    for points in POINTS:
        finer = replace(marginal, points=points)
        if (point := finer.at(found.point.params, found.point)) is None:
            break
        change = (point.gradient - found.point.gradient) @ found.directions
        change = np.append(change, point.value - found.point.value)
        if points > POINTS[0] and np.abs(change).max() < _ENOUGH:
            return marginal, found, True
        marginal = finer
        found = descend(marginal, found._replace(point=point), most, tick)
    return marginal, found, False
