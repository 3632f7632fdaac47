"""The result of one check of a fit."""

import math
from typing import NamedTuple

import pandas as pd

from formulae.messages import counted, listing
from formulae.numerics.inference.distributions import chi2_p_value


class Finding(NamedTuple):
    """What one check found. `status` is "ok", "slight", "handled", "problem" or "skipped"."""

    status: str
    statistic: float = math.nan
    p_value: float = math.nan
    finding: str = ""
    advice: str = ""


def some_rows(labels: "pd.Index[int]") -> str:
    """How many rows there are, and the first few labels."""
    names = listing(map(repr, labels[:5].tolist()))
    return f"{counted(len(labels), 'row')} ({'first ' * (len(labels) > 5)}{names})"


def chi2_finding(
    statistic: float, df: float, nobs: int, alpha: float, finding: str, advice: str
) -> Finding:
    """The result of a chi-squared test. One that is small for so many rows is slight."""
    if not df:
        return Finding("skipped")
    if not (p_value := float(chi2_p_value(statistic, df))) < alpha:
        return Finding("ok", statistic, p_value)
    status = "slight" if statistic - df < 0.005 * nobs else "problem"
    return Finding(status, statistic, p_value, finding, advice)
