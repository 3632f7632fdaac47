"""The option `sd=`: noise whose standard deviation is known, so that `rss` is a chi-squared."""

import math
from typing import Any

import numpy as np

from formulae.design.expressions.program import GIVEN_WEIGHTS
from formulae.design.frames.frame import Frame
from formulae.errors import warn
from formulae.formula.syntax import quote
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.report import format_p_value

# Known noise is what infinite degrees of freedom would estimate: a sum of squares, and those.
KNOWN_SQUARES = (1e100, 1e100)

_MISFIT_LEVEL = 0.001


def sd_as_weights(data: Any, weights: Any, sd: Any) -> tuple[Any, Any]:
    """The data and the weights to prepare, which are 1 / sd² if there is an `sd`."""
    if sd is None:
        return data, weights
    if weights is not None:
        raise TypeError("Give one of weights= and sd=, since sd= sets the weights to 1 / sd**2.")
    if isinstance(sd, str):
        return data, f"precision({quote(sd) if sd in _column_names(data) else sd})"
    frame = Frame.of(data)
    values = sd if np.ndim(sd) else np.full(len(frame), sd)
    return frame.with_vector(GIVEN_WEIGHTS, values, "sd"), f"precision({quote(GIVEN_WEIGHTS)})"


def _column_names(data: Any) -> list[str]:
    """Those of any kind of table, without reading its rows."""
    if isinstance(data, Frame):
        return list(data.keys)
    return list(map(str, getattr(data, "column_names", getattr(data, "columns", data))))


def showing_sd(settings: dict[str, str]) -> dict[str, str]:
    """A call line's settings, with `sd` in place of the weights that it became."""
    shown = dict(settings)
    return {"sd": shown.pop("weights").removeprefix("precision(")[:-1]} | shown


def warn_of_misfit(rss: float, df: float) -> tuple[str, ...]:
    """Warn if the residuals are far larger than the known noise, and return any such remark."""
    if not (df and chi2_p_value(rss, df) < _MISFIT_LEVEL):
        return ()
    remark = (
        f"The residuals are {math.sqrt(rss / df):.3g} times as large as sd= allows: the model or "
        "sd= is wrong, and the standard errors are too small. To estimate the scale, give "
        "weights= of 1 / sd**2."
    )
    warn(remark)
    return (remark,)


def lack_of_fit_lines(rss: float, df: float) -> list[str]:
    """What a summary says in place of the residual standard error."""
    p_value = format_p_value(float(chi2_p_value(rss, df)))
    return [
        "Standard deviations taken as known",
        f"Lack of fit: chi-squared {rss:.4g} on {df} DF,  p-value: {p_value}",
    ]
