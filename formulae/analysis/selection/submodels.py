"""What a search asks of the submodels of a fit, answered for any fit by fitting each of them."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from formulae.analysis.anova import anova
from formulae.analysis.selection.scope import Scope, Subset
from formulae.analysis.validation.cross_validation import cross_validate
from formulae.errors import ModelWarning
from formulae.numerics.distributions import chi2_p_value, f_p_value
from formulae.numerics.folds import RandomFolds


class Measure(NamedTuple):
    """How well a submodel fits. For least squares, the deviance is the residual sum of squares."""

    n_parameters: float
    df_resid: float
    deviance: float
    llf: float


class Test(NamedTuple):
    """The test of a term: F if the dispersion is estimated, and else the likelihood ratio."""

    df: float
    statistic: float
    p_value: float


Score: TypeAlias = Callable[[Measure], float]


@dataclass(frozen=True, eq=False)
class Submodels:
    """The models like `fit` that have some terms of a scope on the same rows.

    `folds` serve `held_out_error`, and `tick` is called after each costly piece of work.
    """

    fit: Any
    scope: Scope
    folds: RandomFolds | None = None
    tick: Callable[[], None] = lambda: None
    measured: dict[Subset, Measure] = field(default_factory=dict)
    tested: dict[Subset, Any] = field(default_factory=dict)

    misfit = "deviance"

    @property
    def has_dispersion(self) -> bool:
        """Whether the noise is estimated from the residuals."""
        family = getattr(self.fit, "family", None)
        return family is not None and bool(family.has_dispersion)

    @property
    def special_tests(self) -> str:
        """What the fit's tests rest on, if not on its plain likelihood; `anova` knows those."""
        if "cov_type" in self.fit.options:
            return "the fit's robust covariance"
        return "Firth's penalised likelihood" if getattr(self.fit.model, "firth", False) else ""

    @property
    def null_variance(self) -> float:
        """The deviance for each degree of freedom that adjusted R² is measured against."""
        null = self.measure(frozenset())
        return null.deviance / null.df_resid

    def measure(self, subset: Subset) -> Measure:
        """How well one submodel fits."""
        if subset not in self.measured:
            self.measured[subset] = self._measure(subset)
            self.tick()
        return self.measured[subset]

    def neighbours(
        self, subset: Subset, terms: Sequence[int], score: Score | None = None
    ) -> dict[int, Measure]:
        """The measure of a subset with each of some terms added, or dropped if it is there.

        Given a `score`, those that are sure to have neither the least nor less than the subset's
        own may be left out.
        """
        return {term: self.measure(subset ^ {term}) for term in terms}

    def test(self, subset: Subset, term: int, other: Measure) -> Test:
        """The test of adding or dropping a term, given the measure of the `other` model."""
        own = self.measure(subset)
        small, large = (other, own) if term in subset else (own, other)
        df = large.n_parameters - small.n_parameters
        if df <= 0 or (self.has_dispersion and large.df_resid <= 0):
            return Test(df, math.nan, math.nan)
        if self.special_tests:
            # No other term contains this one, so its type II test is that of dropping it.
            if (whole := subset | {term}) not in self.tested:
                self.tested[whole] = anova(self.refit(whole), type=2).frame
            row = self.tested[whole].loc[self.scope.terms[term].label]
            return Test(df, row["statistic"], row["p_value"])
        if not self.has_dispersion:
            ratio = max(2 * (large.llf - small.llf), 0)
            return Test(df, ratio, float(chi2_p_value(ratio, df)))
        gain, noise = max(small.deviance - large.deviance, 0), large.deviance / large.df_resid
        statistic = gain / df / noise if noise else math.inf
        return Test(df, statistic, float(f_p_value(statistic, df, large.df_resid)))

    def held_out_error(self, subset: Subset) -> float:
        """The cross-validated error of one submodel."""
        assert self.folds is not None
        # Beside the whole model, every submodel is scored on the same rows.
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            pair = self.refit(subset), replace(self.fit, search=None)
            table = cross_validate(
                *pair, folds=self.folds.count, seed=self.folds.seed, progress=False
            )
        self.tick()
        return float(table.frame.to_numpy()[0, 0])

    def refit(self, subset: Subset) -> Any:
        """A submodel as an ordinary fit. Its warnings are of no use until it is chosen."""
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            return self.fit.refitted(self.scope.subsample(subset))

    def _measure(self, subset: Subset) -> Measure:
        fit = self.refit(subset)
        return Measure(fit.n_parameters, fit.df_resid, fit.deviance, fit.llf)
