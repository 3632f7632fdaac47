"""The options `folds=` and `groups=` of every kind of resampling: read, checked and dealt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from formulae.arguments import whole_number
from formulae.design.frames.values import DataColumn
from formulae.design.frequencies import FREQUENCIES
from formulae.design.groups import Grouping, one_grouping
from formulae.design.sample import Sample
from formulae.design.subjects import as_frequencies
from formulae.errors import DataError
from formulae.formula.syntax import quote
from formulae.messages import counted, listing
from formulae.numerics.arrays import IntArray
from formulae.numerics.data.folds import (
    RandomFolds,
    Split,
    contiguous_folds,
    grouped_folds,
    has_few_subjects,
    split_subjects,
    stratified_folds,
    with_folds,
)
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family

MAX_FOLDS = 1000  # that are fitted together
MAX_REPEATS = 1000
_TRIALS = "(trials)"

Folds: TypeAlias = int | Literal["loo"] | Grouping


def read_folds(sample: Sample, folds: Any) -> Folds:
    """A number of random folds, "loo", or the folds that a column or some labels give."""
    if isinstance(folds, str) and folds in ("loo", "LOO"):
        return "loo"
    if not (isinstance(folds, str) or np.ndim(folds)):
        return fold_count(folds)
    given = one_grouping(sample, folds, "folds")
    if given.count < 2:
        raise DataError("folds= has one value on all the rows, so none can be held out.")
    return given


def fold_count(folds: Any, available: int | None = None, unit: str = "row") -> int:
    """A number of folds, which any `available` rows or groups must be able to fill."""
    if not isinstance(folds, Real) or float(folds) % 1 != 0 or float(folds) < 2:
        raise ValueError(f"The number of folds= must be a whole number from 2 up, not {folds!r}.")
    count = int(float(folds))
    if available is not None and count > available:
        raise DataError(f"{counted(available, unit)} cannot fill {count} folds. Lower folds=.")
    return count


def outermost(ways: Sequence[Grouping]) -> Grouping:
    """The grouping that keeps the groups of every way whole. Crossed ways have none."""
    coarsest = min(ways, key=lambda way: way.count)
    if coarsest.count < 2:
        raise DataError("groups= has one value on all the rows, and resampling needs at least two.")
    if all(way is coarsest or is_nested(way.codes, coarsest.codes) for way in ways):
        return coarsest
    names = list(dict.fromkeys(way.name for way in ways if way.name))
    by = f", by {listing(names)}," if len(names) > 1 else ""
    example = f'groups="{names[0]}"' if names else "one column as groups="
    raise ValueError(
        f"The rows are grouped in ways that cross{by} and whole groups can be resampled in only "
        f"one. Choose it: give {example} to this function or, if it takes none, to fit."
    )


def is_nested(inner: IntArray, outer: IntArray) -> bool:
    """Whether entries that share an `inner` code always share their `outer` one."""
    outer_of = np.zeros(inner.max() + 1, outer.dtype)
    outer_of[inner] = outer
    return np.array_equal(outer_of[inner], outer)


def frequencies_of(rows: Rows) -> IntArray:
    """The number of subjects in each row."""
    return np.ones(rows.n_rows, int) if rows.frequencies is None else rows.frequencies.astype(int)


def has_independent_trials(family: Family | None) -> bool:
    """Whether a row's counts are of separate subjects, which a quasi family does not assume."""
    return family is not None and family.distribution == "binomial" and not family.quasi


def trials_as_weights(sample: Sample) -> Sample:
    """A sample of single trials with weights for their frequencies, which has the same likelihood.

    A back end that would repeat each row as often as it occurs then has no need to.
    """
    rows = sample.observations.rows
    frame = sample.held_frame
    weights = np.bincount(sample.observations.positions, rows.weights, len(frame)).astype(float)
    read = {name: column for name, column in frame.read.items() if name != FREQUENCIES}
    options: dict[str, Any] = {"weights": quote(_TRIALS), "freq_weights": None}
    columns = tuple(name for name in sample.blueprint.columns if name != FREQUENCIES)
    return replace(
        sample,
        recipe=replace(sample.recipe, **options),
        blueprint=replace(sample.blueprint, columns=(*columns, _TRIALS), **options),
        nobs=rows.n_rows,
        frame=replace(frame, read=read | {_TRIALS: DataColumn(weights)}),
    )


