"""Expressions whose names have been resolved, and how they are evaluated on a frame.

Each answers two questions. `missing` asks which rows of the frame it has no value for; a model
keeps the rows on which nothing is missing. `value` then computes it on such rows, learning any
statistic or transform from the kept rows alone.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from formulae.design.frames.distribution import Distribution
from formulae.design.frames.frame import Frame
from formulae.design.frames.matching import is_short_float
from formulae.design.frames.times import on_one_clock
from formulae.design.frames.values import (
    DataColumn,
    Value,
    any_of,
    as_factor,
    as_numbers,
    is_factor,
    is_float,
    take,
)
from formulae.errors import DataError, FormulaError
from formulae.formula.syntax import Node
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray


@dataclass(eq=False)
class Run:
    """One evaluation on one frame. `kept` are the positions of the rows to learn from.

    `learned` holds each statistic and transform by its text, and `row_bound` the calls whose
    value for a row depends on other rows.
    """

    frame: Frame
    learned: dict[str, Any]
    row_bound: set[str]
    kept: IntArray | None = None
    results: dict[str, DataColumn] = field(default_factory=dict)

    def count(self, rows: IntArray | None) -> int:
        """The number of rows in a selection."""
        return len(self.frame if rows is None else rows)

    def training_rows(self, missing: BoolArray | None) -> IntArray | None:
        """The kept rows, less those where something is missing."""
        if missing is None or self.kept is None:
            return self.kept if missing is None else present(missing)
        return self.kept[~missing[self.kept]]

    def check_defined(self, value: Value, rows: IntArray | None, label: str) -> None:
        """Refuse a NaN that arithmetic has made, before it passes for false or for missing."""
        if is_float(value) and np.isnan(value).any():
            self.check_finite(np.where(np.isnan(value), value, 0), rows, label)

    def check_finite(self, values: Array, rows: IntArray | None, label: str) -> None:
        """Refuse an infinity, or a NaN that arithmetic has made."""
        if np.isfinite(values).all():
            return
        place = np.argwhere(~np.isfinite(values))[0]
        row = self.frame.label(place[0] if rows is None else rows[place[0]])
        what = "not a number" if np.isnan(values[tuple(place)]) else "infinite"
        raise DataError(
            f"`{label}` is {what} in row {row}. Mend or drop such rows, or use a transform that "
            "is defined on them."
        )


def present(missing: BoolArray | None) -> IntArray | None:
    """The positions of the rows that are not missing; None for all."""
    return None if missing is None else np.flatnonzero(~missing)


@dataclass(frozen=True, eq=False)
class Expression:
    """A node of the `source` text, resolved. `is_column` says that it has a value for each row."""

    node: Node
    source: str
    is_column: bool
    function: Any = None
    arguments: tuple["Expression", ...] = ()
    keywords: dict[str, "Expression"] = field(default_factory=dict)

    @property
    def inputs(self) -> tuple["Expression", ...]:
        """The arguments, by position or keyword."""
        return *self.arguments, *self.keywords.values()

    def walk(self) -> Iterator["Expression"]:
        """The expressions inside this one, then itself."""
        for part in self.inputs:
            yield from part.walk()
        yield self

    def missing(self, run: Run) -> BoolArray | None:
        """The rows without a value: by default, those where an input has none."""
        return any_of(*[part.missing(run) for part in self.inputs])

    def present_among(
        self, run: Run, rows: IntArray | None
    ) -> tuple[IntArray | None, BoolArray | None]:
        """Those of some rows that have a value, and a mask of the others (None for no row)."""
        missing = self.missing(run)
        gaps = None if missing is None else any_of(take(missing, rows))
        if gaps is None:
            return rows, None
        return present(gaps) if rows is None else rows[~gaps], gaps

    def value(self, run: Run, rows: IntArray | None) -> Value:
        """The value on some rows, none of them missing."""
        raise NotImplementedError

    def numbers(self, run: Run, rows: IntArray | None) -> Any:
        """The value in float64."""
        return as_numbers(self.value(run, rows), self.node.text)

    def operands(self, run: Run, rows: IntArray | None) -> dict["Expression", Value]:
        """The value of each input, with their times on one clock."""
        values = [part.value(run, rows) for part in self.inputs]
        try:
            return dict(zip(self.inputs, on_one_clock(values), strict=True))
        except ValueError as error:
            raise self.failure(str(error)) from error

    def precision(self, run: Run, values: Iterable[Value]) -> "np.dtype[Any] | None":
        """The short float type to compare in: an operand's, or that of every column read.

        Stored as float32, 0.4 is above the float64 0.4, but equals it once both are float32.
        """
        short = [value for value in values if is_short_float(value)]
        if not short:
            reads = (x.function for x in self.walk() if isinstance(x, Read))
            short = [run.frame[name].value for name in reads if name in run.frame]
        if not short or not all(map(is_short_float, short)):
            return None
        return np.dtype(f"f{min(value.itemsize for value in short)}")

    def failure(self, reason: str) -> FormulaError:
        """The error that blames this node."""
        problem = f"`{self.node.text}` cannot be evaluated: {reason}."
        return FormulaError.at(self.source, self.node.span, problem)

    def call(self, function: Callable[..., Any], get: Callable[["Expression"], Any]) -> Any:
        """Call a function on what `get` makes of each input, blaming this node for a failure."""
        try:
            keywords = {key: get(part) for key, part in self.keywords.items()}
            return function(*[get(part) for part in self.arguments], **keywords)
        except (FormulaError, DataError):
            raise
        except Exception as error:
            reason = _misnamed_option(function, self.keywords) or str(error).rstrip(".")
            # Python names the method that got the wrong arguments, which the user never wrote.
            raise self.failure(re.sub(r"^[\w.<>]+\(\) ", "it ", reason)) from error


def _misnamed_option(function: Callable[..., Any], given: Iterable[str]) -> str | None:
    """What is wrong, if a function was given a keyword that it does not take."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    parameters = list(inspect.signature(function).parameters.values())
    known = [option.name for option in parameters if option.kind is not option.VAR_POSITIONAL]
    unknown = [name for name in given if name not in known]
    if not unknown or any(option.kind is option.VAR_KEYWORD for option in parameters):
        return None
    options = listing(f"{name}=" for name in known if name != "x") or "none"
    return f"it has no option `{unknown[0]}`; it takes {options}"


