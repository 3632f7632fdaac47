"""What the learners' models share: the checks, and the way from a sample to a `Task`."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulae.backends.learners.copies import copy_groups
from formulae.backends.learners.scaling import Ranks, Standardised
from formulae.backends.learners.task import Learner, Matrix, Task, Tuning
from formulae.design.inputs import Inputs, in_memory, mean_and_sd, seeded_order
from formulae.design.observations import Observations
from formulae.design.preparation import prepare
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.fits.model import Model, require_plain_terms, settle_counts
from formulae.numerics.arrays import IntArray

MIN_ROWS = 5


def sample_for_trees(formula: str, data: Any, *options: Any) -> Sample:
    """`prepare` for data in memory, whose rows are kept where a predictor is missing."""
    return prepare(formula, in_memory(data), *options, keep_missing=True)


@dataclass(frozen=True, eq=False, repr=False)
class LearnerModel(Model):
    """A learner that has not been trained yet.

    Inputs are ranked, or standardised and then rounded to float32. That drops the last bits in
    which other units would differ, and which would otherwise break ties.
    """

    seed: int
    progress: bool

    folds: ClassVar[int] = 5
    takes_weights: ClassVar[bool] = True
    splits_on_inputs: ClassVar[bool] = False
    trains_on_one_core: ClassVar[bool] = False
    min_class_size: ClassVar[int] = 1
    response_type: ClassVar[type] = np.float32

    def __post_init__(self) -> None:
        super().__post_init__()
        label = self.response.label
        levels = self.response.levels
        nobs = self.sample.nobs
        require_plain_terms(self, weighted=self.takes_weights)
        settle_counts(self, "seed")
        if self.response.width is not None:
            raise DataError(f"`{self.backend}` takes one response, but `{label}` has several.")
        if nobs < MIN_ROWS:
            raise DataError(
                f"`{self.backend}` needs at least {MIN_ROWS} rows, so that some can be held "
                f"out, and has {nobs}."
            )
        if levels is not None and len(levels) == 1:
            raise DataError(f"The response `{label}` has only one value, {levels[0]!r}.")
        if levels is not None and 2 * len(levels) > nobs:
            raise DataError(
                f"The response `{label}` has {len(levels):,} classes in {nobs:,} rows, too many "
                "to learn. Merge rare classes or, if it is a quantity, make it numeric."
            )
        if levels is not None and not self.class_sizes.all():
            raise DataError(f"`{label}` is {levels[self.class_sizes.argmin()]!r} in no row.")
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
        codes = self.sample.observations.rows.response.astype(np.intp)
        return np.bincount(codes, minlength=self.n_classes)

    def levels_per_column(self, n_levels: int) -> int:
        """How many of a factor's levels share one column of codes; 1 gives indicators."""
        return 1

    @cached_property
    def inputs(self) -> Inputs:
        """The columns, in the data's units."""
        return Inputs.of(self.sample, self.levels_per_column)

    @cached_property
    def scalings(self) -> dict[int, Ranks | Standardised]:
        """The scaling of each numeric column. Codes and indicators stay as they are."""
        raw = self.inputs.raw(self.sample.observations)
        kind = Ranks if self.splits_on_inputs else Standardised
        return {int(j): kind.of(raw[:, j]) for j in np.flatnonzero(self.inputs.is_numeric)}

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
        """The scaled inputs of some rows."""
        values = self.inputs.raw(observations)
        for column, scaling in self.scalings.items():
            values[:, column] = scaling.apply(values[:, column])
        return values.astype(np.float32, order="C")

    @property
    def batch_rows(self) -> int:
        """The rows to predict in one call of the estimator, which Ctrl-C cannot interrupt."""
        return 100_000

    def batches(self, x: NDArray[Any]) -> list[NDArray[Any]]:
        """Some rows, in parts of `batch_rows`."""
        return np.array_split(x, math.ceil(len(x) / self.batch_rows))

    @cached_property
    def task(self) -> Task:
        """The rows to train on."""
        observations = self.sample.observations
        weights = observations.rows.weights
        y = observations.rows.response[self.order]
        if not self.n_classes:
            y = y - y.min()  # exactly, so that the rounding does not depend on the origin
            center, scale = mean_and_sd(y)
            y = (y - center) / scale
        y = y.astype(np.intp if self.n_classes else self.response_type)
        if weights is not None:
            weights = weights[self.order]
            weights = (weights / weights.mean()).astype(np.float32).astype(float)
        x = self.matrix(observations).take(self.order, axis=0)
        groups = copy_groups(x, y, self.inputs.is_numeric, observations.positions[self.order])
        if (distinct := groups.max() + 1) < (needed := max(MIN_ROWS, 2 * self.n_classes)):
            raise DataError(
                f"`{self.backend}` needs {needed} rows that are not copies of one another, and "
                f"has {distinct}."
            )
        return Task(x, y, weights, self.n_classes, self.seed, groups, self.min_class_size)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "task"}

    def tune(self, task: Task, folds: int) -> Tuning:
        """Choose the settings that were not given, by cross-validation within a task."""
        return Tuning({})

    @abstractmethod
    def train(self, task: Task, **settings: Any) -> Learner:
        """A learner with the settings that `tune` chose, trained on all of a task."""

    def tuning_table(self, index: "pd.Index[Any]", **losses: Any) -> pd.DataFrame:
        """Columns of a task's mean losses, as the RMSE in the data's units or the Brier score."""
        table = pd.DataFrame(losses, index)
        return table if self.n_classes else table**0.5 * self.response_units[1]
