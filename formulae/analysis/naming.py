"""Which coefficients a table or plot shows, and what it calls them: `keep=`, `drop=`, `labels=`."""

import math
import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulae.analysis import coefficients
from formulae.core.protocols import HasCoefficients, HasEstimates, require, supplies
from formulae.design.blueprint import Blueprint
from formulae.design.terms.layout import INTERCEPT
from formulae.formula.syntax import Call, Name, Node, called_name
from formulae.formula.terms import FACTORS, Term
from formulae.messages import listing, suggestion

Labels = Mapping[str, str] | None
Drop = str | Collection[str]

TIDY_COLUMNS = ["estimate", "se", "statistic", "p_value", "lower", "upper"]


def coefficient_frames(
    given: object, alpha: float, *, exponentiate: bool = False
) -> dict[str, pd.DataFrame]:
    """A fit's tidy coefficients by equation: one called "", or one for each class.

    Those of a penalised smooth mean nothing one by one, and are left out. An
    estimate that is only where a search stopped is infinite.
    """
    fit = require("A table or plot of coefficients", given, HasCoefficients, "fits that have them")
    tidy = fit.params.to_frame("estimate")
    if supplies(fit, HasEstimates):
        tidy = coefficients.tidy(fit, alpha)
        if fit.is_posterior:
            tidy["p_value"] = math.nan  # so that it earns no stars
        if (unbounded := fit.estimates.unbounded) is not None:
            limit = np.copysign(math.inf, tidy["estimate"])
            tidy["estimate"] = tidy["estimate"].mask(unbounded != 0, limit)
    tidy = tidy.reindex(columns=TIDY_COLUMNS)
    tidy = coefficients.exponentiated(fit, tidy) if exponentiate else tidy
    if smooths := {node.text for node in fit.blueprint.formula.smooths}:
        tidy = tidy.drop([x for x, term in _terms([fit.blueprint]).items() if term.key & smooths])
    if tidy.index.nlevels == 1:
        return {"": tidy}
    return {str(name): part.droplevel(0) for name, part in tidy.groupby(level=0, sort=False)}


def attributed(notes: Sequence[Sequence[str]], titles: Sequence[str]) -> list[str]:
    """The notes of several fits, each once, after the titles of its fits unless all have it."""
    owners: dict[str, list[str]] = {}
    for own, title in zip(notes, titles, strict=True):
        for note in dict.fromkeys(own):
            owners.setdefault(note, []).append(title)
    return [
        note if len(own) == len(titles) else f"{', '.join(own)}: {note}"
        for note, own in owners.items()
    ]


def headings(names: Sequence[str] | None, count: int) -> list[str]:
    """What to call each of some fits."""
    if names is None:
        return [f"({place + 1})" for place in range(count)]
    if isinstance(names, str) or not len(names) == len(set(names)) == count:
        raise ValueError(f"names= takes a list of {count} different names, one for each fit.")
    return list(map(str, names))


def meant_by(
    option: str,
    asked: Drop,
    names: Iterable[str],
    blueprints: Sequence[Blueprint],
    *,
    as_asked: bool = False,
) -> list[str]:
    """Those of the coefficients that the user asked for, by their names, terms or factors.

    They are in the order of `names`, unless they are to be `as_asked`.
    """
    asked = [asked] if isinstance(asked, str) else asked
    spellings = _spellings(names, blueprints)
    _check_known(option, asked, set().union(*spellings.values()))
    if as_asked and not isinstance(asked, Set):
        return [name for word in asked for name, own in spellings.items() if word in own]
    return [name for name, own in spellings.items() if not own.isdisjoint(asked)]


class ShownRows(NamedTuple):
    """Frames with only the rows that are shown, each row's label, and the terms left out."""

    frames: list[pd.DataFrame]
    labels: dict[str, str]
    hidden: list[str]


def shown_rows(
    frames: Sequence[pd.DataFrame],
    blueprints: Sequence[Blueprint],
    labels: Labels,
    keep: Drop | None,
    drop: Drop,
) -> ShownRows:
    """The rows that the user asked for, in the order of `keep`. `b:a` joins an earlier `a:b`."""
    labels = dict(labels or {})
    names = list(dict.fromkeys(name for frame in frames for name in frame.index))
    terms = _terms(blueprints)
    columns = _columns(blueprints)
    formulas = [each.formula for each in blueprints]
    variables = {x.text for each in formulas for x in (each.response, *each.variables) if x}
    spellings = _spellings(names, blueprints)
    _check_known("labels", labels, columns.union(variables, *spellings.values()))
    first: dict[object, str] = {}
    row_of = {x: first.setdefault(_unordered(x, terms.get(x)), x) for x in names}
    chosen = names if keep is None else meant_by("keep", keep, names, blueprints, as_asked=True)
    dropped = {row_of[name] for name in meant_by("drop", drop, names, blueprints)}
    labelled = {row_of[x]: x for x in reversed(names) if not spellings[x].isdisjoint(labels)}
    shown = {}
    for row in (row_of[name] for name in chosen if row_of[name] not in dropped):
        name = labelled.get(row, row)
        shown[row] = _label(name, terms.get(name), labels, columns)
    if not shown and keep is not None:
        raise ValueError("keep= leaves no coefficient to show.")
    partly_shown = {terms.get(row) for row in shown}
    unkept = [x for x in first.values() if x not in shown and x not in dropped]
    hidden = [x if x not in terms or terms[x] in partly_shown else terms[x].label for x in unkept]
    hidden += [drop] if isinstance(drop, str) else sorted(drop)
    renamed = (frame.rename(row_of) for frame in frames)
    return ShownRows([x[x.index.isin(shown)] for x in renamed], shown, list(dict.fromkeys(hidden)))


