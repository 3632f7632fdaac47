"""The rows on which a fit is judged: its own, or others that have the response."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from formulae.analysis.unseen import level_mean
from formulae.core.protocols import Predictive
from formulae.core.responses import class_weights
from formulae.design.frames.frame import Frame
from formulae.design.options import Unseen
from formulae.design.outcomes import absent_response, observed_rows, weighted
from formulae.design.unseen import by_unseen_factors
from formulae.errors import DataError, warn
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Judged:
    """Rows that have a response, a weight and a fit's `mean`, with `notes` on any others."""

    fit: Predictive
    rows: Rows
    mean: Array
    notes: list[str]

    @classmethod
    def of(cls, fit: Predictive, data: Any = None, unseen: Unseen = "raise") -> "Judged":
        """The fitted rows, which a learner predicts out of sample, or those of other `data`."""
        if data is None:
            return cls._complete(fit, fit.sample.observations.rows, [], fit.judged_mean())
        blueprint = fit.blueprint
        frame = Frame.of(data, hold=False)
        if absent := absent_response(blueprint, frame):
            raise DataError(
                f"To judge predictions, the rows need the response's column {listing(absent)}. "
                "For the predictions alone, use predict()."
            )
        found = blueprint.replay(frame, unseen)
        predict = partial(level_mean, fit, fit.mean)
        mean = by_unseen_factors(blueprint.layouts, blueprint.equation_variables, found, predict)
        rows = observed_rows(
            blueprint, found, is_share=fit.classes is not None or fit.predicts_risk
        )
        judged = cls._complete(fit, *weighted(blueprint, found, rows), mean)
        if lost := len(frame) - judged.rows.n_rows:
            judged.notes.append(
                f"Left out, with no response, weight or prediction: {counted(lost, 'row')}."
            )
        return judged

    @classmethod
    def _complete(cls, fit: Predictive, rows: Rows, notes: list[str], mean: Array) -> "Judged":
        lacking = np.isnan(np.column_stack((rows.response, mean))).any(axis=1)
        known = np.flatnonzero(~lacking & (rows.weigh(np.ones(1)) > 0))
        if not len(known):
            raise DataError("No row has both a response and a prediction, so none can be judged.")
        for note in notes:
            warn(note)
        if len(known) == rows.n_rows:
            return cls(fit, rows, mean, notes)
        return cls(fit, rows.take(known), mean[known], notes)

    @property
    def weights(self) -> Array:
        """Each row's weight."""
        return self.rows.weigh(np.ones(self.rows.n_rows))

    @cached_property
    def probabilities(self) -> Array:
        """A column for each class."""
        return probabilities(self.mean)

    @cached_property
    def counts(self) -> Array:
        """Each row's weight in each class."""
        return np.column_stack(class_weights(self.rows, self.probabilities.shape[1]))

    @cached_property
    def subjects(self) -> Array:
        """The `counts` as numbers of independent subjects, which is what intervals need.

        A binomial fit's whole weights are trials. Other weights give Kish's effective sample size.
        """
        single = self.rows.unrepeated
        sizes = single.weigh(np.ones(single.n_rows))
        if self.fit.family is not None and not (sizes % 1).any():
            return self.counts
        sizes = sizes if single.trials is None else sizes / single.trials
        return self.counts / float(np.average(sizes, weights=self.weights))


def probabilities(mean: Array) -> Array:
    """A column for each class, from a fit's `mean`."""
    return mean if mean.ndim == 2 else np.column_stack((1 - mean, mean))
