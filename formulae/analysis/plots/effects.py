"""The numbers behind `fit.plot_effect()`: a slice's curves and points, as panels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.naming import attributed, headings
from formulae.analysis.plots.outcomes import class_name, classes_of, observed, response_name
from formulae.analysis.plots.slices import MAX_GROUPS, Slice, inputs_of
from formulae.analysis.plots.trend import trend_line
from formulae.analysis.prediction import Interval
from formulae.analysis.predictors import Predictor
from formulae.arguments import check_choice
from formulae.core.protocols import Predictive, supplies
from formulae.core.response_scale import ResponseScale
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array
from formulae.report.plots.canvas import Axes, draw, footnote
from formulae.report.plots.effects import Axis, EffectCurve, EffectPanel, Points

PointKind: TypeAlias = Literal["observed", "adjusted"] | None

_MAX_OUTCOMES_SHOWN = 200  # more zeros and ones than this only blur into two lines
POINT_NOTES = {
    "shares": "Points: observed shares.",
    "adjusted": "Points: partial residuals.",
    "offset": "Points: adjusted for the offset.",
}


def plot_effect(
    fit: Predictive,
    x: str | None = None,
    by: str | None = None,
    *,
    beside: Sequence[Any] = (),
    names: Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    xlim: tuple[Any, Any] | None = None,
    interval: Interval = "confidence",
    alpha: float = 0.05,
    points: PointKind = "observed",
    event: Any = None,
    back_transform: bool = False,
    kind: Literal["response", "link"] = "response",
    log: Literal["x", "y", "xy"] | None = None,
    ax: "Axes | None" = None,
) -> Any:
    """The data and the prediction along one column, dashed where it leaves the data.

    With one predictor, the title is the curve's equation and R².

    Parameters
    ----------
    x : str, optional
        A column of numbers, dates or levels. By default, the only predictor.
    by : str, optional
        A column that splits the plot: by its levels, or at its 10th, 50th and 90th
        percentiles if it has many values. One that is not in the model colours the points.
    beside : sequence of fits
        Other fits of the same response, whose curves are drawn over the same points.
    names : sequence of str, optional
        What the key calls this fit and those `beside` it; by default their formulas or back ends.
    at : dict, optional
        Where to hold other columns; by default at their medians and commonest levels. For
        `by`, a list of values.
    xlim : pair, optional
        The ends of the curve, which may lie beyond the data.
    interval : {"confidence", "prediction", None}
        The band. A back end without confidence intervals has none.
    alpha : float
        The significance level, at any one point.
    points : {"observed", "adjusted", None}
        "adjusted" moves each row to where the other columns are held: partial residuals.
        "observed" moves it only to where an offset is held.
    event : optional
        The class whose probability is shown. By default the event, or all of three or more.
    back_transform : bool
        Show a response such as ``log(y)`` in the units of y. The curve is then a median.
    kind : {"response", "link"}
        "link" shows the linear predictor, such as the log-odds.
    log : {"x", "y", "xy"}, optional
        The axes that are logarithmic.
    ax : matplotlib Axes, optional

    Returns
    -------
    Axes, or a Figure with a panel for each class when `by` splits three or more

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
    >>> print(fit.plot_effect("wt", by="cyl").get_title())
    mpg = 37.29 − 5.344 wt
    R² = 0.7528
    """
    check_choice("points", points, ("observed", "adjusted", None))
    check_choice("kind", kind, ("response", "link"))
    check_choice("log", log, (None, "x", "y", "xy"))
    if kind == "link" and (back_transform or log in ("y", "xy")):
        raise ValueError('kind="link" sets the vertical scale: drop back_transform= and log="y".')
    fits = [fit, *(beside if isinstance(beside, Sequence) else [beside])]
    if len(fits) == 1 and names is not None:
        raise ValueError("names= goes with other fits, given as beside=.")
    if len(fits) == 1:
        path = Slice.of(fit, x, by, at or {}, xlim).scaled(kind, log or "")
        panels = _panels(path, interval, alpha, points, event, back_transform)
        return footnote(draw(panels, ax, "event="), fit.caveats)
    if by is not None or (event is None and len(classes_of(fit)) > 2):
        raise ValueError("beside= gives each fit one curve: leave out by=, or choose an event=.")
    paths = [path.scaled(kind, log or "") for path in _slices(fits, x, at or {}, xlim)]
    scales = [ResponseScale.of(each.blueprint.formula.response) for each in fits]
    panels = [
        _panels(path, interval, alpha, points, event, back_transform and scale is not None)[0]
        for path, scale in zip(paths, scales, strict=True)
    ]
    # The fit that holds the most predictors has the fullest caption.
    caption = max((panel.caption for panel in panels), key=len)
    titles = _fit_names(fits, names)
    drawn = draw([_compared(panels, titles, caption)], ax, "event=")
    return footnote(drawn, attributed([each.caveats for each in fits], titles))


def _slices(fits: list[Any], x: str | None, at: Mapping[str, Any], xlim: Any) -> list[Slice]:
    """Each fit's slice along one column. `at` may name columns that only some fits use."""
    for each in fits:
        if not supplies(each, Predictive):
            raise TypeError(f"beside= takes a list of fits, not a {type(each).__name__}.")
    used = {name for each in fits for name in inputs_of(each)}
    paths = []
    for each in fits:
        own = {name: at[name] for name in at if name in inputs_of(each) or name not in used}
        paths.append(Slice.of(each, x, None, own, xlim))
        x = paths[0].x.name
    if len({path.x.levels for path in paths}) > 1:
        raise ValueError(f"`{x}` must be a number in every fit, or a factor with the same levels.")
    return paths


