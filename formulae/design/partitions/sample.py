"""The sample of a Dask frame."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, Self

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.design.frames.frame import NEEDS_MEMORY, Frame
from formulae.design.frames.values import Factor, extent
from formulae.design.frequencies import FREQUENCIES, Counted, frequencies_in
from formulae.design.learning import Recipe
from formulae.design.observations import Observations
from formulae.design.partitions.frames import (
    SENDING,
    Box,
    names_in,
    narrowed,
    outline,
    partitions,
    total,
    with_option,
)
from formulae.design.partitions.reader import Reader, levels_of, pooled_levels
from formulae.design.partitions.source import PartitionedRows
from formulae.design.partitions.survey import survey
from formulae.design.sample import QUARTILES, Sample, groups_of
from formulae.errors import DataError
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.rows import Rows, Summary


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedSample(Sample):
    """`counts` are the used rows of each partition of `data`, and `drawn` a sample of those rows.

    Each drawn row stands for `shares` rows. `vectors` are Dask Series that were given beside the
    data, and `labels` is a checksum of the drawn rows' labels. A pickle keeps no rows.
    """

    data: Any
    vectors: dict[str, Any]
    labels: int
    reader: Reader
    counts: tuple[int, ...]
    drawn: pd.DataFrame
    shares: Array
    known: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Recipe, data: Any, options: dict[str, Any]) -> Self:
        """Learn from the usable rows of a Dask frame, which later edits to it do not reach."""
        vectors: dict[str, Any] = {}
        texts: dict[str, Any] = {}
        for option, given in options.items():
            vector, texts[option] = with_option(data, given, option)
            vectors |= vector
        return cls._learn(replace(recipe, **texts), data.copy(), vectors, outline(data))

    @classmethod
    def _learn(
        cls,
        recipe: Recipe,
        data: Any,
        vectors: dict[str, Any],
        frame: Frame,
        chooser: Blueprint | None = None,
    ) -> Self:
        """Learn from the rows that `chooser` uses, if given. `frame` is the data's outline."""
        hidden = outline(narrowed(data, (), vectors)) if vectors else frame
        frame = recipe.matched(replace(frame, read={name: hidden[name] for name in vectors}))
        formula, program, scope = recipe.read(frame)
        expressions = filter(None, (*program.everything, recipe.frequencies(frame, scope)))
        columns = tuple(columns_read(expressions))
        scope = replace(scope, open=False)
        draft = Blueprint(
            formula,
            None,
            {},
            recipe.weights,
            scope,
            columns,
            {},
            aliases=frame.aliases,
            freq_weights=recipe.freq_weights,
        )
        reader = Reader(draft, chooser or draft, recipe.missing)
        found = survey(reader, partitions(narrowed(data, reader.columns, vectors)))

        used = [summary for summary in found.summaries if summary.count]
        sizes = np.array([len(summary.sample) for summary in used])
        counts = tuple(summary.count for summary in found.summaries)
        remarks = found.remarks
        if sizes.sum() < sum(counts):
            remarks += (
                f"Any residual quartiles are approximate, from {sizes.sum()} sampled rows.",
            )
        drawn = pd.concat([summary.sample for summary in used])
        reader = Reader(found.blueprint, chooser or found.blueprint, recipe.missing)
        reader.try_functions(drawn)
        sample = cls(
            replace(recipe, scope=scope),
            found.blueprint,
            sum(summary.nobs for summary in used),
            reduce(add, (summary.dropped for summary in found.summaries)),
            remarks=remarks,
            data=data,
            vectors=vectors,
            labels=zlib.crc32(pd.util.hash_pandas_object(drawn.index).to_numpy().tobytes()),
            reader=reader,
            counts=counts,
            drawn=drawn,
            shares=np.repeat([summary.count for summary in used] / sizes, sizes),
            known=found.known,
        )
        return sample._settled()

    def with_blueprint(self, blueprint: Blueprint) -> Self:
        """The same rows under a blueprint that has the same variables, in other terms."""
        reader = replace(self.reader, blueprint=blueprint)
        return replace(self, blueprint=blueprint, reader=reader, known={})

    def keeping(self, choose: Callable[[Rows], BoolArray]) -> Self:
        """The sample of the rows that a function marks, with the same blueprint."""
        reader = replace(self.reader, filters=(*self.reader.filters, choose))
        sample = replace(self, reader=reader, known={})
        sizes, nobs = sample.rows.total(lambda rows: ([rows.n_rows], rows.nobs))
        counts = np.array(self.counts)
        counts[counts > 0] = sizes
        if (is_kept := choose(self._drawn_rows)).any():
            sample = replace(sample, drawn=self.drawn[is_kept], shares=self.shares[is_kept])
        return replace(sample, counts=tuple(counts.tolist()), nobs=nobs)

    @property
    def held_frame(self) -> Frame:
        """Refused: the rows are not in one place."""
        raise DataError(NEEDS_MEMORY)

    @property
    def has_rows(self) -> bool:
        """True: a saved model's sample is never partitioned."""
        return True

    @property
    def available(self) -> Frame:
        """The Dask frame's columns, without rows."""
        return outline(self.held_data)

    @property
    def held_data(self) -> Any:
        """The Dask frame."""
        if self.data is None:
            raise DataError("This needs the Dask frame, which a pickle does not keep. Fit again.")
        return self.data

    @property
    def pickle_loses_rows(self) -> bool:
        """True, unless the rows are gone already or the pickle is only a task for a worker."""
        return self.data is not None and not SENDING.get()

    @cached_property
    def rows(self) -> PartitionedRows:
        """The used rows, for a solver."""
        return replace(self._source(partial(_rows, self.reader)), known=self.known)

    def per_row(self, compute: Callable[[Observations], Any]) -> Any:
        """A lazy Series or frame with an entry for each used row."""
        data = narrowed(self.held_data, self.reader.columns, self.vectors)
        task = Box(partial(_labelled, self.reader, compute))
        return data.map_partitions(task, meta=task(self.drawn[:1])[:0])

    def total(
        self, measure: Callable[[Observations], Summary], extra: Sequence[str] = ()
    ) -> Summary:
        """One pass over the partitions."""
        inputs = self._source(_rows, extra).inputs
        return total(partial(_measured, self.reader, measure), inputs)  # type: ignore[no-any-return]

    def quartiles(self, compute: Callable[[Rows], Array]) -> list[float]:
        """The quartiles among the drawn rows, between the minimum and maximum of all the rows."""
        source = self.rows
        values = compute(self._drawn_rows)
        found = Counted(values, self._drawn_rows.repeat(self.shares)).quantiles(QUARTILES)
        if len(values) < source.n_rows:
            ends = source.total(lambda rows: list(extent(compute(rows))))
            found[[0, -1]] = extent(np.array(ends))
        return list(found.tolist())

    def grouped(self, groups: Any, option: str = "groups") -> tuple[PartitionedRows, int]:
        """The rows with the codes of their groups, and the number of groups."""
        vectors, text = with_option(self.held_data, groups, option)
        extra = names_in(text)
        sample = replace(self, vectors=self.vectors | vectors)
        reader = self.reader
        inputs = sample._source(_rows, extra).inputs
        pooled = pooled_levels(total(partial(_group_levels, reader, text, option), inputs))
        levels = pd.Index([pooled.levels[code] for code in pooled.codes.tolist()])
        source = sample._source(partial(_grouped, reader, text, option, levels), extra)
        # The drawn rows lack the groups' columns, and a rough look can take them for one group.
        drawn = replace(self._drawn_rows, groups=np.zeros(len(self.drawn), int))
        return replace(source, sample=lambda: drawn), len(levels)

    def has_rows_of(self, other: Sample) -> bool:
        """Whether each partition has as many rows, and the drawn ones the same labels."""
        if not isinstance(other, PartitionedSample):
            return False
        return (self.nobs, self.counts, self.labels) == (other.nobs, other.counts, other.labels)

    def with_formula(self, formula: str, *, same_rows: bool = False) -> Sample:
        """Learn another formula from the same frame, perhaps held to this sample's rows."""
        data = self.held_data
        recipe = replace(self.recipe, formula=formula)
        chooser = self.reader.chooser if same_rows else None
        frame = replace(outline(data), aliases=self.blueprint.aliases)
        return self._learn(recipe, data, self.vectors, frame, chooser)

    @property
    def has_frequencies(self) -> bool:
        """Whether some row that is at hand stands for more than one observation."""
        return self.data is not None and self.nobs > sum(self.counts)

    def _repeated(self) -> Sample:
        labels = self.data.columns.tolist()
        whole = narrowed(self.data, map(str, labels), self.vectors)
        task = Box(partial(_repeated, self.blueprint))
        rows = whole.map_partitions(task, meta=make_meta(whole).assign(**{FREQUENCIES: 1.0}))
        vectors = {name: rows[name] for name in (*self.vectors, FREQUENCIES)}
        frame = replace(outline(self.data), aliases=self.blueprint.aliases)
        sample = self._learn(self.recipe, rows[labels], vectors, frame, self.reader.chooser)
        return sample.changed(dropped=self.dropped)

    @cached_property
    def _drawn_rows(self) -> Rows:
        return self.blueprint.observe(Frame.of(self.drawn, hold=False), None).rows

    def _source(self, build: Callable[..., Rows], extra: Sequence[str] = ()) -> PartitionedRows:
        parts = partitions(narrowed(self.held_data, [*self.reader.columns, *extra], self.vectors))
        starts = np.cumsum([0, *self.counts]).tolist()
        inputs = [(part, starts[at]) for at, part in enumerate(parts) if self.counts[at]]
        return PartitionedRows(build, inputs, starts[-1], lambda: self._drawn_rows)

    def __getstate__(self) -> dict[str, Any]:
        # The reader may know the constants of a larger formula, whose rows this one is held to.
        gone = dict.fromkeys(["data", "drawn", "shares", "reader"])
        return super().__getstate__() | gone | {"vectors": {}, "known": {}}


