"""What a model reads from a sample whose response is `Surv(...)`, or whose formula has strata."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.design.groups import groupings
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import IntArray
from formulae.numerics.survival.scores import ScoreClusters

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
    part = blueprint.formula.strata
    return [node.text for node in part.groups.variables] if part and part.groups else []


def stratum_index(blueprint: Blueprint) -> "pd.Index[Any]":
    """The labels of the strata."""
    if (part := blueprint.formula.strata) is None:
        return _ALL
    levels: Any = blueprint.part_variables[str(part.groups_label)].levels
    index: pd.Index[Any] = pd.Index(levels, name=part.title, tupleize_cols=False)
    return index


def crosses_strata(blueprint: Blueprint) -> bool:
    """Whether any interaction reads a column that the strata read."""
    program = blueprint.program
    part = blueprint.formula.strata
    columns = columns_read(program.parts[x] for x in part.labels) if part else []
    crossed = (x for term in blueprint.formula.terms if len(term.key) > 1 for x in term.key)
    return not set(columns).isdisjoint(columns_read(program.variables[x] for x in crossed))


def strata_of(blueprint: Blueprint, observations: Observations) -> IntArray:
    """Each row's stratum, which must be one of the fit's; zero without strata."""
    if (part := blueprint.formula.strata) is None:
        return np.zeros(observations.rows.n_rows, int)
    codes: IntArray = observations.values[str(part.groups_label)]
    if (is_new := codes < 0).any():
        row = observations.frame.label(observations.positions[is_new.argmax()])
        raise DataError(
            f"Row {row} is in none of the fit's strata of `{part.title}`, so it has no curve. They "
            f"are {listing(map(repr, stratum_index(blueprint).tolist()))}."
        )
    return codes


def own_strata(blueprint: Blueprint, observations: Observations) -> IntArray:
    """The strata that some rows form among themselves, whether or not the fit has them."""
    if (part := blueprint.formula.strata) is None:
        return np.zeros(observations.rows.n_rows, int)
    expression = blueprint.program.parts[str(part.groups_label)]
    factor: Any = expression.value(blueprint.run(observations.frame), observations.kept)
    return np.asarray(factor.codes)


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


def independent_units(sample: Sample, groups: Any) -> ScoreClusters:
    """The clusters of some `groups`, or of several ways the fewest; without any, the rows."""
    rows = sample.observations.rows
    weights = rows.weigh(np.ones(rows.n_rows))
    if groups is None:  # the observations that a row stands for are independent too
        return ScoreClusters(np.arange(rows.n_rows), weights / np.sqrt(rows.repeat(np.ones(1))))
    return ScoreClusters(min(groupings(sample, groups), key=lambda way: way.count).codes, weights)
