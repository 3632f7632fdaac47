"""Weighted averages of predictions and of their slopes, with their gradients, by group.

Each is a sum over the rows, so one pass serves them all, on a block or a partition at a time.
The gradient of a sum needs only `J'w`, never the Jacobian of each row.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from formulae.analysis.population import Population
from formulae.analysis.predictors import Predictor, check_follows, counterfactual
from formulae.analysis.slopes import link_slopes, mean_slopes, moved, places_in
from formulae.core.estimates import rests_on
from formulae.core.protocols import Differentiable, Linearisation, Predictive, supplies
from formulae.design.expressions.program import columns_read
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design

_MAX_GROUPS = 100_000


@dataclass(frozen=True, eq=False)
class Quantity:
    """What to average: the prediction, or its `slope` in a column.

    First some columns may be set to `places` or moved by `shifts`, and factors set to `codes`.
    """

    places: Mapping[Predictor, float] = field(default_factory=dict)
    shifts: Mapping[Predictor, float] = field(default_factory=dict)
    codes: Mapping[str, int] = field(default_factory=dict)
    slope: Predictor | None = None


@dataclass(frozen=True, eq=False)
class Averages:
    """`values` by quantity, group, setting and class: an average, and then any gradient.

    `groups` holds each group's levels. `n_rows` were averaged, and `n_left_out` lack a group or a
    weight.
    """

    values: Array
    groups: list[tuple[object, ...]]
    n_rows: int
    n_left_out: int


def averages(
    fit: Predictive,
    population: Population,
    quantities: Sequence[Quantity],
    settings: Sequence[Mapping[Predictor, float]],
    by: Sequence[Predictor],
) -> Averages:
    """Each quantity's average in each group that has rows, with each setting of some columns."""
    shape = [len(column.levels or ()) for column in by]
    if math.prod(shape) > _MAX_GROUPS:
        raise DataError(f"by= makes {math.prod(shape):,} groups. Use columns with fewer values.")

    def measure(observations: Observations) -> tuple[Array, Array, int, int]:
        block = _Block.of(fit, observations, by)
        sums = []
        for setting in settings:
            rows = _Counterfactual(block, _with_setting(fit, observations, setting))
            sums.append([rows.sums(quantity) for quantity in quantities])
        n_rows = int(np.count_nonzero(block.weights))
        return np.array(sums), block.total(block.weights), n_rows, len(block.weights) - n_rows

    sums, weights, n_rows, n_left_out = population.total(measure)
    if not len(used := np.flatnonzero(weights)):
        raise DataError("No row has both a group and a weight above zero.")
    values = sums.transpose(1, 3, 0, 2, 4)[:, used] / weights[used, None, None, None]
    if supplies(fit, Differentiable) and fit.centred_estimates.unbounded is not None:
        values[~values[..., 1:].any(axis=-1), 1:] = np.nan  # every row is at its limit
    every = list(product(*(column.levels or () for column in by)))
    return Averages(values, [every[place] for place in used], n_rows, n_left_out)


def _with_setting(
    fit: Predictive, observations: Observations, setting: Mapping[Predictor, float]
) -> Observations:
    """The observations with some columns set, in the offsets too."""
    blueprint = fit.blueprint
    found = _changed(fit, observations, Quantity(setting))
    if {column.name for column in setting}.isdisjoint(columns_read(blueprint.program.offsets)):
        return found
    check_follows(blueprint, blueprint.program.offsets)
    offset = blueprint.program.offset(blueprint.run(found.frame), None)
    return replace(found, rows=replace(found.rows, offset=offset))


def _changed(fit: Predictive, base: Observations, quantity: Quantity) -> Observations:
    count = base.rows.n_rows
    columns = {x.name: x.at(np.full(count, place)) for x, place in quantity.places.items()}
    for column, shift in quantity.shifts.items():
        columns[column.name] = moved(base, column, places_in(base, column) + shift)
    codes = {label: np.full(count, code) for label, code in quantity.codes.items()}
    if not (columns or codes):
        return base
    return counterfactual(fit.blueprint, columns, codes=codes, base=base)


