"""The slope of each row's prediction in one column of the data.

The chain rule through the formula's expressions gives the derivative of each variable, and the
fit's `linearised_slope` takes it from there. Offsets, and factors made from the column, are held.
"""

from dataclasses import replace

import numpy as np

from formulae.analysis.predictors import (
    Predictor,
    check_follows,
    counterfactual,
    readers,
    with_values,
)
from formulae.core.protocols import Differentiable, Predictive, Slope
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.derivatives import Derivatives, exact_derivative
from formulae.design.expressions.evaluation import Expression, Read
from formulae.design.expressions.program import columns_read
from formulae.design.frames.values import DataColumn, as_numbers
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.numerics.arrays import Array

_SECANT = 0.25  # the least half-width of a secant, in standard deviations


def link_slopes(fit: Differentiable, observations: Observations, column: Predictor) -> list[Slope]:
    """The derivative in a column of what `fit.linearised` gives."""
    return fit.linearised_slope(observations, _derivatives(fit.blueprint, observations, column))


def mean_slopes(fit: Predictive, observations: Observations, column: Predictor) -> Array:
    """The slope of `fit.mean`, with a row for each class, by a difference."""
    if fit.is_smooth:
        derivatives = _derivatives(fit.blueprint, observations, column)
        ends = _either_side(fit.blueprint, observations, derivatives)
        width = 2 * derivatives.step
    else:
        ends, width = _secant(fit, observations, column)
    above, below = (np.atleast_2d(fit.mean(end).T) for end in ends)
    return (above - below) / width


def numerical_slope(
    fit: Differentiable, observations: Observations, derivatives: Derivatives
) -> list[Slope]:
    """The derivative of `fit.linearised`, by a central difference."""
    width = 2 * derivatives.step
    slopes = []
    ends = _either_side(fit.blueprint, observations, derivatives)
    for above, below in zip(*map(fit.linearised, ends), strict=True):
        ones = np.ones(len(width))
        subterms = tuple(
            replace(high, numbers=((high.times(ones) - low.times(ones)) / width,))
            for high, low in zip(above.jacobian.subterms, below.jacobian.subterms, strict=True)
        )
        is_flat = np.isinf(above.values) | np.isinf(below.values)  # a probability of 0 or 1
        change = np.subtract(above.values, below.values, out=0 * ones, where=~is_flat)
        jacobian = replace(above.jacobian, subterms=subterms)
        slopes.append(Slope(change / width, jacobian, np.arange(jacobian.n_columns)))
    return slopes


def derivative(
    blueprint: Blueprint, observations: Observations, column: Predictor, expression: Expression
) -> Array:
    """The derivative of an expression that reads a column: exact, if all its parts have a rule."""
    check_follows(blueprint, [expression])
    frame = observations.frame.subset(columns_read([expression]), observations.kept)
    if (exact := exact_derivative(expression, blueprint.run(frame), column.name)) is not None:
        return exact
    places = places_in(observations, column)
    step = Derivatives({}, places, column.spread).step

    def value(steps: int) -> Array:
        columns = {column.name: moved(observations, column, places + steps * step)}
        run = blueprint.run(replace(frame, read=frame.read | columns))
        numbers: Array = expression.numbers(run, None)
        run.check_finite(numbers, None, expression.node.text)
        return numbers.T

    try:
        values = np.array([value(steps) for steps in (-3, -1, 1, 3)])
    except DataError as error:
        raise DataError(
            f"`{column.name}` has no slope at the edge of its range, where "
            f"`{expression.node.text}` ends. Name the other columns, marginal_effects([...]), or "
            f"give two values: change={{{column.name!r}: [low, high]}}."
        ) from error
    # Of three adjacent differences, the median is the central one, unless that spans a jump.
    return (np.median(np.diff(values, axis=0), axis=0) / (2 * step)).T  # type: ignore[no-any-return]


def _derivatives(
    blueprint: Blueprint, observations: Observations, column: Predictor
) -> Derivatives:
    variables = readers(blueprint, column.name)
    numeric = {x.label: blueprint.program.encoded[x.label] for x in variables if x.levels is None}
    values = {label: derivative(blueprint, observations, column, x) for label, x in numeric.items()}
    is_bare = all(isinstance(expression, Read) for expression in numeric.values())
    return Derivatives(values, places_in(observations, column), column.spread, is_bare)


def _either_side(
    blueprint: Blueprint, observations: Observations, derivatives: Derivatives
) -> list[Observations]:
    """The observations a step along the derivatives, and a step back."""
    moves = {label: (own.T * derivatives.step).T for label, own in derivatives.values.items()}
    values = observations.values
    return [
        with_values(blueprint, observations, {x: values[x] + sign * moves[x] for x in moves})
        for sign in (1, -1)
    ]


def _secant(
    fit: Predictive, observations: Observations, column: Predictor
) -> tuple[list[Observations], Array]:
    """The observations at a value of the data some way above, and below, and the width between.

    A tree splits between the data's values and is flat beyond them, so other ends would bias it.
    """
    fitted = Predictor.of(fit.sample, column.name)
    distinct = np.unique(fitted.known)
    deviations = (fitted.known - fitted.mean) ** 2
    reach = _SECANT * np.sqrt(np.average(deviations, weights=fitted.counts))
    places = places_in(observations, column)
    above = np.fmax(places, distinct.take(distinct.searchsorted(places + reach), mode="clip"))
    below = distinct.take(distinct.searchsorted(places - reach, "right") - 1, mode="clip")
    below = np.fmin(places, below)
    factors = (x.label for x in readers(fit.blueprint, column.name) if x.levels is not None)
    held = {label: observations.values[label] for label in factors}
    columns = ({column.name: moved(observations, column, end)} for end in (above, below))
    ends = [counterfactual(fit.blueprint, x, codes=held, base=observations) for x in columns]
    return ends, np.where(above > below, above - below, 1)


def places_in(observations: Observations, column: Predictor) -> Array:
    """A numeric column's places on some rows."""
    own = observations.frame.subset([column.name], observations.kept)[column.name]
    places: Array = as_numbers(own.value, column.name)
    return places if own.missing is None else np.where(own.missing, np.nan, places)


def moved(observations: Observations, column: Predictor, places: Array) -> DataColumn:
    """The column at other places, and still missing where it was."""
    own = observations.frame.subset([column.name], observations.kept)[column.name]
    return replace(column.at(places), missing=own.missing)
