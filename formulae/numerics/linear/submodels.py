"""Least squares on any subset of a design's columns, from its root and without its rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.linear.centring import UNCENTRED, Centring
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import ALIASED, CholeskyFactor, norms, triangularise

_DEPENDENT = 1e-9  # a root holds the dependencies among its columns to about this share of them
_ROUNDED = 1e-14  # the share of a column, as the data holds it, that may be rounding


def joined(groups: Sequence[IntArray]) -> IntArray:
    """The columns of some groups, one after another."""
    return np.concatenate([np.zeros(0, int), *groups])


def upper_factor(matrices: Array) -> Array:
    """The R of a QR factorisation, of one matrix or of each in a stack."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


@dataclass(frozen=True, eq=False)
class ReducedRegression:
    """A few rows of `[X y]` that have the cross-products of all the rows.

    A column is aliased when others leave no more of it than its floor. A residual sum of squares
    below `noise` is rounding.
    """

    matrix: Array
    floors: Array
    noise: float

    @classmethod
    def of(
        cls, solutions: Sequence[Solution], intercept: bool, centring: Centring = UNCENTRED
    ) -> "ReducedRegression":
        """The regression on all the rows of some solutions. An intercept is the first column.

        Columns that the solutions had after a `centring` still hold the rounding of their data.
        """
        matrix = np.vstack([condensed_rows(solution) for solution in solutions])
        if len(solutions) > 1:
            matrix = upper_factor(matrix)
        lengths = norms(matrix)
        floors = ALIASED * lengths[:-1]
        if not any(solution.root.kept.all() for solution in solutions):
            centred = triangularise(matrix, np.zeros(1))[0][1:] if intercept else matrix
            floors = np.maximum(floors, _DEPENDENT * norms(centred)[:-1])
        if centring.coarseness is not None:
            floors = np.maximum(floors, _ROUNDED * lengths[:-1] * centring.coarseness)
        rounding = math.ulp(1.0) * float(64 * lengths[-1] + 2 * abs(centring.response) * lengths[0])
        noise = max(rounding**2, 1e-300)
        return cls(matrix, floors, noise)

    @property
    def rss(self) -> float:
        """The sum of squares of the response."""
        return max(float(self.matrix[:, -1] @ self.matrix[:, -1]), self.noise)

    def select(self, columns: IntArray) -> "ReducedRegression":
        """The regression on some columns, in the order given."""
        return ReducedRegression(
            self.matrix[:, np.append(columns, -1)], self.floors[columns], self.noise
        )

    def fitted(self, columns: IntArray) -> tuple[CholeskyFactor, Array, float]:
        """The root, the effects and the residual sum of squares of a fit on some columns."""
        own = self.select(columns)
        rotated, kept = triangularise(own.matrix, own.floors)
        head, tail = np.split(rotated, [kept.sum()])
        return CholeskyFactor.of(head[:, :-1], kept), head[:, -1], replace(own, matrix=tail).rss

    def given(self, columns: IntArray) -> tuple[int, "ReducedRegression"]:
        """The rank of some columns, and what they leave of every column and of the response."""
        if not len(columns):
            return 0, self
        others = np.setdiff1d(np.arange(self.matrix.shape[1]), columns, assume_unique=True)
        rotated, kept = triangularise(
            self.matrix[:, joined([columns, others])], self.floors[columns]
        )
        rank = int(kept.sum())
        left = np.zeros((len(rotated) - rank, self.matrix.shape[1]))
        left[:, others] = rotated[rank:, len(columns) :]
        return rank, replace(self, matrix=left)

    def additions(self, groups: Sequence[IntArray]) -> Iterator[tuple[int, float]]:
        """The rank and the residual sum of squares of a fit on each group of columns alone."""
        columns = self.matrix[:, :-1]
        response = self.matrix[:, -1:]
        lengths = norms(columns)
        is_estimable = lengths > self.floors
        slopes = (response.T @ columns) / np.where(is_estimable, lengths**2, np.inf)
        alone = np.maximum(norms(response - columns * slopes) ** 2, self.noise)
        for group in groups:
            if len(group) == 1:
                yield int(is_estimable[group[0]]), float(alone[group[0]])
            else:
                rank, rest = self.select(group).given(np.arange(len(group)))
                yield rank, rest.rss

    def removals(
        self, columns: IntArray, groups: Sequence[IntArray]
    ) -> Iterator[tuple[int, float]]:
        """The rank and the residual sum of squares of a fit on `columns` less each group."""
        root, effects, rss = self.fitted(columns)
        places = np.zeros(len(self.floors), int)
        places[columns] = np.arange(len(columns))
        lengths = norms(root.matrix)
        aliased = np.flatnonzero(~root.kept)
        shares = np.abs(root.inverse @ root.matrix[:, aliased]) * lengths[:, None]
        depends_on = shares > self.floors[columns[aliased]]
        for group in groups:
            own = places[group]
            if len(aliased) and depends_on[own][:, ~np.isin(aliased, own)].any():
                # An aliased column may take the place of one that goes.
                smaller, _, squares = self.fitted(np.delete(columns, own))
                yield smaller.rank, squares
                continue
            # A row of the inverse is orthogonal to every column but its own.
            lost = root.inverse[own[root.kept[own]]].T
            basis = np.linalg.qr(lost)[0] if lost.shape[1] > 1 else lost / norms(lost)
            yield root.rank - lost.shape[1], rss + float(np.sum((effects @ basis) ** 2))


def condensed_rows(solution: Solution) -> Array:
    """A few rows of `[X y]` that have the cross-products of the rows behind a solution."""
    rank, width = solution.root.matrix.shape
    matrix = np.zeros((rank + 1, width + 1))
    matrix[:-1, :-1] = solution.root.matrix
    matrix[:-1, -1] = solution.effects
    matrix[-1, -1] = math.sqrt(solution.rss)
    return matrix
