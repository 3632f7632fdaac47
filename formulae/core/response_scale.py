"""The way back from a transformed response, such as `log(mpg)`, to its column's own scale.

A response is undone from the outside in, one monotone step at a time: `2 * sqrt(y + 1)` is halved,
squared and lessened by 1.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.polynomial import Polynomial

from formulae.design.expressions.binding import Binder
from formulae.design.expressions.program import columns_read
from formulae.design.frames.values import as_numbers, is_factor, take
from formulae.design.sample import Sample
from formulae.formula.syntax import Call, Chain, Literal, Name, Node, Unary, called_name
from formulae.numerics.arrays import Array
from formulae.numerics.glm.links import LINKS

_Number = Callable[[Node], float | None]


def _root(v: Array, p: float) -> Array:
    return np.copysign(np.abs(v) ** (1 / p), v)


def _root_slope(v: Array, p: float) -> Array:
    return np.abs(v) ** (1 / p - 1) / p


class _Inverse(NamedTuple):
    """What undoes a function with a parameter p, its slope, and the function's range."""

    undo: Callable[[Array, float], Array]
    slope: Callable[[Array, float], Array]
    low: float = -math.inf
    high: float = math.inf


_INVERSES = {
    "add": _Inverse(lambda v, p: v - p, lambda v, p: np.ones_like(v)),
    "multiply": _Inverse(lambda v, p: v / p, lambda v, p: np.full_like(v, 1 / p)),
    "power": _Inverse(_root, _root_slope, 0),
    "odd_power": _Inverse(_root, _root_slope),
    "log": _Inverse(lambda v, p: np.exp(v), lambda v, p: np.exp(v)),
    "log1p": _Inverse(lambda v, p: np.expm1(v), lambda v, p: np.exp(v)),
    "exp": _Inverse(lambda v, p: np.log(v), lambda v, p: 1 / v, 0),
    "arcsin": _Inverse(lambda v, p: np.sin(v), lambda v, p: np.cos(v), -math.pi / 2, math.pi / 2),
    "arcsinh": _Inverse(lambda v, p: np.sinh(v), lambda v, p: np.cosh(v)),
    "arctanh": _Inverse(lambda v, p: np.tanh(v), lambda v, p: np.cosh(v) ** -2),
    "logit": _Inverse(lambda v, p: scipy.special.expit(v), lambda v, p: LINKS["logit"].slope(v)),
    "probit": _Inverse(lambda v, p: scipy.special.ndtr(v), lambda v, p: LINKS["probit"].slope(v)),
    "freeman_tukey": _Inverse(lambda v, p: (v - 1 / v) ** 2 / 4, lambda v, p: (v - v**-3) / 2, 1),
}


class Invertible(NamedTuple):
    """One of the functions that can be undone, with its parameter."""

    function: str
    parameter: float = 0.0


# The steps of the functions of one argument, from the outside in.
_LOGS_AND_ROOTS = {
    "log": [Invertible("log")],
    "log2": [Invertible("multiply", 1 / math.log(2)), Invertible("log")],
    "log10": [Invertible("multiply", 1 / math.log(10)), Invertible("log")],
    "log1p": [Invertible("log1p")],
    "sqrt": [Invertible("power", 0.5)],
    "cbrt": [Invertible("odd_power", 1 / 3)],
    "arcsinh": [Invertible("arcsinh")],
}
_FUNCTIONS = _LOGS_AND_ROOTS | {
    **{name: [Invertible(name)] for name in ("exp", "arcsin", "arctanh", "logit", "probit")},
    **{f"a{name}": [Invertible(f"arc{name}")] for name in ("sin", "sinh", "tanh")},
    **{name: [Invertible("probit")] for name in ("qnorm", "ndtri", "ppf")},
    "qlogis": [Invertible("logit")],
    "square": [Invertible("power", 2)],
    "reciprocal": [Invertible("odd_power", -1)],
    "I": [],
}


