"""`cross_validate`: several models on the same folds, in one table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.naming import attributed
from formulae.analysis.validation.candidates import Candidate, named, on_common_rows
from formulae.analysis.validation.censored import is_ranked, risks, score_risks, shared_strata
from formulae.analysis.validation.held_out import FoldLog, held_out_predictions, predictions
from formulae.analysis.validation.scores import Score, score_classes, score_numbers, standard_error
from formulae.analysis.validation.splits import plan
from formulae.core.folds import frequencies_of
from formulae.core.protocols import Fitted, Unfitted, supplies
from formulae.core.responses import class_weights
from formulae.errors import DataError, ExtrapolationWarning, muted, warn
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.folds import Split
from formulae.numerics.threads import FILTERS_RESTORED, blas_threads_for
from formulae.report import Notes, Report, progress_bar
from formulae.report.estimates import criteria_table
from formulae.report.plots.canvas import Axes
from formulae.report.plots.selection import plot_errors


class CrossValidation(Report):
    """The table of a cross-validation. `frame` has a row for each model, its error first.

    Attributes
    ----------
    predictions : DataFrame
        A row for each held-out row, on its index: its `fold`, the `observed` response, and a column
        of predictions for each model, or of three or more classes for each model and class. Several
        splits add `repeat`, and rows that stand for several subjects their `count` in the fold.
    """

    def __init__(
        self, frame: pd.DataFrame, predictions: pd.DataFrame, title: str, notes: Sequence[str]
    ) -> None:
        self.predictions = predictions
        # Whatever is in the error's units is printed with the error's decimals.
        decimals = 3 - math.floor(math.log10(np.nan_to_num(frame.iloc[:, 0].min()) or 1))
        form = f"{{:.{max(decimals, 0)}f}}" if -8 < decimals < 9 else "{:.3e}"
        shown = frame.drop(columns=["sensitivity", "specificity"], errors="ignore")
        alike = shown.columns.difference(["rsquared", "accuracy", "auc"])
        shown = shown.assign(**{name: frame[name].map(form.format) for name in alike})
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
        name = {"rmse": "RMSE", "concordance": "Concordance"}.get(error, "Log loss")
        columns = (frame[column].to_numpy() for column in (f"train_{error}", error, "se"))
        best = int(frame["difference"].argmin())
        return plot_errors(list(frame.index), *columns, name=name, best=best, ax=ax)


@FILTERS_RESTORED
def cross_validate(
    *models: Any,
    folds: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    progress: bool = True,
) -> CrossValidation:
    """Estimate how well models predict new rows, by holding out each fold of the rows in turn.

    Knots, scalings and tuning are learned afresh without each fold, and terms that `step`,
    `best_subsets` or a lasso's `refit` chose are chosen again. All models get the same rows and
    folds, and a row that any of them cannot predict is scored for none.

    The clusters of a fit are held out whole, and a fit with HAC errors gets contiguous blocks.
    Otherwise the trials of binomial counts, and the subjects of `freq_weights=`, are dealt singly.

    Parameters
    ----------
    *models
        Models or fits of one response, from any back ends; or one list of them, or a dict by name.
    folds : int, "loo", str, array, Series or splitter
        A number of random folds, which are stratified for classes; "loo" to leave out one row at a
        time; each row's fold, as a column's name or as labels; or a scikit-learn splitter.
    repeats : int
        The number of random splits to average over.
    groups : str, array or Series, optional
        Rows of one group are held out together. By default, the clusters of any of the fits.
    time : str, array or Series, optional
        Each row's time. The times are cut into `folds + 1` successive blocks, and each block but
        the first is predicted from those before it; with "loo", each time from the earlier ones.
    seed : int
        For the random folds.
    progress : bool
        Whether to show a progress bar on a long run.

    Returns
    -------
    CrossValidation
        Its `frame` has `rmse`, its `se`, `mae` and `rsquared`; for classes `log_loss`, its `se`,
        `accuracy`, `auc`, `brier`, `sensitivity` and `specificity`. Then come the error's
        `difference` from the best model's, the paired `difference_se`, and the error on the
        training rows, `train_rmse` or `train_log_loss`. Its `predictions` are the held-out ones.
        Censored times are scored by the `concordance` within folds, of which more is better.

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
    by_name = named("cross_validate", models)
    given = [Candidate.of(*pair) for pair in by_name.items()]
    common, cautions = on_common_rows(given)
    candidates, splits, notes = plan(common, folds, groups, time, repeats, seed)
    outcomes = _Outcomes.of(candidates)
    log = FoldLog()
    scores = list[list[Score]]()
    held_out = []
    always = np.ones(len(outcomes.frequencies), bool)
    fits = len(candidates) * len(splits.repeats) * splits.count
    widest = max(len(each.sample.blueprint.layout.names) for each in candidates)
    with blas_threads_for(widest), progress_bar("Cross-validating", fits, enabled=progress) as tick:
        for split in splits.repeats:
            found = [
                held_out_predictions(each, splits, split, outcomes.classes, log, tick)
                for each in candidates
            ]
            scored = np.all([~np.isnan(x.reshape(len(x), -1)).any(axis=1) for x in found], axis=0)
            if not scored.any():
                raise DataError(
                    f"No held-out row can be predicted{_cause(log)}. If the folds follow a "
                    "factor, leave that factor out of the models."
                )
            copies = split.counts[scored] if splits.leaves_one_out and outcomes.is_counted else 1
            own = (
                outcomes.score(*pair, scored, split) for pair in zip(candidates, found, strict=True)
            )
            scores.append([replace(each, copies=copies) for each in own])
            held_out.append(_predictions(candidates, outcomes, split, found))
            always[split.rows[~scored]] = False
    if unscored := int(outcomes.frequencies[~always].sum()):
        cautions.append(
            f"{counted(unscored, 'row')} could not be predicted when held out{_cause(log)}. "
            "Such rows are left out of every model's score."
        )
    for name, messages in log.warned.items():
        count = len(messages)
        first = messages.most_common(1)[0]
        more = f" There were {counted(count - 1, 'other warning')}." if count > 1 else ""
        cautions.append(f"In {counted(first[1], 'fold')}, `{name}` warned: {first[0]}{more}")
    for caution in cautions:
        warn(caution)
    training = [outcomes.training_error(each, always) for each in candidates]
    frame = _table([each.name for each in candidates], scores, training)
    unit = "trial" if candidates[0].trials else "row"
    title = f"{splits.title}, {counted(candidates[0].sample.nobs, unit)}"
    notes = [*_notes(candidates, outcomes), *notes, *cautions, *_caveats(by_name, common)]
    return CrossValidation(frame, _stacked(held_out), title, notes)


