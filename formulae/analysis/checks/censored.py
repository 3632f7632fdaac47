"""What `diagnose` checks in a model of censored values."""

from collections.abc import Callable
from functools import partial

import numpy as np

from formulae.analysis.checks.findings import Finding, chi2_finding
from formulae.core.protocols import CensoredRegression
from formulae.design.survival import independent_units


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
        return chi2_finding(*test(weights, units), fit.nobs, alpha, finding, advice)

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
