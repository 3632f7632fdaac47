"""Least squares with stationary autoregressive errors, by profiled (restricted) likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.correlated.structures import Autoregressive, innovations

LIMIT = 9.0  # on the unbounded scale of a partial autocorrelation, where it is all but ±1


def predictors(partials: Array) -> list[Array]:
    """The best linear predictors from 0, 1, 2... earlier values: the Durbin-Levinson recursion."""
    found = [np.zeros(0)]
    for partial in partials:
        found.append(np.append(found[-1] - partial * found[-1][::-1], partial))
    return found


@dataclass(frozen=True, eq=False)
class AutoregressiveErrors:
    """The regression of the last of some `columns` on the others. `df` divides the squares."""

    structure: Autoregressive
    columns: Array
    df: int

    @cached_property
    def _pairs(self) -> tuple[Array, Array, Array]:
        """Each row beside its predecessor, their gap, and the number of rows that it stands for.

        The rows with a common gap are replaced by a triangle with the same cross-products.
        """
        pairs = np.hstack((self.columns, np.roll(self.columns, 1, 0)))
        width = pairs.shape[1]
        gaps = self.structure.gaps
        distinct, counts = np.unique(gaps, return_counts=True)
        is_common = counts > max(len(gaps) // 1000, 10 * width)
        is_rare = np.isin(gaps, distinct[is_common], invert=True)
        roots = [np.linalg.qr(pairs[gaps == gap], mode="r") for gap in distinct[is_common]]
        return (
            np.vstack([pairs[is_rare], *roots]),
            np.append(gaps[is_rare], distinct[is_common].repeat(width)),
            np.append(np.ones(is_rare.sum()), counts[is_common].repeat(width) / width),
        )

    def at(self, z: Array) -> tuple[float, Array]:
        """-2 log-likelihood and the triangle of whitened `[X y]`, at partial correlations `z`."""
        partials = self.structure.correlation(z)
        if len(z) > 1:
            whitened, log_determinant = self._on_grid(partials)
        else:
            pairs, gaps, counts = self._pairs
            current, previous = np.hsplit(pairs, 2)
            correlations = partials**gaps
            whitened = innovations(current, previous, correlations)
            log_determinant = float(counts @ np.log1p(-np.square(correlations)))
        triangle = np.asarray(np.linalg.qr(whitened, mode="r"))
        logs = 2 * np.log(np.abs(triangle.diagonal()))
        if self.df < len(self.columns):
            log_determinant += logs[:-1].sum()
        kernel = self.df * (math.log(2 * math.pi / self.df) + logs[-1] + 1)
        return float(kernel + log_determinant), triangle

    def maximise(self, order: int, tick: Callable[[], None]) -> tuple[Array, bool]:
        """The `z` of the greatest likelihood, and whether the search settled there."""

        def deviance(z: Any) -> float:
            tick()
            return self.at(np.atleast_1d(z))[0]

        # With gaps there may be a peak of each sign, so a coarse grid comes first.
        grid = np.array([0, 0.3, 0.7, 1.2, 2, 3, 4.5, 6.5, LIMIT])
        grid = np.union1d(grid, -grid)
        best = np.argmin([deviance(z) for z in grid])
        bounds = grid[np.clip([best - 1, best + 1], 0, len(grid) - 1)]
        found = scipy.optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-8})
        if order == 1:
            return np.array([found.x]), bool(found.success)
        joint = scipy.optimize.minimize(  # type: ignore[call-overload]
            lambda z: (deviance(z) - found.fun) / self.df,
            np.append(np.clip(found.x, -2, 2), np.zeros(order - 1)),
            jac="3-point",
            bounds=[(-LIMIT, LIMIT)] * order,
            options={"ftol": 1e-15, "gtol": 1e-8},
        )
        return joint.x, bool(np.abs(joint.jac).max() < 1e-3 / math.sqrt(self.df))

    def _on_grid(self, partials: Array) -> tuple[Array, float]:
        """Whiten series in which every step has a row, and project out the rows that were added."""
        times = self.structure.times.astype(np.intp)  # each group's begin at zero
        lengths = times[self.structure.sizes.cumsum() - 1] + 1
        starts = lengths.cumsum() - lengths
        observed = starts[self.structure.groups] + times
        orders = np.minimum(np.arange(lengths.sum()) - starts.repeat(lengths), len(partials))
        sds = np.sqrt(np.cumprod([1, *(1 - partials**2)]))
        filters = [np.pad([1, *-x], (0, len(partials) - len(x))) for x in predictors(partials)]
        bands = (filters / sds[:, None])[orders].T
        shape = len(orders), len(orders)
        whitening = scipy.sparse.dia_array((bands, np.arange(len(bands))), shape).T.tocsc()
        whitened = whitening[:, observed] @ self.columns
        log_determinant = 2 * np.log(sds)[orders].sum()
        if len(observed) < len(orders):
            added = whitening[:, np.delete(np.arange(len(orders)), observed)]
            factor = scipy.sparse.linalg.splu((added.T @ added).tocsc())
            whitened -= added @ factor.solve(added.T @ whitened)
            log_determinant += np.log(np.abs(factor.U.diagonal())).sum()
        return whitened, log_determinant
