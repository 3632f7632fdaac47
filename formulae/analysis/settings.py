"""What `at=`, `by=`, `data=` and `change=` ask for: the rows, groups, settings and effects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from formulae.analysis.averages import Quantity, averages
from formulae.analysis.population import Population
from formulae.analysis.predictors import Predictor, readers, stratifying
from formulae.analysis.slopes import places_in
from formulae.arguments import check_choice
from formulae.core.protocols import Predictive
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.design.frames.values import as_numbers, extent
from formulae.design.observations import Observations
from formulae.design.terms.variables import Variable
from formulae.messages import listing
from formulae.numerics.arrays import Array


class RowLabels(NamedTuple):
    """The `labels` of the rows of an average, which have an entry for each of the `names`."""

    names: list[str]
    labels: list[tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class Settings:
    """`at` holds the places of some `columns` by their labels, and `means` those set to a mean."""

    fit: Predictive
    population: Population
    columns: dict[str, Predictor]
    by: dict[str, Predictor]
    at: dict[Predictor, dict[Any, float]]
    means: dict[Predictor, float]

    @classmethod
    def of(
        cls, fit: Predictive, population: Population, at: Any, names: Sequence[str] = ()
    ) -> Self:
        """Read `at`, and its columns and `names` as the fit knows them.

        The population's extra columns make the groups.
        """
        is_all = _is_mean(at)
        at = (
            dict.fromkeys(fit.blueprint.program.readers, at) if is_all else {} if at is None else at
        )
        if not isinstance(at, Mapping):
            raise TypeError('at= takes "mean" or a dict of columns, such as {"age": [30, 60]}.')
        for name in at:
            check_choice("at", name, columns_read(fit.blueprint.program.predictors))
        fitted = Population(fit.sample) if fit.sample.has_rows else population
        columns = fitted.predictors(dict.fromkeys([*names, *at]))
        averaged = [columns[x] for x in at if _is_mean(at[x]) and columns[x].levels is None]
        given = {columns[x]: at[x] for x in at if not is_all and columns[x] not in averaged}
        return cls(
            fit,
            population,
            columns,
            population.predictors(population.extra, as_factors=True),
            {column: _places(column, values) for column, values in given.items()},
            _means(population, averaged),
        )

    @property
    def combinations(self) -> list[dict[Predictor, float]]:
        """Each combination of the places, with the means."""
        every = product(*(places.values() for places in self.at.values()))
        return [self.means | dict(zip(self.at, x, strict=True)) for x in every]

    def averages(
        self, quantities: Sequence[Quantity]
    ) -> tuple[dict[Quantity, Array], RowLabels, list[str]]:
        """Each quantity's averages and their gradients, the labels of those rows, and notes."""
        by = list(self.by.values())
        found = averages(self.fit, self.population, quantities, self.combinations, by)
        set_names = [column.name for column in self.at]
        names = [f"{x} (observed)" if x in set_names else x for x in self.by] + set_names
        axes: list[Any] = list(self.at.values())
        if found.values.shape[-2] > 1:
            names.append("class")
            axes.append(self.fit.classes)
        labels = [(*group, *rest) for group in found.groups for rest in product(*axes)]
        values = found.values.reshape(len(quantities), len(labels), -1)
        notes = self.notes(quantities, found.n_rows, found.n_left_out)
        return dict(zip(quantities, values, strict=True)), RowLabels(names, labels), notes

    def notes(self, quantities: Sequence[Quantity], n_rows: int, n_left_out: int) -> list[str]:
        """What was averaged over, and any places outside the fitted range."""
        notes = []
        if self.population.data is not None:
            notes.append(f"Complete rows of the data that were averaged over: {n_rows:,}.")
        if n_left_out:
            notes.append(f"Rows left out for want of a group or a weight: {n_left_out:,}.")
        if self.means:
            means = (f"{x.name} = {x.spell(place)}" for x, place in self.means.items())
            notes.append(f"At the mean: {listing(means)}.")
        pairs = [(x, place) for x, places in self.at.items() for place in places.values()]
        pairs += [pair for quantity in quantities for pair in quantity.places.items()]
        outside: dict[str, None] = {}
        for column, place in pairs:
            low, high = self.fit.blueprint.ranges.get(column.name, (place, place))
            if column.levels is None and not low <= place <= high:
                outside[f"{column.name} = {column.spell(place)}"] = None
        if outside:
            notes.append(f"Outside the range of the fitted data: {listing(outside)}.")
        return notes + self.population.notes


def _is_mean(value: Any) -> bool:
    return isinstance(value, str) and value == "mean"


def _places(column: Predictor, given: Any) -> dict[Any, float]:
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    if not values:
        raise ValueError(f"at= gives `{column.name}` no value.")
    return {value: column.place_of(value) for value in values}


def _means(population: Population, columns: list[Predictor]) -> dict[Predictor, float]:
    """The weighted mean of each column, where it is not missing."""

    def measure(observations: Observations) -> Array:
        sums = []
        for column in columns:
            places = places_in(observations, column)
            is_known = np.isfinite(places) * 1.0
            sums.append([np.nansum(observations.rows.weigh(x)) for x in (places, is_known)])
        return np.array(sums)

    sums = population.total(measure) if columns else np.zeros((0, 2))
    return {x: total / weight for x, (total, weight) in zip(columns, sums, strict=True)}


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
    if not (known := [x for x in blueprint.program.readers if x not in stratifying(blueprint)]):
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
