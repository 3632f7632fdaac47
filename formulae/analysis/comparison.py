"""`compare`: fits side by side, nested or not."""

import math
from typing import Any

import pandas as pd

from formulae.analysis.anova.nesting import check_comparable
from formulae.analysis.goodness_of_fit import bic, rsquared_adj
from formulae.analysis.naming import attributed
from formulae.analysis.validation.candidates import named
from formulae.core.protocols import Fitted, HasLikelihood, HasSumsOfSquares, require, supplies
from formulae.errors import warn
from formulae.report import Notes, Report
from formulae.report.criteria import criteria_table

_SHARES = ("rsquared", "rsquared_adj", "prsquared")


def compare(*fits: Any) -> Report:
    """List fits of the same rows and response side by side, whether or not they are nested.

    Parameters
    ----------
    *fits
        Fits with a likelihood; or one list of them, or a dict by name.

    Returns
    -------
    Report
        Its `frame` has a row a fit: `df`, the parameters that AIC charges for; `df_resid`;
        `rsquared` and `rsquared_adj`, or McFadden's `prsquared`; `llf`, `aic` and `bic`; and
        `delta_aic` and `delta_bic`, the distances from the least.

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fits = fm.ols("mpg ~ wt", cars).fit(), fm.ols("mpg ~ hp + qsec", cars).fit()
    >>> fm.compare(*fits).frame[["df", "rsquared_adj", "aic"]].round(2)
                     df  rsquared_adj     aic
    mpg ~ wt          3          0.74  166.03
    mpg ~ hp + qsec   4          0.61  180.34
    """
    by_name = named("compare", fits)
    for name, fit in by_name.items():
        if not supplies(require("compare", fit, Fitted, "fits"), HasLikelihood):
            raise TypeError(f"`{name}` has no likelihood to compare by. Use fm.cross_validate.")
    check_comparable(list(by_name.values()))
    frame = pd.DataFrame(list(map(_figures, by_name.values())), index=list(by_name))
    frame = frame.drop(columns=[name for name in _SHARES if frame[name].isna().all()])
    for criterion in ("aic", "bic"):
        frame[f"delta_{criterion}"] = frame[criterion] - frame[criterion].min()
    notes = []
    if len({fit.is_discrete for fit in by_name.values()}) > 1:
        frame[["delta_aic", "delta_bic"]] = math.nan
        notes.append(
            "Some of these likelihoods are probabilities and others densities, so AIC and BIC do "
            "not rank the fits. Use fm.cross_validate."
        )
        warn(notes[-1])
    notes += attributed([fit.caveats for fit in by_name.values()], list(by_name))
    return Report([criteria_table(frame.drop(columns="df_resid")), Notes(notes)], frame.copy)


def _figures(fit: HasLikelihood) -> dict[str, float]:
    own = fit.figures()
    if supplies(fit, HasSumsOfSquares):
        own = {"rsquared": fit.rsquared, "rsquared_adj": rsquared_adj(fit)} | own
    shares = {name: own.get(name, math.nan) for name in _SHARES}
    criteria = {"llf": fit.llf, "aic": fit.aic, "bic": bic(fit)}
    return {"df": fit.n_parameters, "df_resid": fit.df_resid, **shares, **criteria}
