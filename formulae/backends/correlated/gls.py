"""`gls`: a linear model whose errors are autoregressive."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from formulae.analysis import coefficients, goodness_of_fit
from formulae.arguments import check_choice, whole_number
from formulae.backends.correlated.series import SERIES_SETTINGS, SeriesModel, with_columns
from formulae.core.centring import uncentred
from formulae.core.convergence import settled
from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, muted, warn
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.saving.schema import Record
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.correlated.gls import LIMIT, AutoregressiveErrors, predictors
from formulae.numerics.correlated.structures import Autoregressive
from formulae.numerics.linear.least_squares import centred_least_squares
from formulae.numerics.linear.triangular import invert
from formulae.report import Block, Text, format_number, progress_bar

_MAX_ORDER = 100
_MAX_STEPS_A_ROW = 50


def gls(
    formula: str,
    data: Any,
    *,
    ar: int = 1,
    time: Any = None,
    groups: Any = None,
    reml: bool = True,
    weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "GLSModel":
    """Generalised least squares with autoregressive errors. R's `nlme::gls`.

    Parameters
    ----------
    formula, data, weights, missing, hierarchy, functions, progress
        As for `glm`.
    ar : int
        The order of the autoregression, at most 100.
    time : str, array or Series, optional
        Each row's time: numbers or dates, with any gaps. By default, its place in its group.
    groups : str, array or Series, optional
        Each row's series, if there are several independent ones.
    reml : bool
        Whether to maximise the restricted likelihood, or else the ordinary one.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> air = fm.datasets.load("airquality").reset_index(names="day")
    >>> fm.gls("Temp ~ Wind", air, time="day").fit().ar.round(2).tolist()
    [0.82]
    """
    data, groups, time = with_columns(data, groups, time)
    sample = prepare(formula, data, weights, missing, hierarchy, functions)
    ar = whole_number("ar", ar, 1, _MAX_ORDER)
    return GLSModel("gls", sample, groups, time, progress, ar, reml)


@dataclass(frozen=True, eq=False, repr=False)
class GLSModel(SeriesModel):
    """A regression with autoregressive errors that has not been fitted yet."""

    ar: int
    reml: bool

    why_not_robust = 'Its errors follow from ar=. For robust ones, use fm.gee with corr="ar1".'

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response()
        check_choice("reml", self.reml, (True, False))

    @property
    def settings(self) -> dict[str, str]:
        return {"ar": str(self.ar)} | super().settings | ({} if self.reml else {"reml": "False"})

    def fit(self) -> "GLSFit":
        """Fit by restricted or ordinary maximum likelihood."""
        series = self.series()
        structure = Autoregressive(series.groups, series.steps)
        rows = self.sample.observations.rows
        whole = centred_least_squares(rows)
        plain = whole.centred
        df = rows.n_rows - plain.root.rank
        self._check(structure, df, plain.rss)
        # In orthonormal columns, and for the residuals of least squares, no digits are lost.
        centred = whole.centring.apply(rows).take(series.order)
        resid = centred.response - centred.design @ plain.coef
        weights = centred.weigh(np.ones(rows.n_rows))
        columns = np.column_stack((centred.design @ plain.root.inverse, resid))
        columns *= np.sqrt(weights)[:, None]
        errors = AutoregressiveErrors(structure, columns, df if self.reml else rows.n_rows)
        with progress_bar("Fitting", enabled=self.progress) as tick:
            z, converged = errors.maximise(self.ar, tick)
        deviance, triangle = errors.at(z)
        deviance -= np.log(weights).sum()
        if self.reml:
            deviance += 2 * np.linalg.slogdet(plain.root.matrix[:, plain.root.kept])[1]

        root = plain.root.inverse @ invert(triangle[:-1, :-1])
        coef = plain.coef + root @ triangle[:-1, -1] + whole.centring.level(len(plain.coef))
        layout = self.sample.blueprint.layout
        # As in nlme, the errors are charged for the coefficients under either likelihood.
        scale = abs(triangle[-1, -1]) / math.sqrt(df)
        aliasing = plain.null_direction(rows.total_weight, whole.centring.coarseness)
        estimates = Estimates(
            layout.names, coef, root, scale, df, plain.root.kept, aliasing, terms=layout.columns
        )
        converged &= bool((np.abs(z) if structure.is_regular else z).max() < LIMIT - 1)
        estimates = uncentred(settled(estimates, converged, None)[0], whole.centring, rows)
        estimates, remarks = Covariance().supported(estimates, self.sample)
        if not converged:
            remarks += (
                "The likelihood has no maximum at which the errors are stationary, so there are no "
                "standard errors. Model the changes, with diff(), or add a trend.",
            )
            warn(remarks[-1])
        if self.time is None:
            remarks += ("Without time=, the rows were taken in order, one step apart.",)
        if not structure.is_regular:
            remarks += ("The times lie on no regular grid, so the correlation cannot be negative.",)
        sigma = scale * math.sqrt(df / errors.df)
        phi = predictors(structure.correlation(z))[-1]
        llf = -deviance / 2
        return GLSFit(self, estimates, phi, series.step, sigma, llf, converged, remarks=remarks)

    def _check(self, structure: Autoregressive, df: int, rss: float) -> None:
        """Refuse data that cannot show the correlations."""
        if rss == 0 or df <= self.ar or structure.sizes.max() <= self.ar:
            raise DataError(
                f"ar={self.ar} needs residuals that are not zero, more than {self.ar} of them in "
                f"some series, and more than {self.ar} degrees of freedom. Use fm.ols."
            )
        steps = np.maximum.reduceat(structure.times, structure.starts).sum()
        is_sparse = steps > _MAX_STEPS_A_ROW * len(structure.times)
        if self.ar > 1 and (is_sparse or not structure.is_regular):
            raise DataError(
                f"ar={self.ar} needs times on a regular grid, of which at least one in "
                f"{_MAX_STEPS_A_ROW} is present. Use ar=1, which takes any times."
            )


@dataclass(frozen=True, eq=False, repr=False)
class GLSFit(LinearPredictorFit):
    """A fit with autoregressive errors, whose coefficients `phi` are for lags of one `time_step`.

    `sigma` is the errors' standard deviation, and under `reml` the `llf` is the restricted one.
    """

    model: GLSModel
    phi: Array
    time_step: float
    sigma: float
    llf: float
    converged: bool = field()

    public = ("ar", "sigma", "llf", "converged")
    saved_settings = SERIES_SETTINGS.extended("ar", "reml")
    saved = Record(None, "phi", "time_step", "sigma", "llf", "converged")

    @property
    def dependence(self) -> Covariance:
        """Resampling keeps each series whole, and the rows of a single one in order."""
        groups = self.model.groups
        if groups is not None:
            return Covariance("cluster", groups)
        if self.sample.has_rows and (np.diff(self.model.series().order) < 0).any():
            return Covariance("DK", self.model.time)
        return Covariance("HAC", maxlags=1)

    @property
    def ar(self) -> "pd.Series[float]":
        """The autoregressive coefficients, by lag."""
        return pd.Series(self.phi, pd.RangeIndex(1, len(self.phi) + 1, name="lag"))

    @property
    def is_restricted(self) -> bool:
        """Whether `llf` is the restricted likelihood, which depends on the columns."""
        return self.model.reml

    @cached_property
    def unrestricted(self) -> Self:
        """The fit by maximum likelihood."""
        if not self.is_restricted:
            return self
        with muted():
            return self.succeeded_by(replace(self.model, reml=False).fit())

    @property
    def n_parameters(self) -> float:
        """The coefficients, the autoregressive ones and the variance."""
        return int(self.rank) + len(self.phi) + 1

    @property
    def noise_variance(self) -> float:
        """The variance of an error whose neighbours are unknown."""
        return self.sigma**2

    @property
    def bic(self) -> float:  # type: ignore[override]
        """The Bayesian information criterion. As in nlme, REML counts the residuals' dimension."""
        count = self.df_resid if self.is_restricted else self.nobs
        return -2 * self.llf + math.log(count) * self.n_parameters

    @property
    def n_correlations(self) -> int:
        """The order of the autoregression."""
        return len(self.phi)

    def lags(self) -> Array:
        """For each row, the one before it in its series and the steps between them; or NaN."""
        order, _, _, steps, _ = self.model.series()
        found = np.full((self.nobs, 2), np.nan)
        later = np.flatnonzero(steps)
        found[order[later]] = np.c_[order[later - 1], steps[later] - steps[later - 1]]
        return found

    def whitened(self, columns: Array) -> tuple[IntArray, IntArray, Array]:
        """The rows' places and groups, and some columns with the residuals, decorrelated.

        With several lags, these are only the rows that have them all.
        """
        order, groups, _, steps, _ = self.model.series()
        rows = self.sample.observations.rows
        found = np.column_stack((columns, self.residuals(self.sample.observations)))
        found = (found * np.sqrt(rows.weigh(np.ones(rows.n_rows)))[:, None])[order]
        if (count := len(self.phi)) == 1:
            return order, groups, Autoregressive(groups, steps).whiten(self.phi, found)
        kept = (steps - np.roll(steps, count) == count) & (groups == np.roll(groups, count))
        found = scipy.signal.lfilter(np.append(1, -self.phi), [1.0], found, axis=0)
        return order[kept], groups[kept], found[kept]

    def figures(self) -> dict[str, Any]:
        return {"sigma": self.sigma} | super().figures()

    def summary_blocks(self) -> list[Block]:
        lines = [
            f"Errors are AR({len(self.phi)}), by {'REML' if self.model.reml else 'ML'}, in steps "
            f"of {self.time_step:g}: {', '.join(map(format_number, self.phi))}",
            goodness_of_fit.noise_line(self.sigma, self.df_resid),
        ]
        likelihood = goodness_of_fit.summary_blocks(self)
        return [coefficients.table(self.estimates), Text(lines), *likelihood]
