"""A fitted curve. Its standard errors are those of its linearisation at the estimates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from formulae.analysis import coefficients
from formulae.analysis.goodness_of_fit import NO_F_TEST, gaussian_llf, noise_line
from formulae.analysis.model_based import model_based
from formulae.backends.nonlinear.parameters import starting_values
from formulae.core.estimates import Estimates
from formulae.core.protocols import Linearisation
from formulae.design.curve import CurveRecipe, curve_on, names_in, updated
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.fits.fit import Fit
from formulae.fits.known_noise import KNOWN_SQUARES, lack_of_fit_lines
from formulae.fits.saving.schema import Each, Pairs, Record
from formulae.formula.parser import parse_formula
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.inference.leverage import influence, leverage
from formulae.numerics.inference.profile import profile_interval
from formulae.numerics.nonlinear.curves import Operation
from formulae.numerics.nonlinear.fitting import minimise, profile
from formulae.report import Block, Text


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearFit(Fit):
    """A nonlinear least-squares fit. `log_weights` is the sum of the weights' logarithms."""

    model: Any  # one with a `problem`, a `start` and `bounds`
    estimates: Estimates
    operations: tuple[Operation, ...]
    rss: float
    log_weights: float
    converged: bool = field()

    public = ("rss", "sigma", "llf", "converged")
    saved_settings = Record(
        None, "bounds", "progress", "starts", known_sd="has_known_noise", start=("start", Pairs())
    )
    saved = Record(
        None,
        *("rss", "log_weights", "converged"),
        operations=("operations", Each(Record(Operation, "kind", "inputs", value="what"))),
    )
    lacks = NO_F_TEST

    @property
    def has_known_noise(self) -> bool:
        """Whether each row's standard deviation was given, so that `rss` is a chi-squared."""
        return bool(self.model.has_known_noise)

    @property
    def sigma(self) -> float:
        """The residual standard error; 1, in units of each row's sd, if those are known."""
        if self.converged and self.has_known_noise:
            return 1.0
        is_known = self.converged and self.df_resid
        return math.sqrt(self.rss / self.df_resid) if is_known else math.nan

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The interval that follows the sum of squares itself, and keeps to the bounds."""
        own = self.estimates
        problem = self.model.problem
        rise = profile(problem, own.coef, place, self.rss, self.sigma)
        bounds = problem.lower[place], problem.upper[place]
        critical = t_critical(alpha, math.inf if self.has_known_noise else self.df_resid)
        return profile_interval(rise, own.coef[place], own.se[place], critical, bounds)

    def least_rss(self, target: Array) -> float:
        """The least sum of squares by which the curve can miss another response."""
        point = minimise(replace(self.model.problem, response=target), self.estimates.coef)
        return math.inf if point is None else point.rss - point.noise

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood."""
        known = 1.0 if self.has_known_noise else None
        llf = gaussian_llf(self.rss, self.nobs, self.log_weights, known)
        return llf if self.converged else math.nan

    @property
    def n_parameters(self) -> float:
        """The curve's parameters, and the noise if it was estimated."""
        return self.rank + (not self.has_known_noise)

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
        model = self.model
        text = updated(self.formula, formula)
        used = names_in(parse_formula(text)[1])
        values = {name: value for name, value in model.start.items() if name in used}
        values = starting_values(values | dict({} if start is None else start))
        bounds = {name: limits for name, limits in model.bounds.items() if name in used}
        starts = model.starts
        if isinstance(starts, tuple):
            starts = tuple({name: own[name] for name in own if name in used} for own in starts)
        assert isinstance(self.sample.recipe, CurveRecipe)
        recipe = replace(self.sample.recipe, formula=text, parameters=tuple(values))
        frame = self.sample.held_frame if data is None else self.other_rows(data)
        sample = Sample.learn(recipe, frame).announce()
        model = replace(model, sample=sample, start=values, bounds=bounds, starts=starts)
        return model.fit(**self.options)  # type: ignore[no-any-return]

    def mean(self, observations: Observations) -> Array:
        values = curve_on(self.operations, self.blueprint, observations).values(self.estimates.coef)
        return np.where(np.isfinite(values), values, np.nan)

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """The curve with its exact derivatives."""
        curve = curve_on(self.operations, self.blueprint, observations)
        values, slopes = (
            np.where(np.isfinite(x), x, np.nan) for x in curve.linearised(self.estimates.coef)
        )
        return [Linearisation(values, Design.of(slopes.T))]

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        rows = observations.rows
        ((fitted, jacobian),) = self.linearised(observations)
        resid = rows.response - fitted
        hat = leverage(replace(rows, design=jacobian), model_based(self).estimates.root)
        scaled = resid if rows.weights is None else resid * np.sqrt(rows.weights)
        rss, df = KNOWN_SQUARES if self.has_known_noise else (self.rss, self.df_resid)
        measures = influence(scaled, hat, rss, df, self.rank)
        return {"fitted": fitted, "resid": resid, **measures}

    def figures(self) -> dict[str, Any]:
        names = ("sigma", "rmse", "rss", "converged")
        return {name: getattr(self, name) for name in names} | super().figures()

    def summary_blocks(self) -> list[Block]:
        title = "Parameters:" if self.converged else "Parameters (NOT converged):"
        lines = [noise_line(self.sigma, self.df_resid)]
        if self.has_known_noise and self.converged:
            lines = lack_of_fit_lines(self.rss, self.df_resid)
        return [coefficients.table(self.estimates, title), Text(lines)]
