"""What the fits of an exponential family with one linear predictor share: GLMs and GAMs."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends.classes import two_classes
from formulae.backends.likelihood.likelihood import LikelihoodFit
from formulae.backends.likelihood.response import Totals, coded
from formulae.design.observations import Observations
from formulae.errors import NoIntervalError
from formulae.numerics.arrays import Array
from formulae.numerics.distributions import t_critical
from formulae.numerics.glm.families import Binomial, Family
from formulae.numerics.glm.working import working_rows
from formulae.numerics.influence import glm_influence
from formulae.numerics.rows import Rows, RowSource
from formulae.numerics.sandwich import leverage


@dataclass(frozen=True, eq=False, repr=False)
class FamilyFit(LikelihoodFit):
    """A fit whose mean is a link's inverse of a linear predictor."""

    totals: Totals

    @property
    @abstractmethod
    def family(self) -> Family:
        """The family, with its `link`."""

    @property
    @abstractmethod
    def dispersion(self) -> float:
        """The estimate of the dispersion, or 1 where the family fixes it."""

    @property
    @abstractmethod
    def _unscaled_root(self) -> Array:
        """A root of the model's own covariance at a dispersion of 1."""

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels of a binomial response, the event last."""
        return two_classes(self.model.response) if isinstance(self.family, Binomial) else None

    @property
    def nobs(self) -> int:
        """The number of rows used, less any groups without trials."""
        return self.totals.nobs

    @property
    def working(self) -> RowSource:
        """The rows with the working residual as their response, and the working weights."""
        return self.sample.rows.map(coded).map(
            partial(working_rows, self.family, self.estimates.coef)
        )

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

    @property
    def resid_deviance(self) -> "pd.Series[float]":
        """Each used row's signed root of its share of the deviance."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[0])  # type: ignore[no-any-return]

    @property
    def resid_pearson(self) -> "pd.Series[float]":
        """Each used row's residual over the root of its variance at unit dispersion."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[1])  # type: ignore[no-any-return]

    def _residuals(self, given: Rows) -> tuple[Array, Array]:
        """The deviance and the Pearson residuals."""
        rows, family = coded(given), self.family
        eta = rows.linear_predictor(self.estimates.coef)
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
        working = working_rows(family, self.estimates.coef, coded(rows))
        hat = leverage(working, self._unscaled_root)
        dispersion = self.dispersion if family.has_dispersion else None
        totals = self.deviance, self.df_resid, self.nobs - self.df_resid, dispersion
        residuals = {"deviance_resid": deviance, "pearson_resid": pearson}
        measures = glm_influence(deviance, pearson, hat, *totals)
        return super()._row_figures(observations) | residuals | measures

    def _summed_means(self, rows: Rows) -> Array:
        eta, link = self.estimates.linear_predictor(rows), self.family.link
        gradient = rows.design.transpose_times(rows.weigh(link.slope(eta)))
        return np.append(rows.weigh(link.mean(eta)).sum(), gradient)[None]