@dataclass(frozen=True, eq=False)
class _Outcomes:
    """The response and weight of one subject of each row; with `classes`, its weight in each."""

    observed: Array
    weights: Array
    frequencies: IntArray
    classes: tuple[Any, ...] | None
    is_weighted: bool
    strata: IntArray | None = None  # within which rows are ranked, if that is how they are judged

    @classmethod
    def of(cls, candidates: Sequence[Candidate]) -> "_Outcomes":
        frequencies = frequencies_of(candidates[0].sample.observations.rows)
        rows, *others = (each.sample.observations.rows.unrepeated for each in candidates)
        ones = np.ones(rows.n_rows)
        is_weighted = all(np.array_equal(rows.weigh(ones), other.weigh(ones)) for other in others)
        rows = rows if is_weighted else replace(rows, weights=rows.trials)
        if any(is_ranked(each.whole) for each in candidates):
            strata = shared_strata([each.whole for each in candidates])
            return cls(rows.response, rows.weigh(ones), frequencies, None, is_weighted, strata)
        kinds = [each.whole.classes or () for each in candidates]
        if all(kinds):
            observed = np.column_stack(class_weights(rows, len(kinds[0])))
            return cls(observed, ones, frequencies, kinds[0], is_weighted)
        if any(len(kind) > 2 for kind in kinds):
            raise DataError("Some models take the response as classes and others as a number.")
        return cls(rows.response, rows.weigh(ones), frequencies, None, is_weighted)

    @property
    def is_counted(self) -> bool:
        """Whether any row stands for several subjects."""
        return bool(self.frequencies.max() > 1)

    def score(
        self, candidate: Candidate, predicted: Array, scored: BoolArray, split: Split
    ) -> Score:
        """The score of the predictions for those parts of a split that are `scored`."""
        rows, folds, counts = (each[scored] for each in split)
        weights = self.weights[rows] * counts
        if self.strata is not None:
            risk = risks(candidate.whole, predicted[scored])
            return score_risks(self.observed[rows], weights, risk, self.strata[rows], folds)
        if self.classes:
            return score_classes(self.observed[rows] * weights[:, None], predicted[scored], folds)
        return score_numbers(self.observed[rows], weights, predicted[scored], folds)

    def training_error(self, candidate: Candidate, scored: BoolArray) -> float:
        """The error of the fit to all the rows, on the scored ones."""
        if not scored.any():
            return np.nan
        rows = np.arange(len(scored))
        with muted(ExtrapolationWarning):
            predicted = predictions(candidate.whole, candidate, rows, self.classes)
        score = self.score(
            candidate, predicted, scored, Split(rows, np.zeros_like(rows), self.frequencies)
        )
        return next(iter(score.figures.values()))