@dataclass(frozen=True)
class ResponseScale:
    """A response that is one `column` after some `steps`, of which the outermost is the first."""

    column: str
    steps: tuple[Invertible, ...]

    @classmethod
    def of(cls, response: Node | None) -> "ResponseScale | None":
        """The transform of a response that is the logarithm or a root of a column plus a number."""
        if not isinstance(response, Call) or response.keywords or len(response.arguments) != 1:
            return None
        function = (called_name(response) or "").removeprefix("np.").removeprefix("numpy.")
        if (steps := _LOGS_AND_ROOTS.get(function)) is None:
            return None
        match response.arguments[0]:
            case Name(name=name):
                return cls(name, tuple(steps))
            case Chain(
                operators=("+",),
                operands=(Name(name=name), Literal(value=x)) | (Literal(value=x), Name(name=name)),
            ):
                return cls(name, (*steps, Invertible("add", float(x))))
        return None

    @classmethod
    def learn(cls, sample: Sample) -> "ResponseScale | None":
        """Any transform of one column that the steps undo, as its rows then confirm."""
        blueprint = sample.blueprint
        response = blueprint.program.response
        if response is None or len(columns := columns_read([response])) != 1:
            return None
        frame = sample.held_frame
        binder = Binder(blueprint.formula.text, frame, blueprint.scope)

        def number(node: Node) -> float | None:
            bound = binder.bind(node)
            return None if bound.is_column else float(bound.numbers(blueprint.run(frame), None))

        column = take(frame[columns[0]].value, sample.observations.kept)
        if is_factor(column):
            return None
        try:
            steps = tuple(_steps(response.node, number, blueprint.scope.learned))
        except (ValueError, TypeError):
            return None
        scale = cls(columns[0], steps)
        # A square forgets the sign, and a user's function may not be what its name suggests.
        values = as_numbers(column, columns[0])
        undone = scale.undo(sample.observations.rows.response)
        return scale if np.allclose(undone, values, 1e-6, 1e-6 * np.ptp(values)) else None

    def undo(self, values: Array) -> Array:
        """Values of the response, in the units of its column."""
        return reduce(_undo, self.steps, values)

    def through(self, columns: dict[str, Array]) -> dict[str, Array]:
        """An `estimate` with its `se`, `lower` and `upper`, in the units of the column."""
        estimate, se, *ends = (columns[name] for name in ("estimate", "se", "lower", "upper"))
        for step in self.steps:
            inverse = _INVERSES[step.function]
            if step.function == "odd_power" and step.parameter < 0:
                # An interval that crosses the pole is unbounded on the estimate's side.
                ends = [np.where(x * estimate <= 0, np.copysign(0, estimate), x) for x in ends]
            with np.errstate(all="ignore"):
                slope = inverse.slope(estimate.clip(inverse.low, inverse.high), step.parameter)
            se = se * np.abs(slope)
            estimate = _undo(estimate, step)
            ends = [_undo(end, step) for end in ends]
        return {
            "estimate": estimate,
            "se": se,
            "lower": np.minimum(*ends),
            "upper": np.maximum(*ends),
        }

    @property
    def ratios(self) -> "tuple[str, ResponseScale] | None":
        """What a difference stands for, if "ratios" or "odds ratios", and the way to them."""
        factor = 1.0
        for place, (function, parameter) in enumerate(self.steps):
            if function not in ("add", "multiply"):
                way = ResponseScale(
                    self.column, (Invertible("multiply", factor), Invertible("log"))
                )
                if function == "logit" or (function == "log" and _is_odds(self.steps[place + 1 :])):
                    return "odds ratios", way
                is_scaled = all(x.function == "multiply" for x in self.steps[place + 1 :])
                return ("ratios", way) if function == "log" and is_scaled else None
            factor *= parameter if function == "multiply" else 1
        return None


def _undo(values: Array, step: Invertible) -> Array:
    inverse = _INVERSES[step.function]
    with np.errstate(all="ignore"):
        return inverse.undo(np.clip(values, inverse.low, inverse.high), step.parameter)


