"""A right-hand side that is arithmetic on parameters and columns, rather than a list of terms.

Each largest part that has no parameter, such as `log(dose)` in `a + b * log(dose) ** c`, is an
ordinary variable, so the rules for missing rows, transforms and prediction hold for it. What lies
above those parts becomes the steps of a `Curve`.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from formulae.arguments import check_choice
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.binding import Binder
from formulae.design.expressions.evaluation import Run
from formulae.design.expressions.program import Program
from formulae.design.expressions.scope import ABSENT, Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.text import not_a_number
from formulae.design.learning import Recipe
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.design.terms.variables import Variable
from formulae.errors import FormulaError
from formulae.formula.parser import parse_formula
from formulae.formula.syntax import (
    Bars,
    Call,
    Chain,
    Dot,
    Index,
    Literal,
    Name,
    Node,
    Unary,
    has_bar,
)
from formulae.formula.terms import Formula, Term
from formulae.messages import listing, suggestion
from formulae.numerics.nonlinear.curves import Curve, Operation

_OPERATORS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "**": "power",
    "//": "floor_divide",
    "%/%": "floor_divide",
    "%": "remainder",
    "%%": "remainder",
    "&": "logical_and",
    "|": "logical_or",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
}
_PREFIXES = {"+": "positive", "-": "negative", "!": "logical_not", "~": "logical_not"}
_SYNONYMS = {"I": "positive", "pmin": "minimum", "pmax": "maximum", "ifelse": "where"}


@dataclass(frozen=True, eq=False)
class CurveRecipe(Recipe):
    """A recipe whose right-hand side is an expression in these `parameters`."""

    parameters: tuple[str, ...] = ()

    allows_infinite = True

    def read(self, frame: Frame) -> tuple[Formula, Program, Scope]:
        """The formula whose terms are the parts without a parameter."""
        check_choice("missing", self.missing, ("drop", "raise"))
        response, right = parse_formula(self.formula)
        _refuse_parts(self.formula, right, self.parameters)
        scope = self.scope.reopened()

        def hint(name: str) -> str:
            near = suggestion(name, self.parameters) or frame.hint(name)
            return f"If `{name}` is a parameter, give it a value in start=. {near}"

        binder = Binder(self.formula, frame, scope, hint)
        parts = [x for x in _fixed_parts(right, self.parameters) if binder.bind(x).is_column]
        if unused := [name for name in self.parameters if name not in names_in(right)]:
            raise FormulaError(f"start= names {listing(unused)}, which the right-hand side lacks.")
        for node in right.walk():
            if isinstance(node, Call) and not names_in(node).isdisjoint(self.parameters):
                _function_step(node, self.formula, scope)
        for node in parts:
            if response is not None and node.text == response.text:
                problem = f"`{node.text}` is the response, so it cannot be on the right too."
                raise FormulaError.at(self.formula, node.span, problem)
        terms = tuple(dict.fromkeys(Term.of([node]) for node in parts))
        formula = Formula(self.formula, response, False, terms)
        return formula, Program.bind(formula, self.weights, frame, scope, frame.hint), scope


def _refuse_parts(text: str, right: Node, parameters: Collection[str]) -> None:
    """Refuse a bar that is no logical or: one outside brackets, or as in `(1 | g)` or `(a | g)`."""
    for node in right.walk():
        left = node.children[0] if has_bar(node) else None
        is_random = isinstance(left, Literal) or (left is not None and left.text in parameters)
        if is_random or isinstance(node, Bars):
            raise FormulaError.at(
                text,
                node.span if is_random else (node.children[0].span[1], node.span[1]),
                "A curve takes no absorbed factors, instruments or random terms.",
                "For a parameter with a value for each level, write a[C(g)]. For `or`, I(a | b).",
            )


def names_in(node: Node) -> set[str]:
    """The names that a node uses as values."""
    return {part.name for part in node.walk() if isinstance(part, Name)}


def _fixed_parts(node: Node, parameters: Collection[str]) -> Iterator[Node]:
    if names_in(node).isdisjoint(parameters):
        yield node
        return
    for child in node.arguments if isinstance(node, Call) else node.children:
        yield from _fixed_parts(child, parameters)


def _function_step(call: Call, source: str, scope: Scope) -> Operation:
    """The step, as yet without inputs, of a call that has a parameter among its arguments."""
    function = call.function
    if isinstance(function, Name) and not call.keywords:
        bare = function.name.removeprefix("np.").removeprefix("numpy.")
        found: Any = vars(np).get(_SYNONYMS.get(bare, bare))
        is_elementwise = isinstance(found, np.ufunc) and found.nout == 1 and not found.signature
        if function.name not in scope.functions and (is_elementwise or found is np.where):
            if len(call.arguments) != (count := getattr(found, "nin", 3)):
                problem = f"`{function.name}` takes {count} argument{'s' * (count > 1)}."
                raise FormulaError.at(source, call.span, problem)
            return Operation("numpy", found.__name__)
        if scope.function(function) is not ABSENT and found is None:
            return Operation("user", function.name)
    raise FormulaError.at(
        source,
        call.span,
        f"`{call.text}` has a parameter, so it must call a function that goes row by row.",
        "Use numpy's, such as exp and maximum, or your own in functions=, without keywords.",
    )


@dataclass(eq=False)
class Translation:
    """The `steps` of a sample's right-hand side.

    `levels` holds each parameter's levels if it is indexed by a factor, as in `top[group]`.
    """

    sample: Sample
    levels: Mapping[str, tuple[object, ...] | None]
    steps: list[Operation] = field(default_factory=list)

    @classmethod
    def of(cls, sample: Sample, parameters: Collection[str]) -> "Translation":
        """Translate a sample that was learned from a `CurveRecipe`."""
        formula = sample.blueprint.formula
        variables = sample.blueprint.variables
        right = parse_formula(formula.text)[1]
        levels: dict[str, tuple[object, ...] | None] = dict.fromkeys(parameters)
        for node in right.walk():
            if isinstance(node, Index) and isinstance(node.owner, Name):
                name = node.owner.name
                own = variables.get(node.index.text, Variable("")).levels
                if name in levels and (own is None or levels[name] not in (None, own)):
                    problem = f"The parameter `{name}` can be indexed only by one factor."
                    raise formula.error(node, problem, f"Write {name}[C(column)].")
                levels |= {name: own} if name in levels else {}
        translation = cls(sample, levels)
        translation.add(right)
        return translation

    def add(self, node: Node) -> int:
        """Add the steps of a node, and give the place of the last."""
        blueprint = self.sample.blueprint
        if names_in(node).isdisjoint(self.levels):
            return self._push(self._fixed(node))
        match node:
            case Name(name=name) if self.levels[name] is None:
                return self._push(Operation("parameter", self._position(name)))
            case Index(owner=Name(name=name)) if name in self.levels:
                codes = self._push(Operation("column", f"[{node.index.text}]"))
                return self._push(Operation("parameter", self._position(name), (codes,)))
            case Unary():
                inputs = (self.add(node.operand),)
                return self._push(Operation("numpy", _PREFIXES[node.operator], inputs))
            case Chain() if _is_arithmetic(node):
                place = self.add(node.operands[0])
                for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                    pair = (place, self.add(operand))
                    place = self._push(Operation("numpy", _OPERATORS[operator], pair))
                return place
            case Call():
                step = _function_step(node, blueprint.formula.text, blueprint.scope)
                return self._push(step._replace(inputs=tuple(map(self.add, node.arguments))))
        raise blueprint.formula.error(
            node,
            f"`{node.text}` is not arithmetic that nls knows for a parameter.",
            "Multiply with *, join comparisons with &, and index a parameter always or never.",
        )

    def _push(self, step: Operation) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _position(self, name: str) -> int:
        earlier = list(self.levels.values())[: list(self.levels).index(name)]
        return sum(1 if levels is None else len(levels) for levels in earlier)

    def _fixed(self, node: Node) -> Operation:
        """A variable, or the value of a constant or a statistic."""
        blueprint = self.sample.blueprint
        frame = self.sample.held_frame
        if (variable := blueprint.variables.get(node.text)) is not None:
            if variable.levels is not None and not _is_boolean(variable):
                cause = not_a_number(node.text, variable.levels, declared=True)
                fix = f"For a parameter with a value for each level, write name[{node.text}]."
                raise blueprint.formula.error(node, str(cause), fix)
            if variable.width is None:
                return Operation("column", node.text)
        else:
            run = Run(frame, dict(blueprint.scope.learned), set(), self.sample.kept)
            value = (
                Binder(blueprint.formula.text, frame, blueprint.scope).bind(node).value(run, None)
            )
            if isinstance(value, int | float | np.number):
                return Operation("constant", float(value))
        raise blueprint.formula.error(node, f"`{node.text}` must be one number, or one a row.")


def _is_arithmetic(chain: Chain) -> bool:
    """`a < x < b` is not: read from the left, it would compare a truth with b."""
    is_comparison = chain.operators[0][0] in "<>=!"
    known = set(chain.operators) <= set(_OPERATORS)
    return known and not (is_comparison and len(chain.operators) > 1)


def _is_boolean(variable: Variable) -> bool:
    return all(isinstance(level, bool) for level in variable.levels or [None])


def curve_on(
    steps: tuple[Operation, ...], blueprint: Blueprint, observations: Observations
) -> Curve:
    """Steps on some rows. A factor's codes are the column `[label]`."""
    columns = {}
    for label, variable in blueprint.variables.items():
        values = observations.values[label]
        columns[label if variable.levels is None else f"[{label}]"] = values
        if _is_boolean(variable):
            columns[label] = np.array(variable.levels, float)[values]
    return Curve(steps, columns, observations.rows.n_rows, blueprint.scope.functions)


def updated(old: str, change: str) -> str:
    """The text of a formula in which each side's `.` is that side of an old one."""
    sides = []
    for before, new in zip(parse_formula(old), parse_formula(change), strict=True):
        assert before is not None
        sides.append(before.text if new is None else _with_dot_as(before, new).text)
    return " ~ ".join(sides)


def _with_dot_as(before: Node, node: Node) -> Node:
    match node:
        case Dot():
            return before
        case Chain():
            return replace(node, operands=tuple(_with_dot_as(before, x) for x in node.operands))
        case Call():
            return replace(node, arguments=tuple(_with_dot_as(before, x) for x in node.arguments))
        case Unary():
            return replace(node, operand=_with_dot_as(before, node.operand))
    return node
