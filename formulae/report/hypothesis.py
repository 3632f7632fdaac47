"""The report of a test that has one statistic."""

import math
from collections.abc import Sequence

import pandas as pd

from formulae.report.blocks import Notes, Text
from formulae.report.numbers import format_p_value
from formulae.report.report import Report


class HypothesisTest(Report):
    """A test's `statistic` and `p_value`, with its degrees of freedom where it has them.

    It prints as R's tests do: a title, some lines on what was tested, and the figures.

    Examples
    --------
    >>> HypothesisTest("RESET test", [], "F", 5.1315, 0.01263, df=2, df_resid=28)
    RESET test
    F = 5.1315 on 2 and 28 DF, p-value = 0.01263
    """

    def __init__(
        self,
        title: str,
        lines: Sequence[str],
        symbol: str,
        statistic: float,
        p_value: float,
        *,
        df: float = math.nan,
        df_resid: float = math.nan,
        notes: Sequence[str] = (),
    ) -> None:
        self.statistic = float(statistic)
        self.p_value = float(p_value)
        self.df = df
        self.df_resid = df_resid
        counts = " and ".join(
            f"{round(x, 2):.10g}".title() for x in (df, df_resid) if not math.isnan(x)
        )
        p = format_p_value(self.p_value)
        self.figures = (
            f"{symbol} = {statistic:.5g}{counts and f' on {counts} DF'}, "
            f"p-value {p if p.startswith('<') else f'= {p}'}"
        )
        row = {name: getattr(self, name) for name in ("statistic", "df", "df_resid", "p_value")}
        blocks = Text([*lines, self.figures], title), Notes(notes)
        super().__init__(blocks, lambda: pd.DataFrame([row]))
