"""A fitted generalised linear model."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from formulae.analysis import coefficients
from formulae.analysis.goodness_of_fit import deviance_blocks
from formulae.backends.glm.family_fit import FAMILY_KEYS, FAMILY_SETTINGS, FamilyFit
from formulae.fits.saving.schema import Inline, Record
from formulae.fits.saving.shared import LEAST_SQUARES
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.glm import refits
from formulae.numerics.glm.irls import Optimum
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import CholeskyFactor
from formulae.report import Block, Text, format_number

_OPTIMUM = Record(
    Optimum,
    *("deviance", "penalty", "iterations", "converged"),
    coefficients="coef",
    pearson_chi2="pearson",
    least_squares=("solution", LEAST_SQUARES),
)
GLM_KEYS = FAMILY_KEYS.extended(
    "llr", "llr_pvalue", Inline("optimum", _OPTIMUM), penalised="is_penalised"
)


@dataclass(frozen=True, eq=False, repr=False)
class BaseGLMFit(FamilyFit):
    """A generalised linear fit. A subclass gives the `deviance` and `pearson_chi2`."""

    public: ClassVar[tuple[str, ...]] = ("pearson_chi2",)
    saved_settings = FAMILY_SETTINGS.extended("firth", "var_power")

    @property
    def dispersion(self) -> float:
        """Pearson's estimate of the dispersion, or 1 where the family fixes it."""
        estimate: float = self.pearson_chi2 / (self.df_resid or math.nan)
        return estimate if self.family.has_dispersion else 1.0

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic; for a quasi family, the scaled drop in deviance."""
        if self.family.quasi and self.amounts is None:
            return float(self.null_deviance - self.deviance) / (self.dispersion or math.nan)
        return 2 * (self.llf - self.llnull)

    @property
    def distribution(self) -> str:
        """The family and the link, which nested fits must share."""
        power = "" if self.family.var_power == 1 else f"({self.family.var_power:.15g})"
        return f"{self.family.name}{power}, link: {self.link.name}"

    def figures(self) -> dict[str, Any]:
        return {"dispersion": self.dispersion} | super().figures()

    @property
    def _family_label(self) -> str:
        return self.family.name

    @property
    def _dispersion_line(self) -> str:
        value = format_number(self.dispersion)
        return f"(Dispersion parameter for {self._family_label} family taken to be {value})"


@dataclass(frozen=True, eq=False, repr=False)
class GLMFit(BaseGLMFit):
    """A generalised linear fit without absorbed factors."""

    optimum: Optimum
    is_penalised: bool = field()

    saved = GLM_KEYS

    @property
    def solution(self) -> Solution:
        """The least-squares problem at the estimates, whose root is that of the information."""
        assert self.optimum.solution is not None
        return self.optimum.solution

    @property
    def converged(self) -> bool:
        """Whether the likelihood's maximum was found. Under separation there is none."""
        return self.optimum.converged

    @property
    def iterations(self) -> int:
        """The number of iterations over all the rows."""
        return self.optimum.iterations

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a perfect fit, times the dispersion."""
        return self.optimum.deviance

    @property
    def pearson_chi2(self) -> float:
        """The sum of squared Pearson residuals."""
        return self.optimum.pearson

    @cached_property
    def llr(self) -> float:
        """The likelihood-ratio statistic; for Firth's fit, the drop in penalised deviance."""
        if not self.is_penalised:
            return super().llr
        null = self.refits.least(np.arange(int(self.blueprint.formula.intercept)))
        return null - self.optimum.objective

    @property
    def refits(self) -> refits.Refits:
        """Restricted models of the same rows."""
        return refits.Refits(self.rows, self.family, self.solution, self.is_penalised)

    @property
    def design_root(self) -> CholeskyFactor:
        """The root of the information, for the centred columns."""
        return self.solution.centred.root

    @property
    def objective(self) -> float:
        """What the fit minimised: the deviance, plus Firth's penalty if it has one."""
        return self.optimum.objective

    def deviance_of(self, columns: IntArray) -> tuple[float, int]:
        """The least `objective` with only some columns, and the number of coefficients."""
        return self.refits.least(columns), self.refits.rank_of(columns)

    def deviance_under(self, constraints: Array) -> tuple[float, int]:
        """The same, for coefficients that have a zero product with some constraints."""
        return self.refits.least_under(constraints), self.rank - len(constraints)

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one coefficient."""
        critical = t_critical(alpha, math.inf)
        return self.refits.interval(place, self.optimum, self.dispersion, critical)

    @property
    def unscaled_root(self) -> Array:
        """A root of the model's own covariance at a dispersion of 1, for the centred columns."""
        return self.design_root.inverse

    def summary_blocks(self) -> list[Block]:
        is_explained = self.family.has_dispersion and self.df_model and self.null_deviance
        explained = [f"Deviance explained: {self.deviance_explained:.4g}"] if is_explained else []
        blocks = deviance_blocks(self, "Fisher Scoring", explained)
        return [coefficients.table(self.estimates), Text([self._dispersion_line]), *blocks]
