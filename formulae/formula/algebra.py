"""Reads the text of a formula, and writes that of an updated one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from formulae.errors import FormulaError
from formulae.formula.expansion import TermExpander
from formulae.formula.parser import parse_formula
from formulae.formula.parts import (
    after_bars,
    check_bars,
    inline,
    own_terms,
    refusal,
    summands,
    with_strata_crossed,
)
from formulae.formula.syntax import (
    Bars,
    Chain,
    Dot,
    Name,
    Node,
    bracketed,
    called_name,
    has_bar,
)
from formulae.formula.terms import Formula, Part, PartKind, Term, sum_text


def read_formula(
    text: str,
    columns: Iterable[str] = (),
    spare: Sequence[str] = (),
    takes: Iterable[str] = (),
    equations: tuple[tuple[str, str], ...] = (),
    *,
    knows_strata: bool = True,
) -> Formula:
    """Multiply out a formula, which may have the kinds of part that a model `takes`.

    `equations` are the names and texts of further ones. `.` is each of the columns that is not
    spare, in the response or in a part. Unless it `knows_strata`, `strata` is any function.
    """
    has_dot = "." in text or any("." in equation for _, equation in equations)
    columns = tuple(columns) if has_dot else ()
    return _read(text, columns, tuple(spare), frozenset(takes), equations, knows_strata)


def update_formula(old: Formula, change: str) -> str:
    """The text of a formula in which each `.` is what stood there in an old one.

    Absorbed factors and instruments stay unless the change has its own.
    """
    response, right = parse_formula(change)
    before = "" if old.response is None else old.response.text
    left = before if response is None else _substitute(change, response, old.response)
    bars = right if isinstance(right, Bars) else Bars(right.span, right)
    sides = []
    for place, kind in enumerate(("endogenous", "instruments")):
        earlier = [part.formula for part in old.parts if part.kind == kind]
        if bars.instrumented:
            formula = earlier[0] if earlier else Formula(change, None, True, ())
            sides.append(_updated_terms(formula, change, bars.instrumented[place]))
        elif earlier:
            sides.append(sum_text(earlier[0].terms))
    terms = _updated_terms(old, change, bars.terms)
    sections = terms, _updated_factors(old, change, bars.absorbed), " ~ ".join(sides)
    return f"{left} ~ {' | '.join(filter(None, sections))}".lstrip()


def _updated_terms(old: Formula, change: str, node: Node) -> str:
    expander = TermExpander(change, lambda dot: (_moved(term, dot) for term in old.exogenous))
    if _has_dot(node):
        expander.intercept = old.has_constant
        expander.offsets = {offset.text: offset for offset in old.offsets}
        expander.inline = old.written("random", "strata")
        expander.knows_strata = old.strata is not None
    new = expander.formula(None, node)
    # A removed term that an interaction needs stays in the text, for the hierarchy to rule on.
    needed = [gone for gone in new.removed if any(gone.key < term.key for term in new.terms)]
    removals = "".join(f" + {term.label} - {term.label}" for term in needed)
    others = *new.offsets, *expander.inline.values()
    return sum_text(new.terms, others, intercept=new.intercept) + removals


def _updated_factors(old: Formula, change: str, node: Node | None) -> str:
    before = [x.text for whole in old.written("absorbed").values() for _, x in summands(whole)]
    if node is None:
        return " + ".join(before)
    factors: list[str] = []
    for sign, factor in summands(node):
        named = before if isinstance(factor, Dot) else [factor.text]
        if sign == "+":
            factors += named
        elif set(named) <= set(factors):
            factors = [text for text in factors if text not in named]
        else:
            problem = f"`{factor.text}` is not absorbed, so `-` removes nothing."
            raise FormulaError.at(change, factor.span, problem, "Spell it as the model does.")
    return " + ".join(text for text in dict.fromkeys(factors) if text != "0")


def _has_dot(node: Node) -> bool:
    return any(isinstance(part, Dot) for part in node.walk())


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
def _read(
    text: str,
    columns: tuple[str, ...],
    spare: tuple[str, ...],
    takes: frozenset[str],
    equations: tuple[tuple[str, str], ...],
    knows_strata: bool,
) -> Formula:
    response, right = parse_formula(text)
    bars = right if isinstance(right, Bars) else Bars(right.span, right)
    if equations and bars.absorbed is not None and "absorbed" not in takes:
        fix = f'Leave out the bar, and write {equations[0][0]}="~ {bars.absorbed.text}".'
        raise FormulaError.at(text, bars.absorbed.span, "The second equation is an option.", fix)
    check_bars(text, bars, takes)
    further = {name: (equation, _right_side(name, equation)) for name, equation in equations}
    elsewhere = [response, bars.absorbed, *bars.instrumented, *(x for _, x in further.values())]
    elsewhere += _inline_nodes(bars.terms, knows_strata)
    names = set(columns)
    taken = {*spare, *(name for node in filter(None, elsewhere) for name in node.columns(names))}
    has_dot = any(map(_has_dot, (bars.terms, *(node for _, node in further.values()))))
    dot = tuple(name for name in columns if name not in taken) if has_dot else ()

    def others(place: Dot) -> Iterable[Term]:
        return (Term.of([Name(place.span, name, quoted=True)]) for name in dot)

    expander = TermExpander(text, others, taken, knows_strata=knows_strata)
    formula = expander.formula(response, bars.terms)
    parts = list(after_bars(text, bars, formula.terms))
    for node in expander.inline.values():
        kind: PartKind = "random" if has_bar(node) else "strata"
        if kind not in takes:
            raise refusal(text, kind, node)
        parts += inline(text, node)
    parts = with_strata_crossed(parts)
    for name, (equation, node) in further.items():
        terms = own_terms(equation, node, TermExpander(equation, others, taken))
        parts.append(Part("equation", node, terms, name=name))
    formula = replace(formula, dot=dot, parts=tuple(parts))
    if "constant" in takes or bars.absorbed is not None:  # as a baseline hazard does
        formula = replace(formula, intercept=False, absorbs_constant=True)
    _check_response(formula)
    return formula


def _inline_nodes(node: Node, knows_strata: bool) -> list[Node]:
    if has_bar(node) or (knows_strata and called_name(node) == "strata"):
        return [node]
    operands = node.operands if isinstance(node, Chain) else ()
    return [found for operand in operands for found in _inline_nodes(operand, knows_strata)]


def _right_side(name: str, equation: str) -> Node:
    response, right = parse_formula(equation)
    if response is not None:
        fix = f'Write {name}="~ {right.text}".'
        raise FormulaError.at(equation, response.span, f"{name}= has no response of its own.", fix)
    return right


def _check_response(formula: Formula) -> None:
    """Refuse a response that is on the right-hand side too."""
    if formula.response is None:
        return
    groups = [node for part in formula.parts if part.groups for node in part.groups.variables]
    places = [(formula, (*formula.variables, *groups))]
    places += [(part.formula, part.formula.variables) for part in formula.parts]
    for owner, nodes in places:
        for node in nodes:
            if node.text == formula.response.text:
                raise owner.error(node, f"`{node.text}` is the response, so it cannot be a term.")


def _moved(term: Term, dot: Dot) -> Term:
    """A term of another text, placed at the dot that stands for it."""
    return replace(term, variables=tuple(replace(node, span=dot.span) for node in term.variables))
