"""The checks of a mixed model at each of its levels: the rows, and each factor's groups."""

from collections.abc import Iterator

import numpy as np
import scipy

from formulae.analysis.checks.findings import Finding
from formulae.core.protocols import Multilevel
from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import chi2_p_value, t_p_value

_SLIGHT = 0.005  # a pattern that explains less than this share of what it is sought in
_MAX_SHAPIRO = 5_000


def level_findings(fit: Multilevel, alpha: float) -> dict[str, Finding]:
    """The shape and the extremes of the residuals and of each effect, and the rows' variance."""
    observations = fit.sample.observations
    residuals = fit.row_figures(observations)["scaled"]
    if fit.family is None:
        found = {"constant variance": _variance(residuals, fit.mean(observations))}
        scaled = np.asarray(residuals / residuals.std())
        found |= _shape("residuals", scaled, observations.index, "Row")
    else:
        found = dict(_dispersion(fit, residuals))
    for name, modes in fit.standardised_effects().items():
        found |= _shape(name, np.asarray(modes, float), modes.index, "Group")
    if fit.family is not None:  # the modes of such a model are not normal even when it is right
        found = {name: x for name, x in found.items() if not name.startswith("normality")}
    return {name: _judged(finding, alpha) for name, finding in found.items()}


def _judged(found: Finding, alpha: float) -> Finding:
    is_fine = found.status != "skipped" and not found.p_value < alpha
    return Finding("ok", found.statistic, found.p_value) if is_fine else found


def _dispersion(fit: Multilevel, residuals: Array) -> Iterator[tuple[str, Finding]]:
    """Pearson's test, if the family fixes the variance. Fitted effects make it conservative."""
    y = fit.sample.observations.rows.response
    family = fit.family.name if fit.family else None
    if fit.df_resid > 0 and (family == "poisson" or (family == "binomial" and y @ (1 - y))):
        ratio = float(residuals @ residuals) / fit.df_resid
        p_value = float(chi2_p_value(ratio * fit.df_resid, fit.df_resid))
        text = f"The response varies {ratio:.3g} times as much as the model allows (Pearson)."
        advice = "Add (1 | row), for a column that numbers the rows."
        yield "dispersion", Finding("problem", ratio, p_value, text, advice)


def _variance(residuals: Array, fitted: Array) -> Finding:
    """Koenker's test of the squared residuals against the fitted values."""
    if not np.ptp(fitted):
        return Finding("skipped")
    share = np.corrcoef(residuals**2, fitted)[0, 1] ** 2
    statistic = len(fitted) * share
    return Finding(
        "slight" if share < _SLIGHT else "problem",
        statistic,
        float(chi2_p_value(statistic, 1)),
        "The spread of the residuals changes with the fitted values.",
        "Transform the response, or give weights=.",
    )


def _shape(name: str, values: Array, labels: object, unit: str) -> Iterator[tuple[str, Finding]]:
    """The normality of some standardised values, and the most extreme by Bonferroni's bound."""
    count = len(values)
    if count < 3 or not np.ptp(values):
        reason = f"The {name} are too few, or vary too little, to be checked."
        yield f"normality of {name}", Finding("skipped", finding=reason)
        return
    ordered = np.sort(values)
    test = scipy.stats.shapiro if count <= _MAX_SHAPIRO else scipy.stats.jarque_bera
    statistic, p_value = test(ordered)
    expected = scipy.special.ndtri((np.arange(count) + 0.5) / count)
    is_slight = 1 - np.corrcoef(ordered, expected)[0, 1] ** 2 < _SLIGHT
    said = f"The {name} are not normal.", "For intervals, use fm.bootstrap."
    yield (
        f"normality of {name}",
        Finding("slight" if is_slight else "problem", statistic, p_value, *said),
    )
    worst = int(np.abs(values).argmax())
    bound = min(1.0, count * float(t_p_value(values[worst], np.inf)))
    said = f"{unit} {np.asarray(labels)[worst]} is an outlier among the {name}.", "Check its data."
    yield f"outliers among {name}", Finding("problem", values[worst], bound, *said)
