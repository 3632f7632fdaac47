"""A fitted generalised linear model."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from formulae.backends.classes import event_notes, two_classes
from formulae.backends.likelihood.likelihood import LikelihoodFit
from formulae.backends.likelihood.response import Totals, coded
from formulae.design.observations import Observations
from formulae.errors import NoIntervalError, check_choice
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.distributions import t_critical
from formulae.numerics.glm import refits
from formulae.numerics.glm.families import Binomial, Family
from formulae.numerics.glm.irls import Optimum, null_deviance, working_rows
from formulae.numerics.influence import glm_influence
from formulae.numerics.least_squares import Solution
from formulae.numerics.rows import Rows, RowSource
from formulae.numerics.sandwich import leverage
from formulae.report import Block, Text, format_number, progress_bar

if TYPE_CHECKING:
    from formulae.backends.likelihood.model import GLMModel


@dataclass(frozen=True, eq=False, repr=False)
class GLMFit(LikelihoodFit):
    """A generalised linear fit."""

    model: "GLMModel"
    optimum: Optimum
    totals: Totals

    @property
    def family(self) -> Family:
        """The family, with its `link`."""
        return self.model.family

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels of a binomial response, the event last."""
        return two_classes(self.model.response) if isinstance(self.family, Binomial) else None

    @property
    def nobs(self) -> int:
        """The number of rows used, less any groups without trials."""
        return self.totals.nobs

    @property
    def solution(self) -> Solution:
        """The least-squares problem at the estimates, whose root is that of the information."""
        assert self.optimum.solution is not None
        return self.optimum.solution

    @property
    def working(self) -> RowSource:
        """The rows with the working residual as their response, and the working weights."""
        return self.model.rows.map(partial(working_rows, self.family, self.optimum.coef))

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

    def llf_at(self, deviance: float) -> float:
        """The log-likelihood of any model of this response and family that has this deviance."""
        own = self.totals
        if math.isnan(deviance):
            return math.nan
        return self.family.log_likelihood(deviance, own.constant, own.nobs, own.weight)

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for a quasi family."""
        return self.llf_at(self.deviance)

    @property
    def llnull(self) -> float:
        """The log-likelihood with only the intercept and the offset."""
        return self.llf_at(self.null_deviance)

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
        Intercept   5.23  23.63
        wt         -7.75  -1.83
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
            raise ValueError(
                f"Only the logit link gives odds ratios, and this fit has the {link} link. Use "
                + ("np.exp(fit.params) for ratios of means." if link == "log" else "")
                + ("" if link == "log" else "marginal_effects().")
            )
        return self._odds_ratios(self.conf_int(alpha, method))

    @property
    def resid_deviance(self) -> "pd.Series[float]":
        """Each used row's signed root of its share of the deviance."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[0])  # type: ignore[no-any-return]

    @property
    def resid_pearson(self) -> "pd.Series[float]":
        """Each used row's residual over the root of its variance at unit dispersion."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[1])  # type: ignore[no-any-return]

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        firth = ["Estimates, tests and profiles are those of Firth's penalised likelihood."]
        event = event_notes(self.model.response) if self.classes else []
        return [*event, *(firth if self.model.firth else []), *super().notes]

    def _residuals(self, given: Rows) -> tuple[Array, Array]:
        """The deviance and the Pearson residuals."""
        rows, family = coded(given), self.family
        eta = rows.linear_predictor(self.optimum.coef)
        deviance, weights, resid = family.working(rows.response, eta)
        signs = np.sign(resid * family.link.slope(eta))
        squares = np.maximum(deviance, 0), weights * resid * resid
        return signs * np.sqrt(rows.weigh(squares[0])), signs * np.sqrt(rows.weigh(squares[1]))

    def _mean(self, observations: Observations) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            return self.family.link.mean(self.estimates.linear_predictor(observations.rows))

    def _resid(self, observations: Observations) -> Array:
        return coded(observations.rows).response - self._mean(observations)

    def _interval(
        self, observations: Observations, interval: str, alpha: float
    ) -> tuple[Array, Array, Array, Array]:
        rows, family = observations.rows, self.family
        if interval == "prediction" and family.name != "gaussian":
            raise NoIntervalError(
                f"The {family.name} family has no prediction intervals. For the mean, use "
                'interval="confidence".'
            )
        eta, se = self.estimates.predictor_and_se(rows)
        if not (self.converged or self.separated):
            se = np.full(len(se), np.nan)
        critical = t_critical(alpha, self.estimates.df)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            mean, se_of_mean = family.link.mean(eta), se * np.abs(family.link.slope(eta))
            if interval == "confidence":
                return mean, se_of_mean, *family.link.interval(eta, critical * se)
            margin = critical * np.sqrt(se_of_mean**2 + self.dispersion / rows.weigh(np.ones(1)))
        return mean, se_of_mean, mean - margin, mean + margin

    def _row_figures(self, observations: Observations) -> dict[str, Any]:
        rows, family = observations.rows, self.family
        deviance, pearson = self._residuals(rows)
        working = working_rows(family, self.optimum.coef, coded(rows))
        hat = leverage(working, self.solution.root.inverse)
        dispersion = self.dispersion if family.has_dispersion else None
        totals = self.deviance, self.df_resid, self.rank, dispersion
        residuals = {"deviance_resid": deviance, "pearson_resid": pearson}
        measures = glm_influence(deviance, pearson, hat, *totals)
        return super()._row_figures(observations) | residuals | measures

    def _figures(self) -> dict[str, Any]:
        return {"dispersion": self.dispersion} | super()._figures()

    def _summary_blocks(self) -> list[Block]:
        dispersion = f"{self._family_label} family taken to be {format_number(self.dispersion)}"
        blocks = self._deviance_blocks("Fisher Scoring")
        return [self.estimates.table(), Text([f"(Dispersion parameter for {dispersion})"]), *blocks]

    @property
    def _family_label(self) -> str:
        return self.family.name
