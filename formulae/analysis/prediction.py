"""Predictions and their intervals, and residuals, for any fit with a response."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.classification import predicted_classes
from formulae.analysis.judged import probabilities
from formulae.analysis.unseen import extrapolated, level_mean, linearised, mean_with_errors
from formulae.arguments import check_choice, check_share
from formulae.core.estimates import Inference
from formulae.core.protocols import (
    Classifier,
    Differentiable,
    HasLinearPredictor,
    HasStandardErrors,
    Linearisation,
    Predictive,
    supplies,
)
from formulae.design.observations import Observations
from formulae.design.options import Unseen
from formulae.design.outcomes import absent_response, observed_rows
from formulae.design.preparation import over_new_rows
from formulae.errors import NoIntervalError
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.links import LINKS, Link

Interval: TypeAlias = Literal["confidence", "prediction"] | None

_STEP = 6e-6  # the cube root of the rounding error, as suits a central difference


def predict(
    fit: Predictive,
    new: Any = None,
    interval: Interval = None,
    alpha: float = 0.05,
    *,
    kind: str = "response",
    threshold: float | None = None,
    weights: Any = None,
    unseen: Unseen = "raise",
) -> Any:
    """Predict the response, which for classes is their probability.

    Parameters
    ----------
    new : frame or dict of columns, optional
        By default the rows that were fitted. A row with a missing input, or one that the fit
        cannot estimate, gives NaN.
    interval : {None, "confidence", "prediction"}
        An interval for the mean, made on the scale of any link, or for a new observation.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.
    kind : {"response", "link", "class"}
        "link" gives the linear predictor, and "class" the label of the most probable class.
        `zeroinflated` and `hurdle` also take "count", "zero" and "prob_zero".
    threshold : float, optional
        With two classes, the probability above which the event is predicted; by default 0.5.
    weights : str, number, array or Series, optional
        The new rows' weights for a prediction interval; by default, the model's expression.
    unseen : {"raise", "nan", "average"}
        What a level that the fit has not seen gives: an error, NaN, or the prediction at the
        average of the levels, each counted equally.

    Returns
    -------
    Series or DataFrame
        One result for each row of `new`, on its index. With `interval`, the columns are `fit`, its
        standard error `se`, `lower`, `upper`, and `extrapolated`, which marks the rows outside a
        column's range or with more leverage than any fitted row. Three or more classes have a
        column each, under each of those.

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fm.ols("mpg ~ wt", cars).fit().predict({"wt": [3, 6]}, interval="prediction").round(2)
         fit    se  lower  upper  extrapolated
    0  21.25  0.55  14.93  27.57         False
    1   5.22  1.65  -1.85  12.29          True
    >>> fm.logit("am ~ wt", cars).fit().predict({"wt": [2, 4]}, kind="class").tolist()
    [1, 0]
    """
    check_choice("kind", kind, ("response", "link", "class", *fit.kinds))
    check_choice("interval", interval, (None, "confidence", "prediction"))
    check_share("alpha", alpha)
    if threshold is not None and kind != "class":
        raise ValueError('threshold= goes with kind="class".')
    if kind == "class" and interval is not None:
        raise ValueError('kind="class" has no intervals. Ask for those of the probabilities.')
    if kind == "link" and interval == "prediction":
        raise ValueError('kind="link" takes interval="confidence".')
    if weights is not None and (new is None or interval != "prediction"):
        raise ValueError('weights= goes with new rows and interval="prediction".')

    limit = math.inf if new is None or interval is None else fit.max_leverage
    fit = fit.predicting(kind) if kind in fit.kinds else fit
    compute: Callable[[Observations], Any] = partial(_mean, fit)
    if kind == "class":
        if not supplies(fit, Classifier):
            raise ValueError('kind="class" needs a model of classes, and this one is a regression.')
        compute = partial(_labels, fit, threshold)
    elif kind == "link":
        if not supplies(fit, HasLinearPredictor):
            raise ValueError(
                f'kind="link" needs one linear predictor, which `{fit.model.backend}` does not '
                "have."
            )
        compute = partial(level_mean, fit, fit.linear_predictor)
    if interval is not None:
        link = LINKS["identity"] if kind == "link" else fit.link
        compute = partial(_intervals, fit, link, interval, alpha, limit)
    if new is None:
        return fit.sample.per_row(compute)
    weighted = interval == "prediction"
    return over_new_rows(fit.blueprint, new, compute, unseen, weights, weighted=weighted)


def augment_new(fit: Predictive, new: Any, unseen: Unseen) -> Any:
    """The columns of `augment` for new rows."""
    return over_new_rows(fit.blueprint, new, partial(_new_figures, fit, fit.max_leverage), unseen)


def _new_figures(fit: Predictive, limit: float, observations: Observations) -> dict[str, Any]:
    mean = level_mean(fit, fit.mean, observations)
    columns = {"fitted": mean} if mean.ndim == 1 else {}
    has_resid = not fit.conditioning and fit.blueprint.response_kind != "survival"
    if has_resid and not absent_response(fit.blueprint, observations.frame):
        rows = observed_rows(fit.blueprint, observations, is_share=fit.classes is not None)
        columns = fitted_and_resid(rows, mean)
    columns |= class_columns(fit.classes, mean)
    return columns | {"extrapolated": extrapolated(fit, limit, observations)}


def class_columns(classes: Any, mean: Array) -> dict[str, Any]:
    """The columns of `augment` for a mean that has a probability for each class."""
    return {f"p_{x}": own for x, own in zip(classes, mean.T, strict=True)} if mean.ndim == 2 else {}


def fittedvalues(fit: Predictive) -> Any:
    """The prediction for each used row, on the scale of the response."""
    return fit.sample.per_row(partial(_mean, fit))


def resid(fit: Predictive) -> Any:
    """The response less the fitted value, for each used row."""
    return fit.sample.per_row(lambda each: by_class_label(fit, fit.residuals(each)))


def residuals(rows: Rows, mean: Array) -> Array:
    """The response less its predictions; for three or more classes, each class's indicator."""
    if mean.ndim == 2:
        return (rows.response[:, None] == np.arange(mean.shape[1])) - mean  # type: ignore[no-any-return]
    return rows.response - mean


