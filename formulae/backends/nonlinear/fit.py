"""A fitted curve. Its standard errors are those of the linear model that touches it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import numpy as np
import pandas as pd

from formulae.backends.coefficients import CoefficientFit, Estimates
from formulae.backends.explained import ExplainingFit
from formulae.backends.gaussian import gaussian_interval, gaussian_llf, noise_line
from formulae.backends.nonlinear.parameters import starting_values
from formulae.design.curve import CurveRecipe, curve_on, names_in, updated
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.errors import check_choice
from formulae.formula.parser import parse_formula
from formulae.numerics.arrays import Array
from formulae.numerics.curves import Step
from formulae.numerics.distributions import t_critical
from formulae.numerics.influence import influence
from formulae.numerics.nonlinear import profile
from formulae.numerics.profile import profile_interval
from formulae.numerics.rows import Rows
from formulae.numerics.triangular import norms
from formulae.report import Block, Text, progress_bar

if TYPE_CHECKING:
    from formulae.backends.nonlinear.model import NonlinearModel


class CurveEstimates(Estimates):
    """Parameters of a curve, which must never be taken for coefficients of the design's columns."""

    def linear_predictor(self, rows: Rows) -> NoReturn:
        """Refuse."""
        raise TypeError("This needs a linear predictor, and nls has none. Use fit.predict.")


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearFit(CoefficientFit, ExplainingFit):
    """A nonlinear least-squares fit. `log_weights` is the sum of the weights' logarithms."""

    model: "NonlinearModel"
    operations: tuple[Step, ...]
    rss: float
    log_weights: float
    converged: bool

    is_robust = False

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self.estimates.scale

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood."""
        return gaussian_llf(self.rss, self.nobs, self.log_weights) if self.converged else math.nan

    @property
    def n_parameters(self) -> int:
        """The parameters and the variance."""
        return self.rank + 1

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary. No factor here has a baseline."""
        return [*self.sample.notes, *self.remarks]

    def conf_int(
        self, alpha: float = 0.05, method: Literal["wald", "profile"] = "wald"
    ) -> pd.DataFrame:
        """The `lower` and `upper` ends of intervals that each miss with probability `alpha`.

        "wald" intervals match the summary's tests. "profile" intervals, R's `confint`, follow the
        sum of squares itself, so they may be lopsided or open, and they keep to the bounds.

        Examples
        --------
        >>> import formulae as fm
        >>> enzyme = fm.datasets.load("Puromycin").query("state == 'treated'")
        >>> fit = fm.nls("rate ~ Vm * conc / (K + conc)", enzyme, start={"Vm": 200, "K": 0.1}).fit()
        >>> fit.conf_int(method="profile").round(3)
              lower    upper
        Vm  197.302  229.289
        K     0.047    0.086
        """
        check_choice("method", method, ("wald", "profile"))
        if method == "wald":
            return super().conf_int(alpha)
        own, problem = self.estimates, self.model.problem
        critical, ends = t_critical(alpha, own.df), []
        with progress_bar("Profiling", self.rank, enabled=self.model.progress) as tick:
            for j, bounds in enumerate(zip(problem.lower, problem.upper, strict=True)):
                rise = profile(problem, own.coef, j, self.rss, self.sigma)
                ends.append(profile_interval(rise, own.coef[j], own.se[j], critical, bounds))
                tick()
        return pd.DataFrame(ends, self._names, ["lower", "upper"])

    def update(
        self,
        formula: str = ". ~ .",
        start: Mapping[str, Any] | None = None,
        *,
        data: Any = None,
    ) -> Self:
        """Fit again with a changed formula, or on other `data`. A `.` is what that side was before.

        Parameters that stay start where they did, unless `start` says otherwise.

        Examples
        --------
        >>> import formulae as fm
        >>> enzyme = fm.datasets.load("Puromycin")
        >>> fit = fm.nls("rate ~ Vm * conc / (K + conc)", enzyme, start={"Vm": 200, "K": 0.1}).fit()
        >>> fit.update(". ~ . + base", start={"base": 0}).formula
        'rate ~ Vm * conc / (K + conc) + base'
        """
        model, text = self.model, updated(self.formula, formula)
        used = names_in(parse_formula(text)[1])
        values = {name: value for name, value in model.start.items() if name in used}
        values = starting_values(values | dict({} if start is None else start))
        bounds = {name: limits for name, limits in model.bounds.items() if name in used}
        assert isinstance(self.sample.recipe, CurveRecipe)
        recipe = replace(self.sample.recipe, formula=text, parameters=tuple(values))
        frame = self.sample.held_frame if data is None else self._other_rows(data)
        sample = Sample.learn(recipe, frame).announce()
        return replace(model, sample=sample, start=values, bounds=bounds).fit()  # type: ignore[return-value]

    def _mean(self, observations: Observations) -> Array:
        values = curve_on(self.operations, self.blueprint, observations).values(self.estimates.coef)
        return np.where(np.isfinite(values), values, np.nan)

    def _mean_and_spread(self, observations: Observations) -> tuple[Array, Array]:
        """The curve, and its standard error per unit of noise by the delta method."""
        curve = curve_on(self.operations, self.blueprint, observations)
        values, jacobian = curve.linearised(self.estimates.coef)
        defined = np.isfinite(values)
        spread = norms(self.estimates.root.T @ np.where(np.isfinite(jacobian), jacobian, np.nan))
        return np.where(defined, values, np.nan), np.where(defined, spread, np.nan)

    def _interval(
        self, observations: Observations, interval: str, alpha: float
    ) -> tuple[Array, Array, Array, Array]:
        fitted, spread = self._mean_and_spread(observations)
        se, df = self.sigma * spread, self.df_resid
        return gaussian_interval(fitted, se, self.sigma, df, observations.rows, interval, alpha)

    def _row_figures(self, observations: Observations) -> dict[str, Any]:
        rows, (fitted, spread) = observations.rows, self._mean_and_spread(observations)
        resid, hat = rows.response - fitted, rows.weigh(spread**2)
        scaled = resid if rows.weights is None else resid * np.sqrt(rows.weights)
        measures = influence(scaled, hat, self.rss, self.df_resid, self.rank)
        return {"fitted": fitted, "resid": resid, **measures}

    def _figures(self) -> dict[str, Any]:
        names = ("sigma", "rmse", "rss", "converged")
        return {name: getattr(self, name) for name in names} | super()._figures()

    def _summary_blocks(self) -> list[Block]:
        title = "Parameters:" if self.converged else "Parameters (NOT converged):"
        return [self.estimates.table(title), Text([noise_line(self.sigma, self.df_resid)])]
