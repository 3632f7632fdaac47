"""A fitted generalised linear model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from formulae.backends.classes import event_notes
from formulae.backends.likelihood.family_fit import FamilyFit
from formulae.errors import check_choice
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.distributions import t_critical
from formulae.numerics.glm import refits
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.irls import Optimum
from formulae.numerics.glm.null import null_deviance
from formulae.numerics.hypotheses import wald
from formulae.numerics.least_squares import Solution
from formulae.numerics.triangular import Root
from formulae.report import Block, Text, format_number, progress_bar

if TYPE_CHECKING:
    from formulae.backends.likelihood.model import GLMModel


@dataclass(frozen=True, eq=False, repr=False)
class GLMFit(FamilyFit):
    """A generalised linear fit."""

    model: "GLMModel"
    optimum: Optimum

    @property
    def family(self) -> Family:
        """The family, with its `link`."""
        return self.model.family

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

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset, where the formula has them."""
        if self.df_model == 0:
            return self.deviance
        intercept = self.blueprint.formula.intercept
        return null_deviance(self.model.rows, self.family, intercept=intercept)

    @property
    def pearson_chi2(self) -> float:
        """The sum of squared Pearson residuals."""
        return self.optimum.pearson

    @property
    def dispersion(self) -> float:
        """Pearson's estimate of the dispersion, or 1 where the family fixes it."""
        if not self.family.has_dispersion:
            return 1.0
        return self.pearson_chi2 / self.df_resid if self.df_resid else math.nan

    @cached_property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model.

        For a quasi family it is the drop in deviance over the dispersion, and for Firth's fit the
        drop in penalised deviance.
        """
        if self.model.firth:
            null = self.submodel(np.arange(int(self.blueprint.formula.intercept)))
            return null.objective - self.optimum.objective
        if self.family.quasi:
            return (self.null_deviance - self.deviance) / (self.dispersion or math.nan)
        return 2 * (self.llf - self.llnull)

    @property
    def n_parameters(self) -> int:
        """The coefficients and any estimated dispersion."""
        return self.rank + self.family.has_dispersion

    @property
    def refits(self) -> refits.Refits:
        """Restricted models of the same rows."""
        return refits.Refits(self.model.rows, self.family, self.solution, self.model.firth)

    def submodel(self, columns: IntArray, start: Array | None = None) -> Optimum:
        """A quick fit of some columns, in that order, which is good for its deviance and rank.

        `start` has a value for each of them. By default it comes from this fit.
        """
        return self.refits.of_columns(columns, start)

    @property
    def design_root(self) -> Root:
        """The root of the information."""
        return self.solution.root

    @property
    def objective(self) -> float:
        """What the fit minimised: the deviance, plus Firth's penalty if it has one."""
        return self.optimum.objective

    def deviance_of(self, columns: IntArray) -> tuple[float, int]:
        """The least `objective` with only some columns, and the number of coefficients."""
        return self.submodel(columns).least, self.refits.rank_of(columns)

    def deviance_under(self, constraints: Array) -> tuple[float, int]:
        """The same, for coefficients that have a zero product with some constraints."""
        return self.refits.constrained(constraints).least, self.rank - len(constraints)

    def conf_int(
        self,
        alpha: float = 0.05,
        method: Literal["wald", "profile"] = "wald",
        *,
        progress: bool = True,
    ) -> pd.DataFrame:
        """The `lower` and `upper` ends of intervals that each miss with probability `alpha`.

        Parameters
        ----------
        alpha : float
        method : {"wald", "profile"}
            Wald's intervals agree with the summary. Those from the profile likelihood, R's
            `confint`, are better in small samples, and under separation have one finite end.
        progress : bool
            Whether long profiling shows a progress bar.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit()
        >>> fit.conf_int(method="profile").round(2)
                   lower  upper
        Intercept   5.21  23.63
        wt         -7.70  -1.83
        """
        check_choice("method", method, ("wald", "profile"))
        if method == "wald":
            return super().conf_int(alpha)
        if self.is_robust:
            raise ValueError('A profile ignores the robust covariance. Use method="wald".')
        self.require_maximum("A profile")
        critical, restricted = t_critical(alpha, math.inf), self.refits
        ends = np.full((len(self._names), 2), np.nan)
        with progress_bar("Profiling", self.rank, enabled=progress) as tick:
            for column in np.flatnonzero(self.estimates.kept).tolist():
                ends[column] = restricted.interval(column, self.optimum, self.dispersion, critical)
                tick()
        return pd.DataFrame(ends, self._names, ["lower", "upper"])

    def odds_ratios(
        self, alpha: float = 0.05, method: Literal["wald", "profile"] = "wald"
    ) -> pd.DataFrame:
        """The `odds_ratio` of each coefficient, with its `lower` and `upper` ends and `p_value`.

        The intercept's entry is the odds at the baseline. The parameters are those of `conf_int`.

        Examples
        --------
        >>> import formulae as fm
        >>> fm.logit("am ~ vs", fm.datasets.load("mtcars")).fit().odds_ratios().round(2)
                   odds_ratio  lower  upper  p_value
        Intercept         0.5   0.19   1.33     0.17
        vs                2.0   0.48   8.40     0.34
        """
        if (link := self.family.link.name) != "logit":
            instead = "np.exp(fit.params) for ratios" if link == "log" else "marginal_effects()"
            raise ValueError(
                f"Only the logit link gives odds ratios, and this fit has the {link} link. "
                f"Use {instead}."
            )
        return self._odds_ratios(self.conf_int(alpha, method))

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        firth = ["Estimates, tests and profiles are those of Firth's penalised likelihood."]
        event = event_notes(self.model.response) if self.classes else []
        return [*event, *(firth if self.model.firth else []), *super().notes]

    @property
    def test_vectors(self) -> Array:
        """For Wald tests: the effects as a column, then the root of their covariance."""
        own = self.estimates
        return self.solution.root.matrix @ np.column_stack((own.coef, own.scale * own.root))

    def f_statistic(self, coordinates: Array) -> float:
        """Wald's F for a hypothesis, given the `test_vectors`' coordinates in its subspace."""
        df = len(coordinates)
        return wald(coordinates[:, 0], coordinates[:, 1:]) / df if df else math.nan

    @property
    def _unscaled_root(self) -> Array:
        return self.solution.root.inverse

    def _figures(self) -> dict[str, Any]:
        return {"dispersion": self.dispersion} | super()._figures()

    def _summary_blocks(self) -> list[Block]:
        dispersion = f"{self._family_label} family taken to be {format_number(self.dispersion)}"
        blocks = self._deviance_blocks("Fisher Scoring")
        return [self.estimates.table(), Text([f"(Dispersion parameter for {dispersion})"]), *blocks]

    def _likelihood_lines(self) -> list[str]:
        lines = super()._likelihood_lines()
        if self.family.has_dispersion and self.df_model and self.null_deviance:
            lines.append(f"Deviance explained: {self.deviance_explained:.4g}")
        return lines

    @property
    def _family_label(self) -> str:
        return self.family.name
