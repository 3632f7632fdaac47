"""`gam`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from formulae.arguments import check_choice
from formulae.backends.additive.fit import GAMFit, Overall, SmoothFigures
from formulae.backends.additive.terms import SmoothComponent, blocks_of, curves_of
from formulae.backends.glm.response import (
    Totals,
    check_response_kind,
    family_settings,
    response_totals,
)
from formulae.core.centring import choose_centring, uncentred
from formulae.core.convergence import PERFECT_REMARK, fraction_remark, separation_remark, settled
from formulae.core.covariance import Covariance, CovType
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import warn
from formulae.fits.model import Model
from formulae.messages import listing
from formulae.numerics.additive.basis_check import ResidualGrid
from formulae.numerics.additive.fitting import AdditiveSolution, fit_additive
from formulae.numerics.additive.statistics import (
    PATTERN_ROWS,
    AdditiveStatistics,
    additive_statistics,
)
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.threaded import threaded
from formulae.numerics.glm.families import (
    FAMILIES,
    Family,
    NegativeBinomial,
    family_named,
    link_for,
)
from formulae.numerics.glm.working import working_rows
from formulae.numerics.linear.centring import Centring
from formulae.numerics.threads import blas_threads_for
from formulae.report import progress_bar


def gam(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "GAMModel":
    """A generalised additive model: mgcv's `gam` with ``bs="cr"`` and ``method="REML"``.

    Parameters
    ----------
    formula : str
        Ordinary terms beside smooths: ``s(x)``, ``s(x, k=20)``, ``s(x, df=4)``, ``s(x, by=g)``,
        ``s(hour, bs="cc", knots=[0, 24])`` or ``te(x, z)``.
    data, missing, hierarchy, functions
        As for `ols`.
    family, link, weights, freq_weights, progress
        As for `glm`. The family may also be "negativebinomial", whose theta is estimated.

    Returns
    -------
    Model
        Its `fit` method estimates the smooths.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.gam("log(Ozone) ~ s(Temp) + s(Wind)", fm.datasets.load("airquality")).fit()
    >>> fit.edf.round(1).to_dict()
    {'s(Temp)': 4.5, 's(Wind)': 2.4}
    """
    link = _family(family, link).link.name
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return GAMModel("gam", sample, family, link, progress)


def _family(name: str, link: str | None) -> Family:
    check_choice("family", name, [*FAMILIES, NegativeBinomial.distribution])
    if name == NegativeBinomial.distribution:
        return NegativeBinomial(link_for(NegativeBinomial, link))
    return family_named(name, link)


@dataclass(frozen=True, eq=False, repr=False)
class GAMModel(Model):
    """A generalised additive model that has not been fitted yet."""

    family_name: str
    link_name: str
    progress: bool = True

    takes_smooths = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_response_kind(self, self.family)
        curves_of(self.sample.blueprint)  # refuses a repeated smooth
        self.require_columns()

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return _family(self.family_name, self.link_name)

    @property
    def rows(self) -> RowSource:
        """The rows as the family sees them."""
        return self.sample.rows

    @property
    def settings(self) -> dict[str, str]:
        family = family_settings(self.family)
        return ({} if family == {"family": "gaussian"} else family) | super().settings

    def fit(
        self, cov_type: CovType = "nonrobust", *, groups: Any = None, maxlags: int | None = None
    ) -> GAMFit:
        """Fit, choosing each smooth's penalty by REML unless its `df` is given.

        Parameters
        ----------
        cov_type, groups, maxlags
            As for a GLM. A sandwich replaces the sampling variance, and the allowance for the bias
            of smoothing stays: "HC1" is mgcv's ``vcov(fit, sandwich=TRUE)``. The smoothness is
            chosen as if the rows were independent.

        Returns
        -------
        Fit

        Examples
        --------
        >>> import formulae as fm
        >>> model = fm.gam("wage ~ s(age) + year", fm.datasets.load("Wage"))
        >>> model.fit("HC1").bse.round(2)["year"].item()
        0.37
        """
        covariance = Covariance(cov_type, groups, maxlags)
        width = len(self.sample.blueprint.layout.names)
        with progress_bar("Fitting", enabled=self.progress) as tick, blas_threads_for(width):
            return self._fit(covariance, tick)

    @cached_property
    def _parametric(self) -> IntArray:
        """The columns outside the smooths."""
        blueprint = self.sample.blueprint
        smooth = [j for x in blueprint.formula.smooths for j in blueprint.layout.columns[x.text]]
        return np.delete(np.arange(len(blueprint.layout.names)), smooth)

    def _fit(self, covariance: Covariance, tick: Callable[[], None]) -> GAMFit:
        blueprint = self.sample.blueprint
        totals = response_totals(self.sample, self.family)
        curves = curves_of(blueprint)
        centring = choose_centring(self.rows, self._parametric)
        rows = threaded(centring.source(self.rows))
        blocks = blocks_of(curves, blueprint, rows.total(_column_sums) / rows.n_rows)
        found = fit_additive(rows, totals.nobs, self.family, blocks, tick)
        family = found.family
        df_resid = totals.nobs - found.edf()
        theta = None
        if isinstance(family, NegativeBinomial):
            totals = response_totals(self.sample, family)
            theta = family.theta
        checked = min(totals.nobs, PATTERN_ROWS)
        grids = [
            ResidualGrid.of(curve.columns, curve.axes, checked / len(curve.grid))
            for curve in curves
        ]
        appraisal = additive_statistics(rows, totals.nobs, family, found.coef, df_resid, grids)

        scale, df = (appraisal.dispersion, df_resid) if family.has_dispersion else (1.0, math.inf)
        estimates = Estimates(
            blueprint.layout.names,
            found.coef,
            found.root,
            covariance.scale(scale, appraisal.dispersion),
            df,
            found.kept,
            found.null_direction,
            terms=blueprint.layout.columns,
        )
        estimates, separated, cautions = self._judged(found, centring, estimates, totals)
        cautions += _df_cautions(curves, found)
        for caution in cautions:
            warn(caution)
        estimates, sandwich, notes = self._with_covariance(
            covariance, centring, estimates, found, totals
        )
        overall = Overall(
            appraisal.deviance,
            scale,
            appraisal.rsquared_adj,
            found.edf(),
            found.reference_df(),
            found.charged_df(scale),
            found.smoothed.converged and not separated,
            found.smoothed.rounds,
        )
        by_smooth = _by_smooth(curves, found, estimates, appraisal, scale, sandwich)
        if sandwich is not None and (untested := _untested(curves, by_smooth, estimates)):
            cautions.append(
                f"There is no robust test of {listing(untested)}: the clusters are fewer than its "
                "degrees of freedom. Lower k, or cluster by a finer factor."
            )
            warn(cautions[-1])
        remarks = (*notes, *cautions, *_straight_notes(curves, found))
        return GAMFit(
            self,
            estimates,
            family,
            totals,
            separated,
            overall,
            by_smooth,
            theta,
            options=covariance.options,
            remarks=remarks,
        )

    def _with_covariance(
        self,
        covariance: Covariance,
        centring: Centring,
        bayesian: Estimates,
        found: AdditiveSolution,
        totals: Totals,
    ) -> tuple[Estimates, Array | None, tuple[str, ...]]:
        """The estimates under a covariance, a root of any sandwich within it, and notes."""
        working = partial(working_rows, found.family, found.coef)
        df_resid = totals.nobs - found.edf()
        scores = Scores(
            working, is_penalised=True, nobs=totals.nobs, df_resid=df_resid, centring=centring
        )
        estimates, notes = covariance.robust(bayesian, self.sample, scores)
        sandwich = None
        if covariance.is_robust and bayesian.scale > 0:
            sandwich = estimates.scale * estimates.root
            root = np.hstack((sandwich, bayesian.scale * found.bias_root))
            estimates = replace(estimates, root=np.linalg.qr(root.T).R.T, scale=1.0)
        if estimates.unsupported is not None:
            # What the penalty has shrunk away has no score either, but rests on no one cluster.
            free = replace(bayesian, root=found.unpenalised_root)
            lone = covariance.robust(free, self.sample, scores)[0].unsupported
            estimates = replace(estimates, unsupported=lone)
        estimates = uncentred(estimates, centring, self.rows, self._parametric)
        estimates, cautions = covariance.supported(estimates, self.sample)
        return estimates, sandwich, (*notes, *cautions)

    def _judged(
        self, found: AdditiveSolution, centring: Centring, estimates: Estimates, totals: Totals
    ) -> tuple[Estimates, tuple[str, ...], list[str]]:
        """The estimates without meaningless standard errors, any separating terms, and warnings."""
        cautions = []
        separation = found.separation(centring.source(self.rows))
        estimates, terms = settled(estimates, found.smoothed.converged, separation)
        if totals.is_fractional:
            cautions.append(fraction_remark(self.response.label, self.family_name))
        if separation is not None:
            advice = "Merge or drop the levels or terms at fault."
            perfect = separation.n_rows
            extent = f"{perfect} of {totals.nobs} rows are fitted exactly" * (perfect < totals.nobs)
            original = uncentred(estimates, centring, self.rows, self._parametric)
            cautions.append(separation_remark(terms, original, extent, advice))
        elif not found.smoothed.converged:
            cautions.append(
                "The fit did not converge, so it has no standard errors or tests. Lower k, drop a "
                "term, or try another link."
            )
        elif not estimates.scale > 0:
            cautions.append(PERFECT_REMARK)
        return estimates, terms, cautions


def _column_sums(rows: Rows) -> Array:
    return rows.design.transpose_times(np.ones(rows.n_rows))


def _by_smooth(
    curves: Sequence[SmoothComponent],
    found: AdditiveSolution,
    estimates: Estimates,
    appraisal: AdditiveStatistics,
    dispersion: float,
    sandwich: Array | None,
) -> tuple[SmoothFigures, ...]:
    figures = []
    for block, (curve, pattern) in enumerate(zip(curves, appraisal.patterns, strict=True)):
        scale = dispersion if np.isfinite(estimates.se[curve.columns]).all() else math.nan
        statistic, df, p_value = found.test(block, scale, estimates.df, sandwich)
        statistic /= df if found.family.has_dispersion and df else 1
        max_edf = int(np.count_nonzero(found.basis.owner == block))
        own = (found.edf(block), df, statistic, p_value, max_edf, *pattern)
        figures.append(SmoothFigures(curve.label, *own))
    return tuple(figures)


def _untested(
    curves: Sequence[SmoothComponent], figures: Sequence[SmoothFigures], estimates: Estimates
) -> list[str]:
    """The curves that have no test, although their coefficients have errors."""
    return [
        curve.label
        for curve, own in zip(curves, figures, strict=True)
        if math.isnan(own.p_value) and np.isfinite(estimates.se[curve.columns]).all()
    ]


def _df_cautions(curves: Sequence[SmoothComponent], found: AdditiveSolution) -> list[str]:
    """A warning for each curve whose rows cannot show the df that it was given."""
    cautions = []
    for place, (curve, block) in enumerate(zip(curves, found.blocks, strict=True)):
        edf = found.edf(place) + block.size - np.count_nonzero(found.basis.owner == place)
        if found.smoothed.converged and block.df is not None and abs(edf - block.df) > 1e-3:
            cautions.append(
                f"{curve.label} has {edf:.3g} degrees of freedom and not df={block.df:g}, which "
                "its distinct values and the other terms do not allow. Lower df."
            )
    return cautions


def _straight_notes(curves: Sequence[SmoothComponent], found: AdditiveSolution) -> list[str]:
    """The note on smooths whose unpenalised part is aliased."""
    owner = found.basis.owner
    blocks = enumerate(zip(curves, found.blocks, strict=True))
    cut = [curve.label for place, (curve, own) in blocks if np.sum(owner == place) < own.size]
    note = f"The straight part of {listing(cut)} is left to the earlier terms that span it."
    return [note] if cut else []