def variable_label(node: Node, labels: Labels, columns: Collection[str]) -> str:
    """A variable's own label, or else its text with the labels of the columns in it."""
    labels = labels or {}
    if node.text in labels:
        return labels[node.text]
    if isinstance(node, Name):
        return labels.get(node.name, node.name)
    text = node.text
    renamed = {
        part.text: labels[part.name]
        for part in node.walk()
        if isinstance(part, Name) and part.name in columns and part.name in labels
    }
    if not renamed:
        return text
    if (column := plain_column(node, columns)) is not None:
        return labels[column]
    pattern = "|".join(rf"(?<![\w.]){re.escape(old)}(?![\w.(=])" for old in renamed)
    return re.sub(pattern, lambda found: renamed[found[0]], text)


def unwrapped(label: str, node: Node) -> str:
    """A variable's label without the `I()` that only the formula needs."""
    return label[2:-1] if called_name(node) == "I" and label.startswith("I(") else label


def plain_column(node: Node, columns: Container[str]) -> str | None:
    """The column that a variable is, bare or as a factor."""
    if isinstance(node, Call) and called_name(node) in FACTORS and node.arguments:
        node = node.arguments[0]
    return node.name if isinstance(node, Name) and node.name in columns else None


def _columns(blueprints: Sequence[Blueprint]) -> set[str]:
    return {column for each in blueprints for column in each.columns}


def _terms(blueprints: Sequence[Blueprint]) -> dict[str, Term]:
    """The term of each of the designs' columns."""
    return {
        each.layout.names[j]: term
        for each in blueprints
        for term in each.formula.terms
        for j in each.layout.columns[term.label].tolist()
    }


def _spellings(names: Iterable[str], blueprints: Sequence[Blueprint]) -> dict[str, set[str]]:
    """What a user may write to mean each coefficient: its name, its term, or its factor."""
    terms = _terms(blueprints)
    columns = _columns(blueprints)
    spellings = {name: {name, "(Intercept)"} if name == INTERCEPT else {name} for name in names}
    for name in spellings.keys() & terms.keys():
        plain = [plain_column(node, columns) or node.text for node in terms[name].variables]
        spellings[name] |= {terms[name].label, ":".join(plain)}
    for name in spellings.keys() - terms.keys():
        spellings[name] |= set(filter(None, [_effect_of(name, columns)]))
    return spellings


def _effect_of(name: str, columns: Collection[str]) -> str | None:
    """The column whose marginal effect a row holds, such as the `wt` of "wt, am = 1"."""
    own = (x for x in columns if name.startswith((f"{x}: ", f"{x}, ")))
    return max(own, key=len, default=None)


def _check_known(option: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggestion(str(name), known) or f"There are {listing(sorted(known), 12)}."
            raise ValueError(f"{option}= names `{name}`, which is no coefficient or term. {hint}")


def _levels(name: str, term: Term) -> re.Match[str] | None:
    """A coefficient's name, with a group for the level or column of each of its variables."""
    pattern = ":".join(re.escape(node.text) + r"(?:\[(?:T\.)?(.*)\])?" for node in term.variables)
    return re.fullmatch(pattern, name, re.DOTALL)


def _unordered(name: str, term: Term | None) -> object:
    """What a coefficient's name shares with that of the same interaction in another order."""
    if term is None or (found := _levels(name, term)) is None:
        return name
    # The length tells a contrast, `g[T.a]`, from a level's own coefficient, `g[a]`.
    return len(name), frozenset(zip((x.text for x in term.variables), found.groups(), strict=True))


def _label(name: str, term: Term | None, labels: dict[str, str], columns: Collection[str]) -> str:
    if name == INTERCEPT:
        return labels.get(name, labels.get("(Intercept)", "(Intercept)"))
    if name not in labels and term is None and (column := _effect_of(name, columns)):
        return labels.get(column, column) + name.removeprefix(column)
    if name in labels or term is None:
        return labels.get(name, name)
    if (found := _levels(name, term)) is None:
        return name
    plain = ":".join(plain_column(node, columns) or node.text for node in term.variables)
    if (whole := labels.get(term.label, labels.get(plain))) is not None:
        return ": ".join([whole, *filter(None, found.groups())])
    parts = [variable_label(node, labels, columns) for node in term.variables]
    if parts == [variable_label(node, None, columns) for node in term.variables]:
        return parts[0] if name == term.variables[0].text else name
    levels = ("" if level is None else f": {level}" for level in found.groups())
    return " × ".join(part + level for part, level in zip(parts, levels, strict=True))
