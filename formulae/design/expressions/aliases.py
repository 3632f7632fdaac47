"""The last resort for a name: the one column that it equals but for case or outer spaces."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

from formulae.design.expressions.functions import CONSTANTS, FUNCTIONS
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.matching import near_columns
from formulae.formula.parser import parse_expression, parse_formula
from formulae.formula.syntax import Call, Name


def with_aliases(
    frame: Frame,
    formula: str | None,
    expression: str | None,
    scope: Scope,
    parameters: Collection[str] = (),
    taken: Collection[str] = (),
) -> Frame:
    """The frame, with an alias for each name in a formula or expression that means nothing else.

    No alias is for a column that is `taken`, or used under its own name. One that the frame has
    already stands, whatever constants the caller has defined since.
    """
    names = _names(formula, expression)
    lacking = [
        (name, called)
        for name, called in names
        if name.name not in frame.keys
        and name.name not in parameters
        and not any(head in frame.keys or head in frame.read for head in name.heads)
    ]
    if not lacking and not frame.aliases:
        return frame
    exact = {*taken, *(parts[0] for name, _ in names if (parts := name.split(frame.keys)))}
    wanted = []
    for name, called in lacking:
        near = near_columns(name.heads, frame.keys)
        head = next((head for head in name.heads if head in near), None)
        if head in frame.aliases or (head and not scope.reopened().defines(name, called=called)):
            wanted.append(head)
    return replace(frame, aliases=near_columns(wanted, frame.keys, exact))


@lru_cache(maxsize=256)
def _names(formula: str | None, expression: str | None) -> tuple[tuple[Name, bool], ...]:
    """The names in some texts that are not built in, and whether each is called."""
    roots = [*(parse_formula(formula) if formula is not None else ())]
    roots += [] if expression is None else [parse_expression(expression)]
    nodes = [node for root in filter(None, roots) for node in root.walk()]
    called = {node.function for node in nodes if isinstance(node, Call)}
    return tuple(
        (node, node in called)
        for node in nodes
        if isinstance(node, Name)
        and (node.quoted or node.name not in (FUNCTIONS if node in called else CONSTANTS))
    )