@dataclass(frozen=True, eq=False)
class _Block:
    """Rows as they were observed, with their weights and groups. A row left out weighs nothing."""

    fit: Predictive
    observations: Observations
    weights: Array
    groups: IntArray | None
    n_groups: int

    @classmethod
    def of(cls, fit: Predictive, observations: Observations, by: Sequence[Predictor]) -> "_Block":
        weights = np.nan_to_num(observations.rows.weigh(np.ones(observations.rows.n_rows)))
        if not by:
            return cls(fit, observations, weights, None, 1)
        shape = [len(column.levels or ()) for column in by]
        codes = np.array([x.codes_of(observations.frame[x.name]) for x in by])
        groups = np.ravel_multi_index(tuple(codes), shape, mode="clip")
        weights[(codes < 0).any(axis=0)] = 0
        return cls(fit, observations, weights, np.asarray(groups), math.prod(shape))

    @cached_property
    def linearised(self) -> list[Linearisation]:
        assert supplies(self.fit, Differentiable)
        return self.fit.linearised(self.observations)

    def weigh(self, values: Array) -> Array:
        return np.where(self.weights > 0, self.weights * values, 0)

    def total(self, values: Array) -> Array:
        """The sum of some values in each group."""
        if self.groups is None:
            return np.array([values.sum()])
        return np.bincount(self.groups, values, self.n_groups).astype(float)

    def products(self, design: Design, vector: Array) -> Array:
        """`design' vector` in each group."""
        if self.groups is None:
            return design.transpose_times(vector)[None]
        found = np.zeros((self.n_groups, design.n_columns))
        for subterm in design.subterms:
            if subterm.coding is None:
                found[:, subterm.columns[0]] = self.total(subterm.times(vector))
                continue
            cells, coding = subterm.factor
            pairs = np.multiply(cells, self.n_groups, dtype=np.intp) + self.groups
            table = np.bincount(pairs, subterm.times(vector), coding.n_cells * self.n_groups)
            by_cell = table.astype(float).reshape(-1, self.n_groups)
            found[:, subterm.columns] = coding.fold(by_cell).T
        return found


@dataclass(frozen=True, eq=False)
class _Counterfactual:
    """A block's rows with some columns changed."""

    block: _Block
    observations: Observations

    def sums(self, quantity: Quantity) -> Array:
        """For each class and group, the weighted sum of a quantity, and then any gradient."""
        fit = self.block.fit
        changed = _changed(fit, self.observations, quantity)
        if supplies(fit, Differentiable):
            rows = self if changed is self.observations else _Counterfactual(self.block, changed)
            return rows._with_gradients(fit, quantity.slope)
        if quantity.slope is None:
            values = np.atleast_2d(fit.mean(changed).T)
        else:
            values = mean_slopes(fit, changed, quantity.slope)
        return np.array([self.block.total(self.block.weigh(own)) for own in values])[..., None]

    def _with_gradients(self, fit: Differentiable, column: Predictor | None) -> Array:
        block = self.block
        slopes = None if column is None else link_slopes(fit, self.observations, column)
        sums = np.zeros((len(self._classes), block.n_groups, 1 + len(fit.centred_estimates.coef)))
        for place, own in enumerate(self._classes):
            gradient = sums[place, :, 1:]
            if slopes is None:
                values = block.weigh(fit.link.mean(own.predictor))
                leading = own.gradient(own.first)
            else:
                slope, jacobian, columns = slopes[place]
                known = np.where(block.weights > 0, slope, 0)
                values = own.first * known
                if slope.min() == slope.max():  # as for most columns, which so share one pass
                    leading = slope[0] * own.curvature_gradient
                else:
                    leading = own.gradient(own.second * known)
                gradient[:, columns] = block.products(jacobian, own.first * own.noisy)
            sums[place, :, 0] = block.total(values)
            gradient[:, : own.jacobian.n_columns] += leading
        return sums

    @cached_property
    def _classes(self) -> list["_Predictions"]:
        block = self.block
        fit = block.fit
        assert supplies(fit, Differentiable)
        is_observed = self.observations is block.observations
        found = block.linearised if is_observed else fit.linearised(self.observations)
        return [_Predictions(block, fit, place, *own) for place, own in enumerate(found)]


@dataclass(frozen=True, eq=False)
class _Predictions:
    """One class's predictions on the scale of the link, and what all their slopes share."""

    block: _Block
    fit: Differentiable
    place: int
    predictor: Array
    jacobian: Design

    @cached_property
    def first(self) -> Array:
        """The weighted derivative of the mean in the predictor."""
        return self.block.weigh(self.fit.link.slope(self.predictor))

    @cached_property
    def second(self) -> Array:
        """The weighted second derivative."""
        return self.block.weigh(self.fit.link.curvature(self.predictor))

    def gradient(self, weights: Array) -> Array:
        """The gradient of the predictor's weighted sum in each group."""
        return self.block.products(self.jacobian, weights * self.noisy)

    @cached_property
    def curvature_gradient(self) -> Array:
        """That gradient, weighted by the second derivative."""
        return self.gradient(self.second)

    @cached_property
    def noisy(self) -> Array | float:
        """Rows that stay at their limit add no noise, and any that is moved there has no error."""
        if (unbounded := self.fit.centred_estimates.unbounded) is None:
            return 1.0
        was_there = rests_on(self.block.linearised[self.place].jacobian, unbounded)
        stays = was_there | (self.block.weights == 0)
        return np.where(rests_on(self.jacobian, unbounded), np.where(stays, 0, np.nan), 1)
