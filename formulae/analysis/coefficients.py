"""A fit's coefficients, with their tests and intervals, as Series, frames and tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.analysis.coefficient_index import index_for
from formulae.arguments import check_choice, check_share
from formulae.core.estimates import Estimates, Inference
from formulae.core.protocols import (
    Fitted,
    HasEstimates,
    HasNullModel,
    HasProfile,
    require_convergence,
    supplies,
)
from formulae.core.response_scale import ResponseScale
from formulae.design.terms.layout import INTERCEPT
from formulae.errors import warn
from formulae.numerics.arrays import Array
from formulae.report import Report, Table, coefficient_table, progress_bar
from formulae.report.estimates import EstimateTable

Method: TypeAlias = Literal["wald", "profile"]

_RATIOS = {"logit": "Odds ratio", "log": "Ratio", "cloglog": "Hazard ratio"}
_NO_RATIO = "Exponentiated coefficient"


def params(fit: HasEstimates) -> "pd.Series[float]":
    """The coefficients; NaN for an aliased column."""
    return labelled(fit.estimates, fit.estimates.values)


def bse(fit: HasEstimates) -> "pd.Series[float]":
    """The coefficients' standard errors."""
    return labelled(fit.estimates, fit.estimates.se)


def tvalues(fit: HasEstimates) -> "pd.Series[float]":
    """Each coefficient over its standard error."""
    return labelled(fit.estimates, fit.estimates.coefficients.statistic)


def pvalues(fit: HasEstimates) -> "pd.Series[float]":
    """The two-sided p-value of each coefficient's being zero."""
    return labelled(fit.estimates, fit.estimates.coefficients.p_value)


def rank(fit: HasEstimates) -> int:
    """The number of coefficients that are not aliased."""
    return int(np.count_nonzero(fit.estimates.kept))


def df_resid(fit: HasEstimates) -> float:
    """The number of observations less the number of coefficients estimated."""
    return fit.nobs - fit.rank


def df_model(fit: HasEstimates) -> float:
    """The number of coefficients estimated, besides the constant."""
    return fit.rank - fit.blueprint.formula.intercept


def conf_int(
    fit: HasEstimates, alpha: float = 0.05, method: Method = "wald", *, progress: bool = True
) -> pd.DataFrame:
    """Confidence intervals for the coefficients.

    Parameters
    ----------
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.
    method : {"wald", "profile"}
        Wald's intervals agree with the summary. Those from the profile likelihood, R's `confint`,
        are better in small samples, keep to any bounds, and under separation have one finite end.
    progress : bool
        Whether long profiling shows a progress bar.

    Returns
    -------
    DataFrame
        The `lower` and `upper` limits.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit()
    >>> fit.conf_int(method="profile").round(2)
               lower  upper
    Intercept   5.21  23.63
    wt         -7.70  -1.83
    """
    check_choice("method", method, get_args(Method))
    check_share("alpha", alpha)
    estimates = fit.estimates
    if method == "wald":
        return pd.DataFrame(estimates.coefficients.interval(alpha), index=index_of(estimates))
    if fit.covariance.is_robust:
        raise ValueError('A profile ignores the robust covariance. Use method="wald".')
    if not supplies(fit, HasProfile):
        problem = f"`{fit.model.backend}` has no profile intervals. {fit.why_no('profile')}"
        raise ValueError(f'{problem.strip()} Use method="wald".')
    require_convergence("A profile", fit, or_separation=True)
    ends = np.full((len(estimates.coef), 2), np.nan)
    testable = (
        estimates.kept if estimates.confounded is None else estimates.kept & ~estimates.confounded
    )
    with progress_bar("Profiling", fit.rank, enabled=progress) as tick:
        for place in np.flatnonzero(testable).tolist():
            ends[place] = fit.profile_interval(place, alpha)
            tick()
    return pd.DataFrame(ends, index_of(estimates), ["lower", "upper"])


def cov_params(fit: HasEstimates) -> pd.DataFrame:
    """The covariance matrix of the coefficients; NaN for those without a standard error."""
    estimates = fit.estimates
    root = estimates.scale * estimates.root
    covariance = root @ root.T
    unknown = np.isnan(estimates.se)
    covariance[unknown] = covariance[:, unknown] = np.nan
    return pd.DataFrame(covariance, index_of(estimates), index_of(estimates), copy=False)


