"""What absorbed factors change in a sample: the terms that it needs, and the rows that it uses."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.formula.hierarchy import lacking_error
from formulae.formula.terms import Term
from formulae.messages import counted
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.absorbed import is_constant, level_values
from formulae.numerics.data.rows import Rows

if TYPE_CHECKING:
    from formulae.design.sample import Sample

AnySample = TypeVar("AnySample", bound="Sample")


def without_absorbed_margins(sample: AnySample) -> AnySample:
    """The sample without the lower-order terms that the hierarchy added and a factor absorbs."""
    formula = sample.blueprint.formula
    if not (formula.added and formula.absorbed_parts):
        return sample
    spanned = [term for term in formula.added if _is_absorbed(sample, term)]
    added = tuple(term for term in formula.added if term not in spanned)
    if added and sample.recipe.hierarchy == "raise":
        raise lacking_error(added)
    terms = tuple(term for term in formula.terms if term not in spanned)
    formula = replace(formula, terms=terms, added=added, implied=(*formula.implied, *spanned))
    return sample.with_blueprint(replace(sample.blueprint, formula=formula))


def _is_absorbed(sample: "Sample", term: Term) -> bool:
    for place, part in enumerate(sample.blueprint.formula.absorbed_parts):
        varying = {
            label
            for label in term.key
            if not all(map(is_constant, sample.total(partial(_level_values, place, label))))
        }
        if not varying or any(varying == slope.key for slope in part.formula.terms):
            return True
    return False


def _level_values(place: int, label: str, found: Observations) -> tuple[list[Array | None], ...]:
    columns = np.atleast_2d(found.values[label].T)
    return tuple(level_values(found.rows.absorbed[place], column) for column in columns)


def without_uninformative_levels(sample: AnySample, limits: tuple[float, ...] = ()) -> AnySample:
    """The sample without the rows that their own level's effect fits exactly, with notes on them.

    Those are the levels that have one observation, and those whose responses are all at one of the
    `limits`, which the mean reaches only at an infinite effect. Dropping some may leave more.
    """
    counts = np.zeros(1 + len(limits), int)
    while True:
        tallies = sample.rows.total(partial(_tallies, limits))
        masks = [np.vstack((own[0] == 1, (own[0] > 0) & (own[1:] == 0))) for own in tallies]
        if not any(mask.any() for mask in masks):
            break
        lost = sample.rows.total(partial(_count_by_reason, masks))
        if lost.sum() == sample.nobs:
            same = " or only one value of the response" if limits else ""
            raise DataError(
                f"No rows are left to fit: each is in an absorbed level with only one row{same}. "
                "Absorb factors that have fewer levels."
            )
        counts += lost
        sample = sample.keeping(partial(_is_kept, [mask.any(axis=0) for mask in masks]))
    reasons = ["only one row (singletons)", *(f"only responses of {x:g}" for x in limits)]
    for count, reason in zip(counts.tolist(), reasons, strict=True):
        if count:
            dropped = counted(count, "observation")
            sample = sample.noting(f"{dropped} dropped in absorbed levels that have {reason}.")
    return sample


def _tallies(limits: tuple[float, ...], rows: Rows) -> tuple[Array, ...]:
    """In each level, the observations, and the rows that are not at each limit."""
    has_weight = True if rows.weights is None else rows.weights > 0
    marks = [1.0 * ((rows.response != limit) & has_weight) for limit in limits]
    counts = rows.frequencies if rows.trials is None else rows.repeat(rows.trials)
    return tuple(np.array([own.sums(x) for x in (counts, *marks)]) for own in rows.absorbed)


def _count_by_reason(masks: list[BoolArray], rows: Rows) -> Array:
    is_lost = np.zeros(rows.n_rows, bool)
    totals = [0]
    for reason in range(len(masks[0])):
        is_lost |= ~_is_kept([mask[reason] for mask in masks], rows)
        totals.append(int(rows.repeat(is_lost).sum()))  # type: ignore[arg-type]
    return np.diff(totals)


def _is_kept(masks: list[BoolArray], rows: Rows) -> BoolArray:
    is_kept = np.ones(rows.n_rows, bool)
    for mask, factor in zip(masks, rows.absorbed, strict=True):
        if mask.any():
            is_kept &= ~mask.take(factor.codes)
    return is_kept
