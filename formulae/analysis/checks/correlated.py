"""The checks of a fit whose rows are correlated, on residuals freed of that correlation."""

import math

import numpy as np

from formulae.analysis.checks.findings import Finding
from formulae.analysis.checks.levels import (
    SLIGHT,
    judged,
    linearity_finding,
    orthonormal,
    shape_findings,
    variance_finding,
    with_powers,
)
from formulae.core.protocols import Correlated, HasLikelihood, supplies
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.correlated.gee import MAX_PRODUCTS, deletion_shifts
from formulae.numerics.correlated.structures import Independence
from formulae.numerics.inference.distributions import chi2_p_value

_SPARE_LAGS = 4  # that are tested beyond the number of correlations
_MIN_GROUPS = 15  # with fewer, each one has much influence
_MAX_COOKS_D = 1


def correlated_findings(fit: Correlated, alpha: float) -> dict[str, Finding]:
    """Curvature, the correlation that is left, influential groups, and Gaussian rows' shape."""
    observations = fit.sample.observations
    eta = fit.linear_predictor(observations)
    places, groups, whitened = fit.whitened(with_powers(fit.centre(observations.rows).design, eta))
    if len(places) <= whitened.shape[1]:
        return {"residuals": Finding("skipped", finding="Too few rows are left to be checked.")}
    fixed, curved = orthonormal(whitened[:, :-1])
    resid = whitened[:, -1] - fixed @ (whitened[:, -1] @ fixed)
    resid /= math.sqrt(resid @ resid / len(resid)) or 1
    clusters = Independence(np.unique(groups, return_inverse=True)[1], np.zeros(0))
    has_likelihood = supplies(fit, HasLikelihood)

    found = {
        "linearity": linearity_finding(curved, resid, None if has_likelihood else clusters),
        "correlation": _correlation(resid, groups, fit.n_correlations),
    }
    if fit.noise_variance is not None:
        found["constant variance"] = variance_finding(resid, eta[places])
        found |= shape_findings("residuals", resid, observations.index[places], "Row")
    if not has_likelihood:
        found.pop("normality of residuals", None)
        found["correlation"] = found["correlation"]._replace(advice="Try another corr=.")
        is_robust = fit.options.get("cov_type") != "naive"
        for name in {"correlation", "constant variance"} & found.keys() if is_robust else ():
            if found[name].status == "problem":
                advice = "The robust errors allow for this."
                found[name] = found[name]._replace(status="handled", advice=advice)
    found = {name: judged(finding, alpha) for name, finding in found.items()}
    if _MIN_GROUPS <= len(clusters.sizes) <= MAX_PRODUCTS / fixed.shape[1] ** 2:
        shifts = deletion_shifts(clusters, np.column_stack((fixed, resid)))
        found["influence"] = _influence(shifts, observations.index[places[clusters.starts]])
    return found


def _correlation(resid: Array, groups: IntArray, n_estimated: int) -> Finding:
    """Box and Pierce's test within groups, with each lag's variance from its own products."""
    lags = range(1, min(n_estimated + _SPARE_LAGS + 1, np.bincount(groups).max()))
    if len(lags) <= n_estimated:
        return Finding("skipped")
    products = [(resid[k:] * resid[:-k])[groups[k:] == groups[:-k]] for k in lags]
    squares = [x.sum() ** 2 / (x @ x or 1) for x in products]
    worst = int(np.argmax(squares))
    correlation = products[worst].mean()
    return Finding(
        "slight" if correlation**2 < SLIGHT else "problem",
        sum(squares),
        float(chi2_p_value(sum(squares), len(lags) - n_estimated)),
        f"The model leaves a correlation near {correlation:.2f} between residuals at lag "
        f"{lags[worst]} (Box-Pierce).",
        "Raise ar=, or give lasting differences between groups to fm.mixedlm.",
    )


def _influence(shifts: Array, first_rows: object) -> Finding:
    """Cook's distance of each group, in the sandwich of the others."""
    squares = np.square(shifts).sum(axis=1)
    worst = int(squares.argmax())
    distance = squares[worst] / (np.delete(squares, worst).sum() or 1)
    if distance <= _MAX_COOKS_D:
        return Finding("ok", distance)
    row = np.asarray(first_rows)[worst]
    text = f"The estimates lean on the group of row {row} (Cook's distance)."
    advice = "Fit again without it, and see whether the conclusions hold."
    return Finding("problem", distance, math.nan, text, advice)
