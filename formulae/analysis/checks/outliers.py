"""The Bonferroni test for rows that do not belong to the model."""

import math

import numpy as np
import pandas as pd

from formulae.analysis.working import WorkingResiduals
from formulae.arguments import check_share
from formulae.core.estimates import Inference
from formulae.core.protocols import Differentiable
from formulae.errors import DataError
from formulae.numerics.arrays import Array
from formulae.report import Report
from formulae.report.estimates import EstimateTable


def outliers(fit: Differentiable, alpha: float = 0.05) -> Report:
    """Test each row's studentized residual, allowing for the number of rows. car's `outlierTest`.

    Parameters
    ----------
    fit : Fit
        By least squares, or a GLM or a GAM.
    alpha : float
        The significance level, for all the rows together.

    Returns
    -------
    Report
        Its `frame` has the rows whose Bonferroni `p_value` is at most `alpha`, the worst first,
        or else the one most extreme row. `outlier` says which it is.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("Ozone ~ Temp", fm.datasets.load("airquality")).fit()
    >>> fm.outliers(fit).frame[["student_resid", "outlier"]].round(3)
         student_resid  outlier
    116           5.65     True
    """
    check_share("alpha", alpha)
    working = WorkingResiduals.of(fit, "outliers").noisy()
    frame = most_extreme(working, working.by_row["student_resid"], alpha)
    note = "p_value allows for the number of rows, by Bonferroni's method."
    notes = [note] if frame["outlier"].any() else [note, f"No row is an outlier at {alpha:g}."]
    if fit.covariance.is_robust:
        notes.append("The test takes the model's variance, not the robust covariance.")
    return EstimateTable(frame, "Bonferroni outlier test:", [*notes, *working.notes])


def most_extreme(working: WorkingResiduals, student: Array, alpha: float) -> pd.DataFrame:
    """The table of `outliers`, given the studentized residuals."""
    is_exact = working.is_linear and not working.is_dispersion_known
    df = working.fit.df_resid - 1 if is_exact else math.inf
    sizes = np.abs(student)
    if not (count := int(working.frequencies[~np.isnan(sizes)].sum())):
        raise DataError("No row has a studentized residual, so none can be tested.")
    beyond = np.flatnonzero(sizes >= Inference(student, np.ones(1), df).margin(alpha / count))
    worst = beyond[np.argsort(-sizes[beyond])] if len(beyond) else np.array([np.nanargmax(sizes)])
    alone = Inference(student[worst], np.ones(1), df).p_value
    columns = {
        "student_resid": student[worst],
        "p_unadjusted": alone,
        "p_value": np.minimum(count * alone, 1),
        "outlier": np.full(len(worst), len(beyond) > 0),
    }
    return pd.DataFrame(columns, working.fit.sample.observations.index[worst], copy=False)
