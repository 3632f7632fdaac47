"""Which terms span which, as far as the formula shows it.

A variable that is a simple function of one column has a `_Shape`, which tells whether it spans
another: `poly(wt, 2)` spans `wt`, and `C(cyl)` spans `log(cyl)`. Multiplying out tells what several
terms span between them: `a` and `b` span `I(a + b)`.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, reduce
from itertools import chain, product
from typing import NamedTuple

from formulae.formula.polynomials import (
    Expander,
    Polynomial,
    Span,
    indeterminate,
    is_lower,
    power,
    times,
    varying,
)
from formulae.formula.syntax import Call, Chain, Literal, Name, Node, called_name, quote
from formulae.formula.terms import FACTORS, Term

_LINEAR = ("I", "center", "scale", "standardize")
_BASES = ("poly", "bs", "ns", "cr", "s")


class _Shape(NamedTuple):
    """A variable spans the powers `low` to `high` of its base, and if `exact` nothing else.

    A `mixed` one is a single sum of those powers, and so spans none of them.
    """

    base: str
    low: float = 1
    high: float = 1
    exact: bool = True
    factor: bool = False
    mixed: bool = False

    def spans(self, other: "_Shape") -> bool:
        is_within = other.exact and self.low <= other.low and other.high <= self.high
        return self.factor or (is_within and not self.mixed)


class TermIndex:
    """A set of terms that can be searched by what they span.

    Without an `expander`, nothing is multiplied out.
    """

    def __init__(
        self, terms: Iterable[Term], factors: frozenset[str], expander: Expander | None
    ) -> None:
        self._factors = factors
        self._expander = expander
        self._terms = dict.fromkeys(terms)
        self._known_shapes: dict[str, _Shape] = {}
        self._known_bases: dict[Term, list[Polynomial]] = {}
        self._spans_by_degree: dict[int, Span] = {}

    def __contains__(self, term: Term) -> bool:
        return term in self._terms

    def stand_ins(self, term: Term) -> list[Term]:
        """One term that spans a given one, or else several that do so together, or else none."""
        if single := [other for other in self._alike(term) if self._spans(other, term)]:
            return single[:1]
        if self._expander is None or self._within(term):
            return []
        return list(self._span(len(term.key)).sources(self._basis(term)))

    def lower_terms(self, term: Term, given: Iterable[Term]) -> list[Term]:
        """The terms that hold a lower power or a part of a product in one, as `x` does of `x * z`.

        Those that add nothing to the `given` terms, or to simpler ones, are left out.
        """
        span = Span()
        for known in (term, *given):
            span.add(known, self._basis(known))
        own = {monomial for polynomial in self._basis(term) for monomial in polynomial}
        names = set(chain(*own))
        found = [
            other
            for other, polynomial, its_names in self._simplest_first
            if its_names <= names and is_lower(polynomial, own) and span.add(other, [polynomial])
        ]
        return list(dict.fromkeys(found))

    def absorb(self, term: Term) -> list[Term]:
        """Add a term in place of those that it spans, and return these."""
        spanned = self._within(term)
        for other in spanned:
            self._alike(term).remove(other)
            del self._terms[other]
        self._alike(term).append(term)
        self._terms[term] = None
        for degree, span in self._spans_by_degree.items():
            if len(term.key) <= degree:
                span.add(term, self._basis(term))
        return spanned

    @cached_property
    def _by_bases(self) -> dict[tuple[str, ...], list[Term]]:
        groups = defaultdict(list)
        for term in self._terms:
            groups[self._bases(term)].append(term)
        return groups

    @cached_property
    def _simplest_first(self) -> list[tuple[Term, Polynomial, set[str]]]:
        """Each polynomial of each term, with its indeterminates."""
        order = sorted(self._terms, key=lambda term: sum(map(len, self._basis(term))))
        return [(term, x, set(chain(*x))) for term in order for x in self._basis(term)]

    def _span(self, degree: int) -> Span:
        """The span of the terms of at most so many variables."""
        if degree not in self._spans_by_degree:
            span = self._spans_by_degree[degree] = Span()
            for term in self._terms:
                if len(term.key) <= degree:
                    span.add(term, self._basis(term))
        return self._spans_by_degree[degree]

    def _within(self, term: Term) -> list[Term]:
        return [other for other in self._alike(term) if self._spans(term, other)]

    def _alike(self, term: Term) -> list[Term]:
        return self._by_bases[self._bases(term)]

    def _bases(self, term: Term) -> tuple[str, ...]:
        return tuple(shape.base for shape, _ in self._shapes(term))

    def _shapes(self, term: Term) -> list[tuple[_Shape, Node]]:
        for node in term.variables:
            if node.text not in self._known_shapes:
                self._known_shapes[node.text] = self._shape(node)
        pairs = [(self._known_shapes[node.text], node) for node in term.variables]
        return sorted(pairs, key=lambda pair: pair[0])

    def _spans(self, wide: Term, narrow: Term) -> bool:
        pairs = zip(self._shapes(wide), self._shapes(narrow), strict=True)
        return all(a.text == b.text or x.spans(y) for (x, a), (y, b) in pairs)

    def _basis(self, term: Term) -> list[Polynomial]:
        """Polynomials that span what a term does."""
        if term not in self._known_bases:
            parts = (self._variable_basis(*pair) for pair in self._shapes(term))
            self._known_bases[term] = [reduce(times, each) for each in product(*parts)]
        return self._known_bases[term]

    def _variable_basis(self, shape: _Shape, node: Node) -> list[Polynomial]:
        assert self._expander is not None
        if called_name(node) not in _BASES or shape.base == node.text or not shape.high:
            return [self._expander.expand(node)]
        base = varying(self._expander.expand(node.children[0]))
        powers = [power(base, k) for k in range(1, min(int(shape.high), 50) + 1)]
        return powers if shape.exact else [*powers, indeterminate(node)]

    def _polynomial_shape(self, node: Node) -> _Shape | None:
        """The shape of a polynomial in one numeric column."""
        if self._expander is None:
            return None
        monomials = varying(self._expander.expand(node))
        names = set(chain(*monomials))
        numbers = set(node.columns(self._expander.columns)) - self._factors
        if len(names) != 1 or not names <= set(map(quote, numbers)):
            return None
        powers = list(map(len, monomials))
        return _Shape(names.pop(), min(powers), max(powers), mixed=len(powers) > 1)

    def _shape(self, node: Node) -> _Shape:
        if isinstance(node, Name) and node.name in self._factors:
            return _Shape(node.text, exact=False, factor=True)
        if not isinstance(node, Call) or not node.arguments:
            return _Shape(node.text)
        if shape := self._polynomial_shape(node):
            return shape
        name = called_name(node)
        inner = node.arguments[0]
        line = self._polynomial_shape(inner)
        base = line.base if line and line.high == 1 else inner.text
        match name, inner:
            case "I", Chain(operators=["**"], operands=[operand, Literal(value=int(exponent))]):
                return _Shape(operand.text, exponent, exponent)
            case _ if name in _LINEAR:
                # `I(a + b)` and `scale(a + b)` share a base.
                return self._shape(inner)
            case _ if name in FACTORS:
                return _Shape(base, exact=False, factor=True)
            case "poly", _:
                top = _whole(node.keywords.get("degree", node.arguments[-1]))
                return _Shape(base, 1, top or 1, exact=bool(top))
            case "bs", _:
                degree = node.keywords.get("degree")
                return _Shape(base, 1, 3 if degree is None else _whole(degree) or 1, exact=False)
            case "ns" | "cr" | "s", _ if "by" not in node.keywords and not _is_cyclic(node):
                return _Shape(base, exact=False)
            case _, Name() if len(node.arguments) == 1 and not node.keywords:
                return _Shape(base, 0, 0, exact=False)  # `log(cyl)`, which only `C(cyl)` spans
        return _Shape(node.text)


def _is_cyclic(node: Call) -> bool:
    basis = node.keywords.get("bs")
    return isinstance(basis, Literal) and basis.value == "cc"


def _whole(node: Node) -> int | None:
    return node.value if isinstance(node, Literal) and isinstance(node.value, int) else None
