"""Folds that respect the rows' clusters, order and trials, or that a splitter chooses."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.validation.candidates import Candidate
from formulae.core.folds import (
    Splits,
    fold_count,
    frequencies_of,
    is_nested,
    outermost,
    read_folds,
    split,
)
from formulae.core.responses import class_weights
from formulae.design.groups import Grouping, groupings
from formulae.design.sample import Sample, groups_of
from formulae.errors import DataError
from formulae.messages import counted
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.folds import Split, contiguous_folds


def plan(
    candidates: list[Candidate], given: Any, groups: Any, time: Any, repeats: int, seed: int
) -> tuple[list[Candidate], Splits, list[str]]:
    """The candidates on the rows that are split, the splits, and notes on how they were made."""
    clusters = [
        way
        for each in candidates
        if each.covariance.groups is not None
        for way in groupings(each.sample, each.covariance.groups)
    ]
    if time is not None or is_splitter(given):
        splits = _with_training_rows(candidates, given, groups, time, repeats)
        return candidates, splits, _split_clusters(clusters, splits)
    folds = read_folds(candidates[0].sample, given)
    is_serial = any(each.covariance.cov_type == "HAC" for each in candidates)
    units = None
    notes = []
    if isinstance(folds, Grouping):
        if groups is not None:
            raise ValueError("With the folds given row by row, groups= has no part to play.")
    elif groups is not None:
        units = outermost(groupings(candidates[0].sample, groups))
    elif any(each.covariance.cov_type == "DK" for each in candidates):
        raise ValueError(
            "Random folds would predict a time from its neighbours, on which the fit lets it "
            "depend. Give the column of times as time=."
        )
    elif whole := [way for way in clusters if not _holds_levels(way, candidates)]:
        units = outermost(whole)
        notes.append(f"The {_described(units)} are held out whole.")
    elif not is_serial:
        candidates = _on_trials(candidates)
    if clusters and units and isinstance(folds, int):
        folds = min(folds, units.count)
    in_blocks = is_serial and groups is None and isinstance(folds, int)
    splits = split(
        candidates[0].sample,
        folds,
        repeats,
        seed,
        groups=units,
        classes=_strata(candidates),
        in_blocks=in_blocks,
    )
    if in_blocks:
        notes.append(
            "The folds are contiguous blocks, since HAC errors allow for serial dependence."
        )
    elif is_serial and splits.leaves_one_out:
        notes.append(
            "A row is predicted from its neighbours, on which HAC errors let it depend, so the "
            "error is optimistic. For contiguous blocks, give folds= as a number."
        )
    return candidates, splits, notes + _split_clusters(clusters, splits)


def _with_training_rows(
    candidates: list[Candidate], given: Any, groups: Any, time: Any, repeats: int
) -> Splits:
    sample = candidates[0].sample
    if repeats != 1:
        raise ValueError("time= and splitters make their own folds. Leave out repeats=.")
    if time is None:
        strata = _strata(candidates)
        y = sample.observations.rows.response if strata is None else strata
        codes = None if groups is None else outermost(groupings(sample, groups)).codes_as_met
        return splitter_splits(sample, given, y, codes)
    if groups is not None or not (isinstance(given, Real) or str(given) == "loo"):
        raise ValueError('With time=, give folds= as a number or "loo", and leave out groups=.')
    return forward_splits(sample, time, given)


def _holds_levels(way: Grouping, candidates: list[Candidate]) -> bool:
    """Whether clusters hold whole absorbed levels, which cannot be predicted once held out."""
    factors = (x for each in candidates for x in each.sample.observations.rows.absorbed)
    return any(is_nested(factor.codes, way.codes) for factor in factors)


def _split_clusters(clusters: list[Grouping], splits: Splits) -> list[str]:
    """A note on each way of clustering that the folds do not respect."""
    rows, folds, _ = splits.repeats[0]

    def is_whole(codes: IntArray) -> bool:
        if not splits.training:
            return is_nested(codes[rows], folds)
        return not np.isin(codes[rows[folds == 0]], codes[splits.training[0]]).any()

    return [
        f"The folds split the {_described(way)}, so the error is optimistic for new clusters."
        for way in clusters
        if not is_whole(way.codes)
    ]


def _described(way: Grouping) -> str:
    return f"{way.count:,} clusters of {way.name}" if way.name else f"{way.count:,} clusters"


def _on_trials(candidates: list[Candidate]) -> list[Candidate]:
    """The candidates on single trials, if all of them count the same ones."""
    found = [each.on_trials() for each in candidates]
    first, *others = (each.sample.observations.rows for each in found)
    is_alike = all(np.array_equal(frequencies_of(first), frequencies_of(x)) for x in others)
    return found if is_alike else candidates


def _strata(candidates: Sequence[Candidate]) -> IntArray | None:
    """Each row's class, or its commonest, if all the models predict classes."""
    kinds = [each.whole.classes or () for each in candidates]
    if not all(kinds):
        return None
    strata: IntArray = np.argmax(
        class_weights(candidates[0].sample.observations.rows, len(kinds[0])), axis=0
    )
    return strata


