"""`nls`: a model that is nonlinear in its parameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from formulae.backends.nonlinear.fit import NonlinearFit
from formulae.backends.nonlinear.parameters import (
    Bounds,
    Parameters,
    Starts,
    further_starts,
    starting_values,
)
from formulae.core.convergence import PERFECT_REMARK
from formulae.core.covariance import Covariance, CovType
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.curve import CurveRecipe, Translation, curve_on
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.options import Functions, Missing
from formulae.design.preparation import sample_of
from formulae.errors import DataError, warn
from formulae.fits.known_noise import sd_as_weights, showing_sd, warn_of_misfit
from formulae.fits.model import Model
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, weight_totals
from formulae.numerics.nonlinear.curves import Operation
from formulae.numerics.nonlinear.fitting import (
    CurveIterate,
    lowest,
    lowest_from_random,
    minimise,
    multistart,
)
from formulae.numerics.nonlinear.search import CurveProblem
from formulae.report import progress_bar

_LARGEST = 1e140  # beyond this, squares leave float64's range


def nls(
    formula: str,
    data: Any,
    *,
    start: Mapping[str, Any] | None = None,
    starts: Any = None,
    bounds: Bounds | None = None,
    weights: Any = None,
    sd: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    functions: Functions = None,
    progress: bool = True,
) -> "NonlinearModel":
    """Nonlinear least squares, for a curve with named parameters. R's `nls`.

    Parameters
    ----------
    formula : str
        Its right-hand side is arithmetic on parameters and columns, such as
        ``"rate ~ Vm * conc / (K + conc)"``. ``Vm[state]`` has a value for each level of a factor.
    data : pandas, polars or pyarrow frame, or dict of columns
    start : dict
        A value to start each parameter from. An indexed parameter may have a dict by level.
    starts : int, list of dict or DataFrame, optional
        More starts to search from, of which the lowest minimum is kept: a number of random ones
        around `start`, or your own, with `start` supplying what they leave out. Without `start`,
        the first of a list stands for it. By default others are tried only after a poor fit.
    bounds : dict, optional
        ``(lower, upper)`` for some parameters, with None for no limit.
    weights, freq_weights, missing, functions
        As for `ols`. A function that takes parameters gets arrays, and must go row by row.
    sd : str, number, array or Series, optional
        Each row's known standard deviation, as for `wls`: z tests, and a test of lack of fit.
    progress : bool
        False hides the progress bar of a long search.

    Returns
    -------
    Model
        Its `fit` method finds the parameters.

    Examples
    --------
    >>> import formulae as fm
    >>> enzyme = fm.datasets.load("Puromycin").query("state == 'treated'")
    >>> fit = fm.nls("rate ~ Vm * conc / (K + conc)", enzyme, start={"Vm": 200, "K": 0.05}).fit()
    >>> fit.params.round(4).to_dict()
    {'Vm': 212.6837, 'K': 0.0641}
    """
    starts = further_starts(starts)
    if start is None and starts and isinstance(starts, tuple):
        start = starts[0]
    start = starting_values(start)
    data, weights = sd_as_weights(data, weights, sd)
    scope = Scope(dict(functions or {}))
    recipe = CurveRecipe(formula, None, missing, "off", scope, tuple(start))
    sample = sample_of(recipe, Frame.of(data), weights, freq_weights)
    return NonlinearModel(
        "nls", sample.announce(), start, dict(bounds or {}), progress, starts, sd is not None
    )


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearModel(Model):
    """A curve not fitted yet. If it `has_known_noise`, 1 / weight is a row's variance."""

    start: dict[str, Any]
    bounds: Bounds = field(default_factory=dict)
    progress: bool = True
    starts: Starts = None
    has_known_noise: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response()
        if self.sample.frame is not None:
            _ = self.translated, self._listed_starts  # faults in them show at once

    @property
    def settings(self) -> dict[str, str]:
        shown = showing_sd(super().settings) if self.has_known_noise else super().settings
        if self.starts is None:
            return shown
        return {"starts": "<given>" if isinstance(self.starts, tuple) else str(self.starts)} | shown

    @cached_property
    def _listed_starts(self) -> list[Array]:
        listed = self.starts if isinstance(self.starts, tuple) else ()
        if unknown := [name for own in listed for name in own if name not in self.start]:
            raise ValueError(
                f"starts= names `{unknown[0]}`, but the parameters are {listing(self.start)}."
            )
        levels = self.translated[1].levels
        return [Parameters.of(self.start | own, self.bounds, levels).start for own in listed]

    @cached_property
    def translated(self) -> tuple[tuple[Operation, ...], Parameters]:
        """The right-hand side as steps, and the parameters that they refer to."""
        translation = Translation.of(self.sample, self.start)
        return tuple(translation.steps), Parameters.of(self.start, self.bounds, translation.levels)

    @property
    def problem(self) -> CurveProblem:
        """What the solver needs."""
        steps, parameters = self.translated
        observations = self.sample.observations
        curve = curve_on(steps, self.sample.blueprint, observations)
        rows = observations.rows
        return CurveProblem(curve, rows.response, rows.weights, parameters.lower, parameters.upper)

    def tangent(self, target: Array, start: Array) -> tuple[Array, Array]:
        """The parameters at which the curve is nearest a target, and its Jacobian there."""
        problem = replace(self.problem, response=target)
        point = minimise(problem, start)
        theta = start if point is None else point.theta
        return theta, problem.curve.linearised(theta)[1].T

    def fit(
        self, cov_type: CovType = "nonrobust", *, groups: Any = None, maxlags: int | None = None
    ) -> NonlinearFit:
        """Find the parameters with the least sum of squares, from the start.

        Parameters
        ----------
        cov_type, groups, maxlags
            As for `ols`, with the curve's derivatives in place of the design.

        Returns
        -------
        Fit

        Examples
        --------
        >>> import formulae as fm
        >>> enzyme = fm.datasets.load("Puromycin").query("state == 'treated'")
        >>> model = fm.nls("rate ~ Vm * conc / (K + conc)", enzyme, start={"Vm": 200, "K": 0.05})
        >>> model.fit("HC0").bse.round(3).to_dict()
        {'Vm': 4.819, 'K': 0.008}
        """
        covariance = Covariance(cov_type, groups, maxlags)
        steps, parameters = self.translated
        problem = self.problem
        df = self.sample.nobs - len(parameters.names)
        if df < 0:
            rows = counted(self.sample.nobs, "row")
            raise DataError(f"{rows} cannot determine {len(parameters.names)} parameters.")
        self._require_finite(problem.curve.values(parameters.start), "the right-hand side")
        with progress_bar("Searching", enabled=self.progress) as tick:
            first = minimise(problem, parameters.start, tick)
            point = self._restarted(problem, first, tick)
        if point is None:
            slopes = problem.curve.linearised(parameters.start)[1]
            for name, slope in zip(parameters.names, slopes, strict=True):
                self._require_finite(slope, f"the slope in `{name}`")
            raise DataError("The weighted residuals are too large to square. Rescale the weights.")
        _check_determined(point, parameters)
        rss = 0.0 if point.converged and (point.rss <= point.noise or not df) else point.rss
        known = self.has_known_noise
        remarks = _remarks(point, problem, parameters, rss)
        remarks += (PERFECT_REMARK,) if rss == 0 and not known else ()
        for remark in remarks:
            warn(remark)
        if point is not first:
            remarks += ("The search from start= ended in a poor fit; this one is from another.",)
        if known and point.converged and not covariance.options:
            remarks += warn_of_misfit(rss, df)
        scale = 1.0 if known else math.sqrt(rss / (df or math.nan))
        scale = scale if point.converged else math.nan
        root = point.root
        estimates = Estimates(
            parameters.names, point.theta, root.inverse, scale, math.inf if known else df, root.kept
        )
        working = partial(_linearised_rows, problem, point.theta)
        scores = Scores(working, is_linear=True, is_penalised=bool(point.held.any()))
        if point.converged:
            estimates, notes = covariance.apply(estimates, self.sample, scores)
            remarks += notes
        logs = self.sample.rows.total(weight_totals)[1]
        return NonlinearFit(
            self,
            estimates,
            steps,
            rss,
            logs,
            point.converged,
            options=covariance.options,
            remarks=remarks,
        )

    def _restarted(
        self, problem: CurveProblem, point: CurveIterate | None, tick: Callable[[], None]
    ) -> CurveIterate | None:
        """The best of a point and the minima that other starts lead to."""
        start = self.translated[1].start
        if self.starts in (0, ()):
            return point
        point = point and multistart(problem, start, point, tick)
        if isinstance(self.starts, int):
            return lowest_from_random(problem, start, self.starts, point, tick)
        return lowest(point, (minimise(problem, own, tick) for own in self._listed_starts))

    def _require_finite(self, values: Array, what: str) -> None:
        """Refuse a start at which something has no usable value on some row."""
        if not (undefined := ~(np.abs(values) < _LARGEST)).any():
            return
        parameters = self.translated[1]
        row = self.sample.held_frame.label(self.sample.observations.positions[undefined.argmax()])
        raise DataError(
            f"At the start, {parameters.describe(parameters.start)}, {what} is undefined or "
            f"overflows in {counted(int(undefined.sum()), 'row')}, first in row {row}. Give a "
            "start= at which it is finite on every row."
        )


