"""The submodels of a GLM: IRLS on some columns, started from a neighbour's coefficients."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from formulae.analysis.selection.scope import Subset
from formulae.analysis.selection.submodels import Measure, Score, Submodels
from formulae.core.protocols import Regression
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.folds import in_fold, outside_fold
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.irls import Optimum
from formulae.numerics.glm.refits import Refits, refit
from formulae.numerics.glm.working import deviance_at
from formulae.numerics.linear.least_squares import Solution, centred_least_squares
from formulae.numerics.linear.submodels import ReducedRegression

_TOLERANCE = 1e-5  # in standard errors; the deviance is right to the square of it


class IRLSFit(Regression, Protocol):
    """A GLM whose submodels can start from its optimum."""

    @property
    @abstractmethod
    def optimum(self) -> Optimum:
        """Where IRLS ended."""

    @property
    def family(self) -> Family: ...

    @abstractmethod
    def llf_at(self, deviance: float) -> float:
        """The log-likelihood of any model of this response and family that has this deviance."""


@dataclass(frozen=True, eq=False)
class GLMSubmodels(Submodels):
    """Submodels by IRLS. `coefficients` are those of each one that converged."""

    fit: IRLSFit
    coefficients: dict[Subset, Array] = field(default_factory=dict)

    def neighbours(
        self, subset: Subset, others: Sequence[Subset], score: Score | None = None
    ) -> dict[Subset, Measure]:
        centre = self._optimum(subset)
        found: dict[Subset, Measure] = {}
        bounds = dict.fromkeys(others, -math.inf)
        least = math.inf
        if score is not None:
            bounds = {other: self._lower_bound(other, score) for other in others}
            least = score(self.measure(subset))
        for other in sorted(others, key=bounds.__getitem__):
            if bounds[other] > least:
                break
            if other not in self.measured:
                self._record(other, self._beside(subset, centre, other))
            found[other] = self.measured[other]
            least = min(least, score(found[other])) if score else least
        return {other: found[other] for other in others if other in found}

    def held_out_error(self, subset: Subset) -> float:
        """The deviance of held-out rows, for each row."""
        assert self.folds is not None
        self.measure(subset)
        source = self._source(subset).map(self.folds.assign)
        family = self.fit.family
        deviance = 0.0
        for k in range(self.folds.count):
            coef = self._fitted(source.map(partial(outside_fold, k)), subset).coef
            deviance += deviance_at(source.map(partial(in_fold, k)), family, coef)
            self.tick()
        return deviance / self.scope.sample.nobs if math.isfinite(deviance) else math.inf

    @cached_property
    def _solution(self) -> Solution:
        return centred_least_squares(self.spans.rows(self.scope.sample.rows))

    @cached_property
    def _rows(self) -> RowSource:
        centring = self.spans.centring(self._solution, self.scope)
        return centring.source(self.spans.rows(self.scope.sample.rows))

    @cached_property
    def _aliased_design(self) -> ReducedRegression | None:
        """The design without working weights, which may vanish; None if it has full rank."""
        if self._solution.root.kept.all():
            return None
        return self.spans.regression(self._solution, self.scope)

    def _source(self, subset: Subset) -> RowSource:
        return self._rows.map(partial(_select, self.spans.columns(subset)))

    def _measure(self, subset: Subset) -> Measure:
        self._optimum(subset)
        return self.measured[subset]

    def _measure_at(self, subset: Subset, deviance: float) -> Measure:
        fit = self.fit
        columns = self.spans.columns(subset)
        design = self._aliased_design
        rank = len(columns) if design is None else design.fitted(columns)[0].rank
        n_parameters = rank + self.has_dispersion
        llf = math.nan if math.isnan(deviance) else fit.llf_at(deviance)
        return Measure(n_parameters, fit.nobs - rank, deviance, llf)

    def _record(self, subset: Subset, optimum: Optimum) -> None:
        if subset not in self.measured:
            is_limit = optimum is self.fit.optimum and self.fit.separated
            deviance = optimum.deviance if is_limit else optimum.least
            deviance = math.inf if math.isnan(optimum.deviance) else deviance
            self.measured[subset] = self._measure_at(subset, deviance)
        if optimum.converged:
            self.coefficients[subset] = optimum.coef
        self.tick()

    def _optimum(self, subset: Subset) -> Optimum:
        """Fit a submodel, unless it is the given fit, and record its measure."""
        is_own = self.scope.sample is self.fit.sample and not self.spans.recoded
        is_own = is_own and not (self._solution.centring.steps or self.fit.estimates.centring.steps)
        is_given = is_own and subset == self.scope.everything
        optimum = self.fit.optimum if is_given else self._fitted(self._source(subset), subset)
        self._record(subset, optimum)
        return optimum

    def _fitted(self, source: RowSource, subset: Subset) -> Optimum:
        """Fit rows of a submodel's columns, starting from its coefficients if they are known."""
        width = len(self.spans.columns(subset))
        start = self.coefficients.get(subset)
        if start is None and width:
            return refit(source, self.fit.family, tolerance=_TOLERANCE)
        refits = Refits(source, self.fit.family, self.fit.solution.centred)
        return refits.of_columns(np.arange(width), np.zeros(0) if start is None else start)

    def _beside(self, subset: Subset, centre: Optimum, other: Subset) -> Optimum:
        """Fit a neighbour of a subset, starting from that subset's own optimum."""
        if centre.solution is None:
            return self._fitted(self._source(other), other)
        own = self.spans.columns(subset)
        wanted = self.spans.columns(other)
        refits = Refits(self._source(subset | other), self.fit.family, centre.solution)
        if other < subset:
            return refits.of_columns(np.flatnonzero(np.isin(own, wanted)))
        start = np.zeros(len(wanted))
        start[np.isin(wanted, own)] = centre.coef
        return refits.of_columns(np.arange(len(wanted)), start)

    def _lower_bound(self, subset: Subset, score: Score) -> float:
        """A score that a submodel cannot beat, as it fits no better than any that contains it."""
        larger = (measure.deviance for other, measure in self.measured.items() if subset <= other)
        known = [deviance for deviance in larger if not math.isnan(deviance)]
        if not known or self._aliased_design is not None:  # an idle term must be seen to be idle
            return -math.inf
        return score(self._measure_at(subset, max(known) * (1 - 1e-9)))


def _select(columns: IntArray, rows: Rows) -> Rows:
    return replace(rows, design=rows.design.select(columns))
