"""The summary's tables of penalised coefficients."""

import numpy as np

from formulae.backends.shrinkage.options import PenalisedModel
from formulae.design.terms.layout import INTERCEPT
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array
from formulae.report import Column, Table, format_numbers

_MAX_SHOWN = 50


def coefficient_tables(model: PenalisedModel, coef: Array, spreads: Array) -> list[Table]:
    """One table, or one for each class."""
    if coef.ndim == 1:
        return [_table(model, coef, spreads, "Coefficients:")]
    label = model.response.label
    pairs = zip(model.response.levels or (), coef, strict=True)
    return [_table(model, own, spreads, f"Coefficients for {label} = {k}:") for k, own in pairs]


def _table(model: PenalisedModel, coef: Array, spreads: Array, title: str) -> Table:
    """The intercept and the coefficients that are not zero; of very many, the largest."""
    blueprint = model.sample.blueprint
    names = blueprint.layout.names
    first = int(blueprint.formula.intercept)
    slopes = first + coef[first:].nonzero()[0]
    footer = []
    if len(slopes) > _MAX_SHOWN:
        footer.append(f"The {_MAX_SHOWN} largest per SD of {len(slopes):,}; params has all.")
        sizes = np.abs(coef * spreads)
        largest = slopes[np.argsort(-sizes[slopes], kind="stable")[:_MAX_SHOWN]]
        free = np.intersect1d(slopes, np.array(model.unpenalised_columns, int))
        slopes = np.concatenate((np.setdiff1d(free, largest), largest))
    shown = [*range(first), *slopes.tolist()]
    labels = ["(Intercept)" if names[j] == INTERCEPT else names[j] for j in shown]
    standardized = [""] * first + format_numbers((coef * spreads)[slopes])
    columns = [Column("Estimate", format_numbers(coef[shown])), Column("Per SD", standardized)]
    if zeros := [names[j] for j in (first + np.flatnonzero(coef[first:] == 0)).tolist()]:
        footer.append(f"{counted(len(zeros), 'coefficient')} at zero: {listing(zeros)}")
    return Table(labels, columns, title, " ".join(footer))
