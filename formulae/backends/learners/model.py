"""What the learners' models share: the checks, and the way from a sample to a `Task`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from formulae.backends.base import Model
from formulae.backends.inputs import (
    Inputs,
    mean_and_sd,
    require_plain_terms,
    seeded_order,
    settle_counts,
)
from formulae.backends.learners.task import Learner, Matrix, Task, Trial
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.blas import in_parallel

LEAST_ROWS = 5
_FARTHEST = 1e15  # standardised values are clipped here, so that their squares fit in float32


@dataclass(frozen=True, eq=False, repr=False)
class LearnerModel(Model):
    """A learner that has not been trained yet.

    Inputs are standardised and then rounded to float32, which drops the last bits in which other
    units would differ: those bits break ties, and so would change the whole of a tree.
    """

    seed: int
    progress: bool

    folds: ClassVar[int] = 5
    takes_weights: ClassVar[bool] = True
    splits_on_inputs: ClassVar[bool] = False
    response_type: ClassVar[type] = np.float32

    def __post_init__(self) -> None:
        super().__post_init__()
        label, levels, nobs = self.response.label, self.response.levels, self.sample.nobs
        require_plain_terms(self, weighted=self.takes_weights)
        settle_counts(self, "seed")
        if self.response.width is not None:
            raise DataError(f"`{self.backend}` takes one response, but `{label}` has several.")
        if nobs < LEAST_ROWS:
            raise DataError(
                f"`{self.backend}` needs at least {LEAST_ROWS} rows, so that some can be held "
                f"out, and has {nobs}."
            )
        if levels is not None and len(levels) == 1:
            raise DataError(f"The response `{label}` has only one value, {levels[0]!r}.")
        if levels is not None and 2 * len(levels) > nobs:
            raise DataError(
                f"The response `{label}` has {len(levels):,} classes in {nobs:,} rows, too many "
                "to learn. Merge rare classes or, if it is a quantity, make it numeric."
            )
        if levels is not None and np.count_nonzero(self.class_sizes > 1) < 2:
            raise DataError(
                f"`{label}` is {levels[self.class_sizes.argmin()]!r} in only one row, which "
                "cannot both train a learner and test it."
            )

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for a regression."""
        return len(self.response.levels or ())

    @property
    def class_sizes(self) -> IntArray:
        """The number of rows in each class."""
        return np.bincount(self.sample.observations.rows.response.astype(np.intp))

    def levels_per_column(self, n_levels: int) -> int:
        """How many of a factor's levels share one column of codes; 1 gives indicators."""
        return 1

    @cached_property
    def inputs(self) -> Inputs:
        """The columns, with each number's centre and scale. Codes and indicators stay as is."""
        inputs = Inputs.of(self.sample, self.levels_per_column)
        measure = _median_and_spread if self.splits_on_inputs else mean_and_sd
        return inputs.scaled_by(measure, self.sample.observations)

    @cached_property
    def response_units(self) -> tuple[float, float]:
        """The centre and scale that the estimator's response was standardised with."""
        return (0.0, 1.0) if self.n_classes else mean_and_sd(self.sample.observations.rows.response)

    @cached_property
    def order(self) -> IntArray:
        """The used rows, in the order of the task."""
        observations = self.sample.observations
        variables = self.sample.blueprint.variables
        keys = [observations.rows.response]
        for label in sorted(variables, key=lambda label: variables[label].levels is not None):
            keys += list(np.atleast_2d(observations.values[label].T))
        weights = observations.rows.weights
        return seeded_order(keys if weights is None else [*keys, weights], self.seed)

    def matrix(self, observations: Observations) -> Matrix:
        """The standardised inputs of some rows."""
        values = self.inputs.matrix(observations)
        return np.clip(values, -_FARTHEST, _FARTHEST, out=values).astype(np.float32, order="C")

    @property
    def batch_rows(self) -> int:
        """The rows to predict in one call of the estimator, which Ctrl-C cannot interrupt."""
        return 100_000

    def batches(self, x: NDArray[Any]) -> list[NDArray[Any]]:
        """Some rows, in parts of `batch_rows`."""
        return np.array_split(x, math.ceil(len(x) / self.batch_rows))

    def task(self) -> Task:
        """The rows to train on."""
        observations, (center, scale) = self.sample.observations, self.response_units
        y, weights = (observations.rows.response - center) / scale, observations.rows.weights
        y = y.astype(np.intp if self.n_classes else self.response_type)
        if weights is not None:
            weights = (weights / weights.mean()).astype(np.float32).astype(float)
        task = Task(self.matrix(observations), y, weights, self.n_classes, self.seed)
        return task.take(self.order)

    def trials(self, learner: Learner, task: Task) -> list[Trial]:
        """A learner trained without each held-out part, beside that part."""
        splits = task.splits(self.folds)
        trained = in_parallel(lambda held: learner.trained(task.without(held)), splits, len(task))
        return list(zip(trained, splits, strict=True))


def _median_and_spread(values: Array) -> tuple[float, float]:
    """Trees see no gap below 1e-7, so one wild value must not set the scale for all the others."""
    distinct = np.unique(values)  # 0.7 rather than 0.75 leaves out the largest of three
    low, middle, high = (distinct[round(share * (len(distinct) - 1))] for share in (0.25, 0.5, 0.7))
    return float(middle), float(high - low) or 1.0
