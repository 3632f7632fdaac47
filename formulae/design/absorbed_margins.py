"""The lower-order terms that absorbed factors span, which only the rows can tell."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from formulae.design.blueprint import Blueprint
from formulae.design.observations import Observations
from formulae.formula.hierarchy import lacking_error
from formulae.formula.terms import Formula, Term
from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import is_constant, level_values

Total: TypeAlias = Callable[[Callable[[Observations], Any]], Any]  # a sample's pass over its rows


def without_absorbed_margins(blueprint: Blueprint, hierarchy: str, total: Total) -> Blueprint:
    """The blueprint without the terms that the hierarchy added and a factor absorbs."""
    formula = blueprint.formula
    spanned = [term for term in formula.added if _is_absorbed(formula, term, total)]
    added = tuple(term for term in formula.added if term not in spanned)
    if added and hierarchy == "raise":
        raise lacking_error(added)
    terms = tuple(term for term in formula.terms if term not in spanned)
    formula = replace(formula, terms=terms, added=added, implied=(*formula.implied, *spanned))
    return replace(blueprint, formula=formula)


def _is_absorbed(formula: Formula, term: Term, total: Total) -> bool:
    for place, part in enumerate(formula.absorbed_parts):
        varying = {
            label
            for label in term.key
            if not all(map(is_constant, total(partial(_level_values, place, label))))
        }
        if not varying or any(varying == slope.key for slope in part.formula.terms):
            return True
    return False


def _level_values(place: int, label: str, found: Observations) -> tuple[list[Array | None], ...]:
    columns = np.atleast_2d(found.values[label].T)
    return tuple(level_values(found.rows.absorbed[place], column) for column in columns)
