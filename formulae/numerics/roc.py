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


def area_under(fpr: Array, tpr: Array) -> float:
    """The area under an ROC curve, in which ties count half."""
    return float(np.diff(fpr) @ (tpr[1:] + tpr[:-1])) / 2
