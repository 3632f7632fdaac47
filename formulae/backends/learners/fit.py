"""What every trained learner has: predictions, out-of-sample error and importance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from formulae.backends.classes import Classifier, event_notes
from formulae.backends.learners.importance import Importance, permutation_importance
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.scaling import Standardised
from formulae.backends.learners.task import Learner, Task, Trial
from formulae.design.observations import Observations
from formulae.design.sample import over_new_rows
from formulae.errors import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.blas import in_parallel, threads_for
from formulae.report import Block, Text, frame_table
from formulae.report.plots.learners import mark_out_of_sample, tuning_plot
from formulae.report.progress import counted_off

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "rsquared": "R-squared",
    "accuracy": "Accuracy",
    "brier": "Brier score",
    "auc": "AUC",
}
_MOST_CLASSES_SHOWN = 12
INNER_FOLDS = 3  # that tune a learner within each of the folds that judge it


class _HeldOut(Observations):
    """The fitted rows, when each is to be predicted by learners that did not see it."""


@dataclass(frozen=True, eq=False, repr=False)
class LearnerFit(Classifier):
    """A trained learner.

    `chosen` has the settings that were used, given or tuned, and `tuning` the held-out `error` of
    each that was tried: the RMSE, or for classes the Brier score. The least of those is optimistic,
    so out-of-sample figures come from nested cross-validation, run when one is first asked for.

    Without `data`, the confusion matrix, the ROC curve and its area are out of sample.
    """

    model: LearnerModel
    title: str
    learner: Learner
    chosen: dict[str, Any]
    tuning: pd.DataFrame | None = None

    lacks: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("params", "bse", "pvalues", "tidy"), "See importance() or plot_effect()."),
        **dict.fromkeys(("rsquared", "rmse"), "On its own rows that would mislead: see `error`."),
    }

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels of the response's classes; None for a regression."""
        return self.model.response.levels

    @property
    def estimator(self) -> Any:
        """The scikit-learn estimator. It takes `inputs`, and predicts in `response_units`."""
        return self.learner.estimator

    @property
    def response_units(self) -> tuple[float, float]:
        """The centre and scale: a prediction is ``centre + scale * estimator.predict(...)``."""
        return self.model.response_units

    def inputs(self, new: Any = None) -> Any:
        """The fitted rows, or `new` ones, as the estimator takes them.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.knn("mpg ~ wt + C(am)", fm.datasets.load("mtcars")).fit()
        >>> list(fit.inputs())
        ['wt', 'C(am)[1]']
        """

        def columns(observations: Observations) -> dict[str, Any]:
            matrix = self.learner.inputs(self.model.matrix(observations))
            return dict(zip(self.model.inputs.names, matrix.T, strict=True))

        if new is None:
            return self.sample.per_row(columns)
        return over_new_rows(self.blueprint, new, columns)

    @property
    def out_of_sample(self) -> Any:
        """Each row's prediction by learners that did not see it; NaN if it was never held out."""
        return self.sample.observations.labelled(self._mean(self._judged(None)))

    @property
    def validation(self) -> str:
        """How the out-of-sample error was found."""
        if len(self._splits) == 1:
            return f"{len(self._splits[0]):,} held-out rows"
        return f"{len(self._splits)}-fold cross-validation"

    @cached_property
    def error(self) -> "pd.Series[float]":
        """Out of sample: `rmse`, `mae` and `rsquared`, or `accuracy`, `brier` and `auc`."""
        return self._errors.iloc[0].rename(None)

    def importance(self, repeats: int | None = None, *, seed: int = 0) -> Importance:
        """How much the out-of-sample error rises when each column of the data is shuffled.

        A column moves whole, with all its levels and in every term that reads it. The error is
        the mean squared error, or for classes the Brier score.

        Parameters
        ----------
        repeats : int, optional
            The shuffles to average over: by default 5, falling to 1 on large data.
        seed : int

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.forest("mpg ~ wt + qsec", fm.datasets.load("mtcars"), trees=50).fit()
        >>> fit.importance().frame.index.tolist()
        ['wt', 'qsec']
        """
        return permutation_importance(self.model, self._trials, self.validation, repeats, seed)

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        extremes: int = 3,
        ax: "Axes | None" = None,
    ) -> Any:
        """The panels that every fit has, drawn from the out-of-sample predictions.

        A learner can follow its own rows so closely that their residuals show nothing.
        """
        view = _HeldOutFit(self.model, self.title, self.learner, self.chosen)
        vars(view)["unseen"] = self.unseen
        return mark_out_of_sample(Classifier.plot(view, which, extremes=extremes, ax=ax))

    def plot_tuning(self, ax: "Axes | None" = None) -> "Axes":
        """The out-of-sample error against the setting that was tuned."""
        if self.tuning is None:
            raise ValueError(f"Nothing was tuned in this fit of `{self.model.backend}`.")
        return tuning_plot(self.tuning, self.chosen, "Brier score" if self.classes else "RMSE", ax)

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        notes = [*event_notes(self.model.response), *super().notes]
        if self.classes and (lone := np.flatnonzero(self.model.class_sizes == 1)).size:
            named = listing(self.classes[code] for code in lone)
            notes.append(f"A class of one row cannot be judged out of sample: {named}.")
        if not self.classes and np.isin(self.sample.observations.rows.response, (0, 1)).all():
            label = self.model.response.label
            notes.append(f"`{label}` is taken as a number. For classes, write C({label}).")
        scalings = self.model.scalings.items()
        if far := [j for j, s in scalings if isinstance(s, Standardised) and s.has_far_values]:
            named = listing(self.model.inputs.names[j] for j in far)
            notes.append(f"Values far from the rest were pulled in, keeping their order: {named}.")
        return notes

    @cached_property
    def unseen(self) -> Array:
        """The task's out-of-sample predictions; NaN for rows that were never held out."""
        task = self.model.task()

        def predicted(trial: Trial) -> tuple[IntArray, Array]:
            learner, rows = trial
            return rows, np.vstack([learner.predict(x) for x in self.model.batches(task.x[rows])])

        with threads_for(task.x.size):
            trials = self._trials(task)
            return task.pooled(in_parallel(predicted, trials, self._shared(task)))

    @cached_property
    def _splits(self) -> list[IntArray]:
        return self.model.task().splits(self.model.folds)

    @cached_property
    def _fold_settings(self) -> dict[int, dict[str, Any]]:
        """The settings of each fold that has been tuned, for `importance` to train with again."""
        return {}

    def _trials(self, task: Task) -> list[Trial]:
        """For each held-out part, a learner that was both tuned and trained without it."""
        splits = task.splits(self.model.folds)
        vars(self)["_splits"] = splits
        settings = self._fold_settings

        def trial(fold: int) -> Trial:
            rest = task.without(splits[fold])
            if fold not in settings:
                settings[fold] = self.model.tune(rest, INNER_FOLDS).settings
            return self.model.train(rest, **settings[fold]), splits[fold]

        trials = in_parallel(trial, range(len(splits)), self._shared(task))
        return counted_off(trials, "Validating", len(splits), enabled=self.model.progress)

    def _shared(self, task: Task) -> int:
        """The rows to share among threads: none, if each learner already uses every core."""
        return len(task) if self.model.trains_on_one_core else 0

    def _predicted(self, observations: Observations) -> Array:
        """A column for the response, or one for each class."""
        if isinstance(observations, _HeldOut):
            predicted = np.empty_like(self.unseen)
            predicted[self.model.order] = self.unseen
        elif observations.rows.n_rows == 0:
            predicted = np.empty((0, self.model.n_classes or 1))
        else:
            x = self.model.matrix(observations)
            batches = self.model.batches(x)
            with threads_for(max(len(x), self.nobs) * x.shape[1]):
                each, shown = map(self.learner.predict, batches), self.model.progress
                predicted = np.vstack(counted_off(each, "Predicting", len(batches), enabled=shown))
        center, scale = self.response_units
        return center + scale * predicted

    def _probabilities(self, observations: Observations) -> Array:
        return self._predicted(observations)

    def _mean(self, observations: Observations) -> Any:
        predicted = self._predicted(observations)
        return self._by_class(predicted) if predicted.shape[1] > 2 else predicted[:, -1]

    def _resid(self, observations: Observations) -> Any:
        if self.model.n_classes <= 2:
            return super()._resid(observations)
        observed = observations.rows.response[:, None] == np.arange(self.model.n_classes)
        return self._by_class(observed - self._predicted(observations))

    def _judged(self, data: Any) -> Observations:
        found = super()._judged(data)
        if data is not None:
            return found
        return _HeldOut(*(getattr(found, field.name) for field in fields(found)))

    def _row_figures(self, observations: Observations) -> dict[str, Any]:
        predicted, unseen = self._predicted(observations), self._predicted(self._judged(None))
        y = observations.rows.response
        if self.model.n_classes <= 2:
            fitted = predicted[:, -1]
            return {"fitted": fitted, "resid": y - fitted, "out_of_sample": unseen[:, -1]}
        # With more than two classes, the figures are for the class that the row is in.
        own = np.arange(len(y)), y.astype(np.intp)
        return {"fitted": predicted[own], "resid": 1 - predicted[own], "out_of_sample": unseen[own]}

    @cached_property
    def _errors(self) -> pd.DataFrame:
        """The learner's error, over that of a constant prediction on the same rows."""
        rows, predicted = self.sample.observations.rows, self._predicted(self._judged(None))
        held = np.flatnonzero(np.isfinite(predicted[:, 0]))
        groups = np.arange(len(predicted))
        task = Task(predicted, rows.response, rows.weights, self.model.n_classes, 0, groups)
        task = task.take(held)
        constant = np.average(task.targets, axis=0, weights=task.weights)
        both = predicted[held], np.broadcast_to(constant, task.x.shape)
        losses = np.array([task.loss(each) for each in both])
        if not self.classes:
            mae = [np.average(abs(each[:, 0] - task.y), weights=task.weights) for each in both]
            explained = 1 - losses / (losses[1] if np.ptp(task.y) else np.nan)
            columns = {"rmse": np.sqrt(losses), "mae": mae, "rsquared": explained}
            return pd.DataFrame(columns, [self.model.backend, "mean alone"])
        right = [np.average(each.argmax(axis=1) == task.y, weights=task.weights) for each in both]
        areas = [self.auc() if np.ptp(task.y) else np.nan, 0.5]
        columns = {"accuracy": right, "brier": losses, "auc": areas}
        return pd.DataFrame(columns, [self.model.backend, "class shares alone"])

    def _tuned(self) -> dict[str, Any]:
        names = () if self.tuning is None else map(str, self.tuning.index.names)
        return {name: self.chosen[name] for name in names}

    def _figures(self) -> dict[str, Any]:
        return {**dict(self.error), "validation": self.validation, **self.chosen}

    def _summary_frame(self) -> pd.DataFrame:
        return self._errors.copy()

    def _summary_blocks(self) -> list[Block]:
        title = f"Out-of-sample error ({self.validation}):"
        blocks: list[Block] = [frame_table(self._errors.rename(columns=_HEADINGS), title=title)]
        if 0 < self.model.n_classes <= _MOST_CLASSES_SHOWN:
            title = "Out-of-sample confusion matrix, predicted across:"
            blocks.append(frame_table(self.confusion_matrix(), title=title))
        job = f"{self.model.n_classes} classes" if self.classes else "regression"
        settings = [
            f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
            for name, value in self.chosen.items()
        ]
        lines = [f"{self.title} for {job}, on {self.nobs:,} rows", ", ".join(settings)]
        return [*blocks, Text(lines)]


class _HeldOutFit(LearnerFit):
    """A fit whose fitted values are its out-of-sample predictions."""

    def _predicted(self, observations: Observations) -> Array:
        return super()._predicted(self._judged(None))
