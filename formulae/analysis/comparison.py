"""`compare`: fits side by side, nested or not."""

import math
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.anova.nesting import check_comparable, comparable_likelihoods
from formulae.analysis.goodness_of_fit import rsquared_adj
from formulae.analysis.naming import attributed
from formulae.analysis.validation.candidates import named
from formulae.core.protocols import (
    Fitted,
    HasLikelihood,
    HasSumsOfSquares,
    Predictive,
    require,
    supplies,
)
from formulae.errors import warn
from formulae.messages import listing
from formulae.report import Notes, Report
from formulae.report.estimates import criteria_table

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
        `rsquared` and `rsquared_adj`, or McFadden's `prsquared`; `llf`, `aic`, `aicc` and `bic`;
        `delta_aic`, `delta_aicc` and `delta_bic`, the distances from the least; and the Akaike
        weights `aic_weight` and `aicc_weight`, which sum to one.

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
            predicts = supplies(fit, Predictive)
            advice = "Use fm.cross_validate." if predicts else fit.why_no("compare", Predictive)
            raise TypeError(f"`{name}` has no likelihood to compare by. {advice}")
    check_comparable(list(by_name.values()))
    fits_by_ml, notes = comparable_likelihoods(list(by_name.values()))
    by_name = dict(zip(by_name, fits_by_ml, strict=True))
    frame = pd.DataFrame(list(map(_figures, by_name.values())), index=list(by_name))
    frame = frame.drop(columns=[name for name in _SHARES if frame[name].isna().all()])
    deltas = frame[["aic", "aicc", "bic"]] - frame[["aic", "aicc", "bic"]].min()
    if small := [f"`{name}`" for name in frame.index[frame["aicc"].isna() & frame["aic"].notna()]]:
        notes.append(f"AICc needs two more rows than parameters, and leaves out {listing(small)}.")
    if len({(fit.is_discrete, fit.n_point_masses) for fit in by_name.values()}) > 1:
        deltas *= math.nan
        notes.append(
            "Some of these likelihoods are probabilities and others densities, so AIC and BIC do "
            "not rank the fits. Use fm.cross_validate."
        )
        warn(notes[-1])
    likelihoods = (-deltas[["aic", "aicc"]] / 2).apply(np.exp)
    weights = likelihoods / likelihoods.sum()
    frame = frame.join([deltas.add_prefix("delta_"), weights.add_suffix("_weight")])
    shown = frame.drop(columns=["df_resid", "delta_aicc"])
    notes += attributed([fit.caveats for fit in by_name.values()], list(by_name))
    return Report([criteria_table(shown), Notes(notes)], frame.copy)


def _figures(fit: HasLikelihood) -> dict[str, float]:
    own = fit.figures()
    if supplies(fit, HasSumsOfSquares):
        own = {"rsquared": fit.rsquared, "rsquared_adj": rsquared_adj(fit)} | own
    shares = {name: own.get(name, math.nan) for name in _SHARES}
    k = fit.n_parameters
    spare = fit.nobs - k - 1
    aicc = fit.aic + 2 * k * (k + 1) / spare if spare > 0 else math.nan
    criteria = {"llf": fit.llf, "aic": fit.aic, "aicc": aicc, "bic": fit.bic}
    return {"df": k, "df_resid": fit.df_resid, **shares, **criteria}
