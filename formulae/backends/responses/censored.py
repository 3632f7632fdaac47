"""A location and a scale for values of which some are only bounds, and `tobit`."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.core.equations import Equation
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.survival import (
    strata_of,
    stratum_index,
    stratum_labels,
)
from formulae.errors import DataError
from formulae.fits.likelihood import LikelihoodFit, LikelihoodModel
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.likelihood.derivatives import RowLikelihood
from formulae.numerics.likelihood.noise import Normal
from formulae.numerics.survival.bounds import Bounds, LocationScale


def tobit(
    formula: str,
    data: Any,
    *,
    left: float | None = 0,
    right: float | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "TobitModel":
    """Tobit regression, for a normal response that is censored at a lower or an upper limit.

    Coefficients and predictions are of the uncensored response. The last is the log of the scale.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `glm`.
    left, right : float or None
        A value at or beyond a limit is censored there. None is no limit.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.tobit("mpg ~ wt", fm.datasets.load("mtcars"), right=30).fit()
    >>> list(fit.params.index)
    ['Intercept', 'wt', 'log_scale']
    """
    low = -math.inf if left is None else float(left)
    high = math.inf if right is None else float(right)
    if not low < high:
        raise ValueError(f"left={left} must be below right={right}. For no limit, write left=None.")
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return TobitModel("tobit", sample, low, high)


class LocationScaleModel(LikelihoodModel):
    """A model whose response, or its logarithm, is a linear predictor plus scaled `noise`."""

    ancillary: Any = ("log_scale",)
    noise: Any = Normal

    @abstractmethod
    def bounds(self, y: Array) -> Bounds:
        """What the response says of each row's value."""

    def start(self, y: Array) -> Sequence[Any]:
        return (self.bounds(y).values,)

    def starts(self, equations: Sequence[Equation], source: RowSource) -> list[Array]:
        """Least squares, as if nothing were censored."""
        line = equations[0].regression(source, lambda rows: self.start(rows.response)[0])
        variance = line.rss / source.total(lambda rows: rows.total_weight)
        return [np.append(line.coef, [math.log(variance or 1) / 2] * len(self.ancillary))]

    def log_likelihood(self, y: Array, eta: Array, /, *log_scale: Any) -> RowLikelihood:
        values, score, hessian = self.bounds(y).likelihood(self.noise, eta, sum(log_scale))
        return values, score[: 1 + len(log_scale)], hessian


@dataclass(frozen=True, eq=False, repr=False)
class TobitModel(LocationScaleModel):
    """A tobit model that has not been fitted yet."""

    left: float = 0.0
    right: float = math.inf

    @property
    def fit_class(self) -> "type[CensoredFit]":
        return CensoredFit

    @property
    def settings(self) -> dict[str, str]:
        limits = {"left": self.left, "right": self.right}
        finite = {name: f"{x:.15g}" for name, x in limits.items() if math.isfinite(x)}
        return finite | super().settings

    def check_rows(self) -> tuple[str, ...]:
        def count(rows: Rows) -> Array:
            ends = rows.response <= self.left, rows.response >= self.right
            return np.array([rows.repeat(end.astype(float)).sum() for end in ends])

        low, high = map(int, self.sample.rows.total(count))
        if not (exact := self.sample.nobs - low - high):
            raise DataError(
                f"Every value of `{self.response.label}` is at or beyond a limit, which leaves the "
                "scale unknown. Check left= and right=, or for two outcomes use fm.probit."
            )
        return (f"{low} left-censored, {exact} uncensored and {high} right-censored observations.",)

    def bounds(self, y: Array) -> Bounds:
        is_above = y > self.left
        is_exact = is_above & (y < self.right)
        return Bounds(y.clip(self.left, self.right), is_exact, 2.0 * is_above - 1)


def scale_design(rows: Rows) -> Design:
    """The dummies of any strata, and else a column of ones."""
    return rows.equations[0] if rows.equations else Design.ones(rows.n_rows)


class CensoredFit(LikelihoodFit):
    """The fit of a location and a `scale`."""

    model: LocationScaleModel

    public: ClassVar[tuple[str, ...]] = ("scale",)

    @property
    def _scales(self) -> Array:
        count = len(self.model.ancillary)
        return np.exp(self.estimates.coef[-count:]) if count else np.ones(1)

    @property
    def scale(self) -> "float | pd.Series[float]":
        """The scale of the noise, or each stratum's. Of normal noise, the standard deviation."""
        if self.blueprint.formula.strata:
            return pd.Series(self._scales, stratum_index(self.blueprint))
        return float(self._scales[0])

    def scales(self, observations: Observations) -> Array:
        """Each row's scale."""
        return self._scales[strata_of(self.blueprint, observations)]

    @property
    def n_point_masses(self) -> int:
        """The censored rows."""
        bounds = self.model.bounds
        return self.sample.rows.total(
            lambda x: int(x.repeat(np.ones(x.n_rows)) @ ~bounds(x.response).is_exact)
        )

    def tails(self, observations: Observations) -> tuple[Array, Array]:
        """Each row's probabilities of a response at most its own, and of one at least that."""
        values, is_exact, sign, entries, _ = self.model.bounds(observations.rows.response)
        eta = self.linear_predictor(observations)
        scales = self.scales(observations)
        logs = self.model.noise((values - eta) / scales).log_sf
        if entries is not None:
            logs = logs - self.model.noise((entries - eta) / scales).log_sf
        at_most = np.where(is_exact | (sign < 0), -np.expm1(logs), 1)
        return at_most, np.where(is_exact | (sign > 0), np.exp(logs), 1)

    def standardised(self) -> LocationScale:
        """The fitted rows' bounds on their noise, with the columns that the fit has."""
        observations = self.sample.observations
        rows = observations.rows
        return LocationScale(
            self.model.noise,
            self.model.bounds(rows.response),
            self.linear_predictor(observations),
            self.scales(observations),
            self.centre(rows).design @ self.design_root.inverse,
            scale_design(rows).dense()[:, : len(self.model.ancillary)],
        )

    @property
    def distribution(self) -> str:
        """The back end, and its limits or its distribution, which nested fits must share."""
        own = [f"{x}: {value}" for x, value in self.model.settings.items() if "weights" not in x]
        own += [f"strata: {x}" for x in sorted(stratum_labels(self.blueprint))]
        return ", ".join([self.model.backend, *own])
