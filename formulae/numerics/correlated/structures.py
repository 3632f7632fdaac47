"""Correlations within groups, for rows that are sorted by group and then by time.

Each structure estimates its parameters from standardised residuals, by least squares on their
products (Prentice, 1988), where a pair counts for the product of its weights, as in geepack. It
whitens columns: it multiplies them by a root of the inverse of the correlation matrix, and raises
LinAlgError if that matrix is not positive definite.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray

_NEGLIGIBLE_LAG = 200  # pairs more rows apart than this are left out of the moments
_BINS = 4096  # gaps whose ratio is within one part in so many count as their mean


@dataclass(frozen=True, eq=False)
class Independence:
    """No correlation. `groups` holds codes without gaps, and `times` counts steps."""

    groups: IntArray
    times: Array

    @cached_property
    def sizes(self) -> IntArray:
        """The number of rows in each group."""
        return np.bincount(self.groups)

    @cached_property
    def starts(self) -> IntArray:
        """The first row of each group."""
        return np.asarray(self.sizes.cumsum() - self.sizes)

    def sums(self, values: Array) -> Array:
        """The sums of the rows of each group."""
        return np.add.reduceat(values, self.starts)

    def estimate(self, resid: Array, weights: Array) -> Array:
        """The parameters, from residuals whose weighted mean square is 1."""
        return np.zeros(0)

    def whiten(self, alpha: Array, columns: Array) -> Array:
        """Columns whose rows are uncorrelated."""
        return columns


class Exchangeable(Independence):
    """One correlation for any two rows of a group."""

    def estimate(self, resid: Array, weights: Array) -> Array:
        products, counts = (x @ (self.sums(x)[self.groups] - x) for x in (weights * resid, weights))
        return np.array([products / counts])

    def whiten(self, alpha: Array, columns: Array) -> Array:
        within = 1 - alpha
        between = within + self.sizes * alpha
        if not min(within.min(), between.min()) > 1e-10:
            raise np.linalg.LinAlgError
        shares = (1 - np.sqrt(within / between)) / self.sizes
        removed = (self.sums(columns) * shares[:, None])[self.groups]
        return np.asarray((columns - removed) / np.sqrt(within))


class Autoregressive(Independence):
    """A correlation of `alpha ** gap` between rows that are `gap` steps apart."""

    @cached_property
    def gaps(self) -> Array:
        """The steps since the group's previous row; infinite for its first."""
        gaps = np.diff(self.times, prepend=0)
        gaps[self.starts] = np.inf
        return gaps

    @cached_property
    def is_regular(self) -> bool:
        """Whether all gaps are whole, without which a negative correlation has no meaning."""
        return bool((self.times == np.rint(self.times)).all())

    def correlation(self, z: Array) -> Array:
        """The correlations that unbounded numbers stand for: Fisher's z, or the log of a range."""
        return np.tanh(z) if self.is_regular else np.exp(-np.exp(-z))

    def estimate(self, resid: Array, weights: Array) -> Array:
        shortest = self.gaps.min()
        count = int(_BINS * np.log(np.ptp(self.times) / shortest)) + 2
        sums = np.zeros((3, count))
        weighted = weights * resid
        for lag in range(1, min(self.sizes.max(), _NEGLIGIBLE_LAG + 1)):
            is_pair = self.groups[lag:] == self.groups[:-lag]
            gaps = (self.times[lag:] - self.times[:-lag])[is_pair]
            bins = (_BINS * np.log(gaps / shortest) + 0.5).astype(np.intp)
            products, counts = ((x[lag:] * x[:-lag])[is_pair] for x in (weighted, weights))
            sums += [np.bincount(bins, x, count) for x in (counts, counts * gaps, products)]
        counts, totals, products = sums[:, sums[0] > 0]
        gaps = np.rint(totals / counts) if self.is_regular else totals / counts

        def loss(alpha: float) -> float:
            return float(alpha**gaps @ (counts * alpha**gaps - 2 * products))

        def slope(alpha: float) -> float:
            return float(gaps * alpha ** (gaps - 1) @ (counts * alpha**gaps - products))

        grid = self.correlation(np.linspace(-12 if self.is_regular else -6, 12, 97))
        best = np.argmin([loss(alpha) for alpha in grid])
        low, high = grid[np.clip([best - 1, best + 1], 0, len(grid) - 1)]
        if slope(low) * slope(high) > 0:
            return np.array([np.rint(grid[best])])
        return np.array([scipy.optimize.brentq(slope, low, high, xtol=1e-15 * abs(high - low))])

    def whiten(self, alpha: Array, columns: Array) -> Array:
        if not abs(alpha[0]) < 1:
            raise np.linalg.LinAlgError
        return innovations(columns, np.roll(columns, 1, 0), alpha**self.gaps)


def innovations(columns: Array, previous: Array, correlations: Array) -> Array:
    """The standardised part of each row that the previous one does not predict."""
    carried = correlations[:, None]
    return np.asarray((columns - carried * previous) / np.sqrt(1 - carried**2))


class Unstructured(Independence):
    """A correlation for each pair of times: the upper triangle, row by row."""

    @cached_property
    def places(self) -> IntArray:
        """For each group and each distinct time, its row; -1 if it has none."""
        distinct, codes = np.unique(self.times, return_inverse=True)
        places = np.full((len(self.sizes), len(distinct)), -1)
        places[self.groups, codes] = np.arange(len(codes))
        return places

    @cached_property
    def patterns(self) -> list[tuple[IntArray, IntArray]]:
        """Each set of times that occurs, with the rows of the groups that have it."""
        patterns, codes = np.unique(self.places >= 0, axis=0, return_inverse=True)
        members = np.split(self.places[np.argsort(codes)], np.bincount(codes).cumsum()[:-1])
        return [(np.flatnonzero(x), rows[:, x]) for x, rows in zip(patterns, members, strict=True)]

    def estimate(self, resid: Array, weights: Array) -> Array:
        present = weights[self.places] * (self.places >= 0)
        table = resid[self.places] * present
        with np.errstate(invalid="ignore"):  # no group may have both of two times
            means: Array = table.T @ table / (present.T @ present)
        return means[np.triu_indices_from(means, 1)]

    def whiten(self, alpha: Array, columns: Array) -> Array:
        matrix = scipy.spatial.distance.squareform(alpha, checks=False)
        np.fill_diagonal(matrix, 1)
        whitened = np.empty_like(columns)
        for times, rows in self.patterns:
            root = np.linalg.cholesky(matrix[np.ix_(times, times)])
            whitened[rows] = np.linalg.inv(root) @ columns[rows]
        return whitened


STRUCTURES = {
    "independence": Independence,
    "exchangeable": Exchangeable,
    "ar1": Autoregressive,
    "unstructured": Unstructured,
}
