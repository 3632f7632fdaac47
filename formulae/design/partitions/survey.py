"""Learns a blueprint from partitions.

Once any transforms are learned, one pass counts rows, gathers levels and ranges, and draws a small
sample. That pass also sums the cross-products under a provisional blueprint, from the first
partition: if that one showed every level, least squares has read the data once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import dask
import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.evaluation import Run
from formulae.design.expressions.program import checked_extent, weights_of
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import Factor, as_factor, is_factor
from formulae.design.frequencies import count_rows, frequencies_in
from formulae.design.learning import Dropped, draw_up, range_of, ranged
from formulae.design.partitions.frames import shared, total
from formulae.design.partitions.reader import (
    Reader,
    check_row_wise,
    levels_of,
    pooled_levels,
)
from formulae.design.partitions.training import learn_statistics
from formulae.design.terms.variables import Variable
from formulae.errors import DataError
from formulae.numerics.data.rows import merge, weight_totals
from formulae.numerics.linear.gram import moments

SAMPLE_ROWS = 32_768
_USUAL = (moments, weight_totals)


@dataclass(frozen=True, eq=False)
class PartitionSummary:
    """What a partition holds. A variable's kind is a `Factor` of the levels used, or a width.

    Its `count` of used rows stands for `nobs` observations.
    `orders` are those of the categories that the formula compares with `<`.
    """

    count: int
    nobs: int
    dropped: Dropped
    kinds: dict[str, Factor | int | None]
    ranges: dict[str, tuple[float, float]]
    sample: pd.DataFrame
    orders: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Survey:
    """A blueprint with each partition's summary, any totals found on the way, and notes."""

    blueprint: Blueprint
    summaries: list[PartitionSummary]
    known: dict[Any, Any]
    remarks: tuple[str, ...]


def survey(reader: Reader, parts: Sequence[Any]) -> Survey:
    """Complete the reader's blueprint, which has only a formula, a scope and columns."""
    check_row_wise(reader.blueprint)
    remarks = learn_statistics(reader, parts)
    size = -(-SAMPLE_ROWS // len(parts))
    provisional = dask.delayed(_provisional)(shared(reader), parts[0])
    inputs = [(part, number, provisional) for number, part in enumerate(parts)]
    summaries, sums = total(partial(_survey, reader, size), inputs)
    if not any(summary.count for summary in summaries):
        raise reduce(add, (summary.dropped for summary in summaries)).refuse_no_rows()
    blueprint = _blueprint(reader.blueprint, summaries)
    is_confirmed = sums.variables == [blueprint.response, *blueprint.variables.values()]
    known = dict(zip(_USUAL, sums.totals, strict=True)) if is_confirmed else {}
    return Survey(blueprint, summaries, known, remarks)


@dataclass(frozen=True, eq=False)
class _Sums:
    """Totals under a blueprint that has these variables; none where a partition gave none."""

    variables: list[Variable | None] | None = None
    totals: tuple[Any, ...] = ()

    def __add__(self, other: "_Sums") -> "_Sums":
        if self.totals and other.totals:
            return _Sums(self.variables, merge(self.totals, other.totals))
        return self if self.totals else other


def _provisional(reader: Reader, part: pd.DataFrame) -> Blueprint | None:
    try:
        summary = _summarise(reader, part, 0, 1)[0]
        blueprint = _blueprint(reader.blueprint, [summary]) if summary.count else None
        if not (blueprint and blueprint.response and blueprint.response.width is None):
            return None
        has_more = blueprint.formula.absorbed_parts or blueprint.formula.equations
        return blueprint if blueprint.layout.names and not has_more else None
    except ValueError:  # whether the whole frame has this fault is for the survey to say
        return None


def _survey(
    reader: Reader, size: int, part: pd.DataFrame, number: int, provisional: Blueprint | None
) -> tuple[list[PartitionSummary], _Sums]:
    summary, run, values = _summarise(reader, part, number, size)
    if provisional is None or provisional.response is None or not summary.count:
        return [summary], _Sums()
    variables = [provisional.response, *provisional.variables.values()]
    codes = {variable.label: variable.encode(values[variable.label]) for variable in variables}
    if any(v.levels is not None and codes[v.label].min() < 0 for v in variables):
        return [summary], _Sums()
    program = reader.blueprint.program
    weights = None if program.weights is None else weights_of(program.weights, run, run.kept)
    found = provisional.assemble(run.frame, run.kept, codes, weights, program.offset(run, run.kept))
    rows = found.occurring(frequencies_in(run.frame, run.kept)).rows
    return [summary], _Sums(list(variables), tuple(measure(rows) for measure in _USUAL))


def _summarise(
    reader: Reader, part: pd.DataFrame, number: int, size: int
) -> tuple[PartitionSummary, Run, dict[str, Any]]:
    """A partition's summary, with the run and the variables' values behind it."""
    program = reader.blueprint.program
    kinds = dict[str, Factor | int | None]()
    run, dropped = reader.open(part)
    count = run.count(run.kept)
    if not count:
        return PartitionSummary(0, 0, dropped, {}, {}, part[:0], {}), run, {}
    values = {label: x.value(run, run.kept) for label, x in program.encoded.items()}
    for label, value in values.items():
        if is_factor(value):
            values[label] = factor = as_factor(value, label, merge=False)
            kinds[label] = levels_of(factor)
        else:
            variable, values[label] = Variable.learn(label, value)
            checked_extent(program.encoded[label], values[label], run, run.kept)
            kinds[label] = variable.width
    ranges = {name: range_of(name, run) for name in ranged(program, run.frame)}
    chosen = np.sort(np.random.default_rng(number).choice(count, min(count, size), replace=False))
    sample = part.iloc[chosen if run.kept is None else run.kept[chosen]]
    known = reader.blueprint.scope.learned
    orders = {key: order for key, order in run.learned.items() if key not in known}
    nobs = count_rows(run.frame, run.kept)
    return PartitionSummary(count, nobs, dropped, kinds, ranges, sample, orders), run, values


def _blueprint(draft: Blueprint, summaries: Sequence[PartitionSummary]) -> Blueprint:
    summaries = [summary for summary in summaries if summary.count]
    variables = {}
    nobs = sum(summary.nobs for summary in summaries)
    for label, first in summaries[0].kinds.items():
        kinds = [summary.kinds[label] for summary in summaries]
        factors = [kind for kind in kinds if isinstance(kind, Factor)]
        if len(factors) == len(kinds):
            variables[label] = Variable.of_factor(label, pooled_levels(factors), nobs)
        elif not isinstance(first, Factor) and kinds.count(first) == len(kinds):
            variables[label] = Variable(label, first)
        else:
            raise DataError(f"`{label}` is of one kind in some partitions and another in others.")
    ranges = {
        name: (min(f.ranges[name][0] for f in summaries), max(f.ranges[name][1] for f in summaries))
        for name in summaries[0].ranges
    }
    if any(summary.orders != summaries[0].orders for summary in summaries):
        raise DataError(
            "The formula ranks categories that differ between partitions. Give them an order, "
            "with .astype(pd.CategoricalDtype([...]))."
        )
    scope = replace(draft.scope, learned=draft.scope.learned | summaries[0].orders)
    frame = Frame.of(summaries[0].sample, hold=False)
    frame = replace(frame, aliases=draft.aliases)
    found = draw_up(draft.formula, draft.program, draft.weights, scope, variables, ranges, frame)
    return replace(found, columns=draft.columns, freq_weights=draft.freq_weights)
