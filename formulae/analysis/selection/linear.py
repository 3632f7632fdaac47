"""The submodels of a least-squares fit, which its root answers for without the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from formulae.analysis.goodness_of_fit import gaussian_llf
from formulae.analysis.selection.scope import Subset
from formulae.analysis.selection.submodels import Measure, Score, Submodels
from formulae.core.protocols import LeastSquares
from formulae.numerics.arrays import Array
from formulae.numerics.data.folds import in_fold
from formulae.numerics.linear.least_squares import Solution, centred_least_squares, least_squares
from formulae.numerics.linear.submodels import ReducedRegression, condensed_rows


@dataclass(frozen=True, eq=False)
class RefittedSquares(Submodels):
    """Submodels by least squares, each fitted afresh, as absorbed factors require."""

    fit: LeastSquares

    misfit = "rss"

    @property
    def has_dispersion(self) -> bool:
        return not self.fit.has_known_noise

    @property
    def null_variance(self) -> float:
        fit = self.fit
        return float(fit.tss / (fit.df_model + fit.df_resid))

    def _measure(self, subset: Subset) -> Measure:
        fit = self.refit(subset)
        return Measure(fit.n_parameters, fit.df_resid, fit.rss, fit.llf)


@dataclass(frozen=True, eq=False)
class LinearSubmodels(RefittedSquares):
    """Submodels by least squares, from the root alone."""

    @property
    def null_variance(self) -> float:
        fit = self.fit
        return float(max(fit.tss, self.regression.noise) / (fit.df_model + fit.df_resid))

    @cached_property
    def regression(self) -> ReducedRegression:
        """The regression on all the terms' columns."""
        return self.spans.regression(self._solution, self.scope)

    def measure_of(self, rank: int, rss: float) -> Measure:
        """The measure of a submodel of this rank and residual sum of squares."""
        fit = self.fit
        is_estimated = self.has_dispersion
        llf = gaussian_llf(rss, fit.nobs, fit.log_weights, None if is_estimated else 1.0)
        return Measure(rank + is_estimated, fit.nobs - rank, rss, llf)

    def neighbours(
        self, subset: Subset, others: Sequence[Subset], score: Score | None = None
    ) -> dict[Subset, Measure]:
        columns = self.spans.columns(subset)
        found: dict[Subset, Measure] = {}
        if smaller := [other for other in others if other < subset]:
            groups = [self.spans.of_terms(subset - other) for other in smaller]
            fits = zip(smaller, self.regression.removals(columns, groups), strict=True)
            found |= {other: self.measure_of(rank, rss) for other, (rank, rss) in fits}
        if larger := [other for other in others if other > subset]:
            rank, rest = self.regression.given(columns)
            groups = [self.spans.of_terms(other - subset) for other in larger]
            fits = zip(larger, rest.additions(groups), strict=True)
            found |= {other: self.measure_of(rank + gain, rss) for other, (gain, rss) in fits}
        return found

    def held_out_error(self, subset: Subset) -> float:
        """The root mean squared error on held-out rows."""
        columns = self.spans.columns(subset)
        squares = 0.0
        for training, held_out in self._by_fold:
            root, effects, _ = training.fitted(columns)
            errors = held_out[:, -1] - held_out[:, columns] @ (root.inverse @ effects)
            squares += float(errors @ errors)
        self.tick()
        return math.sqrt(squares / self._total_weight)

    @cached_property
    def _solution(self) -> Solution:
        sample = self.scope.sample
        if sample is self.fit.sample and not self.spans.recoded:
            return self.fit.solution
        return centred_least_squares(self.spans.rows(sample.rows))

    @cached_property
    def _total_weight(self) -> float:
        return self.scope.sample.rows.total(lambda rows: rows.total_weight)

    @cached_property
    def _by_fold(self) -> list[tuple[ReducedRegression, Array]]:
        """For each fold, the regression on the other rows, and its own rows condensed."""
        assert self.folds is not None
        source = self.spans.rows(self.scope.sample.rows).map(self.folds.assign)
        centring = self.spans.centring(self._solution, self.scope)
        folds = (source.map(partial(in_fold, k)) for k in range(self.folds.count))
        parts = [least_squares(fold, centring) for fold in folds]
        intercept = bool(len(self.spans.base))
        return [
            (
                ReducedRegression.of(parts[:k] + parts[k + 1 :], intercept, centring),
                condensed_rows(part),
            )
            for k, part in enumerate(parts)
        ]

    def _measure(self, subset: Subset) -> Measure:
        columns = self.spans.columns(subset)
        rank, rest = self.regression.select(columns).given(np.arange(len(columns)))
        return self.measure_of(rank, rest.rss)
