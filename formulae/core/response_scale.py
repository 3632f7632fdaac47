"""The way back from a transformed response, such as `log(mpg)`, to its column's own scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from formulae.formula.syntax import Call, Chain, Literal, Name, Node, called_name
from formulae.numerics.arrays import Array

# Each increases, so the ends of an interval stay in order.
_INVERSES: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: np.power(10.0, values),
    "log1p": np.expm1,
    "sqrt": lambda values: np.square(np.maximum(values, 0)),
    "cbrt": lambda values: np.power(values, 3),
    "arcsinh": np.sinh,
}
_SLOPES: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log2": lambda values: np.log(2) * np.exp2(values),
    "log10": lambda values: np.log(10) * np.power(10.0, values),
    "log1p": np.exp,
    "sqrt": lambda values: 2 * np.maximum(values, 0),
    "cbrt": lambda values: 3 * np.square(values),
    "arcsinh": np.cosh,
}


@dataclass(frozen=True)
class ResponseScale:
    """A response that is the `function` of one `column`, plus any `shift`."""

    function: str
    column: str
    shift: float = 0.0

    @classmethod
    def of(cls, response: Node | None) -> "ResponseScale | None":
        """The transform of a response, if it has one that can be undone."""
        if not isinstance(response, Call) or response.keywords or len(response.arguments) != 1:
            return None
        function = called_name(response) or ""
        (argument,) = response.arguments
        function = function.removeprefix("np.").removeprefix("numpy.")
        if function in _INVERSES and isinstance(argument, Name):
            return cls(function, argument.name)
        if function in _INVERSES and isinstance(argument, Chain) and argument.operators == ("+",):
            match argument.operands:
                case (Name(name=name), Literal(value=x)) | (Literal(value=x), Name(name=name)):
                    return cls(function, name, float(x))
        return None

    def undo(self, values: Array) -> Array:
        """Values of the response, in the units of its column."""
        return _INVERSES[self.function](values) - self.shift

    def slope(self, values: Array) -> Array:
        """The derivative of `undo`."""
        return _SLOPES[self.function](values)
