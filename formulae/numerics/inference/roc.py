"""The receiver operating characteristic of scores that should rank events above the rest."""

import numpy as np

from formulae.numerics.arrays import Array


def roc_curve(scores: Array, events: Array, others: Array) -> tuple[Array, Array, Array]:
    """Each distinct score from the top, with the false and true positive rates at or above it.

    `events` and `others` are each row's weight in the two classes. The curve starts at (0, 0).
    """
    order = np.argsort(-scores)
    scores = scores[order]
    ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    false, true = (np.append(0.0, np.cumsum(own[order])[ends]) for own in (others, events))
    return np.append(np.inf, scores[ends]), false / false[-1], true / true[-1]


def class_curves(probabilities: Array, weights: Array) -> dict[int, tuple[Array, Array, Array]]:
    """The curve of the second of two classes, or of each of more that occurs, against the rest.

    `probabilities` has a column for each class, and `weights` a row.
    """
    total = weights.sum(axis=0)
    judged = np.flatnonzero(weights.any(axis=1)).tolist() if len(weights) > 2 else [1]
    return {k: roc_curve(probabilities[:, k], weights[k], total - weights[k]) for k in judged}


def mean_auc(probabilities: Array, weights: Array) -> float:
    """The mean area under the `class_curves`."""
    curves = class_curves(probabilities, weights).values()
    # The steps add up to 1 only within rounding, and a perfect ranking must score exactly 1.
    return float(np.mean([np.trapezoid(tpr, fpr) / np.diff(fpr).sum() for _, fpr, tpr in curves]))


def auc_standard_error(scores: Array, events: Array, others: Array) -> float:
    """DeLong's standard error of the area, from one sort. `events` and `others` count subjects.

    A subject's placement is the share of the other class that it outranks. The variance of the
    area is the sum, over the two classes, of the variance of their mean placement.
    """
    _, fpr, tpr = roc_curve(scores, events, others)
    variance = 0.0
    for own, rival, size in ((tpr, fpr, events.sum()), (fpr, tpr, others.sum())):
        shares = np.diff(own)
        placements = (rival[1:] + rival[:-1]) / 2
        spread = shares @ (placements - shares @ placements) ** 2
        variance += spread / (size - 1) if size > 1 else np.nan
    return float(np.sqrt(variance))
