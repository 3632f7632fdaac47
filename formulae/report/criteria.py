"""Tables of the criteria by which models are chosen."""

import math
from dataclasses import replace

import pandas as pd

from formulae.report.blocks import Table
from formulae.report.tables import frame_table

# These are read by their differences, so a large one needs its decimals as much as a small one.
_DECIMALS = dict.fromkeys(("llf", "aic", "bic", "cp", "delta_aic", "delta_bic"), 2)
_DECIMALS |= dict.fromkeys(("rsquared", "rsquared_adj", "prsquared", "accuracy", "auc"), 4)
_DECIMALS |= dict.fromkeys(("extended_aic", "extended_bic", "aicc"), 2)
_DECIMALS |= dict.fromkeys(("aic_weight", "aicc_weight"), 3)

_HEADINGS = {x: x.upper() for x in ("aic", "bic", "rss", "rmse", "mae", "se", "auc", "vif")}
_HEADINGS |= {
    x: x.replace("_", " ").capitalize()
    for x in (
        *("df", "cp", "deviance", "log_loss", "accuracy", "estimate", "bias", "lower", "upper"),
        *("statistic", "correlation", "own_slope", "adjusted_slope", "sign_change", "outlier"),
    )
}
_HEADINGS |= {
    "df_resid": "Res.Df",
    "extended_aic": "Ext. AIC",
    "extended_bic": "Ext. BIC",
    "wald_p_value": "Wald p-value",
    "odds_ratio": "Odds ratio",
    "llf": "logLik",
    "aicc": "AICc",
    "aic_weight": "AIC wt",
    "aicc_weight": "AICc wt",
    "brier": "Brier",
    "delta_aic": "ΔAIC",
    "delta_bic": "ΔBIC",
    "rsquared": "R²",
    "rsquared_adj": "Adj. R²",
    "prsquared": "Pseudo R²",
    "p_value": "p-value",
    "p_unadjusted": "Unadjusted p",
    "student_resid": "Studentized",
    "se_factor": "SE factor",
    "cv_error": "CV error",
    "cv_se": "CV SE",
    "difference": "Diff.",
    "difference_se": "SE diff.",
    "train_rmse": "Train",
    "concordance": "Concordance",
    "train_concordance": "Train",
    "train_log_loss": "Train",
}


def criteria_table(frame: pd.DataFrame, title: str = "") -> Table:
    """A frame as a table, with a fixed number of decimals for each criterion."""
    rounded = {
        name: ["" if math.isnan(value) else f"{value:z.{decimals}f}" for value in frame[name]]
        for name, decimals in _DECIMALS.items()
        if name in frame
    }
    return headed(frame_table(frame.assign(**rounded), title=title, digits=5, p_values={"p_value"}))


def headed(table: Table) -> Table:
    """A frame's table under the headings that are printed for its column names."""
    columns = [replace(x, heading=_HEADINGS.get(x.heading, x.heading)) for x in table.columns]
    return replace(table, columns=columns)
