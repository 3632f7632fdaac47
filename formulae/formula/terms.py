"""Terms, and the formula that lists them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from formulae.errors import FormulaError
from formulae.formula.syntax import Name, Node, called_name

MAX_TERMS = 20_000
FACTORS = frozenset({"C", "factor", "as.factor"})
SMOOTHS = frozenset({"s", "te"})


@dataclass(frozen=True)
class Term:
    """A variable, or an interaction of several. Terms with the same variables are equal.

    `nesting` holds the pairs (inner, outer) of variables that `/` or `%in%` nested.
    """

    key: frozenset[str]
    variables: tuple[Node, ...] = field(compare=False)
    nesting: frozenset[tuple[str, str]] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, variables: Iterable[Node], nesting: Iterable[tuple[str, str]] = ()) -> "Term":
        """The interaction of some variables, each counted once."""
        distinct = {node.text: node for node in variables}
        pairs = frozenset(pair for pair in nesting if pair[0] in distinct and pair[0] != pair[1])
        return cls(frozenset(distinct), tuple(distinct.values()), pairs)

    @cached_property
    def label(self) -> str:
        """The term's name in tables."""
        return ":".join(node.text for node in self.variables)

    @property
    def text(self) -> str:
        """The term as a formula spells it, with its nesting."""
        outer = {pair[1] for pair in self.nesting}
        inner = {pair[0] for pair in self.nesting} - outer
        if not inner:
            return self.label
        inside, outside, rest = (
            ":".join(node.text for node in self.variables if node.text in part)
            for part in (inner, outer, self.key - inner - outer)
        )
        return f"({inside} %in% {outside}):{rest}" if rest else f"{inside} %in% {outside}"


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula with its terms multiplied out, in R's order: by degree, then as written.

    The hierarchy principle fills in `added`, the terms it brought; `absorbed`, written terms that
    an added one spans and so replaces; and `implied`, lower-order terms that another spans.
    `removed` are the terms taken out with `-`, and `nests` the nodes that nest, each with its
    outer variables. `dot` names the columns that a `.` stood for.
    """

    text: str
    response: Node | None
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...] = ()
    removed: tuple[Term, ...] = ()
    nests: tuple[tuple[Node, tuple[Node, ...]], ...] = ()
    dot: tuple[str, ...] = ()
    added: tuple[Term, ...] = ()
    absorbed: tuple[Term, ...] = ()
    implied: tuple[Term, ...] = ()

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        """The variables of all the terms, in the order in which the text first names them."""
        first: dict[str, Node] = {}
        everywhere = (node for term in self.terms for node in term.variables)
        for node in sorted(everywhere, key=lambda node: node.span[0]):
            first.setdefault(node.text, node)
        return tuple(first.values())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names within the variables, some of which will be columns."""
        parts = (part for node in self.variables for part in node.walk())
        return tuple(dict.fromkeys(part.name for part in parts if isinstance(part, Name)))

    @cached_property
    def smooths(self) -> tuple[Node, ...]:
        """The variables that are penalised smooths."""
        return tuple(node for node in self.variables if called_name(node) in SMOOTHS)

    def right_side(self, terms: Iterable[Term]) -> str:
        """The text of some terms, with this formula's intercept and offsets."""
        parts = [term.text for term in terms] + [node.text for node in self.offsets]
        return " + ".join(parts if self.intercept else ["0", *parts]) or "1"

    def with_terms(self, terms: Iterable[Term]) -> str:
        """The text of this formula with other terms."""
        response = "" if self.response is None else self.response.text + " "
        return f"{response}~ {self.right_side(terms)}"

    def error(self, node: Node, problem: str, fix: str = "") -> FormulaError:
        """An error with carets under a node."""
        return FormulaError.at(self.text, node.span, problem, fix)
