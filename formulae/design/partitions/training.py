"""Learns statistics and transforms from partitions: one pass for each level of their nesting."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.evaluation import Expression, LearningExpression, Run
from formulae.design.frames.distribution import Distribution
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import Factor
from formulae.design.frequencies import training_input
from formulae.design.learning import Dropped
from formulae.design.partitions.frames import total
from formulae.design.partitions.reader import (
    Reader,
    levels_of,
    pending,
    pooled_levels,
)
from formulae.design.partitions.sketch import Sketch, Sketched

_SKETCH_POINTS = 200_000  # for each column, over all partitions


def _ready(blueprint: Blueprint) -> list[LearningExpression]:
    """The pending ones that wait on no other."""
    waiting = pending(blueprint)
    texts = {x.node.text for x in waiting}
    return [x for x in waiting if sum(part.node.text in texts for part in x.walk()) == 1]


def learn_statistics(reader: Reader, parts: Sequence[Any]) -> tuple[str, ...]:
    """Learn the statistics and transforms into the blueprint's scope. Returns notes."""
    blueprint = reader.blueprint
    remarks = list[str]()
    run = Run(Frame({}, pd.RangeIndex(0)), blueprint.scope.learned, set())
    while ready := _ready(blueprint):
        task = partial(_sketch, reader, max(1024, _SKETCH_POINTS // len(parts)))
        for expression, sketches in zip(
            ready, total(task, [(part,) for part in parts]), strict=True
        ):
            if not sketches:
                raise Dropped().refuse_no_rows()
            pooled = {
                part: _pool([s[place] for s in sketches])
                for place, part in enumerate(expression.inputs)
            }
            expression.learn(run, pooled.__getitem__)
            if any(isinstance(x, Sketched) and x.approximated for x in pooled.values()):
                remarks.append(f"The quantiles behind {expression.node.text} are approximate.")
    return tuple(remarks)


def _sketch(reader: Reader, size: int, part: pd.DataFrame) -> tuple[list[list[Any]], ...]:
    """For each ready expression, this partition's sketch of each input, if it has any rows."""
    ready = _ready(reader.blueprint)
    run = reader.open(part)[0]

    def sketches(expression: LearningExpression) -> list[list[Any]]:
        if not run.count(run.kept) or not run.count(
            run.training_rows(Expression.missing(expression, run))
        ):
            return []
        found = [training_input(expression, run, x) for x in expression.inputs]
        # A polynomial's degree is among its whole-number arguments.
        degree = min(50, max([1, *(x for x in found if isinstance(x, int))]))
        return [[_condensed(x, degree, size) for x in found]]

    return tuple(sketches(expression) for expression in ready)


def _condensed(value: Any, degree: int, size: int) -> Any:
    if isinstance(value, Distribution):
        return Sketch.of(value, degree, size)
    return levels_of(value) if isinstance(value, Factor) else value


def _pool(values: list[Any]) -> Any:
    if isinstance(values[0], Sketch):
        return Sketched(values)
    return pooled_levels(values) if isinstance(values[0], Factor) else values[0]
