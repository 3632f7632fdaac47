"""Folds that respect what the compared fits declare of their rows: clusters, order and trials."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from formulae.analysis.validation.candidates import Candidate
from formulae.analysis.validation.ordered import forward_splits, is_splitter, splitter_splits
from formulae.core.folds import (
    Splits,
    frequencies_of,
    is_nested,
    outermost,
    read_folds,
    split,
)
from formulae.core.responses import class_weights
from formulae.design.groups import Grouping, groupings
from formulae.numerics.arrays import IntArray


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
    elif clusters:
        units = outermost(clusters)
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
        codes = None if groups is None else outermost(groupings(sample, groups)).codes
        return splitter_splits(sample, given, y, codes)
    if groups is not None or not (isinstance(given, Real) or str(given) == "loo"):
        raise ValueError('With time=, give folds= as a number or "loo", and leave out groups=.')
    return forward_splits(sample, time, given)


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
