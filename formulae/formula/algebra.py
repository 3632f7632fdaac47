"""Wilkinson and Rogers' term algebra, as R reads it: a syntax tree to a list of terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations

from formulae.errors import FormulaError
from formulae.formula.parser import parse_formula
from formulae.formula.syntax import (
    PRECEDENCE,
    Call,
    Chain,
    Dot,
    Index,
    Items,
    Literal,
    Name,
    Node,
    Unary,
    bracketed,
    called_name,
)
from formulae.formula.terms import FACTORS, MAX_TERMS, Formula, Term

_MAX_STEPS = 20 * MAX_TERMS  # variables handled while multiplying out, duplicates included

_Terms = dict[Term, None]  # an ordered set


def read_formula(text: str, columns: Iterable[str] = (), spare: Sequence[str] = ()) -> Formula:
    """Multiply out a formula. `.` is each of the columns that is not spare or in the response."""
    return _read(text, tuple(columns) if "." in text else (), tuple(spare))


def update_formula(old: Formula, change: str) -> str:
    """The text of a formula in which each side's `.` is that side of an old one."""
    response, right = parse_formula(change)
    before = "" if old.response is None else old.response.text
    left = before if response is None else _substitute(change, response, old.response)
    expander = _Expander(change, lambda dot: (_moved(term, dot) for term in old.terms))
    if any(isinstance(node, Dot) for node in right.walk()):
        expander.intercept = old.intercept
        expander.offsets = {node.text: node for node in old.offsets}
    new = expander.formula(None, right)
    # A removed term that an interaction needs stays in the text, for the hierarchy to rule on.
    needed = [gone for gone in new.removed if any(gone.key < term.key for term in new.terms)]
    removals = "".join(f" + {term.label} - {term.label}" for term in needed)
    return f"{left} ~ {new.right_side(new.terms)}{removals}".lstrip()


def _substitute(text: str, response: Node, old: Node | None) -> str:
    start = 0
    end = len(text[: response.span[1]]) + text[response.span[1] :].index("~")
    pieces = []
    for dot in (node for node in response.walk() if isinstance(node, Dot)):
        if old is None:
            raise FormulaError.at(text, dot.span, "The model has no response for `.` to stand for.")
        pieces += [text[start : dot.span[0]], old.text if dot is response else bracketed(old, 10)]
        start = dot.span[1]
    return ("".join(pieces) + text[start:end]).strip()


@lru_cache(maxsize=256)
def _read(text: str, columns: tuple[str, ...], spare: tuple[str, ...]) -> Formula:
    response, right = parse_formula(text)
    has_dot = any(isinstance(node, Dot) for node in right.walk())
    taken = {*spare, *(() if response is None else response.columns(set(columns)))}
    dot = tuple(name for name in columns if name not in taken) if has_dot else ()

    def others(place: Dot) -> Iterable[Term]:
        return (Term.of([Name(place.span, name, quoted=True)]) for name in dot)

    formula = replace(_Expander(text, others, taken).formula(response, right), dot=dot)
    if response is not None:
        for node in formula.variables:
            if node.text == response.text:
                raise formula.error(node, f"`{node.text}` is the response, so it cannot be a term.")
    return formula


