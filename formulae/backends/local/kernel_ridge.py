"""`kernel_ridge`: ridge regression on a Gaussian kernel."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.analysis.goodness_of_fit import noise_line
from formulae.arguments import check_positive, whole_number
from formulae.backends.local.space import (
    CROSS_VALIDATED,
    LACKS,
    PUBLIC,
    check_predictors,
    copies_note,
    figures_table,
    space_of,
    with_offset,
)
from formulae.core.estimates import Inference
from formulae.core.responses import less_offset
from formulae.design.inputs import Inputs, in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.fits.fit import Fit
from formulae.fits.model import Model
from formulae.numerics.arrays import Array
from formulae.numerics.data.bulk import bulk_sd
from formulae.numerics.data.copies import copies_among
from formulae.numerics.local import kernel_ridge as numerics
from formulae.numerics.local.training_points import TrainingPoints
from formulae.numerics.threads import blas_threads_for
from formulae.report import Block, Text, progress_bar

MAX_RANK = 5_000
MAX_COLUMNS = 500


def kernel_ridge(
    formula: str,
    data: Any,
    *,
    width: float | None = None,
    penalty: float | None = None,
    rank: int = 1_000,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "KernelRidgeModel":
    """Kernel ridge regression: a sum of Gaussian kernels, shrunk towards the mean.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`. Numeric columns are standardised, and the surface includes interactions.
    width : float, optional
        Of the kernel `exp(-distance² / (2 width²))`, in standard deviations of the columns.
    penalty : float, optional
        The fit minimises `mean(resid²) / 2 + penalty * |f|² / 2`, with a free intercept. By
        default the width and the penalty have the least leave-one-out error among those that keep
        the function near the responses in the gaps of the data.
    rank : int
        The most kernels to use, up to 5,000. With more distinct rows than this the fit is a
        low-rank approximation, and the summary says so. Time grows as rows × rank².
    progress : bool
        False hides the progress bar of long work.

    Returns
    -------
    KernelRidgeModel
        Its `fit()` has `width`, `penalty`, `cv_rmse`, and `predict()` with intervals.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.kernel_ridge("mpg ~ weight + year", fm.datasets.load("Auto")).fit()
    >>> round(fit.cv_rmse, 1)
    2.9
    """
    for option, value in (("width", width), ("penalty", penalty)):
        if value is not None:
            check_positive(option, value)
    rank = whole_number("rank", rank, 2, MAX_RANK)
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    return KernelRidgeModel("kernel_ridge", sample, width, penalty, rank, progress)


@dataclass(frozen=True, eq=False, repr=False)
class KernelRidgeModel(Model):
    """A kernel ridge regression that has not been fitted yet."""

    width: float | None
    penalty: float | None
    rank: int
    progress: bool

    constructor = staticmethod(kernel_ridge)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_predictors(self, MAX_COLUMNS, "fm.ridge or fm.boosting")

    def fit(self) -> "KernelRidgeFit":
        """Fit, first tuning whichever of the width and the penalty were not given."""
        observations = self.sample.observations
        space = space_of(self.sample, bulk_sd)
        points = space.points(observations)
        rows = observations.rows
        data = TrainingPoints(points, less_offset(rows), rows.weigh(np.ones(len(points))))
        labels = copies_among(points, data.response) if space.is_numeric.any() else None
        pooled = data if labels is None else data.pooled(labels)
        landmarks, is_exact = numerics.landmarks_among(points, self.rank)
        bar = progress_bar("Fitting kernels", enabled=self.progress)
        with bar as tick, blas_threads_for(len(landmarks) // 2):
            if self.width is None:
                solution = numerics.tune(pooled, landmarks, self.penalty, tick)
            else:
                solution = numerics.solve(pooled, landmarks, self.width, self.penalty, tick)
        note = (
            f"A low-rank (Nyström) approximation, on {len(solution.expansion.landmarks):,} of the "
            f"rows; rank= allows {self.rank:,}."
        )
        remarks = [] if is_exact else [note]
        remarks += copies_note(len(points), len(pooled.points))
        rss = solution.rss
        if labels is not None:
            resid = pooled.response - solution.expansion.value(pooled.points)
            rss = float(pooled.weights / np.bincount(labels) @ resid**2)
        return KernelRidgeFit(
            self, space, solution, len(pooled.points), rss, remarks=tuple(remarks)
        )


@dataclass(frozen=True, eq=False, repr=False)
class KernelRidgeFit(Fit):
    """A kernel ridge fit. Its intervals are those of the Gaussian process with the same mean.

    `n_distinct` and `distinct_rss` count a row and its copies once.
    """

    model: KernelRidgeModel
    space: Inputs
    solution: numerics.KernelSolution
    n_distinct: int
    distinct_rss: float

    public = (*PUBLIC, "width", "penalty")
    lacks = LACKS

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    @property
    def width(self) -> float:
        """The kernel's width, in standard deviations of the columns."""
        return self.solution.expansion.width

    @property
    def penalty(self) -> float:
        """The penalty that was given or chosen."""
        return self.solution.penalty

    @property
    def edf(self) -> float:
        """The trace of the hat matrix."""
        return self.solution.edf

    @property
    def df_resid(self) -> float:
        """The number of rows, without copies, less `edf`."""
        return self.n_distinct - self.edf

    @property
    def rss(self) -> float:
        """The (weighted) sum of squared residuals."""
        return self.solution.rss

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return math.sqrt(self.distinct_rss / self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def cv_rmse(self) -> float:
        """The error of fits that each leave out the row that they predict."""
        return self.solution.cv_rmse

    def mean(self, observations: Observations) -> Array:
        """The function at each row."""
        values = self.solution.expansion.value(self.space.points(observations))
        return with_offset(values, observations)

    def mean_with_errors(self, observations: Observations) -> Inference:
        """The fits, with the standard errors of the Gaussian process."""
        own = self.solution.expansion
        points = self.space.points(observations)
        # What the landmarks do not reach is as uncertain as it was before the data.
        variance = own.leverage(points) + own.unreached(points) / (self.penalty * own.total_weight)
        variance *= self.nobs / self.n_distinct  # copies add no information
        return Inference(self.mean(observations), self.sigma * np.sqrt(variance), self.df_resid)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        leverage = self.solution.expansion.leverage(self.space.points(observations))
        return {**super().row_figures(observations), "leverage": observations.rows.weigh(leverage)}

    def tuned_options(self) -> dict[str, Any]:
        return {"width": self.width, "penalty": self.penalty}

    def figures(self) -> dict[str, Any]:
        names = ("width", "penalty", "cv_rmse", "sigma", "rss", "edf", "df_resid")
        return {name: getattr(self, name) for name in names}

    def summary_blocks(self) -> list[Block]:
        kernel = [
            f"Gaussian kernel of width {self.width:.3g} on standardised columns"
            + CROSS_VALIDATED * (self.model.width is None),
            f"Penalty: {self.penalty:.3g}" + CROSS_VALIDATED * (self.model.penalty is None),
        ]
        table = figures_table(self, self.cv_rmse, {"Effective df": self.edf})
        return [Text(kernel), table, Text([noise_line(self.sigma, self.df_resid)])]
