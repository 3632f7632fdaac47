"""The rows that an average is over: a fit's own or new ones, in memory or in partitions."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.predictors import Predictor, declared_factor
from formulae.design.expressions.evaluation import present
from formulae.design.expressions.program import columns_read
from formulae.design.frames.frame import Frame
from formulae.design.frames.storage import library_of
from formulae.design.frames.text import UNSEEN_ADVICE
from formulae.design.frames.values import DataColumn, Factor, as_factor, as_numbers, is_factor, take
from formulae.design.observations import Observations
from formulae.design.partitions.reader import pooled_levels
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.formula.parser import parse_expression
from formulae.messages import listing
from formulae.numerics.data.rows import Summary, merge

_BLOCK_ROWS = 32_768
_EXAMPLES = 256  # of a numeric column, from each part


@dataclass(frozen=True, eq=False)
class Population:
    """A sample's rows, or those of `data` that it can predict. `extra` columns come with them."""

    sample: Sample
    data: Any = None
    extra: Sequence[str] = ()

    def total(self, measure: Callable[[Observations], Summary]) -> Summary:
        """One pass: the sum of `measure` over blocks of rows, as `merge` adds them."""
        names = [*columns_read(self.sample.blueprint.program.predictors), *self.extra]
        return self._over_parts(partial(_in_blocks, measure, names))

    def predictors(
        self, names: Collection[str], *, as_factors: bool = False
    ) -> dict[str, Predictor]:
        """Columns on a few of the rows, which show every level, and the range of any numbers."""
        blueprint = self.sample.blueprint
        whole = [x for x in names if as_factors or declared_factor(blueprint, x) is not None]
        examples = self._over_parts(partial(_examples, list(names), whole)) if names else ()
        return {
            name: Predictor.of_column(blueprint, name, _pooled(parts), is_grouping=as_factors)
            for name, parts in zip(names, examples, strict=True)
        }

    @property
    def notes(self) -> list[str]:
        """How new rows are weighted, if the fit's rows were."""
        if self.data is None:
            return []
        used = [text for text, is_there in self._weights.items() if is_there]
        lacking = "The data lacks the fit's weights, so the averages do not use them."
        weighted = [f"The rows are weighted by {listing(used)}."] if used else []
        return weighted + [lacking] * (len(used) < len(self._weights))

    @cached_property
    def available(self) -> Frame:
        """A frame with the columns that there are."""
        if self.data is None:
            if not self.sample.has_rows:
                raise DataError("A saved model has no rows to average over. Give them as data=.")
            return self.sample.available
        if library_of(self.data) == "dask":
            from formulae.design.partitions.frames import outline

            return outline(self.data)
        return Frame.of(self.data, hold=False)

    @cached_property
    def _weights(self) -> dict[str, bool]:
        """The expressions whose product weighted the fit's rows, and whether the data has each."""
        blueprint = self.sample.blueprint
        texts = [blueprint.weights, blueprint.freq_weights]
        if blueprint.response_kind == "counts" and (node := blueprint.formula.response):
            texts.append(" + ".join(f"({part.text})" for part in node.children))
        frame = blueprint.run(self.available).frame
        return {
            text: all(name in frame for name in parse_expression(text).columns(blueprint.columns))
            for text in filter(None, texts)
        }

    def _over_parts(self, measure: Callable[[Observations], Summary]) -> Summary:
        frame = self.available
        for name in self.extra:
            if name not in frame and name not in self.sample.blueprint.columns:
                raise DataError(f"The data has no column `{name}`. {frame.hint(name)}")
        if self.data is None:
            return self.sample.total(measure, self.extra)
        blueprint = self.sample.blueprint
        weights = " * ".join(f"({text})" for text, is_there in self._weights.items() if is_there)

        def of_part(part: Any) -> list[Summary]:
            new = Frame.of(part, hold=False)
            try:
                rows = blueprint.replay(new, weights=weights, weighted=bool(weights))
            except DataError as error:
                advice = "Leave such rows out of data=."
                raise DataError(str(error).replace(UNSEEN_ADVICE, advice)) from None
            return [measure(rows)] if rows.rows.n_rows else []

        if library_of(self.data) == "dask":
            from formulae.design.partitions.frames import narrowed, partitions, total

            parts = partitions(narrowed(self.data, [*blueprint.columns, *self.extra]))
            found = total(of_part, zip(parts))
        else:
            found = of_part(frame)
        if not found:
            raise DataError("data= has no row with all that the model needs.")
        return reduce(merge, found)  # type: ignore[no-any-return]


def _in_blocks(
    measure: Callable[[Observations], Summary], names: list[str], whole: Observations
) -> Summary:
    def block(start: int) -> Observations:
        rows = slice(start, start + _BLOCK_ROWS)
        frame = whole.frame.subset(names, rows if whole.kept is None else whole.kept[rows])
        values = {label: own[rows] for label, own in whole.values.items()}
        return Observations(frame, None, values, whole.rows.take(rows), np.zeros(len(frame), bool))

    return reduce(merge, (measure(block(at)) for at in range(0, whole.rows.n_rows, _BLOCK_ROWS)))


def _examples(
    names: list[str], whole: list[str], observations: Observations
) -> tuple[list[Any], ...]:
    """For each column, a list of one array: its levels, or a few numbers that include its ends."""
    found: list[list[Any]] = []
    for name in names:
        column = observations.frame.subset([name], observations.kept)[name]
        value = take(column.value, present(column.missing))
        if not len(value):
            found.append([])
            continue
        if name in whole or is_factor(value):
            rows = pd.Series(as_factor(value, name, merge=False).codes).drop_duplicates().index
        else:
            x = as_numbers(value, name)
            ends = [x.argmin(), x.argmax()]
            between = ((x > x[ends[0]]) & (x < x[ends[1]])).argmax()
            rows = np.r_[ends, between, 0 : len(x) : 1 + len(x) // _EXAMPLES]
        found.append([take(value, np.asarray(rows))])
    return tuple(found)


def _pooled(parts: list[Any]) -> DataColumn:
    """The values of several parts as one column."""
    if parts and isinstance(parts[0], Factor):
        return DataColumn(pooled_levels(parts))
    if parts and isinstance(parts[0], pd.Series):
        return DataColumn(pd.concat(parts))
    return DataColumn(np.concatenate(parts or [np.zeros(0)]))
