"""A formula's expressions, bound and ready to run on a frame."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from formulae.design.expressions.binding import Binder
from formulae.design.expressions.evaluation import Expression, Read, Run
from formulae.design.expressions.foreign import Method
from formulae.design.expressions.operators import Categorise, Combination
from formulae.design.expressions.scope import Scope
from formulae.design.frames.values import any_of, extent
from formulae.design.terms.variables import Encoded
from formulae.errors import DataError, FormulaError
from formulae.formula.parser import parse_expression
from formulae.formula.terms import Formula, Part
from formulae.numerics.arrays import Array, BoolArray, IntArray

GIVEN_WEIGHTS = "(weights)"  # the hidden column of weights that were given as an array
_LARGEST = 1e140  # beyond this, or below its inverse, squares leave float64's range


@dataclass(frozen=True, eq=False)
class Program:
    """Everything that a model evaluates on its rows.

    `parts` holds the variables and groups of the formula's parts, but for those of the
    `instruments`, which a prediction does not need.
    """

    response: Expression | None
    variables: dict[str, Expression]
    offsets: tuple[Expression, ...]
    weights: Expression | None
    parts: dict[str, Expression]
    instruments: dict[str, Expression]

    @classmethod
    def bind(
        cls,
        formula: Formula,
        weights: str | None,
        columns: Container[str],
        scope: Scope,
        hint: Callable[[str], str] = lambda _: "",
    ) -> "Program":
        """Resolve the names of a formula, and of the text of its weights."""
        binder = Binder(formula.text, columns, scope, hint)
        parts: dict[str, Expression] = {}
        instruments: dict[str, Expression] = {}
        for part in formula.parts:
            bound = _bind_part(part, Binder(part.formula.text, columns, scope, hint))
            (instruments if part.kind == "instruments" else parts).update(bound)
        return cls(
            None if formula.response is None else binder.column(formula.response),
            {node.text: binder.column(node) for node in formula.variables},
            tuple(binder.column(node) for node in formula.offsets),
            None
            if weights is None
            else Binder(weights, columns, scope, hint).column(parse_expression(weights)),
            parts,
            instruments,
        )

    @property
    def predictors(self) -> tuple[Expression, ...]:
        """What a prediction needs."""
        return *self.variables.values(), *self.offsets, *self.parts.values()

    @cached_property
    def encoded(self) -> dict[str, Expression]:
        """The response and the variables, those of the parts too, by label."""
        response = {} if self.response is None else {self.response.node.text: self.response}
        return response | self.variables | self.parts | self.instruments

    @cached_property
    def everything(self) -> tuple[Expression, ...]:
        """What a fit needs."""
        needed = self.response, *self.predictors, *self.instruments.values(), self.weights
        return tuple(filter(None, needed))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that a fit reads."""
        return tuple(columns_read(self.everything))

    @cached_property
    def sources(self) -> dict[str, Expression]:
        """The columns, and the calls with gaps of their own, that can make a row missing."""
        return _sources_of(self.everything)

    @cached_property
    def required(self) -> dict[str, Expression]:
        """The sources that even a model which keeps missing predictors cannot do without."""
        parts = (self.parts | self.instruments).values()
        return _sources_of(filter(None, (self.response, *self.offsets, *parts, self.weights)))

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """The columns that the variables read, other than through `C()`."""
        return tuple(
            dict.fromkeys(x for whole in self.variables.values() for x in _measured(whole))
        )

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        """For each column, the labels of a prediction's variables that read it, but for groups."""
        found: dict[str, list[str]] = {}
        for label, expression in (self.variables | self.parts).items():
            for name in () if isinstance(expression, Combination) else columns_read([expression]):
                found.setdefault(name, []).append(label)
        return found

    def offset(self, run: Run, rows: IntArray | None) -> Array | None:
        """The sum of the offsets."""
        parts = [vector(offset, run, rows) for offset in self.offsets]
        return np.sum(parts, axis=0) if parts else None


def _bind_part(part: Part, binder: Binder) -> dict[str, Expression]:
    bound = [binder.column(node) for node in part.formula.variables]
    if part.groups is not None:
        factors = tuple(map(binder.column, part.groups.variables))
        bound.append(Combination(part.node, binder.source, True, arguments=factors))
    return dict(zip(part.labels, bound, strict=True))


@lru_cache(maxsize=32)
def self_contained(
    formula: Formula, weights: str | None, columns: tuple[str, ...]
) -> Program | None:
    """The program that many fits can share, if it needs no function or constant of the user's."""
    try:
        return Program.bind(formula, weights, frozenset(columns), Scope())
    except FormulaError:
        return None


def missing_rows(expressions: Iterable[Expression], run: Run) -> BoolArray | None:
    """The rows where any of some expressions is missing."""
    return any_of(*[expression.missing(run) for expression in expressions])


def columns_read(expressions: Iterable[Expression]) -> list[str]:
    """The names of the columns that some expressions read."""
    parts = (part for expression in expressions for part in expression.walk())
    return list(dict.fromkeys(part.function for part in parts if isinstance(part, Read)))


def _sources_of(expressions: Iterable[Expression]) -> dict[str, Expression]:
    return {x.node.text: x for whole in expressions for x in _sources(whole)}


def _sources(expression: Expression) -> list[Expression]:
    if isinstance(expression, Read | Method):
        return [expression]
    parts = expression.inputs if expression.is_column else ()
    return [source for part in parts for source in _sources(part)]


def _measured(expression: Expression) -> list[str]:
    if isinstance(expression, Read):
        return [expression.function]
    if not expression.is_column or isinstance(expression, Categorise):
        return []
    return [name for part in expression.inputs for name in _measured(part)]


def vector(expression: Expression, run: Run, rows: IntArray | None) -> Array:
    """The value of an expression that must be one finite number a row."""
    numbers: Array = expression.numbers(run, rows) if run.count(rows) else np.zeros(0)
    if numbers.ndim != 1:
        raise DataError(f"`{expression.node.text}` must be one column.")
    run.check_finite(numbers, rows, expression.node.text)
    return numbers


def weights_of(expression: Expression, run: Run, rows: IntArray | None) -> Array:
    """The value of an expression that gives weights."""
    weights = vector(expression, run, rows)
    if weights.min(initial=0) < 0:
        place = int(weights.argmin())
        row = run.frame.label(place if rows is None else rows[place])
        raise DataError(f"Weights cannot be negative, but row {row} has {weights[place]:g}.")
    return weights


def checked_extent(
    expression: Expression, values: Encoded, run: Run, rows: IntArray | None
) -> tuple[float, float]:
    """The least and greatest of a numeric variable's values, which must be fit to square."""
    whole_column = isinstance(expression, Read) and rows is None
    low, high = expression.column(run).extent if whole_column else extent(values)  # type: ignore[attr-defined]
    size = max(-low, high)
    if len(values) and not (size == 0 or 1 / _LARGEST < size < _LARGEST):
        run.check_finite(values, rows, expression.node.text)
        raise DataError(f"`{expression.node.text}` has values of size {size:.3g}. Rescale it.")
    return low, high
