"""A fit as the weighted regression that its checks work on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.core.estimates import rests_on
from formulae.core.folds import frequencies_of
from formulae.core.protocols import (
    Additive,
    Differentiable,
    HasEstimates,
    LeastSquares,
    Nonlinear,
    Regression,
    require,
    require_convergence,
    supplies,
)
from formulae.errors import DataError, muted
from formulae.messages import counted
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family, family_named
from formulae.numerics.linear.least_squares import constant_direction, least_squares
from formulae.numerics.linear.triangular import CholeskyFactor


def is_partly_separated(fit: Any) -> bool:
    """Whether some rows are separated, while the others still determine some estimates."""
    return bool(
        fit.separated and supplies(fit, HasEstimates) and np.isfinite(fit.estimates.se).any()
    )


@dataclass(frozen=True, eq=False)
class WorkingResiduals:
    """A fit's last least-squares problem. `caller` names the check, and `notes` go in its table."""

    fit: Differentiable
    caller: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, fit: object, caller: str) -> Self:
        """The problem of a regression, or of a smooth or a curve near its estimates."""
        if not (supplies(fit, Additive) or supplies(fit, Nonlinear)):
            fit = require(caller, fit, Regression, "a fit by least squares, a GLM or a GAM")
        return cls(fit, caller, tuple(fit.caveats))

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

    @cached_property
    def observed(self) -> Rows:
        """The rows as they were fitted, with a binomial response as a share of its trials."""
        return self.fit.sample.observations.rows

    @cached_property
    def rows(self) -> Rows:
        """The rows with the working residual as their response, and the working weights."""
        fit = self.fit
        seen = fit.sample.observations
        if supplies(fit, Regression) or supplies(fit, Additive):
            return fit.working(seen.rows)
        ((fitted, jacobian),) = fit.linearised(seen)
        return replace(seen.rows, design=jacobian, response=seen.rows.response - fitted)

    @cached_property
    def root(self) -> CholeskyFactor:
        """A root of the cross-products of `rows`."""
        if supplies(self.fit, Regression):
            return self.fit.solution.centred.root
        return least_squares(self.rows).root

    @property
    def fitted_span(self) -> Array:
        """Turns the weighted design into an orthonormal basis of what the fit takes out.

        A penalised fit is taken for the projection on the directions that it shrinks least.
        """
        count = round(self.fit.nobs - self.fit.df_resid)
        if count >= self.root.rank:
            return self.root.inverse
        directions = np.linalg.svd(self.root.matrix @ self.fit.centred_estimates.root)[0]
        span: Array = self.root.inverse @ directions[:, :count]
        return span

    @property
    def predictor(self) -> Array:
        """The linear predictor without the offset, or a curve's fitted values."""
        fit = self.fit
        if supplies(fit, Regression):
            return self.rows.design @ fit.solution.centred.coef
        if supplies(fit, Additive):
            return self.rows.design @ fit.centred_estimates.coef
        return fit.mean(fit.sample.observations)

    @cached_property
    def frequencies(self) -> IntArray:
        """The number of observations in each row, which for a group without trials is none."""
        weights = self.observed.weights
        counts = frequencies_of(self.observed)
        return counts if weights is None else counts * (weights > 0)

    @cached_property
    def pearson(self) -> Array:
        """The residual of one observation of each row, of one variance if the model is right."""
        rows = self.rows.unrepeated
        return rows.response if rows.weights is None else rows.response * np.sqrt(rows.weights)

    @cached_property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals of all the observations."""
        return float(self.rows.repeat(self.pearson) @ self.pearson)

    @cached_property
    def by_row(self) -> dict[str, Array]:
        """The columns of `augment`, as arrays."""
        return self.fit.row_figures(self.fit.sample.observations)

    @cached_property
    def constant(self) -> Array | None:
        """The coordinates of a column of ones in the root's basis, if the model spans one."""
        if supplies(self.fit, LeastSquares):
            return self.fit.constant
        if supplies(self.fit, Regression) and self.fit.blueprint.formula.intercept:
            return self.root.matrix[:, 0]
        return constant_direction(self.rows, self.root)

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
        require_convergence(self.caller, self.fit, or_separation=is_partly_separated(self.fit))
        return self

    def unseparated(self) -> Self:
        """The problem of a fit without any separated rows, and without terms that only they had."""
        fit = self.settled().fit
        if fit.converged or fit.centred_estimates.unbounded is None:
            return self
        jacobians = [each.jacobian for each in fit.linearised(fit.sample.observations)]
        is_separated = np.any(
            [rests_on(x, fit.centred_estimates.unbounded) for x in jacobians], axis=0
        )
        if is_separated.all():
            require_convergence(self.caller, fit)
        sample = fit.sample
        kept = sample.observations.positions[~is_separated]
        root = least_squares(fit.centre(self.observed).take(np.flatnonzero(~is_separated))).root
        formula = fit.blueprint.formula
        columns = fit.blueprint.layout.columns
        terms = [term for term in formula.terms if root.kept[columns[term.label]].any()]
        with muted():
            rest = replace(sample, kept=kept).with_formula(
                formula.with_terms(terms), same_rows=True
            )
            refit = fit.refitted(rest)
        left_out = counted(sample.nobs - rest.nobs, "separated row")
        notes = (f"The checks leave out {left_out}.", *self.notes)
        return replace(self, fit=refit, notes=notes).settled()

    def noisy(self) -> Self:
        """The `unseparated` problem, unless its residuals say nothing of the noise."""
        own = self.unseparated()
        fit = own.fit
        if supplies(fit, Regression):
            solution = fit.solution.centred
            rss = solution.rss
            size = float(solution.norms @ np.abs(solution.coef))
        else:
            rss = own.pearson_chi2
            size = math.sqrt(own.rows.weigh(own.predictor**2).sum())
        if fit.df_resid < 2 or rss <= (4 * math.ulp(1.0) * size) ** 2:
            cause = "fewer than 2 degrees of freedom" if fit.df_resid < 2 else "no noise"
            raise DataError(f"{self.caller} has nothing to test: the residuals have {cause}.")
        return own


@dataclass(frozen=True, eq=False)
class WorkingRegression(WorkingResiduals):
    """The problem of a fit that keeps its solution."""

    fit: Regression

    @classmethod
    def of(cls, fit: object, caller: str) -> Self:
        """The problem of a least-squares fit or a GLM."""
        return super().of(require(caller, fit, Regression, "a least-squares fit or a GLM"), caller)
