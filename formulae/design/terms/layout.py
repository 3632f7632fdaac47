"""Which columns a formula's terms get.

In a term, a factor needs a dummy for every level (it is *full*) only if the model lacks the term
without that factor; otherwise it is *reduced* to contrasts. A term may need several *pieces*, each
with its own choice, to span what it should and no more. patsy makes those choices.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from formulae.design.terms.variables import MAX_COLUMNS, Encoded, Variable
from formulae.errors import DataError
from formulae.formula.terms import Formula, Term
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Coding, Design, Subterm

INTERCEPT = "Intercept"
MAX_CROSSED_FACTORS = 10
MAX_CONTRAST_CELLS = 5_000  # other contrasts than dummies need a dense matrix

_CONSTANT = Term.of([])
_Choice = dict[str, bool]  # the factors of a piece, and whether each is full


@dataclass(frozen=True, eq=False)
class Piece:
    """Columns of a term that are products of `numbers` and of the codings of `factors`.

    `columns` has a row for each product of numbers, and an entry for each coded column.
    """

    term: Term
    numbers: tuple[Variable, ...]
    factors: tuple[tuple[Variable, Coding], ...]
    full: frozenset[str]
    columns: IntArray

    def subterms(
        self, values: Mapping[str, Any], crossed: dict[tuple[str, ...], IntArray]
    ) -> list[Subterm]:
        """The piece's columns on some rows. `crossed` holds the cells that pieces share."""
        cells = coding = None
        labels: tuple[str, ...] = ()
        for variable, own in self.factors:
            codes = values[variable.label]
            labels += (variable.label,)
            if coding is None:
                cells = codes
                coding = own
                continue
            if labels not in crossed:
                crossed[labels] = np.multiply(codes, coding.n_cells, dtype=np.intp) + cells
            cells = crossed[labels]
            coding = coding.cross(own)
        vectors = [
            [values[variable.label]] if variable.width is None else values[variable.label]
            for variable in self.numbers
        ]
        return [
            Subterm(columns, numbers, cells, coding)
            for columns, numbers in zip(self.columns, product(*vectors), strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Layout:
    """The design's column names, the columns of each term by its label, and their pieces."""

    names: tuple[str, ...]
    columns: dict[str, IntArray]
    pieces: tuple[Piece, ...]

    @classmethod
    def of(cls, formula: Formula, variables: Mapping[str, Variable]) -> "Layout":
        """Lay out a formula whose variables are known. Many fits of one formula share the work."""
        known = tuple(variables.values())
        # Equal levels may be spelt differently, as 1 and True are.
        return cls._of(formula, known, repr([variable.levels for variable in known]))

    @classmethod
    @lru_cache(maxsize=32)
    def _of(cls, formula: Formula, known: tuple[Variable, ...], _spelling: str) -> "Layout":
        plans = _plans(formula, {variable.label: variable for variable in known})
        _check_size(plans)
        names = list[str]()
        pieces = list[Piece]()
        starts = dict[str, int]()
        columns: dict[str, IntArray] = {term.label: np.arange(0) for term in formula.terms}
        for plan in plans:
            start = starts.setdefault(plan.term.label, len(names))
            pieces.append(_piece(*plan, names))
            if plan.term is not _CONSTANT:
                columns[plan.term.label] = np.arange(start, len(names))
        return cls(_distinct(names), columns, tuple(x for x in pieces if x.columns.size))

    def design(self, values: Mapping[str, Encoded], n_rows: int) -> Design:
        """The design on rows where each variable has these values.

        Strips that have the same number, or the same factors, point at the same array.
        """
        split = {label: list(x.T) if x.ndim == 2 else x for label, x in values.items()}
        crossed: dict[tuple[str, ...], IntArray] = {}
        subterms = [subterm for piece in self.pieces for subterm in piece.subterms(split, crossed)]
        return Design(tuple(subterms), n_rows, len(self.names))

    def derivative(
        self, design: Design, derivatives: Mapping[str, Array]
    ) -> tuple[Design, IntArray]:
        """A design's derivative, from those of some variables, and the columns that it is of.

        The other columns' derivatives are zero. The design's numbers may have been centred.
        """
        split = {x: list(own.T) if own.ndim == 2 else [own] for x, own in derivatives.items()}
        slopes = (
            own
            for piece in self.pieces
            for own in product(
                *(split.get(x.label, [None] * (x.width or 1)) for x in piece.numbers)
            )
        )
        subterms = []
        for subterm, own in zip(design.subterms, slopes, strict=True):
            numbers = subterm.numbers
            summands = [
                reduce(np.multiply, numbers[:k] + numbers[k + 1 :], slope)
                for k, slope in enumerate(own)
                if slope is not None
            ]
            if summands:
                subterms.append(replace(subterm, numbers=(reduce(np.add, summands),)))
        columns = np.flatnonzero(design.mark(subterms))
        return replace(design, subterms=tuple(subterms)).select(columns), columns


class _Plan(NamedTuple):
    """A piece to be made. Its `members` come fastest first."""

    term: Term
    members: list[Variable]
    choice: _Choice


def _plans(formula: Formula, variables: Mapping[str, Variable]) -> list[_Plan]:
    # As in R, the variable that the formula names first varies fastest.
    order = {node.text: place for place, node in enumerate(formula.variables)}
    terms = (_CONSTANT, *formula.terms) if formula.intercept else formula.terms
    coded = (_CONSTANT, *terms) if formula.absorbs_constant else terms
    choices = _choose(coded, formula.implied, variables)
    plans = []
    for term in terms:
        own = [variables[label] for label in sorted(term.key, key=order.__getitem__)]
        for choice in choices.get(term, [{}]):
            members = [x for x in own if x.levels is None or x.label in choice]
            plans.append(_Plan(term, members, choice))
    return plans


def _distinct(names: list[str]) -> tuple[str, ...]:
    """The names, with backticks around a column that is itself called `Intercept`."""
    if names.count(INTERCEPT) > 1:
        names[names.index(INTERCEPT, 1)] = f"`{INTERCEPT}`"
    return tuple(names)


def _check_size(plans: list[_Plan]) -> None:
    """Refuse a design that is too large, before anything is made for it."""
    total = 0
    for term, members, choice in plans:
        count = 1
        cells = 1
        all_dummies = True
        for variable in members:
            if variable.levels is None:
                count *= variable.width or 1
            else:
                full = choice[variable.label]
                count *= len(variable.levels) - (not full)
                cells *= len(variable.levels)
                all_dummies &= full or variable.contrast.kind == "Treatment"
        if (total := total + count) > MAX_COLUMNS:
            raise DataError(
                f"With `{term.label}` the model has {total:,} columns; the limit is "
                f"{MAX_COLUMNS:,}. Merge rare levels, or cross fewer variables."
            )
        if cells > MAX_CONTRAST_CELLS and not all_dummies:
            raise DataError(
                f"`{term.label}` has {cells:,} levels; the limit for contrasts other than dummies "
                f"is {MAX_CONTRAST_CELLS:,}. Use dummies."
            )


def _piece(term: Term, members: list[Variable], choice: _Choice, names: list[str]) -> Piece:
    """The piece whose variables are `members`, fastest first. Appends its columns' names."""
    suffixes = {}
    factors = []
    for variable in members:
        label = variable.label
        if variable.levels is not None:
            coding, suffixes[label] = variable.contrast.code(
                variable.levels, label, full=choice[label]
            )
            factors.append((variable, coding))
        else:
            width = variable.width
            suffixes[label] = [""] if width is None else [f"[{j}]" for j in range(width)]
    shape = [len(own) for own in suffixes.values()]
    start = len(names)
    count = math.prod(shape)
    written = [node.text for node in term.variables if node.text in suffixes]
    for chosen in product(*reversed(suffixes.values())):
        suffix = dict(zip(reversed(suffixes), chosen, strict=True))
        names.append(":".join([label + suffix[label] for label in written]) or INTERCEPT)

    numeric = [axis for axis, variable in enumerate(members) if variable.levels is None]
    coded = [axis for axis in reversed(range(len(members))) if axis not in numeric]
    grid = np.arange(start, start + count).reshape(shape, order="F").transpose(numeric + coded)
    columns = grid.reshape(math.prod([shape[axis] for axis in numeric]), -1 if count else 0)
    full = frozenset(label for label in choice if choice[label])
    return Piece(term, tuple([members[axis] for axis in numeric]), tuple(factors), full, columns)


def _choose(
    terms: tuple[Term, ...], implied: tuple[Term, ...], variables: Mapping[str, Variable]
) -> dict[Term, list[_Choice]]:
    """The pieces of each term that has factors. Only terms with the same numbers interact."""
    factors = {label for label, variable in variables.items() if variable.levels is not None}
    families: dict[frozenset[str], list[Term]] = defaultdict(list)
    for term in dict.fromkeys((*terms, *implied)) if factors else ():
        families[term.key - factors].append(term)
    choices: dict[Term, list[_Choice]] = {}
    for family in families.values():
        crossed = [tuple(n.text for n in term.variables if n.text in factors) for term in family]
        if max(map(len, crossed)) > MAX_CROSSED_FACTORS:
            raise DataError(f"An interaction may cross at most {MAX_CROSSED_FACTORS} factors.")
        if any(crossed):
            choices |= dict(zip(family, _ask_patsy(tuple(crossed)), strict=True))
    return choices


@lru_cache(maxsize=256)
def _ask_patsy(family: tuple[tuple[str, ...], ...]) -> list[list[_Choice]]:
    """The pieces of terms of factors, worked out on one row with two placeholder levels."""
    present = set(map(frozenset, family))
    if all(term - {label} in present for term in present for label in term):
        return [[dict.fromkeys(term, False)] for term in family]  # patsy's time grows as terms²
    import patsy

    labels = {label for term in family for label in term}
    lookups = {x: patsy.LookupFactor(x, force_categorical=True, levels=(0, 1)) for x in labels}
    terms = [patsy.Term([lookups[label] for label in term]) for term in family]
    row = {label: [0] for label in labels}
    (info,) = patsy.design_matrix_builders([terms], lambda: iter([row]), 0)
    return [
        [
            {f.name(): coded.matrix.shape[1] == 2 for f, coded in piece.contrast_matrices.items()}
            for piece in info.term_codings[term]
        ]
        for term in terms
    ]
