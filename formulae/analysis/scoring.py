"""`score`: the errors of one fit's predictions, on its own rows or on others."""

import math
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.judged import Judged
from formulae.analysis.plots.calibration import calibration_slope, judged_notes
from formulae.analysis.plots.outcomes import class_name
from formulae.analysis.validation import censored
from formulae.analysis.validation.scores import class_scores, number_scores
from formulae.arguments import check_share
from formulae.core.estimates import Inference
from formulae.core.protocols import Predictive
from formulae.design.options import Unseen
from formulae.errors import warn
from formulae.messages import counted, listing
from formulae.numerics.inference.distributions import wilson_interval
from formulae.numerics.inference.roc import auc_standard_error
from formulae.report import Notes, Report
from formulae.report.estimates import criteria_table


def score(
    fit: Predictive,
    data: Any = None,
    *,
    threshold: float | None = None,
    alpha: float = 0.05,
    unseen: Unseen = "raise",
) -> Report:
    """Measure how well the fit predicts some rows, under the model's own weights.

    Parameters
    ----------
    data : frame or dict of columns, optional
        Rows with their response. By default the fitted rows, which a learner predicts out of
        sample.
    threshold : float, optional
        With two classes, the probability above which the event is predicted; by default 0.5.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.
    unseen : {"raise", "nan", "average"}
        As for `predict`. Rows without a prediction are left out, and counted in a note.

    Returns
    -------
    Report
        Its `frame` has the `estimate` of `rmse`, `mae` and `rsquared`. For classes it has those of
        `log_loss`, `accuracy`, `auc`, `brier`, `sensitivity`, `specificity` and, of two,
        `calibration_slope`, with `lower` and `upper` limits: DeLong's for AUC, and Wilson's for
        the shares. For censored times it has the `concordance`.

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fm.ols("mpg ~ wt", cars[::2]).fit().score(cars[1::2]).frame.round(2)
              estimate
    rmse          3.75
    mae           2.65
    rsquared      0.68
    """
    check_share("alpha", alpha)
    if threshold is not None and fit.classes is None:
        raise ValueError("threshold= needs a model of classes, and this one is a regression.")
    if censored.is_ranked(fit):
        return censored.score(fit, data, unseen)
    judged = Judged.of(fit, data, unseen)
    notes = judged_notes(judged, is_own=data is None)
    if fit.classes is None:
        figures = number_scores(judged.rows.response, judged.weights, judged.mean)
        frame = pd.DataFrame({"estimate": figures})
    else:
        frame = _class_table(judged, threshold, alpha)
        notes += _class_notes(judged, threshold)
    if undefined := list(frame.index[frame["estimate"].isna()]):
        cause = "a class is absent, or the predictions are all alike or separate the classes"
        cause = cause if fit.classes else "the response does not vary"
        notes.append(f"These rows cannot give {listing(undefined)}: {cause}.")
        warn(notes[-1])
    if fit.blueprint.weights is not None and judged.rows.unrepeated.weights is not None:
        notes.append("Scores are weighted.")
    kind = "new row" if data is not None else "held-out row" if fit.is_validated else "fitted row"
    title = f"Predictions of {fit.model.response.label} on {counted(judged.rows.nobs, kind)}"
    shown = frame.map(lambda x: "" if math.isnan(x) else f"{x:#.4g}")
    return Report([criteria_table(shown, title), Notes([*notes, *fit.caveats])], frame.copy)


def _class_table(judged: Judged, threshold: float | None, alpha: float) -> pd.DataFrame:
    figures = class_scores(judged.counts, judged.probabilities, threshold)
    totals = judged.subjects.sum(axis=0)
    sizes = {"accuracy": totals.sum()}
    limits: dict[str, Any] = {}
    if len(totals) == 2:
        sizes |= {"sensitivity": totals[1], "specificity": totals[0]}
        slope = calibration_slope(judged, 1)
        figures["calibration_slope"] = slope.estimate[0]
        limits["calibration_slope"] = np.concatenate(list(slope.interval(alpha).values()))
    if len(totals) == 2 and totals.all():
        others, events = judged.subjects.T
        se = auc_standard_error(judged.probabilities[:, 1], events, others) or math.nan
        area = Inference(np.array(figures["auc"]), np.array(se), math.inf)
        limits["auc"] = np.clip(list(area.interval(alpha).values()), 0, 1)
    limits |= {x: wilson_interval(np.array(figures[x]), size, alpha) for x, size in sizes.items()}
    intervals = pd.DataFrame(limits, ["lower", "upper"], dtype=float).T
    return pd.DataFrame({"estimate": figures}).join(intervals)


def _class_notes(judged: Judged, threshold: float | None) -> list[str]:
    classes = judged.fit.classes or ()
    if len(classes) > 2:
        return ["AUC, sensitivity and specificity are the means of each class against the rest."]
    event = class_name(judged.fit, classes[1])
    return [f"{event} is predicted above a probability of {threshold or 0.5:g}."]
