"""What every maximum-likelihood fit has, derived from its likelihood and that of the null model."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends.classes import Classifier
from formulae.backends.coefficients import CoefficientFit
from formulae.backends.likelihood.margins import marginal_effects
from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.numerics.distributions import chi2_p_value
from formulae.numerics.rows import Rows
from formulae.report import Block, Text, format_number, format_numbers, format_p_value


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(Classifier, CoefficientFit):
    """A fit with a deviance. `separated` names the terms that separate the response."""

    separated: tuple[str, ...]

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether the likelihood's maximum was found. Under separation there is none."""

    @property
    @abstractmethod
    def iterations(self) -> int:
        """The number of iterations over all the rows."""

    @property
    @abstractmethod
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a perfect fit, times the dispersion."""

    @property
    @abstractmethod
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset, where the formula has them."""

    @property
    @abstractmethod
    def llnull(self) -> float:
        """The log-likelihood with only the intercept and the offset."""

    @property
    def objective(self) -> float:
        """What the fit minimised: the deviance, plus any penalty."""
        return self.deviance

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`, on `df_model` degrees of freedom."""
        if not (self.converged or self.separated):
            return math.nan
        return float(chi2_p_value(self.llr, self.df_model))

    @property
    def prsquared(self) -> float:
        """McFadden's R²: the share of the null log-likelihood that the model removes."""
        return 1 - self.llf / (self.llnull or math.nan)

    @property
    def is_robust(self) -> bool:
        """Whether the covariance is a sandwich."""
        return "cov_type" in self.options

    def require_maximum(self, what: str) -> None:
        """Refuse work that needs the least deviance, if the search stopped short of it."""
        if not (self.converged or self.separated):
            raise DataError(f"{what} needs a fit that converged, and `{self.formula}` did not.")

    def marginal_effects(
        self, variables: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The average effect of each column of the data on the predicted mean or probability.

        A number gets its `slope`, and a factor the change from its baseline to each other level.
        Every transform and interaction moves with the column, while offsets stay as they are.
        The average is over the fitted rows, by their weights.

        Parameters
        ----------
        variables : str or sequence of str, optional
            The names of some columns; by default, all that the terms read.
        alpha : float
            The chance that an interval misses.

        Returns
        -------
        DataFrame
            `estimate`, `se`, `statistic`, `p_value`, `lower` and `upper`, indexed by `variable`
            and `contrast`, and for a multinomial fit also by `class`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.logit("am ~ log(wt)", fm.datasets.load("mtcars")).fit()
        >>> fit.marginal_effects()["estimate"].round(3).to_dict()
        {('wt', 'slope'): -0.356}
        """
        return marginal_effects(self, variables, alpha)

    @abstractmethod
    def _summed_means(self, rows: Rows) -> Array:
        """For each predicted mean, a row: its weighted sum over rows, then that sum's gradient."""

    def _odds_ratios(self, ends: pd.DataFrame) -> pd.DataFrame:
        with np.errstate(over="ignore"):
            table: pd.DataFrame = np.exp(ends.assign(odds_ratio=self.params))  # type: ignore[assignment]
        return table[["odds_ratio", "lower", "upper"]].assign(p_value=self.pvalues)

    def _figures(self) -> dict[str, Any]:
        names = ("deviance", "null_deviance", "llnull", "llr", "llr_pvalue", "prsquared")
        own = {name: getattr(self, name) for name in names}
        return own | super()._figures() | {"converged": self.converged}

    def _deviance_blocks(self, method: str) -> list[Block]:
        """R's lines on the deviance and the iterations, with ours on the likelihood between."""
        deviances = format_numbers([self.null_deviance, self.deviance], 5)
        degrees = format_numbers([self.df_resid + self.df_model, self.df_resid], 15)
        lines = [
            f"{name:>8} deviance: {deviance}  on {df}  degrees of freedom"
            for name, deviance, df in zip(("Null", "Residual"), deviances, degrees, strict=True)
        ]
        ending = "" if self.converged else " (not converged)"
        return [
            Text([*lines, f"AIC: {format_number(self.aic, 5)}"]),
            Text(self._likelihood_lines()),
            Text([f"Number of {method} iterations: {self.iterations}{ending}"]),
        ]

    def _likelihood_lines(self) -> list[str]:
        lines, has_likelihood = [], math.isfinite(self.llf + self.llnull)
        if has_likelihood:
            llf, llnull = format_number(self.llf, 5), format_number(self.llnull, 5)
            lines.append(f"Log-likelihood: {llf},  null log-likelihood: {llnull}")
        if math.isfinite(self.llr) and not math.isnan(p_value := self.llr_pvalue):
            lines.append(
                f"Likelihood-ratio test{' (not robust)' * self.is_robust}: "
                f"{format_number(self.llr, 5)} on {self.df_model} DF,  "
                f"p-value: {format_p_value(p_value)}"
            )
        if math.isfinite(self.prsquared) and self.df_model:
            lines.append(f"McFadden R-squared: {self.prsquared:.4g}")
        return lines