def is_splitter(folds: Any) -> bool:
    """Whether folds are given as a scikit-learn splitter."""
    return callable(getattr(folds, "get_n_splits", None))


def forward_splits(sample: Sample, time: Any, folds: Any) -> Splits:
    """Cut time into one block more than `folds`, and predict each from all those before it."""
    times = groups_of(sample.blueprint, sample.observations, time, "time")
    if not times.ordered and any(isinstance(level, str) for level in times.levels):
        raise DataError(
            "time= holds text, whose order need not be that of time. Convert it with "
            "pd.to_datetime, or make it an ordered categorical."
        )
    ranks = (
        np.arange(len(times.levels))
        if times.ordered
        else pd.Index(times.levels).argsort().argsort()
    )
    steps = np.unique(ranks[times.codes], return_inverse=True)[1]
    later = int(steps.max())
    count = fold_count(later if folds == "loo" else folds, later, "later time")
    sizes = np.bincount(steps, frequencies_of(sample.observations.rows))
    blocks = contiguous_folds(sizes, count + 1)[steps]
    pairs = ((np.flatnonzero(blocks <= k), np.flatnonzero(blocks == k + 1)) for k in range(count))
    return _of_pairs(sample, pairs, f"{count}-fold cross-validation forward in time")


def splitter_splits(
    sample: Sample, splitter: Any, y: Array | IntArray, groups: IntArray | None
) -> Splits:
    """The folds into which a scikit-learn splitter puts the used rows."""
    pairs = splitter.split(np.zeros((len(y), 1)), y, groups)
    return _of_pairs(sample, pairs, f"Cross-validation by {type(splitter).__name__}")


def _of_pairs(sample: Sample, pairs: Iterable[tuple[IntArray, IntArray]], title: str) -> Splits:
    """Splits from training and test rows. A fold that tests a row again starts a new repeat."""
    frequencies = frequencies_of(sample.observations.rows)
    training = []
    repeats: list[dict[int, IntArray]] = [{}]
    tested = np.zeros(len(frequencies), bool)
    for fold, (train, test) in enumerate(pairs):
        if not (len(train) and len(test)) or np.intersect1d(train, test).size:
            raise DataError(f"Fold {fold + 1} needs rows to train on, and other rows to test.")
        if max(np.max(train), np.max(test)) >= len(tested):
            raise DataError(
                f"Fold {fold + 1} points beyond the {counted(len(tested), 'row')} that the models "
                "use. Drop the rows with missing values before making the splitter."
            )
        if tested[test].any():
            repeats.append({})
            tested[:] = False
        tested[test] = True
        repeats[-1][fold] = test
        training.append(train)
    if not training:
        raise DataError("The splitter gives no folds.")

    def joined(tests: dict[int, IntArray]) -> Split:
        rows = np.concatenate(list(tests.values()))
        return Split(
            rows, np.repeat(list(tests), list(map(len, tests.values()))), frequencies[rows]
        )

    return Splits(tuple(map(joined, repeats)), len(repeats[0]), title, training=tuple(training))
