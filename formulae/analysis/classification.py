"""What every classifier has: labels, the confusion matrix, the ROC curve and its area."""

from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.judged import Judged
from formulae.arguments import check_share
from formulae.core.protocols import Classifier
from formulae.design.options import Unseen
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.roc import class_curves, mean_auc, roc_curve
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.residuals import draw_roc
from formulae.report.report import NotedFrame


def confusion_matrix(
    fit: Classifier, data: Any = None, *, threshold: float | None = None, unseen: Unseen = "raise"
) -> pd.DataFrame:
    """Count the observed classes, down the rows, against the predicted ones.

    Parameters
    ----------
    data : frame, optional
        Other rows to judge the fit on, with their response. By default, the fitted rows.
    threshold : float, optional
        With two classes, the probability above which the event is predicted; by default 0.5.
    unseen : {"raise", "nan", "average"}
        As for `predict`.

    Returns
    -------
    DataFrame
        Rows count by their weights, and grouped responses by their trials. It is shown with the
        fit's caveats, which are its `attrs["notes"]`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit().confusion_matrix()
    predicted   0   1
    observed
    0          18   1
    1           2  11
    """
    classes = fit.classes
    if isinstance(data, float):
        raise TypeError(f"The first argument is the data. Write threshold={data}.")
    judged = Judged.of(fit, data, unseen)
    counts = confusion(judged.counts, judged.probabilities, threshold)
    if np.allclose(counts, counts.round(), rtol=1e-12, atol=0):
        counts = counts.round().astype(int)
    frame = NotedFrame(
        counts, pd.Index(classes, name="observed"), pd.Index(classes, name="predicted")
    )
    frame.attrs["notes"] = [*judged.notes, *fit.caveats]
    return frame


def roc(fit: Classifier, data: Any = None, *, unseen: Unseen = "raise") -> pd.DataFrame:
    """The ROC curve of two classes, on the fitted rows or on other `data`.

    Returns
    -------
    DataFrame
        `fpr` and `tpr` are the false and true positive rates when the event is predicted at
        a probability of `threshold` or more.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.logit("am ~ vs", fm.datasets.load("mtcars")).fit().roc().round(2)
       threshold   fpr   tpr
    0        inf  0.00  0.00
    1       0.50  0.37  0.54
    2       0.33  1.00  1.00
    """
    if len(fit.classes) != 2:
        raise ValueError("An ROC curve needs two classes. For more, use auc().")
    predicted, (others, events) = _scored(fit, data, unseen)
    curve = roc_curve(predicted[:, 1], events, others)
    return pd.DataFrame(dict(zip(("threshold", "fpr", "tpr"), curve, strict=True)))


def auc(fit: Classifier, data: Any = None, *, unseen: Unseen = "raise") -> float:
    """The area under the ROC curve, on the fitted rows or on other `data`.

    It is the probability that an event gets a higher probability than a non-event. With more than
    two classes it is the mean area of each class against the rest.

    Examples
    --------
    >>> import formulae as fm
    >>> round(fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit().auc(), 3)
    0.933
    """
    return mean_auc(*_scored(fit, data, unseen))


def plot_roc(
    fit: Classifier, data: Any = None, *, unseen: Unseen = "raise", ax: "Axes | None" = None
) -> "Axes":
    """Draw the ROC curve, or with more than two classes that of each against the rest.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit()
    >>> fit.plot_roc().get_xlabel()
    'False positive rate'
    """
    label = fit.model.response.label
    curves = {
        f"{label} = {fit.classes[k]} (AUC {np.trapezoid(tpr, fpr):.3f})": (fpr, tpr)
        for k, (_, fpr, tpr) in class_curves(*_scored(fit, data, unseen)).items()
    }
    return footnote(draw_roc(curves, ax), fit.caveats)


def predicted_classes(predicted: Array, threshold: float | None) -> IntArray:
    """The code of each row's class, given its `probabilities`; -1 where it has none."""
    chosen = predicted.argmax(axis=1)
    if threshold is not None:
        check_share("threshold", threshold)
        if predicted.shape[1] != 2:
            raise ValueError("threshold= needs two classes. With more, the most probable is taken.")
        chosen = (predicted[:, 1] > threshold).astype(int)
    return np.where(np.isnan(predicted[:, 0]), -1, chosen)


def confusion(counts: Array, predicted: Array, threshold: float | None) -> Array:
    """The weight of each observed class, down the rows, in each predicted one."""
    chosen = predicted_classes(predicted, threshold)
    return np.array([np.bincount(chosen, own, counts.shape[1]) for own in counts.T])


def _scored(fit: Classifier, data: Any, unseen: Unseen) -> tuple[Array, Array]:
    """Of the rows that have a prediction: the probabilities, and each class's weights."""
    judged = Judged.of(fit, data, unseen)
    if np.count_nonzero(judged.counts.any(axis=0)) < 2:
        raise DataError("An ROC curve needs rows of at least two classes.")
    return judged.probabilities, judged.counts.T
