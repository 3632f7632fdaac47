"""Wilkinson and Rogers' term algebra, as R reads it: a syntax tree to a list of terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, combinations, product

from formulae.errors import FormulaError
from formulae.formula.syntax import (
    PRECEDENCE,
    Call,
    Chain,
    Dot,
    Items,
    Literal,
    Name,
    Node,
    Unary,
    bracketed,
    called_name,
    has_bar,
)
from formulae.formula.terms import FACTORS, MAX_TERMS, Formula, Term

_MAX_STEPS = 20 * MAX_TERMS  # variables handled while multiplying out, duplicates included

_Terms = dict[Term, None]  # an ordered set


class TermExpander:
    """Walks a sum of terms, noting the intercept, offsets and removals on the way.

    Random terms, and `strata()` if the caller `knows_strata`, are set aside as `inline` parts.
    In an interaction, `strata(g)` also stands for the factor `C(g)`.
    """

    def __init__(
        self,
        text: str,
        dot: Callable[[Dot], Iterable[Term]],
        taken: Iterable[str] = (),
        *,
        knows_strata: bool = False,
    ) -> None:
        self.text = text
        self.dot = dot
        self.taken = set(taken)
        self.knows_strata = knows_strata
        self.intercept = True
        self.steps = 0
        self.offsets: dict[str, Node] = {}
        self.inline: dict[str, Node] = {}
        self.removed: _Terms = {}
        self.nests: list[tuple[Node, tuple[Node, ...]]] = []

    def formula(self, response: Node | None, right: Node) -> Formula:
        found = [term for term in self.expand(right) if not self.is_inline(term.variables[0])]
        return Formula(
            self.text,
            response,
            self.intercept,
            tuple(sorted(found, key=lambda term: len(term.key))),
            tuple(self.offsets.values()),
            tuple(term for term in self.removed if term not in found),
            tuple(self.nests),
        )

    def error(self, node: Node, problem: str, fix: str = "") -> FormulaError:
        return FormulaError.at(self.text, node.span, problem, fix)

    def arithmetic(self, node: Node, problem: str) -> FormulaError:
        return self.error(node, problem, f"For arithmetic, write I({node.text}).")

    def removes_nothing(self, node: Node) -> FormulaError:
        return self.error(
            node,
            f"`{node.text}` is not among the terms before it, so `-` removes nothing.",
            "Spell it as the model does; for a difference, write I(a - b).",
        )

    def is_inline(self, node: Node) -> bool:
        """Whether a node is a random term or strata."""
        return self.knows_strata if called_name(node) == "strata" else has_bar(node)

    def expand(self, node: Node, positive: bool = True) -> _Terms:
        """The terms of a node; not `positive` where it is being removed."""
        match node:
            case Dot():
                # The columns take the dot's place in the text, which orders the variables.
                return self.collect(node, self.dot(node))
            case Literal(value=0 | 1):
                self.intercept = bool(node.value) == positive
                return {}
            case Literal() | Items():
                raise self.error(
                    node,
                    f"`{node.text}` is not a term.",
                    "Arithmetic goes inside I(), and a column's name inside backticks.",
                )
            case Unary(operator="+" | "-"):
                return self.sum(node, [node.operand], [node.operator], positive)
            case Chain(operators=["+" | "-", *_]):
                return self.sum(node, node.operands, ["+", *node.operators], positive)
            case Chain(operators=["**"]):
                return self.power(node, positive)
            case Chain() if set(node.operators) <= {"*", "/", ":", "%in%"}:
                return self.product(node, positive)
            case Chain() | Call() if self.is_inline(node) or called_name(node) == "offset":
                self.set_aside(node, positive)
                return {Term.of([node]): None} if called_name(node) == "strata" else {}
            case Chain() | Unary():
                is_bracketed = self.text[: node.span[0]].rstrip().endswith("(")
                meant = node if is_bracketed else _without_outer_terms(node)
                raise self.arithmetic(meant, f"`{meant.text}` is not a term.")
        return {Term.of([node]): None}

    def set_aside(self, node: Node, positive: bool) -> None:
        """Add or remove an offset, a random term or strata."""
        is_offset = called_name(node) == "offset"
        nodes = self.offsets if is_offset else self.inline
        if positive:
            nodes[node.text] = node
        elif nodes.pop(node.text, None) is None:
            if is_offset:
                raise self.error(node, "An offset is added.", "To subtract, write offset(-x).")
            raise self.removes_nothing(node)

    def collect(self, node: Node, terms: Iterable[Term], found: _Terms | None = None) -> _Terms:
        found = {} if found is None else found
        for term in terms:
            found[self.with_factors(term)] = None
            self.steps += len(term.key)
            if len(found) > MAX_TERMS or self.steps > _MAX_STEPS:
                raise self.error(
                    node,
                    f"This multiplies out to too many terms; the limit is {MAX_TERMS:,}.",
                    "Cross fewer variables, or to a lower degree.",
                )
        return found

    def with_factors(self, term: Term) -> Term:
        """A term in which any strata that are crossed with a variable have become factors."""
        strata = {x.text: x for x in term.variables if self.is_inline(x)}
        if len(strata) in (0, len(term.variables)):
            return term
        own = {x.text: [x] for x in term.variables}
        own |= {text: list(map(as_factor, x.children)) for text, x in strata.items()}
        pairs = (pair for inner, outer in term.nesting for pair in product(own[inner], own[outer]))
        return Term.of(chain(*own.values()), ((a.text, b.text) for a, b in pairs))

    def sum(
        self, node: Node, parts: Sequence[Node], signs: Sequence[str], positive: bool
    ) -> _Terms:
        found: _Terms = {}
        for part, sign in zip(parts, signs, strict=True):
            terms = self.expand(part, positive == (sign == "+"))
            if sign == "+":
                self.collect(node, terms, found)
                continue
            lone = len(terms) == 1 and not isinstance(part, Chain) and not self.is_inline(part)
            if lone and not terms.keys() & found.keys() and part.text not in self.taken:
                raise self.removes_nothing(part)
            self.removed |= terms
            for term in terms:
                found.pop(term, None)
        return found

    def operand(self, node: Node, whole: Chain, positive: bool) -> _Terms:
        """The terms of one side of a product or power."""
        if called_name(node) == "offset":
            raise self.error(node, "An offset cannot be part of an interaction.")
        if isinstance(node, Literal | Unary):
            raise self.arithmetic(whole, "Outside I(), `*`, `/` and `:` cross terms, not numbers.")
        inline = dict(self.inline)
        terms = self.expand(node, positive)
        if has_bar(node) or any(
            has_bar(x) for text, x in self.inline.items() if text not in inline
        ):
            raise self.error(
                node,
                "Random terms cannot be part of an interaction.",
                "For a slope in each group, write x * C(g). For `or`, write I(a | b).",
            )
        if not positive:  # to remove an interaction with strata leaves the strata
            self.inline = inline
        return terms

    def product(self, node: Chain, positive: bool) -> _Terms:
        left = self.operand(node.operands[0], node, positive)
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            right = self.operand(operand, node, positive)
            if len(left) == 1 and left == right:
                raise self.crossed_with_itself(node, operand, 2)
            if operator in "*:":
                crossed = self.collect(node, (_cross(a, b) for a in left for b in right))
            else:
                outer, inner = (left, right) if operator == "/" else (right, left)
                nest = _cross(*outer)
                self.nests.append((node, nest.variables))
                crossed = self.collect(node, (_nested(term, nest) for term in inner))
            kept = {"*": left | right, "/": left}.get(operator, {})
            left = self.collect(node, crossed, kept)
        return left

    def power(self, node: Chain, positive: bool) -> _Terms:
        base, exponent = node.operands
        terms = self.operand(base, node, positive)
        if not (
            isinstance(exponent, Literal) and isinstance(exponent.value, int) and exponent.value
        ):
            raise self.arithmetic(node, "Terms can only be crossed to a whole degree: (a + b)**2.")
        if len(terms) == 1 and not isinstance(base, Dot):
            raise self.crossed_with_itself(node, base, exponent.value)
        degrees = range(1, min(exponent.value, len(terms)) + 1)
        return self.collect(
            node, (_cross(*some) for k in degrees for some in combinations(terms, k))
        )

    def crossed_with_itself(self, node: Node, base: Node, degree: int) -> FormulaError:
        written = self.text[slice(*node.span)]
        name = bracketed(base, 10)
        return self.error(
            node,
            f"`{written}` crosses {name} with itself, which is just {name}.",
            f"For the {'square' if degree == 2 else 'power'}, write I({name}**{degree}).",
        )


def _without_outer_terms(node: Node, *, left: bool = True, right: bool = True) -> Node:
    """The `z > 2` of `x + z > 2 + w`, which holds `x` and `w` only because `>` binds loosely."""
    if isinstance(node, Unary):
        return replace(node, operand=_without_outer_terms(node.operand, left=False, right=right))
    if not isinstance(node, Chain) or PRECEDENCE[node.operators[0]] > PRECEDENCE["+"]:
        return node
    if "+" in node.operators:
        return node.operands[-1] if left else node.operands[0]
    first, *middle, last = node.operands
    first = (
        _without_outer_terms(first, right=False) if left and "-" not in node.operators else first
    )
    last = _without_outer_terms(last, left=False) if right and "-" not in node.operators else last
    return replace(node, operands=(first, *middle, last))


def as_factor(node: Node) -> Node:
    """A variable within `C()`, unless it is written as a factor already."""
    return (
        node if called_name(node) in FACTORS else Call(node.span, Name(node.span, "C"), (node,), {})
    )


def _cross(*terms: Term) -> Term:
    variables = (node for term in terms for node in term.variables)
    return Term.of(variables, (pair for term in terms for pair in term.nesting))


def _nested(inner: Term, outer: Term) -> Term:
    both = _cross(outer, inner)
    pairs = {(a, b) for a in inner.key - outer.key for b in outer.key}
    return Term(both.key, both.variables, both.nesting | pairs)
