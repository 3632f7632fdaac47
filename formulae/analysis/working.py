"""A least-squares fit or a GLM as the weighted regression that its checks work on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.core.protocols import LeastSquares, Regression, require, require_convergence, supplies
from formulae.core.responses import coded
from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family, family_named
from formulae.numerics.linear.least_squares import constant_direction
from formulae.numerics.linear.triangular import CholeskyFactor


@dataclass(frozen=True, eq=False)
class WorkingRegression:
    """A fit's last least-squares problem. `caller` names the check, for messages."""

    fit: Regression
    caller: str

    @classmethod
    def of(cls, fit: Any, caller: str) -> Self:
        """The problem of a fit that has one."""
        return cls(require(caller, fit, Regression, "a least-squares fit or a GLM"), caller)

    @cached_property
    def family(self) -> Family:
        """The family, which for least squares is Gaussian."""
        return self.fit.family or family_named("gaussian")

    @property
    def is_linear(self) -> bool:
        """Whether the model is Gaussian and has no link."""
        return self.family.name == "gaussian" and self.family.is_canonical

    @property
    def is_dispersion_known(self) -> bool:
        """Whether the noise has a size that need not be estimated."""
        return bool(np.isinf(self.fit.estimates.df))

    @property
    def root(self) -> CholeskyFactor:
        """A root of the cross-products of `rows`."""
        return self.fit.solution.conditioned.root

    @cached_property
    def observed(self) -> Rows:
        """The rows as they were fitted, with a binomial response as a share of its trials."""
        return coded(self.fit.sample.observations.rows)

    @cached_property
    def rows(self) -> Rows:
        """The rows with the working residual as their response, and the working weights."""
        return self.fit.working(self.fit.sample.observations.rows)

    @cached_property
    def pearson(self) -> Array:
        """The residuals, scaled to share one variance if the model is right."""
        rows = self.rows
        return rows.response if rows.weights is None else rows.response * np.sqrt(rows.weights)

    @cached_property
    def by_row(self) -> dict[str, Array]:
        """The columns of `augment`, as arrays."""
        return self.fit.row_figures(self.fit.sample.observations)

    @cached_property
    def constant(self) -> Array | None:
        """The coordinates of a column of ones in the root's basis, if the model spans one."""
        if supplies(self.fit, LeastSquares):
            return self.fit.constant
        if self.fit.blueprint.formula.intercept:
            return self.root.matrix[:, 0]
        return constant_direction(self.rows, self.root)

    @property
    def is_partly_separated(self) -> bool:
        """Whether some rows are separated, while the others still determine some estimates."""
        return bool(self.fit.separated) and bool(np.isfinite(self.fit.estimates.se).any())

    def gaussian(self) -> Self:
        """This, unless the family makes the noise skewed and tied to the mean on purpose."""
        if self.family.name != "gaussian":
            raise TypeError(
                f"{self.caller} is for Gaussian noise, which a {self.family.name} model does not "
                "assume. fm.diagnose runs the checks that apply to it."
            )
        return self

    def settled(self) -> Self:
        """This, unless the estimates are not a finite maximum of the likelihood, even in part."""
        require_convergence(self.caller, self.fit, or_separation=self.is_partly_separated)
        return self

    def noisy(self) -> Self:
        """This, unless the residuals say nothing of the noise."""
        fit = self.settled().fit
        solution = fit.solution.conditioned
        rounding = 4 * math.ulp(1.0) * float(solution.norms @ np.abs(solution.coef))
        if fit.df_resid < 2 or fit.solution.rss <= rounding**2:
            cause = "fewer than 2 degrees of freedom" if fit.df_resid < 2 else "no noise"
            raise DataError(f"{self.caller} has nothing to test: the residuals have {cause}.")
        return self
