"""Regression on a few components of the predictors: principal ones, or partial least squares."""

import copy
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.coefficients import exponentiated
from formulae.backends.multivariate.pca import ComponentModel
from formulae.backends.multivariate.shared import matrix_table
from formulae.core.folds import folded_rows
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, FormulaError
from formulae.fits.fit import Fit
from formulae.fits.model import settle_counts
from formulae.fits.offered import without_coefficients
from formulae.fits.saving.schema import Record
from formulae.formula.syntax import quote
from formulae.messages import counted
from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import family_named
from formulae.numerics.linear.components import (
    Scatter,
    component_path,
    grouped_moments,
    validated_errors,
)
from formulae.report import Block
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.clusters import draw_by_components


def pcr(
    formula: str,
    data: Any,
    *,
    components: int | None = None,
    scale: bool = True,
    folds: Any = 10,
    seed: int = 0,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "ReducedModel":
    """Principal component regression: least squares on the first components. R's `pls::pcr`.

    Parameters
    ----------
    formula, data, freq_weights, missing, hierarchy, functions
        As for `ols`.
    components : int, optional
        By default, the number with the least cross-validated error.
    scale : bool
        Whether the columns are standardised, as well as centred.
    folds, seed
        As for `lasso`.
    weights : str, array or Series, optional
        They weight the rows in every mean and covariance. Only their ratios matter.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.pcr("mpg ~ wt + hp + disp", fm.datasets.load("mtcars"), components=1).fit()
    >>> round(fit.rsquared, 2)
    0.81
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return ReducedModel("pcr", sample, components, scale, copy.copy(folds), seed)


def pls(
    formula: str,
    data: Any,
    *,
    components: int | None = None,
    scale: bool = True,
    folds: Any = 10,
    seed: int = 0,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "ReducedModel":
    """Partial least squares, on the components that covary most with the response. `pls::plsr`.

    Parameters
    ----------
    formula, data, components, scale, folds, seed, weights, freq_weights, missing, hierarchy
        As for `pcr`, and so is `functions`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.pls("mpg ~ wt + hp + disp", fm.datasets.load("mtcars"), components=1).fit()
    >>> round(fit.rsquared, 2)
    0.81
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return ReducedModel("pls", sample, components, scale, copy.copy(folds), seed)


@dataclass(frozen=True, eq=False, repr=False)
class ReducedModel(ComponentModel):
    """A regression on components that has not been fitted yet."""

    folds: Any = 10
    seed: int = 0

    takes_frequencies = False  # so that the folds are those of the repeated rows
    constructor = staticmethod(pcr)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response("fm.lda")
        settle_counts(self, "seed")
        blueprint = self.sample.blueprint
        if not blueprint.formula.intercept:
            raise FormulaError(f"`{self.backend}` centres its columns, so leave the intercept in.")
        if isinstance(self.folds, str) and quote(self.folds) in blueprint.variables:
            raise FormulaError(f"The folds are also a predictor. Add - {quote(self.folds)}.")

    def fit(self) -> "ReducedFit":
        """Choose the number of components by cross-validation, unless it was given, and fit."""
        rows = self.sample.rows
        n_folds = 1
        if self.components is None:
            if self.sample.nobs < 3:
                raise DataError("Cross-validation needs at least 3 rows. Give components=.")
            gaussian = family_named("gaussian")
            rows, n_folds = folded_rows(self.sample, gaussian, self.folds, self.seed)
        folds = grouped_moments(rows, self.columns, n_folds)
        whole = Scatter.of(reduce(add, folds))
        remarks = self.remarks_on(whole)
        if not (total := whole.products[-1, -1]):
            raise DataError(f"The response `{self.response.label}` is constant.")
        method = {"scale": self.scale, "partial": self.backend == "pls"}
        slopes, shares = component_path(whole, **method)
        errors = None
        if self.components is None:
            errors = validated_errors(folds, len(shares), **method)
            count = 1 + int(errors[1:].argmin())
            remarks += (f"The number of components was chosen by {n_folds}-fold cross-validation.",)
            if errors[0] <= errors[count]:
                remarks += ("No number of components predicts better than the mean.",)
        elif (count := min(self.components, len(shares))) < self.components:
            remarks += (f"Components beyond the first {count} are too small to resolve.",)
        chosen = slopes[:, count - 1]
        coef = np.append(whole.mean[-1] - whole.mean[:-1] @ chosen, chosen)
        rsquareds = whole.products[-1, :-1] @ slopes / total
        return ReducedFit(self, coef, count, shares, rsquareds, errors, remarks=remarks)


@dataclass(frozen=True, eq=False, repr=False)
class ReducedFit(Fit):
    """A regression on some `components`.

    `shares` of the predictors' variance and `rsquareds` are for one component and up, and any
    cross-validated `errors` for none and up.
    """

    model: ReducedModel
    coef: Array
    components: int
    shares: Array
    rsquareds: Array
    errors: Array | None

    has_baselines = True
    public = ("params", "tidy", "components", "rsquared", "path", "plot_components")
    lacks = without_coefficients(
        "Leaving out components makes the coefficients biased, with no covariance or likelihood.",
        effects="For their spread, see fm.bootstrap.",
        terms="To judge a term, see fm.cross_validate.",
    ) | {"interval": "Its predictions are biased. For their spread, see fm.bootstrap."}
    saved_settings = Record(None, "components", "scale", "seed")
    saved = Record(None, "coef", "components", "shares", "rsquareds", "errors")

    @property
    def params(self) -> "pd.Series[float]":  # type: ignore[override]
        """The coefficients, in the data's units."""
        return pd.Series(self.coef, self.blueprint.layout.names, copy=True)

    @property
    def rsquared(self) -> float:
        """The share of the response's variance that the fit explains."""
        return float(self.rsquareds[self.components - 1])

    @property
    def path(self) -> pd.DataFrame:
        """By the number of components: the predictors' variance `explained`, R², any `cv_rmse`."""
        return pd.DataFrame(self._path).rename_axis("components")

    @property
    def _path(self) -> dict[str, Array]:
        columns = {"explained": np.append(0, self.shares), "rsquared": np.append(0, self.rsquareds)}
        if self.errors is not None:
            columns["cv_rmse"] = np.sqrt(self.errors)
        return columns

    def tidy(self, *, exponentiate: bool = False) -> pd.DataFrame:  # type: ignore[override]
        """A row a coefficient, with its `estimate` or that number's exponential."""
        frame = self.params.to_frame("estimate")
        return exponentiated(self, frame) if exponentiate else frame

    def plot_components(self, ax: "Axes | None" = None) -> "Axes":
        """The cross-validated error, or else R², against the number of components."""
        label = "R²" if self.errors is None else "Cross-validated RMSE"
        drawn = draw_by_components(ax, self.path.iloc[:, -1], label, self.components)
        return footnote(drawn, self.caveats)

    def linear_predictor(self, observations: Observations) -> Array:
        """Each row's prediction."""
        return observations.rows.linear_predictor(self.coef)

    mean = linear_predictor

    def tuned_options(self) -> dict[str, Any]:
        """The number of components."""
        return {"components": self.components}

    def figures(self) -> dict[str, Any]:
        return {"components": self.components, "rsquared": self.rsquared}

    def summary_blocks(self) -> list[Block]:
        """The coefficients, and the fit with each number of components."""
        title = f"Coefficients with {counted(self.components, 'component')}:"
        path = np.array(list(self._path.values())).T
        return [
            matrix_table(title, self.blueprint.layout.names, ["estimate"], self.coef[:, None]),
            matrix_table("Components:", range(len(path)), self._path, path),
        ]
