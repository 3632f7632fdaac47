"""The hierarchy principle: an interaction brings all its lower-order terms.

A lower-order term counts as present when another term spans it. `poly(wt, 2) + wt:hp` lacks `hp`
but not `wt`, and adding `wt` would only add an aliased column. What spans what is read from the
spelling: each variable that is a simple function of one column has a `_Shape`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from formulae.errors import FormulaError, check_choice, listing
from formulae.formula.syntax import Call, Chain, Literal, Name, Node, Unary, called_name
from formulae.formula.terms import FACTORS, MOST_TERMS, SMOOTHS, Formula, Term

_LINEAR = ("I", "center", "scale", "standardize")
_LOGICAL = ("<", "<=", ">", ">=", "==", "!=", "%in%", "&", "|", "!", "~")


class _Shape(NamedTuple):
    """A variable spans the powers `low` to `high` of its base, and if `exact` nothing else."""

    base: str
    low: float = 1
    high: float = 1
    exact: bool = True
    factor: bool = False


@lru_cache(maxsize=256)
def complete(formula: Formula, hierarchy: str, factors: frozenset[str] = frozenset()) -> Formula:
    """Apply the principle as `hierarchy` says. `factors` are the columns that are not numbers."""
    check_choice("hierarchy", hierarchy, ("add", "raise", "off"))
    _check_smooths(formula)
    if hierarchy == "off" or not (needed := _all_margins(formula, factors)):
        return formula
    present = TermIndex(formula.terms, factors)
    added, absorbed, implied = list[Term](), list[Term](), list[Term]()
    for margin, term in needed.items():
        if margin in present:
            continue
        if present.spanning(margin):
            implied.append(margin)
            continue
        if margin in formula.removed:
            raise FormulaError(
                f"The formula removes `{margin.label}`, which `{term.label}` needs under the "
                'hierarchy principle. To fit it as written, pass hierarchy="off".'
            )
        absorbed += present.absorb(margin)
        added.append(margin)
    if added and hierarchy == "raise":
        raise FormulaError(
            f"The hierarchy principle needs {listing(term.label for term in added)}, which the "
            'formula lacks. Add what is missing, or pass hierarchy="add" or "off".'
        )
    terms = [term for term in (*formula.terms, *added) if term in present]
    return replace(
        formula,
        terms=tuple(sorted(terms, key=lambda term: len(term.key))),
        added=tuple(term for term in added if term in present),
        absorbed=tuple(term for term in absorbed if term not in added),
        implied=tuple(dict.fromkeys((*implied, *absorbed))),
    )


def margins(term: Term, factors: frozenset[str] = frozenset()) -> Iterator[Term]:
    """The lower-order terms that a term brings, lowest first.

    A smooth brings its `by` if that is a factor. A numeric `by` lies within the smooth's span.
    """
    for node in term.variables:
        by = node.keywords.get("by") if isinstance(node, Call) else None
        if by is not None and called_name(node) in SMOOTHS and _makes_factor(by, factors):
            yield Term.of([by])
    for degree in range(1, len(term.variables)):
        for variables in combinations(term.variables, degree):
            margin = Term.of(variables, term.nesting)
            in_its_nest = margin.nesting and all(outer in margin.key for _, outer in margin.nesting)
            if in_its_nest or not term.nesting:
                yield margin


class TermIndex:
    """A set of terms that can be searched by what they span."""

    def __init__(self, terms: Iterable[Term], factors: frozenset[str]) -> None:
        self._factors = factors
        self._by_bases: dict[tuple[str, ...], list[Term]] = defaultdict(list)
        for term in terms:
            self._alike(term).append(term)

    def __contains__(self, term: Term) -> bool:
        return term in self._alike(term)

    def spanning(self, term: Term) -> list[Term]:
        """The terms that span one, itself included if it is there."""
        return [other for other in self._alike(term) if self._spans(other, term)]

    def lower_powers(self, term: Term) -> list[Term]:
        """The terms that differ from one only by lower powers, as `x` does from `I(x**2)`."""
        return [
            other
            for other in self._alike(term)
            if other != term
            and all(
                a.text == b.text or (x.exact and y.exact and x.high < y.low)
                for (x, a), (y, b) in zip(self._shapes(other), self._shapes(term), strict=True)
            )
        ]

    def absorb(self, term: Term) -> list[Term]:
        """Add a term in place of those that it spans, and return these."""
        alike = self._alike(term)
        spanned = [other for other in alike if self._spans(term, other)]
        alike[:] = [other for other in (*alike, term) if other not in spanned]
        return spanned

    def _shapes(self, term: Term) -> list[tuple[_Shape, Node]]:
        pairs = [(_shape(node, self._factors), node) for node in term.variables]
        return sorted(pairs, key=lambda pair: pair[0])

    def _alike(self, term: Term) -> list[Term]:
        return self._by_bases[tuple(shape.base for shape, _ in self._shapes(term))]

    def _spans(self, wide: Term, narrow: Term) -> bool:
        return all(
            a.text == b.text or x.factor or (y.exact and x.low <= y.low and y.high <= x.high)
            for (x, a), (y, b) in zip(self._shapes(wide), self._shapes(narrow), strict=True)
        )


def _check_smooths(formula: Formula) -> None:
    """Refuse a smooth that is not a term by itself, since nothing would penalise it."""
    crossed = [node for term in formula.terms if len(term.variables) > 1 for node in term.variables]
    inner = [part for node in formula.variables for part in node.walk() if part is not node]
    for node in (*crossed, *inner):
        if called_name(node) in SMOOTHS:
            raise formula.error(
                node,
                f"The smooth `{node.text}` must be a term by itself.",
                "For a curve in each group, write s(x, by=g); for a surface, te(x, z).",
            )


def _makes_factor(node: Node, factors: frozenset[str]) -> bool:
    """Whether the spelling shows a variable to be a factor or a boolean."""
    match node:
        case Name(name=name):
            return name in factors
        case Chain(operators=[operator, *_]) | Unary(operator=operator):
            return operator in _LOGICAL
        case Call(arguments=[inner]) if called_name(node) == "I":
            return _makes_factor(inner, factors)
    return called_name(node) in (*FACTORS, "cut")


def _all_margins(formula: Formula, factors: frozenset[str]) -> dict[Term, Term]:
    """Each lower-order term, lowest first, with a term that needs it."""
    needed: dict[Term, Term] = {}
    # From the top down: a term that is another's margin brings nothing new.
    for term in sorted(formula.terms, key=lambda term: -len(term.key)):
        if len(term.key) > 1 and term in needed and not needed[term].nesting:
            continue
        too_deep = len(term.key) >= MOST_TERMS.bit_length()
        needed |= {} if too_deep else {m: term for m in margins(term, factors) if m not in needed}
        if too_deep or len(needed) > MOST_TERMS:
            raise formula.error(
                term.variables[0],
                f"The hierarchy principle would bring over {MOST_TERMS:,} terms, the limit, for "
                f"this {len(term.key)}-way interaction.",
                'Cross fewer variables, or pass hierarchy="off".',
            )
    return {m: needed[m] for m in sorted(needed, key=_place)}


def _place(term: Term) -> tuple[int, list[int]]:
    return len(term.key), [node.span[0] for node in term.variables]


def _shape(node: Node, factors: frozenset[str]) -> _Shape:
    if isinstance(node, Name) and node.name in factors:
        return _Shape(node.text, exact=False, factor=True)
    if not isinstance(node, Call) or not node.arguments:
        return _Shape(node.text)
    name, inner = called_name(node), node.arguments[0]
    match name, inner:
        case "I", Chain(operators=["**"], operands=[base, Literal(value=int(power))]):
            return _Shape(base.text, power, power)
        case _ if name in _LINEAR:
            # `I(a + b)` and `scale(a + b)` share a base.
            return _shape(inner, factors)
        case _ if name in FACTORS:
            return _Shape(inner.text, exact=False, factor=True)
        case "poly", _:
            top = _whole(node.keywords.get("degree", node.arguments[-1]))
            return _Shape(inner.text, 1, top or 1, exact=bool(top))
        case "bs", _:
            degree = node.keywords.get("degree")
            return _Shape(inner.text, 1, 3 if degree is None else _whole(degree) or 1, exact=False)
        case "ns" | "cr" | "s", _ if "by" not in node.keywords and not _is_cyclic(node):
            return _Shape(inner.text, exact=False)
        case _, Name() if len(node.arguments) == 1 and not node.keywords:
            return _Shape(inner.text, 0, 0, exact=False)  # `log(cyl)`, which only `C(cyl)` spans
    return _Shape(node.text)


def _is_cyclic(node: Call) -> bool:
    basis = node.keywords.get("bs")
    return isinstance(basis, Literal) and basis.value == "cc"


def _whole(node: Node) -> int | None:
    return node.value if isinstance(node, Literal) and isinstance(node.value, int) else None
