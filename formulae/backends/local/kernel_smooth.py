"""`kernel_smooth`: Nadaraya-Watson and local linear regression with a Gaussian kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from formulae.arguments import check_choice, check_positive
from formulae.backends.local.fit import (
    Evaluation,
    LocalFit,
    check_positive_or_cv,
    is_exact,
    local_regression,
)
from formulae.backends.local.space import (
    CROSS_VALIDATED,
    check_predictors,
    smoother_of,
    space_columns,
    space_of,
)
from formulae.design.inputs import Inputs, in_memory
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.fits.model import Model
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import Array
from formulae.numerics.data.bulk import bulk_sd
from formulae.numerics.local.tuning import LEVEL_BANDWIDTH, best_bandwidths
from formulae.numerics.local.windows import GaussianWindow
from formulae.report import progress_bar

Bandwidth: TypeAlias = float | Mapping[str, float] | Literal["cv"]

MAX_COLUMNS = 12


def kernel_smooth(
    formula: str,
    data: Any,
    *,
    bandwidth: Bandwidth = "cv",
    degree: int = 1,
    surface: Evaluation = "auto",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "KernelSmoothModel":
    """Kernel smoothing: a mean or a line around each point, with Gaussian weights of fixed width.

    Parameters
    ----------
    formula : str
        With up to 12 columns, a factor's levels included.
    data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`.
    bandwidth : float, dict or "cv"
        The kernel's standard deviation in the data's units: one for all numeric columns, or a
        dict with one for each. A factor's indicators have 0.45, unless the dict names the factor.
        By default each column's is chosen by cross-validation.
    degree : {0, 1}
        0 is Nadaraya and Watson's weighted mean. 1, a local line, has less bias at the edges.
    surface, progress
        As for `loess`.

    Returns
    -------
    KernelSmoothModel
        Its `fit()` has `bandwidth`, `cv_rmse`, and `predict()` with intervals.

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
    if isinstance(given, dict):
        for width in given.values():
            check_positive("bandwidth", width)
    else:
        check_positive_or_cv("bandwidth", given)
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    model = KernelSmoothModel("kernel_smooth", sample, given, int(degree), surface, progress)
    # A refit may lack some of the names, so only the first model checks them.
    columns = (column.name for column in space_columns(sample))
    known = dict.fromkeys([*sample.blueprint.variables, *columns])
    for name in given if isinstance(given, dict) else ():
        if name not in known:
            fix = suggestion(str(name), known) or f"There are {listing(known)}."
            raise ValueError(f"bandwidth= names `{name}`, which is no predictor. {fix}")
    return model


@dataclass(frozen=True, eq=False, repr=False)
class KernelSmoothModel(Model):
    """A kernel smoother that has not been fitted yet."""

    bandwidth: Bandwidth
    degree: int
    surface: Evaluation
    progress: bool

    constructor = staticmethod(kernel_smooth)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_predictors(self, MAX_COLUMNS, "fm.kernel_ridge, fm.gam or fm.boosting")

    def fit(self) -> LocalFit:
        """Fit the surface, first choosing the bandwidths if they are "cv"."""
        space = space_of(self.sample, _robust_sd)
        n_rows = self.sample.nobs
        exact = is_exact(self.surface, n_rows, len(space.names))
        window = GaussianWindow(1.0)
        with progress_bar("Smoothing", enabled=self.progress) as tick:
            if self.bandwidth == "cv":
                smoother = smoother_of(space, self.sample, window, self.degree).with_copies()
                widths = space.scale * best_bandwidths(smoother, tick)
            else:
                widths = self._given(space)
            space = replace(space, scale=widths)
            smoother = smoother_of(space, self.sample, window, self.degree).with_copies()
            regression, remarks = local_regression(smoother, exact, False, tick)
        shown = ", ".join(
            f"{x} = {width:.4g}" for x, width in zip(space.names, widths, strict=True)
        )
        description = (
            f"{'Local linear' if self.degree else 'Nadaraya-Watson'} fits, with a Gaussian kernel",
            f"Bandwidth: {shown}{CROSS_VALIDATED if self.bandwidth == 'cv' else ''}",
        )
        return LocalFit(self, space, regression, description, self.progress, remarks=remarks)

    def _given(self, space: Inputs) -> Array:
        """A width in the units of the numbers would mean nothing for a factor's indicators."""
        if not isinstance(self.bandwidth, Mapping):
            return np.where(space.is_numeric, float(self.bandwidth), LEVEL_BANDWIDTH)
        widths = []
        for column in space.columns:
            assert column.variable is not None
            usual = LEVEL_BANDWIDTH if column.covers else None
            width = self.bandwidth.get(
                column.name, self.bandwidth.get(column.variable.label, usual)
            )
            if width is None:
                raise ValueError(
                    f"bandwidth= lacks {column.name!r}. Give a width for every number."
                )
            widths.append(width)
        return np.array(widths, float)


def _robust_sd(column: Array) -> float:
    """Silverman's spread, which a few far rows do not inflate."""
    sd = bulk_sd(column)
    return min(sd, float(np.ptp(np.quantile(column, [0.25, 0.75]))) / 1.349) or sd