def _fit_names(fits: list[Any], names: Sequence[str] | None) -> list[str]:
    """The given names, or else the first kind that tells the fits apart."""
    backends = [each.model.backend for each in fits]
    formulas = [each.formula for each in fits]
    calls = [str(each.model).replace("formula = ", "", 1) for each in fits]
    distinct = (own for own in (backends, formulas, calls) if len(set(own)) == len(fits))
    return headings(names or next(distinct, None), len(fits))


def _compared(panels: list[EffectPanel], names: list[str], caption: str) -> EffectPanel:
    """The first panel's points, with every panel's curve."""
    if len(responses := dict.fromkeys(panel.response for panel in panels)) > 1:
        raise ValueError(
            f"The fits predict {listing(responses)}, which cannot share an axis. To undo a log or "
            'a root, give back_transform=True. For different links, leave out kind="link".'
        )
    curves = [
        replace(panel.curves[0], name=name) for panel, name in zip(panels, names, strict=True)
    ]
    return replace(panels[0], curves=curves, equation="", caption=caption, compares_fits=True)


def _panels(
    path: Slice,
    interval: Interval,
    alpha: float,
    points: PointKind,
    event: Any,
    back_transform: bool,
) -> list[EffectPanel]:
    """One panel, or one for each class."""
    fit = path.fit
    classes = classes_of(path.fit)
    events = event_codes(classes, event)
    if fit.conditioning:  # it predicts ratios, and no row shows one
        points = None
    if points == "adjusted" and classes and path.link is None:
        raise ValueError('points="adjusted" needs a numeric response. Use points="observed".')
    if path.link is not None and classes and events != [1]:
        raise ValueError('kind="link" shows the linear predictor of the event: leave out event=.')
    scale = _scale(fit) if back_transform else None
    undo = (lambda values: values) if scale is None else scale.undo
    frames = path.curves(interval, alpha)
    outside = [path.outside(group) for group in range(len(frames))]
    is_crowded = fit.nobs > _MAX_OUTCOMES_SHOWN or path.x.levels is not None
    is_stretched = path.link is not None or "y" in path.log  # so that a 0 has no place
    as_shares = bool(classes) and (is_crowded or is_stretched or len(classes) > 2)
    as_shares = as_shares and points != "adjusted"
    panels = []
    for code in events:
        curves = []
        for name, frame, beyond in zip(path.names(), frames, outside, strict=False):
            y, *band = (undo(each) for each in _fit_and_band(frame, code, len(classes)))
            curves.append(
                EffectCurve(name, path.grid, y, (band[0], band[1]) if band else None, beyond)
            )
        y, weights = observed(fit, code)
        y = undo(path.adjusted(y) if points == "adjusted" else path.at_held_offset(y))
        shown = [] if points is None else path.points(y, weights, as_shares=as_shares)
        if path.link is not None and points == "observed":
            with np.errstate(all="ignore"):
                shown = [replace(own, y=path.link.predictor(own.y)) for own in shown]
        response = response_name(fit) if scale is None else scale.column
        response = fit.ratio_name if fit.conditioning else response
        response = f"P({class_name(fit, classes[code])})" if classes else response
        response = response if path.link is None else f"{path.link.name}({response})"
        is_moved = points == "observed" and path.moves_offset
        marks = "shares" if as_shares else "offset" if is_moved else points
        caption = _caption(path, curves[0], interval, alpha, points and marks, shown)
        by = path.by.name if path.by is not None and (shown or path.has_own_curves) else None
        panels.append(
            EffectPanel(axis_of(path.x), response, curves, shown, by, caption=caption, log=path.log)
        )
    if len(inputs_of(fit)) == 1 and len(classes) <= 2 and events == [1]:
        curve = frames[0]["fit"].to_numpy()
        equation = trend_line(
            fit, path.x, path.grid, curve if path.link is None else path.link.mean(curve)
        )
        return [replace(panels[0], equation=equation)]
    return _overlaid(panels, classes, fit) if len(panels) > 1 and path.by is None else panels


