"""Terms, and the formula that lists them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from formulae.errors import FormulaError
from formulae.formula.syntax import PRECEDENCE, Name, Node, bracketed, called_name

MAX_TERMS = 20_000
FACTORS = frozenset({"C", "factor", "as.factor", "relevel"})
SMOOTHS = frozenset({"s", "te"})

PartKind = Literal["absorbed", "endogenous", "instruments", "random", "strata", "equation"]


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
class Part:
    """A piece of a formula beside its terms, which was written as `node`.

    `formula` holds the part's own terms, such as the `x` of `(x | g)`, and `groups` the variables
    whose combination groups its rows. `a + b` after a bar, and `(1 | a / b)`, are two parts each.
    The effects of `(x || g)` are not `correlated`, and a further equation has a `name`.
    """

    kind: PartKind
    node: Node
    formula: "Formula"
    groups: Term | None = None
    correlated: bool = True
    name: str = ""

    @property
    def groups_label(self) -> str | None:
        """The label of the factor of its groups. No variable's label has outer brackets."""
        return None if self.groups is None else f"({self.groups.label})"

    @property
    def title(self) -> str:
        """An absorbed factor's name in tables, with any slopes."""
        slopes = f"[{sum_text(self.formula.terms)}]" if self.formula.terms else ""
        return f"{self.groups.label}{slopes}" if self.groups else ""

    @property
    def labels(self) -> list[str]:
        """The labels of its variables, and of the factor of its groups."""
        variables = (node.text for node in self.formula.variables)
        return list(filter(None, (*variables, self.groups_label)))


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula with its terms multiplied out, in R's order: by degree, then as written.

    The hierarchy principle fills in `added`, the terms it brought; `absorbed`, written terms that
    an added one spans and so replaces; and `implied`, lower-order terms that another spans.
    `removed` are the terms taken out with `-`, and `nests` the nodes that nest, each with its
    outer variables. `dot` names the columns that a `.` stood for. `parts` are all else that the
    right-hand side holds, and any further equations. A model that `absorbs_constant` has no
    `intercept`, but codes its factors as if it had.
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
    parts: tuple[Part, ...] = ()
    absorbs_constant: bool = False

    @property
    def has_constant(self) -> bool:
        """Whether the model has an intercept, or something that stands for one."""
        return self.intercept or self.absorbs_constant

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

    @cached_property
    def random_groups(self) -> tuple[str, ...]:
        """The labels of the factors that group only random terms, and so may gain levels."""
        fixed = {part.groups_label for part in self.parts if part.kind != "random"}
        labels = (part.groups_label for part in self.parts)
        return tuple(dict.fromkeys(x for x in labels if x is not None and x not in fixed))

    @cached_property
    def strata(self) -> Part | None:
        """The part whose groups are the strata, if there are any."""
        return next((part for part in self.parts if part.kind == "strata"), None)

    @property
    def equations(self) -> dict[str, "Formula"]:
        """Any further equations, by their names."""
        return {part.name: part.formula for part in self.parts if part.kind == "equation"}

    @property
    def instrumented(self) -> tuple[Term, ...]:
        """The terms on the left of `d ~ z`. In a model they lead the `terms`."""
        return next((x.formula.terms for x in self.parts if x.kind == "endogenous"), ())

    @property
    def exogenous(self) -> tuple[Term, ...]:
        """The terms that are not instrumented."""
        return tuple(term for term in self.terms if term not in self.instrumented)

    @cached_property
    def absorbed_parts(self) -> tuple[Part, ...]:
        """The absorbed factors. They span the constant, so the formula then has no `intercept`."""
        return tuple(part for part in self.parts if part.kind == "absorbed")

    def written(self, *kinds: PartKind) -> dict[str, Node]:
        """The nodes that the parts of some kinds were written as, by their text."""
        return {part.node.text: part.node for part in self.parts if part.kind in kinds}

    def right_side(self, terms: Iterable[Term]) -> str:
        """The text of some terms, with this formula's intercept, offsets and parts."""
        inline = self.written("random", "strata").values()
        terms = (term for term in terms if term not in self.instrumented)
        main = sum_text(terms, (*self.offsets, *inline), intercept=self.has_constant)
        instruments = " ~ ".join([*self.written("endogenous"), *self.written("instruments")])
        return " | ".join(filter(None, (main, *self.written("absorbed"), instruments)))

    def with_terms(self, terms: Iterable[Term]) -> str:
        """The text of this formula with other terms."""
        response = "" if self.response is None else self.response.text + " "
        return f"{response}~ {self.right_side(terms)}"

    def error(self, node: Node, problem: str, fix: str = "") -> FormulaError:
        """An error with carets under a node."""
        return FormulaError.at(self.text, node.span, problem, fix)


def sum_text(terms: Iterable[Term], others: Iterable[Node] = (), *, intercept: bool = True) -> str:
    """The text of a sum of terms and of other nodes, such as offsets and random terms."""
    texts = [term.text for term in terms] + [bracketed(node, PRECEDENCE["|"]) for node in others]
    return " + ".join(texts if intercept else ["0", *texts]) or "1"