def _rows(reader: Reader, part: pd.DataFrame, start: int) -> Rows:
    return replace(reader.observe(part).rows, start=start)


def _measured(
    reader: Reader, measure: Callable[[Observations], Summary], part: pd.DataFrame, _start: int
) -> Summary:
    return measure(reader.observe(part))


def _repeated(blueprint: Blueprint, part: pd.DataFrame) -> pd.DataFrame:
    run = blueprint.with_frequencies(blueprint.run(Frame.of(part, hold=False)))
    counts = np.asarray(frequencies_in(run.frame), np.intp)
    return part.iloc[np.arange(len(part)).repeat(counts)].assign(**{FREQUENCIES: 1.0})


def _labelled(reader: Reader, compute: Callable[[Observations], Any], part: pd.DataFrame) -> Any:
    observations = reader.observe(part)
    return observations.labelled(compute(observations))


def _group_levels(
    reader: Reader, groups: str, option: str, part: pd.DataFrame, _start: int
) -> list[Factor]:
    return [levels_of(groups_of(reader.blueprint, reader.observe(part), groups, option))]


def _grouped(
    reader: Reader,
    groups: str,
    option: str,
    levels: "pd.Index[Any]",
    part: pd.DataFrame,
    start: int,
) -> Rows:
    observations = reader.observe(part)
    factor = groups_of(reader.blueprint, observations, groups, option)
    codes = levels.get_indexer(pd.Index(factor.levels))[factor.codes]
    return replace(observations.rows, groups=codes, start=start)
