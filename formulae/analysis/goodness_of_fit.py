"""How well a fit does overall: R², information criteria, and the test against the null model."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from formulae.core.estimates import WaldTest
from formulae.core.protocols import (
    Fitted,
    HasDeviance,
    HasEstimates,
    HasLikelihood,
    HasNullModel,
    HasSumsOfSquares,
    supplies,
)
from formulae.core.responses import less_offset
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.report import Block, Text, format_number, format_numbers, format_p_value

NO_F_TEST = dict.fromkeys(
    ("fvalue", "f_pvalue"),
    "The overall F test needs a linear model. To compare fits, see fm.cross_validate.",
)
_FIGURES = {
    HasNullModel: ("deviance", "null_deviance", "llnull", "llr", "llr_pvalue", "prsquared"),
    HasEstimates: ("df_model", "df_resid"),
    HasLikelihood: ("llf", "aic", "bic"),
}


def tss(fit: HasSumsOfSquares) -> float:
    """The (weighted) sum of squares of the response, less any offset, about its mean."""
    weight, total, _ = fit.sample.rows.total(partial(_sums, 0.0))
    _, total, squares = fit.sample.rows.total(partial(_sums, total / weight))
    return max(0.0, float(squares - total**2 / weight))


def _sums(centre: float, rows: Rows) -> Array:
    gaps = less_offset(rows) - centre
    weighted = rows.weigh(gaps)
    return np.array([rows.total_weight, weighted.sum(), np.einsum("i,i", weighted, gaps)])


def ess(fit: HasSumsOfSquares) -> float:
    """The explained sum of squares: `tss` less `rss`."""
    return fit.tss - fit.rss


def rmse(fit: HasSumsOfSquares) -> float:
    """The root of the mean squared residual, with divisor n."""
    return math.sqrt(fit.rss / fit.nobs)


def rsquared(fit: HasSumsOfSquares) -> float:
    """The share of `tss` that the model explains. It is negative if the mean alone fits better."""
    return fit.ess / (fit.tss or math.nan)


def rsquared_adj(fit: HasSumsOfSquares) -> float:
    """R² charged for the degrees of freedom that the fit used."""
    return 1 - (1 - fit.rsquared) * (fit.nobs - 1) / (fit.df_resid or math.nan)


def aic(fit: HasLikelihood) -> float:
    """Akaike's information criterion, as R's `AIC` counts it."""
    return -2 * fit.llf + 2 * fit.n_parameters


def bic(fit: HasLikelihood) -> float:
    """The Bayesian information criterion, as R's `BIC` counts it."""
    return -2 * fit.llf + math.log(fit.nobs) * fit.n_parameters


def deviance_explained(fit: HasDeviance) -> float:
    """The share of the null deviance that the model removes."""
    return 1 - fit.deviance / fit.null_deviance if fit.null_deviance > 0 else math.nan


def llr(fit: HasNullModel) -> float:
    """The likelihood-ratio statistic against the null model."""
    return 2 * (fit.llf - fit.llnull)


def llr_pvalue(fit: HasNullModel) -> float:
    """The p-value of the test against the null model.

    That is the test of `llr`, unless the covariance is robust. A likelihood ratio would ignore such
    a covariance, so the test is then Wald's.
    """
    if not (fit.converged or fit.separated):
        return math.nan
    if fit.covariance.is_robust:
        return _overall_wald(fit).p_value
    return float(chi2_p_value(fit.llr, fit.df_tested))


def _overall_wald(fit: HasNullModel) -> WaldTest:
    centred = fit.estimates.centred
    return centred.wald(centred.selector(*centred.terms))


def prsquared(fit: HasNullModel) -> float:
    """McFadden's R²: the share of the null log-likelihood that the model removes.

    Binomial counts are taken trial by trial, so grouping the rows does not change it. For a
    continuous response it would depend on the units, and is NaN.
    """
    if not fit.is_discrete:
        return math.nan
    return 1 - (fit.llf - fit.log_combinations) / (fit.llnull - fit.log_combinations or math.nan)


def figures(fit: Fitted) -> dict[str, Any]:
    """Those of the usual figures that a fit has."""
    names = [name for protocol, own in _FIGURES.items() if supplies(fit, protocol) for name in own]
    names += ["converged"] if supplies(fit, HasNullModel) else []
    return {name: getattr(fit, name) for name in names}


def summary_blocks(fit: HasEstimates) -> list[Block]:
    """What a summary says of the likelihood, if there is one."""
    if supplies(fit, HasNullModel):
        return [Text([f"AIC: {format_number(fit.aic, 5)}", *likelihood_lines(fit)])]
    if supplies(fit, HasLikelihood):
        line = f"Log-likelihood: {format_number(fit.llf, 5)},  AIC: {format_number(fit.aic, 5)}"
        return [Text([line])]
    return []


def deviance_blocks(fit: HasNullModel, method: str, more: Sequence[str] = ()) -> list[Block]:
    """R's lines on the deviance and the iterations, with those on the likelihood between."""
    deviances = format_numbers([fit.null_deviance, fit.deviance], 5)
    degrees = format_numbers([fit.df_resid + fit.df_model, fit.df_resid], 15)
    lines = [
        f"{name:>8} deviance: {deviance}  on {df}  degrees of freedom"
        for name, deviance, df in zip(("Null", "Residual"), deviances, degrees, strict=True)
    ]
    ending = "" if fit.converged else " (not converged)"
    return [
        Text([*lines, f"AIC: {format_number(fit.aic, 5)}"]),
        Text([*likelihood_lines(fit), *more]),
        Text([f"Number of {method} iterations: {fit.iterations}{ending}"]),
    ]


def likelihood_lines(fit: HasNullModel) -> list[str]:
    """The log-likelihoods, the test against the null model, and McFadden's R²."""
    lines = []
    if math.isfinite(fit.llf + fit.llnull):
        lines.append(
            f"Log-likelihood: {format_number(fit.llf, 5)},  "
            f"null log-likelihood: {format_number(fit.llnull, 5)}"
        )
    name = "Likelihood-ratio test"
    statistic = fit.llr
    p_value = fit.llr_pvalue
    if fit.covariance.is_robust:
        test = _overall_wald(fit)
        name = "Wald test (robust)"
        statistic = test.statistic * test.df
        p_value = test.p_value
    if math.isfinite(statistic) and not math.isnan(p_value):
        lines.append(
            f"{name}: {format_number(statistic, 5)} on {fit.df_model} DF,  "
            f"p-value: {format_p_value(p_value)}"
        )
    elif fit.covariance.is_robust and fit.converged and fit.df_model:
        lines.append(f"{name}: none, since that covariance cannot test all the terms at once")
    if math.isfinite(fit.prsquared) and fit.df_model:
        lines.append(f"McFadden R-squared: {fit.prsquared:.4g}")
    return lines


def gaussian_llf(rss: float, nobs: int, log_weights: float, sigma: float | None = None) -> float:
    """The Gaussian log-likelihood at a known `sigma`, or else at its maximum."""
    if sigma is None and rss == 0:
        return math.inf
    variance = rss / nobs if sigma is None else sigma**2
    return (log_weights - nobs * math.log(2 * math.pi * variance) - rss / variance) / 2


def noise_line(sigma: float, df: float) -> str:
    """R's line on the residual standard error."""
    shown = "NaN" if math.isnan(sigma) else format_number(float(f"{sigma:.4g}"))
    freedom = f"{df:.1f}".removesuffix(".0")
    return f"Residual standard error: {shown} on {freedom} degrees of freedom"
