"""Calibration: whether events happen as often as their probabilities say."""

import math
from typing import Any

import numpy as np
import scipy

from formulae.analysis.judged import Judged
from formulae.analysis.plots.outcomes import bin_means, bins_along, class_name
from formulae.core.estimates import Estimates, Inference
from formulae.core.protocols import Classifier
from formulae.design.options import Unseen
from formulae.messages import counted
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import family_named
from formulae.numerics.glm.irls import irls
from formulae.numerics.inference.distributions import wilson_interval
from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes
from formulae.report.plots.residuals import Calibration, CalibrationCurve

_NAME_WIDTH = 19  # which leaves the key room for the slope


def plot_calibration(
    fit: Classifier,
    data: Any = None,
    *,
    alpha: float = 0.05,
    unseen: Unseen = "raise",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the observed share of a class against its predicted probability, in groups of rows.

    The bars are Wilson's intervals. The key gives the calibration slope, which is below 1 where
    the probabilities are too extreme.

    Parameters
    ----------
    data, alpha, unseen
        As for `score`.
    ax : matplotlib Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fm.logit("vs ~ mpg", cars[::2]).fit().plot_calibration(cars[1::2]).get_ylabel()
    'Observed share'
    """
    judged = Judged.of(fit, data, unseen)
    calibration_panel(judged, alpha).draw(ax := canvas.axes(ax, (4.8, 4.6)))
    return canvas.footnote(ax, [*judged_notes(judged, is_own=data is None), *fit.caveats])


def judged_notes(judged: Judged, *, is_own: bool) -> list[str]:
    """What to bear in mind of the rows that were judged."""
    fit = judged.fit
    notes = list(judged.notes)
    if is_own and not fit.is_validated:
        notes.append("These are the fitted rows, which flatter the fit. See fm.cross_validate.")
    if fit.classes and (fit.dependence.groups is not None or fit.dependence.is_serial):
        notes.append("The intervals take the rows as independent, though the fit's errors do not.")
    is_pair = len(fit.classes or ()) == 2
    if is_pair and (certain := int(np.isin(judged.probabilities[:, 1], (0, 1)).sum())):
        notes.append(f"The slope leaves out {counted(certain, 'row')} predicted with certainty.")
    return notes


def calibration_panel(judged: Judged, alpha: float) -> Calibration:
    """A curve for the event or, of more than two classes, for each."""
    classes = judged.fit.classes or ()
    sizes = judged.subjects.sum(axis=1)
    curves = []
    for event in range(int(len(classes) == 2), len(classes)):
        predicted = judged.probabilities[:, event]
        shares = judged.subjects[:, event] / sizes
        across, up, totals = bin_means(bins_along(predicted), predicted, shares, sizes)
        name = canvas.clipped(class_name(judged.fit, classes[event]), _NAME_WIDTH)
        slope = calibration_slope(judged, event)
        if not math.isnan(slope.estimate[0]):
            (lower,), (upper,) = slope.interval(alpha).values()
            name += f", slope {slope.estimate[0]:.2f} ({lower:.2f} to {upper:.2f})"
        curves.append(CalibrationCurve(name, across, up, *wilson_interval(up, totals, alpha)))
    return Calibration(curves)


def calibration_slope(judged: Judged, event: int) -> Inference:
    """The slope of a logistic regression of a class on its predicted log odds.

    Probabilities of 0 and 1 have no log odds, and are left out. The slope is NaN unless the log
    odds of the class and of the rest overlap.
    """
    log_odds = scipy.special.logit(judged.probabilities[:, event])
    finite = np.isfinite(log_odds)
    log_odds = log_odds[finite]
    sizes = judged.subjects[finite].sum(axis=1)
    shares = judged.subjects[finite, event] / sizes
    events = log_odds[shares > 0]
    others = log_odds[shares < 1]
    unknown = Inference(np.array([np.nan]), np.array([np.nan]), math.inf)
    if not (len(events) and len(others)):
        return unknown
    if events.min() >= others.max() or others.min() >= events.max():
        return unknown
    design = Design.of(np.column_stack((np.ones(len(sizes)), log_odds - log_odds.mean())))
    found = irls(Rows(design, shares, sizes), family_named("binomial"))
    if not found.converged or found.solution is None:
        return unknown
    root = found.solution.root
    line = Estimates(("level", "slope"), found.coef, root.inverse, 1.0, math.inf, root.kept)
    return line.delta(line.values[1:], np.array([[0.0, 1.0]]))
