"""What the types of test mean, for any fit whose terms have columns."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from formulae.analysis.anova.sum_coding import covariate_notes, empty_cells, type_three_constraints
from formulae.core.protocols import Fitted, HasEstimates, supplies
from formulae.design.blueprint import Blueprint
from formulae.errors import DataError
from formulae.formula.terms import Term
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray

TITLES = {1: "", 2: " (Type II tests)", 3: " (Type III tests)"}


def type_two_rivals(blueprint: Blueprint) -> dict[str, IntArray]:
    """For each term, the columns of the terms that contain it, which its test leaves out."""
    terms = blueprint.formula.terms
    columns = blueprint.layout.columns
    with_variable: dict[str, list[Term]] = defaultdict(list)
    for term in terms:
        for label in term.key:
            with_variable[label].append(term)
    return {
        term.label: np.array(
            [j for t in with_variable[min(term.key)] if term.key < t.key for j in columns[t.label]],
            int,
        )
        for term in terms
    }


def type_three(fit: HasEstimates) -> dict[str, Array]:
    """The matrix L of each term's hypothesis `L @ coef = 0`, as under sum-to-zero coding."""
    if aliased := fit.estimates.aliased:
        cause = f"aliased columns: {listing(aliased)}"
        if empty := empty_cells(fit.blueprint, fit.sample.rows):
            cause = f"empty cells: {listing(empty)}"
        raise DataError(f"Type III tests are not defined with {cause}. Use type=2.")
    return type_three_constraints(fit.blueprint)


def term_notes(fit: Fitted, kind: int, tested: Collection[str], lost: str = "test") -> list[str]:
    """The fit's caveats, where Type III tests judge each term, and why some are not `tested`."""
    notes = [*fit.sample.notes, *fit.caveats]
    notes += covariate_notes(fit.blueprint) if kind == 3 else []
    if kind == 1 and supplies(fit, HasEstimates) and fit.estimates.unsupported is not None:
        notes.append(
            "A test in sequence involves the later terms too, so it is blank where one of those "
            "has no robust error. With type=2 the other terms have tests."
        )
    if untested := [label for label in fit.terms if label not in tested]:
        rivals = "the terms before it" if kind == 1 else "the other terms"
        notes.append(
            f"A term that adds nothing to {rivals} has 0 degrees of freedom, and so no {lost}: "
            f"{listing(untested)}."
        )
    return notes
