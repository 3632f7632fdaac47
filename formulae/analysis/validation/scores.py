"""Errors of predictions, and the standard errors of their means over folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulae.analysis.classification import confusion
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.roc import mean_auc

MIN_PROBABILITY = 1e-15  # so that one confident miss does not make the log loss infinite


@dataclass(frozen=True, eq=False)
class Score:
    """A model's `figures` on one split, the first of which is its error.

    `deviations` has each fold's share in how far that error lies from its expected value. Each
    entry is the sum over some `copies` of its fold, as when a row's subjects are left out in turn.
    """

    figures: dict[str, float]
    deviations: Array
    copies: IntArray | int = 1


def number_scores(observed: Array, weights: Array, predicted: Array) -> dict[str, float]:
    """The errors of predictions of a number. R² is against the mean of these same rows."""
    errors = observed - predicted
    mean_square = np.average(errors**2, weights=weights)
    variance = np.average((observed - np.average(observed, weights=weights)) ** 2, weights=weights)
    return {
        "rmse": math.sqrt(mean_square),
        "mae": float(np.average(np.abs(errors), weights=weights)),
        "rsquared": float(1 - mean_square / variance) if np.ptp(observed) else math.nan,
    }


def class_scores(
    counts: Array, probabilities: Array, threshold: float | None = None
) -> dict[str, float]:
    """The scores of probabilities against `counts`, both with a column for each class.

    Of two classes the last is the event. Of more, the Brier score is summed over the classes, and
    AUC, sensitivity and specificity are the means of each class that occurs against the rest.
    """
    sizes = counts.sum(axis=0)
    total = sizes.sum()
    table = confusion(counts, probabilities, threshold)
    hits = table.diagonal()
    is_pair = len(sizes) == 2
    judged = [1] if is_pair else np.flatnonzero(sizes)
    others = counts.sum(axis=1, keepdims=True) - counts
    squares = (counts * (1 - probabilities) ** 2 + others * probabilities**2).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        sensitivity = hits / sizes
        specificity = 1 - (table.sum(axis=0) - hits) / (total - sizes)
    is_mixed = np.count_nonzero(sizes) > 1
    return {
        "log_loss": float(_log_losses(counts, probabilities).sum() / total),
        "accuracy": float(hits.sum() / total),
        "auc": mean_auc(probabilities, counts.T) if is_mixed else math.nan,
        "brier": float(squares[int(is_pair) :].sum() / total),
        "sensitivity": float(sensitivity[judged].mean()),
        "specificity": float(specificity[judged].mean()),
    }


def score_numbers(observed: Array, weights: Array, predicted: Array, folds: IntArray) -> Score:
    """The `number_scores` of a split."""
    figures = number_scores(observed, weights, predicted)
    deviations = _deviations(weights * (observed - predicted) ** 2, weights, folds)
    return Score(figures, deviations / (2 * figures["rmse"] or 1))  # by the delta method


def score_classes(counts: Array, probabilities: Array, folds: IntArray) -> Score:
    """The `class_scores` of a split."""
    deviations = _deviations(_log_losses(counts, probabilities), counts.sum(axis=1), folds)
    return Score(class_scores(counts, probabilities), deviations)


def _log_losses(counts: Array, probabilities: Array) -> Array:
    losses: Array = -(counts * np.log(np.maximum(probabilities, MIN_PROBABILITY))).sum(axis=1)
    return losses


def _deviations(losses: Array, weights: Array, folds: IntArray) -> Array:
    sums = np.bincount(folds, losses)
    sizes = np.bincount(folds, weights)
    deviations: Array = (sums - sums.sum() / sizes.sum() * sizes)[sizes > 0] / sizes.sum()
    return deviations


def standard_error(scores: Sequence[Score], baselines: Sequence[Score] | None = None) -> float:
    """The standard error of the error in some repeats, or of its difference from `baselines`.

    Repeats bring no new rows, so their variances are averaged, and not divided by their number.
    """
    variances = []
    for repeat, score in enumerate(scores):
        deviations = score.deviations - (baselines[repeat].deviations if baselines else 0)
        n_folds = int(np.broadcast_to(score.copies, deviations.shape).sum())
        squares = float(deviations @ (deviations / score.copies))
        variances.append(squares * n_folds / (n_folds - 1) if n_folds > 1 else math.nan)
    return math.sqrt(float(np.mean(variances)))