@dataclass(frozen=True, eq=False)
class Splits:
    """A split into `count` folds for each repeat.

    If it `leaves_one_out`, a fold stands for each subject of one row in turn. A fold is
    predicted from all the other rows, unless `training` has its rows.
    """

    repeats: tuple[Split, ...]
    count: int
    title: str
    leaves_one_out: bool = False
    training: tuple[IntArray, ...] = ()


def split(
    sample: Sample,
    folds: Folds,
    repeats: int = 1,
    seed: int = 0,
    *,
    groups: Grouping | None = None,
    classes: IntArray | None = None,
    in_blocks: bool = False,
) -> Splits:
    """Split a sample's subjects or whole `groups`, at random or `in_blocks` of successive rows.

    Subjects that are split at random share out any `classes` evenly.
    """
    repeats = whole_number("repeats", repeats, 1, MAX_REPEATS)
    if repeats > 1 and not isinstance(folds, int):
        raise ValueError("repeats= needs random folds: give folds= as a number.")
    if repeats > 1 and in_blocks:
        raise ValueError("The blocks for a fit with HAC errors are not random. Leave out repeats=.")
    frequencies = frequencies_of(sample.observations.rows)
    rows = np.arange(len(frequencies))

    def of_whole_rows(labels: IntArray, title: str) -> Splits:
        return Splits((Split(rows, labels, frequencies),), int(labels.max()) + 1, title)

    if isinstance(folds, Grouping):
        return of_whole_rows(folds.codes, f"Cross-validation on {folds.count} given folds")
    if folds == "loo":
        if groups:
            return of_whole_rows(groups.codes_as_met, "Leave-one-group-out cross-validation")
        return replace(of_whole_rows(rows, "Leave-one-out cross-validation"), leaves_one_out=True)

    available = groups.count if groups else len(rows) if in_blocks else sample.nobs
    count = fold_count(folds, available, "group" if groups else "row")
    title = f"{count}-fold cross-validation"
    if in_blocks:
        units = groups.codes_as_met if groups else rows
        blocks = contiguous_folds(np.bincount(units, frequencies), count)
        return of_whole_rows(blocks[units], f"{title} in contiguous blocks")

    def dealt(repeat: int) -> Split:
        if groups:
            labels = grouped_folds(groups.codes_as_met, count, seed, repeat)
            return Split(rows, labels, frequencies)

        def deal(subjects: IntArray) -> IntArray:
            if classes is None:
                return RandomFolds(len(subjects), count, seed, repeat).labels()
            return stratified_folds(classes[subjects], count, seed, repeat)

        return split_subjects(frequencies, count, [seed, repeat], deal)

    is_stratified = classes is not None and has_few_subjects(frequencies)
    title += " by group" if groups else ", stratified" if is_stratified else ""
    title += f", repeated {repeats} times" if repeats > 1 else ""
    return Splits(tuple(map(dealt, range(repeats))), count, title)


def folded_rows(
    sample: Sample, family: Family | None, given: Any, seed: int, n_classes: int = 2
) -> tuple[RowSource, int]:
    """The rows for a solver that fits all folds together, with folds as `groups`; and their number.

    Rows in memory that stand for several subjects come in parts, one for each fold and outcome.
    A response of `n_classes` classes needs no family.
    """
    folds = read_folds(sample, given)
    source = sample.rows
    if isinstance(folds, Grouping):
        labelled = source.pair(folds.rows, lambda own, other: replace(own, groups=other.groups))
        return labelled, _few(folds.count)
    if isinstance(source, Rows):
        source = as_frequencies(sample, is_binomial=has_independent_trials(family)).rows
    available = source.nobs if isinstance(source, Rows) else source.n_rows
    count = _few(available if folds == "loo" else min(folds, available))
    stratified = family is None or family.name != "gaussian"
    deal = partial(with_folds, count=count, seed=seed, stratified=stratified, n_classes=n_classes)
    if not isinstance(source, Rows) or source.frequencies is None:
        return deal(source), count
    single = source.unrepeated

    def labels(subjects: IntArray) -> IntArray:
        return deal(single.take(subjects)).total(lambda rows: np.asarray(rows.groups))

    parts = split_subjects(frequencies_of(source), count, [seed], labels)
    rows = single.take(parts.rows)
    counts = parts.counts.astype(float)
    return replace(rows, weights=rows.weigh(counts), frequencies=counts, groups=parts.folds), count


def _few(count: int) -> int:
    if count > MAX_FOLDS:
        raise DataError(f"folds= makes {count:,} folds, of at most {MAX_FOLDS:,}. Use fewer folds.")
    return count
