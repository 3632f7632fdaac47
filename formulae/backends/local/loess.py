"""`loess`: Cleveland's locally weighted regression."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from formulae.arguments import check_choice
from formulae.backends.local.fit import (
    DEGREES,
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
from formulae.design.inputs import in_memory
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError
from formulae.fits.model import Model
from formulae.messages import counted
from formulae.numerics.arrays import Array
from formulae.numerics.local.surface import MAX_COLUMNS
from formulae.numerics.local.tuning import best_span
from formulae.numerics.local.windows import Tricube
from formulae.report import progress_bar


def loess(
    formula: str,
    data: Any,
    *,
    span: float | Literal["cv"] = 0.75,
    degree: int = 2,
    robust: bool = False,
    surface: Evaluation = "auto",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "LoessModel":
    """Local regression: a polynomial fitted around each point, to its nearest rows. R's `loess`.

    Parameters
    ----------
    formula : str
        With one to four numeric predictors. The surface includes their interactions.
    data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`.
    span : float or "cv"
        The share of the rows in each window, or "cv" to choose it by cross-validation.
    degree : {0, 1, 2}
    robust : bool
        Weigh outliers down, as R's ``family="symmetric"`` does.
    surface : {"auto", "direct", "interpolate"}
        Fit exactly wherever a value is needed, or interpolate within an error that the summary
        states. By default the fit is exact up to 10,000 rows.
    progress : bool
        False hides the progress bar of long work.

    Returns
    -------
    LoessModel
        Its `fit()` has `span`, `cv_rmse`, and `predict()` with intervals.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.loess("mpg ~ horsepower", fm.datasets.load("Auto"), span=0.5).fit()
    >>> fit.predict({"horsepower": [100]}, interval="confidence").round(1)
        fit   se  lower  upper  extrapolated
    0  21.1  0.5   20.1   22.1         False
    """
    check_positive_or_cv("span", span)
    check_choice("degree", degree, (0, 1, 2))
    check_choice("robust", robust, (False, True))
    check_choice("surface", surface, get_args(Evaluation))
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    return LoessModel("loess", sample, span, int(degree), bool(robust), surface, progress)


@dataclass(frozen=True, eq=False, repr=False)
class LoessModel(Model):
    """A LOESS model that has not been fitted yet."""

    span: float | Literal["cv"]
    degree: int
    robust: bool
    surface: Evaluation
    progress: bool

    constructor = staticmethod(loess)

    def __post_init__(self) -> None:
        super().__post_init__()
        for label, variable in self.sample.blueprint.variables.items():
            if variable.levels is not None:
                raise DataError(
                    f"`loess` takes numeric predictors, but `{label}` is a factor. Use "
                    f"fm.kernel_smooth, or fm.gam with {label} + s(x, by={label})."
                )
        check_predictors(self, MAX_COLUMNS, "fm.gam, fm.kernel_ridge or fm.boosting")

    def fit(self) -> LocalFit:
        """Fit the surface, first choosing the span if it is "cv"."""
        space = space_of(self.sample, _trimmed_sd)
        n_rows = self.sample.nobs
        exact = is_exact(self.surface, n_rows, len(space.names))
        smoother = smoother_of(space, self.sample, Tricube(1), self.degree)
        if (constant := np.ptp(smoother.points, axis=0) == 0).any():
            name = space.names[constant.argmax()]
            raise DataError(f"`{name}` is constant, so there is nothing to smooth over. Drop it.")
        size = math.comb(len(space.names) + self.degree, self.degree)
        with progress_bar("Smoothing", enabled=self.progress) as tick:
            span = self.span
            chosen = ""
            if span == "cv":
                smoother = smoother.with_copies()
                span = best_span(smoother, 2 * size + 4, self.robust, tick)
                chosen = CROSS_VALIDATED
            window = Tricube(float(span))
            self._check_window(window, size)
            regression, remarks = local_regression(
                replace(smoother, window=window), exact, self.robust, tick
            )
        method = "bisquare reweighting" if self.robust else "least squares"
        description = (
            f"Local {DEGREES[self.degree]} fits by {method}, with tricube weights",
            f"Span: {span:.3g}{chosen}",
        )
        return LocalFit(
            self, space, regression, description, self.progress, window.span, remarks=remarks
        )

    def _check_window(self, window: Tricube, size: int) -> None:
        """The farthest row of a window has no weight, so a window needs one row to spare."""
        n_rows = self.sample.nobs
        if (count := window.count(n_rows)) <= size:
            wider = f"a span of at least {math.ceil(1000 * (size + 1) / n_rows) / 1000:g}"
            lower = size * self.degree // (len(space_columns(self.sample)) + self.degree)
            fix = wider if n_rows > size else "more rows"
            fix += f", or degree={self.degree - 1}" if self.degree and count > lower else ""
            raise DataError(
                f"A span of {window.span:g} leaves {counted(count, 'row')} in a window, and a "
                f"local {DEGREES[self.degree]} fit needs {size + 1}. Use {fix}."
            )


def _trimmed_sd(column: Array) -> float:
    """R's unit for a predictor: its standard deviation without the tenth at each end."""
    cut = math.ceil(0.1 * len(column))
    middle = np.sort(column)[cut:-cut]
    return float(np.std(middle if len(middle) > 1 and np.ptp(middle) else column, ddof=1))
