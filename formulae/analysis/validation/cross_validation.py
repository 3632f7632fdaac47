"""`cross_validate`: several models on the same folds, in one table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulae.analysis.validation.candidates import Candidate, named, on_common_rows
from formulae.analysis.validation.held_out import Incidents, held_out_predictions, predictions
from formulae.analysis.validation.scores import Score, score_classes, score_numbers, standard_error
from formulae.analysis.validation.splits import split
from formulae.core.responses import class_weights
from formulae.errors import DataError, ExtrapolationWarning, muted, warn
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.rows import Rows
from formulae.numerics.threads import FILTERS_RESTORED, blas_threads_for
from formulae.report import Notes, Report, progress_bar
from formulae.report.criteria import criteria_table
from formulae.report.plots.selection import plot_errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CrossValidation(Report):
    """The table of a cross-validation. `frame` has a row for each model, its error first."""

    def __init__(self, frame: pd.DataFrame, title: str, notes: Sequence[str]) -> None:
        # Whatever is in the error's units is printed with the error's decimals.
        decimals = 3 - math.floor(math.log10(np.nan_to_num(frame.iloc[:, 0].min()) or 1))
        form = f"{{:.{max(decimals, 0)}f}}" if -8 < decimals < 9 else "{:.3e}"
        alike = frame.columns.difference(["rsquared", "accuracy", "auc"])
        shown = frame.assign(**{name: frame[name].map(form.format) for name in alike})
        super().__init__([criteria_table(shown, title), Notes(notes)], frame.copy)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's error on its training rows, and on held-out rows with its `se`.

        Examples
        --------
        >>> import formulae as fm
        >>> auto = fm.datasets.load("Auto")
        >>> models = [fm.ols(f"mpg ~ poly(horsepower, {d})", auto) for d in range(1, 11)]
        >>> fm.cross_validate(*models).plot().get_ylabel()
        'RMSE'
        """
        frame = self.frame
        error = self.frame.columns[0]
        name = "RMSE" if error == "rmse" else "Log loss"
        columns = (frame[column].to_numpy() for column in (f"train_{error}", error, "se"))
        return plot_errors(list(frame.index), *columns, name=name, ax=ax)


@FILTERS_RESTORED
def cross_validate(
    *models: Any,
    folds: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    seed: int = 0,
    progress: bool = True,
) -> CrossValidation:
    """Estimate how well models predict new rows, by holding out each fold of the rows in turn.

    Knots, scalings and tuning are learned afresh without each fold, and terms that `step`,
    `best_subsets` or a lasso's `refit` chose are chosen again. All models get the same rows and
    folds, and a row that any of them cannot predict is scored for none.

    Parameters
    ----------
    *models
        Models or fits of one response, from any back ends; or one list of them, or a dict by name.
    folds : int, "loo", str, array or Series
        A number of random folds, which are stratified for classes; "loo" to leave out one row at a
        time; or each row's fold, as a column's name or as labels.
    repeats : int
        The number of random splits to average over.
    groups : str, array or Series, optional
        Rows of one group are held out together.
    seed : int
    progress : bool

    Returns
    -------
    CrossValidation
        Its `frame` has `rmse`, its `se`, `mae` and `rsquared`; for classes `log_loss`, its `se`,
        `accuracy` and `auc`. Then come the error's `difference` from the best model's, the paired
        `difference_se`, and the error on the training rows, `train_rmse` or `train_log_loss`.

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> models = fm.ols("mpg ~ wt", cars), fm.ols("mpg ~ wt + hp", cars)
    >>> fm.cross_validate(*models, folds="loo").frame[["rmse", "se", "difference"]].round(2)
                   rmse    se  difference
    mpg ~ wt       3.20  0.42        0.43
    mpg ~ wt + hp  2.78  0.39        0.00
    """
    given = [Candidate.of(*pair) for pair in named("cross_validate", models).items()]
    candidates, cautions = on_common_rows(given)
    truth = _Truth.of(candidates)
    splits = split(candidates[0].sample, folds, groups, repeats, seed, truth.strata)
    incidents = Incidents()
    scores = list[list[Score]]()
    always = np.ones(truth.rows.n_rows, bool)
    fits = len(candidates) * len(splits.labels) * splits.count
    widest = max(len(each.sample.blueprint.layout.names) for each in candidates)
    with blas_threads_for(widest), progress_bar("Cross-validating", fits, enabled=progress) as tick:
        for labels in splits.labels:
            found = [
                held_out_predictions(each, splits, labels, truth.classes, incidents, tick)
                for each in candidates
            ]
            scored = np.all([~np.isnan(x.reshape(len(x), -1)).any(axis=1) for x in found], axis=0)
            if not scored.any():
                raise DataError(
                    f"No held-out row can be predicted{_cause(incidents)}. If the folds follow a "
                    "factor, leave that factor out of the models."
                )
            scores.append([truth.score(x, scored, labels) for x in found])
            always &= scored
    if unscored := int(np.count_nonzero(~always)):
        cautions.append(
            f"{counted(unscored, 'row')} could not be predicted when held out{_cause(incidents)}. "
            "Such rows are left out of every model's score."
        )
    for name, messages in incidents.warned.items():
        count = len(messages)
        first = messages.most_common(1)[0]
        more = f" There were {counted(count - 1, 'other warning')}." if count > 1 else ""
        cautions.append(f"In {counted(first[1], 'fold')}, `{name}` warned: {first[0]}{more}")
    for caution in cautions:
        warn(caution)
    training = [truth.training_error(each, always) for each in candidates]
    frame = _table([each.name for each in candidates], scores, training)
    title = f"{splits.title}, {counted(truth.rows.n_rows, 'row')}"
    return CrossValidation(frame, title, [*_notes(given, truth), *cautions])


