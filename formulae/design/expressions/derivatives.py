"""The exact derivative of an expression in one column of the data, by the chain rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from formulae.design.expressions.evaluation import Expression, Read, Run, Transform
from formulae.design.expressions.functions import ARITHMETIC
from formulae.design.expressions.operators import Apply, Arithmetic
from formulae.design.expressions.program import columns_read
from formulae.formula.syntax import Chain, Unary, called_name
from formulae.numerics.arrays import Array
from formulae.numerics.nonlinear.curves import FLAT, SLOPES

_STEP = 2.0**-17  # near the cube root of the rounding error, as suits a central difference
_NEAREST = 1e-7  # the share of its spread within which a bare column counts as zero
_NUMPY_NAMES = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "**": "power",
    "abs": "absolute",
    "pmin": "minimum",
    "pmax": "maximum",
    "offset": "positive",
}


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The derivatives of some variables, by label, in a column that has these `places`.

    `spread` is the column's scale, and one that `is_bare` goes through no transform.
    """

    values: Mapping[str, Array]
    places: Array
    spread: float
    is_bare: bool = False

    @cached_property
    def step(self) -> Array:
        """Each row's step for a difference: a power of two, so that adding it is exact."""
        # A function of a positive column, such as its logarithm, may bend sharply near zero.
        is_positive = self.places > self.is_bare * _NEAREST * self.spread
        scale = np.where(is_positive, np.fmin(self.places, self.spread), self.spread)
        return np.asarray(np.ldexp(_STEP, np.frexp(scale)[1] - 1))


def exact_derivative(expression: Expression, run: Run, name: str) -> Array | None:
    """The derivative on each row of a run; None if a part has no rule, or the rules overflow."""
    try:
        with np.errstate(all="ignore"):
            found: Array = _derivative(expression, run, name)
    except NotImplementedError:
        return None
    return found if np.isfinite(found).all() else None


def _derivative(expression: Expression, run: Run, name: str) -> Any:
    """The derivative of an expression that reads the column."""
    if isinstance(expression, Read):
        return np.ones(len(run.frame))
    if any(name in columns_read([part]) for part in expression.keywords.values()):
        raise NotImplementedError
    inner = {
        place: _derivative(part, run, name)
        for place, part in enumerate(expression.arguments)
        if name in columns_read([part])
    }
    node = expression.node
    if isinstance(expression, Apply) and called_name(node) == "I":
        return inner[0]
    if isinstance(expression, Transform):
        if (rule := getattr(expression.learn(run), "derivative", None)) is None:
            raise NotImplementedError
        own = {place: expression.applied(partial(rule, place), run, None) for place in inner}
        return sum((own[place].T * inner[place].T).T for place in inner)
    if not isinstance(expression, Arithmetic) or expression.keywords:
        raise NotImplementedError
    operands = [part.numbers(run, None) for part in expression.arguments]
    if isinstance(node, Chain):
        return _along_chain(node.operators, operands, inner)
    if isinstance(node, Unary):
        function = {"+": "positive", "-": "negative"}.get(node.operator, "logical_not")
    else:
        function = (called_name(node) or "").rpartition(".")[2]
    return _chain_rule(function, expression.value(run, None), operands, inner)


def _along_chain(operators: tuple[str, ...], operands: list[Any], inner: dict[int, Any]) -> Any:
    """The derivative of operators that apply from left to right."""
    left = operands[0]
    slope = inner.get(0)
    for place, operator in enumerate(operators, 1):
        result = ARITHMETIC[operator](left, operands[place])
        if pair := {at: x for at, x in enumerate((slope, inner.get(place))) if x is not None}:
            slope = _chain_rule(operator, result, [left, operands[place]], pair)
        left = result
    return slope


def _chain_rule(function: str, result: Array, operands: list[Any], inner: dict[int, Any]) -> Any:
    """The derivative of a function's result, from those of some operands by their places."""
    function = _NUMPY_NAMES.get(function, function)
    if function in FLAT:
        return np.zeros(result.shape)
    if function not in SLOPES:
        raise NotImplementedError
    outer = {place: SLOPES[function][place](result, *operands) for place in inner}
    if function in ("minimum", "maximum"):  # at a kink, the mean of the two sides
        outer = {place: np.where(np.equal(*operands), 0.5, own) for place, own in outer.items()}
    return sum((outer[place] * inner[place] for place in inner), np.zeros(result.shape))
