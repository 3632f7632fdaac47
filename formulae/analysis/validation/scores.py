"""Errors of predictions, and the standard errors of their means over folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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


def score_numbers(observed: Array, weights: Array, predicted: Array, folds: IntArray) -> Score:
    """Score predictions of a number."""
    errors = observed - predicted
    mean, deviations = _mean_by_fold(weights * errors**2, weights, folds)
    variance = np.average((observed - np.average(observed, weights=weights)) ** 2, weights=weights)
    figures = {
        "rmse": math.sqrt(mean),
        "mae": float(np.average(np.abs(errors), weights=weights)),
        "rsquared": 1 - mean / variance if variance else math.nan,
    }
    return Score(figures, deviations / (2 * math.sqrt(mean) or 1))  # by the delta method


def score_classes(counts: Array, probabilities: Array, folds: IntArray) -> Score:
    """Score probabilities against `counts`, both with a column for each class."""
    losses = -np.einsum("ij,ij->i", counts, np.log(np.maximum(probabilities, MIN_PROBABILITY)))
    mean, deviations = _mean_by_fold(losses, counts.sum(axis=1), folds)
    hits = np.take_along_axis(counts, probabilities.argmax(axis=1)[:, None], axis=1)
    is_mixed = np.count_nonzero(counts.any(axis=0)) > 1
    figures = {
        "log_loss": mean,
        "accuracy": float(hits.sum() / counts.sum()),
        "auc": mean_auc(probabilities, counts.T) if is_mixed else math.nan,
    }
    return Score(figures, deviations)


def _mean_by_fold(losses: Array, weights: Array, folds: IntArray) -> tuple[float, Array]:
    sums = np.bincount(folds, losses)
    sizes = np.bincount(folds, weights)
    mean = float(sums.sum() / sizes.sum())
    return mean, (sums - mean * sizes)[sizes > 0] / sizes.sum()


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
