"""`gee`: a generalised linear model of the population's mean, for correlated responses."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from formulae.analysis import coefficients
from formulae.arguments import check_choice
from formulae.backends.correlated.series import SERIES_SETTINGS, Series, SeriesModel, with_columns
from formulae.backends.glm.fit import GLMFit
from formulae.backends.glm.model import GLMModel
from formulae.backends.glm.response import check_response_kind, family_settings
from formulae.core.centring import uncentred
from formulae.core.convergence import (
    PERFECT_REMARK,
    failure_remark,
    iteration_limit,
    separation_remark,
    settled,
)
from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, FewGroupsWarning, muted, warn
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.saving.schema import Record
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.correlated.gee import Root, deletion_shifts, solve_equations, standardised
from formulae.numerics.correlated.structures import STRUCTURES, Independence
from formulae.numerics.data.design import Design
from formulae.numerics.glm.families import Family, family_named
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.report import Block, Text, format_number, frame_table, progress_bar

_MAX_TIMES = 50
_TIMED = ("ar1", "unstructured")
_ERRORS = {
    "robust": "Standard errors are robust: they hold even if the working correlation is wrong.",
    "bias_reduced": "Standard errors are Mancl and DeRouen's bias-reduced sandwich, with t tests.",
    "naive": "Standard errors are the model's own: they trust the working correlation.",
}


def gee(
    formula: str,
    data: Any,
    *,
    groups: Any,
    family: str = "gaussian",
    link: str | None = None,
    corr: str = "independence",
    time: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "GEEModel":
    """Generalised estimating equations, for rows in any order. R's `geepack::geeglm`.

    Parameters
    ----------
    formula, data, family, link, weights, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.
    groups : str, array or Series
        Each row's group. Different groups are independent.
    corr : {"independence", "exchangeable", "ar1", "unstructured"}
        The working correlation within a group.
    time : str, array or Series, optional
        Each row's time, which "ar1" and "unstructured" need.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> model = fm.gee("mpg ~ wt", cars, groups="cyl", corr="exchangeable")
    >>> model.fit(cov_type="bias_reduced").params.round(1).tolist()
    [31.8, -3.6]
    """
    link = family_named(family, link).link.name
    data, groups, time = with_columns(data, groups, time)
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return GEEModel("gee", sample, groups, time, progress, family, link, corr)


@dataclass(frozen=True, eq=False, repr=False)
class GEEModel(SeriesModel):
    """Estimating equations that have not been solved yet."""

    family_name: str
    link_name: str
    corr: str

    why_not_robust = "Its errors are clustered by the model's own groups=, so write .fit()."

    def __post_init__(self) -> None:
        super().__post_init__()
        check_response_kind(self, self.family)
        check_choice("corr", self.corr, STRUCTURES)
        if self.groups is None:
            raise ValueError("gee needs groups=. For independent rows, use fm.glm.")
        if self.corr in _TIMED and self.time is None:
            raise ValueError(f'corr="{self.corr}" needs the time of each row: give time=.')

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return family_named(self.family_name, self.link_name)

    @property
    def settings(self) -> dict[str, str]:
        return family_settings(self.family) | {"corr": self.corr} | super().settings

    def series(self) -> Series:
        """Sort the rows. Their times count only if the correlation depends on them."""
        return SeriesModel.series(self if self.corr in _TIMED else replace(self, time=None))

    def structure(self, series: Series) -> Independence:
        """The working correlation of sorted rows."""
        times = series.times if self.corr == "unstructured" else series.steps
        return STRUCTURES[self.corr](series.groups, times)

    def fit(self, cov_type: str = "robust", *, maxiter: int = MAX_ITERATIONS) -> "GEEFit":
        """Solve the equations.

        Parameters
        ----------
        cov_type : {"robust", "bias_reduced", "naive"}
            The sandwich; Mancl and DeRouen's, for few groups; or the working model's covariance,
            which is also called "nonrobust".
        maxiter : int
            The limit on the number of iterations.
        """
        cov_type = "naive" if cov_type == "nonrobust" else cov_type
        check_choice("cov_type", cov_type, _ERRORS)
        most, chosen = iteration_limit(maxiter)
        series = self.series()
        with muted():
            start = GLMModel("gee", self.sample, self.family_name, self.link_name).quiet().fit()
        assert isinstance(start, GLMFit)  # nothing is absorbed
        structure = self._structure(series, start)
        rows = start.centre(self.sample.observations.rows).take(series.order)
        most = most if start.converged and start.pearson_chi2 > 0 else 1
        cautions = []
        with progress_bar("Fitting", enabled=self.progress) as tick:
            given = rows, self.family, start.centred_estimates.coef, start.design_root, most, tick
            try:
                found = solve_equations(structure, *given)
            except np.linalg.LinAlgError:
                structure = Independence(series.groups, series.steps)
                found = solve_equations(structure, *given)
                cautions.append(
                    f'With corr="{self.corr}" the correlations or means are impossible ones, so '
                    'this is the fit with corr="independence". Its robust errors hold all the same.'
                )

        converged = found.converged and start.converged
        centred, few_groups = self._estimates(cov_type, start, series, structure, found)
        centred, _ = settled(centred, converged or bool(start.separated), None)
        estimates = uncentred(centred, start.estimates.centring, self.sample.rows)
        estimates, notes = Covariance("cluster", self.groups).supported(estimates, self.sample)
        if start.separated:
            advice = "Merge or drop the levels or terms at fault. No correlation was estimated."
            extent = "the prediction is perfect in some rows"
            cautions.append(separation_remark(start.separated, estimates, extent, advice))
        elif not converged:
            cautions.append(failure_remark(found.iterations, "Raise maxiter=, or simplify corr=."))
        elif not start.pearson_chi2 > 0:
            cautions.append(PERFECT_REMARK)
        for caution in cautions:
            warn(caution)
        times = np.unique(series.times if self.corr == "unstructured" else [0, series.step])
        is_estimated = len(found.alpha) or self.corr == "independence"
        return GEEFit(
            self,
            estimates,
            found.alpha if is_estimated else np.full(math.comb(len(times), 2), np.nan),
            times,
            (len(structure.sizes), int(structure.sizes.max())),
            found.dispersion,
            found.iterations,
            converged,
            start.separated,
            self.time_labels(series) if self.corr == "unstructured" else (),
            options=chosen | ({} if cov_type == "robust" else {"cov_type": cov_type}),
            remarks=(_ERRORS[cov_type], *notes, *cautions, *few_groups),
        )

    def _structure(self, series: Series, start: GLMFit) -> Independence:
        """The working correlation, or none if the residuals cannot show one."""
        plain = Independence(series.groups, series.steps)
        if self.corr != "independence" and plain.sizes.max() == 1:
            raise DataError('No group has two rows to correlate. Use corr="independence".')
        if not (start.converged and start.pearson_chi2 > 0):
            return plain
        if self.corr == "unstructured" and (count := len(np.unique(series.times))) > _MAX_TIMES:
            raise DataError(
                f'corr="unstructured" takes at most {_MAX_TIMES} distinct times, and time= has '
                f'{count:,}. Use corr="ar1".'
            )
        return self.structure(series)

    def _estimates(
        self, cov_type: str, start: GLMFit, series: Series, structure: Independence, found: Root
    ) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates for the centred columns, with the chosen covariance; any note on it."""
        scale = math.sqrt(found.dispersion) if start.pearson_chi2 > 0 else 0.0
        bread = found.bread
        naive = replace(
            start.centred_estimates, coef=found.coef, root=bread.inverse, scale=scale, df=math.inf
        )
        if cov_type == "naive":
            return naive, ()
        whitened = np.zeros((self.sample.nobs, bread.rank + 1))
        whitened[series.order] = found.whitened
        design = Design.of(np.asfortranarray(whitened[:, :-1] @ bread.matrix))
        scores = Scores(
            lambda rows: replace(rows, design=design, response=whitened[:, -1], weights=None),
            corrects_clusters=False,
        )
        sandwich = partial(Covariance("cluster", self.groups).robust, naive, self.sample, scores)
        if cov_type == "robust":
            robust, (_, *notes) = sandwich()
            return robust, tuple(notes)
        with muted(FewGroupsWarning):
            robust, _ = sandwich()
        df = max(len(structure.sizes) - bread.rank, 1)
        triangle = np.linalg.qr(deletion_shifts(structure, found.whitened), mode="r")
        return replace(robust, root=bread.inverse @ np.transpose(triangle), df=df), ()


