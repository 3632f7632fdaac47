"""A fit's predictions along one column, for each group of another, with the rest held."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulae.analysis.plots.outcomes import bin_means, bins_along, family_of
from formulae.analysis.prediction import Interval, predict
from formulae.analysis.predictors import Predictor, check_follows, made_up_frame
from formulae.core.protocols import HasLinearPredictor, Mixed, Predictive, supplies
from formulae.design.expressions.lags import inputs_read
from formulae.design.expressions.program import columns_read
from formulae.design.frames.frame import Frame
from formulae.errors import DataError, ExtrapolationWarning, NoIntervalError, muted
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.glm.links import Link
from formulae.report.plots.effects import Points

_GRID = 200
MAX_GROUPS = 16
_MAX_VALUES_AS_GROUPS = 6


@dataclass(frozen=True, eq=False)
class Slice:
    """A path through a fit's inputs: along `x`, for each of the `groups` of `by`, the rest `held`.

    `members` holds each row's group, or -1. With a `link`, predictions are on its scale. `log`
    names the logarithmic axes.
    """

    fit: Predictive
    x: Predictor
    grid: Array
    held: dict[Predictor, float]
    by: Predictor | None
    groups: Array
    members: Array
    link: Link | None = None
    log: str = ""

    @classmethod
    def of(cls, fit: Any, x: str | None, by: str | None, at: Mapping[str, Any], xlim: Any) -> Self:
        """The slice that the arguments of `plot_effect` ask for."""
        inputs = inputs_of(fit)
        x = _chosen_column(x, by, fit)
        for name in at:
            if name == x or name not in (*inputs, by):
                fix = "For its range, use xlim=." if name == x else suggestion(name, inputs)
                raise ValueError(f"at= holds the other predictors, and `{name}` is not one. {fix}")
        along = Predictor.of(fit.sample, x)
        others = [Predictor.of(fit.sample, name) for name in inputs if name not in (x, by)]
        held = {z: z.place_of(at[z.name]) if z.name in at else z.typical for z in others}
        if by is None:
            n_rows = fit.sample.rows.n_rows
            return cls(fit, along, _grid(along, xlim), held, None, np.zeros(1), np.zeros(n_rows))
        split = Predictor.of(fit.sample, by)
        groups, members = _groups(split, at.get(by))
        spans = pd.Series(along.places).groupby(members).agg(["min", "max"]).to_numpy().ravel()
        return cls(fit, along, _grid(along, xlim, spans), held, split, groups, members)

    def scaled(self, kind: str, log: str) -> Self:
        """This slice for other axes."""
        grid = self.grid
        if "x" in log:
            if self.x.levels is not None or self.x.time_kind == "M":
                raise ValueError(f'log="x" needs numbers, which `{self.x.name}` is not.')
            if grid[0] <= 0:
                raise ValueError(
                    f'log="x" needs positive numbers, and `{self.x.name}` starts at '
                    f"{self.x.spell(grid[0])}. Choose a positive range with xlim=."
                )
            grid = np.union1d(grid, np.geomspace(grid[0], grid[-1], _GRID))
        if kind == "link" and (
            len(self.fit.classes or ()) > 2 or not supplies(self.fit, HasLinearPredictor)
        ):
            raise ValueError(
                f'kind="link" needs one linear predictor, which `{self.fit.model.backend}` lacks.'
            )
        has_link = kind == "link" and self.fit.link.name != "identity"
        return replace(self, grid=grid, link=self.fit.link if has_link else None, log=log)

    @cached_property
    def has_own_curves(self) -> bool:
        """Whether `by` is in the model. If it is not, it only colours the points."""
        return self.by is not None and self.by.name in inputs_of(self.fit)

    @cached_property
    def typical_weight(self) -> float | None:
        """The weight of a new row, where the model's weights do not follow from its predictors."""
        weights = self.fit.blueprint.program.weights
        if weights is None or set(columns_read([weights])) <= set(inputs_of(self.fit)):
            return None
        return float(np.median(self.fit.sample.observations.rows.unrepeated.weigh(np.ones(1))))

    def rows(self, x: Array, by: Array | float) -> Frame:
        """Made-up rows at some places."""
        places: dict[Predictor, Array | float] = {**self.held, self.x: x}
        if self.by is not None:
            places[self.by] = by
        columns = {own.name: own.at(np.full(len(x), at, float)) for own, at in places.items()}
        # The columns that only lags read play no part, so those of any row will do.
        seen = self.fit.sample.observations
        for name in set(columns_read(self.fit.blueprint.fixed_predictors)) - set(columns):
            columns[name] = seen.frame[name].take(seen.positions[:1].repeat(len(x)))
        return made_up_frame(columns, len(x))

    def predict(self, x: Array, by: Array | float, interval: Interval, alpha: float) -> Any:
        """The predictions at some places."""
        blueprint = self.fit.blueprint
        check_follows(blueprint, blueprint.program.predictors, inputs_of(self.fit))
        rows = self.rows(x, by)
        weights = self.typical_weight if interval == "prediction" else None
        kind: Any = "response" if self.link is None else "link"
        fit = self.fit
        if supplies(fit, Mixed):
            fit = fit.without_groups(varying=interval == "prediction")
        with muted(ExtrapolationWarning):
            return predict(fit, rows, interval, alpha, kind=kind, weights=weights, unseen="nan")

    def curves(self, interval: Interval, alpha: float) -> list[pd.DataFrame]:
        """Each group's predictions on the grid, with an interval if the back end has that kind."""
        groups = self.groups if self.has_own_curves else self.groups[:1]
        x = np.tile(self.grid, len(groups))
        by = np.repeat(groups, len(self.grid))
        try:
            found = self.predict(x, by, interval, alpha)
        except NoIntervalError:
            if interval == "prediction":
                raise
            found = self.predict(x, by, None, alpha)
        except DataError as error:
            span = f"`{self.x.name}` from {self.x.spell(x[0])} to {self.x.spell(x[-1])}"
            raise DataError(f"The fit cannot predict along {span}: {error}") from error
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
            return ~np.isin(self.grid, pd.unique(places))
        return (self.grid < places.min()) | (self.grid > places.max())  # type: ignore[no-any-return]

    def names(self) -> list[str]:
        """The names of the groups."""
        return ["" if self.by is None else self.by.spell(place) for place in self.groups]

    @cached_property
    def _placed(self) -> tuple[IntArray, Array, Array]:
        """The rows that belong to a curve, and their places along it and in `by`."""
        rows = np.flatnonzero((self.members >= 0) & ~np.isnan(self.x.places))
        return rows, self.x.places[rows], self.groups[self.members[rows].astype(int)]

    @property
    def moves_offset(self) -> bool:
        """Whether the curves are at other offsets than their rows, whose response can follow."""
        read = set(columns_read(self.fit.blueprint.program.offsets))
        return bool(read - {self.x.name}) and not self.fit.classes

    def at_held_offset(self, y: Array) -> Array:
        """The response as it would be at its curve's offset: a count, at the same exposure."""
        if not self.moves_offset:
            return y
        rows, x, by = self._placed
        blueprint = self.fit.blueprint
        shift = np.full(len(y), np.nan)
        shift[rows] = blueprint.program.offset(blueprint.run(self.rows(x, by)), None)
        shift -= np.asarray(self.fit.sample.observations.rows.offset)
        link = self.fit.link
        with np.errstate(all="ignore"):
            return y * np.exp(shift) if link.name == "log" else link.mean(link.predictor(y) + shift)

    def adjusted(self, y: Array) -> Array:
        """The response as it would be with the other predictors held: partial residuals."""
        rows, x, by = self._placed
        moved = np.full(len(y), np.nan)
        moved[rows] = self.predict(x, by, None, 0.05)
        fitted = self.fit.mean(self.fit.sample.observations)
        if self.link is not None:
            return np.asarray(moved + (y - fitted) / self.link.slope(self.link.predictor(fitted)))
        family = family_of(self.fit)
        multiplies = family is not None and family.link.name == "log"
        return np.asarray(y * moved / fitted if multiplies else y + moved - fitted)

    def points(self, y: Array, weights: Array, *, as_shares: bool) -> list[Points]:
        """Each group's rows or, `as_shares`, their means in bins."""
        x = self.x.places
        found = []
        visible = (x >= self.grid[0]) & (x <= self.grid[-1])
        for group, name in enumerate(self.names()):
            rows = np.flatnonzero(visible & (self.members == group))
            if as_shares:
                along = np.log(x[rows]) if "x" in self.log else x[rows]
                bins = bins_along(along) if self.x.levels is None else x[rows].astype(int)
                found.append(Points(name, *bin_means(bins, x[rows], y[rows], weights[rows])))
            else:
                found.append(Points(name, x[rows], y[rows]))
        return found


