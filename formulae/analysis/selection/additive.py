"""The submodels of an additive model, each with a smoothness of its own."""

import math
from dataclasses import dataclass
from typing import Any

from formulae.analysis.anova.additive import dropping_test
from formulae.analysis.anova.wald import TermTest
from formulae.analysis.selection.scope import Subset
from formulae.analysis.selection.submodels import Measure, Submodels
from formulae.core.protocols import Additive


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
