"""What `loess` and `kernel_smooth` both give: a local polynomial surface."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.goodness_of_fit import noise_line
from formulae.arguments import check_positive
from formulae.backends.local.space import LACKS, PUBLIC, copies_note, figures_table, with_offset
from formulae.core.estimates import Inference
from formulae.design.inputs import Inputs
from formulae.design.observations import Observations
from formulae.errors import DataError, warn
from formulae.fits.fit import Fit
from formulae.numerics.arrays import Array
from formulae.numerics.local.gaps import bridge_gaps
from formulae.numerics.local.polynomials import LocalFits, Smoother
from formulae.numerics.local.regression import LocalRegression, regress
from formulae.numerics.local.surface import MAX_COLUMNS
from formulae.numerics.local.windows import Tricube
from formulae.report import Block, Text, progress_bar

Evaluation: TypeAlias = Literal["auto", "direct", "interpolate"]

EXACT_ROWS = 10_000
MAX_EXACT_ROWS = 50_000
DEGREES = ("constant", "linear", "quadratic")


def check_positive_or_cv(option: str, value: object) -> None:
    """Refuse a width that is neither a number above zero nor "cv"."""
    if not isinstance(value, str):
        check_positive(option, value)
    elif value != "cv":
        raise ValueError(f'{option}= must be a number above zero or "cv", not {value!r}.')


def is_exact(surface: Evaluation, n_rows: int, columns: int) -> bool:
    """Whether to fit at every row, which takes time in n², refusing where that is too long."""
    if columns > MAX_COLUMNS and surface == "interpolate":
        raise ValueError(
            f'surface="interpolate" takes at most {MAX_COLUMNS} columns, and there are {columns}. '
            "Leave surface= out."
        )
    exact = surface == "direct" or columns > MAX_COLUMNS
    if exact and n_rows > MAX_EXACT_ROWS:
        raise DataError(
            f"An exact surface takes at most {MAX_EXACT_ROWS:,} rows, and there are {n_rows:,}. "
            f'With up to {MAX_COLUMNS} columns, surface="auto" interpolates; with more, use '
            "fm.gam or fm.kernel_ridge."
        )
    return exact or (surface == "auto" and n_rows <= EXACT_ROWS)


def local_regression(
    smoother: Smoother, exact: bool, robust: bool, tick: Callable[[], None]
) -> tuple[LocalRegression, tuple[str, ...]]:
    """The regression, and what must be said of it."""
    regression = regress(smoother, exact, robust, tick)
    remarks = list[str]()
    if (grid := regression.surface.grid) is not None:
        remarks.append(
            f"Interpolated from fits at {grid.coef[..., 0].size:,} points. At the rows "
            f"checked, the largest error is {grid.error:.2g}, and {grid.relative_error:.2g} in "
            "standard errors."
        )
        if grid.relative_error > 1:
            remarks[-1] += " That is large: use fewer rows or predictors, or fm.gam."
            warn(remarks[-1])
    if smoother.copies is not None:
        remarks += copies_note(len(smoother.points), round(np.sum(1 / smoother.copies)))
    if not regression.df_resid:
        option = "span" if isinstance(smoother.window, Tricube) else "bandwidth"
        remarks.append(
            "The fit passes through every row, so it has no standard errors. "
            f"Give a larger {option}=."
        )
        warn(remarks[-1])
    return regression, tuple(remarks)


@dataclass(frozen=True, eq=False, repr=False)
class LocalFit(Fit):
    """A local regression, with a `description` of its weights. Only `loess` has a `span`."""

    space: Inputs
    regression: LocalRegression
    description: tuple[str, ...]
    progress: bool
    span: float | None = None

    public = (*PUBLIC, "enp", "span", "bandwidth")
    lacks = LACKS

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    @property
    def bandwidth(self) -> "pd.Series[float] | None":
        """For `kernel_smooth`, the kernel's standard deviation along each column, in its units."""
        return None if self.span else pd.Series(self.space.scale, self.space.names, copy=True)

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self.regression.sigma

    @property
    def rss(self) -> float:
        """The (weighted) sum of squared residuals."""
        return self.regression.rss

    @property
    def edf(self) -> float:
        """The trace of the smoother matrix L."""
        return self.regression.trace

    @property
    def enp(self) -> float:
        """The equivalent number of parameters, tr(L'L)."""
        return self.regression.enp

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom, tr((I - L)'(I - L))."""
        return self.regression.df_resid

    @property
    def cv_rmse(self) -> float:
        """The error of fits that each leave out the row that they predict; NaN if robust."""
        return self.regression.cv_rmse

    @cached_property
    def _own_fits(self) -> LocalFits:
        with progress_bar("Smoothing", enabled=self.progress) as tick:
            return self.regression.surface.at(self.space.points(self.sample.observations), tick)

    def _new_fits(self, observations: Observations) -> LocalFits:
        with progress_bar("Smoothing", enabled=self.progress) as tick:
            surface = self.regression.surface
            points = self.space.points(observations)
            return bridge_gaps(surface.smoother, points, surface.at(points, tick), self.sigma, tick)

    def _fits(self, observations: Observations) -> LocalFits:
        """With the offset. Those at the fitted rows take as long as the fit, so they are kept."""
        is_own = observations.frame is self.sample.frame and observations.extrapolated is None
        fits = self._own_fits if is_own else self._new_fits(observations)
        return fits._replace(value=with_offset(fits.value.copy(), observations))

    def mean(self, observations: Observations) -> Array:
        """The surface at each row."""
        return self._fits(observations).value

    def mean_with_errors(self, observations: Observations) -> Inference:
        """The fits and their standard errors."""
        fitted, variance, _ = self._fits(observations)
        return Inference(fitted, self.sigma * np.sqrt(variance), self.df_resid or math.nan)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        if self.regression.surface.smoother.trust is not None:  # the fit is not linear in y
            return super().row_figures(observations)
        rows = observations.rows
        fitted, variance, leverage = self._fits(observations)
        resid = rows.response - fitted
        hat = rows.weigh(leverage)
        share = 1 - 2 * hat + rows.weigh(variance)
        spread = np.where(share > 1e-8, share, np.nan) / rows.weigh(np.ones(1))
        standard = resid / np.sqrt(spread) / (self.sigma or math.nan)
        return {"fitted": fitted, "resid": resid, "std_resid": standard, "leverage": hat}

    def tuned_options(self) -> dict[str, Any]:
        widths = self.bandwidth
        return {"span": self.span} if widths is None else {"bandwidth": widths.to_dict()}

    def figures(self) -> dict[str, Any]:
        names = ("span", "sigma", "cv_rmse", "rss", "edf", "enp", "df_resid")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def summary_blocks(self) -> list[Block]:
        sizes = {"Equivalent parameters": self.enp, "Trace": self.edf}
        table = figures_table(self, self.cv_rmse, sizes)
        return [Text(self.description), table, Text([noise_line(self.sigma, self.df_resid)])]
