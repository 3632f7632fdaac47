"""The numbers behind `fit.plot_effect()`: predictions along one column, with the others held."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulae.backends.display.naming import is_posterior
from formulae.backends.display.outcomes import (
    bin_means,
    bins_along,
    class_name,
    classes_of,
    observed,
    response_name,
)
from formulae.backends.display.predictors import Predictor, rows_at
from formulae.backends.display.trend import trend_line
from formulae.backends.response_scale import ResponseScale
from formulae.design.program import columns_read
from formulae.errors import DataError, ExtrapolationWarning, NoIntervalError, listing, suggestion
from formulae.numerics.arrays import Array, BoolArray
from formulae.report.plots.effects import Axis, Curve, Effect, Points

PointKind: TypeAlias = Literal["observed", "adjusted"] | None

_GRID = 200
_MOST_GROUPS = 16
_MOST_VALUES_AS_GROUPS = 6
_MOST_OUTCOMES_SHOWN = 200  # more zeros and ones than this only blur into two lines


@dataclass(frozen=True, eq=False)
class Slice:
    """A path through a fit's inputs: along `x`, for each of the `groups` of `by`, the rest `held`.

    `members` holds each row's group, or -1.
    """

    fit: Any
    x: Predictor
    grid: Array
    held: dict[Predictor, float]
    by: Predictor | None
    groups: Array
    members: Array

    @classmethod
    def of(cls, fit: Any, x: str | None, by: str | None, at: Mapping[str, Any], xlim: Any) -> Self:
        """The slice that the arguments of `plot_effect` ask for."""
        inputs = _inputs(fit)
        x = _chosen_column(x, by, fit)
        for name in at:
            if name == x or name not in (*inputs, by):
                fix = "For its range, use xlim=." if name == x else suggestion(name, inputs)
                raise ValueError(f"at= holds the other predictors, and `{name}` is not one. {fix}")
        along = Predictor.of(fit.sample, x)
        others = [Predictor.of(fit.sample, name) for name in inputs if name not in (x, by)]
        held = {z: z.place_of(at[z.name]) if z.name in at else z.typical for z in others}
        if by is None:
            return cls(fit, along, _grid(along, xlim), held, None, np.zeros(1), np.zeros(fit.nobs))
        split = Predictor.of(fit.sample, by)
        groups, members = _groups(split, at.get(by))
        spans = pd.Series(along.places).groupby(members).agg(["min", "max"]).to_numpy().ravel()
        return cls(fit, along, _grid(along, xlim, spans), held, split, groups, members)

    @cached_property
    def has_own_curves(self) -> bool:
        """Whether `by` is in the model. If it is not, it only colours the points."""
        return self.by is not None and self.by.name in _inputs(self.fit)

    def predict(self, x: Array, by: Array | float, interval: str | None, alpha: float) -> Any:
        """The predictions at some places."""
        places: dict[Predictor, Array | float] = {**self.held, self.x: x}
        rows = rows_at(places if self.by is None else {**places, self.by: by}, len(x))
        if self.fit.blueprint.weights is not None and interval == "prediction":
            weights = float(np.median(self.fit.sample.observations.rows.weights))
        else:
            weights = None
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            return self.fit.predict(rows, interval, alpha, weights=weights, unseen="nan")

    def curves(self, interval: str | None, alpha: float) -> list[pd.DataFrame]:
        """Each group's predictions on the grid, with an interval if the back end has that kind."""
        groups = self.groups if self.has_own_curves else self.groups[:1]
        x, by = np.tile(self.grid, len(groups)), np.repeat(groups, len(self.grid))
        try:
            found = self.predict(x, by, interval, alpha)
        except NoIntervalError:
            if interval == "prediction":
                raise
            found = self.predict(x, by, None, alpha)
        frame = found.to_frame("fit") if isinstance(found, pd.Series) else found
        return [frame.iloc[k : k + len(self.grid)] for k in range(0, len(x), len(self.grid))]

    def outside(self, group: int) -> BoolArray:
        """Where on the grid a group has no data."""
        settings = dict(self.held)
        places = self.x.known
        if self.by is not None and self.has_own_curves:
            settings[self.by] = self.groups[group]
            places = self.x.places[(self.members == group) & ~np.isnan(self.x.places)]
        if not len(places) or any(not z.covers(place) for z, place in settings.items()):
            return np.ones(len(self.grid), bool)
        if self.x.levels is not None:
            return np.bincount(places.astype(int), minlength=len(self.grid)) == 0
        return (self.grid < places.min()) | (self.grid > places.max())  # type: ignore[no-any-return]

    def names(self) -> list[str]:
        """The names of the groups."""
        return ["" if self.by is None else self.by.spell(place) for place in self.groups]

    def adjusted(self, y: Array) -> Array:
        """The response as it would be with the other predictors held: partial residuals."""
        rows = np.flatnonzero((self.members >= 0) & ~np.isnan(self.x.places))
        by, moved = self.groups[self.members[rows].astype(int)], np.full(len(y), np.nan)
        moved[rows] = self.predict(self.x.places[rows], by, None, 0.05)
        return moved + y - self.fit.fittedvalues.to_numpy()  # type: ignore[no-any-return]

    def points(self, y: Array, weights: Array, *, as_shares: bool) -> list[Points]:
        """Each group's rows or, `as_shares`, their means in bins."""
        x, found = self.x.places, []
        visible = (x >= self.grid[0]) & (x <= self.grid[-1])
        for group, name in enumerate(self.names()):
            rows = np.flatnonzero(visible & (self.members == group))
            if as_shares:
                bins = bins_along(x[rows]) if self.x.levels is None else x[rows].astype(int)
                found.append(Points(name, *bin_means(bins, x[rows], y[rows], weights[rows])))
            else:
                found.append(Points(name, x[rows], y[rows]))
        return found


