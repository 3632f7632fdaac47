"""What a model reads from a sample whose response is `Surv(...)`, or whose formula has strata."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.errors import DataError, FormulaError
from formulae.numerics.arrays import IntArray

Factors: TypeAlias = dict[str, tuple[IntArray, Any]]  # each one's codes and levels, by its label

_ALL = pd.Index(["all"])


def event_note(blueprint: Blueprint) -> str:
    """The sentence that says which value of the status was taken for the event."""
    response = blueprint.program.response
    assert response is not None
    event = blueprint.scope.learned[response.node.text].event
    value = "2" if event == 2 else "1 or true"
    return f"An event is where `{response.inputs[-1].node.text}` is {value}."


def count_events(sample: Sample) -> int:
    """The number of events, of which there must be some."""
    count = sample.rows.total(lambda rows: int(np.sum(rows.repeat(rows.response[:, -1]))))
    if not count:
        raise DataError(f"There are no events to fit. {event_note(sample.blueprint)}")
    return count


def stratum_labels(blueprint: Blueprint) -> list[str]:
    """What the formula's `strata()` are by."""
    return list(_stratum_levels(blueprint))


def _stratum_levels(blueprint: Blueprint) -> dict[str, Any]:
    groups = {x.groups.label: x.groups_label for x in blueprint.formula.parts if x.groups}
    return {label: blueprint.part_variables[str(key)].levels for label, key in groups.items()}


def stratum_factors(blueprint: Blueprint, observations: Observations) -> Factors:
    """The codes and levels of each `strata()`."""
    levels = _stratum_levels(blueprint)
    return {label: (observations.values[f"({label})"], own) for label, own in levels.items()}


def strata_of(blueprint: Blueprint, observations: Observations) -> IntArray:
    """Each row's stratum, which is a level of the formula's one `strata()`, or else zero."""
    factors = stratum_factors(blueprint, observations)
    if len(factors) > 1:
        raise FormulaError(f"Put the factors in one call: strata({', '.join(factors)}).")
    return next((codes for codes, _ in factors.values()), np.zeros(observations.rows.n_rows, int))


def stratum_index(blueprint: Blueprint) -> "pd.Index[Any]":
    """The labels of the strata."""
    labelled = _stratum_levels(blueprint).items()
    return next((pd.Index(x, name=name, tupleize_cols=False) for name, x in labelled), _ALL)


def combined(factors: Factors, n_rows: int) -> tuple[IntArray, "pd.Index[Any]"]:
    """Each row's combination of some factors' levels, and those that occur, in order."""
    if not factors:
        return np.zeros(n_rows, np.intp), _ALL
    codes, levels = zip(*factors.values(), strict=True)
    shape = list(map(len, levels))
    found, cells = pd.factorize(np.ravel_multi_index(codes, shape), sort=True)
    places = zip(levels, np.unravel_index(cells, shape), strict=True)
    arrays = [pd.Index(own, tupleize_cols=False).take(place) for own, place in places]
    if len(arrays) == 1:
        return found, arrays[0].rename(*factors)
    return found, pd.MultiIndex.from_arrays(arrays, names=list(factors))
