"""Which of a formula's terms may be in a smaller model only together with which others."""

from collections.abc import Iterable
from functools import cached_property

from formulae.design.blueprint import Blueprint
from formulae.formula.polynomials import Expander
from formulae.formula.spanning import TermIndex
from formulae.formula.syntax import Name
from formulae.formula.terms import Term


class Prerequisites:
    """What each term needs.

    It needs the terms that it contains, any that stand in for one of those, as `poly(x, 2)` does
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
