"""What the fits of an exponential family with one linear predictor share: GLMs and GAMs."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from formulae.backends.base import Interval, ResponseFit
from formulae.backends.classes import Kind, two_classes
from formulae.backends.likelihood.likelihood import LikelihoodFit
from formulae.backends.likelihood.response import Totals, coded
from formulae.design.observations import Observations
from formulae.design.options import Unseen
from formulae.errors import NoIntervalError, check_choice
from formulae.numerics.arrays import Array
from formulae.numerics.distributions import t_critical
from formulae.numerics.glm.families import Binomial, Family
from formulae.numerics.glm.working import working_rows
from formulae.numerics.influence import glm_influence
from formulae.numerics.rows import Rows, RowSource
from formulae.numerics.sandwich import leverage
from formulae.report import Block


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
    def prsquared(self) -> float:
        """McFadden's R²; NaN for a continuous response, where it would depend on the units."""
        return super().prsquared if self.family.is_discrete else math.nan

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that the model removes."""
        return 1 - self.deviance / (self.null_deviance or math.nan)

    @property
    def resid_deviance(self) -> "pd.Series[float]":
        """Each used row's signed root of its share of the deviance."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[0])  # type: ignore[no-any-return]

    @property
    def resid_pearson(self) -> "pd.Series[float]":
        """Each used row's residual over the root of its variance at unit dispersion."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[1])  # type: ignore[no-any-return]

    def predict(
        self,
        new: Any = None,
        interval: Interval = None,
        alpha: float = 0.05,
        *,
        kind: Kind | Literal["link"] = "response",
        threshold: float | None = None,
        weights: Any = None,
        unseen: Unseen = "raise",
    ) -> Any:
        """Predict the mean, which for two classes is the probability of the event.

        Parameters
        ----------
        new, interval, alpha, weights, unseen
            As for a linear fit. Confidence intervals are made on the scale of the link.
        kind : {"response", "link", "class"}
            "link" gives the linear predictor, and "class" the label of the likelier class.
        threshold : float, optional
            The probability above which the event is predicted; by default 0.5.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit()
        >>> fit.predict({"wt": [2, 4]}, kind="link").round(2).tolist()
        [3.99, -4.06]
        """
        check_choice("kind", kind, ("response", "link", "class"))
        if kind != "link":
            return super().predict(
                new, interval, alpha, kind=kind, threshold=threshold, weights=weights, unseen=unseen
            )
        if threshold is not None or interval == "prediction":
            raise ValueError('kind="link" takes interval="confidence", and no threshold=.')
        link_scale = _LinkScale(self.model, self)
        return link_scale.predict(new, interval, alpha, weights=weights, unseen=unseen)

    def _predictor(self, observations: Observations) -> Array:
        """The linear predictor of each row."""
        return self.estimates.linear_predictor(observations.rows)

    def _predictor_and_se(self, observations: Observations) -> tuple[Array, Array]:
        eta, se = self.estimates.predictor_and_se(observations.rows)
        return eta, se if self.converged or self.separated else np.full(len(se), np.nan)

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
            return self.family.link.mean(self._predictor(observations))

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
        eta, se = self._predictor_and_se(observations)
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


@dataclass(frozen=True, eq=False, repr=False)
class _LinkScale(ResponseFit):
    """A fit seen on the scale of its link, for `predict`."""

    fit: FamilyFit

    def _mean(self, observations: Observations) -> Array:
        return self.fit._predictor(observations)

    def _interval(
        self, observations: Observations, interval: str, alpha: float
    ) -> tuple[Array, Array, Array, Array]:
        eta, se = self.fit._predictor_and_se(observations)
        margin = t_critical(alpha, self.fit.estimates.df) * se
        return eta, se, eta - margin, eta + margin

    def _summary_blocks(self) -> list[Block]:
        return self.fit._summary_blocks()

    def _figures(self) -> dict[str, Any]:
        return self.fit._figures()