@dataclass(frozen=True, eq=False)
class _Truth:
    """The observed responses, with weights if all models have the same, and any classes."""

    rows: Rows
    classes: tuple[Any, ...] | None

    @classmethod
    def of(cls, candidates: Sequence[Candidate]) -> "_Truth":
        rows, *others = (each.sample.observations.rows for each in candidates)
        ones = np.ones(rows.n_rows)
        if not all(np.array_equal(rows.weigh(ones), other.weigh(ones)) for other in others):
            rows = replace(rows, weights=None)
        fits = [each.whole for each in candidates]
        kinds = [fit.classes for fit in fits]
        if all(kinds):
            return cls(rows, kinds[0])
        if any(len(kind or ()) > 2 for kind in kinds):
            raise DataError("Some models take the response as classes and others as a number.")
        if rows.response.ndim == 2:  # successes and failures
            trials = rows.response.sum(axis=1)
            shares = rows.response[:, 0] / np.where(trials > 0, trials, 1)
            rows = replace(rows, response=shares, weights=rows.weigh(trials))
        return cls(rows, None)

    @property
    def strata(self) -> IntArray | None:
        """Each row's class, or its commonest."""
        return np.argmax(class_weights(self.rows, len(self.classes)), 0) if self.classes else None

    def score(self, predicted: Array, scored: BoolArray, folds: IntArray) -> Score:
        rows = self.rows
        predicted = predicted[scored]
        folds = folds[scored]
        if self.classes:
            counts = np.column_stack(class_weights(rows, len(self.classes)))
            return score_classes(counts[scored], predicted, folds)
        weights = rows.weigh(np.ones(rows.n_rows))
        return score_numbers(rows.response[scored], weights[scored], predicted, folds)

    def training_error(self, candidate: Candidate, scored: BoolArray) -> float:
        """The error of the fit to all the rows, on the scored ones."""
        if not scored.any():
            return np.nan
        everything = np.arange(len(scored))
        with muted(ExtrapolationWarning):
            predicted = predictions(candidate.whole, candidate, everything, self.classes)
        return next(iter(self.score(predicted, scored, everything).figures.values()))


def _cause(incidents: Incidents) -> str:
    if not incidents.lacking:
        return ", as the training rows do not determine them"
    return f", as the training rows lack {listing(incidents.lacking)}"


def _table(names: list[str], scores: list[list[Score]], training: list[float]) -> pd.DataFrame:
    """The figures of each model, from its score in each repeat."""
    by_model = list(zip(*scores, strict=True))
    means = [pd.DataFrame([score.figures for score in own]).mean() for own in by_model]
    frame = pd.DataFrame(means, index=names)
    error = frame.columns[0]
    best = by_model[int(frame[error].to_numpy().argmin())]
    frame.insert(1, "se", [standard_error([x.deviations for x in own]) for own in by_model])
    frame["difference"] = frame[error] - frame[error].min()
    frame["difference_se"] = [
        standard_error([a.deviations - b.deviations for a, b in zip(own, best, strict=True)])
        for own in by_model
    ]
    frame[f"train_{error}"] = training
    return frame


def _notes(candidates: Sequence[Candidate], truth: _Truth) -> list[str]:
    notes = ["The difference is from the best model, and its standard error is paired by fold."]
    notes = notes if len(candidates) > 1 else []
    if any(each.sample.blueprint.weights is not None for each in candidates):
        alike = truth.rows.weights is not None
        notes.append("Errors are weighted." if alike else "Weights differ, so errors have none.")
    if chosen := [f"`{x.name}`" for x in candidates if x.search]:
        notes.append(f"The search that chose {listing(chosen)} was repeated without each fold.")
    return notes
