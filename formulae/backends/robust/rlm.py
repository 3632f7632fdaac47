"""Regression that resists outliers, by Huber's estimator or the MM-estimator."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from formulae.analysis import coefficients
from formulae.arguments import check_choice, whole_number
from formulae.backends.robust.shared import RobustDesign
from formulae.core.convergence import failure_remark
from formulae.core.covariance import Covariance, CovType
from formulae.design.inputs import in_memory, seeded_order
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import warn
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model, settle_counts
from formulae.fits.saving.schema import Record
from formulae.numerics.linear.triangular import norms
from formulae.numerics.robust import m_estimation
from formulae.report import Block, Text, format_number

_MAX_ITERATIONS = 1000
_PSI = {
    "huber": (m_estimation.huber_weight, m_estimation.huber_slope),
    "mm": (m_estimation.bisquare_weight, m_estimation.bisquare_slope),
}


def rlm(
    formula: str,
    data: Any,
    *,
    method: Literal["huber", "mm"] = "huber",
    seed: int = 0,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "RobustModel":
    """Robust regression, which gives less weight to rows with large residuals. R's `MASS::rlm`.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`.
    method : {"huber", "mm"}
        Huber's estimator resists outliers in the response. The MM-estimator also resists those
        with extreme predictors, in up to half of the rows.
    seed : int
        For the MM-estimator's random starts.

    Returns
    -------
    Model
        Call its `fit` method. The fit's `augment()` has each row's `robust_weight`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.rlm("mpg ~ wt", fm.datasets.load("mtcars")).fit().params.round(1).to_dict()
    {'Intercept': 36.7, 'wt': -5.3}
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    return RobustModel("rlm", sample, method, seed)


@dataclass(frozen=True, eq=False, repr=False)
class RobustModel(Model):
    """A robust regression that has not been fitted yet."""

    method: str = "huber"
    seed: int = 0

    constructor = staticmethod(rlm)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, _PSI)
        settle_counts(self, "seed")
        self.require_numeric_response()
        self.require_columns()

    def fit(
        self,
        cov_type: CovType = "nonrobust",
        *,
        groups: Any = None,
        maxlags: int | None = None,
        maxiter: int = _MAX_ITERATIONS,
    ) -> "RobustFit":
        """Fit by reweighted least squares. The parameters are a GLM's, less "HC2" and "HC3"."""
        covariance = Covariance(cov_type, groups, maxlags)
        most = whole_number("maxiter", maxiter)
        design = RobustDesign(self, 0.5)
        z = design.z
        y = design.y
        if self.method == "huber":
            found = m_estimation.huber(z, y, most)
        else:
            order = seeded_order([design.rows.response, norms(z)], self.seed)
            found = m_estimation.mm(z, y, order, self.seed, most)

        weight, slope = _PSI[self.method]
        u = found.resid / (found.scale or math.inf)
        psi = weight(u) * found.resid
        slopes = slope(u)
        if covariance.is_robust:
            root, flat = design.bread(slopes)
        else:
            root = np.eye(len(z))
            flat = root[:, :0]
        # Huber's correction for small samples.
        correction = 1 + len(z) * slopes.var(ddof=1) / (len(y) * slopes.mean() ** 2)
        scale = math.sqrt(psi @ psi / design.df_resid) * correction / slopes.mean()
        if not (found.converged and found.scale):
            scale = math.nan
        estimates, remarks = design.estimates(found.coef, root, flat, psi, scale, covariance)
        if not found.converged:
            remarks += (failure_remark(found.iterations, "Raise maxiter=."),)
        elif not found.scale:
            remarks += ("Most rows are fitted exactly, which leaves no noise to test against.",)
        if math.isnan(scale):
            warn(remarks[-1])
        chosen = {} if most == _MAX_ITERATIONS else {"maxiter": most}
        return RobustFit(
            self,
            estimates,
            found.scale,
            found.iterations,
            found.converged,
            options=covariance.options | chosen,
            remarks=remarks,
        )


@dataclass(frozen=True, eq=False, repr=False)
class RobustFit(LinearPredictorFit):
    """A robust regression. `sigma` is the robust scale of the residuals."""

    model: RobustModel
    sigma: float
    iterations: int
    converged: bool = field()

    public = ("sigma", "iterations", "converged")
    saved_settings = Record(None, "method", "seed")
    saved = Record(None, *public)

    @property
    def scale(self) -> float:
        """`sigma`, which for this model is what statsmodels calls the scale."""
        return self.sigma

    def figures(self) -> dict[str, Any]:
        return {"df_resid": self.df_resid, "sigma": self.sigma, "converged": self.converged}

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The fitted values and residuals, and the weight that each row was left with."""
        columns = super().row_figures(observations)
        resid = columns["resid"] * np.sqrt(observations.rows.weigh(np.ones(1)))
        if self.sigma:
            weights = _PSI[self.model.method][0](resid / self.sigma)
        else:
            weights = 1.0 * (np.abs(resid) <= 1e-9 * np.abs(columns["fitted"]).mean())
        return columns | {"robust_weight": weights}

    def summary_blocks(self) -> list[Block]:
        """The coefficients and the scale."""
        scale = f"{format_number(self.sigma, 4)} on {self.df_resid} degrees of freedom"
        return [*coefficients.tables(self.estimates), Text([f"Robust residual scale: {scale}"])]
