"""From the arguments `folds=`, `groups=` and `repeats=` to a fold for every row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.arguments import whole_number
from formulae.design.groups import one_grouping
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.messages import counted
from formulae.numerics.arrays import IntArray
from formulae.numerics.data.folds import RandomFolds, grouped_folds, stratified_folds

MAX_REPEATS = 1000


@dataclass(frozen=True, eq=False)
class Splits:
    """For each repeat, the fold of each row, from 0 to `count - 1`."""

    labels: tuple[IntArray, ...]
    count: int
    title: str

    @property
    def leaves_one_out(self) -> bool:
        """Whether each row is a fold."""
        return self.count == len(self.labels[0])


def split(
    sample: Sample, folds: Any, groups: Any, repeats: int, seed: int, classes: IntArray | None
) -> Splits:
    """Split a sample's rows; at random, each of any `classes` is shared out evenly."""
    repeats = whole_number("repeats", repeats, 1, MAX_REPEATS)
    is_loo = isinstance(folds, str) and folds in ("loo", "LOO")
    is_given = not is_loo and (isinstance(folds, str) or np.ndim(folds) > 0)
    if (is_loo or is_given) and repeats > 1:
        raise ValueError("repeats= needs random folds: give folds= as a number.")
    if is_given:
        if groups is not None:
            raise ValueError("With the folds given row by row, groups= has no part to play.")
        labels, count = _codes(sample, folds, "folds")
        return Splits((labels,), count, f"Cross-validation on {count} given folds")

    members: IntArray = np.arange(sample.nobs)
    unit = "row"
    units = sample.nobs
    if groups is not None:
        unit = "group"
        members, units = _codes(sample, groups, "groups")
    if is_loo:
        title = f"Leave-one-{'' if groups is None else 'group-'}out cross-validation"
        return Splits((members,), units, title)
    count = fold_count(folds, units, unit)

    def deal(repeat: int) -> IntArray:
        if groups is not None:
            return grouped_folds(members, count, seed, repeat)
        if classes is not None:
            return stratified_folds(classes, count, seed, repeat)
        return RandomFolds(units, count, seed, repeat).labels()

    manner = " by group" if groups is not None else "" if classes is None else ", stratified"
    again = f", repeated {repeats} times" if repeats > 1 else ""
    title = f"{count}-fold cross-validation{manner}{again}"
    return Splits(tuple(map(deal, range(repeats))), count, title)


def fold_count(folds: Any, available: int, unit: str = "row") -> int:
    """A number of folds, which so many rows or groups must be able to fill."""
    if isinstance(folds, bool) or not isinstance(folds, int | np.integer) or folds < 2:
        raise ValueError(f"The number of folds= must be a whole number from 2 up, not {folds!r}.")
    if folds > available:
        raise DataError(f"{counted(available, unit)} cannot fill {folds} folds. Lower folds=.")
    return int(folds)


def _codes(sample: Sample, given: Any, option: str) -> tuple[IntArray, int]:
    grouping = one_grouping(sample, given, option)
    if grouping.count < 2:
        raise DataError(f"{option}= has one value on all the rows, so none can be held out.")
    return grouping.codes, grouping.count