def effects(
    path: Slice,
    interval: str | None,
    alpha: float,
    points: PointKind,
    event: Any,
    back_transform: bool,
) -> list[Effect]:
    """One panel, or one for each class."""
    fit, classes = path.fit, classes_of(path.fit)
    events = _events(classes, event)
    if points == "adjusted" and classes:
        raise ValueError('points="adjusted" needs a numeric response. Use points="observed".')
    scale = _scale(fit) if back_transform else None
    undo = (lambda values: values) if scale is None else scale.undo
    frames = path.curves(interval if len(classes) <= 2 else None, alpha)
    outside = [path.outside(group) for group in range(len(frames))]
    as_shares = bool(classes) and (fit.nobs > _MOST_OUTCOMES_SHOWN or path.x.levels is not None)
    as_shares = as_shares or len(classes) > 2
    panels = []
    for code in events:
        curves = []
        for name, frame, beyond in zip(path.names(), frames, outside, strict=False):
            y, *band = (undo(each) for each in _fit_and_band(frame, code, len(classes)))
            curves.append(Curve(name, path.grid, y, (band[0], band[1]) if band else None, beyond))
        y, weights = observed(fit, code)
        y = undo(path.adjusted(y) if points == "adjusted" else y)
        shown = [] if points is None else path.points(y, weights, as_shares=as_shares)
        response = response_name(fit) if scale is None else scale.column
        response = f"P({class_name(fit, classes[code])})" if classes else response
        caption = _caption(
            path, curves[0], interval, alpha, points and ("shares" if as_shares else points)
        )
        by = path.by.name if path.by is not None and (shown or path.has_own_curves) else None
        panels.append(Effect(_axis(path.x), response, curves, shown, by, caption=caption))
    if len(_inputs(fit)) == 1 and len(classes) <= 2 and events == [1]:
        equation = trend_line(fit, path.x, path.grid, frames[0]["fit"].to_numpy())
        return [replace(panels[0], equation=equation)]
    return _overlaid(panels, classes, fit) if len(panels) > 1 and path.by is None else panels


def _inputs(fit: Any) -> list[str]:
    return columns_read(fit.blueprint.program.predictors)


def _chosen_column(x: str | None, by: str | None, fit: Any) -> str:
    """The column for the horizontal axis, which may be named by a variable that reads it alone."""
    choices = [name for name in _inputs(fit) if name != by]
    if not choices:
        raise ValueError("There is no predictor to plot along" + (", besides by=." if by else "."))
    if x is None and len(choices) == 1:
        return choices[0]
    if x is None:
        raise ValueError(f"Name the predictor to plot along: {listing(choices, last='or')}.")
    variable = fit.blueprint.program.variables.get(x)
    read = [x] if variable is None or x in choices else columns_read([variable])
    if len(read) != 1 or read[0] not in choices:
        hint = suggestion(str(x), choices) or f"Choose {listing(choices, last='or')}."
        problem = "is also by=" if x == by else "is not a column that the model predicts from"
        raise ValueError(f"`{x}` {problem}. {hint}")
    return read[0]