def inputs_of(fit: Any) -> list[str]:
    """The columns that a prediction needs, of which each lag is one."""
    return inputs_read(fit.blueprint.fixed_predictors)


def _chosen_column(x: str | None, by: str | None, fit: Any) -> str:
    """The column for the horizontal axis, which may be named by a variable that reads it alone."""
    choices = [name for name in inputs_of(fit) if name != by]
    if not choices:
        raise ValueError("There is no predictor to plot along" + (", besides by=." if by else "."))
    if x is None and len(choices) == 1:
        return choices[0]
    if x is None:
        raise ValueError(f"Name the predictor to plot along: {listing(choices, last='or')}.")
    variable = fit.blueprint.program.variables.get(x)
    read = [x] if variable is None or x in choices else inputs_read([variable])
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
    elif len(groups := np.sort(pd.unique(by.known))) > _MAX_VALUES_AS_GROUPS:
        groups = np.unique(np.quantile(by.known, [0.1, 0.5, 0.9], method="nearest"))
    if not 0 < len(groups) <= MAX_GROUPS:
        raise DataError(
            f"A plot can tell 1 to {MAX_GROUPS} groups apart, and `{by.name}` makes "
            f"{len(groups):,}. Choose some with at={{{by.name!r}: [...]}}."
        )
    nearest = np.searchsorted((groups[1:] + groups[:-1]) / 2, by.places)
    belongs = ~np.isnan(by.places) if by.levels is None else groups[nearest] == by.places
    return groups, np.where(belongs, nearest, -1)
