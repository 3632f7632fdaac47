"""A nonlinear function of parameters and columns, with its exact derivatives.

The function is a list of steps, each using the results of earlier ones. `a * exp(b * x)` is

    0: a    1: b    2: x    3: multiply(1, 2)    4: exp(3)    5: multiply(0, 4)

Going forward gives the values. Going back, the chain rule gives the derivative with respect to
every step, and so to every parameter at once (reverse-mode differentiation).
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import scipy

from formulae.numerics.arrays import Array, Selection
from formulae.numerics.data.design import BLOCK_ROWS
from formulae.numerics.differences import derivative

_ONE = np.float64(1)  # known by identity, to spare multiplying whole columns by it

# For each argument of a function, its derivative given the result f and the arguments.
SLOPES: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (lambda f, a, b: _ONE, lambda f, a, b: _ONE),
    "subtract": (lambda f, a, b: _ONE, lambda f, a, b: -1.0),
    "multiply": (lambda f, a, b: b, lambda f, a, b: a),
    "divide": (lambda f, a, b: 1 / b, lambda f, a, b: -f / b),
    "power": (lambda f, a, b: b * a ** (b - 1), lambda f, a, b: scipy.special.xlogy(f, a)),
    "negative": (lambda f, a: -1.0,),
    "positive": (lambda f, a: 1.0,),
    "square": (lambda f, a: 2 * a,),
    "sqrt": (lambda f, a: 0.5 / f,),
    "cbrt": (lambda f, a: f / (3 * a),),
    "exp": (lambda f, a: f,),
    "expm1": (lambda f, a: np.exp(a),),
    "log": (lambda f, a: 1 / a,),
    "log2": (lambda f, a: 1 / (a * np.log(2)),),
    "log10": (lambda f, a: 1 / (a * np.log(10)),),
    "log1p": (lambda f, a: 1 / (1 + a),),
    "sin": (lambda f, a: np.cos(a),),
    "cos": (lambda f, a: -np.sin(a),),
    "tan": (lambda f, a: 1 + f**2,),
    "arcsin": (lambda f, a: (1 - a**2) ** -0.5,),
    "arccos": (lambda f, a: -((1 - a**2) ** -0.5),),
    "arctan": (lambda f, a: 1 / (1 + a**2),),
    "sinh": (lambda f, a: np.cosh(a),),
    "cosh": (lambda f, a: np.sinh(a),),
    "tanh": (lambda f, a: np.cosh(a) ** -2,),
    "absolute": (lambda f, a: np.sign(a),),
    "maximum": (lambda f, a, b: 1.0 * (a >= b), lambda f, a, b: 1.0 * (a < b)),
    "minimum": (lambda f, a, b: 1.0 * (a <= b), lambda f, a, b: 1.0 * (a > b)),
    "where": (lambda *_: 0.0, lambda f, c, a, b: 1.0 * (c != 0), lambda f, c, a, b: 1.0 * (c == 0)),
}
# Functions that are constant between jumps.
FLAT = frozenset(
    {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "sign", "floor"}
    | {"ceil", "floor_divide", "logical_and", "logical_or", "logical_not"}
)
_PERIODIC = frozenset({"sin", "cos", "tan", "remainder", "fmod"})


class Operation(NamedTuple):
    """One operation, whose `inputs` are the places of earlier steps.

    `what` is a constant's value, a column's label, a parameter's position, or the name of one of
    numpy's functions or the user's. A parameter with an input has a value for each of its codes.
    """

    kind: Literal["constant", "column", "parameter", "numpy", "user"]
    what: Any
    inputs: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Curve:
    """Steps together with the rows that they run on, and the user's functions."""

    steps: tuple[Operation, ...]
    columns: Mapping[str, Any]
    n_rows: int
    functions: Mapping[str, Callable[..., Any]]
    _latest: dict[bytes, list[Any]] = field(default_factory=dict, init=False)

    @property
    def is_exact(self) -> bool:
        """Whether no derivative is a finite difference."""
        return all(_has_rule(step) for step in self.steps if step.kind in ("numpy", "user"))

    @property
    def may_be_periodic(self) -> bool:
        """Whether the curve calls a periodic function, or one of the user's."""
        calls = (step for step in self.steps if step.kind in ("numpy", "user"))
        return any(step.kind == "user" or step.what in _PERIODIC for step in calls)

    def take(self, rows: Selection) -> Self:
        """The curve on some of its rows."""
        columns = {label: column[rows] for label, column in self.columns.items()}
        count = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return replace(self, columns=columns, n_rows=count)

    @np.errstate(all="ignore")
    def values(self, theta: Array) -> Array:
        """The value on each row; not finite where the function is undefined."""
        out = np.empty(self.n_rows)
        for rows, block in self._blocks():
            out[rows] = block._forward(theta)[-1]
        return out

    @np.errstate(all="ignore")
    def linearised(self, theta: Array) -> tuple[Array, Array]:
        """The values, and the Jacobian with a row for each parameter."""
        values = np.empty(self.n_rows)
        jacobian = np.zeros((len(theta), self.n_rows))
        for rows, block in self._blocks():
            results = block._forward(theta)
            values[rows] = results[-1]
            block._backward(results, jacobian[:, rows])
            block._repair(theta, jacobian[:, rows])
        return values, jacobian

    def _blocks(self) -> Iterable[tuple[slice, Self]]:
        if self.n_rows <= BLOCK_ROWS:
            return [(slice(None), self)]
        parts = (slice(start, start + BLOCK_ROWS) for start in range(0, self.n_rows, BLOCK_ROWS))
        return ((rows, self.take(rows)) for rows in parts)

    def _function(self, step: Operation) -> Any:
        if step.kind != "numpy":
            return self.functions[step.what]
        function = vars(np)[step.what]
        if not (isinstance(function, np.ufunc) or function is np.where):  # steps may be a file's
            raise ValueError(f"`{step.what}` is not one of numpy's elementwise functions.")
        return function

    @cached_property
    def _calls(self) -> list[Any]:
        """Each step's function, if it has one."""
        return [self._function(x) if x.kind in ("numpy", "user") else None for x in self.steps]

    def _forward(self, theta: Array) -> list[Any]:
        """Each step's result. A search asks for slopes where it has just asked for values."""
        if (key := theta.tobytes()) in self._latest:
            return self._latest[key]
        results: list[Any] = []
        for (kind, what, inputs), function in zip(self.steps, self._calls, strict=True):
            if function is not None:
                results.append(np.asarray(function(*map(results.__getitem__, inputs)), float)[()])
            elif kind == "parameter":
                results.append(theta[what:][results[inputs[0]]] if inputs else theta[what])
            else:
                results.append(self.columns[what] if kind == "column" else np.float64(what))
        self._latest.clear()
        self._latest[key] = results
        return results

    def _backward(self, results: list[Any], jacobian: Array) -> None:
        """The steps form a tree, so each has one outer derivative, set before it is reached."""
        outer: dict[int, Any] = {len(self.steps) - 1: _ONE}
        for place, step in reversed(list(enumerate(self.steps))):
            if place not in outer:
                continue
            slope = outer.pop(place)
            if step.kind == "parameter" and step.inputs:
                jacobian[step.what :][results[step.inputs[0]], np.arange(self.n_rows)] += slope
            elif step.kind == "parameter":
                jacobian[step.what] += slope
            elif step.kind == "user" or step.what not in FLAT:
                arguments = [results[inner] for inner in step.inputs]
                for which, inner in enumerate(step.inputs):
                    if self.steps[inner].kind not in ("column", "constant"):
                        own = self._slope(step, which, results[place], arguments)
                        outer[inner] = (
                            slope if own is _ONE else own if slope is _ONE else slope * own
                        )

    def _slope(self, step: Operation, which: int, result: Any, arguments: list[Any]) -> Any:
        if _has_rule(step):
            return SLOPES[step.what][which](result, *arguments)
        function = self._function(step)
        before = arguments[:which]
        after = arguments[which + 1 :]
        return derivative(lambda at: function(*before, at, *after), arguments[which], result)

    def _repair(self, theta: Array, jacobian: Array) -> None:
        """Take differences where the chain rule met 0 × ∞, as in `sqrt(b * x)` at x = 0."""
        if np.isfinite(jacobian.sum()):
            return
        for j, row in enumerate(jacobian):
            if len(broken := np.flatnonzero(~np.isfinite(row))):
                moved = partial(self.take(broken)._values_with, theta, j)
                row[broken] = derivative(moved, theta[j], moved(theta[j]))

    def _values_with(self, theta: Array, position: int, value: float) -> Any:
        return self._forward(np.where(np.arange(len(theta)) == position, value, theta))[-1]


def _has_rule(step: Operation) -> bool:
    return step.kind == "numpy" and (step.what in SLOPES or step.what in FLAT)
