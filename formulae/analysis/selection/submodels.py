"""What a search asks of the submodels of a fit, answered for any fit by fitting each of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from formulae.analysis.anova.additive import dropping_test
from formulae.analysis.anova.tables import anova
from formulae.analysis.anova.wald import TermTest
from formulae.analysis.selection.scope import Spans, Subset, TermScope
from formulae.analysis.validation.cross_validation import cross_validate
from formulae.core.protocols import Additive, HasEstimates, HasLikelihood, supplies
from formulae.errors import muted
from formulae.numerics.data.folds import RandomFolds
from formulae.numerics.inference.distributions import chi2_p_value, f_p_value


class Measure(NamedTuple):
    """How well a submodel fits. For least squares, the deviance is the residual sum of squares."""

    n_parameters: float
    df_resid: float
    deviance: float
    llf: float


Score: TypeAlias = Callable[[Measure], float]

_ROUNDING = 1e-13  # the share of the null deviance that may be left of a perfect fit's


def _unwatched() -> None:
    """The tick of work that has no progress bar. Unlike a lambda, it can be pickled."""


@dataclass(frozen=True, eq=False)
class Submodels:
    """The models like `fit` that have some terms of a scope on the same rows.

    `folds` serve `held_out_error`, and `tick` is called after each costly piece of work.
    """

    fit: HasLikelihood
    scope: TermScope
    folds: RandomFolds | None = None
    tick: Callable[[], None] = _unwatched
    measured: dict[Subset, Measure] = field(default_factory=dict)
    tested: dict[Subset, Any] = field(default_factory=dict)

    misfit = "deviance"

    @cached_property
    def spans(self) -> Spans:
        """The columns of each term."""
        return Spans.of(self.scope.sample)

    @property
    def has_dispersion(self) -> bool:
        """Whether the noise is estimated from the residuals."""
        family = self.fit.family
        return family is not None and bool(family.has_dispersion)

    @property
    def special_tests(self) -> str:
        """What the fit's tests rest on, if not on its plain likelihood; `anova` knows those."""
        if self.fit.covariance.is_robust:
            return "the fit's robust covariance"
        return "Firth's penalised likelihood" if self.fit.is_penalised else ""

    @property
    def null_variance(self) -> float:
        """The deviance for each degree of freedom that adjusted R² is measured against."""
        null = self.measure(frozenset())
        return null.deviance / null.df_resid

    @property
    def is_wide(self) -> bool:
        """Whether there are more columns than rows, or as many and none left for the noise."""
        n_columns = len(self.scope.sample.blueprint.layout.names)
        return bool(n_columns + self.has_dispersion > self.fit.nobs)

    def are_perfect(self, *measures: Measure) -> bool:
        """Whether some submodels of a perfect fit all differ from it only by rounding."""
        return all(measure.deviance <= self._rounding for measure in measures)

    @cached_property
    def _rounding(self) -> float:
        fit = self.fit
        if not (self.has_dispersion and supplies(fit, HasEstimates) and fit.estimates.scale == 0):
            return -math.inf
        least = self.measure(self.scope.everything).deviance
        return max(_ROUNDING * self.null_variance * fit.nobs, 4 * least)

    def search_penalty(self, chosen: Subset, df_resid: float) -> float:
        """What an extended AIC or BIC adds for having chosen some of the scope's terms.

        The best of p terms of noise lowers -2 log L by about `2 log p`, and by `n / df_resid` times
        as much when few degrees of freedom are left. A term competes with those of its own order.
        """
        if df_resid <= 0:
            return math.inf
        gain = 2 * np.log(self.scope.n_peers[list(chosen)]).sum()
        return float(gain * self.fit.nobs / df_resid)

    def measure(self, subset: Subset) -> Measure:
        """How well one submodel fits."""
        if subset not in self.measured:
            self.measured[subset] = self._measure(subset)
            self.tick()
        return self.measured[subset]

    def neighbours(
        self, subset: Subset, others: Sequence[Subset], score: Score | None = None
    ) -> dict[Subset, Measure]:
        """The measures of some `others`, each of which contains a subset or lies within it.

        Given a `score`, those that are sure to have neither the least nor less than the subset's
        own may be left out.
        """
        return {other: self.measure(other) for other in others}

    def reductions(self, subset: Subset, kept: Subset) -> Iterator[Subset]:
        """A subset less each term in turn that adds nothing to its others, the last first."""
        df_resid = self.measure(subset).df_resid
        smaller = [subset - {term} for term in self.scope.droppable(subset) if term not in kept]
        found = self.neighbours(subset, smaller)
        if same := [other for other in smaller if found[other].df_resid == df_resid]:
            yield same[-1]
            yield from self.reductions(same[-1], kept)

    def test(self, subset: Subset, other: Subset, measure: Measure) -> TermTest:
        """The test of a subset against a smaller or larger `other`, whose `measure` is given."""
        own = self.measure(subset)
        small, large = (measure, own) if other < subset else (own, measure)
        df = large.n_parameters - small.n_parameters
        if df <= 0 or (self.has_dispersion and large.df_resid <= 0) or self.are_perfect(small):
            return TermTest(df, math.nan, math.nan)
        if self.special_tests:
            return TermTest(df, *self._special_test(subset & other, subset | other))
        if not self.has_dispersion:
            ratio = max(2 * (large.llf - small.llf), 0)
            return TermTest(df, ratio, float(chi2_p_value(ratio, df)))
        gain = max(small.deviance - large.deviance, 0)
        noise = large.deviance / large.df_resid
        statistic = gain / df / noise if noise else math.inf
        return TermTest(df, statistic, float(f_p_value(statistic, df, large.df_resid)))

    def held_out_error(self, subset: Subset) -> float:
        """The cross-validated error of one submodel, by the quickest way."""
        return self.refitted_error(subset)

    def refitted_error(self, subset: Subset) -> float:
        """The error that `cross_validate` gives one submodel."""
        assert self.folds is not None
        # Beside the whole model, every submodel is scored on the same rows.
        with muted():
            pair = self.refit(subset), replace(self.fit, search=None)  # type: ignore[type-var]
            table = cross_validate(
                *pair, folds=self.folds.count, seed=self.folds.seed, progress=False
            )
        self.tick()
        figure = float(table.frame.to_numpy()[0, 0])
        return 1 - figure if "concordance" in table.frame else figure

    def refit(self, subset: Subset) -> Any:
        """A submodel as an ordinary fit. Its warnings are of no use until it is chosen."""
        with muted():
            return self.fit.refitted(self.scope.subsample(subset))

    def _special_test(self, small: Subset, large: Subset) -> tuple[float, float]:
        """The statistic and p-value of the fit's own kind of test."""
        labels = self.scope.labels(large - small)
        if len(labels) == 1:
            # No other term contains this one, so its type II test is that of dropping it.
            if large not in self.tested:
                self.tested[large] = anova(self.refit(large), type=2).frame
            row = self.tested[large].loc[labels[0]]
        elif self.fit.covariance.is_robust:
            row = anova(self.refit(small), self.refit(large)).frame.iloc[-1]
        else:  # Firth's penalty must be the larger model's in both
            fit = self.refit(large)
            layout = fit.blueprint.layout
            tested = np.concatenate([layout.columns[label] for label in labels])
            deviance, rank = fit.deviance_of(np.setdiff1d(np.arange(len(layout.names)), tested))
            ratio = max(deviance - fit.objective, 0)
            return ratio, float(chi2_p_value(ratio, fit.rank - rank))
        return row["statistic"], row["p_value"]

    def _measure(self, subset: Subset) -> Measure:
        fit = self.refit(subset)
        if not (fit.converged or fit.separated):
            return Measure(fit.n_parameters, fit.df_resid, math.nan, math.nan)
        return Measure(fit.n_parameters, fit.df_resid, fit.deviance, fit.llf)


@dataclass(frozen=True, eq=False)
class MixedSubmodels(Submodels):
    """Submodels that keep the random terms, and are measured by maximum likelihood."""

    has_dispersion = False  # a deviance over its degrees of freedom is no estimate of the noise

    def _measure(self, subset: Subset) -> Measure:
        fit = self.refit(subset).unrestricted
        llf = fit.llf if fit.converged else math.nan
        return Measure(fit.n_parameters, fit.df_resid, -2 * llf, llf)


@dataclass(frozen=True, eq=False)
class AdditiveSubmodels(Submodels):
    """Submodels that lack one term of the fit."""

    fit: Additive

    @property
    def special_tests(self) -> str:
        return (
            "the whole fit's covariance, as in its summary; a smooth of several curves has none. "
            "Each model's smoothness is chosen afresh"
        )

    def test(self, subset: Subset, other: Subset, measure: Measure) -> TermTest:
        found = dropping_test(self.refit(other), self.fit)
        return found or TermTest(measure.df_resid - self.fit.df_resid, math.nan, math.nan)

    def refit(self, subset: Subset) -> Any:
        if subset not in self.tested:
            self.tested[subset] = super().refit(subset)
        return self.tested[subset]
