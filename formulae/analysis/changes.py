"""Which slopes and changes a request for marginal effects stands for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulae.analysis.averages import Quantity
from formulae.analysis.counterfactual import readers
from formulae.analysis.predictors import Predictor
from formulae.arguments import check_choice
from formulae.design.blueprint import Blueprint
from formulae.design.frames.values import as_numbers, extent
from formulae.design.terms.variables import Variable


class Effect(NamedTuple):
    """A change from the average at the `start` to that at the `end`; without a start, a slope."""

    variable: str
    end: Quantity
    start: Quantity | None = None
    spelt: tuple[object, object] | None = None

    def contrast(self, template: str) -> str:
        """The effect's name, given a template for the end and the start."""
        return "slope" if self.spelt is None else template.format(*self.spelt)


def effect_columns(
    blueprint: Blueprint, variables: list[str], change: Mapping[str, Any]
) -> list[str]:
    """The columns whose effects are wanted."""
    if not (known := blueprint.program.readers):
        raise ValueError("The formula has no terms to have effects. See average_predictions().")
    for option, names in (("variables", variables), ("change", change)):
        for name in names:
            check_choice(option, name, known)
    return list(dict.fromkeys([*variables, *change] or known))


def effects_of(
    blueprint: Blueprint, columns: Sequence[Predictor], change: Mapping[str, Any]
) -> list[Effect]:
    """The effects of each column, with those of the factors that are made from it."""
    effects: list[Effect] = []
    for column in columns:
        name = column.name
        variables = readers(blueprint, name)
        if name in change:
            effects.append(_asked(column, variables, change[name]))
        elif column.levels is not None:
            sides = [Quantity({column: place}) for place in range(len(column.levels))]
            effects += _from_baseline(name, column.levels, sides, variables)
        elif _is_indicator(blueprint, column):
            effects.append(_asked(column, variables, [0, 1]))
        else:
            if any(variable.levels is None for variable in variables):
                effects.append(Effect(name, Quantity(slope=column)))
            # A factor made from a number, such as cut(x), has steps and no slope.
            for x in variables:
                if x.levels is not None and all(each.variable != x.label for each in effects):
                    sides = [Quantity(codes={x.label: code}) for code in range(len(x.levels))]
                    effects += _from_baseline(x.label, x.levels, sides, [x])
    if not effects:
        raise ValueError(f"`{columns[0].name}` has one level, and so no effect.")
    return effects


def _is_indicator(blueprint: Blueprint, column: Predictor) -> bool:
    ends = tuple(blueprint.ranges.get(column.name) or extent(column.known))
    return ends == (0, 1) and not column.time_kind and bool(np.isin(column.known, ends).all())


def _from_baseline(
    name: str, levels: tuple[object, ...], sides: list[Quantity], variables: list[Variable]
) -> Iterator[Effect]:
    base = 0
    for variable in variables:
        if variable.levels == levels and variable.contrast.kind == "Treatment":
            base = variable.contrast.left_out(levels, variable.label)
    for place, level in enumerate(levels):
        if place != base:
            yield Effect(name, sides[place], sides[base], (level, levels[base]))


def _asked(column: Predictor, variables: list[Variable], given: Any) -> Effect:
    """The effect that an entry of `change=` asks for."""
    name = column.name
    if pd.api.types.is_list_like(given, allow_sets=False) and len(given) == 2:
        start, end = map(column.place_of, given)
        is_number = column.levels is None and not column.time_kind
        spell = "{:.12g}".format if is_number else column.spell
        spelt = (spell(end), spell(start))
        return Effect(name, Quantity({column: end}), Quantity({column: start}), spelt)
    if column.levels is None and pd.api.types.is_scalar(given) and not pd.isna(given):
        if given == "slope" and any(variable.levels is None for variable in variables):
            return Effect(name, Quantity(slope=column))
        if not isinstance(given, str) and np.isfinite(shift := float(as_numbers(given, name))):
            spelt = (f"({name} {'-' if shift < 0 else '+'} {abs(shift):g})", name)
            return Effect(name, Quantity(shifts={column: shift}), Quantity(), spelt)
    raise ValueError(
        f"change= cannot take {given!r} for `{name}`. Give the two values to go from and to: "
        f"change={{{name!r}: [start, end]}}."
    )
