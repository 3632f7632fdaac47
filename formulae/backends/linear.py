"""Ordinary and weighted least squares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.analysis import coefficients
from formulae.analysis.anova.effects import Effects
from formulae.analysis.goodness_of_fit import gaussian_llf, noise_line
from formulae.backends.absorbed.linear import AbsorbedLinearFit, fit_absorbed_linear
from formulae.core.centring import uncentred
from formulae.core.covariance import Covariance, CovType
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import warn
from formulae.fits.known_noise import (
    KNOWN_SQUARES,
    lack_of_fit_lines,
    sd_as_weights,
    showing_sd,
    warn_of_misfit,
)
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Record, State
from formulae.fits.saving.shared import ESTIMATES, LEAST_SQUARES
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, weight_totals
from formulae.numerics.inference.distributions import f_p_value
from formulae.numerics.inference.leverage import influence, leverage
from formulae.numerics.linear.least_squares import (
    Solution,
    centred_least_squares,
    constant_direction,
)
from formulae.numerics.threads import blas_threads_for_pass
from formulae.report import Block, Text, format_p_value, quantile_table

_PARTS = ("absorbed",)
_NOT_CONVERGED = (
    "The columns are too nearly dependent for the solution to pass its check, so the estimates may "
    "be wrong and there are no standard errors or tests. Centre each number before taking its "
    "powers or products, as poly() and center() do."
)


def ols(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "LinearModel":
    """A linear model, to be fitted by least squares. R's `lm`.

    Parameters
    ----------
    formula : str
        Such as ``"mpg ~ wt + I(wt**2) + C(cyl) + wt:hp"``. Factors after a bar are absorbed, as in
        ``"y ~ x | firm + year"``.
    data : pandas, polars, pyarrow or Dask frame, or dict of columns
    weights : str, array or Series, optional
        Precision weights: a column's name, an expression, an array, or a Series matched by index.
        A row with zero weight is no observation.
    freq_weights : str, array or Series, optional
        How many observations each row stands for.
    missing : {"drop", "raise"}
        What to do with a row that lacks a value that the model needs.
    hierarchy : {"add", "raise", "off"}
        What to do when an interaction lacks one of its lower-order terms.
    functions : dict, optional
        Functions for the formula to call, by name.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fit.params.round(3).to_dict()
    {'Intercept': 37.227, 'wt': -3.878, 'hp': -0.032}
    """
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=_PARTS
    )
    return LinearModel("ols", sample)


def wls(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    sd: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "LinearModel":
    """Weighted least squares, for rows with unequal variances. It needs either `weights` or `sd`.

    Parameters
    ----------
    formula, data, freq_weights, missing, hierarchy, functions
        As for `ols`.
    weights : str, array or Series
        Inversely proportional to the variances, whose common scale is estimated.
    sd : str, number, array or Series
        Each row's known standard deviation. No scale is estimated, so the tests are z tests, and
        the summary says whether the residuals are as small as they should be.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.wls("mpg ~ wt", fm.datasets.load("mtcars"), weights="1 / hp").fit()
    >>> fit.params.round(3).to_dict()
    {'Intercept': 39.689, 'wt': -5.936}
    """
    if (weights is None) == (sd is None):
        raise TypeError("wls needs one of weights= and sd=. For equal weights, use ols.")
    data, weights = sd_as_weights(data, weights, sd)
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=_PARTS
    )
    return LinearModel("wls", sample, has_known_noise=sd is not None)


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Model):
    """A linear model not fitted yet. If it `has_known_noise`, 1 / weight is a row's variance."""

    has_known_noise: bool = False

    takes_frequencies = True
    takes_parts = _PARTS

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response()
        self.require_columns()

    @property
    def is_plain_regression(self) -> bool:
        """Whether nothing but the coefficients is learned, as a subclass's own `fit` might."""
        is_own = type(self).fit is LinearModel.fit
        return is_own and not self.sample.blueprint.formula.absorbed_parts

    @property
    def settings(self) -> dict[str, str]:
        return showing_sd(super().settings) if self.has_known_noise else super().settings

    def fit(
        self, cov_type: CovType = "nonrobust", *, groups: Any = None, maxlags: int | None = None
    ) -> "LinearFit | AbsorbedLinearFit":
        """Fit by least squares.

        Parameters
        ----------
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "CR2", "HAC", "DK"}
            The covariance behind the standard errors, intervals and F tests.
        groups : str, array or Series
            The clusters, for "cluster" and "CR2"; the time, for Driscoll and Kraay's "DK".
        maxlags : int
            The number of lags, for "HAC" and "DK". By default it is the whole part of
            ``4 * (n / 100) ** (2 / 9)`` for n rows, and of ``T ** 0.25`` for T periods.
        """
        covariance = Covariance(cov_type, groups, maxlags)
        sample = self.sample
        if sample.blueprint.formula.absorbed_parts:
            with blas_threads_for_pass(sample.nobs, len(sample.blueprint.layout.names)):
                return fit_absorbed_linear(self, covariance)
        rows = sample.rows
        solution = centred_least_squares(rows)
        centring = solution.centring
        df = sample.nobs - solution.root.rank
        weight, log_weights = rows.total(weight_totals)
        known = self.has_known_noise
        classical = self._classical(solution, weight)
        scores = Scores(solution.residuals, is_linear=True)
        robust, remarks = covariance.robust(classical, sample, scores)
        if not solution.converged:
            robust = replace(robust, scale=math.nan)
            remarks += (_NOT_CONVERGED,)
            warn(_NOT_CONVERGED)
        original = uncentred(robust, centring, rows)
        estimates, cautions = covariance.supported(original, sample)
        remarks += cautions
        if known and not covariance.options:
            remarks += warn_of_misfit(solution.rss, df)
        if solution.rss == 0 and not known:
            cause = "The fit is perfect" if df else "There are as many coefficients as rows"
            remarks += (f"{cause}, which leaves no noise to test against.",)
            warn(remarks[-1])
        constant = constant_direction(rows, solution.centred.root, centring)
        return LinearFit(
            self,
            estimates,
            solution,
            constant,
            log_weights,
            options=covariance.options,
            remarks=remarks,
        )

    def _classical(self, solution: Solution, weight: float) -> Estimates:
        """The estimates for the centred columns, of the response as it is."""
        layout = self.sample.blueprint.layout
        centring = solution.centring
        centred = solution.centred
        coef = centred.coef + centring.level(len(layout.names)) if centring.steps else solution.coef
        df = self.sample.nobs - solution.root.rank
        return Estimates(
            layout.names,
            coef,
            centred.root.inverse,
            scale=1.0 if self.has_known_noise else math.sqrt(_ratio(solution.rss, df)),
            df=math.inf if self.has_known_noise else df,
            kept=centred.root.kept,
            null_direction=centred.null_direction(weight, centring.coarseness),
            terms=layout.columns,
        )


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(LinearPredictorFit):
    """A least-squares fit.

    `constant` is the direction of a column of ones among the solution's effects, if the model
    spans one, and `log_weights` is the sum of the weights' logarithms.
    """

    model: LinearModel
    solution: Solution
    constant: Array | None
    log_weights: float

    public = ("rss", "sigma", "fvalue", "f_pvalue", "llf", "converged")
    saved_settings = Record(None, known_sd="has_known_noise")
    saved = Record(
        None,
        *("constant", "log_weights", "residual_quartiles"),
        least_squares=("solution", LEAST_SQUARES),
    )

    def to_state(self) -> State:
        """The saved keys. `centred_estimates` are those of the centred response."""
        own = None
        if self.solution.of_centred is not None:
            own = ESTIMATES.write(replace(self.centred_estimates, coef=self.solution.centred.coef))
        return super().to_state() | {"centred_estimates": own}

    @classmethod
    def from_state(cls, model: Any, state: State, **shared: Any) -> Self:
        """The saved fit. A file's shared `estimates` need not hold the centred ones."""
        state = dict(state)
        saved = state.pop("centred_estimates", None)
        fit = super().from_state(model, state, **shared)
        centring = fit.solution.centring
        if not centring.steps or fit.estimates.of_centred is not None:
            return fit
        own = ESTIMATES.read(saved)
        own = replace(own, coef=own.coef + centring.level(len(own.coef)))
        shared["estimates"] = replace(fit.estimates, centring=centring, of_centred=own)
        return super().from_state(model, state, **shared)

    @property
    def converged(self) -> bool:
        """Whether the solution passed its check. If not, there are no standard errors or tests."""
        return self.solution.converged

    def working(self, rows: Rows) -> Rows:
        """Rows with the residual as their response, and the `centred` solution's columns."""
        return self.solution.residuals(rows)

    @property
    def has_known_noise(self) -> bool:
        """Whether each row's standard deviation was given, so that `rss` is a chi-squared."""
        return self.model.has_known_noise

    @property
    def rss(self) -> float:
        """The (weighted) sum of squared residuals."""
        return self.solution.rss

    @cached_property
    def ess(self) -> float:
        """The sum of squares that the model explains, around the mean if it spans a constant."""
        effects = explained = self.solution.centred.effects
        if (ones := self.constant) is not None:
            explained = effects - ones * (ones @ effects / (ones @ ones))
        squares = float(explained @ explained)
        # Without residuals, all that varies in the response may be its own rounding.
        whole = effects if self.rss else self.solution.effects
        is_noise = squares <= (8 * math.ulp(1.0)) ** 2 * float(whole @ whole)
        return 0.0 if is_noise or not self.df_model else squares

    @property
    def tss(self) -> float:
        """The total sum of squares."""
        return self.ess + self.rss

    @property
    def df_model(self) -> int:
        """The number of coefficients estimated, besides the constant."""
        return self.rank - (self.constant is not None)

    @property
    def sigma(self) -> float:
        """The residual standard error; 1, in units of each row's sd, if those are known."""
        if not self.converged:
            return math.nan
        return 1.0 if self.has_known_noise else math.sqrt(_ratio(self.rss, self.df_resid))

    @property
    def rsquared_adj(self) -> float:
        """R² charged for each coefficient: it falls when a term explains less than noise would."""
        unexplained = 1 - float(self.rsquared)
        return 1 - unexplained * _ratio(self.df_model + self.df_resid, self.df_resid)

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    @cached_property
    def fvalue(self) -> float:
        """The F statistic for all the coefficients besides the constant."""
        if not self.covariance.is_robust:
            return _ratio(_ratio(self.ess, self.df_model), self.sigma**2)
        return Effects(self).overall(self.constant)

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return float(f_p_value(self.fvalue, self.df_model, self.estimates.df))

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood."""
        known = 1.0 if self.has_known_noise else None
        return gaussian_llf(self.rss, self.nobs, self.log_weights, known)

    @cached_property
    def residual_quartiles(self) -> list[float]:
        """The minimum, quartiles and maximum of the weighted residuals."""

        def weighted(rows: Rows) -> Array:
            rows = self.working(rows).unrepeated
            resid = rows.response
            return resid if rows.weights is None else resid * np.sqrt(rows.weights)

        return self.sample.quartiles(weighted) if self.rss else [0.0] * 5

    def residuals(self, observations: Observations) -> Array:
        """The residuals, which lose no digits to the response's origin."""
        return self.working(observations.rows).response

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        rows = self.working(observations.rows).unrepeated
        resid = rows.response
        hat = leverage(rows, self.solution.centred.root.inverse)
        scaled = resid if rows.weights is None else resid * np.sqrt(rows.weights)
        rss, df = KNOWN_SQUARES if self.has_known_noise else (self.rss, self.df_resid)
        measures = influence(scaled, hat, rss, df, self.rank)
        return {"fitted": self.mean(observations), "resid": resid, **measures}

    def figures(self) -> dict[str, Any]:
        names = ("rsquared", "rsquared_adj", "sigma", "rmse", "rss", "fvalue", "f_pvalue")
        return {name: getattr(self, name) for name in names} | super().figures()

    def summary_blocks(self) -> list[Block]:
        title = "Residuals:" if self.blueprint.weights is None else "Weighted Residuals:"
        lines = [noise_line(self.sigma, self.df_resid)]
        if self.has_known_noise:
            lines = lack_of_fit_lines(self.rss, self.df_resid)
        elif self.df_model:
            r2, adjusted, f = map(_four_digits, (self.rsquared, self.rsquared_adj, self.fvalue))
            lines += [
                f"Multiple R-squared:  {r2},\tAdjusted R-squared:  {adjusted}",
                f"F-statistic: {f} on {self.df_model} and {self.estimates.df} DF,  "
                f"p-value: {format_p_value(self.f_pvalue)}",
            ]
        residuals: Block = quantile_table(self.residual_quartiles, title=title)
        if not self.df_resid:
            nothing = f"ALL {self.nobs} residuals are 0: no residual degrees of freedom!"
            residuals = Text([nothing], title=title)
        return [residuals, coefficients.table(self.estimates), Text(lines)]


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


def _four_digits(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:.4g}"
