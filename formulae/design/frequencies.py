"""Frequency weights: each row of the data stands for a whole number of equal observations.

They are evaluated once, into a hidden column of the frame. A resample, a fold and the repeated
rows are all the same recipe on a frame with other values in that column.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from formulae.design.expressions.binding import Binder
from formulae.design.expressions.evaluation import Expression, LearningExpression, Run, present
from formulae.design.expressions.program import vector
from formulae.design.expressions.scope import Scope
from formulae.design.frames.distribution import Distribution
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import DataColumn, take
from formulae.errors import DataError
from formulae.formula.parser import parse_expression
from formulae.numerics.arrays import Array, BoolArray, IntArray

FREQUENCIES = "(frequencies)"
MAX_REPEATED_ROWS = 10_000_000
_LARGEST = 2.0**53  # beyond this, a float cannot count
_ROUNDING = 1e-9


def bind_frequencies(text: str, frame: Frame, scope: Scope) -> Expression:
    """The expression that `freq_weights=` gives."""
    return Binder(text, frame, scope, frame.hint).column(parse_expression(text))


def evaluate_frequencies(expression: Expression, run: Run) -> Frame:
    """The run's frame with its hidden column of frequencies, unless it has that already."""
    frame = run.frame
    if FREQUENCIES in frame:
        return frame
    missing = expression.missing(run)
    rows = present(missing)
    given = np.zeros(len(frame))
    given[slice(None) if rows is None else rows] = vector(expression, run, rows)
    counts = np.rint(given)
    if (wrong := (np.abs(given - counts) > _ROUNDING) | (counts < 0) | (counts > _LARGEST)).any():
        place = int(wrong.argmax())
        raise DataError(
            "freq_weights= counts how often each row occurs, so it takes whole numbers of 0 or "
            f"more, but row {frame.label(place)} has {given[place]:.15g}. For weights that are "
            "not counts, use weights=."
        )
    return with_frequencies(frame, counts, missing)


def with_frequencies(frame: Frame, counts: Array, missing: BoolArray | None = None) -> Frame:
    """A frame whose rows have these frequencies, which are zero where they are `missing`."""
    return replace(frame, read=frame.read | {FREQUENCIES: DataColumn(counts, missing)})


def frequencies_in(frame: Frame, rows: IntArray | None = None) -> Array | None:
    """The frequencies of some rows of a frame, if it has any."""
    return np.asarray(take(frame[FREQUENCIES].value, rows), float) if FREQUENCIES in frame else None


def count_rows(frame: Frame, marked: BoolArray | IntArray | None) -> int:
    """The number of observations in some rows, given by a mask or by position; None for all."""
    counts = frequencies_in(frame)
    if counts is not None:
        return int(counts.sum() if marked is None else counts[marked].sum())
    if marked is None:
        return len(frame)
    return int(np.count_nonzero(marked)) if marked.dtype == bool else len(marked)


def check_repeatable(count: int, what: str) -> None:
    """Refuse to make more rows than memory can be expected to hold."""
    if count > MAX_REPEATED_ROWS:
        raise DataError(
            f"{what} needs a row for each observation. It makes at most {MAX_REPEATED_ROWS:,}, and "
            f"the counts add up to {count:,}. Use a sample of the observations, with smaller "
            "counts. Least squares, GLMs, mnlogit and bayes_ols are fitted on counts of any size."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class RepeatedFrame(Frame):
    """The `rows` of a `parent` frame, which may repeat. Columns are taken as they are read."""

    parent: Frame
    rows: IntArray

    @classmethod
    def taken(cls, parent: Frame, rows: IntArray) -> "RepeatedFrame":
        """Some rows of a frame, each with the label that it has there."""
        return cls(
            parent.keys,
            parent.index[rows],
            read={x: parent[x].take(rows) for x in parent.read if x not in parent.keys},
            aliases=parent.aliases,
            index_columns=parent.index_columns,
            has_index=parent.has_index,
            parent=parent,
            rows=rows,
        )

    def __getitem__(self, name: str) -> DataColumn:
        if name not in self.read and name not in self.aliases:
            self.read[name] = self.parent[name].take(self.rows)
        return super().__getitem__(name)

    def with_vector(self, name: str, vector: Any, option: str) -> Frame:
        """This frame and a hidden column, from a value for each row of the user's data."""
        if np.shape(vector) == (len(self),) != (len(self.parent),) and not hasattr(vector, "iloc"):
            return super().with_vector(name, vector, option)
        column = self.parent.with_vector(name, vector, option)[name].take(self.rows)
        return replace(self, read=self.read | {name: column})


class Counted(Distribution):
    """The distribution of some `points`, each of which occurs a number of times."""

    def __init__(self, points: Array, counts: Array) -> None:
        self.points, places = np.unique(points, return_inverse=True)
        self.counts = np.bincount(places, counts).astype(float)
        self._given = (points, counts)

    @property
    def values(self) -> Array:
        """The values one by one, in the order of their rows."""
        check_repeatable(self.count, "This transform")
        points, counts = self._given
        return points.repeat(counts.astype(np.intp))

    def nodes(self, degree: int) -> tuple[Array, Array]:
        """The distinct values and their counts."""
        return self.points, self.counts

    @cached_property
    def count(self) -> int:
        """The number of values."""
        return round(float(self.counts.sum()))

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return float(self.points[0]), float(self.points[-1])

    @cached_property
    def distinct(self) -> Array:
        """The distinct values in order."""
        return self.points

    def quantiles(
        self, shares: Sequence[float] | Array, within: tuple[float, float] = (-np.inf, np.inf)
    ) -> Array:
        """R's default quantiles of the values that lie `within` some bounds."""
        inside = (self.points >= within[0]) & (self.points <= within[1])
        ends = np.cumsum(self.counts[inside])
        ranks = np.column_stack((ends - self.counts[inside], ends - 1)).ravel()
        places = np.multiply(shares, ranks[-1])
        return np.asarray(np.interp(places, ranks, self.points[inside].repeat(2)))


def training_input(expression: LearningExpression, run: Run, part: Expression) -> Any:
    """What a statistic or transform learns from one input, with each row counted as it occurs."""
    found = expression.training_value(run, part)
    if not isinstance(found, Distribution) or FREQUENCIES not in run.frame:
        return found
    counts = frequencies_in(run.frame, run.training_rows(Expression.missing(expression, run)))
    assert counts is not None
    return Counted(found.values, counts)


def train(expressions: Iterable[Expression], run: Run) -> None:
    """Learn the statistics and transforms in some expressions from rows that have frequencies.

    Without frequencies, each learns for itself when it is first evaluated.
    """
    if FREQUENCIES in run.frame:
        for part in (part for whole in expressions for part in whole.walk()):
            if isinstance(part, LearningExpression):
                part.learn(run, partial(training_input, part, run))
