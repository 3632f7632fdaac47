"""The numbers behind `fit.plot_surface()`: predictions on a grid of two columns."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.analysis.judged import probabilities
from formulae.analysis.plots.effects import POINT_NOTES, axis_of, event_codes, held_sentence
from formulae.analysis.plots.outcomes import class_name, classes_of, observed, response_name
from formulae.analysis.plots.slices import MAX_GROUPS, Slice, inputs_of
from formulae.arguments import check_choice
from formulae.core.protocols import Classifier, Predictive, supplies
from formulae.core.responses import class_weights
from formulae.errors import DataError, ExtrapolationWarning, muted
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.effects import Points
from formulae.report.plots.surface import Mesh, plot_3d, plot_contours, plot_regions

Kind: TypeAlias = Literal["3d", "contour", "regions"]

_STEPS = {"3d": 40, "contour": 100, "regions": 200}  # along each side of the grid


class HasMargin(Classifier, Protocol):
    """A classifier by a margin. Its regions get the boundary, the margins and their rows."""

    @abstractmethod
    def decision_values(self, new: Any = None) -> Any:
        """Each row's signed distance from the boundary, on which the margins are at ±1."""

    @property
    @abstractmethod
    def support_vectors(self) -> "pd.Series[bool]":
        """Whether each fitted row is a support vector."""