def _grid(x: Predictor, xlim: Any, stops: ArrayLike = ()) -> Array:
    """The places at which to predict, which include the data's ends and any `stops`."""
    if x.levels is not None:
        if xlim is not None:
            raise ValueError(f"xlim= needs numbers or dates, but `{x.name}` is a factor.")
        return np.arange(len(x.levels), dtype=float)
    ends = x.known.min(), x.known.max()
    if xlim is not None and (np.shape(xlim) != (2,) or x.place_of(xlim[0]) >= x.place_of(xlim[1])):
        raise ValueError(f"xlim= takes a lower and a higher end, not {xlim!r}.")
    low, high = ends if xlim is None else map(x.place_of, xlim)
    # Quantiles keep a curve smooth where skewed data are dense.
    dense = np.quantile(x.known[:: max(1, len(x.known) // 2000)], np.linspace(0, 1, 25))
    grid = np.unique(np.concatenate((np.linspace(low, high, _GRID), dense, ends, stops)))
    return grid[(grid >= low) & (grid <= high)]


def _groups(by: Predictor, chosen: Any) -> tuple[Array, Array]:
    """The places at which `by` is set, and each row's group: its own level, or the nearest."""
    if chosen is not None:
        values = chosen if pd.api.types.is_list_like(chosen) else [chosen]
        groups = np.unique([by.place_of(value) for value in values])
    elif by.levels is not None:
        groups = np.arange(len(by.levels), dtype=float)
    elif len(groups := np.sort(pd.unique(by.known))) > _MOST_VALUES_AS_GROUPS:
        groups = np.unique(np.quantile(by.known, [0.1, 0.5, 0.9], method="nearest"))
    if not 0 < len(groups) <= _MOST_GROUPS:
        raise DataError(
            f"A plot can tell 1 to {_MOST_GROUPS} groups apart, and `{by.name}` makes "
            f"{len(groups):,}. Choose some with at={{{by.name!r}: [...]}}."
        )
    nearest = np.searchsorted((groups[1:] + groups[:-1]) / 2, by.places)
    belongs = ~np.isnan(by.places) if by.levels is None else groups[nearest] == by.places
    return groups, np.where(belongs, nearest, -1)


def _events(classes: tuple[Any, ...], event: Any) -> list[int]:
    """The codes of the classes to show; a regression counts as one event."""
    if event is None and len(classes) > _MOST_GROUPS:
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
        return [frame.iloc[:, event].to_numpy(float)]
    found = [frame[name].to_numpy(float) for name in ("fit", "lower", "upper") if name in frame]
    return [1 - each for each in (found[0], *found[:0:-1])] if event == 0 else found


def _axis(x: Predictor) -> Axis:
    if x.levels is not None:
        return Axis(x.name, list(map(str, x.levels)))
    if x.time_kind == "M":
        return Axis(x.name, dates=True, zone=x.column.value.dt.tz)
    return Axis(f"{x.name} (days)" if x.time_kind else x.name)


def _caption(path: Slice, curve: Curve, interval: str | None, alpha: float, kind: Any) -> str:
    mark = "Band" if path.x.levels is None else "Bars"
    named = {z: at for z, at in path.held.items() if at != z.typical or len(path.held) <= 4}
    rest = ["the other predictors' medians or commonest levels"] * (len(named) < len(path.held))
    held = listing([*(f"{z.name} = {z.spell(at)}" for z, at in named.items()), *rest])
    if interval == "confidence" and is_posterior(path.fit):
        interval = "credible"
    points = {"shares": "Points: observed shares.", "adjusted": "Points: partial residuals."}
    sentences = [
        f"{mark}: {100 * (1 - alpha):g}% {interval} interval." if curve.band else "",
        points.get(kind, ""),
        f"At {held}." if held else "",
    ]
    return "\n".join(filter(None, (" ".join(filter(None, sentences[:2])), sentences[2])))


def _overlaid(panels: list[Effect], classes: tuple[Any, ...], fit: Any) -> list[Effect]:
    """The classes' panels as one, with a colour for each class."""
    named = list(zip(panels, map(str, classes), strict=True))
    curves = [replace(panel.curves[0], name=name) for panel, name in named]
    points = [replace(own, name=name) for panel, name in named for own in panel.points]
    by = response_name(fit)
    return [replace(panels[0], response="Probability", curves=curves, points=points, by=by)]
