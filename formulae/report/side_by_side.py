"""The layouts of a paper's tables: regressions side by side, and characteristics by group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.report.blocks import INDENT, Column, Table

_MAX_DECIMALS = 7
_LARGEST_FIXED = 1e12

_Cell = tuple[str, str]  # the text, and the mark that hangs beside it
_BLANK = ("", "")
OVERALL = "Overall"

_HEADINGS = {"smd": "SMD", "p_value": "p"}
_QUARTILES = "median (Q1, Q3)"
_STYLES = {"mean": "mean (SD)", "median": _QUARTILES, "dates": _QUARTILES}
_LEAST_P = 0.001


@dataclass(frozen=True)
class Entry:
    """A coefficient, with the numbers for the brackets beneath it, which may share its unit."""

    estimate: float
    p_value: float
    beneath: tuple[float, ...]
    same_unit: bool = True


@dataclass(frozen=True)
class ModelColumn:
    """A model's coefficients and figures, by the keys of the table's rows.

    `kind` names what the entries are, if not coefficients.
    """

    heading: str
    response: str
    entries: Mapping[str, Entry]
    figures: Mapping[str, object]
    kind: str = ""


def side_by_side(
    models: Sequence[ModelColumn],
    coefficients: Mapping[str, str],
    figures: Mapping[str, str],
    *,
    stars: Sequence[float],
    digits: int,
    title: str,
    footer: str,
) -> Table:
    """The table whose rows are `coefficients` and then `figures`, each a key and its label."""
    lines = 1 + any(entry.beneath for model in models for entry in model.entries.values())
    labels = [text for name in coefficients.values() for text in (name, "")[:lines]]
    responses = {model.response for model in models}
    names_responses = len(responses) > 1  # one that all share is named once, in the corner
    names_kinds = any(model.kind for model in models)
    heads = names_responses + names_kinds
    columns = []
    for model in models:
        cells = [(model.response, "")] * names_responses
        cells += [(model.kind or "Coefficient", "")] * names_kinds
        for key in coefficients:
            cells += _coefficient(model.entries.get(key), stars, digits)[:lines]
        cells += [(_figure(model.figures.get(key), digits), "") for key in figures]
        texts, marks = zip(*cells, strict=True)
        columns.append(Column(f" {model.heading}", [f" {text}" for text in texts], marks=marks))
    rules = {heads, heads + len(labels)} - {heads + len(labels) + len(figures)}
    names = [""] * heads + [*labels, *figures.values()]
    corner = "" if names_responses else f"Response: {responses.pop()}"
    return Table(names, columns, title, footer, corner, rules=rules, scrolls=False)


def star_legend(stars: Sequence[float]) -> str:
    """What the stars mean.

    Examples
    --------
    >>> star_legend([0.05, 0.01])
    '* p < 0.05, ** p < 0.01'
    """
    levels = enumerate(sorted(stars, reverse=True), 1)
    return ", ".join(f"{'*' * count} p < {level:g}" for count, level in levels)


def _coefficient(entry: Entry | None, stars: Sequence[float], digits: int) -> list[_Cell]:
    if entry is None:
        return [_BLANK, _BLANK]
    if math.isnan(entry.estimate):
        return [("NA", ""), _BLANK]
    in_unit = (entry.estimate, *entry.beneath) if entry.same_unit else (entry.estimate,)
    if len(entry.beneath) == 2:  # the ends of an interval must differ, as must ratios near 1
        lower, upper = entry.beneath
        in_unit += (min(abs(upper), upper - lower),)
    spec = number_format(in_unit, digits)
    earned = "*" * sum(entry.p_value < level for level in stars)
    first = (format(entry.estimate + 0.0, spec), earned)
    if not entry.beneath or any(map(math.isnan, entry.beneath)):
        return [first, _BLANK]
    spec = spec if entry.same_unit else f".{digits}f"
    return [first, ("(" + ", ".join(format(value, spec) for value in entry.beneath), ")")]


def number_format(values: Sequence[float], digits: int) -> str:
    """`digits` decimals, or more in small units: two digits of the largest, one of the last."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    needed = max(1 - math.floor(math.log10(max(sizes))), -math.floor(math.log10(sizes[-1])))
    decimals = max(digits, needed)
    if decimals > max(digits, _MAX_DECIMALS) or max(sizes) >= _LARGEST_FIXED:
        return f".{max(digits - 1, 1)}e"
    return f".{decimals}f"


def _figure(value: object, digits: int) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, number_format([value], digits))
    return f"{value:,}" if type(value) is int else "" if value is None else str(value)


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
