"""The parts of a formula beside its terms: absorbed factors, instruments, random terms, strata.

In `y ~ x + (t | g) | firm | d ~ z`, only `x` is a term. Each of the others becomes a `Part`, with
terms of its own, with groups, or with both.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NoReturn

from formulae.errors import FormulaError
from formulae.formula.expansion import TermExpander, as_factor
from formulae.formula.parser import parse_formula
from formulae.formula.syntax import (
    PRECEDENCE,
    Bars,
    Call,
    Chain,
    Dot,
    Index,
    Literal,
    Node,
    bracketed,
    called_name,
)
from formulae.formula.terms import FACTORS, SMOOTHS, Formula, Part, PartKind, Term

_CLUSTERS = 'in ols or glm, fit(cov_type="cluster", groups=...) gives errors that allow for groups'
_OR = "For `or`, write I(a | b)."


def after_bars(text: str, bars: Bars, terms: tuple[Term, ...]) -> Iterator[Part]:
    """The absorbed factors and the instruments that follow some terms."""
    if bars.absorbed is not None:
        for sign, node in summands(bars.absorbed):
            if sign == "-":
                raise FormulaError.at(text, node.span, "Absorbed factors are joined with +.")
            yield from _absorbed(text, bars.absorbed, node)
    kinds: tuple[PartKind, ...] = ("endogenous", "instruments")
    for kind, node in zip(kinds, bars.instrumented, strict=False):
        own = own_terms(text, node)
        if not own.terms:
            raise own.error(node, "Each side of `d ~ z` needs a variable.")
        if repeated := [term for term in own.terms if term in terms]:
            problem = f"`{repeated[0].label}` is among the terms before the bar too."
            raise own.error(node, problem, "Write it in one place: a term instruments itself.")
        if kind == "endogenous":
            _check_exogenous(own, node, (*terms, *own_terms(text, bars.instrumented[1]).terms))
        # These columns stand beside the terms' own, so a factor among them is coded accordingly.
        yield Part(kind, node, replace(own, implied=terms))


@lru_cache(maxsize=32)
def with_instrumented(formula: Formula) -> Formula:
    """The structural equation, whose terms begin with any instrumented ones."""
    if not formula.instrumented:
        return formula

    def beside_terms(own: Formula) -> Formula:
        for term in (x for x in own.terms if x in formula.terms):
            problem = f"The hierarchy principle adds `{term.label}` to the terms before the bar."
            raise own.error(term.variables[0], problem, "Leave it out of the instruments.")
        intercept = formula.intercept or bool(formula.written("absorbed"))
        return replace(own, intercept=intercept, implied=(*formula.terms, *formula.implied))

    parts = tuple(
        replace(part, formula=beside_terms(part.formula)) if part.kind == "instruments" else part
        for part in formula.parts
    )
    return replace(formula, terms=(*formula.instrumented, *formula.terms), parts=parts)


def _check_exogenous(own: Formula, node: Node, exogenous: tuple[Term, ...]) -> None:
    """Refuse a function of an instrumented term, such as its square, as an instrument."""
    for term in exogenous:
        texts = {part.text for variable in term.variables for part in variable.walk()}
        for inner in (x for x in own.terms if x.key <= texts):
            problem = f"`{inner.label}` is instrumented, so `{term.label}` cannot be exogenous."
            raise own.error(node, problem, "Write it only on the left of `d ~ z`.")


def inline(text: str, node: Node) -> list[Part]:
    """The parts that a random term, or `strata()`, stands for."""
    if isinstance(node, Call):
        factors = tuple(as_factor(x) if _is_computed(x) else x for x in node.arguments)
        crossed = Chain(node.span, factors, (":",) * (len(factors) - 1))
        if node.keywords or not node.arguments:
            raise FormulaError.at(text, node.span, "strata() takes factors, and no options.")
        groups = _groups(text, crossed if crossed.operators else factors[0])
        return [Part("strata", node, Formula(text, None, False, ()), x) for x in groups]
    assert isinstance(node, Chain)
    if len(node.operators) > 1:
        fix = "For `or`, write I(a | b | c)."
        raise FormulaError.at(text, node.span, "A random term has one bar.", fix)
    effects = own_terms(text, node.operands[0])
    if not (effects.terms or effects.intercept):
        raise effects.error(node, "This random term has no effect.", "Write (1 | g) or (x | g).")
    correlated = node.operators == ("|",)
    return [Part("random", node, effects, x, correlated) for x in _groups(text, node.operands[1])]


def _is_computed(node: Node) -> bool:
    """Whether a node is a comparison, or other arithmetic that has no meaning for terms."""
    return isinstance(node, Chain) and not set(node.operators) <= {"+", "/", "*", ":", "**"}


def with_strata_crossed(parts: list[Part]) -> list[Part]:
    """Parts in which every `strata()` has the same groups: the cross of all their factors."""
    strata = [x.groups for x in parts if x.kind == "strata" and x.groups]
    groups = Term.of(node for own in strata for node in own.variables)
    return [replace(x, groups=groups) if x.kind == "strata" else x for x in parts]


def own_terms(text: str, node: Node, expander: TermExpander | None = None) -> Formula:
    """The terms within a part, which are plain ones."""

    def no_dot(dot: Dot) -> NoReturn:
        raise FormulaError.at(text, dot.span, "`.` cannot be used here.", "Name the columns.")

    if isinstance(node, Bars):
        raise FormulaError.at(text, node.span, "This equation takes only terms.", _OR)
    expander = expander or TermExpander(text, no_dot)
    formula = expander.formula(None, node)
    smooths = (x for x in node.walk() if called_name(x) in SMOOTHS)
    for other in (*formula.offsets, *expander.inline.values(), *smooths):
        raise formula.error(other, f"`{other.text}` can stand only among the model's own terms.")
    return formula


def summands(node: Node) -> list[tuple[str, Node]]:
    """The operands of a sum, each with its sign."""
    if isinstance(node, Chain) and node.operators[0] in ("+", "-"):
        return list(zip(("+", *node.operators), node.operands, strict=True))
    return [("+", node)]


def _absorbed(text: str, whole: Node, node: Node) -> list[Part]:
    factors, slopes = _without_slopes(node)
    effects = Formula(text, None, True, ()) if slopes is None else own_terms(text, slopes)
    return [Part("absorbed", whole, effects, groups) for groups in _groups(text, factors)]


def _without_slopes(node: Node) -> tuple[Node, Node | None]:
    """The `a^b` and the `t` of `a^b[t]`."""
    if isinstance(node, Index):
        return node.owner, node.index
    if isinstance(node, Chain) and set(node.operators) <= {":", "**"}:
        last, slopes = _without_slopes(node.operands[-1])
        return replace(node, operands=(*node.operands[:-1], last)), slopes
    return node, None


def _groups(text: str, node: Node) -> tuple[Term, ...]:
    """The combinations of factors that a node names."""
    formula = own_terms(text, _with_colons(node))
    if not (formula.terms and formula.intercept):
        raise formula.error(node, f"`{node.text}` is not a factor.", "Name a column.")
    return formula.terms


def _with_colons(node: Node) -> Node:
    """A node with `a:b` for `a^b`, which is parsed as a power."""
    if not isinstance(node, Chain):
        return node
    operators = tuple(":" if x == "**" else x for x in node.operators)
    return Chain(node.span, tuple(map(_with_colons, node.operands)), operators)


def check_bars(text: str, bars: Bars, takes: Container[str]) -> None:
    """Refuse what follows a bar, unless a model `takes` it."""
    if bars.instrumented and "instruments" not in takes:
        span = bars.instrumented[0].span[0], bars.span[1]
        raise refusal(text, "instruments", replace(bars, span=span))
    if bars.absorbed is not None and "absorbed" not in takes:
        raise refusal(text, "absorbed", bars.absorbed)


def check_parts(formula: Formula, takes: Container[str]) -> None:
    """Refuse the parts of a formula that are not of the kinds that a model `takes`."""
    for part in formula.parts:
        if ("instruments" if part.kind == "endogenous" else part.kind) not in takes:
            raise refusal(part.formula.text, part.kind, part.node)


def refusal(text: str, kind: PartKind, node: Node) -> FormulaError:
    """The error for a part that a model does not take, with the nearest thing that it does."""
    match kind, node:
        case "absorbed", _:
            terms = parse_formula(text)[1].children[0]
            meant = f"{bracketed(terms, PRECEDENCE['|'])} + {_as_factors(node)}"
            problem = "This model does not absorb factors after a `|`."
            fix = f"ols and glm do. Here, write {meant}, with no bar; {_CLUSTERS}. {_OR}"
        case "random", Chain(operands=[effects, groups, *_]):
            slopes = " + ".join(x.text for _, x in summands(effects) if not isinstance(x, Literal))
            meant = f"({slopes}) * ({_as_factors(groups)})" if slopes else _as_factors(groups)
            problem = "This model has no random effects, which need fm.mixedlm or fm.mixedglm."
            fix = f"For fixed effects, write {meant} in its place; {_CLUSTERS}. {_OR}"
        case "strata", Call(arguments=factors):
            meant = " * ".join(map(_as_factors, factors)) or "C(g)"
            problem = (
                "This model has no strata, which need fm.coxph, fm.survreg or fm.conditional_logit."
            )
            fix = f"For an intercept a level, write {meant} in its place."
        case "equation", _:
            problem = "This model has only one equation."
            fix = ""
        case _:
            problem = "Instruments are not supported by this model."
            fix = "For two-stage least squares, use fm.iv."
    return FormulaError.at(text, node.span, problem, fix)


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
