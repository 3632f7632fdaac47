"""Tests on a regression's effects: its coefficients in the orthonormal basis of its columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulae.analysis.anova.terms import containing_columns, type_three
from formulae.core.protocols import LeastSquares, Regression, supplies
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference import hypotheses
from formulae.numerics.linear.least_squares import least_squares


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects of a fit, with Wald's F statistics under its covariance."""

    fit: Regression

    def by_term(self, kind: int) -> dict[str, float]:
        """The statistic of each term that has any degrees of freedom."""
        tests = self.in_hypotheses(kind, self._vectors, self._centred_vectors)
        lone = self.in_hypotheses(kind, self._unsupported, self._unsupported)
        return {label: _statistic(tests[label], lone[label]) for label in tests}

    def by_model(self, smaller: Sequence[Regression]) -> Array:
        """The statistic of each step from the first of some nested fits up to this one."""
        first = smaller[0]
        has_constant = supplies(first, LeastSquares) and first.constant is not None
        vectors = self._centred_vectors if has_constant else self._vectors
        bases = [*map(self._basis_of, smaller), np.eye(len(vectors))]
        steps = (hypotheses.nested_steps(bases, x) for x in (vectors, self._unsupported))
        return np.array(list(map(_statistic, *steps)))

    def overall(self, constant: Array | None) -> float:
        """The statistic of all the effects but those of the constant."""
        null = np.zeros((self.fit.rank, 0)) if constant is None else constant[:, None]
        return _statistic(
            hypotheses.beyond(null, self._centred_vectors),
            hypotheses.beyond(null, self._unsupported),
        )

    def in_hypotheses(self, kind: int, vectors: Array, centred: Array) -> dict[str, Array]:
        """The coordinates of some vectors in the hypothesis of each term that has any dimension.

        The `centred` vectors have more digits, and serve where centring leaves a hypothesis alone.
        """
        found = (self._type_one, self._type_two, self._type_three)[kind - 1](vectors, centred)
        return {label: coordinates for label, coordinates in found.items() if len(coordinates)}

    @cached_property
    def _centred_vectors(self) -> Array:
        """Columns for the effects of the centred response, and for a root of their covariance."""
        solution = self.fit.solution.centred
        estimates = self.fit.centred_estimates
        matrix = solution.root.matrix
        is_linear = supplies(self.fit, LeastSquares)
        effects = solution.effects if is_linear else matrix @ estimates.coef
        return np.column_stack((effects, estimates.scale * matrix @ estimates.root))

    @cached_property
    def _vectors(self) -> Array:
        if self.fit.solution.of_centred is None:
            return self._centred_vectors
        return np.column_stack((self.fit.solution.effects, self._centred_vectors[:, 1:]))

    @cached_property
    def _unsupported(self) -> Array:
        """A unit column among the effects that rests on one row or cluster; else a zero one."""
        matrix = self.fit.solution.centred.root.matrix
        if (unsupported := self.fit.centred_estimates.unsupported) is None:
            return np.zeros((len(matrix), 1))
        direction: Array = matrix @ unsupported[:, None]
        return direction / np.linalg.norm(direction)

    def _basis_of(self, small: Regression) -> Array:
        """The orthonormal basis of a fit that lies within this one, in this one's."""
        fit = self.fit
        own = fit.solution
        rows = fit.sample.rows.map(
            own.centring.columns if supplies(fit, LeastSquares) else fit.working
        )

        def stacked(big: Rows, little: Rows) -> Rows:
            return replace(big, design=big.design.beside(small.centre(little).design))

        both = least_squares(rows.pair(small.sample.rows, stacked)).root.matrix
        outer, inner = np.hsplit(both, [len(own.coef)])
        inner = inner @ small.solution.centred.root.inverse
        return (outer @ own.centred.root.inverse).T @ inner

    def _type_one(self, vectors: Array, centred: Array) -> dict[str, Array]:
        solution = self.fit.solution
        columns = self.fit.blueprint.layout.columns
        groups = [np.arange(int(self.fit.blueprint.formula.intercept)), *columns.values()]
        steps = hypotheses.sequential(solution.centred.root.matrix, groups, centred)[1:-1]
        found = dict(zip(columns, steps, strict=True))
        everything = np.arange(len(solution.coef))
        later = {x: everything[own.max(initial=-1) + 1 :] for x, own in columns.items()}
        if moved := [x for x, own in columns.items() if len(own) and self._moves(own, later[x])]:
            steps = hypotheses.sequential(solution.root.matrix, groups, vectors)[1:-1]
            found |= {x: step for x, step in zip(columns, steps, strict=True) if x in moved}
        return found

    def _type_two(self, vectors: Array, centred: Array) -> dict[str, Array]:
        found = {}
        for label, later in containing_columns(self.fit.blueprint).items():
            own = self.fit.blueprint.layout.columns[label]
            if self._moves(own, later):
                found[label] = hypotheses.adjusted(self.fit.solution.root, own, later, vectors)
            else:
                found[label] = hypotheses.adjusted(
                    self.fit.solution.centred.root, own, later, centred
                )
        return found

    def _type_three(self, vectors: Array, centred: Array) -> dict[str, Array]:
        constant = self.fit.solution.centring.constant
        found = {}
        for label, rows in type_three(self.fit).items():
            is_about_level = constant is not None and (np.abs(rows @ constant) > 1e-9).any()
            own = vectors if is_about_level else centred
            found[label] = hypotheses.constrained(self.fit.solution.root.inverse, rows, own)
        return found

    def _moves(self, own: IntArray, later: IntArray) -> bool:
        """Whether centring changes the test of some columns in a model without `later` ones."""
        if self.fit.solution.of_centred is None:
            return False
        with_own = np.ones(len(self.fit.solution.coef), bool)
        with_own[later] = False
        without = with_own.copy()
        without[own] = False
        return not all(map(self.fit.solution.centring.keeps_fit, (with_own, without)))


def _statistic(coordinates: Array, unsupported: Array) -> float:
    """Wald's F, from the coordinates in a hypothesis of the effects and of their covariance."""
    if not len(coordinates) or hypotheses.involves(unsupported):
        return math.nan
    return hypotheses.wald(coordinates[:, 0], coordinates[:, 1:]) / len(coordinates)