def event_codes(classes: tuple[Any, ...], event: Any) -> list[int]:
    """The codes of the classes to show; a regression counts as one event."""
    if event is None and len(classes) > MAX_GROUPS:
        raise ValueError(f"There are {len(classes)} classes. Choose one with event=.")
    if event is None:
        return list(range(len(classes))) if len(classes) > 2 else [1]
    if event not in classes:
        known = listing(map(repr, classes), last="or") or "a class, and this fit has none"
        raise ValueError(f"event= takes {known}.")
    return [classes.index(event)]


def _scale(fit: Any) -> ResponseScale:
    if (scale := ResponseScale.of(fit.blueprint.formula.response)) is None:
        raise ValueError(
            f"back_transform= undoes a column's log or root, not `{response_name(fit)}`."
        )
    return scale


def _fit_and_band(frame: pd.DataFrame, event: int, n_classes: int) -> list[Array]:
    if n_classes > 2:
        parts = ("fit", "lower", "upper") if frame.columns.nlevels > 1 else (frame.columns,)
        return [frame[part].to_numpy(float)[:, event] for part in parts]
    found = [frame[name].to_numpy(float) for name in ("fit", "lower", "upper") if name in frame]
    return [1 - each for each in (found[0], *found[:0:-1])] if event == 0 else found


def axis_of(x: Predictor) -> Axis:
    """The axis along which a predictor is drawn."""
    if x.levels is not None:
        return Axis(x.name, list(map(str, x.levels)))
    if x.time_kind == "M":
        return Axis(x.name, dates=True, zone=x.column.value.dt.tz)
    return Axis(f"{x.name} (days)" if x.time_kind else x.name)


def _caption(
    path: Slice,
    curve: EffectCurve,
    interval: Interval,
    alpha: float,
    kind: Any,
    shown: list[Points],
) -> str:
    mark = "Band" if path.x.levels is None else "Bars"
    name = "credible" if interval == "confidence" and path.fit.is_posterior else interval
    floor = 0 if "y" in path.log else -np.inf
    lost = sum(np.count_nonzero((own.y <= floor) | np.isinf(own.y)) for own in shown)
    weight = " at the median weight" if interval == "prediction" and path.typical_weight else ""
    sentences = [
        f"{mark}: {100 * (1 - alpha):g}% {name} interval{weight}." if curve.band else "",
        POINT_NOTES.get(kind, ""),
        f"Off this scale: {counted(int(lost), 'point')}." if lost else "",
        held_sentence(path),
    ]
    return "\n".join(filter(None, (" ".join(filter(None, sentences[:-1])), sentences[-1])))


def held_sentence(path: Slice) -> str:
    """Where the other predictors are held, if there are any."""
    named = {z: at for z, at in path.held.items() if at != z.typical or len(path.held) <= 4}
    rest = ["the other predictors' medians or commonest levels"] * (len(named) < len(path.held))
    held = listing([*(f"{z.name} = {z.spell(at)}" for z, at in named.items()), *rest])
    return f"At {held}." if held else ""


def _overlaid(panels: list[EffectPanel], classes: tuple[Any, ...], fit: Any) -> list[EffectPanel]:
    """The classes' panels as one, with a colour for each class."""
    named = list(zip(panels, map(str, classes), strict=True))
    curves = [replace(panel.curves[0], name=name) for panel, name in named]
    points = [replace(own, name=name) for panel, name in named for own in panel.points]
    by = response_name(fit)
    return [replace(panels[0], response="Probability", curves=curves, points=points, by=by)]
