"""The hierarchy principle: an interaction brings all its lower-order terms.

A lower-order term counts as present when another term spans it. `poly(wt, 2) + wt:hp` lacks `hp`
but not `wt`, and adding `wt` would only add an aliased column.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations

from formulae.arguments import check_choice
from formulae.errors import FormulaError
from formulae.formula.polynomials import Expander
from formulae.formula.spanning import TermIndex
from formulae.formula.syntax import Call, Chain, Name, Node, Unary, called_name
from formulae.formula.terms import FACTORS, MAX_TERMS, SMOOTHS, Formula, Term
from formulae.messages import listing

_LOGICAL = ("<", "<=", ">", ">=", "==", "!=", "%in%", "&", "|", "!", "~")


@lru_cache(maxsize=256)
def complete(
    formula: Formula,
    hierarchy: str,
    factors: frozenset[str] = frozenset(),
    columns: frozenset[str] | None = None,
) -> Formula:
    """Apply the principle as `hierarchy` says.

    `columns` are the formula's names that the data has, and `factors` those that are not numbers.
    Without `columns`, arithmetic is not multiplied out, so `wt` does not span `I(wt - 3)`.
    """
    check_choice("hierarchy", hierarchy, ("add", "raise", "off"))
    _check_smooths(formula)
    if hierarchy == "off" or not (needed := _all_margins(formula, factors)):
        return formula
    expander = None if columns is None else Expander(columns, factors)
    present = TermIndex(formula.terms, factors, expander)
    added = list[Term]()
    absorbed = list[Term]()
    implied = list[Term]()
    for margin, term in needed.items():
        if margin in present:
            continue
        if _is_within_groups(margin, formula) or present.stand_ins(margin):
            implied.append(margin)
            continue
        if margin in formula.removed:
            raise FormulaError(
                f"The formula removes `{margin.label}`, which `{term.label}` needs under the "
                'hierarchy principle. To fit it as written, pass hierarchy="off".'
            )
        absorbed += present.absorb(margin)
        added.append(margin)
    # Only the rows can tell whether an absorbed factor spans what was added.
    if added and hierarchy == "raise" and not formula.absorbed_parts:
        raise lacking_error(added)
    terms = [term for term in (*formula.terms, *added) if term in present]
    return replace(
        formula,
        terms=tuple(sorted(terms, key=lambda term: len(term.key))),
        added=tuple(term for term in added if term in present),
        absorbed=tuple(term for term in absorbed if term not in added),
        implied=tuple(dict.fromkeys((*implied, *absorbed))),
    )


def lacking_error(lacking: Iterable[Term]) -> FormulaError:
    """The error for lower-order terms that may not be added."""
    return FormulaError(
        f"The hierarchy principle needs {listing(term.label for term in lacking)}, which the "
        'formula lacks. Add what is missing, or pass hierarchy="add" or "off".'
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


def _is_within_groups(term: Term, formula: Formula) -> bool:
    """Whether a term is made of the columns of an absorbed factor, or of strata that absorb."""
    own = set(map(_without_coding, term.variables))
    return any(
        own.issubset(map(_without_coding, part.groups.variables))
        for part in formula.parts
        if part.groups is not None and part.kind != "random" and formula.absorbs_constant
    )


def _without_coding(node: Node) -> str:
    """The `g` of `C(g, Sum)`. Any other variable's text."""
    is_coded = isinstance(node, Call) and called_name(node) in FACTORS and node.arguments
    return node.children[0].text if is_coded else node.text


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
        too_deep = len(term.key) >= MAX_TERMS.bit_length()
        needed |= {} if too_deep else {m: term for m in margins(term, factors) if m not in needed}
        if too_deep or len(needed) > MAX_TERMS:
            raise formula.error(
                term.variables[0],
                f"The hierarchy principle would bring over {MAX_TERMS:,} terms, the limit, for "
                f"this {len(term.key)}-way interaction.",
                'Cross fewer variables, or pass hierarchy="off".',
            )
    return {m: needed[m] for m in sorted(needed, key=_place)}


def _place(term: Term) -> tuple[int, list[int]]:
    return len(term.key), [node.span[0] for node in term.variables]
