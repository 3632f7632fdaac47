"""A table is data; renderers turn it into text, HTML, LaTeX and Markdown.

Builders round numbers into the cells of a `Table`, a `Report` collects tables and text, and each
renderer reads the same blocks. Nothing here computes a statistic.
"""

from formulae.report.blocks import Block, Column, Notes, Table, Text
from formulae.report.numbers import format_number, format_numbers, format_p_value, format_p_values
from formulae.report.progress import progress_bar
from formulae.report.report import Report
from formulae.report.tables import (
    anova_table,
    coefficient_table,
    frame_table,
    quantile_table,
    significance_stars,
)

__all__ = [
    "Block",
    "Column",
    "Notes",
    "Report",
    "Table",
    "Text",
    "anova_table",
    "coefficient_table",
    "format_number",
    "format_numbers",
    "format_p_value",
    "format_p_values",
    "frame_table",
    "progress_bar",
    "quantile_table",
    "significance_stars",
]