def _linearised_rows(problem: CurveProblem, theta: Array, rows: Rows) -> Rows:
    """All the rows, with the residuals as their response and the Jacobian as their design."""
    values, slopes = problem.curve.linearised(theta)
    return replace(rows, design=Design.of(slopes.T), response=rows.response - values)


def _check_determined(point: CurveIterate, parameters: Parameters) -> None:
    unidentified = point.unidentified | ~point.root.kept
    if not unidentified.any():
        return
    names = parameters.named(unidentified)
    problem = f"cannot tell {names} apart" if unidentified.sum() > 1 else f"say nothing of {names}"
    raise DataError(
        f"The data {problem} where the search ended, at {parameters.describe(point.theta)}. "
        "If the formula has more parameters than it needs, remove one. Otherwise give a start= "
        "that is nearer the answer."
    )


def _remarks(
    point: CurveIterate, problem: CurveProblem, parameters: Parameters, rss: float
) -> tuple[str, ...]:
    remarks = []
    if not point.converged:
        remarks.append(
            "The search did not converge, so these values are not estimates and have no standard "
            "errors. Try another start=, or bounds= if a parameter diverges."
        )
    elif problem.curve.columns and rss > (1 - 1e-6) * problem.tss:
        remarks.append(
            "The curve fits no better than the response's mean, and no other start that was tried "
            "does. Give a start= that is nearer the answer, or change the curve."
        )
    if point.held.any():
        remarks.append(
            f"At a bound: {parameters.named(point.held)}. Standard errors and tests ignore the "
            'bounds; conf_int(method="profile") keeps to them.'
        )
    return tuple(remarks)
