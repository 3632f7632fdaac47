"""Text to a syntax tree. One grammar serves both the terms and the arithmetic inside them."""

import ast
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from formulae.errors import FormulaError
from formulae.formula.syntax import (
    NAME,
    PRECEDENCE,
    PREFIX_PRECEDENCE,
    Attribute,
    Bars,
    Call,
    Chain,
    Dot,
    Index,
    Items,
    Literal,
    Name,
    Node,
    Span,
    Unary,
    has_bar,
)

MAX_CHARACTERS = 300_000
MAX_NESTING = 60
_MAX_DIGITS = 20  # those of the largest 64-bit integer

_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>{NAME})
      | (?P<quoted>`[^`]+`)
      | (?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
      | (?P<symbol>%in%|%/?%|\*\*|//|\|\||[<>=!]=|\S)
      | (?P<end>\Z)
    )""",
    re.VERBOSE,
)
_ESCAPES = "\\'\"abfnrtv01234567xNuU"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUOTING = "Join terms with +. A column name with spaces or symbols goes in backticks: `my name`."
_SLIPS = {
    "~": "A formula has one `~`, but for instruments: y ~ x | d ~ z.",
    "=": "To compare, write ==.",
    "&": "For `and`, write I(a & b).",
    "|": "For `or`, write I(a | b).",
    "||": "For `or`, write I(a | b). A random term goes in brackets: (x || g).",
    "and": "For `and`, write I(a & b).",
    "or": "For `or`, write I(a | b).",
    "in": "To test against a list, write x.isin([...]).",
    "if": "To choose between values, write where(condition, a, b).",
    "$": "Name a column by itself, without its frame.",
}


class _Token(NamedTuple):
    kind: str
    text: str
    span: Span


@lru_cache(maxsize=256)
def parse_formula(text: str) -> tuple[Node | None, Node]:
    """The response, if there is one, and the right-hand side."""
    parser = _Parser(text)
    if not any(token.text == "~" for token in parser.tokens):
        parser.expression()
        raise parser.error((0, len(text)), "A formula needs a `~`.", "Write response ~ terms.")
    response = None if parser.next.text == "~" else parser.expression()
    parser.expect("~")
    return response, parser.finish(parser.right_side())


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Node:
    """An expression that stands alone, such as that of the weights."""
    parser = _Parser(text)
    return parser.finish(parser.expression())


class _Parser:
    """Precedence climbing over a list of tokens."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise FormulaError(
                f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. "
                "Use `.` for all the other columns."
            )
        self.text = text
        self.position = 0
        self.depth = 0
        self.tokens = []
        for match in _TOKEN.finditer(text):
            kind = str(match.lastgroup)
            spelling = "**" if match[kind] == "^" else match[kind]
            self.tokens.append(_Token(kind, spelling, match.span(kind)))
            if spelling in ("`", '"', "'"):
                raise self.error(match.span(kind), f"This {spelling} is never closed.")

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def error(self, span: Span, problem: str, fix: str = "") -> FormulaError:
        return FormulaError.at(self.text, span, problem, fix)

    def take(self) -> _Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def since(self, start: int) -> Span:
        return start, self.tokens[self.position - 1].span[1]

    def unexpected(self, wanted: str) -> FormulaError:
        token = self.next
        if token.kind == "end":
            return self.error(token.span, f"The formula ends where {wanted} should come.")
        fix = _SLIPS.get(token.text, _QUOTING)
        return self.error(token.span, f"Found `{token.text}` where {wanted} should come.", fix)

    def expect(self, symbol: str) -> None:
        if self.next.text != symbol:
            raise self.unexpected(f"`{symbol}` or an operator")
        self.take()

    def finish(self, node: Node) -> Node:
        if self.next.kind != "end":
            raise self.unexpected("an operator or the end")
        return node

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(self.next.span, f"The formula nests over {MAX_NESTING} levels deep.")

    def right_side(self) -> Node:
        """Terms, then any absorbed factors, then any instruments, with a bar between them."""
        start = self.next.span[0]
        sections = [self.expression(PRECEDENCE["|"])]
        while self.next.text == "|":
            self.take()
            sections.append(self.expression(PRECEDENCE["|"]))
        # A lone `(1 | g)` needs the node too, or its text would lose the brackets.
        if len(sections) == 1 and not has_bar(sections[0]):
            return sections[0]
        instrumented: tuple[Node, ...] = ()
        if len(sections) > 1 and self.next.text == "~":
            self.take()
            instrumented = sections.pop(), self.expression(PRECEDENCE["|"])
        terms, *absorbed = sections
        if len(absorbed) > 1:
            raise self.error(
                absorbed[1].span,
                "Only instruments, as in `d ~ z`, can follow a second bar.",
                "Join factors with +. For `or`, write I(a | b | c).",
            )
        return Bars(self.since(start), terms, absorbed[0] if absorbed else None, instrumented)

    def expression(self, floor: int = 0) -> Node:
        """An expression whose operators all bind tighter than `floor`."""
        depth = self.depth
        start = self.next.span[0]
        self.descend()
        if self.next.text in PREFIX_PRECEDENCE:
            operator = self.take().text
            operand = self.expression(max(PREFIX_PRECEDENCE[operator], min(floor, 9)))
            node: Node = Unary(self.since(start), operator, operand)
        else:
            node = self.postfix(self.atom(), start)
        while (level := PRECEDENCE.get(self.next.text, 0)) > floor:
            operands = [node]
            operators = []
            while PRECEDENCE.get(self.next.text) == level:
                operators.append(self.take().text)
                # Powers group to the right: a ** b ** c is a ** (b ** c).
                operands.append(self.expression(level - (operators[-1] == "**")))
            node = Chain(self.since(start), tuple(operands), tuple(operators))
        self.depth = depth
        return node

    def atom(self) -> Node:
        kind, text, span = self.next
        if kind in ("symbol", "end") and text not in (".", *_CLOSERS):
            raise self.unexpected("a term")
        self.take()
        if kind in ("name", "quoted"):
            return Name(span, text.strip("`"), quoted=kind == "quoted")
        if kind == "number":
            whole = text.isdigit() and len(text) <= _MAX_DIGITS
            return Literal(span, int(text) if whole else float(text), text)
        if kind == "string":
            return Literal(span, self.string(text, span), text)
        if text == ".":
            return Dot(span)
        if text == "{":
            items = self.until("}", self.pair)
            return Items(self.since(span[0]), items, paired=True)
        items = self.until(_CLOSERS[text], lambda: [self.expression()])
        if text == "(" and len(items) == 1 and self.tokens[self.position - 2].text != ",":
            return items[0]
        return Items(self.since(span[0]), items)

    def string(self, text: str, span: Span) -> str:
        try:
            # Python warns of "\d", but it is what a pattern's author meant.
            escaped = re.sub(r"\\.", lambda m: m[0] if m[0][1] in _ESCAPES else "\\" + m[0], text)
            return str(ast.literal_eval(escaped))
        except (SyntaxError, ValueError):
            raise self.error(span, "This string cannot be read.") from None

    def pair(self) -> list[Node]:
        key = self.expression(PRECEDENCE[":"])
        self.expect(":")
        return [key, self.expression()]

    def until(self, closer: str, entry: Callable[[], list[Node]]) -> tuple[Node, ...]:
        """Entries separated by commas, and the bracket that closes them."""
        nodes: list[Node] = []
        while self.next.text != closer:
            nodes += entry()
            if self.next.text != ",":
                break
            self.take()
        self.expect(closer)
        return tuple(nodes)

    def postfix(self, node: Node, start: int) -> Node:
        while True:
            token = self.next
            if token.text == "(":
                self.take()
                node = self.call(node, start)
            elif token.text == "[":
                self.take()
                index = self.expression()
                self.expect("]")
                node = Index(self.since(start), node, index)
            elif token.kind == "name" and token.text.startswith("."):
                self.take()
                node = Attribute(self.since(start), node, token.text[1:])
            else:
                return node
            self.descend()

    def call(self, function: Node, start: int) -> Node:
        keywords: dict[str, Node] = {}

        def argument() -> list[Node]:
            token = self.next
            if token.kind != "name" or self.tokens[self.position + 1].text != "=":
                return [self.expression()]
            if token.text in keywords:
                raise self.error(token.span, f"`{token.text}=` is given twice.")
            self.position += 2
            keywords[token.text] = self.expression()
            return []

        arguments = self.until(")", argument)
        if function.text != "Q":
            return Call(self.since(start), function, arguments, keywords)
        match arguments:
            case [Literal(value=str(name))] if not keywords:
                return Name(self.since(start), name, quoted=True)
        raise self.error(self.since(start), "Q() takes one column name in quotes.")