def _is_odds(steps: tuple[Invertible, ...]) -> bool:
    """Whether some steps are `y / (c - y)`, which is `-1 + c / (c - y)`."""
    match steps:
        case (("add", -1), ("multiply", top), ("odd_power", -1), ("add", shift), ("multiply", _)):
            return top == shift
    return False


def _steps(node: Node, number: _Number, learned: dict[str, Any]) -> Iterator[Invertible]:
    """The steps of an expression in one column. A ValueError if it has any others."""
    function = (called_name(node) or "").rpartition(".")[2]
    match node:
        case Name():
            return
        case Call(arguments=(inner,)) if function in _FUNCTIONS:
            yield from _FUNCTIONS[function]
        case Call(arguments=(inner, *_)) if function in ("scale", "center", "standardize"):
            yield Invertible("multiply", 1 / learned[node.text].spread)
            yield Invertible("add", -learned[node.text].centre)
        case Call(arguments=(inner, exponent)) if (
            function == "boxcox" and (p := number(exponent)) is not None
        ):
            yield from (
                [Invertible("multiply", 1 / p), Invertible("add", -1), _power(p)]
                if p
                else [Invertible("log")]
            )
        case Call(arguments=(inner, exponent)) if function == "power" and (p := number(exponent)):
            yield _power(p)
        case Chain(operators=("**",), operands=(inner, exponent)) if p := number(exponent):
            yield _power(p)
        case Chain(operators=("**",), operands=(base, inner)) if p := number(base):
            yield from [Invertible("exp"), Invertible("multiply", math.log(p))]
        case Chain(operands=(Call(arguments=(inner,)), _)) if (
            node.text.replace("np.", "") == f"sqrt({inner.text}) + sqrt({inner.text} + 1)"
        ):
            yield Invertible("freeman_tukey")
        case Chain(operands=(Call(arguments=(inner,)), Chain(operands=(_, exponent)))) if (
            node.text.replace("np.", "").startswith(f"sign({inner.text}) * abs({inner.text}) ** ")
            and (p := number(exponent))
        ):
            yield Invertible("odd_power", p)
        case _:
            inner, steps = _arithmetic(node, number)
            yield from steps
    yield from _steps(inner, number, learned)


def _power(p: float) -> Invertible:
    return Invertible("odd_power" if p % 2 == 1 else "power", p)


def _arithmetic(node: Node, number: _Number) -> tuple[Node, list[Invertible]]:
    """The x and the steps of arithmetic that amounts to `(a x + b) / (c x + d)`."""
    inside: dict[str, Node] = {}

    def fraction(part: Node) -> tuple[Polynomial, Polynomial]:
        one = Polynomial([1])
        if (value := number(part)) is not None:
            return one * value, one
        if isinstance(part, Unary) and part.operator in "+-":
            top, bottom = fraction(part.operand)
            return -top if part.operator == "-" else top, bottom
        if not (isinstance(part, Chain) and set(part.operators) <= set("+-*/")):
            inside[part.text] = part
            return Polynomial([0, 1]), one
        top, bottom = fraction(part.operands[0])
        for operator, (over, under) in zip(
            part.operators, map(fraction, part.operands[1:]), strict=True
        ):
            sums = {"+": top * under + over * bottom, "-": top * under - over * bottom}
            top = (sums | {"*": top * over, "/": top * under})[operator]
            bottom *= over if operator == "/" else under
        return top, bottom

    top, bottom = fraction(node)
    if len(inside) != 1 or node.text in inside or max(top.degree(), bottom.degree()) > 1:
        raise ValueError(f"`{node.text}` cannot be undone.")
    (inner,) = inside.values()
    b, a, *_ = map(float, [*top.coef, 0])
    d, c, *_ = map(float, [*bottom.coef, 0])
    steps = (
        [Invertible("add", b / d), Invertible("multiply", a / d)]
        if c == 0
        else [
            *(
                Invertible("add", a / c),
                Invertible("multiply", b - a * d / c),
                Invertible("odd_power", -1),
            ),
            *(Invertible("add", d), Invertible("multiply", c)),
        ]
    )
    return inner, [step for step in steps if step not in (("add", 0), ("multiply", 1))]
