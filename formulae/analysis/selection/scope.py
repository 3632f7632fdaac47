"""The terms that a search chooses among: what each of them needs, and the columns that span it.

A term's columns must span it in every submodel. A factor is reduced to contrasts because some other
term spans what they leave out. As a rule that term is a margin, which stays as long as this one
does. In `0 + g + h` it is g, and in `a:b + a:c` it is `a:b`: either may go, and the submodel's own
design would then have more columns. Such a term gets a dummy for every cell instead, and the search
copes with the aliasing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from formulae.core.search import OPTIMISM, Search
from formulae.design.blueprint import Blueprint
from formulae.design.sample import Sample
from formulae.design.terms.layout import Piece
from formulae.errors import FormulaError
from formulae.formula.algebra import read_formula
from formulae.formula.polynomials import Expander
from formulae.formula.spanning import TermIndex
from formulae.formula.syntax import Call, Name
from formulae.formula.terms import Formula, Term
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import BoolArray, IntArray
from formulae.numerics.data.design import Coding, Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear.centring import UNCENTRED, Centring
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.submodels import ReducedRegression, joined

Subset: TypeAlias = frozenset[int]  # positions among the scope's terms
TermNames: TypeAlias = str | Iterable[str] | None
AnyFit = TypeVar("AnyFit", bound=Any)


class Prerequisites:
    """Which terms may be in a smaller model only together with which others.

    A term needs those that it contains, any that stand in for one of those, as `poly(x, 2)` does
    for `x`, and the lower powers and the parts of products that it holds.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint

    @cached_property
    def _index(self) -> TermIndex:
        formula = self._blueprint.formula
        variables = self._blueprint.variables
        names = (node for node in formula.variables if isinstance(node, Name))
        factors = frozenset(x.name for x in names if variables[x.text].levels is not None)
        columns = frozenset(self._blueprint.columns)
        expander = Expander(columns, factors, self._blueprint.scope.constants)
        return TermIndex(formula.terms, factors, expander)

    @cached_property
    def _parts(self) -> dict[Term, list[Term]]:
        formula = self._blueprint.formula
        stand_ins = {margin: self._index.stand_ins(margin) for margin in formula.implied}
        return {term: [term] for term in formula.terms} | stand_ins

    @cached_property
    def _has_expressions(self) -> bool:
        return not all(isinstance(node, Name) for node in self._blueprint.formula.variables)

    def of(self, term: Term) -> list[Term]:
        """The terms that one needs directly."""
        if len(term.variables) == 1 and isinstance(term.variables[0], Name):
            return []
        parts = self._parts if len(term.key) > 1 else {}
        within = [other for part in parts if part.key < term.key for other in parts[part]]
        return within + self._index.lower_terms(term, within) if self._has_expressions else within

    def closed(self, terms: Iterable[Term]) -> set[Term]:
        """Some terms with all that they need, and all that those need."""
        found = fresh = set(terms)
        while fresh := {needed for term in fresh for needed in self.of(term)} - found:
            found = found | fresh
        return found


@dataclass(frozen=True, eq=False)
class TermScope:
    """The terms of a sample's formula. Every submodel keeps its intercept, offsets and rows."""

    sample: Sample

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms, in the formula's order."""
        return self.sample.blueprint.formula.terms

    @property
    def everything(self) -> Subset:
        """The subset of all the terms."""
        return frozenset(range(len(self.terms)))

    @cached_property
    def needs(self) -> BoolArray:
        """Whether the term of each row may be in a model only with the term of each column."""
        prerequisites = Prerequisites(self.sample.blueprint)
        places = {term: place for place, term in enumerate(self.terms)}
        needs = np.zeros((len(places), len(places)), bool)
        for term, place in places.items():
            needs[place, [places[x] for x in prerequisites.closed([term]) - {term}]] = True
        labels = {term.label: place for term, place in places.items()}
        for node in self.sample.blueprint.formula.smooths:
            if isinstance(node, Call) and (by := node.keywords.get("by")) and by.text in labels:
                needs[labels[node.text], labels[by.text]] = True
        # Terms that stand in for each other's parts could need each other; the later one yields.
        return needs & ~np.triu(needs.T)

    @cached_property
    def n_peers(self) -> IntArray:
        """For each term, the number of terms of its order: those that need as many others."""
        orders = self.needs.sum(axis=1)
        return np.asarray(np.bincount(orders)[orders])

    def addable(self, subset: Subset) -> list[int]:
        """The terms outside a subset that it has all the needs of."""
        outside = ~self._mask(subset)
        return list(np.flatnonzero(outside & ~self.needs[:, outside].any(axis=1)).tolist())

    def droppable(self, subset: Subset) -> list[int]:
        """The terms of a subset that none of its others needs."""
        inside = self._mask(subset)
        return list(np.flatnonzero(inside & ~self.needs[inside].any(axis=0)).tolist())

    def named(self, names: TermNames, option: str) -> Subset:
        """The terms in a piece of a formula, or in several."""
        places = {term: place for place, term in enumerate(self.terms)}
        labels = {term.label: place for term, place in places.items()}
        found = set[int]()
        for text in [names] if isinstance(names, str) else () if names is None else names:
            if (place := labels.get(text, labels.get(f"`{text}`"))) is not None:
                found.add(place)
                continue
            formula = text if "~" in text else f"~ {text}"
            for term in read_formula(formula, list(self.sample.blueprint.columns), []).terms:
                if term not in places:
                    hint = suggestion(term.label, labels) or f"It has {listing(labels, 12)}."
                    raise FormulaError(
                        f"{option}= names `{term.label}`, which the fit lacks. {hint}"
                    )
                found.add(places[term])
        return frozenset(found)

    def closed(self, subset: Subset) -> Subset:
        """A subset with all that it needs."""
        return subset.union(np.flatnonzero(self.needs[list(subset)].any(axis=0)).tolist())

    def labels(self, subset: Iterable[int]) -> tuple[str, ...]:
        """The labels of some terms, in the formula's order."""
        return tuple(self.terms[place].label for place in sorted(subset))

    def moves(self, subsets: Iterable[Subset]) -> list[str]:
        """Each subset's terms as a change from those of the one before, such as `+ x - z`."""
        return [
            " ".join(
                [f"+ {label}" for label in self.labels(new - old)]
                + [f"- {label}" for label in self.labels(old - new)]
            )
            for old, new in pairwise(subsets)
        ]

    def formula(self, subset: Subset) -> str:
        """The formula of a submodel."""
        return self.sample.blueprint.formula.with_terms(self.terms[j] for j in sorted(subset))

    def subsample(self, subset: Subset) -> Sample:
        """The sample of a submodel, on the same rows."""
        if subset == self.everything:
            return self.sample
        return self.sample.with_formula(self.formula(subset), same_rows=True)

    def chosen(self, fit: AnyFit, subset: Subset, search: Search) -> AnyFit:
        """The submodel that a search ends at, as an ordinary fit that says it was chosen."""
        found = fit.refitted(self.subsample(subset))
        chosen: AnyFit = replace(found, selection=OPTIMISM, search=search)
        return chosen

    def _mask(self, subset: Subset) -> BoolArray:
        return np.isin(np.arange(len(self.terms)), list(subset))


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