class _Expander:
    """Walks a right-hand side, noting the intercept, offsets and removals on the way."""

    def __init__(
        self, text: str, dot: Callable[[Dot], Iterable[Term]], taken: Iterable[str] = ()
    ) -> None:
        self.text = text
        self.dot = dot
        self.taken = set(taken)
        self.intercept = True
        self.steps = 0
        self.offsets: dict[str, Node] = {}
        self.removed: _Terms = {}
        self.nests: list[tuple[Node, tuple[Node, ...]]] = []

    def formula(self, response: Node | None, right: Node) -> Formula:
        found = self.expand(right)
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

    def bar(self, node: Chain) -> FormulaError:
        """The error for `|`, with the fixed effects that lme4's or fixest's reading would be."""
        left = node.operands[0]
        groups = _as_factors(node.operands[1])
        if len(node.operands) > 2:
            fix = "Instruments are not supported. For a factor, write C(g); for `or`, I(a | b | c)."
            return self.error(node, "A formula has no parts between bars.", fix)
        is_random = self.text[: node.span[0]].rstrip().endswith("(")
        parts = left.operands if isinstance(left, Chain) and "+" in left.operators else (left,)
        slopes = " + ".join(x.text for x in parts if not isinstance(x, Literal))
        if not is_random:
            meant = f"{left.text} + {groups}"
        else:
            meant = f"({slopes}) * ({groups})" if slopes else groups
        return self.error(
            node,
            "Random effects are not supported." if is_random else "`|` does not absorb factors.",
            f"For fixed effects, write {meant} in its place; for errors that allow for groups, use "
            'fit(cov_type="cluster", groups=...). For `or`, write I(a | b).',
        )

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
            case Chain(operators=["|", *_]):
                raise self.bar(node)
            case Chain() | Unary():
                is_bracketed = self.text[: node.span[0]].rstrip().endswith("(")
                meant = node if is_bracketed else _without_outer_terms(node)
                raise self.arithmetic(meant, f"`{meant.text}` is not a term.")
            case Call() if called_name(node) == "offset":
                if not positive and self.offsets.pop(node.text, None) is None:
                    raise self.error(node, "An offset is added.", "To subtract, write offset(-x).")
                if positive:
                    self.offsets[node.text] = node
                return {}
        return {Term.of([node]): None}

    def collect(self, node: Node, terms: Iterable[Term], found: _Terms | None = None) -> _Terms:
        found = {} if found is None else found
        for term in terms:
            found[term] = None
            self.steps += len(term.key)
            if len(found) > MAX_TERMS or self.steps > _MAX_STEPS:
                raise self.error(
                    node,
                    f"This multiplies out to too many terms; the limit is {MAX_TERMS:,}.",
                    "Cross fewer variables, or to a lower degree.",
                )
        return found

    def sum(
        self, node: Node, parts: Sequence[Node], signs: Sequence[str], positive: bool
    ) -> _Terms:
        found: _Terms = {}
        for part, sign in zip(parts, signs, strict=True):
            terms = self.expand(part, positive == (sign == "+"))
            if sign == "+":
                self.collect(node, terms, found)
                continue
            lone = len(terms) == 1 and not isinstance(part, Chain)
            if lone and not terms.keys() & found.keys() and part.text not in self.taken:
                raise self.error(
                    part,
                    f"`{part.text}` is not among the terms before it, so `-` removes nothing.",
                    "Spell it as the model does; for a difference, write I(a - b).",
                )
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
        return self.expand(node, positive)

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


def _as_factors(node: Node) -> str:
    """The terms of what follows a bar, with each of its variables as a factor."""
    match node:
        case Chain(operators=operators) if set(operators) <= {"+", "/", "*", ":", "**"}:
            parts = [
                f"({_as_factors(x)})"
                if isinstance(x, Chain) and "+" in x.operators
                else _as_factors(x)
                for x in node.operands
            ]
            joints = (":" if op in (":", "**") else f" {op} " for op in operators)
            return parts[0] + "".join(map(str.__add__, joints, parts[1:]))
        case Index():
            return f"{_as_factors(node.owner)} * {bracketed(node.index, 10)}"
    return node.text if called_name(node) in FACTORS else f"C({node.text})"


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


def _moved(term: Term, dot: Dot) -> Term:
    """A term of another text, placed at the dot that stands for it."""
    return replace(term, variables=tuple(replace(node, span=dot.span) for node in term.variables))


def _cross(*terms: Term) -> Term:
    variables = (node for term in terms for node in term.variables)
    return Term.of(variables, (pair for term in terms for pair in term.nesting))


def _nested(inner: Term, outer: Term) -> Term:
    both = _cross(outer, inner)
    pairs = {(a, b) for a in inner.key - outer.key for b in outer.key}
    return Term(both.key, both.variables, both.nesting | pairs)
