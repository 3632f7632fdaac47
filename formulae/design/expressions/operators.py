"""Expressions that go row by row and learn nothing: arithmetic, comparisons and factors."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.expressions.evaluation import Expression, Run
from formulae.design.frames.integers import EXACT_INTEGERS, integers, is_integer, is_long
from formulae.design.frames.matching import normalised
from formulae.design.frames.values import Factor, Value, as_factor, as_numbers, as_series, is_float
from formulae.formula.syntax import Chain, Node, Unary
from formulae.numerics.arrays import IntArray

_KEEP_INTEGERS = frozenset({"+", "-", "*", "**", "//", "%", "%/%", "%%"})


class Apply(Expression):
    """One of our own functions, which goes row by row and takes values as they are."""

    def value(self, run: Run, rows: IntArray | None) -> Value:
        return self.call(self.function, lambda part: part.value(run, rows))


class Setting(Apply):
    """A list, a contrast or the like, which is made of constants alone."""


class Categorise(Expression):
    """`C(...)`, which must not make a level of a NaN or an infinity."""

    def value(self, run: Run, rows: IntArray | None) -> Value:
        def checked(part: Expression) -> Value:
            value = part.value(run, rows)
            if part.is_column and is_float(value):
                run.check_finite(value, rows, part.node.text)
            return value

        return self.call(self.function, checked)


class Combination(Expression):
    """The groups of a part: a level for each combination of its arguments' levels that occurs."""

    def value(self, run: Run, rows: IntArray | None) -> Value:
        factors = []
        for part in self.arguments:
            value = part.value(run, rows)
            if is_float(value):
                run.check_finite(value, rows, part.node.text)
            factors.append(as_factor(value, part.node.text))
        found = factors[0] if len(factors) == 1 else _combined(factors)
        codes = found.codes.astype(np.int32, copy=False)
        return replace(found, codes=codes, declared=True, is_grouping=True)


def _combined(factors: list[Factor]) -> Factor:
    codes = np.zeros(len(factors[0]), np.int64)
    levels: list[tuple[Any, ...]] = [()]
    for factor in factors:
        codes, pairs = pd.factorize(codes * len(factor.levels) + factor.codes)
        places = (divmod(pair, len(factor.levels)) for pair in pairs.tolist())
        levels = [(*levels[outer], factor.levels[inner]) for outer, inner in places]
    return Factor(codes, levels, all_used=True)


class Arithmetic(Expression):
    """An elementwise function of numbers, in float64 unless that would round long integers."""

    def value(self, run: Run, rows: IntArray | None) -> Value:
        values = self.operands(run, rows)

        def operand(part: Expression) -> Any:
            if (value := values[part]) is None:
                return None
            numbers = as_numbers(value, part.node.text)
            if self.is_column and not part.is_column and np.ndim(numbers):
                raise ValueError(f"`{part.node.text}` is not a column of the data; add it there")
            return numbers

        with np.errstate(all="ignore"):
            result = self.call(self.function, operand)
        if self._needs_integers(values, result):
            exact = self.call(self.function, lambda part: np.asarray(values[part], object))
            return integers(exact) if np.ndim(exact) else exact
        if self.is_column or np.ndim(result):
            return result
        is_whole = float(result).is_integer() and abs(result) < EXACT_INTEGERS
        return int(result) if is_whole else float(result)

    def _needs_integers(self, values: dict[Expression, Value], rounded: Any) -> bool:
        """Whether this is whole-number arithmetic on numbers as long as 64-bit identifiers."""
        if not (all(map(is_integer, values.values())) and _keeps_integers(self.node)):
            return False
        if not any(map(is_long, values.values())) and (self.is_column or not is_long(rounded)):
            return False
        return bool(np.all((np.abs(rounded) <= 2.0**64) & (rounded == np.floor(rounded))))


def _keeps_integers(node: Node) -> bool:
    if isinstance(node, Chain):
        return _KEEP_INTEGERS.issuperset(node.operators)
    return isinstance(node, Unary) and node.operator == "-"


class Comparison(Expression):
    """A comparison of values, which may be text or dates."""

    def value(self, run: Run, rows: IntArray | None) -> Value:
        values = self.operands(run, rows)
        if all(map(is_integer, values.values())) and all(
            part.is_column or not np.ndim(value) for part, value in values.items()
        ):
            return np.asarray(self.call(self.function, values.__getitem__), bool)
        precision = self.precision(run, values.values())
        by_level = any(isinstance(value, Factor) and value.declared for value in values.values())
        by_text = all(isinstance(value, str | Factor | pd.Series) for value in values.values())

        def operand(part: Expression) -> Any:
            value = values[part]
            if isinstance(value, Factor):
                value = self.ranked(run, part, value.merged())
            if by_level or by_text:
                return as_series(value) if part.is_column else normalised(value)
            numbers = as_numbers(value, part.node.text)
            if part.is_column:
                run.check_defined(numbers, rows, part.node.text)
            elif np.ndim(numbers):
                raise ValueError("to test against a list, use .isin([...])")
            return numbers if precision is None else numbers.astype(precision)

        with np.errstate(over="ignore"):
            return np.asarray(self.call(self.function, operand), bool)

    def ranked(self, run: Run, part: Expression, factor: Factor) -> Factor:
        """A factor that `<` ranks as at the fit: by its categories if it had them, else as text."""
        if isinstance(self.node, Chain) and set(self.node.operators) <= {"==", "!="}:
            # Codes are quicker than text, but two factors' codes cannot be compared.
            return replace(factor, declared=sum(x.is_column for x in self.inputs) == 1)
        own = tuple(factor.levels) if factor.ordered else ()
        order = run.learned.setdefault(f"order of {part.node.text}", own)
        return factor.in_order(order) if order else replace(factor, declared=False)
