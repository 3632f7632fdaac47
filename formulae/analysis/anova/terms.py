"""What the types of test mean, for any fit whose terms have columns.

Type III hypotheses are about what each term's coefficients would be under sum-to-zero coding. Any
coding of a factor is a mix of the constant and of sum-to-zero contrasts. Multiplying this out
writes every piece of the design as a mix of *atoms*: its numbers, times the sum-to-zero contrasts
of some of its factors. A term owns the atoms that no earlier term has, and its hypothesis is that
their coefficients are zero. Those are linear in the fit's own, so nothing is refitted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np

from formulae.core.protocols import Fitted, HasEstimates, supplies
from formulae.design.blueprint import Blueprint
from formulae.design.frames.contrasts import labels
from formulae.design.terms.layout import INTERCEPT, Piece
from formulae.errors import DataError
from formulae.formula.terms import Term
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows, RowSource

TITLES = {1: "", 2: " (Type II tests)", 3: " (Type III tests)"}
_Atom = tuple[frozenset[str], frozenset[str]]  # its numbers and its factors


def containing_columns(blueprint: Blueprint) -> dict[str, IntArray]:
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


def type_three_constraints(blueprint: Blueprint) -> dict[str, Array]:
    """For the intercept and each term, the matrix L of its hypothesis `L @ coef = 0`."""
    layout = blueprint.layout
    atoms: dict[_Atom, Array] = {}
    owners: dict[_Atom, str] = {}
    for piece in layout.pieces:
        reduced = {variable.label for variable, _ in piece.factors} - piece.full
        for atom, weights in _atoms(piece):
            rows = atoms.setdefault(atom, np.zeros((len(weights), len(layout.names))))
            rows[:, piece.columns.ravel()] += weights
            if reduced <= atom[1]:
                owners[atom] = piece.term.label or INTERCEPT
    if blueprint.formula.absorbs_constant:
        atoms.pop((frozenset(), frozenset()), None)
    if orphans := atoms.keys() - owners.keys():
        missing = ":".join(sorted(frozenset.union(*min(orphans, key=str))))
        raise DataError(
            f"Type III tests need `{missing}` as a term of its own, spelt as in its interactions. "
            "Use type=2."
        )
    terms = dict.fromkeys(owners.values())
    return {t: np.vstack([atoms[atom] for atom in atoms if owners[atom] == t]) for t in terms}


def _atoms(piece: Piece) -> Iterator[tuple[_Atom, Array]]:
    """Each atom of a piece, with the map from the piece's coefficients to the atom's."""
    numbers = frozenset(variable.label for variable in piece.numbers)
    matrices = {variable.label: coding.matrix() for variable, coding in reversed(piece.factors)}
    for count in range(len(matrices) + 1):
        for chosen in combinations(matrices, count):
            parts = (
                (matrix - matrix.mean(axis=0))[:-1]
                if label in chosen
                else matrix.mean(axis=0)[None]
                for label, matrix in matrices.items()
            )
            each_number: Any = np.eye(len(piece.columns))
            yield (numbers, frozenset(chosen)), reduce(np.kron, parts, each_number)


def covariate_notes(blueprint: Blueprint) -> list[str]:
    """At which values of the numbers that it interacts with each term is tested."""
    terms = blueprint.formula.terms
    numbers = [label for label, x in blueprint.variables.items() if x.levels is None]
    judged: dict[tuple[str, ...], list[str]] = {}
    for term in terms:
        partners = {x for other in terms if term.key < other.key for x in other.key - term.key}
        if at_zero := tuple(label for label in numbers if label in partners):
            judged.setdefault(at_zero, []).append(term.label)
    notes = [
        f"Type III tests judge {listing(tested)} at {' and '.join(f'{x} = 0' for x in at_zero)}."
        for at_zero, tested in judged.items()
    ]
    advice = "To judge a term at a number's mean, put that number in center() throughout."
    return [*notes, advice] if any("(" not in x for own in judged for x in own) else notes


def empty_cells(blueprint: Blueprint, source: RowSource) -> list[str]:
    """The combinations of levels that an interaction has columns for and the data no rows."""
    crossed = [piece for piece in blueprint.layout.pieces if len(piece.factors) > 1]

    def count_cells(rows: Rows) -> tuple[IntArray, ...]:
        subterms = {subterm.columns[0]: subterm for subterm in rows.design.subterms}
        factors = (subterms[piece.columns[0, 0]].factor for piece in crossed)
        return tuple(np.bincount(cells, minlength=coding.n_cells) for cells, coding in factors)

    found: dict[str, None] = {}
    for piece, counts in zip(crossed, source.total(count_cells), strict=True):
        names = [[f"{v.label} = {x}" for x in labels(v.levels or ())] for v, _ in piece.factors]
        for count, cell in zip(counts, product(*reversed(names)), strict=True):
            found |= {} if count else {f"({', '.join(reversed(cell))})": None}
    return list(found)
