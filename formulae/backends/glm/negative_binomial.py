"""Negative binomial regression, for counts that vary more than Poisson's do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from formulae.backends.glm.absorbed import SHORT_GROUPS, AbsorbedGLMFit, absorbed_fields, maximise
from formulae.backends.glm.family_fit import with_theta
from formulae.backends.glm.fit import GLM_KEYS, BaseGLMFit, GLMFit
from formulae.backends.glm.model import GLMModel
from formulae.backends.glm.response import response_totals
from formulae.core.centring import choose_centring
from formulae.core.covariance import Covariance, CovType
from formulae.core.small_sample import few_units
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import warn
from formulae.numerics.absorbed.irls import with_estimated_theta, with_only_constant
from formulae.numerics.glm.boundary import separation_at
from formulae.numerics.glm.families import Family, NegativeBinomial, link_for
from formulae.numerics.glm.links import LINKS
from formulae.numerics.glm.negative_binomial import negative_binomial
from formulae.numerics.likelihood.separation import SeparationCheck
from formulae.report import Block, Text, format_number


def negativebinomial(
    formula: str,
    data: Any,
    *,
    link: str = "log",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "NegativeBinomialModel":
    """Negative binomial regression, with a variance of `mu + mu² / theta`. R's `MASS::glm.nb`.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.
    link : {"log", "identity", "sqrt"}

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.negativebinomial("breaks ~ wool + tension", fm.datasets.load("warpbreaks")).fit()
    >>> round(fit.theta, 2)
    9.94
    """
    link = link_for(NegativeBinomial, link).name
    sample = prepare(
        formula,
        data,
        weights,
        missing,
        hierarchy,
        functions,
        freq_weights,
        takes_parts=GLMModel.takes_parts,
    )
    return NegativeBinomialModel(
        "negativebinomial", sample, "negativebinomial", link, False, progress
    )


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialModel(GLMModel):
    """A negative binomial model that has not been fitted yet."""

    @property
    def family(self) -> Family:
        """The family, with a theta that is only a placeholder."""
        return with_theta(LINKS[self.link_name], 1.0)

    @property
    def settings(self) -> dict[str, str]:
        return ({} if self.link_name == "log" else {"link": self.link_name}) | super().settings

    if TYPE_CHECKING:

        def fit(
            self,
            cov_type: CovType = "nonrobust",
            *,
            groups: Any = None,
            maxlags: int | None = None,
            maxiter: int = ...,
        ) -> "NegativeBinomialFit":
            """Fit by maximum likelihood. The parameters are a GLM's."""

    def _fit(self, covariance: Covariance, max_iterations: int, tick: Callable[[], None]) -> GLMFit:
        totals = response_totals(self.sample, self.family)
        centring = choose_centring(self.rows)
        rows = centring.source(self.rows)
        check = SeparationCheck(separation_at)
        optimum, theta, theta_se = negative_binomial(
            rows, self.family.link, max_iterations=max_iterations, is_separated=check, tick=tick
        )
        family = with_theta(LINKS[self.link_name], theta)
        totals = replace(totals, constant=rows.total(family.likelihood_constant))
        fields = self._fields(family, totals, centring, optimum, check.found, covariance)
        fields["remarks"] += _poisson_remarks(theta)
        if math.isfinite(theta) and not covariance.is_robust:
            fields["remarks"] += few_units(totals.nobs, fields["estimates"].kept.sum())
        return NegativeBinomialFit(**fields, theta=theta, theta_se=theta_se)

    def _fit_absorbed(
        self, covariance: Covariance, max_iterations: int, tick: Callable[[], None]
    ) -> AbsorbedGLMFit:
        link = self.family.link
        start = maximise(self.sample, with_theta(link, math.inf), max_iterations, tick)
        descent, theta, theta_se = with_estimated_theta(start.descent, link, max_iterations)
        fields = absorbed_fields(self, start._replace(descent=descent), covariance)
        fields["remarks"] += _poisson_remarks(theta)
        size = start.sample.nobs / descent.point.within.rank
        if size < SHORT_GROUPS and math.isfinite(theta):
            fields["remarks"] += (
                f"With only {size:.1f} observations for each absorbed effect, theta is overstated "
                "and the model's own errors are too small. fm.poisson with clustered errors "
                "has no such bias.",
            )
            warn(fields["remarks"][-1])
        return AbsorbedNegativeBinomialFit(**fields, theta=theta, theta_se=theta_se)


def _poisson_remarks(theta: float) -> tuple[str, ...]:
    if math.isfinite(theta):
        return ()
    remark = (
        "The counts vary no more than Poisson's, so theta is infinite and this is the "
        "Poisson fit. Use fm.poisson."
    )
    warn(remark)
    return (remark,)


@dataclass(frozen=True, eq=False, repr=False)
class ThetaFit(BaseGLMFit):
    """A negative binomial fit. As in R, deviances and standard errors take `theta` as known."""

    theta: float = field(kw_only=True)
    theta_se: float = field(kw_only=True)

    public: ClassVar[tuple[str, ...]] = ("theta", "theta_se")

    @property
    def distribution(self) -> str:
        """The family and the link, even where theta is infinite."""
        return f"negativebinomial, link: {self.link.name}"

    @property
    def boundary_distributions(self) -> tuple[str, ...]:
        """Poisson's, at an infinite theta."""
        return (f"poisson, link: {self.link.name}",)

    @property
    def n_parameters(self) -> float:
        """The coefficients and theta."""
        return super().n_parameters + 1

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood with only the intercept and the offset, at its own theta."""
        if not self.blueprint.formula.has_constant or not self.df_model:
            return self.llf_at(self.null_deviance)
        rows = self.rows.map(with_only_constant)
        null, theta, _ = negative_binomial(rows, self.family.link)
        constant = rows.total(with_theta(self.link, theta).likelihood_constant)
        return constant - null.deviance / 2

    def figures(self) -> dict[str, Any]:
        return {"theta": self.theta, "theta_se": self.theta_se} | super().figures()

    @property
    def _family_label(self) -> str:
        return f"Negative Binomial({format_number(round(self.theta, 4))})"

    def summary_blocks(self) -> list[Block]:
        theta = format_number(self.theta, 4)
        se = format_number(float(f"{self.theta_se:.4g}"))  # a huge error has no more digits
        return [*super().summary_blocks(), Text([f"Theta: {theta},  Std. Err.: {se}"])]


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialFit(ThetaFit, GLMFit):
    """A negative binomial fit."""

    saved = GLM_KEYS.extended("theta", "theta_se", "llnull")


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedNegativeBinomialFit(ThetaFit, AbsorbedGLMFit):
    """The same with absorbed factors."""

    saved = AbsorbedGLMFit.saved.extended("theta", "theta_se", "llnull")
