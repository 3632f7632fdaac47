"""Quantile regression, at one quantile or at several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis import coefficients
from formulae.arguments import check_share
from formulae.backends.robust.shared import RobustDesign
from formulae.core.covariance import Covariance, CovType
from formulae.core.protocols import supplies
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import warn
from formulae.fits.fit import Fit
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Record, State
from formulae.numerics.robust.quantile import QuantileProblem, check_loss
from formulae.numerics.threads import blas_threads_for
from formulae.report import Block, Text, format_number
from formulae.report.plots.canvas import Figure, footnote
from formulae.report.plots.coefficients import draw_quantiles


def quantreg(
    formula: str,
    data: Any,
    *,
    q: float | Sequence[float] = 0.5,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "QuantileModel":
    """Linear quantile regression. R's `quantreg::rq`, with `se="nid"`.

    Parameters
    ----------
    formula, data, freq_weights, missing, hierarchy, functions
        As for `ols`.
    q : float or list of float
        The quantile, between 0 and 1. Several give one table and one plot.
    weights : str, array or Series, optional
        They multiply the rows' losses.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.quantreg("mpg ~ wt", fm.datasets.load("mtcars")).fit().params.round(3).to_dict()
    {'Intercept': 34.232, 'wt': -4.539}
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    return QuantileModel("quantreg", sample, _quantiles(q))


def _quantiles(q: Any) -> float | tuple[float, ...]:
    given = np.ravel(q).tolist()
    for each in given:
        check_share("q", each)
    if not given:
        raise ValueError("q= needs at least one quantile, such as q=0.5.")
    return tuple(sorted(set(given))) if np.ndim(q) else float(q)


@dataclass(frozen=True, eq=False, repr=False)
class QuantileModel(Model):
    """A quantile regression that has not been fitted yet."""

    q: float | tuple[float, ...] = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response()
        self.require_columns()

    @property
    def settings(self) -> dict[str, str]:
        return {"q": str(self.q), **super().settings}

    def fit(
        self,
        q: float | Sequence[float] | None = None,
        cov_type: CovType = "nonrobust",
        *,
        groups: Any = None,
        maxlags: int | None = None,
    ) -> Any:
        """Minimise the check loss exactly.

        Parameters
        ----------
        q : float or list of float, optional
            In place of the model's.
        cov_type, groups, maxlags
            As for `ols`, less "HC2" and "HC3". The default already allows for unequal spreads.
        """
        covariance = Covariance(cov_type, groups, maxlags)
        model = self if q is None else replace(self, q=_quantiles(q))
        design = RobustDesign(self, 1)
        problem = QuantileProblem(design.basis)
        if not isinstance(model.q, tuple):
            return self._at(model.q, design, problem, covariance)
        fits = {each: self._at(each, design, problem, covariance) for each in model.q}
        remarks = tuple(dict.fromkeys(x for fit in fits.values() for x in fit.caveats[1:]))
        remarks = tuple(x for x in remarks if x not in Fit(model).caveats)
        return QuantilesFit(model, fits, options=covariance.options, remarks=remarks)

    def _at(
        self, q: float, design: RobustDesign, problem: QuantileProblem, covariance: Covariance
    ) -> "QuantileFit":
        with blas_threads_for(len(problem.z)):
            solved = problem.solve(q)
            density, is_settled = problem.density(solved)
            bread, flat = design.bread(density)
        found = solved.found
        converged = found.converged and is_settled
        coef = design.coefficients(found.coef, solved.taken)
        root = bread if covariance.is_robust else bread @ bread.T
        scale = math.sqrt(q * (1 - q)) if converged else math.nan
        psi = np.where(found.resid < 0, q - 1, q)
        estimates, remarks = design.estimates(coef, root, flat, psi, scale, covariance)
        if not converged:
            remarks += (f"At q = {q:g} the search did not converge. Drop nearly collinear terms.",)
            warn(remarks[-1])
        elif not found.is_unique:
            remarks += (f"At q = {q:g} the solution is not unique: others fit equally well.",)
        if min(q, 1 - q) * self.sample.nobs < 1:
            remarks += (f"No row is expected beyond q = {q:g}, so the fit is the data's edge.",)
            warn(remarks[-1])
        loss = check_loss(found.resid, q)
        null = self._null_loss(design, q)
        return QuantileFit(
            replace(self, q=q),
            estimates,
            loss,
            1 - loss / null if null else math.nan,
            converged,
            options=covariance.options,
            remarks=remarks,
        )

    def _null_loss(self, design: RobustDesign, q: float) -> float:
        y = design.rows.response
        weights = design.multipliers
        if self.sample.blueprint.formula.intercept:
            if weights is None:  # a tenth of the time of np.quantile, on few rows
                place = math.ceil(q * len(y)) - 1
                y = y - np.partition(y, place)[place]
            else:
                y = y - np.quantile(y, q, method="inverted_cdf", weights=weights)
        return check_loss(y if weights is None else y * weights, q)


