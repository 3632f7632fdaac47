"""Firth's (1993) fit: the deviance less the log determinant of the information.

This is Jeffreys' prior as a penalty. It keeps estimates finite under separation for every link of
probabilities (Kosmidis and Firth, 2021), and under a canonical link it removes their leading bias.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.threaded import threaded
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.irls import Optimum, best_of_two_starts, first_iterate
from formulae.numerics.glm.working import GLMProblem, Iterate, working_rows
from formulae.numerics.inference.leverage import leverage
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, Step, descend


def firth(
    source: RowSource,
    family: Family,
    start: Array | None = None,
    *,
    constraints: Array | None = None,
    max_iterations: int = MAX_ITERATIONS,
    tick: Callable[[], None] | None = None,
) -> Optimum:
    """Minimise the penalised deviance, holding `constraints @ coef` as it is at the start."""
    problem = GLMProblem(threaded(source), family, constraints=constraints)

    def search(first: Iterate) -> Optimum:
        rank = first.reduction.root.rank
        found = descend(
            lambda coef: _FirthIterate(problem.at(coef), rank),
            _FirthIterate(first, rank),
            is_newton=False,
            max_iterations=max_iterations,
            tick=tick,
        )
        optimum = Optimum.at(found.point.iterate, found)
        return replace(optimum, penalty=found.point.objective - optimum.deviance)

    optimum = search(first_iterate(problem, start))
    return best_of_two_starts(problem, optimum, search) if start is None else optimum


@dataclass(frozen=True, eq=False)
class _FirthIterate:
    iterate: Iterate
    rank: int

    @property
    def coef(self) -> Array:
        return self.iterate.coef

    @property
    def unit(self) -> float:
        return self.iterate.unit

    @cached_property
    def objective(self) -> float:
        if not math.isfinite(self.iterate.deviance):
            return math.nan
        root = self.iterate.reduction.root
        if root.rank != self.rank:
            return math.inf
        return self.iterate.deviance - 2 * float(np.linalg.slogdet(root.matrix[:, root.kept])[1])

    @cached_property
    def step(self) -> Step:
        problem = self.iterate.problem
        inverse = self.iterate.reduction.root.inverse
        measure = partial(_penalty_gradient, problem.family, self.coef, inverse)
        gradient = problem.source.total(measure)
        return self.iterate.step_for(self.iterate.effects + gradient @ inverse)

    def whitened(self, changes: Array) -> Array:
        return self.iterate.whitened(changes)


def _penalty_gradient(family: Family, coef: Array, inverse: Array, rows: Rows) -> Array:
    """The gradient of half the log determinant: `X' (leverage * d log(weight) / d eta) / 2`."""
    hat = leverage(working_rows(family, coef, rows), inverse)
    link = family.link
    if link.tails is not None:  # else Poisson's log link, under which the derivative is 1
        eta = rows.linear_predictor(coef)
        mu, rest = link.tails(eta)
        slope = link.slope(eta)
        hat *= 2 * link.curvature(eta) / slope - slope * (rest - mu) / (mu * rest)
    return rows.design.transpose_times(hat) / 2
