"""A location and a scale for censored and truncated values: the likelihood, and its score tests."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.likelihood.derivatives import RowLikelihood
from formulae.numerics.likelihood.noise import Noise, censored
from formulae.numerics.survival.scores import ScoreClusters, score_test

_SPANNED = 1e-9  # a function with less than this share of its size left adds nothing


class Bounds(NamedTuple):
    """Values that are exact, or else lower bounds, or with a `sign` of -1 upper ones.

    A row was seen only because its value exceeds its one of any `entries`. If the values are
    logarithms, the likelihood is that of their exponentials.
    """

    values: Array
    is_exact: BoolArray
    sign: Any = 1.0
    entries: Array | None = None
    is_logarithm: bool = False

    def likelihood(self, noise: type[Noise], eta: Array, log_scale: Any) -> RowLikelihood:
        """Each row's log-likelihood, score and Hessian."""
        found = censored(noise, self.values - eta, self.is_exact, log_scale, self.sign)
        if self.entries is not None:
            is_late = self.entries > -np.inf
            gap = np.where(is_late, self.entries - eta, 0)
            passed = censored(noise, gap, np.zeros_like(is_late), log_scale)
            pairs = zip(found, passed, strict=True)
            found = tuple(np.array(whole) - np.array(part) * is_late for whole, part in pairs)
        values, score, hessian = found
        return values - self.values * self.is_exact if self.is_logarithm else values, score, hessian


@dataclass(frozen=True, eq=False)
class LocationScale:
    """A fit, in which `z = (value - eta) / scale` is `noise`.

    `columns` span the design of `eta`, and `scale_columns` that of the log of the scale. Each check
    supposes that the noise is instead z plus a small multiple of some functions of z and of the
    row. The likelihood is concave in those multiples, which keeps its score test well behaved.
    """

    noise: type[Noise]
    bounds: Bounds
    eta: Array
    scales: Array
    columns: Array
    scale_columns: Array

    def linearity(self, weights: Array, units: ScoreClusters | None) -> tuple[float, int]:
        """The test of adding the square and the cube of `eta`, as in RESET."""
        eta = (self.eta - np.average(self.eta, weights=weights)) / (self.eta.std() or 1)
        powers = np.array([eta**2, eta**3]) / self.scales
        return self._test(lambda _: (powers, 0 * powers), weights, units)

    def constant_scale(self, weights: Array, units: ScoreClusters | None) -> tuple[float, int]:
        """The test of letting the scale depend on the columns."""
        if not self.scale_columns.size:  # a scale that is fixed is a matter of the distribution
            return math.nan, 0
        return self._test(lambda z: (z * self.columns.T, self.columns.T), weights, units)

    def shape(self, weights: Array, units: ScoreClusters | None) -> tuple[float, int]:
        """The test of another skewness and other tails, along the sinh-arcsinh transformation."""

        def changes(z: Array) -> tuple[Array, Array]:
            root = np.hypot(1, z)
            angle = np.arcsinh(z)
            slopes = np.ones_like(z), z / root, 1 + z * angle / root
            return np.array([z, root, angle * root]), np.array(slopes)

        return self._test(changes, weights, units)

    def _test(
        self,
        added: Callable[[Array], tuple[Array, Array]],
        weights: Array,
        units: ScoreClusters | None,
    ) -> tuple[float, int]:
        """The score test of some `added` functions of z, which come with their derivatives."""
        bounds = self.bounds
        location = self.columns.T / self.scales
        n_fitted = len(location) + self.scale_columns.shape[1]
        ends: list[tuple[Array, BoolArray, Any]] = [(bounds.values, bounds.is_exact, 1.0)]
        if bounds.entries is not None:  # the likelihood of surviving until entry is taken away
            is_late = bounds.entries > -np.inf
            entries = np.where(is_late, bounds.entries, self.eta)
            ends.append((entries, np.zeros_like(is_late), -1.0 * is_late))
        scores: Any = 0.0
        information: Any = 0.0
        sizes: Any = 0.0
        for values, is_exact, counts in ends:
            z = (values - self.eta) / self.scales
            _, score, hessian = censored(self.noise, z, is_exact, 0.0, bounds.sign)
            changes, slopes = added(z)
            changes = np.vstack((location, z * self.scale_columns.T, changes))
            slopes = np.vstack((0 * location, self.scale_columns.T, slopes)) * is_exact
            scores += (slopes - changes * score[0]) * counts
            curved = changes * (hessian[0][0] * counts * weights)
            information += (slopes * weights) @ slopes.T - curved @ changes.T
            sizes += (changes**2 + slopes**2) @ weights
        # Each added function, less the part of it that the fitted parameters can take up.
        basis = np.diag(np.where(sizes > 0, sizes, 1) ** -0.5)
        whole = basis @ information @ basis
        taken = np.linalg.lstsq(whole[:n_fitted, :n_fitted], whole[:n_fitted, n_fitted:])[0]
        basis = basis[:, n_fitted:] - basis[:, :n_fitted] @ taken
        values, vectors = np.linalg.eigh(basis.T @ information @ basis)
        is_new = values > _SPANNED
        efficient = scores.T @ basis @ (vectors[:, is_new] / np.sqrt(values[is_new]))
        totals = None if units is None else units.totals(efficient)
        variance = np.eye(efficient.shape[1]) if totals is None else totals.T @ totals
        return score_test(weights @ efficient, variance, np.trace(variance))
