"""A variable on all the rows that have it, with its figures in any group of them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.naming import Labels, plain_column, unwrapped, variable_label
from formulae.design.expressions.evaluation import Run, present
from formulae.design.expressions.program import columns_read
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.times import is_dates
from formulae.design.frames.values import as_factor, as_numbers, is_factor
from formulae.design.learning import Recipe
from formulae.design.terms.variables import Variable
from formulae.errors import DataError
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.inference import groups as between

_FIGURES = ["n", "missing", "mean", "sd", "median", "q1", "q3", "count", "share"]


@dataclass(frozen=True, eq=False)
class Described:
    """A variable in every row: its numbers, or the codes of its `levels`; NaN where missing.

    `names` are what the user may call it, with the plainest first, and it reads `columns`.
    """

    node: Any
    names: list[str]
    columns: list[str]
    places: Array
    levels: tuple[Any, ...] | None
    are_dates: bool = False
    is_binary: bool = False

    def label(self, labels: Labels) -> str:
        """What a table calls it, without the `C()` or `I()` that only the formula needs."""
        label = variable_label(self.node, labels, self.columns)
        return unwrapped(self.names[0] if label == self.node.text else label, self.node)

    def style(self, *, is_ranked: bool) -> str:
        """How a table shows it: see `Characteristic`."""
        if self.levels is not None:
            return "binary" if self.is_binary else "levels"
        return "dates" if self.are_dates else "median" if is_ranked else "mean"

    def known(self, rows: BoolArray) -> Array:
        """The values of those of some rows that have one."""
        return self.places[rows & ~np.isnan(self.places)]

    def counts(self, values: Array) -> IntArray:
        """How many of some values have each level."""
        return np.bincount(values.astype(int), minlength=len(self.levels or ()))

    def figures(self, rows: BoolArray) -> pd.DataFrame:
        """A row for each level, or one for a number."""
        values = pd.Series(self.known(rows))
        found: dict[str, Any] = {"n": len(values), "missing": rows.sum() - len(values)}
        if self.levels is None:
            found |= {"mean": values.mean(), "sd": values.std()}
            found |= zip(("q1", "median", "q3"), values.quantile([0.25, 0.5, 0.75]), strict=True)
        else:
            counts = self.counts(np.asarray(values, float))
            found |= {"count": counts, "share": counts / (len(values) or math.nan)}
        return pd.DataFrame(found, list(map(str, self.levels or [""]))).reindex(columns=_FIGURES)

    def compared(
        self, groups: list[BoolArray], *, is_ranked: bool, smd: bool, tests: bool
    ) -> tuple[str, dict[str, float]]:
        """The name of any test, and the `smd` and `p_value` among the groups that have values."""
        samples = [values for rows in groups if len(values := self.known(rows))]
        name = ""
        difference = p_value = math.nan
        if len(samples) > 1 and self.levels is not None:
            counts = np.array(list(map(self.counts, samples)))
            counts = counts[:, counts.any(axis=0)]
            difference = between.categorical_difference(counts) if smd else difference
            name, p_value = between.independence(counts) if tests else (name, p_value)
        elif len(samples) > 1:
            difference = between.numeric_difference(samples)
            if tests:
                name = "Kruskal-Wallis" if is_ranked else "Welch's"
                p_value = (between.kruskal_wallis if is_ranked else between.welch)(samples)
        return name, ({"smd": difference} if smd else {}) | ({"p_value": p_value} if tests else {})


def read_variables(
    formula: str, frame: Frame, scope: Scope, *, as_levels: bool = False
) -> list[Described]:
    """A formula's variables, each evaluated on the rows that have it."""
    recipe = Recipe(formula, None, "drop", "off", scope)
    frame = recipe.matched(frame)
    parsed, program, _ = recipe.read(frame)
    if parsed.response is not None or parsed.offsets or any(len(x.key) > 1 for x in parsed.terms):
        raise ValueError(
            'describe takes a sum of variables, and their groups apart: describe("~ age + sex", '
            'data, by="arm").'
        )
    found = []
    for node in parsed.variables:
        text = node.text
        expression = program.variables[text]
        run = Run(frame, {}, set())
        run.kept = kept = present(expression.missing(run))
        rows = slice(None) if kept is None else kept
        places = np.full(len(frame), np.nan)
        names = [plain_column(node, frame) or text, text]
        described = Described(node, names, columns_read([expression]), places, None)
        if not run.count(kept):
            found.append(described)
            continue
        value = expression.value(run, kept)
        if is_factor(value) or as_levels:
            factor = as_factor(value, text)
            variable = Variable.of_factor(
                text, replace(factor, declared=True) if as_levels else factor, len(factor)
            )
            places[rows] = variable.encode(factor)
            described = replace(described, levels=variable.levels)
            if as_levels or not all(isinstance(x, bool | np.bool_) for x in variable.levels or ()):
                found.append(described)
                continue
        are_dates = is_dates(value)
        numbers = as_numbers(value.dt.tz_localize(None) if are_dates else value, text)
        if numbers.ndim > 1:
            raise DataError(f"`{text}` has several columns. Describe the column that it reads.")
        run.check_finite(numbers, kept, text)
        places[rows] = numbers
        is_binary = bool(np.isin(numbers, (0, 1)).all())
        levels = (0, 1) if is_binary else None
        found.append(replace(described, levels=levels, are_dates=are_dates, is_binary=is_binary))
    return found
