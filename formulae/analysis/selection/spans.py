"""Columns for each term that span it in every submodel.

A factor is reduced to contrasts because some other term spans what they leave out. As a rule that
term is a margin, which stays as long as this one does. In `0 + g + h` it is g, and in `a:b + a:c`
it is `a:b`: either may go, and the submodel's own design would then have more columns. Such a term
gets a dummy for every cell instead, and the search copes with the aliasing.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulae.analysis.selection.scope import TermScope
from formulae.design.sample import Sample
from formulae.design.terms.layout import Piece
from formulae.formula.terms import Formula
from formulae.numerics.arrays import IntArray
from formulae.numerics.data.design import Coding, Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear.centring import UNCENTRED, Centring
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.submodels import ReducedRegression, joined


@dataclass(frozen=True, eq=False)
class Spans:
    """The columns of the intercept and of each term.

    `recoded` holds the first columns of the design's subterms that are repeated, in full, after it.
    """

    base: IntArray
    groups: tuple[IntArray, ...]
    recoded: tuple[int, ...]

    @classmethod
    def of(cls, sample: Sample) -> "Spans":
        """The spans of a sample's terms."""
        formula = sample.blueprint.formula
        layout = sample.blueprint.layout
        groups = dict(layout.columns)
        recoded = list[int]()
        width = len(layout.names)
        for term in dict.fromkeys(p.term for p in layout.pieces if _relies_on_others(p, formula)):
            own = (piece for piece in layout.pieces if piece.term == term)
            top = max(own, key=lambda piece: len(piece.factors))
            count = len(top.columns) * int(np.prod([coding.n_cells for _, coding in top.factors]))
            groups[term.label] = np.arange(width, width + count)
            recoded += top.columns[:, 0].tolist()
            width += count
        return cls(np.arange(int(formula.intercept)), tuple(groups.values()), tuple(recoded))

    def columns(self, subset: frozenset[int]) -> IntArray:
        """The columns of a submodel."""
        return joined([self.base, self.of_terms(subset)])

    def of_terms(self, terms: frozenset[int]) -> IntArray:
        """The columns of some terms, without the intercept."""
        return joined([self.groups[term] for term in sorted(terms)])

    def rows(self, source: RowSource) -> RowSource:
        """The rows of the design that has all these columns."""
        return source.map(partial(_with_full_coding, self.recoded)) if self.recoded else source

    def centring(self, solution: Solution, scope: TermScope) -> Centring:
        """The centring of a solution on all these columns, if it changes no submodel's fit."""
        if solution.of_centred is None:
            return UNCENTRED
        smallest = (frozenset[int](), *(scope.closed(frozenset({x})) for x in scope.everything))
        masks = (np.isin(np.arange(len(solution.coef)), self.columns(x)) for x in smallest)
        return solution.centring if all(map(solution.centring.keeps_fit, masks)) else UNCENTRED

    def regression(self, solution: Solution, scope: TermScope) -> ReducedRegression:
        """The regression of a solution on all these columns, centred where it may be."""
        centring = self.centring(solution, scope)
        chosen = solution if centring is UNCENTRED else solution.centred
        return ReducedRegression.of([chosen], bool(len(self.base)), centring)


def _relies_on_others(piece: Piece, formula: Formula) -> bool:
    """Whether a piece leaves part of its term to another that is not the term's margin."""
    reduced = {variable.label for variable, _ in piece.factors} - piece.full
    if not reduced:
        return False
    present = {term.key for term in (*formula.terms, *formula.implied)}
    present |= {frozenset()} if formula.intercept else set()
    return any(piece.term.key - {label} not in present for label in reduced)


def _with_full_coding(recoded: tuple[int, ...], rows: Rows) -> Rows:
    design = rows.design
    subterms = {subterm.columns[0]: subterm for subterm in design.subterms}
    for first in recoded:
        cells = np.arange(subterms[first].factor[1].n_cells)
        full = replace(subterms[first], columns=cells, coding=Coding(len(cells), cells))
        design = design.beside(Design((full,), design.n_rows, len(cells)))
    return replace(rows, design=design)