def fitted_and_resid(rows: Rows, mean: Array) -> dict[str, Any]:
    """The first columns of `augment`; for three or more classes, those of each row's own."""
    if mean.ndim == 2:
        own = mean[np.arange(rows.n_rows), np.nan_to_num(rows.response).astype(np.intp)]
        own[np.isnan(rows.response)] = np.nan
        return {"fitted": own, "resid": 1 - own}
    return {"fitted": mean, "resid": residuals(rows, mean)}


def numerical_linearisation(fit: Any, observations: Observations) -> list[Linearisation]:
    """A fit's predictions with their Jacobian, by central differences of its `mean`."""
    estimates = fit.centred_estimates

    def predicted(coef: Array) -> Array:
        own = replace(estimates, coef=coef, centring=fit.estimates.centring)
        moved = replace(fit, estimates=own)
        return np.atleast_2d(fit.link.predictor(moved.mean(observations)).T)

    steps = _STEP * np.fmax(np.abs(estimates.coef), estimates.se)
    steps = np.where(steps > 0, steps, _STEP)
    slopes = [
        (predicted(estimates.coef + change) - predicted(estimates.coef - change)) / (2 * step)
        for step, change in zip(steps, np.diag(steps), strict=True)
    ]
    jacobians = np.transpose(slopes, (1, 2, 0))
    pairs = zip(predicted(estimates.coef), jacobians, strict=True)
    return [Linearisation(values, Design.of(jacobian)) for values, jacobian in pairs]


def _mean(fit: Predictive, observations: Observations) -> Any:
    return by_class_label(fit, level_mean(fit, fit.mean, observations))


def by_class_label(fit: Predictive, values: Array) -> Any:
    """Columns under their classes' labels, as `Sample.per_row` takes them."""
    return values if values.ndim == 1 else dict(zip(fit.classes or (), values.T, strict=True))


def _labels(fit: Classifier, threshold: float | None, observations: Observations) -> Any:
    codes = predicted_classes(probabilities(level_mean(fit, fit.mean, observations)), threshold)
    return pd.Categorical.from_codes(codes, pd.Index(fit.classes))


def _with_errors(fit: Predictive, interval: str, observations: Observations) -> list[Inference]:
    """The predictions on the scale of the link, with their standard errors."""
    if supplies(fit, HasStandardErrors):
        found = [mean_with_errors(fit, observations)]
    elif supplies(fit, Differentiable):
        found = [fit.centred_estimates.delta(*each) for each in linearised(fit, observations)]
    else:
        reason = fit.why_no("interval") or "It has no model of the noise. See fm.bootstrap."
        raise NoIntervalError(f"`{fit.model.backend}` gives no {interval} intervals. {reason}")
    if interval == "prediction" and fit.noise_variance is None:
        subject = f"The {fit.family.name} family" if fit.family else f"`{fit.model.backend}`"
        raise NoIntervalError(
            f"{subject} has no prediction intervals, which need Gaussian noise. For the mean, use "
            'interval="confidence".'
        )
    return found


def _intervals(
    fit: Predictive,
    link: Link,
    interval: str,
    alpha: float,
    limit: float,
    observations: Observations,
) -> dict[Any, Any]:
    tables = []
    found = _with_errors(fit, interval, observations)
    for each in found:
        table = each.through(link, each.margin(alpha))
        if interval == "prediction" and fit.noise_variance is not None:
            with np.errstate(divide="ignore"):
                noise = fit.noise_variance / observations.rows.unrepeated.weigh(np.ones(1))
            new_row = replace(
                each, estimate=table["estimate"], se=np.sqrt(table["se"] ** 2 + noise)
            )
            table |= new_row.interval(alpha)
        tables.append({"fit": table.pop("estimate"), **table})
    outside = extrapolated(fit, limit, observations, found[0].se)
    if len(tables) == 1:
        return {**tables[0], "extrapolated": outside}
    by_class = dict(zip(fit.classes or (), tables, strict=True))
    columns = {(name, label): by_class[label][name] for name in tables[0] for label in by_class}
    return {**columns, ("extrapolated", ""): outside}