def _predictions(
    candidates: Sequence[Candidate], outcomes: _Outcomes, split: Split, found: list[Array]
) -> pd.DataFrame:
    """The held-out predictions of one split, in the order of the rows."""
    sample = candidates[0].sample
    observed = sample.observations.rows.response[split.rows]
    if outcomes.classes and candidates[0].model.response.levels:
        observed = pd.Index(outcomes.classes).to_numpy()[observed.astype(np.intp)]
    columns: list[tuple[str, Any]] = [("fold", split.folds + 1)]
    if observed.ndim == 1:
        columns.append(("observed", observed))
    else:
        columns += [("observed", observed[:, -2]), ("event", observed[:, -1])]
    columns += [("count", split.counts)] if outcomes.is_counted else []
    for candidate, own in zip(candidates, found, strict=True):
        if outcomes.classes and len(outcomes.classes) > 2:
            columns += zip([f"{candidate.name}: {x}" for x in outcomes.classes], own.T, strict=True)
        else:
            columns.append((candidate.name, own[:, 1] if outcomes.classes else own))
    frame = pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)
    frame.index = sample.observations.index[split.rows]
    return frame.iloc[np.argsort(split.rows, kind="stable")]


def _stacked(repeats: list[pd.DataFrame]) -> pd.DataFrame:
    for repeat, frame in enumerate(repeats if len(repeats) > 1 else (), 1):
        frame.insert(0, "repeat", repeat, allow_duplicates=True)
    return pd.concat(repeats)


def _cause(log: FoldLog) -> str:
    if not log.lacking:
        return ", as the training rows do not determine them"
    return f", as the training rows lack {listing(log.lacking)}"


def _table(names: list[str], scores: list[list[Score]], training: list[float]) -> pd.DataFrame:
    """The figures of each model, from its score in each repeat."""
    by_model = list(zip(*scores, strict=True))
    means = [pd.DataFrame([score.figures for score in own]).mean() for own in by_model]
    frame = pd.DataFrame(means, index=names)
    error = frame.columns[0]
    losses = -frame[error] if error == "concordance" else frame[error]
    best = by_model[int(losses.to_numpy().argmin())]
    frame.insert(1, "se", [standard_error(own) for own in by_model])
    frame["difference"] = losses - losses.min()
    frame["difference_se"] = [standard_error(own, best) for own in by_model]
    frame[f"train_{error}"] = training
    return frame


def _notes(candidates: Sequence[Candidate], outcomes: _Outcomes) -> list[str]:
    notes = ["The difference is from the best model, and its standard error is paired by fold."]
    notes = notes if len(candidates) > 1 else []
    if any(each.sample.blueprint.weights is not None for each in candidates):
        alike = outcomes.is_weighted
        notes.append("Errors are weighted." if alike else "Weights differ, so errors have none.")
    if chosen := [f"`{x.name}`" for x in candidates if x.search]:
        notes.append(f"The search that chose {listing(chosen)} was repeated without each fold.")
    return notes


def _caveats(given: Mapping[str, Unfitted | Fitted], candidates: Sequence[Candidate]) -> list[str]:
    """What the fits say of themselves, and which errors do not allow for a choice of terms."""
    caveats = []
    for own, candidate in zip(given.values(), candidates, strict=True):
        fit = own if supplies(own, Fitted) else candidate.whole
        caveats.append(list(fit.caveats))
        if fit.selection and not fit.search:
            caveats[-1].append(
                "The choice of terms cannot be repeated in each fold, so the error is optimistic."
            )
    return attributed(caveats, list(given))
