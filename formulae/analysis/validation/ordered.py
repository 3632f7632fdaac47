"""Folds that come with their own training rows: the past of each, or a splitter's choice."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulae.core.folds import Splits, fold_count, frequencies_of
from formulae.design.sample import Sample, groups_of
from formulae.errors import DataError
from formulae.messages import counted
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.folds import Split, contiguous_folds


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