@dataclass(frozen=True, eq=False, repr=False)
class GEEFit(LinearPredictorFit):
    """Solved estimating equations.

    `alpha` holds the correlations between each pair of `times`, which may have `labels`. `sizes`
    are the number of groups, and the rows of the largest.
    """

    model: GEEModel
    alpha: Array
    times: Array
    sizes: tuple[int, int]
    dispersion: float = field()
    iterations: int
    converged: bool = field()
    separated: tuple[str, ...] = field()
    labels: tuple[str, ...] = ()

    public = ("family", "correlation", "dispersion", "converged", "iterations", "separated")
    saved_settings = SERIES_SETTINGS.extended("corr", family="family_name", link="link_name")
    saved = Record(
        None,
        "alpha",
        "times",
        "sizes",
        "dispersion",
        "iterations",
        "converged",
        "separated",
        "labels",
    )

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return self.model.family

    @property
    def noise_variance(self) -> float | None:
        """The dispersion of a Gaussian fit."""
        return self.dispersion if self.family.name == "gaussian" else None

    @cached_property
    def covariance(self) -> Covariance:
        """Clustered by the model's groups, which resampling therefore keeps whole."""
        return Covariance("cluster", self.model.groups)

    @property
    def correlation(self) -> float | pd.DataFrame:
        """The working correlation: one number, or for "unstructured" a matrix by time."""
        if self.model.corr != "unstructured":
            return float(self.alpha.sum())
        matrix = scipy.spatial.distance.squareform(self.alpha, checks=False)
        labels = list(self.labels) or [f"{time:.15g}" for time in self.times]
        return pd.DataFrame(matrix + np.eye(len(matrix)), labels, labels)

    def whitened(self, columns: Array) -> tuple[IntArray, IntArray, Array]:
        """The rows' places and groups, and some columns with the residuals, decorrelated."""
        series = self.model.series()
        observations = self.sample.observations
        eta = self.linear_predictor(observations)
        found = standardised(columns, observations.rows, self.family, eta)[series.order]
        if not np.isnan(self.alpha).all():
            found = self.model.structure(series).whiten(self.alpha, found)
        return series.order, series.groups, found

    @property
    def n_correlations(self) -> int:
        """The number of correlations that were estimated."""
        return int(np.isfinite(self.alpha).sum())

    def figures(self) -> dict[str, Any]:
        own = {"n_groups": self.sizes[0], "dispersion": self.dispersion}
        return own | super().figures() | {"converged": self.converged}

    def summary_blocks(self) -> list[Block]:
        correlation = self.correlation
        line = f"Working correlation: {self.model.corr}"
        if len(self.alpha) and isinstance(correlation, float):
            line += f", {format_number(correlation)}"
            line += f" at a gap of {self.times[1]:g}" * (self.model.corr == "ar1")
        groups = "Number of groups: {:,},  largest: {:,} rows".format(*self.sizes)
        lines = [f"Dispersion: {format_number(self.dispersion)}", groups, line]
        matrix = [] if isinstance(correlation, float) else [frame_table(correlation)]
        return [coefficients.table(self.estimates), Text(lines), *matrix]