class Constant(Expression):
    """A literal, a value from the caller's scope or a frozen statistic, held as `function`."""

    def value(self, run: Run, rows: IntArray | None) -> Value:
        return self.function


class Read(Expression):
    """The column named by `function`."""

    def column(self, run: Run) -> DataColumn:
        """The whole column."""
        if self.function not in run.frame:
            hint = run.frame.hint(self.function)
            raise DataError(f"The model needs a column `{self.function}`. {hint}")
        return run.frame[self.function]

    def missing(self, run: Run) -> BoolArray | None:
        return self.column(run).missing

    def value(self, run: Run, rows: IntArray | None) -> Value:
        return take(self.column(run).value, rows)


class LearningExpression(Expression):
    """An expression that learns from the distributions of its columns on the kept rows."""

    def training_value(self, run: Run, part: Expression) -> Any:
        """What is learned from: a numeric column's distribution, or else its value."""
        rows = run.training_rows(Expression.missing(self, run))
        value = part.value(run, rows)
        if not part.is_column:
            return value
        if is_factor(value) and part not in self.arguments:
            return as_factor(value, part.node.text)
        numbers = as_numbers(value, part.node.text)
        run.check_finite(numbers, rows, part.node.text)
        if numbers.ndim > 1 or not len(numbers):
            raise ValueError(f"`{part.node.text}` must be one column, with some values")
        return Distribution(numbers)

    def learn(self, run: Run, get: Callable[[Expression], Any] | None = None) -> Any:
        """What was learned, learning it now if need be."""
        if self.node.text not in run.learned:
            learner = getattr(self.function, "learn", self.function)
            with np.errstate(all="ignore"):
                learned = self.call(learner, get or (lambda part: self.training_value(run, part)))
            run.learned[self.node.text] = learned
        return run.learned[self.node.text]


class Statistic(LearningExpression):
    """A number computed from a column, such as its mean, and frozen at the fit."""

    def missing(self, run: Run) -> None:
        return None

    def value(self, run: Run, rows: IntArray | None) -> Value:
        return self.learn(run)


class Transform(LearningExpression):
    """A transform: `function.learn` once, then the result's `apply` on the columns."""

    def value(self, run: Run, rows: IntArray | None) -> Value:
        return self.applied(self.learn(run).apply, run, rows)

    def applied(self, function: Callable[..., Any], run: Run, rows: IntArray | None) -> Value:
        """A function of the transform's columns on some rows."""
        state = self.learn(run)

        def column(part: Expression) -> Any:
            if part not in self.arguments:
                return part.value(run, rows)
            value = part.value(run, rows)
            as_it_is = is_short_float(value) and getattr(state, "takes_short_floats", False)
            numbers = value if as_it_is else as_numbers(value, part.node.text)
            run.check_finite(numbers, rows, part.node.text)
            return numbers

        columns = Expression(
            self.node,
            self.source,
            True,
            arguments=tuple(part for part in self.arguments if part.is_column),
            keywords={key: part for key, part in self.keywords.items() if part.is_column},
        )
        return columns.call(function, column)
