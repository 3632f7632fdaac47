"""Regression that resists outliers, by Huber's estimator or the MM-estimator."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from formulae.analysis import coefficients
from formulae.arguments import check_choice
from formulae.backends.robust.shared import RobustDesign
from formulae.core.convergence import failure_remark, iteration_limit
from formulae.core.covariance import Covariance, CovType
from formulae.design.inputs import in_memory, seeded_order
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import warn
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model, settle_counts
from formulae.fits.saving.schema import Record
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.linear.triangular import norms
from formulae.numerics.robust.basis import middle
from formulae.numerics.robust.m_estimation import MEstimate, Reweighting
from formulae.numerics.robust.psi import PSI, Psi
from formulae.numerics.robust.quantile import QuantileProblem
from formulae.numerics.threads import blas_threads_for
from formulae.report import Block, Text, format_number

_MAX_ITERATIONS = 1000
_USUAL = {"huber": "huber", "mm": "bisquare"}
# statsmodels' norms, each with the attributes that hold its tuning constants
_NORMS = {
    "HuberT": ("huber", "t"),
    "TukeyBiweight": ("bisquare", "c"),
    "Hampel": ("hampel", "abc"),
    "AndrewWave": ("andrews", "a"),
    "RamsayE": ("ramsay", "a"),
    "TrimmedMean": ("trimmed", "c"),
}
_OVERSTATED = 3  # the factor by which rejected rows may shrink a standard error without a warning


def rlm(
    formula: str,
    data: Any,
    *,
    method: Literal["huber", "mm"] = "huber",
    M: Any = None,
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
    M : str, tuple or one of statsmodels' norms, optional
        The psi function: "huber", "bisquare", "hampel", "andrews", "ramsay" or "trimmed", or a
        name with its tuning constants, such as ``("huber", 2.0)``. By default it is Huber's, or
        for the MM-estimator the bisquare.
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
    return RobustModel("rlm", sample, method, seed, _norm(M))


def _norm(given: Any) -> tuple[Any, ...] | None:
    """The name of a psi function, and any tuning constants."""
    if given is None:
        return None
    given = given() if isinstance(given, type) else given
    if type(given).__name__ in _NORMS:
        name, attributes = _NORMS[type(given).__name__]
        given = (name, *(getattr(given, x) for x in attributes))
    name, *tuning = given if isinstance(given, tuple | list) and given else (given,)
    check_choice("M", name, PSI)
    usual = PSI[name].tuning
    is_rising = all(isinstance(x, Real) for x in tuning) and (np.diff([0, *tuning]) > 0).all()
    if not (is_rising and len(tuning) in (0, len(usual)) and np.isfinite(tuning).all()):
        raise ValueError(f"M= takes positive tuning constants that rise, as in M={name, *usual}.")
    return name, *map(float, tuning or usual)


@dataclass(frozen=True, eq=False, repr=False)
class RobustModel(Model):
    """A robust regression that has not been fitted yet."""

    method: str = "huber"
    seed: int = 0
    M: Any = None

    constructor = staticmethod(rlm)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, _USUAL)
        settle_counts(self, "seed")
        self.require_numeric_response()
        self.require_columns()

    @property
    def psi(self) -> Psi:
        """The psi function."""
        name, *tuning = self.M or (_USUAL[self.method],)
        return replace(PSI[name], tuning=tuple(tuning)) if tuning else PSI[name]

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
        most, chosen = iteration_limit(maxiter, _MAX_ITERATIONS)
        design = RobustDesign(self, 0.5, resists_leverage=self.method == "mm")
        basis = design.basis
        with blas_threads_for(len(basis.z)):
            found, coef = self._solved(design, Reweighting(basis.z, basis.typical, most))

        u = found.resid / (found.scale or math.inf)
        weights = self.psi.weight(u)
        psi = weights * found.resid
        slopes = self.psi.slope(u)
        if covariance.is_robust:
            root, flat = design.bread(slopes)
        else:
            root = basis.root.matrix @ design.plain.root.inverse
            kept, flat = (root, root[:, :0]) if weights.all() else design.bread(np.sign(weights))
        # Huber's correction for small samples.
        correction = 1 + len(root) * slopes.var(ddof=1) / (len(u) * slopes.mean() ** 2)
        scale = math.sqrt(psi @ psi / design.df_resid) * correction / slopes.mean()
        if not (found.converged and found.scale):
            scale = math.nan
        estimates, remarks = design.estimates(coef, root, flat, psi, scale, covariance, weights > 0)
        if not (covariance.is_robust or math.isnan(scale)):
            remarks += _overstated(design, kept)
        if not found.converged:
            remarks += (failure_remark(found.iterations, "Raise maxiter=."),)
        elif not found.scale:
            remarks += ("Most rows are fitted exactly, which leaves no noise to test against.",)
        if math.isnan(scale):
            warn(remarks[-1])
        return RobustFit(
            self,
            estimates,
            found.scale,
            found.iterations,
            found.converged,
            options=covariance.options | chosen,
            remarks=remarks,
        )

    def _solved(self, design: RobustDesign, steps: Reweighting) -> tuple[MEstimate, Array]:
        """The estimate in the basis, and its coefficients."""
        basis = design.basis
        y = basis.y
        start = None
        taken = np.zeros_like(basis.level)
        if basis.is_huge(np.abs(y).max()):
            # Least squares is then no start. The MM-estimator needs none, and takes from the
            # median regression only what a few rows have to themselves, as a rare level does.
            median = QuantileProblem(basis).solve(0.5)
            if self.method != "mm" or not basis.is_huge(middle(np.abs(median.y - y))):
                (_, start, *_), y, taken = median
        solve = partial(steps.m, self.psi, start)
        if self.method == "mm":
            order = seeded_order([design.rows.response, norms(basis.z)], self.seed)
            solve = partial(steps.mm, self.psi, order, self.seed)
        found, _, more = basis.refined(solve, y)
        return found, design.coefficients(found.coef, taken + more)


def _overstated(design: RobustDesign, kept: Array) -> tuple[str, ...]:
    """A warning of classical errors far below those of the rows with weight, of root `kept`."""
    root = design.basis.root.inverse @ kept
    is_small = norms(root.T) > _OVERSTATED * norms(design.plain.root.inverse.T)
    if not is_small.any():
        return ()
    names = listing(np.array(design.sample.blueprint.layout.names)[is_small])
    remark = (
        f"R's standard errors count the rejected rows too, which makes those of {names} far too "
        'small. Use .fit(cov_type="HC1").'
    )
    warn(remark)
    return (remark,)


@dataclass(frozen=True, eq=False, repr=False)
class RobustFit(LinearPredictorFit):
    """A robust regression. `sigma` is the robust scale of the residuals."""

    model: RobustModel
    sigma: float
    iterations: int
    converged: bool = field()

    public = ("sigma", "iterations", "converged")
    saved_settings = Record(None, "method", "seed", "M")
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
            weights = self.model.psi.weight(resid / self.sigma)
        else:
            weights = 1.0 * (np.abs(resid) <= 1e-9 * np.abs(columns["fitted"]).mean())
        return columns | {"robust_weight": weights}

    def summary_blocks(self) -> list[Block]:
        """The coefficients and the scale."""
        scale = f"{format_number(self.sigma, 4)} on {self.df_resid} degrees of freedom"
        return [*coefficients.tables(self.estimates), Text([f"Robust residual scale: {scale}"])]