def plot_surface(
    fit: Predictive,
    x: str | None = None,
    y: str | None = None,
    *,
    kind: Kind | None = None,
    at: Mapping[str, Any] | None = None,
    xlim: tuple[Any, Any] | None = None,
    ylim: tuple[Any, Any] | None = None,
    points: Literal["observed", "adjusted"] | None = "observed",
    event: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The data and the prediction over two columns: a surface, or a classifier's regions.

    Parameters
    ----------
    x, y : str, optional
        Columns of numbers or dates. By default, the only two predictors.
    kind : {"3d", "contour", "regions"}, optional
        By default "3d" for a regression, and for classes the "regions" in which each is the most
        probable. For classes, the other two show the probability of the `event`.
    at : dict, optional
        Where to hold other columns; by default at their medians and commonest levels.
    xlim, ylim : pair, optional
        The edges of the surface, which may lie beyond the data.
    points : {"observed", "adjusted", None}
        "adjusted" moves each row to where the other columns are held: partial residuals.
    event : optional
        The class whose probability is shown, which makes "contour" the default.
    ax : matplotlib Axes, optional
        For "3d", axes made with ``projection="3d"``.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fm.ols("mpg ~ wt + hp", cars).fit().plot_surface("wt", "hp").get_zlabel()
    'mpg'
    >>> fm.logit("vs ~ wt + mpg", cars).fit().plot_surface().get_legend().get_title().get_text()
    'vs'
    """
    classes = classes_of(fit)
    if kind is None:
        kind = "3d" if not classes else "regions" if event is None else "contour"
    check_choice("kind", kind, get_args(Kind))
    check_choice("points", points, ("observed", "adjusted", None))
    if points == "adjusted" and classes:
        raise ValueError('points="adjusted" needs a numeric response. Use points="observed".')
    if kind == "regions" and (event is not None or not classes):
        raise ValueError('kind="regions" shows all the classes of a classifier. Use "contour".')
    plane = _Plane.of(fit, x, y, at or {}, xlim, ylim, _STEPS[kind])
    shown = plane.visible & (points is not None)
    if kind == "regions":
        drawn, notes = _regions(plane, shown, ax)
    else:
        drawn, notes = _heights(plane, kind, event, shown, points == "adjusted", ax)
    return footnote(drawn, [*notes, *filter(None, [held_sentence(plane.path)]), *fit.caveats])


@dataclass(frozen=True, eq=False)
class _Plane:
    """A slice along x with a group for each value of y, a grid of the two, and the rows' places."""

    path: Slice
    grid: Mesh
    places: tuple[Array, Array]

    @classmethod
    def of(
        cls,
        fit: Predictive,
        x: str | None,
        y: str | None,
        at: Mapping[str, Any],
        xlim: Any,
        ylim: Any,
        steps: int,
    ) -> Self:
        inputs = inputs_of(fit)
        if len(inputs) < 2:
            raise ValueError("A surface needs two predictors. For one, use plot_effect().")
        if None in (x, y) and len(inputs) > 2:
            raise ValueError(f"Name the two predictors to plot over, of {listing(inputs)}.")
        x = x or next(name for name in inputs if name != y)
        across = Slice.of(fit, x, None, at, xlim)
        y = y or next(name for name in inputs if name != across.x.name)
        try:
            up = Slice.of(fit, y, None, at, ylim)
        except ValueError as error:
            raise type(error)(str(error).replace("xlim=", "ylim=")) from None
        if across.x.name == up.x.name:
            raise ValueError(f"x and y are both `{up.x.name}`. Choose two of {listing(inputs)}.")
        for own, other in ((across, up), (up, across)):
            if own.x.levels is not None or len(own.grid) < 2:
                raise ValueError(
                    f"A surface needs a range of numbers, which `{own.x.name}` is not. Use "
                    f"plot_effect({other.x.name!r}, by={own.x.name!r})."
                )
        held = {z: place for z, place in across.held.items() if z.name != up.x.name}
        sides = [np.linspace(own.grid[0], own.grid[-1], steps) for own in (across, up)]
        grid = Mesh(axis_of(across.x), axis_of(up.x), *np.meshgrid(*sides))
        members, groups = pd.factorize(up.x.places)
        path = replace(across, held=held, by=up.x, groups=groups, members=members.astype(float))
        return cls(path, grid, (across.x.places, up.x.places))

    @property
    def visible(self) -> BoolArray:
        """The rows within the grid."""
        x, y = self.places
        grid = self.grid
        is_across: BoolArray = x == x.clip(grid.x.min(), grid.x.max())
        is_up: BoolArray = y == y.clip(grid.y.min(), grid.y.max())
        return is_across & is_up

    def points(self, name: object, rows: BoolArray) -> Points:
        """Where some rows lie."""
        return Points(str(name), self.places[0][rows], self.places[1][rows])

    def predicted(self) -> Array:
        """The predictions on the grid; for classes, with a last axis of their probabilities."""
        found = self.path.predict(self.grid.x.ravel(), self.grid.y.ravel(), None, 0.05)
        values = found.to_numpy(float)
        if not np.isfinite(values).any():
            raise DataError("The fit predicts nothing on this grid. Try other values in at=.")
        if self.path.fit.classes:
            return probabilities(values).reshape(*self.grid.x.shape, -1)
        return np.reshape(values, self.grid.x.shape)

    def decision_values(self, fit: HasMargin) -> Array:
        """The decision values of two classes on the grid."""
        with muted(ExtrapolationWarning):
            found = fit.decision_values(self.path.rows(self.grid.x.ravel(), self.grid.y.ravel()))
        return np.reshape(found.to_numpy(float), self.grid.x.shape)


def _regions(plane: _Plane, shown: BoolArray, ax: "Axes | None") -> "tuple[Axes, list[str]]":
    fit = plane.path.fit
    classes = classes_of(fit)
    if len(classes) > MAX_GROUPS:
        raise ValueError(f"There are {len(classes)} classes. Choose one with event=.")
    members = class_weights(fit.sample.observations.rows, len(classes))
    groups = [plane.points(x, shown & (own > 0)) for x, own in zip(classes, members, strict=True)]
    decision = None
    support = None
    if supplies(fit, HasMargin):
        decision = plane.decision_values(fit) if len(classes) == 2 else None
        support = plane.points("support vector", shown & fit.support_vectors.to_numpy())
    drawn = plot_regions(
        plane.grid, plane.predicted(), groups, response_name(fit), decision, support, ax
    )
    return drawn, ["Shading: the most probable class."]


def _heights(
    plane: _Plane, kind: Kind, event: Any, shown: BoolArray, is_adjusted: bool, ax: "Axes | None"
) -> "tuple[Axes, list[str]]":
    path = plane.path
    fit = path.fit
    classes = classes_of(fit)
    code, *others = event_codes(classes, event)
    if others:
        raise ValueError(f"Choose the class whose probability to show, as in event={classes[0]!r}.")
    name = f"P({class_name(fit, classes[code])})" if classes else response_name(fit)
    surface = plane.predicted()[..., code] if classes else plane.predicted()
    rows = plane.points("", shown)
    heights = observed(fit, code)[0]
    heights = (path.adjusted(heights) if is_adjusted else path.at_held_offset(heights))[shown]
    # Each row's place on the surface, where its stem starts.
    feet = path.predict(rows.x, rows.y, None, 0.05).to_numpy(float) if shown.any() else heights
    feet = probabilities(feet)[:, code] if classes else feet
    marks = "adjusted" if is_adjusted else "offset" if path.moves_offset else ""
    notes = [POINT_NOTES[marks]] if marks and shown.any() else []
    if kind == "contour":
        return plot_contours(plane.grid, surface, name, rows, heights, ax), notes
    return plot_3d(plane.grid, surface, name, rows, heights, feet, ax), notes
