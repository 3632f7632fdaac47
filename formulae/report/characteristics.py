"""The layout of a table of baseline characteristics: a column a group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.report.blocks import INDENT, Column, Table
from formulae.report.side_by_side import number_format

OVERALL = "Overall"

_HEADINGS = {"smd": "SMD", "p_value": "p"}
_QUARTILES = "median (Q1, Q3)"
_STYLES = {"mean": "mean (SD)", "median": _QUARTILES, "dates": _QUARTILES}
_LEAST_P = 0.001


@dataclass(frozen=True, eq=False)
class Characteristic:
    """A variable's `figures` by group and level.

    Its `style` is "mean", "median", "dates", "levels", or "binary" for the last level alone.
    """

    label: str
    style: str
    figures: pd.DataFrame


def characteristics_table(
    rows: Sequence[Characteristic], sizes: Mapping[str, int], digits: int, title: str
) -> Table:
    """The variables beneath the groups' `sizes`, and any comparisons of the groups beside them."""
    compared = [name for name in _HEADINGS if name in rows[0].figures]
    lines = [["", *(f"(N = {size:,})" for size in sizes.values()), *[""] * len(compared)]]
    for row in rows:
        first, *rest = _lines(row, list(sizes), digits)
        lines.append(first + [_comparison(x, row.figures[x].iloc[0]) for x in compared])
        lines += [line + [""] * len(compared) for line in rest]
    labels, *cells = zip(*lines, strict=True)
    headings = [*sizes, *(_HEADINGS[name] for name in compared)]
    columns = [
        Column(f" {x}", [f" {cell}" for cell in own])
        for x, own in zip(headings, cells, strict=True)
    ]
    return Table(labels, columns, title, rules=[1], scrolls=False)


def _lines(row: Characteristic, groups: list[str], digits: int) -> Iterator[list[str]]:
    """Each line's label, and its cell for each group."""
    figures = row.figures
    heading = f"{row.label}, {_STYLES.get(row.style, 'n (%)')}"
    levels = list(figures.loc[groups[0]].index)
    spec = number_format(figures.iloc[0][["mean", "sd"]].tolist(), digits)
    if row.style == "median":
        first = figures.iloc[0]
        spec = number_format([first["median"], first["q3"] - first["q1"]], digits)

    def cells(level: str) -> list[str]:
        return [_cell(row.style, figures.loc[group].loc[level], spec, digits) for group in groups]

    if row.style == "levels":
        yield [heading, *[""] * len(groups)]
        yield from ([INDENT + level, *cells(level)] for level in levels)
    else:
        yield [heading, *cells(levels[-1])]
    if figures["missing"].any():
        yield [INDENT + "Missing", *(f"{figures['missing'].xs(x).iloc[0]:,}" for x in groups)]


def _cell(style: str, own: Any, spec: str, digits: int) -> str:
    def spelt(value: float) -> str:
        if style == "dates":
            return str(np.datetime64(math.floor(value), "D"))
        return "NA" if math.isnan(value) else format(value, "z" + spec)

    if not own["n"]:
        return "NA"
    if style not in _STYLES:
        return f"{own['count']:,.0f} ({100 * own['share']:.{digits}f})"
    centre, *spread = map(spelt, own[["mean", "sd"] if style == "mean" else ["median", "q1", "q3"]])
    return f"{centre} ({', '.join(spread)})"


def _comparison(name: str, value: float) -> str:
    if name == "p_value" and value < _LEAST_P:
        return f"<{_LEAST_P}"
    return "NA" if math.isnan(value) else f"{value:.3f}"
