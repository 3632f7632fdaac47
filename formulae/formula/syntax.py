"""The syntax tree of a formula. A node's `text` is its canonical spelling, and its identity."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

Span = tuple[int, int]

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
NAME = rf"\.?{_LETTER}(?:{_LETTER}|[0-9.])*"

# As in R, so that `x > 1 & z < 2` needs no brackets.
PRECEDENCE = {
    **dict.fromkeys(["|", "||"], 1),
    "&": 2,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/", "//", "%"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "**": 10,
}
PREFIX_PRECEDENCE = {"!": 3, "~": 9, "-": 9, "+": 9}
_ATOM = 11


@dataclass(frozen=True, eq=False)
class Node:
    """A piece of a formula, with its place in the formula's text."""

    span: Span

    @cached_property
    def text(self) -> str:
        """The canonical spelling, which parses back to the same tree."""
        return _spell(self)

    @property
    def children(self) -> tuple["Node", ...]:
        """The nodes directly inside this one that stand for values."""
        match self:
            case Chain(operands=nodes) | Items(items=nodes):
                return nodes
            case Unary(operand=node) | Attribute(owner=node):
                return (node,)
            case Index(owner=owner, index=index):
                return owner, index
            case Bars(terms=terms, absorbed=absorbed, instrumented=instrumented):
                return tuple(filter(None, (terms, absorbed, *instrumented)))
            case Call(function=function, arguments=arguments, keywords=keywords):
                called = (
                    () if isinstance(function, Name) and "." not in function.name else (function,)
                )
                return *called, *arguments, *keywords.values()
        return ()

    def walk(self) -> Iterator["Node"]:
        """This node and all those inside it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def columns(self, names: Container[str]) -> list[str]:
        """Those of the names that this node reads."""
        found = (node.split(names) for node in self.walk() if isinstance(node, Name))
        return list(dict.fromkeys(parts[0] for parts in found if parts))


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A name, which may have dots in it: `Sepal.Length`, `np.log`, `wt.mean`."""

    name: str
    quoted: bool = False

    @cached_property
    def heads(self) -> tuple[str, ...]:
        """The name and, longest first, what comes before each of its dots."""
        parts = [] if self.quoted else self.name.split(".", _MAX_DOTS)
        return self.name, *(".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1))

    def split(self, names: Container[str]) -> tuple[str, list[str]] | None:
        """The longest of the names that this starts with, and the attributes that follow it."""
        for head in self.heads:
            if head in names:
                return head, self.name[len(head) :].split(".")[1:]
        return None


_MAX_DOTS = 32


@dataclass(frozen=True, eq=False)
class Literal(Node):
    """A number or a string."""

    value: int | float | str
    spelling: str


@dataclass(frozen=True, eq=False)
class Dot(Node):
    """`.`: the other columns or, in an update, what was there before."""


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands joined by operators of one precedence. Flat, so a long sum is not a deep tree."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Unary(Node):
    """A prefix operator."""

    operator: str
    operand: Node


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A call of a function or a method."""

    function: Node
    arguments: tuple[Node, ...]
    keywords: dict[str, Node]


@dataclass(frozen=True, eq=False)
class Attribute(Node):
    """An attribute of something other than a bare name."""

    owner: Node
    name: str


@dataclass(frozen=True, eq=False)
class Index(Node):
    """`owner[index]`."""

    owner: Node
    index: Node


@dataclass(frozen=True, eq=False)
class Items(Node):
    """A list or, when `paired`, a dict's keys and values in turn."""

    items: tuple[Node, ...]
    paired: bool = False


@dataclass(frozen=True, eq=False)
class Bars(Node):
    """A right-hand side `terms | absorbed | d ~ z`. `instrumented` holds `d` and `z`, if any."""

    terms: Node
    absorbed: Node | None = None
    instrumented: tuple[Node, ...] = ()


def has_bar(node: Node) -> bool:
    """Whether a node's own operator is `|` or `||`."""
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def called_name(node: Node) -> str | None:
    """The name of the function that a node calls, if it calls one by name."""
    return (
        node.function.name if isinstance(node, Call) and isinstance(node.function, Name) else None
    )


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    if re.fullmatch(NAME, name):
        return name
    return f"`{name}`" if name and "`" not in name else f"Q({name!r})"


def bracketed(node: Node, precedence: int) -> str:
    """A node's text, in brackets unless it binds tighter than `precedence`."""
    own = _ATOM
    if isinstance(node, Chain):
        own = PRECEDENCE[node.operators[0]]
    elif isinstance(node, Unary):
        own = PREFIX_PRECEDENCE[node.operator]
    return node.text if own > precedence else f"({node.text})"


def _spell(node: Node) -> str:
    match node:
        case Name():
            return quote(node.name)
        case Literal():
            return node.spelling
        case Chain():
            first, *rest = (bracketed(x, PRECEDENCE[node.operators[0]]) for x in node.operands)
            joints = (op if op == ":" else f" {op} " for op in node.operators)
            return first + "".join(joint + text for joint, text in zip(joints, rest, strict=True))
        case Unary():
            return node.operator + bracketed(node.operand, PREFIX_PRECEDENCE[node.operator])
        case Call():
            keywords = [f"{key}={value.text}" for key, value in node.keywords.items()]
            inside = ", ".join([argument.text for argument in node.arguments] + keywords)
            return f"{_owner(node.function)}({inside})"
        case Attribute():
            return f"{_owner(node.owner)}.{node.name}"
        case Index():
            return f"{_owner(node.owner)}[{node.index.text}]"
        case Items(paired=True):
            pairs = zip(node.items[::2], node.items[1::2], strict=True)
            entries = (f"{bracketed(key, PRECEDENCE[':'])}: {value.text}" for key, value in pairs)
            return f"{{{', '.join(entries)}}}"
        case Items():
            return f"[{', '.join(item.text for item in node.items)}]"
        case Bars():
            sections = filter(None, (node.terms, node.absorbed))
            texts = [bracketed(x, PRECEDENCE["|"]) for x in sections]
            instruments = " ~ ".join(bracketed(x, PRECEDENCE["|"]) for x in node.instrumented)
            return " | ".join(filter(None, (*texts, instruments)))
    return "."


def _owner(node: Node) -> str:
    return f"({node.text})" if isinstance(node, Literal | Dot) else bracketed(node, _ATOM - 1)
