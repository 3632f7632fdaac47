"""Which of a formula's terms may be in a smaller model only together with which others."""

from collections.abc import Iterable
from functools import cached_property

from formulae.design.blueprint import Blueprint
from formulae.formula.hierarchy import TermIndex
from formulae.formula.syntax import Name
from formulae.formula.terms import Term


class Prerequisites:
    """What each term needs.

    It needs the terms that it contains, its lower powers, and any term that stands in for one that
    it contains, as `poly(x, 2)` does for `x`.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint

    @cached_property
    def _index(self) -> TermIndex:
        formula, variables = self._blueprint.formula, self._blueprint.variables
        factors = (n for n in formula.variables if variables[n.text].levels is not None)
        return TermIndex(formula.terms, frozenset(n.name for n in factors if isinstance(n, Name)))

    @cached_property
    def _parts(self) -> dict[Term, Term]:
        formula, index = self._blueprint.formula, self._index
        stand_ins = {m: index.spanning(m)[0] for m in formula.implied if index.spanning(m)}
        return {term: term for term in formula.terms} | stand_ins

    def of(self, term: Term) -> list[Term]:
        """The terms that one needs directly."""
        if len(term.variables) == 1 and isinstance(term.variables[0], Name):
            return []
        parts = self._parts
        within = [parts[x] for x in parts if x.key < term.key] if len(term.key) > 1 else []
        return [*within, *self._index.lower_powers(term)]

    def closed(self, terms: Iterable[Term]) -> set[Term]:
        """Some terms with all that they need, and all that those need."""
        found = fresh = set(terms)
        while fresh := {needed for term in fresh for needed in self.of(term)} - found:
            found = found | fresh
        return found
