"""Variables multiplied out as polynomials, so that what they span does not hang on their spelling.

`I((x - 3)**2 / 100)` is `x²/100 - 6x/100 + 9/100`, which `x` and `np.square(x)` span between them.
Whatever is not arithmetic, such as `log(x)` or `x / z`, is an indeterminate named by its text. A
constant whose value the text does not show, such as `x.mean()`, gets an arbitrary one. Coefficients
are exact fractions, and every span holds the constants.
"""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

from formulae.formula.syntax import Call, Chain, Literal, Name, Node, Unary, called_name
from formulae.formula.terms import Term

Monomial: TypeAlias = tuple[str, ...]  # sorted, with an indeterminate once for each power
Polynomial: TypeAlias = dict[Monomial, Fraction]

_MAX_DEGREE = 100
_MAX_MONOMIALS = 1_000
_STATISTICS = ("mean", "median", "std", "sd", "var", "min", "max", "sum", "quantile", "percentile")
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    **dict.fromkeys(["divide", "true_divide"], "/"),
    **dict.fromkeys(["power", "pow", "float_power"], "**"),
}
ONE: Polynomial = {(): Fraction(1)}


@dataclass(frozen=True, eq=False)
class Expander:
    """Multiplies out expressions. Names other than `columns` are constants, some of known value."""

    columns: frozenset[str]
    factors: frozenset[str]
    constants: Mapping[str, Any] = field(default_factory=dict)

    def expand(self, node: Node) -> Polynomial:
        """A node as a polynomial."""
        match node:
            case Literal(value=int() | float() as value):
                return _number(value)
            case Name(name=name) if self._is_constant(node):
                known = self.constants.get(name)
                return _number(known) if isinstance(known, int | float) else _unknown(node.text)
            case Unary(operator="+" | "-"):
                return _sum({}, self.expand(node.operand), -1 if node.operator == "-" else 1)
            case Chain():
                return self._chain(node, node.operators, node.operands)
            case Call():
                return self._call(node)
        return indeterminate(node)

    def _is_constant(self, node: Name) -> bool:
        """A dotted name may be part of a column, as `day.dt.year` is."""
        is_plain = "." not in node.name or node.name in ("np.pi", "np.e")
        return is_plain and node.name not in self.columns

    def _is_text(self, node: Node) -> bool:
        """Whether `+` might join strings."""
        if isinstance(node, Literal):
            return isinstance(node.value, str)
        return isinstance(node, Name) and node.name in self.factors

    def _call(self, node: Call) -> Polynomial:
        name = (called_name(node) or "").removeprefix("np.").removeprefix("numpy.")
        if name.rpartition(".")[2] in _STATISTICS:
            return _unknown(node.text)
        match name, node.arguments:
            case "I", [inner]:
                return self.expand(inner)
            case "center" | "scale" | "standardize", [inner, *_]:
                return _sum(self.expand(inner), _unknown(node.text))
            case "square", [inner]:
                return power(self.expand(inner), 2)
            case _, [_, _] if name in _OPERATORS:
                return self._chain(node, (_OPERATORS[name],), node.arguments)
            case "sqrt" | "log" | "exp", [inner] if not varying(self.expand(inner)):
                return _unknown(node.text)
        return indeterminate(node)

    def _chain(self, node: Node, operators: Iterable[str], operands: Iterable[Node]) -> Polynomial:
        if "+" in operators and any(map(self._is_text, operands)):
            return indeterminate(node)
        found, *others = map(self.expand, operands)
        for operator, other in zip(operators, others, strict=True):
            number = None if varying(other) else other.get(())
            if operator in ("+", "-"):
                found = _sum(found, other, -1 if operator == "-" else 1)
            elif operator == "*":
                found = times(found, other)
            elif operator == "/" and number:
                found = _sum({}, found, 1 / number)
            elif operator == "**" and number and not varying(found):
                found = _unknown(node.text)  # a tower of powers could fill the memory
            elif operator == "**" and number and number in range(_MAX_DEGREE + 1):
                found = power(found, int(number))
            else:
                return indeterminate(node)
        return found


class Span:
    """The linear span of some terms' polynomials, in echelon form."""

    def __init__(self) -> None:
        self._rows: dict[Monomial, tuple[Polynomial, set[Term]]] = {}

    def add(self, term: Term, polynomials: Iterable[Polynomial]) -> bool:
        """Add a term's polynomials, and say whether the span grew."""
        rank = len(self._rows)
        for polynomial in polynomials:
            rest, sources = self._reduced(polynomial)
            if rest:
                self._rows[max(rest)] = rest, sources | {term}
        return len(self._rows) > rank

    def sources(self, polynomials: Iterable[Polynomial]) -> set[Term]:
        """Terms that together span some polynomials; none if the polynomials lie outside."""
        found = set[Term]()
        for rest, sources in map(self._reduced, polynomials):
            if rest:
                return set()
            found |= sources
        return found

    def _reduced(self, polynomial: Polynomial) -> tuple[Polynomial, set[Term]]:
        rest = varying(polynomial)
        sources = set[Term]()
        while rest and (pivot := max(rest)) in self._rows:
            row, terms = self._rows[pivot]
            rest = _sum(rest, row, -rest[pivot] / row[pivot])
            sources |= terms
        return rest, sources


def indeterminate(node: Node) -> Polynomial:
    """A node as a polynomial in itself."""
    text = node.text.removeprefix("np.") if isinstance(node, Call) else node.text
    return {(text,): Fraction(1)}


def varying(polynomial: Polynomial) -> Polynomial:
    """A polynomial without its constant."""
    return {monomial: weight for monomial, weight in polynomial.items() if monomial}


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    """A product. One that is too large to multiply out is a new indeterminate."""
    degree = max(map(len, left), default=0) + max(map(len, right), default=0)
    if degree > _MAX_DEGREE or len(left) * len(right) > _MAX_MONOMIALS:
        return {(str(hash((*left.items(), None, *right.items()))),): Fraction(1)}
    found: Polynomial = defaultdict(Fraction)
    for first, a in left.items():
        for second, b in right.items():
            found[tuple(sorted(first + second))] += a * b
    return {monomial: weight for monomial, weight in found.items() if weight}


def power(base: Polynomial, exponent: int) -> Polynomial:
    """A whole power."""
    return reduce(times, [base] * exponent, ONE)


def is_lower(polynomial: Polynomial, others: Iterable[Monomial]) -> bool:
    """Whether each monomial of a polynomial is a proper divisor of one of some others."""
    return all(
        any(len(own) < len(other) and Counter(own) < Counter(other) for other in others)
        for own in polynomial
    )


def _sum(left: Polynomial, right: Polynomial, weight: Fraction | int = 1) -> Polynomial:
    found = left | {x: left.get(x, 0) + weight * right[x] for x in right}
    return {monomial: total for monomial, total in found.items() if total}


def _number(value: float) -> Polynomial:
    if isinstance(value, float) and not math.isfinite(value):
        return _unknown(str(value))
    exact = Fraction(str(value)) if isinstance(value, float) else Fraction(value)
    return {(): exact} if value else {}


def _unknown(text: str) -> Polynomial:
    """A constant that depends on the text alone, and is not a whole number."""
    return {(): zlib.crc32(text.encode(errors="replace")) + Fraction(1, 7)}
