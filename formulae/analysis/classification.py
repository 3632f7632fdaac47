"""What every classifier has: labels, the confusion matrix, the ROC curve and its area."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulae.arguments import check_share
from formulae.core.protocols import Classifier
from formulae.core.responses import class_weights
from formulae.design.blueprint import Blueprint
from formulae.design.frames.frame import Frame
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.roc import area_under, class_curves, mean_auc, roc_curve
from formulae.report.plots.canvas import footnote
from formulae.report.plots.roc import draw_roc

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def confusion_matrix(
    fit: Classifier, data: Any = None, *, threshold: float | None = None
) -> pd.DataFrame:
    """Count the observed classes, down the rows, against the predicted ones.

    Parameters
    ----------
    data : frame, optional
        Other rows to judge the fit on, with their response. By default, the fitted rows.
    threshold : float, optional
        With two classes, the probability above which the event is predicted; by default 0.5.

    Rows count by their weights, and grouped responses by their trials.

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
    rows, predicted = _judged(fit, data)
    chosen = predicted_classes(predicted, threshold) + 1  # zero for rows without a prediction
    by_class = class_weights(rows, len(classes))
    counts = np.array([np.bincount(chosen, own, len(classes) + 1)[1:] for own in by_class])
    if np.allclose(counts, counts.round(), rtol=1e-12, atol=0):
        counts = counts.round().astype(int)
    return pd.DataFrame(
        counts, pd.Index(classes, name="observed"), pd.Index(classes, name="predicted")
    )


def roc(fit: Classifier, data: Any = None) -> pd.DataFrame:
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
    predicted, (others, events) = _scored(fit, data)
    curve = roc_curve(predicted[:, 1], events, others)
    return pd.DataFrame(dict(zip(("threshold", "fpr", "tpr"), curve, strict=True)))


def auc(fit: Classifier, data: Any = None) -> float:
    """The area under the ROC curve, on the fitted rows or on other `data`.

    It is the probability that an event gets a higher probability than a non-event. With more than
    two classes it is the mean area of each class against the rest.

    Examples
    --------
    >>> import formulae as fm
    >>> round(fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit().auc(), 3)
    0.933
    """
    return mean_auc(*_scored(fit, data))


def plot_roc(fit: Classifier, data: Any = None, *, ax: "Axes | None" = None) -> "Axes":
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
        f"{label} = {fit.classes[k]} (AUC {area_under(fpr, tpr):.3f})": (fpr, tpr)
        for k, (_, fpr, tpr) in class_curves(*_scored(fit, data)).items()
    }
    return footnote(draw_roc(curves, ax), fit.caveats)


def probabilities(mean: Array) -> Array:
    """A column for each class, from a fit's `mean`."""
    return mean if mean.ndim == 2 else np.column_stack((1 - mean, mean))


def predicted_classes(predicted: Array, threshold: float | None) -> IntArray:
    """The code of each row's class, given its `probabilities`; -1 where it has none."""
    chosen = predicted.argmax(axis=1)
    if threshold is not None:
        check_share("threshold", threshold)
        if predicted.shape[1] != 2:
            raise ValueError("threshold= needs two classes. With more, the most probable is taken.")
        chosen = (predicted[:, 1] > threshold).astype(int)
    return np.where(np.isnan(predicted[:, 0]), -1, chosen)


def _judged(fit: Classifier, data: Any) -> tuple[Rows, Array]:
    """The fitted rows or those of other data, with their probabilities."""
    if data is None:
        return fit.sample.observations.rows, probabilities(fit.judged_mean())
    observations = with_response(fit.blueprint, Frame.of(data, hold=False))
    return observations.rows, probabilities(fit.mean(observations))


def _scored(fit: Classifier, data: Any) -> tuple[Array, Array]:
    """Of the rows that have a prediction: the probabilities, and each class's weights."""
    rows, predicted = _judged(fit, data)
    known = ~np.isnan(predicted[:, 0])
    weights = np.array(class_weights(rows, predicted.shape[1]))[:, known]
    if np.count_nonzero(weights.any(axis=1)) < 2:
        raise DataError("An ROC curve needs rows of at least two classes.")
    return predicted[known], weights


def with_response(blueprint: Blueprint, frame: Frame) -> Observations:
    """New rows that have every predictor and a response, without weights of their own."""
    response = blueprint.response
    expression = blueprint.program.response
    assert response is not None
    assert expression is not None
    found = blueprint.replay(frame)
    run = blueprint.run(frame)
    missing = expression.missing(run)
    if missing is not None:
        present = np.flatnonzero(~missing[found.positions])
        values = {label: value[present] for label, value in found.values.items()}
        found = Observations(frame, found.positions[present], values, found.rows.take(present))
    encoded = response.encode(expression.value(run, found.kept))
    rows = blueprint.rows_of(found.rows.design, encoded, None, found.rows.offset)
    y = rows.response
    if (outside := (y < 0) | ((response.levels is None) & (y > 1))).any():
        row = frame.label(found.positions[outside.argmax()])
        raise DataError(f"In row {row}, `{response.label}` is not one of the fit's classes.")
    return replace(found, rows=rows)
