"""`kernel_smooth`: Nadaraya-Watson and local linear regression with a Gaussian kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.backends.base import Model
from formulae.backends.inputs import in_memory
from formulae.backends.local.fit import Evaluation, LocalFit, how_chosen, is_exact, run
from formulae.backends.local.space import Space, check_predictors
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.sample import prepare
from formulae.errors import check_choice, listing
from formulae.numerics.arrays import Array
from formulae.numerics.local.regression import Trial, best_bandwidths
from formulae.numerics.local.windows import Gaussian
from formulae.report import progress_bar

Bandwidth: TypeAlias = float | Mapping[str, float] | Literal["cv"]

MOST_COLUMNS = 12


def kernel_smooth(
    formula: str,
    data: Any,
    *,
    bandwidth: Bandwidth = "cv",
    degree: int = 1,
    surface: Evaluation = "auto",
    weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "KernelSmoothModel":
    """A mean or a line fitted around each point, with Gaussian weights of a fixed width.

    Parameters
    ----------
    formula : str
        With up to 12 columns, a factor's levels included.
    data, weights, missing, hierarchy, functions
        As for `ols`.
    bandwidth : float, dict or "cv"
        The kernel's standard deviation in the data's units: one for all columns, or a dict with
        one for each. By default each column's is chosen by cross-validation.
    degree : {0, 1}
        0 is Nadaraya and Watson's weighted mean. 1, a local line, has less bias at the edges.
    surface, progress
        As for `loess`.

    Examples
    --------
    >>> import formulae as fm
    >>> peak = {"x": [0, 1, 2], "y": [0, 3, 0]}
    >>> fit = fm.kernel_smooth("y ~ x", peak, bandwidth=1, degree=0).fit()
    >>> fit.fittedvalues.round(3).tolist()
    [1.045, 1.356, 1.045]
    """
    check_choice("degree", degree, (0, 1))
    check_choice("surface", surface, get_args(Evaluation))
    given: Any = dict(bandwidth) if hasattr(bandwidth, "items") else bandwidth  # type: ignore[arg-type]
    values = given.values() if isinstance(given, dict) else [given]
    is_valid = all(isinstance(x, int | float | np.number) and 0 < x < np.inf for x in values)
    if not (is_valid or (isinstance(given, str) and given == "cv")):
        raise ValueError(
            f'bandwidth= must be a positive number, a dict of them or "cv", not {bandwidth!r}.'
        )
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions)
    return KernelSmoothModel("kernel_smooth", sample, given, int(degree), surface, progress)


@dataclass(frozen=True, eq=False, repr=False)
class KernelSmoothModel(Model):
    """A kernel smoother that has not been fitted yet."""

    bandwidth: Bandwidth
    degree: int
    surface: Evaluation
    progress: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        check_predictors(self, MOST_COLUMNS, "fm.kernel_ridge, fm.gam or fm.boosting")

    def fit(self) -> "KernelSmoothFit":
        """Fit the surface, first choosing the bandwidths if they are "cv"."""
        space, n_rows = Space.learn(self, _robust_sd), self.sample.nobs
        exact, window = is_exact(self.surface, n_rows, len(space.names)), Gaussian(1.0)
        with progress_bar("Smoothing", enabled=self.progress) as tick:
            if self.bandwidth == "cv":
                trial = Trial.of(space.smoother(self.sample, window, self.degree))
                widths = space.unit * best_bandwidths(trial, tick)
            else:
                widths = self._given(space.names)
            space = replace(space, unit=widths)
            smoother = space.smoother(self.sample, window, self.degree)
            regression, remarks = run(smoother, exact, False, tick)
        shown = ", ".join(
            f"{x} = {width:.4g}" for x, width in zip(space.names, widths, strict=True)
        )
        description = (
            f"{'Local linear' if self.degree else 'Nadaraya-Watson'} fits, with a Gaussian kernel",
            f"Bandwidth: {shown}{how_chosen(n_rows) if self.bandwidth == 'cv' else ''}",
        )
        return KernelSmoothFit(self, space, regression, description, self.progress, remarks=remarks)

    def _given(self, names: tuple[str, ...]) -> Array:
        if not isinstance(self.bandwidth, Mapping):
            return np.full(len(names), float(self.bandwidth))
        if absent := [name for name in names if name not in self.bandwidth]:
            raise ValueError(f"bandwidth= lacks {listing(map(repr, absent))}.")
        return np.array([self.bandwidth[name] for name in names], float)


def _robust_sd(column: Array) -> float:
    """Silverman's spread, which a few far rows do not inflate."""
    sd = float(column.std())
    return min(sd, float(np.ptp(np.quantile(column, [0.25, 0.75]))) / 1.349) or sd


class KernelSmoothFit(LocalFit):
    """A kernel smoother's fit."""

    @property
    def bandwidth(self) -> "pd.Series[float]":
        """The kernel's standard deviation along each column, in the data's units."""
        return pd.Series(self.space.unit, list(self.space.names), copy=True)
