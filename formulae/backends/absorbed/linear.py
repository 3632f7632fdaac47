"""Least squares with absorbed factors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from formulae.analysis import coefficients
from formulae.analysis.goodness_of_fit import gaussian_llf, noise_line
from formulae.backends.absorbed.estimates import check_solved, with_covariance, within_estimates
from formulae.backends.absorbed.fit import ABSORBED_KEYS, Absorbed, AbsorbedFit
from formulae.core.convergence import PERFECT_REMARK
from formulae.core.covariance import Covariance
from formulae.core.estimates import WaldTest
from formulae.core.sandwiches import Scores
from formulae.design.absorbed import without_uninformative_levels
from formulae.design.observations import Observations
from formulae.errors import warn
from formulae.fits.known_noise import KNOWN_SQUARES, lack_of_fit_lines, warn_of_misfit
from formulae.fits.saving.schema import Record
from formulae.numerics.absorbed.centring import absorbed_centring
from formulae.numerics.absorbed.within import partial_out
from formulae.numerics.data.rows import weight_totals
from formulae.numerics.inference.leverage import influence
from formulae.numerics.threads import blas_threads_for_pass
from formulae.report import Block, Text, format_p_value


def fit_absorbed_linear(model: Any, covariance: Covariance) -> "AbsorbedLinearFit":
    """Fit a linear model whose formula has absorbed factors."""
    sample = without_uninformative_levels(model.sample)
    centring = absorbed_centring(sample.rows)
    with blas_threads_for_pass(sample.rows.n_rows, len(sample.blueprint.layout.names)):
        within = partial_out(centring.source(sample.rows))
    solution = within.solution
    check_solved(solution)
    df = sample.nobs - within.rank - solution.root.rank
    rss = solution.rss if df else 0.0
    known = model.has_known_noise
    scale = 1.0 if known else math.sqrt(rss / (df or math.nan))
    classical = within_estimates(sample, within, solution.coef, scale, math.inf if known else df)
    scores = Scores(within.residuals(solution.coef), is_linear=True, centring=centring)
    estimates, remarks = with_covariance(classical, covariance, sample, within, scores)
    if known and not covariance.options:
        remarks += warn_of_misfit(rss, df)
    if rss == 0 and not known:
        remarks += (PERFECT_REMARK,)
        warn(PERFECT_REMARK)
    return AbsorbedLinearFit(
        model.on(sample),
        estimates,
        Absorbed.of(within, within.effects_of(np.append(-solution.coef, 1))),
        rss,
        float(within.lengths[-1] ** 2),
        sample.rows.total(weight_totals)[1],
        options=covariance.options,
        remarks=remarks,
    )


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedLinearFit(AbsorbedFit):
    """A least-squares fit with absorbed factors.

    `tss_within` is the sum of squares that the factors alone leave, and `log_weights` the sum of
    the weights' logarithms.
    """

    rss: float
    tss_within: float
    log_weights: float

    public = ("rss", "sigma", "rsquared_within", "fvalue", "f_pvalue", "llf", "converged")
    saved_settings = Record(None, known_sd="has_known_noise")
    saved = Record(None, "rss", "tss", "tss_within", "log_weights", **ABSORBED_KEYS)

    @property
    def has_known_noise(self) -> bool:
        """Whether each row's standard deviation was given, so that `rss` is a chi-squared."""
        return bool(getattr(self.model, "has_known_noise", False))

    @property
    def sigma(self) -> float:
        """The residual standard error; 1, in units of each row's sd, if those are known."""
        return 1.0 if self.has_known_noise else math.sqrt(self.rss / (self.df_resid or math.nan))

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    @property
    def rsquared_within(self) -> float:
        """The share that the terms explain of the variation that the absorbed factors leave."""
        return 1 - self.rss / (self.tss_within or math.nan)

    @cached_property
    def _overall(self) -> WaldTest:
        return self.estimates.wald(self.estimates.selector(*self.terms))

    @property
    def fvalue(self) -> float:
        """The F statistic for all the terms, given the absorbed factors."""
        return self._overall.statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return self._overall.p_value

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood."""
        known = 1.0 if self.has_known_noise else None
        return gaussian_llf(self.rss, self.nobs, self.log_weights, known)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        figures = super().row_figures(observations)
        if (hat := self.leverages(observations.rows)) is None:
            return figures
        scaled = figures["resid"] * np.sqrt(observations.rows.unrepeated.weigh(np.ones(1)))
        rss, df = KNOWN_SQUARES if self.has_known_noise else (self.rss, self.df_resid)
        return figures | influence(scaled, hat, rss, df, self.df_model + 1)

    def figures(self) -> dict[str, Any]:
        names = ("rsquared", "rsquared_adj", "rsquared_within", "sigma", "rmse", "rss")
        return {x: getattr(self, x) for x in (*names, "fvalue", "f_pvalue")} | super().figures()

    def summary_blocks(self) -> list[Block]:
        lines = [
            noise_line(self.sigma, self.df_resid),
            f"Multiple R-squared:  {self.rsquared:.4g},\t"
            f"Adjusted R-squared:  {self.rsquared_adj:.4g}",
        ]
        if self.rank:
            lines.append(f"Within R-squared:  {self.rsquared_within:.4g}")
        if not math.isnan(self.fvalue):
            lines.append(
                f"F-statistic of the terms: {self.fvalue:.4g} on {self.rank} and "
                f"{self._overall.df_resid:.10g} DF,  p-value: {format_p_value(self.f_pvalue)}"
            )
        if self.has_known_noise:
            lines = lack_of_fit_lines(self.rss, self.df_resid)
        tables = [coefficients.table(self.estimates)] if self.terms else []
        return [self.absorbed_text(), *tables, Text(lines)]
