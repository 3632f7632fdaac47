"""What every trained learner has: predictions, out-of-sample error and importance."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.analysis.judged import Judged
from formulae.analysis.prediction import by_class_label, fitted_and_resid
from formulae.analysis.validation.scores import class_scores, number_scores
from formulae.arguments import whole_number
from formulae.backends.learners.importance import Importance, permutation_importance
from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.scaling import Standardised
from formulae.backends.learners.task import Learner, Trial
from formulae.design.observations import Observations
from formulae.design.preparation import over_new_rows
from formulae.fits.fit import Fit
from formulae.fits.offered import without_coefficients
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.threads import in_parallel, threads_for
from formulae.report import Block, Text, frame_table
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.selection import tuning_plot
from formulae.report.progress import counted_off

_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "rsquared": "R-squared",
    "accuracy": "Accuracy",
    "brier": "Brier score",
    "auc": "AUC",
}
_MAX_CLASSES_SHOWN = 12
INNER_FOLDS = 3  # that tune a learner within each of the folds that judge it


@dataclass(frozen=True, eq=False, repr=False)
class LearnerFit(Fit):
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

    is_validated = True
    is_smooth = False

    public: ClassVar[tuple[str, ...]] = (
        *("error", "validation", "out_of_sample", "importance", "chosen", "tuning", "plot_tuning"),
        *("estimator", "inputs", "response_units"),
    )
    lacks: ClassVar[Mapping[str, str]] = {
        **without_coefficients(
            "A learner has no coefficients.",
            effects="See importance() or plot_effect().",
            terms="See importance(), or compare formulas with fm.cross_validate.",
        ),
        **dict.fromkeys(("rsquared", "rmse"), "On its own rows that would mislead: see `error`."),
        "interval": "A learner has no model of the noise, and its bias is unknown. For the spread "
        "of its predictions, use fm.bootstrap(fit, statistic=lambda f: f.predict(new)).",
        "save": "A learner is a scikit-learn object, which has no lasting format and may hold the "
        "rows. Use pickle, and load it with the same versions.",
    }

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels of the response's classes; None for a regression."""
        return self.model.response.levels

    @cached_property
    def estimator(self) -> Any:
        """The scikit-learn estimator. It takes `inputs`, and predicts in `response_units`."""
        with threads_for(self.model.task.x.size):
            return self.learner.exported(self.model.task)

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
        return self.sample.observations.labelled(by_class_label(self, self.judged_mean()))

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

        Returns
        -------
        Importance
            A table, with `frame` and `plot()`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.forest("mpg ~ wt + qsec", fm.datasets.load("mtcars"), trees=50).fit()
        >>> fit.importance().frame.index.tolist()
        ['wt', 'qsec']
        """
        usual = min(5, max(1, 20_000 // self.nobs))
        repeats = usual if repeats is None else whole_number("repeats", repeats)
        with threads_for(self.model.task.x.size):
            frame = permutation_importance(self.model, self._trials(), repeats, seed)
        measure = "Brier score" if self.classes else "mean squared error"
        return Importance(frame, measure, self.validation, self.caveats)

    def plot_tuning(self, ax: "Axes | None" = None) -> "Axes":
        """The out-of-sample error against the setting that was tuned."""
        if self.tuning is None:
            raise ValueError(f"Nothing was tuned in this fit of `{self.model.backend}`.")
        measure = "Brier score" if self.classes else "RMSE"
        return footnote(tuning_plot(self.tuning, self.chosen, measure, ax), self.caveats)

    @property
    def caveats(self) -> list[str]:
        """What every table and plot that is made from the fit must say."""
        return super().caveats + self._data_notes()

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        notes = super().notes + self._data_notes()
        if not self.classes and np.isin(self.sample.observations.rows.response, (0, 1)).all():
            label = self.model.response.label
            notes.append(f"`{label}` is taken as a number. For classes, write C({label}).")
        return notes

    def _data_notes(self) -> list[str]:
        notes = []
        if self.classes and (lone := np.flatnonzero(self.model.class_sizes == 1)).size:
            named = listing(self.classes[code] for code in lone)
            notes.append(f"A class of one row cannot be judged out of sample: {named}.")
        scalings = self.model.scalings.items()
        if far := [j for j, s in scalings if isinstance(s, Standardised) and s.has_far_values]:
            named = listing(self.model.inputs.names[j] for j in far)
            notes.append(f"Values far from the rest were pulled in, keeping their order: {named}.")
        return notes

    @cached_property
    def task_predictions(self) -> Array:
        """The task's out-of-sample predictions; NaN for rows that were never held out."""
        task = self.model.task

        def predicted(trial: Trial) -> tuple[IntArray, Array]:
            learner, rows = trial
            return rows, np.vstack([learner.predict(x) for x in self.model.batches(task.x[rows])])

        with threads_for(task.x.size):
            trials = self._trials()
            return task.pooled(in_parallel(predicted, trials, self._parallel_rows))

    @cached_property
    def _splits(self) -> list[IntArray]:
        return self.model.task.splits(self.model.folds)

    @cached_property
    def _fold_settings(self) -> dict[int, dict[str, Any]]:
        """The settings of each fold that has been tuned, for `importance` to train with again."""
        return {}

    def _trials(self) -> list[Trial]:
        """For each held-out part, a learner that was both tuned and trained without it."""
        task = self.model.task
        splits = self._splits
        settings = self._fold_settings

        def trial(fold: int) -> Trial:
            rest = task.without(splits[fold])
            if fold not in settings:
                settings[fold] = self.model.tune(rest, INNER_FOLDS).settings
            return self.model.train(rest, **settings[fold]), splits[fold]

        trials = in_parallel(trial, range(len(splits)), self._parallel_rows)
        return counted_off(trials, "Validating", len(splits), enabled=self.model.progress)

    @property
    def _parallel_rows(self) -> int:
        """The rows to share among threads: none, if each learner already uses every core."""
        return self.nobs if self.model.trains_on_one_core else 0

    def _predicted(self, observations: Observations) -> Array:
        """A column for the response, or one for each class."""
        if observations.rows.n_rows == 0:
            predicted = np.empty((0, self.model.n_classes or 1))
        else:
            x = self.model.matrix(observations)
            batches = self.model.batches(x)
            with threads_for(max(len(x), self.nobs) * x.shape[1]):
                each = map(self.learner.predict, batches)
                shown = self.model.progress
                predicted = np.vstack(counted_off(each, "Predicting", len(batches), enabled=shown))
        center, scale = self.response_units
        return center + scale * predicted

    def _held_out(self) -> Array:
        """The same for the fitted rows, each by learners that did not see it."""
        predicted = np.empty_like(self.task_predictions)
        predicted[self.model.order] = self.task_predictions
        center, scale = self.response_units
        return center + scale * predicted

    def mean(self, observations: Observations) -> Array:
        """The final learner's predictions."""
        return _as_mean(self._predicted(observations))

    def judged_mean(self) -> Array:
        """The out-of-sample predictions."""
        return _as_mean(self._held_out())

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        held_out = fitted_and_resid(observations.rows, self.judged_mean())["fitted"]
        return super().row_figures(observations) | {"out_of_sample": held_out}

    @cached_property
    def _errors(self) -> pd.DataFrame:
        """The learner's error, over that of a constant prediction on the same rows."""
        judged = Judged.of(self)
        y = judged.rows.response
        if not self.classes:
            both = judged.mean, np.full(len(y), np.average(y, weights=judged.weights))
            scores = [number_scores(y, judged.weights, each) for each in both]
            return pd.DataFrame(scores, [self.model.backend, "mean alone"])
        counts = judged.counts
        shares = np.broadcast_to(counts.sum(axis=0) / counts.sum(), counts.shape)
        scores = [class_scores(counts, each) for each in (judged.probabilities, shares)]
        frame = pd.DataFrame(scores, [self.model.backend, "class shares alone"])
        return frame[["accuracy", "brier", "auc"]]

    def tuned_options(self) -> dict[str, Any]:
        names = () if self.tuning is None else map(str, self.tuning.index.names)
        return {name: self.chosen[name] for name in names}

    def figures(self) -> dict[str, Any]:
        return {**dict(self.error), "validation": self.validation, **self.chosen}

    def summary_frame(self) -> pd.DataFrame:
        return self._errors.copy()

    def summary_blocks(self) -> list[Block]:
        title = f"Out-of-sample error ({self.validation}):"
        blocks: list[Block] = [frame_table(self._errors.rename(columns=_HEADINGS), title=title)]
        if 0 < self.model.n_classes <= _MAX_CLASSES_SHOWN:
            title = "Out-of-sample confusion matrix, predicted across:"
            blocks.append(frame_table(self.confusion_matrix(), title=title))
        job = f"{self.model.n_classes} classes" if self.classes else "regression"
        settings = [
            f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
            for name, value in self.chosen.items()
        ]
        lines = [f"{self.title} for {job}, on {self.nobs:,} rows", ", ".join(settings)]
        return [*blocks, Text(lines)]


def _as_mean(predicted: Array) -> Array:
    return predicted if predicted.shape[1] > 2 else predicted[:, -1]
