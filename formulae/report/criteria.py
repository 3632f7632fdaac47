"""Tables of the criteria by which models are chosen."""

import math

import pandas as pd

from formulae.report.blocks import Table
from formulae.report.tables import frame_table

# These are read by their differences, so a large one needs its decimals as much as a small one.
_DECIMALS = dict.fromkeys(("llf", "aic", "bic", "cp", "delta_aic", "delta_bic"), 2)
_DECIMALS |= dict.fromkeys(("rsquared", "rsquared_adj", "prsquared"), 4)


def criteria_table(frame: pd.DataFrame, title: str = "") -> Table:
    """A frame as a table, with a fixed number of decimals for each criterion."""
    rounded = {
        name: ["" if math.isnan(value) else f"{value:z.{decimals}f}" for value in frame[name]]
        for name, decimals in _DECIMALS.items()
        if name in frame
    }
    return frame_table(frame.assign(**rounded), title=title, digits=5, p_values={"p_value"})
