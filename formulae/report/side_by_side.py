"""The layout of a paper's regression table: a column a model, two lines a coefficient."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from formulae.report.blocks import Column, Table

_MAX_DECIMALS = 7
_LARGEST_FIXED = 1e12

_Cell = tuple[str, str]  # the text, and the mark that hangs beside it
_BLANK = ("", "")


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
