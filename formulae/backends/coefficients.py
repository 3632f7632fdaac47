"""What every fit with coefficients has, derived from its estimates and their covariance."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends import constraints
from formulae.backends.base import ResponseFit
from formulae.backends.display.coefficients import plot_added_variable, plot_coefficients
from formulae.core.estimates import Estimates
from formulae.design.notes import coding_notes
from formulae.errors import listing
from formulae.numerics.arrays import Array
from formulae.report import Report
from formulae.report.hypothesis import HypothesisTest

__all__ = ["CoefficientFit", "Estimates"]


@dataclass(frozen=True, eq=False, repr=False)
class CoefficientFit(ResponseFit):
    """A fit with coefficients and a likelihood."""

    estimates: Estimates

    plot_coefficients = plot_coefficients
    plot_added_variable = plot_added_variable

    @property
    def params(self) -> "pd.Series[float]":
        """The coefficients; NaN for an aliased column."""
        return self._by_name(self.estimates.values)

    @property
    def bse(self) -> "pd.Series[float]":
        """The coefficients' standard errors."""
        return self._by_name(self.estimates.se)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """Each coefficient over its standard error."""
        return self._by_name(self.estimates.coefficients.statistic)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """The two-sided p-value of each coefficient's being zero."""
        return self._by_name(self.estimates.coefficients.p_value)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `lower` and `upper` ends of intervals that each miss with probability `alpha`."""
        return pd.DataFrame(self.estimates.coefficients.interval(alpha), index=self._names)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        estimates = self.estimates
        root = estimates.scale * estimates.root
        covariance, unknown = root @ root.T, np.isnan(estimates.se)
        covariance[unknown] = covariance[:, unknown] = np.nan
        return pd.DataFrame(covariance, index=self._names, columns=self._names, copy=False)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row a coefficient: `estimate`, `se`, `statistic`, `p_value`, `lower` and `upper`."""
        return pd.DataFrame(self.estimates.coefficients.table(alpha), index=self._names)

    def t_test(self, hypotheses: Any, alpha: float = 0.05) -> Report:
        """Test linear hypotheses about the coefficients one by one, with this fit's covariance.

        Parameters
        ----------
        hypotheses : str, list of str, dict, matrix, or tuple of a matrix and constants
            Equations in the coefficients' names, such as ``"wt = hp, C(cyl)[T.6] = -2"``.
            Without ``=``, the right side is zero.
        alpha : float
            The chance that each interval misses.

        Returns
        -------
        Report
            Its `frame` has the columns of `tidy`. The `estimate` is that of the left side, once
            all the coefficients have been moved there.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
        >>> fit.t_test("wt = hp").frame[["estimate", "se", "statistic"]].round(3)
                     estimate     se  statistic
        wt - hp = 0    -3.846  0.639     -6.022
        """
        return constraints.t_test(self.estimates, hypotheses, alpha)

    def f_test(self, hypotheses: Any) -> HypothesisTest:
        """Test that linear hypotheses, written as for `t_test`, all hold. car's `linearHypothesis`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
        >>> fit.f_test("wt = 0, hp = 0")
        Linear hypothesis test
        wt = 0 and hp = 0
        F = 69.211 on 2 and 29 DF, p-value = 9.109e-12
        """
        return constraints.f_test(self.estimates, hypotheses)

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return int(np.count_nonzero(self.estimates.kept))

    @property
    def df_resid(self) -> float:
        """The number of rows less the number of coefficients estimated."""
        return self.nobs - self.rank

    @property
    def df_model(self) -> float:
        """The number of coefficients estimated, besides the constant."""
        return self.rank - self.blueprint.formula.intercept

    @property
    @abstractmethod
    def llf(self) -> float:
        """The log-likelihood."""

    @property
    @abstractmethod
    def n_parameters(self) -> float:
        """What AIC and BIC charge for: the coefficients, and any estimated dispersion."""

    @property
    def aic(self) -> float:
        """Akaike's information criterion, as R's `AIC` counts it."""
        return -2 * self.llf + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, as R's `BIC` counts it."""
        return -2 * self.llf + math.log(self.nobs) * self.n_parameters

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        aliased = self.estimates.aliased
        explained = f"Aliased, being zero or a combination of earlier columns: {listing(aliased)}."
        return [*super().notes, *coding_notes(self.blueprint), *([explained] if aliased else [])]

    @property
    def _names(self) -> "pd.Index[str]":
        return _index_of(tuple(self.estimates.names)).view()

    def _by_name(self, values: Array) -> "pd.Series[float]":
        return pd.Series(values, self._names, copy=True)

    def _figures(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("df_model", "df_resid", "llf", "aic", "bic")}

    def _summary_frame(self) -> pd.DataFrame:
        return self.tidy()


@lru_cache(maxsize=32)
def _index_of(names: tuple[str, ...]) -> "pd.Index[str]":
    """Making an index is a tenth of a small fit, so many fits of one formula share it."""
    return pd.Index(names)