def tidy(fit: HasEstimates, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
    """The table of coefficients, as a frame.

    Parameters
    ----------
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.
    exponentiate : bool
        Give odds, rate or other ratios: the exponentials of the estimate and its limits. `se` is
        then the ratio's own, by the delta method, and the test is still that of its logarithm.

    Returns
    -------
    DataFrame
        A row a coefficient: `estimate`, `se`, `statistic`, `p_value`, `lower` and `upper`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.logit("am ~ vs", fm.datasets.load("mtcars")).fit()
    >>> fit.tidy(exponentiate=True).loc["vs", ["estimate", "lower", "upper"]].round(2).tolist()
    [2.0, 0.48, 8.4]
    """
    columns = fit.estimates.coefficients.table(alpha) | fit.tidy_columns()
    if fit.estimates.satterthwaite is not None:
        columns["df"] = np.where(np.isnan(fit.estimates.se), np.nan, fit.estimates.coefficients.df)
    frame = pd.DataFrame(columns, index=index_of(fit.estimates))
    return exponentiated(fit, frame) if exponentiate else frame


def ratio_name(fit: Fitted) -> str:
    """What the exponential of one of a fit's coefficients is."""
    if fit.ratio_name:
        return fit.ratio_name
    link = fit.link.name
    if link == "cloglog" and fit.family is None and fit.classes:  # of thresholds less the terms
        return "Inverse hazard ratio"
    if link == "log" and fit.family and fit.family.is_discrete and fit.family.var_power == 1:
        return "Risk ratio" if fit.classes else "Rate ratio"
    if link in _RATIOS and fit.blueprint.formula.equations:  # which have links of their own
        return "Ratio"
    scale = ResponseScale.of(fit.blueprint.formula.response)
    if link == "identity" and scale is not None and scale.steps[0].function in ("log", "log1p"):
        return "Ratio"
    return _RATIOS.get(link, _NO_RATIO)


def exponentiated(fit: Fitted, logs: pd.DataFrame) -> pd.DataFrame:
    """A frame of coefficients, with any errors and limits that it has, as ratios."""
    if ratio_name(fit) == _NO_RATIO:
        warn(
            f"With the {fit.link.name} link, the exponentials of the coefficients of "
            f"`{fit.formula}` are not ratios of odds, rates or means. See marginal_effects()."
        )
    with np.errstate(over="ignore"):
        ratios = {x: np.exp(logs[x]) for x in ("estimate", "lower", "upper") if x in logs}
    if "se" in logs:
        ratios["se"] = ratios["estimate"] * logs["se"]
    return logs.assign(**ratios)


def has_odds_ratios(fit: Fitted) -> bool:
    """Whether a fit's coefficients are log-odds."""
    return fit.link.name == "logit" or fit.ratio_name == _RATIOS["logit"]


def odds_ratios(fit: HasNullModel, alpha: float = 0.05, method: Method = "wald") -> Report:
    """The exponentiated coefficients of a logit. The intercept's is the odds at the baseline.

    Parameters
    ----------
    alpha, method
        As for `conf_int`.

    Returns
    -------
    Report
        Its `frame` has each `odds_ratio`, its `lower` and `upper` limits, and Wald's `p_value`,
        which beside profile intervals is named `wald_p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.logit("am ~ vs", fm.datasets.load("mtcars")).fit().odds_ratios().frame.round(2)
               odds_ratio  lower  upper  p_value
    Intercept         0.5   0.19   1.33     0.17
    vs                2.0   0.48   8.40     0.34
    """
    if not has_odds_ratios(fit):
        link = fit.link.name
        instead = "tidy(exponentiate=True) for ratios" if link == "log" else "marginal_effects()"
        raise ValueError(
            f"Only the logit link gives odds ratios, and this fit has the {link} link. "
            f"Use {instead}."
        )
    logs = conf_int(fit, alpha, method)
    logs.insert(0, "estimate", fit.estimates.values)
    frame = exponentiated(fit, logs).rename(columns={"estimate": "odds_ratio"})
    frame["p_value" if method == "wald" else "wald_p_value"] = fit.estimates.coefficients.p_value
    kind = "Wald intervals"
    if method == "profile":
        kind = "profile-likelihood intervals. The p-values are Wald's, and may disagree with them"
    return EstimateTable(frame, "Odds ratios:", [f"{100 * (1 - alpha):g}% {kind}.", *fit.caveats])


def labelled(estimates: Estimates, values: Array) -> "pd.Series[float]":
    """A value for each coefficient, under its label."""
    return pd.Series(values, index_of(estimates), copy=True)


def index_of(estimates: Estimates) -> "pd.Index[Any]":
    """The coefficients' names, under their equations if there are several."""
    if not estimates.equations:
        return index_for(tuple(estimates.names)).view()
    index = by_equation(estimates.equations, estimates.names)
    return index if estimates.columns is None else index.set_names("equation", level=0)


def by_equation(equations: Sequence[Any], names: Sequence[str]) -> pd.MultiIndex:
    """The index of coefficients that each have an equation and a name."""
    # Levels in the order of the coefficients, so that the index counts as sorted.
    parts = [pd.Index(x, tupleize_cols=False).factorize() for x in (equations, names)]
    codes, levels = zip(*parts, strict=True)
    return pd.MultiIndex(levels, codes, names=["class", "coefficient"])


def table(estimates: Estimates, title: str = "Coefficients:", shown: Any = slice(None)) -> Table:
    """R's table of the coefficients, or of those that are `shown`."""
    names = np.array(estimates.names, object)[shown]
    labels = ["(Intercept)" if name == INTERCEPT else name for name in names]
    if aliased := np.count_nonzero(~estimates.kept[shown]):
        title += f" ({aliased} not defined because of singularities)"
    return inference_table(labels, estimates.coefficients, title, shown)


def inference_table(
    labels: list[str], found: Inference, title: str, shown: Any = slice(None)
) -> Table:
    """Estimates with their errors and tests, laid out as R lays out coefficients."""
    columns = (each[shown] for each in (found.estimate, found.se, found.statistic, found.p_value))
    name = "z" if np.all(np.isinf(found.df)) else "t"
    return coefficient_table(labels, *columns, statistic_name=name, title=title)


def tables(estimates: Estimates, response: str = "") -> list[Table]:
    """The table of coefficients, cut into one for each equation. They share their rounding."""
    whole = table(estimates)
    if not estimates.equations:
        return [whole]
    parts = []
    for equation in dict.fromkeys(estimates.equations):
        start = estimates.equations.index(equation)
        own = slice(start, start + estimates.equations.count(equation))
        columns = [replace(column, cells=column.cells[own]) for column in whole.columns]
        title = f"Coefficients for {f'{response} = ' if response else ''}{equation}:"
        parts.append(
            replace(whole, labels=whole.labels[own], columns=columns, title=title, footer="")
        )
    return [*parts[:-1], replace(parts[-1], footer=whole.footer)]
