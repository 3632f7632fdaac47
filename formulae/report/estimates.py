"""Tables of estimates, and of the criteria by which models are chosen."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from formulae.report.blocks import Block, Column, Notes, Table, is_empty
from formulae.report.report import Report
from formulae.report.tables import frame_table

# These are read by their differences, so a large one needs its decimals as much as a small one.
_DECIMALS = dict.fromkeys(("llf", "aic", "bic", "cp", "delta_aic", "delta_bic"), 2)
MAX_SHOWN = 500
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


class EstimateTable(Report):
    """The first rows of a frame under a title, with a missing `estimate` marked, and notes.

    It is laid out when first shown, so that those who want only the `frame` do not wait for that.
    """

    def __init__(self, frame: pd.DataFrame, title: str, notes: Sequence[str]) -> None:
        self._source = frame
        self._title = title
        self._remarks = tuple(notes)
        self._make_frame = frame.copy

    @cached_property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        """The table and its notes."""
        frame = self._source
        notes = list(self._remarks)
        shown = frame.iloc[:MAX_SHOWN]
        inner = list[Column]()
        if shown.index.nlevels > 1:
            levels = map(shown.index.get_level_values, range(1, shown.index.nlevels))
            inner = [Column(str(x.name), list(map(str, x)), "left") for x in levels]
            shown = shown.set_axis(shown.index.get_level_values(0))
        table = headed(frame_table(shown, title=self._title, p_values=["p_value"]))
        if "estimate" in frame and frame["estimate"].hasnans:
            first, *rest = table.columns
            cells = ["nonEst" if cell.strip() == "NA" else cell for cell in first.cells]
            table = replace(table, columns=[Column(first.heading, cells), *rest])
            notes.append("nonEst marks what the data cannot estimate, as when a cell has no rows.")
        table = replace(table, columns=[*inner, *table.columns])
        if len(frame) > MAX_SHOWN:
            notes.append(f"These are the first {MAX_SHOWN} of {len(frame):,} rows; see .frame.")
        return tuple(block for block in (table, Notes(notes)) if not is_empty(block))
