"""The checks of a mixed model at each of its levels: the rows, and each factor's groups."""

from collections.abc import Iterator

import numpy as np
import scipy

from formulae.analysis.checks.findings import Finding
from formulae.core.protocols import Multilevel
from formulae.design.inputs import MAX_VALUES
from formulae.numerics.arrays import Array
from formulae.numerics.correlated.structures import Independence
from formulae.numerics.data.design import Design
from formulae.numerics.inference.distributions import chi2_p_value, t_p_value
from formulae.numerics.linear.triangular import norms, triangularise

SLIGHT = 0.005  # a pattern that explains less than this share of what it is sought in
_MAX_SHAPIRO = 5_000


def level_findings(fit: Multilevel, alpha: float) -> dict[str, Finding]:
    """The shape and the extremes of the residuals and of each effect, and the rows' variance."""
    observations = fit.sample.observations
    residuals = fit.row_figures(observations)["scaled"]
    if fit.family is None:
        ((fixed, design),) = fit.linearised(observations)
        found = {"linearity": Finding("skipped")}
        if design.n_rows * design.n_columns <= MAX_VALUES:
            weights = observations.rows.weigh(np.ones(len(fixed)))
            _, curved = orthonormal(with_powers(design, fixed) * np.sqrt(weights)[:, None])
            found["linearity"] = linearity_finding(curved, residuals, None)  # conservative here
        found["constant variance"] = variance_finding(residuals, fit.mean(observations))
        scaled = np.asarray(residuals / residuals.std())
        found |= shape_findings("residuals", scaled, observations.index, "Row")
    else:
        found = dict(_dispersion(fit, residuals))
    for name, modes in fit.standardised_effects().items():
        found |= shape_findings(name, np.asarray(modes, float), modes.index, "Group")
    if fit.family is not None:  # the modes of such a model are not normal even when it is right
        found = {name: x for name, x in found.items() if not name.startswith("normality")}
    return {name: judged(finding, alpha) for name, finding in found.items()}


def judged(found: Finding, alpha: float) -> Finding:
    """A possible problem, once its p-value is weighed."""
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


def variance_finding(residuals: Array, fitted: Array) -> Finding:
    """Koenker's test of the squared residuals against the fitted values."""
    if not np.ptp(fitted):
        return Finding("skipped")
    share = np.corrcoef(residuals**2, fitted)[0, 1] ** 2
    statistic = len(fitted) * share
    return Finding(
        "slight" if share < SLIGHT else "problem",
        statistic,
        float(chi2_p_value(statistic, 1)),
        "The spread of the residuals changes with the fitted values.",
        "Transform the response, or give weights=.",
    )


def shape_findings(
    name: str, values: Array, labels: object, unit: str
) -> Iterator[tuple[str, Finding]]:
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
    is_slight = 1 - np.corrcoef(ordered, expected)[0, 1] ** 2 < SLIGHT
    said = f"The {name} are not normal.", "For intervals, use fm.bootstrap."
    found = Finding("slight" if is_slight else "problem", statistic, p_value, *said)
    yield f"normality of {name}", found
    worst = int(np.abs(values).argmax())
    bound = min(1.0, count * float(t_p_value(values[worst], np.inf)))
    said = f"{unit} {np.asarray(labels)[worst]} is an outlier among the {name}.", "Check its data."
    yield f"outliers among {name}", Finding("problem", values[worst], bound, *said)


def with_powers(design: Design, eta: Array) -> Array:
    """The columns of a design, and the square and the cube of a linear predictor."""
    return np.hstack((design.dense(), ((eta - eta.mean()) / (eta.std() or 1))[:, None] ** [2, 3]))


def orthonormal(columns: Array) -> list[Array]:
    """A basis of the design, and one of what the powers add to it."""
    kept = triangularise(columns, 1e-7 * norms(columns))[1]
    return np.hsplit(np.linalg.qr(columns[:, kept]).Q, [kept[:-2].sum()])


def linearity_finding(curved: Array, resid: Array, clusters: Independence | None) -> Finding:
    """RESET as a score test, whose variance comes from any `clusters`."""
    df = curved.shape[1]
    if not df:
        return Finding("skipped")
    explained = float(np.square(resid @ curved).sum())
    statistic = explained
    if clusters is not None:
        scores = clusters.sums(curved * resid[:, None])
        statistic = float(scores.sum(axis=0) @ np.linalg.lstsq(scores, np.ones(len(scores)))[0])
    return Finding(
        "slight" if explained < SLIGHT * len(resid) else "problem",
        statistic,
        float(chi2_p_value(statistic, df)),
        "The residuals curve with the fitted values (RESET).",
        "Try ns(x, df=4) for a predictor, or an interaction.",
    )
