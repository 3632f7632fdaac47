"""What was observed, on the scale on which a fit predicts it."""

from typing import Any, TypeVar

import numpy as np

from formulae.analysis.naming import plain_column, unwrapped
from formulae.core.protocols import Fitted
from formulae.errors import muted
from formulae.formula.syntax import called_name
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.glm.families import Family

AnyFit = TypeVar("AnyFit", bound=Fitted)

_MAX_BINS = 20


def classes_of(fit: Fitted) -> tuple[Any, ...]:
    """The labels of a classifier's classes; none for a regression."""
    return fit.classes or ()


def family_of(fit: Fitted) -> Family | None:
    """The family of a fit by likelihood; None where that would be plain least squares."""
    family = fit.family
    is_plain = family is None or (family.name == "gaussian" and family.is_canonical)
    return None if is_plain else family


def observed(fit: Fitted, event: int = 1) -> tuple[Array, Array]:
    """The response and its weights; for classes, each row's share of the class at `event`."""
    rows = fit.sample.observations.rows
    count = len(classes_of(fit))
    is_survival = fit.blueprint.response_kind == "survival"
    y = rows.response[:, -2] if is_survival else rows.response
    weights = rows.weigh(np.ones(rows.n_rows))
    if count > 2:
        return (y == event).astype(float), weights
    return 1 - y if count == 2 and event == 0 else y, weights


def bins_along(x: Array) -> IntArray:
    """The codes of up to 20 bins, halfway between equal counts and equal widths.

    Equal counts would lump together the tail where rare events happen. Ties stay together.
    """
    if not len(x):
        return np.zeros(0, int)
    spaced = np.sort(x[:: max(1, len(x) // 20_000) | 1])
    scale = np.linspace(0, 1, len(spaced)) + (spaced - spaced[0]) / (np.ptp(spaced) or 1)
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 2, _MAX_BINS))
    return np.searchsorted(np.interp(np.linspace(0, 2, count + 1)[1:-1], scale, spaced), x)


def bin_means(bins: IntArray, x: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The weighted means of x and y in each bin that has any weight, and that weight."""
    totals = np.bincount(bins, weights).astype(float)
    used = totals > 0
    across, up = (np.bincount(bins, weights * each)[used] / totals[used] for each in (x, y))
    return across, up, totals[used]


def response_name(fit: Fitted) -> str:
    """The response as an axis shows it, without backticks, `C()` or `I()`."""
    node = fit.blueprint.formula.response
    assert node is not None
    return plain_column(node, fit.blueprint.columns) or unwrapped(node.text, node)


def class_name(fit: Fitted, label: object) -> str:
    """A class as an event, such as "am = 1"."""
    if fit.blueprint.response_kind == "counts":
        return "success" if label else "failure"
    name = response_name(fit)
    node = fit.blueprint.formula.response
    if node is not None and called_name(node) == "I" and isinstance(label, bool):
        return name if label else f"not {name}"
    return f"{name} = {label}"


def on_repeated_rows(fit: AnyFit, caller: str) -> AnyFit:
    """A fit with frequency weights as the fit of a row for each observation; any other as it is."""
    if not fit.sample.has_frequencies:
        return fit
    with muted():
        return fit.refitted(fit.sample.repeated(caller))
