"""Which coefficients a table or a plot shows, and what it calls them: `drop=` and `labels=`."""

import math
import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

import pandas as pd

from formulae.analysis import coefficients
from formulae.core.protocols import Fitted, HasCoefficients, HasEstimates, require, supplies
from formulae.design.blueprint import Blueprint
from formulae.design.terms.layout import INTERCEPT
from formulae.formula.syntax import Call, Name, Node, called_name
from formulae.formula.terms import Term
from formulae.messages import listing, suggestion

Labels = Mapping[str, str] | None
Drop = str | Collection[str]


def coefficient_frames(
    given: object, alpha: float, *, only_finite: bool = False
) -> dict[str, pd.DataFrame]:
    """A fit's tidy coefficients by equation: one called "", or one for each class.

    Those of a penalised smooth mean nothing one by one, and are left out. With `only_finite`, an
    estimate that is only where a search stopped is infinite.
    """
    fit = require("A table or plot of coefficients", given, HasCoefficients, "fits that have them")
    tidy = fit.params.to_frame("estimate")
    if supplies(fit, HasEstimates):
        tidy = coefficients.tidy(fit, alpha)
        if fit.is_posterior:
            tidy["p_value"] = math.nan  # so that it earns no stars
        if only_finite and (unbounded := fit.estimates.unbounded) is not None:
            tidy["estimate"] = tidy["estimate"].mask(unbounded != 0, math.inf)
    tidy = tidy.reindex(columns=["estimate", "se", "statistic", "p_value", "lower", "upper"])
    if smooths := {node.text for node in fit.blueprint.formula.smooths}:
        tidy = tidy.drop([x for x, term in _terms([fit.blueprint]).items() if term.key & smooths])
    if tidy.index.nlevels == 1:
        return {"": tidy}
    return {str(name): part.droplevel(0) for name, part in tidy.groupby(level=0, sort=False)}


def is_posterior(fit: Fitted) -> bool:
    """Whether a fit's intervals are credible ones, and its standard errors posterior SDs."""
    return supplies(fit, HasEstimates) and fit.is_posterior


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
    option: str, asked: Drop, names: Iterable[str], blueprints: Sequence[Blueprint]
) -> list[str]:
    """Those of the coefficients that the user asked for, by their names, terms or factors."""
    asked = [asked] if isinstance(asked, str) else asked
    spellings = _spellings(names, blueprints)
    _check_known(option, asked, set().union(*spellings.values()))
    return [name for name, own in spellings.items() if not own.isdisjoint(asked)]


def shown_names(
    names: Collection[str], blueprints: Sequence[Blueprint], labels: Labels, drop: Drop
) -> dict[str, str]:
    """The label of each coefficient that is not dropped."""
    labels = dict(labels or {})
    terms = _terms(blueprints)
    columns = _columns(blueprints)
    formulas = [each.formula for each in blueprints]
    variables = {x.text for each in formulas for x in (each.response, *each.variables) if x}
    _check_known(
        "labels", labels, columns.union(variables, *_spellings(names, blueprints).values())
    )
    dropped = set(meant_by("drop", drop, names, blueprints))
    return {x: _label(x, terms.get(x), labels, columns) for x in names if x not in dropped}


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
    if isinstance(node, Call) and called_name(node) in ("C", "factor") and node.arguments:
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
    return spellings


def _check_known(option: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggestion(str(name), known) or f"There are {listing(sorted(known), 12)}."
            raise ValueError(f"{option}= names `{name}`, which is no coefficient or term. {hint}")


def _label(name: str, term: Term | None, labels: dict[str, str], columns: Collection[str]) -> str:
    if name == INTERCEPT:
        return labels.get(name, labels.get("(Intercept)", "(Intercept)"))
    if name in labels or term is None:
        return labels.get(name, name)
    pattern = ":".join(re.escape(node.text) + r"(?:\[(?:T\.)?(.*)\])?" for node in term.variables)
    if (found := re.fullmatch(pattern, name, re.DOTALL)) is None:
        return name
    plain = ":".join(plain_column(node, columns) or node.text for node in term.variables)
    if (whole := labels.get(term.label, labels.get(plain))) is not None:
        return ": ".join([whole, *filter(None, found.groups())])
    parts = [variable_label(node, labels, columns) for node in term.variables]
    if parts == [variable_label(node, None, columns) for node in term.variables]:
        return parts[0] if name == term.variables[0].text else name
    levels = ("" if level is None else f": {level}" for level in found.groups())
    return " × ".join(part + level for part, level in zip(parts, levels, strict=True))
