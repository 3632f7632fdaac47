"""What `diagnose` checks in a model of censored values."""

from collections.abc import Callable
from functools import partial

import numpy as np

from formulae.analysis.checks.findings import Finding
from formulae.core.protocols import CensoredRegression
from formulae.design.survival import independent_units
from formulae.numerics.inference.distributions import chi2_p_value

_SLIGHT = 0.005  # as a share of the weight of the rows


def censored_checks(fit: CensoredRegression, alpha: float) -> dict[str, Callable[[], Finding]]:
    """Score tests of the linear predictor, the scale and the distribution of the noise."""
    if not fit.converged:
        return {"convergence": partial(Finding, "problem")}
    noise = fit.standardised()
    rows = fit.sample.observations.rows
    weights = rows.weigh(np.ones(rows.n_rows))
    covariance = fit.covariance
    units = independent_units(fit.sample, covariance.groups) if covariance.is_robust else None

    def check(test: Callable[..., tuple[float, int]], finding: str, advice: str) -> Finding:
        statistic, df = test(weights, units)
        if not df:
            return Finding("skipped")
        p_value = float(chi2_p_value(statistic, df))
        if not p_value < alpha:
            return Finding("ok", statistic, p_value)
        status = "slight" if statistic - df < _SLIGHT * fit.nobs else "problem"
        return Finding(status, statistic, p_value, finding, advice)

    is_time = fit.blueprint.response_kind == "survival"
    transform = "Under censoring that biases the coefficients. Transform the response and limits."
    return {
        "linearity": partial(
            check,
            noise.linearity,
            "The response curves with the linear predictor (RESET).",
            "Try ns(x, df=4) for a predictor, or an interaction.",
        ),
        "constant scale": partial(
            check,
            noise.constant_scale,
            "The scale of the noise varies with the predictors.",
            "For a scale in each level of a factor, add strata(g)." if is_time else transform,
        ),
        "distribution": partial(
            check,
            noise.shape,
            "The noise has another shape than the model supposes.",
            "Try another dist=, and fm.compare the fits; or use fm.coxph."
            if is_time
            else transform,
        ),
    }
