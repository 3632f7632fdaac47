"""A least-squares fit or a GLM as the weighted regression that its checks work on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.backends.base import Fit, Model
from formulae.backends.likelihood.fit import GLMFit
from formulae.backends.likelihood.response import coded
from formulae.backends.linear import LinearFit
from formulae.backends.robust import Covariance
from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import Family, family_named
from formulae.numerics.glm.working import working_rows
from formulae.numerics.least_squares import constant_direction
from formulae.numerics.rows import Rows
from formulae.numerics.triangular import Root


def require_fit(caller: str, fit: object, kind: Any = Fit, wanted: str = "a fit") -> None:
    """Refuse anything but a fit of this kind, which `wanted` describes."""
    if isinstance(fit, Model):
        raise TypeError(f"{caller} takes a fit: call .fit() on the model.")
    if isinstance(fit, str):
        raise TypeError(f"{caller} takes a fit: write fm.{caller}(fm.ols(formula, data).fit()).")
    if not isinstance(fit, kind):
        found = f"one by `{fit.model.backend}`" if isinstance(fit, Fit) else type(fit).__name__
        raise TypeError(f"{caller} takes {wanted}, not {found}.")


def require_convergence(caller: str, fit: Fit) -> None:
    """Refuse a fit whose search stopped short of finite estimates."""
    if not getattr(fit, "converged", True):
        raise DataError(
            f"{caller} needs a fit that converged to finite estimates, and this one did not. The "
            "notes in its summary say what to try."
        )


def quiet(model: Model) -> Model:
    """A model that shows no progress bar of its own, for refitting under another."""
    return replace(model, progress=False) if hasattr(model, "progress") else model  # type: ignore[call-arg]


def covariance_of(fit: Fit) -> Covariance:
    """The covariance that a fit was asked for."""
    names = Covariance.__dataclass_fields__
    return Covariance(**{name: value for name, value in fit.options.items() if name in names})


@dataclass(frozen=True, eq=False)
class Working:
    """A fit's last least-squares problem. `caller` names the check, for messages."""

    fit: LinearFit | GLMFit
    caller: str

    @classmethod
    def of(cls, fit: Any, caller: str) -> Self:
        """The problem of a fit that has one."""
        require_fit(caller, fit, (LinearFit, GLMFit), "a least-squares fit or a GLM")
        return cls(fit, caller)

    @cached_property
    def family(self) -> Family:
        """The family, which for least squares is Gaussian."""
        return family_named("gaussian") if isinstance(self.fit, LinearFit) else self.fit.family

    @property
    def is_linear(self) -> bool:
        """Whether the model is Gaussian and has no link."""
        return self.family.name == "gaussian" and self.family.is_canonical

    @property
    def is_dispersion_known(self) -> bool:
        """Whether the noise has a size that need not be estimated."""
        return bool(np.isinf(self.fit.estimates.df))

    @property
    def has_converged(self) -> bool:
        """Whether the estimates are a finite maximum of the likelihood."""
        return isinstance(self.fit, LinearFit) or self.fit.converged

    @property
    def is_penalised(self) -> bool:
        """Whether the estimates are Firth's."""
        return isinstance(self.fit, GLMFit) and self.fit.model.firth

    @property
    def root(self) -> Root:
        """A root of `X'WX` for the working weights."""
        return self.fit.solution.root

    @cached_property
    def observed(self) -> Rows:
        """The rows as they were fitted, with a binomial response as a share of its trials."""
        return coded(self.fit.sample.observations.rows)

    @cached_property
    def rows(self) -> Rows:
        """The rows with the working residual as their response, and the working weights."""
        rows, coef = self.observed, self.fit.estimates.coef
        if self.is_linear:
            return replace(rows, response=rows.response - rows.linear_predictor(coef), offset=None)
        return working_rows(self.family, coef, rows)

    @cached_property
    def pearson(self) -> Array:
        """The residuals, scaled to share one variance if the model is right."""
        rows = self.rows
        return rows.response if rows.weights is None else rows.response * np.sqrt(rows.weights)

    @cached_property
    def by_row(self) -> dict[str, Array]:
        """The columns of `augment`, as arrays."""
        return self.fit._row_figures(self.fit.sample.observations)

    @cached_property
    def constant(self) -> Array | None:
        """The coordinates of a column of ones in the root's basis, if the model spans one."""
        if isinstance(self.fit, LinearFit):
            return self.fit.constant
        if self.fit.blueprint.formula.intercept:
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
        """This, unless the estimates are not a finite maximum of the likelihood."""
        require_convergence(self.caller, self.fit)
        return self

    def noisy(self) -> Self:
        """This, unless the residuals say nothing of the noise."""
        fit = self.settled().fit
        rounding = 4 * math.ulp(1.0) * float(fit.solution.norms @ np.abs(fit.estimates.coef))
        if fit.df_resid < 2 or fit.solution.rss <= rounding**2:
            cause = "fewer than 2 degrees of freedom" if fit.df_resid < 2 else "no noise"
            raise DataError(f"{self.caller} has nothing to test: the residuals have {cause}.")
        return self