@dataclass(frozen=True, eq=False, repr=False)
class QuantileFit(LinearPredictorFit):
    """A fit of one quantile, with its check `loss` and Koenker and Machado's pseudo R²."""

    model: QuantileModel
    loss: float
    prsquared: float = field()
    converged: bool = field()

    public = ("q", "loss", "prsquared", "converged")
    saved_settings = Record(None, "q")
    saved = Record(None, "loss", "prsquared", "converged")

    @property
    def q(self) -> Any:
        """The quantile."""
        return self.model.q

    @property
    def caveats(self) -> list[str]:
        """What every table and plot must say, which includes what is being predicted."""
        return [f"The fit is of the {self.q:g} quantile, not of the mean.", *super().caveats]

    def figures(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("df_resid", *QuantileFit.public)}

    def summary_blocks(self) -> list[Block]:
        """The coefficients and the loss."""
        loss = f"Check loss: {format_number(self.loss, 5)}"
        share = f"Pseudo R-squared: {format_number(self.prsquared, 4)}"
        title = f"Coefficients at q = {self.q:g}:"
        return [coefficients.table(self.estimates, title), Text([f"{loss},  {share}"])]


def _stacked(name: str) -> Any:
    return property(lambda fit: fit.gathered(lambda each: getattr(each, name)))


@dataclass(frozen=True, eq=False, repr=False)
class QuantilesFit(Fit):
    """The fits of several quantiles. `fit[0.25]` is one of them."""

    model: QuantileModel
    fits: dict[float, QuantileFit]

    has_baselines = True
    public = ("params", "bse", "tvalues", "pvalues", "conf_int", "tidy", "predict", "plot")
    params = _stacked("params")
    bse = _stacked("bse")
    tvalues = _stacked("tvalues")
    pvalues = _stacked("pvalues")

    def __getitem__(self, q: float) -> QuantileFit:
        for own, fit in self.fits.items():
            if math.isclose(own, q):
                return self.succeeded_by(fit)  # type: ignore[return-value]
        raise KeyError(f"The quantiles that were fitted are {list(self.fits)}, not {q!r}.")

    def gathered(self, read: Any, axis: Any = 0) -> Any:
        """What a function reads of each fit, under its quantile."""
        return pd.concat({q: read(fit) for q, fit in self.fits.items()}, axis=axis, names=["q"])

    def tidy(self, *options: Any, **named: Any) -> Any:
        """The table of coefficients, by quantile and name. It takes what one fit's `tidy` does."""
        return self.gathered(lambda fit: fit.tidy(*options, **named))

    def conf_int(self, alpha: float = 0.05) -> Any:  # type: ignore[override]
        """The confidence limits, by quantile and name."""
        return self.gathered(lambda fit: fit.conf_int(alpha))

    def predict(self, *options: Any, **named: Any) -> Any:
        """The predictions under each quantile. It takes what one fit's `predict` does."""
        return self.gathered(lambda fit: fit.predict(*options, **named), axis=1)

    def plot(self, alpha: float = 0.05) -> "Figure":  # type: ignore[override]
        """A panel for each coefficient: its estimate and interval against the quantile."""
        return footnote(draw_quantiles(self.tidy(alpha)), self.caveats)

    def glance(self) -> Any:
        """The figures, in a row for each quantile."""
        return self.gathered(QuantileFit.glance).reset_index(drop=True)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The fitted value at each quantile."""
        return {f"fitted_{q:g}": fit.mean(observations) for q, fit in self.fits.items()}

    def summary_blocks(self) -> list[Block]:
        """Each quantile's coefficients."""
        return [block for fit in self.fits.values() for block in fit.summary_blocks()]

    def why_no(self, name: str, protocol: object = None) -> str:
        """The advice to choose a quantile, for whatever one fit has."""
        q, one = next(iter(self.fits.items()))
        if name in dir(one) or (callable(protocol) and supplies(one, protocol)):
            return f"It has several quantiles. Choose one: fit[{q}]."
        return one.why_no(name, protocol)

    def to_state(self) -> State:
        """Refuse to save several fits as one."""
        raise TypeError(f"A file holds one fit. {self.why_no('save')}")
