"""R's standard tables: numbers go in, and a `Table` of rounded cells comes out."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import floor, isfinite, log10
from typing import Any

import pandas as pd

from formulae.report.blocks import Column, Table
from formulae.report.numbers import (
    as_floats,
    format_floats,
    format_p_values,
    round_floats,
    zap_small,
)

_STAR_LEVELS = (0.001, 0.01, 0.05, 0.1)
_STARS = ("***", "**", "*", ".", "")
_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_QUANTILES = ("Min", "1Q", "Median", "3Q", "Max")

_SUMMARY_DIGITS = 4
_ANOVA_DIGITS = 5
# R tells from its heading that an ANOVA column holds a test statistic.
_STATISTIC_HEADING = re.compile(r". value|(F|Cp|Chisq)$")


def coefficient_table(
    labels: Sequence[str],
    estimate: Iterable[float],
    se: Iterable[float],
    statistic: Iterable[float],
    p_value: Iterable[float],
    *,
    statistic_name: str = "t",
    title: str = "Coefficients:",
) -> Table:
    """The coefficient table of R's `summary.lm` and `summary.glm`, with NaN shown as NA.

    Examples
    --------
    >>> from formulae.report import Report
    >>> table = coefficient_table(["wt"], [-5.344472], [0.559101], [-9.559044], [1.293959e-10])
    >>> Report([table], pd.DataFrame)
    Coefficients:
       Estimate Std. Error t value Pr(>|t|)
    wt  -5.3445     0.5591  -9.559 1.29e-10 ***
    ---
    Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1
    """
    digits = _SUMMARY_DIGITS
    rows = len(labels)
    # Estimates and their standard errors share a unit, so they share their decimals.
    in_units = as_floats(estimate) + as_floats(se)
    smallest = min(filter(None, map(abs, filter(isfinite, in_units))), default=1.0)
    decimals = max(1, digits - 1 - floor(log10(smallest)))
    cells = format_floats(round_floats(in_units, decimals), digits)
    statistics = format_floats(round_floats(as_floats(statistic), digits - 1), digits)
    p_columns = _p_columns(f"Pr(>|{statistic_name}|)", as_floats(p_value), digits, missing="NA")
    columns = [
        Column("Estimate", cells[:rows]),
        Column("Std. Error", cells[rows:]),
        Column(f"{statistic_name} value", statistics),
        *p_columns,
    ]
    return Table(labels, columns, title, _LEGEND if len(p_columns) > 1 else "")


def anova_table(
    labels: Sequence[str], columns: Mapping[str, Iterable[float]], *, title: str = ""
) -> Table:
    """A table of tests as R's `print.anova` rounds it, with NaN left blank.

    Parameters
    ----------
    labels : sequence of str
    columns : mapping of str to array
        Values under R's headings, such as "Df", "Sum Sq", "F value" and "AIC". A heading that
        starts with "Pr(" holds p-values, and stars follow it.
    title : str

    Examples
    --------
    >>> from formulae.report import Report
    >>> columns = {"Df": [1, 30], "Sum Sq": [8.4773, 278.32], "Pr(>F)": [0.3468, float("nan")]}
    >>> Report([anova_table(["x", "Residuals"], columns)], pd.DataFrame)
              Df  Sum Sq Pr(>F)
    x          1   8.477 0.3468
    Residuals 30 278.320
    """
    shown: list[Column] = []
    for heading, column in columns.items():
        values = as_floats(column)
        if heading.startswith("Pr("):
            shown += _p_columns(heading, values, _ANOVA_DIGITS, missing="")
            continue
        if heading == "Partial R2":
            shown.append(Column(heading, [f"{x:.4f}" if isfinite(x) else "" for x in values]))
            continue
        if _STATISTIC_HEADING.match(heading):
            values = round_floats(values, _ANOVA_DIGITS - 1)
        elif not heading.endswith("Df"):
            values = zap_small(values, _ANOVA_DIGITS)
        shown.append(Column(heading, _mark_missing(format_floats(values, _ANOVA_DIGITS), "")))
    return Table(labels, shown, title, _LEGEND if len(shown) > len(columns) else "")


def quantile_table(five_numbers: Iterable[float], *, title: str = "Residuals:") -> Table:
    """The minimum, quartiles and maximum as R's `summary.lm` prints them.

    Examples
    --------
    >>> from formulae.report import Report
    >>> Report([quantile_table([-3.941, -1.6002, -0.182, 1.0499, 5.8538])], pd.DataFrame)
    Residuals:
       Min     1Q Median     3Q    Max
    -3.941 -1.600 -0.182  1.050  5.854
    """
    cells = format_floats(zap_small(as_floats(five_numbers), _SUMMARY_DIGITS + 1), _SUMMARY_DIGITS)
    width = len("Median")
    pairs = zip(_QUANTILES, cells, strict=True)
    return Table((), [Column(name, [cell.rjust(width)]) for name, cell in pairs], title)


def frame_table(
    frame: pd.DataFrame, *, title: str = "", digits: int = 4, p_values: Collection[str] = ()
) -> Table:
    """Any frame as R's `print.data.frame` shows it, with its index as the row names.

    Parameters
    ----------
    frame : DataFrame
    title : str
    digits : int
        The significant digits that the smallest value of each column keeps.
    p_values : collection of str
        The columns to format as p-values.

    Examples
    --------
    >>> from formulae.report import Report
    >>> frame = pd.DataFrame({"estimate": [6.92078, 11.56364], "p": [0.00034, 0.0]}, ["a", "b"])
    >>> Report([frame_table(frame, p_values=["p"])], frame.copy)
      estimate       p
    a    6.921 0.00034
    b   11.564 < 2e-16
    """
    columns = [
        Column(_as_text(name), _frame_cells(column, digits, is_p_value=name in p_values))
        for name, column in frame.items()
    ]
    heading = ", ".join(str(name) for name in frame.index.names if name is not None)
    return Table([_as_text(label) for label in frame.index], columns, title, label_heading=heading)


def significance_stars(p_values: Iterable[float]) -> list[str]:
    """R's significance code for each p-value; NaN has none.

    Examples
    --------
    >>> significance_stars([0.0004, 0.03, 0.07, 0.5])
    ['***', '*', '.', '']
    """
    return [_STARS[bisect_left(_STAR_LEVELS, p)] if p == p else "" for p in p_values]


def _p_columns(heading: str, p_values: list[float], digits: int, *, missing: str) -> list[Column]:
    """A column of p-values, and one of stars if any has earned them."""
    cells = _mark_missing(format_p_values(p_values, digits - 1), missing)
    if any(p < _STAR_LEVELS[-1] for p in p_values):
        return [Column(heading, cells), Column("", significance_stars(p_values), "left")]
    return [Column(heading, cells)]


def _mark_missing(cells: list[str], mark: str) -> list[str]:
    return [mark if cell.endswith("NA") else cell for cell in cells]


def _frame_cells(column: "pd.Series[Any]", digits: int, *, is_p_value: bool) -> list[str]:
    column = column.infer_objects()
    if is_p_value or pd.api.types.is_float_dtype(column):
        values = as_floats(column.to_numpy(dtype=float, na_value=float("nan")))
        return format_p_values(values, digits) if is_p_value else format_floats(values, digits)
    missing = "NA" if pd.api.types.is_numeric_dtype(column) else "<NA>"
    pairs = zip(column, column.isna(), strict=True)
    return [missing if is_missing else _as_text(value) for value, is_missing in pairs]


def _as_text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
